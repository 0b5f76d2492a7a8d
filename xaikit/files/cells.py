"""Finding the table in a grid of text, and converting its cells to labels, numbers and dates."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Ints, Name
from xaikit.errors import InputError, listing

# For each categorical column, the labels that the model knows, or None if it does not record them.
Labels = Mapping[Name, Sequence[Name] | None]

TEXT = pd.StringDtype("pyarrow")
# Text that means missing. Case is ignored among numbers and dates, but not among labels, where Na
# and Nan can be names.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_BOOLEANS = {"true": True, "false": False}
# The thousands separators that go with each decimal mark.
_GROUPING = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
_SPREADSHEET_ERROR = r"#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#+)"
_TIME, _DAY = r"(?:[ T]\d\d?:.*)?", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|\d\d?[- ][A-Za-z]{{3,9}}[- ]\d{{4}}|[A-Za-z]{{3,9}} \d\d?, \d{{4}}){_TIME}"
)
_SHORT_DATE = rf"(?:\d\d?/\d\d?/|{_DAY}[-.]{_DAY}[-.]|\d\d?[- ]{_MONTH}[- ])\d\d{_TIME}"


@cache
def _number_pattern(point: str) -> str:
    """Return a regex for numbers with this decimal mark. It excludes codes such as 020."""
    grouped = rf"[1-9]\d{{0,2}}(?:{_GROUPING[point]}\d{{3}})+"
    fraction = re.escape(point) + r"\d+"
    return rf"[-+−]?(?:(?:0|[1-9]\d*|{grouped})(?:{fraction})?|{fraction}|[Ii]nf)(?:[eE][-+]?\d+)?"


NUMBER = f"(?:{_number_pattern('.')}|{_number_pattern(',')})"


def typed_columns(
    table: pd.DataFrame, is_needed: Bools, labels: Labels, separator: str | None
) -> pd.DataFrame:
    """Convert the needed columns of a table of text to their types; the others stay text.

    `separator` is the file's delimiter, or None for a workbook.
    """

    @cache
    def decimal_marks() -> set[str]:
        """Return the decimal marks (point or comma) of the columns that are unambiguous."""
        columns = (column for name, column in table.items() if name not in labels)
        marks = (_possible_marks(_non_missing(column.drop_duplicates())) for column in columns)
        return {fitting[0] for fitting in marks if len(fitting) == 1}

    columns = []
    for (name, column), needed in zip(table.items(), is_needed, strict=True):
        if not needed:
            columns.append(column.mask(column == "").reset_index(drop=True))
            continue
        codes, distinct = pd.factorize(column)
        texts, typed = pd.Series(distinct, dtype=TEXT), None
        if not _are_labels(texts, labels.get(name, ())):
            typed = _converted(str(name), _non_missing(texts), decimal_marks, separator)
        if typed is None:
            typed = _labels(str(name), texts, labels.get(name, ()))
        columns.append(typed.reindex(texts.index).take(codes).reset_index(drop=True))
    return pd.DataFrame(dict(enumerate(columns))).set_axis(table.columns, axis=1)


def _non_missing(texts: pd.Series) -> pd.Series:
    """Return the cells that are not missing, without the spaces around them."""
    stripped = texts.str.strip()
    return stripped[~stripped.str.lower().isin([text.lower() for text in MISSING])]


def _are_labels(texts: pd.Series, known: Sequence[Name] | None) -> bool:
    """Tell whether a column must stay text, whatever it looks like."""
    if known is None:  # plain integers and booleans lose nothing by being converted
        plain = (r"(?:0|-?[1-9]\d{0,17})", "(?:True|False)")
        return not any(texts.str.fullmatch(pattern).all() for pattern in plain)
    words = [label.strip() for label in known if isinstance(label, str)]
    return bool(words) and bool(texts.str.strip().isin(words).any())


def _labels(name: str, texts: pd.Series, known: Sequence[Name] | None) -> pd.Series:
    """Return labels as the model spells them. Text such as NA is missing unless in `known`."""
    errors = texts[texts.str.fullmatch(_SPREADSHEET_ERROR)]
    if errors.size and not errors.isin(list(map(str, known or ()))).all():
        raise InputError(
            f"column {name!r} holds the spreadsheet error {errors.iloc[0]!r}; correct or empty "
            "those cells."
        )
    if known is None and (padded := texts[texts.str.contains(r"^\s+\S|\S\s+$")]).size:
        raise InputError(
            f"column {name!r} holds {padded.iloc[0]!r}, and the model does not record whether its "
            "labels have such spaces; remove them, or use Parquet to keep them."
        )
    # pandas also reads the text None as missing, so a model that lacks that label was trained with
    # those cells missing.
    missing = [""] if known is None else [*MISSING, "None"] if known else MISSING
    present = [label for label in known or () if not pd.isna(label)]
    exact = {str(label): label for label in present}
    meanings = dict.fromkeys(missing, np.nan) | {
        _normalised(str(label)): label for label in present
    }
    found = [
        exact.get(text, meanings.get(_normalised(text), text.strip())) for text in texts.tolist()
    ]
    return pd.Series(found)


def _normalised(text: str) -> str:
    """Remove outer spaces, and join each accent to its letter, which macOS may store apart."""
    return unicodedata.normalize("NFC", text.strip())


def _possible_marks(values: pd.Series) -> list[str]:
    return [point for point in ".," if values.str.fullmatch(_number_pattern(point)).all()]


def _converted(
    name: str, values: pd.Series, decimal_marks: Callable[[], set[str]], separator: str | None
) -> pd.Series | None:
    """Convert text to numbers, booleans or dates; return None if it should stay as labels."""
    if fitting := _possible_marks(values):
        if len(fitting) == 2:
            fitting = [_likely_mark(name, values, decimal_marks, separator)]
        return _numbers(values, fitting[0])
    if values.str.lower().isin(list(_BOOLEANS)).all():
        return values.str.lower().astype(object).map(_BOOLEANS)
    is_date = values.str.fullmatch(f"(?:{_DATE}|{_SHORT_DATE})")
    if is_date.all():
        return _dates(name, values)
    if is_date.mean() >= 0.8:
        raise InputError(
            f"column {name!r} holds dates, but also {values[~is_date].iloc[0]!r}; write every date "
            "as 2024-01-31 and leave missing ones empty, or use Parquet for labels."
        )
    is_plain = values.str.fullmatch(NUMBER)
    # Many distinct amounts with units, such as 12 km or 20%, are badly written numbers, not labels.
    amount = r"[-+−(]?[$€£]? ?\d+[.,]?\d*(?: ?[%$€£]| [A-Za-z]+|\)|-)"
    is_amount = values.str.fullmatch(amount) & (len(values) > 20)
    is_code = values.str.fullmatch(r"(?:0\d+|\d+\+)")  # such as 020, or the 4+ in 1, 2, 3, 4+
    if (is_plain | is_amount).mean() >= 0.8 and len(values) >= 5 and not is_code.any():
        odd = values[~is_plain] if not is_plain.all() else values[values.str.contains(",")]
        raise InputError(
            f"column {name!r} looks numeric but holds {odd.iloc[0]!r}; write plain numbers "
            "with one decimal mark and leave missing ones empty, or use Parquet for labels."
        )
    return None


def number_readings(text: str) -> dict[str, float]:
    """Return one cell's number for each decimal mark with which it can be read."""
    text = text.strip().replace("−", "-")
    fitting = (point for point in ".," if re.fullmatch(_number_pattern(point), text))
    return {point: float(re.sub(_GROUPING[point], "", text).replace(",", ".")) for point in fitting}


