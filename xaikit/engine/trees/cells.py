"""Merging the background rows that a tree cannot tell apart.

A boosted tree has a few dozen splits, so a million rows fall into a few thousand of its cells.
"""

from typing import NamedTuple

import numpy as np

from xaikit.aliases import Floats, Ints
from xaikit.compiled import in_parallel, kernel, thread_blocks
from xaikit.engine.distinct import HASH_MULTIPLIER
from xaikit.engine.trees.forest import Forest, Nodes, goes_left

_MOST_CELLS_IN_ALL = 16_000_000
_MOST_NODES = 512  # larger trees tell nearly all rows apart
_ROWS_PER_PASS = 2048


class Cells(NamedTuple):
    """For each tree, one background row from each of its cells, with the cell's weight."""

    bins: Ints  # of the whole background
    rows: Ints
    shares: Floats  # of the background's weight
    start: Ints  # each tree's range of `rows` and `shares`; unmerged trees share one range
    stop: Ints


def merge_cells(forest: Forest, bins: Ints, weights: Floats) -> Cells:
    """Find each tree's cells, wherever that at least halves the rows."""
    count, shares = bins.shape[1], weights / weights.sum()
    most = min(count // 2, _MOST_CELLS_IN_ALL // forest.tree_count)
    sizes = forest.binning.sizes
    is_small = np.diff(forest.nodes.roots) <= _MOST_NODES
    small = np.flatnonzero(is_small & (count > _ROWS_PER_PASS))

    def merge(part: slice) -> list[tuple[Ints, Floats]]:
        rows, totals, keys = np.empty(most, np.uint32), np.empty(most), np.empty(most, np.uint64)
        table = np.empty(1 << (2 * most).bit_length(), np.int32)
        merged = []
        for tree in small[part]:
            columns, codes, key_count = _cell_codes(forest.nodes, tree, sizes)
            found = _merge(bins, shares, columns, codes, key_count, table, keys, rows, totals)
            merged.append((rows[:found].copy(), totals[:found].copy()))
        return merged

    pieces: list[tuple[Ints, Floats]] = [(np.arange(count, dtype=np.uint32), shares)]
    start = np.zeros(forest.tree_count, np.int64)
    stop = np.full(forest.tree_count, count, np.int64)
    parts = in_parallel(merge, thread_blocks(len(small), 16))
    filled = count
    for tree, piece in zip(small, (piece for part in parts for piece in part), strict=True):
        if len(piece[0]):
            pieces.append(piece)
            start[tree], filled = filled, filled + len(piece[0])
            stop[tree] = filled
    rows, totals = zip(*pieces, strict=True)
    return Cells(bins, np.concatenate(rows), np.concatenate(totals), start, stop)


@kernel
def _cell_codes(nodes: Nodes, tree: int, sizes: Ints) -> tuple[Ints, Ints, float]:
    """Code the bins of a tree's columns so that a row's codes sum to the key of its cell."""
    first, last = nodes.roots[tree], nodes.roots[tree + 1]
    columns = np.empty(last - first, np.int64)
    used, widest = 0, 0
    for node in range(first, last):
        is_new = nodes.right[node] >= 0
        for position in range(used):
            is_new &= columns[position] != nodes.column[node]
        if is_new:
            columns[used] = nodes.column[node]
            widest = max(widest, sizes[columns[used]])
            used += 1
    codes = np.zeros((used, widest), np.uint64)
    renamed = np.empty(2 * widest, np.int64)
    stride, key_count = np.uint64(1), 1.0
    for position in range(used):
        column, classes = columns[position], 1
        for node in range(first, last):
            if nodes.column[node] != column:
                continue
            for old in range(2 * classes):
                renamed[old] = -1
            classes = 0
            low, span, table = nodes.low[node], nodes.span[node], nodes.table[node]
            for row_bin in range(sizes[column]):
                left = goes_left(np.uint32(row_bin), low, span, table, nodes.tables)  # type: ignore[arg-type]
                side = 2 * np.int64(codes[position, row_bin]) + left
                if renamed[side] < 0:
                    renamed[side] = classes
                    classes += 1
                codes[position, row_bin] = renamed[side]
        for row_bin in range(sizes[column]):
            codes[position, row_bin] *= stride
        stride *= np.uint64(classes)
        key_count *= classes
    return columns[:used], codes, key_count


@kernel
def _merge(
    bins: Ints,
    shares: Floats,
    columns: Ints,
    codes: Ints,
    key_count: float,
    table: Ints,
    keys: Ints,
    rows: Ints,
    totals: Floats,
) -> int:
    """Fill `rows` and `totals` with a tree's cells. Return their number, or 0 if too many."""
    if key_count >= 2.0**63:
        return 0
    hashed = key_count > len(table)
    for place in range(len(table) if hashed else int(key_count)):
        table[place] = -1
    wrap = np.uint64(len(table) - 1)
    row_keys = np.empty(_ROWS_PER_PASS, np.uint64)
    found = 0
    for first in range(0, bins.shape[1], _ROWS_PER_PASS):
        count = min(_ROWS_PER_PASS, bins.shape[1] - first)
        for row in range(count):
            row_keys[row] = 0
        for position in range(len(columns)):
            column_bins, column_codes = bins[columns[position], first:], codes[position]
            for row in range(count):
                row_keys[row] += column_codes[column_bins[row]]
        for row in range(count):
            key = slot = row_keys[row]
            if hashed:
                slot = ((key * HASH_MULTIPLIER) >> np.uint64(32)) & wrap
                while table[slot] >= 0 and keys[table[slot]] != key:
                    slot = (slot + np.uint64(1)) & wrap
            if table[slot] < 0:
                if found == len(rows):
                    return 0
                table[slot], keys[found], rows[found], totals[found] = found, key, first + row, 0.0
                found += 1
            totals[np.uint64(table[slot])] += shares[np.uint64(first + row)]
    return found
