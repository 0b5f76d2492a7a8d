"""Cutting a feature into a few ranges or levels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.features import Feature
from xaikit.data.ranks import counts_below, largest
from xaikit.data.words import value_text

# Finer in the tails, where models and data most often part.
_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_MOST_LEVELS = 14


@dataclass(frozen=True)
class Segments:
    """Ranges up to each of `points`, or those levels; then all other values; then missing."""

    feature: Feature
    points: Floats
    is_whole: bool = False  # whether it only takes whole numbers

    @classmethod
    def of(cls, feature: Feature, grid: pd.DataFrame) -> "Segments":
        """Cut a feature by the weights of its grid."""
        known = grid[grid["value"].notna()]
        values, weights = feature.encode(known["value"]), known["weight"].to_numpy()
        if feature.levels is not None or len(known) == 0:
            return cls(feature, values[np.sort(largest(weights, _MOST_LEVELS))])
        places = np.searchsorted(np.cumsum(weights) / weights.sum(), _SHARES)
        is_whole = feature.dtype.kind in "iuf" and not (values % 1).any()
        return cls(feature, values[np.unique(places[places < len(values) - 1])], is_whole)

    def __len__(self) -> int:
        return len(self.points) + 2

    def place(self, column: pd.Series) -> Ints:
        """Return each row's segment."""
        return self.place_encoded(self.feature.encode(column))

    def place_encoded(self, values: Floats) -> Ints:
        """Return the segment of each value that the feature has encoded."""
        other = len(self.points)
        places = counts_below(self.points, values, other + 1)
        if self.feature.levels is not None:
            is_named = np.append(self.points, [np.nan] * 2)[places] == values
            places[~is_named & (places <= other)] = other
        return places

    @property
    def labels(self) -> list[str]:
        """Each segment in words. A range includes its upper end."""
        values = self.feature.decode(self.points)
        if self.feature.levels is not None or values.empty:
            return [*map(str, values), "other", "missing"]
        ends = _briefly(values)
        starts = _briefly(values + 1) if self.is_whole else ends
        middle = [
            high if low == high else f"{low} to {high}"
            for low, high in zip(starts, ends[1:], strict=False)
        ]
        return [f"up to {ends[0]}", *middle, f"over {ends[-1]}", "missing"]


def _briefly(values: pd.Series) -> list[str]:
    """Write values with no more digits than tell them apart."""
    if values.dtype.kind != "f":
        return [value_text(value) for value in values]
    for digits in range(3, 18):
        texts = [
            f"{v:z.0f}" if 10**digits - 1 <= abs(v) < 1e16 else f"{v:z.{digits}g}" for v in values
        ]
        if len(set(texts)) == len(texts):
            break
    return texts
