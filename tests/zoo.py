"""Simulated policies, and one small fitted model of every kind, each with its own η."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import metadata
from typing import Any

import catboost
import glum
import lightgbm
import numpy as np
import pandas as pd
import pygam
import pytest
import statsmodels.api as sm
import xgboost
from interpret import glassbox
from packaging.version import Version
from scipy import special
from sklearn import compose, decomposition, ensemble, impute, linear_model, preprocessing, tree
from sklearn.pipeline import make_pipeline

import xaikit as xk
from xaikit_explainers import MID

# The category comes last, since a model that moves it to the front would otherwise pass.
FEATURES = ["age", "annual km", "start", "zero", "region"]
NUMBERS = FEATURES[:4]
COMPLETE = ["age", "start", "zero"]
SMALL = ["age", "region"]


histogram_booster = partial(
    ensemble.HistGradientBoostingRegressor, categorical_features="from_dtype"
)
XGBOOST_KEEPS_LABELS = hasattr(xgboost.Booster, "get_categories")


def is_older(package, version):
    return Version(metadata.version(package)) < Version(version)


needs_custom_grids = pytest.mark.skipif(
    is_older("scikit-learn", "1.7"), reason="Its partial_dependence takes no custom_values"
)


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
    prepare: Callable = lambda rows: rows  # for libraries that take no missing values
    takes_unseen: bool = True

    def problem(self, data=TRAIN, **options):
        return xk.Problem(
            self.model, self.prepare(data), features=self.features, **self.options | options
        )


BUILDERS = {}


@cache
def case(name):
    return BUILDERS[name]()


def builds(name):
    return lambda builder: BUILDERS.setdefault(name, builder)


def centred_log(probabilities, column):
    logs = np.log(np.asarray(probabilities, np.float64))
    return logs[:, column] - logs.mean(axis=1)


@cache
def small_booster():
    """Return a Poisson LightGBM of two features, whose review is quick to make and to draw."""
    settings = {"objective": "poisson", "num_leaves": 6, "verbose": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(TRAIN[SMALL], TRAIN["count"]), 20)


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
_band_codes = pd.factorize(TRAIN["band"])[0]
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
        model = make().fit(options.get("prepare", pd.DataFrame)(TRAIN)[features], TRAIN[target])
        to_link = np.log if options.get("link") == "log" else np.asarray
        return Case(model, lambda X: to_link(model.predict(X)), features, **options)


def _classifier_case(name, make, features=FEATURES, link="identity", output="yes", **options):
    @builds(name)
    def build():
        target = {"yes": TRAIN["lapsed"], 1: _lapsed, 2: _band_codes}.get(output, TRAIN["band"])
        model = make().fit(options.get("prepare", pd.DataFrame)(TRAIN)[features], target)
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
_extra = ensemble.ExtraTreesRegressor
if is_older("scikit-learn", "1.6"):  # which takes missing values only in random forests
    _extra = ensemble.RandomForestRegressor
_regressor_case("extra trees", lambda: forest(_extra), NUMBERS)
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
    route="additive",
)
_regressor_case(
    "poisson regression",
    lambda: make_pipeline(encoder(), linear_model.PoissonRegressor(alpha=0.01)),
    target="count",
    link="log",
    route="additive",
)
_classifier_case(
    "multinomial regression",
    lambda: make_pipeline(encoder(drop="first"), linear_model.LogisticRegression()),
    link="softmax",
    output="low",
    route="additive",
    takes_unseen=False,
)
_regressor_case("ridge", linear_model.Ridge, ["age", "zero"], route="additive")
_regressor_case(
    "forest after target and ordinal encoding",
    lambda: make_pipeline(
        compose.make_column_transformer(
            (preprocessing.TargetEncoder(target_type="continuous"), ["region"]),
            (
                preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
                ["region", "age"],
            ),
            remainder="passthrough",
        ),
        forest(),
    ),
)

_few = {"n_estimators": 8, "random_state": 0}
_regressor_case("gradient boosting", lambda: ensemble.GradientBoostingRegressor(**_few), COMPLETE)
_classifier_case(
    "exponential boosting",
    lambda: ensemble.GradientBoostingClassifier(loss="exponential", **_few),
    COMPLETE,
    "logit",
)
_classifier_case(
    "multiclass boosting",
    lambda: ensemble.GradientBoostingClassifier(**_few),
    COMPLETE,
    "softmax",
    "low",
)
_regressor_case(
    "boosting from a model",
    lambda: ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), **_few),
    ["age", "zero"],
    route="blackbox",
    tolerance=1e-6,
)
_regressor_case(
    "histogram poisson",
    lambda: histogram_booster(loss="poisson", max_iter=8),
    target="count",
    link="log",
)
_classifier_case(
    "histogram multiclass",
    lambda: ensemble.HistGradientBoostingClassifier(max_iter=4),
    NUMBERS,
    "softmax",
    "low",
)
_classifier_case(
    "bag of forests",
    lambda: ensemble.BaggingClassifier(
        forest(ensemble.RandomForestClassifier), 3, max_features=3, random_state=0
    ),
    NUMBERS,
    output="low",
)
_regressor_case(
    "weighted vote",
    lambda: ensemble.VotingRegressor(
        [
            ("forest", make_pipeline(encoder(), forest())),
            ("booster", histogram_booster(max_iter=4)),
        ],
        weights=[1, 3],
    ),
)


def _list_case(name, members, **options):
    @builds(name)
    def build():
        cases = [case(member) for member in members]
        responses = [np.exp if c.link == "log" else np.asarray for c in cases]

        def eta(X):
            each = zip(cases, responses, strict=True)
            return np.mean([response(c.eta(X[c.features])) for c, response in each], axis=0)

        return Case([c.model for c in cases], eta, **options)


_list_case("list of forests", ["extra trees", "lightgbm dart", "gradient boosting"])
_list_case("list on a log link", ["lightgbm poisson", "histogram poisson"], route="composite")

FLOAT32 = 1e-5


def _xgboost_case(name, target="amount", link="identity", route="tree", **parameters):
    settings = {"n_estimators": 8, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}
    # XGBoost's own predict misreads an unseen label, so its right value is tested apart.
    options = {"route": route, "link": link, "tolerance": FLOAT32, "takes_unseen": False}
    features = parameters.pop("features", FEATURES)
    if target in (1, 2):
        make = partial(xgboost.XGBClassifier, **settings | parameters)
        _classifier_case(f"xgboost {name}", make, features, output=target, **options)
    else:
        make = partial(xgboost.XGBRegressor, **settings | parameters)
        _regressor_case(f"xgboost {name}", make, features, target, **options)


_xgboost_case("poisson", "count", "log", objective="count:poisson", max_cat_to_onehot=1)
_xgboost_case("binary", 1, "logit")
_xgboost_case("parallel multiclass", 2, "softmax", num_parallel_tree=2, subsample=0.8)
_xgboost_case("vector leaves", 2, "softmax", multi_strategy="multi_output_tree", features=NUMBERS)
_xgboost_case("dart", booster="dart", rate_drop=0.4)
_xgboost_case("pruned", tree_method="exact", gamma=9, features=NUMBERS, enable_categorical=False)
_xgboost_case("zero as missing", missing=0, features=NUMBERS)
_xgboost_case(
    "linear", route="additive", booster="gblinear", max_depth=None, features=["annual km", "zero"]
)
_regressor_case(
    "xgboost on a sparse pipeline",
    lambda: make_pipeline(
        encoder().set_params(sparse_threshold=1), xgboost.XGBRegressor(n_estimators=5, n_jobs=1)
    ),
    tolerance=FLOAT32,
)


@builds("xgboost early stopped")
def _():
    model = xgboost.XGBRegressor(learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    model.fit(
        TRAIN[NUMBERS], TRAIN["amount"], eval_set=[(TEST[NUMBERS], TEST["amount"])], verbose=0
    )
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return Case(model, model.predict, NUMBERS, tolerance=FLOAT32)


@builds("xgboost booster past its best round")
def _():
    model = case("xgboost early stopped").model.get_booster()
    return Case(model, lambda X: model.predict(xgboost.DMatrix(X)), NUMBERS, tolerance=FLOAT32)


def filled(rows):
    """Fill the gaps, for libraries that take none."""
    known = {"region": "west", "annual km": 12.0}
    return rows.fillna({name: value for name, value in known.items() if name in rows})


def cat(kind=catboost.CatBoostRegressor, **parameters):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return partial(kind, **{"iterations": 15, "depth": 4} | quiet | parameters)


_counters = {"cat_features": ["region"], "max_ctr_complexity": 1}
_regressor_case("catboost", cat(nan_mode="Max"), NUMBERS)
_regressor_case("catboost lossguide", cat(grow_policy="Lossguide", **_counters), prepare=filled)
_regressor_case(
    "catboost counters",
    cat(loss_function="Poisson", learning_rate=0.1, **_counters),
    FEATURES,
    "count",
    link="log",
    prepare=filled,
)
_regressor_case(
    "catboost combined counters",
    cat(cat_features=["region", "age"], iterations=250, depth=6),
    route="blackbox",
    prepare=filled,
)
_classifier_case(
    "catboost one-hot multiclass",
    cat(catboost.CatBoostClassifier, one_hot_max_size=9, **_counters),
    link="softmax",
    output="low",
    prepare=filled,
)
_classifier_case(
    "catboost binary", cat(catboost.CatBoostClassifier, **_counters), link="logit", prepare=filled
)

_quick = {"outer_bags": 1, "max_rounds": 30, "n_jobs": 1, "max_interaction_bins": 8}
_regressor_case(
    "ebm poisson",
    partial(glassbox.ExplainableBoostingRegressor, objective="poisson_deviance", **_quick),
    target="count",
    link="log",
    route="additive",
)
_classifier_case(
    "ebm multiclass",
    partial(glassbox.ExplainableBoostingClassifier, interactions=0, **_quick),
    link="softmax",
    output="low",
    route="additive",
)


@builds("pygam")
def _():
    terms = (
        pygam.s(0, n_splines=7)
        + pygam.f(2, coding="dummy")
        + pygam.l(3)
        + pygam.s(1, n_splines=5, spline_order=2, by=3)
        + pygam.te(0, 1, n_splines=[4, 5])
    )
    columns = filled(TRAIN)[NUMBERS], TRAIN["count"], TRAIN["w"]
    model = pygam.PoissonGAM(terms).fit(*(column.to_numpy() for column in columns))
    return Case(
        model, lambda X: np.log(model.predict(X)), NUMBERS, "additive", "log", prepare=filled
    )


@builds("mid surrogate")
def _():
    model = xk.explain(case("lightgbm poisson").problem(), MID("all", 6, 3, 0.01)).surrogate
    return Case(model, model.predict, route="additive", link="log")


def _glm_case(
    name, fit, link, eta, route="additive", features=("age", "annual km", "zero", "region")
):
    @builds(name)
    def build():
        model = fit(filled(TRAIN))
        options = {"prepare": filled, "takes_unseen": False}
        return Case(model, partial(eta, model), list(features), route, link, **options)


def _log_of(model, X):
    return np.log(model.predict(X))


_glm_case(
    "statsmodels formula",
    lambda data: sm.GLM.from_formula(
        "count ~ cr(age, 4, constraints='center') * C(region)"
        " + np.log1p(abs(Q('annual km'))) * zero + I(zero**2)",
        data,
        family=sm.families.Poisson(),
        exposure=data["w"],
    ).fit(),
    "log",
    _log_of,
)
_glm_case(
    "statsmodels three-way formula",
    lambda data: sm.OLS.from_formula("amount ~ age:zero:Q('annual km') + region", data).fit(),
    "identity",
    lambda model, X: model.predict(X),
    "blackbox",
)
_glm_case(
    "statsmodels probit",
    lambda data: sm.Probit(_lapsed, sm.add_constant(data[["zero", "age"]])).fit(disp=0),
    "probit",
    lambda model, X: special.ndtri(model.predict(np.c_[np.ones(len(X)), X[["zero", "age"]]])),
    features=["age", "zero"],
)
_glum = partial(glum.GeneralizedLinearRegressor, family="poisson", alpha=0.01)
_glm_case(
    "glum",
    lambda data: _glum().fit(data[["age", "annual km", "zero", "region"]], data["count"]),
    "log",
    _log_of,
)
_glm_case(
    "glum formula",
    lambda data: _glum(formula="count ~ bs(age, 4) + C(region) * zero + `annual km`").fit(data),
    "log",
    _log_of,
)
