"""What each library gets wrong or leaves unsaid: columns, labels, offsets and files."""

import catboost
import glum
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from interpret import glassbox
from numpy.testing import assert_allclose

import xaikit as xk
import zoo
from xaikit.engine.adapters import load_model
from zoo import NUMBERS, TEST, TRAIN


def test_a_category_that_the_model_moves_to_the_front_steals_no_credit():
    X = TRAIN[["zero", "age", "region"]]
    model = zoo.histogram_booster(max_iter=60).fit(X, 5 * (X["zero"] > 0))
    study = xk.compare(xk.Problem(model, X), ["shapley", "pdp", "tree_contributions"])
    assert_allclose(study.importances.loc["zero"], 1, atol=1e-6)
    curve = study["pdp"].effects["zero"]["prediction"]
    assert_allclose([curve.min(), curve.max()], [0, 5], atol=0.01)


@pytest.mark.parametrize("name", zoo.BUILDERS)
def test_column_order_does_not_matter(name):
    case = zoo.case(name)
    reverse = case.features[::-1] if name != "pygam" else case.features  # it knows no names
    engine = xk.Problem(case.model, case.prepare(TRAIN), features=reverse, **case.options).engine
    rows = case.prepare(TEST[case.features])
    assert_allclose(engine.predict(rows.iloc[:, ::-1]), case.eta(rows), atol=case.tolerance)


@pytest.mark.skipif(not zoo.XGBOOST_KEEPS_LABELS, reason="XGBoost stores labels from version 3.1")
@pytest.mark.parametrize("engine", ["auto", "blackbox"])
@pytest.mark.parametrize(
    "labels", [["b", "d", "a"], ["Öl", "年齢です", "Île"], [30, 10, 20]], ids=str
)
def test_xgboost_labels_do_not_drift(labels, engine):
    X = pd.DataFrame({"g": pd.Categorical([*labels, None] * 30, labels)})
    model = xgboost.XGBRegressor(enable_categorical=True).fit(X, [10, 20, 30, 40] * 30)
    unseen = 15 if 10 in labels else "c"
    for data, expected in [
        (labels[::-1], [30, 20, 10]),
        (labels[1:], [20, 30]),
        ([*labels, unseen, None], [10, 20, 30, 40, 40]),
    ]:
        rows = pd.DataFrame({"g": pd.Categorical(data)})
        assert_allclose(xk.Problem(model, rows, engine=engine).engine.predict(rows), expected, 1e-3)


def _xgboost(X, y, offset, **parameters):
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=5, **parameters)
    model.fit(X, y, base_margin=offset)
    return model, lambda: model.get_booster().predict(xgboost.DMatrix(X, base_margin=offset))


def _catboost(X, y, offset):
    pool = catboost.Pool(X, y, baseline=offset)
    model = zoo.cat(loss_function="Poisson")().fit(pool)
    return model, lambda: np.exp(model.predict(pool, prediction_type="RawFormulaVal"))


def _ebm(X, y, offset):
    model = glassbox.ExplainableBoostingRegressor(
        objective="poisson_deviance", outer_bags=1, max_rounds=20, n_jobs=1
    ).fit(X, y, init_score=offset)
    return model, lambda: model.predict(X, init_score=offset)


def _statsmodels(X, y, offset):
    model = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=np.exp(offset)).fit()
    return model, model.predict


def _glum(X, y, offset):
    model = glum.GeneralizedLinearRegressor(family="poisson").fit(X, y, offset=offset)
    return model, lambda: model.predict(X, offset=offset)


def _dart(X, y, offset):
    return _xgboost(X, y, offset, booster="dart", rate_drop=0.5)


@pytest.mark.parametrize("fit", [_xgboost, _dart, _catboost, _ebm, _statsmodels, _glum])
def test_an_offset_gives_the_counts_that_the_model_was_trained_to_give(fit):
    data = TRAIN.assign(log_w=np.log(TRAIN["w"] * 20))
    model, expected = fit(data[["age", "zero"]], data["count"], data["log_w"].to_numpy())
    problem = xk.Problem(model, data, target="count", offset="log_w")
    assert problem.engine.route != "blackbox"
    assert (problem.link.name, problem.loss.name) == ("log", "poisson")
    assert_allclose(problem.engine.response(problem.data), expected(), rtol=zoo.FLOAT32)
    assert_allclose(problem.engine.predict(data), np.log(expected()) - data["log_w"], atol=1e-5)


