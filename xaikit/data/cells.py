"""Telling numbers, dates and labels apart in columns of text, without guessing."""

import re

import numpy as np
import pandas as pd

from xaikit.errors import InputError

_MISSING = {"na", "n/a", "#n/a", "nan", "null"}  # but among labels they are labels
_TRUTHS = {"true": True, "false": False}
_GROUPING = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}  # by the decimal mark
_DATE = (
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d\d?:.*)?"
)


def _number(point: str) -> str:
    """Match a number with this decimal mark. With a leading zero, as in 020, it is a label."""
    grouped = rf"[1-9]\d{{0,2}}(?:{_GROUPING[point]}\d{{3}})+"
    fraction = re.escape(point) + r"\d+"
    return rf"[-+−]?(?:(?:0|[1-9]\d*|{grouped})(?:{fraction})?|{fraction}|[Ii]nf)(?:[eE][-+]?\d+)?"


def typed_columns(table: pd.DataFrame, may_group_by_points: bool = False) -> pd.DataFrame:
    """Return a table of text with its numbers, dates and truth values converted.

    Unless it `may_group_by_points`, as a file with semicolons may, 1.234 alone is a fraction.
    """
    coded = [pd.factorize(column) for _, column in table.items()]
    distinct = [pd.Series(values, dtype="str") for _, values in coded]
    known = [values[~values.str.lower().isin(_MISSING)] for values in distinct]
    marks = [
        [point for point in ".," if values.str.fullmatch(_number(point)).all()] for values in known
    ]
    # 1,234 could be either, so it follows the columns that can only be read one way.
    shown = {fitting[0] for fitting in marks if len(fitting) == 1}
    columns, doubtful = [], "[.,]" if may_group_by_points else ","
    for name, (codes, _), texts, values, fitting in zip(
        map(str, table), coded, distinct, known, marks, strict=True
    ):
        typed = (
            _numbers(name, values, fitting, shown, doubtful) if fitting else _others(name, values)
        )
        cells = texts if typed is None else typed.reindex(texts.index)
        columns.append(cells.reindex(codes).reset_index(drop=True))
    return pd.DataFrame(dict(enumerate(columns))).set_axis(table.columns, axis=1)


def _numbers(
    name: str, values: pd.Series, fitting: list[str], shown: set[str], doubtful: str
) -> pd.Series:
    point = fitting[0] if len(fitting) == 1 else next(iter(shown)) if len(shown) == 1 else "."
    if (
        len(fitting) == 2
        and len(shown) != 1
        and (unclear := values[values.str.contains(doubtful)]).size
    ):
        mark = "comma" if "," in unclear.iloc[0] else "point"
        raise InputError(
            f"column {name!r} holds {unclear.iloc[0]!r}, where the {mark} could mark decimals or "
            "thousands; save it with commas between cells, decimal points and no grouping."
        )
    plain = values.str.replace(_GROUPING[point], "", regex=True)
    plain = plain.str.replace(",", ".").str.replace("−", "-")
    is_whole = len(plain) > 0 and plain.str.fullmatch(r"[-+]?\d{1,18}").all()
    numbers = plain.str.removeprefix("+").astype(
        "int64[pyarrow]" if is_whole else "double[pyarrow]"
    )
    return numbers.astype(np.int64 if is_whole else np.float64)


def _others(name: str, values: pd.Series) -> pd.Series | None:
    """Return dates or truth values; None for labels."""
    if values.str.casefold().isin(_TRUTHS).all():
        return values.str.casefold().map(_TRUTHS)
    if values.str.fullmatch(_DATE).all():
        return _dates(name, values)
    is_plain = values.str.fullmatch(f"{_number('.')}|{_number(',')}")
    # Many different amounts, such as 12 km or 20%, are not labels either.
    is_amount = values.str.fullmatch(r"[-+−(]?[$€£]? ?\d+[.,]?\d*(?: ?[%$€£]| [A-Za-z]+|\)|-)") & (
        len(values) > 20
    )
    is_code = values.str.fullmatch(r"0\d+|\d+\+")  # or the last of 1, 2, 3, 4+
    if (is_plain | is_amount).mean() >= 0.8 and len(values) >= 5 and not is_code.any():
        odd = values[~is_plain] if not is_plain.all() else values[values.str.contains(",")]
        raise InputError(
            f"column {name!r} looks numeric but holds {odd.iloc[0]!r}; write plain numbers "
            "with one decimal mark and leave missing ones empty, or use Parquet for labels."
        )
    return None


def _dates(name: str, values: pd.Series) -> pd.Series:
    if not values.str.match(r"\d\d?[-/.]\d").all():
        return pd.to_datetime(
            values,
            format="mixed",
            utc=bool(values.str.contains(r":[\d.]+ ?(?:Z|[-+]\d\d:?\d\d)$").any()),
        )
    parts = values.str.extract(r"(\d+)([-/.])(\d+)")
    day_first = (parts[0].astype(int) > 12).any() or (parts[1] == ".").all()
    month_first = (parts[2].astype(int) > 12).any()
    if (
        day_first == month_first
        and (unclear := values[parts[0].astype(int) != parts[2].astype(int)]).size
    ):
        raise InputError(
            f"column {name!r} holds {unclear.iloc[0]!r}, where the day or the month could be "
            "first; write its dates as 2024-01-31."
        )
    return pd.to_datetime(values, format="mixed", dayfirst=bool(day_first))
