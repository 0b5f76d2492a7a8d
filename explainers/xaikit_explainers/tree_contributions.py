"""Feature contributions along the paths of a tree ensemble."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Floats, Ints, kernel
from xaikit_explainers.common import as_attributions


@dataclass(frozen=True)
class TreeContributions:
    """Tree feature contributions: the changes in node mean along a row's decision paths.

    At each split, the change from the parent's mean to the child's is credited to the feature that
    is split on. A node's mean is the mean of its leaves, weighted by how much training data reached
    each. The base value therefore comes from the training data, not from the background. For a list
    or bagged ensemble of models, ``attributions.spread`` is the standard deviation over its
    members.

    Parameters
    ----------
    name : str
        The name of this explainer in results and comparisons.

    References
    ----------
    Palczewska, A., Palczewski, J., Marchese Robinson, R. and Neagu, D. (2013). Interpreting random
    forest classification models using a feature contribution method. arXiv:1312.1121.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from xaikit_explainers import TreeContributions
    >>> data = pd.DataFrame({"age": [20, 30, 40, 50], "power": [1, 3, 3, 1]})
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit(data, [1.0, 1.0, 5.0, 5.0])
    >>> result = xk.explain(xk.Problem(tree, data), TreeContributions(), rows=data.head(1))
    >>> result.attributions.values
       age  power
    0 -2.0    0.0
    """

    name: str = "tree_contributions"
    estimator: ClassVar[str] = "decision paths"
    first_choice: ClassVar[bool] = True
    asks_model: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    is_linear: ClassVar[bool] = True

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Return attributions: the changes in node mean along each row's paths, by feature."""
        trees = problem.engine.trees
        if trees is None:
            raise xk.NotApplicable(_why_no_trees(problem))
        means = trees.value.copy()
        _average_upwards(trees.parent, trees.cover.copy(), means)
        changes = np.where(trees.parent < 0, 0.0, means - means[trees.parent])
        sample, base = problem.rows(rows), means[trees.roots].sum()
        values, squares, first = np.zeros(rows.shape), np.zeros(rows.shape), 0
        for count, share in trees.members or [(len(trees.roots), 1.0)]:
            own = trees.path_sums(sample, changes, slice(first, first + count))
            values, squares, first = values + own, squares + own**2 / (share or 1), first + count
        spread = np.sqrt(np.maximum(squares - values**2, 0)) if trees.members else None
        attributions = as_attributions(
            rows, values, base, reference="the trees' training counts", additive=True, spread=spread
        )
        return xk.Explanation(attributions=attributions)


def _why_no_trees(problem: xk.Problem) -> str:
    if problem.engine.route == "tree":
        own = problem.scale.model_link.name
        return f"the trees add up on the {own} link, not on {problem.link.name}"
    if problem.engine.route == "composite" and problem.engine.is_exact:
        return "some of the model's parts are not trees"
    if problem.engine.route == "stored":
        return "the model is known only by its predictions"
    return problem.engine.route_reason or "the model is not made of trees"


@kernel
def _average_upwards(parent: Ints, cover: Floats, means: Floats) -> None:
    """Set each inner node's mean to the mean of its children, weighted by their training data.

    Under a node that no training data reached, the children count equally.
    """
    children = np.zeros(len(parent), np.uint8)
    for node in range(len(parent) - 1, -1, -1):
        above = parent[node]
        if above >= 0:
            cover[above] += cover[node]
            children[above] += 1
            share = cover[node] / cover[above] if cover[above] > 0 else 1 / children[above]
            means[above] += share * (means[node] - means[above])
