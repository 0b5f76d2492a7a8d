"""Confidence intervals and p-values for actual / expected, from a table of totals by group."""

import numpy as np
import pandas as pd
from scipy import special

from xaikit.aliases import Floats

#: The columns of a table of totals that are only there for its intervals.
INTERVAL_COLUMNS = ["dispersion", "dispersion_high", "ceiling"]


def ratio_intervals(
    table: pd.DataFrame, significance: float = 0.01, *, tests: int = 1, against: float = 1.0
) -> pd.DataFrame:
    """Return each group's actual / expected, with a confidence interval and a p-value.

    A total is treated as a Poisson count of claims whose size is the group's ``dispersion``, and
    gets the exact (Garwood) interval of that count. A binary outcome gets the Clopper-Pearson
    interval in the same way. So the intervals are skewed, and hold with few claims or none.

    Parameters
    ----------
    table : pandas.DataFrame
        Totals by group, from `Experience.by_group` or `Experience.table`, or from an `Assessment`.
    significance : float
        The probability that any of `tests` two-sided intervals misses its true ratio.
    tests : int
        The number of intervals that are judged together (Bonferroni's correction).
    against : float
        The ratio that the p-values test.

    Returns
    -------
    pandas.DataFrame
        The ``ratio``, its interval from ``low`` to ``high``, and the two-sided ``p``, which is not
        corrected for `tests`. If the target or the predictions can be negative, the ratio is
        1 + ``gap``, with a normal interval. A group without rows has NaN.

    Examples
    --------
    >>> import numpy as np
    >>> from xaikit import extend
    >>> claims = np.repeat([0.0, 1.0], [980, 20])
    >>> experience = extend.Experience(np.ones(1000), claims, np.full(1000, 0.01))
    >>> extend.ratio_intervals(experience.by_group(np.zeros(1000, int))).round(3)
       ratio    low   high      p
    0    2.0  1.038  3.446  0.007
    """
    tail = significance / max(tests, 1) / 2
    gap, stderr, actual, expected = (
        table[name].to_numpy(np.float64) for name in ("gap", "stderr", "actual", "expected")
    )
    # Tables saved by earlier versions have only a standard error, and get the normal interval.
    size, size_high, ceiling = table.reindex(columns=INTERVAL_COLUMNS).to_numpy(np.float64).T
    with np.errstate(all="ignore"):
        reach, z = -special.ndtri(tail) * stderr, (1 + gap - against) / np.maximum(stderr, 1e-12)
        normal = 1 + gap - reach, 1 + gap + reach, special.ndtr(-z), special.ndtr(z)
        poisson = _poisson(actual, against * expected, size, size_high, tail)
        binomial = _binomial(actual, against * expected, size, ceiling, tail)
        exact = np.where(np.isfinite(ceiling), binomial, poisson)
        exact[:2] /= expected
    low, high, *tails = np.where(np.isnan(size), normal, exact)
    found = {"ratio": 1 + gap, "low": low, "high": high}
    found["p"] = np.minimum(2 * np.minimum(*tails), 1)
    return pd.DataFrame(
        {k: np.where(np.isnan(gap), np.nan, v) for k, v in found.items()}, table.index
    )


def _poisson(
    actual: Floats, mean: Floats, size: Floats, size_high: Floats, tail: float
) -> tuple[Floats, ...]:
    """Return the limits of the total's mean, and the chances of as much and as little at `mean`."""
    count, at_most = actual / size, actual / size_high + 1
    return (
        np.where(actual > 0, size * special.gammaincinv(count, tail), 0),
        size_high * special.gammainccinv(at_most, tail),
        np.where(actual > 0, special.gammainc(count, mean / size), 1),
        special.gammaincc(at_most, mean / size_high),
    )


def _binomial(
    actual: Floats, mean: Floats, size: Floats, ceiling: Floats, tail: float
) -> tuple[Floats, ...]:
    """Return what `_poisson` does, for a total that cannot exceed `ceiling`."""
    hits, misses, chance = actual / size, (ceiling - actual) / size, np.clip(mean / ceiling, 0, 1)
    return (
        ceiling * np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0),
        ceiling * np.where(misses > 0, 1 - special.betaincinv(misses, hits + 1, tail), 1),
        np.where(hits > 0, special.betainc(hits, misses + 1, chance), 1),
        np.where(misses > 0, special.betainc(misses, hits + 1, 1 - chance), 1),
    )
