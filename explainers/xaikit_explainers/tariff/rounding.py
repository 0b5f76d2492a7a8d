"""How a tariff's effects are rounded and shown: as factors, as points or as amounts."""

from dataclasses import dataclass

import numpy as np

from xaikit.extend import Floats

_POINTS, _ODDS = 600, 50  # a score of 600 points means odds of 50 to 1 against the outcome


@dataclass(frozen=True)
class Amounts:
    """Effects as they are, with `digits` significant digits of the predictions' `spread`."""

    digits: int
    spread: float
    name = "effect"

    def shown(self, effects: Floats) -> Floats:
        """Return the rounded numbers that the tariff lists."""
        return np.round(effects, self.digits - int(np.floor(np.log10(self.spread or 1.0))))

    def effects(self, shown: Floats) -> Floats:
        """Return the link-scale effects of listed numbers."""
        return shown

    def base(self, intercept: float) -> float:
        """Return the number that the tariff lists for its intercept."""
        return intercept


@dataclass(frozen=True)
class Factors:
    """Factors with `digits` decimals. A small one keeps that many significant digits."""

    digits: int
    name = "factor"

    def shown(self, effects: Floats) -> Floats:
        """Return the rounded numbers that the tariff lists."""
        scale = 10.0 ** (self.digits + np.maximum(-1 - np.floor(effects / np.log(10)), 0))
        return np.asarray(np.round(np.exp(effects) * scale) / scale)

    def effects(self, shown: Floats) -> Floats:
        """Return the link-scale effects of listed numbers."""
        return np.log(shown)

    def base(self, intercept: float) -> float:
        """Return the number that the tariff lists for its intercept."""
        return float(np.exp(intercept))


@dataclass(frozen=True)
class Points:
    """Whole points of a scorecard. Each further `to_double` points halve the outcome's odds."""

    to_double: float
    name = "points"

    @property
    def scorecard(self) -> tuple[float, float, float]:
        """The scale of the points, as `AdditiveSurrogate` takes it."""
        return _POINTS, _ODDS, float(self.to_double)

    def shown(self, effects: Floats) -> Floats:
        """Return the rounded numbers that the tariff lists."""
        return np.asarray(np.round(-effects * self.to_double / np.log(2)) + 0.0)

    def effects(self, shown: Floats) -> Floats:
        """Return the link-scale effects of listed numbers."""
        return np.asarray(0.0 - shown * np.log(2) / self.to_double)

    def base(self, intercept: float) -> float:
        """Return the number that the tariff lists for its intercept."""
        return float(_POINTS - (intercept + np.log(_ODDS)) * self.to_double / np.log(2))


Rounding = Amounts | Factors | Points
