"""The steps of a comparison: each explainer, then the scoring, then any challenger."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from xaikit import plugins
from xaikit.comparison.checks import Check, all_checks, compute, computes, is_called_for, judge_all
from xaikit.comparison.comparison import UNFINISHED, Comparison, distinct_names
from xaikit.comparison.evidence import gather
from xaikit.comparison.metrics import Metric, Scoring, all_metrics, scores_of
from xaikit.engine.state import CoalitionCache, Run, Usage
from xaikit.errors import NotApplicable, describe
from xaikit.explaining.derived import surrogate_attributions
from xaikit.explaining.explain import context_of, run_explainer
from xaikit.explaining.protocol import Explainer, Imported, as_explainer, is_attributions, tags_of
from xaikit.parallel.transfer import WorkerError
from xaikit.parallel.workers import distribute, worker_count
from xaikit.problem.problem import Problem
from xaikit.progress import step
from xaikit.results.criteria import CheckResult, Criteria, require_criteria, require_criteria_type
from xaikit.results.explanation import Context, Explanation
from xaikit.results.parts import Attributions
from xaikit.validation.assessment import assess
from xaikit.validation.challenger import challenge
from xaikit.validation.parts import assess_part, parts_with_targets

_SCORING, _CHALLENGER = "(scoring)", "(challenger)"
_PARTS_FOR_CHECKS = 10  # the checks share one of this many parts of the limit on model rows
_MODEL_ROWS, _MODEL_ROWS_PER_FEATURE = 20_000_000, 600_000


class Finished(NamedTuple):
    """An explainer's result, its attributions with a second seed, and its use of the model."""

    result: Explanation
    repeat: pd.DataFrame | None
    usage: Usage


Outcome = Finished | NotApplicable | str  # the text is the reason for a failure


