"""Choosing the best few steps of a pool, by removing and exchanging them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xaikit.extend import Floats, Ints
from xaikit_explainers.tariff.search import Pool

_LEAST_GAIN = 1e-7  # of an exchange, as a share of the variance


class Subset(NamedTuple):
    """The positions of some steps in a pool, their coefficients, and the variance they explain."""

    steps: Ints
    coefficients: Floats
    explained: float


def best_subsets(pool: Pool, sizes: Sequence[int]) -> Iterator[Subset]:
    """Yield a subset of at most each size, from the largest down. All keep the user's own cuts."""
    subsets = _Subsets(pool)
    current = subsets.fit(np.arange(len(pool.steps)))
    for size in sorted(sizes, reverse=True):
        while len(current.steps) > max(size, pool.given):
            current = subsets.fit(np.delete(current.steps, subsets.losses(current)[0].argmin()))
        while (better := subsets.exchanged(current)) is not None:
            current = better
        yield current


class _Subsets:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._signs = pool, np.array([step.sign for step in pool.steps], np.intp)
        self._gram, self._sums = pool.root.T @ pool.root, pool.root.T @ pool.target

    def fit(self, steps: Ints) -> Subset:
        """Fit some steps with their signs. A step that its sign holds at zero is left out."""
        gram, sums, signs = self._gram[np.ix_(steps, steps)], self._sums[steps], self._signs[steps]
        found = np.linalg.solve(gram, sums)
        if (signs * found < 0).any():
            from scipy.optimize import lsq_linear

            bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
            scale = np.sqrt(self._pool.variance)  # the solver's tolerance is absolute
            columns, target = self._pool.root[:, steps], self._pool.target / scale
            found = scale * np.clip(lsq_linear(columns, target, bounds, "bvls").x, *bounds)
        kept = (found != 0) | (steps < self._pool.given)
        return Subset(steps[kept], found[kept], float(2 * found @ sums - found @ gram @ found))

    def losses(self, subset: Subset) -> tuple[Floats, Floats]:
        """Return the variance lost by removing each step, and the inverse of their Gram matrix."""
        inverse = np.linalg.inv(self._gram[np.ix_(subset.steps, subset.steps)])
        losses = subset.coefficients**2 / np.diag(inverse)
        return np.where(subset.steps < self._pool.given, np.inf, losses), inverse

    def exchanged(self, subset: Subset) -> Subset | None:
        """Return the subset with one step exchanged for a better one, or None if there is none."""
        others = np.setdiff1d(np.arange(len(self._sums)), subset.steps)
        if not len(others) or not len(subset.steps):
            return None
        (losses, inverse), cross = self.losses(subset), self._gram[np.ix_(subset.steps, others)]
        slopes, diagonal = inverse @ cross, np.diag(inverse)[:, None]
        # Each other step's product with the residuals, and its own residual, once one is removed.
        sums = self._sums[others] - subset.coefficients @ cross
        sums = sums + slopes * subset.coefficients[:, None] / diagonal
        squares = np.diag(self._gram)[others] - (cross * slopes).sum(axis=0) + slopes**2 / diagonal
        gains = np.where(self._signs[others] * sums >= 0, sums**2 / squares, 0) - losses[:, None]
        removed, added = np.unravel_index(gains.argmax(), gains.shape)
        least = _LEAST_GAIN * self._pool.variance
        if gains[removed, added] <= least:
            return None
        better = self.fit(np.sort(np.append(np.delete(subset.steps, removed), others[added])))
        return better if better.explained > subset.explained + least else None
