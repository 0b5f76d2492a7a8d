"""MID's terms: each feature's axis, and where each term's coefficients lie in one long vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

import xaikit as xk


def make_axes(
    feature: xk.Feature, column: pd.Series, knot_counts: Sequence[int], basis: str
) -> list[xk.Axis]:
    """Return a feature's axis for each number of knots. A category has one axis for them all."""
    name, has_missing = feature.name, bool(column.isna().any())
    if feature.levels is not None:
        return [xk.Categories.of(feature, column)] * len(knot_counts)
    values = xk.as_numbers(column)
    values = np.sort(values[np.isfinite(values)])
    axes: list[xk.Axis] = []
    for count in knot_counts:
        if basis == "linear":
            points = _quantiles(values, np.arange(count), count - 1)
        else:
            points = _quantiles(values, 2 * np.arange(count) + 1, 2 * count)
        if basis == "linear" and len(points) > 1:
            axes.append(xk.Linear(feature=name, has_missing=has_missing, knots=points))
        else:
            breaks = (points[:-1] + points[1:]) / 2
            axes.append(xk.Steps(feature=name, has_missing=has_missing, breaks=breaks))
    return axes


def _quantiles(ordered: xk.Floats, numerators: xk.Ints, denominator: int) -> xk.Floats:
    """Return the distinct ⌈qn⌉-th smallest values. Integer arithmetic keeps ⌈qn⌉ exact."""
    if len(ordered) == 0:
        return ordered
    ranks = -(-numerators * len(ordered) // denominator)
    return np.unique(ordered[np.maximum(ranks, 1) - 1])


def cell_count(axes: Sequence[xk.Axis]) -> int:
    """Return the number of coefficients in a term with these axes."""
    return math.prod(axis.size for axis in axes)


@dataclass(frozen=True)
class Design:
    """The terms to fit, each a tuple of one or two axes."""

    terms: Sequence[tuple[xk.Axis, ...]]

    @cached_property
    def starts(self) -> xk.Ints:
        """Where each term's coefficients begin, and then their total number."""
        return np.cumsum([0] + [cell_count(axes) for axes in self.terms])

    @property
    def size(self) -> int:
        """The total number of coefficients."""
        return int(self.starts[-1])

    @property
    def spans(self) -> list[slice]:
        """Each term's range of the coefficients."""
        return [slice(*bounds) for bounds in zip(self.starts[:-1], self.starts[1:], strict=True)]