def test_a_recorded_offset_may_not_be_left_out_of_the_losses():
    with pytest.raises(xk.InputError, match="fitted with an offset or an exposure"):
        zoo.case("statsmodels formula").problem(target="count", weight="w")


def test_a_formulas_text_target_keeps_its_classes():
    model = sm.GLM.from_formula("lapsed ~ age", TRAIN, family=sm.families.Binomial()).fit()
    problem = xk.Problem(model, TRAIN, target="lapsed", output="yes")
    assert_allclose(problem.engine.response(problem.data), 1 - model.predict())
    assert problem.data.target.mean() == pytest.approx((1 - model.predict()).mean())


def test_another_statsmodels_model_is_a_black_box():
    model = sm.MNLogit(TRAIN["band"], sm.add_constant(TRAIN[["age"]])).fit(disp=0)
    problem = xk.Problem(model, TRAIN, output="low")
    assert_allclose(problem.engine.predict(TRAIN), model.predict()[:, 1])


@pytest.mark.parametrize("labels", [[True, False], [7, 3], [0.5, 2.0]], ids=str)
def test_an_ebms_labels_keep_their_type(labels):
    X = pd.DataFrame({"g": labels * 50})
    model = glassbox.ExplainableBoostingRegressor(
        feature_types=["nominal"], outer_bags=1, max_rounds=50, n_jobs=1
    ).fit(X, [0, 1] * 50)
    engine = xk.Problem(model, X).engine
    assert engine.route == "additive"
    assert_allclose(engine.predict(X), model.predict(X))


def test_an_ebms_steps_are_closed_on_the_left():
    case = zoo.case("ebm poisson")
    cuts = case.model.bins_[3][0]
    rows = TEST[zoo.FEATURES][: 2 * len(cuts)].assign(zero=np.r_[cuts, np.nextafter(cuts, -9)])
    assert_allclose(case.problem().engine.predict(rows), case.eta(rows), atol=1e-12)


def test_terms_add_up_and_a_gam_goes_straight_beyond_its_knots():
    case = zoo.case("pygam")
    rows = zoo.filled(TEST[NUMBERS]).assign(age=np.linspace(-20, 140, 200))
    terms = case.problem().engine.terms
    values = terms.values(rows)
    assert ("age", "annual km") in values
    assert_allclose(terms.intercept + values.sum(axis=1), case.eta(rows), atol=1e-9)
    assert_allclose(terms.surrogate.predict(rows), case.eta(rows), atol=1e-9)


@pytest.mark.parametrize("name", ["gradient boosting", "ridge"])
def test_a_fast_route_refuses_the_missing_values_that_the_model_would(name):
    with pytest.raises(xk.ModelError, match="does not take missing values, as at age=nan"):
        zoo.case(name).problem().engine.predict(TEST.assign(age=np.nan))


def test_a_library_that_changed_its_insides_costs_only_speed(monkeypatch):
    case = zoo.case("xgboost binary")
    monkeypatch.setattr("xaikit_adapters.xgboost.export.Export.trees", lambda _: {}["base_score"])
    engine = case.problem().engine
    assert (
        engine.route_reason == "reading the model's trees or terms failed (KeyError: 'base_score')"
    )
    assert_allclose(engine.predict(TEST), case.eta(TEST[zoo.FEATURES]), atol=zoo.FLOAT32)


