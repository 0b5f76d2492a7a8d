"""What a problem makes of its inputs: containers, dtypes, names, weights, offsets and classes."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn import linear_model

import xaikit as xk
import zoo
from zoo import FEATURES, TEST, TRAIN


def shapley(problem, rows=TEST[:8]):
    return xk.explain(problem, "kernel_shap", rows).attributions.values


SAME_DATA = {
    "reversed columns": lambda frame: frame.iloc[:, ::-1],
    "text for a category": lambda frame: frame.astype({"region": "str"}),
    "objects": lambda frame: frame.astype(object),
    "other category order": lambda frame: frame.assign(
        region=frame["region"].cat.reorder_categories(["north", "east", "Île", "west"])
    ),
    "nullable": lambda frame: frame.convert_dtypes(),
    "Arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "repeated index": lambda frame: frame.set_axis(["same"] * len(frame)),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("engine", ["auto", "blackbox"])
@pytest.mark.parametrize("form", SAME_DATA)
def test_the_form_of_the_data_changes_nothing(problem, form, engine):
    change = SAME_DATA[form]
    other = xk.Problem(problem.model, change(TRAIN), weight="w", engine=engine)
    assert_allclose(shapley(other, change(TEST[:8])), shapley(problem), atol=1e-12)
    assert other.features == FEATURES


def test_a_model_fitted_on_an_array_takes_one():
    X = TRAIN[["age", "zero"]].to_numpy()
    model = linear_model.LinearRegression().fit(X, TRAIN["amount"])
    problem = xk.Problem(model, X, target=TRAIN["amount"].to_numpy())
    assert_allclose(shapley(problem, X[:5]), model.coef_ * (X[:5] - X.mean(axis=0)), atol=1e-12)


def test_lightgbm_is_given_codes_for_integer_labels():
    X = pd.DataFrame({"g": pd.Categorical([10, 20, 30] * 40)})
    model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1, min_child_samples=2).fit(
        X, X["g"].astype(int)
    )
    engine = xk.Problem(model, X.astype(int)).engine
    assert_allclose(engine.predict(pd.DataFrame({"g": [30, 20]})), [30, 20], atol=1e-3)


def test_a_function_gets_the_datas_own_dtypes():
    data = pd.DataFrame(
        {
            "flag": [True, False, True],
            "text": ["a", None, "b"],
            "day": pd.to_datetime(["2024-01-01", "2024-03-01", None]),
            "small": np.array([1, 2, 3], np.int8),
            7: np.array([0.1, 0.2, 0.3], np.float32),
        }
    )

    def model(X):
        assert X.dtypes.equals(data.dtypes)
        return X["flag"] + X["text"].isna() + X["day"].dt.month.fillna(0) + X["small"] * X[7]

    study = xk.compare(xk.Problem(model, data))
    assert not study.failures
    assert_allclose(study["kernel_shap"].attributions.values["day"], [-1 / 3, 5 / 3, -4 / 3])


@pytest.mark.parametrize("name", ["kernel_shap", "pdp"])
def test_integer_weights_are_repeated_rows_whatever_their_scale(problem, name):
    counts = np.arange(len(TRAIN)) % 3
    repeated = xk.Problem(problem.model, TRAIN.loc[TRAIN.index.repeat(counts)])
    weighted = xk.Problem(problem.model, TRAIN.assign(w=counts * 1e-9), weight="w")
    one, other = (xk.explain(p, name, TEST[FEATURES]).attributions for p in (repeated, weighted))
    assert_allclose(one.values, other.values, atol=1e-12)
    assert one.base == pytest.approx(other.base)


def test_on_the_log_scale_a_glms_values_are_slope_times_distance():
    problem = xk.Problem(
        lambda X: np.exp(0.03 * X["age"] - X["zero"]), TRAIN[["age", "zero"]], link="log"
    )
    expected = (TEST[:8][["age", "zero"]] - TRAIN[["age", "zero"]].mean()) * [0.03, -1]
    assert_allclose(shapley(problem), expected, atol=1e-12)
    assert (problem.loss.name, problem.loss.assumed) == ("poisson", True)


@pytest.mark.parametrize("kind", ["function with", "function without", "predictions"])
def test_doubling_exposure_doubles_the_count_and_leaves_effects_alone(kind):
    model = {
        "function with": xk.Function(
            lambda X: np.exp(X["zero"] + X["log_w"]), link="log", includes_offset=True
        ),
        "function without": xk.Function(
            lambda X: np.exp(X["zero"]), link="log", includes_offset=False
        ),
        "predictions": xk.Predictions("expected", link="log", includes_offset=True),
    }[kind]
    for exposure in (TRAIN["w"], 2 * TRAIN["w"]):
        data = TRAIN.assign(log_w=np.log(exposure), expected=np.exp(TRAIN["zero"]) * exposure)
        problem = xk.Problem(model, data, features=["zero"], offset="log_w")
        assert_allclose(problem.engine.predict(problem.data), TRAIN["zero"], atol=1e-12)
        assert_allclose(problem.engine.response(problem.data), data["expected"])


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("label", ["c", "a", "b"])
def test_classes_are_chosen_by_label_not_by_order(label, count):
    data = pd.DataFrame(np.eye(3) / 2 + 1 / 6, columns=["c", "a", "b"])
    model = xk.Function(lambda X: X.to_numpy(), classes=["c", "a", "b"])
    values = shapley(xk.Problem(model, data, output=label), data[:count])
    assert_allclose(values[label], data[label][:count] - 1 / 3, atol=1e-12)
    assert_allclose(values.drop(columns=label), 0, atol=1e-12)


def test_saturated_probabilities_keep_their_log_odds():
    model = linear_model.LogisticRegression().fit(TRAIN[["zero"]], TRAIN["lapsed"])
    far = pd.DataFrame({"zero": [1e4]})
    assert_allclose(xk.Problem(model, TRAIN).engine.predict(far), model.decision_function(far))


def test_predictions_allow_surrogates_only():
    study = xk.compare(xk.Problem(xk.Predictions("amount"), TRAIN, features=FEATURES))
    assert set(study) == {"mid", "ebm"}
    assert "cannot be called" in study.skipped["kernel_shap"]


def test_nothing_of_the_users_is_changed():
    model, data = zoo.case("forest in a pipeline").model, TRAIN.copy()
    before = pickle.dumps((model, np.random.get_state()))  # noqa: NPY002
    xk.compare(xk.Problem(model, data, target="lapsed", weight="w"), rows=5)
    assert pickle.dumps((model, np.random.get_state())) == before  # noqa: NPY002
    assert_frame_equal(data, TRAIN)


def test_a_model_that_writes_to_its_input_spoils_nothing():
    def careless(X):
        X["zero"] *= 2
        return X["zero"]

    data = TRAIN[["zero"]].copy()
    assert_allclose(shapley(xk.Problem(careless, data)), 2 * (TEST[:8][["zero"]] - data.mean()))
    assert_frame_equal(data, TRAIN[["zero"]])
