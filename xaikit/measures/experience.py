"""Actual against expected: totals by group, and how well predictions rank the target."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Ints
from xaikit.data.ranks import amount_below, dense_ranks

FEWEST_ROWS = 10


def neighbours_merged(rows: Floats) -> Ints:
    """Merge ordered groups of under `FEWEST_ROWS` rows, and return each group's new number.

    A small group joins those after it until they have enough rows, and a small remainder joins the
    group before it. A merged group takes the number of its last member that has any rows.
    """
    into, run, previous = np.arange(len(rows)), list[int](), list[int]()
    for group in np.flatnonzero(rows).tolist():
        run.append(group)
        if rows[run].sum() >= FEWEST_ROWS:
            into[run[0] : group], previous, run = group, run, []
    if run:
        into[(previous or run)[0] : run[-1]] = run[-1]
    return into


def pooled(rows: Floats, pool: int) -> Ints:
    """Merge unordered groups of under `FEWEST_ROWS` rows, and return each group's new number.

    Small groups join the group `pool`. If that is still small, the smallest other group joins too.
    """
    into = np.arange(len(rows))
    into[(rows > 0) & (rows < FEWEST_ROWS)] = pool
    others = np.flatnonzero((into != pool) & (rows > 0))
    if 0 < rows[into == pool].sum() < FEWEST_ROWS and len(others):
        into[others[rows[others].argmin()]] = pool
    return into


def merged(sums: Floats, into: Ints, count: int = 0) -> Floats:
    """Add up the columns of `sums` that `into` assigns to the same group."""
    return np.array([np.bincount(into, line, count or len(into)) for line in sums])


DECILES = 10
_LORENZ_POINTS = 101
_TAIL_ERRORS = 3  # the upper limit of a total allows for a variance this many errors too low


class Ranking:
    """Rows in the order of a score, with ties kept together."""

    def __init__(self, scores: Floats, exposure: Floats) -> None:
        self._rank = dense_ranks(scores)
        self._exposure = exposure / exposure.sum()
        self.below = amount_below(self._rank, self._exposure)

    @cached_property
    def deciles(self) -> Ints:
        """Each row's decile of the score, weighted by exposure. Ties can leave a decile empty."""
        return np.asarray(np.minimum(self.below * DECILES, DECILES - 1), np.intp)

    def lorenz(self, actual: Floats) -> pd.Series:
        """Return the Lorenz curve: the cumulative share of the actual, by share of exposure."""
        x, y, rows = (
            np.append(0, np.cumsum(np.bincount(self._rank, amounts)))
            for amounts in (self._exposure, actual / actual.sum(), None)
        )
        shares = np.linspace(0, 1, _LORENZ_POINTS)
        # Each straight segment covers several rows, so that no individual's outcome is disclosed.
        knots = np.append(np.unique(np.searchsorted(x, shares[:-1])), len(x) - 1)
        steps = np.diff(rows[knots]).astype(np.float64)
        knots = np.append(0, knots[1:][np.unique(neighbours_merged(steps)[steps > 0])])
        return pd.Series(np.interp(shares, x[knots], y[knots]), pd.Index(shares, name="exposure"))

    def concentration(self, actual: Floats) -> tuple[float, Floats]:
        """Return a concentration measure of `actual` along the ranking, and each row's influence.

        The measure is twice the covariance of `actual` with the rank.
        """
        own = actual * (2 * self.below - 1)
        above = actual.sum() - amount_below(self._rank, actual)
        return float(own.sum()), own + 2 * self._exposure * (above - actual @ self.below)


