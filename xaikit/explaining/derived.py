"""The parts that follow from others, whichever method gave those."""

from dataclasses import replace

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.explaining.fidelity import measure_fidelity
from xaikit.metrics.weighted import Estimate
from xaikit.problem.problem import Problem
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Attributions, Effects, Importances
from xaikit.surrogate.additive import AdditiveSurrogate


def importances_from(attributions: Attributions, weights: Floats) -> Importances:
    """Return mean absolute attributions, with the standard error due to the choice of rows."""
    values = attributions.values
    estimates = [Estimate(sizes, weights) for sizes in np.abs(values.to_numpy()).T]
    return Importances(
        pd.Series([estimate.mean for estimate in estimates], values.columns),
        stderr=pd.Series([estimate.stderr for estimate in estimates], values.columns),
    )


def strengths_of(pairs: pd.DataFrame, weights: Floats) -> pd.Series:
    """Return each pair's mean absolute value, largest first."""
    return _ranked(pd.Series(np.average(pairs.abs(), axis=0, weights=weights), pairs.columns))


def with_surrogate_parts(result: Explanation, problem: Problem, rows: pd.DataFrame) -> Explanation:
    """Fill in whatever the explanation lacks and its surrogate can give."""
    surrogate = result.surrogate
    if result.fidelity is None:
        fidelity, segments = measure_fidelity(surrogate, result.without_pairs, problem)
        result = replace(result, fidelity=fidelity, tables={"segments": segments, **result.tables})
    if not isinstance(surrogate, AdditiveSurrogate):
        return result
    result = replace(result, surrogate=replace(surrogate, link=problem.link.name))
    summary = surrogate.term_summary(problem.background.X, problem.background.weights)
    if result.attributions is None:
        means = summary["mean"].to_numpy()
        result = replace(result, attributions=attributions_of_terms(surrogate, means, rows))
    if result.effects is None:
        result = replace(result, effects=_main_effects(surrogate, problem))
    if result.interactions is None:
        result = replace(result, interactions=_pair_strengths(surrogate, summary["importance"]))
    return replace(result, tables={"terms": summary, **result.tables})


def surrogate_attributions(
    surrogate: AdditiveSurrogate, problem: Problem, rows: pd.DataFrame
) -> Attributions:
    """Return just the attributions that follow from a surrogate."""
    summary = surrogate.term_summary(problem.background.X, problem.background.weights)
    return attributions_of_terms(surrogate, summary["mean"].to_numpy(), rows)


def attributions_of_terms(
    surrogate: AdditiveSurrogate, means: Floats, rows: pd.DataFrame
) -> Attributions:
    """Centre each term on the background, and share it equally among its features."""
    values: dict[Name, Floats] = {name: np.zeros(len(rows)) for name in rows.columns}
    centred = surrogate.terms(rows).to_numpy() - means
    for term, term_values in zip(surrogate.components, centred.T, strict=True):
        for name in term.features:
            values[name] += term_values / len(term.features)
    base = surrogate.intercept + means.sum()
    return Attributions(pd.DataFrame(values, rows.index), base, additive=True)


def _main_effects(surrogate: AdditiveSurrogate, problem: Problem) -> Effects:
    tables: dict[Name, pd.DataFrame] = {}
    for name in problem.features:
        if not (terms := surrogate.only(name).components):
            continue
        grid = problem.grid(name)
        shares = (grid["weight"] / grid["weight"].sum()).to_numpy()
        parts = [(term.axes[0].design(grid["value"]), term) for term in terms]
        effect = np.sum([design @ term.coefficients for design, term in parts], axis=0)
        grid.insert(1, "effect", effect - shares @ effect)
        if spreads := [design @ term.spread.T for design, term in parts if term.spread is not None]:
            deviations = np.sum(spreads, axis=0)
            grid["stderr"] = np.linalg.norm(deviations - shares @ deviations, axis=1)
        tables[name] = grid
    return Effects(tables)


def _pair_strengths(surrogate: AdditiveSurrogate, importance: pd.Series) -> pd.Series | None:
    pairs = {
        term.features: strength
        for term, strength in zip(surrogate.components, importance, strict=True)
        if len(term.axes) == 2
    }
    return _ranked(pd.Series(pairs).rename_axis(["first", "second"])) if pairs else None


def _ranked(strengths: pd.Series) -> pd.Series:
    return strengths.rename("strength").sort_values(ascending=False, kind="stable")