@pytest.mark.parametrize(
    ("name", "file"),
    [("xgboost poisson", "m.json"), ("xgboost poisson", "m.ubj"), ("catboost binary", "m.cbm")],
)
def test_native_files_load_and_damaged_ones_are_refused(name, file, tmp_path):
    case, path = zoo.case(name), tmp_path / file
    getattr(case.model, "get_booster", lambda: case.model)().save_model(path)
    rows = case.prepare(TEST[case.features])
    engine = xk.Problem(load_model(path), rows).engine
    assert engine.route == "tree"
    assert_allclose(engine.predict(rows), case.eta(rows), atol=case.tolerance)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(xk.InputError, match="is damaged"):
        load_model(path)


def test_a_list_of_unlike_classifiers_is_refused():
    members = [zoo.case(name).model for name in ("multiclass forest", "forest in a pipeline")]
    with pytest.raises(xk.InputError, match="do not predict the same classes"):
        xk.Problem(members, TRAIN)


@pytest.mark.parametrize("name", ["pdp", "permutation"])
def test_the_response_scale_uses_the_compiled_trees_and_equals_the_black_box(name, monkeypatch):
    case = zoo.case("lightgbm on the response scale")
    fast, slow = (case.problem(target="count", weight="w", engine=e) for e in ("auto", "blackbox"))
    expected = xk.explain(slow, name, 30).importances.values
    monkeypatch.setattr(case.model, "predict", None)
    assert_allclose(xk.explain(fast, name, 30).importances.values, expected, atol=1e-12)


def test_a_probability_model_without_classes_has_the_classes_0_and_1():
    data = TRAIN.assign(lapsed=(TRAIN["lapsed"] == "yes") * 1)
    model = glum.GeneralizedLinearRegressor(family="binomial").fit(data[["age"]], data["lapsed"])
    problem = xk.Problem(model, data, target="lapsed", output=0)
    assert_allclose(problem.engine.response(problem.data), 1 - model.predict(data[["age"]]))
    assert_allclose(problem.data.target, 1 - data["lapsed"])


def test_a_list_takes_its_offset_on_its_members_link():
    data = TRAIN.assign(log_w=np.log(TRAIN["w"] * 20))
    fits = [
        f(data[["age", "zero"]], data["count"], data["log_w"].to_numpy()) for f in (_xgboost, _glum)
    ]
    problem = xk.Problem([model for model, _ in fits], data, offset="log_w")
    expected = np.mean([predict() for _, predict in fits], axis=0)
    assert_allclose(problem.engine.response(problem.data), expected, rtol=zoo.FLOAT32)


@pytest.mark.parametrize(
    ("formula", "roles", "message"),
    [
        ("np.log(w) ~ age", {"target": "w"}, r"predicts np.log\(w\), not 'w'"),
        ("w ~ I(age - age.mean())", {}, "changes, by .*, with the rows beside it"),
        (
            "w ~ region",
            {"test": TEST.dropna().assign(region="abroad")},
            "level 'abroad' of 'region'",
        ),
        ("w ~ age", {"output": "yes"}, "has no classes"),
    ],
)
def test_a_formula_that_would_be_misread_is_refused(formula, roles, message):
    with pytest.raises(xk.InputError, match=message):
        xk.Problem(sm.OLS.from_formula(formula, TRAIN.dropna()).fit(), TRAIN.dropna(), **roles)


def test_statsmodels_keeps_its_quantile_and_works_without_its_data():
    X = sm.add_constant(TRAIN[["age"]])
    assert xk.Problem(sm.QuantReg(TRAIN["w"], X).fit(q=0.9), TRAIN).loss.name == "quantile:0.9"
    model = sm.GLM(TRAIN["amount"], X).fit()
    expected = model.predict()
    model.remove_data()
    assert_allclose(xk.Problem(model, TRAIN[["age"]]).engine.predict(TRAIN), expected)


def test_lightgbms_labels_stay_with_the_column_that_it_binned():
    X = pd.DataFrame({"a": TRAIN["age"] % 4, "b": TRAIN["start"] % 4})
    trained = X.astype({"a": "category"})
    model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(trained, X["a"] * X["b"])
    swapped = X.assign(b=pd.Categorical(X["b"], [3, 2, 1, 0]))
    assert_allclose(xk.Problem(model, swapped).engine.predict(swapped), model.predict(trained))
