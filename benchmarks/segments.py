"""Weak segments: how often xaikit and its peers name a planted one, and how fast they are.

The features are the French motor test rows, and outcomes are drawn from the LightGBM's predictions.
deepchecks needs older libraries, so it runs in the Python that XAIKIT_DEEPCHECKS names.
"""

import json
import os
import subprocess
import tempfile
import warnings
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import xlogy

import xaikit as xk
from benchmarks import cases
from benchmarks.job import Job
from xaikit.comparison.checks import compute
from xaikit.validation.assessment import assess
from xaikit_checks.segments.check import Segments

_EXPECTED, _RATIO, _LISTED, _PEER_BINS, _NULL_ROWS = 300, 1.6, 3, 5, 10_000
_FIRST_SEED = 1000  # the search was tuned on lower seeds
_ROLES = {"target": "y", "weight": "Exposure"}


@cache
def portfolio():
    """Return the test rows with the model's predictions as ``mu``, and the features' names."""
    model, _, test = cases.french()
    features = list(test.columns.drop(list(cases.ROLES.values())))
    return test.assign(mu=model.predict(test[features])), features


def planted(seed):
    """Return rows with a random two-feature segment mispriced, its features and its rows."""
    (data, features), rng = portfolio(), np.random.default_rng(seed)
    expected = (data["mu"] * data["Exposure"]).to_numpy()
    while True:
        pair = rng.choice(features, 2, replace=False).tolist()
        first, second = (_random_condition(data[name], rng) for name in pair)
        inside = first & second
        total, alone = expected @ inside, min(expected @ first, expected @ second)
        if abs(total / _EXPECTED - 1) < 0.05 and alone > 2 * total:  # both conditions matter
            claims = rng.poisson(expected * np.where(inside, _RATIO, 1))
            return data.assign(y=claims / data["Exposure"]), set(pair), inside


