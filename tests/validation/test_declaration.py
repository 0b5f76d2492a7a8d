"""A mistake in declaring the problem is named, and the model is not blamed for it."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble, linear_model

import xaikit as xk
import zoo

FEATURES = ["age", "power"]


def portfolio(count=20_000):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"age": rng.uniform(18, 80, count), "power": rng.uniform(0, 1, count)})
    data["years"] = rng.uniform(0.1, 1, count)
    data["noise"] = rng.permutation(data["years"])
    data["claims"] = rng.poisson(data["years"] * np.exp(-data["age"] / 50 + data["power"]))
    data["cost"] = rng.lognormal(5 + data["power"], 0.5)
    return data.assign(log_years=np.log(data["years"]), rate=data["claims"] / data["years"])


DATA = portfolio()
X = DATA[FEATURES]


@cache
def model(name):
    booster = lightgbm.LGBMRegressor(objective="poisson", num_leaves=4, verbose=-1, n_jobs=1)
    margined = xgboost.XGBRegressor(objective="count:poisson", max_depth=2, n_estimators=60)
    weighted = lightgbm.LGBMClassifier(scale_pos_weight=5, num_leaves=4, verbose=-1, n_jobs=1)
    balanced = linear_model.LogisticRegression(class_weight="balanced")
    return {
        "rate": lambda: booster.fit(X, DATA["rate"], DATA["years"]),
        "count": lambda: booster.fit(X, DATA["claims"]),
        "init_score": lambda: booster.fit(X, DATA["claims"], init_score=DATA["log_years"]),
        "base_margin": lambda: margined.fit(X, DATA["claims"], base_margin=DATA["log_years"]),
        "weighted": lambda: weighted.fit(X, DATA["claims"] > 0),
        "balanced": lambda: balanced.fit(X, DATA["claims"] > 0),
        "log": lambda: linear_model.LinearRegression().fit(X, np.log(DATA["cost"])),
    }[name]()


def reviewed(problem):
    return xk.compare(problem, "pdp", 5, budget=0, max_model_rows=100_000)


def findings(held, data=DATA, **roles):
    problem = xk.Problem(held, data.assign(any=data["claims"] > 0), features=FEATURES, **roles)
    return {finding.check: finding for finding in reviewed(problem).findings}


@pytest.mark.parametrize(
    ("name", "roles", "cause"),
    [
        ("init_score", {"target": "claims"}, "years' as an offset"),
        ("base_margin", {"target": "claims"}, "years' as an offset"),
        ("init_score", {"target": "claims", "offset": "years"}, "'years' was not logged"),
        ("rate", {"target": "claims", "weight": "years"}, "rate per unit of 'years'"),
        ("rate", {"target": "rate", "weight": "years", "offset": "log_years"}, "takes no offset"),
        ("weighted", {"target": "any"}, "scale_pos_weight"),
        ("balanced", {"target": "any"}, "class_weight"),
        ("log", {"target": "cost"}, "the log of 'cost'"),
    ],
)
def test_the_likely_cause_is_named_and_the_verdict_withheld(name, roles, cause):
    found = findings(model(name), **roles)
    assert cause in found["declaration"].text
    assert found["balance"].status == found["skill"].status == "not assessed"


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("base_margin", {"target": "claims", "offset": "log_years"}),
        ("rate", {"target": "rate", "weight": "years"}),
    ],
)
def test_a_right_declaration_raises_no_doubt(name, roles):
    found = findings(model(name), **roles)
    assert "declaration" not in found
    assert found["balance"].status == "passed"


def test_a_column_that_merely_has_the_right_size_excuses_no_model():
    def too_high(rows):
        return model("count").predict(rows) / DATA["noise"].mean()

    data = DATA.drop(columns=["years", "log_years", "rate"])
    found = findings(xk.Function(too_high, link="log"), data, target="claims")
    assert "declaration" not in found
    assert found["balance"].status == "flagged"


def test_the_assumed_order_of_columns_is_stated():
    held = ensemble.HistGradientBoostingRegressor(max_iter=9).fit(X.to_numpy(), DATA["cost"])
    assert "order of the data: 'age', 'power'" in xk.explain(xk.Problem(held, X), "pdp").notes[-1]
    assert xk.Problem(held, X, features=FEATURES).notes == ()


def test_thresholds_show_columns_to_be_out_of_order():
    held = lightgbm.LGBMRegressor(n_estimators=9, verbose=-1, n_jobs=1).fit(
        X.to_numpy(), DATA["rate"]
    )
    with pytest.raises(xk.InputError, match=r"wrong order: .* values that suit"):
        xk.Problem(held, X[["power", "age"]])


def test_the_loss_shows_columns_of_one_scale_to_be_out_of_order():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["z", "m", "a"])
    target = 3 * data["z"] + data["m"]
    held = linear_model.LinearRegression().fit(data.to_numpy(), target)
    with pytest.raises(xk.InputError, match="wrong order: exchanging 'a' and 'z'"):
        xk.Problem(held, data.sort_index(axis=1), target=target)
    assert xk.Problem(held, data, target=target).features == ["z", "m", "a"]


def test_some_of_the_explained_rows_keep_their_weights(problem):
    class Peek:
        name = "peek"

        def explain(self, problem, rows):
            assert_allclose(problem.rows(rows.iloc[[4, 1]]).weights, zoo.TEST["w"].iloc[[4, 1]])
            return xk.Explanation(importances=xk.Importances(rows[["age"]].mean(), "variance"))

    assert xk.explain(problem, Peek(), zoo.TEST.head(9)).importances is not None


def test_a_rate_that_is_too_low_by_the_mean_exposure_is_the_models_fault():
    def too_low(rows):
        return model("rate").predict(rows) * DATA["years"].mean()

    data = DATA[[*FEATURES, "rate", "years", "claims"]]
    found = findings(xk.Function(too_low, link="log"), data, target="rate", weight="years")
    assert found["balance"].status == "flagged"


def test_a_miscalibrated_model_is_not_taken_to_be_out_of_order():
    held = linear_model.LogisticRegression(class_weight="balanced").fit(
        X.to_numpy(), DATA["claims"] > 2
    )
    assert xk.Problem(held, X, target=DATA["claims"] > 2).features == FEATURES


def test_a_challengers_columns_are_checked_too():
    other = lightgbm.LGBMRegressor(n_estimators=9, verbose=-1, n_jobs=1).fit(
        X.to_numpy()[:, ::-1], DATA["rate"]
    )
    with pytest.raises(xk.InputError, match=r"In the challenger: .* wrong order"):
        xk.Problem(model("rate"), X, challenger=other)


def test_a_rate_as_the_target_of_a_model_of_totals_is_named():
    def total(rows):
        return model("rate").predict(rows[FEATURES]) * rows["years"]

    problem = xk.Problem(total, DATA, features=[*FEATURES, "years"], target="rate", weight="years")
    assert "the model predicts a total" in reviewed(problem).assessment.likely_mistake
