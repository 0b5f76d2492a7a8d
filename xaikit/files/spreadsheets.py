"""Exporting tables as an Excel workbook or a folder of CSV files. Text never becomes a formula.

The folder may also hold the user's own files. Its ``guide.csv`` lists each exported table with a
checksum, so that a later export knows which files it may replace or remove.
"""

import csv
import datetime
import io
import math
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xaikit import plugins
from xaikit.data.text import value_text
from xaikit.errors import InputError
from xaikit.files import outputs

# A spreadsheet runs text that starts like this as a formula, unless it is a plain number.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)'*\s*[=+\-@\t\r]")
_SHEET_ROWS, _SHEET_NAME, _WIDEST = 1_048_576, 28, 110


def file_name(text: str) -> str:
    """Turn text into a name that is valid for a file and for a sheet of a workbook."""
    return re.sub(r"[^\w -]", "_", text)[:_SHEET_NAME]


def as_csv(table: pd.DataFrame) -> bytes:
    """Return a table as CSV, without its index. Formula-like text gets a leading apostrophe."""

    def escaped(value: Any) -> Any:
        if isinstance(value, Real) or value is None or value is pd.NaT:
            return value
        text = value_text(value)
        return "'" + text if _FORMULA.match(text) else text

    columns = (pd.Series(map(escaped, column), dtype=object) for _, column in table.items())
    cells = dict(enumerate(columns))
    header = [escaped(str(name)) for name in table.columns]
    # The byte-order mark is what tells Excel that this is UTF-8.
    return pd.DataFrame(cells).to_csv(index=False, header=header).encode("utf-8-sig")


def unescaped(text: str) -> str:
    """Return a CSV cell's text without the apostrophe that `as_csv` may have added."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def write_workbook(path: str | os.PathLike[str], sheets: Mapping[str, pd.DataFrame]) -> Path:
    """Write each table, without its index, on a sheet of an Excel workbook."""
    import xlsxwriter

    for title, table in sheets.items():
        if len(table) >= _SHEET_ROWS:
            raise InputError(
                f"{title} has {len(table):,} rows, more than a sheet holds; write CSV."
            )
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        book.set_properties({"comments": outputs.mark_of(sheets)})
        heading = book.add_format({"bold": True, "bottom": 1})
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        dates = [book.add_format({"num_format": f"yyyy-mm-dd{time}"}) for time in ("", " hh:mm:ss")]
        for title, table in sheets.items():
            sheet = book.add_worksheet(title)
            for at, (name, column) in enumerate(table.items()):
                sheet.write_string(0, at, str(name), heading)
                values = column.tolist()
                texts = {str(name), *(value for value in values if isinstance(value, str))}
                width = max(12, *(len(text) + 3 for text in texts))
                sheet.set_column(at, at, min(width, _WIDEST), wrapped if width > _WIDEST else None)
                for row in np.flatnonzero(column.notna()).tolist():
                    write_cell(sheet, row + 1, at, values[row], dates)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    with outputs.replacing(path) as file:
        file.write(buffer.getvalue())
    return Path(path)


def write_cell(sheet: Any, row: int, column: int, value: Any, dates: list[Any]) -> None:
    """Write a value in its own type. `dates` are the formats without and with a time of day."""
    if isinstance(value, str):
        sheet.write_string(row, column, value)
    elif isinstance(value, bool | np.bool_):
        sheet.write_boolean(row, column, bool(value))
    elif isinstance(value, float | Real) and math.isfinite(value):
        sheet.write_number(row, column, float(value))
    elif isinstance(value, datetime.datetime) and value.tzinfo is None and value.year > 1900:
        sheet.write_datetime(row, column, value, dates[value.time() != datetime.time()])
    else:
        sheet.write_string(row, column, str(value))


_GUIDE, _RELATIVITIES = "guide.csv", "relativities.csv"
_HEADERS = {
    _GUIDE: rb"subject,meaning\r?\n(Study|Rating table),",
    "findings.csv": rb"check,status,finding,",
    _RELATIVITIES: rb"feature,value,(rows|weight)\b",
    "rating-*.csv": rb"term,(feature,)?kind,",
}
_LISTED = "File: "


def table_name(title: str) -> str:
    """Return the name of the CSV file that holds the sheet called `title`."""
    return f"{title.lower().replace(' ', '-')}.csv"


def rating_name(method: str) -> str:
    """Return the name of the file that holds a method's rating table."""
    return table_name(file_name(f"Rating {method}"))


