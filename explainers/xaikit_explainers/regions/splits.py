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
from xaikit.extend import Bools, Floats, Ints, Name, as_numbers, largest
from xaikit_explainers.mid.tuning import Rows, ranked_pairs
from xaikit_explainers.regions.conditions import at_cut, roundest

FEWEST_ROWS = 20  # on either side of a split
_MAX_FEATURES = 10  # that are tried as the feature of the condition
_MAX_COLUMNS = 200  # in the fits that compare candidates
_MAX_LEVELS = 30  # that a condition may name
_CUTS, _ZOOMS = 16, 5
_RIDGE = 0.05  # in rows
# A condition must be better by these shares for each further digit, and each level that it names.
_PER_DIGIT, _PER_LEVEL = 0.01, 0.005


class Candidate(NamedTuple):
    """A condition, and its cost: the squared error that it leaves, with a penalty for length."""

    cost: float
    condition: xk.Term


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
        sums = _Sums(rows, [self.axes[name] for name in itertools.compress(names, fits)], self.least_weight)

        def best_on(name: Name, zooms: int) -> Candidate | None:
            axis, column = self.columns[name], rows.X[name]
            if isinstance(axis, xk.Categories):
                return _best_levels(sums, axis, column)
            return _best_cut(sums, column, axis.has_missing, zooms)

        rough = {name: found for name in tried if (found := best_on(name, 0))}
        conditions = []
        for name in sorted(rough, key=lambda name: rough[name].cost)[:count]:
            is_final = isinstance(self.columns[name], xk.Categories)
            conditions.append((rough[name] if is_final else best_on(name, _ZOOMS) or rough[name]).condition)
        return conditions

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
        self._unsplit = self._errors(self._whole)

    def of(self, cells: Ints, count: int) -> _Cells:
        """Return the sums of `count` cells, given each row's. A row in cell -1 is left out."""
        parts = (self._Z[np.flatnonzero(cells == cell)] for cell in range(count))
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
        costs[usable] = errors + penalties[usable] * np.clip(self._unsplit - errors, 0, errors)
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


def _best_cut(sums: _Sums, column: pd.Series, has_missing: bool, zooms: int) -> Candidate | None:
    """Try round cuts across a number's range, and then ever finer ones around the best."""
    values = as_numbers(column)
    is_missing = np.isnan(values)
    inside = np.sort(values[np.isfinite(values)])
    if len(inside) == 0:
        return None
    missing, reach = sums.of(is_missing - 1, 1), float(inside[-1] - inside[0])
    # Each option is its cost, its cut, and whether up to the cut, above it and missing are one side.
    options = [(sums.costs(missing, np.zeros(1))[0], inside[-1], (False, False, True))]
    low, high, below = -np.inf, np.inf, sums.of(np.isneginf(values) - 1, 1)
    for _ in range(zooms + 1):
        marks = np.unique(inside[np.linspace(0, len(inside) - 1, _CUTS + 1).astype(np.intp)])
        if len(marks) < 2:
            break
        found = (roundest(one, other, column.dtype) for one, other in itertools.pairwise(marks))
        cuts, steps = np.array(list(found)).T
        places = np.where((values > low) & (values <= cuts[-1]), np.searchsorted(cuts, values), -1)
        cells = sums.of(places, len(cuts))
        lower = _Cells(*(np.cumsum(a, axis=0) + b for a, b in zip(cells, below, strict=True)))
        sides = [lower, _Cells(*map(np.add, lower, missing))][: 1 + is_missing.any()]
        penalties = _PER_DIGIT * np.log10(np.maximum(reach / steps, 1))
        costs = np.array([sums.costs(side, penalties) for side in sides])
        with_missing, at = divmod(int(costs.argmin()), len(cuts))
        is_lighter = 2 * sides[with_missing].grams[at, 0, 0] < sums.weights.sum()
        flags = np.array([True, False, with_missing]) == is_lighter
        options.append((costs.min(), cuts[at], tuple(flags)))
        if at > 0:
            low, below = cuts[at - 1], _Cells(lower.counts[at - 1 : at], lower.grams[at - 1 : at])
        high = cuts[at + 1] if at + 1 < len(cuts) else high
        # The first value above the range stays, so that the cut may be at the range's last value.
        ends = np.searchsorted(inside, [low, high], "right")
        if np.isinf(costs.min()) or np.isin(inside[ends[0] : ends[1]], marks).all():
            break
        inside = inside[ends[0] : ends[1] + 1]
    cost, cut, side = min(options, key=lambda option: option[0])
    condition = at_cut(column.name, cut, np.array(side[: 2 + has_missing]))
    return Candidate(cost, condition) if np.isfinite(cost) else None


def _best_levels(sums: _Sums, axis: xk.Categories, column: pd.Series) -> Candidate | None:
    """Try sets of levels: runs in some orders, and then the best with one level moved at a time."""
    codes = axis.basis(column).first.astype(np.intp)
    mass = np.bincount(codes, sums.weights, axis.size).astype(np.float64)
    named = np.sort(largest(mass, min(np.count_nonzero(mass), _MAX_LEVELS)))
    place = np.full(axis.size, -1)
    place[named] = np.arange(len(named))
    cells, single = sums.of(place[codes], len(named)), np.eye(len(named), dtype=np.bool_)
    names_all = len(named) == np.count_nonzero(mass)

    def best_of(members: Bools) -> tuple[float, Bools]:
        if names_all:  # either side can then be named, and the shorter is
            members = members ^ (2 * members.sum(axis=1, keepdims=True) > len(named))
        costs = sums.costs(cells.joined(members), _PER_LEVEL * members.sum(axis=1))
        return costs.min(), members[costs.argmin()]

    runs = [np.logical_or.accumulate(single[at]) for order in sums.orders(cells) for at in (order, order[::-1])[: 2 - names_all]]
    cost, chosen = best_of(np.vstack([single, *runs]))
    while np.isfinite(cost) and (moved := best_of(chosen ^ single))[0] < cost:
        cost, chosen = moved
    flags = np.zeros(axis.size)
    flags[named[chosen]] = 1
    return Candidate(cost, xk.Term((axis,), flags)) if np.isfinite(cost) else None
