"""Estimating one row's Shapley values within a budget of model rows.

If the budget covers every background row (*donor*), each gets walks in proportion to its weight,
or has all its coalitions enumerated if that is cheaper. Otherwise each pair of walks starts from a
randomly drawn donor. The `games` module defines a walk.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from xaikit.aliases import Bools, Floats, Ints
from xaikit.data.ranks import systematic_sample
from xaikit.engine.shapley.games import Games, ModelTask

# The coefficient of a control variate is shrunk towards 1, with the weight of this many donors.
_PRIOR_DONORS = 10


class Grid(NamedTuple):
    """Grid points of one feature, and the position of each donor's value among them."""

    matrix: NDArray[Any]  # the points as the route holds them: (columns, points)
    shares: Floats  # of the background's weight; less than 1 in all if rare levels are left out
    places: Floats  # per donor: a position along the points, or -1 for a level left out


def curves_at_row(games: Games, grids: Sequence[Grid]) -> ModelTask[list[Floats]]:
    """Return, per feature, how much the row's prediction drops at each of its grid points."""
    sources = games.population.sources
    moved = [
        np.where((sources == feature)[:, None], grid.matrix, games.row[:, None])
        for feature, grid in enumerate(grids)
    ]
    shortfalls = games.eta - (yield np.concatenate(moved, axis=1))
    games.spent += len(shortfalls)
    return np.split(shortfalls, np.cumsum([len(grid.shares) for grid in grids[:-1]]))


def with_control_variates(
    credits: Floats, donors: Ints, grids: Sequence[Grid], curves: list[Floats]
) -> Floats:
    """Return the walks' credits with less variance, using `curves` as control variates.

    `curves` comes from `curves_at_row`. The `games` module defines walks and credits.
    """
    adjusted = credits.copy()
    for own, grid, curve in zip(adjusted.T, grids, curves, strict=True):
        mean = grid.shares @ curve
        control = np.interp(grid.places[donors], np.arange(-1, len(curve)), np.r_[0, curve]) - mean
        prior = _PRIOR_DONORS * (grid.shares @ curve**2 - mean**2)
        if prior > 1e-12 * (grid.shares @ curve**2):
            spread = control - control.mean()
            own -= control * (spread @ own + prior) / (spread @ spread + prior)
    return adjusted


def small_sample_factor(freedom: int) -> float:
    """Return the factor on a variance that makes ±1.96 standard errors Student's 95% interval.

    Parameters
    ----------
    freedom : int
        The degrees of freedom with which the variance was estimated.
    """
    return float((special.stdtrit(freedom, 0.975) / special.ndtri(0.975)) ** 2)


def mean_adding_up(values: Floats, total: Any) -> tuple[Floats, Floats]:
    """Average attributions over sampled background rows, so that they add up to a known total.

    Each feature's values are regressed on the sum over the features, and the regression is
    evaluated at the true sum. That leaves an unused feature at zero, and reduces the error.

    Parameters
    ----------
    values : numpy.ndarray of shape (..., samples, features)
        Independent estimates, at least three.
    total : float or numpy.ndarray of shape (...)
        What the attributions must add up to: the link-scale prediction minus the base value.

    Returns
    -------
    means, variances : numpy.ndarray of shape (..., features)
        The attributions, and the squares of their standard errors.
    """
    count = values.shape[-2]
    mean = values.mean(axis=-2, keepdims=True)
    centred = values - mean
    spread = centred.sum(axis=-1, keepdims=True)
    shortfall = np.asarray(total)[..., None, None] - mean.sum(axis=-1, keepdims=True)
    squares = (spread**2).sum(axis=-2, keepdims=True)
    is_flat = squares <= 1e-24 * (values**2).sum(axis=(-2, -1), keepdims=True)
    leaning = np.where(is_flat, 0.0, spread / np.where(is_flat, 1.0, squares))
    slope = (centred * leaning).sum(axis=-2, keepdims=True)
    leverage = np.minimum(1 / count + spread * leaning, 0.99)
    errors = (centred - slope * spread) * (1 / count + shortfall * leaning) / (1 - leverage)
    # If all samples have the same sum, there is no regression. Then split the shortfall evenly
    # among the features in use, and count all of it as error.
    used = (values != 0).any(axis=-2, keepdims=True)
    used |= ~used.any(axis=-1, keepdims=True)
    slope = np.where(is_flat, used / used.sum(axis=-1, keepdims=True), slope)
    variance = (errors**2).sum(axis=-2, keepdims=True) * small_sample_factor(count - 2)
    variance += is_flat * used * shortfall**2
    return (mean + slope * shortfall)[..., 0, :], variance[..., 0, :]