def require_folder(folder: Path, ratings: Iterable[str], subject: str = "Study") -> list[Path]:
    """Return the files that an export with these rating tables would write or remove.

    Raise `InputError` if one of them is not a table that xaikit wrote, or has been edited, or if
    the folder holds an export of another `subject`, which is the first line of the guide.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{str(folder)!r} is a file; give a folder for the tables.")
    earlier = _earlier_tables(folder)
    if earlier and (found := _rows(folder / _GUIDE)[1][0]) != subject:
        raise InputError(
            f"{str(folder)!r} holds the files of a {found.lower()}, which would be lost; give "
            "another folder."
        )
    paths = [folder / name for name in dict.fromkeys([*list(_HEADERS)[:3], *ratings, *earlier])]
    for path in paths if folder.exists() else ():
        outputs.require_writable(path)
        if outputs.has_content(path) and not earlier.get(path.name):
            is_ours = path.name in earlier
            fault = "has been edited" if is_ours else "is not a table that xaikit wrote"
            raise InputError(
                f"{str(path)!r} {fault}, and would be lost; move it, or give another folder."
            )
    return paths


def write_tables(folder: Path, sheets: Mapping[str, pd.DataFrame], is_partial: bool) -> list[Path]:
    """Write each sheet as a CSV file, and remove any tables left over from an earlier export."""
    tables = {table_name(title): table for title, table in sheets.items()}
    if is_partial and _earlier_tables(folder):
        folder = outputs.diverted(folder, folder / "partial")
    affected = require_folder(folder, tables, str(tables[_GUIDE].iloc[0, 0]))
    contents = {name: as_csv(table) for name, table in tables.items() if name != _GUIDE}
    listed = [(_LISTED + name, _checksum(content)) for name, content in contents.items()]
    guide = pd.concat([tables[_GUIDE], pd.DataFrame(listed, columns=tables[_GUIDE].columns)])
    contents = {_GUIDE: as_csv(guide), **contents}
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # no file is replaced until all are written
        for name, content in contents.items():
            file = drafts.enter_context(outputs.replacing(folder / name))
            file.write(content)
            file.flush()
        for path in affected:
            if path.name not in contents:
                path.unlink(missing_ok=True)
    return [folder / name for name in contents]


def listed_tables(folder: Path) -> list[str]:
    """Return the names of the files that a folder's guide lists, whatever its separator."""
    guide = folder / _GUIDE
    text = guide.read_text("utf-8-sig", "replace") if guide.is_file() else ""
    return re.findall(rf'(?m)^"?{_LISTED}([\w-]+\.csv)', text)


def _checksum(content: bytes) -> str:
    lines = b"\n".join(content.splitlines())  # version control may change the line ends
    return f"Checksum {zlib.crc32(lines):08x}"


def _earlier_tables(folder: Path) -> dict[str, bool]:
    """Return the name of each table that xaikit wrote here, and whether it is still unedited."""
    candidates = {
        path.name: path
        for pattern, header in _HEADERS.items()
        for path in sorted(folder.glob(pattern))
        if path.is_file() and outputs.starts_with(path, rb"\xef\xbb\xbf" + header)
    }
    if _GUIDE not in candidates:
        return {}
    entries = (row for row in _rows(candidates[_GUIDE]) if row[0].startswith(_LISTED))
    listed = {row[0].removeprefix(_LISTED): row[-1] for row in entries}
    if listed:
        present = (p for p in sorted(folder.iterdir()) if p.name in listed and p.is_file())
        is_unedited = {p.name: _checksum(p.read_bytes()) == listed[p.name] for p in present}
        return {_GUIDE: True} | is_unedited
    # Version 0.1 listed no files. Its rating tables are named after methods, unlike users' copies.
    compared = _rows(candidates[_RELATIVITIES])[0] if _RELATIVITIES in candidates else []
    ratings = {rating_name(method) for method in (*compared, *plugins.installed("explainers"))}
    ours = (n for n in candidates if n in _HEADERS or re.sub(r"_\d(?=\.csv)", "", n) in ratings)
    return dict.fromkeys(ours, True)


def _rows(path: Path) -> list[list[str]]:
    return list(filter(None, csv.reader(path.read_text("utf-8-sig", "replace").splitlines())))
