"""SAGE and conditional permutation: their speed beside their peers, and the level of the test."""

import time
import warnings
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
from sklearn import base, metrics

import xaikit as xk
from benchmarks import cases
from benchmarks.job import Job
from xaikit_explainers import SAGE, ConditionalPermutation

_SEEDS, _LEVEL = 200, 0.05
_REPEATS = 50  # hidimstat's default
_SAGE_ROWS, _SAGE_BACKGROUND, _SAGE_SAMPLES = 30_000, 128, 2048


def _coded():
    """Return trees on coded features, and whole-year policies: the peers take no weights."""
    model, X = cases.french_coded()
    train = cases.french()[1]
    data = X.assign(y=train["Frequency"])[train["Exposure"] > 0.95]
    return model, data.sample(frac=1, random_state=0)


def _split():
    model, data = _coded()
    return SimpleNamespace(model=model, rows=data[-20_000:], background=data[:20_000])


def _our_conditional(job, repeats=_REPEATS):
    problem = xk.Problem(job.model, job.background, test=job.rows, target="y")
    return xk.explain(problem, ConditionalPermutation(repeats), 1).importances.values


class _Fitted(base.RegressorMixin, base.BaseEstimator):
    def __init__(self, booster):
        self.booster, self.n_features_in_ = booster, booster.num_feature()

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.booster.predict(X)


def _hidimstat(job, repeats=_REPEATS):
    from hidimstat import CFI

    # Treating every feature as a number is its quickest setting.
    options = {"n_permutations": repeats, "feature_types": "continuous", "random_state": 0}
    peer = CFI(_Fitted(job.model), loss=metrics.mean_poisson_deviance, **options)
    train, test = ((t.drop(columns="y").to_numpy(), t["y"]) for t in (job.background, job.rows))
    peer.fit(*train).importance(*test)  # its linear sampler gives other values


JOBS = {
    "conditional-permutation": Job(
        f"French motor, 20,000 rows, {_REPEATS} repeats",
        _split,
        {"xaikit": _our_conditional, "hidimstat": _hidimstat},
        {"hidimstat": 10},
    )
}


def report_sage(clock=time.perf_counter):
    """Print the time that each takes to reach one standard error, which falls as 1 / √time."""
    try:
        import sage
    except ImportError:
        print("\nsage: sage-importance is not installed")
        return
    model, data = _coded()
    rows, background = data[-_SAGE_ROWS:], data[:_SAGE_BACKGROUND]

    def ours(rows):
        problem = xk.Problem(model, background, test=rows, target="y")
        return xk.explain(problem, SAGE(), 1).importances

    ours(rows[:100])  # compiles
    started = clock()
    found, our_seconds = ours(rows), clock() - started

    # It has no Poisson deviance, so that is put in place of its loss, on the same link scale.
    X, y = rows.drop(columns="y").to_numpy(), rows["y"].to_numpy()
    donors = background.drop(columns="y").to_numpy()
    imputer = sage.MarginalImputer(lambda X: model.predict(X, raw_score=True), donors)
    peer = sage.PermutationEstimator(imputer, "mse", random_state=0)
    peer.loss_fn = lambda eta, y: 2 * (np.exp(eta.ravel()) - y.ravel() * eta.ravel())
    started = clock()
    theirs = peer(X, y, detect_convergence=False, n_permutations=_SAGE_SAMPLES, bar=False)
    their_seconds = clock() - started
    ratio = np.mean(theirs.std**2) / np.mean(found.stderr**2)
    gaps = (found.values - theirs.values) / np.hypot(found.stderr, theirs.std)
    print(
        f"\nsage: French motor, {_SAGE_BACKGROUND} background rows"
        f"\n  {our_seconds:.1f} s against {their_seconds:.1f} s, at 1/{ratio:.0f} of the variance"
        f"\n  {their_seconds * ratio / our_seconds:.0f}× at equal standard error (goal 20×)"
        f"\n  the largest gap is {gaps.abs().max():.1f} standard errors"
    )


def _gaussian(rng, count):
    """A linear model that puts a third of a feature's weight on its close proxy."""
    cause, noise, other, error = rng.normal(size=(4, count))
    X = pd.DataFrame({"cause": cause, "proxy": 0.9 * cause + 0.19**0.5 * noise, "other": other})
    data = X.assign(y=cause + other / 2 + error, weight=1.0)
    return data, lambda train: lambda X: (2 * X["cause"] + X["proxy"]) / 3 + X["other"] / 2


def _mixed(rng, count):
    """Boosted Poisson trees, with skewed, curved and categorical proxies, gaps and weights."""
    cause, other = rng.gamma(3, size=count), rng.normal(size=count)
    region = rng.choice(4, count, p=[0.4, 0.3, 0.2, 0.1])
    curved = (cause - 3) ** 2 * (1 + region % 2) + rng.exponential(1 + cause / 2)
    band = np.digitize(cause + region / 2 + rng.logistic(size=count) / 2, [2, 3, 4, 6])
    X = pd.DataFrame(
        {
            "cause": cause,
            "other": other,
            "region": pd.Categorical(np.array(list("nesw"))[region]),
            "proxy curve": np.where(rng.random(count) < 0.3 * (cause > 3), np.nan, curved),
            "proxy band": pd.Categorical(np.array(list("caebd"))[band]),
            "proxy product": cause * other + rng.standard_t(4, count) / 2,
            "proxy spread": np.maximum(cause / 2, 1 + other) * rng.lognormal(0, 0.3, count),
        }
    )
    weight = rng.uniform(0.1, 1, count) * (1 + (region == 1))
    mean = np.exp(np.minimum(cause, 6) / 3 + other / 2 + region / 5 - 1)

    def fit(train):
        # Sampling the features makes the trees read the proxies.
        settings = {"objective": "poisson", "num_leaves": 8, "feature_fraction_bynode": 0.4}
        rows = lightgbm.Dataset(train[list(X)], train["y"], weight=train["weight"])
        return lightgbm.train(settings | {"verbose": -1, "num_threads": 1}, rows, 60)

    return X.assign(y=rng.poisson(mean * weight) / weight, weight=weight), fit


def report_level(seeds=_SEEDS, sizes=(2000,)):
    """Print how often conditional permutation calls each feature significant."""
    warnings.simplefilter("ignore")
    for simulate, count in ((s, count) for s in (_gaussian, _mixed) for count in sizes):
        tables = []
        for seed in range(seeds):
            data, fit = simulate(np.random.default_rng(seed), 2 * count)
            train, roles = data[:count], {"target": "y", "weight": "weight", "seed": seed}
            problem = xk.Problem(fit(train), train, test=data[count:], **roles)
            tables.append(xk.explain(problem, "conditional_permutation", 1).importances.to_frame())
        table = pd.concat(tables, keys=range(seeds)).set_index("feature", append=True)
        found = (table[["p", "p_holm"]] < _LEVEL).assign(interval=table["low"] > 0)
        false = found["p_holm"][table.index.get_level_values("feature").str.startswith("proxy")]
        print(
            f"\nlevel: {simulate.__doc__}\n  {count:,} test rows, {seeds} seeds; share significant"
        )
        print(found.groupby("feature").mean().to_string())
        print(
            f"  any proxy, after Holm: {false.groupby(level=0).any().mean():.3f} (at most {_LEVEL})"
        )
