"""Estimating a black box's Shapley interaction indices by sampling.

A pair's index is the mean of a second difference of the model: the prediction with both features
taken from the explained row, less that with each one alone, plus that with neither. The mean is
over background rows, and over coalitions of the other features that each join with a probability
drawn uniformly from 0 to 1 (Owen's multilinear extension).

One draw gives that difference for every pair. A pair's error therefore comes only from the terms
of the model that hold both of its features, and a pair that does not interact gets zero. If the
budget allows, each coalition is paired with its complement, which makes three-way terms exact.
"""

import numpy as np

import xaikit as xk
from xaikit.extend import Bools, Floats, Ints, blocks, small_sample_factor, systematic_sample, track

_FEWEST_DRAWS = 8
_PREDICTIONS_AT_ONCE = 2_000_000
_SPARE = 1.25  # draws per background row that are needed to use every row and estimate the error
_ROUNDING = 1e-12


def sample_pairs(problem: xk.Problem, rows: xk.Sample, budget: int) -> tuple[Floats, Floats]:
    """Return each row's interaction indices and their standard errors, of shape (rows, pairs).

    The pairs are in the order of `numpy.triu_indices`. All rows share the same draws, so a row's
    result does not depend on the other rows.
    """
    count = len(problem.features)
    one, other = np.triu_indices(count, 1)
    single = np.eye(count, dtype=np.bool_)
    flips = np.vstack([np.zeros(count, np.bool_), single, single[one] | single[other]])
    if budget < (needed := _FEWEST_DRAWS * len(flips)):
        raise xk.NotApplicable(
            f"interaction values of this black box take at least {needed:,} predictions per "
            f"explained row, which is over the budget of {budget:,}; raise the budget"
        )
    rng, background = problem.rng("pair indices"), problem.background.without_zero_weights()
    draws = budget // len(flips)
    sides = 2 if draws // 2 >= _SPARE * len(background) else 1
    donors, sizes, shares = _draw_donors(background.weights, draws // sides, rng)
    members = _draw_coalitions(len(donors), count, rng)
    members, donors = np.vstack([members, ~members][:sides]), np.tile(donors, sides)
    signs = np.where(members[:, one] == members[:, other], 1.0, -1.0).T
    masks, drawn = members ^ flips[:, None], background.take(donors)
    values, stderr = np.empty((2, len(rows), len(one)))
    for part in track(blocks(len(rows), max(_PREDICTIONS_AT_ONCE // budget, 1))):
        eta = problem.engine.mixed(rows.take(np.arange(len(rows))[part]), drawn, masks)
        start, singles, doubles = np.split(eta, [1, count + 1], axis=1)
        differences = signs * (doubles - singles[:, one] - singles[:, other] + start)
        differences[np.abs(differences) <= _ROUNDING * np.abs(eta).max(axis=1, keepdims=True)] = 0
        means = differences.reshape(len(eta), len(one), sides, -1).mean(axis=2)
        values[part], stderr[part] = _mean_with_error(means, sizes, shares)
    return values, stderr


def _draw_donors(
    weights: Floats, draws: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """Return each draw's background row, and each stratum's number of draws and share of weight.

    If the draws allow, every background row is a stratum. Otherwise there is only one stratum, and
    its rows are a systematic sample by weight.
    """
    shares, order = weights / weights.sum(), rng.permutation(len(weights))

    def systematic(count: int) -> Ints:
        return order[systematic_sample(shares[order], count, rng.random())]

    if draws < max(_SPARE * len(shares), len(shares) + 4):
        return systematic(draws), np.array([draws]), np.ones(1)
    sizes = 1 + np.bincount(systematic(draws - len(shares)), minlength=len(shares))
    return np.repeat(np.arange(len(shares)), sizes), sizes, shares


def _draw_coalitions(draws: int, features: int, rng: np.random.Generator) -> Bools:
    """Return a coalition for each draw, with chances of joining that evenly cover 0 to 1."""
    chances = (rng.permutation(draws) + rng.random(draws)) / draws
    return rng.random((draws, features)) < chances[:, None]


def _mean_with_error(draws: Floats, sizes: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """Return the stratified mean over the last axis, and its standard error.

    A stratum has few draws, so its variance is shrunk towards that pooled over all the strata.
    """
    starts, freedom = np.cumsum(sizes) - sizes, (sizes - 1).sum()
    means = np.add.reduceat(draws, starts, axis=-1) / sizes
    squares = np.add.reduceat((draws - np.repeat(means, sizes, axis=-1)) ** 2, starts, axis=-1)
    variances = (squares + squares.sum(axis=-1, keepdims=True) / freedom) / sizes
    variance = (variances * shares**2 / sizes).sum(axis=-1)
    # If a pair seldom has an effect, add the variance of one effect that may have been missed.
    moves = np.count_nonzero(draws, axis=-1)
    per_move = variance / np.maximum(moves, 1)
    typical = np.array([np.median(row[row > 0]) if row.any() else 0.0 for row in per_move])
    variance += (moves < draws.shape[-1] / 2) * np.maximum(per_move, typical[:, None])
    return (means * shares).sum(axis=-1), np.sqrt(variance * small_sample_factor(freedom))
