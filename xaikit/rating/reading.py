"""Reading a rating table back as a model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.errors import InputError
from xaikit.files.spreadsheets import listed_tables, table_name
from xaikit.files.tables import has_grids, read_grids
from xaikit.rating.lines import Lines, header_row
from xaikit.rating.tables import GUIDE, QUOTES
from xaikit.rating.terms import term_of
from xaikit.rating.units import COLUMNS, POINTS, SCORECARD, Unit
from xaikit.surrogate.additive import AdditiveSurrogate
from xaikit.surrogate.rating import kind_of


def read_rating_table(
    source: str | os.PathLike[str] | pd.DataFrame, *, encoding: str = "utf-8-sig"
) -> AdditiveSurrogate:
    """Return a rating table as a model, which `Problem` takes like any other.

    The table may have been edited: its numbers changed, and its lines inserted, deleted or sorted.
    Sheets, files and columns without a rating table's headings are not read.

    Parameters
    ----------
    source : path or pandas.DataFrame
        What `AdditiveSurrogate.to_excel`, `to_csv` or `rating_table` gave: a workbook, a folder, or
        one table, which may also be a CSV file.
    encoding : str
        The encoding of CSV files.

    Returns
    -------
    AdditiveSurrogate
        Its ``predict`` gives the price on the link scale, such as its logarithm.

    Raises
    ------
    InputError
        If bands overlap or leave a gap, or a factor is not a number. The message names the cell.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> lines = [
    ...     (None, "base", None, None, 200),
    ...     ("age", "range", None, 25, 1.5),
    ...     ("age", "range", 25, None, 1.0),
    ... ]
    >>> table = pd.DataFrame(lines, columns=["feature", "kind", "value", "to", "factor"])
    >>> tariff = xk.read_rating_table(table)
    >>> np.exp(tariff.predict(pd.DataFrame({"age": [24, 25]}))).round(2).tolist()
    [300.0, 200.0]
    """
    if isinstance(source, pd.DataFrame):
        return _model("the rating table", [Lines.of_frame(source)])
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Give a rating table as a path or a pandas DataFrame, not a {type(source).__name__}."
        )
    grids = [
        grid
        for file in _files(Path(source))
        for grid in read_grids(file, encoding, lambda cells: header_row(cells) is not None)
    ]
    if not grids:
        raise InputError(
            f"{str(source)!r} is not a rating table, as nothing in it has the headings feature, "
            "kind, value, to and factor; give what a surrogate's to_excel or to_csv wrote."
        )
    tables = [Lines.of_grid(grid) for grid in grids]
    # A file that does not show its decimal mark has that of the files that were saved like it.
    shown = {own.marks for own in tables if own.is_semicolon_file} - {".,"}
    if len(shown) == 1:
        tables = [replace(t, marks=min(shown)) if t.is_semicolon_file else t for t in tables]
    return _model(repr(str(source)), tables)


def may_be_rating_table(path: Path) -> bool:
    """Tell whether a path is a folder, a workbook or a CSV file."""
    return path.is_dir() or (path.is_file() and has_grids(path))


def _files(path: Path) -> list[Path]:
    if not may_be_rating_table(path):
        raise InputError(
            f"There is no workbook, CSV file or folder at {str(path)!r}; check the path."
        )
    if path.is_file():
        return [path]
    others, listed = [table_name(GUIDE), table_name(QUOTES)], listed_tables(path)
    for name in listed:
        if name not in others and not (path / name).is_file():
            raise InputError(
                f"{str(path / name)!r} is missing; restore it, or delete its line in guide.csv."
            )
    added = sorted(file.name for file in path.iterdir() if file.suffix.lower() == ".csv")
    names = (name for name in dict.fromkeys([*listed, *added]) if name not in others)
    return [path / name for name in names if not name.startswith((".", "~$"))]


def _model(source: str, tables: list[Lines]) -> AdditiveSurrogate:
    for table in tables:
        if table.unit != tables[0].unit:
            raise InputError(
                f"The numbers are headed {table.unit!r} in {table.source}, but {tables[0].unit!r} "
                f"in {tables[0].source}; use one heading."
            )
    unit, intercept = _base(source, tables)
    terms, times, found = [], dict[Name, str](), dict[frozenset[tuple[Name, str]], Lines]()
    for lines in (own for table in tables for own in _terms_in(table)):
        term, are_dates = term_of(lines, unit.effects(_numbers(lines).to_numpy()))
        key = frozenset((axis.feature, kind_of(axis)) for axis in term.axes)
        if (first := found.setdefault(key, lines)).source != lines.source:
            problem = f"which also has a table in {first.source}; keep one of them."
            raise lines.fault(lines.cells.index[0], "feature", problem)
        terms.append(term)
        times |= {n: "date" for n, dated in zip(term.features, are_dates, strict=True) if dated}
    return AdditiveSurrogate(intercept, tuple(terms), unit.link, times, unit.scorecard)


def _numbers(lines: Lines) -> pd.Series:
    numbers = lines.numbers("number")
    lines.refuse(~np.isfinite(numbers), "number", "but must be a plain number; correct it.")
    is_positive = lines.cells["kind"].isin(SCORECARD[1:]) | lines.unit.endswith("factor")
    lines.refuse(is_positive & (numbers <= 0), "number", "but must be above 0; correct it.")
    return numbers


def _base(source: str, tables: list[Lines]) -> tuple[Unit, float]:
    """Return what the numbers are, and the intercept."""
    heading, found = tables[0].unit, dict[str, float]()
    needed = ["base", *(SCORECARD if heading == POINTS else ())]
    for table in tables:
        lines = table.only(table.cells.index[table.cells["kind"].isin(["base", *SCORECARD])])
        for row, kind, number in zip(
            lines.cells.index, lines.cells["kind"], _numbers(lines), strict=True
        ):
            if kind in found or kind not in needed:
                raise lines.fault(row, "kind", "which is one such line too many; delete it.")
            found[kind] = number
    if absent := [kind for kind in needed if kind not in found]:
        raise InputError(f"In {source}, no line is of the kind {absent[0]!r}; add one.")
    if heading == POINTS:
        reference, odds, to_double = (found[kind] for kind in SCORECARD)
        unit = Unit("logit", (reference, odds, to_double))
    else:
        unit = Unit(next(link for link, name in COLUMNS.items() if name == heading))
    return unit, float(unit.effects(np.array(found["base"]), is_base=True))


def _terms_in(table: Lines) -> Iterator[Lines]:
    """Yield the lines of each term. A line with no ``term`` joins the first with its features."""
    lines = table.only(table.cells.index[~table.cells["kind"].isin(["base", *SCORECARD])])
    cells = lines.cells
    if cells.empty:
        return
    if "feature" not in lines.headings:
        raise lines.fault(cells.index[0], "kind", "which is not a kind of base line; correct it.")
    problem = "but every line needs its feature; fill it in."
    lines.refuse(cells["feature"] == "", "feature", problem)
    has_second = (cells[["kind_2", "value_2", "to_2"]] != "").any(axis=1)
    lines.refuse(has_second & (cells["feature_2"] == ""), "feature_2", problem)
    for _, alike in cells.groupby(["feature", "feature_2"], sort=False):
        numbered = alike["term"][alike["term"] != ""]
        terms = alike["term"].replace("", numbered.iloc[0] if len(numbered) else "")
        for _, own in alike.groupby(terms, sort=False):
            yield lines.only(own.index)
