"""The commands. Each imports what it needs when it runs, so that ``--help`` is instant."""

import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from xaikit import plugins
from xaikit.cli import options as flag
from xaikit.cli.options import Text, argument, option
from xaikit.cli.setup import Setup, names_in
from xaikit.errors import InputError, require_count
from xaikit.progress import showing, step

_DEMO_POLICIES, _DEMO_TRAINING = 200_000, 150_000


def compare(
    files: flag.Files,
    test: Annotated[
        Path | None, option("Held-out rows, for scoring surrogates and the model's loss.", "FILE")
    ] = None,
    current: Annotated[
        Path | None, option("Later rows, to check for drift. They need no target.", "FILE")
    ] = None,
    target: Annotated[
        Text, option("The observed outcome; a,b for several outputs.", "COLUMN")
    ] = None,
    weight: flag.Weight = None,
    offset: flag.Offset = None,
    features: flag.Features = None,
    group: flag.Group = None,
    label: flag.Label = None,
    protected: flag.Protected = None,
    predictions: flag.Predictions = None,
    product: flag.Product = None,
    challenger: Annotated[
        Text, option("Another model, or a column of its predictions.", "MODEL")
    ] = None,
    includes_offset: flag.IncludesOffset = None,
    link: flag.Link = None,
    loss: Annotated[
        Text, option("The loss: poisson, tweedie:1.5, auc, ... Default: the model's own.", "NAME")
    ] = None,
    output: flag.Output = None,
    cutoff: flag.Cutoff = None,
    high_is_good: flag.HighIsGood = None,
    top: flag.Top = None,
    reference: flag.Reference = None,
    fold: flag.Fold = None,
    background: flag.Background = None,
    engine: flag.Engine = None,
    name: Annotated[Text, option("The title of the review.", "TEXT")] = None,
    increasing: Annotated[
        Text, option("Features with which predictions should only rise.", "NAMES")
    ] = None,
    decreasing: Annotated[
        Text, option("Features with which predictions should only fall.", "NAMES")
    ] = None,
    encoding: flag.Encoding = None,
    allow_pickle: flag.AllowPickle = False,
    explainers: flag.Explainers = None,
    rows: flag.Rows = None,
    budget: Annotated[
        int | None, option("Predictions per explained row, to score methods. Default: 10000.", "N")
    ] = None,
    max_model_rows: Annotated[
        int | None, option("Total limit on a black box's predictions. Default: 20 million.", "N")
    ] = None,
    jobs: flag.Jobs = None,
    scheduler: flag.Scheduler = None,
    seed: flag.Seed = None,
    html: flag.Html = None,
    json: flag.Json = None,
    excel: flag.Excel = None,
    csv: flag.Csv = None,
    save: flag.Save = None,
    export: flag.Export = None,
    surrogate: flag.Surrogate = None,
    sql_dialect: flag.SqlDialect = None,
    quiet: flag.Quiet = False,
) -> None:
    """Review a model: compare explanation methods on it, and check how it performs."""
    setup = Setup.of(locals(), files)
    from xaikit.cli.inputs import Inputs
    from xaikit.cli.job import Job
    from xaikit.parallel.workers import workers

    job = Job(setup, quiet)
    with workers(setup.jobs, setup.scheduler):
        with showing(not quiet), step("Reading the model and the data"):
            problem = Inputs(setup, allow_pickle).problem()
        raise typer.Exit(job.run(problem))


def report(
    study: Annotated[Path, argument("A file written by --save.", "STUDY")],
    html: flag.Html = None,
    json: flag.Json = None,
    excel: flag.Excel = None,
    csv: flag.Csv = None,
    export: flag.Export = None,
    surrogate: flag.Surrogate = None,
    sql_dialect: flag.SqlDialect = None,
    quiet: flag.Quiet = False,
) -> None:
    """Write the outputs of a saved study, without its model. Default: an HTML page next to it."""
    from xaikit.cli.job import Job, comparisons_in
    from xaikit.cli.shift import deliver_shift
    from xaikit.comparison.loading import load
    from xaikit.results.impact import Impact
    from xaikit.results.shift import Shift

    saved = load(study)
    if not (html or json or excel or csv or export):
        html = study.with_suffix(".html")
    if isinstance(saved, Shift | Impact):
        if json or csv:
            kind = type(saved).__name__.lower()
            raise InputError(f"A saved {kind} has no JSON or CSV form; use --html or --excel.")
        deliver_shift(saved, html, excel, None, quiet)
        return
    methods = [name for own in comparisons_in(saved).values() for name in own]
    Job(Setup.of(locals()), quiet, [study], methods).deliver(saved)


