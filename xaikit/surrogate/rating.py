"""An additive surrogate as a rating table: a base rate, and factors to multiply it by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.features import Feature
from xaikit.data.frames import is_time
from xaikit.errors import InputError
from xaikit.surrogate.additive import AdditiveSurrogate, Term
from xaikit.surrogate.axes import Axis, Categories, GroupLevels, Linear, Slope, Spline, Steps

KINDS = {
    "base": "Applies to every row.",
    "level": "Applies if the feature equals the value. A level that is not listed has no effect.",
    "one-hot": "Applies if the column that the value names is 1. (none) applies if all are 0.",
    "nearest": "Applies if the value is the nearest listed one to the values of the group's "
    "columns, by Euclidean distance; the first, in a tie. Divide each number by its standard "
    "deviation over the listed values. Different labels, or missing and known, are 2 apart.",
    "range": "Applies if the feature is at least the value, and less than `to`. An empty end is "
    "open.",
    "point": "Applies in full at the value. Between two points of a term, interpolate their "
    "effects linearly; beyond the first or last, take that one. In a pair, do so for each feature "
    "in turn.",
    "per unit": "Applies as many times as the feature's value: multiply the effect by it.",
    "missing": "Applies if the feature is missing. Without such a line, missing has no effect.",
}
_POINTS_PER_PIECE = {1: 32, 2: 8}  # points per spline piece, in a main effect and in a pair


def rating_table(surrogate: AdditiveSurrogate, dtypes: Mapping[Name, Any]) -> pd.DataFrame:
    """Return a surrogate as a table with a line for the intercept and for each coefficient.

    `KINDS` says how each kind of line is read.

    Splines are approximated by linear interpolation between points; all other terms are exact.
    `dtypes` tells which features are dates or times.
    """
    tables = [pd.DataFrame({"term": [0], "kind": ["base"], "effect": [surrogate.intercept]})]
    for number, term in enumerate(surrogate.components, start=1):
        tables.append(term_lines(without_splines(term), dtypes).assign(term=number))
    table = pd.concat(tables, ignore_index=True)
    names = [name + side for side in ("", "_2") for name in ("feature", "kind", "value", "to")]
    table = table[[name for name in ("term", *names, "effect") if name in table]]
    is_multiplicative = surrogate.link in ("log", "logit")
    return table.assign(factor=np.exp(table["effect"])) if is_multiplicative else table


def term_lines(term: Term, dtypes: Mapping[Name, Any]) -> pd.DataFrame:
    """Return the lines of a term that has no splines: their conditions, and their ``effect``."""
    table, *second = (axis_lines(axis, dtypes.get(axis.feature)) for axis in term.axes)
    if second:
        table = table.merge(second[0], "cross", suffixes=("", "_2"))
    places = tuple(table.pop(name).to_numpy() for name in table.filter(like="place").columns)
    return table.assign(effect=term.coefficients[places])


def axis_lines(axis: Axis, dtype: Any) -> pd.DataFrame:
    """List an axis's levels, ranges or points, each with the ``place`` of its coefficient."""

    def shown(numbers: Floats) -> list[Any]:
        is_dated = dtype is not None and is_time(dtype)
        return list(Feature(axis.feature, dtype).decode(np.ceil(numbers)) if is_dated else numbers)

    ends: list[Any] = []
    if isinstance(axis, GroupLevels) and axis.numeric is not None:
        values: list[Any] = [_in_full(axis.members, v) for v in (*axis.levels, *axis.merged)]
    elif isinstance(axis, Categories):
        values = [*axis.levels, *axis.merged]
    elif isinstance(axis, Steps):
        values, ends = [None, *shown(axis.breaks)], shown(axis.breaks)
    else:
        values = shown(axis.knots) if isinstance(axis, Linear) else [None]
    kind = kind_of(axis)
    last = axis.size - axis.has_missing - 1  # all merged levels share this coefficient
    lines = [
        (axis.feature, kind, value, ends[at] if at < len(ends) else None, min(at, last))
        for at, value in enumerate(values)
    ]
    lines += [(axis.feature, "missing", None, None, last + 1)] * axis.has_missing
    columns = ["feature", "kind", "value", "to", "place"]
    return pd.DataFrame(lines, columns=columns, dtype=object).astype({"place": np.intp})


def kind_of(axis: Axis) -> str:
    """Return the kind of the lines that list an axis, which must not be a spline."""
    if isinstance(axis, GroupLevels):
        return "one-hot" if axis.numeric is None else "nearest" if axis.is_coarse else "level"
    kinds = {Categories: "level", Steps: "range", Linear: "point", Slope: "per unit"}
    for shape, kind in kinds.items():
        if isinstance(axis, shape):
            return kind
    raise InputError(
        f"A {type(axis).__name__} cannot be listed in a rating table; represent {axis.feature!r} "
        "by one of xaikit's own axes."
    )


def _in_full(members: tuple[Name, ...], values: tuple[Any, ...]) -> str:
    texts = ("missing" if pd.isna(value) else value for value in values)
    return ", ".join(f"{name} = {text}" for name, text in zip(members, texts, strict=True))


def without_splines(term: Term) -> Term:
    """Return the term with each spline axis approximated by a piecewise linear one."""
    axes, coefficients = list(term.axes), term.coefficients
    for side, axis in enumerate(term.axes):
        if isinstance(axis, Spline):
            inner = np.unique(axis.knots[axis.degree : len(axis.knots) - axis.degree])
            pieces = len(inner) - 1
            steps = np.linspace(0, pieces, pieces * _POINTS_PER_PIECE[len(axes)] + 1)
            # One point far beyond each end reproduces the spline's linear extrapolation.
            beyond = inner[[0, -1]] + np.ptp(inner) * np.array([-1, 1])
            points = np.union1d(np.interp(steps, np.arange(len(inner)), inner), beyond)
            axes[side] = Linear(feature=axis.feature, has_missing=axis.has_missing, knots=points)
            basis = axis.design(pd.Series(np.append(points, [np.nan] * axis.has_missing))).toarray()
            coefficients = np.moveaxis(np.tensordot(basis, coefficients, (1, side)), 0, side)
    return Term(tuple(axes), coefficients)
