"""Drawing some features given all the others, with a forest that is fitted for that purpose.

A test of conditional importance needs much sharper draws than a joint model of all features gives.
So each set of replaced features gets its own forest of randomised trees, and a row's donor is a
member of its leaf. Trees follow a smooth dependence poorly, so they may also split on the smooth
functions of the other features that best predict the replaced ones: their canonical variates.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from xaikit.aliases import Bools, Floats, Ints, Name
from xaikit.compiled import kernel
from xaikit.data.features import Feature, Schema
from xaikit.data.ranks import largest, systematic_sample
from xaikit.data.sample import Sample, uniform_for
from xaikit.engine.state import random_for
from xaikit.threads import VALUES_PER_BATCH, blocks, in_parallel

_POOL_ROWS, _TREE_ROWS = 20_000, 5000
_VARIATES, _MOST_KNOTS, _MOST_LEVELS, _LEVEL_ROWS = 3, 10, 48, 5
_MOST_PRODUCTS, _PRODUCT_ROWS = 120, 50  # of two numbers; and the rows that each one needs
_CUTS, _MOST_CANDIDATES, _ROUNDS = 7, 24, 4
_PRODUCT_SCALE = 10  # makes products about as large as the rest, so the ridge treats them alike
_FAR = 1e300  # stands for infinity, and its negative for a missing number


class _Column:
    """One column of a feature: how its values are coded for trees, and for a regression."""

    def __init__(self, name: Name, feature: Feature, values: Floats, knots: int) -> None:
        self.name, self.is_nominal = name, feature.levels is not None
        self._has_missing = bool(np.isnan(values).any())
        if self.is_nominal:
            levels, counts = np.unique(np.nan_to_num(values, nan=-1), return_counts=True)
            common = largest(counts)[: np.count_nonzero(counts >= _LEVEL_ROWS)]
            self._levels = pd.Index(levels[common])
            self.width = min(len(common), _MOST_LEVELS)
        else:
            finite = values[np.isfinite(values)]
            self._knots = np.unique(
                np.quantile(finite if len(finite) else 0, np.r_[0 : 1 : knots * 1j])
            )
            self.width = len(self._knots) - 1 + self._has_missing

    def coded(self, values: Floats) -> Floats:
        """Return numbers as they are, and levels by frequency from 1, with 0 for all rare ones."""
        if self.is_nominal:
            places = self._levels.get_indexer(pd.Index(np.nan_to_num(values, nan=-1)))
            return np.asarray(places + 1, np.float64)
        return np.nan_to_num(values, nan=-_FAR, posinf=_FAR, neginf=-_FAR)

    def centred(self, coded: Floats) -> Floats:
        """Return a number's distance from its median, as a share of its range; 0 if missing."""
        low, middle, high = self._knots[[0, len(self._knots) // 2, -1]]
        return np.where(coded == -_FAR, 0, np.clip(coded, low, high) - middle) / (high - low or 1)

    def basis(self, coded: Floats) -> Floats:
        """Return indicators of levels, or ramps between a number's knots, as (width, rows)."""
        if self.is_nominal:
            return np.asarray(coded == np.arange(1, self.width + 1)[:, None], np.float64)
        low, high = self._knots[:-1, None], self._knots[1:, None]
        ramps = (np.clip(coded, low, high) - low) / (high - low)
        return np.vstack([ramps, coded == -_FAR]) if self._has_missing else ramps


class _Tree(NamedTuple):
    column: Ints  # by node; -1 for a leaf
    threshold: Floats
    left: Ints  # the right child follows it
    start: Ints  # each node's range of `members`
    stop: Ints
    members: Ints


class _Forest(NamedTuple):
    coefficients: Floats  # of the canonical variates, on the basis of all columns
    level_means: dict[int, Floats]  # by column: the numbers that stand for its levels
    trees: list[_Tree]


class DonorForests:
    """The forests for one background, each fitted when its features are first asked for."""

    def __init__(self, background: Sample, schema: Schema, seed: int) -> None:
        self._schema, self._seed, self._root = schema, seed, background.root
        self._names = sorted(schema, key=repr)  # so that the features' order changes no result
        rng = random_for(seed, "donor pool")
        self._positions = rng.permutation(np.flatnonzero(background.weights))[:_POOL_ROWS]
        pool = background.take(self._positions)
        self._weights, self._key = pool.weights / pool.weights.mean(), int(rng.integers(2**63))
        self._halves = self._half_of(pool)
        members = self._members(pool.X)
        knots = int(np.clip(len(pool) // (20 * len(members)), 2, _MOST_KNOTS))
        self._columns = [_Column(*member, knots) for member in members]
        self._coded = self._code(pool.X)
        self._forests: dict[frozenset[Name], _Forest] = {}

        numbers = [at for at, column in enumerate(self._columns) if not column.is_nominal]
        has_room = comb(len(numbers), 2) <= min(len(pool) // _PRODUCT_ROWS, _MOST_PRODUCTS)
        self._products = list(combinations(numbers, 2)) if has_room else []
        owners = [(at, at) for at, column in enumerate(self._columns) for _ in range(column.width)]
        self._owners = np.array([*owners, *self._products], np.intp).reshape(-1, 2).T
        basis = self._basis(self._coded)
        basis -= (basis @ self._weights)[:, None] / len(pool)
        basis *= np.sqrt(self._weights)
        # The small ridge leaves even a close dependence sharp, and allows for an exact one.
        self._gram = basis @ basis.T + 0.01 * np.eye(len(basis))
        self._precision = np.linalg.inv(self._gram)

    def __len__(self) -> int:
        return len(self._positions)

    def donors(self, rows: Sample, features: Sequence[Name], draws: int) -> Ints:
        """Return positions in the background, of shape (draws, rows)."""
        is_replaced = np.array([column.name in features for column in self._columns])
        purpose = repr(sorted(features, key=repr))
        if (key := frozenset(features)) not in self._forests:
            self._forests[key] = self._fit(is_replaced, purpose)
        forest = self._forests[key]
        inputs = self._inputs(self._code(rows.X), is_replaced, *forest[:2])
        leaves = in_parallel(lambda tree: _leaves(tree, inputs), forest.trees)
        sizes = np.array([len(tree.members) for tree in forest.trees])
        members = self._positions[np.concatenate([tree.members for tree in forest.trees])]
        pairs = list(zip(forest.trees, leaves, strict=True))
        starts = np.array([t.start[at] for t, at in pairs]) + (np.cumsum(sizes) - sizes)[:, None]
        counts = np.array([(t.stop - t.start)[at] for t, at in pairs])

        numbers, every_row = rows.numbers, np.arange(len(rows))
        first_key, *keys = random_for(self._seed, purpose).integers(2**63, size=draws + 1).tolist()
        first, stride = (uniform_for(numbers, first_key) * len(sizes)).astype(np.intp), 1
        if rows.root is self._root:  # a row of the background uses the trees that never saw it
            first, stride = first // 2 * 2 + 1 - self._half_of(rows), 2
        found = np.empty((draws, len(rows)), np.intp)
        for draw, own_key in enumerate(keys):
            at = (first + stride * draw) % len(sizes) * len(rows) + every_row
            place = uniform_for(numbers, own_key) * counts.take(at)
            found[draw] = members[starts.take(at) + place.astype(np.intp)]
        return found

    def _half_of(self, rows: Sample) -> Ints:
        return (uniform_for(rows.numbers, self._key) < 0.5).astype(np.intp)

    def _members(self, X: pd.DataFrame) -> list[tuple[Name, Feature, Floats]]:
        features = {name: self._schema[name].covering(X[name]) for name in self._names}
        return [
            (name, *member)
            for name, feature in features.items()
            for member in feature.by_member(feature.encode(X[name]))
        ]

    def _code(self, X: pd.DataFrame) -> Floats:
        pairs = zip(self._columns, self._members(X), strict=True)
        return np.array([column.coded(values) for column, (*_, values) in pairs])

    def _basis(self, coded: Floats) -> Floats:
        """Return each column's own basis, and then the products of pairs of numbers."""
        own = [column.basis(values) for column, values in zip(self._columns, coded, strict=True)]
        centred = {at: self._columns[at].centred(coded[at]) for at in set().union(*self._products)}
        return np.vstack(
            [*own, *(_PRODUCT_SCALE * centred[a] * centred[b] for a, b in self._products)]
        )

    def _combined(self, coded: Floats, coefficients: Floats) -> Floats:
        """Return some weighted sums of the basis, of shape (sums, rows)."""
        batches = blocks(coded.shape[1], VALUES_PER_BATCH // max(len(coefficients), 1))
        return np.hstack([coefficients.T @ self._basis(coded[:, batch]) for batch in batches])

    def _inputs(
        self, coded: Floats, is_replaced: Bools, coefficients: Floats, means: dict[int, Floats]
    ) -> Floats:
        """Return what the trees split on: the canonical variates, and then the other columns."""
        others = [
            means[at][coded[at].astype(np.intp)] if at in means else coded[at]
            for at in np.flatnonzero(~is_replaced).tolist()
        ]
        return np.vstack([self._combined(coded, coefficients), *others])

    def _variates(self, is_replaced: Bools) -> tuple[Floats, Floats]:
        """Return the coefficients of the others' canonical variates, and of its own first one."""
        is_hidden = is_replaced[self._owners].any(axis=0)
        is_own = is_hidden & (self._owners[0] == self._owners[1])
        theirs, own = np.zeros((len(is_own), _VARIATES)), np.zeros((len(is_own), 1))
        if is_own.any():
            # One inverse of the whole Gram matrix gives the regression of any part on the rest.
            kept = is_own[is_hidden]
            unexplained = np.linalg.inv(self._precision[np.ix_(is_hidden, is_hidden)])[:, kept]
            slopes = -self._precision[np.ix_(~is_hidden, is_hidden)] @ unexplained
            directions = linalg.eigh(unexplained[kept], self._gram[np.ix_(is_own, is_own)])[1]
            theirs[~is_hidden, : len(directions)] = slopes @ directions[:, :_VARIATES]
            own[is_own] = directions[:, :1]
        return theirs, own

    def _fit(self, is_replaced: Bools, purpose: str) -> _Forest:
        coefficients, own = self._variates(is_replaced)
        is_nominal = np.array([column.is_nominal for column in self._columns])
        (leading,), means = self._combined(self._coded, own), {}
        for at in np.flatnonzero(is_nominal & ~is_replaced):
            codes = self._coded[at].astype(np.intp)
            totals = np.bincount(codes, self._weights) + 1e-9
            means[int(at)] = np.bincount(codes, self._weights * leading) / totals
        inputs = self._inputs(self._coded, is_replaced, coefficients, means)
        outputs = self._coded[is_replaced]
        size = min(len(self) // 2, _TREE_ROWS)
        least = int(np.clip(size // 100, 4, 12))

        def grow(number: int) -> _Tree:
            # A systematic sample by weight from one half of the pool: its rows then count equally.
            rng = random_for(self._seed, f"{purpose} {number}")
            half = rng.permutation(np.flatnonzero(self._halves == number % 2))
            rows = half[systematic_sample(self._weights[half], size, rng.random())]
            own = inputs.take(rows, axis=1), outputs.take(rows, axis=1)
            tree = _Tree(*_grow(*own, is_nominal[is_replaced], least, rng))
            return tree._replace(members=rows[tree.members])

        pairs = int(np.clip(4 * _TREE_ROWS // size, 4, 12))
        return _Forest(coefficients, means, in_parallel(grow, range(2 * pairs)))


@kernel
def _grow(
    inputs: Floats, outputs: Floats, is_nominal: Bools, least: int, rng: np.random.Generator
) -> tuple[Ints, Floats, Ints, Ints, Ints, Ints]:
    """Grow a tree whose leaves have at least `least` rows, and return the fields of `_Tree`.

    Each node takes the random split that best separates the distribution of one of the outputs.
    """
    count, most = inputs.shape[1], 2 * inputs.shape[1] // least + 2
    column, threshold = np.full(most, -1), np.zeros(most)
    left, start, stop = np.zeros(most, np.int64), np.zeros(most, np.int64), np.full(most, count)
    members, classes = np.arange(count), np.empty(count, np.int64)
    node, nodes = 0, 1
    while node < nodes:
        rows = members[start[node] : stop[node]]
        if len(rows) >= 2 * least:
            output = int(rng.random() * len(outputs))
            kinds = _classify(outputs[output], is_nominal[output], rows, rng, classes)
            if kinds > 1 or len(outputs) > 1:
                split = _best_split(inputs, rows, classes, kinds, is_nominal[output], least, rng)
                column[node], threshold[node] = split
        if column[node] >= 0:
            below = 0
            for at in range(len(rows)):
                if inputs[column[node], rows[at]] <= threshold[node]:
                    rows[at], rows[below] = rows[below], rows[at]
                    below += 1
            left[node], start[nodes], stop[nodes + 1] = nodes, start[node], stop[node]
            stop[nodes] = start[nodes + 1] = start[node] + below
            nodes += 2
        node += 1
    return column, threshold, left, start, stop, members


@kernel
def _classify(
    values: Floats, is_nominal: bool, rows: Ints, rng: np.random.Generator, classes: Ints
) -> int:
    """Put rows into classes, by level or by random quantiles of a number, and count the classes."""
    if is_nominal:
        highest, kinds = 0, 0
        for row in rows:
            highest = max(highest, int(values[row]))
        number = np.full(highest + 1, -1)
        for at in range(len(rows)):
            level = int(values[rows[at]])
            if number[level] < 0:
                number[level], kinds = kinds, kinds + 1
            classes[at] = number[level]
        return kinds
    cuts = np.empty(_CUTS)
    for at in range(_CUTS):
        cuts[at] = values[rows[int(rng.random() * len(rows))]]
    varies = False
    for at in range(len(rows)):
        value, rank = values[rows[at]], 0
        for cut in range(_CUTS):  # a tie is a class of its own, so a rare lower value is seen too
            rank += int(value > cuts[cut]) + int(value >= cuts[cut])
        classes[at] = rank
        varies |= rank != classes[0]
    return 2 * _CUTS + 1 if varies else 1


@kernel
def _best_split(
    inputs: Floats,
    rows: Ints,
    classes: Ints,
    kinds: int,
    is_nominal: bool,
    least: int,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Return the best of some random splits, or the column -1 if none leaves enough rows.

    Levels are scored by Gini impurity, and numbers by the gap between distribution functions.
    """
    count, best, highest = len(rows), (-1, 0.0), -1.0
    kinds = max(kinds, classes[0] + 1)
    totals, lefts = np.zeros(kinds, np.int64), np.zeros(kinds, np.int64)
    for at in range(count):
        totals[classes[at]] += 1
    for _ in range(_ROUNDS):
        for candidate in range(-2, min(len(inputs), _MOST_CANDIDATES)):
            column = max(candidate, 0)  # the first canonical variate gets three tries
            if column >= _VARIATES and len(inputs) > _MOST_CANDIDATES:
                column = _VARIATES + int(rng.random() * (len(inputs) - _VARIATES))
            values = inputs[column]
            one, other = rows[int(rng.random() * count)], rows[int(rng.random() * count)]
            cut = (values[one] + values[other]) / 2
            if one < other:  # rows that tie with the cut go either way
                cut = np.nextafter(cut, -np.inf)
            lefts[:] = 0
            for at in range(count):
                lefts[classes[at]] += values[rows[at]] <= cut
            below = lefts.sum()
            if min(below, count - below) < least:
                continue
            gain = gap = 0.0
            for kind in range(kinds):
                gap = (0.0 if is_nominal else gap) + lefts[kind] - totals[kind] * below / count
                gain += gap * gap / (below * (count - below))
            if gain > highest:
                best, highest = (column, cut), gain
        if best[0] >= 0:
            break
    return best


@kernel
def _leaves(tree: _Tree, inputs: Floats) -> Ints:
    leaves = np.empty(inputs.shape[1], np.int64)
    for row in range(len(leaves)):
        node = 0
        while tree.column[node] >= 0:
            node = tree.left[node] + (inputs[tree.column[node], row] > tree.threshold[node])
        leaves[row] = node
    return leaves
