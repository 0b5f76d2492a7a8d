"""Putting numbers in order."""

import numpy as np
from numpy.typing import ArrayLike

from xaikit.aliases import Floats, Ints
from xaikit.compiled import count_below


def largest(sizes: ArrayLike, count: int | None = None) -> Ints:
    """Return the positions of the largest so many, largest first. Ties keep their order."""
    return np.argsort(-np.asarray(sizes), kind="stable")[:count]


def dense_ranks(values: Floats) -> Ints:
    """Return how many distinct values lie below each. Missing is highest."""
    return np.unique(values, return_inverse=True)[1]


def amount_below(ranks: Ints, amounts: Floats) -> Floats:
    """Return for each row the amount in the rows of lower rank, and half of that in its own."""
    tied = np.bincount(ranks, amounts)
    return np.asarray((np.cumsum(tied) - tied / 2)[ranks], np.float64)


def counts_below(edges: Floats, values: Floats, if_missing: int) -> Ints:
    """Count the sorted edges below each value, several times as fast as `numpy.searchsorted`."""
    counts = np.empty(len(values), np.uint32)
    # Writable arrays of floats, so that the kernel is compiled only once.
    edges, values = (np.require(array, np.float64, ["C", "W"]) for array in (edges, values))
    count_below(edges, values, counts)
    return np.where(np.isnan(values), np.intp(if_missing), counts)
