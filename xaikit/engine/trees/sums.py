"""The exact averages over the background that follow from leaves that add up to η."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from xaikit.aliases import Bools, Floats, Ints
from xaikit.engine.trees.cells import Cells, merge_cells
from xaikit.engine.trees.coalitions import coalition_sums, tables_are_affordable
from xaikit.engine.trees.forest import Forest
from xaikit.engine.trees.patterns import Paths, trace_paths
from xaikit.engine.trees.shapley import shapley_sums
from xaikit.engine.trees.sweep import add_along_paths, leaf_shares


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
        # A feature is often asked about twice running: on its grid, and at the explained rows.
        self._last_weighed: dict[tuple[bool, ...], tuple[Ints, Floats, float]] = {}

    @cached_property
    def has_tables(self) -> bool:
        """Whether coalitions of any size are cheap, and not only those of a feature or two."""
        return tables_are_affordable(self._forest, self._paths, self._cells)

    @property
    def base(self) -> float:
        """v(∅)."""
        return float(self._tree_means.sum())

    @cached_property
    def shapley_cost(self) -> int:
        """About how many predictions take as long as one row's exact Shapley values."""
        if self.has_tables:
            return 1
        leaves = self._forest.per_tree(self._forest.is_leaf)
        pairs = leaves @ (self._cells.stop - self._cells.start)
        # Roughly: a step down a tree costs about as much as three pairs of patterns.
        return int(pairs / (3 * np.log2(leaves + 1).sum()))

    def coalition_values(self, bins: Ints, masks: Bools) -> Floats:
        """Return v(S), of shape (rows, coalitions), for binned rows."""
        are_few = len(masks) <= self._features + 1 and masks.sum(axis=1).max() <= 2
        if are_few or not self.has_tables:
            return np.stack([self._by_sweeps(bins, mask) for mask in masks], axis=1)
        return coalition_sums(self._forest, self._paths, self._cells, self._value, bins, masks)

    def shapley(self, bins: Ints) -> Floats:
        """Return Shapley values, of shape (rows, features)."""
        return self._shapley_sums(bins, 1)[:, :, 0]

    def interactions(self, bins: Ints) -> Floats:
        """Return each pair's interaction index, of shape (rows, features, features)."""
        halves = self._shapley_sums(bins, self._features)
        # A tree with a single feature leaves its Shapley values on the diagonal.
        return (halves + halves.swapaxes(1, 2)) * (1 - np.eye(self._features))

    def _shapley_sums(self, bins: Ints, partners: int) -> Floats:
        totals = np.zeros((bins.shape[1], self._features, partners))
        shapley_sums(self._forest, self._paths, self._cells, self._value, bins, totals)
        return totals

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
        members = tuple(mask.tolist())
        trees, amounts, constant = weighed = self._last_weighed.get(members) or self._weigh_leaves(
            members
        )
        self._last_weighed = {members: weighed}
        sums: Floats = add_along_paths(self._forest.nodes, trees, mask.copy(), amounts, bins)[0]
        return sums + constant

    def _weigh_leaves(self, members: tuple[bool, ...]) -> tuple[Ints, Floats, float]:
        """Return the trees that split on a coalition, what their leaves add, and the rest."""
        nodes, mask = self._forest.nodes, np.array(members)
        depends = self._forest.per_tree(np.append(mask, False)[nodes.feature]) > 0
        trees = np.flatnonzero(depends)
        amounts = self._value * leaf_shares(nodes, trees, ~mask, self._cells)
        return trees, amounts, 0.0 if depends.all() else self._tree_means[~depends].sum()