def demo(
    html: flag.Html = Path("review.html"),
    json: flag.Json = None,
    excel: flag.Excel = None,
    csv: flag.Csv = None,
    save: flag.Save = None,
    explainers: flag.Explainers = None,
    rows: flag.Rows = None,
    seed: flag.Seed = None,
    quiet: flag.Quiet = False,
) -> None:
    """Simulate a motor portfolio, fit LightGBM to it, and write review.html."""
    setup = Setup.of(locals())
    from xaikit.cli.job import Job
    from xaikit.data.simulated import simulate_motor
    from xaikit.problem.problem import Problem

    job = Job(setup, quiet)
    require_count("seed", setup.seed, least=0)
    with showing(not quiet), step("Simulating policies and fitting a model"):
        policies = simulate_motor(_DEMO_POLICIES, setup.seed).drop(columns="Claims")
        train, test = policies.iloc[:_DEMO_TRAINING], policies.iloc[_DEMO_TRAINING:]
        fit = plugins.installed("demo")["model"].load()
        X = train.drop(columns=["Frequency", "Exposure"])
        model = fit(X, train["Frequency"], train["Exposure"])
        name = "Claim frequency on a simulated motor portfolio"
        roles: dict[str, Any] = {"target": "Frequency", "weight": "Exposure"}
        problem = Problem(model, train, test=test, **roles, seed=setup.seed, name=name)
    raise typer.Exit(job.run(problem))


def explain(
    files: flag.Files,
    parquet: Annotated[
        Path | None, option("Write the attributions as a Parquet file.", "FILE", "-o", "--parquet")
    ] = None,
    reasons: Annotated[
        Path | None, option("Write each declined row's reasons as a Parquet file.", "FILE")
    ] = None,
    cutoff: flag.Cutoff = None,
    high_is_good: flag.HighIsGood = None,
    top: flag.Top = None,
    reference: flag.Reference = None,
    explainer: Annotated[
        Text, option("The attribution method. Default: shapley, or mid with --predictions.", "NAME")
    ] = None,
    rows: Annotated[
        Path | None, option("The rows to explain. Default: all of DATA.", "FILE")
    ] = None,
    scale: Annotated[
        Text, option("Add attributions as factors, or on the response scale.", "factors|response")
    ] = None,
    weight: flag.Weight = None,
    offset: flag.Offset = None,
    features: flag.Features = None,
    group: flag.Group = None,
    label: flag.Label = None,
    protected: flag.Protected = None,
    predictions: flag.Predictions = None,
    product: flag.Product = None,
    includes_offset: flag.IncludesOffset = None,
    link: flag.Link = None,
    output: flag.Output = None,
    fold: flag.Fold = None,
    background: flag.Background = None,
    engine: flag.Engine = None,
    encoding: flag.Encoding = None,
    allow_pickle: flag.AllowPickle = False,
    jobs: flag.Jobs = None,
    scheduler: flag.Scheduler = None,
    seed: flag.Seed = None,
    quiet: flag.Quiet = False,
) -> None:
    """Write every row's attributions, or the reasons for each decline, to a Parquet file."""
    setup = Setup.of(locals() | {"rows": None, "reasons": None}, files)  # here these two are files
    if reasons is None and (parquet is None or (cutoff, top, reference) != (None, None, None)):
        raise InputError(
            "Name what to write: give -o FILE for attributions, and with a cutoff --reasons FILE."
        )
    from xaikit.cli.inputs import Inputs
    from xaikit.cli.job import Outputs, with_settings
    from xaikit.explaining.attribution_files import write_attributions
    from xaikit.explaining.reason_files import write_reasons
    from xaikit.files.outputs import ATTRIBUTIONS, REASONS
    from xaikit.parallel.workers import workers

    explainer = explainer or ("shapley" if setup.predictions is None else "mid")
    method = with_settings(explainer, setup.settings.get(explainer, {}))
    outputs = {ATTRIBUTIONS: parquet, REASONS: reasons}
    Outputs([*setup.files(), *([rows] if rows else [])]).add_files(outputs)
    with workers(setup.jobs, setup.scheduler):
        with showing(not quiet), step("Reading the model and the data"):
            inputs = Inputs(replace(setup, test=None, current=None, challenger=None), allow_pickle)
            problem, table = inputs.problem(), inputs.data if rows is None else inputs.table(rows)
        if reasons is not None:
            write_reasons(problem, table, reasons, progress=not quiet)  # type: ignore[arg-type]
        if parquet is not None:
            write_attributions(
                problem, method, table, parquet, scale=setup.scale, progress=not quiet
            )
    for path in filter(None, [] if quiet else outputs.values()):
        print(f"Wrote {path}")


