"""How far partial dependence and occlusion disagree, with one background and with one per region.

For a row x and a background, partial dependence credits the feature j with v({j}) − v(∅), and
occlusion credits it with η(x) − v(all but j). The disagreement is the sum over the features of the
squared difference. The difference is the mean over the background's rows z of

    η(x with j from z) + η(z with j from x) − η(x) − η(z),

which is zero for every z if the feature is in no interaction.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import xaikit as xk
from xaikit.extend import VALUES_PER_BATCH, Floats, Ints, blocks, track

_DONORS = 8  # for each sampled row; more rows reduce the error faster than more donors do
_FEWEST_DRAWS = 20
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

    @property
    def is_exact(self) -> bool:
        """Whether every row can be paired with every row of both of its backgrounds."""
        own = np.bincount(self.of_background, minlength=self.of_rows.max() + 1)[self.of_rows]
        return bool(self._cost * (own + len(self.of_background)).sum() <= self.most)

    @property
    def _cost(self) -> int:
        return 2 * len(self.problem.features)

    def by_region(self, count: int) -> list[Measured]:
        """Return each region's disagreement; NaN if it has no held-out or no background rows."""
        # Half of the draws go by weight, and half equally, since small regions vary the most.
        mass = np.bincount(self.of_rows, self.rows.weights, count)
        draws = (mass / mass.sum() + 1 / count) / 2 * self.most / (2 * _DONORS * self._cost)
        return [self._of(at, max(int(draws[at]), _FEWEST_DRAWS)) for at in track(range(count))]

    def _of(self, region: int, draws: int) -> Measured:
        background, rng = (
            self.problem.background,
            self.problem.rng("regions", "disagreement", region),
        )
        rows = self.rows.take(np.flatnonzero(self.of_rows == region))
        has_weight = background.weights > 0
        pools = [
            np.flatnonzero(has_weight & flags) for flags in (True, self.of_background == region)
        ]
        if not len(rows) or not len(pools[1]):
            return Measured(np.full(2, np.nan), np.full((2, 2), np.nan))
        is_exact, found = self.is_exact, []
        if not is_exact:
            rows = rows.take(rows.draw(draws, rng))
        for pool in pools[: 1 + (len(pools[1]) < len(pools[0]))]:
            if is_exact:
                shares = background.weights[pool] / background.weights[pool].sum()
                found.append(
                    ((self._gaps(rows, np.tile(pool, (draws := len(rows), 1))) @ shares) ** 2).sum(
                        axis=0
                    )
                )
                continue
            donors = pool[background.take(pool).draw(draws * _DONORS, rng)]
            gaps = self._gaps(rows, donors.reshape(draws, _DONORS))
            # The square of a sample's mean is too large by the variance of that mean.
            found.append((gaps.mean(axis=2) ** 2 - gaps.var(axis=2, ddof=1) / _DONORS).sum(axis=0))
        both = np.array([found[0], found[-1]])
        if is_exact:
            return Measured(np.average(both, axis=1, weights=rows.weights), np.zeros((2, 2)))
        return Measured(both.mean(axis=1), np.cov(both) / draws)

    def _gaps(self, rows: xk.Sample, donors: Ints) -> Floats:
        """Return the difference for each feature, row and donor, given each row's own donors."""
        engine, count = self.problem.engine, len(self.problem.features)
        own, flat = np.repeat(np.arange(len(rows)), donors.shape[1]), donors.ravel()
        ends = engine.predict(rows)[own], engine.predict(self.problem.background)[flat]
        gaps = np.tile(-ends[0] - ends[1], (count, 1))
        for batch in blocks(len(own), max(VALUES_PER_BATCH // count, 1)):
            paired = rows.take(own[batch])
            for at, alone in enumerate(np.eye(count, dtype=np.bool_)):
                for mask in (alone, ~alone):
                    masks = np.broadcast_to(mask, (len(paired), count))
                    gaps[at, batch] += engine.blended(paired, flat[batch], masks)
        gaps[np.abs(gaps) <= _ROUNDING * np.ptp(ends) + 1e-13 * np.abs(ends).max()] = 0.0
        return gaps.reshape(count, *donors.shape)
