"""How the background meets each leaf's conditions, for every subset of them at once.

Give each distinct feature on a leaf's path a *slot*. A row's *pattern* has a bit set for each slot
whose conditions it fails. A histogram of the background's patterns, summed over subsets, tells the
share of rows that fail only within any given set of features (as in Woodelf, arXiv 2511.09376).
"""

from typing import NamedTuple

import numpy as np

from xaikit.aliases import Floats, Ints
from xaikit.compiled import kernel
from xaikit.engine.trees.cells import Cells
from xaikit.engine.trees.forest import Forest, Nodes, goes_left

ROWS_PER_PASS = 1024
MOST_TABLE_ENTRIES = 2**24  # in one tree


class Paths(NamedTuple):
    """Per node, what lies on the path to it."""

    depth: Ints
    slot: Ints  # of a split's own feature, in order of first appearance
    width: Ints  # the number of distinct features above the node


def trace_paths(forest: Forest, feature_count: int) -> Paths:
    """Number the distinct features along every path."""
    paths = Paths(forest.depth, np.zeros_like(forest.depth), np.zeros_like(forest.depth))
    _trace(forest.nodes, paths, np.zeros(feature_count + 1, np.int32))
    return paths


@kernel
def _trace(nodes: Nodes, paths: Paths, in_slot: Ints) -> None:
    for node in range(len(nodes.right)):
        if nodes.right[node] < 0:
            continue
        slot = 0
        while slot < paths.width[node] and in_slot[slot] != nodes.feature[node]:
            slot += 1
        in_slot[slot] = nodes.feature[node]
        paths.slot[node] = slot
        paths.width[node + 1] = paths.width[nodes.right[node]] = max(paths.width[node], slot + 1)


@kernel
def slot_features(nodes: Nodes, paths: Paths, leaf: int, features: Ints) -> None:
    """Write the feature in each of a leaf's slots."""
    node = nodes.parent[leaf]
    while node >= 0:
        features[paths.slot[node]] = nodes.feature[node]
        node = nodes.parent[node]


@kernel
def room_for_patterns(nodes: Nodes, paths: Paths, tree: int, words: int, rows: int) -> Ints:
    """Allocate the patterns of some rows along a path: two nodes at each depth, in 32-bit words."""
    deepest = 0
    for node in range(nodes.roots[tree], nodes.roots[tree + 1]):
        deepest = max(deepest, paths.depth[node])
    return np.zeros((2 * deepest + 2, words, rows), np.uint32)


@kernel
def level_of(nodes: Nodes, paths: Paths, node: int) -> int:
    """Return where a node's patterns are kept. A right child's wait beside its sibling's."""
    return int(2 * paths.depth[node] + (paths.depth[node] > 0 and node != nodes.parent[node] + 1))


@kernel
def pass_down(
    nodes: Nodes, paths: Paths, node: int, bins: Ints, rows: Ints, patterns: Ints
) -> None:
    """Work out the rows' patterns at a split's two children, from those at the split."""
    here, below = level_of(nodes, paths, node), 2 * paths.depth[node] + 2
    column = bins[nodes.column[node]]
    low, span, table, tables = nodes.low[node], nodes.span[node], nodes.table[node], nodes.tables
    for word in range(patterns.shape[1]):
        own, left, right = patterns[here, word], patterns[below, word], patterns[below + 1, word]
        bit = np.uint32((paths.slot[node] >> 5 == word) << (paths.slot[node] & 31))
        for row in range(len(rows)):
            fails_right = bit * goes_left(column[rows[row]], low, span, table, tables)
            left[row] = own[row] | (bit ^ fails_right)
            right[row] = own[row] | fails_right


@kernel
def failure_tables(
    nodes: Nodes, paths: Paths, tree: int, cells: Cells, widest: int
) -> tuple[Floats, Ints]:
    """Tabulate, per leaf and set of slots, the share of background that fails only within the set.

    Return the tables of the leaves with at most `widest` slots, end to end, and where each of the
    tree's nodes' begins.
    """
    root, size = nodes.roots[tree], nodes.roots[tree + 1] - nodes.roots[tree]
    starts = np.zeros(size + 1, np.int64)
    for node in range(root, root + size):
        has_table = nodes.right[node] < 0 and paths.width[node] <= widest
        starts[node - root + 1] = starts[node - root] + (1 << paths.width[node] if has_table else 0)
    tables = np.zeros(starts[size])
    most = min(cells.stop[tree] - cells.start[tree], ROWS_PER_PASS)
    patterns = room_for_patterns(nodes, paths, tree, 1, most)
    for first in range(cells.start[tree], cells.stop[tree], ROWS_PER_PASS):
        last = min(first + ROWS_PER_PASS, cells.stop[tree])
        rows, shares = cells.rows[first:last], cells.shares[first:last]
        for node in range(root, root + size):
            if paths.width[node] > widest:
                continue
            if nodes.right[node] >= 0:
                pass_down(nodes, paths, node, cells.bins, rows, patterns)
                continue
            table = tables[starts[node - root] :]
            reached = patterns[level_of(nodes, paths, node), 0]
            for row in range(len(rows)):
                table[reached[row]] += shares[row]
    for node in range(size):
        sum_over_subsets(tables[starts[node] : starts[node + 1]])
    return tables, starts


@kernel
def sum_over_subsets(table: Floats) -> None:
    """Replace each entry of a table indexed by sets with the sum over the set's subsets."""
    bit = 1
    if len(table) >= 4:  # the two lowest bits together, as their runs are too short to vectorise
        for quarter in range(len(table) >> 2):
            at = 4 * quarter
            first_two = table[at] + table[at + 1]
            table[at + 3] += table[at + 2] + first_two
            table[at + 2] += table[at]
            table[at + 1] = first_two
        bit = 4
    while bit < len(table):
        for start in range(0, len(table), 2 * bit):
            for entry in range(start, start + bit):
                table[np.uint64(entry + bit)] += table[np.uint64(entry)]
        bit *= 2
