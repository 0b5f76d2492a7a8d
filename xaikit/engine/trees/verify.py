"""Checking trees against the library's own predictions before they are trusted."""

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.compiled import kernel
from xaikit.engine.routes import require_match
from xaikit.engine.trees.forest import Forest, Nodes, goes_left
from xaikit.engine.trees.route import TreeRoute

_SPLITS_PROBED = 300


def verify(route: TreeRoute, rows: pd.DataFrame, expected: Floats) -> None:
    """Raise `NotApplicable` unless the trees give the model's scores, here and at thresholds."""
    model, forest = route.model, route.forest

    def compare(bins: Ints, expected: Floats, where: str) -> None:
        size = max(np.abs(expected).max(), np.abs(forest.value).max())
        gaps = (route.raw(bins) - expected)[:, route.needed]
        require_match(gaps, model.tolerance * size, "trees", where)

    matrix = np.asarray(route.columns(rows), np.float64)
    bins = forest.binning.apply(matrix)
    compare(bins, expected, "on the data")
    probes = _at_splits(forest, matrix, bins, model.allows_missing)
    if len(probes) and model.raw is not None:
        expected = np.asarray(model.raw(probes), np.float64).reshape(len(probes), -1)
        compare(forest.binning.apply(probes), expected, "at their thresholds")


def _at_splits(forest: Forest, matrix: Floats, bins: Ints, allows_missing: bool) -> Floats:
    """Move rows onto a split that they reach, to either side of it, and to missing."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(matrix), size=_SPLITS_PROBED)
    trees = rng.integers(forest.tree_count, size=_SPLITS_PROBED)
    splits = _splits_reached(forest.nodes, bins, rows, trees, rng.random(_SPLITS_PROBED))
    rows, splits = rows[splits >= 0], splits[splits >= 0]
    columns = forest.binning.columns[forest.nodes.column[splits]]

    threshold = forest.threshold[splits]
    is_number = np.abs(threshold) < np.finfo(np.float32).max
    places = [np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf)]
    places = [np.where(is_number, place, matrix[rows, columns]) for place in places]
    if allows_missing:
        places.append(np.full(len(rows), np.nan))
    probes = np.tile(matrix[rows], (len(places), 1))
    probes[np.arange(len(probes)), np.tile(columns, len(places))] = np.concatenate(places)
    return probes


@kernel
def _splits_reached(nodes: Nodes, bins: Ints, rows: Ints, trees: Ints, how_far: Floats) -> Ints:
    """Pick the split so far back along each row's path through a tree; -1 if it has none."""
    splits = np.empty(len(rows), np.int64)
    for probe in range(len(rows)):
        node, depth = nodes.roots[trees[probe]], 0
        while nodes.right[node] >= 0:
            row_bin = bins[nodes.column[node], rows[probe]]
            low, span, table = nodes.low[node], nodes.span[node], nodes.table[node]
            left = goes_left(row_bin, low, span, table, nodes.tables)
            node, depth = node + 1 if left else nodes.right[node], depth + 1
        for _ in range(1 + int(how_far[probe] * depth)):
            node = nodes.parent[node]
        splits[probe] = node
    return splits
