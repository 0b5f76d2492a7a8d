"""Finding segments on each half of the rows, and measuring them on the other half."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import (
    FEWEST_ROWS,
    Bools,
    Experience,
    Floats,
    Ints,
    counted,
    experience_of,
    holm,
    in_parallel,
    joined,
    ratio_intervals,
)
from xaikit_checks.segments.bins import MOST_LEVELS, Bins, bins_of
from xaikit_checks.segments.search import MOST_SEGMENTS, Errors, Rule, Search, rows_of

# Two segments are one if they share more than this of their joint exposure, or, if they have the
# same features, of the smaller one's.
_SAME_SEGMENT = 0.5
_BEYOND_DOUBT = 1e-4
_SHOWN_LEVEL = 0.05
_CONDITION = ["segment", "column", "from", "below", "levels", "missing"]


@dataclass(frozen=True)
class Halves:
    """A random division of the rows in two, which keeps the rows of one label together.

    Attributes
    ----------
    unit : numpy.ndarray
        The number of each row's label. A row without a label has a number of its own.
    is_second : numpy.ndarray
        Whether each row is in the second half.
    """

    unit: Ints
    is_second: Bools

    @classmethod
    def of(cls, problem: xk.Problem, rows: xk.Sample) -> "Halves":
        """Divide the rows, by the problem's random seed."""
        unit = np.arange(len(rows))
        if rows.labels is not None:
            codes = pd.factorize(rows.labels)[0]
            unit = pd.factorize(np.where(codes < 0, -1 - unit, codes))[0]
        order = problem.rng("segments").permutation(unit.max() + 1)
        return cls(unit, (order % 2 == 1)[unit])

    def design_effect(self, errors: Floats, rows: Bools | slice = slice(None)) -> float:
        """Return how many times the likeness of one label's rows raises their total's variance."""
        if self.unit.max() + 1 == len(self.unit) or not (own := errors[rows]).any():
            return 1.0
        return max(float(np.square(np.bincount(self.unit[rows], own)).sum() / (own @ own)), 1.0)


def weak_segments(problem: xk.Problem) -> dict[str, pd.DataFrame]:
    """Return the tables of the check `segments`, for a problem that is scored against a target."""
    rows = problem.scoring.without_zero_weights()
    experience, halves = experience_of(problem, rows), Halves.of(problem, rows)
    columns, size = bins_of(problem, rows.X, experience.exposure), _sizes(experience)
    excess = experience.actual - experience.expected
    overall = excess.sum() / (size.sum() or 1.0)
    errors = excess - overall * size
    effect = halves.design_effect(errors)
    variance = effect * _typical_variances(experience, size)

    def search(is_searched: Bools) -> list[list[Rule]]:
        at = np.flatnonzero(is_searched)
        return (
            Search(columns, at, Errors(excess[at], size[at], variance[at])).run() if len(at) else []
        )

    found = in_parallel(search, [~halves.is_second, halves.is_second])
    families, counts = [*found[0], *found[1]], [sum(map(len, own)) for own in found]
    rules = [rule for family in families for rule in family]
    codes, searched = [column.codes for column in columns], np.repeat([0, 1], counts)
    members = np.array([rows_of(rule, codes) for rule in rules], np.bool_).reshape(-1, len(rows))
    held_out = members & (halves.is_second != searched[:, None])

    totals = experience.by_group(held_out)
    effects = np.array([max(halves.design_effect(errors, own), effect) for own in held_out])
    totals[["dispersion", "dispersion_high"]] *= effects[:, None]
    totals[["stderr", "actual_stderr"]] *= np.sqrt(effects[:, None])
    totals["share"] = [experience.exposure @ own / experience.exposure.sum() for own in members]
    # Each half has half of the significance level, for the segments that the other half chose. It
    # tests them only in the direction that was found, so one tail of a two-sided interval is used.
    totals["tests"] = np.repeat(counts, counts)
    sides = np.sign([errors @ own for own in members & ~held_out])
    totals["is_repeated"] = np.sign(totals["gap"] - overall) == sides

    table = totals[["exposure", "actual", "expected"]].join(ratio_intervals(totals, _SHOWN_LEVEL))
    table.insert(0, "rule", [" and ".join(_texts(rule, columns)) for rule in rules])
    names = (dict.fromkeys(columns[c.column].feature for c in rule) for rule in rules)
    table.insert(1, "features", pd.Series([tuple(own) for own in names], dtype=object))
    scales = [
        _scale(size, experience.exposure, *pair) for pair in zip(members, held_out, strict=True)
    ]
    table.insert(8, "at_stake", (table["actual"] - table["expected"]) * scales)
    p = np.where(totals["is_repeated"], _p_values(totals, 1 + overall), 1.0)
    table["p"] = np.concatenate([holm(p[searched == half]) for half in (0, 1)])

    # Among rules that are beyond doubt, all the rows decide which describes a segment best.
    whole = Errors(excess, size, variance)
    merits = [
        whole.merit(rule, whole.totals(own)) for rule, own in zip(rules, members, strict=True)
    ]
    order = np.lexsort([-np.array(merits), table["p"].to_numpy().clip(_BEYOND_DOUBT)])
    family = [number for number, own in enumerate(families) for _ in own]
    ranked = table.assign(family=family).iloc[order]
    listed, withheld = _listed(ranked, members, experience.exposure, halves.is_second)
    index = pd.RangeIndex(1, len(listed) + 1, name="segment")
    conditions = [
        {"segment": number, **columns[condition.column].parts(condition.chosen)}
        for number, at in zip(index, listed, strict=True)
        for condition in rules[at]
    ]
    return {
        "segments": table.iloc[listed].set_axis(index),
        "totals": totals.iloc[listed].set_axis(index),
        "conditions": pd.DataFrame(conditions, columns=_CONDITION, dtype=object),
        "notes": pd.DataFrame({"note": _notes(rows, columns, effect, withheld)}, dtype=object),
    }


