"""Correcting and combining p-values."""

import numpy as np
from scipy import special

from xaikit.aliases import Floats


def holm(p_values: Floats) -> Floats:
    """Return p-values adjusted by Holm's method, which bounds the chance of any false finding."""
    order, adjusted = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def stouffer(p_values: Floats, shares: Floats) -> Floats:
    """Combine each row's one-sided p-values, from samples with these shares of the data."""
    scores = special.ndtri(np.clip(p_values, 1e-300, 1 - 1e-16))
    return np.asarray(special.ndtr(scores @ np.sqrt(shares)))
