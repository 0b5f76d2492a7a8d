"""Each feature's bins, and the conditions on them from which a tariff's steps are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import xaikit as xk
from xaikit.extend import Bools, Floats, Ints, Name, experience_of
from xaikit_explainers.tariff.cuts import MOST_BINS, finest_axis, thinned

_SWEEPS, _PRIOR_ROWS = 4, 2


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of one feature. A condition is a set of them, such as all from some cut point up.

    Attributes
    ----------
    axis : Steps or Categories
        The feature's finest axis.
    of_coefficient : numpy.ndarray
        The bin of each of that axis's coefficients.
    exposure : numpy.ndarray
        Each bin's share of the exposure.
    conditions : numpy.ndarray of shape (conditions, bins)
        1 for the bins that meet each condition.
    signs : numpy.ndarray
        The sign that a step with each condition must have to obey a direction, or 0 for either.
    given : numpy.ndarray
        The conditions that are the user's own cuts.
    least : float
        The smallest share of the exposure that a band may have.
    """

    axis: xk.Steps | xk.Categories
    of_coefficient: Ints
    exposure: Floats
    conditions: Floats
    signs: Ints
    given: Ints
    least: float

    def __len__(self) -> int:
        return len(self.exposure)

    def bands(self, chosen: Sequence[int], before: Ints | None = None) -> Ints:
        """Return each bin's band, once the `chosen` conditions have split those from `before`."""
        labels = np.zeros(len(self), np.intp) if before is None else before
        for condition in self.conditions[list(chosen)]:
            split = 2 * labels + (condition > 0)
            labels = np.cumsum(np.bincount(split) > 0)[split] - 1
        return labels

    def allowed(self, bands: Ints, most: int) -> Bools:
        """Flag the conditions that split some bands into at most `most`, none of them thin."""
        members = (bands[:, None] == np.arange(bands.max() + 1)).astype(np.float64)
        sides = np.array([self.conditions, 1 - self.conditions])
        is_split = (sides @ members > 0).all(axis=0)
        is_thin = ((sides * self.exposure) @ members < self.least).any(axis=0)
        is_few = members.shape[1] + is_split.sum(axis=1) <= most
        return np.asarray(is_few & ~(is_split & is_thin).any(axis=1))


@dataclass(frozen=True)
class Rows:
    """The rows that a tariff is fitted to. `codes` has a row's bin of each feature, then a 0."""

    codes: Ints
    eta: Floats
    weights: Floats
    exposure: Floats


def binned(
    problem: xk.Problem,
    sample: xk.Sample,
    cuts: Mapping[Name, Sequence[Any]],
    directions: Mapping[Name, int],
    least: float,
) -> tuple[Rows, list[Bins], Floats, Floats]:
    """Return the binned rows, the features' bins, and the main effects' residuals and variances."""
    axes = [finest_axis(problem, name, sample.X[name], cuts.get(name)) for name in sample.X]
    codes = [axis.basis(sample.X[axis.feature]).first for axis in axes]
    eta, weights = problem.engine.predict(sample), sample.weights / sample.weights.sum()
    exposure = experience_of(problem, sample).exposure
    exposure = exposure / exposure.sum()
    effects, residuals = _main_effects(codes, [axis.size for axis in axes], eta, weights)
    bins, variances = [], np.zeros(len(axes))
    table = np.zeros((len(sample), len(axes) + 1), np.uint8)
    for at, (axis, effect) in enumerate(zip(axes, effects, strict=True)):
        shares = np.asarray(np.bincount(codes[at], exposure, axis.size), np.float64)
        variances[at] = shares @ effect**2
        kept, places = thinned(axis, effect, shares)
        sums, shares = np.array([np.bincount(places, x) for x in (shares * effect, shares)])
        means = sums / np.where(shares > 0, shares, 1)
        direction, is_given = directions.get(axis.feature, 0), axis.feature in cuts
        bins.append(_bins_of(kept, means, shares, least, direction, is_given))
        table[:, at] = bins[at].of_coefficient[places].take(codes[at])
    return Rows(table, eta, weights, exposure), bins, residuals, variances


def _main_effects(
    codes: Sequence[Ints], sizes: Sequence[int], eta: Floats, weights: Floats
) -> tuple[list[Floats], Floats]:
    """Return rough main effects on the finest axes, by backfitting, and their residuals."""
    effects, residuals = [np.zeros(size) for size in sizes], eta - weights @ eta
    totals = [np.bincount(own, weights, size) for own, size in zip(codes, sizes, strict=True)]
    prior = _PRIOR_ROWS * weights.mean()
    for _ in range(_SWEEPS):
        for own, effect, total in zip(codes, effects, totals, strict=True):
            sums = np.bincount(own, weights * residuals, len(effect))
            change = (sums + total * effect) / (total + prior) - effect
            effect += change
            residuals = residuals - change[own]
    return effects, residuals


def _bins_of(
    axis: xk.Steps | xk.Categories,
    effect: Floats,
    exposure: Floats,
    least: float,
    direction: int,
    is_given: bool,
) -> Bins:
    """Return a feature's bins, given the main `effect` and `exposure` of each of its coefficients.

    Unordered levels are put in the order of their effects, so a step separates two sets of levels.
    A missing number follows the bin with the closest effect, unless it gets a step of its own.
    """
    ordered = axis.ordered_size
    order = np.arange(ordered) if ordered else np.argsort(effect, kind="stable")
    ranks = np.arange(len(order))
    if len(order) > MOST_BINS:
        middles = np.cumsum(exposure[order]) - exposure[order] / 2
        ranks = np.unique((middles * MOST_BINS).astype(np.intp), return_inverse=True)[1]
    count = ranks[-1] + 1
    of_coefficient = np.full(axis.size, count)
    of_coefficient[order] = ranks
    shares, places = np.bincount(of_coefficient, exposure).astype(np.float64), np.arange(count)
    if len(shares) > count:
        gaps = np.where(exposure[order] > 0, np.abs(effect[order] - effect[-1]), np.inf)
        places = np.append(places, ranks[gaps.argmin()])
    steps = (places >= np.arange(1, count)[:, None]).astype(np.float64)
    alone = np.eye(len(shares))[count if ordered else 0 :]
    conditions = np.vstack([steps, 1 - steps, alone, 1 - alone])
    signs = direction * np.repeat([1, -1, 0], [len(steps), len(steps), 2 * len(alone)])
    is_given_step = is_given & (np.arange(len(conditions)) < len(steps))
    inside, least = conditions @ shares, max(least * (1 - 1e-9), 1e-12)  # allow for rounding
    kept = is_given_step | (np.minimum(inside, 1 - inside) >= least)
    given = np.flatnonzero(is_given_step[kept])
    return Bins(axis, of_coefficient, shares, conditions[kept], signs[kept], given, least)
