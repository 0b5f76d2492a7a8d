"""A rating table as one SQL expression for the price."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.errors import InputError, require_known
from xaikit.rating.tables import Rating, cell_value
from xaikit.surrogate.additive import Term
from xaikit.surrogate.axes import Axis, Categories, GroupLevels, Linear, Slope, Steps
from xaikit.surrogate.labels import label_text

DIALECTS = ("standard", "sqlite")


def price_expression(rating: Rating, dialect: str) -> str:
    """Return the expression. It reads each feature from the column of that name."""
    require_known("SQL dialect", dialect, DIALECTS)
    if rating.unit.link == "probit":
        raise InputError(
            "SQL has no normal distribution, so it cannot give a price on the probit link; "
            "write a workbook, or explain the model with link='logit'."
        )
    columns = [str(name) for axes in rating.axes.values() for name in _columns(axes[0])]
    for one, other in itertools.pairwise(sorted(set(columns), key=str.lower)):
        if one.lower() == other.lower():
            raise InputError(
                f"SQL cannot tell the columns {one!r} and {other!r} apart; rename one."
            )
    writer = _Writer(rating, dialect)
    base, *scorecard = map(_double, rating.base[rating.unit.name])
    terms = [writer.term(term) for term in rating.model.components]
    note = f"/* {rating.approximation} */\n" if rating.approximation else ""
    price = rating.unit.price([base, *terms], scorecard, "\n")
    return f"{note}({price})"


@dataclass(frozen=True)
class _Writer:
    rating: Rating
    dialect: str

    def term(self, term: Term) -> str:
        """Return a term's factor, points or effect."""
        unit = self.rating.unit
        if unit.multiplies and any(isinstance(axis, Linear | Slope) for axis in term.axes):
            return f"EXP({self._nested(term.axes, term.coefficients, '0')})"
        return self._nested(term.axes, unit.shown(term.coefficients), str(int(unit.multiplies)))

    def _nested(self, axes: Sequence[Axis], numbers: Floats, neutral: str) -> str:
        if not axes:
            return _number(float(numbers))
        axis, column = axes[0], _name(axes[0].feature)
        own = [self._nested(axes[1:], row, neutral) for row in numbers]
        missing = [(f"{column} IS NULL", own.pop() if axis.has_missing else neutral)]
        if isinstance(axis, GroupLevels):
            cases = [
                (f"CAST({_name(n)} AS INTEGER) = 1", v)
                for n, v in zip(axis.members, own, strict=False)
            ]
            missing, otherwise = [], own[-1]
        elif isinstance(axis, Categories):
            alike: dict[str, list[str]] = {}
            for at, level in enumerate((*axis.levels, *axis.merged)):
                alike.setdefault(own[min(at, len(axis.levels))], []).append(_label(level, axis))
            cases = [(f"{column} IN ({', '.join(labels)})", v) for v, labels in alike.items()]
            otherwise = neutral
        elif isinstance(axis, Steps):
            below = (f"{column} < {self._cut(axis.feature, cut)}" for cut in axis.breaks)
            cases, otherwise = list(zip(below, own, strict=False)), own[-1]
        elif isinstance(axis, Linear):
            cases, otherwise = self._segments(axis, own), own[-1]
        else:
            cases, otherwise = [], f"{column} * 1e0 * {own[0]}"
        space = " " if len(axes) == 1 and len(cases) < 5 else "\n" + "  " * (3 - len(axes))
        lines = [f"WHEN {condition} THEN {value}" for condition, value in (*missing, *cases)]
        return space.join(["CASE", *lines, f"ELSE {otherwise} END"])

    def _segments(self, axis: Linear, values: list[str]) -> list[tuple[str, str]]:
        column, knots = _name(axis.feature), axis.knots
        if axis.feature in self.rating.model.times:
            knots = knots / 1e6
            column = f"EXTRACT(EPOCH FROM {column})"
            if self.dialect == "sqlite":
                days = f"JULIANDAY({_name(axis.feature)}) - 2440587.5"
                column = f"ROUND(({days}) * 86400000) / 1000"
        cases = [(f"{column} < {_double(knots[0])}", values[0])]
        for at, (low, high) in enumerate(itertools.pairwise(knots)):
            share = f"({column} - {_double(low)}) / {_double(high - low)}"
            value = f"{values[at]} + ({values[at + 1]} - {values[at]}) * {share}"
            cases.append((f"{column} < {_double(high)}", value))
        return cases

    def _cut(self, feature: Name, cut: float) -> str:
        if feature not in self.rating.model.times:
            # DuckDB would round a plain decimal to single precision, beside such a column.
            return str(int(cut)) if cut == int(cut) and abs(cut) < 1e7 else _double(cut)
        time = pd.Timestamp(int(np.ceil(cut)), unit="us")
        is_plain = self.dialect == "sqlite" or time == time.normalize()
        # SQLite compares times as text, in which a trailing zero would count.
        text = str(time).rstrip("0") if time.microsecond else label_text(time)
        return _text(text) if is_plain else f"TIMESTAMP {_text(text)}"


def _columns(axis: Axis) -> Sequence[Name]:
    return axis.members if isinstance(axis, GroupLevels) else [axis.feature]


def _name(name: Name) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _double(number: float) -> str:
    """Write a number so that no database takes it for an integer or a fixed-point decimal."""
    text = label_text(float(number))
    return text if "e" in text else f"{text}e0"


def _number(number: float) -> str:
    text = repr(number)
    return text if len(text) <= 8 else _double(number)


def _label(level: Any, axis: Categories) -> str:
    value = cell_value(level)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and not axis.by_text:
        return str(value) if isinstance(value, int) else _double(value)
    if isinstance(value, pd.Timestamp):  # SQLite may store a date with or without its midnight
        return ", ".join(map(_text, dict.fromkeys([label_text(value), str(value)])))
    return _text(label_text(value))  # a database converts it to the type of the column
