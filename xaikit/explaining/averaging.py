"""v(S) within a budget: over the whole background if that is affordable, else over a sample."""

import numpy as np

from xaikit.aliases import Bools, Floats
from xaikit.data.sample import Sample
from xaikit.problem.problem import Problem
from xaikit.threads import VALUES_PER_BATCH, blocks


class Averaging:
    """Averages over `fewest` to `most` background rows, unless a fast route takes them all.

    Parameters
    ----------
    size : int, optional
        The most features in any coalition that will be asked about.

    Attributes
    ----------
    donors : Sample or None
        The rows drawn by weight; None if the whole background serves.
    """

    def __init__(
        self, problem: Problem, most: int, purpose: str, size: int | None = None, fewest: int = 30
    ) -> None:
        self.engine, self._background = problem.engine, problem.background
        self.is_shortcut = problem.engine.coalition_cost(size) == 1
        self.donors = None
        if problem.engine.coalition_cost(size) > (most := max(most, fewest)):
            self.donors = problem.background.take(
                problem.background.draw(most, problem.rng(purpose))
            )

    def values(self, rows: Sample, masks: Bools) -> Floats:
        """Return v(S), of shape (rows, coalitions). Differences between coalitions share donors."""
        if self.donors is None:
            return self.engine.coalition_values(rows, masks)
        batches = blocks(len(rows), VALUES_PER_BATCH // (len(masks) * len(self.donors)))
        parts = (rows.take(np.arange(batch.start, batch.stop)) for batch in batches)
        return np.concatenate(
            [self.engine.mixed(p, self.donors, masks).mean(axis=2) for p in parts]
        )

    def notes(self, subject: str) -> list[str]:
        """Say so if the background is sampled."""
        if self.donors is None:
            return []
        return [
            f"{subject} sample {len(self.donors):,} of {len(self._background):,} background rows."
        ]
