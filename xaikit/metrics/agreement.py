"""Agreement: how far two methods say the same."""

import numpy as np

from xaikit.aliases import Floats


def distance(first: Floats, second: Floats, weights: Floats) -> float:
    """Return D = √(E‖a − b‖² / ((E‖a‖² + E‖b‖²) / 2)) between two tables of attributions.

    It is 0 for equal tables, about √2 for unrelated ones, and 2 for opposite ones.
    """
    size = weights @ (first**2 + second**2).sum(axis=1) / 2
    gap = weights @ ((first - second) ** 2).sum(axis=1)
    return float(np.sqrt(gap / size)) if size > 0 else 0.0


def shares(importances: Floats, *, quadratic: bool) -> Floats:
    """Return importances as shares of their total, after taking roots of a quadratic kind.

    A negative importance is noise about zero, and counts as zero.
    """
    sizes = np.maximum(importances, 0) ** (0.5 if quadratic else 1)
    return sizes / sizes.sum() if sizes.sum() > 0 else sizes


def kendall_tau(first: Floats, second: Floats) -> float:
    """Return Kendall's τ-b between two rankings; NaN if either is all ties."""
    order, other = (np.sign(np.subtract.outer(values, values)) for values in (first, second))
    untied = np.abs(order).sum() * np.abs(other).sum()
    return float((order * other).sum() / np.sqrt(untied)) if untied else np.nan
