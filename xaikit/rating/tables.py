"""An additive surrogate in the form that every export shares."""

import decimal
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.groups import NONE
from xaikit.engine.links import LINKS
from xaikit.errors import InputError
from xaikit.files.spreadsheets import file_name, table_name
from xaikit.rating.units import SCORECARD, Unit
from xaikit.surrogate.additive import AdditiveSurrogate, Term
from xaikit.surrogate.axes import Axis, Categories, GroupLevels, Linear, Slope, Spline
from xaikit.surrogate.labels import label_key, label_text
from xaikit.surrogate.rating import KINDS, kind_of, term_lines, without_splines

GUIDE, BASE, QUOTE, QUOTES = "Guide", "Base", "Quote", "Test quotes"
SUBJECT = "Rating table"
DATES = np.dtype("datetime64[us]")
CONDITION = ("feature", "kind", "value", "to")
_RESERVED = (GUIDE, BASE, QUOTE, QUOTES, "History", "Findings", "Relativities")


@dataclass(frozen=True, eq=False)
class Rating:
    """A surrogate's tables, with one number for each line.

    Attributes
    ----------
    model : AdditiveSurrogate
        What the tables say: the surrogate, with any spline replaced by points.
    unit : Unit
        What the numbers are.
    approximation : str
        A sentence on how far that is from the surrogate; empty if they are the same.
    """

    model: AdditiveSurrogate
    unit: Unit
    approximation: str

    @classmethod
    def of(cls, surrogate: AdditiveSurrogate) -> "Rating":
        """Return a surrogate's tables; raise `InputError` if tables cannot give its price."""
        unit = Unit(surrogate.link, surrogate.scorecard if surrogate.link == "logit" else None)
        traced = [without_splines(term) for term in surrogate.components]
        for axis in (axis for term in traced for axis in term.axes):
            _require_listable(axis, surrogate.times.get(axis.feature))
        model = replace(surrogate, components=tuple(map(_with_every_member, traced)))
        return cls(model, unit, _approximation(surrogate, traced))

    @cached_property
    def terms(self) -> dict[str, Term]:
        """The terms, by titles that suit a sheet and a file."""
        found: dict[str, Term] = {}
        taken = set(map(table_name, _RESERVED))
        for term in self.model.components:
            title = stem = file_name(" x ".join(map(str, term.features))).strip() or "_"
            count = 1
            while table_name(title) in taken:
                count += 1
                title = f"{stem[:26]} {count}"
            taken.add(table_name(title))
            found[title] = term
        return found

    @cached_property
    def base(self) -> pd.DataFrame:
        """The base rate, and a scorecard's scale."""
        number = float(self.unit.shown(np.array([self.model.intercept]), is_base=True)[0])
        lines = [("base", number), *zip(SCORECARD, self.unit.scorecard or (), strict=False)]
        return pd.DataFrame(lines, columns=["kind", self.unit.name])

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each term's lines, by its title."""
        found, dtypes = {}, dict.fromkeys(self.model.times, DATES)
        for title, term in self.terms.items():
            lines = term_lines(term, dtypes)
            numbers = self.unit.shown(lines.pop("effect").to_numpy())
            for name in lines.columns[lines.columns.str.startswith(("feature", "value", "to"))]:
                lines[name] = pd.Series([cell_value(value) for value in lines[name]], dtype=object)
            found[title] = lines.assign(**{self.unit.name: numbers})
        return found

    @cached_property
    def axes(self) -> dict[Name, list[Axis]]:
        """Each feature's distinct axes."""
        found: dict[Name, list[Axis]] = {name: [] for name in self.model.features}
        for axis in dict.fromkeys(axis for term in self.model.components for axis in term.axes):
            found[axis.feature].append(axis)
        return found

    def lines(self) -> pd.DataFrame:
        """Return all the tables as one, with the number of each line's ``term``."""
        parts = [self.base, *self.tables.values()]
        table = pd.concat([own.assign(term=at) for at, own in enumerate(parts)], ignore_index=True)
        conditions = [name + side for side in ("", "_2") for name in CONDITION]
        return table[[name for name in ("term", *conditions, self.unit.name) if name in table]]

    def prices(self, rows: pd.DataFrame) -> Floats:
        """Return the price of each row."""
        return LINKS[self.unit.link].inverse(self.model.predict(rows))

    def rules(self) -> dict[str, str]:
        """Return the rules for reading these tables, by their subject."""
        used = {kind_of(axis) for axes in self.axes.values() for axis in axes} | {"missing"}
        rules = {SUBJECT: f"{self.unit.rule} It leaves out any offset, such as exposure."}
        rules |= {f"Kind: {k}": rule.replace("`", '"') for k, rule in KINDS.items() if k in used}
        if "level" in used:
            rules["Labels"] = (
                "A label must match exactly, in case and spaces too, and no character is a "
                "wildcard. A level with an empty value is empty text, which is not missing."
            )
        if used & {"point", "per unit"} and self.unit.multiplies:
            rules["Effects"] = "A line's effect is the natural logarithm of its factor."
        if any(len(term.axes) == 2 for term in self.model.components):
            rules["Pairs"] = "A line with two features applies to the extent that both match."
        if self.model.times.keys() & self.axes.keys():
            rules["Dates"] = "A date stands for its midnight. Times that have a zone are in UTC."
        return rules | ({"Approximation": self.approximation} if self.approximation else {})


