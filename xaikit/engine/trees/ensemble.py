"""Trees whose leaves add up to η, and the exact averages that follow from that."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaikit.aliases import Bools, Floats, Ints
from xaikit.engine.trees.cells import Cells, merge_cells
from xaikit.engine.trees.coalitions import coalition_sums, tables_are_affordable
from xaikit.engine.trees.forest import Forest
from xaikit.engine.trees.patterns import Paths, trace_paths
from xaikit.engine.trees.sweep import add_along_paths, leaf_shares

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
    """

    def __init__(
        self, forest: Forest, value: Floats, encode: Callable[[pd.DataFrame], Ints], features: int
    ) -> None:
        self.roots = _read_only(forest.nodes.roots[:-1])
        self.parent = _read_only(forest.nodes.parent)
        self.feature = _read_only(forest.nodes.feature)
        self.value = _read_only(value)
        self.cover = _read_only(forest.cover)
        self._nodes = forest.nodes
        self._encode = encode
        self._every_feature = np.ones(features, np.bool_)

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


class LeafSums:
    """Exact v(S) over the whole background, without predicting a single mixed row."""

    def __init__(
        self,
        forest: Forest,
        value: Floats,
        features: int,
        background: Callable[[], tuple[Ints, Floats]],
    ) -> None:
        self._forest = forest
        self._value = value
        self._features = features
        self._background = background

    @cached_property
    def has_tables(self) -> bool:
        """Whether coalitions of any size are cheap, and not only those of a feature or two."""
        return tables_are_affordable(self._forest, self._paths, self._cells)

    def coalition_values(self, bins: Ints, masks: Bools) -> Floats:
        """Return v(S), of shape (rows, coalitions), for binned rows."""
        are_few = len(masks) <= self._features + 1 and masks.sum(axis=1).max() <= 2
        if are_few or not self.has_tables:
            return np.stack([self._by_sweeps(bins, mask) for mask in masks], axis=1)
        return coalition_sums(self._forest, self._paths, self._cells, self._value, bins, masks)

    @cached_property
    def _cells(self) -> Cells:
        return merge_cells(self._forest, *self._background())

    @cached_property
    def _paths(self) -> Paths:
        return trace_paths(self._forest, self._features)

    @cached_property
    def _tree_means(self) -> Floats:
        trees, every_feature = np.arange(self._forest.tree_count), np.ones(self._features, np.bool_)
        shares = leaf_shares(self._forest.nodes, trees, every_feature, self._cells)
        return self._forest.per_tree(self._value * shares)

    def _by_sweeps(self, bins: Ints, mask: Bools) -> Floats:
        nodes = self._forest.nodes
        depends = self._forest.per_tree(np.append(mask, False)[nodes.feature]) > 0
        trees = np.flatnonzero(depends)
        amounts = self._value * leaf_shares(nodes, trees, ~mask, self._cells)
        constant = 0.0 if depends.all() else self._tree_means[~depends].sum()
        sums: Floats = add_along_paths(nodes, trees, mask.copy(), amounts, bins)[0]
        return sums + constant
