"""Reading a table from a CSV, Excel, Parquet or Feather file."""

import csv
import io
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from xaikit.aliases import Name
from xaikit.data.frames import respelled
from xaikit.errors import InputError, describe, listing
from xaikit.files.cells import TEXT, Labels, refuse_other_rows, refuse_sums, table_in, typed_columns

_NO_VALUE = "a formula with no stored value; recalculate and save it in a spreadsheet program."


def sheet_cells(path: Path) -> tuple[pd.DataFrame, dict[tuple[int, int], str]]:
    """Return the cells of the only sheet with data, and a message for each faulty cell.

    The messages are keyed by row and column, counted from zero.
    """
    filled = _filled_sheets(path)
    if len(filled) != 1:
        raise InputError(f"the sheets with data are {listing(filled) or 'none'}; keep exactly one.")
    return _with_faults(path, *filled.popitem())


def _filled_sheets(path: Path) -> dict[str, pd.DataFrame]:
    sheets = pd.read_excel(path, None, header=None, dtype=str, engine="calamine", na_filter=False)
    return {name: cells for name, cells in sheets.items() if not cells.empty}


def _with_faults(
    path: Path, title: str, cells: pd.DataFrame
) -> tuple[pd.DataFrame, dict[tuple[int, int], str]]:
    import xlsxwriter

    search = {".xlsx": _excel_faults, ".xlsm": _excel_faults, ".ods": _open_document_faults}
    found = search[path.suffix.lower()](path, title) if path.suffix.lower() in search else ()
    faults = {
        xlsxwriter.utility.xl_cell_to_rowcol(name): f"cell {name} holds "
        + (f"{error}; correct or empty it." if error else _NO_VALUE)
        for name, error in found
        if error != "#N/A"  # which is a spreadsheet's missing value
    }
    if faults:
        # Fill in the faulty cells, so that a row or column of them is not skipped as empty.
        marks = pd.Series("#ERROR", pd.MultiIndex.from_tuples(list(faults))).unstack()
        width = max(cells.shape[1], *(column + 1 for _, column in faults))
        cells = marks.combine_first(cells).sort_index().reindex(columns=range(width))
    return cells.astype(TEXT).fillna(""), faults


def _excel_faults(path: Path, title: str) -> Iterator[tuple[str, str | None]]:
    """Yield the cells with an error or an uncalculated formula, which calamine leaves empty."""
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == title)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"""t=["']e["']|[<:]f[ >/]""", content):
        return
    # Libraries that cannot calculate store 0 as a formula's value, and ask for a recalculation.
    is_uncalculated = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    cells = ElementTree.fromstring(content).findall(".//{*}c[@r]")
    formulas = {c: c.findtext("{*}v") for c in cells if c.find("{*}f") is not None}
    are_placeholders = is_uncalculated and set(formulas.values()) <= {"0", "", None}
    for cell in cells:
        if cell.get("t") == "e":
            yield cell.attrib["r"], cell.findtext("{*}v")
        elif cell in formulas:
            has_value = formulas[cell] or cell.get("t") == "str"
            if are_placeholders or not has_value:
                yield cell.attrib["r"], None


def _open_document_faults(path: Path, title: str) -> Iterator[tuple[str, str | None]]:
    """Yield the faulty cells of an OpenDocument file, which stores repeated cells only once."""
    import xlsxwriter

    def attributes(element: ElementTree.Element) -> dict[str, str]:
        return {key.rpartition("}")[2]: value for key, value in element.items()}

    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b":formula=" not in content:
        return
    tables = ElementTree.fromstring(content).iterfind(".//{*}table")
    sheet, row = next(table for table in tables if attributes(table).get("name") == title), 0
    for line in sheet.iterfind(".//{*}table-row"):
        column = 0
        for cell in line:
            own, text = attributes(cell), "".join(cell.itertext()).strip()
            is_error = "error" in cell.attrib.values() and text.startswith(("#", "Err:"))
            if is_error or ("formula" in own and "value-type" not in own and not len(cell)):
                yield xlsxwriter.utility.xl_rowcol_to_cell(row, column), text
            column += int(own.get("number-columns-repeated", 1))
        row += int(attributes(line).get("number-rows-repeated", 1))


