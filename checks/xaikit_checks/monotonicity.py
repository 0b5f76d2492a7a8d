"""The check that predictions move in the expected direction, on average and row by row."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import (
    FLAGGED,
    Check,
    Floats,
    Name,
    Tables,
    as_numbers,
    joined,
    label_codes,
    percent,
    status_of,
    value_text,
    verdict_of,
)
from xaikit_checks.base import severity

_ROWS = 1000
_LEAST_REVERSAL = 0.01  # a row's reversal counts from this share of the rows' mean range
_COUNTS = ["rows", "not rising", "not falling"]


class Monotonicity(Check):
    """A prediction may move against its expected direction only slightly, or for few rows.

    ``monotonicity`` limits a reversal of the mean effect, as a share of the effect's range.
    ``reversed_rows`` limits the share of the exposure whose own prediction moves the wrong way.
    """

    name, order, are_shares = "monotonicity", 10, True
    thresholds = {"monotonicity": 0.05, "reversed_rows": 0.01}

    def for_criteria(self, criteria: xk.Criteria) -> Check:
        """Return a check that calls the model only for the features that have a direction."""
        return _RowByRow(list(signs)) if (signs := _signs(criteria)) else self

    def judge(
        self, tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
    ) -> list[xk.Finding]:
        """Return one finding on the features that the criteria list as increasing or decreasing."""
        if not (signs := _signs(study.criteria)):
            raise xk.NotApplicable("the criteria list no feature as increasing or decreasing")
        if lacking := [name for name in signs if name not in study.effects]:
            raise xk.NotApplicable(f"no method gives the effect of {joined(lacking)}")
        found = [
            self._on_average(study, signs, thresholds["monotonicity"]),
            self._by_row(tables, study, signs, thresholds["reversed_rows"]),
        ]
        worst = max(found, key=lambda one: severity(one.status))
        found.sort(key=lambda one: one.status != FLAGGED)
        return [replace(worst, text=" ".join(one.text for one in found))]

    def describe(self, tables: Tables, study: xk.Comparison) -> str:
        """Return the key of the section that shows the features' effects."""
        return "features"

    def _on_average(
        self, study: xk.Comparison, signs: dict[Name, int], threshold: float
    ) -> xk.Finding:
        reversals = {name: _worst_reversal(study, name, sign) for name, sign in signs.items()}
        size = float(max(share for share, _ in reversals.values()))
        wrong = {name: text for name, (share, text) in reversals.items() if share > threshold}
        but = f", except for reversals of up to {percent(size)} of an effect's range"
        passed = f"On average, the prediction moves as expected with {joined(signs)}"
        text = " ".join(wrong.values()) or passed + (f"{but}." if size else ".")
        return xk.Finding(
            self.name, status_of(bool(wrong)), text, size, threshold, (*(wrong or signs),)
        )

    def _by_row(
        self, tables: Tables, study: xk.Comparison, signs: dict[Name, int], threshold: float
    ) -> xk.Finding:
        from scipy.stats import binomtest

        known = tables["rows"].to_dict("index") if tables else {}
        counts = {name: known.get(name) or _from_saved_curves(study, name) for name in signs}
        shares, level = {}, 1 - study.criteria.significance / len(signs)
        for name, own in counts.items():
            if own is not None:
                wrong = own["not rising" if signs[name] > 0 else "not falling"]
                test = binomtest(int(wrong), int(own["rows"]))
                shares[name] = test.statistic, *test.proportion_ci(level)
        verdicts = {name: verdict_of(*share, at_most=threshold) for name, share in shares.items()}
        flagged = tuple(name for name, found in verdicts.items() if found.status == FLAGGED)
        if not flagged and (lacking := [name for name in signs if name not in shares]):
            text = (
                f"Single rows were not checked for {joined(lacking)}: that needs a model that can "
                "be called, and the direction in the criteria that are given to compare."
            )
            status = status_of(threshold < 1, is_clear=False)
            return xk.Finding(self.name, status, text, None, threshold, tuple(lacking))
        name = max(flagged or shares, key=lambda name: shares[name][2])
        share, verdict = float(shares[name][0]), verdicts[name]
        text = "No single row that was tried moves the wrong way."
        if share:
            text = (
                f"Row by row, a higher {name} can {'lower' if signs[name] > 0 else 'raise'} the "
                f"prediction for {percent(share)} of the exposure."
            )
        return xk.Finding(
            self.name, verdict.status, text + verdict.text, share, threshold, flagged or (name,)
        )


