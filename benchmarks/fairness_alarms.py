"""How often the fairness check flags A/E by group: for a true model, and for a planted gap."""

import argparse
from types import SimpleNamespace

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit_checks.fairness.check import FairnessCheck

ROWS, PLANTED = 20_000, 1.5


def problem_of(outcome, seed, factor):
    """Return a portfolio in which group B has `factor` times the risk that the model predicts."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, ROWS, p=[0.6, 0.3, 0.1])
    x, weight = rng.normal(0.3 * group), rng.uniform(0.2, 1, ROWS)
    mean = np.minimum(0.1 * np.exp(0.4 * x), 0.6)
    risk = mean * np.where(group == 1, factor, 1)
    claims = rng.poisson(weight * risk)
    y = claims / weight
    if outcome == "binary":
        y = (rng.random(ROWS) < risk) * 1.0
    elif outcome == "heavy-tailed":
        sizes = rng.lognormal(-(1.5**2) / 2, 1.5, claims.sum())
        y = np.bincount(np.repeat(np.arange(ROWS), claims), sizes, ROWS) / weight
    groups = pd.Categorical.from_codes(group, [*"ABC"])
    data = pd.DataFrame({"x": x, "group": groups, "mean": mean, "y": y, "weight": weight})
    roles = {"target": "y", "weight": "weight", "protected": "group"}
    # With so few training rows no proxies are fitted, which the verdict does not depend on.
    return xk.Problem(xk.Predictions("mean"), data[:20], test=data, **roles)


def flags(problem):
    """Return whether A/E is flagged at the default threshold, and at a threshold of zero."""
    check, context = FairnessCheck(), SimpleNamespace(link="identity")
    study = SimpleNamespace(criteria=xk.Criteria(), assessment=None, context=context)
    tables, choices = check.compute(problem), (check.thresholds, {"fairness": 0.0})
    return [check.judge(tables, thresholds, study)[0].status == "flagged" for thresholds in choices]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = range(parser.parse_args().seeds)
    for outcome in ("Poisson", "binary", "heavy-tailed"):
        usual, strict = np.sum([flags(problem_of(outcome, seed, 1)) for seed in seeds], axis=0)
        found = sum(flags(problem_of(outcome, seed, PLANTED))[0] for seed in seeds)
        print(
            f"{outcome}: of {len(seeds)} true models {usual} are flagged ({strict} at a threshold "
            f"of 0); of as many with the planted gap, {found}."
        )
