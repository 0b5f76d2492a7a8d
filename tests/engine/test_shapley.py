"""Exact values where the models are hard, and the black-box estimate. See also test_routes."""

import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn import ensemble, tree

import brute
import xaikit as xk
import zoo
from brute import normal_frame, rugged
from xaikit_explainers import Shapley


def values_of(problem, rows, **settings):
    return xk.explain(problem, Shapley(**settings), rows).attributions


@given(seed=st.integers(0, 2**32), donors=st.sampled_from([1, 7, 60]))
def test_deep_trees_equal_brute_force(seed, donors):
    data = normal_frame(400, 9, seed)
    data["w"], data["noise"] = np.random.default_rng(seed).random((2, 400))
    X = data.iloc[:, :9]
    model = ensemble.ExtraTreesRegressor(2, max_features=1, random_state=0).fit(X, data["noise"])
    engine = xk.Problem(model, data[:donors], weight="w").engine
    masks = brute.all_masks(9)
    table = brute.coalition_values(model.predict, X[-2:], X[:donors], data["w"][:donors], masks)
    assert_allclose(engine.shapley(X[-2:]).values, brute.shapley_of(table), atol=1e-12)
    assert_allclose(engine.interactions(X[-2:]), brute.interactions_of(table), atol=1e-12)


def test_a_chain_of_depth_100_has_its_closed_form():
    # The tree predicts 1 only if all 100 features are 1.
    X = pd.DataFrame(np.vstack([1 - np.eye(100), np.ones(100)])).add_prefix("x")
    model = tree.DecisionTreeRegressor().fit(X, X.min(axis=1))
    assert model.get_depth() == 100
    background = pd.DataFrame(np.triu(np.ones((100, 100)), 1)[[99, 39]], columns=X.columns)
    part = values_of(xk.Problem(model, background), X[-1:], interactions=True)
    assert_allclose(part.values.iloc[0], (1 / 100 + (np.arange(100) < 40) / 40) / 2, atol=1e-15)
    assert part.pairs["x0", "x1"].item() == pytest.approx((1 / 99 + 1 / 39) / 2)
    assert part.pairs["x0", "x99"].item() == pytest.approx(1 / 99 / 2)


@pytest.mark.parametrize("name", ["lightgbm poisson", "forest in a pipeline", "ebm poisson"])
def test_many_rows_and_a_large_background_give_what_kernel_shap_gives(name):
    problem = zoo.case(name).problem(zoo.policies(5000, 2), weight="w")
    rows = zoo.policies(3000, 3)
    expected = xk.explain(problem, "kernel_shap", rows[::100]).attributions.values
    assert_allclose(values_of(problem, rows).values[::100], expected, atol=1e-11)


def test_a_wide_forest_equals_shaps_interventional_values():
    X = normal_frame(1500, 40).astype(np.float32).astype(float)
    model = ensemble.RandomForestRegressor(3, max_features=4, random_state=0).fit(X, rugged(X))
    expected = shap.TreeExplainer(model, X[:50]).shap_values(X[-20:])
    assert_allclose(values_of(xk.Problem(model, X[:50]), X[-20:]).values, expected, atol=1e-5)


def test_a_budget_lets_a_deep_forest_be_estimated():
    X = normal_frame(6000, 30)
    model = ensemble.ExtraTreesRegressor(2, max_features=1, random_state=0).fit(X, rugged(X))
    problem = xk.Problem(model, X)
    exact, estimate = (xk.explain(problem, Shapley(budget), X[:2]) for budget in (None, 5000))
    assert (exact.settings["exact"], estimate.settings["exact"]) == (True, False)
    gaps = estimate.attributions.values - exact.attributions.values
    assert (gaps.abs() < 4.5 * estimate.attributions.stderr).all(axis=None)


def test_pair_values_rank_the_interactions():
    problem = xk.Problem(lambda X: X["x0"] * X["x2"] + X["x1"], normal_frame(1, 3) * 0)
    result = xk.explain(problem, Shapley(interactions=True), normal_frame(4, 3))
    rows = result.context.rows
    assert_allclose(result.attributions.pairs["x0", "x2"], rows["x0"] * rows["x2"])
    assert result.interactions.index[0] == ("x0", "x2")
    with pytest.raises(xk.NotApplicable, match="over the budget"):
        xk.explain(xk.Problem(rugged, normal_frame(50, 12)), Shapley(500, interactions=True))


