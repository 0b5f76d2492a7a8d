"""The check of drift: whether the test rows and the current rows resemble the training rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

import xaikit as xk
from xaikit import extend
from xaikit.extend import FLAGGED, PASSED, UNCLEAR, Name, Tables, joined, percent, value_text

_WORST_FIRST = (FLAGGED, UNCLEAR, PASSED)
_FEATURES_NAMED, _FEATURES_CHARTED = 3, 12
_LEAST_SHOWN = 0.01  # a column of percentages that are all lower is left out
_MAY_BE_OVERFITTING = (
    "No single feature differs significantly, so either the features are combined differently, or "
    "the model predicts its own training rows unlike any others, as an overfitted one does."
)


class Drift(extend.Check):
    """The test rows and the current rows should be distributed like the training rows."""

    name, order = "drift", 8
    thresholds = {"drift": 0.25, "drift_mean": 0.1, "drift_range": 0.05}

    def compute(self, problem: xk.Problem) -> Tables:
        """Return the stability indices, the shares of new values, and the effects on the mean."""
        return extend.measure_drift(problem)

    def judge(
        self, tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
    ) -> list[xk.Finding]:
        """Return a finding for each of the test and current rows that has the worst status."""
        if not (compared := _compared(tables)):
            reason = "there are no test rows and no current rows"
            raise xk.NotApplicable(
                tables["notes"]["note"].iloc[0].replace("The", "the", 1) if tables else reason
            )
        # A miss must be significant among all the tests. A pass needs every one of them to pass,
        # which takes no such correction.
        tests = sum(2 * len(tables[what]) for what in compared)
        errors = study.criteria.errors_for(tests), study.criteria.errors_for()
        findings, trusts_training = [], False
        for what in compared:
            judge = _Judge(what, tables[what], tables["means"], thresholds, *errors)
            of_prediction = judge.prediction()
            if not (trusts_training or judge.features_differ()):
                of_prediction = _doubted(of_prediction)
            trusts_training = all(point.status == PASSED for point in of_prediction)
            findings.append(judge.finding([*of_prediction, *judge.features()]))
        worst = min((finding.status for finding in findings), key=_WORST_FIRST.index)
        return [finding for finding in findings if finding.status == worst]

    def describe(self, tables: Tables, study: xk.Comparison) -> extend.Section:
        """Return a section with charts, the mean predictions, and each table's drift by feature."""
        compared, means = _compared(tables), tables["means"]
        size = means["mean_absolute"]["train"] or np.nan
        text = (
            "The population stability index (PSI) compares a feature's shares of the exposure by "
            "band with those in training. By convention 0.1 is a notable shift and 0.25 a large "
            "one. The floor is what sampling alone gives on average. A value is unseen if it is a "
            "level, or missing, and never occurs in training. The effects are each feature's part "
            "of the change in the mean prediction, from Shapley values, and add up to that change. "
            f"A column whose percentages are all under {_LEAST_SHOWN} is left out."
        )
        shown = {"Mean prediction by table": _means_shown(means, size)}
        shown |= {f"Drift in the {what} rows": _shown(tables[what], size) for what in compared}
        notes = tables["notes"]["note"]
        return extend.Section("Drift", " ".join([text, *notes]), shown, _charts(tables, size))


def _compared(tables: Tables) -> list[str]:
    return [what for what in ("test", "current") if what in tables]


@dataclass(frozen=True)
class _Point:
    """One measure's verdict. `text` states the measure, and `doubt` why it is unclear, if it is."""

    status: str
    text: str
    value: float
    threshold: float
    features: tuple[Name, ...] = ()
    doubt: str = ""


def _doubted(points: list[_Point]) -> list[_Point]:
    doubt = f" {_MAY_BE_OVERFITTING}"
    return [replace(p, status=UNCLEAR, doubt=doubt) if p.status == FLAGGED else p for p in points]


