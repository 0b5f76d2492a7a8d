"""Weighted means with their standard errors."""

from dataclasses import dataclass

import numpy as np

from xaikit.aliases import Floats


@dataclass(frozen=True, eq=False)
class Estimate:
    """A weighted mean of independent units, usually rows.

    Estimates over the same units subtract unit by unit, which gives paired standard errors.
    """

    values: Floats
    weights: Floats

    @property
    def mean(self) -> float:
        """The weighted mean."""
        return float(self.weights @ self.values / self.weights.sum())

    @property
    def stderr(self) -> float:
        """The mean's standard error, √Σw²(d − d̄)² / Σw."""
        deviations = self.weights * (self.values - self.mean)
        return float(np.sqrt(deviations @ deviations) / self.weights.sum())

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.values - other.values, self.weights)
