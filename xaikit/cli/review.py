"""The commands that make a review. Each imports what it needs, so that ``--help`` is instant."""

from pathlib import Path
from typing import Annotated

import typer

from xaikit import plugins
from xaikit.cli.options import Csv, Excel, Explainers, Html, Json, Quiet, Rows, Save, Seed, option
from xaikit.cli.setup import Setup
from xaikit.errors import InputError, require_count
from xaikit.progress import showing, step

_DEMO_POLICIES, _DEMO_TRAINING = 200_000, 150_000
Text = str | None


def compare(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[MODEL] DATA | SETUP.toml",
            help="A model file, module:name or file.py:name; then a Parquet, Feather, CSV, TSV or "
            "Excel table. Or a TOML file with these and any of the flags.",
        ),
    ],
    test: Annotated[
        Path | None, option("Held-out rows, to score fidelity and losses on.", "FILE")
    ] = None,
    target: Annotated[Text, option("What the model predicts.", "COLUMN")] = None,
    weight: Annotated[Text, option("The rows' weights, such as exposure.", "COLUMN")] = None,
    offset: Annotated[
        Text, option("The offset that the model was trained with, on its link.", "COLUMN")
    ] = None,
    features: Annotated[
        Text, option("The features, such as a,b,c. Default: the model's own.", "NAMES")
    ] = None,
    label: Annotated[
        Text, option("What the review calls rows. Default: it numbers them.", "COLUMN")
    ] = None,
    predictions: Annotated[
        Text, option("Explain this column of predictions, in place of a MODEL.", "COLUMN")
    ] = None,
    challenger: Annotated[
        Text, option("Another model, or a column of its predictions.", "MODEL")
    ] = None,
    includes_offset: Annotated[
        bool | None,
        typer.Option(
            "--includes-offset/--excludes-offset",
            help="Whether columns of predictions include the offset.",
            show_default=False,
        ),
    ] = None,
    link: Annotated[
        Text, option("The scale: identity, log, logit, ... Default: the model's own.", "NAME")
    ] = None,
    loss: Annotated[
        Text, option("poisson, tweedie:1.5, auc, ... Default: the model's own.", "NAME")
    ] = None,
    output: Annotated[
        Text, option("The class to explain. Default: the second of two.", "LABEL")
    ] = None,
    background: Annotated[
        Path | None, option("Rows that stand in for absent features. Default: DATA.", "FILE")
    ] = None,
    engine: Annotated[
        Text, option("auto, or blackbox to use only the model's own predict.", "NAME")
    ] = None,
    name: Annotated[Text, option("The title of the review.", "TEXT")] = None,
    increasing: Annotated[
        Text, option("Features with which predictions should only rise.", "NAMES")
    ] = None,
    decreasing: Annotated[
        Text, option("Features with which they should only fall.", "NAMES")
    ] = None,
    encoding: Annotated[Text, option("Of CSV and TSV files. Default: utf-8.", "NAME")] = None,
    allow_pickle: Annotated[
        bool,
        typer.Option(
            "--allow-pickle", help="Open a model file that can run code. Only if you trust it."
        ),
    ] = False,
    explainers: Explainers = None,
    rows: Rows = None,
    budget: Annotated[
        int | None, option("Model rows per row for scoring the methods. Default: 10000.", "N")
    ] = None,
    seed: Seed = None,
    html: Html = None,
    json: Json = None,
    excel: Excel = None,
    csv: Csv = None,
    save: Save = None,
    quiet: Quiet = False,
) -> None:
    """Review a model: compare explanation methods on it, and check how it performs."""
    flags = {
        key: value
        for key, value in locals().items()
        if key not in ("files", "allow_pickle", "quiet")
    }
    from xaikit.cli.inputs import read_problem
    from xaikit.cli.job import Job

    file = files.pop(0) if files[0].suffix.lower() == ".toml" else None
    if len(files) > 2:
        raise InputError(f"{len(files)} files are too many; give a model file and a data file.")
    setup = Setup.of(flags | dict(zip(("data", "model"), reversed(files), strict=False)), file)
    job = Job(setup, quiet)
    with showing(not quiet), step("Reading the model and the data"):
        problem = read_problem(setup, allow_pickle)
    raise typer.Exit(job.run(problem))


def report(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A file written by --save.")],
    html: Html = None,
    json: Json = None,
    excel: Excel = None,
    csv: Csv = None,
    quiet: Quiet = False,
) -> None:
    """Draw a saved study again, without its model: by default as a page beside it."""
    from xaikit.cli.job import Job
    from xaikit.comparison.study import load

    saved = load(study)
    if not (html or json or excel or csv):
        html = study.with_suffix(".html")
    Job(Setup(html=html, json=json, excel=excel, csv=csv), quiet, [study]).deliver(saved)


def demo(
    html: Html = Path("review.html"),
    json: Json = None,
    excel: Excel = None,
    csv: Csv = None,
    save: Save = None,
    explainers: Explainers = None,
    rows: Rows = None,
    seed: Seed = None,
    quiet: Quiet = False,
) -> None:
    """Simulate a motor portfolio, fit LightGBM to it, and write review.html."""
    setup = Setup.of({key: value for key, value in locals().items() if key != "quiet"})
    from xaikit.cli.job import Job
    from xaikit.data.simulated import simulate_motor
    from xaikit.problem.problem import Problem

    job = Job(setup, quiet)
    require_count("seed", setup.seed, least=0)
    with showing(not quiet), step("Simulating policies and fitting a model"):
        policies = simulate_motor(_DEMO_POLICIES, setup.seed).drop(columns="Claims")
        train, test = policies.iloc[:_DEMO_TRAINING], policies.iloc[_DEMO_TRAINING:]
        fit = plugins.installed("demo")["model"].load()
        model = fit(
            train.drop(columns=["Frequency", "Exposure"]), train["Frequency"], train["Exposure"]
        )
        problem = Problem(
            model,
            train,
            test=test,
            target="Frequency",
            weight="Exposure",
            seed=setup.seed,
            name="Claim frequency on a simulated motor portfolio",
        )
    raise typer.Exit(job.run(problem))
