"""A product of models: its values, its components, and the validation of its parts."""

import json
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import compose, ensemble, linear_model, metrics, pipeline, preprocessing

import brute
import xaikit as xk
from xaikit_explainers import Shapley

RNG = np.random.default_rng(0)
X = brute.normal_frame(400, 3).assign(kind=pd.Categorical(RNG.choice(["b", "a", "c"], 400)))
DATA = X.assign(w=RNG.uniform(0.2, 1, 400))
DATA["count"] = RNG.poisson(DATA["w"] * np.exp(1 + X["x0"] * X["x1"] / 3))
DATA["size"] = RNG.gamma(9, np.exp(3 + X["x2"] / 2 + (X["kind"] == "a") - X["x0"] / 4))
DATA = DATA.assign(rate=DATA["count"] / DATA["w"], log_w=np.log(DATA["w"]))
DATA = DATA.assign(premium=DATA["rate"] * DATA["size"], amount=DATA["count"] * DATA["size"])
X["x1"] = DATA["x1"] = X["x1"].mask(RNG.random(400) < 0.2)
CLAIMS, ROWS, BACKGROUND = DATA[DATA["count"] > 0], X[20:26], DATA[:12]
COUNTED, SIZED, NUMBERS = ["kind", "x1", "x0"], ["x2", "kind", "x0"], ["x2", "x0"]
SMALL = {"n_estimators": 8, "max_depth": 3, "random_state": 0}


def booster(objective):
    return lightgbm.LGBMRegressor(objective=objective, **SMALL, min_data_per_group=5, verbose=-1)


@cache
def frequency():
    return booster("poisson").fit(X[COUNTED], DATA["rate"], sample_weight=DATA["w"])


@cache
def severity(kind):
    """Return a model, and the function that calls it."""
    if kind == "function":
        return (lambda Z: 1 + np.abs(Z["x2"] * Z["x0"]) + (Z["kind"] == "a"),) * 2
    if kind == "classifier":
        model = linear_model.LogisticRegression().fit(X[NUMBERS], DATA["size"] > 200)
        return model, lambda Z: model.predict_proba(Z[NUMBERS])[:, 1]
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    model = {
        "booster": booster("gamma"),
        "glm": pipeline.make_pipeline(encoder, linear_model.GammaRegressor(alpha=0.01)),
        "forest": pipeline.make_pipeline(encoder, ensemble.RandomForestRegressor(**SMALL)),
        "log target": pipeline.make_pipeline(
            encoder,
            compose.TransformedTargetRegressor(booster("l2"), func=np.log, inverse_func=np.exp),
        ),
    }[kind].fit(CLAIMS[SIZED], CLAIMS["size"])
    return model, lambda Z: model.predict(Z[SIZED])


def problem_of(kind, **options):
    model = xk.Product({"frequency": frequency(), "severity": severity(kind)[0]})
    return xk.Problem(model, DATA, features=list(X), weight="w", **options)


def shapley_of(predict, link=np.log):
    return brute.shapley(lambda Z: link(predict(Z)), ROWS, X[:12], BACKGROUND["w"])


def counts(Z):
    return frequency().predict(Z[COUNTED])


@pytest.mark.parametrize(
    ("kind", "engine", "route", "is_exact"),
    [
        ("booster", "auto", "composite", True),
        ("glm", "auto", "composite", True),
        ("log target", "auto", "composite", True),
        ("forest", "auto", "composite", False),
        ("classifier", "auto", "composite", False),
        ("function", "auto", "blackbox", False),
        ("glm", "blackbox", "blackbox", False),
    ],
)
def test_values_and_components_equal_brute_force(kind, engine, route, is_exact):
    problem, sizes = problem_of(kind, background=BACKGROUND, engine=engine), severity(kind)[1]
    assert (problem.engine.route, problem.engine.is_exact) == (route, is_exact)
    result = xk.explain(problem, "shapley", ROWS)
    found = result.attributions
    np.testing.assert_allclose(found.values, shapley_of(lambda Z: counts(Z) * sizes(Z)), atol=1e-9)
    np.testing.assert_allclose(found.components["frequency"], shapley_of(counts), atol=1e-9)
    np.testing.assert_allclose(found.components["severity"], shapley_of(sizes), atol=1e-9)
    np.testing.assert_allclose(result.context.response, counts(ROWS) * sizes(ROWS))


