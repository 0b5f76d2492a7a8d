"""Test quotes: made-up policies that reach every line of a rating table. No real row is used."""

import decimal
import itertools
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.rating.tables import DATES, Rating, spreadsheet_cut
from xaikit.surrogate.axes import Axis, Categories, GroupLevels, Linear, Steps

_MOST_PAIR_CELLS = 100  # a pair with no more cells than this gets a quote in each
_SECOND, _DAY = 1e6, 86_400e6


def made_up_policies(rating: Rating) -> pd.DataFrame:
    """Return the policies, in which a one-hot group is one column."""
    values = {name: _values(axes, name in rating.model.times) for name, axes in rating.axes.items()}
    chosen = [dict.fromkeys(values, 0)]  # an ordinary policy comes first
    chosen += [{} for _ in range(max(map(len, values.values()), default=0))]
    for term in rating.model.components:
        if len(term.axes) == 2 and term.coefficients.size <= _MOST_PAIR_CELLS:
            sides = [_one_for_each_line(axis, values[axis.feature]) for axis in term.axes]
            cells = itertools.product(*sides)
            chosen += [dict(zip(term.features, cell, strict=True)) for cell in cells]
    # Features start at different places, so that no policy is extreme in all of them.
    columns = {}
    for start, (name, own) in enumerate(values.items()):
        places = [fixed.get(name, (row - start) % len(own)) for row, fixed in enumerate(chosen)]
        columns[name] = own.take(places).reset_index(drop=True)
    return pd.DataFrame(columns, pd.RangeIndex(len(chosen)))


def priced_quotes(rating: Rating) -> pd.DataFrame:
    """Return the policies in the columns that a rating engine reads, with their price last."""
    policies, columns = made_up_policies(rating), dict[Name, Any]()
    for name, (axis, *_) in rating.axes.items():
        if isinstance(axis, GroupLevels):
            columns |= {own: (policies[name] == own).astype(np.int64) for own in axis.members}
        else:
            columns[name] = policies[name]
    heading = "price"
    while heading in (str(name).casefold() for name in columns):
        heading = f"quoted {heading}"
    return pd.DataFrame(columns | {heading: rating.prices(policies)})


def _one_for_each_line(axis: Axis, values: pd.Series) -> list[int]:
    first, weights = axis.basis(values)
    lines = np.where(weights.any(axis=0), first + weights.argmax(axis=0), -1)
    return sorted(np.unique(lines, return_index=True)[1].tolist())


def _values(axes: list[Axis], is_date: bool) -> pd.Series:
    """Return the values to try for one feature: ordinary ones, with the awkward ones early."""
    labelled = [axis for axis in axes if isinstance(axis, Categories)]
    levels = list(dict.fromkeys(v for axis in labelled for v in (*axis.levels, *axis.merged)))
    if isinstance(axes[0], GroupLevels):
        return pd.Series(levels, dtype=object)
    if len(labelled) == len(axes):
        unseen = [label for label in dict.fromkeys(_unseen(levels)) if label not in levels]
        labels = pd.Series([*levels[:1], None, *unseen, *levels[1:]], dtype=object)
        kind = pd.api.types.infer_dtype(labels)
        return labels.convert_dtypes() if kind in ("boolean", "integer", "floating") else labels
    found: list[float] = [*levels]
    for axis in axes:
        if isinstance(axis, Steps):
            # Each edge is one that every export can hold.
            held = np.maximum(axis.breaks, list(map(spreadsheet_cut, axis.breaks)))
            edges = np.ceil(axis.breaks / _SECOND) * _SECOND if is_date else held
            found += [v for edge in edges for v in (edge, _just_below(edge, is_date))]
        elif isinstance(axis, Linear):
            gaps = np.diff(axis.knots)
            found += [*axis.knots, *(axis.knots[:-1] + gaps / 4)[gaps > 1e-9 * gaps.sum()]]
    found = found or [1.0, 0.0, 2.5]
    margin = max(np.ptp(found), _DAY if is_date else 1.0)
    beyond = np.round(np.array([min(found) - margin, max(found) + margin]))
    if is_date:
        beyond = np.floor(np.clip(beyond, min(found) - 400 * _DAY, max(found) + 400 * _DAY) / _DAY)
        beyond *= _DAY
    numbers = np.array([found[0], np.nan, *beyond, *found[1:]], np.float64)
    if is_date:
        return pd.Series((np.round(numbers / _SECOND) * _SECOND).astype(DATES)).drop_duplicates()
    return pd.Series(numbers).drop_duplicates()


def _just_below(edge: float, is_date: bool) -> float:
    if is_date:
        return edge - (_SECOND if edge % _DAY else _DAY)
    if abs(edge) < 1e-99:
        return 0.0 if edge > 0 else -1e-6
    digits = decimal.Context(max(7, len(f"{abs(edge):.0f}")), decimal.ROUND_FLOOR)
    return float(digits.create_decimal(edge - 2e-14 * abs(edge)))


def _unseen(levels: list[Any]) -> list[Any]:
    """Return labels of the levels' own type, which a careless lookup would take for a level."""
    kind = pd.api.types.infer_dtype(levels)
    if kind == "boolean":
        return [False, True]
    if kind in ("integer", "floating", "mixed-integer-float"):
        return [max(levels) + 1]
    if kind != "string":
        return []
    return ["(unseen)", levels[0].swapcase(), levels[0] + " ", "*", "%", 'it\'s "new"']
