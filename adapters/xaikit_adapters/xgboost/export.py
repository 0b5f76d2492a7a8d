"""Reading XGBoost's JSON export."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import xaikit as xk


@dataclass(frozen=True)
class Export:
    """The ``learner`` of a booster's JSON."""

    learner: dict[str, Any]

    @property
    def is_linear(self) -> bool:
        """Whether it has coefficients in place of trees."""
        return bool(self.learner["gradient_booster"]["name"] == "gblinear")

    @property
    def model(self) -> dict[str, Any]:
        """The part that holds the trees or the coefficients."""
        booster = self.learner["gradient_booster"]
        return dict(booster.get("gbtree", booster)["model"])

    @property
    def objective_name(self) -> str:
        """Such as ``count:poisson``."""
        return str(self.learner["objective"]["name"])

    @property
    def score_count(self) -> int:
        """The number of margins per row."""
        sizes = self.learner["learner_model_param"]
        if int(sizes.get("num_target", 1)) > 1:
            raise xk.InputError(
                "This XGBoost model predicts several targets; pass a function that returns one."
            )
        return max(int(sizes["num_class"]), 1)

    def objective(self) -> tuple[str, str | None, int]:
        """Return the link, the loss and the number of classes."""
        settings = self.learner["objective"]
        power = settings.get("tweedie_regression_param", {}).get("tweedie_variance_power")
        level = settings.get("quantile_loss_param", {}).get("quantile_alpha", "").strip("[]()")
        known: dict[str, tuple[str, str | None, int]] = {
            "reg:squarederror": ("identity", "squared_error", 0),
            "reg:absoluteerror": ("identity", "absolute_error", 0),
            "reg:quantileerror": ("identity", f"quantile:{level}", 0),
            "count:poisson": ("log", "poisson", 0),
            "reg:gamma": ("log", "gamma", 0),
            "reg:tweedie": ("log", f"tweedie:{power}", 0),
            "survival:cox": ("log", None, 0),
            "survival:aft": ("log", None, 0),
            "reg:logistic": ("logit", "log_loss", 0),
            "binary:logistic": ("logit", "log_loss", 2),
            "binary:logitraw": ("logit", "log_loss", 2),
            "binary:hinge": ("identity", "auc", 2),
            "multi:softprob": ("softmax", "log_loss", self.score_count),
            "multi:softmax": ("softmax", "log_loss", self.score_count),
        }
        classes = self.score_count if self.score_count > 1 else 0
        return known.get(self.objective_name, ("identity", None, classes))

    def slopes(self) -> xk.Floats:
        """Return a linear booster's coefficients, of shape (scores, columns)."""
        return _as_stored(self.model["weights"]).reshape(-1, self.score_count)[:-1].T

    def trees(self) -> list[xk.Tree]:
        """Return the trees, each scaled by its weight if the booster is dart."""
        model, booster = self.model, self.learner["gradient_booster"]
        weights = (
            booster.get("weight_drop") or model.get("weight_drop") or [1] * len(model["trees"])
        )
        parts = zip(model["trees"], model["tree_info"], _as_stored(weights), strict=True)
        return [_read_tree(tree, self.score_count, score, weight) for tree, score, weight in parts]


def _as_stored(numbers: Any) -> xk.Floats:
    """Undo the export's shortening of float32 numbers."""
    return np.array(numbers, np.float32).astype(np.float64)


def _read_tree(tree: dict[str, Any], scores: int, score: int, weight: float) -> xk.Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], np.float32)
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        value = _as_stored(tree["leaf_weights"]).reshape(-1, scores)[np.where(left < 0, right, 0)]
    else:
        value = conditions[:, None] * np.eye(scores)[score]
    # XGBoost sends the listed codes right, so the children of those splits change places.
    listed = np.array(tree["categories"], np.int64)
    ranges = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = [listed[start : start + size] for start, size in ranges]
    is_swapped = np.isin(np.arange(len(left)), tree["categories_nodes"]) & (left >= 0)
    below = np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64)
    return xk.Tree(
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        column=np.array(tree["split_indices"]),
        threshold=xk.float32_thresholds(below),
        missing_left=np.array(tree["default_left"], np.bool_) ^ is_swapped,
        value=weight * value,
        cover=_as_stored(tree.get("sum_hessian") or np.ones(len(left))),
        categories={
            node: codes
            for node, codes in zip(tree["categories_nodes"], sets, strict=True)
            if left[node] >= 0
        },
    )
