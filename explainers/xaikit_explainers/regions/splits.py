"""The search for the condition that best divides a region, from sums over cells of its rows.

Each side of a candidate split gets its own additive fit, with few knots, to the residuals of the
region. The sums that least squares needs are taken once for each cell (a level, or a range of
values). The sums of either side follow by adding cells, so no candidate reads the rows again.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

import xaikit as xk
from xaikit.extend import Bools, Floats, Ints, Name, as_numbers, largest, roundest
from xaikit_explainers.mid.tuning import Rows, ranked_pairs
from xaikit_explainers.regions.conditions import at_cuts

FEWEST_ROWS = 20  # on either side of a split
_MAX_FEATURES = 10  # that are tried as the feature of the condition
_MAX_COLUMNS = 200  # in the fits that compare candidates
_MAX_LEVELS = 30  # that a condition may name
_CUTS, _ZOOMS = 16, 4
_CONTENDING = 0.5  # the share of the best gain that another feature needs to be proposed too
_RIDGE = 0.05  # in rows
# A condition must be better by these shares for each digit and each level, and for a second cut.
_PER_DIGIT, _PER_LEVEL, _SECOND_CUT = 0.01, 0.005, 0.03


@dataclass(frozen=True)
class Splitter:
    """Proposes conditions that divide a region.

    Parameters
    ----------
    axes : mapping
        Each feature's axis in the fits that compare candidates.
    columns : mapping
        For each feature that a condition may use, its axis with every level if it is categorical,
        or else an axis that tells whether it has missing values.
    least_weight : float
        The least total weight on either side of a split.
    """

    axes: Mapping[Name, xk.Axis]
    columns: Mapping[Name, xk.Axis]
    least_weight: float

    def propose(self, rows: Rows, allowed: list[Name], count: int) -> list[xk.Term]:
        """Return the best conditions on up to `count` features. `rows.y` holds the residuals."""
        names = self._by_promise(rows)
        tried = [name for name in names if name in allowed][:_MAX_FEATURES]
        fits = np.cumsum([self.axes[name].size for name in names]) <= _MAX_COLUMNS
        sums = _Sums(
            rows, [self.axes[name] for name in itertools.compress(names, fits)], self.least_weight
        )

        searches = [
            _Levels(sums, axis, rows.X[name])
            if isinstance(axis := self.columns[name], xk.Categories)
            else _Cuts(sums, axis, rows.X[name])
            for name in tried
        ]
        gains = np.array([sums.unsplit - search.cost for search in searches])
        least = _CONTENDING * gains.max(initial=0)
        return [searches[at].condition() for at in largest(gains, count) if gains[at] > least]

    def _by_promise(self, rows: Rows) -> list[Name]:
        """Return the features; if there are many, those in the strongest pairs come first."""
        axes = list(self.axes.values())
        if len(axes) <= _MAX_FEATURES and sum(axis.size for axis in axes) <= _MAX_COLUMNS:
            return list(self.axes)
        pairs = list(itertools.combinations(axes, 2))
        order = ranked_pairs(pairs, *rows)
        return list(dict.fromkeys(axis.feature for at in order for axis in pairs[at]))


class _Cells(NamedTuple):
    """For each cell, its number of rows and the matrix ZᵀWZ, where Z is [1, bases, residual]."""

    counts: Ints
    grams: Floats

    def joined(self, members: Bools) -> "_Cells":
        """Return the sums over some sets of cells, given as the rows of a mask."""
        return _Cells(members @ self.counts, np.tensordot(members * 1.0, self.grams, 1))


class _Sums:
    """One region's design matrix, from which the sums of cells are taken and splits are scored."""

    def __init__(self, rows: Rows, axes: list[xk.Axis], least_weight: float) -> None:
        bases = (axis.design(rows.X[axis.feature]).toarray() for axis in axes)
        self._Z = np.column_stack([np.ones(len(rows.y)), *bases, rows.y / np.abs(rows.y).max()])
        self._Z *= np.sqrt(rows.weights)[:, None]
        self._least_weight, self.weights = least_weight, rows.weights
        self._whole = self._Z.T @ self._Z
        self._ridge = np.diag([*[_RIDGE] * (len(self._whole) - 1), 1e-9 * self._whole[-1, -1]])
        self.unsplit = self._errors(self._whole)

    def of(self, cells: Ints, count: int) -> _Cells:
        """Return the sums of `count` cells, given each row's. A row in cell -1 is left out."""
        rows = np.flatnonzero(cells >= 0)
        cells = cells[rows]
        parts = (self._Z.take(rows[cells == cell], axis=0) for cell in range(count))
        counts, grams = zip(*((len(part), part.T @ part) for part in parts), strict=True)
        return _Cells(np.array(counts), np.array(grams))

    def rest(self, cells: _Cells) -> _Cells:
        """Return the sums of the rows that are not in each cell."""
        return _Cells(len(self._Z) - cells.counts, self._whole - cells.grams)

    def costs(self, sides: _Cells, penalties: Floats) -> Floats:
        """Return the cost of splitting off each side; infinite if that leaves too little."""
        both, usable = (sides, self.rest(sides)), np.ones(len(penalties), np.bool_)
        for side in both:
            usable &= (side.counts >= FEWEST_ROWS) & (side.grams[:, 0, 0] >= self._least_weight)
        errors = sum(self._errors(side.grams[usable]) for side in both)
        costs = np.full(len(usable), np.inf)
        # An exact split has no penalty, so it is never given up for a shorter one.
        costs[usable] = errors + penalties[usable] * np.clip(self.unsplit - errors, 0, errors)
        return costs

    def orders(self, cells: _Cells) -> Iterator[Ints]:
        """Yield the cells in order along the two main directions in which their fits differ."""
        factor = np.linalg.cholesky(self._whole + self._ridge)[:-1, :-1]
        root = np.sqrt(cells.grams[:, 0, :1])
        pulls = linalg.solve_triangular(factor, cells.grams[:, -1, :-1].T, lower=True).T
        for direction in np.linalg.svd(pulls / root, full_matrices=False)[0].T[:2]:
            yield np.argsort(direction / root[:, 0], kind="stable")

    def _errors(self, grams: Floats) -> Any:
        """Return the least squared error, which is the square of the last Cholesky pivot."""
        return np.linalg.cholesky(grams + self._ridge)[..., -1, -1] ** 2


