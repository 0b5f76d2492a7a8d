"""Conditional Shapley values, against closed forms and enumeration."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest

import brute
import xaikit as xk
from xaikit_explainers import ConditionalShapley

SLOPES = np.array([1.0, -2.0, 0.0, 0.5])
CORRELATION = np.array([[1, 0.7, 0.5, 0], [0.7, 1, 0.6, -0.3], [0.5, 0.6, 1, 0], [0, -0.3, 0, 1]])
GAUSSIAN = pd.DataFrame(
    np.random.default_rng(0).multivariate_normal(np.zeros(4), CORRELATION, 6000),
    columns=list("abcd"),
)


def linear(X):
    return X.to_numpy() @ SLOPES


def gaussian_values(rows):
    """E[f | x_S] for every coalition."""
    values = []
    for known in brute.all_masks(4):
        inverse = np.linalg.inv(CORRELATION[np.ix_(known, known)])
        values.append(rows.to_numpy()[:, known] @ inverse @ CORRELATION[known] @ SLOPES)
    return np.transpose(values)


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def test_a_linear_model_of_gaussian_features_meets_the_closed_form():
    rows, problem = GAUSSIAN.head(20), xk.Problem(linear, GAUSSIAN)
    result = xk.explain(problem, "conditional_shapley", rows)
    assert error(result.attributions.values, brute.shapley_of(gaussian_values(rows))) < 0.05
    assert result.provenance.estimator in ("copula", "mixture")
    assert result.tables["msev"].loc["copula", "gain"] > 0
    assert result.provenance.value_function == "conditional"
    values = problem.engine.conditional.coalition_values(
        rows, brute.all_masks(4), draws=4000, estimator="copula"
    )
    assert error(values, gaussian_values(rows)) < 0.05


def test_asymmetric_values_average_over_the_allowed_orders():
    rows, method = GAUSSIAN.head(20), ConditionalShapley("copula", order=[["c"], ["a", "b"]])
    values, wanted = gaussian_values(rows), np.zeros((20, 4))
    allowed = [
        o for o in itertools.permutations(range(4)) if o.index(2) < min(map(o.index, (0, 1)))
    ]
    for order in allowed:
        known = np.cumsum([0, *(2 ** (3 - feature) for feature in order)])
        wanted[:, order] += np.diff(values[:, known]) / len(allowed)
    found = xk.explain(xk.Problem(linear, GAUSSIAN), method, rows).attributions.values
    assert error(found, wanted) < 0.05


@pytest.mark.parametrize("engine", ["auto", "blackbox"])
def test_weighted_categories_with_missing_values_meet_enumeration(engine):
    rng = np.random.default_rng(1)
    first = rng.integers(4, size=6000)
    second = np.where(
        rng.random(6000) < 0.7, np.array([2, -1, 0, 1])[first], rng.integers(-1, 3, 6000)
    )
    third = np.where(rng.random(6000) < 0.6, first % 2, rng.integers(3, size=6000))
    codes = np.c_[first, second, third]
    data = pd.DataFrame(
        {n: pd.Categorical.from_codes(c, list("wxyz")) for n, c in zip("abc", codes.T, strict=True)}
    )
    weights = np.where(first == third, 3.0, 1.0)  # the weights change the dependence
    y = np.sin(3 * first) + (second == -1) * 2 + (third == 1) * first
    options = {"verbose": -1, "min_data_per_group": 1, "cat_smooth": 0, "learning_rate": 0.5}
    model = lightgbm.train(options, lightgbm.Dataset(data, y), 10)
    eta = model.predict(data)
    values = [
        [
            np.average(eta, weights=weights * (codes == row)[:, known].all(axis=1))
            for known in brute.all_masks(3)
        ]
        for row in codes[:30]
    ]
    problem = xk.Problem(model, data, weight=weights, engine=engine)
    found = xk.explain(problem, "conditional_shapley", data.head(30)).attributions.values
    assert error(found, brute.shapley_of(np.array(values))) < 0.05


def test_independent_features_get_the_marginal_values():
    data = brute.normal_frame(500, 4)
    result = xk.explain(xk.Problem(linear, data), "conditional_shapley", data.head(3))
    np.testing.assert_allclose(result.attributions.values, (data.head(3) - data.mean()) * SLOPES)
    assert "The values are the marginal Shapley values." in result.notes


def test_a_group_is_one_player():
    data = GAUSSIAN.head(2000).assign(
        copy=GAUSSIAN["a"] > 0, sign=GAUSSIAN["a"] > 0, odd=GAUSSIAN["d"] > 0
    )
    problem = xk.Problem(
        lambda X: 2.0 * X["sign"],
        data,
        features=["copy", "odd", "sign"],
        groups={"g": ["copy", "odd"]},
    )
    found = xk.explain(problem, "conditional_shapley", data.head(10)).attributions.values
    half = data["sign"].head(10) - data["sign"].mean()
    assert error(found, np.c_[half, half]) < 0.05


def test_standard_errors_cover_the_sampling_and_rows_are_independent():
    def run(rows, seed=0):
        problem = xk.Problem(linear, GAUSSIAN, seed=seed)
        return xk.explain(problem, ConditionalShapley("copula", budget=800), rows).attributions

    runs = [run(GAUSSIAN.head(6), seed) for seed in range(12)]
    spread = np.std([part.values for part in runs], axis=0, ddof=1)
    assert 0.7 < np.mean(spread) / np.mean([part.stderr for part in runs]) < 1.4
    np.testing.assert_allclose(run(GAUSSIAN.iloc[[4]]).values, runs[0].values.iloc[[4]])


def test_bad_settings_are_refused():
    problem = xk.Problem(linear, GAUSSIAN)
    with pytest.raises(xk.InputError, match="no estimator"):
        xk.explain(problem, ConditionalShapley("forest"), 1)
    with pytest.raises(xk.InputError, match="'a' twice"):
        xk.explain(problem, ConditionalShapley(order=[["a"], ["a"]]), 1)
    with pytest.raises(xk.NotApplicable, match="at least 50 background rows"):
        xk.explain(xk.Problem(linear, GAUSSIAN.head(20)), "conditional_shapley", 1)


def test_a_repeated_number_can_identify_a_kind_of_row():
    rng = np.random.default_rng(2)
    kinds, ages = rng.integers(150, size=3000), rng.normal(size=150)
    data = pd.DataFrame({"weight": 900.0 + kinds, "age": ages[kinds] + rng.normal(0, 0.3, 3000)})
    conditional = xk.Problem(lambda X: X["age"], data).engine.conditional
    found = conditional.coalition_values(data.head(50), [[True, False]], estimator="copula")
    assert error(found[:, 0], ages[kinds[:50]]) < 0.15


def test_choosing_the_estimator_counts_towards_the_limit_on_model_rows():
    problem = xk.Problem(linear, GAUSSIAN)
    options = {"budget": 0, "max_model_rows": 150_000}
    costs = [xk.compare(problem, "conditional_shapley", 20, **options).cost for _ in range(2)]
    assert 100_000 < costs[0]["model_rows"].item() == costs[1]["model_rows"].item() <= 135_000
