"""Cutting the error that comes from sampling the background, with quantities of known mean."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from xaikit.aliases import Floats, Ints
from xaikit.engine.shapley.games import Asking, Games

# The slope on a curve is near 1. Trust that as much as so many donors.
_PRIOR_DONORS = 10


class Grid(NamedTuple):
    """Points of one feature, and how to read a curve through them at any donor's value."""

    matrix: NDArray[Any]  # the points as the route holds them: (columns, points)
    shares: Floats  # of the background's weight; less than 1 in all if rare levels are left out
    places: Floats  # per donor: a position along the points, or -1 for a level left out


def curves_at_row(games: Games, grids: Sequence[Grid]) -> Asking[list[Floats]]:
    """Return how η falls short of the row's when one feature is moved to each of its points."""
    sources = games.population.sources
    moved = [
        np.where((sources == feature)[:, None], grid.matrix, games.row[:, None])
        for feature, grid in enumerate(grids)
    ]
    shortfalls = games.eta - (yield np.concatenate(moved, axis=1))
    games.spent += len(shortfalls)
    return np.split(shortfalls, np.cumsum([len(grid.shares) for grid in grids[:-1]]))


def controlled(
    credits: Floats, donors: Ints, grids: Sequence[Grid], curves: list[Floats]
) -> Floats:
    """Take from each donor's credits what its own values of the features predict of them."""
    adjusted = credits.copy()
    for own, grid, curve in zip(adjusted.T, grids, curves, strict=True):
        mean = grid.shares @ curve
        control = np.interp(grid.places[donors], np.arange(-1, len(curve)), np.r_[0, curve]) - mean
        prior = _PRIOR_DONORS * (grid.shares @ curve**2 - mean**2)
        if prior > 1e-12 * (grid.shares @ curve**2):
            spread = control - control.mean()
            own -= control * (spread @ own + prior) / (spread @ spread + prior)
    return adjusted


def small_sample_factor(freedom: int) -> float:
    """Return what widens a variance so that ±1.96 standard errors is Student's 95% interval."""
    return float((special.stdtrit(freedom, 0.975) / special.ndtri(0.975)) ** 2)


def mean_adding_up(values: Floats, total: Any) -> tuple[Floats, Floats]:
    """Average attributions over sampled background rows, so that they add up to a known total.

    Each feature's values are regressed on the sum over the features, and read off at the true sum.
    That leaves an unused feature at zero, and cuts the error.

    Parameters
    ----------
    values : numpy.ndarray of shape (..., samples, features)
        Independent estimates, at least three.
    total : float or numpy.ndarray of shape (...)
        η − base.

    Returns
    -------
    means, variances : numpy.ndarray of shape (..., features)
    """
    count = values.shape[-2]
    mean = values.mean(axis=-2, keepdims=True)
    centred = values - mean
    spread = centred.sum(axis=-1, keepdims=True)
    shortfall = np.asarray(total)[..., None, None] - mean.sum(axis=-1, keepdims=True)
    squares = (spread**2).sum(axis=-2, keepdims=True)
    is_flat = squares <= 1e-24 * (values**2).sum(axis=(-2, -1), keepdims=True)
    leaning = np.where(is_flat, 0.0, spread / np.where(is_flat, 1.0, squares))
    slope = (centred * leaning).sum(axis=-2, keepdims=True)
    leverage = np.minimum(1 / count + spread * leaning, 0.99)
    errors = (centred - slope * spread) * (1 / count + shortfall * leaning) / (1 - leverage)
    # If the samples cannot tell whose the shortfall is, share it, and count all of it as error.
    used = (values != 0).any(axis=-2, keepdims=True)
    used |= ~used.any(axis=-1, keepdims=True)
    slope = np.where(is_flat, used / used.sum(axis=-1, keepdims=True), slope)
    variance = (errors**2).sum(axis=-2, keepdims=True) * small_sample_factor(count - 2)
    variance += is_flat * used * shortfall**2
    return (mean + slope * shortfall)[..., 0, :], variance[..., 0, :]