def date_readings(name: str, texts: pd.Series) -> pd.Series:
    """Return the dates in those cells that look like one."""
    dated = texts[texts.str.fullmatch(f"(?:{_DATE}|{_SHORT_DATE})")]
    return _dates(name, dated) if len(dated) else dated


def _likely_mark(
    name: str, values: pd.Series, decimal_marks: Callable[[], set[str]], separator: str | None
) -> str:
    """Return the decimal mark of ambiguous numbers such as 1,234, judging by the other columns."""
    # A workbook's numeric cells are always read with decimal points, whatever its text cells use.
    if not values.str.contains("," if separator is None else "[.,]").any():
        return "."
    if len(decimal_marks()) == 1:
        return next(iter(decimal_marks()))
    if (unclear := values[values.str.contains("[.,]" if separator == ";" else ",")]).size:
        mark = "comma" if "," in unclear.iloc[0] else "point"
        raise InputError(
            f"column {name!r} holds {unclear.iloc[0]!r}, where the {mark} could mark decimals or "
            "thousands; save it with commas between cells, decimal points and no grouping."
        )
    return "."


def _numbers(values: pd.Series, point: str) -> pd.Series:
    import pyarrow

    plain = values
    if point == "," or values.str.contains(r"[^-.\de]").any():
        plain = values.str.replace(_GROUPING[point], "", regex=True)
        plain = plain.str.replace(",", ".").str.replace("−", "-").str.lstrip("+")
    is_whole = len(plain) > 0 and plain.str.fullmatch(r"-?\d{1,18}").all()
    numbers = pyarrow.array(plain).cast("int64" if is_whole else "double")
    return pd.Series(np.asarray(numbers), values.index)