@dataclass(frozen=True)
class _Judge:
    """Judges one table's drift. Its last line is the prediction's.

    An interval reaches `to_flag` standard errors towards no drift, and `to_pass` away from it.
    """

    what: str
    table: pd.DataFrame
    means: pd.DataFrame
    thresholds: Mapping[str, float]
    to_flag: float
    to_pass: float

    def finding(self, points: list[_Point]) -> xk.Finding:
        """Return a finding that states the points with the worst status."""
        status = min((point.status for point in points), key=_WORST_FIRST.index)
        points = [point for point in points if point.status == status]
        opening = {FLAGGED: "have drifted from", UNCLEAR: "may have drifted from"}
        text = f"The {self.what} rows {opening.get(status, 'resemble')} the training rows. "
        first = points[0]
        text += " ".join([first.text + first.doubt, *(point.text for point in points[1:])])
        features = tuple(dict.fromkeys(name for point in points for name in point.features))
        return xk.Finding(Drift.name, status, text, first.value, first.threshold, features)

    def prediction(self) -> list[_Point]:
        """Judge the mean of the predictions, and their distribution."""
        psi = self._psi().iloc[-1:]
        point = self._worst(psi, "drift", "", _index_text)
        text = f"The prediction's PSI is {_index_text(point.value)}."
        return [self._mean(), replace(point, text=text, features=())]

    def features(self) -> list[_Point]:
        """Judge the features' distributions, and their values that training lacks."""
        psi, new = self._psi().iloc[:-1], self._new_values()
        unseen = "The share of the exposure with values beyond those in training reaches {}."
        return [
            self._worst(psi, "drift", "Among the features, PSI reaches {}.", _index_text),
            self._worst(new, "drift_range", unseen, percent),
        ]

    def features_differ(self) -> bool:
        """Tell whether any feature differs significantly from training, by however little."""
        statistic, freedom, _ = self._chi_squared()
        is_unlikely = special.chdtrc(freedom, statistic)[:-1] < special.ndtr(-self.to_flag)
        return bool(is_unlikely.any() or (self._new_values()["low"] > 0).any())

    def _mean(self) -> _Point:
        before, after = (self.means.to_dict("index")[what] for what in ("train", self.what))
        size, limit = float(before["mean_absolute"]) or 1.0, self.thresholds["drift_mean"]
        change = float(after["mean"] - before["mean"]) / size
        # The error of the change, and that of the size by which it is divided.
        stderr = float(np.hypot(after["stderr"], before["stderr"] * (1 + max(change, 0)))) / size
        low, high = abs(change) - self.to_flag * stderr, abs(change) + self.to_pass * stderr
        verdict = extend.verdict_of(abs(change), low, high, at_most=limit)
        is_signed = bool(abs(before["mean"]) < 0.999 * size)
        amount = percent(abs(change)) + " of the mean absolute prediction" * is_signed
        text = (
            f"The mean prediction {'rises' if change > 0 else 'falls'} by {amount}, "
            f"from {value_text(before['mean'])} to {value_text(after['mean'])}"
        )
        text = text if change else "The mean prediction is unchanged"
        effects = self.table["effect"].iloc[:-1].dropna() * np.sign(change)
        causes = () if verdict.status != FLAGGED or effects.empty else (effects.idxmax(),)
        text += "".join(f", with the largest part from {name}" for name in causes)
        return _Point(verdict.status, f"{text}.", abs(change), limit, causes, verdict.text)

    def _chi_squared(self) -> tuple[extend.Floats, extend.Floats, extend.Floats]:
        """Return the indices in units that make them χ², their degrees of freedom, and the unit."""
        freedom = np.maximum(self.table["bands"].to_numpy() - 1.0, 1)
        unit = self.table["psi_floor"].to_numpy() / freedom
        return self.table["psi"].to_numpy() / np.where(unit > 0, unit, 1), freedom, unit

    def _psi(self) -> pd.DataFrame:
        """Return each index, with an interval for that of the populations behind the two tables.

        The root of a non-central χ² is nearly normal, with a standard deviation of at most 1.
        """
        (statistic, freedom, unit), psi = self._chi_squared(), self.table["psi"]
        low = np.maximum(np.sqrt(statistic) - self.to_flag, 0) ** 2 - freedom
        high = (np.sqrt(statistic) + self.to_pass) ** 2 - (freedom - 1)
        ends = {"low": np.maximum(unit * low, 0), "high": np.maximum(unit * high, psi)}
        return pd.DataFrame({"value": psi, **ends})

    def _new_values(self) -> pd.DataFrame:
        """Return the shares of new values, with an interval for their excess over the floor."""
        table = self.table.iloc[:-1]
        share, floor = table["outside_range"] + table["unseen"], table["new_floor"]
        ours, theirs = self.means["effective_rows"][[self.what, "train"]]
        below = np.hypot(
            _margin(1 - share, ours, self.to_flag), _margin(floor, theirs, self.to_flag)
        )
        above = np.hypot(
            _margin(share, ours, self.to_pass), _margin(1 - floor, theirs, self.to_pass)
        )
        ends = {"low": share - floor - below, "high": share - floor + above}
        return pd.DataFrame({"value": share - floor, **ends, "shown": share})

    def _worst(
        self, found: pd.DataFrame, threshold: str, text: str, show: Callable[[float], str]
    ) -> _Point:
        """Judge each line by itself, and describe those that have the worst status."""
        limit, shown = self.thresholds[threshold], found.get("shown", found["value"]).to_numpy()
        verdicts = [
            extend.verdict_of(*line, at_most=limit, show=show)
            for line in found[["value", "low", "high"]].to_numpy()
        ]
        status = min((verdict.status for verdict in verdicts), key=_WORST_FIRST.index)
        worst = [at for at in extend.largest(shown) if verdicts[at].status == status]
        worst = worst[:1] if status == PASSED else worst
        names = tuple(found.index[at] for at in worst if shown[at] > 0)
        sizes = [f"{show(shown[at])} for {name}" for at, name in zip(worst, names, strict=False)]
        listed = joined(sizes, _FEATURES_NAMED) if sizes else show(0)
        value, doubt = float(shown[worst[0]]), verdicts[worst[0]].text
        return _Point(status, text.format(listed), value, limit, names, doubt)


