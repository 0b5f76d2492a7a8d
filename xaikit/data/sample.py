"""Rows together with their weights, target and offset."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of a problem.

    Attributes
    ----------
    X : pandas.DataFrame
        The features alone, in the dtypes that the model is given.
    weights : numpy.ndarray
        All ones if the problem has no weight.
    target : numpy.ndarray or None
        For a classifier, 1 for the explained class and 0 for any other.
    offset : numpy.ndarray or None
    stored : numpy.ndarray or None
        The predictions of a model that cannot be called.
    origin : (Sample, numpy.ndarray) or None
        The sample that these rows were taken from, and their positions in it.
    labels : pandas.Index or None
        What reports call the rows, if the problem has a label.
    """

    X: pd.DataFrame
    weights: Floats
    target: Floats | None = None
    offset: Floats | None = None
    stored: Floats | None = None
    origin: "tuple[Sample, Ints] | None" = None
    labels: pd.Index | None = None

    def __len__(self) -> int:
        return len(self.X)

    def take(self, positions: Ints) -> "Sample":
        """Return the rows at these positions."""
        parts: dict[str, Any] = {
            name: part[positions]
            for name in ("weights", "target", "offset", "stored", "labels")
            if (part := getattr(self, name)) is not None
        }
        return Sample(self.X.take(positions), **parts, origin=(self, positions))

    def without_zero_weights(self) -> "Sample":
        """Return the rows that carry weight."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def subsample(self, most: int, rng: np.random.Generator) -> "Sample":
        """Return at most so many rows, drawn uniformly; they keep their order and weights."""
        if len(self) <= most:
            return self
        return self.take(np.sort(rng.choice(len(self), most, replace=False)))

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Return the positions of rows drawn by weight, independently of each other."""
        if self._cumulative_weights is None:
            return rng.integers(len(self), size=count)
        # Searching for sorted points stays in the cache; shuffling restores independence.
        points = np.sort(rng.random(count)) * self._cumulative_weights[-1]
        return rng.permutation(np.searchsorted(self._cumulative_weights, points, side="right"))

    @cached_property
    def _cumulative_weights(self) -> Floats | None:
        return np.cumsum(self.weights) if np.ptp(self.weights) > 0 else None

    @cached_property
    def digest(self) -> str:
        """A short hash of the features and weights, to tell whether two results share rows."""
        rows = pd.util.hash_pandas_object(self.X[sorted(self.X, key=repr)], index=False)
        return digest_of(rows.to_numpy(), self.weights)


def digest_of(*arrays: np.ndarray | None) -> str:
    """Return the first 16 digits of the SHA-256 hash of some arrays."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(b"" if array is None else np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:16]
