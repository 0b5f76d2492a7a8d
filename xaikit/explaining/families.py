"""Explaining `Outputs` and `Folds`, by running the method on each of their problems."""

from collections.abc import Callable, Mapping
from functools import singledispatch
from typing import Any

from xaikit.aliases import Name
from xaikit.data.sample import Sample
from xaikit.engine.sharing import sharing_predictions
from xaikit.errors import InputError, NotApplicable
from xaikit.explaining.pooling import FoldRows
from xaikit.explaining.protocol import Explainer, Imported
from xaikit.problem.family import Family
from xaikit.problem.folds import Folds
from xaikit.problem.outputs import Outputs
from xaikit.problem.problem import Problem
from xaikit.progress import track
from xaikit.results.explanation import Context, Explanation
from xaikit.results.outputs import OutputExplanations
from xaikit.results.parts import Importances

Describe = Callable[[Problem, Sample], Context]
ExplainOne = Callable[[Problem, Explainer, Sample], Explanation]


@singledispatch
def explain_any(
    problem: Any, explainer: Explainer, rows: Any, explain: ExplainOne, describe: Describe
) -> Any:
    """Explain a problem or a family, given the functions that explain and describe one problem."""
    return explain(problem, explainer, problem.rows(rows))


@explain_any.register
def _outputs(
    outputs: Outputs, explainer: Explainer, rows: Any, explain: ExplainOne, describe: Describe
) -> OutputExplanations:
    require_computed(explainer, outputs)

    def run(problem: Problem) -> Explanation:
        return explain(problem, explainer, problem.rows(rows))

    with sharing_predictions():
        results = {name: run(outputs[name]) for name in track(list(outputs))}
        return OutputExplanations(results, overall_importances(outputs, results, run))


@explain_any.register
def _folds(
    folds: Folds, explainer: Explainer, rows: Any, explain: ExplainOne, describe: Describe
) -> Explanation:
    require_computed(explainer, folds)
    divided = FoldRows(folds, rows)
    results = {n: explain(folds[n], explainer, divided.own[n]) for n in track(list(folds))}
    return divided.pool(results, describe(folds.pooled, divided.rows))


def overall_importances(
    outputs: Outputs, results: Mapping[Name, Explanation], run: Callable[[Problem], Any]
) -> Importances | None:
    """If a method measured each class's own loss, run it again on the multiclass log loss."""

    def of_own_loss(result: Any, problem: Problem) -> Importances | None:
        part: Importances | None = getattr(result, "importances", None)
        return part if part is not None and part.unit == problem.loss.label else None

    if outputs.joint is None or not all(of_own_loss(results.get(n), p) for n, p in outputs.items()):
        return None
    try:
        return of_own_loss(run(outputs.joint), outputs.joint)
    except NotApplicable:  # the method can score only one class at a time
        return None


def require_computed(explainer: Explainer, family: Family) -> None:
    """Refuse imported attributions, which belong to one output of one model."""
    if isinstance(explainer, Imported):
        raise InputError(
            f"Imported attributions are for one {family.noun}; index the "
            f"{type(family).__name__} by that {family.noun}, and use the problem that it gives."
        )
