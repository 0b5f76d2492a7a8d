"""Ranking methods over several data sets, and testing whether they differ."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xaikit.errors import InputError, counted
from xaikit.measures.p_values import holm
from xaikit.measures.rank_tests import friedman, wilcoxon
from xaikit.results.base import Result

_DIGITS = 6  # below the largest score's first digit; closer scores differ only by rounding


@dataclass(frozen=True, eq=False, repr=False)
class RankTests(Result):
    """Tests of whether methods differ over a study's data sets, as `Trials.tests` returns them.

    Each data set is one observation, however many models and seeds it has.

    Attributes
    ----------
    ranks : pandas.Series
        Each method's mean rank, with the best first.
    datasets : int
        The number of data sets.
    statistic, p : float
        Friedman's χ² and its p-value, for the hypothesis that all the methods rank alike.
    pairs : pandas.DataFrame
        For each pair of methods, the number of data sets on which the ``first`` is ``better`` and
        ``worse`` than the ``second``; the ``p`` of Wilcoxon's signed-rank test; that p-value after
        Holm's correction, ``p_holm``; and whether the two ``differ``. They do if both ``p_holm``
        and Friedman's p-value are at most `alpha`. Only runs in which both have a score are used.
    alpha : float
        The significance level.
    notes : tuple of str
        What limits the tests.

    References
    ----------
    Demšar, J. (2006). Statistical comparisons of classifiers over multiple data sets. JMLR 7.
    """

    ranks: pd.Series
    datasets: int
    statistic: float
    p: float
    pairs: pd.DataFrame
    alpha: float
    notes: tuple[str, ...] = ()

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """The longest runs of methods, in order of rank, within which no two differ."""
        names, found = list(self.ranks.index), list[tuple[str, ...]]()
        apart = self.pairs.loc[self.pairs["differ"], ["first", "second"]].to_numpy()
        for start in range(len(names)):
            ends = [names.index(b) for a, b in apart if names.index(a) >= start]
            run = tuple(names[start : min(ends, default=len(names))])
            if len(run) > 1 and not (found and run[-1] == found[-1][-1]):
                found.append(run)
        return found

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        title = (
            f"Friedman's test over {counted(self.datasets, 'data set')}: "
            f"χ² = {self.statistic:.3g}, p = {self.p:.2g}"
        )
        pairs = "Wilcoxon tests, with Holm's correction"
        notes = [(note, None) for note in self.notes]
        return [(title, self.ranks.to_frame()), (pairs, self.pairs), *notes]


def rounded(losses: pd.DataFrame) -> pd.DataFrame:
    """Round each row's scores, so that methods that differ only by numerical error are tied."""
    sizes = losses.abs().where(np.isfinite(losses)).max(axis=1)
    # Scores that are all numerical error, such as those of exact methods, all round to zero.
    units = 10 ** (np.floor(np.log10(sizes.fillna(0).clip(lower=1e-3, upper=1))) - _DIGITS)
    return losses.div(units, axis=0).round().mul(units, axis=0)


def ranks_by_problem(losses: pd.DataFrame) -> pd.DataFrame:
    """Rank the methods in each row, with missing scores last, and average over each problem."""
    ranks = rounded(losses).rank(axis=1, na_option="bottom")
    return ranks.groupby("problem", sort=False).mean()


def rank_tests(losses: pd.DataFrame, alpha: float) -> RankTests:
    """Test a table of scores, lower when better, with a row per case and a column per method."""
    if isinstance(alpha, str) or not 0 < alpha < 1:
        raise InputError(f"alpha must be a number between 0 and 1, such as 0.05, not {alpha!r}.")
    if losses.shape[1] < 2:
        raise InputError("Only one method has this score; run the study with at least two.")
    by_problem, scores = ranks_by_problem(losses), rounded(losses)
    ranks = by_problem.mean().sort_values(kind="stable").rename("mean_rank")
    statistic, p = friedman(by_problem.to_numpy())
    found = []
    for first, second in itertools.combinations(ranks.index, 2):
        gaps = (scores[first] - scores[second]).groupby("problem").mean().dropna()
        own = gaps.round(12).to_numpy()
        found.append((first, second, (own < 0).sum(), (own > 0).sum(), wilcoxon(own)))
    pairs = pd.DataFrame(found, columns=["first", "second", "better", "worse", "p"])
    pairs["p_holm"] = holm(pairs["p"].to_numpy())
    pairs["differ"] = (pairs["p_holm"] <= alpha) & (p <= alpha)
    notes = []
    if len(by_problem) < (needed := math.ceil(math.log2(2 * len(pairs) / alpha))):
        notes.append(
            f"With {counted(len(by_problem), 'data set')}, no two of {len(ranks)} methods can "
            f"differ at the level {alpha:g}; that takes at least {needed} data sets."
        )
    if missing := int(losses.isna().to_numpy().sum()):
        notes.append(f"Runs without a score are ranked last: {missing:,} of {losses.size:,}.")
    return RankTests(ranks, len(by_problem), statistic, p, pairs, alpha, tuple(notes))
