"""Exact interventional Shapley values, and pair interaction values, leaf by leaf.

A leaf with few features on its path gets a table over all patterns, so that the work is linear in
rows plus background: see `by_tables`. Where a table would be larger than the patterns that occur,
as deep in a forest, those are paired off instead: see `by_pairs`.
"""

import numpy as np

from xaikit.aliases import Floats, Ints
from xaikit.compiled import kernel
from xaikit.engine.trees.by_pairs import add_by_pairs
from xaikit.engine.trees.by_tables import add_by_tables
from xaikit.engine.trees.cells import Cells, find_cells
from xaikit.engine.trees.forest import Forest, Nodes
from xaikit.engine.trees.patterns import MOST_TABLE_ENTRIES, Paths
from xaikit.progress import track
from xaikit.threads import blocks, in_parallel, thread_blocks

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
    inputs = forest.nodes, paths, cells, forest.binning.sizes, value, bins, feature_count, partners
    flat = totals.reshape(count, -1)

    def add(rows: slice) -> None:
        for by_cell, cell_of, places in explained:
            _add_cells(by_cell, cell_of[rows], places, flat[rows])

    splits = forest.per_tree(~forest.is_leaf)
    trees = np.flatnonzero((forest.per_tree(value != 0) > 0) & (splits > 0))
    used = int(min(feature_count, max(splits.max(), 1)))
    by_memory = _VALUES_PER_WAVE // (count * (used if partners == 1 else used**2))
    by_work = _WORK_PER_WAVE // ((count + cells.bins.shape[1]) * int(splits.max() + 1))
    # Trees are explained side by side but added in order, so the threads leave no trace.
    for wave in track(blocks(len(trees), max(min(by_memory, by_work), 2))):
        groups = [trees[wave][part] for part in thread_blocks(len(trees[wave]), 8 + 2**14 // count)]
        found = in_parallel(lambda group: _explain_trees(group, *inputs), groups)
        explained = [tree for group in found for tree in group]
        in_parallel(add, thread_blocks(count, 16_384) if count > 2000 else [slice(None)])


@kernel
def _explain_trees(
    trees: Ints,
    nodes: Nodes,
    paths: Paths,
    cells: Cells,
    sizes: Ints,
    value: Floats,
    bins: Ints,
    feature_count: int,
    partners: int,
) -> list[tuple[Floats, Ints, Ints]]:
    """Return each tree's values by cell, each row's cell, and where in a row the values belong."""
    every_row = np.arange(bins.shape[1], dtype=np.uint32)
    explained = []
    for tree in trees:
        local = np.zeros(feature_count, np.uint32)
        features = np.empty(feature_count, np.uint32)
        used = 0
        leaves_of_width = np.zeros(feature_count + 1, np.int64)
        for node in range(nodes.roots[tree], nodes.roots[tree + 1]):
            feature = nodes.feature[node]
            if feature < 0:
                leaves_of_width[paths.width[node]] += 1
            elif used == 0 or features[local[feature]] != feature:
                local[feature], features[used] = used, feature
                used += 1
        rows, cell_of = find_cells(nodes, sizes, tree, bins, len(every_row) // 2)
        if len(rows) == 0:
            rows = cell_of = every_row
        beside = used if partners > 1 else 1
        parts = np.zeros((used, beside, len(rows)))
        widest = _widest_table(leaves_of_width, len(rows), cells.stop[tree] - cells.start[tree])
        add_by_tables(nodes, paths, tree, cells, widest, value, bins, rows, local, parts)
        add_by_pairs(nodes, paths, tree, cells, widest, value, bins, rows, local, parts)

        by_cell, places = np.empty((len(rows), used * beside)), np.empty(used * beside, np.uint32)
        for entry in range(len(places)):
            one, other = divmod(entry, beside)
            places[entry] = features[one] * partners + (features[other] if partners > 1 else 0)
            for cell in range(len(rows)):
                by_cell[cell, entry] = parts[one, other, cell]
        explained.append((by_cell, cell_of, places))
    return explained  # type: ignore[return-value]


@kernel
def _widest_table(leaves_of_width: Ints, rows: int, background: int) -> int:
    """Return how many slots a leaf may have and still be quicker by a table than by pairs."""
    stored = 0
    for slots in range(len(leaves_of_width)):
        entries = 1 << slots
        stored += leaves_of_width[slots] * entries
        # Roughly: a quarter of the patterns occur, and a pair costs three additions.
        by_pairs = 3 * min(rows, entries // 4) * min(background, entries // 4) + 4 * (
            rows + background
        )
        if max(stored, entries) > MOST_TABLE_ENTRIES or (
            slots > 6 and 3 * slots * entries > by_pairs
        ):
            return slots - 1
    return len(leaves_of_width) - 1


@kernel
def _add_cells(by_cell: Floats, cell_of: Ints, places: Ints, totals: Floats) -> None:
    for row in range(len(cell_of)):
        cell = cell_of[row]
        for position in range(len(places)):
            totals[row, places[position]] += by_cell[cell, position]
