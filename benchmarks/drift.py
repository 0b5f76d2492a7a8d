"""The time of the drift check on the French motor data."""

import time

import pandas as pd

import xaikit as xk
from benchmarks import cases
from xaikit import extend
from xaikit.engine.adapters import load_model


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
