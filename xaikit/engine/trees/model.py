"""Trees as an adapter hands them over."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Tree:
    """One binary tree, as arrays with an entry per node. Node 0 is the root.

    Parameters
    ----------
    left, right : numpy.ndarray
        The children; -1 at a leaf.
    column : numpy.ndarray
        The column of `TreeModel.encode` that a node tests.
    threshold : numpy.ndarray
        A row goes left if its value, in float64, is at most this.
    missing_left : numpy.ndarray
        Whether NaN goes left.
    value : numpy.ndarray of shape (nodes, scores)
        What a leaf adds to each raw score. Inner nodes' values are not read.
    cover : numpy.ndarray
        How much training data reached a leaf. Inner nodes' covers are not read.
    categories : mapping
        For each categorical split, the codes that go left. Its threshold is not read.
    """

    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    missing_left: Bools
    value: Floats
    cover: Floats
    categories: Mapping[int, Ints] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TreeModel:
    """A model whose raw scores are the sum of its trees.

    Parameters
    ----------
    trees : sequence of Tree
    encode : callable
        From a DataFrame of the model's features to the (rows, columns) matrix that the trees test.
    sources : sequence of int
        For each column, the position of the one feature on which it depends.
    raw : callable
        The library's own raw scores for such a matrix. The trees are checked against it.
    allows_missing : bool
        Whether the library accepts NaN in that matrix.
    missing_within : mapping
        Columns in which any value at most this far from zero counts as missing.
    """

    trees: Sequence[Tree]
    encode: Callable[[pd.DataFrame], Floats]
    sources: Sequence[int]
    raw: Callable[[Floats], Any]
    allows_missing: bool = True
    missing_within: Mapping[int, float] = field(default_factory=dict)


def float32_thresholds(thresholds: Floats) -> Floats:
    """Move thresholds so that ``x <= moved`` holds exactly when ``float32(x) <= threshold``."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        midpoint = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        rounds_down = midpoint.astype(np.float32) == below
    return np.where(rounds_down, midpoint, np.nextafter(midpoint, -np.inf))