def study(
    explainers: Annotated[
        Text, option("The methods, such as shapley,pdp. Default: eight built-in ones.", "NAMES")
    ] = None,
    problems: Annotated[
        Text,
        option(
            "Simulated problems, such as additive,three-way, or set-up files of real ones, such as "
            "glm.toml,gbm.toml. Default: every simulated one.",
            "NAMES",
        ),
    ] = None,
    metrics: Annotated[
        Text, option("Further scores, such as infidelity,noise_floor.", "NAMES")
    ] = None,
    seeds: Annotated[int, option("How many random seeds. Default: 3.", "N")] = 3,
    budgets: Annotated[
        str, option("Budgets, in predictions per explained row. Default: 500,2000,8000.", "N,N")
    ] = "500,2000,8000",
    rows: Annotated[int, option("How many rows each run explains. Default: 50.", "N")] = 50,
    jobs: Annotated[
        int, option("How many processes; -1, the default, for one per core.", "N")
    ] = -1,
    folder: Annotated[
        Path | None, option("Keep finished runs here, and resume from them.", "FOLDER")
    ] = None,
    csv: Annotated[Path | None, option("Write a table with one row per run.", "FILE")] = None,
    page: Annotated[
        Path | None, option("Write the tables and charts as an HTML page.", "FILE", "-o", "--html")
    ] = None,
    latex: Annotated[
        Path | None, option("Write a LaTeX table of each score, with mean ranks.", "FILE")
    ] = None,
    allow_pickle: flag.AllowPickle = False,
    quiet: flag.Quiet = False,
) -> None:
    """Benchmark methods on simulated problems with known explanations, or on your own models."""
    from xaikit.benchmarking.study import run_study
    from xaikit.cli.job import Outputs
    from xaikit.cli.study import problems_in
    from xaikit.files.outputs import LATEX, PAGE, TRIALS, write_text
    from xaikit.report.document import Document
    from xaikit.report.trials import add_trials

    if not all(budget.isdecimal() for budget in names_in(budgets)):
        raise InputError(f"--budgets takes whole numbers such as 500,2000, not {budgets!r}.")
    chosen, files = problems_in(names_in(problems or ""), allow_pickle)
    Outputs(files).add_files({TRIALS: csv, PAGE: page, LATEX: latex})
    sizes = [int(budget) for budget in names_in(budgets)]
    trials = run_study(
        names_in(explainers) if explainers else None,
        chosen or None,
        metrics=names_in(metrics or ""),
        seeds=seeds,
        budgets=sizes,
        rows=rows,
        n_jobs=jobs,
        folder=folder,
        progress=not quiet,
    )
    if csv is not None:
        write_text(csv, trials.table.to_csv(index=False))
    if page is not None:
        title = "Explainers against known truth, on simulated problems"
        document = Document("A study of explainers" if files else title)
        add_trials(document, trials)
        document.save(page)
    if latex is not None and trials.measures:
        write_text(latex, "\n".join(map(trials.to_latex, trials.measures)))
    if not quiet:
        print("Error of attributions, at the largest budget")
        print(trials.summary().to_string(float_format="{:.3f}".format))
    failed = trials.table.dropna(subset="failure")
    for name, reason in failed.groupby("explainer")["failure"].first().items():
        print(f"Error: {name} failed: {reason}", file=sys.stderr)
    raise typer.Exit(int(len(failed) > 0))


def list_plugins() -> None:
    """List the installed explainers, adapters, checks and metrics."""
    for group in plugins.GROUPS:
        working, broken = plugins.load_all(group)
        width = max(map(len, plugins.installed(group)), default=0)
        print(f"{group.capitalize()}:")
        for name, plugin in working.items():
            mark = "*" if getattr(plugin, "first_choice", False) else " "
            print(f"{mark} {name:{width}}  {(plugin.__doc__ or '').strip().partition(chr(10))[0]}")
        for name, reason in broken.items():
            print(f"! {name:{width}}  {reason}")
        print()
    print("* xaikit compare runs this method by default.")


def check(
    names: Annotated[
        list[str], argument("A name from xaikit list, module:Class or file.py:Class.", "NAME...")
    ],
) -> None:
    """Test that an explainer, adapter, check or metric behaves as it should."""
    from xaikit import testing
    from xaikit.cli.inputs import imported

    failures = 0
    for name in names:
        plugin = imported(name) if ":" in name else name
        table = testing.check(plugin() if isinstance(plugin, type) else plugin)
        print(name)
        for title, (status, message) in table[["status", "message"]].iterrows():
            shown = status.upper() if status == "failed" else status
            line = f"  {shown:8} {title}{': ' if message else ''}{message}"
            print(textwrap.fill(line, 100, subsequent_indent=" " * 13))
        for traceback in dict.fromkeys(filter(None, table["traceback"])):
            print(f"\n{traceback}")
        failures += (table["status"] == "failed").sum()
    raise typer.Exit(int(failures > 0))
