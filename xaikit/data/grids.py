"""The points at which a feature's effect is shown, and the weight behind each."""

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.compiled import kernel
from xaikit.data.features import Feature
from xaikit.errors import InputError

GRID_SIZE = 100


def feature_grid(
    feature: Feature, column: pd.Series, weights: Floats, points: int | pd.Series
) -> pd.DataFrame:
    """Return a table of ``value`` and ``weight`` at the given points, or at so many chosen ones.

    A chosen point is a value that occurs, so it is valid in the column's dtype, and missing is a
    last point of its own. A number between two points shares its weight between them linearly, so
    a grid that spans the feature keeps its total weight and its mean.
    """
    encoded = feature.encode(column)
    missing = np.isnan(encoded)
    values, mass = _distinct(encoded, weights)
    if isinstance(points, pd.Series):
        feature = feature.covering(points)
        given = feature.encode(points)
        kept, has_missing = np.unique(given[~np.isnan(given)]), np.isnan(given).any()
    else:
        has_missing = missing.any()
        finite = slice(np.searchsorted(values, -np.inf, "right"), np.searchsorted(values, np.inf))
        is_labelled = feature.levels is not None
        kept = values if is_labelled else _spread(values[finite], mass[finite], points)
    if feature.levels is None and len(kept):
        mass = _share_out(values, mass, kept)
    else:
        mass = np.asarray(pd.Series(mass, values).reindex(kept, fill_value=0.0), np.float64)
    if has_missing:
        kept, mass = np.append(kept, np.nan), np.append(mass, weights[missing].sum())
    if not mass.any():
        raise InputError(f"No value in the grid of {feature.name!r} occurs in the background.")
    return pd.DataFrame({"value": feature.decode(kept), "weight": mass}, copy=False)


def _distinct(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the distinct values but NaN, in order, with their weights, by the quickest way."""
    if weights.min() == weights.max():
        return _sum_runs(np.sort(values), weights.copy())
    if len(np.unique(values[:2000])) < 1500:  # hashing beats sorting only if values repeat
        codes, values = pd.factorize(values, use_na_sentinel=False)
        weights = np.bincount(codes, weights).astype(np.float64)
    order = np.argsort(np.where(np.isnan(values), np.inf, values))  # NaN would slow the sort
    return _sum_runs(values[order], weights[order])


@kernel
def _sum_runs(ordered: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Merge equal neighbours, in place, and pass over NaN."""
    count = 0
    for row in range(len(ordered)):
        if count and ordered[row] == ordered[count - 1]:
            weights[count - 1] += weights[row]
        elif not np.isnan(ordered[row]):
            ordered[count], weights[count] = ordered[row], weights[row]
            count += 1
    return ordered[:count], weights[:count]


def _spread(points: Floats, mass: Floats, size: int) -> Floats:
    """Pick half by weighted quantile, for the bulk, and half evenly in range, for the tails."""
    if len(points) <= size:
        return points
    even = np.linspace(points[0], points[-1], max(size // 2, 2))
    above = np.searchsorted(points, even)
    beside = np.union1d(np.maximum(above - 1, 0), above)
    by_range = np.rint(np.interp(even, points[beside], beside)).astype(np.intp)
    shares = (np.arange(size - len(even)) + 0.5) / max(size - len(even), 1)
    # The margin keeps a share that falls on a step on the same side, whatever the weights' scale.
    running = np.cumsum(mass)
    by_weight = np.searchsorted(running, (shares - 1e-10) * running[-1])
    return points[np.union1d(by_range, by_weight)]


@kernel
def _share_out(points: Floats, mass: Floats, kept: Floats) -> Floats:
    shared, above = np.zeros(len(kept)), 0
    for at in range(len(points)):
        while above < len(kept) - 1 and kept[above] < points[at]:
            above += 1
        below = max(above - 1, 0)
        lower_share = (kept[above] - points[at]) / (kept[above] - kept[below])
        lower_share = 1.0 if np.isnan(lower_share) else min(max(lower_share, 0.0), 1.0)
        shared[below] += mass[at] * lower_share
        shared[above] += mass[at] * (1 - lower_share)
    return shared
