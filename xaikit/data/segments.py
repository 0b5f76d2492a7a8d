"""Cutting a feature into a few ranges or levels."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.features import Feature

# Finer in the tails, where models and data most often part.
_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_MOST_LEVELS = 14


@dataclass(frozen=True)
class Segments:
    """Ranges up to each of `points`, or those levels; then all other values; then missing."""

    feature: Feature
    points: Floats

    @classmethod
    def of(cls, feature: Feature, grid: pd.DataFrame) -> "Segments":
        """Cut a feature by the weights of its grid."""
        known = grid[grid["value"].notna()]
        values, weights = feature.encode(known["value"]), known["weight"].to_numpy()
        if feature.levels is not None or len(known) == 0:
            return cls(feature, values[np.sort(np.argsort(-weights, kind="stable")[:_MOST_LEVELS])])
        places = np.searchsorted(np.cumsum(weights) / weights.sum(), _SHARES)
        return cls(feature, values[np.unique(places[places < len(values) - 1])])

    def __len__(self) -> int:
        return len(self.points) + 2

    def place(self, column: pd.Series) -> Ints:
        """Return each row's segment."""
        values = self.feature.encode(column)
        places = np.searchsorted(self.points, values)
        if self.feature.levels is not None:
            places[np.append(self.points, np.nan)[places] != values] = len(self.points)
        return np.where(np.isnan(values), len(self.points) + 1, places)

    @property
    def labels(self) -> list[str]:
        """Each segment in words."""
        shown = [
            f"{v:.6g}" if isinstance(v, float) else str(v) for v in self.feature.decode(self.points)
        ]
        if self.feature.levels is not None or not shown:
            return [*shown, "other", "missing"]
        middle = [f"over {low}, to {high}" for low, high in itertools.pairwise(shown)]
        return [f"up to {shown[0]}", *middle, f"over {shown[-1]}", "missing"]
