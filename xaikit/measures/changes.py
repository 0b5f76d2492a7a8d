"""Relative changes in predictions: their ranges, a move of all of them, and the cost of a cap.

A change is a signed fraction: 0.1 means 10% higher. If `is_ratio`, it is a fraction of the row's
own earlier prediction, and otherwise of one amount that all rows share.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from xaikit.aliases import Floats, Ints

LARGE_CHANGE = 0.1
_SIZES = (0.02, 0.05, LARGE_CHANGE, 0.2, 0.5)  # the ends of the ranges, on either side of zero
_EDGES = (-np.inf, *(-size for size in reversed(_SIZES)), *_SIZES, np.inf)
RANGES = len(_EDGES) - 1
_LARGEST_MOVE = 1e6


def beyond(change: Floats, size: float) -> Floats:
    """Return 1 for a rise of more than `size`, −1 for such a fall, and otherwise 0."""
    return np.asarray(np.sign(change) * (_size_of(change) > size))


def range_of(change: Floats) -> Ints:
    """Return the position of each change in `ranges`. A range includes its end further from 0."""
    steps = np.searchsorted(_SIZES, _size_of(change)) * np.sign(change).astype(np.intp)
    return np.asarray(steps + len(_SIZES))


def _size_of(change: Floats) -> Floats:
    return np.abs(change).round(10)  # so that a change of exactly 10% is not over 10%


def ranges() -> pd.MultiIndex:
    """Return the ends of the ranges in which changes are counted."""
    return pd.MultiIndex.from_arrays([_EDGES[:-1], _EDGES[1:]], names=["from", "to"])


def moved(change: Floats, by: float, is_ratio: bool) -> Floats:
    """Return the changes after every new prediction has been raised by the fraction `by`."""
    return change + by * (1 + change * is_ratio)


def offsetting(overall: float, is_ratio: bool) -> float:
    """Return the fraction by which `moved` cancels an overall change."""
    return -overall / (1 + overall * is_ratio)


def cost_of_cap(spread: pd.DataFrame, cap: float, floor: float, is_ratio: bool) -> pd.Series:
    """Return what it costs to limit rises to `cap` and falls to `floor`: see `Impact.capped`.

    `spread` has a line for each ``change``, with its number of ``rows`` and their ``premium``.
    """
    change, rows, premium = (spread[name].to_numpy() for name in ("change", "rows", "premium"))
    shares = premium / premium.sum()
    is_held = (beyond(change, cap) > 0) | (beyond(change, floor) < 0)
    uncapped = shares @ change

    def gain(by: float) -> float:
        return float(shares @ moved(change, by, is_ratio).clip(-floor, cap) - uncapped)

    cost, uplift = -gain(0) if is_held.any() else 0.0, 0.0
    if cost:
        far = 1.0 if cost > 0 else -1.0
        while gain(far) * cost < 0 and abs(far) < _LARGEST_MOVE:
            far *= 8
        uplift = brentq(gain, 0, far) if gain(far) * cost >= 0 else np.nan
    found = {
        "policies": rows[is_held].sum() / rows.sum(),
        "premium": shares[is_held].sum(),
        "cost": cost * premium.sum(),
        "cost_share": cost,
        "change": uncapped - cost,
        "uplift": uplift,
    }
    return pd.Series(found, name=cap)
