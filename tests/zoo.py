"""Simulated policies, and one small fitted model of every kind, each with its own η."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy import special
from sklearn import compose, decomposition, ensemble, impute, linear_model, preprocessing, tree
from sklearn.pipeline import make_pipeline

import xaikit as xk

# The category comes last, since a model that moves it to the front would otherwise pass.
FEATURES = ["age", "annual km", "start", "zero", "region"]
NUMBERS = FEATURES[:4]
COMPLETE = ["age", "start", "zero"]


def policies(count, seed):
    """Return integers, floats with NaN, dates above 2**24, many zeros and a category with gaps."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, count)
    km = np.where(rng.random(count) < 0.15, np.nan, rng.gamma(4, 3, count) + age / 20)
    start = 20_240_101 + rng.integers(0, 28, count)
    zero = np.round(rng.normal(size=count), 1) * (rng.random(count) < 0.6)
    region = rng.choice(5, count, p=[0.1, 0.3, 0.25, 0.2, 0.15]) - 1
    signal = (
        (45 - age) / 25 * (1 + (region == 1))
        + np.nan_to_num(km / 15 - 1, nan=0.8)
        + 0.5 * (start % 7 > 3) * np.sign(zero)
        + np.array([0.5, -0.6, 0.1, -0.3, 0.9])[region]
    )
    noisy = signal + rng.normal(0, 0.3, count)
    return pd.DataFrame(
        {
            "age": age,
            "annual km": km,
            "start": start,
            "zero": zero,
            "region": pd.Categorical.from_codes(region, ["west", "Île", "east", "north"]),
            "w": rng.uniform(0.1, 2, count),
            "amount": noisy,
            "count": rng.poisson(np.exp(signal / 2)),
            "lapsed": np.where(noisy > 0, "yes", "no"),
            "band": np.array(["mid", "low", "high"])[np.digitize(noisy, [-0.5, 0.5])],
        }
    )


TRAIN, TEST = policies(600, 0), policies(200, 1)


@dataclass
class Case:
    model: Any
    eta: Callable  # by the library's own predict
    features: list = field(default_factory=lambda: FEATURES)
    route: str = "tree"
    link: str = "identity"
    options: dict = field(default_factory=dict)
    tolerance: float = 1e-9

    def problem(self, data=TRAIN, **options):
        return xk.Problem(self.model, data, features=self.features, **self.options | options)


BUILDERS = {}


@cache
def case(name):
    return BUILDERS[name]()


def builds(name):
    return lambda builder: BUILDERS.setdefault(name, builder)


def centred_log(probabilities, column):
    logs = np.log(np.asarray(probabilities, np.float64))
    return logs[:, column] - logs.mean(axis=1)


def booster(target, rounds=12, **parameters):
    defaults = {"num_leaves": 8, "min_data_in_leaf": 8, "min_data_per_group": 5, "cat_smooth": 1}
    data = lightgbm.Dataset(TRAIN[FEATURES], target, weight=TRAIN["w"])
    return lightgbm.train(defaults | {"verbose": -1, "num_threads": 1} | parameters, data, rounds)


def _booster_case(name, target, link="identity", route="tree", **parameters):
    to_link = {"identity": np.asarray, "log": np.log, "logit": special.logit}[link]

    @builds(f"lightgbm {name}")
    def build():
        model = booster(target, **parameters)
        return Case(model, lambda X: to_link(model.predict(X)), link=link, route=route)


_lapsed = TRAIN["lapsed"] == "yes"
_bagged = {"bagging_fraction": 0.7, "bagging_freq": 1}
_booster_case("poisson", TRAIN["count"], "log", objective="poisson", rounds=30)
_booster_case("tweedie", TRAIN["count"], "log", objective="tweedie")
_booster_case("steep sigmoid", _lapsed, "logit", objective="binary", sigmoid=2.5)
_booster_case("rf", _lapsed, "logit", objective="binary", boosting="rf", **_bagged)
_booster_case("dart", TRAIN["amount"], boosting="dart", drop_rate=0.5)
_booster_case("zero as missing", TRAIN["amount"], zero_as_missing=True)
_booster_case("no missing", TRAIN["amount"], use_missing=False)
_booster_case("large trees", TRAIN["amount"], num_leaves=150, min_data_in_leaf=2, rounds=4)
_booster_case("lone leaf", TRAIN["amount"], min_data_in_leaf=10_000)
_booster_case("linear leaves", TRAIN["amount"], route="blackbox", linear_tree=True)