@pytest.mark.parametrize(
    ("donors", "budget", "samples_background"),
    [(1, 300, False), (30, 900, False), (30, 3000, False), (600, 1500, True)],
)
def test_intervals_hold_the_exact_values_over_200_seeds(donors, budget, samples_background):
    background, row = normal_frame(donors, 10), normal_frame(1, 10, seed=1)
    weights = np.exp(background["x0"] / 2)
    exact = brute.shapley(rugged, row, background, weights)[0, :9]
    problem, estimates, held = xk.Problem(rugged, background, weight=weights), [], []
    for seed in range(200):
        engine = problem.with_seed(seed).engine
        found = engine.shapley(row, budget=budget)
        assert found.sampled_background[0] == samples_background
        assert found.values.sum() == pytest.approx(rugged(row)[0] - engine.base)
        assert found.values[0, 9] == 0
        estimates.append(found.values[0, :9])
        held.append(np.abs(found.values[0, :9] - exact) <= 1.96 * found.stderr[0, :9])
    assert 0.9 <= np.mean(held) <= 0.99
    assert (np.abs(np.mean(estimates, 0) - exact) < 4 * np.std(estimates, 0) / 200**0.5).all()


def test_a_linear_black_box_is_exact_on_a_background_beyond_the_budget():
    data, slopes = np.exp(normal_frame(30_000, 12)), np.arange(12)
    part = values_of(xk.Problem(lambda X: X @ slopes, data), data[:3], budget=3000)
    assert_allclose(part.values, slopes * (data[:3] - data.mean()), atol=1e-9)


def test_the_budget_is_kept_and_a_precision_stops_early():
    problem, rows = xk.Problem(rugged, normal_frame(3000, 14)), normal_frame(3, 14, seed=1)
    problem.engine.predict(problem.background)
    full, early = (xk.explain(problem, Shapley(20_000, aim), rows) for aim in (None, 0.2))
    assert 0.5 * 60_000 < full.cost.model_rows <= 60_000
    assert early.cost.model_rows < full.cost.model_rows / 2
    part = early.attributions
    assert (np.linalg.norm(part.stderr, axis=1) < 0.2 * np.linalg.norm(part.values, axis=1)).all()


def test_unused_features_cost_little_and_rarely_used_ones_are_not_lost():
    def model(X):
        return rugged(X) + 50 * (X["x20"] > 2.5) - 50 * (X["x21"] > 2.5)

    background, row = normal_frame(4000, 60), normal_frame(1, 60, seed=1)
    part = values_of(xk.Problem(model, background), row, budget=100_000)
    expected = -50 * (background["x20"] > 2.5).mean()
    assert part.values["x20"].item() == pytest.approx(expected, abs=4 * part.stderr["x20"].item())
    assert part.stderr["x20"].item() < abs(expected) / 2
    assert not part.values.loc[:, "x23"::2].any(axis=None)


def test_a_rows_estimate_does_not_depend_on_the_rows_beside_it():
    problem, rows = xk.Problem(rugged, normal_frame(500, 12)), normal_frame(5, 12, seed=1)
    together, alone = (values_of(problem, part, budget=2000) for part in (rows, rows[3:4]))
    assert_allclose(alone.values, together.values[3:4], atol=1e-13)


@pytest.mark.parametrize("budget", [80, 200, 1000])
def test_small_budgets_work_with_categories_and_missing_values(budget):
    case = zoo.case("lightgbm poisson")
    exact = values_of(case.problem(weight="w"), zoo.TEST[:20]).values
    part = values_of(case.problem(weight="w", engine="blackbox"), zoo.TEST[:20], budget=budget)
    assert np.linalg.norm(part.values - exact) < 2 * np.linalg.norm(part.stderr)
    assert np.linalg.norm(part.values - exact) < 5 / budget**0.5 * np.linalg.norm(exact)
