"""Reading scikit-learn's decision trees and forests."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, tree, utils

import xaikit as xk

_TREES = (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier)
_FORESTS = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)


def read_trees(model: Any, raw: Callable[[Any], Any]) -> xk.TreeModel:
    """Return a tree or a forest as trees that add up to its prediction or its probabilities."""
    if not isinstance(model, _TREES + _FORESTS):
        raise xk.NotApplicable(f"xaikit cannot read a {type(model).__name__} as trees")
    members = model.estimators_ if isinstance(model, _FORESTS) else [model]
    names = getattr(model, "feature_names_in_", None)
    return xk.TreeModel(
        trees=[_read_tree(member.tree_, 1 / len(members)) for member in members],
        encode=lambda rows: np.stack([xk.as_numbers(column) for _, column in rows.items()]).T,
        sources=range(model.n_features_in_),
        raw=lambda matrix: raw(matrix if names is None else pd.DataFrame(matrix, columns=names)),
        allows_missing=utils.get_tags(model).input_tags.allow_nan,
    )


def _read_tree(nodes: Any, factor: float) -> xk.Tree:
    return xk.Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        column=nodes.feature,
        threshold=xk.float32_thresholds(nodes.threshold),
        missing_left=nodes.missing_go_to_left.astype(np.bool_),
        value=factor * nodes.value[:, 0],
        cover=nodes.weighted_n_node_samples,
    )
