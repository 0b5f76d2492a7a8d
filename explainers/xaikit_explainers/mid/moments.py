"""The sums that least squares needs, in one compiled pass and without a design matrix.

A row touches at most two coefficients of a main effect and four of a pair: its *entries*.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit_explainers.mid.design import Design

_VALUES_PER_CHUNK = 2**19
_ENTRIES_PER_PASS = 2**14


@dataclass(frozen=True)
class Moments:
    """XᵀWX, XᵀWy and XᵀW1, the mass of each basis function; and Σw, Σwy and Σwy²."""

    gram: xk.Floats
    cross: xk.Floats
    mass: xk.Floats
    weight: float
    total: float
    squares: float

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            *(
                ours + theirs
                for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
            )
        )

    def squared_error(self, intercept: float, coefficients: xk.Floats) -> float:
        """Return the mean squared error on these rows of a fit of the first so many terms."""
        used = slice(len(coefficients))
        slope = self.gram[used, used] @ coefficients
        slope += 2 * (intercept * self.mass[used] - self.cross[used])
        around_intercept = self.squares - intercept * (2 * self.total - intercept * self.weight)
        return float((around_intercept + coefficients @ slope) / self.weight)


class _Entries(NamedTuple):
    """For each entry of a row, the two axes whose product it is and its step along each."""

    axis: xk.Ints  # (entries, 2); a main effect's second axis is the constant one
    step: xk.Ints
    stride: xk.Ints  # of the first axis, in the term's coefficients
    start: xk.Ints  # of the term's coefficients
    of_term: xk.Ints  # each term's range of entries


def accumulate(design: Design, X: pd.DataFrame, y: xk.Floats, weights: xk.Floats) -> Moments:
    """Sum the moments over the rows. Each is summed in row order, whatever the threads."""
    axes = list(dict.fromkeys(axis for term in design.terms for axis in term))
    entries = _list_entries(design, axes)
    # Two more columns hold the sums against y and against 1.
    sums = np.zeros((design.size, design.size + 2))
    shares = _share_terms(entries.of_term, xk.thread_count())
    for chunk in xk.track(xk.blocks(len(X), max(_VALUES_PER_CHUNK // len(axes), 8192))):
        first, heights = _place(axes, X.iloc[chunk])
        rows = first, heights, y[chunk].copy(), weights[chunk].copy()
        xk.in_parallel(partial(_add_rows, entries, *rows, sums), shares)
    gram = sums[:, :-2]
    for span in design.spans:
        gram[span.stop :, span] = gram[span, span.stop :].T
    powers = (float(np.sum(weights * y**power)) for power in range(3))
    return Moments(gram, sums[:, -2].copy(), sums[:, -1].copy(), *powers)


def _list_entries(design: Design, axes: list[xk.Axis]) -> _Entries:
    number = {axis: position for position, axis in enumerate(axes)}
    listed, counts = [], [0]
    for (one, *others), start in zip(design.terms, design.starts, strict=False):
        other, width, stride = len(axes), 1, 1
        if others:
            other, width, stride = number[others[0]], others[0].width, others[0].size
        listed += [
            (number[one], other, *steps, stride, start) for steps in np.ndindex(one.width, width)
        ]
        counts.append(len(listed))
    table = np.array(listed)
    columns = (np.array(table[:, part]) for part in (slice(0, 2), slice(2, 4), 4, 5))
    return _Entries(*columns, np.array(counts))  # type: ignore[call-arg]


def _share_terms(of_term: xk.Ints, threads: int) -> list[xk.Ints]:
    """Give each thread a run of terms, with equal work; it fills those terms' rows."""
    later = of_term[-1] - of_term[:-1]
    work = np.diff(of_term) * (later + 8)
    owner = (np.cumsum(work) - work / 2) * threads // work.sum()
    return [np.flatnonzero(owner == thread) for thread in np.unique(owner)]


def _place(axes: list[xk.Axis], X: pd.DataFrame) -> tuple[xk.Ints, xk.Floats]:
    first = np.zeros((len(axes) + 1, len(X)), np.uint32)
    heights = np.empty((len(axes) + 1, 2, len(X)))
    heights[-1] = 1

    def place(position: int) -> None:
        axis = axes[position]
        first[position], heights[position, : axis.width] = axis.basis(X[axis.feature])

    xk.in_parallel(place, range(len(axes)))
    return first, heights


@xk.kernel
def _add_rows(
    entries: _Entries,
    first: xk.Ints,
    heights: xk.Floats,
    y: xk.Floats,
    weights: xk.Floats,
    sums: xk.Floats,
    terms: xk.Ints,
) -> None:
    count = len(entries.start) + 2
    per_pass = max(_ENTRIES_PER_PASS // count, 64)
    columns, values = np.empty((per_pass, count), np.uint32), np.empty((per_pass, count))
    for top in range(0, len(y), per_pass):
        rows = min(per_pass, len(y) - top)
        for entry in range(entries.of_term[terms[0]], count - 2):
            one, other = entries.axis[entry, 0], entries.axis[entry, 1]
            step, other_step = entries.step[entry, 0], entries.step[entry, 1]
            stride = entries.stride[entry]
            start = entries.start[entry] + step * stride + other_step
            along, across = first[one, top:], first[other, top:]
            height, other_height = heights[one, step, top:], heights[other, other_step, top:]
            for row in range(rows):
                columns[row, entry] = start + along[row] * stride + across[row]
                values[row, entry] = height[row] * other_height[row]
        for row in range(rows):
            columns[row, count - 2], values[row, count - 2] = len(sums), y[top + row]
            columns[row, count - 1], values[row, count - 1] = len(sums) + 1, 1.0
        # Term by term, so that the part of the sums being added to stays in the cache.
        for term in terms:
            low, high = np.uint64(entries.of_term[term]), np.uint64(entries.of_term[term + 1])
            _add_term(low, high, columns[:rows], values[:rows], weights[top:], sums)


@xk.kernel
def _add_term(
    low: np.uint64,
    high: np.uint64,
    columns: xk.Ints,
    values: xk.Floats,
    weights: xk.Floats,
    sums: xk.Floats,
) -> None:
    """Add the products of one term's entries with its own and all later ones."""
    one, count = np.uint64(1), np.uint64(columns.shape[1])
    for row in range(len(columns)):
        if high - low == one:
            line, factor = columns[row, low], weights[row] * values[row, low]
            for entry in range(low, count):
                sums[line, columns[row, entry]] += factor * values[row, entry]
            continue
        for own in range(low, high, np.uint64(2)):
            line, factor = columns[row, own], weights[row] * values[row, own]
            next_line, next_factor = columns[row, own + one], weights[row] * values[row, own + one]
            for entry in range(low, count):
                column, value = columns[row, entry], values[row, entry]
                sums[line, column] += factor * value
                sums[next_line, column] += next_factor * value
