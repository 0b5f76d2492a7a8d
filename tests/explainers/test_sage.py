"""SAGE against brute force, closed forms and sage-importance."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

import xaikit as xk
from tests import brute
from xaikit_explainers import SAGE


def assert_within_errors(found, wanted, other_stderr=0.0):
    gaps = np.abs(found.values - wanted)
    assert (gaps <= 3.5 * np.hypot(found.stderr, other_stderr) + 1e-12).all(), gaps


@pytest.mark.parametrize("engine", ["auto", "blackbox"])
def test_equals_brute_force_with_weights_an_offset_categories_and_gaps(engine):
    rng = np.random.default_rng(0)
    X = brute.normal_frame(300, 2).assign(kind=pd.Categorical(rng.choice(list("abc"), 300)))
    weights, offset = rng.uniform(0.2, 3, 300), rng.normal(size=300) / 3
    y = rng.poisson(np.exp(X["x0"] * (X["kind"] == "a") + X["x1"] / 2 + offset))
    X.loc[::7, "x1"] = np.nan
    settings = {"objective": "poisson", "verbose": -1, "num_leaves": 6, "min_data_per_group": 5}
    model = lightgbm.train(settings, lightgbm.Dataset(X, y, init_score=offset), 15)
    data = X.assign(y=y, w=weights, o=offset)
    roles = {"target": "y", "weight": "w", "offset": "o", "engine": engine}
    found = xk.explain(xk.Problem(model, data[:40], test=data[240:], **roles), "sage").importances

    def eta(rows):
        return model.predict(rows, raw_score=True)

    values = brute.coalition_values(eta, X[240:], X[:40], weights[:40], brute.all_masks(3))
    values += offset[240:, None]
    credits = brute.shapley_of(2 * (y[240:, None] * values - np.exp(values)))
    shares = weights[240:] / weights[240:].sum()
    np.testing.assert_allclose(found.values, shares @ credits, atol=1e-9)
    np.testing.assert_allclose(found.stderr, (shares**2 @ (credits - shares @ credits) ** 2) ** 0.5)


def test_few_draws_do_not_bias_the_loss():
    # Uncorrected, the noise of 32 draws would add 1/32 to the value of 1.
    X = brute.normal_frame(2000, 2)
    X = (X - X.mean()) / X.std(ddof=0)
    problem = xk.Problem(lambda X: X["x0"], X, target=X["x0"].to_numpy())
    results = [xk.explain(problem.with_seed(seed), "sage", 1) for seed in range(4)]
    assert results[0].settings["draws"] == 32
    values = np.mean([result.importances.values for result in results], axis=0)
    assert values == pytest.approx([1, 0], abs=0.012)


def test_sampled_orders_agree_with_sage_importance():
    sage = pytest.importorskip("sage")
    X = brute.normal_frame(400, 12)
    y = brute.rugged(X) + np.random.default_rng(1).normal(size=400) / 2
    model = lightgbm.train({"verbose": -1, "num_leaves": 8}, lightgbm.Dataset(X, y), 10)
    result = xk.explain(xk.Problem(model, X, target=y, background=X[:16]), "sage", 1)
    assert result.provenance.estimator == "paired orders"
    imputer = sage.MarginalImputer(model.predict, X[:16].to_numpy())
    peer = sage.PermutationEstimator(imputer, "mse", random_state=0)
    theirs = peer(X.to_numpy(), y, detect_convergence=False, n_permutations=2048, bar=False)
    assert_within_errors(result.importances, theirs.values, theirs.std)
    gain = np.mean((y - model.predict(X[:16]).mean()) ** 2 - (y - model.predict(X)) ** 2)
    assert result.importances.values.sum() == pytest.approx(gain)


def test_conditional_shapley_effects_match_the_gaussian_closed_form():
    X = brute.normal_frame(1000, 2)
    X["x1"] = 0.8 * X["x0"] + 0.6 * X["x1"]
    result = xk.explain(xk.Problem(lambda X: X["x0"], X), SAGE("conditional"), 1)
    half = X.corr().iloc[0, 1] ** 2 / 2
    assert result.value_function == "conditional"
    assert result.importances.values.tolist() == pytest.approx([1 - half, half], abs=0.03)
    assert result.importances.values.sum() == pytest.approx(1)


def test_an_unknown_value_function_is_refused():
    with pytest.raises(xk.InputError, match="choose 'marginal' or 'conditional'"):
        SAGE("causal")
