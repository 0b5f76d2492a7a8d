"""Metrics: plugins that give each method's result a score."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit import plugins
from xaikit.engine.state import Run
from xaikit.errors import InputError, NotApplicable
from xaikit.explaining.derived import importances_from
from xaikit.explaining.explain import context_of, run_explainer
from xaikit.explaining.protocol import Explainer
from xaikit.problem.problem import Problem
from xaikit.results.evidence import REFERENCE, Evidence
from xaikit.results.explanation import Explanation


@dataclass(frozen=True)
class Scoring:
    """The inputs that a metric can use, besides the result that it scores.

    Attributes
    ----------
    results : mapping
        Every method's `Explanation`, by name.
    evidence : Evidence or None
        The reference Shapley values and the controls, if the comparison computed them.
    problem : Problem or None
        The model and its data. None for a metric that is computed from the evidence alone.
    """

    results: Mapping[str, Explanation]
    evidence: Evidence | None
    problem: Problem | None = None
    _explainers: Mapping[str, Explainer] = field(default_factory=dict)

    def rerun(
        self, result: Explanation, *, seed: int | None = None, rows: Any = None
    ) -> Explanation:
        """Run the explainer behind a result again, with another random seed or on other rows.

        Raises
        ------
        NotApplicable
            For the reference, the controls and imported attributions, which have no explainer.
        """
        problem = self.problem
        if problem is None or result.name not in self._explainers:
            raise NotApplicable(
                f"{result.name} cannot be run again, as its explainer or problem is not available"
            )
        sample = problem.rows(problem.engine.run.rows if rows is None else rows)
        seed = problem.seed if seed is None else seed
        again = problem.in_run(Run(seed, problem.allowance, sample))
        return run_explainer(again, self._explainers[result.name], context_of(problem, sample))


class Metric:
    """Base class of metrics, which give each method's result a score.

    Register a subclass under the entry point group ``xaikit.metrics``, and `compare` runs it.

    Attributes
    ----------
    name : str
        The name of the score's column in ``Comparison.metrics``.
    needs : str
        The part of an explanation that it scores, such as ``"importances"``.
    from_evidence : bool
        Whether it needs only the evidence. It is then computed on demand, even for a saved study,
        as a column of ``Comparison.faithfulness``.
    order : int
        The order of the columns. The built-in metrics are all below 100.
    higher_is_better : tuple of str
        The names of its scores that are better when higher, by which `run_study` ranks methods.
    """

    name: str
    needs = "attributions"
    from_evidence = False
    order = 100
    higher_is_better: tuple[str, ...] = ()

    def score(self, result: Explanation, scoring: Scoring) -> float | Mapping[str, float]:
        """Return one score, or several by name; or raise `NotApplicable` to give none."""
        raise NotImplementedError("a metric must define score")


def all_metrics(extra: Iterable[Metric] = ()) -> list[Metric]:
    """Return the installed metrics and those in `extra`, in the order of their columns."""
    metrics = [*plugins.load_all("metrics")[0].values(), *extra]
    if invalid := [metric for metric in metrics if not isinstance(metric, Metric)]:
        raise InputError(f"{invalid[0]!r} is not a metric; give an instance of a Metric subclass.")
    return sorted({metric.name: metric for metric in metrics}.values(), key=lambda m: m.order)


def scores_of(metric: Metric, scoring: Scoring) -> pd.DataFrame:
    """Return a metric's scores for the methods, the reference Shapley values and the controls.

    A method is left out if its result lacks the part that the metric needs.
    """
    scores: dict[str, Mapping[str, float]] = {}
    for name, result in {**scoring.results, **_reference_and_controls(scoring)}.items():
        if metric.needs in result.parts:
            scores[name] = {}
            with suppress(NotApplicable):
                found = metric.score(result, scoring)
                scores[name] = found if isinstance(found, Mapping) else {metric.name: found}
    return pd.DataFrame(list(map(dict, scores.values())), list(scores), dtype=np.float64)


def _reference_and_controls(scoring: Scoring) -> dict[str, Explanation]:
    """Wrap the reference and the controls as explanations, so that a metric can score them."""
    if (evidence := scoring.evidence) is None:
        return {}
    parts = {REFERENCE: evidence.reference} | {
        name: replace(evidence.reference, values=values, stderr=None, additive=False)
        for name, values in evidence.controls.items()
    }
    context, weights = next(iter(scoring.results.values())).context, evidence.reference.weights
    return {
        name: Explanation(
            attributions=part,
            importances=importances_from(part, np.asarray(weights)),
            name=name,
            context=context,
        )
        for name, part in parts.items()
    }
