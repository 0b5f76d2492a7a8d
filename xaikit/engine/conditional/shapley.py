"""Conditional Shapley values, from predictions along random orders of the features."""

from collections.abc import Iterable, Sequence

import numpy as np

from xaikit.aliases import Floats, Ints
from xaikit.engine.shapley.estimate import mean_adding_up

FEWEST_PAIRS = 5  # of orders, for each fit of the estimator


def shapley_of_walks(
    walks: Iterable[Floats], orders: Ints, fits: int, predicted: Floats, base: float
) -> tuple[Floats, Floats]:
    """Return Shapley values and their standard errors, from `ConditionalValue.walks`."""
    places = np.argsort(orders, axis=1)[None]
    parts: list[tuple[Floats, Floats]] = []
    for eta in walks:
        own, predicted = np.split(predicted, [len(eta)])
        ends = np.broadcast_to(own[:, None, None], (*eta.shape[:2], 1))
        credits = np.take_along_axis(np.diff(eta, axis=2, append=ends), places, axis=2)
        paired = credits.reshape(len(eta), 2, -1, fits, eta.shape[2]).mean(axis=1).swapaxes(1, 2)
        means, within = mean_adding_up(paired, (own - base)[:, None])
        # The spread of the fits includes the sampling, but five fits may understate it.
        variance = np.maximum(means.var(axis=1, ddof=1), within.mean(axis=1)) / fits
        parts.append((means.mean(axis=1), variance))
    values, variances = (np.concatenate(part) for part in zip(*parts, strict=True))
    return values, np.sqrt(variances)


def paired_orders(
    features: int, pairs: int, tiers: Sequence[list[int]], rng: np.random.Generator
) -> Ints:
    """Return random orders of the features, followed by their reverses, that obey the tiers."""
    forward = rng.permuted(np.tile(np.arange(features), (pairs, 1)), axis=1)
    orders, tier_of = np.vstack([forward, forward[:, ::-1]]), np.full(features, -1)
    for number, members in enumerate(tiers):
        tier_of[members] = number
    # The listed features keep their places between the others, and are sorted among themselves.
    is_listed = tier_of[orders] >= 0
    listed = orders[is_listed].reshape(len(orders), -1)
    by_tier = np.argsort(tier_of[listed], axis=1, kind="stable")
    orders[is_listed] = np.take_along_axis(listed, by_tier, axis=1).ravel()
    return orders
