"""Choosing round numbers as cut points."""

import math
from typing import Any

import numpy as np

from xaikit.aliases import Floats

_MICROSECONDS_PER_DAY = 86_400e6
_MOST_DIGITS, _LOWEST_POWER = 17, -300


def as_written(value: float, dtype: Any) -> float:
    """Return a value as its column shows it: in single precision, 0.3 is not 0.30000001."""
    return float(str(np.float32(value))) if dtype == np.float32 else float(value)


def roundest(low: float, high: float, dtype: Any) -> tuple[float, float]:
    """Return the roundest value from `low` up to but not including `high`, and its step.

    The step is the largest of 1 or 5 times a power of ten that has a multiple in that range.

    Parameters
    ----------
    low, high : float
        Encoded values of a numeric feature.
    dtype : dtype
        The feature's dtype. Dates and durations are counted in days.
    """
    unit = _MICROSECONDS_PER_DAY if dtype.kind in "mM" else 1.0
    start, end = (as_written(value, dtype) / unit for value in (low, high))
    top = math.floor(math.log10(max(abs(start), abs(end))))
    for power in range(top, max(top - _MOST_DIGITS, _LOWEST_POWER), -1):
        for multiple in (5, 1):
            step = multiple * 10.0**power
            count = math.ceil(round(start / step, 9))
            # Written as text, so that the result is the float nearest to the round number.
            cut = float(f"{count * multiple}e{power}")
            cut = float(np.float32(cut)) if dtype == np.float32 else cut * unit
            if low <= cut < high:
                return cut, step * unit
    return low, high - low


def round_cuts(values: Floats, dtype: Any) -> Floats:
    """Return a round number between each two values: above the one, and at most the next.

    Parameters
    ----------
    values : numpy.ndarray
        Distinct encoded values of a numeric feature, finite and sorted.
    dtype : dtype
        The feature's dtype. A date or a duration is cut at a whole day where possible.

    Examples
    --------
    >>> round_cuts(np.array([-3, 0.71, 0.78, 1380, 2150]), np.dtype(float)).tolist()
    [0.0, 0.75, 1000.0, 2000.0]
    """
    if dtype.kind in "mM":
        days = np.floor(values[1:] / _MICROSECONDS_PER_DAY) * _MICROSECONDS_PER_DAY
        return np.where(days > values[:-1], days, values[1:])
    # A cut has to separate the values both as they are held and as they are written.
    written = [as_written(value, dtype) for value in values]
    lows, highs = np.maximum(values, written)[:-1], np.minimum(values, written)[1:]
    kind = np.dtype(np.float64)
    pairs = zip(lows.tolist(), highs.tolist(), strict=True)
    return np.array([0.0 - roundest(-high, -low, kind)[0] for low, high in pairs], np.float64)
