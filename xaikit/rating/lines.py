"""The lines of a rating table as they were found, each of which can name its own cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from xlsxwriter.utility import xl_rowcol_to_cell

from xaikit.aliases import Floats
from xaikit.data.frames import as_numbers
from xaikit.errors import InputError, listing
from xaikit.files.cells import TEXT, date_readings, number_readings
from xaikit.files.spreadsheets import unescaped
from xaikit.files.tables import Grid
from xaikit.rating.tables import CONDITION
from xaikit.rating.units import COLUMNS, POINTS
from xaikit.surrogate.labels import label_text

NUMBERS = (*COLUMNS.values(), POINTS)
_CONDITIONS = [name + side for side in ("", "_2") for name in CONDITION]
_HEADINGS = ["term", *_CONDITIONS, *NUMBERS]
_ROWS_SEARCHED = 30
_UNCLEAR = (
    "whose mark could be for decimals or for thousands; write it with no grouping, or with a "
    "fourth decimal."
)


@dataclass(frozen=True, eq=False)
class Lines:
    """Lines of one sheet, file or DataFrame.

    Attributes
    ----------
    source : str
        Names where they are, for messages.
    cells : pandas.DataFrame
        Their text, in all the columns of a pair's table, and in ``term`` and ``number``.
    headings : list of str
        The columns that the source has.
    unit : str
        The heading of the numbers.
    name_of : callable
        Returns the name of the cell in a given row and column.
    marks : str
        The decimal marks that a number such as 1,234 could have here.
    is_semicolon_file : bool
        Whether the source is a CSV file with semicolons, which often has decimal commas.
    """

    source: str
    cells: pd.DataFrame
    headings: list[str]
    unit: str
    name_of: Callable[[int, str], str]
    marks: str = "."
    is_semicolon_file: bool = False

    @classmethod
    def of_grid(cls, grid: Grid) -> "Lines":
        """Return the lines below a sheet's or a file's headings."""
        header = header_row(grid.cells)
        assert header is not None
        headings = [_heading(text) for text in grid.cells.iloc[header]]
        for (row, column), fault in grid.faults.items():
            if row > header and headings[column] in _HEADINGS:
                raise InputError(f"In {grid.source}, {fault}")
        table = grid.cells.iloc[header + 1 :].set_axis(headings, axis=1)
        if grid.separator is not None:
            table = table.astype(object).map(unescaped)
        lines = cls._of(
            grid.source,
            table,
            lambda row, column: f"cell {xl_rowcol_to_cell(row, headings.index(column))}",
        )
        # A number that can be read in only one way shows the file's decimal mark.
        readings = map(number_readings, lines.cells[["number", "to", "to_2"]].to_numpy().flat)
        sure = {mark for own in readings if len(own) == 1 for mark in own}
        marks = "".join(mark for mark in ".," if mark in sure) or ".,"
        return replace(lines, marks=marks, is_semicolon_file=grid.separator == ";")

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Lines":
        """Return a DataFrame's lines."""
        texts = {
            at: ["" if pd.isna(value) is True else label_text(value) for value in column]
            for at, (_, column) in enumerate(frame.items())
        }
        table = pd.DataFrame(texts, pd.RangeIndex(len(frame)))
        table = table.set_axis([_heading(str(name)) for name in frame.columns], axis=1)
        return cls._of("the rating table", table, lambda r, c: f"{c!r} of row {frame.index[r]}")

    @classmethod
    def _of(cls, source: str, table: pd.DataFrame, name_of: Callable[[int, str], str]) -> "Lines":
        table = table.loc[:, table.columns.isin(_HEADINGS)]
        if table.columns.has_duplicates:
            repeated = table.columns[table.columns.duplicated()][0]
            raise InputError(f"In {source}, two columns are headed {repeated!r}; rename one.")
        units = [name for name in NUMBERS if name in table]
        if len(units) > 1:
            raise InputError(
                f"In {source}, the columns {listing(units)} could disagree; keep one, as 'factor' "
                "for a log link, 'odds factor' for a logit link or 'effect' for an identity link."
            )
        needed = ["kind"]
        for side in ("", "_2"):
            if any(name + side in table for name in CONDITION if name + side != "kind"):
                needed += [name + side for name in CONDITION]
        if absent := [name for name in needed if name not in table] or ["factor"] * (not units):
            raise InputError(f"In {source}, no column is headed {absent[0]!r}; restore it.")
        present = table.rename(columns={units[0]: "number"})
        names = ["term", *_CONDITIONS, "number"]
        texts = {name: present[name].tolist() if name in present else "" for name in names}
        for name in {"kind", "kind_2"} & set(present):
            texts[name] = [text.strip().lower() for text in texts[name]]
        cells = pd.DataFrame(texts, table.index, dtype=object)
        cells = cells.loc[[bool("".join(line[1:]).strip()) for line in cells.to_numpy()]]
        return cls(source, cells, list(table.columns), units[0], name_of)

    def only(self, rows: Iterable[int]) -> "Lines":
        """Return some of the lines, by their row numbers."""
        return replace(self, cells=self.cells.loc[list(rows)])

    def cell(self, row: int, column: str) -> str:
        """Return the name of a cell, such as ``cell E4``."""
        return self.name_of(row, self.unit if column == "number" else column)

    def fault(self, row: int, column: str, problem: str) -> InputError:
        """Return an error that names a cell and quotes it, and goes on with `problem`."""
        text = self.cells.loc[row, column]
        content = f"holds {text!r}" if text else "is empty"
        return InputError(f"In {self.source}, {self.cell(row, column)} {content}, {problem}")

    def refuse(self, is_wrong: "pd.Series[bool]", column: str, problem: str) -> None:
        """Raise `InputError` for the first line that is flagged."""
        if is_wrong.any():
            raise self.fault(is_wrong.index[int(is_wrong.argmax())], column, problem)

    def numbers(self, column: str) -> pd.Series:
        """Return a column's numbers, with NaN for any other cell; refuse an ambiguous one."""
        found = []
        for row, text, kind in zip(
            self.cells.index, self.cells[column], self.cells["kind"], strict=True
        ):
            readings, mark = number_readings(text), "," if "," in text else "."
            if len(set(readings.values())) > 1:
                # No factor is in the thousands, though a base rate can be.
                is_factor = column == "number" and self.unit.endswith("factor") and kind != "base"
                is_decimal = is_factor if self.is_semicolon_file else mark == "."
                if not (is_decimal or self.marks == mark):
                    raise self.fault(row, column, _UNCLEAR)
            found.append(readings.get(mark, next(iter(readings.values()), np.nan)))
        return pd.Series(found, self.cells.index, np.float64)

    def positions(self, column: str) -> tuple[Floats, "pd.Series[bool]"]:
        """Return a column's numbers or dates as floats, NaN if empty, and which are dates."""
        texts, values = self.cells[column].str.strip(), self.numbers(column)
        words = texts[values.isna() & (texts != "")]
        try:
            dates = date_readings(column, words.astype(TEXT)) if len(words) else words
        except InputError as error:
            row = next((row for row in words.index if repr(words[row]) in str(error)), None)
            place = self.source if row is None else f"{self.source}, {self.cell(row, column)}"
            raise InputError(f"In {place}: {error}") from None
        if len(others := words.index.difference(dates.index)):
            raise self.fault(others[0], column, "which is not a number or a date; correct it.")
        if len(dates):
            values.loc[dates.index] = as_numbers(dates)
        return values.to_numpy(np.float64), pd.Series(texts.index.isin(dates.index), texts.index)


def header_row(cells: pd.DataFrame) -> int | None:
    """Return the row with a rating table's headings, or None if this is some other table."""
    for row, texts in enumerate(cells.head(_ROWS_SEARCHED).fillna("").to_numpy()):
        found = {_heading(text) for text in texts}
        if "price when written" in found:  # test quotes, whose features may have any name
            return None
        is_base = "kind" in found and not found.isdisjoint(NUMBERS)
        if is_base or len(found & set(CONDITION)) >= 3:
            return row
    return None


def _heading(text: str) -> str:
    return " ".join(text.lower().split()).replace(" 2", "_2")
