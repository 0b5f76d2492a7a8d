"""Computing, within a budget, the reference values that methods are scored against."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from xaikit.comparison.collectors import ConditionalCollector, MarginalCollector
from xaikit.comparison.extrapolation import novelty_by_probe
from xaikit.data.sample import Sample
from xaikit.engine.additive import TermRoute, TermSums
from xaikit.engine.model_forms import TermModel
from xaikit.engine.state import Usage
from xaikit.errors import NotApplicable
from xaikit.problem.problem import Problem
from xaikit.results.evidence import CONDITIONAL, CONSTANT, RANDOM, REFERENCE, Evidence
from xaikit.results.explanation import Explanation
from xaikit.surrogate.additive import AdditiveSurrogate
from xaikit.threads import VALUES_PER_BATCH, blocks

_CURVE_POINTS, _CURVE_DONORS = 11, 4


def gather(
    problem: Problem,
    rows: Sample,
    results: Mapping[str, Explanation],
    repeats: Mapping[str, pd.DataFrame],
    usages: Mapping[str, Usage],
    budget: int,
) -> Evidence:
    """Return the `Evidence` that methods are scored against: reference Shapley values and more.

    Its random numbers are independent of those that the methods used.
    """
    problem = problem.with_seed(int(problem.rng("evidence").integers(2**31)))
    tables = {n: r.attributions.values for n, r in results.items() if r.attributions is not None}
    has_conditional = any(results[name].value_function == CONDITIONAL for name in tables)
    if has_conditional and problem.allowance:  # the two references share the allowance
        problem = problem.in_run(replace(problem.engine.run, allowance=problem.allowance // 2))
    collector, rng = MarginalCollector(problem, rows, budget), problem.rng("controls")
    reference = collector.shapley()
    values = reference.values
    sizes = np.average(values.abs(), axis=0, weights=rows.weights)
    spread = np.sqrt(np.average((values**2).mean(axis=1), weights=rows.weights))
    controls = {
        RANDOM: 0 * values + rng.normal(0, spread, values.shape),
        CONSTANT: 0 * values + sizes,
    }
    coalitions = collector.coalitions()
    surrogates = {n: results[n].surrogate for n in tables}
    evidence = Evidence(
        reference=reference,
        controls=controls,
        coalitions=coalitions,
        pairs=collector.pairs(np.asarray(values) - coalitions["single"].changes),
        curves=_curves(problem, rows, tables | {REFERENCE: values} | controls),
        repeats=dict(repeats),
        surrogate_shapley={
            name: _shapley_of(surrogate, problem, rows)
            for name, surrogate in surrogates.items()
            if isinstance(surrogate, AdditiveSurrogate)
        },
        novelty=novelty_by_probe(problem, usages),
        notes=tuple(collector.notes),
        value_function=problem.engine.value_function.name,
    )
    return _with_conditional(evidence, problem, rows, budget) if has_conditional else evidence


def _with_conditional(evidence: Evidence, problem: Problem, rows: Sample, budget: int) -> Evidence:
    try:
        is_independent = problem.engine.conditional.best == "marginal"
    except NotApplicable as reason:
        note = f"There is no conditional reference, because {reason}."
        return replace(evidence, notes=(*evidence.notes, note))
    if is_independent:
        values, coalitions = evidence.reference, evidence.coalitions
        notes = ["No dependence was found, so the conditional reference is the marginal one."]
    else:
        collector = ConditionalCollector(problem, rows, budget)
        values, coalitions, notes = collector.shapley(), collector.coalitions(), collector.notes
    every_note = (*evidence.notes, *notes)
    return replace(
        evidence, conditional=values, conditional_coalitions=coalitions, notes=every_note
    )


def _shapley_of(surrogate: AdditiveSurrogate, problem: Problem, rows: Sample) -> pd.DataFrame:
    model = TermModel.of(surrogate, problem.features)
    route = TermRoute(model, problem.schema, problem.features, expands_labels=False)
    X, weights = problem.background.X, problem.background.weights
    batches = blocks(len(X), VALUES_PER_BATCH // len(route.sources))
    parts = ((route.encode(X.iloc[batch]), weights[batch]) for batch in batches)
    sums = TermSums(route, np.ones(1), lambda: parts)
    return pd.DataFrame(sums.shapley(route.encode(rows.X)), rows.X.index, rows.X.columns)


def _curves(problem: Problem, rows: Sample, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return each method's deletion and insertion curves.

    They give the share of the link-scale prediction's distance from the base value that is left
    when the method's top features are removed, or when only those features are kept.
    """
    engine, count = problem.engine, len(problem.features)
    repeated = rows.take(np.repeat(np.arange(len(rows)), _CURVE_DONORS))
    donors = problem.background.draw(len(repeated), problem.rng("curves"))
    eta, start = engine.predict(repeated), engine.predict(problem.background)[donors]
    signs = repeated.weights * np.sign(eta - engine.base)
    whole, found = signs @ (eta - start) or np.nan, []
    for name, table in tables.items():
        ranks = np.argsort(np.argsort(-table.abs().to_numpy(), axis=1, kind="stable"), axis=1)
        for top in np.unique(np.linspace(0, count, _CURVE_POINTS).round().astype(int)):
            chosen = np.repeat(ranks < top, _CURVE_DONORS, axis=0)
            left = (
                signs @ (engine.blended(repeated, donors, m) - start) / whole
                for m in (~chosen, chosen)
            )
            found.append((name, top, *left))
    return pd.DataFrame(found, columns=["method", "features", "deletion", "insertion"])