FEWEST_WALKS = 6
# Pairs of walks to take before testing the precision, or calling a feature idle (without effect).
_FIRST_ROUND = 48
_LEAST_CHARGE = 2  # model rows per pair of walks; walks that cost nothing would never stop
_SPARE = 1.25  # passes over the whole background that are needed to estimate the error too


@dataclass(frozen=True, eq=False)
class ShapleyValues:
    """Shapley values, as `Engine.shapley` returns them.

    Attributes
    ----------
    values, stderr : numpy.ndarray of shape (rows, features)
        The Shapley values on the link scale, and their standard errors, which are 0 if exact.
    sampled_orders, sampled_background : numpy.ndarray of bool
        For each row, whether the estimate sampled orders of the features, and whether it also
        sampled background rows.
    components : mapping
        For a `Product` on the log scale, each part's values by its name. They add up to `values`.
    """

    values: Floats
    stderr: Floats
    sampled_orders: Bools
    sampled_background: Bools
    components: Mapping[str, Floats] = field(default_factory=dict)


class RowEstimate(NamedTuple):
    """One row of `ShapleyValues`."""

    values: Floats
    stderr: Floats
    sampled_orders: bool
    sampled_background: bool


@dataclass(frozen=True)
class Estimator:
    """Estimates one row's Shapley values, given a budget, a precision and random numbers."""

    games: Games
    budget: int
    precision: float
    rng: np.random.Generator
    grids: Callable[[], Sequence[Grid]]

    def run(self) -> ModelTask[RowEstimate]:
        """Return the row's Shapley values: exact if the budget allows, and otherwise sampled."""
        everyone = np.arange(len(self.games.population.shares))
        if len(everyone) <= self.budget:
            sizes = self.games.differing(everyone).sum(axis=1)
            to_enumerate, to_walk = np.maximum(2.0 ** np.minimum(sizes, 99) - 2, 0), _cost(sizes)
            if to_enumerate.sum() <= self.budget:
                values = self.games.population.shares @ (yield from self.games.exact(everyone))
                return RowEstimate(values, np.zeros_like(values), False, False)
            if max(_SPARE * to_walk.sum(), to_walk.sum() + 4 * to_walk.max()) <= self.budget:
                values, stderr = yield from self._over_every_donor(sizes, to_enumerate)
                return RowEstimate(values, stderr, True, False)
        values, stderr = yield from self._over_drawn_donors()
        return RowEstimate(values, stderr, True, True)

    def _over_every_donor(
        self, sizes: Ints, to_enumerate: Floats
    ) -> ModelTask[tuple[Floats, Floats]]:
        shares, costs = self.games.population.shares, _cost(sizes)
        allowance = costs * (1 + (self.budget / _SPARE - costs.sum()) * shares / (shares @ costs))
        is_exact = to_enumerate <= allowance
        known = shares[is_exact] @ (yield from self.games.exact(np.flatnonzero(is_exact)))
        (walked,) = np.nonzero(~is_exact)
        weights = shares[walked]

        def choose(count: int) -> Ints:
            return walked[systematic_sample(weights, count, self.rng.random())]

        def combine(donors: Ints, credits: Floats) -> tuple[Floats, Floats]:
            values, variance = _stratified_mean(np.searchsorted(walked, donors), credits, weights)
            return known + values, variance

        return (yield from self._in_rounds(walked, choose, combine))

    def _over_drawn_donors(self) -> ModelTask[tuple[Floats, Floats]]:
        population, grids = self.games.population, self.grids()
        curves = yield from curves_at_row(self.games, grids)
        total = self.games.eta - population.shares @ population.eta
        cumulative = np.cumsum(population.shares)[:-1]

        def combine(donors: Ints, credits: Floats) -> tuple[Floats, Floats]:
            return mean_adding_up(with_control_variates(credits, donors, grids, curves), total)

        def choose(count: int) -> Ints:
            return np.searchsorted(cumulative, self.rng.random(count))

        return (yield from self._in_rounds(np.empty(0, np.intp), choose, combine))

    def _in_rounds(
        self,
        required: Ints,
        choose: Callable[[int], Ints],
        combine: Callable[[Ints, Floats], tuple[Floats, Floats]],
    ) -> ModelTask[tuple[Floats, Floats]]:
        """Return Shapley values and standard errors, from rounds of walks from background rows.

        The `required` donors go first. `choose` then picks more, until the budget or the precision
        is reached.
        """
        games, features = self.games, self.games.population.features
        donors, credits = np.empty(0, np.intp), np.empty((0, features))
        idle = np.zeros(features, np.bool_)
        wanted = max(_FIRST_ROUND - len(required), len(required) // 4)
        while True:
            left = self.budget - self._charged(donors) - _walk_costs(games, required, idle).sum()
            # Reserve some budget for repeating walks in which an idle feature has an effect.
            kept = idle.any() * (0.25 if len(donors) > 4 * _FIRST_ROUND else 0.55)
            chosen = _affordable(games, choose, wanted, idle, left * (1 - kept))
            batch = np.sort(np.concatenate([required, chosen]))
            if len(batch):
                donors = np.concatenate([donors, batch])
                walked = yield from games.walk(batch, self.rng, idle)
                credits = np.concatenate([credits, walked])
            values, variance = combine(donors, credits)
            variance = _allow_for_rare(variance, credits)
            is_spent = len(chosen) < wanted
            is_precise = variance.sum() < self.precision**2 * (values @ values)
            if is_precise or (is_spent and not idle.any()):
                break
            idle, required = np.count_nonzero(credits, axis=0) == 0, required[:0]
            has_room = len(chosen) > 0 and self._charged(donors) < 0.9 * self.budget
            idle &= has_room and idle.mean() > 0.2
            wanted = len(donors) if self.precision else self.budget
        return values, np.sqrt(variance)

    def _charged(self, donors: Ints) -> int:
        """Return how many model rows of the budget the walks from these donors have used."""
        return max(self.games.spent, _LEAST_CHARGE * len(donors))


def _allow_for_rare(variance: Floats, credits: Floats) -> Floats:
    """Add variance for a feature that rarely has an effect, as if one effect had been missed."""
    moves = np.count_nonzero(credits, axis=0)
    per_move = variance / np.maximum(moves, 1)
    typical = np.median(per_move[moves > 0]) if moves.any() else 0.0
    return np.asarray(variance + (moves < len(credits) / 2) * np.maximum(per_move, typical))


def _cost(steps: Ints) -> Ints:
    """Return the model rows that a pair of walks costs. Its two ends are already predicted."""
    return 2 * np.maximum(steps - 1, 0)


def _walk_costs(games: Games, donors: Ints, idle: Bools) -> Ints:
    differs = games.differing(donors)
    steps = (differs & ~idle).sum(axis=1) + (differs & idle).any(axis=1)
    return np.maximum(_cost(steps), _LEAST_CHARGE)


def _affordable(
    games: Games, choose: Callable[[int], Ints], most: int, idle: Bools, budget: float
) -> Ints:
    """Choose as many donors as the budget should cover, estimating their cost from a trial draw."""
    typical = _walk_costs(games, choose(256), idle).mean()
    count = int(min(most, max(budget, 0) // typical))
    while count:
        donors = choose(count)
        if (cost := _walk_costs(games, donors, idle).sum()) <= budget:
            return donors
        count = min(count - 1, int(count * budget / cost))
    return np.empty(0, np.intp)


def _stratified_mean(strata: Ints, credits: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted sum of the donors' mean credits, and its variance.

    A donor has few walks, so its variance is shrunk towards the variance pooled over all donors.
    """
    order = np.argsort(strata, kind="stable")
    counts = np.bincount(strata)
    starts, credits = np.cumsum(counts) - counts, credits[order]
    means = np.add.reduceat(credits, starts) / counts[:, None]
    squares = np.add.reduceat((credits - means[strata[order]]) ** 2, starts)
    freedom = (counts - 1).sum()
    variances = (squares + 2 * squares.sum(axis=0) / freedom) / (counts[:, None] + 1)
    return weights @ means, (weights**2 / counts) @ variances * small_sample_factor(freedom)