@builds("lightgbm multiclass")
def _():
    model = lightgbm.LGBMClassifier(n_estimators=6, num_leaves=6, verbose=-1, n_jobs=1)
    model.fit(TRAIN[FEATURES], TRAIN["band"])
    eta = lambda X: centred_log(model.predict_proba(X), 1)  # noqa: E731
    return Case(model, eta, link="softmax", options={"output": "low"})


@builds("lightgbm first class")
def _():
    model = lightgbm.LGBMClassifier(n_estimators=6, num_leaves=6, verbose=-1, n_jobs=1)
    model.fit(TRAIN[FEATURES], TRAIN["lapsed"])
    eta = lambda X: special.logit(model.predict_proba(X)[:, 0])  # noqa: E731
    return Case(model, eta, link="logit", options={"output": "no"})


@builds("lightgbm early stopped")
def _():
    data = lightgbm.Dataset(TRAIN[FEATURES], TRAIN["amount"])
    model = lightgbm.train(
        {"learning_rate": 0.9, "verbose": -1, "num_threads": 1, "early_stopping_round": 4},
        data,
        valid_sets=[lightgbm.Dataset(TEST[FEATURES], TEST["amount"], reference=data)],
        keep_training_booster=True,
    )
    assert model.best_iteration < model.num_trees()
    return Case(model, model.predict)


@builds("lightgbm on the response scale")
def _():
    model = case("lightgbm poisson").model
    return Case(model, model.predict, options={"link": "identity"})


def encoder(**options):
    numbers = make_pipeline(
        impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()
    )
    levels = preprocessing.OneHotEncoder(handle_unknown="ignore", **options)
    return compose.ColumnTransformer([("levels", levels, ["region"]), ("rest", numbers, NUMBERS)])


def _regressor_case(name, make, features=FEATURES, target="amount", **options):
    @builds(name)
    def build():
        model = make().fit(TRAIN[features], TRAIN[target])
        to_link = np.log if options.get("link") == "log" else np.asarray
        return Case(model, lambda X: to_link(model.predict(X)), features, **options)


def _classifier_case(name, make, features=FEATURES, link="identity", output="yes", **options):
    @builds(name)
    def build():
        model = make().fit(TRAIN[features], TRAIN["lapsed" if output == "yes" else "band"])
        column = list(model.classes_).index(output)

        def eta(X):
            probabilities = np.asarray(model.predict_proba(X), np.float64)
            if link == "softmax":
                return centred_log(probabilities, column)
            return (special.logit if link == "logit" else np.asarray)(probabilities[:, column])

        return Case(model, eta, features, link=link, options={"output": output}, **options)


def forest(kind=ensemble.RandomForestRegressor, **options):
    return kind(n_estimators=6, random_state=0, **options)


_regressor_case("tree", lambda: tree.DecisionTreeRegressor(random_state=0), NUMBERS)
_regressor_case("extra trees", lambda: forest(ensemble.ExtraTreesRegressor), NUMBERS)
_regressor_case("median forest", lambda: forest(criterion="absolute_error", max_depth=4), COMPLETE)
_classifier_case(
    "multiclass forest", lambda: forest(ensemble.RandomForestClassifier), NUMBERS, output="low"
)
_classifier_case(
    "forest in a pipeline",
    lambda: make_pipeline(encoder(), forest(ensemble.RandomForestClassifier)),
)
_regressor_case(
    "lightgbm in a pipeline",
    lambda: make_pipeline(
        encoder().set_output(transform="default"),
        lightgbm.LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1),
    ),
)
_regressor_case(
    "forest after PCA",
    lambda: make_pipeline(encoder(sparse_output=False), decomposition.PCA(3), forest()),
    route="blackbox",
)
_classifier_case(
    "logistic regression",
    lambda: make_pipeline(encoder(), linear_model.LogisticRegression()),
    link="logit",
    route="blackbox",
)
_regressor_case(
    "poisson regression",
    lambda: make_pipeline(encoder(), linear_model.PoissonRegressor(alpha=0.01)),
    target="count",
    link="log",
    route="blackbox",
)
