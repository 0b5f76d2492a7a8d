"""Reading LightGBM's text format, which is many times faster to get and parse than its JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import xaikit as xk

# LightGBM takes anything this near zero for zero.
ZERO = float(np.float32(1e-35))
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_MISSING_IS_NOTHING, _MISSING_IS_ZERO = 0, 1


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.splitlines())


@dataclass(frozen=True)
class ModelText:
    """A booster's header and the text of the trees that it predicts with."""

    header: dict[str, str]
    blocks: list[str]
    parameters: dict[str, str]

    @classmethod
    def of(cls, text: str) -> "ModelText":
        """Split up what ``Booster.model_to_string`` returns."""
        trees, _, rest = text.partition("\nend of trees")
        header, *blocks = trees.split("\nTree=")
        lines = rest.partition("\nparameters:")[2].splitlines()
        parameters = dict(line[1:-1].partition(": ")[::2] for line in lines if line[:1] == "[")
        return cls(_fields(header), blocks, parameters)

    @property
    def score_count(self) -> int:
        """The number of raw scores; the trees take turns among them."""
        return int(self.header["num_tree_per_iteration"])

    @property
    def rounds_averaged(self) -> int:
        """What the sum of the trees is divided by: 1, except in a random forest."""
        return len(self.blocks) // self.score_count if "average_output" in self.header else 1

    @property
    def categorical_columns(self) -> list[int]:
        """The columns binned as categories. A numeric one is described as ``[low:high]``."""
        infos = self.header["feature_infos"].split()
        return [column for column, info in enumerate(infos) if info[0] != "[" and info != "none"]

    def trees(self, factor: float) -> tuple[list[xk.Tree], dict[int, float]]:
        """Return the trees, their leaves scaled by `factor`, and the columns where 0 is missing."""
        trees = []
        missing_within: dict[int, float] = {}
        for number, block in enumerate(self.blocks):
            leaf_value = factor * np.eye(self.score_count)[number % self.score_count]
            tree, zero_columns = _read_tree(_fields(block), leaf_value)
            trees.append(tree)
            missing_within |= dict.fromkeys(zero_columns.tolist(), ZERO)
        return trees, missing_within


def _read_tree(fields: dict[str, str], leaf_value: xk.Floats) -> tuple[xk.Tree, xk.Ints]:
    if fields.get("is_linear", "0") != "0":
        raise xk.NotApplicable("its trees have linear leaves")
    leaves = int(fields["num_leaves"])
    splits = leaves - 1

    def numbers(key: str, dtype: type = np.int64) -> NDArray[Any]:
        return np.fromstring(fields.get(key, ""), dtype, sep=" ")

    def per_node(at_splits: Any, at_leaves: Any, dtype: type = np.float64) -> NDArray[Any]:
        values: NDArray[Any] = np.empty(splits + leaves, dtype)
        values[:splits], values[splits:] = at_splits, at_leaves
        return values

    def children(key: str) -> xk.Ints:
        child = numbers(key)  # leaf k is written as ~k
        return per_node(np.where(child < 0, splits + ~child, child), -1, np.int64)

    column, kind = numbers("split_feature"), numbers("decision_type")
    threshold = numbers("threshold", np.float64)
    is_categorical, missing_type = (kind & _CATEGORICAL) > 0, kind >> 2
    missing_left = ~is_categorical & np.where(
        missing_type == _MISSING_IS_NOTHING, threshold >= 0, kind & _DEFAULT_LEFT
    ).astype(np.bool_)
    categories = {}
    if is_categorical.any():
        bounds = (32 * numbers("cat_boundaries")).tolist()
        words = numbers("cat_threshold").astype("<u4")
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        for node in np.flatnonzero(is_categorical).tolist():
            number = int(threshold[node])
            categories[node] = bits[bounds[number] : bounds[number + 1]].nonzero()[0]
    # Keep everything that counts as zero on zero's side of the split.
    beside_zero = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
    threshold = np.where(np.abs(threshold) <= ZERO, beside_zero, threshold)
    tree = xk.Tree(
        left=children("left_child"),
        right=children("right_child"),
        column=per_node(column, -1, np.int64),
        threshold=per_node(threshold, 0),
        missing_left=per_node(missing_left, False, np.bool_),
        value=per_node(0, numbers("leaf_value", np.float64))[:, None] * leaf_value,
        cover=per_node(0, numbers("leaf_count") if splits else 1),
        categories=categories,
    )
    return tree, column[~is_categorical & (missing_type == _MISSING_IS_ZERO)]