def _sizes(experience: Experience) -> Floats:
    """Return what each row's error is measured against, as in the ``gap`` of a table of totals."""
    if experience.is_ratio:
        return experience.expected
    return experience.exposure * float(np.abs(experience.actual).sum() / experience.exposure.sum())


def _typical_variances(experience: Experience, size: Floats) -> Floats:
    """Share out each decile's variance among its rows, so that no row's own outcome sets it."""
    decile = experience.ranking.deciles
    variances = experience.by_group(decile)["actual_stderr"].to_numpy() ** 2
    sizes = np.bincount(decile, size)
    return np.asarray(size * (variances / np.where(sizes > 0, sizes, 1))[decile])


def _texts(rule: Rule, columns: Sequence[Bins]) -> list[str]:
    return [columns[condition.column].text(condition.chosen) for condition in rule]


def _scale(size: Floats, exposure: Floats, whole: Bools, part: Bools) -> float:
    """Return how many times larger a segment is in both halves than in the one that measured it."""
    amounts = size if size @ part else exposure
    return float(amounts @ whole / (amounts @ part or np.nan))


def _p_values(totals: pd.DataFrame, overall: float) -> Floats:
    """Test that each ratio lies between 1 and the overall ratio, which is the balance's concern."""
    low, high = sorted([1.0, overall])
    under, over = (ratio_intervals(totals, against=end) for end in (low, high))
    p = np.select([under["ratio"] < low, over["ratio"] > high], [under["p"], over["p"]], 1.0)
    return np.where(np.isnan(p), 1.0, p)


def _listed(
    ranked: pd.DataFrame, members: Bools, exposure: Floats, is_second: Bools
) -> tuple[list[int], int]:
    """Choose the segments to list, in order. Also return how many were withheld for privacy."""

    def are_alike(one: int, other: int) -> bool:
        own, its = members[one], members[other]
        whole = exposure @ (own | its)
        if ranked["features"][one] == ranked["features"][other]:
            whole = min(exposure @ own, exposure @ its)
        return bool(exposure @ (own & its) > _SAME_SEGMENT * whole)

    listed, withheld = list[int](), 0
    for at in ranked.drop_duplicates("family").index:
        if len(listed) == MOST_SEGMENTS or any(are_alike(at, other) for other in listed):
            continue
        if is_private(members[[*listed, at]], is_second):
            listed.append(at)
        else:
            withheld += 1
    return listed, withheld


def is_private(members: Bools, is_second: Bools) -> bool:
    """Return whether every sum or difference of these segments covers enough rows in each half.

    The segments divide the rows into cells. If those with `FEWEST_ROWS` rows in each half are
    enough to tell the segments apart, no combination of segments cancels in all of those cells.
    Nor can the review's other totals cancel it, since they cover both halves alike.
    """
    cell = is_second.astype(np.int32)
    for bit, own in enumerate(members, start=1):
        cell |= own.astype(np.int32) << bit
    rows = np.bincount(cell, minlength=2 << len(members)).reshape(-1, 2)
    large = np.flatnonzero(rows.min(axis=1) >= FEWEST_ROWS)
    is_in = large[:, None] >> np.arange(len(members)) & 1
    return bool(len(large) and np.linalg.matrix_rank(is_in) == len(members))


def _notes(rows: xk.Sample, columns: Sequence[Bins], effect: float, withheld: int) -> list[str]:
    notes = []
    if rows.whole is not None:
        notes.append(
            f"The rows are partitioned, so the search and its figures, including the amounts at "
            f"stake, cover a sample of {len(rows):,} rows."
        )
    if effect > 1:
        notes.append("The intervals are widened for the likeness of rows that share a label.")
    if rare := [column.column.name for column in columns if column.has_rare_levels]:
        notes.append(
            f"In {joined(rare)}, levels with under {FEWEST_ROWS} rows, or beyond the "
            f"{MOST_LEVELS} largest, were not tried as conditions."
        )
    if withheld:
        notes.append(
            f"The list leaves out {counted(withheld, 'segment')} whose totals, alone or with those "
            f"listed, could show the outcomes of fewer than {FEWEST_ROWS} rows."
        )
    return notes
