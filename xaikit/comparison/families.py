"""The steps of a comparison of `Outputs` or of `Folds`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.comparison.evidence import gather
from xaikit.comparison.outputs import OutputComparisons
from xaikit.comparison.steps import Finished, Outcome, Steps, explain_twice, listed
from xaikit.engine.sharing import sharing_predictions
from xaikit.engine.state import CoalitionCache, Run, Usage
from xaikit.errors import NotApplicable
from xaikit.explaining.explain import context_of
from xaikit.explaining.families import overall_importances, require_computed
from xaikit.explaining.pooling import FoldRows, notes_by_fold, weighted_mean
from xaikit.problem.folds import Folds
from xaikit.problem.outputs import Outputs
from xaikit.problem.problem import Problem
from xaikit.progress import naming
from xaikit.results.evidence import Coalitions, Evidence
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Importances
from xaikit.validation.families import multiclass_performance, performance_by_fold
from xaikit.validation.parts import parts_with_targets


@singledispatch
def steps_for(problem: Any, *settings: Any) -> Any:
    """Return the steps that compare methods on a problem or a family, with the `Steps` settings."""
    return Steps(problem, *settings)


class OutputSteps:
    """One comparison for each output. They take each step together, to share its predictions."""

    def __init__(self, outputs: Outputs, explainers: Any, *settings: Any) -> None:
        self._outputs, self._overall = outputs, dict[str, Importances]()
        explainers = _computed(explainers, outputs)
        self._steps: dict[Name, Steps] = {}
        with sharing_predictions():
            for name, problem in outputs.items():
                with self._naming(name):
                    self._steps[name] = Steps(problem, explainers, *settings)
            self._performance, self._notes = multiclass_performance(outputs)
        self._first = next(iter(self._steps.values()))
        self.model_rows = self._first.model_rows

    @property
    def results(self) -> list[str]:
        """The names of the methods that have finished for every output."""
        every = [steps.results for steps in self._steps.values()]
        return [name for name in every[0] if all(name in results for results in every)]

    def __iter__(self) -> Iterator[None]:
        """Take one step for every output, and then yield."""
        running = {name: iter(steps) for name, steps in self._steps.items()}
        while running:
            before = self.results
            with sharing_predictions():
                for name in list(running):
                    with self._naming(name):
                        if next(running[name], True):
                            del running[name]
                for method in (method for method in self.results if method not in before):
                    self._score_jointly(method)
            if running:
                yield

    def comparison(self) -> OutputComparisons:
        """Return a study of the steps that have finished so far."""
        studies = {name: steps.comparison() for name, steps in self._steps.items()}
        return OutputComparisons(studies, self._performance, self._overall, self._notes)

    def _naming(self, name: Name) -> Any:
        return naming(f"{self._outputs.noun.capitalize()} {name}")

    def _score_jointly(self, method: str) -> None:
        def run(joint: Problem) -> Explanation | None:
            outcome = self._first.explain_other(joint, method)
            if isinstance(outcome, Finished):
                return outcome.result
            self._notes += (f"{method} gave no result for the multiclass log loss: {outcome}",)
            return None

        results = {name: steps.results[method] for name, steps in self._steps.items()}
        if (found := overall_importances(self._outputs, results, run)) is not None:
            self._overall[method] = found


class FoldSteps(Steps):
    """A comparison of the out-of-fold predictions, in which each fold explains its own rows."""

    def __init__(self, folds: Folds, explainers: Any, rows: Any, *settings: Any) -> None:
        self._folds, self._divided = folds, FoldRows(folds, rows)
        super().__init__(folds.pooled, _computed(explainers, folds), self._divided.rows, *settings)
        self._context = context_of(folds.pooled, self._rows)  # no rows are held out but the folds
        self._caches = {name: CoalitionCache() for name in folds}
        self._by_fold: dict[str, dict[Name, Finished]] = {}
        table = performance_by_fold(folds)
        self._parts["assessment"] = replace(self._parts["assessment"], folds=table)

    def _parts_to_assess(self, problem: Problem) -> dict[str, Problem]:
        return {
            f"{name} in fold {fold}": part
            for fold, own in self._folds.items()
            for name, part in parts_with_targets(own).items()
        }

    def _fold_in_new_run(self, name: Name) -> Problem:
        problem, rows = self._folds[name], self._divided.own[name]
        allowance = max(self._allowance // len(self._folds), 1)
        return problem.in_run(Run(problem.seed, allowance, rows, cache=self._caches[name]))

    def _outcomes(self) -> Iterator[Outcome]:
        own = self._divided.own
        contexts = {name: context_of(problem, own[name]) for name, problem in self._folds.items()}
        for method, explainer in self._chosen.items():
            done: dict[Name, Finished] = {}
            for name, context in contexts.items():
                problem = self._fold_in_new_run(name)
                outcome = explain_twice(problem, explainer, context, self._budget)
                if not isinstance(outcome, Finished):
                    is_failure = not isinstance(outcome, NotApplicable)
                    yield f"In fold {name}: {outcome}" if is_failure else outcome
                    break
                done[name] = outcome
            else:
                self._by_fold[method] = done
                yield self._pooled(done)

    def _pooled(self, done: dict[Name, Finished]) -> Finished:
        result = self._divided.pool({name: f.result for name, f in done.items()}, self._context)
        repeats = {name: f.repeat for name, f in done.items() if f.repeat is not None}
        repeat = self._divided.by_row(repeats) if len(repeats) == len(done) else None
        return Finished(result, repeat, Usage())

    def _score(self) -> None:
        if not any(result.attributions is not None for result in self.results.values()):
            return
        found = {}
        for name in self._divided.positions:
            done = {method: by_fold[name] for method, by_fold in self._by_fold.items()}
            found[name] = gather(
                self._fold_in_new_run(name),
                self._divided.own[name],
                {method: f.result for method, f in done.items()},
                {method: f.repeat for method, f in done.items() if f.repeat is not None},
                {method: f.usage for method, f in done.items()},
                self._budget,
            )
        self._parts["evidence"] = _pooled_evidence(found, self._divided)


steps_for.register(Outputs, OutputSteps)
steps_for.register(Folds, FoldSteps)


def _computed(explainers: Any, family: Outputs | Folds) -> Any:
    """Return the explainers in a form that can be read again, having refused imported ones."""
    if explainers is None:
        return None
    chosen = listed(explainers)
    for explainer in chosen:
        require_computed(explainer, family)
    return chosen


def _pooled_evidence(parts: dict[Name, Evidence], divided: FoldRows) -> Evidence:
    first = next(iter(parts.values()))
    mean = partial(weighted_mean, weights=divided.row_weights)

    def each(part: str) -> dict[Name, Any]:
        return {name: getattr(evidence, part) for name, evidence in parts.items()}

    def by_key(part: str) -> dict[str, pd.DataFrame]:
        held = each(part)
        keys = [key for key in getattr(first, part) if all(key in own for own in held.values())]
        return {key: divided.by_row({n: own[key] for n, own in held.items()}) for key in keys}

    has_conditional = all(values is not None for values in each("conditional").values())
    curves = {n: table.set_index(["method", "features"]) for n, table in each("curves").items()}
    return replace(
        first,
        reference=divided.attributions(each("reference")),
        controls=by_key("controls"),
        coalitions=_pooled_coalitions(each("coalitions"), divided),
        conditional=divided.attributions(each("conditional")) if has_conditional else None,
        conditional_coalitions=(
            _pooled_coalitions(each("conditional_coalitions"), divided) if has_conditional else {}
        ),
        pairs=divided.by_row(each("pairs")),
        curves=mean(curves).reset_index(),
        repeats=by_key("repeats"),
        surrogate_shapley=by_key("surrogate_shapley"),
        novelty=mean(each("novelty")),
        notes=tuple(notes_by_fold(each("notes"))),
    )


def _pooled_coalitions(
    parts: dict[Name, dict[str, Coalitions]], divided: FoldRows
) -> dict[str, Coalitions]:
    pooled = {}
    for key, drawn in next(iter(parts.values())).items():
        own = {name: coalitions[key] for name, coalitions in parts.items()}
        if not all(np.array_equal(other.masks, drawn.masks) for other in own.values()):
            raise NotApplicable(
                "the folds' budgets allow different coalitions; raise max_model_rows, or explain "
                "fewer rows"
            )
        changes = divided.by_row({name: other.changes for name, other in own.items()})
        pooled[key] = replace(drawn, changes=changes)
    return pooled