def _random_condition(column, rng):
    if column.dtype == "category":
        count = len(column.cat.categories)
        levels = rng.choice(count, rng.integers(1, count // 2 + 1), replace=False)
        return np.isin(column.cat.codes, levels)
    values, share = column.to_numpy(), rng.uniform(0.04, 0.4)
    start = rng.choice([0, 1 - share, rng.uniform(0, 1 - share)])
    low, high = np.quantile(values[:5000], [start, start + share])
    return ((values >= low) | (start == 0)) & ((values <= high) | (start == 1 - share))


def true_model(seed):
    """Return a sample of the rows, with Poisson claims whose mean is the prediction."""
    rng = np.random.default_rng(seed)
    data = portfolio()[0].take(rng.choice(len(portfolio()[0]), _NULL_ROWS, replace=False))
    return data.assign(y=rng.poisson(data["mu"] * data["Exposure"]) / data["Exposure"])


def _problem(data, seed=0):
    features = [name for name in data if name not in ("y", "mu", *cases.ROLES.values())]
    model = xk.Predictions("mu")
    return xk.Problem(model, data[:5000], test=data, features=features, seed=seed, **_ROLES)


@cache
def _any_explanation():
    return xk.explain(xk.Problem(lambda X: X["a"], pd.DataFrame({"a": [0.0, 1]})), "pdp")


def _study(data, seed):
    """Return a comparison that holds only what the check needs."""
    problem = _problem(data, seed)
    stored = {"segments": compute(Segments(), problem)}
    return xk.Comparison([_any_explanation()], assessment=assess(problem), stored_checks=stored)


def _is_flagged(study):
    return study.checks["segments"].findings[0].status == "flagged"


def _xaikit(data, seed):
    """Return the features and rows of each segment that is reported, as the peers' functions do."""
    study, found = _study(data, seed), []
    conditions = study.checks["segments"].tables["conditions"]
    for number in study.segments.index[study.segments["p"] < 0.01] if _is_flagged(study) else ():
        own, rows = conditions[conditions["segment"] == number], np.ones(len(data), bool)
        for _, name, low, high, levels, _ in own.itertuples(index=False):
            if levels is not None:
                rows &= data[name].isin(levels).to_numpy()
            else:
                values = data[name].to_numpy()
                rows &= values >= (-np.inf if low is None else low)
                rows &= values < (np.inf if high is None else high)
        found.append((set(own["column"]), rows))
    return found


def _deviance(data):
    y, mu = data["y"].to_numpy(), data["mu"].to_numpy()
    return 2 * data["Exposure"].to_numpy() * (xlogy(y, y / mu) - y + mu)


def _sliceline(data, _seed=0, conditions=2):
    from sliceline.slicefinder import Slicefinder

    def binned(column):
        if column.dtype == "category":
            return column.cat.codes
        return pd.qcut(column, _PEER_BINS, labels=False, duplicates="drop")

    X = data.drop(columns=["y", "mu", *cases.ROLES.values()]).apply(binned)
    # With a lower alpha, its penalty on small slices leaves nothing to report.
    finder = Slicefinder(alpha=0.995, k=_LISTED, max_l=conditions, min_sup=100, verbose=False)
    found = []
    for values in finder.fit(X.to_numpy(), _deviance(data)).top_slices_:
        used = {name: at for name, at in zip(X, values, strict=True) if at is not None}
        found.append((set(used), (X[list(used)] == pd.Series(used)).all(axis=1).to_numpy()))
    return found


def _deepchecks(data, _seed=0):
    features = data[portfolio()[1]].assign(y=data["y"], mu=data["mu"], loss=_deviance(data))
    script = Path(__file__).with_name("segments_deepchecks.py")
    with tempfile.TemporaryDirectory() as folder:
        features.to_parquet(path := Path(folder) / "rows.parquet", index=False)
        # -I keeps this environment's packages out of the other one.
        command = [os.environ["XAIKIT_DEEPCHECKS"], "-I", script, path]
        subprocess.run(command, check=True, capture_output=True)
        segments = json.loads(path.with_suffix(".json").read_text())
    return [(set(names), np.isin(np.arange(len(data)), rows)) for names, rows in segments]


def _contenders(seeds, peer_seeds):
    yield "xaikit", _xaikit, seeds
    try:
        import sliceline  # noqa: F401
    except ImportError:
        print("  sliceline is not installed")
    else:
        yield "sliceline", _sliceline, peer_seeds
    if "XAIKIT_DEEPCHECKS" in os.environ:
        yield "deepchecks", _deepchecks, peer_seeds
    else:
        print("  deepchecks is not run: set XAIKIT_DEEPCHECKS to a Python that has it")


def report_detection(seeds=100, peer_seeds=10):
    """Print how often each tool names a planted segment, and reports one for a true model."""
    warnings.simplefilter("ignore")
    print(f"\nsegments-found: {_EXPECTED} expected claims at an A/E of {_RATIO}, in two features")
    for name, search, count in _contenders(seeds, peer_seeds):
        named = covered = touched = 0
        for seed in range(_FIRST_SEED, _FIRST_SEED + count):
            data, pair, inside = planted(seed)
            found, weight = search(data, seed)[:_LISTED], data["Exposure"].to_numpy()
            for names, rows in found[:1]:
                shared = weight @ (rows & inside)
                named += names == pair and shared > 0
                covered += names == pair and shared > weight @ (rows | inside) / 2
            touched += any(weight @ (rows & inside) > weight @ rows / 2 for _, rows in found)
        nulls = range(min(count, peer_seeds))
        alarms = sum(bool(search(true_model(seed), seed)) for seed in nulls)
        print(
            f"  {name:11} of {count} seeds, the first segment overlaps it, with just its "
            f"features, in {named}, and shares over half of their exposure in {covered};\n"
            f"{'':14}one of the first {_LISTED} lies mostly inside it in {touched}; a segment is "
            f"reported for {alarms} of {len(nulls)} true models",
            flush=True,
        )


def _inputs(rows=None, copies=0):
    data, rng = planted(0)[0][:rows], np.random.default_rng(0)
    names = np.resize(portfolio()[1], copies)
    noise = {f"x{at}": data[n].array.take(rng.permutation(len(data))) for at, n in enumerate(names)}
    return SimpleNamespace(data=pd.concat([data, pd.DataFrame(noise, data.index)], axis=1))


class _SearchJob(Job):
    def warm_up(self, inputs):
        return SimpleNamespace(data=inputs.data[:2000])


def _search(job):
    Segments().compute(_problem(job.data))


def _search_by_sliceline(job):
    _sliceline(job.data, conditions=3)


JOBS = {
    "segments-speed": _SearchJob(
        "Segments of up to three conditions in 339,000 French policies",
        _inputs,
        {"xaikit": _search, "sliceline": _search_by_sliceline},
        {"sliceline": 5},
    ),
    "segments-speed-quarter": _SearchJob(
        "The same in a quarter of the rows", lambda: _inputs(85_000), {"xaikit": _search}
    ),
    "segments-speed-wide": _SearchJob(
        "That quarter with 300 features", lambda: _inputs(85_000, 293), {"xaikit": _search}
    ),
}
