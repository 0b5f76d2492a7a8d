"""Running several explainers on one problem."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit import plugins
from xaikit.comparison.asking import gather
from xaikit.comparison.findings.criteria import Criteria
from xaikit.comparison.study import (
    UNFINISHED,
    Comparison,
    PathLike,
    distinct_names,
    require_criteria,
)
from xaikit.data.files import require_writable
from xaikit.data.sample import Sample
from xaikit.errors import Interrupted, NotApplicable, describe, listing, require_count
from xaikit.explaining.derived import surrogate_attributions
from xaikit.explaining.imported import Imported
from xaikit.explaining.protocol import Explainer, as_explainer, is_attributions
from xaikit.explaining.recording import context_of
from xaikit.explaining.run import run_explainer
from xaikit.problem.problem import Problem, require_problem
from xaikit.progress import showing, step
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Attributions
from xaikit.validation.assess import assess
from xaikit.validation.challenger import challenge

_SCORING, _CHALLENGER = "(scoring)", "(challenger)"


def compare(
    problem: Problem,
    explainers: Iterable[Explainer | str] | Explainer | str | None = None,
    rows: Any = None,
    *,
    criteria: Criteria | None = None,
    budget: int = 10_000,
    checkpoint: PathLike | Callable[[Comparison], object] | None = None,
    progress: bool = False,
) -> Comparison:
    """Run several explainers on the same rows of one problem, and set their results side by side.

    A problem without ``test`` has a seeded fifth of its data held out from the surrogates. A method
    that fails costs only its own result: it is listed in ``failures``, as is one that was asked for
    by name and does not apply. After Ctrl-C, it warns and returns the methods that had finished.

    Parameters
    ----------
    problem : Problem
    explainers : iterable of Explainer or str, optional
        By default the installed first choices, less those that do not apply. Attributions from
        elsewhere may be among them: see `Imported`.
    rows : table or int, optional
        The rows to explain, or how many to draw: see `Problem.rows`.
    criteria : Criteria, optional
        The thresholds of the findings, and the directions expected of effects.
    budget : int
        Model rows per explained row for scoring the methods against a black box, or up to 20,000 if
        that makes the scoring exact. With 0, methods are compared only with each other, and none is
        run a second time to measure its noise.
    checkpoint : path or callable, optional
        Where to save the study after each step, so that even a process that is killed keeps what
        had finished; or a function that is given the study so far.
    progress : bool
        Whether to show progress: on standard error, or in the notebook.

    Returns
    -------
    Comparison
    """
    require_problem(problem)
    require_count("budget", budget, least=0)
    if checkpoint is not None and not callable(checkpoint):
        require_writable(Path(checkpoint))
        checkpoint = partial(Comparison.save, path=checkpoint)
    with showing(progress):
        run = _Run(problem, explainers, rows, criteria or Criteria(), budget)
        try:
            for name, (description, task) in run.steps.items():
                run.attempt(name, description, task)
                if checkpoint is not None and run.results:
                    checkpoint(run.study())
        except KeyboardInterrupt:
            if not run.results:
                raise
            kept = listing(run.results)
            warnings.warn(
                f"Interrupted: the comparison holds only {kept}.", Interrupted, stacklevel=2
            )
    return run.study()


class _Run:
    """A comparison under way. Each of its `steps` counts as unfinished until it is attempted."""

    def __init__(
        self, problem: Problem, explainers: Any, rows: Any, criteria: Criteria, budget: int
    ) -> None:
        chosen, self._skipped = _choose(explainers)
        self._is_default, self._criteria, self._budget = explainers is None, criteria, budget
        self._problem = problem = problem.holding_out()
        self._rows = problem.rows(rows)
        with step("Predicting, and assessing the model"):
            # All methods share these, so none should be charged for them.
            for shared in (problem.scoring, problem.background, problem.data):
                problem.engine.predict(shared)
            self._context = context_of(problem, self._rows)
            require_criteria(criteria, self._context)
            for imported in (e for e in chosen.values() if isinstance(e, Imported)):
                imported.explain(problem, self._context.rows)  # refuse it before the long work
            self._parts: dict[str, Any] = {"assessment": assess(problem)}
        self.results: dict[str, Explanation] = {}
        self._repeats: dict[str, pd.DataFrame] = {}
        self.steps: dict[str, tuple[str, Callable[[], None]]] = {
            name: (
                f"Explaining with {name} ({at} of {len(chosen)})",
                partial(self._explain, name, e),
            )
            for at, (name, e) in enumerate(chosen.items(), start=1)
        }
        if budget and problem.engine.route != "stored":
            self.steps[_SCORING] = "Scoring the methods against the model", self._score
        if problem.challenger is not None:
            self.steps[_CHALLENGER] = "Setting the challenger against the model", self._challenge
        self._failures = dict.fromkeys(self.steps, UNFINISHED)

    def attempt(self, name: str, description: str, task: Callable[[], None]) -> None:
        try:
            with step(description):
                task()
            del self._failures[name]
        except NotApplicable as reason:
            del self._failures[name]
            (self._skipped if self._is_default else self._failures)[name] = str(reason)
        except Exception as error:
            self._failures[name] = describe(error)

    def study(self) -> Comparison:
        return Comparison(
            self.results, self._failures, self._skipped, criteria=self._criteria, **self._parts
        )

    def _explain(self, name: str, explainer: Explainer) -> None:
        result = run_explainer(self._problem, explainer, self._rows, self._context)
        if self._budget and result.attributions is not None and not isinstance(explainer, Imported):
            self._repeats[name] = _repeat(self._problem, explainer, self._rows, result)
        self.results[name] = replace(result, name=name)

    def _score(self) -> None:
        if any(result.attributions is not None for result in self.results.values()):
            self._parts["evidence"] = gather(
                self._problem, self._rows, self.results, self._repeats, self._budget
            )

    def _challenge(self) -> None:
        assert self._problem.challenger is not None
        self._parts["challenge"] = challenge(self._problem, self._problem.challenger)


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
    again = explainer.explain(other, result.require("context").rows)
    return (again.attributions or surrogate_attributions(again.surrogate, other, rows.X)).values[
        problem.features
    ]