class _Cuts:
    """Searches a number for the best range, with one end or two, with or without missing values.

    It tries round cuts across all the values. `condition` then tries ever finer ones near the best.
    """

    def __init__(self, sums: _Sums, axis: xk.Axis, column: pd.Series) -> None:
        self._sums, self._axis, self._dtype = sums, axis, column.dtype
        self._values = as_numbers(column)
        self._sorted = np.sort(self._values[np.isfinite(self._values)])
        self._missing = sums.of(np.isnan(self._values) - 1, 1)
        # For each cut that was tried: the sums of the rows up to it, and its penalty for digits.
        self._up_to = {-np.inf: _Cells(0 * self._missing.counts, 0 * self._missing.grams)}
        self._penalties = {-np.inf: 0.0}
        self.cost, self._best, self._is_lighter = np.inf, (-np.inf, -np.inf, True), True
        if len(self._sorted):
            cuts = self._cuts_within(-np.inf, np.inf)
            ranges = [(-np.inf, cut) for cut in (-np.inf, *cuts)]  # the first is empty
            self._try([*ranges, *itertools.combinations(cuts[:: 1 + (len(cuts) > 8)], 2)])

    def condition(self) -> xk.Term:
        """Return the best condition. It holds on the lighter side, so the unseen join the other."""
        for end in (0, 1) * _ZOOMS:
            if np.isfinite(cut := self._best[end]):
                tried, other = [*sorted(self._up_to), np.inf], self._best[1 - end]
                at = tried.index(cut)
                near = {*self._cuts_within(tried[at - 1], tried[at + 1]), *tried[at - 1 : at + 2]}
                self._try([(min(c, other), max(c, other)) for c in sorted(near - {np.inf, other})])
        low, high, with_missing = self._best
        cuts = [cut for cut in (low, high) if np.isfinite(cut)]
        flags = [[False], [True, False], [False, True, False]][len(cuts)]
        side = np.array([*flags, with_missing]) == self._is_lighter
        return at_cuts(self._axis.feature, cuts, side, self._axis.has_missing)

    def _cuts_within(self, low: float, high: float) -> list[float]:
        """Return round cuts at about equal numbers of rows between two, and take their sums."""
        start, stop = np.searchsorted(self._sorted, [low, high], "right")
        inside = self._sorted[start:stop]
        if len(inside) == 0 or inside[0] == inside[-1]:
            return []
        marks = np.unique(inside[np.linspace(0, len(inside) - 1, _CUTS + 1).astype(np.intp)])
        steps = dict(roundest(*pair, self._dtype) for pair in itertools.pairwise(marks))
        cuts, reach = list(steps), self._sorted[-1] - self._sorted[0]
        is_inside = (self._values <= cuts[-1]) & ((self._values > low) | np.isinf(low))
        places = np.full(len(is_inside), -1)
        places[is_inside] = np.searchsorted(cuts, self._values[is_inside])
        cells, total = self._sums.of(places, len(cuts)), self._up_to[low]
        for cut, count, gram in zip(cuts, *cells, strict=True):
            self._up_to[cut] = total = _Cells(total.counts + count, total.grams + gram)
            self._penalties[cut] = _PER_DIGIT * np.log10(max(reach / steps[cut], 1))
        return cuts

    def _is_inner(self, low: float, high: float) -> bool:
        """Tell whether there are enough rows beyond each end of a range to justify that cut."""
        below, up_to_high = np.searchsorted(self._sorted, [low, high], "right")
        return bool(min(below, len(self._sorted) - up_to_high) >= FEWEST_ROWS)

    def _try(self, ranges: list[tuple[float, float]]) -> None:
        """Keep the best of these ranges, if it is the best so far."""
        ranges = [(low, high) for low, high in ranges if np.isinf(low) or self._is_inner(low, high)]
        lows, highs = (
            map(np.concatenate, zip(*(self._up_to[end] for end in ends), strict=True))
            for ends in zip(*ranges, strict=True)
        )
        sides = _Cells(*map(np.subtract, highs, lows))
        penalties = np.array(
            [
                self._penalties[low] + self._penalties[high] + _SECOND_CUT * np.isfinite(low)
                for low, high in ranges
            ]
        )
        for with_missing in (False, True)[: 1 + self._missing.counts.any()]:
            if with_missing:
                sides = _Cells(*map(np.add, sides, self._missing))
            costs = self._sums.costs(sides, penalties)
            if costs[at := int(costs.argmin())] < self.cost:
                self.cost, self._best = costs[at], (*ranges[at], with_missing)
                self._is_lighter = 2 * sides.grams[at, 0, 0] < self._sums.weights.sum()


