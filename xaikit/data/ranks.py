"""Sorting, ranking and weighted quantiles."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaikit.aliases import Floats, Ints
from xaikit.compiled import count_below, kernel


def largest(sizes: ArrayLike, count: int | None = None) -> Ints:
    """Return the positions of the largest values, largest first. Ties keep their order.

    Parameters
    ----------
    sizes : array-like
        The values to rank.
    count : int, optional
        How many positions to return; by default all.
    """
    return np.argsort(-np.asarray(sizes), kind="stable")[:count]


def dense_ranks(values: Floats) -> Ints:
    """Return each value's dense rank: the number of distinct values below it.

    Parameters
    ----------
    values : numpy.ndarray
        The values to rank. NaN ranks highest.
    """
    return np.unique(values, return_inverse=True)[1]


def amount_below(ranks: Ints, amounts: Floats) -> Floats:
    """Return, for each row, the total amount at lower ranks plus half the total at its own rank.

    With weights as the amounts, this is the weighted mid-rank.

    Parameters
    ----------
    ranks : numpy.ndarray
        Each row's rank, as from `dense_ranks`.
    amounts : numpy.ndarray
        Each row's amount, such as its weight.
    """
    tied = np.bincount(ranks, amounts)
    return np.asarray((np.cumsum(tied) - tied / 2)[ranks], np.float64)


def weighted_quantiles(values: Floats, shares: ArrayLike, weights: Floats) -> Floats:
    """Return the lowest values whose cumulative weight reaches the given shares of the total.

    The weights must be positive.
    """
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return np.asarray(values[order[np.searchsorted(running / running[-1], shares)]])


def systematic_sample(weights: Floats, count: int, start: float = 0.5) -> Ints:
    """Return the positions of `count` rows at equal steps of the cumulative weight.

    Parameters
    ----------
    weights : numpy.ndarray
        The rows' weights. A heavy row can be taken several times.
    count : int
        How many rows to take.
    start : float
        How far into the first step to begin, from 0 to 1. If it is random, the sample is unbiased.
    """
    running = np.cumsum(weights)
    points = (np.arange(count) + start) / count * running[-1]
    return np.asarray(np.searchsorted(running[:-1], points))


def counts_below(edges: Floats, values: Floats, if_missing: int) -> Ints:
    """Count the edges below each value, like `numpy.searchsorted` but several times faster.

    Parameters
    ----------
    edges : numpy.ndarray
        Bin edges, sorted in increasing order.
    values : numpy.ndarray
        The values to place among the edges.
    if_missing : int
        The result for a value that is NaN.
    """
    counts = np.empty(len(values), np.uint32)
    # Always pass writable, contiguous floats, so that numba compiles the kernel only once.
    edges, values = (np.require(array, np.float64, ["C", "W"]) for array in (edges, values))
    count_below(edges, values, counts)
    return np.where(np.isnan(values), np.intp(if_missing), counts)


def distinct_values(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the sorted distinct values, and the total weight of each.

    Parameters
    ----------
    values : numpy.ndarray
        One value per row. NaN is left out.
    weights : numpy.ndarray
        One weight per row.
    """
    often_repeat = len(values) > 1500 and len(pd.unique(values[:2000])) < 1500
    if often_repeat:  # then hashing beats sorting
        codes, values = pd.factorize(values, use_na_sentinel=False)
        weights = np.bincount(codes, weights).astype(np.float64)
    elif weights.min() == weights.max():
        return _sum_runs(np.sort(values), weights.copy())
    order = np.argsort(np.where(np.isnan(values), np.inf, values))  # NaN would slow the sort
    return _sum_runs(values[order], weights[order])


@kernel
def _sum_runs(ordered: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Merge equal neighbours in place, adding up their weights and skipping NaN."""
    count = 0
    for row in range(len(ordered)):
        if count and ordered[row] == ordered[count - 1]:
            weights[count - 1] += weights[row]
        elif not np.isnan(ordered[row]):
            ordered[count], weights[count] = ordered[row], weights[row]
            count += 1
    return ordered[:count].copy(), weights[:count].copy()
