"""Reading a table from a file."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from xaikit.data.cells import typed_columns
from xaikit.errors import InputError, describe, listing

_ROWS_SEARCHED = 30  # for the column names


def read_table(path: Path, encoding: str = "utf-8-sig") -> pd.DataFrame:
    """Return the table in a Parquet, Feather, CSV or TSV file, or in a workbook's only sheet."""
    readers: dict[str, Callable[[], pd.DataFrame]] = {
        ".parquet": lambda: pd.read_parquet(path),
        ".feather": lambda: pd.read_feather(path),
        **dict.fromkeys([".csv", ".tsv"], lambda: _text_table(path, encoding)),
        **dict.fromkeys(
            [".xlsx", ".xlsm", ".xls", ".ods"], lambda: typed_columns(_table_in(_sheet_cells(path)))
        ),
    }
    if not path.exists():
        raise InputError(f"There is no data file at {str(path)!r}; check the path.")
    if path.suffix.lower() not in readers:
        raise InputError(
            f"Cannot tell how to read {str(path)!r}; give a file ending in {listing(readers)}."
        )
    try:
        return readers[path.suffix.lower()]()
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


def _text_table(path: Path, encoding: str) -> pd.DataFrame:
    import duckdb
    import pyarrow

    text = path.read_text(encoding)
    if not text.strip():
        raise InputError("there are no rows; give at least one.")
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        # A copy, because DuckDB knows few encodings, and reads a path as a pattern.
        copy = Path(folder) / "table.csv"
        copy.write_text(text, "utf-8")
        options = "header = false, all_varchar = true, null_padding = true, comment = ''"
        options += ", parallel = false"  # which line breaks inside quotes need
        cells = pyarrow.table(database.sql(f"FROM read_csv(?, {options})", params=[str(copy)]))
        sniffed = database.sql(f"SELECT Delimiter FROM sniff_csv(?, {options})", params=[str(copy)])
        has_semicolons = sniffed.fetchall() == [(";",)]
    return typed_columns(_table_in(cells.to_pandas()), may_group_by_points=has_semicolons)


def _sheet_cells(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(path, None, header=None, dtype="str", engine="calamine", na_filter=False)
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if len(filled) != 1:
        raise InputError(f"the sheets with data are {listing(filled) or 'none'}; keep exactly one.")
    return next(iter(filled.values()))


def _table_in(cells: pd.DataFrame) -> pd.DataFrame:
    """Find the table in a grid of text: below any title, and without empty rows."""
    cells = cells.apply(lambda column: column.str.strip())
    cells = cells.mask(cells == "").dropna(how="all").dropna(how="all", axis=1)
    flags = cells.head(_ROWS_SEARCHED).notna().to_numpy()
    # A title fills a cell or two; the names fill about as many as the fuller rows do, though a
    # first column of row numbers may have none.
    usual = np.quantile(flags.sum(axis=1), 0.9, method="lower")
    filled = flags[:, 1:].sum(axis=1) + 1
    header = int((filled >= max(0.8 * usual, min(usual, 2))).argmax())
    names, body = cells.iloc[header], cells.iloc[header + 1 :].reset_index(drop=True)
    if (
        pd.notna(names.iloc[0])
        and pd.isna(names.iloc[-1])
        and len(body)
        and body.iloc[:, -1].notna().mean() > 0.5
    ):
        raise InputError(
            "the rows have more cells than there are names, so the names may be shifted; name "
            "every column."
        )
    kept = (names.notna() | body.notna().any()).to_numpy()
    labels = [f"Unnamed: {at}" if pd.isna(name) else name for at, name in enumerate(names)]
    table: pd.DataFrame = body.set_axis(labels, axis=1).loc[:, kept]
    return table
