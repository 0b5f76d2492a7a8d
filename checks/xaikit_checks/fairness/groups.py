"""The groups of a protected column, with their prices, actual against expected, and decisions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import xaikit as xk
from xaikit import extend
from xaikit.extend import FEWEST_ROWS, Floats, Ints, Name

SHOWN_SIGNIFICANCE = 0.05  # the tables have 95% intervals
SHOWN_ERRORS = float(-special.ndtri(SHOWN_SIGNIFICANCE / 2))
ERROR_RATES = ("false_positive", "false_negative", "approved_bad")
_MOST_NAMED, _PARTS = 3, 5


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of one protected column among the scoring rows, with small ones merged.

    Attributes
    ----------
    name : name
        The protected column.
    labels : pandas.Index
        The groups' names.
    number : numpy.ndarray
        The group of each of the column's own labels; -1 if no scoring row has that label.
    rows : Sample
        The scoring rows that have any weight.
    experience : Experience
        Their exposure, and their actual and expected values.
    codes : numpy.ndarray
        The group of each of those rows.
    notes : list of str
        What was merged, sampled or left out. Each step of the check adds to it.
    """

    name: Name
    labels: pd.Index
    number: Ints
    rows: xk.Sample
    experience: extend.Experience
    codes: Ints
    notes: list[str]

    @classmethod
    def of(cls, problem: xk.Problem, name: Name) -> "Groups":
        """Find the groups. Each has at least `FEWEST_ROWS` rows, unless there is only one."""
        rows, own = problem.scoring.without_zero_weights(), problem.protected[name].labels
        places = places_in(problem, name, rows)
        counts = np.bincount(places, minlength=len(own))
        is_small = (counts > 0) & (counts < FEWEST_ROWS)
        into = extend.pooled(counts.astype(np.float64), int(is_small.argmax()))
        number, labels, notes = np.full(len(own), -1), [], []
        for code, kept in enumerate(np.unique(into[places])):
            members = np.flatnonzero((into == kept) & (counts > 0))
            number[members] = code
            texts = [own[at] for at in members[extend.largest(counts[members])]]
            labels.append(extend.joined(texts, _MOST_NAMED))
        if is_small.any():
            pool = labels[number[is_small.argmax()]]
            notes.append(f"{pool} count as one group, so that none has under {FEWEST_ROWS} rows.")
        if "(other)" in own and counts[-2]:
            notes.append("The group (other) holds the least common levels.")
        if rows.whole is not None:
            notes.append(f"The data are partitioned, so a sample of {len(rows):,} rows is used.")
        index, experience = pd.Index(labels, name="group"), extend.experience_of(problem, rows)
        return cls(name, index, number, rows, experience, number[places], notes)

    @property
    def reference(self) -> int:
        """The position of the group with the most exposure."""
        return int(np.bincount(self.codes, self.experience.exposure).argmax())

    def estimates(self, values: Floats) -> list[xk.Estimate]:
        """Return the mean of some values of the rows in each group, weighted by exposure."""
        members = (self.codes == code for code in range(len(self.labels)))
        return [xk.Estimate(values[own], self.experience.exposure[own]) for own in members]


def places_in(problem: xk.Problem, name: Name, rows: xk.Sample) -> Ints:
    """Return each row's position among the labels of a protected column."""
    assert rows.protected is not None
    return rows.protected[:, list(problem.protected).index(name)]


