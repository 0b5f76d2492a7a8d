"""Running a study: every explainer on every problem, seed and budget."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit.benchmarking.agreement import pairs_of
from xaikit.benchmarking.grid import Case, Made, Problems, cases_of, metrics_of, variants_of
from xaikit.benchmarking.runs import Plan
from xaikit.comparison.metrics import Metric
from xaikit.errors import InputError, counted, require_count
from xaikit.explaining.protocol import Explainer
from xaikit.parallel.workers import distribute, workers
from xaikit.progress import showing, step
from xaikit.results.trials import AGREEMENTS, Trials

Records = list[dict[str, Any]]


def run_study(
    explainers: Iterable[Explainer | str] | None = None,
    problems: Problems | None = None,
    *,
    datasets: Mapping[str, Any] | None = None,
    models: Mapping[str, Callable[[Any, int], Made]] | None = None,
    metrics: Iterable[Metric | str] = (),
    seeds: int = 3,
    budgets: Iterable[int] = (500, 2000, 8000),
    rows: int = 50,
    top: int = 3,
    reference_budget: int = 50_000,
    n_jobs: int | None = None,
    scheduler: Any = None,
    folder: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Trials:
    """Benchmark explainers on simulated or real problems, for every seed and budget.

    Errors are measured against the values that a `KnownProblem` states. For any other problem they
    are measured against the model's own Shapley values and partial dependence. If a model, a method
    or a metric fails, the reason is recorded in the table and the study goes on.

    Parameters
    ----------
    explainers : iterable of Explainer or str, optional
        The methods to score. By default, the installed ones that are tagged ``in_studies``.
    problems : iterable of str, or mapping, optional
        The names of simulated problems; by default all of them, unless there are `datasets`. Or a
        mapping from names to your own problems. Each is a `Problem`, a `KnownProblem`, or a
        function that takes a random seed and returns one. Name problems that share their data by a
        pair, ``(data set, model)``, so that tests do not count them as independent.
    datasets : mapping, optional
        Data sets by name, in any form. Each is passed as it is to every function in `models`.
    models : mapping, optional
        For each kind of model, a function that takes a data set and a random seed, fits the model,
        and returns a `Problem` or a `KnownProblem`.
    metrics : iterable of Metric or str
        Further scores for every run: the names of installed metrics, such as ``"infidelity"``, or
        your own. Each score becomes a column of the table.
    seeds : int
        The number of random seeds to repeat each run with.
    budgets : iterable of int
        The values to try for each explainer's ``budget`` setting. An explainer without that setting
        runs once for each problem and seed.
    rows : int
        The number of rows that each run explains.
    top : int
        How many of each row's largest attributions the agreement measures of Krishna et al. use.
    reference_budget : int
        The predictions per explained row with which a black box's Shapley values are estimated, if
        they are not known. The column ``reference_error`` says how precise they are.
    n_jobs, scheduler : optional
        The number of processes, or a Dask cluster, to work on: see `workers`.
    folder : path, optional
        Where to keep each finished run, so that an interrupted benchmark can resume. Runs are
        identified by names and settings only, so use a new folder after changing the code of an
        explainer, a metric or a problem. The files hold the explained rows' attributions.
    progress : bool
        Whether to show progress.

    Returns
    -------
    Trials
        The scores and the cost of every run, and the agreement of every pair of methods.

    Examples
    --------
    >>> import xaikit as xk
    >>> trials = xk.run_study(["pdp"], ["additive"], seeds=1, budgets=[500], rows=5)
    >>> trials.table[["problem", "explainer", "seed"]].to_dict("records")
    [{'problem': 'additive', 'explainer': 'pdp', 'seed': 0}]
    """
    for setting, value in {"rows": rows, "top": top, "reference_budget": reference_budget}.items():
        require_count(setting, value)
    variants, cases = variants_of(explainers, budgets), cases_of(problems, datasets, models, seeds)
    plan = Plan(int(rows), int(reference_budget), metrics_of(metrics), _prepared(folder))
    title = f"Running {counted(len(cases) * len(variants), 'explanation')}"
    with workers(n_jobs, scheduler), showing(progress), step(title):
        done = list(distribute(partial(_run_case, plan, variants, top), cases))

    table = pd.DataFrame([record for records, _ in done for record in records])
    columns = ["problem", "model", "seed", "first", "second", *AGREEMENTS]
    pairs = pd.DataFrame([pair for _, pairs in done for pair in pairs], columns=columns)
    higher = tuple(score for metric in plan.metrics for score in metric.higher_is_better)
    return Trials(table, pairs, higher)


def _prepared(folder: str | os.PathLike[str] | None) -> Path | None:
    if folder is None:
        return None
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot keep runs in {str(folder)!r} ({error.strerror}); choose another folder."
        ) from error
    return Path(folder).resolve()  # workers may have another working directory


def _run_case(
    plan: Plan, variants: list[Explainer], top: int, _: None, case: Case
) -> tuple[Records, Records]:
    """Return a case's rows of the table of runs, and of the table of pairs."""
    trials = plan.trials(case, variants)
    at_largest_budget = {trial.record["explainer"]: trial for trial in trials}
    labels = {"problem": case.problem, "model": case.model, "seed": case.seed}
    pairs = [labels | pair for pair in pairs_of(at_largest_budget, top, case.seed)]
    return [trial.record for trial in trials], pairs
