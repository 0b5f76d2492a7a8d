"""The commands. Each imports what it needs when it runs, so that ``--help`` is instant."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from xaikit import plugins
from xaikit.errors import InputError, XaikitError, describe
from xaikit.progress import showing, step

app = typer.Typer(
    help="Run many explanation methods on one tabular model, and compare them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_DEMO_POLICIES, _DEMO_TRAINING = 200_000, 150_000


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Page = Annotated[
    Path | None, _option("Write the comparison as an HTML page.", "FILE", "-o", "--html")
]
Json = Annotated[
    Path | None, _option("Write every table as JSON; - for standard output.", "FILE", "--json")
]
Explainers = Annotated[
    str | None, _option("The methods, such as mid,pdp. Default: the first choices.", "NAMES")
]
Rows = Annotated[int | None, _option("How many rows to explain. Default: 1000.", "N")]
Seed = Annotated[int, _option("Decides everything that is random. Default: 0.", "N")]
Quiet = Annotated[bool, typer.Option("-q", "--quiet", help="Show no progress and no summary.")]


@app.command()
def compare(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[MODEL] DATA",
            help="A model file, module:name or file.py:name; then a Parquet, Feather, CSV, TSV or "
            "Excel table.",
        ),
    ],
    test: Annotated[
        Path | None, _option("Held-out rows, to score fidelity and losses on.", "FILE")
    ] = None,
    target: Annotated[str | None, _option("What the model predicts.", "COLUMN")] = None,
    weight: Annotated[str | None, _option("The rows' weights, such as exposure.", "COLUMN")] = None,
    offset: Annotated[
        str | None, _option("The offset that the model was trained with, on its link.", "COLUMN")
    ] = None,
    features: Annotated[
        str | None, _option("The features, such as a,b,c. Default: the model's own.", "NAMES")
    ] = None,
    predictions: Annotated[
        str | None, _option("Explain this column of predictions, in place of a MODEL.", "COLUMN")
    ] = None,
    includes_offset: Annotated[
        bool | None,
        typer.Option(
            "--includes-offset/--excludes-offset",
            help="Whether those predictions include the offset.",
            show_default=False,
        ),
    ] = None,
    link: Annotated[
        str | None,
        _option("The scale: identity, log, logit, ... Default: the model's own.", "NAME"),
    ] = None,
    loss: Annotated[
        str | None, _option("poisson, tweedie:1.5, auc, ... Default: the model's own.", "NAME")
    ] = None,
    output: Annotated[
        str | None, _option("The class to explain. Default: the second of two.", "LABEL")
    ] = None,
    background: Annotated[
        Path | None, _option("Rows that stand in for absent features. Default: DATA.", "FILE")
    ] = None,
    engine: Annotated[
        str, _option("auto, or blackbox to use only the model's own predict.", "NAME")
    ] = "auto",
    name: Annotated[str | None, _option("The title of the page.", "TEXT")] = None,
    encoding: Annotated[
        str, _option("Of CSV and TSV files. Default: utf-8.", "NAME")
    ] = "utf-8-sig",
    allow_pickle: Annotated[
        bool,
        typer.Option(
            "--allow-pickle", help="Open a model file that can run code. Only if you trust it."
        ),
    ] = False,
    explainers: Explainers = None,
    rows: Rows = None,
    seed: Seed = 0,
    page: Page = None,
    json: Json = None,
    quiet: Quiet = False,
) -> None:
    """Compare explanation methods on a model and its data."""
    if len(files) != (2 if predictions is None else 1):
        raise InputError(
            "Give a model file and a data file, or --predictions COLUMN and a data file."
        )
    if includes_offset is not None and predictions is None:
        raise InputError(
            "--includes-offset and --excludes-offset describe --predictions; leave them out."
        )
    if predictions is not None and offset is not None and None in (link, includes_offset):
        raise InputError(
            "With --offset, --predictions needs --link, and --includes-offset or --excludes-offset."
        )
    from xaikit.cli.job import Job
    from xaikit.cli.models import open_model
    from xaikit.data.reading import read_table, with_names
    from xaikit.engine.adapters import adapter_for
    from xaikit.engine.wrappers import Predictions
    from xaikit.problem.problem import Problem

    job = Job(_names(explainers), rows, page, json, quiet, inputs=[*files, test, background])
    with showing(not quiet), step("Reading the model and the data"):
        if predictions is None:
            model = open_model(files[0], allow_pickle)
        else:
            model = Predictions(predictions, link=link, includes_offset=includes_offset)
        data = read_table(files[-1], encoding)
        own = adapter_for(model).features(model, list(data)) or ()
        data = with_names(
            data, [*own, *(_names(features) or ()), target, weight, offset, predictions]
        )
        problem = Problem(
            model,
            data,
            test=test and with_names(read_table(test, encoding), data),
            features=_names(features),
            target=target,
            weight=weight,
            offset=offset,
            link=link,
            loss=loss,
            output=output,
            background=background and with_names(read_table(background, encoding), data),
            engine=engine,
            seed=seed,
            name=name,
        )
    raise typer.Exit(job.run(problem))


@app.command()
def demo(
    page: Page = Path("review.html"),
    json: Json = None,
    explainers: Explainers = None,
    rows: Rows = None,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Simulate a motor portfolio, fit LightGBM to it, and write review.html."""
    from xaikit.cli.job import Job
    from xaikit.data.simulated import simulate_motor
    from xaikit.errors import require_count
    from xaikit.problem.problem import Problem

    job = Job(_names(explainers), rows, page, json, quiet, inputs=[])
    require_count("seed", seed, least=0)
    with showing(not quiet), step("Simulating policies and fitting a model"):
        policies = simulate_motor(_DEMO_POLICIES, seed).drop(columns="Claims")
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
            seed=seed,
            name="Claim frequency on a simulated motor portfolio",
        )
    raise typer.Exit(job.run(problem))


