"""Every model's fast route and black-box route against brute force on its own predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import brute
import xaikit as xk
import zoo
from xaikit.extend import counts_below, float32_thresholds

every_model = pytest.mark.parametrize("name", zoo.BUILDERS)


def awkward_rows(case, seed, count):
    """Draw rows at the midpoints where trees split, a float either side, missing and unseen."""
    rng = np.random.default_rng(seed)
    rows = zoo.TEST[case.features].sample(
        count, replace=count > len(zoo.TEST), random_state=rng, ignore_index=True
    )
    for name in {"annual km", "zero"} & set(rows):
        values = np.unique(zoo.TRAIN[name].dropna())
        places = rng.choice(np.r_[values, (values[1:] + values[:-1]) / 2, [0.0] * 30], count)
        steps = [np.nextafter(places, direction) for direction in (-np.inf, places, np.inf)]
        steps += [np.nextafter(np.float32(places), np.float32(end)) for end in (-np.inf, np.inf)]
        moved = np.choose(rng.integers(len(steps), size=count), steps)
        rows[name] = np.where(rows[name].isna(), np.nan, moved)
    if "region" in rows and case.takes_unseen:
        rows["region"] = rows["region"].cat.add_categories("abroad")
        rows.loc[1::4, "region"] = "abroad"
    return case.prepare(rows)


@every_model
def test_route_and_link_are_as_documented(name):
    case = zoo.case(name)
    problem = case.problem()
    assert problem.engine.route == case.route, problem.engine.route_reason
    assert problem.link.name == case.link
    assert (problem.engine.route_reason is None) == (case.route in ("tree", "additive"))


@every_model
def test_both_routes_give_the_models_own_values(name):
    case = zoo.case(name)
    rows = awkward_rows(case, 0, 300)
    background = awkward_rows(case, 1, 12).assign(w=np.arange(1.0, 13))
    masks = brute.all_masks(len(case.features))
    expected = brute.coalition_values(
        case.eta, rows[:8], background[case.features], background["w"], masks
    )
    close = {"atol": case.tolerance, "rtol": 0}
    for engine in ("auto", "blackbox"):
        found = case.problem(weight="w", background=background, engine=engine).engine
        assert_allclose(found.predict(rows), case.eta(rows), **close)
        assert_allclose(found.coalition_values(rows[:8], masks), expected, **close)
        assert_allclose(found.coalition_values(rows[:8], masks[1:2]), expected[:, 1:2], **close)
        assert_allclose(found.base, expected[0, 0], **close)
        assert_allclose(found.shapley(rows[:8]).values, brute.shapley_of(expected), **close)
        assert_allclose(found.interactions(rows[:8]), brute.interactions_of(expected), **close)


def test_a_large_background_is_used_whole():
    case, background = zoo.case("lightgbm poisson"), zoo.policies(6000, 2)
    rows, masks = zoo.TEST[zoo.FEATURES].head(2), brute.all_masks(5)
    expected = brute.coalition_values(
        case.eta, rows, background[zoo.FEATURES], background["w"], masks
    )
    engine = case.problem(weight="w", background=background).engine
    assert_allclose(engine.coalition_values(rows, masks), expected, atol=1e-12)
    assert_allclose(engine.coalition_values(rows, masks[[3]]), expected[:, [3]], atol=1e-12)


def test_permuted_takes_features_from_the_donors(problem):
    rows, donors = zoo.TEST[zoo.FEATURES], np.arange(200)[::-1]
    moved = {name: zoo.TRAIN[name].take(donors).array for name in ("age", "region")}
    expected = np.log(problem.model.predict(rows.assign(**moved)))
    assert_allclose(problem.engine.permuted(rows, ["age", "region"], donors), expected)


def test_misread_trees_fall_back_to_the_black_box_and_say_why(monkeypatch):
    monkeypatch.setattr(
        "xaikit_adapters.sklearn.trees.float32_thresholds", lambda thresholds: thresholds
    )
    case = zoo.case("tree")
    engine = case.problem().engine
    assert engine.route == "blackbox"
    assert "miss the model's own predictions" in engine.route_reason
    assert_allclose(engine.predict(zoo.TEST), case.eta(zoo.TEST[case.features]))


@given(st.floats(-1e30, 1e30), st.integers(-2, 2))
def test_moved_thresholds_split_doubles_as_float32_would(threshold, steps):
    (moved,) = float32_thresholds(np.array([threshold]))
    value = moved
    for _ in range(abs(steps)):
        value = np.nextafter(value, steps * np.inf)
    assert (value <= moved) == (np.float64(np.float32(value)) <= threshold)


def test_the_black_box_is_called_in_capped_batches_and_once_per_distinct_row():
    sizes = []

    def model(X):
        sizes.append(len(X))
        return X["a"] * X["b"]

    data = pd.DataFrame({"a": np.arange(300_000) % 150_000, "b": 2.0})
    engine = xk.Problem(model, data).engine
    sizes.clear()
    assert_allclose(engine.predict(data), data["a"] * 2)
    assert sum(sizes) == 150_000
    assert max(sizes) <= 2**17


@every_model
def test_each_route_permutes_as_the_model_would(name):
    problem = zoo.case(name).problem()
    background, rows = problem.background, problem.rows(30)
    donors = background.draw(90, np.random.default_rng(0)).reshape(3, -1)
    for features in (problem.features[:1], problem.features[-2:]):
        by_hand = [rows.X.copy() for _ in donors]
        for X, drawn in zip(by_hand, donors, strict=True):
            X[features] = background.X[features].take(drawn).set_axis(X.index)
        expected = [problem.engine.predict(X) for X in by_hand]
        for keep_ties in (True, False):
            found = problem.engine.permuted(rows, features, donors, keep_ties=keep_ties)
            assert_allclose(found, expected, atol=1e-12)


def test_a_wide_ensemble_permutes_through_the_few_trees_that_matter():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 40))).add_prefix("x")
    y = X.iloc[:, :39].sum(axis=1) > 0
    model = GradientBoostingClassifier(n_estimators=50, max_depth=2, random_state=0)
    problem = xk.Problem(model.fit(X.assign(x39=0), y), X)
    donors = np.random.default_rng(1).integers(400, size=400)
    for name in X:
        expected = model.decision_function(X.assign(**{name: X[name].to_numpy()[donors]}))
        found = problem.engine.permuted(X, name, donors, keep_ties=False)
        assert_allclose(found, expected, atol=1e-12)
    assert (found == problem.engine.predict(X)).all()  # the last feature is unused


@given(*[st.lists(st.floats(allow_nan=is_value), max_size=40) for is_value in (False, True)])
def test_values_are_placed_among_edges_as_numpy_would(edges, values):
    edges, values = np.sort(edges), np.array(values * 20 + edges)
    expected = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    assert counts_below(edges, values, -1).tolist() == expected.tolist()


def test_a_model_may_write_to_the_array_that_it_makes():
    def model(X):
        values = X.to_numpy()
        values[:, 0] *= 2
        return values.sum(axis=1)

    data = pd.DataFrame({"a": [1.0, 2.0], "b": [10.0, 20.0]})
    assert xk.Problem(model, data).engine.predict(data).tolist() == [12, 24]


@pytest.mark.parametrize(
    ("is_sparse", "rest", "most"),
    [
        (True, [Ridge()], 20_000),
        (True, [XGBRegressor(booster="gblinear", n_estimators=1)], 8388),
        (False, [SelectKBest(f_regression, k=5), DecisionTreeRegressor()], 8388),
    ],
)
def test_batches_are_small_where_labels_become_dense(is_sparse, rest, most):
    data, sizes = pd.DataFrame({"zone": pd.Categorical(np.arange(20_000) % 2000)}), []

    class Counting(OneHotEncoder):
        def transform(self, X):
            sizes.append(len(X))
            return super().transform(X)

    model = make_pipeline(
        make_column_transformer((Counting(sparse_output=is_sparse, dtype="f4"), ["zone"])), *rest
    )
    problem = xk.Problem(model.fit(data[:2000], np.arange(2000.0)), data)
    problem.engine.predict(data)
    assert problem.engine.route != "blackbox"
    assert max(sizes) == most
