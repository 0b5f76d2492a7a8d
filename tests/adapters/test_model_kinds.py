"""Each kind of model is explained by the right quantity, and judged only by what suits it."""

import catboost
import glum
import lightgbm
import numpy as np
import pandas as pd
import pygam
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import cluster, compose, ensemble, linear_model, metrics, mixture, multiclass, svm

import xaikit as xk
import zoo
from xaikit_explainers import Permutation

RNG = np.random.default_rng(2)
X = pd.DataFrame(RNG.normal(size=(1500, 3)), columns=["u", "v", "w"])
COST = pd.Series(RNG.lognormal(5 + X["u"], 1))
TWO = np.column_stack([X["u"] + X["v"], X["w"] ** 2])
LABELS = (X[["u", "v"]] > 0).to_numpy() * 1


def statuses(model, **options):
    data, roles = X.assign(cost=COST), {"features": list(X), "target": "cost"}
    problem = xk.Problem(model, data[:300], test=data[300:], **roles, **options)
    study = xk.compare(problem, ["permutation"], rows=20, budget=0)
    return problem, {finding.check: finding.status for finding in study.findings}


@pytest.mark.parametrize(
    "model", [ensemble.IsolationForest(n_estimators=5), svm.OneClassSVM()], ids=str
)
def test_an_outlier_detector_is_explained_by_its_score(model):
    problem = xk.Problem(model.fit(X[:200]), X)
    assert_allclose(problem.engine.predict(X), model.decision_function(X))


@pytest.mark.parametrize(
    "model", [cluster.KMeans(2, n_init=1), cluster.Birch(), mixture.GaussianMixture(2)], ids=str
)
def test_cluster_labels_are_refused(model):
    for held in (model.fit(X[:200]), model.predict):
        with pytest.raises(xk.InputError, match="labels of clusters"):
            xk.Problem(held, X)


