"""Tariffs, against planted tables and the rules that they promise to keep."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import xaikit as xk
from xaikit.extend import round_cuts
from xaikit_explainers import Shapley, Tariff


def policies(count=4000, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 80, count),
        "value": np.where(rng.random(count) < 0.1, np.nan, rng.uniform(1000, 40_000, count)),
        "region": pd.Categorical(rng.choice(list("abcdef"), count)),
        "cover": pd.Categorical.from_codes(
            rng.integers(3, size=count), ["low", "mid", "top"], True
        ),
        "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=count), "D"),
    }
    return pd.DataFrame(columns).assign(exposure=rng.uniform(0.1, 1, count))


DATA = policies()


def planted(X):
    by_value = np.where(X["value"].isna(), 1.25, np.where(X["value"] >= 25_000, 1.4, 1))
    young, is_city = X["age"] < 25, X["region"].isin(["b", "e"])
    return 200 * by_value * 1.8**young * 0.7**is_city * 1.5 ** (young & is_city)


def wavy(X):
    value, cover = X["value"].fillna(5000) / 10_000, X["cover"].cat.codes
    swing = np.sin(X["age"] / 6) * np.where(X["region"] == "a", -1, 0.5) + np.cos(2 * value)
    return np.exp(swing / 2 + X["age"] / 50 * (2 - value) - cover * np.sin(value + 1) / 3)


def fit(model, method, link="log", data=DATA, **more):
    return xk.explain(xk.Problem(model, data, weight="exposure", link=link, **more), method, 2)


def test_a_planted_table_is_found_with_its_round_cuts_and_merged_levels():
    result = fit(planted, Tariff())
    assert result.settings["parameters"] == 5
    bands = result.tables["bands"].set_index(["term", "band"])["factor"]
    assert bands["(base)", ""] == pytest.approx(200, rel=1e-3)  # it offsets rounded factors
    assert bands["value"].to_dict() == {"under 25,000": 1, "25,000 or more": 1.4, "missing": 1.25}
    fresh = policies(500, seed=1)
    np.testing.assert_allclose(np.exp(result.surrogate.predict(fresh)), planted(fresh), rtol=2e-3)


def test_bands_are_large_rounded_based_at_one_and_rebalanced():
    data = DATA.assign(offset=np.log(DATA["age"] / 40))
    model = xk.Function(wavy, link="log", includes_offset=False)
    result = fit(
        model,
        Tariff(20, min_exposure=0.08, max_pairs=2),
        data=data[:3000],
        test=data[3000:],
        offset="offset",
    )
    train, surrogate = data[:3000], result.surrogate
    exposure = train["exposure"] * train["age"] / 40
    assert exposure @ np.exp(surrogate.predict(train)) == pytest.approx(exposure @ wavy(train))
    assert sum(len(term.axes) == 2 for term in surrogate.components) == 2
    for label, effects in surrogate.terms(train).items():
        np.testing.assert_allclose(np.exp(effects), np.exp(effects).round(3))
        shares = exposure.groupby(effects).sum() / exposure.sum()
        assert ":" in label or (shares.min() >= 0.08 and shares.idxmax() == 0)
    frontier = result.tables["frontier"].set_index("parameters")
    assert frontier.index[frontier["chosen"]].tolist() == [20]
    assert frontier.loc[20, "r2"] == pytest.approx(result.fidelity.loc["test", "r2"])
    assert frontier.loc[20, "cells"] == len(result.tables["bands"]) - 1


def test_attributions_are_the_tariffs_own_shapley_values():
    data = DATA[:1000]
    result = fit(wavy, Tariff(15), data=data)
    own = xk.Problem(result.surrogate.predict, data, weight="exposure", features=list(data)[:5])
    exact = xk.explain(own, Shapley(40_000), result.context.rows).attributions
    assert any(len(term.axes) == 2 for term in result.surrogate.components)
    np.testing.assert_allclose(result.attributions.values, exact.values, atol=1e-9)


def test_directions_hold_for_every_policy_pairs_included():
    method = Tariff(40, increasing=["age", "cover"], decreasing=["value"])
    surrogate = fit(wavy, method).surrogate
    assert any(len(term.axes) == 2 for term in surrogate.components)
    rows = policies(300, seed=2)
    sweeps = {"age": range(10, 90), "value": range(45_000, 0, -500), "cover": ["low", "mid", "top"]}
    for name, values in sweeps.items():
        moved = pd.concat([rows.assign(**{name: value}) for value in values])
        assert np.diff(surrogate.predict(moved).reshape(len(values), -1), axis=0).min() >= 0


def test_the_users_cuts_are_kept_exactly():
    def model(X):
        return planted(X) * 1.3 ** (X["start"] >= "2024-06-01")

    cuts = {"age": [21, 25, 70.5, 120], "start": ["2024-06-01"]}
    result = fit(model, Tariff(12, cuts=cuts))
    assert result.surrogate["age"].axes[0].breaks.tolist() == cuts["age"]
    assert "2024-06-01 or more" in result.tables["bands"]["band"].tolist()
    np.testing.assert_allclose(np.exp(result.surrogate.predict(DATA)), model(DATA), rtol=2e-3)


def test_on_a_logit_link_it_is_a_scorecard_in_whole_points():
    def chance(X):
        return 1 / (1 + 50 / 2.0 ** (2 * (X["age"] < 30) + (X["cover"] == "top") / 2))

    points = fit(chance, Tariff(), "logit").tables["bands"].set_index("band")["points"]
    expected = {"": 600, "under 30": -40, "30 or more": 0, "low, mid": 0, "top": -10}
    assert points.to_dict() == pytest.approx(expected)


def test_a_constant_model_has_only_a_base_rate():
    result = fit(lambda X: 0 * X["age"] + 3.3, Tariff())
    assert result.tables["bands"]["factor"].tolist() == pytest.approx([3.3])


def test_the_review_shows_the_frontier_and_the_bands_after_saving(tmp_path):
    problem = xk.Problem(planted, DATA, weight="exposure", link="log")
    study = xk.load(xk.compare(problem, "tariff", 5, budget=0).save(tmp_path / "study"))
    assert "5 parameters, the knee" in study.checks["tariff"].findings[0].text
    assert "25,000 or more" in study.to_html(tmp_path / "page").read_text("utf-8")
    assert study["tariff"].plot.frontier().get_xlabel() == "Parameters"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": ["region"]}, "have no order"),
        ({"increasing": ["age"], "decreasing": "age"}, "both increasing and decreasing"),
        ({"cuts": {"Age": [30]}}, "no feature called 'Age'"),
        ({"cuts": {"region": [1]}}, "is categorical"),
        ({"cuts": {"age": ["old"]}}, "The cuts of 'age'"),
        ({"cuts": {"age": [30, 40]}, "max_parameters": 1}, "alone need 2 parameters"),
        ({"min_exposure": 500}, "share of the exposure"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(xk.InputError, match=message):
        fit(planted, Tariff(**options), data=DATA[:200])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_round_cut_separates_its_two_ends(ends):
    assert ends[0] < round_cuts(np.array(ends), np.dtype(float)).item() <= ends[1]