class _Levels:
    """Searches a category for the best set of levels.

    It tries runs of levels in some orders. `condition` then moves one level at a time.
    """

    def __init__(self, sums: _Sums, axis: xk.Categories, column: pd.Series) -> None:
        self._sums, self._axis = sums, axis
        codes = axis.basis(column).first.astype(np.intp)
        mass = np.bincount(codes, sums.weights, axis.size).astype(np.float64)
        self._named = np.sort(largest(mass, min(int(np.count_nonzero(mass)), _MAX_LEVELS)))
        self._names_all = len(self._named) == np.count_nonzero(mass)
        place = np.full(axis.size, -1)
        place[self._named] = np.arange(len(self._named))
        self._cells = sums.of(place[codes], len(self._named))
        self._single = np.eye(len(self._named), dtype=np.bool_)
        orders = [way for order in sums.orders(self._cells) for way in (order, order[::-1])]
        runs = (np.logical_or.accumulate(self._single[order]) for order in orders)
        self.cost, self._chosen = self._best_of(np.vstack([self._single, *runs]))

    def condition(self) -> xk.Term:
        """Return the best condition, which holds for the levels that it names."""
        while (moved := self._best_of(self._chosen ^ self._single))[0] < self.cost:
            self.cost, self._chosen = moved
        flags = np.zeros(self._axis.size)
        flags[self._named[self._chosen]] = 1
        return xk.Term((self._axis,), flags)

    def _best_of(self, members: Bools) -> tuple[float, Bools]:
        if self._names_all:  # either side can then be named, and the shorter is
            members = members ^ (2 * members.sum(axis=1, keepdims=True) > len(self._named))
        members = np.unique(members, axis=0)
        costs = self._sums.costs(self._cells.joined(members), _PER_LEVEL * members.sum(axis=1))
        return costs.min(), members[costs.argmin()]
