"""The gap in mean link-scale prediction between groups, split among the features."""

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit import extend
from xaikit.extend import Floats
from xaikit_checks.fairness.groups import Groups, allowed_rows

_MOST_EXACT_ROWS, _MOST_ESTIMATED_ROWS, _MODEL_ROWS = 50_000, 2000, 1_000_000
_FEWEST_DRAWN = 10


def split_gap(problem: xk.Problem, groups: Groups) -> dict[str, pd.DataFrame]:
    """Return each group's mean Shapley values less the reference group's, and standard errors.

    A large group is sampled. Its means are then adjusted by regression, so that they still add up
    to the mean prediction of all its rows.
    """
    engine, count = problem.engine, len(groups.labels)
    most, budget = _MOST_EXACT_ROWS, None
    models = [own for _, own, _ in extend.by_model(problem, groups.rows)]
    if any(own.engine.coalition_cost() > 1 for own in models):
        allowed = allowed_rows(problem, _MODEL_ROWS)
        most = min(_MOST_ESTIMATED_ROWS, allowed // engine.least_budget)
        budget = max(allowed // max(min(most, len(groups.rows)), 1), engine.least_budget)
        budget = min(budget, xk.DEFAULT_BUDGET)
    quota = len(groups.rows) if len(groups.rows) <= most else max(most // count, _FEWEST_DRAWN)
    means, variances = np.zeros((2, count, len(problem.features) + 1))
    is_drawn = is_estimated = False
    for code, eta in enumerate(groups.estimates(engine.predict(groups.rows))):
        positions, shares = np.flatnonzero(groups.codes == code), eta.weights / eta.weights.sum()
        if is_large := len(positions) > quota:
            positions = problem.rng("fairness", code).choice(positions, quota, p=shares)
        values, has_error = _shapley(problem, groups.rows.take(positions), budget)
        if is_large:
            means[code], from_draws = extend.mean_adding_up(values, eta.mean - engine.base)
            variances[code] = from_draws + values.var(axis=0) * (shares @ shares)
        else:
            means[code] = shares @ values
            variances[code] = shares**2 @ (values - means[code]) ** 2
        is_drawn, is_estimated = is_drawn or is_large, is_estimated or has_error
    if is_drawn:
        groups.notes.append(f"The gap is split by feature on up to {quota:,} rows of each group.")
    if is_estimated:
        groups.notes.append(f"Each row's Shapley values are estimated from {budget:,} predictions.")
    gaps, errors = means - means[groups.reference], np.sqrt(variances + variances[groups.reference])
    errors[groups.reference] = 0
    order = extend.largest(np.abs(gaps[:, :-1]).max(axis=0))
    if len(models) > 1:
        order = np.append(order, len(problem.features))
    index = pd.Index(
        [*problem.features, "(base values of the folds)"], name="feature", tupleize_cols=False
    )
    return {
        name: pd.DataFrame(table.T, index, groups.labels).iloc[order]
        for name, table in (("gap", gaps), ("gap_stderr", errors))
    }


def _shapley(problem: xk.Problem, rows: xk.Sample, budget: int | None) -> tuple[Floats, bool]:
    """Return the rows' Shapley values, and whether they are estimates.

    A last column holds how far the base value of the row's own model, which is that of its fold in
    a cross-validation, lies above the problem's.
    """
    values, is_estimated = np.empty((len(rows), len(problem.features) + 1)), False
    for positions, own, taken in extend.by_model(problem, rows):
        found = own.engine.shapley(taken, budget=budget)
        values[positions, :-1] = found.values
        values[positions, -1] = own.engine.base - problem.engine.base
        is_estimated |= bool(found.stderr.any())
    return values, is_estimated
