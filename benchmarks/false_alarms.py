"""How often each installed check flags a model that is exactly right."""

import sys
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
from scipy import stats

import xaikit as xk
from xaikit.comparison.checks import all_checks
from xaikit_explainers import PDP

_SEEDS, _SIZES = 200, (300, 1500, 6000)  # the rows in each table, by turns
_LOSSES = {"Poisson": "poisson", "binary": "log_loss", "Tweedie": "tweedie:1.5"}
_REGIONS = pd.Index(["north", "east", "south", "west"])
_MEAN_CLAIM, _LOG_SPREAD = 2000, 1.5  # the largest 1% of claims make a fifth of the total
# With no tolerance, the significance level alone protects a true model from these checks.
_STRICT = [
    "balance",
    "calibration",
    "segments",
    "overlap",
    "fairness",
    "drift",
    "drift_mean",
    "drift_range",
]
_WORST_FIRST = ("flagged", "unclear", "not assessed", "passed")


def _mean(outcome, X):
    region = np.array([0, 0.2, -0.2, 0.4])[X["region"].array.codes]
    age, power = X["age"].to_numpy(), X["power"].to_numpy()
    rate = np.exp(-2.4 + np.exp((18 - age) / 15) + 0.1 * (power - 6) + region)
    return {"Poisson": rate, "binary": rate / (1 + rate), "Tweedie": _MEAN_CLAIM * rate}[outcome]


def _policies(outcome, rows, rng):
    """Draw policies, many of which share their features, and their outcomes."""
    X = pd.DataFrame(
        {
            "age": rng.integers(9, 40, rows) * 2,
            "power": rng.integers(4, 11, rows),
            "region": pd.Categorical.from_codes(rng.integers(4, size=rows), _REGIONS),
        }
    )
    exposure = np.minimum(rng.uniform(0.05, 1.8, rows), 1).round(2)
    if outcome == "binary":
        y = 1.0 * (rng.random(rows) < _mean(outcome, X))
    else:
        y = rng.poisson(exposure * _mean("Poisson", X))
        if outcome == "Tweedie":
            sizes = _MEAN_CLAIM * rng.lognormal(-(_LOG_SPREAD**2) / 2, _LOG_SPREAD, y.sum())
            y = np.bincount(np.repeat(np.arange(rows), y), sizes, rows)
        y = y / exposure
    sex = np.where(rng.random(rows) < 0.75 - 0.05 * X["power"], "F", "M")  # power is its proxy
    return X.assign(y=y, exposure=exposure, sex=sex)


def _review(outcome, seed):
    rng = np.random.default_rng([seed, list(_LOSSES).index(outcome)])
    train, test, current = (_policies(outcome, _SIZES[seed % len(_SIZES)], rng) for _ in range(3))
    link = "logit" if outcome == "binary" else "log"
    problem = xk.Problem(
        xk.Function(lambda X: _mean(outcome, X), link=link),
        train,
        test=test,
        current=current,
        features=["age", "power", "region"],
        target="y",
        weight="exposure",
        protected="sex",
        cutoff=0.2 if outcome == "binary" else None,
        loss=_LOSSES[outcome],
        background=train[:100],
        seed=seed,
        # Nearly as good as the model, and with no feature to explain the difference by.
        challenger=xk.Function(lambda X: 0.99 * _mean(outcome, X), link=link),
    )
    criteria = xk.Criteria(increasing="power")
    return quick_review(problem, criteria)


def quick_review(problem, criteria, model_rows=10_000):
    """Run every check, but spend little on explanations, which the verdicts hardly use."""
    limits = {"budget": 0, "max_model_rows": model_rows}
    method = PDP(grid_size=8, ice=0)
    return xk.compare(problem, method, 5, criteria=criteria, progress=False, **limits)


def _worst_status(findings):
    """Return the worst status among a check's findings; None if they are only notes."""
    return next((s for s in _WORST_FIRST if any(f.status == s for f in findings)), None)


def _is_flagged_strictly(check, study):
    result = study.checks[check.name]
    findings, strict = result.findings, {n: 0.0 for n in check.thresholds if n in _STRICT}
    if strict and all(finding.status != "not assessed" for finding in findings):
        findings = check.judge(result.tables, {**result.thresholds, **strict}, study)
    return any(finding.status == "flagged" for finding in findings)


def report(seeds=_SEEDS, outcomes=tuple(_LOSSES)):
    """Print each check's statuses over many seeds. Exit with 1 if any flags too often."""
    significance, failed = xk.Criteria().significance, False
    checks = all_checks()
    allowed = int(stats.binom.ppf(0.99, seeds, significance))
    for outcome in outcomes:
        counts = defaultdict(Counter)
        for seed in range(seeds):
            study = _review(outcome, seed)
            for name, result in study.checks.items():
                counts[name][_worst_status(result.findings)] += 1
                counts[name]["flagged, strict"] += _is_flagged_strictly(checks[name], study)
        columns = ["passed", "unclear", "not assessed", "flagged", "flagged, strict"]
        table = pd.DataFrame({name: [own[c] for c in columns] for name, own in counts.items()}).T
        table = table.set_axis(columns, axis=1)[table.any(axis=1)]
        print(f"\nfalse-alarms: {outcome} outcomes, {seeds} seeds of the true model")
        print(table.to_string(), flush=True)
        too_often = table.index[table[columns[-2:]].max(axis=1) > allowed]
        print(
            f"  goal: {seeds * significance:g} flags on average, so at most {allowed} by chance",
            *(f"MISSED by {name}" for name in too_often),
        )
        failed |= len(too_often) > 0
    if failed:
        sys.exit(1)