_TYPED: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".feather": pd.read_feather,
}
_DELIMITED, _WORKBOOKS = (".csv", ".tsv"), (".xlsx", ".xlsm", ".xls", ".ods")
_CHARACTERS_SEARCHED = 100_000  # how much of the file is used to detect the separator
# A sentinel last row. It detects an unclosed quote, after which DuckDB silently drops the rest.
_END = "end of the file"


@dataclass(frozen=True)
class Usage:
    """Which columns of a file are needed, and which of them hold labels.

    Attributes
    ----------
    names : sequence of names
        The columns that are needed. The file may spell them with other case and spacing.
    needs_all : bool
        Whether every other column is needed too. A column that is not needed is never checked.
    labels : callable
        Returns the known labels of each categorical column. It is not called for Parquet or
        Feather files, which store their types.
    identifier : name or None
        A column that only names the rows, and so is kept as written.
    """

    names: Sequence[Name] = ()
    needs_all: bool = True
    labels: Callable[[], Labels] = dict
    identifier: Name = None


UsageOf = Callable[[list[Name]], Usage]


def read_table(
    path: Path, encoding: str = "utf-8-sig", usage_of: UsageOf = lambda columns: Usage()
) -> pd.DataFrame:
    """Return the table in a Parquet, Feather, CSV or TSV file, or in a workbook's only sheet.

    `usage_of` is given the names of the file's columns, and says how they will be used.
    """
    suffix, suffixes = path.suffix.lower(), [*_TYPED, *_DELIMITED, *_WORKBOOKS]
    if not path.exists():
        raise InputError(f"There is no data file at {str(path)!r}; check the path.")
    if suffix not in suffixes:
        raise InputError(
            f"Cannot tell how to read {str(path)!r}; give a file ending in {listing(suffixes)}."
        )
    separator, faults = None, dict[tuple[int, int], str]()
    with _errors_naming_file(path, encoding):
        if suffix in _TYPED:
            table = _TYPED[suffix](path)
        else:
            if suffix in _DELIMITED:
                cells, separator = _delimited_cells(path.read_text(encoding))
            else:
                cells, faults = sheet_cells(path)
            table, positions = table_in(cells)
    columns: list[Name] = list(table.columns)
    usage = usage_of(columns)
    table = table.rename(columns=dict(zip(columns, respelled(columns, usage.names), strict=True)))
    if suffix in _TYPED:
        return table
    labels, is_needed = usage.labels(), table.columns.isin(usage.names) | usage.needs_all
    is_identifier = table.columns.isin([usage.identifier])
    with _errors_naming_file(path, encoding):
        refuse_other_rows(table, labels)
        needed = set(positions[is_needed])
        for (row, column), fault in faults.items():
            if column in needed and row in table.index:
                raise InputError(fault)
        typed = typed_columns(table, is_needed & ~is_identifier, labels, separator)
        refuse_sums(typed)
    return typed.loc[:, is_needed | ~typed.columns.duplicated()]


@dataclass(frozen=True)
class Grid:
    """The cells of one sheet or CSV file, as text.

    Attributes
    ----------
    source : str
        Names the file, and any sheet, for messages.
    cells : pandas.DataFrame
        The cells, labelled by their row and column, counted from zero.
    separator : str or None
        The file's delimiter, or None for a sheet.
    faults : mapping
        A message for each cell that holds an error or an uncalculated formula.
    """

    source: str
    cells: pd.DataFrame
    separator: str | None = None
    faults: Mapping[tuple[int, int], str] = field(default_factory=dict)


