"""Outputs: every class, target or quantile, against brute force through the model's own method."""

import json
import re

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, metrics
from sklearn.base import clone

import brute
import xaikit as xk
import zoo
from xaikit_explainers import Permutation, Shapley

DATA, ROWS = zoo.TRAIN.head(40), zoo.TEST.head(3)
TARGETS = ["amount", "count"]


@pytest.fixture(scope="module")
def classifier():
    model = lightgbm.LGBMClassifier(n_estimators=6, num_leaves=6, verbose=-1, n_jobs=1)
    return model.fit(zoo.TRAIN[zoo.FEATURES], zoo.TRAIN["band"])


def assert_brute_force(result, eta, features, tolerance=1e-9):
    expected = brute.shapley(eta, ROWS[features], DATA[features], DATA["w"])
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(result.attributions.values, expected, rtol=0, atol=tolerance)
    base = np.average(eta(DATA[features]), weights=DATA["w"])
    assert result.attributions.base == pytest.approx(base, abs=tolerance)


@pytest.mark.parametrize(
    ("link", "engine"), [(None, "auto"), ("identity", "auto"), (None, "blackbox")]
)
def test_each_class_equals_brute_force(classifier, link, engine):
    outputs = xk.Outputs(classifier, DATA, target="band", weight="w", link=link, engine=engine)
    results = xk.explain(outputs, "shapley", ROWS)
    assert list(results) == ["high", "low", "mid"]
    for at, name in enumerate(classifier.classes_):

        def eta(X, at=at):
            shares = classifier.predict_proba(X)
            return shares[:, at] if link else zoo.centred_log(shares, at)

        assert_brute_force(results[name], eta, zoo.FEATURES)
        assert outputs[name].data.target.tolist() == (DATA["band"] == name).tolist()


@pytest.mark.parametrize(
    "model", [ensemble.RandomForestRegressor(4, max_depth=4), linear_model.LinearRegression()]
)
def test_several_targets_are_named_and_are_not_features(model):
    model.fit(zoo.TRAIN[zoo.COMPLETE].to_numpy(), zoo.TRAIN[TARGETS].to_numpy())
    outputs = xk.Outputs(model, DATA[[*zoo.COMPLETE, "w", *TARGETS]], target=TARGETS, weight="w")
    results = xk.explain(outputs, "shapley", ROWS)
    for at, name in enumerate(TARGETS):
        assert outputs[name].data.target.tolist() == DATA[name].tolist()
        assert_brute_force(
            results[name], lambda X, at=at: model.predict(X.to_numpy())[:, at], zoo.COMPLETE, 1e-8
        )


@pytest.mark.parametrize("library", ["xgboost", "catboost"])
def test_each_quantile_has_its_own_pinball_loss(library):
    if library == "xgboost":
        settings = {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])}
        model = xgboost.XGBRegressor(n_estimators=5, max_depth=3, n_jobs=1, **settings)
    else:
        settings = {"verbose": False, "allow_writing_files": False, "depth": 3, "thread_count": 1}
        model = catboost.CatBoostRegressor(
            5, loss_function="MultiQuantile:alpha=0.1,0.9", **settings
        )
    features = ["age", "annual km", "zero"]
    model.fit(zoo.TRAIN[features], zoo.TRAIN["amount"])
    outputs = xk.Outputs(model, DATA, target="amount", weight="w")
    study = xk.compare(outputs, "shapley", ROWS, budget=0)
    for at, level in enumerate([0.1, 0.9]):
        predicted = model.predict(DATA[features])[:, at]
        loss = metrics.mean_pinball_loss(
            DATA["amount"], predicted, alpha=level, sample_weight=DATA["w"]
        )
        assert study.scores["loss"][level] == pytest.approx(loss, rel=1e-5)
        assert xk.Problem(model, DATA, output=level).loss.name == f"quantile:{level}"
        assert_brute_force(
            study[level]["shapley"], lambda X, at=at: model.predict(X)[:, at], features, 1e-5
        )


@pytest.mark.parametrize("job", ["shapley", "permutation", "compare"])
def test_a_black_box_predicts_no_more_rows_for_four_classes_than_for_one(job):
    data, counts = brute.normal_frame(300, 6), []
    slopes = np.random.default_rng(0).normal(size=(6, 4))

    def predict(X):
        counts.append(len(X))
        odds = np.exp(np.tanh(X.to_numpy() @ slopes))
        return odds / odds.sum(axis=1, keepdims=True)

    def run(kind, **options):
        counts.clear()
        problem = kind(predict, data, target=np.arange(300) % 4, **options)
        if job == "compare":
            found = xk.compare(problem, ["pdp", "ale"], 5, budget=0)
        else:
            found = xk.explain(problem, Shapley(budget=500) if job == "shapley" else job, 5)
        return found, sum(counts)

    (every, for_all), (one, for_one) = run(xk.Outputs), run(xk.Problem, output=2)
    assert for_all <= for_one
    if job == "compare":
        assert every[2].importances.equals(one.importances)
    else:
        assert every[2].importances.values.equals(one.importances.values)
    assert run(xk.Outputs)[1] == for_all  # nothing is kept from one call to the next