def test_on_the_response_scale_there_are_no_components():
    problem, sizes = problem_of("glm", background=BACKGROUND, link="identity"), severity("glm")[1]
    found = xk.explain(problem, "shapley", ROWS).attributions
    wanted = shapley_of(lambda Z: counts(Z) * sizes(Z), np.asarray)
    np.testing.assert_allclose(found.values, wanted, atol=1e-8)
    assert found.components is None


def test_only_the_part_that_must_be_called_is_sampled():
    result = xk.explain(problem_of("function"), Shapley(budget=400), ROWS)
    found = result.attributions
    exact, sampled = (
        brute.shapley(lambda Z, f=f: np.log(f(Z)), ROWS, X, DATA["w"])
        for f in (counts, severity("function")[1])
    )
    np.testing.assert_allclose(found.components["frequency"], exact, atol=1e-9)
    errors = (found.components["severity"] - sampled).to_numpy()
    assert 0 < np.linalg.norm(errors) < 3 * np.linalg.norm(found.stderr)
    assert 0 < result.cost.model_rows <= 400 * len(ROWS)


@pytest.mark.parametrize("method", ["kernel_shap", "pdp", "ale", "lime", "tree_contributions"])
def test_linear_methods_give_each_part_what_it_gets_alone(method):
    found = xk.explain(problem_of("booster"), method, ROWS).attributions
    alone = xk.Problem(frequency(), DATA, features=list(X), weight="w")
    wanted = xk.explain(alone, method, ROWS).attributions.values
    np.testing.assert_allclose(found.components["frequency"], wanted, atol=1e-9)
    np.testing.assert_allclose(sum(found.components.values()), found.values, atol=1e-9)


def test_other_methods_have_no_components():
    result = xk.explain(problem_of("booster"), "break_down", ROWS)
    assert result.attributions.components is None
    with pytest.raises(xk.InputError, match="not split by part"):
        result.plot.components()
    with pytest.raises(xk.NotApplicable, match="parts are not trees"):
        xk.explain(problem_of("glm"), "tree_contributions", ROWS)


def test_an_offset_goes_to_the_part_that_was_trained_with_it():
    counted = xgboost.XGBRegressor(objective="count:poisson", **SMALL)
    counted.fit(X[["x0", "x1"]], DATA["count"], base_margin=DATA["log_w"])
    sized = xgboost.XGBRegressor(objective="reg:gamma", **SMALL).fit(X[NUMBERS], DATA["size"])
    rates = counted.predict(X[["x0", "x1"]], base_margin=np.zeros(400)) * sized.predict(X[NUMBERS])
    model = xk.Product({"size": sized, "count": xk.Problem(counted, DATA, offset="log_w")})
    for offset, wanted in ((None, rates), ("log_w", rates * DATA["w"])):
        problem = xk.Problem(model, DATA, offset=offset)
        assert problem.engine.is_exact
        np.testing.assert_allclose(problem.engine.response(problem.data), wanted, rtol=1e-5)
    with pytest.raises(xk.InputError, match="give the part that was as"):
        xk.Problem(xk.Product({"size": sized, "count": counted}), DATA, offset="log_w")


def test_a_function_may_read_the_offset():
    function = xk.Function(lambda Z: np.exp(Z["x0"] + Z["log_w"]), link="log", includes_offset=True)
    part = xk.Problem(function, DATA, features=["x0"], offset="log_w")
    problem = xk.Problem(xk.Product({"a": part, "b": frequency()}), DATA, offset="log_w")
    wanted = np.exp(X["x0"]) * counts(X) * DATA["w"]
    np.testing.assert_allclose(problem.engine.response(problem.data), wanted)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (None, "two or more models"),
        (xk.Predictions("size"), "cannot be called"),
        (lambda Z: Z["x0"], "The part 'b' predicts -"),
        (linear_model.Ridge(), "not fitted"),
        (linear_model.RidgeClassifier().fit(X[NUMBERS], X["x0"] > 0), "part 'b'.*only scores"),
        (linear_model.LogisticRegression().fit(X[NUMBERS], X["kind"]), "several outputs"),
    ],
)
def test_bad_parts_are_refused(other, message):
    parts = {"a": frequency()} | ({} if other is None else {"b": other})
    with pytest.raises(xk.InputError, match=message):
        xk.Problem(xk.Product(parts), X)


