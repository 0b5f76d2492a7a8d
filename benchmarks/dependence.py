"""Conditional Shapley values, beside one LightGBM regression for each coalition."""

import time
import warnings

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from benchmarks import cases

_BACKGROUND, _SCORED_ROWS, _EXPLAINED_ROWS, _COALITIONS = 10_000, 1000, 200, 40


def _cases():
    french = pd.read_parquet(cases.data_file("french-motor/train.parquet"))
    yield (
        "French motor",
        french.drop(columns=["Frequency", "Exposure"]),
        french["Frequency"],
        "poisson",
    )
    yield "pricing game", *cases.pricing_game(), "poisson"
    loans = pd.read_parquet(cases.data_file("home-equity.parquet"))
    yield "home equity", loans.drop(columns="BAD"), loans["BAD"], "binary"


def report():
    """Print both methods' MSEv on held-out rows, and their times for all coalitions."""
    warnings.simplefilter("ignore")
    for name, X, y, objective in _cases():
        model = lightgbm.train({"objective": objective, "verbose": -1}, lightgbm.Dataset(X, y))
        shuffled, count = X.sample(frac=1, random_state=0), X.shape[1]
        rows, background = shuffled[:_SCORED_ROWS], shuffled[_SCORED_ROWS:][:_BACKGROUND]
        xk.explain(xk.Problem(model, background[:500]), "conditional_shapley", 1)  # compiles
        started, problem = time.perf_counter(), xk.Problem(model, background)
        result = xk.explain(problem, "conditional_shapley", rows[:_EXPLAINED_ROWS])
        our_seconds, engine = time.perf_counter() - started, problem.engine

        rng = np.random.default_rng(0)
        sizes = rng.integers(1, count, (_COALITIONS, 1))
        masks = rng.permuted(np.arange(count) < sizes, axis=1)
        eta, started, theirs = engine.predict(background), time.perf_counter(), []
        for mask in masks:
            known = lightgbm.Dataset(background.loc[:, mask], eta)
            theirs.append(lightgbm.train({"verbose": -1}, known).predict(rows.loc[:, mask]))
        their_seconds = (time.perf_counter() - started) / len(masks) * (2**count - 2)
        ours = engine.conditional.coalition_values(rows, masks, draws=400)
        errors = [
            np.mean((v - engine.predict(rows)[:, None]) ** 2) for v in (ours, np.transpose(theirs))
        ]
        print(
            f"\nconditional: {name}, {count} features, the {result.settings['estimator']} estimator"
            f"\n  MSEv {errors[0] / errors[1]:.3f} of the regressions' (goal: at most 1.02)"
            f"\n  {our_seconds:.1f} s against {their_seconds:.0f} s (from {len(masks)} regressions)"
        )