SEVERAL = {
    "linear": (linear_model.Ridge, TWO, "additive"),
    "forest": (zoo.forest, TWO, "tree"),
    "xgboost": (lambda: xgboost.XGBRegressor(n_estimators=4), TWO, "tree"),
    "catboost": (zoo.cat(loss_function="MultiRMSE"), TWO, "tree"),
    "labels": (
        lambda: multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
        LABELS,
        "blackbox",
    ),
    "labels by xgboost": (lambda: xgboost.XGBClassifier(n_estimators=4), LABELS, "tree"),
    "labels by catboost": (
        zoo.cat(catboost.CatBoostClassifier, loss_function="MultiLogloss"),
        LABELS,
        "tree",
    ),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_a_model_with_several_outputs_asks_for_one(name):
    make, targets, route = SEVERAL[name]
    model = make().fit(X, targets)
    with pytest.raises(xk.InputError, match="2 outputs; set output"):
        xk.Problem(model, X)
    own = getattr(model, "predict_proba", model.predict)(X)
    for output in (0, 1):
        problem = xk.Problem(model, X, output=output, target=targets[:, output])
        assert problem.engine.route == route
        assert_allclose(problem.engine.response(problem.data), own[:, output], atol=1e-5)
        assert_allclose(problem.data.target, targets[:, output])


def test_a_functions_two_amounts_are_not_two_classes(tmp_path):
    def both(rows):
        return pd.DataFrame({"low": rows["u"], "high": rows["u"] + 3})

    with pytest.raises(xk.InputError, match=r"set output .*'low', 'high'"):
        xk.Problem(both, X)
    study = xk.compare(xk.Problem(both, X[:100], output="high"), "pdp", 5, budget=0)
    assert "for output high." in study.to_html(tmp_path / "page.html").read_text("utf-8")


def _absolute(y, predicted):
    return np.sign(predicted - y), np.ones_like(y)


def _booster_with_custom_objective():
    rows = xgboost.DMatrix(X, COST)
    return xgboost.train({}, rows, 5, obj=lambda scores, _: _absolute(COST.to_numpy(), scores))


UNSCORED = {
    "cox": lambda: xgboost.XGBRegressor(objective="survival:cox", n_estimators=9).fit(X, COST),
    "ranker": lambda: lightgbm.LGBMRanker(n_estimators=5, verbose=-1, n_jobs=1).fit(
        X, COST > 150, group=[100] * 15
    ),
    "custom xgboost": lambda: xgboost.XGBRegressor(objective=_absolute, n_estimators=5).fit(
        X, COST
    ),
    "custom booster": _booster_with_custom_objective,
    "custom lightgbm": lambda: lightgbm.LGBMRegressor(
        objective=_absolute, n_estimators=5, verbose=-1, n_jobs=1
    ).fit(X, COST),
}


@pytest.mark.parametrize("name", UNSCORED)
def test_a_model_of_something_else_is_scored_only_by_the_users_loss(name):
    problem, found = statuses(UNSCORED[name]())
    assert problem.loss.assumed
    assert {found[check] for check in ("skill", "balance", "calibration")} == {"not assessed"}
    result = xk.explain(problem, "permutation")
    assert result.importances.kind == "prediction change"
    assert "Nothing is scored against the target" in result.notes[-1]
    assert statuses(problem.model, loss="absolute_error")[1]["skill"] != "not assessed"


def test_a_mean_of_one_half_is_not_taken_for_a_custom_objective():
    target = np.arange(1500) % 2
    model = xgboost.train({}, xgboost.DMatrix(X, target), 2)
    assert not xk.Problem(model, X, target=target).loss.assumed


NOT_MEANS = {
    "quantile:0.5": lambda: zoo.cat(
        loss_function="LogLinQuantile", iterations=600, learning_rate=0.01
    )().fit(X, COST),
    "expectile:0.9": lambda: pygam.ExpectileGAM(expectile=0.9, n_splines=5).fit(X, COST),
    "expectile:0.2": lambda: zoo.cat(loss_function="Expectile:alpha=0.2")().fit(X, COST),
    "absolute_error": lambda: compose.TransformedTargetRegressor(
        linear_model.Ridge(), func=np.log, inverse_func=np.exp
    ).fit(X, COST),
}


@pytest.mark.parametrize("loss", NOT_MEANS)
def test_a_model_of_another_statistic_has_skill_but_no_balance(loss):
    problem, found = statuses(NOT_MEANS[loss]())
    assert problem.loss.name == loss
    assert (found["skill"], found["balance"]) == ("passed", "not assessed")


def test_skill_by_expectile_is_against_the_best_constant():
    def loss(predicted):
        return np.mean(np.where(predicted < COST, 0.9, 0.1) * (COST - predicted) ** 2)

    problem = xk.Problem(lambda rows: np.exp(6 + rows["u"]), X, target=COST, loss="expectile:0.9")
    best = optimize.minimize_scalar(loss, (100, 2000)).fun
    skill = xk.compare(problem, "pdp", 5, budget=0).assessment.performance["skill"].item()
    assert skill == pytest.approx(1 - loss(np.exp(6 + X["u"])) / best)


def test_a_formula_of_a_logged_target_is_not_scored_against_the_target_itself():
    data = X.assign(cost=COST)
    model = glum.GeneralizedLinearRegressor(formula="np.log(cost) ~ u + v").fit(data)
    with pytest.raises(xk.InputError, match=r"predicts np.log\(cost\), not 'cost'"):
        xk.Problem(model, data, target="cost")


@pytest.mark.parametrize("score", [metrics.r2_score, metrics.explained_variance_score])
def test_a_score_is_refused_as_a_loss(score):
    model = linear_model.Ridge().fit(X, COST)
    with pytest.raises(xk.InputError, match="must be lower"):
        xk.Problem(model, X, target=COST, loss=score)
    with pytest.raises(xk.InputError, match="must be lower"):
        xk.explain(xk.Problem(model, X, target=COST), Permutation(loss=score))


@pytest.mark.parametrize(
    ("objectives", "cause"),
    [(("poisson", "gamma"), "different objectives"), (("l2", "l2"), "on average")],
)
def test_a_frequency_and_a_severity_are_not_averaged(objectives, cause):
    models = [
        lightgbm.LGBMRegressor(objective=objective, n_estimators=3, verbose=-1, n_jobs=1).fit(
            X, target
        )
        for objective, target in zip(objectives, (LABELS[:, 0] / 5, COST), strict=True)
    ]
    with pytest.raises(xk.InputError, match=cause):
        xk.Problem(models, X)


def test_the_loss_of_one_class_among_three_says_so():
    problem = zoo.case("lightgbm multiclass").problem(target="band")
    assert xk.explain(problem, "pdp").context.loss == "log loss of class low against the rest"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: compose.TransformedTargetRegressor(inner).fit(X, COST),
        lambda inner: ensemble.BaggingRegressor(inner, 2).fit(X, COST),
        lambda inner: inner.fit(X, COST).predict,
    ],
)
def test_a_wrapped_quantile_model_keeps_its_loss(wrap):
    inner = ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=3)
    assert xk.Problem(wrap(inner), X, target=COST).loss.name == "quantile:0.9"
