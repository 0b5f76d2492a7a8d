"""What a black box is asked for, what becomes of one that fails part-way, and the limits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import xaikit as xk
import zoo
from brute import normal_frame
from xaikit.comparison import compare as running
from xaikit.engine.trees import forest
from xaikit_explainers import EBM, MID, KernelSHAP


class Counted:
    """A model with interactions that counts its rows, and can go wrong after so many."""

    def __init__(self, fault=None):
        self.rows, self.fault, self.fails_after = 0, fault, np.inf

    def __call__(self, X):
        self.rows += len(X)
        values = np.tanh(X.to_numpy().cumsum(axis=1)).sum(axis=1)
        return self.fault(values) if self.rows > self.fails_after else values


def test_default_budgets_keep_within_the_stated_rows_and_show_the_cost(capsys, monkeypatch):
    methods = [
        "kernel_shap",
        "shapley",
        "pdp",
        "permutation",
        "lime",
        "ale",
        MID(None, 3, smoothing=0.1),
    ]
    errors, data = {}, normal_frame(3000, 6)
    for most in (400_000, 1_600_000):
        model = Counted()
        problem = xk.Problem(model, data)
        problem.engine.predict(problem.data)
        model.rows = 0
        study = xk.compare(problem, methods, 20, max_model_rows=most)
        assert not study.failures
        assert most / 3 < model.rows <= most
        assert study["kernel_shap"].settings["budget"] == most * 9 // 10 // 7 // 20
        errors[most] = study["kernel_shap"].attributions.stderr.mean(axis=None)
    assert errors[400_000] > 1.5 * errors[1_600_000]
    assert capsys.readouterr().err == ""

    for threshold in ("_NOTABLE_SECONDS", "_LONG_SECONDS"):
        monkeypatch.setattr(running, threshold, 0)
    study = xk.compare(problem, [KernelSHAP(500), "pdp"], 20, budget=0, max_model_rows=20_000)
    assert study["kernel_shap"].settings["budget"] == 500
    # The 10,000 of the given budget, 9,000 for pdp, and 2,000 for the checks.
    assert "asked for up to 21,000" in capsys.readouterr().err.splitlines()[0]


def test_methods_and_their_scoring_pay_once_for_a_coalition():
    def asked(methods, **options):
        model = Counted()
        xk.compare(
            xk.Problem(model, normal_frame(40, 5)), methods, normal_frame(60, 5)[40:], **options
        )
        return model.rows

    alone = asked(["kernel_shap"], budget=0)
    assert alone > 20 * 30 * 40
    assert asked(["kernel_shap", KernelSHAP(name="again"), "break_down"]) < 1.4 * alone


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda values: 1 / 0, "The model failed on a DataFrame"),
        (lambda values: values * np.nan, "missing or infinite"),
        (lambda values: values[1:], "one prediction per row"),
    ],
)
def test_a_model_that_goes_wrong_part_way_spoils_nothing_that_was_done(tmp_path, fault, message):
    model, data = Counted(fault), normal_frame(200, 3)
    problem = xk.Problem(model, data)
    sound = xk.explain(problem, "pdp", 5)
    model.fails_after = model.rows + sound.cost.model_rows + 100  # just enough for pdp again
    study = xk.compare(problem, ["pdp", "lime", MID(None)], 5, max_model_rows=1_000_000)
    assert (list(study), list(study.failures)[:2]) == (["pdp", "mid"], ["lime", "(scoring)"])
    assert "(dependence)" in study.failures
    assert message in study.failures["lime"]
    assert study["pdp"].attributions.values.equals(sound.attributions.values)

    sums = xk.Problem(lambda X: X.sum(axis=1), data)
    earlier = xk.write_attributions(sums, "pdp", data[:3], tmp_path / "out").read_bytes()
    model.fails_after = model.rows + 150_000
    with pytest.raises(xk.ModelError, match=message):
        xk.write_attributions(problem, "shapley", data, tmp_path / "out")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_input_past_a_limit_is_refused_before_the_model_is_called(monkeypatch):
    model = Counted()
    with pytest.raises(xk.InputError, match="1,001 features, over the limit of 1,000"):
        xk.Problem(model, normal_frame(2, 1001))
    with pytest.raises(xk.InputError, match="'id' has over 50,000 levels"):
        xk.Problem(model, pd.DataFrame({"id": np.arange(50_001).astype(str)}), features="id")
    assert model.rows == 0
    monkeypatch.setattr(forest, "MOST_NODES", 10)
    assert "over the limit of 10" in zoo.case("lightgbm poisson").problem().engine.route_reason


def test_memory_does_not_grow_with_the_square_of_the_levels():
    codes = np.arange(12_000) % 6000
    data = pd.DataFrame({"zone": pd.Categorical(codes)})
    problem = xk.Problem(lambda X: np.sin(X["zone"].astype(float)), data)
    method = EBM(rounds=3)
    xk.explain(xk.Problem(problem.model, data.head(50).astype(int)), method, 1)  # imports
    tracemalloc.start()
    try:
        effect = xk.explain(problem, method, 1).effects["zone"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000**2  # an eighth of one dense table
    if not zoo.is_older("interpret-core", "0.6.10"):  # which fits only a few groups in a round
        assert np.corrcoef(effect["effect"], np.sin(np.arange(6000)))[0, 1] > 0.5


def test_rows_share_calls_of_the_model_and_keep_their_own_values():
    sizes, data = [], normal_frame(5000, 12)

    def model(X):
        sizes.append(len(X))
        return np.maximum(X.to_numpy().cumsum(axis=1), 0).cumsum(axis=1)[:, -1]

    problem = xk.Problem(model, data)
    alone = [problem.engine.shapley(data[at : at + 1], budget=1000) for at in range(20)]
    sizes.clear()
    together = problem.engine.shapley(data[:20], budget=1000)
    assert len(sizes) < 10
    assert_array_equal(together.values, np.vstack([one.values for one in alone]))
    assert_array_equal(together.stderr, np.vstack([one.stderr for one in alone]))


@pytest.mark.parametrize("rows", [100, 1500])
def test_an_estimate_ends_though_no_feature_moves_the_prediction(rows):
    problem = xk.Problem(lambda X: 1.0 * (X["x0"] > 9), normal_frame(rows, 15))
    assert not xk.explain(problem, "shapley", 2).attributions.values.any(axis=None)