class _RowByRow(Monotonicity):
    def __init__(self, features: list[Name]) -> None:
        self._features = features

    def compute(self, problem: xk.Problem) -> Tables:
        """Count the rows, drawn by weight, whose prediction a higher value can lower or raise."""
        grids = {name: problem.grid(name)["value"].dropna() for name in self._features}
        population, engine = problem.scoring.without_zero_weights(), problem.engine
        count = problem.afford(_ROWS, max(sum(map(len, grids.values())), 1))
        drawn = population.draw(count, problem.rng("monotonicity"))
        distinct, repeats = np.unique(drawn, return_inverse=True)
        rows, found = population.take(distinct), []
        try:
            for name, grid in grids.items():
                curves, own = engine.profiles(rows, name, grid), engine.predict(rows)
                found.append(
                    _counts(curves[repeats], grid, own[repeats], rows.X[name].take(repeats))
                )
        except xk.NotApplicable:  # stored predictions, whose mean effect can still be judged
            return {}
        index = pd.Index(list(grids), name="feature", tupleize_cols=False)
        return {"rows": pd.DataFrame(found, index)}


def _signs(criteria: xk.Criteria) -> dict[Name, int]:
    return dict.fromkeys(criteria.increasing, 1) | dict.fromkeys(criteria.decreasing, -1)


def _counts(curves: Floats, grid: pd.Series, own: Floats, values: pd.Series) -> dict[str, int]:
    """Count the rows whose curve falls below, and rises above, their `own` prediction.

    Only the points of `grid` that are above the row's value count.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = (label_codes(column, values.dtype.categories) for column in (grid, values))
        points, at = (np.where(own_codes < 0, np.nan, own_codes) for own_codes in codes)
    else:
        points, at = as_numbers(grid), as_numbers(values)
    moves = np.where(points > at[:, None], curves - own[:, None], 0)
    least = max(_LEAST_REVERSAL * np.ptp(curves, axis=1).mean(), 1e-6 * np.abs(own).max())
    wrong = (moves < -least).any(axis=1).sum(), (moves > least).any(axis=1).sum()
    return dict(zip(_COUNTS, (len(own), *wrong), strict=True))


def _from_saved_curves(study: xk.Comparison, feature: Name) -> dict[str, int] | None:
    """Return `_counts` from a method's ICE curves, for a direction that was given afterwards."""
    found = []
    for method, part in study.having("effects").items():
        context, rows = study[method].require("context"), list(part.ice_rows)
        if feature in part.ice and rows and context.prediction is not None:
            curves = part.ice[feature]
            own, values = context.prediction.to_numpy()[rows], context.rows[feature].take(rows)
            found.append(_counts(curves.to_numpy(), pd.Series(curves.columns), own, values))
    # The "methods" may be different models, so each direction takes its worst case.
    return {key: max(counts[key] for counts in found) for key in _COUNTS} if found else None


def _worst_reversal(study: xk.Comparison, feature: Name, sign: int) -> tuple[float, str]:
    """Return the largest reversal among the methods that follow the model most closely.

    Methods that evaluate the model directly come first, because a surrogate can have reversals that
    the model does not.
    """
    table = study.effects[feature].dropna(subset="value")
    methods = [name for name in study if name in table]
    fidelity = study.fidelity.reindex(index=methods, columns=["r2"])["r2"].fillna(np.inf)
    return max(
        _reversal(table.dropna(subset=method), method, feature, sign, study.context.scale_label)
        for method in fidelity.index[fidelity == fidelity.max()]
    )


def _reversal(
    table: pd.DataFrame, method: str, feature: Name, sign: int, scale: str
) -> tuple[float, str]:
    """Return an effect's largest move against its direction, as a share of its range."""
    curve = sign * table[method].to_numpy()
    if len(curve) < 2 or np.ptp(curve) <= 1e-12 * max(np.abs(curve).max(), 1):
        return 0.0, ""
    drops = np.maximum.accumulate(curve) - curve
    end = int(drops.argmax())
    start, share = end - int(curve[end::-1].argmax()), round(drops[end] / np.ptp(curve), 9)
    expected, found = ("rise", "falls") if sign > 0 else ("fall", "rises")
    low, high = (value_text(table["value"].iloc[at]) for at in (start, end))
    return share, (
        f"The prediction should {expected} with {feature}, but it {found} by "
        f"{value_text(drops[end])} on the {scale} scale between {feature} = {low} and {high} "
        f"(according to {method}). That is {percent(share)} of the effect's range."
    )
