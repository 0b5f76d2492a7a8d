"""The exports of an additive surrogate, as its methods and the command line call them."""

import textwrap
from pathlib import Path

import pandas as pd

from xaikit.files import outputs
from xaikit.files.spreadsheets import write_tables
from xaikit.rating import workbook
from xaikit.rating.quotes import priced_quotes
from xaikit.rating.sql import price_expression
from xaikit.rating.tables import BASE, GUIDE, QUOTES, Rating
from xaikit.surrogate.additive import AdditiveSurrogate

_CSV_RULE = (
    "Text that a spreadsheet would run as a formula has an extra apostrophe in front. In the test "
    "quotes, an empty cell is a missing value."
)


def table_of(surrogate: AdditiveSurrogate) -> pd.DataFrame:
    """Return all of a surrogate's lines as one table."""
    return Rating.of(surrogate).lines()


def quotes_of(surrogate: AdditiveSurrogate) -> pd.DataFrame:
    """Return made-up policies with their price."""
    return priced_quotes(Rating.of(surrogate))


def sql_of(surrogate: AdditiveSurrogate, dialect: str) -> str:
    """Return one SQL expression for the price."""
    return price_expression(Rating.of(surrogate), dialect)


def write_sql(surrogate: AdditiveSurrogate, path: Path, dialect: str) -> Path:
    """Write the SQL expression as a file, below a comment that states its rules."""
    outputs.SQL.require(path)
    comment = (
        "Written by xaikit: one expression for the price, before any offset. A band includes its "
        "lower end, a missing value is NULL, and a level that is not listed has no effect."
    )
    lines = textwrap.wrap(comment, 100, initial_indent="-- ", subsequent_indent="-- ")
    return outputs.write_text(path, "\n".join([*lines, sql_of(surrogate, dialect), ""]))


def write_workbook(surrogate: AdditiveSurrogate, path: Path) -> Path:
    """Write the workbook, and return its path."""
    return workbook.write(Rating.of(surrogate), path)


def write_folder(surrogate: AdditiveSurrogate, folder: Path) -> list[Path]:
    """Write the rules, the base, each term and the test quotes as CSV files."""
    rating = Rating.of(surrogate)
    quotes = priced_quotes(rating)
    quotes = quotes.astype(object).where(quotes.notna(), None)
    rules = rating.rules() | {"CSV": _CSV_RULE}
    guide = pd.DataFrame(rules.items(), columns=["subject", "meaning"])
    sheets = {GUIDE: guide, BASE: rating.base, **rating.tables, QUOTES: quotes}
    return write_tables(folder, sheets, is_partial=False)
