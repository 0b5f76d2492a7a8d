"""Running several explainers on one problem."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from xaikit import plugins
from xaikit.comparison.study import Comparison, distinct_names
from xaikit.errors import NotApplicable, describe
from xaikit.explaining.protocol import Explainer, as_explainer
from xaikit.explaining.recording import context_of
from xaikit.explaining.run import require_problem, run_explainer
from xaikit.problem.problem import Problem
from xaikit.progress import showing, step


def compare(
    problem: Problem,
    explainers: Iterable[Explainer | str] | Explainer | str | None = None,
    rows: Any = None,
    *,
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
        By default the installed first choices, less those that do not apply.
    rows : table or int, optional
        The rows to explain, or how many to draw: see `Problem.rows`.
    progress : bool
        Whether to show progress on standard error.

    Returns
    -------
    Comparison
    """
    require_problem(problem)
    failures: dict[str, str] = {}
    skipped: dict[str, str] = {}
    if explainers is None:
        working, skipped = plugins.load_all("explainers")
        chosen = [kind() for kind in working.values() if getattr(kind, "first_choice", False)]
    elif isinstance(explainers, str) or not isinstance(explainers, Iterable):
        chosen = [as_explainer(explainers)]
    else:
        chosen = [as_explainer(explainer) for explainer in explainers]
    problem = problem.holding_out()
    sample = problem.rows(rows)
    names = distinct_names(explainer.name for explainer in chosen)
    results = []
    with showing(progress):
        with step("Predicting"):
            # All methods share these, so none should be charged for them.
            for shared in (problem.scoring, problem.background, problem.data):
                problem.engine.predict(shared)
            context = context_of(problem, sample)
        for number, (name, explainer) in enumerate(zip(names, chosen, strict=True), start=1):
            try:
                with step(f"Explaining with {name} ({number} of {len(chosen)})"):
                    results.append(
                        replace(run_explainer(problem, explainer, sample, context), name=name)
                    )
            except NotApplicable as reason:
                (skipped if explainers is None else failures)[name] = str(reason)
            except Exception as error:
                failures[name] = describe(error)
    return Comparison(results, failures, skipped)
