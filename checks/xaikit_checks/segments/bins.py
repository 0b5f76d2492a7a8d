"""The bins of a column, from which a segment's conditions are made, and those conditions' text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import xaikit as xk
from xaikit.extend import (
    FEWEST_ROWS,
    Bools,
    Floats,
    Name,
    counts_below,
    largest,
    round_cuts,
    value_text,
)

MOST_LEVELS = 100
_MOST_VALUES, _ROWS_FOR_CUTS, _COMMON_VALUE = 40, 20_000, 0.05
# One cut is put between each two of these quantiles. They are closer together in the tails.
_TAIL = np.array([0.002, 0.005, 0.01, 0.02, 0.035, 0.055])
_QUANTILES = np.r_[_TAIL, np.linspace(0.08, 0.92, 22), 1 - _TAIL[::-1]]
_DAY = 86_400e6  # dates and durations are encoded in microseconds


@dataclass(frozen=True, eq=False)
class Bins:
    """One column, cut into bins. The last bin holds the missing values.

    A condition on the column is a boolean array that says which bins meet it.

    Attributes
    ----------
    feature : name
        The problem's feature: the column itself, or the group that it is a member of.
    column : Feature
        The column.
    points : numpy.ndarray
        For numbers, the cuts, each of which starts a bin. For labels, the codes of the levels that
        have a bin each. The other levels share the next bin, which meets no condition.
    codes : numpy.ndarray
        Each row's bin.
    """

    feature: Name
    column: xk.Feature
    points: Floats
    codes: NDArray[np.uint8]

    @classmethod
    def of(cls, feature: Name, column: xk.Feature, values: Floats, exposure: Floats) -> "Bins":
        """Bin a column's encoded values at round numbers, or by its levels with most exposure."""
        if column.levels is None:
            points = _cuts(values, column)
            # A float32 column is compared with the cut in single precision, as pandas does.
            edges = points.astype(np.float32) if column.dtype == np.float32 else points
            below = np.nextafter(edges.astype(np.float64), -np.inf)
            codes = counts_below(below, values, len(points) + 1)
            return cls(feature, column, points, codes.astype(np.uint8))
        count = len(column.levels)
        places = np.where(np.isnan(values), count, values).astype(np.intp)
        is_common = np.bincount(places, minlength=count + 1)[:count] >= FEWEST_ROWS
        totals = np.bincount(places, exposure, count + 1)[:count] * is_common
        kept = np.sort(largest(totals, min(MOST_LEVELS, int(is_common.sum()))))
        bin_of = np.full(count + 1, len(kept), np.uint8)
        bin_of[kept], bin_of[count] = np.arange(len(kept)), len(kept) + 1
        return cls(feature, column, kept.astype(np.float64), bin_of[places])

    def __len__(self) -> int:
        return len(self.points) + 2

    @property
    def is_ordered(self) -> bool:
        """Whether the bins are ranges, and not levels."""
        return self.column.levels is None

    @property
    def has_rare_levels(self) -> bool:
        """Whether some rows have a level that no condition can name."""
        return not self.is_ordered and bool((self.codes == len(self.points)).any())

    def parts(self, chosen: Bools) -> dict[str, Any]:
        """Return a condition as data. A row meets it by being in the range or the levels."""
        inside = np.flatnonzero(chosen[: len(self) - 1])
        found: dict[str, Any] = {"from": None, "below": None, "levels": None}
        if self.is_ordered and len(inside):
            ends = [None, *self._decoded(self.points), None]
            found |= {"from": ends[inside[0]], "below": ends[inside[-1] + 1]}
        else:
            found["levels"] = tuple(self._decoded(self.points[inside]))
        return {"column": self.column.name, **found, "missing": bool(chosen[len(self) - 1])}

    def text(self, chosen: Bools) -> str:
        """Return a condition in words, such as ``25 ≤ Age < 30`` or ``Region in {East, West}``."""
        name, low, high, levels, has_missing = self.parts(chosen).values()
        if levels == ():
            return f"{name} is missing"
        if levels is not None:
            text = self._levels_text(chosen)
        elif low is None and high is None:
            return f"{name} is not missing"
        elif low is None or high is None:
            text = f"{name} < {_end_text(high)}" if low is None else f"{name} ≥ {_end_text(low)}"
        elif self.column.dtype.kind in "iu" and high - low == 1:
            text = f"{name} = {_end_text(low)}"
        else:
            text = f"{_end_text(low)} ≤ {name} < {_end_text(high)}"
        return f"({text} or missing)" if has_missing else text

    def _levels_text(self, chosen: Bools) -> str:
        """List the chosen levels, or the others if that is shorter and means the same."""
        is_in = chosen[: len(self.points)]
        is_negated = 0 < 2 * (~is_in).sum() < is_in.sum() and self.codes.max() < len(self.points)
        labels = list(map(str, self._decoded(self.points[is_in != is_negated])))
        if len(labels) == 1:
            return f"{self.column.name} {'≠' if is_negated else '='} {labels[0]}"
        return f"{self.column.name} {'not in' if is_negated else 'in'} {{{', '.join(labels)}}}"

    def _decoded(self, values: Floats) -> list[Any]:
        is_number = self.is_ordered and self.column.dtype.kind == "f"
        return list((values if is_number else self.column.decode(values)).tolist())


def bins_of(problem: xk.Problem, X: pd.DataFrame, exposure: Floats) -> list[Bins]:
    """Return the bins of every column. A group's members are binned one by one, unless one-hot."""
    found, members = [], problem.schema.expand(X)
    for name, feature in problem.schema.items():
        for member, _ in feature.by_member(np.empty(0)):
            values = (X if member is feature else members)[member.name]
            column = member if member is feature else member.covering(values)
            found.append(Bins.of(name, column, column.encode(values), exposure))
    return found


def _cuts(values: Floats, column: xk.Feature) -> Floats:
    """Return round numbers near the quantiles, and on both sides of each common value."""
    some = values[:: max(len(values) // _ROWS_FOR_CUTS, 1)]
    some = np.sort(some[np.isfinite(some)])
    distinct, counts = np.unique(some, return_counts=True)
    if len(distinct) > _MOST_VALUES:
        common = np.flatnonzero(counts >= _COMMON_VALUE * len(some))
        around = distinct[np.r_[common - 1, common, common + 1].clip(0, len(distinct) - 1)]
        distinct = np.union1d(some[(_QUANTILES * len(some)).astype(np.intp)], around)
    if column.dtype.kind in "mM" and len(distinct) and np.ptp(distinct) >= _DAY:
        distinct = np.unique(np.floor(distinct / _DAY)) * _DAY
    return round_cuts(distinct, column.dtype)


def _end_text(value: Any) -> str:
    """Write a cut in full, since a rounded one would describe other rows."""
    return f"{value:.15g}" if isinstance(value, float) else value_text(value)
