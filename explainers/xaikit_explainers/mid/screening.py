"""Choosing which pairs to fit, when there are too many to fit them all."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit_explainers.mid.design import cell_count

Pair = tuple[xk.Axis, xk.Axis]

_MOST_PAIRS = 50
_MOST_VISITS = 200_000_000  # pairs times rows
_FEWEST_ROWS = 10_000


def strongest_pairs(
    pairs: Sequence[Pair], X: pd.DataFrame, residuals: xk.Floats, weights: xk.Floats, room: int
) -> list[Pair]:
    """Rank the pairs by how well their cells explain residuals, and keep those with room.

    The rows are in random order, so the first stand for all where there are too many.
    """
    candidates = [pair for pair in pairs if cell_count(pair) <= room]
    most = max(_MOST_VISITS // max(len(candidates), 1), _FEWEST_ROWS)
    X, residuals, weights = X.iloc[:most], residuals[:most], weights[:most]
    nearest = {}
    for axis in {axis for pair in candidates for axis in pair}:
        first, heights = axis.basis(X[axis.feature])
        nearest[axis] = (first + heights.argmax(axis=0)).astype(np.uint32)
    noise = np.sum((weights * residuals) ** 2) / weights.sum()

    def gain(pair: Pair) -> float:
        one, other = pair
        mass, total = np.zeros((2, one.size, other.size))
        _tabulate(nearest[one], nearest[other], residuals, weights, mass, total)
        filled = mass > 0
        # Less what so many cells would explain of pure noise.
        return float((total[filled] ** 2 / mass[filled]).sum() - noise * filled.sum())

    gains = np.array(xk.in_parallel(gain, candidates))
    chosen: list[int] = []
    for position in np.argsort(-gains, kind="stable"):
        size = cell_count(candidates[position])
        if size <= room and len(chosen) < _MOST_PAIRS:
            chosen.append(position)
            room -= size
    return [candidates[position] for position in chosen]


@xk.kernel
def _tabulate(
    one: xk.Ints,
    other: xk.Ints,
    residuals: xk.Floats,
    weights: xk.Floats,
    mass: xk.Floats,
    total: xk.Floats,
) -> None:
    for row in range(len(one)):
        mass[one[row], other[row]] += weights[row]
        total[one[row], other[row]] += weights[row] * residuals[row]