def test_parts_are_validated_saved_and_shown(tmp_path):
    claims = CLAIMS.assign(size=1.5 * CLAIMS["size"])
    parts = {
        "frequency": xk.Problem(frequency(), DATA, target="rate", weight="w"),
        "<b>": xk.Problem(severity("glm")[0], claims, target="size", weight="count"),
    }
    data = DATA.set_axis([f"secret {at}" for at in range(400)])
    problem = xk.Problem(xk.Product(parts), data, target="premium", weight="w")
    made = xk.compare(problem, ["shapley"], rows=8, budget=0)
    study = xk.load(made.save(tmp_path / "study.xaikit"))

    predicted = severity("glm")[1](claims)
    loss = metrics.mean_gamma_deviance(claims["size"], predicted, sample_weight=claims["count"])
    assert study.parts["<b>"].assessment.performance["loss"]["data"] == pytest.approx(loss)
    balance = {f.part: f.status for f in study.findings if f.check == "balance"}
    assert (balance["frequency"], balance["<b>"]) == ("unclear", "flagged")
    lenient = study.judged_by(xk.Criteria(balance=0.9))
    assert {f.status for f in lenient.findings if f.check == "balance"} == {"passed"}

    saved, wanted = (s["shapley"].attributions.components["<b>"] for s in (study, made))
    pd.testing.assert_frame_equal(saved, wanted.reset_index(drop=True))
    exported = json.loads(study.to_json())["methods"]["shapley"]["attributions"]["components"]
    assert exported["<b>"] == wanted.to_dict("list")
    page = study.to_html(tmp_path / "review.html").read_text("utf-8")
    assert "<h2>Part: &lt;b&gt;</h2>" in page
    assert "of which frequency" in page
    assert "secret" not in page
    bars = study["shapley"].plot.components(row=3).containers[1].datavalues
    assert sorted(bars) == sorted(wanted.iloc[3])
    assert {"parts.csv", "attributions-by-part.csv"} <= {
        p.name for p in study.to_csv(tmp_path / "t")
    }


SETUP = """
data = "policies.parquet"
explainers = ["shapley"]
rows = 5
budget = 0
json = "found.json"
[product]
frequency = "frequency.txt"
severity = { model = "severity.txt", data = "claims.parquet", target = "size", weight = "count" }
"""


@pytest.fixture
def folder(run):
    (place := Path("q1")).mkdir()
    frequency().booster_.save_model(place / "frequency.txt")
    severity("booster")[0].booster_.save_model(place / "severity.txt")
    DATA.to_parquet(place / "policies.parquet")
    CLAIMS.to_parquet(place / "claims.parquet")
    return place


def test_a_set_up_file_declares_a_product(run, folder):
    (folder / "a.toml").write_text(SETUP)
    assert run("compare q1/a.toml -q") == (0, "", "")
    found = json.loads((folder / "found.json").read_text("utf-8"))
    assert (found["route"], list(found["parts"])) == ("composite", ["severity"])
    assert {"frequency.txt", "severity.txt", "claims.parquet"} <= set(found["sources"])
    (folder / "a.toml").write_text(SETUP.replace("weight", "wieght"))
    assert "the part 'severity' has the unknown key 'wieght'" in run("compare q1/a.toml")[2]


def test_flags_declare_a_product(run, folder):
    parts = "--product f=q1/frequency.txt --product s=q1/severity.txt"
    assert not run(f"explain q1/policies.parquet {parts} -o all.parquet -q")[0]
    found = pd.read_parquet("all.parquet")
    np.testing.assert_allclose(np.exp(found["eta"]), counts(X) * severity("booster")[1](X))
    total = found["component_f_x0"] + found["component_s_x0"]
    np.testing.assert_allclose(total, found["attribution_x0"])
    assert "takes NAME=MODEL" in run("compare q1/policies.parquet --product f")[2]
    assert "give only one" in run(f"compare model.txt q1/policies.parquet {parts}")[2]
