"""Exact interventional Shapley values, and pair interaction values, leaf by leaf.

A leaf with few features on its path gets a table over all patterns, so that the work is linear in
rows plus background: see `by_tables`. Where a table would be larger than the patterns that occur,
as deep in a forest, those are paired off instead: see `by_pairs`.
"""

import numpy as np

from xaikit.aliases import Floats, Ints
from xaikit.compiled import blocks, in_parallel, kernel, thread_blocks
from xaikit.engine.trees.by_pairs import add_by_pairs
from xaikit.engine.trees.by_tables import add_by_tables
from xaikit.engine.trees.cells import Cells, find_cells
from xaikit.engine.trees.forest import Forest
from xaikit.engine.trees.patterns import MOST_TABLE_ENTRIES, Paths
from xaikit.progress import track

_VALUES_PER_WAVE = 2**25
_WORK_PER_WAVE = 2**29  # rows and background, times nodes


def shapley_sums(
    forest: Forest, paths: Paths, cells: Cells, value: Floats, bins: Ints, totals: Floats
) -> None:
    """Add the values of binned rows to `totals`.

    It has shape (rows, features, 1) for Shapley values. With shape (rows, features, features) it
    gets each pair's interaction index instead, on one side of the diagonal or the other.
    """
    count, feature_count, partners = totals.shape
    nodes = forest.nodes

    def explain_tree(tree: int) -> tuple[Floats, Ints, Ints]:
        span = slice(nodes.roots[tree], nodes.roots[tree + 1])
        features = np.flatnonzero(np.bincount(nodes.feature[span] + 1)[1:])
        local = np.zeros(feature_count, np.uint32)
        local[features] = np.arange(len(features))
        rows, cell_of = find_cells(forest, tree, bins, count // 2) or (every_row, every_row)
        parts = np.zeros((len(features), len(features) if partners > 1 else 1, len(rows)))
        widths = paths.width[span][nodes.right[span] < 0]
        widest = _widest_table(widths, len(rows), int(cells.stop[tree] - cells.start[tree]))
        task = nodes, paths, tree, cells, widest, value, bins, rows, local, parts
        add_by_tables(*task)
        if widths.max() > widest:
            add_by_pairs(*task)
        by_cell = np.ascontiguousarray(parts.reshape(-1, len(rows)).T)
        places = features[:, None] * partners + (features if partners > 1 else 0)
        return by_cell, cell_of, places.ravel().astype(np.uint32)

    def add(rows: slice) -> None:
        for by_cell, cell_of, places in explained:
            _add_cells(by_cell, cell_of[rows], places, totals[rows].reshape(-1, totals[0].size))

    every_row = np.arange(count, dtype=np.uint32)
    splits = forest.per_tree(~forest.is_leaf)
    trees = np.flatnonzero((forest.per_tree(value != 0) > 0) & (splits > 0)).tolist()
    used = int(min(feature_count, max(splits.max(), 1)))
    by_memory = _VALUES_PER_WAVE // (count * (used if partners == 1 else used**2))
    by_work = _WORK_PER_WAVE // ((count + cells.bins.shape[1]) * int(splits.max() + 1))
    # Trees are explained side by side but added in order, so the threads leave no trace.
    for wave in track(blocks(len(trees), max(min(by_memory, by_work), 2))):
        groups = [trees[wave][part] for part in thread_blocks(len(trees[wave]), 8)]
        found = in_parallel(lambda group: list(map(explain_tree, group)), groups)
        explained = [tree for group in found for tree in group]
        in_parallel(add, thread_blocks(count, 16_384) if count > 2000 else [slice(None)])


def _widest_table(widths: Ints, rows: int, background: int) -> int:
    """Return how many slots a leaf may have and still be quicker by a table than by pairs."""
    slots = np.arange(min(widths.max(), 24) + 1)
    entries = 2.0**slots
    # Measured: about this many patterns are distinct, and a pair costs about three additions.
    by_pairs = 3 * np.minimum(rows, entries / 4) * np.minimum(background, entries / 4)
    pays = (slots <= 6) | (3 * slots * entries <= by_pairs + 4 * (rows + background))
    stored = np.cumsum(np.bincount(widths)[: len(slots)] * entries)
    return int(np.cumprod(pays & (stored <= MOST_TABLE_ENTRIES)).sum()) - 1


@kernel
def _add_cells(by_cell: Floats, cell_of: Ints, places: Ints, totals: Floats) -> None:
    for row in range(len(cell_of)):
        cell = cell_of[row]
        for position in range(len(places)):
            totals[row, places[position]] += by_cell[cell, position]
