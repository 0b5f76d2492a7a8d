"""Keeping coalition values, so that methods and their scoring pay for each once."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xaikit.aliases import Bools, Floats, Ints

_MOST_VALUES = 2**22


class Remembered:
    """A table of v(S) by row and coalition, which stops growing when it is full."""

    def __init__(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._masks: dict[bytes, int] = {}
        self._table = np.empty((0, 0))
        self._lock = threading.Lock()  # a Dask worker's threads share one problem

    def values(
        self, matrix: NDArray[Any], masks: Bools, compute: Callable[[NDArray[Any], Bools], Floats]
    ) -> Floats:
        """Return v(S), computing it only for the rows and coalitions with some value unknown."""
        with self._lock:
            size = (len(self._rows) + matrix.shape[1]) * (len(self._masks) + len(masks))
            return (
                self._looked_up(matrix, masks, compute)
                if size <= _MOST_VALUES
                else compute(matrix, masks)
            )

    def _looked_up(
        self, matrix: NDArray[Any], masks: Bools, compute: Callable[[NDArray[Any], Bools], Floats]
    ) -> Floats:
        rows, columns = _numbered(matrix.T, self._rows), _numbered(masks, self._masks)
        growth = np.subtract((len(self._rows), len(self._masks)), self._table.shape)
        if growth.any():
            self._table = np.pad(
                self._table, [(0, more) for more in growth], constant_values=np.nan
            )
        unknown = np.isnan(self._table[np.ix_(rows, columns)])
        if unknown.any():
            of_rows, of_masks = unknown.any(axis=1), unknown.any(axis=0)
            self._table[np.ix_(rows[of_rows], columns[of_masks])] = compute(
                matrix[:, of_rows], masks[of_masks]
            )
        return np.asarray(self._table[np.ix_(rows, columns)])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Remembered, ()


def _numbered(lines: NDArray[Any], numbers: dict[bytes, int]) -> Ints:
    return np.array([numbers.setdefault(line.tobytes(), len(numbers)) for line in lines], np.intp)
