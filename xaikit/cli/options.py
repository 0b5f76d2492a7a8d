"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, metavar: str, *names: str) -> Any:
    """Declare a flag that takes a value. The help text should state any default."""
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def argument(text: str, metavar: str) -> Any:
    """Declare a positional argument."""
    return typer.Argument(help=text, metavar=metavar)


_FILES_HELP = (
    "A model (a file, a rating table, module:name or file.py:name), then a table (Parquet, "
    "Feather, CSV, TSV, Excel, or a folder of Parquet files). Or a TOML file that gives these and "
    "any of the flags."
)
Files = Annotated[list[Path], argument(_FILES_HELP, "[MODEL] DATA | SETUP.toml")]
Text = str | None
Html = Annotated[Path | None, option("Write the review as an HTML page.", "FILE", "-o", "--html")]
Json = Annotated[
    Path | None, option("Write every table as JSON; - for standard output.", "FILE", "--json")
]
Excel = Annotated[
    Path | None, option("Write the findings, relativities and rating tables as a workbook.", "FILE")
]
Csv = Annotated[Path | None, option("Write the workbook's tables as CSV files.", "FOLDER")]
Export = Annotated[
    list[Path] | None,
    option("Write a surrogate for a rating engine: .xlsx, .sql or a folder. Repeatable.", "PATH"),
]
Surrogate = Annotated[
    Text, option("The method to --export. Default: the first with an additive surrogate.", "NAME")
]
SqlDialect = Annotated[
    Text, option("How exported SQL treats times. Default: standard.", "standard|sqlite")
]
Save = Annotated[
    Path | None, option("Save the comparison after each method, for xaikit report to read.", "FILE")
]
Explainers = Annotated[
    Text, option("The methods, such as mid,pdp. Default: those starred in xaikit list.", "NAMES")
]
Rows = Annotated[int | None, option("How many rows to explain. Default: 1000.", "N")]
Seed = Annotated[int | None, option("The random seed. Default: 0.", "N")]
Quiet = Annotated[bool, typer.Option("-q", "--quiet", help="Show no progress and no summary.")]
Weight = Annotated[Text, option("The rows' weights, such as exposure.", "COLUMN")]
Offset = Annotated[
    Text, option("The offset that the model was trained with, on its link scale.", "COLUMN")
]
Features = Annotated[
    Text, option("The features, such as a,b,c. Default: the model's own.", "NAMES")
]
Group = Annotated[
    list[str] | None,
    option("Columns to explain as one, such as Place=lat,long. Repeatable.", "NAME=COLUMNS"),
]
Label = Annotated[Text, option("Names the rows in the review. Default: row numbers.", "COLUMN")]
Protected = Annotated[
    Text, option("Columns such as sex,age, by which a review checks fairness.", "NAMES")
]
Predictions = Annotated[Text, option("Explain these predictions, in place of a MODEL.", "COLUMN")]
Product = Annotated[
    list[str] | None,
    option("One part of a product of models, in place of a MODEL. Repeat it.", "NAME=MODEL"),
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
    Text,
    option("The scale to explain on: identity, log, logit, ... Default: the model's own.", "NAME"),
]
Output = Annotated[
    Text, option("The class or output to explain. Default: the second of two, or all.", "LABEL")
]
Cutoff = Annotated[
    float | None, option("Decline rows whose prediction is this or more, such as 0.2.", "NUMBER")
]
HighIsGood = Annotated[
    bool | None,
    typer.Option(
        "--high-is-good/--high-is-bad",
        help="If high is good, rows below the cutoff are declined. Default: high is bad.",
        show_default=False,
    ),
]
Top = Annotated[int | None, option("The most reasons for each declined row. Default: 4.", "N")]
Reference = Annotated[
    Text, option("Whom reasons compare a declined row with. Default: all.", "all|borderline|FILE")
]
Fold = Annotated[
    Text, option("Each row's fold. Give a MODEL for each fold, in their sorted order.", "COLUMN")
]
Background = Annotated[
    Path | None, option("Rows that supply the values of left-out features. Default: DATA.", "FILE")
]
Engine = Annotated[Text, option("auto, or blackbox to use only the model's own predict.", "NAME")]
Encoding = Annotated[Text, option("The encoding of CSV and TSV files. Default: utf-8.", "NAME")]
_PICKLE_HELP = "Allow model files that can run code when opened. Use it only for files you trust."
AllowPickle = Annotated[bool, typer.Option("--allow-pickle", help=_PICKLE_HELP)]
Jobs = Annotated[
    int | None, option("How many processes; -1 for one per core. Default: threads only.", "N")
]
Scheduler = Annotated[Text, option("The Dask scheduler to run the work on.", "ADDRESS")]
