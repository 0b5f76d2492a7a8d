"""Reading tables from files, and writing results to them."""

import csv
import os
from pathlib import Path

import pandas as pd

from xaikit.errors import InputError, describe, listing

_SEPARATORS = ",;\t|"
_WRITTEN_NUMBER = r"\s*[-+−(]?[$€£]?\s?\d[\d\s.,'\u2019]*\s?[%$€£]?\)?-?\s*"


def read_table(path: Path) -> pd.DataFrame:
    """Return the table in a Parquet, Feather, CSV or TSV file."""
    readers = {
        ".parquet": pd.read_parquet,
        ".feather": pd.read_feather,
        ".csv": _read_text,
        ".tsv": _read_text,
    }
    if not path.exists():
        raise InputError(f"There is no data file at {str(path)!r}; check the path.")
    if path.suffix.lower() not in readers:
        raise InputError(
            f"Cannot tell how to read {str(path)!r}; give a file ending in {listing(readers)}."
        )
    try:
        frame: pd.DataFrame = readers[path.suffix.lower()](path)  # type: ignore[operator]
    except InputError:
        raise
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(
            f"Cannot read {str(path)!r} ({describe(error)[:200]}); save it as Parquet, or as "
            "UTF-8 CSV with the column names on its first line."
        ) from error
    return frame


def _read_text(path: Path) -> pd.DataFrame:
    from pyarrow import csv as arrow_csv

    with path.open(encoding="utf-8-sig") as file:
        header = next((line for line in file if line.strip()), "")
    separator = csv.Sniffer().sniff(header, _SEPARATORS).delimiter
    # Arrow reads "NA" as missing among numbers, but keeps it, and "None", as labels among text.
    table = arrow_csv.read_csv(
        path,
        parse_options=arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
    )
    table.validate(full=True)
    frame: pd.DataFrame = table.to_pandas(date_as_object=False)
    frame = frame.mask(frame.eq("")).dropna(how="all")
    frame = frame.loc[:, (frame.columns != "") | frame.notna().any().to_numpy()]
    for name, column in frame.items():
        if column.dtype == object and pd.api.types.infer_dtype(column) == "bytes":
            raise UnicodeError(f"column {name!r} is not UTF-8")
        if column.dtype == "str":
            _refuse_written_numbers(column.dropna(), path)
    return frame.reset_index(drop=True)


def _refuse_written_numbers(column: pd.Series, path: Path) -> None:
    """Keep numbers written for people, such as 1,5 or 20%, from passing as category labels."""
    if column.str.fullmatch(_WRITTEN_NUMBER).mean() > 0.9:
        unread = column[pd.to_numeric(column, errors="coerce").isna()]
        raise InputError(
            f"Column {column.name!r} of {str(path)!r} looks numeric but holds "
            f"{listing(unread[:1] if len(unread) else column[:1])}; write plain numbers with a "
            "decimal point and leave missing ones empty, or use Parquet if these are labels."
        )


def require_writable(path: Path) -> None:
    """Raise `InputError` if a file plainly cannot be written, before any long work is spent."""
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder; give the name of a file to write.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(
            f"Cannot write in {str(path.parent)!r}; give a folder that exists and is writable."
        )


def write_text(path: str | os.PathLike[str], text: str) -> Path:
    """Write a file whole or not at all, so that a failure leaves an earlier one intact."""
    target = Path(path)
    require_writable(target)
    if target.exists() and not target.is_file():
        target.write_text(text, encoding="utf-8")  # a pipe or a device, which must not be replaced
        return target
    real = target.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
    return target
