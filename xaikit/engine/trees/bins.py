"""Binning each column once at the model's own thresholds, so that a split tests an integer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xaikit.aliases import Bools, Floats, Ints
from xaikit.compiled import count_below, kernel
from xaikit.threads import in_parallel, thread_blocks

MISSING_BIN = 0


@dataclass(frozen=True)
class Binning:
    """The bins of the columns that some split tests.

    Bin 0 is missing. In a numeric column, bin ``1 + k`` lies above `k` thresholds. In a
    categorical column it is the `k`-th code that a split names, and the last is any other code.

    Attributes
    ----------
    columns : numpy.ndarray
        The tested columns of the model's matrix.
    edges, starts : numpy.ndarray
        Every column's sorted thresholds or codes, end to end, and where each column's begin.
    categorical, missing_within : numpy.ndarray
        Per column: whether it holds codes, and how near zero counts as missing (-1: never).
    """

    columns: Ints
    edges: Floats
    starts: Ints
    categorical: Bools
    missing_within: Floats

    @cached_property
    def sizes(self) -> Ints:
        """The number of bins in each column."""
        return np.diff(self.starts) + 2

    def edges_of(self, column: int) -> Floats:
        """Return one column's sorted thresholds or codes."""
        return self.edges[self.starts[column] : self.starts[column + 1]]

    def apply(self, matrix: Floats) -> Ints:
        """Turn the model's (rows, columns) matrix into bins of shape (tested columns, rows)."""
        bins = np.empty((len(self.columns), len(matrix)), np.uint32)

        def fill(rows: slice) -> None:
            for column, source in enumerate(self.columns):
                values = np.array(matrix[rows, source], np.float64)
                kind = self.categorical[column], self.missing_within[column]
                _bin(values, self.edges_of(column), *kind, bins[column, rows])

        is_small = bins.size < 100_000
        in_parallel(fill, [slice(None)] if is_small else thread_blocks(len(matrix), 65_536))
        return bins


@kernel
def _bin(values: Floats, edges: Floats, categorical: bool, zero_band: float, bins: Ints) -> None:
    for row in range(len(values) if categorical else 0):
        values[row] = np.trunc(values[row])
    count_below(edges, values, bins)
    for row in range(len(values)):
        rank = bins[row]
        if categorical and rank < len(edges) and edges[rank] != values[row]:
            rank = len(edges)
        bins[row] = rank + 1 if abs(values[row]) > zero_band else MISSING_BIN