def test_permutation_importance_by_the_multiclass_log_loss(classifier):
    def loss(X):
        shares = classifier.predict_proba(X)
        return metrics.log_loss(zoo.TEST["band"], shares, sample_weight=zoo.TEST["w"])

    # With one background row, every replacement value is known.
    donor, X = zoo.TRAIN.iloc[[3] * len(zoo.TEST)].set_axis(zoo.TEST.index), zoo.TEST[zoo.FEATURES]
    roles = {"target": "band", "weight": "w", "background": donor.head(1)}
    outputs = xk.Outputs(classifier, zoo.TRAIN, test=zoo.TEST, **roles)
    overall = xk.explain(outputs, "permutation").overall
    assert overall.baseline == pytest.approx(loss(X))
    expected = [loss(X.assign(**{name: donor[name]})) - loss(X) for name in X]
    np.testing.assert_allclose(overall.values, expected, atol=1e-12)
    assert xk.explain(outputs, Permutation(loss="brier")).overall is None
    study = xk.compare(outputs, "permutation", 5)
    assert study.overall["permutation"].values.equals(overall.values)
    prior = zoo.TEST.groupby("band")["w"].sum() / zoo.TEST["w"].sum()
    skill = 1 - loss(X) / -(prior @ np.log(prior))
    assert study.performance.loc["test", ["loss", "skill"]].tolist() == pytest.approx(
        [loss(X), skill]
    )


def test_each_class_gets_the_comparison_that_it_would_get_alone(classifier):
    other = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)
    other.fit(zoo.TRAIN[["age"]], zoo.TRAIN["band"])
    classifier = clone(classifier).fit(zoo.TRAIN[zoo.SMALL], zoo.TRAIN["band"])
    options = {"target": "band", "weight": "w", "challenger": other}
    alone = xk.compare(xk.Problem(classifier, zoo.TEST, output="mid", **options), "pdp", 10)
    assert xk.compare(xk.Outputs(classifier, zoo.TEST, **options), "pdp", 10)["mid"].to_json() == (
        alone.to_json()
    )


def test_a_study_is_saved_reviewed_and_exported_whole(tmp_path):
    names = ['<b id="x">', "=1+1"]
    data = zoo.TEST[["age", *TARGETS]].set_axis(["age", *names], axis=1)
    outputs = xk.Outputs(lambda X: np.c_[X["age"] / -40, 50 / X["age"]], data, target=names)
    study = xk.compare(outputs, "pdp", 10, budget=0)
    loaded = xk.load(study.save(tmp_path / "study.xaikit"))
    assert loaded.to_json() == study.to_json()
    assert list(json.loads(loaded.to_json())["outputs"]) == names
    page = loaded.to_html(tmp_path / "review.html").read_text("utf-8")
    anchors = re.findall(r' id="([^"]*)"', page)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'(?:href="#|<option value=")([^"]+)"', page)) <= set(anchors)
    assert "<b " not in page
    assert page.count("<h2>Provenance") == 2
    sheets = pd.read_excel(loaded.to_excel(tmp_path / "book.xlsx"), None, engine="calamine")
    assert sheets["Relativities"]["output"].unique().tolist() == names
    assert loaded.to_csv(tmp_path / "tables") == loaded.to_csv(tmp_path / "tables")
    ax = loaded.plot.effects("age")
    curves = [line.get_ydata() for line in ax.lines if len(line.get_ydata()) > 2]
    np.testing.assert_allclose(curves, [study[name].effects["age"]["pdp"] for name in names])


@pytest.mark.parametrize(
    ("message", "model", "options"),
    [
        ("only one output; use xk.Problem", lambda X: X["age"], {}),
        ("leave output out", lambda X: X[["age", "zero"]], {"output": "age"}),
        ("give target as a list", lambda X: X[["age", "zero"]], {"target": "amount"}),
        ("target has 3 columns", lambda X: X[["age", "zero"]], {"target": [*TARGETS, "w"]}),
        ("'cuont'", lambda X: X[["age", "zero"]], {"target": ["amount", "cuont"]}),
        ("only one class or output", xk.Predictions("amount"), {}),
    ],
)
def test_bad_input(message, model, options):
    with pytest.raises(xk.InputError, match=message):
        xk.Outputs(model, DATA, features=["age", "zero"], **options)


def test_an_interrupted_study_does_not_replace_a_complete_one(tmp_path):
    class Stop:
        name = "stop"

        def explain(self, problem, rows):
            raise KeyboardInterrupt

    outputs, path = xk.Outputs(lambda X: X * 2, DATA[["age", "zero"]]), tmp_path / "all.xaikit"
    xk.compare(outputs, "pdp", 3, budget=0, checkpoint=path)
    with pytest.warns(xk.Interrupted, match="only 'pdp'"):
        xk.compare(outputs, ["pdp", Stop()], 3, budget=0, checkpoint=path)
    assert not xk.load(path).was_interrupted
    assert xk.load(tmp_path / "all.partial.xaikit").was_interrupted
