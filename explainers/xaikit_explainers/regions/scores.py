"""The tables that describe the regions, and score them on held-out rows."""

from functools import partial

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import FEWEST_ROWS, Floats, Ints
from xaikit_explainers.regions.conditions import holds
from xaikit_explainers.regions.disagreement import Measured
from xaikit_explainers.rules.conditions import Cells


def score(
    problem: xk.Problem,
    rows: xk.Sample,
    surrogate: xk.RegionalSurrogate,
    undivided: xk.AdditiveSurrogate,
    disagreements: list[Measured] | None,
) -> dict[str, pd.DataFrame]:
    """Return the tables ``regions`` and ``region_gains``, which cover all of `rows`."""
    counts, mass, before, after = problem.total(partial(_sums, surrogate, undivided), rows)
    shares, has_rows = mass / mass.sum(), mass > 0
    errors = np.sqrt(np.array([before, after]) / np.where(has_rows, mass, np.nan))
    table = pd.DataFrame(
        {
            "region": np.arange(len(mass)),
            "rule": [region.rule for region in surrogate.regions],
            "coverage": shares,
            "rows": counts.astype(np.int64),
            "prediction": [region.surrogate.intercept for region in surrogate.regions],
            "error_before": errors[0],
            "error": errors[1],
        }
    )
    squares = np.array([before.sum(), after.sum()]) / mass.sum()
    gains = [_gain("unexplained variance", squares, np.full((2, 2), np.nan))]
    if disagreements is not None:
        means, covariances = (np.array(part) for part in zip(*disagreements, strict=True))
        table[["disagreement_before", "disagreement"]] = means
        known = np.where(np.isnan(means[:, 0]), 0.0, shares)
        known /= known.sum() or np.nan
        covariance = np.tensordot(known**2, np.nan_to_num(covariances), 1)
        gains.append(_gain("disagreement", known @ np.nan_to_num(means), covariance))
    return {"regions": table, "region_gains": pd.DataFrame(gains)}


def _sums(
    surrogate: xk.RegionalSurrogate,
    undivided: xk.AdditiveSurrogate,
    problem: xk.Problem,
    rows: xk.Sample,
) -> Floats:
    """Return each region's number of rows, weight, and squared errors before and after dividing."""
    eta, numbers = problem.engine.predict(rows), surrogate.locate(rows.X)
    squares = (rows.weights * (eta - fit.predict(rows.X)) ** 2 for fit in (undivided, surrogate))
    amounts = (None, rows.weights, *squares)
    return np.array([np.bincount(numbers, each, len(surrogate.regions)) for each in amounts])


def _gain(measure: str, means: Floats, covariance: Floats) -> dict[str, object]:
    """Return the share of a measure that is removed, and its standard error (delta method)."""
    before, after = means
    removed = stderr = np.nan
    if before > 0:
        slopes = np.array([after / before**2, -1 / before])
        removed, stderr = 1 - after / before, np.sqrt(np.abs(slopes @ covariance @ slopes))
    return {
        "measure": measure,
        "before": before,
        "after": after,
        "removed": removed,
        "stderr": stderr,
    }


def effects(problem: xk.Problem, surrogate: xk.RegionalSurrogate, rows: xk.Sample) -> pd.DataFrame:
    """Return each region's main effects, at the grid points near which it has enough rows."""
    numbers: Ints = surrogate.locate(rows.X)
    tables = []
    for name, feature in problem.schema.items():
        if feature.is_coarse:
            continue
        values = problem.grid(name)["value"]
        cells, size = Cells(feature, values).of(rows.X[name]), len(values)
        for number, region in enumerate(surrogate.regions):
            own, term = numbers == number, region.surrogate[name,]
            shown = np.bincount(cells[own], minlength=size)[:size] >= min(
                FEWEST_ROWS, own.sum() / size / 2
            )
            for conditions, met in ((region.meets, True), (region.fails, False)):
                for condition in (c for c in conditions if c.features == (name,)):
                    shown &= holds(condition, values) == met
            columns = {
                "region": number,
                "feature": pd.Series([name] * size, dtype=object),
                "value": values.astype(object),
                "effect": term.at([term.axes[0].basis(values)]),
                "weight": np.bincount(cells[own], rows.weights[own], size)[:size]
                / rows.weights.sum(),
            }
            tables.append(pd.DataFrame(columns)[shown])
    empty = pd.DataFrame(columns=["region", "feature", "value", "effect", "weight"])
    return pd.concat(tables or [empty], ignore_index=True)
