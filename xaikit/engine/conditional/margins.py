"""Placing any feature's values on one line, so that dependence can be modelled on their ranks."""

import numpy as np
import pandas as pd
from scipy import special

from xaikit.aliases import Floats, Ints
from xaikit.data.features import Feature

_NUMBER_BINS, _LEVEL_BINS = 24, 64
_PRIOR_ROWS = 10  # a level's mean prediction is shrunk towards the overall mean by this many rows
_PRIOR_ROWS_OF_VALUE, _NOTABLE_SHARE = 3, 0.02


class Margin:
    """One feature's distribution over some equally weighted rows.

    Numbers and ordered levels keep their order. Other levels are ordered by their mean prediction.
    Missing is a value of its own, below all numbers.

    Attributes
    ----------
    bins : int
        The number of quantile bins into which to divide the feature.
    sorted_rows : numpy.ndarray
        The positions of the rows, from the lowest value to the highest.
    """

    def __init__(self, feature: Feature, column: pd.Series, eta: Floats) -> None:
        self._feature, self._ranks = feature, None
        self.bins = _NUMBER_BINS if feature.levels is None else _LEVEL_BINS
        if feature.levels is not None and feature.ordered_levels is None:
            codes, of_rows, counts = np.unique(
                self._keys(column), return_inverse=True, return_counts=True
            )
            means = np.bincount(of_rows, eta - eta.mean()) / (counts + _PRIOR_ROWS)
            self._ranks = pd.Series(means, codes).rank(method="first")
        keys = self._keys(column)
        self.sorted_rows = np.argsort(keys, kind="stable")
        self._sorted = keys[self.sorted_rows]

    def span(self, column: pd.Series) -> tuple[Floats, Floats]:
        """Return the share of the rows below each value, and the share at or below it.

        A level that the rows do not have says nothing, so it spans 0 to 1.
        """
        keys, count = self._keys(column), len(self._sorted)
        low, high = (np.searchsorted(self._sorted, keys, side) for side in ("left", "right"))
        is_known = ~np.isnan(keys) & ~(np.isneginf(keys) & (high == 0))
        # A number that falls between two rows gets the width of one.
        low, high = low - 0.5 * (low == high), high + 0.5 * (low == high)
        low, high = np.clip(low, 0, count - 0.5) / count, np.clip(high, 0.5, count) / count
        return np.where(is_known, low, 0.0), np.where(is_known, high, 1.0)

    def _keys(self, column: pd.Series) -> Floats:
        feature = self._feature.covering(column)
        values = feature.coarsened(feature.encode(column))
        keys = np.where(np.isnan(values), -np.inf, values)
        return np.asarray(keys if self._ranks is None else self._ranks.reindex(keys))


def normal_scores(spans: Floats) -> Floats:
    """Return the mean of a standard normal over each span. The last axis holds the two ends."""
    below, above = np.moveaxis(np.exp(-0.5 * special.ndtri(spans) ** 2), -1, 0)
    return np.asarray((below - above) / np.diff(spans)[..., 0] / np.sqrt(2 * np.pi))


def quantile_bins(spans: Floats, bins: Ints) -> Ints:
    """Return the bin of each span's middle. Spans that say nothing get one more bin."""
    return np.where(np.diff(spans)[..., 0] < 1, spans.mean(axis=-1) * bins, bins).astype(np.intp)


class RepeatedValues:
    """What a feature's exact value tells about the prediction, beyond what its rank does.

    A number that repeats can identify a kind of row, as an exact weight identifies a model of car.
    A value's score is the mean prediction of its rows, shrunk towards that of its quantile bin.

    Attributes
    ----------
    own_scores : numpy.ndarray
        The standardised score of each fitted row, computed without that row.
    is_informative : bool
        Whether the scores explain notably more of the predictions' variance than the bins do.
    """

    def __init__(self, spans: Floats, bins: int, eta: Floats, sources: Ints) -> None:
        self._starts, values = np.unique(spans[:, 0], return_inverse=True)
        self._bins, eta = np.array(bins), (eta - eta.mean()) / (eta.std() or 1.0)
        places = quantile_bins(spans, self._bins)
        self._of_bin = np.bincount(places, eta, bins + 1) / np.bincount(
            places, None, bins + 1
        ).clip(1)
        residuals = eta - self._of_bin[places]
        # A heavily weighted row is in the sample several times, and must not predict itself.
        _, rows, copies = np.unique(sources, return_inverse=True, return_counts=True)
        copies, prior = copies[rows], _PRIOR_ROWS_OF_VALUE * copies.mean()
        sums, counts = np.bincount(values, residuals), np.bincount(values)
        own = (sums[values] - copies * residuals) / (counts[values] - copies + prior)
        self._of_value = (np.bincount(values, 1 / copies) > 1.5) * sums / (counts + prior)
        self.own_scores = self._of_bin[places] + own
        self.is_informative = bool(np.mean(own * residuals) > np.sqrt(_NOTABLE_SHARE) * own.std())

    def scores(self, spans: Floats) -> Floats:
        """Return the score of each value. One that does not repeat gets the score of its bin."""
        places = np.searchsorted(self._starts, spans[:, 0]).clip(max=len(self._starts) - 1)
        is_seen = (self._starts[places] == spans[:, 0]) & (np.diff(spans)[:, 0] < 1)
        of_bin = self._of_bin[quantile_bins(spans, self._bins)]
        return np.asarray(of_bin + is_seen * self._of_value[places])