def _dates(name: str, values: pd.Series) -> pd.Series:
    def ambiguous(unclear: pd.Series, reason: str) -> InputError:
        return InputError(
            f"column {name!r} holds {unclear.iloc[0]!r}, where {reason}; write its dates as "
            "2024-01-31."
        )

    if (short := values[values.str.fullmatch(_SHORT_DATE)]).size:
        raise ambiguous(short, "the year has two digits, so its century is ambiguous")
    year_last = values[values.str.match(r"\d\d?[-/.]\d")]
    parts = year_last.str.extract(r"(\d+)([-/.])(\d+)")
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first = (first > 12).any() or (parts[1] == ".").all()
    if day_first == (second > 12).any() and (unclear := year_last[first != second]).size:
        raise ambiguous(unclear, "the day or the month could be first")
    # pandas would apply dayfirst to 2024-01-02 too, so the year is moved to the front instead.
    order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    ordered = values.str.replace(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", order, regex=True)
    has_zone = values.str.contains(r":[\d.]+ ?(?:Z|[-+]\d\d:?\d\d)$").any()
    dates = pd.to_datetime(ordered, format="mixed", utc=bool(has_zone), errors="coerce")
    if (invalid := values[dates.isna()]).size:
        raise InputError(
            f"column {name!r} holds {invalid.iloc[0]!r}, which is not a date that pandas can hold; "
            "correct or empty those cells."
        )
    return dates


_ROWS_SEARCHED = 30  # how far down to look for the column names
_LAST_ROWS = 3  # how far up from the end to look for a total or a note
_MIN_ROWS_FOR_TOTAL = 10  # fewer numbers could add up to the next one by coincidence
_TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(totals?|totaal|totale|sum|summe|somme|gesamt)(\W+\d.*|\s*:)?"
)