def has_grids(path: Path) -> bool:
    """Tell whether a file is named like a CSV file or a workbook."""
    return path.suffix.lower() in (*_DELIMITED, *_WORKBOOKS)


def read_grids(path: Path, encoding: str, is_wanted: Callable[[pd.DataFrame], bool]) -> list[Grid]:
    """Return a CSV file's cells, or those of each sheet of a workbook, if they are wanted."""
    with _errors_naming_file(path, encoding):
        if path.suffix.lower() in _DELIMITED:
            # An empty line would be skipped, and the rows below it would get the wrong numbers.
            text = re.sub(r'(?m)"[^"]*"|^(?=\n)', lambda m: m[0] or " ", path.read_text(encoding))
            cells, separator = _delimited_cells(text)
            return [Grid(repr(str(path)), cells.fillna(""), separator)] * is_wanted(cells)
        sheets = {name: own for name, own in _filled_sheets(path).items() if is_wanted(own)}
        checked = {title: _with_faults(path, title, cells) for title, cells in sheets.items()}
    return [
        Grid(f"{str(path)!r}, sheet {title!r}", cells, None, faults)
        for title, (cells, faults) in checked.items()
    ]


@contextmanager
def _errors_naming_file(path: Path, encoding: str) -> Iterator[None]:
    """Turn any error into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {str(path)!r}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{str(path)!r} is not {encoding.removesuffix('-sig')} text; name its encoding with "
            "--encoding, such as cp1252 or utf-16."
        ) from None
    except Exception as error:  # each reader has errors of its own
        raise InputError(
            f"Cannot read {str(path)!r} ({describe(error)[:200]}); save it again."
        ) from error


def _delimited_cells(text: str) -> tuple[pd.DataFrame, str]:
    """Return the cells of a CSV or TSV file as text, and its separator.

    An empty cell is empty text, and a cell beyond the end of its line is missing.
    """
    import duckdb
    import pyarrow

    if not text.strip():
        raise InputError("there are no rows; give at least one.")
    separator, width = _separator_and_width(text[:_CHARACTERS_SEARCHED])
    columns = {str(at): "VARCHAR" for at in range(width + 1)}  # one for a stray separator
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        # Read a UTF-8 copy, because DuckDB knows few encodings and treats a path as a glob pattern.
        copy = Path(folder) / "table.csv"
        copy.write_text(f"{text}\n{_END}\n", "utf-8")
        # Left to itself, DuckDB guesses the quotes from the first rows, and splits 1,5;2,5 at the
        # commas. Line breaks inside quotes need a single thread when short rows are padded.
        query = f"""FROM read_csv(?, auto_detect = false, header = false, columns = {columns},
            delim = ?, quote = '"', escape = '"', null_padding = true, parallel = false,
            nullstr = chr(10), allow_quoted_nulls = false)"""
        try:
            cells = pyarrow.table(database.sql(query, params=[str(copy), separator]))
        except (duckdb.InvalidInputException, OSError) as error:  # Arrow re-raises it as OSError
            if not (line := re.search(r"CSV Error on Line: (\d+)", str(error))):
                raise
            raise InputError(
                f"line {line[1]} has an unmatched quote or too many "
                'cells; put quotes around a cell that holds a separator, and write a " in it as "".'
            ) from error
    if cells[0][-1:].to_pylist() != [_END]:
        raise InputError(f"a quote opens near line {len(cells):,} and never closes; correct it.")
    return cells[:-1].to_pandas(types_mapper=lambda _: TEXT), separator


def _separator_and_width(text: str) -> tuple[str, int]:
    """Return the separator that gives the most rows of equal width, and the largest width."""
    widths = {}
    for separator in "\t;,|":
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        widths[separator] = [len(row) for row in rows]

    def consistency(separator: str) -> tuple[int, int]:
        counts = Counter(width for width in widths[separator] if width > 1)
        return max(((count, width) for width, count in counts.items()), default=(0, 0))

    best = max(widths, key=consistency)
    return best, max(1, *widths[best])
