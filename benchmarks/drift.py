"""The drift check's false alarms and detections, and its time on the French motor data."""

import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd

import xaikit as xk
from benchmarks import cases
from xaikit import extend
from xaikit.engine.adapters import load_model
from xaikit_checks.drift import Drift

_SIZES = (300, 100), (5000, 300), (5000, 3000)


def _policies():
    """Return French policies, with a GAM's predictions."""
    rows = pd.read_parquet(cases.data_file("french-motor/gam-train.parquet"))
    policies = pd.read_parquet(cases.data_file("french-motor/train.parquet"))
    return policies.drop(columns="Frequency").assign(gam=rows["gam"].to_numpy())


def _dearer(policies):
    """Return chances of being drawn that raise the mean prediction by half."""
    price, exposure = policies["gam"].to_numpy(), policies["Exposure"].to_numpy()
    is_dear = policies["gam"].rank(pct=True) > 0.9
    excess = exposure * (price - 1.5 * np.average(price, weights=exposure))
    chances = np.where(is_dear, -excess[~is_dear].sum() / excess[is_dear].sum(), 1)
    return chances / chances.sum()


def report_rates(seeds=200):
    """Print how often each status is given to random splits, and to a dearer portfolio."""
    policies, study = _policies(), SimpleNamespace(criteria=xk.Criteria())
    chances, strictest = _dearer(policies), dict.fromkeys(Drift.thresholds, 0)
    for old, new in _SIZES:
        found = {name: Counter() for name in ("random", "random, thresholds of 0", "50% dearer")}
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            train = policies.take(rng.choice(len(policies), old))
            same, dearer = (
                extend.measure_drift(
                    xk.Problem(xk.Predictions("gam"), train, current=rows, weight="Exposure")
                )
                for rows in (
                    policies.take(rng.choice(len(policies), new, p=p)) for p in (None, chances)
                )
            )
            trials = (same, Drift.thresholds), (same, strictest), (dearer, Drift.thresholds)
            for counts, (tables, thresholds) in zip(found.values(), trials, strict=True):
                counts[Drift().judge(tables, thresholds, study)[0].status] += 1
        print(f"\ndrift-rates: {old:,} training rows, {new:,} current rows, {seeds} seeds")
        for name, counts in found.items():
            print(f"  {name:24}", dict(counts), flush=True)


def report_time():
    """Print the time of the check, once the model has predicted the data."""
    train, test = (
        pd.read_parquet(cases.data_file(f"french-motor/{half}.parquet"))
        for half in ("train", "test")
    )
    model = load_model(cases.data_file("french-motor/lightgbm.txt"))
    for rows in 10_000, len(train):  # the first run compiles
        problem = xk.Problem(model, train[:rows], test=test[:rows], weight="Exposure")
        problem.predict_samples()
        started = time.perf_counter()
        extend.measure_drift(problem)
    print(f"\ndrift-time: {time.perf_counter() - started:.2f} s (goal: well under 1 s)")