def table_in(cells: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """Find the table in a grid of text, skipping any title and empty rows.

    Return the table, indexed by the grid's row numbers, and the positions of its columns in the
    grid. In `cells`, a missing value means that the line ended before that cell.
    """
    filled = np.column_stack(
        [(column.str.strip() != "").to_numpy(bool, na_value=False) for _, column in cells.items()]
    )
    rows, positions = np.flatnonzero(filled.any(axis=1)), np.flatnonzero(filled.any(axis=0))
    if not rows.size:
        raise InputError("there are no rows; give at least one.")
    filled = filled[np.ix_(rows, positions)]
    first = cells.iloc[rows[:_ROWS_SEARCHED]].iloc[:, positions]
    top = np.char.strip(first.fillna("").to_numpy(str))
    header = _header_row(top)
    names, below = top[header].tolist(), filled[header + 1 :]
    if names[0] and not names[-1] and len(below) and below[:, -1].mean() > 0.5:
        raise InputError(
            "the rows have more cells than there are names, so the names may be shifted; name "
            "every column."
        )
    is_beyond = first.iloc[header].isna().to_numpy()
    if (long := np.flatnonzero(below[:, is_beyond].any(axis=1))).size:
        raise InputError(
            f"row {long[0] + 1:,} below the column names has more cells than there are names; put "
            "quotes around a cell that holds a separator, or name every column."
        )
    kept = np.flatnonzero(filled[header:].any(axis=0))
    start, stop = rows[header] + 1, rows[-1] + 1
    has_gaps = stop - start > len(below)  # if there are no empty rows, a slice avoids a copy
    table = cells.iloc[rows[header + 1 :] if has_gaps else slice(start, stop)]
    table = table.iloc[:, positions[kept]].fillna("")
    return table.set_axis([names[at] or f"Unnamed: {at}" for at in kept], axis=1), positions[kept]


def _header_row(top: np.ndarray) -> int:
    """Return which of the first rows holds the column names."""
    filled = top != ""
    # A title fills a cell or two, whereas the header fills about as many as the fullest rows do.
    # The first column is not counted, because a column of row numbers often has no name.
    usual = np.quantile(filled.sum(axis=1), 0.9, method="lower")
    header = int((filled[:, 1:].sum(axis=1) + 1 >= max(0.8 * usual, min(usual, 2))).argmax())
    names, below = top[header], top[header + 1 :]
    is_number = np.array([bool(re.fullmatch(NUMBER, name)) for name in names])
    numbers = [int(name) if name.isdecimal() else np.nan for name in names[is_number]]
    are_numbered = len(numbers) > 1 and (np.diff(numbers) == 1).all()  # such as 0, 1, 2, or years
    # Names that recur below look like data. An exact copy of the header has its own error.
    recurs = (below[(below != names).any(axis=1)] == names).any(axis=0) & filled[header]
    like_data = recurs | (is_number & (not are_numbered))
    above = filled[header - 1].sum() if header else 0
    if like_data.mean() > 0.5 or (above > 1 and like_data.any()) or above > max(usual / 2, 2):
        raise InputError(
            f"no row names every column, and the first full row ({listing(names.tolist(), 3)}) "
            "may be data; put one row with a name for every column above the data."
        )
    return header


def refuse_other_rows(table: pd.DataFrame, labels: Labels) -> None:
    """Raise `InputError` if a table of text has a total, a note or a second header as a row."""
    for row in range(max(len(table) - _LAST_ROWS, 0), len(table)):
        cells = {at: cell.strip() for at, cell in enumerate(table.iloc[row]) if cell.strip()}
        at = next((at for at, cell in cells.items() if not re.fullmatch(NUMBER, cell)), None)
        if at is None or cells[at] in (labels.get(table.columns[at]) or ()):
            continue
        is_total = _TOTAL.fullmatch(cells[at])
        is_note = len(cells) == 1 and table.shape[1] > 2 and " " in cells[at]
        if (is_total or is_note) and (table.iloc[:, at] == table.iloc[row, at]).sum() == 1:
            raise _not_data(row, f"({cells[at]!r}) is a {'total' if is_total else 'note'}")
    if table.shape[1] > 1:
        repeats = [table.iloc[:, at] == str(table.columns[at]) for at in (-2, -1)]
        if (rows := np.flatnonzero((repeats[0] & repeats[1]).to_numpy(bool))).size:
            raise _not_data(rows[0], "repeats the column names")


def refuse_sums(table: pd.DataFrame) -> None:
    """Raise `InputError` if the last number in a column is the sum of all those above it."""
    for name, column in table.select_dtypes("number").items():
        above, last = np.split(column.to_numpy(np.float64), [-1])
        is_amount = (above > 0).sum() >= _MIN_ROWS_FOR_TOTAL and not (above < 0).any()
        if is_amount and abs(np.nansum(above) - last[0]) < 1e-9 * last[0] < np.inf:
            raise _not_data(len(above), f"holds the total of column {name!r}")


def _not_data(row: int, fault: str) -> InputError:
    return InputError(
        f"row {row + 1:,} below the column names {fault}; delete that row, or use Parquet if it is "
        "data."
    )