@dataclass(frozen=True, eq=False)
class Experience:
    """The actual and the expected values of the target, for some rows.

    Attributes
    ----------
    exposure : numpy.ndarray
        The row's weight, multiplied by exp(offset) if there is an offset on a log link.
    observed, predicted : numpy.ndarray
        The target, NaN if there is none, and the prediction: both per unit of exposure.
    """

    exposure: Floats
    observed: Floats
    predicted: Floats

    @cached_property
    def actual(self) -> Floats:
        """Each row's observed amount, which is its target times its weight."""
        return self.exposure * self.observed

    @cached_property
    def expected(self) -> Floats:
        """Each row's predicted amount."""
        return self.exposure * self.predicted

    @cached_property
    def ranking(self) -> Ranking:
        """The rows in the order of their predictions."""
        return Ranking(self.predicted, self.exposure)

    @cached_property
    def is_ratio(self) -> bool:
        """Whether actual / expected is meaningful: nothing is negative, and expected is not 0."""
        has_negatives = (self.observed < 0).any()
        return bool(self.predicted.min() >= 0 < self.expected.sum() and not has_negatives)

    @cached_property
    def _is_binary(self) -> bool:
        return bool(np.isin(self.observed, (0, 1)).all() and self.predicted.max() <= 1)

    @cached_property
    def _level(self) -> float:
        """The overall actual / expected, by which predictions are scaled to measure the noise."""
        is_scaled = self.is_ratio and not self._is_binary
        return float(self.actual.sum() / self.expected.sum()) if is_scaled else 1.0

    @cached_property
    def _variances(self) -> list[Floats]:
        """Three estimates of each row's variance. A group uses the one with the largest total.

        The rows' own squared errors would make a small group without claims look certain. So the
        second estimate is the typical squared error in the row's decile of predictions. If the
        target can be 0, the third is the binomial variance, or one in proportion to the prediction.
        """
        own, decile = (self.actual - self._level * self.expected) ** 2, self.ranking.deciles
        typical = np.bincount(decile, own)[decile] / np.bincount(decile, self.exposure)[decile]
        assumed = np.zeros(len(own))
        if self._is_binary:
            assumed = self.expected * (self.exposure - self.expected)
        elif self.is_ratio and not self.observed.all():
            assumed = self.expected * own.sum() / self.expected.sum()
        return [own, typical * self.exposure, assumed]

    @cached_property
    def _tail_factor(self) -> float:
        """How many times larger the true dispersion may be than these rows show.

        Rows that happen to lack the largest claims have both a low total and a low variance. So the
        variance is raised by its own sampling error. Unless claims are counted, a low total may
        also mean that the claims seen were unusually small.
        """
        if not self.actual.any():
            return np.inf
        own = self._variances[0]
        sizes = self.actual[self.actual > 0]
        if abs(sizes.min() - 1) < 1e-6 and np.allclose(sizes, sizes.round()):
            error = np.linalg.norm(own - own.sum() * self.actual / self.actual.sum())
            return float(1 + _TAIL_ERRORS * error / (own.sum() or 1))
        return float(1 + _TAIL_ERRORS * np.linalg.norm(own) / (own.sum() or 1)) / min(
            self._level, 1
        )

    def sums(self, places: Ints, count: int) -> Floats:
        """Return totals by group for `table`, with a column for each of `count` groups.

        `places` holds each row's group. The totals are of rows, exposure, actual, expected and the
        variance estimates, so groups are merged, and batches of rows are joined, by adding.
        """
        amounts = None, self.exposure, self.actual, self.expected, *self._variances
        return np.array([np.bincount(places, amount, count) for amount in amounts], np.float64)

    def by_group(self, groups: Ints | Bools, count: int = 0) -> pd.DataFrame:
        """Return the `table` of totals for any groups of the rows. Small groups are not merged.

        `groups` holds each row's group, numbered from 0, and there are at least `count` groups. For
        groups that may overlap, it is a Boolean matrix with a line for each group.
        """
        if np.ndim(groups) == 1:
            return self.table(self.sums(np.asarray(groups, np.intp), count))
        amounts = np.ones(len(self.exposure)), self.exposure, self.actual, self.expected
        return self.table(np.array([*amounts, *self._variances]) @ np.asarray(groups, np.float64).T)

    def _dispersions(self, sums: Floats) -> dict[str, Floats]:
        """Return the columns that `ratio_intervals` needs: each group's variance over its mean."""
        rows, exposure, actual, expected, own, typical, assumed = sums
        size = high = ceiling = np.full(len(rows), np.nan)
        if self._is_binary and self.is_ratio:
            seen, due = (total * (1 - total / exposure) for total in (actual, expected))
            size = np.fmax(own / np.maximum(seen, due), assumed / due)
            size = high = np.where(size > 0, size, exposure / rows)
            ceiling = exposure
        elif self.is_ratio and not np.isnan(self.actual[0]):
            due = self._level * expected
            shared = np.where(due > 0, np.maximum(typical, assumed) / due, 0)
            least = 1e-12 * np.maximum(actual, expected)
            size = np.fmax(np.fmax(own / np.maximum(actual, due), shared), least)
            overall = self._variances[0].sum() / self.actual.sum()
            # Only the variance that all rows share is raised, as a large claim raises its group's.
            floor = np.fmax(np.where(assumed > 0, overall, shared), least)
            high = np.maximum(size, self._tail_factor * floor)
        return {"dispersion": size, "dispersion_high": high, "ceiling": ceiling}

    def table(self, sums: Floats) -> pd.DataFrame:
        """Return each group's totals, and the ``gap`` of actual over expected with its ``stderr``.

        The gap is actual / expected − 1. Where that ratio is not meaningful, it is actual minus
        expected, per unit of exposure, divided by the target's mean absolute value. The last three
        columns are for `ratio_intervals`.
        """
        rows, exposure, actual, expected, *variances = sums
        error, size = np.sqrt(np.max(variances, axis=0)), expected
        if not self.is_ratio:
            size = exposure * np.abs(self.actual).sum() / self.exposure.sum()
        with np.errstate(all="ignore"):  # the gap is infinite if only the expected total is 0
            gap, stderr = (actual - expected) / size, error / size
            dispersions = self._dispersions(sums)
        columns = {
            "rows": rows.astype(np.int64),
            "exposure": exposure,
            "actual": actual + 0 * self.actual[0],  # NaN without a target, even for an empty group
            "expected": expected,
            "actual_stderr": error,
            "gap": gap,
            "stderr": stderr,
        }
        return pd.DataFrame(columns | dispersions)

    def gini(self) -> dict[str, float]:
        """Return the Gini index, its standard error, and its ratio to that of a perfect ranking."""
        found, influence = self.ranking.concentration(self.actual)
        best = Ranking(self.observed, self.exposure).concentration(self.actual)[0]
        total = self.actual.sum() if self.observed.min() >= 0 < self.actual.sum() else np.nan
        return {
            "gini": found / total,
            "gini_stderr": float(np.linalg.norm(influence - found / total * self.actual) / total),
            "normalised_gini": found / best if np.ptp(self.observed) > 0 else np.nan,
        }
