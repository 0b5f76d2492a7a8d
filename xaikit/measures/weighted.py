"""Weighted means with standard errors, and the measures of a surrogate's fidelity."""

import math
from dataclasses import dataclass

import numpy as np

from xaikit.aliases import Floats
from xaikit.data.ranks import weighted_quantiles


@dataclass(frozen=True, eq=False)
class Estimate:
    """A weighted mean of independent units, usually rows.

    Estimates over the same units subtract unit by unit, which gives paired standard errors.

    Attributes
    ----------
    values : numpy.ndarray
        The value of each unit, such as each row's loss.
    weights : numpy.ndarray
        The weight of each unit.
    """

    values: Floats
    weights: Floats

    @property
    def mean(self) -> float:
        """The weighted mean."""
        return float(self.weights @ self.values / self.weights.sum())

    @property
    def stderr(self) -> float:
        """The mean's standard error: √Σ(weight × (value − mean))² / Σweight."""
        return Tally.of(self).stderr

    def __sub__(self, other: "Estimate") -> "Estimate":
        with np.errstate(invalid="ignore"):  # two infinite losses have no difference
            return Estimate(self.values - other.values, self.weights)


@dataclass(frozen=True)
class Tally:
    """The sums behind an `Estimate`, without the values of its units.

    Adding the tallies of separate sets of rows gives the tally of all those rows.

    Attributes
    ----------
    count : int
        The number of units.
    weight, mean : float
        Their total weight, and their weighted mean.
    """

    count: int
    weight: float
    mean: float
    _squares: tuple[float, float, float]  # Σ weight² × (value − mean)ᵏ, for k = 0, 1 and 2

    @classmethod
    def of(cls, estimate: Estimate) -> "Tally":
        """Return the `Tally` of an `Estimate`: its sums, without the value of each unit."""
        weights, mean = estimate.weights, estimate.mean
        with np.errstate(invalid="ignore"):  # an infinite loss has no standard error
            deviations = weights * (estimate.values - mean)
            squares = weights @ weights, weights @ deviations, deviations @ deviations
        return cls(len(weights), float(weights.sum()), mean, tuple(map(float, squares)))  # type: ignore[arg-type]

    @property
    def total(self) -> float:
        """The weighted sum."""
        return self.mean * self.weight

    @property
    def stderr(self) -> float:
        """The mean's standard error."""
        return math.sqrt(max(self._squares[2], 0)) / self.weight

    def __add__(self, other: "Tally") -> "Tally":
        weight = self.weight + other.weight
        mean = (self.total + other.total) / weight
        squares = zip(self._about(mean), other._about(mean), strict=True)
        return Tally(self.count + other.count, weight, mean, tuple(a + b for a, b in squares))  # type: ignore[arg-type]

    def _about(self, mean: float) -> tuple[float, float, float]:
        """Return the sums in `_squares`, centred on another mean."""
        shift, (none, first, second) = self.mean - mean, self._squares
        return none, first + shift * none, second + shift * (2 * first + shift * none)


def ratio(top: Tally, bottom: Tally, difference: Tally) -> tuple[float, float]:
    """Return the ratio of two means and its standard error. `difference` is top − bottom."""
    size = bottom.mean or math.nan
    value = top.mean / size
    unpaired = top.stderr**2 - value * bottom.stderr**2
    variance = (1 - value) * unpaired + value * difference.stderr**2
    return value, math.sqrt(max(variance, 0)) / abs(size)


def weighted_expectile(values: Floats, level: float, weights: Floats) -> float:
    """Return the constant with the least asymmetric squared error, by iterated weighted means."""
    found = np.average(values, weights=weights)
    for _ in range(30):  # this is Newton's method, which settles in a few steps
        found = np.average(values, weights=weights * np.where(values > found, level, 1 - level))
    return float(found)


def uninterpreted(model: Floats, surrogate: Floats, weights: Floats) -> float:
    """Return the uninterpreted share: the part of the model's variance that the surrogate misses.

    It can exceed 1, and is NaN for a constant model.
    """
    if np.ptp(model) == 0:
        return np.nan
    variation = weights @ (model - np.average(model, weights=weights)) ** 2
    return float(weights @ (model - surrogate) ** 2 / variation)


def uninterpreted_stderr(model: Floats, surrogate: Floats, weights: Floats) -> float:
    """Return the standard error of `uninterpreted`, over samples of rows."""
    variation = weights * (model - np.average(model, weights=weights)) ** 2
    missed = weights * (model - surrogate) ** 2
    share = uninterpreted(model, surrogate, weights)
    return float(np.linalg.norm(missed - share * variation) / (variation.sum() or np.nan))


def price_errors(model: Floats, surrogate: Floats, weights: Floats) -> dict[str, float]:
    """Summarise the relative errors |surrogate / model − 1|, and the error in the total."""
    errors = np.abs(surrogate / model - 1)
    median, high = weighted_quantiles(errors, [0.5, 0.95], weights)
    return {
        "price_median": median,
        "price_95": high,
        "price_max": errors.max(),
        "price_over_5%": weights @ (errors > 0.05) / weights.sum(),
        "price_balance": weights @ surrogate / (weights @ model) - 1,
    }


def skill_kept(model_gain: Tally, surrogate_gain: Tally) -> float:
    """Return the share of the model's improvement over a constant that the surrogate achieves.

    It is NaN unless the model's improvement exceeds two standard errors.
    """
    is_clear = model_gain.mean > 2 * model_gain.stderr
    return surrogate_gain.mean / model_gain.mean if is_clear else np.nan
