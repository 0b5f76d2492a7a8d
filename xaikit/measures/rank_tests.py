"""Tests of whether methods differ over several data sets (Demšar, JMLR 2006)."""

import numpy as np

from xaikit.aliases import Floats


def friedman(scores: Floats) -> tuple[float, float]:
    """Return Friedman's χ², corrected for ties, and its p-value. Each row is a data set."""
    from scipy.stats import chi2, rankdata

    methods = scores.shape[1]
    centred = rankdata(scores, axis=1) - (methods + 1) / 2
    if not centred.any():
        return 0.0, 1.0
    statistic = (methods - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum()
    return float(statistic), float(chi2.sf(statistic, methods - 1))


def wilcoxon(differences: Floats) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test, leaving out zeros.

    It is exact even with ties, where SciPy's result depends on its version.
    """
    from scipy.stats import rankdata

    differences = differences[differences != 0]
    ranks = (2 * rankdata(np.abs(differences))).astype(np.intp)  # doubled, to make them whole
    chances = np.ones(1)  # of each sum of the positive ranks, if the signs are random
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    smaller = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))
