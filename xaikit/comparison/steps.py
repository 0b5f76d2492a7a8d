"""The steps of a comparison: each explainer, then the scoring, then any challenger."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from xaikit import plugins
from xaikit.comparison.asking import gather
from xaikit.comparison.findings.criteria import Criteria, require_criteria
from xaikit.comparison.study import UNFINISHED, Comparison, distinct_names
from xaikit.data.sample import Sample
from xaikit.errors import NotApplicable, describe
from xaikit.explaining.derived import surrogate_attributions
from xaikit.explaining.imported import Imported
from xaikit.explaining.protocol import Explainer, as_explainer, is_attributions
from xaikit.explaining.recording import context_of
from xaikit.explaining.run import run_explainer
from xaikit.parallel.session import distribute, worker_count
from xaikit.parallel.shared import WorkerError
from xaikit.problem.problem import Problem
from xaikit.progress import step
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Attributions
from xaikit.results.records import Context
from xaikit.validation.assess import assess
from xaikit.validation.challenger import challenge

_SCORING, _CHALLENGER = "(scoring)", "(challenger)"
_MODEL_ROWS, _MODEL_ROWS_PER_FEATURE = 20_000_000, 600_000
# An explainer's result and its repeat; or why it has none.
Outcome = tuple[Explanation, pd.DataFrame | None] | NotApplicable | str


class Run:
    """A comparison under way. Each step counts as unfinished until it has been tried."""

    def __init__(
        self,
        problem: Problem,
        explainers: Any,
        rows: Any,
        criteria: Criteria,
        budget: int,
        model_rows: int | None,
    ) -> None:
        self._chosen, self._skipped = _choose(explainers)
        self._is_default, self._criteria, self._budget = explainers is None, criteria, budget
        self._problem = problem = copy.copy(problem.holding_out())
        self._rows = problem.rows(rows)
        with step("Predicting, and assessing the model"):
            problem.predict_samples()
            self._context = context_of(problem, self._rows)
            require_criteria(criteria, self._context)
            for imported in (e for e in self._chosen.values() if isinstance(e, Imported)):
                imported.explain(problem, self._context.rows)  # refuse it before the long work
            self._parts: dict[str, Any] = {"assessment": assess(problem)}
        self.results: dict[str, Explanation] = {}
        self._repeats: dict[str, pd.DataFrame] = {}
        self._closing: dict[str, tuple[str, Callable[[], None]]] = {}
        if budget and problem.engine.route != "stored":
            self._closing[_SCORING] = "Scoring the methods against the model", self._score
        if problem.challenger is not None:
            self._closing[_CHALLENGER] = "Setting the challenger against the model", self._challenge
        self._failures = dict.fromkeys([*self._chosen, *self._closing], UNFINISHED)
        self._askers = [e for e in self._chosen.values() if getattr(e, "asks_model", True)]
        total = model_rows or max(_MODEL_ROWS, _MODEL_ROWS_PER_FEATURE * len(problem.features))
        problem.allowance = total // max(len(self._askers) + (_SCORING in self._closing), 1)

    @property
    def model_rows(self) -> int:
        """The most that the steps will ask of a black box."""
        share = self._problem.allowance or 0
        budgets = [getattr(explainer, "budget", None) for explainer in self._askers]
        asked = sum(b * len(self._rows) if isinstance(b, int) else share for b in budgets)
        return asked + share * (_SCORING in self._closing)

    def steps(self) -> Iterator[None]:
        """Take one step after another, yielding after each."""
        outcomes = self._outcomes()
        for number, name in enumerate(self._chosen, start=1):
            with step(f"Explaining with {name} ({number} of {len(self._chosen)})"):
                self._record(name, next(outcomes))
            yield
        next(outcomes, None)  # lets the workers go
        for name, (description, task) in self._closing.items():
            with step(description):
                self._record(name, _attempt(task))
            yield

    def study(self) -> Comparison:
        """Return what has finished so far."""
        return Comparison(
            self.results, self._failures, self._skipped, criteria=self._criteria, **self._parts
        )

    def _outcomes(self) -> Iterator[Outcome]:
        """Give workers an explainer each, unless predictions or partitions will occupy them."""
        problem, explainers = self._problem, list(self._chosen.values())
        is_partitioned = any(sample.whole is not None for sample in problem.splits.values())
        if not worker_count() or problem.engine.black_box is not None or is_partitioned:
            for explainer in explainers:
                yield _attempt(
                    partial(_explain, problem, explainer, self._rows, self._context, self._budget)
                )
            return
        rows = replace(self._rows, origin=None)
        task = partial(_explain_on_worker, problem.seed, problem.allowance, rows, self._budget)
        done = 0
        try:
            for outcome in distribute(task, explainers, problem.original):
                done += 1
                yield outcome
        except WorkerError as error:
            yield from [describe(error)] * (len(explainers) - done)

    def _record(self, name: str, outcome: Outcome | None) -> None:
        if isinstance(outcome, tuple):
            self.results[name] = replace(outcome[0], name=name, context=self._context)
            if outcome[1] is not None:
                self._repeats[name] = outcome[1]
        elif isinstance(outcome, NotApplicable) and self._is_default:
            self._skipped[name] = str(outcome)
        elif outcome is not None:
            self._failures[name] = str(outcome)
            return
        del self._failures[name]

    def _score(self) -> None:
        if any(result.attributions is not None for result in self.results.values()):
            self._parts["evidence"] = gather(
                self._problem, self._rows, self.results, self._repeats, self._budget
            )

    def _challenge(self) -> None:
        assert self._problem.challenger is not None
        self._parts["challenge"] = challenge(self._problem, self._problem.challenger)


def _attempt(task: Callable[[], Any]) -> Any:
    """Return what a task does, or else why it did not."""
    try:
        return task()
    except NotApplicable as reason:
        return reason
    except Exception as error:
        return describe(error)


def _explain(
    problem: Problem, explainer: Explainer, rows: Sample, context: Context, budget: int
) -> Outcome:
    result = run_explainer(problem, explainer, rows, context)
    if budget and result.attributions is not None and not isinstance(explainer, Imported):
        return result, _repeat(problem, explainer, rows, result)
    return result, None


def _explain_on_worker(
    seed: int,
    allowance: int | None,
    rows: Sample,
    budget: int,
    original: Problem,
    explainer: Explainer,
) -> Outcome:
    problem = original.with_seed(seed).holding_out()
    problem.allowance = allowance
    outcome: Outcome = _attempt(
        lambda: _explain(problem, explainer, rows, context_of(problem, rows), budget)
    )
    return outcome


def _choose(explainers: Any) -> tuple[dict[str, Explainer], dict[str, str]]:
    """Return the explainers by distinct names, and why any installed one cannot be loaded."""
    broken: dict[str, str] = {}
    if explainers is None:
        working, broken = plugins.load_all("explainers")
        explainers = [e for e in working.values() if getattr(e, "first_choice", False)]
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
    again = explainer.explain(other.explaining(rows), result.require("context").rows)
    return (again.attributions or surrogate_attributions(again.surrogate, other, rows.X)).values[
        problem.features
    ]
