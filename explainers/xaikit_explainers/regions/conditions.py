"""The conditions that divide a region in two, with round cut points and in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Bools, Floats, Name, as_numbers, as_written
from xaikit_explainers.rules.conditions import Cells

Path = Sequence[tuple[xk.Term, bool]]  # conditions, each with whether the region's rows meet it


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
    written = [as_written(number, column.dtype) for number in numbers]
    whole = [
        int(number) if number.is_integer() and abs(number) < 1e17 else number for number in written
    ]
    return pd.Series(numbers), pd.Series(whole, dtype=object)
