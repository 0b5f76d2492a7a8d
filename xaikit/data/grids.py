"""The points at which a feature's effect is shown, and the weight behind each."""

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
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
    values, mass = _distinct(encoded[~missing], weights[~missing])
    if isinstance(points, pd.Series):
        feature = feature.covering(points)
        given = feature.encode(points)
        kept, has_missing = np.unique(given[~np.isnan(given)]), np.isnan(given).any()
    else:
        finite, has_missing = np.isfinite(values), missing.any()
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
    return pd.DataFrame({"value": feature.decode(kept), "weight": mass})


def _distinct(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the distinct values in order, with their weights, by whichever way is quickest."""
    if len(values) and weights.min() == weights.max():
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts * weights[0]
    # Hashing beats sorting only if values repeat.
    are_few = len(np.unique(values[:2000])) < 1500
    codes, uniques = (
        pd.factorize(values, sort=True) if are_few else np.unique(values, return_inverse=True)[::-1]
    )
    return np.asarray(uniques), np.bincount(codes, weights).astype(np.float64)


def _spread(points: Floats, mass: Floats, size: int) -> Floats:
    """Pick half by weighted quantile, for the bulk, and half evenly in range, for the tails."""
    if len(points) <= size:
        return points
    even = np.linspace(points[0], points[-1], max(size // 2, 2))
    by_range = np.rint(np.interp(even, points, np.arange(len(points)))).astype(np.intp)
    shares = (np.arange(size - len(even)) + 0.5) / max(size - len(even), 1)
    # Rounding keeps a share that falls on a step on the same side, whatever the weights' scale.
    by_weight = np.searchsorted(np.round(np.cumsum(mass) / mass.sum(), 10), np.round(shares, 10))
    return points[np.union1d(by_range, by_weight)]


def _share_out(points: Floats, mass: Floats, kept: Floats) -> Floats:
    position = np.interp(points, kept, np.arange(len(kept)))
    below = position.astype(np.intp)
    upper_share = position - below
    shared = np.bincount(below, mass * (1 - upper_share), len(kept) + 1)
    shared += np.bincount(below + 1, mass * upper_share, len(kept) + 1)
    return shared[:-1].astype(np.float64)
