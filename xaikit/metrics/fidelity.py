"""Fidelity: how far a surrogate predicts like the model."""

import numpy as np

from xaikit.aliases import Floats


def uninterpreted(model: Floats, surrogate: Floats, weights: Floats) -> float:
    """Return U, the share of the model's variance that the surrogate misses.

    It is never clamped, and is NaN for a constant model.
    """
    if np.ptp(model) == 0:
        return np.nan
    variation = weights @ (model - np.average(model, weights=weights)) ** 2
    return float(weights @ (model - surrogate) ** 2 / variation)
