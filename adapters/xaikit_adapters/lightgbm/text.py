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
        # Each field is parsed for all the trees at once, which is most of the speed.
        fields = [_fields(block) for block in self.blocks]
        if any(tree.get("is_linear", "0") != "0" for tree in fields):
            raise xk.NotApplicable("its trees have linear leaves")

        def numbers(key: str, dtype: type = np.int64) -> NDArray[Any]:
            text = " ".join(tree[key] for tree in fields if tree.get(key))
            return np.fromstring(text, dtype, sep=" ")

        leaves = numbers("num_leaves")
        starts = np.cumsum(np.append(0, 2 * leaves - 1))
        tree_of = np.repeat(np.arange(len(leaves)), 2 * leaves - 1)
        # A tree's splits come first, and its leaf k, written as ~k, comes k places after them.
        is_split = np.arange(starts[-1]) - starts[tree_of] < leaves[tree_of] - 1

        def per_node(at_splits: Any, at_leaves: Any, dtype: type = np.float64) -> NDArray[Any]:
            values: NDArray[Any] = np.empty(len(is_split), dtype)
            values[is_split], values[~is_split] = at_splits, at_leaves
            return values

        def children(key: str) -> xk.Ints:
            child = numbers(key)
            return per_node(
                np.where(child < 0, leaves[tree_of[is_split]] - 1 + ~child, child), -1, int
            )

        column = per_node(numbers("split_feature"), -1, int)
        kind = per_node(numbers("decision_type"), 0, int)
        threshold = per_node(numbers("threshold", float), 0)
        is_categorical, missing_type = (kind & _CATEGORICAL) > 0, kind >> 2
        by_default = np.where(
            missing_type == _MISSING_IS_NOTHING, threshold >= 0, kind & _DEFAULT_LEFT
        )
        scores = factor * np.eye(self.score_count)[tree_of % self.score_count]
        counts = " ".join(tree["leaf_count"] or "1" for tree in fields)
        # Keep everything that counts as zero on zero's side of the split.
        beside_zero = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
        arrays = {
            "left": children("left_child"),
            "right": children("right_child"),
            "column": column,
            "threshold": np.where(np.abs(threshold) <= ZERO, beside_zero, threshold),
            "missing_left": ~is_categorical & (by_default > 0),
            "value": per_node(0, numbers("leaf_value", float))[:, None] * scores,
            "cover": per_node(0, np.fromstring(counts, int, sep=" ")),
        }
        trees = [
            xk.Tree(
                **{name: values[span] for name, values in arrays.items()},
                categories=_code_sets(tree, is_categorical[span], threshold[span]),
            )
            for tree, span in zip(fields, map(slice, starts[:-1], starts[1:]), strict=True)
        ]
        zero_is_missing = column[~is_categorical & (missing_type == _MISSING_IS_ZERO)]
        return trees, dict.fromkeys(zero_is_missing.tolist(), ZERO)


def _code_sets(
    fields: dict[str, str], is_categorical: xk.Bools, threshold: xk.Floats
) -> dict[int, xk.Ints]:
    """Return the codes that each categorical split sends left: its threshold names a bit set."""
    if fields["num_cat"] == "0":
        return {}
    bounds = [32 * int(word) for word in fields["cat_boundaries"].split()]
    words = np.array(fields["cat_threshold"].split(), "<u4")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    nodes = is_categorical.nonzero()[0].tolist()
    numbers = threshold[nodes].astype(int).tolist()
    return {
        node: bits[bounds[number] : bounds[number + 1]].nonzero()[0]
        for node, number in zip(nodes, numbers, strict=True)
    }
