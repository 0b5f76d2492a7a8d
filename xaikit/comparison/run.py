"""Running several explainers on one problem."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from xaikit import plugins
from xaikit.comparison.asking import gather
from xaikit.comparison.study import Comparison, distinct_names
from xaikit.data.sample import Sample
from xaikit.errors import NotApplicable, XaikitError, describe, require_count
from xaikit.explaining.derived import surrogate_attributions
from xaikit.explaining.imported import Imported
from xaikit.explaining.protocol import Explainer, as_explainer, is_attributions
from xaikit.explaining.recording import context_of
from xaikit.explaining.run import require_problem, run_explainer
from xaikit.problem.problem import Problem
from xaikit.progress import showing, step
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Attributions


def compare(
    problem: Problem,
    explainers: Iterable[Explainer | str] | Explainer | str | None = None,
    rows: Any = None,
    *,
    budget: int = 10_000,
    progress: bool = False,
) -> Comparison:
    """Run several explainers on the same rows of one problem, and set their results side by side.

    A problem without ``test`` has a seeded fifth of its data held out from the surrogates. A method
    that fails costs only its own result: it is listed in ``failures``, as is one that was asked for
    by name and does not apply.

    Parameters
    ----------
    problem : Problem
    explainers : iterable of Explainer or str, optional
        By default the installed first choices, less those that do not apply. Attributions from
        elsewhere may be among them: see `Imported`.
    rows : table or int, optional
        The rows to explain, or how many to draw: see `Problem.rows`.
    budget : int
        Model rows per explained row for scoring the methods against a black box, or up to 20,000 if
        that makes the scoring exact. With 0, methods are compared only with each other, and none is
        run a second time to measure its noise.
    progress : bool
        Whether to show progress on standard error.

    Returns
    -------
    Comparison
    """
    require_problem(problem)
    require_count("budget", budget, least=0)
    chosen, skipped = _choose(explainers)
    problem = problem.holding_out()
    sample = problem.rows(rows)
    results: dict[str, Explanation] = {}
    failures: dict[str, str] = {}
    repeats: dict[str, pd.DataFrame] = {}
    with showing(progress):
        with step("Predicting"):
            # All methods share these, so none should be charged for them.
            for shared in (problem.scoring, problem.background, problem.data):
                problem.engine.predict(shared)
            context = context_of(problem, sample)
            for imported in (e for e in chosen.values() if isinstance(e, Imported)):
                imported.explain(problem, context.rows)  # refuse it before the long work
        for number, (name, explainer) in enumerate(chosen.items(), start=1):
            try:
                with step(f"Explaining with {name} ({number} of {len(chosen)})"):
                    result = run_explainer(problem, explainer, sample, context)
                    if (
                        budget
                        and result.attributions is not None
                        and not isinstance(explainer, Imported)
                    ):
                        repeats[name] = _repeat(problem, explainer, sample, result)
                results[name] = replace(result, name=name)
            except NotApplicable as reason:
                (skipped if explainers is None else failures)[name] = str(reason)
            except Exception as error:
                failures[name] = describe(error)
        evidence = None
        has_attributions = any(result.attributions is not None for result in results.values())
        if budget and has_attributions and problem.engine.route != "stored":
            try:
                with step("Scoring the methods against the model"):
                    evidence = gather(problem, sample, results, repeats, budget)
            except XaikitError as error:
                failures["scoring"] = describe(error)
    return Comparison(results.values(), failures, skipped, evidence)


def _choose(explainers: Any) -> tuple[dict[str, Explainer], dict[str, str]]:
    """Return the explainers by distinct names, and why any installed one cannot be loaded."""
    broken: dict[str, str] = {}
    if explainers is None:
        working, broken = plugins.load_all("explainers")
        explainers = [kind() for kind in working.values() if getattr(kind, "first_choice", False)]
    elif (
        isinstance(explainers, str)
        or is_attributions(explainers)
        or not isinstance(explainers, Iterable)
    ):
        explainers = [explainers]
    chosen = [as_explainer(explainer) for explainer in explainers]
    return dict(zip(distinct_names(e.name for e in chosen), chosen, strict=True)), broken


def _repeat(
    problem: Problem, explainer: Explainer, rows: Sample, result: Explanation
) -> pd.DataFrame:
    """Return the attributions that another seed gives; or might, if there are standard errors."""
    part: Attributions = result.require("attributions")
    if part.stderr is not None:
        noise = problem.rng("repeat", explainer.name).standard_normal(part.values.shape)
        return part.values + part.stderr * (2**0.5 * noise)
    if not getattr(explainer, "is_random", True):
        return part.values
    other = problem.with_seed(int(problem.rng("repeat").integers(2**31)))
    again = explainer.explain(other, result.require("context").rows)
    return (again.attributions or surrogate_attributions(again.surrogate, other, rows.X)).values[
        problem.features
    ]
