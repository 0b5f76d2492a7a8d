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

_ROWS_PER_PASS = 1024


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
def failure_tables(nodes: Nodes, paths: Paths, tree: int, cells: Cells) -> tuple[Floats, Ints]:
    """Tabulate, per leaf and set of slots, the share of background that fails only within the set.

    Return the leaves' tables end to end, and where each of the tree's nodes' begins.
    """
    root, size = nodes.roots[tree], nodes.roots[tree + 1] - nodes.roots[tree]
    starts = np.zeros(size + 1, np.int64)
    deepest = 0
    for node in range(root, root + size):
        entries = 1 << paths.width[node] if nodes.right[node] < 0 else 0
        starts[node - root + 1] = starts[node - root] + entries
        deepest = max(deepest, paths.depth[node])
    tables = np.zeros(starts[size])
    patterns = np.zeros((2 * deepest + 2, _ROWS_PER_PASS), np.uint32)
    for first in range(cells.start[tree], cells.stop[tree], _ROWS_PER_PASS):
        last = min(first + _ROWS_PER_PASS, cells.stop[tree])
        rows, shares = cells.rows[first:last], cells.shares[first:last]
        for node in range(root, root + size):
            # Each depth has room for a left child's patterns and for its sibling's.
            here = 2 * paths.depth[node] + (node != root and node != nodes.parent[node] + 1)
            if nodes.right[node] >= 0:
                _pass_down(nodes, paths, node, cells.bins, rows, patterns, here)
                continue
            table, reached = tables[starts[node - root] :], patterns[here]
            for row in range(len(rows)):
                table[reached[row]] += shares[row]
    for node in range(size):
        _sum_over_subsets(tables[starts[node] : starts[node + 1]])
    return tables, starts


@kernel
def _pass_down(
    nodes: Nodes, paths: Paths, node: int, bins: Ints, rows: Ints, patterns: Ints, here: int
) -> None:
    below = 2 * paths.depth[node] + 2
    own, left, right = patterns[here], patterns[below], patterns[below + 1]
    column, bit = bins[nodes.column[node]], np.uint32(1 << paths.slot[node])
    low, span, table, tables = nodes.low[node], nodes.span[node], nodes.table[node], nodes.tables
    for row in range(len(rows)):
        fails_right = bit * goes_left(column[rows[row]], low, span, table, tables)
        left[row] = own[row] | (bit ^ fails_right)
        right[row] = own[row] | fails_right


@kernel
def _sum_over_subsets(table: Floats) -> None:
    bit = 1
    while bit < len(table):
        for start in range(0, len(table), 2 * bit):
            for entry in range(start, start + bit):
                table[np.uint64(entry + bit)] += table[np.uint64(entry)]
        bit *= 2
