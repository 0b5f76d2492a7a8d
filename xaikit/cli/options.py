"""The flags that several commands share, and how a flag is declared."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, metavar: str, *names: str) -> Any:
    """Declare a flag that takes a value. Its text states any default."""
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Text = str | None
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
Weight = Annotated[Text, option("The rows' weights, such as exposure.", "COLUMN")]
Offset = Annotated[
    Text, option("The offset that the model was trained with, on its link.", "COLUMN")
]
Features = Annotated[
    Text, option("The features, such as a,b,c. Default: the model's own.", "NAMES")
]
Label = Annotated[Text, option("What the review calls rows. Default: it numbers them.", "COLUMN")]
Predictions = Annotated[
    Text, option("Explain this column of predictions, in place of a MODEL.", "COLUMN")
]
IncludesOffset = Annotated[
    bool | None,
    typer.Option(
        "--includes-offset/--excludes-offset",
        help="Whether columns of predictions include the offset.",
        show_default=False,
    ),
]
Link = Annotated[
    Text, option("The scale: identity, log, logit, ... Default: the model's own.", "NAME")
]
Output = Annotated[Text, option("The class to explain. Default: the second of two.", "LABEL")]
Background = Annotated[
    Path | None, option("Rows that stand in for absent features. Default: DATA.", "FILE")
]
Engine = Annotated[Text, option("auto, or blackbox to use only the model's own predict.", "NAME")]
Encoding = Annotated[Text, option("Of CSV and TSV files. Default: utf-8.", "NAME")]
AllowPickle = Annotated[
    bool,
    typer.Option(
        "--allow-pickle", help="Open a model file that can run code. Only if you trust it."
    ),
]
Jobs = Annotated[
    int | None, option("How many cores and processes; -1 for all. Default: threads alone.", "N")
]
Scheduler = Annotated[Text, option("A Dask scheduler to work on.", "ADDRESS")]
