"""Measures of a price's unfairness and proxy discrimination, and the prices that avoid them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

import xaikit as xk
from xaikit import extend
from xaikit.extend import Floats, Ints
from xaikit_checks.fairness.groups import Groups, allowed_rows
from xaikit_checks.fairness.proxies import Classifier

MODEL, FREE, UNAWARE = "model", "discrimination-free", "unaware"
_MODEL_ROWS, _FEWEST_PRICED = 2_000_000, 1000


def unfairness(price: Floats, codes: Ints, weights: Floats) -> float:
    """Return the share of a price's variance that lies between the groups: Var E[π | D] / Var π."""
    centred = price - np.average(price, weights=weights)
    totals, sizes = np.bincount(codes, weights * centred), np.bincount(codes, weights)
    between = totals[sizes > 0] ** 2 @ (1 / sizes[sizes > 0])
    return 0.0 if _is_constant(price) else float(between / (weights @ centred**2))


def proxy_discrimination(price: Floats, by_value: Floats, weights: Floats) -> float:
    """Return the share of a price's variance that no fixed mixture of the model's prices explains.

    That is the least E(π − c − Σ v_d μ(X, d))² / Var π, over any c, and v ≥ 0 with Σ v ≤ 1.
    `by_value` holds μ(x, d), with a column for each protected value d.
    """
    if _is_constant(price):
        return 0.0
    columns = np.column_stack([price, by_value, np.zeros(len(price))])
    columns = (columns - np.average(columns, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    misses = (columns[:, 1:] - columns[:, :1]) / np.linalg.norm(columns[:, 0])
    misses = np.asarray(np.linalg.qr(misses, "r"))  # the same lengths, in a few lines
    # The nearest point of a convex hull is a non-negative least squares solution, rescaled.
    design = np.vstack([misses, np.ones(misses.shape[1])])
    mixture = optimize.nnls(design, np.eye(len(design))[-1], maxiter=100 * design.shape[1])[0]
    return float(np.sum((misses @ mixture / mixture.sum()) ** 2))


def _is_constant(price: Floats) -> bool:
    return bool(np.ptp(price) <= 1e-12 * np.abs(price).max())


def own_unfairness(groups: Groups) -> pd.DataFrame:
    """Return the table of prices for a model from which no other price can be derived."""
    found = unfairness(groups.experience.predicted, groups.codes, groups.experience.exposure)
    return pd.DataFrame({"unfairness": found}, pd.Index([MODEL], name="price"))


def compare_prices(
    problem: xk.Problem, reader: xk.Problem, groups: Groups, classifier: Classifier | None
) -> tuple[pd.DataFrame, Floats]:
    """Return the measures of each price, and each group's mean discrimination-free price.

    `reader` is the problem, or its challenger, whose model reads the protected column.
    """
    counterfactuals = extend.Counterfactuals(reader, [groups.name])
    if reader is not problem:
        groups.notes.append("The discrimination-free and unaware prices come from the challenger.")
    if counterfactuals.is_coarse:
        groups.notes.append(f"Prices are averaged over quantiles of {groups.name}.")
    allowed = allowed_rows(problem, _MODEL_ROWS)
    most, kept = max(allowed // len(counterfactuals.shares), _FEWEST_PRICED), groups.codes >= 0
    weights = groups.experience.exposure
    if len(kept) > most:
        groups.notes.append(f"Prices are compared on a sample of {most:,} rows.")
        kept = problem.rng("prices").permutation(len(kept)) < most
    positions, codes, weights = np.flatnonzero(kept), groups.codes[kept], weights[kept]

    def rows_of(one: xk.Problem) -> xk.Sample:
        return one.scoring.without_zero_weights().take(positions)

    models = {MODEL: problem, "challenger": problem.challenger}
    prices = {
        name: one.engine.response(replace(rows_of(one), offset=None))
        for name, one in models.items()
        if one is not None
    }
    by_value = counterfactuals.predict(rows_of(reader))
    if classifier is not None:
        place = problem.protected[groups.name].place
        of_value = groups.number[place(counterfactuals.values[groups.name])]
        within = counterfactuals.shares / np.bincount(of_value, counterfactuals.shares)[of_value]
        chances = classifier(rows_of(problem))[:, of_value] * within
        prices[UNAWARE] = (by_value * chances).sum(axis=1) / chances.sum(axis=1)
    prices[FREE] = by_value @ counterfactuals.shares
    measures = {
        "unfairness": [unfairness(price, codes, weights) for price in prices.values()],
        "proxy_discrimination": [
            proxy_discrimination(price, by_value, weights) for price in prices.values()
        ],
    }
    free = counterfactuals.rebalanced(prices[FREE], prices[FREE], rows_of(reader))
    totals, sizes = (np.bincount(codes, a, len(groups.labels)) for a in (weights * free, weights))
    means = totals / np.where(sizes > 0, sizes, np.nan)
    return pd.DataFrame(measures, pd.Index(list(prices), name="price")), means
