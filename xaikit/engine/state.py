"""The state of one run of an explainer: its random seed, its budget, its cost and its cache."""

import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaikit.aliases import Bools, Floats, Ints
from xaikit.data.sample import Sample

_MOST_VALUES = 2**22


class CoalitionCache:
    """A cache of coalition values by row and coalition, which stops growing when it is full."""

    def __init__(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._masks: dict[bytes, int] = {}
        self._table = np.empty((0, 0))
        self._lock = threading.Lock()  # a Dask worker's threads share one problem

    def values(
        self, matrix: NDArray[Any], masks: Bools, compute: Callable[[NDArray[Any], Bools], Floats]
    ) -> Floats:
        """Return the coalition values, computing only the rows and coalitions not fully cached."""
        with self._lock:
            size = (len(self._rows) + matrix.shape[1]) * (len(self._masks) + len(masks))
            if size > _MOST_VALUES:
                return compute(matrix, masks)
            rows, columns = _numbered(matrix.T, self._rows), _numbered(masks, self._masks)
            growth = np.subtract((len(self._rows), len(self._masks)), self._table.shape)
            if growth.any():
                padding = [(0, more) for more in growth]
                self._table = np.pad(self._table, padding, constant_values=np.nan)
            unknown = np.isnan(self._table[np.ix_(rows, columns)])
            if unknown.any():
                of_rows, of_masks = unknown.any(axis=1), unknown.any(axis=0)
                computed = compute(matrix[:, of_rows], masks[of_masks])
                self._table[np.ix_(rows[of_rows], columns[of_masks])] = computed
            return np.asarray(self._table[np.ix_(rows, columns)])
        if unknown.any():
            of_rows, of_masks = unknown.any(axis=1), unknown.any(axis=0)
            self._table[np.ix_(rows[of_rows], columns[of_masks])] = compute(
                matrix[:, of_rows], masks[of_masks]
            )
        return np.asarray(self._table[np.ix_(rows, columns)])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return CoalitionCache, ()


def _numbered(lines: NDArray[Any], numbers: dict[bytes, int]) -> Ints:
    return np.array([numbers.setdefault(line.tobytes(), len(numbers)) for line in lines], np.intp)


DATA, ONE_FEATURE, MIXTURES = "data", "one feature", "mixtures"
_ROWS_KEPT_PER_CALL, _CALLS_KEPT = 500, 64


@dataclass
class Usage:
    """A record of what one run has asked of the model.

    Attributes
    ----------
    model_rows : int
        How many rows have been predicted, apart from the problem's own tables.
    setup_rows : int
        How many of those were spent on choosing an estimator, and so are not part of a budget.
    probes : set of str
        The kinds of artificial rows that the engine has made: rows with ``"one feature"`` taken
        from another row, or ``"mixtures"`` of several features.
    permuted : dict
        The mask of each set of features that has been permuted together.
    supplied : list of (pandas.DataFrame, int)
        Samples of the rows that the explainer made itself, each with the size of its call.
    estimator : str or None
        How the engine computed Shapley values, if it was asked for any.
    """

    model_rows: int = 0
    setup_rows: int = 0
    probes: set[str] = field(default_factory=set)
    permuted: dict[bytes, Bools] = field(default_factory=dict)
    supplied: list[tuple[pd.DataFrame, int]] = field(default_factory=list)
    estimator: str | None = None
    _calls: int = 0
    _stride: int = 1

    @property
    def kind_of_rows(self) -> str:
        """The most artificial kind of row that the engine has made for this run."""
        return next((kind for kind in (MIXTURES, ONE_FEATURE) if kind in self.probes), DATA)

    def add(self, other: "Usage") -> None:
        """Add to this record the `Usage` of a part of the same run, such as a worker's part."""
        self.model_rows += other.model_rows
        self.probes |= other.probes
        self.permuted |= other.permuted

    def record_rows(self, X: pd.DataFrame) -> None:
        """Keep a sample of rows that an explainer made, from calls spread evenly over the run."""
        self._calls += 1
        if self._calls % self._stride == 0:
            size = min(len(X), _ROWS_KEPT_PER_CALL)
            kept = np.random.default_rng(self._calls).choice(len(X), size, replace=False)
            self.supplied.append((X.take(kept), len(X)))
        if len(self.supplied) == _CALLS_KEPT:
            self.supplied, self._stride = self.supplied[1::2], 2 * self._stride


@dataclass(frozen=True)
class Run:
    """The random seed, the budget, the cost and the cache of one run.

    Attributes
    ----------
    seed : int
        The seed of the run's random numbers.
    allowance : int or None
        The budget of model rows that `compare` gives the run: see `Problem.afford`.
    rows : Sample or None
        The rows that are being explained.
    usage : Usage
        What the run has asked of the model so far.
    cache : CoalitionCache
        The coalition values that have been computed so far.
    """

    seed: int
    allowance: int | None = None
    rows: Sample | None = None
    usage: Usage = field(default_factory=Usage)
    cache: CoalitionCache = field(default_factory=CoalitionCache)


def random_for(seed: int, purpose: str) -> np.random.Generator:
    """Return a random generator that depends only on a seed and on what it is used for."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