def cell_value(value: Any) -> Any:
    """Return a label or a number as a plain value that a file can hold; None if it is missing."""
    if not isinstance(value, tuple) and pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp) and value.tzinfo is None:
        return value
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, float | int) and not isinstance(plain, bool):
        if abs(plain) < 1e15:
            return int(plain) if plain == int(plain) else plain
        return plain if isinstance(plain, float) else str(plain)  # a spreadsheet would round it
    return plain if isinstance(plain, bool) else label_text(plain)


def spreadsheet_cut(cut: float) -> float:
    """Return a cut point in the 15 digits that a spreadsheet keeps.

    A short number beside it, as 11.1 is beside 11.100000000000001, stays in the same band.
    """
    short = float(f"{cut:.12g}")
    if abs(short - cut) > 2e-14 * abs(cut):
        return float(decimal.Context(15, decimal.ROUND_FLOOR).create_decimal(repr(float(cut))))
    return short if short >= cut else float(f"{short + 1e-13 * abs(short):.15g}")


def _require_listable(axis: Axis, time: str | None) -> None:
    name, kind = axis.feature, kind_of(axis)
    if isinstance(axis, GroupLevels) and kind != "one-hot":
        raise InputError(
            f"The group {name!r} is not one-hot, so a rating engine cannot look it up; fit the "
            "surrogate without that group, or make it one categorical column."
        )
    if time == "duration" or (time and isinstance(axis, Slope)):
        what = "a duration" if time == "duration" else "a date with a straight line"
        raise InputError(
            f"{name!r} is {what}, which has no unit in a rating table; convert the column to a "
            "number, such as days, and fit again."
        )
    if isinstance(axis, Categories):
        texts = pd.Index([label_key(level) for level in (*axis.levels, *axis.merged)])
        if texts.has_duplicates:
            raise InputError(
                f"Two levels of {name!r} are both written {texts[texts.duplicated()][0]!r}; give "
                "the column one type, and fit again."
            )


def _with_every_member(term: Term) -> Term:
    """List all the columns of a one-hot group, which the line for none of them depends on."""
    axes, coefficients = list(term.axes), term.coefficients
    for side, axis in enumerate(term.axes):
        if isinstance(axis, GroupLevels):
            levels = pd.Index([*axis.members, NONE], tupleize_cols=False)
            coefficients = np.insert(coefficients, axis.size, 0.0, side)
            coefficients = coefficients.take(axis.codes(pd.Series(levels)), side)
            axes[side] = replace(axis, levels=levels, merged=levels[:0], has_missing=False)
    return Term(tuple(axes), coefficients)


def _approximation(surrogate: AdditiveSurrogate, traced: list[Term]) -> str:
    """Measure how far the points are from the splines, halfway between points."""
    gaps = []
    for term, points in zip(surrogate.components, traced, strict=True):
        if not any(isinstance(axis, Spline) for axis in term.axes):
            continue
        columns = [_samples(axis) for axis in points.axes]
        places = np.indices([len(column) for column in columns]).reshape(len(columns), -1)
        rows = [column.take(own) for column, own in zip(columns, places, strict=True)]
        exact, listed = (
            own.at([axis.basis(row) for axis, row in zip(own.axes, rows, strict=True)])
            for own in (term, points)
        )
        gaps.append(np.abs(exact - listed).max())
    if not gaps:
        return ""
    return (
        "Splines are approximated by points. In the range of the data, the result is within about "
        f"{sum(gaps):.1g} of the surrogate on the {surrogate.link} scale. Further outside that "
        "range than its own width, the points stay level where a spline goes on."
    )


def _samples(axis: Axis) -> pd.Series:
    if isinstance(axis, Categories):
        return pd.Series([*axis.levels, *axis.merged[:1]], dtype=object)
    if isinstance(axis, Linear):
        knots = axis.knots[1:-1] if len(axis.knots) > 3 else axis.knots
        return pd.Series(np.append(knots, (knots[1:] + knots[:-1]) / 2))
    return pd.Series(np.append(getattr(axis, "breaks", []), -1.0))
