"""The conditions that divide a region in two, with round cut points and in plain words."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Bools, Floats, Name, as_numbers
from xaikit_explainers.rules.conditions import Cells

Path = Sequence[tuple[xk.Term, bool]]  # conditions, each with whether the region's rows meet it

_MICROSECONDS_PER_DAY = 86_400e6
_MOST_DIGITS = 17


def holds(condition: xk.Term, column: pd.Series) -> Bools:
    """Flag the values that meet a condition. A level that was never seen meets none."""
    return condition.at([condition.axes[0].basis(column)]) > 0


def at_cuts(name: Name, cuts: Sequence[float], flags: Bools, has_missing: bool) -> xk.Term:
    """Return a condition on a number. `flags` are for each range between cuts, and for missing."""
    axis = xk.Steps(feature=name, has_missing=has_missing, breaks=np.nextafter(cuts, np.inf))
    return xk.Term((axis,), flags[: axis.size].astype(np.float64))


def cuts_of(axis: xk.Steps) -> Floats:
    """Return the cuts of a condition that `at_cuts` made. A cut is in the range below it."""
    return np.nextafter(axis.breaks, -np.inf)


def _as_written(value: float, dtype: Any) -> float:
    """Return a value as its column shows it: in single precision, 0.3 is not 0.30000001."""
    return float(str(np.float32(value))) if _is_single(dtype) else float(value)


def _is_single(dtype: Any) -> bool:
    return bool(dtype.kind == "f" and dtype.itemsize == 4)


def roundest(low: float, high: float, dtype: Any) -> tuple[float, float]:
    """Return the roundest value from `low` up to but not including `high`, and its step.

    The step is the largest of 1 or 5 times a power of ten that has a multiple in that range. Dates
    and durations are counted in days.
    """
    unit = _MICROSECONDS_PER_DAY if dtype.kind in "mM" else 1.0
    start, end = (_as_written(value, dtype) / unit for value in (low, high))
    top = math.floor(math.log10(max(abs(start), abs(end))))
    for power in range(top, top - _MOST_DIGITS, -1):
        for multiple in (5, 1):
            step = multiple * 10.0**power
            count = math.ceil(round(start / step, 9))
            cut = float(f"{count * multiple}e{power}")
            cut = float(np.float32(cut)) if _is_single(dtype) else cut * unit
            if low <= cut < high:
                return cut, step * unit
    return low, high - low


def describe(path: Path, schema: Any, X: pd.DataFrame) -> str:
    """Put a region's conditions in words, with one clause for each feature."""
    clauses = []
    for name in dict.fromkeys(condition.features[0] for condition, _ in path):
        own = [(condition, met) for condition, met in path if condition.features == (name,)]
        values, labels = _cells(schema[name], [condition.axes[0] for condition, _ in own], X[name])
        allowed = np.all([holds(condition, values) == met for condition, met in own], axis=0)
        clauses.append(Cells(schema[name], labels).describe(allowed))
    return " and ".join(clauses) or "all rows"


def _cells(feature: xk.Feature, axes: list[Any], column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return a value from each cell that some conditions tell apart, and the cells' labels."""
    missing = [np.nan] * axes[0].has_missing
    if feature.levels is not None:
        levels = pd.Series([*axes[0].levels, *missing], dtype=object, name=feature.name)
        return levels, levels
    cuts = sorted({cut for axis in axes for cut in cuts_of(axis)})
    numbers: Floats = np.array([*cuts, np.nanmax(as_numbers(column)), *missing])
    if column.dtype.kind in "mM":
        return pd.Series(numbers), feature.decode(numbers)
    written = [_as_written(number, column.dtype) for number in numbers]
    whole = [
        int(number) if number.is_integer() and abs(number) < 1e17 else number for number in written
    ]
    return pd.Series(numbers), pd.Series(whole, dtype=object)
