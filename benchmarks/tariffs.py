"""The variance that a tariff leaves, and its time to fit, beside insurance-distill."""

import time
import warnings

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from benchmarks import cases
from xaikit_explainers import Tariff

_ROWS = 100_000


def _cases():
    model, train, test = cases.french()
    yield "French motor", model, train.sample(_ROWS, random_state=0), test
    X, y = cases.pricing_game()
    X, y = X.dropna(), y[X.notna().all(axis=1)]  # the peer cannot take missing values
    train, test = X[: len(X) * 4 // 5], X[len(X) * 4 // 5 :]
    data = lightgbm.Dataset(train, y[: len(train)])
    settings = {"objective": "poisson", "num_leaves": 15, "learning_rate": 0.04, "verbose": -1}
    model = lightgbm.train(settings | {"min_data_in_leaf": 200}, data, 200)
    yield "pricing game", model, train.assign(Exposure=1.0), test.assign(Exposure=1.0)


def _distilled(model, train, test, weights):
    """Return the peer's parameters, its link-scale test predictions, and its seconds to fit."""
    import polars
    from insurance_distill import OptimalBinner, SurrogateGLM

    labels = [name for name in train if train[name].dtype.kind not in "if"]

    def as_polars(X):
        return polars.from_pandas(X.astype({n: str if n in labels else float for n in X}))

    class Stored:
        def predict(self, _):
            return model.predict(train)

    table, started = as_polars(train), time.perf_counter()
    peer = SurrogateGLM(Stored(), table, np.zeros(len(train)), weights)
    peer.fit(categorical_features=labels)
    seconds = time.perf_counter() - started
    # It has no public way to predict new rows.
    binned = OptimalBinner().transform(as_polars(pd.concat([train, test])), peer._bin_specs)
    design, names = peer._build_design_matrix(binned, [])
    assert names == peer._design_col_names
    return len(names), np.log(peer._predict_glm(design[len(train) :])), seconds


def report():
    """Print the held-out variance left with half of the peer's parameters, and with as many."""
    warnings.simplefilter("ignore")
    for name, model, train, test in _cases():
        features, weights = model.feature_name(), test["Exposure"]
        eta = model.predict(test[features], raw_score=True)

        def left(fit, eta=eta, weights=weights):
            return np.average((eta - fit) ** 2, weights=weights) / np.cov(eta, aweights=weights)

        for _ in range(2):  # the first run imports and compiles
            count, theirs, seconds = _distilled(
                model, train[features], test[features], train["Exposure"]
            )
            xk.explain(xk.Problem(model, train[:1000], weight="Exposure"), Tariff(5), 1)
        print(f"\ntariff: {name}, {len(train):,} rows")
        print(f"  insurance-distill, {count} parameters: {left(theirs):.3f} left, {seconds:.1f} s")
        for size, goal in ((count // 2, 1), (count, 0.6)):
            started = time.perf_counter()
            problem = xk.Problem(model, train, test=test[: len(train) // 4], weight="Exposure")
            surrogate = xk.explain(problem, Tariff(size), 1).surrogate
            times = (time.perf_counter() - started) / seconds
            ours = left(surrogate.predict(test))
            print(
                f"  xaikit, {size} parameters: {ours:.3f} left, {ours / left(theirs):.2f} of the "
                f"peer's (goal {goal}), in {times:.1f} times as long (goal 5)"
            )
