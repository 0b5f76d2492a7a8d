"""Comparing a challenger model with the model under review."""

from dataclasses import replace

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.explaining.explain import explain
from xaikit.explaining.protocol import explainers_tagged
from xaikit.measures.experience import DECILES, Ranking, neighbours_merged
from xaikit.problem.derived import of_gap
from xaikit.problem.problem import Problem
from xaikit.results.assessment import Challenge
from xaikit.results.explanation import Explanation
from xaikit.validation.impact import measure
from xaikit.validation.performance import Scored
from xaikit.validation.repricing import Repriced

_SAME = 1e-12


def challenge(problem: Problem, challenger: Problem) -> Challenge:
    """Return a `Challenge`: two models' losses and predictions compared, and why they differ."""
    pairs = []
    for what, rows in problem.splits.items():
        ours = Scored(problem, rows, whole=False)
        theirs = Scored(challenger, challenger.splits[what], ours.has_exposure, whole=False)
        pairs.append((ours, theirs))
    is_ratio = all(scored.at_zero_offset.min() > 0 for pair in pairs for scored in pair)
    combine = np.divide if is_ratio else np.subtract
    gaps = [combine(theirs.at_zero_offset, ours.at_zero_offset) for ours, theirs in pairs]

    (ours, theirs), change = pairs[-1], gaps[-1] - is_ratio
    exposure = ours.experience.exposure
    ranking = Ranking(change, exposure)
    double_lift = ours.by_decile(ranking)
    into = neighbours_merged(np.bincount(ranking.deciles, minlength=DECILES).astype(np.float64))
    expected = np.bincount(into[ranking.deciles], theirs.experience.expected, DECILES)
    double_lift.insert(4, "challenger", expected[double_lift.index - 1])
    repriced = Repriced(ours, theirs)
    impact = measure(
        problem,
        challenger,
        lambda task: task(repriced),
        may_be_ratio=is_ratio,
        wording="challenger",
    )
    size = impact.unit or 1.0
    notes, explanation = [], None
    if ours.rows.whole is not None:
        notes.append(f"Both models are scored on a sample of {len(ours.rows):,} rows.")
    if np.ptp(gaps[0]) <= _SAME * size:
        notes.append("The change is the same in every row, so no feature explains it.")
    else:
        explanation = _explain(problem, pairs, gaps, is_ratio)
    return Challenge(
        name=challenger.name,
        performance=_performance(ours, theirs),
        is_ratio=is_ratio,
        changes=impact.quantiles * size,
        dislocation=impact.bands["exposure"],
        double_lift=double_lift,
        explanation=explanation,
        notes=tuple(notes),
        impact=impact.without_rows(),
    )


def _performance(ours: Scored, theirs: Scored) -> pd.DataFrame:
    if ours.rows.target is None or theirs.rows.target is None:
        return pd.DataFrame()
    gap = theirs.loss - ours.loss
    paired = {"loss": gap.mean, "loss_stderr": gap.stderr}
    rows = {"model": ours.performance(), "challenger": theirs.performance(), "gap": paired}
    return pd.DataFrame.from_dict(rows, orient="index")


def _explain(
    problem: Problem, pairs: list[tuple[Scored, Scored]], gaps: list[Floats], is_ratio: bool
) -> Explanation:
    """Fit an additive surrogate to the models' ratio or difference, on the features of both."""
    samples = {}
    for what, (ours, theirs), gap in zip(("data", "test"), pairs, gaps, strict=False):
        samples[what] = Sample(Repriced(ours, theirs).X, ours.rows.weights, stored=gap)
    name = f"The challenger {'divided by' if is_ratio else 'minus'} the model"
    difference = of_gap(problem, samples, None, is_ratio, name).holding_out()
    result = explain(difference, explainers_tagged("explains_differences")[0])
    # Drop the individual rows, because the user did not choose them to be shown.
    context = result.require("context")
    context = replace(context, rows=context.rows.head(0), prediction=None, response=None)
    return replace(result, attributions=None, context=context)
