"""A leaf's Shapley values for any pattern, from sums over subsets of its failure table.

Let a row pass the slots P. The leaf's game is G[S], the share of background that fails only within
S, for each S in P, and 0 otherwise. A Shapley value weighs each G[S] by the size of S and by
whether S holds the feature, so a few weighted sums over subsets give every value by differences.
"""

import numpy as np

from xaikit.aliases import Floats, Ints
from xaikit.compiled import count_bits, kernel
from xaikit.engine.trees.cells import Cells
from xaikit.engine.trees.forest import Nodes
from xaikit.engine.trees.patterns import (
    ROWS_PER_PASS,
    Paths,
    failure_tables,
    level_of,
    pass_down,
    room_for_patterns,
    slot_features,
    sum_over_subsets,
)


@kernel
def add_by_tables(
    nodes: Nodes,
    paths: Paths,
    tree: int,
    cells: Cells,
    widest: int,
    value: Floats,
    bins: Ints,
    rows: Ints,
    local: Ints,
    parts: Floats,
) -> None:
    """Add a tree's leaves of at most `widest` slots to `parts`: (features, partners, rows)."""
    root, order = nodes.roots[tree], 1 + (parts.shape[1] > 1)
    shares, starts = failure_tables(nodes, paths, tree, cells, widest)
    sums = np.empty((order + 1, len(shares)))
    for node in range(root, nodes.roots[tree + 1]):
        start, stop = starts[node - root], starts[node - root + 1]
        for held in range(order + 1 if stop - start >= 1 << order else 0):
            weights = _weights(paths.width[node], order, held) * value[node]
            _weigh(shares[start:stop], weights, sums[held, start:stop])

    patterns = room_for_patterns(nodes, paths, tree, 1, min(len(rows), ROWS_PER_PASS))
    features = np.empty(widest + 1, np.uint32)
    for first in range(0, len(rows), ROWS_PER_PASS):
        batch = rows[first : first + ROWS_PER_PASS]
        for node in range(root, nodes.roots[tree + 1]):
            width, start = paths.width[node], starts[node - root]
            if width > widest:
                continue
            if nodes.right[node] >= 0:
                pass_down(nodes, paths, node, bins, batch, patterns)
                continue
            slot_features(nodes, paths, node, features)
            passed = patterns[level_of(nodes, paths, node), 0, : len(batch)]
            for row in range(len(batch)):
                passed[row] ^= (1 << width) - 1
            for slot in range(width):
                own = parts[local[features[slot]]]
                if order == 1:
                    _add_single(sums[0, start:], sums[1, start:], passed, slot, own[0, first:])
                for other in range(slot if order == 2 else 0):
                    _add_pair(sums, start, passed, slot, other, own[local[features[other]], first:])


@kernel
def _weights(width: int, order: int, held: int) -> Floats:
    """Weigh a set by its size, given that it holds so many of the `order` features in question."""
    weights = np.zeros(width + 1)
    others = width - order
    weight = 1 / (others + 1)
    for size in range(others + 1):
        weights[size + held] = weight
        weight *= (size + 1) / max(others - size, 1)
    return weights


@kernel
def _weigh(shares: Floats, weights: Floats, sums: Floats) -> None:
    for subset in range(len(shares)):
        sums[subset] = shares[subset] * weights[count_bits(np.uint64(subset))]
    sum_over_subsets(sums)


@kernel
def _add_single(without: Floats, within: Floats, passed: Ints, slot: int, totals: Floats) -> None:
    keep = np.uint32(~(1 << slot))
    for row in range(len(passed)):
        rest = np.uint32(passed[row] & keep)
        totals[row] += (within[passed[row]] - within[rest]) - without[rest]


@kernel
def _add_pair(
    sums: Floats, start: int, passed: Ints, slot: int, other: int, totals: Floats
) -> None:
    neither, one, both = sums[0, start:], sums[1, start:], sums[2, start:]
    keep, other_keep = np.uint32(~(1 << slot)), np.uint32(~(1 << other))
    for row in range(len(passed)):
        whole = passed[row]
        first, second = np.uint32(whole & keep), np.uint32(whole & other_keep)
        rest = np.uint32(first & second)
        totals[row] += (
            ((both[whole] - both[first]) - (both[second] - both[rest]))
            - ((one[first] - one[rest]) + (one[second] - one[rest]))
            + neither[rest]
        )
