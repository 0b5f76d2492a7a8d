"""Trees whose leaves add up to η, as explainers see them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaikit.aliases import Bools, Floats, Ints
from xaikit.compiled import kernel
from xaikit.engine.trees.forest import Nodes, goes_left
from xaikit.engine.trees.route import TreeRoute
from xaikit.engine.trees.sweep import add_along_paths

Array = TypeVar("Array", bound=NDArray[Any])


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


class Trees:
    """The model as trees whose leaves add up to η: what ``engine.trees`` holds.

    The nodes of all trees are numbered together, each after its parent.

    Attributes
    ----------
    roots : numpy.ndarray
        The root of each tree.
    parent : numpy.ndarray
        -1 at a root.
    feature : numpy.ndarray
        The position in ``problem.features`` of the feature that a node splits on; -1 at a leaf.
    value, cover : numpy.ndarray
        What a leaf adds to η, and how much training data reached it; 0 at inner nodes. A forest's
        values are already divided by its number of trees.
    column : numpy.ndarray
        The column of `library_matrix` that a node tests; -1 at a leaf.
    feature_of_column : numpy.ndarray
    members : sequence of (int, float)
        For a mean of several models: how many of the trees, in turn, are each one's, and its share.
    depth : numpy.ndarray
    estimator : object or None
        The library's own model that takes that matrix, such as the last step of a Pipeline.
    """

    def __init__(
        self, route: TreeRoute, value: Floats, encode: Callable[[pd.DataFrame], Ints], features: int
    ) -> None:
        forest = route.forest
        self.roots = _read_only(forest.nodes.roots[:-1])
        self.parent = _read_only(forest.nodes.parent)
        self.feature = _read_only(forest.nodes.feature)
        self.value = _read_only(value)
        self.cover = _read_only(forest.cover)
        self.column = np.append(forest.binning.columns, -1)[forest.nodes.column]
        self.feature_of_column = _read_only(route.feature_of_column)
        self.estimator = route.model.estimator
        self.members = route.model.members
        self.depth = _read_only(forest.depth)
        self._route = route
        self._nodes = forest.nodes
        self._encode = encode
        self._every_feature = np.ones(features, np.bool_)

    def library_matrix(self, rows: pd.DataFrame) -> Floats:
        """Return the (rows, columns) matrix that the trees test, for rows that an explainer got."""
        return self._route.columns(rows)

    def passes(self, rows: Any, nodes: Ints | None = None) -> Bools:
        """Flag, for each row and node, whether the split just above would send the row there."""
        chosen = np.arange(len(self.parent)) if nodes is None else nodes.astype(np.int64)
        return _passes(self._nodes, chosen, self._encode(rows))

    def path_sums(self, rows: Any, amounts: Floats, trees: slice = slice(None)) -> Floats:
        """Total an amount per node along each row's paths, by the feature split on above the node.

        Parameters
        ----------
        rows : table
        amounts : numpy.ndarray
            One per node. Those of the roots must be 0.
        trees : slice
            The trees to follow.

        Returns
        -------
        numpy.ndarray of shape (rows, features)
        """
        chosen, bins = np.arange(len(self.roots))[trees], self._encode(rows)
        return add_along_paths(
            self._nodes, chosen, self._every_feature, amounts, bins, by_feature=True
        ).T


@kernel
def _passes(nodes: Nodes, chosen: Ints, bins: Ints) -> Bools:
    flags = np.ones((bins.shape[1], len(chosen)), np.bool_)
    for place in range(len(chosen)):
        split = nodes.parent[chosen[place]]
        if split >= 0:
            low, span, table = nodes.low[split], nodes.span[split], nodes.table[split]
            for row in range(len(flags)):
                left = goes_left(bins[nodes.column[split], row], low, span, table, nodes.tables)
                flags[row, place] = left == (chosen[place] == split + 1)
    return flags
