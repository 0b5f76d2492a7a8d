"""How the simulated problems' features depend on each other, and their conditional means."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name

# The midpoints of narrow cells, then a missing value. The models' steps lie on the cells' edges.
_POINTS = np.append(np.arange(-1600, 1600) / 200 + 1 / 400, np.nan)


@dataclass(frozen=True)
class Dependence:
    """Features that are independent given the state of a hidden variable, or are exact copies.

    Attributes
    ----------
    prior : numpy.ndarray of shape (states,)
        The probability of each state, up to a constant factor.
    densities : mapping
        For each feature that depends on the state, a function from a column of values to their
        densities in each state, of shape (values, states).
    copies : mapping
        For each feature that is a copy, the name of its original.
    """

    prior: Floats = field(default_factory=lambda: np.ones(1))
    densities: Mapping[Name, Callable[[Floats], Floats]] = field(default_factory=dict)
    copies: Mapping[Name, Name] = field(default_factory=dict)

    def states_given(self, rows: pd.DataFrame, known: Collection[Name]) -> Floats:
        """Return each state's probability given the known features, of shape (rows, states)."""
        joint = np.tile(self.prior, (len(rows), 1))
        for name in (name for name in self.densities if name in known):
            joint *= self.densities[name](rows[name].to_numpy(np.float64)[:, None])
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def means(self, name: Name, factor: Callable[[pd.Series], pd.Series]) -> Floats:
        """Return the mean of a function of one feature in each state, by numerical integration."""
        density = self.densities[name](_POINTS[:, None])
        values = np.nan_to_num(np.asarray(factor(pd.Series(_POINTS)), np.float64))
        return np.asarray(values @ density / density.sum(axis=0))


def equally_correlated(names: Collection[Name], correlation: float) -> Dependence:
    """Return standard normal features that all share one normal variable."""
    shared = np.linspace(-6, 6, 161)
    density = partial(_normal, mean=correlation**0.5 * shared, sd=(1 - correlation) ** 0.5)
    return Dependence(_normal(shared), dict.fromkeys(names, density))


def missing_above(cause: Name, limit: float, gappy: Name) -> Dependence:
    """Return two standard normal features, with `gappy` missing where `cause` is above a limit."""
    from scipy.special import ndtr

    is_missing, prior = np.array([False, True]), ndtr(np.array([limit, -limit]))
    densities = {
        cause: lambda x: _normal(x) * ((x > limit) == is_missing) / prior,
        gappy: lambda x: np.where(is_missing, np.isnan(x), _normal(x)),
    }
    return Dependence(prior, densities)


def _normal(x: Floats, mean: Floats | float = 0.0, sd: float = 1.0) -> Floats:
    return np.asarray(np.nan_to_num(np.exp(-(((x - mean) / sd) ** 2) / 2)))
