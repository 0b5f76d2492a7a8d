"""Rows together with their weights, target and offset."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.combinations import row_hashes
from xaikit.data.frames import select
from xaikit.data.ranks import counts_below


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of features, together with their weights, target and offset.

    ``problem.data``, ``problem.background`` and ``problem.rows()`` are all samples.

    Attributes
    ----------
    X : pandas.DataFrame
        The feature columns, in the dtypes of the problem's schema.
    weights : numpy.ndarray
        The weight of each row; all ones if the problem has no weight.
    target : numpy.ndarray or None
        The observed outcome. For a classifier it is 1 for the explained class and 0 for any other.
    offset : numpy.ndarray or None
        The offset of each row, on the model's link scale.
    stored : numpy.ndarray or None
        The stored predictions of a model that cannot be called.
    origin : (Sample, numpy.ndarray) or None
        The sample that these rows were taken from, and their positions in it.
    labels : pandas.Index or None
        The names of the rows in reports, if the problem has a `label`.
    numbered : numpy.ndarray or None
        The rows' positions in a partitioned table: see `numbers`.
    whole : Stream or None
        If these rows are a sample of a partitioned table, the way to read the full table: see
        `Problem.total`.
    protected : numpy.ndarray or None
        Each row's group in each of ``problem.protected``, of shape (rows, columns).
    """

    X: pd.DataFrame
    weights: Floats
    target: Floats | None = None
    offset: Floats | None = None
    stored: Floats | None = None
    origin: "tuple[Sample, Ints] | None" = None
    labels: pd.Index | None = None
    numbered: Ints | None = None
    whole: Any = None
    protected: Ints | None = None

    def __len__(self) -> int:
        return len(self.X)

    def take(self, positions: Ints) -> "Sample":
        """Return the rows at these positions."""
        parts: dict[str, Any] = {
            name: part[positions]
            for name in ("weights", "target", "offset", "stored", "labels", "protected")
            if (part := getattr(self, name)) is not None
        }
        return Sample(self.X.take(positions), **parts, origin=(self, positions))

    def find(self, rows: Any) -> "Sample | None":
        """Return a frame's rows as a part of this sample; None unless all of them are in it.

        Rows are matched by their index and their values.
        """
        if not isinstance(rows, pd.DataFrame) or not rows.columns.equals(self.X.columns):
            return None
        if self.X.equals(rows):
            return self
        ours, theirs = (pd.Index(row_hashes(X, index=True)) for X in (self.X, rows))
        firsts = np.flatnonzero(~ours.duplicated())
        found = ours[firsts].get_indexer(theirs)
        return self.take(firsts[found]) if len(found) and found.min() >= 0 else None

    def without_zero_weights(self) -> "Sample":
        """Return the rows whose weight is not zero."""
        if self.weights.all():
            return self
        return replace(self.take(np.flatnonzero(self.weights)), whole=self.whole)

    @property
    def root(self) -> "Sample":
        """The sample from which these rows were first taken, or else this sample itself."""
        return self if self.origin is None else self.origin[0].root

    @property
    def numbers(self) -> Ints:
        """Each row's position in the user's table."""
        if self.numbered is not None:
            return self.numbered
        if self.origin is None:
            return np.arange(len(self))
        return self.origin[0].numbers[self.origin[1]]

    def subsample(self, most: int, rng: np.random.Generator) -> "Sample":
        """Return up to `most` rows, drawn uniformly without replacement and kept in order."""
        if len(self) <= most:
            return self
        return self.take(np.sort(rng.choice(len(self), most, replace=False)))

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Return the positions of `count` rows, drawn by weight with replacement."""
        if self._cumulative_weights is None:
            return rng.integers(len(self), size=count)
        # Sorted lookups make better use of the CPU cache; shuffling restores independence.
        return rng.permutation(self._at_quantiles(np.sort(rng.random(count))))

    def draw_for(self, numbers: Ints, key: int) -> Ints:
        """Return the position in this sample of one row, drawn by weight, for each of `numbers`.

        Each draw depends only on its row number and on `key`, a random seed, so it does not change
        with how rows are batched.
        """
        return self._at_quantiles(uniform_for(numbers, key))

    def _at_quantiles(self, shares: Floats) -> Ints:
        """Return the row positions at which the cumulative weight passes these shares of it."""
        if (running := self._cumulative_weights) is None:
            return np.asarray(shares * len(self), np.intp)
        return counts_below(running, np.nextafter(shares * running[-1], np.inf), 0)

    @cached_property
    def _cumulative_weights(self) -> Floats | None:
        return np.cumsum(self.weights) if np.ptp(self.weights) > 0 else None

    @cached_property
    def digest(self) -> str:
        """A short hash of the features and weights, to tell whether two results share rows."""
        rows = row_hashes(select(self.X, sorted(self.X, key=repr)))
        return digest_of(rows, self.weights)


def uniform_for(numbers: Ints, key: int) -> Floats:
    """Return a uniform random number in [0, 1) for each integer.

    For the integer n, it is the n-th output of the SplitMix64 generator with the seed `key`.
    """
    state = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(((state ^ (state >> np.uint64(31))) >> np.uint64(11)) / 2.0**53)


def digest_of(*arrays: np.ndarray | None) -> str:
    """Return the first 16 digits of the SHA-256 hash of some arrays."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(b"" if array is None else np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:16]
