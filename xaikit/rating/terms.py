"""Checking the lines of one table, and making a term of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.groups import NONE
from xaikit.errors import InputError, listing
from xaikit.rating.lines import Lines
from xaikit.surrogate.additive import Term
from xaikit.surrogate.axes import Axis, Categories, GroupLevels, Linear, Slope, Steps
from xaikit.surrogate.labels import label_text

_KINDS = ("range", "level", "point", "per unit", "one-hot", "missing")
_CURES = {
    1: "make the bands meet, and leave the outer ends of the first and last ones empty",
    2: "make the bands meet, and give every combination of the two features a line",
}


@dataclass(frozen=True)
class _Side:
    """One feature of a table. Each line covers the coefficients from `starts` up to `stops`."""

    axis: Axis
    starts: Ints
    stops: Ints
    suffix: str
    is_date: bool


def term_of(lines: Lines, effects: Floats) -> tuple[Term, list[bool]]:
    """Return the term that some lines describe, and which of its features are dates.

    Raise `InputError` unless exactly one line covers each combination of bands and levels.
    """
    is_pair = bool(lines.cells["feature_2"].iloc[0])
    sides = [_side(lines, suffix) for suffix in ("", "_2")[: 1 + is_pair]]
    owners = np.full([side.axis.size for side in sides], -1)
    for at in range(len(effects)):
        covered = tuple(slice(side.starts[at], side.stops[at]) for side in sides)
        if (other := owners[covered].max()) >= 0:
            raise _overlap(lines, sides, other, at)
        owners[covered] = at
    if (owners < 0).any():
        raise _gap(lines, sides, owners)
    return Term(tuple(side.axis for side in sides), effects[owners]), [s.is_date for s in sides]


def _side(lines: Lines, suffix: str) -> _Side:
    kind, value, to = (name + suffix for name in ("kind", "value", "to"))
    cells, name = lines.cells, lines.cells["feature" + suffix].iloc[0]
    lines.refuse(~cells[kind].isin(_KINDS), kind, f"but must be one of {listing(_KINDS)}.")
    is_known = (cells[kind] != "missing").to_numpy(bool)
    known = lines.only(cells.index[is_known])
    shape = known.cells[kind].mode().iloc[0] if is_known.any() else "range"
    known.refuse(
        known.cells[kind] != shape, kind, f"among lines of the kind {shape}; use one kind."
    )
    for column, kinds in ((value, ["missing", "per unit"]), (to, set(_KINDS) - {"range"})):
        is_stray = cells[kind].isin(kinds) & (cells[column].str.strip() != "")
        lines.refuse(is_stray, column, "which a line of its kind does not use; empty it.")
    shared = {"feature": name, "has_missing": not is_known.all()}
    axis: Axis
    starts: Ints
    starts, stops, is_date = np.zeros(len(known.cells), np.intp), None, False
    if shape == "range":
        breaks, starts, stops, is_date = _ranges(known, value, to)
        axis = Steps(**shared, breaks=breaks)
    elif shape == "point":
        points, are_dates = known.positions(value)
        known.refuse(
            pd.Series(~np.isfinite(points), are_dates.index, bool), value, "but needs a number."
        )
        is_date = _all_or_none(known, are_dates, value, are_dates.any())
        knots, starts = np.unique(points, return_inverse=True)
        if len(knots) < 2:
            raise known.fault(known.cells.index[0], value, "the only point; add a second one.")
        axis = Linear(**shared, knots=knots)
    elif shape == "per unit":
        axis = Slope(**shared)
    else:
        starts, levels = pd.factorize(pd.Index(_labels(known, value, shape == "level")))
        axis = Categories(**shared, levels=levels, by_text=True)
        if shape == "one-hot":
            axis = GroupLevels(**shared, levels=levels, members=tuple(levels[levels != NONE]))
    first, last = np.full(len(cells), axis.size - 1), np.full(len(cells), axis.size)
    first[is_known], last[is_known] = starts, starts + 1 if stops is None else stops
    return _Side(axis, first, last, suffix, is_date)


def _all_or_none(lines: Lines, are_dates: "pd.Series[bool]", column: str, is_date: Any) -> bool:
    is_filled = lines.cells[column].str.strip() != ""
    lines.refuse(is_filled & ~are_dates & is_date, column, "among dates; write it as 2024-01-31.")
    return bool(is_date)


def _ranges(lines: Lines, value: str, to: str) -> tuple[Floats, Ints, Ints, bool]:
    (lows, low_dates), (highs, high_dates) = lines.positions(value), lines.positions(to)
    is_date = _all_or_none(lines, low_dates, value, low_dates.any() or high_dates.any())
    _all_or_none(lines, high_dates, to, is_date)
    lows, highs = np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)
    is_empty = pd.Series(lows >= highs, lines.cells.index)
    lines.refuse(is_empty, to, "so its band is empty; make it more than the band's lower end.")
    edges = np.unique([-np.inf, *lows, *highs, np.inf])
    return edges[1:-1], np.searchsorted(edges, lows), np.searchsorted(edges, highs), is_date


def _labels(lines: Lines, column: str, may_convert: bool) -> list[Any]:
    """Return the labels as booleans or numbers if that loses nothing, or else as text."""
    texts = lines.cells[column].tolist()
    lowered = [text.strip().lower() for text in texts]
    if may_convert and set(lowered) <= {"true", "false"} and len({*lowered}) == len({*texts}):
        return [text == "true" for text in lowered]
    plain = [text.replace(",", ".") for text in texts] if lines.is_semicolon_file else texts
    try:
        numbers = [float(text) for text in plain]
    except ValueError:
        return texts
    if not (may_convert and np.isfinite(numbers).all() and list(map(label_text, numbers)) == plain):
        return texts
    return [int(n) if n.is_integer() and abs(n) < 1e15 else n for n in numbers]


def _overlap(lines: Lines, sides: list[_Side], earlier: int, later: int) -> InputError:
    rows = lines.cells.index
    for side in sides:
        spans = [(side.starts[at], side.stops[at], rows[at]) for at in (earlier, later)]
        if spans[0][:2] != spans[1][:2]:
            (*_, lower), (*_, upper) = sorted(spans)
            other = lines.cell(upper, "value" + side.suffix)
            problem = f"so its band overlaps the one that starts in {other}; make them meet."
            return lines.fault(lower, "to" + side.suffix, problem)
    column = "kind" if lines.cells.loc[rows[later], "kind"] == "missing" else "value"
    other = lines.cell(rows[earlier], column)
    return lines.fault(rows[later], column, f"so its line repeats that of {other}; delete one.")


def _gap(lines: Lines, sides: list[_Side], owners: Ints) -> InputError:
    """Name the end of a band that borders on a gap, or else a line that lacks a partner."""
    rows, holes = lines.cells.index, np.argwhere(owners < 0)
    for hole in holes:
        for at, side in enumerate(sides):
            bands = side.axis.ordered_size if isinstance(side.axis, Steps) else 0
            for step, column, word in ((-1, "to", "above"), (1, "value", "below")):
                beside = hole + step * (np.arange(len(sides)) == at)
                if hole[at] < bands and 0 <= beside[at] < bands and owners[tuple(beside)] >= 0:
                    problem = f"which leaves a gap {word} it; {_CURES[len(sides)]}."
                    return lines.fault(rows[owners[tuple(beside)]], column + side.suffix, problem)
    one, *others = (
        rows[int(np.argmax((side.starts <= place) & (place < side.stops)))]
        for side, place in zip(sides, holes[0], strict=True)
    )
    if not others:
        return lines.fault(one, "kind", "and no line covers the other values; add them.")
    partner = lines.cell(others[0], "value_2")
    return lines.fault(one, "value", f"but has no line with {partner}, which is a gap; add one.")