@app.command()
def study(
    explainers: Annotated[
        str | None, _option("The methods, such as shapley,pdp. Default: eight.", "NAMES")
    ] = None,
    problems: Annotated[
        str | None, _option("Such as additive,three-way. Default: all.", "NAMES")
    ] = None,
    seeds: Annotated[int, _option("How many seeds. Default: 3.", "N")] = 3,
    budgets: Annotated[
        str, _option("Model rows per explained row. Default: 500,2000,8000.", "N,N")
    ] = "500,2000,8000",
    rows: Annotated[int, _option("How many rows each run explains. Default: 50.", "N")] = 50,
    jobs: Annotated[
        int, _option("How many processes; -1, the default, for one per core.", "N")
    ] = -1,
    folder: Annotated[
        Path | None, _option("Keep finished runs here, and resume from them.", "FOLDER")
    ] = None,
    csv: Annotated[Path | None, _option("Write a row for each run.", "FILE")] = None,
    page: Annotated[
        Path | None, _option("Write the tables and charts as a page.", "FILE", "-o", "--html")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Score methods on simulated problems whose true explanations are known."""
    from xaikit.data.files import require_writable, write_text
    from xaikit.report.document import Document
    from xaikit.report.trials import add_trials
    from xaikit.studies.run import run_study

    if not all(budget.isdecimal() for budget in _names(budgets) or []):
        raise InputError(f"--budgets takes whole numbers such as 500,2000, not {budgets!r}.")
    for path in filter(None, (csv, page)):
        require_writable(path)
    sizes = [int(budget) for budget in _names(budgets) or []]
    trials = run_study(
        _names(explainers),
        _names(problems),
        seeds=seeds,
        budgets=sizes,
        rows=rows,
        n_jobs=jobs or 1,
        folder=folder,
        progress=not quiet,
    )
    if csv is not None:
        write_text(csv, trials.table.to_csv(index=False))
    if page is not None:
        document = Document("Explainers against known truth, on simulated problems")
        add_trials(document, trials)
        document.save(page)
    if not quiet:
        print("Error of attributions, at the largest budget")
        print(trials.summary().to_string(float_format="{:.3f}".format))
    failed = trials.table.dropna(subset="failure")
    for name, reason in failed.groupby("explainer")["failure"].first().items():
        print(f"Error: {name} failed: {reason}", file=sys.stderr)
    raise typer.Exit(int(len(failed) > 0))


@app.command(name="list")
def list_plugins() -> None:
    """List the installed explainers and adapters."""
    for group in ("explainers", "adapters"):
        working, broken = plugins.load_all(group)
        width = max(map(len, plugins.installed(group)), default=0)
        print(f"{group.capitalize()}:")
        for name, kind in working.items():
            mark = "*" if getattr(kind, "first_choice", False) else " "
            print(f"{mark} {name:{width}}  {(kind.__doc__ or '').strip().partition(chr(10))[0]}")
        for name, reason in broken.items():
            print(f"! {name:{width}}  {reason}")
        print()
    print("* A first choice: xaikit compare runs it by default.")


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def main() -> None:
    """Run the command line. Bad input ends it with one sentence and status 2."""
    try:
        app(prog_name="xaikit")
    except (XaikitError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2)