def _index_text(psi: float) -> str:
    return f"{psi:.{2 if psi >= 0.095 else 3}f}"


def _margin(share: pd.Series, rows: float, errors: float) -> pd.Series:
    """Return how far Clopper and Pearson's upper limit lies above each share."""
    count = share.clip(0, 1) * rows
    upper = special.betaincinv(count + 1, np.maximum(rows - count, 1e-9), special.ndtr(errors))
    return pd.Series(upper - share)


def _means_shown(means: pd.DataFrame, size: float) -> pd.DataFrame:
    change = 100 * (means["mean"] - means["mean"]["train"]) / size
    columns = {"Rows": means["rows"], "Mean prediction": means["mean"]}
    columns |= {"Standard error": means["stderr"], "Change, %": change.iloc[1:]}
    table = pd.DataFrame(columns, means.index)
    return table.rename(index={"train": "Training"}).rename(str.capitalize).rename_axis("Table")


def _shown(table: pd.DataFrame, size: float) -> pd.DataFrame:
    """Return a table for readers: in percentages, with the largest PSI first."""
    table = table.iloc[[*extend.largest(table["psi"].iloc[:-1]), -1]]
    columns = {
        "PSI": table["psi"],
        "PSI floor": table["psi_floor"],
        "Out of range, %": 100 * table["outside_range"],
        "Unseen, %": 100 * table["unseen"],
        "Effect on the mean, %": 100 * table["effect"] / size,
        "Effect's standard error": 100
        * table["effect_stderr"].where(table["unseen"].notna())
        / size,
    }
    for name in ("Out of range, %", "Unseen, %", "Effect's standard error"):
        if not columns[name].max() >= _LEAST_SHOWN:
            del columns[name]
    return pd.DataFrame(columns).rename_axis("Feature")


def _charts(tables: Tables, size: float) -> list[extend.Chart]:
    compared = _compared(tables)
    last, bands = tables[compared[-1]], tables["bands"]

    def by_feature(column: str, factor: float, label: str) -> extend.Chart:
        table = last[[column]].iloc[:-1] * factor
        table = table.iloc[extend.largest(table[column].abs(), _FEATURES_CHARTED)]
        text = f"{label}, by feature. The tables below have the numbers."
        label += f" ({compared[-1]} rows)"
        return extend.Chart(text, table.rename_axis(None), "bar", label)

    def by_band(name: Name, title: str) -> extend.Chart:
        own = bands[[feature == name for feature in bands["feature"]]].set_index("band")
        own = own.drop(columns="feature").rename_axis(title)
        shares = 100 * own.rename(columns={"train": "training"})
        text = f"Each table's share of the exposure, by band of {title}."
        return extend.Chart(text, shares, "bar", "Share of the exposure, %")

    most = last["psi"].iloc[:-1].idxmax()
    charts = [by_feature("psi", 1, "PSI"), by_band(most, str(most))]
    if last["effect"].notna().all() and size > 0:
        charts.append(by_feature("effect", 100 / size, "Effect on the mean, %"))
    return [*charts, by_band(last.index[-1], "Prediction")]
