"""Putting numbers in order."""

import numpy as np
from numpy.typing import ArrayLike

from xaikit.aliases import Floats, Ints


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