def allowed_rows(problem: xk.Problem, usual: int) -> int:
    """Return how many rows the model may predict for one step on one protected column."""
    if problem.allowance is None:
        return usual
    return min(usual, problem.allowance // (2 * len(problem.protected)))


def summarise(problem: xk.Problem, groups: Groups) -> dict[str, pd.DataFrame]:
    """Return the tables ``groups`` and ``calibration``, and the ``totals`` behind the intervals."""
    experience, reference = groups.experience, groups.reference
    totals = experience.by_group(groups.codes).set_axis(groups.labels)
    means = groups.estimates(experience.predicted)
    price, reach = np.array([(mean.mean, SHOWN_ERRORS * mean.stderr) for mean in means]).T
    prices = np.array([price, price - reach, price + reach])
    columns = {name: totals[name].to_numpy() for name in ("rows", "exposure")}
    columns |= _named("prediction", prices)
    if experience.predicted.min() >= 0 < price[reference]:
        columns |= _named("relative_price", _against(np.maximum(prices, 0), reference, True))
    eta = groups.estimates(problem.engine.predict(groups.rows))
    columns["mean_eta"] = np.array([mean.mean for mean in eta])
    found = {}
    if totals["actual"].notna().all():
        columns |= {name: totals[name].to_numpy() for name in ("actual", "expected")}
        columns |= dict(zip(("ratio", "low", "high"), _ratios(totals), strict=True))
        relative = relative_ratios(totals, reference, experience.is_ratio)
        columns |= _named("relative_ratio", relative)
        found["calibration"] = _calibration(groups)
    if (cutoff := problem.cutoff) is not None:
        rows = groups.rows
        declined, bad = cutoff.declines(problem.engine.response(rows)), cutoff.is_bad(rows.target)
        confusion = extend.Confusion.of(declined, bad, rows.weights, groups.codes, len(totals))
        approval = confusion.rate("approval")
        totals[["approval", "approval_size"]] = approval[["rate", "size"]].to_numpy()
        columns |= _named("approval", approval.to_numpy().T[:3])
        columns |= _named("impact", impact_ratios(totals))
        for name in () if bad is None else ERROR_RATES:
            columns |= _named(name, confusion.rate(name).to_numpy().T[:3])
        if bad is None:
            groups.notes.append("There are no error rates, as they need a target of 0s and 1s.")
        elif confusion.counts()["approved_bad"].isna().any():
            groups.notes.append(
                f"Some error rates are hidden, as they would reveal the outcomes of under "
                f"{FEWEST_ROWS} approved or declined rows."
            )
    return {"groups": pd.DataFrame(columns, groups.labels), "totals": totals, **found}


def relative_ratios(
    totals: pd.DataFrame, reference: int, is_ratio: bool, significance: float = SHOWN_SIGNIFICANCE
) -> Floats:
    """Return each group's A/E over the reference group's, and the two ends of its interval.

    Where A/E has no meaning, this is 1 plus the difference between the two groups' gaps.
    """
    return _against(_ratios(totals, significance), reference, is_ratio)


def impact_ratios(totals: pd.DataFrame, significance: float = SHOWN_SIGNIFICANCE) -> Floats:
    """Return each group's approval rate over the highest one, and the two ends of its interval.

    Which group has the highest rate is uncertain too. So every pair is compared, with Bonferroni's
    correction, and a small group that is highest by chance hides no gap between the others.
    """
    rate, size = totals[["approval", "approval_size"]].to_numpy().T
    pairs = max(len(rate) * (len(rate) - 1) // 2, 1)
    ends = extend.rate_interval(rate, size, -special.ndtri(significance / pairs / 2))
    rates = np.array([rate, *ends])
    lowest = np.fmin.reduce([_against(rates, other, True) for other in range(len(rate))])
    return np.where(rate.any(), lowest, np.nan)


def _ratios(totals: pd.DataFrame, significance: float = SHOWN_SIGNIFICANCE) -> Floats:
    return extend.ratio_intervals(totals, significance)[["ratio", "low", "high"]].to_numpy().T


def _against(estimates: Floats, reference: int, is_ratio: bool) -> Floats:
    """Compare independent estimates with one of them, as a ratio or as 1 plus a difference.

    `estimates` and the result have three lines: the values, and the ends of their intervals. Skewed
    intervals are combined by the method of variance estimates recovery (MOVER).
    """
    (value, low, high), (base, base_low, base_high) = estimates, estimates[:, reference]

    def lower_end(top: Floats, top_low: Floats, bottom: Floats, bottom_high: Floats) -> Floats:
        kept, product = top_low * (2 * top - top_low), top * bottom
        square = product**2 - kept * bottom_high * (2 * bottom - bottom_high)
        is_open = (top_low <= 0) | np.isinf(bottom_high)
        return np.where(is_open, 0, kept / (product + np.sqrt(np.maximum(square, 0))))

    with np.errstate(all="ignore"):  # a rate can be 0, and an interval can have no end
        if is_ratio:
            ends = (
                lower_end(value, low, base, base_high),
                1 / lower_end(base, base_low, value, high),
            )
            found = np.array([value / base, *ends])
        else:
            below = np.hypot(value - low, base_high - base)
            above = np.hypot(high - value, base - base_low)
            found = 1 + value - base + np.array([0 * value, -below, above])
    found[:, reference] = 1
    return found


def _named(name: str, lines: Floats) -> dict[str, Floats]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), lines, strict=True))


def _calibration(groups: Groups) -> pd.DataFrame:
    """Return actual against expected in each fifth of each group's own predictions."""
    experience, places = groups.experience, np.empty_like(groups.codes)
    for code in range(len(groups.labels)):
        own = groups.codes == code
        ranks, exposure = extend.dense_ranks(experience.predicted[own]), experience.exposure[own]
        below = extend.amount_below(ranks, exposure) / exposure.sum()
        part = np.minimum(below * _PARTS, _PARTS - 1).astype(np.intp)
        into = extend.neighbours_merged(np.bincount(part, minlength=_PARTS).astype(np.float64))
        places[own] = _PARTS * code + into[part]
    index = pd.MultiIndex.from_product([groups.labels, range(1, _PARTS + 1)])
    totals = experience.by_group(places, len(index)).set_axis(index.set_names(["group", "fifth"]))
    totals = totals[totals["rows"] > 0]
    table = totals[["rows", "exposure", "actual", "expected"]]
    return table.assign(**dict(zip(("ratio", "low", "high"), _ratios(totals), strict=True)))
