"""How far partial dependence and occlusion disagree, with one background and with one per region.

For a row x and a background, partial dependence credits the feature j with v({j}) − v(∅), and
occlusion credits it with η(x) − v(all but j). The disagreement is the sum over the features of the
squared difference. The difference is the mean over the background's rows z of

    η(x with j from z) + η(z with j from x) − η(x) − η(z),

which is zero for every z if the feature is in no interaction.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import xaikit as xk
from xaikit.extend import VALUES_PER_BATCH, Floats, Ints, blocks, track

_DONORS = 8  # for each sampled row; more rows reduce the error faster than more donors do
_FEWEST_DRAWS = 20
# With few held-out rows, more predictions than these would add little to what the rows can tell.
_DRAWS_PER_ROW, _MOST_WHEN_EXACT = 4, 100_000
_ROUNDING = 1e-6  # as a share of the predictions' size; some models compute in single precision


class Measured(NamedTuple):
    """A region's mean disagreement against the whole background and against its own part of it."""

    means: Floats
    covariance: Floats  # of the two means, from sampling


@dataclass(frozen=True)
class Disagreement:
    """Measures the disagreement on held-out rows, within a limit on the number of predictions.

    Parameters
    ----------
    problem : Problem
        The model and its background.
    rows : Sample
        The held-out rows.
    of_rows, of_background : numpy.ndarray
        The region of each of `rows`, and of each row of the background.
    most : int
        The number of predictions to spend on all regions together.
    """

    problem: xk.Problem
    rows: xk.Sample
    of_rows: Ints
    of_background: Ints
    most: int

    @cached_property
    def is_exact(self) -> bool:
        """Whether every row is paired with every row of both of its backgrounds."""
        own = np.bincount(self.of_background, minlength=self.of_rows.max() + 1)[self.of_rows]
        pairs = (own + len(self.of_background)).sum()
        return bool(self._cost * pairs <= min(self.most, _MOST_WHEN_EXACT))

    @property
    def _cost(self) -> int:
        return 2 * len(self.problem.features)

    def by_region(self, count: int) -> list[Measured]:
        """Return each region's disagreement; NaN if it has no held-out or no background rows."""
        # Half of the draws go by weight, and half equally, since small regions vary the most.
        mass = np.bincount(self.of_rows, self.rows.weights, count)
        total = min(self.most / (2 * _DONORS * self._cost), _DRAWS_PER_ROW * len(self.rows))
        draws = (mass / mass.sum() + 1 / count) / 2 * total
        return [self._of(at, max(int(draws[at]), _FEWEST_DRAWS)) for at in track(range(count))]

    def _of(self, region: int, draws: int) -> Measured:
        rows = self.rows.take(np.flatnonzero(self.of_rows == region))
        whole = np.flatnonzero(self.problem.background.weights)
        own = whole[self.of_background[whole] == region]
        if not len(rows) or not len(own):
            return Measured(np.full(2, np.nan), np.full((2, 2), np.nan))
        pools = [whole, own] if len(own) < len(whole) else [whole]
        if self.is_exact:
            both = np.array([self._exact(rows, pool) for pool in pools])[[0, -1]]
            return Measured(np.average(both, axis=1, weights=rows.weights), np.zeros((2, 2)))
        rng = self.problem.rng("regions", "disagreement", region)
        rows = rows.take(rows.draw(draws, rng))
        both = np.array([self._sampled(rows, pool, rng) for pool in pools])[[0, -1]]
        return Measured(both.mean(axis=1), np.cov(both) / draws)

    def _exact(self, rows: xk.Sample, pool: Ints) -> Floats:
        """Return each row's disagreement against the background rows at these positions."""
        gaps = self._gaps(rows, np.tile(pool, (len(rows), 1)))
        means = np.average(gaps, axis=2, weights=self.problem.background.weights[pool])
        return np.asarray((means**2).sum(axis=0))

    def _sampled(self, rows: xk.Sample, pool: Ints, rng: np.random.Generator) -> Floats:
        """Return an unbiased estimate of what `_exact` returns, from a few donors for each row."""
        donors = pool[self.problem.background.take(pool).draw(len(rows) * _DONORS, rng)]
        gaps = self._gaps(rows, donors.reshape(len(rows), _DONORS))
        # The square of a sample's mean is too large by the variance of that mean.
        squares = gaps.mean(axis=2) ** 2 - gaps.var(axis=2, ddof=1) / _DONORS
        return np.asarray(squares.sum(axis=0))

    def _gaps(self, rows: xk.Sample, donors: Ints) -> Floats:
        """Return the difference for each feature, row and donor, given each row's own donors."""
        engine, count = self.problem.engine, len(self.problem.features)
        own, flat = np.repeat(np.arange(len(rows)), donors.shape[1]), donors.ravel()
        ends = engine.predict(rows)[own], engine.predict(self.problem.background)[flat]
        gaps = np.tile(-ends[0] - ends[1], (count, 1))
        alone = np.eye(count, dtype=np.bool_)
        masks = np.vstack([alone, ~alone])
        for batch in blocks(len(own), VALUES_PER_BATCH // masks.size):
            pairs = np.tile(np.arange(batch.start, batch.stop), len(masks))
            kept = masks.repeat(batch.stop - batch.start, axis=0)
            mixed = engine.blended(rows.take(own[pairs]), flat[pairs], kept)
            gaps[:, batch] += mixed.reshape(2, count, -1).sum(axis=0)
        gaps[np.abs(gaps) <= _ROUNDING * np.ptp(ends) + 1e-13 * np.abs(ends).max()] = 0.0
        return gaps.reshape(count, *donors.shape)
