"""The Shapley game between one explained row and each background row (*donor*).

A *walk* turns a donor into the row by changing the features in which they differ, one at a time. It
*credits* each feature with the change in the link-scale prediction. Averaged with the walk in
reverse order, it is exact for interactions of up to two features.

A *table* holds the value of every coalition, indexed by the coalition's bit mask.
"""

import itertools
import math
from collections.abc import Callable, Generator
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from xaikit.aliases import Bools, Floats, Ints
from xaikit.compiled import kernel
from xaikit.engine.distinct import as_bits
from xaikit.errors import NotApplicable
from xaikit.threads import VALUES_PER_BATCH, blocks


def every_coalition(features: int, cost: int, budget: int) -> Bools:
    """Return the masks of all coalitions in table order, if the budget covers `cost` for each."""
    if (needed := cost * 2**features) > budget:
        raise NotApplicable(
            f"interaction values of this black box take {needed:,} model rows (predictions) per "
            f"explained row, over the budget of {budget:,}; raise the budget, or give a smaller "
            "background"
        )
    return (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(np.bool_)


def share_of_orders(size: int, players: int) -> float:
    """Return the Shapley weight of a coalition of `size` players, for a player who joins it."""
    return 1 / (players * math.comb(players - 1, size))


def shapley_of_tables(values: Floats) -> Floats:
    """Return Shapley values, of shape (tables, features), from tables of all coalition values.

    Parameters
    ----------
    values : numpy.ndarray of shape (tables, 2 ** features)
        Column k holds the value of the coalition whose members are the set bits of k.
    """
    features = values.shape[1].bit_length() - 1
    weights = _weights(features - 1)
    return np.stack([_gains(values, feature) @ weights for feature in range(features)], axis=1)


def interactions_of_tables(values: Floats) -> Floats:
    """Return each pair's Shapley interaction index, of shape (tables, features, features)."""
    features = values.shape[1].bit_length() - 1
    indices = np.zeros((len(values), features, features))
    for low, high in itertools.combinations(range(features), 2):
        index = _gains(_gains(values, high), low) @ _weights(features - 2)
        indices[:, low, high] = indices[:, high, low] = index
    return indices


def _gains(values: Floats, feature: int) -> Floats:
    """Return what a feature adds to each coalition of the others."""
    halves = values.reshape(len(values), -1, 2, 1 << feature)
    return (halves[:, :, 1] - halves[:, :, 0]).reshape(len(values), -1)


@cache
def _weights(others: int) -> Floats:
    by_size = [share_of_orders(size, others + 1) for size in range(others + 1)]
    return np.take(by_size, [members.bit_count() for members in range(2**others)])


Found = TypeVar("Found")
# A generator that yields the rows it needs and is sent their link-scale predictions. This lets
# several tasks share one call of the model.
ModelTask: TypeAlias = Generator[NDArray[Any], Floats, Found]


class Population(NamedTuple):
    """The distinct background rows, encoded, with their predictions and shares of the weight."""

    sources: Ints  # the feature behind each column
    matrix: NDArray[Any]  # (columns, donors)
    eta: Floats
    shares: Floats
    features: int


class Games:
    """Predicts mixtures of one explained row with background rows, and counts the predictions."""

    def __init__(self, population: Population, row: NDArray[Any], eta: float) -> None:
        self.population, self.row, self.eta = population, row, eta
        self.spent = 0
        self._rounding = 1e-13 * max(abs(eta), np.abs(population.eta).max())

    def differing(self, donors: Ints) -> Bools:
        """Flag the features in which each donor differs from the row: (donors, features)."""
        theirs = self.population.matrix.take(donors, axis=1)
        unequal = as_bits(theirs) != as_bits(self.row)[:, None]
        differs = np.zeros((self.population.features, len(donors)), np.bool_)
        for feature, flags in zip(self.population.sources, unequal, strict=True):
            differs[feature] |= flags
        return differs.T

    def exact(self, donors: Ints) -> ModelTask[Floats]:
        """Return the row's exact Shapley values against each donor, as (donors, features)."""
        differs = self.differing(donors)
        values, sizes = np.zeros(differs.shape), differs.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]).tolist():
            (games,) = np.nonzero(sizes == size)
            features = np.nonzero(differs[games])[1].reshape(-1, size)
            bits = np.zeros((len(games), differs.shape[1]), np.int64)
            np.put_along_axis(bits, features, 1 << np.arange(size), axis=1)
            game, subset = np.indices((len(games), 2**size - 2)).reshape(2, -1)
            inner = yield from self._mix(
                donors[games][game],
                lambda at: bits[game[at]] & subset[at, None] + 1,  # noqa: B023
            )
            ends = self.population.eta[donors[games]], np.full(len(games), self.eta)
            eta = np.column_stack([ends[0], inner.reshape(len(games), -1), ends[1]])
            values[games[:, None], features] = shapley_of_tables(eta)
        return values

    def walk(self, donors: Ints, rng: np.random.Generator, idle: Bools) -> ModelTask[Floats]:
        """Return each feature's mean credit on a pair of walks from each donor.

        The `idle` features, which have had no effect so far, are changed together in one step. If
        that step has an effect, the pair of walks is repeated with them changed one at a time.
        """
        differs = self.differing(donors)
        keys = np.where(differs, rng.standard_normal(differs.shape), np.inf)
        _spread_apart(keys, donors)
        lumped = differs & idle
        first_idle = keys[np.arange(len(keys)), lumped.argmax(axis=1), None]
        forward, backward = yield from self._credits(donors, np.where(lumped, first_idle, keys))
        moved = (np.maximum(np.abs(forward), np.abs(backward)) > self._rounding) & lumped
        credits = np.where(lumped, 0.0, (forward + backward) / 2)
        if (again := moved.any(axis=1)).any():
            singly = yield from self._credits(donors[again], keys[again])
            credits[again] = np.mean(singly, axis=0)
        return np.where(np.abs(credits) > self._rounding, credits, 0.0)

    def _credits(self, donors: Ints, keys: Floats) -> ModelTask[tuple[Floats, Floats]]:
        """Return each feature's change in prediction, in the order of `keys` and in reverse.

        Features with equal keys are changed together.
        """
        order = np.argsort(keys, axis=1)
        ordered = np.take_along_axis(keys, order, axis=1)
        previous = np.c_[np.full(len(keys), -np.inf), ordered[:, :-1]]
        is_new = np.isfinite(ordered) & (ordered != previous)
        step = np.empty(keys.shape, np.int32)
        np.put_along_axis(step, order, np.cumsum(is_new, axis=1) - 1, axis=1)
        steps = is_new.sum(axis=1)
        walk, stop = np.nonzero(np.arange(1, keys.shape[1]) < steps[:, None])
        both, taken = np.tile(walk, 2), np.tile(stop, 2)[:, None]
        is_reverse = np.repeat([False, True], len(walk))[:, None]
        inner = yield from self._mix(
            donors[both], lambda at: (step[both[at]] <= taken[at]) ^ is_reverse[at]
        )

        ends = self.population.eta[donors], np.full(len(donors), self.eta)
        credits = []
        for values, sign in zip(np.split(inner, 2), (1, -1), strict=True):
            start, end = ends[::sign]
            path = np.tile(end[:, None], keys.shape[1] + 1)
            path[:, 0], path[walk, stop + 1] = start, values
            changes = np.take_along_axis(sign * np.diff(path), np.maximum(step, 0), axis=1)
            credits.append(np.where(np.isfinite(keys), changes, 0.0))
        return credits[0], credits[1]

    def _mix(self, donors: Ints, from_row: Callable[[slice], Any]) -> ModelTask[Floats]:
        """Predict donors that take from the row the features that `from_row(batch)` flags."""
        sources, matrix, *_ = self.population
        eta = np.empty(len(donors))
        for batch in blocks(len(donors), VALUES_PER_BATCH // max(len(sources), 1)):
            taken = np.asarray(from_row(batch), np.bool_).T[sources]
            eta[batch] = yield np.where(taken, self.row[:, None], matrix.take(donors[batch], 1))
        self.spent += len(donors)
        return eta


@kernel
def _spread_apart(keys: Floats, donors: Ints) -> None:
    """Make the keys of one donor's consecutive walks orthogonal, so that their errors cancel.

    Each order stays uniformly random (Mitchell et al., arXiv 2104.12199).
    """
    first = 0
    for walk in range(len(keys)):
        count, total = 0, 0.0
        for key in keys[walk]:
            if key < np.inf:
                count, total = count + 1, total + key
        for feature in range(keys.shape[1]):
            keys[walk, feature] -= total / max(count, 1)
        if donors[walk] != donors[first] or walk - first >= min(count - 1, 32):
            first = walk
        for earlier in range(first, walk):
            overlap = length = 0.0
            for feature in range(keys.shape[1]):
                if keys[walk, feature] < np.inf:
                    overlap += keys[walk, feature] * keys[earlier, feature]
                    length += keys[earlier, feature] ** 2
            for feature in range(keys.shape[1]):
                if keys[walk, feature] < np.inf:
                    keys[walk, feature] -= overlap / length * keys[earlier, feature]