class Steps:
    """A comparison in progress. A step is listed as an unfinished failure until it has run."""

    def __init__(
        self,
        problem: Problem,
        explainers: Any,
        rows: Any,
        criteria: Criteria,
        checks: list[Check],
        metrics: list[Metric],
        budget: int,
        model_rows: int | None,
    ) -> None:
        self._chosen, self._skipped = _choose(explainers)
        self._is_default, self._criteria, self._budget = explainers is None, criteria, budget
        require_criteria_type(criteria)
        self._extra_checks = checks
        every_check = [check.for_criteria(criteria) for check in all_checks(checks).values()]
        called_for = [check for check in every_check if is_called_for(check, problem.roles)]
        self._final_steps: dict[str, tuple[str, Callable[[], None]]] = {}
        if budget and problem.engine.route != "stored":
            self._final_steps[_SCORING] = "Scoring the methods against the model", self._score
        for metric in all_metrics(metrics):
            if not metric.from_evidence or metric in metrics:
                task = partial(self._measure, metric)
                self._final_steps[f"({metric.name})"] = f"Measuring {metric.name}", task
        if problem.challenger is not None:
            self._final_steps[_CHALLENGER] = (
                "Comparing the challenger with the model",
                self._challenge,
            )
        self._part_problems = self._parts_to_assess(problem)
        for name, part in self._part_problems.items():
            task = partial(self._assess_part, name, part)
            self._final_steps[f"(part {name})"] = f"Assessing the part {name}", task
        self._computing = list(filter(computes, called_for))
        for check in self._computing:
            self._final_steps[f"({check.name})"] = (
                f"Checking {check.name}",
                partial(self._check, check),
            )
        self._failures = dict.fromkeys([*self._chosen, *self._final_steps], UNFINISHED)
        self._failures |= {f"({name})": why for name, why in plugins.load_all("metrics")[1].items()}

        self._budgets = [t.budget for t in map(tags_of, self._chosen.values()) if t.asks_model]
        total = model_rows or max(_MODEL_ROWS, _MODEL_ROWS_PER_FEATURE * len(problem.features))
        self._for_checks, total = total // _PARTS_FOR_CHECKS, total - total // _PARTS_FOR_CHECKS
        self._allowance = total // max(len(self._budgets) + (_SCORING in self._final_steps), 1)
        self._problem = problem = problem.holding_out()
        self._rows, self._cache = problem.rows(rows), CoalitionCache()
        self._finished: dict[str, Finished] = {}
        with step("Predicting, and assessing the model"):
            problem.predict_samples()
            self._context = context_of(problem, self._rows)
            require_criteria(criteria, self._context, [t for c in checks for t in c.thresholds])
            for imported in (e for e in self._chosen.values() if isinstance(e, Imported)):
                imported.explain(problem, self._context.rows)  # fail early, before the slow steps
            self._parts: dict[str, Any] = {"assessment": assess(problem)}
        self._checks = {
            c.name: CheckResult({}, dict(c.thresholds))
            for c in checks
            if not (computes(c) and is_called_for(c, problem.roles))
        }

    @property
    def results(self) -> dict[str, Explanation]:
        """The explanations that have finished, by name."""
        return {name: finished.result for name, finished in self._finished.items()}

    @property
    def model_rows(self) -> int:
        """The largest number of rows that the steps may ask a black-box model to predict."""
        rows, share = len(self._rows), self._allowance
        asked = sum(b * rows if isinstance(b, int) else share for b in self._budgets)
        return asked + share * (_SCORING in self._final_steps) + self._for_checks

    def __iter__(self) -> Iterator[None]:
        """Run each explainer and then each final step, such as scoring, yielding after each."""
        outcomes = self._outcomes()
        for number, name in enumerate(self._chosen, start=1):
            with step(f"Explaining with {name} ({number} of {len(self._chosen)})"):
                self._record(name, next(outcomes))
            yield
        next(outcomes, None)  # exhausting the generator releases the workers
        for name, (description, task) in self._final_steps.items():
            with step(description):
                self._record(name, _attempt(task))
            yield

    def comparison(self) -> Comparison:
        """Return a comparison of the steps that have finished so far."""
        pending = [check for check in self._extra_checks if check.name not in self._checks]
        unknown = {name for check in pending for name in check.thresholds}
        kept = {name: at for name, at in self._criteria.thresholds.items() if name not in unknown}
        criteria = replace(self._criteria, thresholds=kept)
        parts = {"criteria": criteria, "stored_checks": self._checks, **self._parts}
        result = Comparison(self.results, self._failures, self._skipped, **parts)
        if not self._extra_checks:
            return result
        # Checks that were passed in are not installed, so they cannot be judged later.
        judged = judge_all(self._checks, criteria, result, self._extra_checks)
        return replace(result, stored_checks=judged)

    def explain_other(self, problem: Problem, method: str) -> Outcome:
        """Run one of the methods on a related problem, with the same rows and budget."""
        rows = replace(self._rows, origin=None)
        problem = problem.holding_out().in_run(Run(problem.seed, self._allowance, rows))
        return explain_twice(problem, self._chosen[method], context_of(problem, rows), 0)

    def _in_new_run(self, allowance: int | None = None) -> Problem:
        # The steps of one comparison share a cache, so each coalition value is computed once.
        run = Run(self._problem.seed, allowance or self._allowance, self._rows, cache=self._cache)
        return self._problem.in_run(run)

    def _outcomes(self) -> Iterator[Outcome]:
        """Yield each explainer's outcome, using one worker each unless an explainer needs all.

        An explainer needs all workers to predict with a black box, or to read partitioned data.
        """
        problem, explainers = self._problem, list(self._chosen.values())
        is_partitioned = any(sample.whole is not None for sample in problem.splits.values())
        if not worker_count() or problem.engine.black_box is not None or is_partitioned:
            for explainer in explainers:
                yield explain_twice(self._in_new_run(), explainer, self._context, self._budget)
            return
        run = Run(problem.seed, self._allowance, replace(self._rows, origin=None))
        task, done = partial(_on_worker, run, self._budget), 0
        try:
            for outcome in distribute(task, explainers, problem.original):
                done += 1
                yield outcome
        except WorkerError as error:
            yield from [describe(error)] * (len(explainers) - done)

    def _record(self, name: str, outcome: Outcome | None) -> None:
        if isinstance(outcome, Finished):
            result = replace(outcome.result, name=name, context=self._context)
            self._finished[name] = outcome._replace(result=result)
        elif isinstance(outcome, NotApplicable) and (self._is_default or name in self._final_steps):
            self._skipped[name] = str(outcome)
        elif outcome is not None:
            self._failures[name] = str(outcome)
            return
        del self._failures[name]

    def _score(self) -> None:
        finished = self._finished
        if any(result.attributions is not None for result in self.results.values()):
            repeats = {name: f.repeat for name, f in finished.items() if f.repeat is not None}
            usages = {name: f.usage for name, f in finished.items()}
            problem = self._in_new_run()
            self._parts["evidence"] = gather(
                problem, self._rows, self.results, repeats, usages, self._budget
            )

    def _measure(self, metric: Metric) -> None:
        rerun = {name: e for name, e in self._chosen.items() if not isinstance(e, Imported)}
        scoring = Scoring(self.results, self._parts.get("evidence"), self._in_new_run(), rerun)
        tables = [self._parts.get("stored_metrics"), scores_of(metric, scoring).dropna(how="all")]
        self._parts["stored_metrics"] = pd.concat(tables, axis=1)

    def _challenge(self) -> None:
        assert self._problem.challenger is not None
        self._parts["challenge"] = challenge(self._problem, self._problem.challenger)

    def _parts_to_assess(self, problem: Problem) -> dict[str, Problem]:
        return parts_with_targets(problem)

    def _assess_part(self, name: str, part: Problem) -> None:
        self._parts["parts"] = {**self._parts.get("parts", {}), name: assess_part(part)}

    def _check(self, check: Check) -> None:
        problem = self._in_new_run(max(self._for_checks // len(self._computing), 1))
        self._checks[check.name] = compute(check, problem, self._part_problems)


def _attempt(task: Callable[[], Any]) -> Any:
    """Return a task's result, or the `NotApplicable` that it raised, or its error as text."""
    try:
        return task()
    except NotApplicable as reason:
        return reason
    except Exception as error:
        return describe(error)


def explain_twice(problem: Problem, explainer: Explainer, context: Context, budget: int) -> Outcome:
    """Run an explainer and, if there is a budget, measure its noise. Errors become outcomes."""

    def finish() -> Finished:
        result, run = run_explainer(problem, explainer, context), problem.engine.run
        is_repeated = budget and result.attributions is not None
        repeat = _repeat(problem, explainer, result) if is_repeated else None
        return Finished(result, repeat, run.usage)

    outcome: Outcome = _attempt(finish)
    return outcome


def _on_worker(run: Run, budget: int, original: Problem, explainer: Explainer) -> Outcome:
    problem = original.with_seed(run.seed).holding_out()
    context = context_of(problem, problem.rows(run.rows))
    problem = problem.in_run(Run(run.seed, run.allowance, run.rows))
    return explain_twice(problem, explainer, context, budget)


def listed(explainers: Any) -> list[Explainer]:
    """Return one explainer or several, given in any form, as a list."""
    is_single = isinstance(explainers, str) or is_attributions(explainers)
    is_single = is_single or not isinstance(explainers, Iterable)
    return [as_explainer(explainer) for explainer in ([explainers] if is_single else explainers)]


def _choose(explainers: Any) -> tuple[dict[str, Explainer], dict[str, str]]:
    """Return the explainers to run by unique name, and the error of each that failed to load.

    If `explainers` is None, these are the installed explainers that are tagged ``first_choice``.
    Only then can there be load errors.
    """
    broken: dict[str, str] = {}
    if explainers is None:
        working, broken = plugins.load_all("explainers")
        explainers = [e for e in working.values() if tags_of(e).first_choice]
    chosen = listed(explainers)
    return dict(zip(distinct_names(e.name for e in chosen), chosen, strict=True)), broken


def _repeat(problem: Problem, explainer: Explainer, result: Explanation) -> pd.DataFrame:
    """Return a method's attributions with a second random seed, to measure its sampling noise.

    They may be simulated from the result's standard errors instead of being computed again.
    """
    part: Attributions = result.require("attributions")
    if part.stderr is not None:
        noise = problem.rng("repeat", explainer.name).standard_normal(part.values.shape)
        return part.values + part.stderr * (2**0.5 * noise)
    if not tags_of(explainer).is_random:
        return part.values
    seed, rows = int(problem.rng("repeat").integers(2**31)), result.require("context").rows
    other = problem.in_run(replace(problem.engine.run, seed=seed, usage=Usage()))
    again = explainer.explain(other, rows)
    found = again.attributions or surrogate_attributions(again.surrogate, other, rows)
    return found.values[problem.features]
