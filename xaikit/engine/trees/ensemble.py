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
        self._route = route
        self._nodes = forest.nodes
        self._encode = encode
        self._every_feature = np.ones(features, np.bool_)

    def library_matrix(self, rows: pd.DataFrame) -> Floats:
        """Return the (rows, columns) matrix that the trees test, for rows that an explainer got."""
        return self._route.columns(rows)

    def passes(self, rows: pd.DataFrame) -> Bools:
        """Flag, for each row and node, whether the split just above would send the row there."""
        return _passes(self._nodes, self._encode(rows))

    def path_sums(self, rows: pd.DataFrame, amounts: Floats) -> Floats:
        """Total an amount per node along each row's paths, by the feature split on above the node.

        Parameters
        ----------
        rows : pandas.DataFrame
        amounts : numpy.ndarray
            One per node. Those of the roots are left out.

        Returns
        -------
        numpy.ndarray of shape (rows, features)
        """
        amounts = np.where(self.parent < 0, 0.0, amounts)
        trees, bins = np.arange(len(self.roots)), self._encode(rows)
        return add_along_paths(
            self._nodes, trees, self._every_feature, amounts, bins, by_feature=True
        ).T


@kernel
def _passes(nodes: Nodes, bins: Ints) -> Bools:
    flags = np.ones((bins.shape[1], len(nodes.right)), np.bool_)
    for row in range(len(flags)):
        for node in range(len(nodes.right)):
            if nodes.right[node] >= 0:
                low, span, table = nodes.low[node], nodes.span[node], nodes.table[node]
                left = goes_left(bins[nodes.column[node], row], low, span, table, nodes.tables)
                flags[row, node + 1], flags[row, nodes.right[node]] = left, not left
    return flags
