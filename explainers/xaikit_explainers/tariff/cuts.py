"""The finest axis of each feature: round cut points for numbers, and every level of a category."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Floats, Ints, Name, as_numbers, round_cuts

MOST_BINS = 64
_FINEST_POINTS, _BY_EFFECT = 2000, 40
_PER_DIGIT = 0.9  # a cut point's gain is multiplied by this for each significant digit


def finest_axis(
    problem: xk.Problem, name: Name, column: pd.Series, cuts: Sequence[Any] | None
) -> xk.Steps | xk.Categories:
    """Return the axis whose bins a tariff may merge. `cuts` are the user's own cut points."""
    feature = problem.schema[name]
    if feature.levels is not None:
        if cuts is not None:
            raise xk.InputError(f"{name!r} is categorical and has no cuts; drop it from cuts.")
        return xk.Categories.of(feature, column)
    is_time = feature.dtype.kind in "mM"
    if cuts is None:
        points = as_numbers(problem.grid(name, _FINEST_POINTS)["value"].dropna())
        found = round_cuts(points, feature.dtype)
    else:
        try:
            found = np.unique(
                as_numbers(pd.Series(cuts, dtype=feature.dtype if is_time else float))
            )
        except (TypeError, ValueError):
            found = np.array([np.nan])
        if not len(found) or not np.isfinite(found).all() or len(found) >= MOST_BINS:
            raise xk.InputError(
                f"The cuts of {name!r} are {cuts!r}; give from 1 to {MOST_BINS - 1} values of it."
            )
    return xk.Steps(feature=name, breaks=np.array(found, np.float64), has_missing=column.hasnans)


def thinned(
    axis: xk.Steps | xk.Categories, effect: Floats, weights: Floats
) -> tuple[xk.Steps | xk.Categories, Ints]:
    """Cut a numeric axis to `MOST_BINS` bins. Return it, and each old coefficient's new position.

    A regression tree on the main `effect` chooses most cut points, and prefers those with few
    digits. So they are round where the effect is smooth, and exact where it jumps. The others
    divide the `weights` evenly, for pairs in which a feature matters more than it does alone.
    """
    count = axis.ordered_size
    if count <= MOST_BINS or isinstance(axis, xk.Categories):
        return axis, np.arange(axis.size)
    digits = [len(f"{abs(cut):.14e}".partition("e")[0].rstrip("0")) for cut in axis.breaks]
    preference = _PER_DIGIT ** np.array(digits)
    mass, sums = (np.append(0, np.cumsum(x[:count])) for x in (weights, weights * effect))
    places, ends = np.arange(1, count), np.array([0, count])
    for number in range(MOST_BINS - 1):
        after = np.searchsorted(ends, places, "right")
        low, high = ends[after - 1], ends[after]
        left, right = mass[places] - mass[low], mass[high] - mass[places]
        total = sums[high] - sums[low]
        with np.errstate(all="ignore"):
            size = left * right / (left + right)
            gains = (sums[places] - sums[low] - total * left / (left + right)) ** 2 / size
        gains = np.where(size > 0, gains if number < _BY_EFFECT else size, 0) * preference
        ends = np.union1d(ends, places[gains.argmax()])
    kept = ends[1:-1]
    positions = np.append(np.searchsorted(kept, np.arange(count), "right"), len(kept) + 1)
    return replace(axis, breaks=axis.breaks[kept - 1]), positions[: axis.size]
