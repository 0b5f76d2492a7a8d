"""Dependence as a cause of disagreement, and the review's note on it."""

import numpy as np
import pandas as pd
import pytest

import brute
import xaikit as xk
from xaikit_explainers import ConditionalShapley

RHO = 0.8
NORMAL = brute.normal_frame(3000, 3).set_axis(["read", "proxy", "other"], axis=1)
DATA = NORMAL.assign(proxy=RHO * NORMAL["read"] + (1 - RHO**2) ** 0.5 * NORMAL["proxy"])
ROWS = DATA.head(30)
# Half of what the proxy tells about the feature that the model reads is credited to the proxy.
TRUTH = ROWS.assign(read=ROWS["read"] - RHO * ROWS["proxy"] / 2, proxy=RHO * ROWS["proxy"] / 2)


def model(X):
    return X["read"] + X["other"]


@pytest.fixture(scope="module")
def study():
    methods = [
        "pdp",
        xk.Imported(TRUTH, "truth", value_function="conditional"),
        xk.Imported(-TRUTH, "reversed", additive=False, value_function="conditional"),
        ConditionalShapley("copula", order=[["proxy"], ["read"]], budget=300, name="asymmetric"),
    ]
    return xk.compare(xk.Problem(model, DATA), methods, ROWS, budget=4000)


def test_the_gap_to_conditional_values_is_due_to_dependence(study):
    gap = study.disagreement("pdp", "truth")
    assert gap.causes["share"].sum() == pytest.approx(1)
    np.testing.assert_allclose(sum(gap.steps.values()), gap.gap, atol=1e-12)
    assert gap.causes.loc["dependence", "share"] == pytest.approx(1, abs=0.1)
    assert gap.flows["share"].sum() == pytest.approx(gap.causes.loc["dependence", "share"])
    assert gap.flows.loc[("read", "proxy"), "share"] > 0.9
    assert "from read to proxy" in gap.sentence
    assert study.disagreement("truth", "reversed").flows.empty


def test_conditional_values_are_scored_against_a_conditional_reference(study, tmp_path):
    scores = xk.load(study.save(tmp_path / "study.xaikit")).faithfulness
    assert scores.loc["truth", "distance"] < 0.08
    assert scores.loc["truth", "kernel"] < 0.2
    assert study.suspects == {"reversed": "its signs seem to be reversed"}
    assert np.isnan(scores.loc["asymmetric", "distance"])
    with pytest.raises(xk.InputError, match="no reference for asymmetric conditional values"):
        study.disagreement("pdp", "asymmetric")


def test_the_proxy_effect_meets_its_closed_form(study, tmp_path):
    table = study.checks["dependence"].tables["features"]
    assert table.loc["proxy", "proxy_effect"] == pytest.approx(RHO**2 / 2, abs=0.05)
    assert table["proxy_effect"].drop("proxy").max() < 0.01
    assert "proxy for read (" in study.checks["dependence"].findings[0].text
    assert "Conditional values say" in study.to_html(tmp_path / "page").read_text("utf-8")


def test_steep_effects_of_independent_features_are_not_dependence():
    weights = np.random.default_rng(0).exponential(size=len(NORMAL))
    data = NORMAL.assign(level=pd.Categorical(np.arange(len(NORMAL)) % 40))
    problem = xk.Problem(lambda X: np.exp(X["read"]) + X["other"], data, weight=weights)
    assert not xk.compare(problem, "pdp", 5, budget=0).checks["dependence"].findings


def test_conditional_methods_are_not_blamed_for_unrealistic_rows():
    close = DATA.assign(proxy=DATA["read"] + NORMAL["proxy"] / 10, y=model(DATA))
    methods = ["shapley", ConditionalShapley("copula", budget=300), "conditional_permutation"]
    study = xk.compare(xk.Problem(model, close[:1000], target="y"), methods, 20, budget=600)
    shares = study.extrapolation.iloc[0]
    assert shares["shapley"] > 0.1 > 0.02 > shares.drop("shapley").max()
