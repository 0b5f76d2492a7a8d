"""The flags that several commands share, and how a flag is declared."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, metavar: str, *names: str) -> Any:
    """Declare a flag that takes a value. Its text states any default."""
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Html = Annotated[Path | None, option("Write the review as an HTML page.", "FILE", "-o", "--html")]
Json = Annotated[
    Path | None, option("Write every table as JSON; - for standard output.", "FILE", "--json")
]
Excel = Annotated[
    Path | None, option("Write the findings, relativities and rating tables as a workbook.", "FILE")
]
Csv = Annotated[Path | None, option("Write the same as CSV files.", "FOLDER")]
Save = Annotated[
    Path | None, option("Save the study after each method, for xaikit report.", "FILE")
]
Explainers = Annotated[
    str | None, option("The methods, such as mid,pdp. Default: the first choices.", "NAMES")
]
Rows = Annotated[int | None, option("How many rows to explain. Default: 1000.", "N")]
Seed = Annotated[int | None, option("Decides everything that is random. Default: 0.", "N")]
Quiet = Annotated[bool, typer.Option("-q", "--quiet", help="Show no progress and no summary.")]
