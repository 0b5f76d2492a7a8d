"""The model's own performance, a challenger's, and the findings that planted faults raise."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import xaikit as xk
import zoo
from xaikit.measures.experience import Experience
from xaikit.validation.assessment import assess
from xaikit.validation.performance import Scored
from xaikit_checks.performance import Balance, Calibration
from xaikit_explainers import MID, Permutation

POLICIES = xk.simulate_motor(40_000, seed=1)
TRAIN, TEST = POLICIES[:25_000], POLICIES[25_000:]
FEATURES = ["DriverAge", "BonusMalus", "Power", "Region"]
FAULTS = {"balance", "overfitting", "leakage", "monotonicity", "fidelity"}


def fitted(features=FEATURES, data=TRAIN, rounds=120, **settings):
    settings = {
        "objective": "poisson",
        "num_leaves": 4,
        "min_data_in_leaf": 100,
        "monotone_constraints": [int(name == "BonusMalus") for name in features],
        "verbose": -1,
    } | settings
    rows = lightgbm.Dataset(data[features], data["Frequency"], weight=data["Exposure"])
    return lightgbm.train(settings, rows, rounds)


SOUND = fitted()


def review(model, train=TRAIN, test=TEST, features=FEATURES, **options):
    roles = {"target": "Frequency", "weight": "Exposure"}
    problem = xk.Problem(model, train, test=test, features=features, link="log", **roles, **options)
    methods = ["pdp", MID([("DriverAge", "Power")], 12, 5, smoothing=0.01)]
    return xk.compare(problem, methods, 50, budget=0, criteria=xk.Criteria(increasing="BonusMalus"))


def flagged(study):
    return {finding.check: finding for finding in study.findings if finding.status == "flagged"}


def test_a_sound_model_raises_nothing():
    study = review(SOUND)
    assert not flagged(study)
    assert {f.check for f in study.findings if f.status == "passed"} >= FAULTS - {"balance"}
    assert set(flagged(study.judged_by(xk.Criteria(fidelity=1)))) == {"fidelity"}


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_a_model_out_of_balance(factor):
    found = flagged(review(lambda X: factor * SOUND.predict(X)))
    assert FAULTS & set(found) == {"balance"}
    assert found["balance"].value == pytest.approx(0.2, abs=0.04)
    assert not {"calibration", "segments"} & set(found)


def test_an_overfitted_model():
    model = fitted([*FEATURES, "Mileage"], num_leaves=100, min_data_in_leaf=5, learning_rate=0.2)
    assert "is overfitted" in flagged(review(model, features=None))["overfitting"].text


@pytest.mark.parametrize(
    ("leak", "status"),
    [
        (lambda rows, rng: rows["Claims"] * rng.gamma(2, 500, len(rows)), "flagged"),
        (lambda rows, rng: (rows["Claims"] > 0) & (rng.random(len(rows)) < 0.3), "unclear"),
    ],
    ids=["amount paid", "flag on some claims"],
)
def test_a_leaking_feature(leak, status):
    train, test = (t.assign(Paid=leak(t, np.random.default_rng(0))) for t in (TRAIN, TEST))
    found = finding(review(fitted([*FEATURES, "Paid"], train), train, test, None), "leakage")
    assert (found.status, found.features) == (status, ("Paid",))


def finding(study, check):
    return next(found for found in study.findings if found.check == check)


def on_noise(model, target, methods="pdp", **options):
    """Review a function of two normal features and a category of 40 levels."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["a", "b"])
    data["g"] = pd.Categorical(rng.integers(40, size=len(data)))
    data = data.assign(**target(data, rng))
    return xk.compare(xk.Problem(model, data, target="y", **options), methods, 20, budget=0), data


def test_twin_copies_of_a_skewed_target_leak():
    def target(data, rng):
        y = np.exp(1.5 * rng.normal(size=len(data)))
        return {"y": y, "paid": y, "incurred": 1.2 * y}

    assert set(flagged(on_noise(lambda X: X["paid"], target)[0])["leakage"].features) == {
        "paid",
        "incurred",
    }


def test_skill_in_a_quantile_is_over_the_best_constant():
    study, data = on_noise(
        lambda X: 1.8 - X["a"] / 2, lambda d, rng: {"y": d["a"] + d["b"]}, loss="quantile:0.9"
    )
    expected = metrics.d2_pinball_score(data["y"], 1.8 - data["a"] / 2, alpha=0.9)
    assert flagged(study)["skill"].value == pytest.approx(expected, rel=1e-3)
    assert finding(study, "balance").status == "not assessed"


@pytest.mark.parametrize("factor", [0, 0.5])
def test_any_level_that_is_missed_is_named_even_if_nothing_is_expected(factor, tmp_path):
    study, _ = on_noise(
        lambda X: np.where(X["g"] == 21, factor, 1.0), lambda d, rng: {"y": rng.poisson(1, len(d))}
    )
    assert flagged(study)["segments"].features == ("g",)
    assert "g = 21" in flagged(study)["segments"].text
    assert "nan%" not in study.to_html(tmp_path / "page.html").read_text("utf-8")


def test_groups_are_not_averaged_with_features_and_every_model_is_judged():
    methods = [Permutation(groups={"both": ["a", "b"]}), "pdp"]
    study, data = on_noise(lambda X: X["a"] + X["b"] / 3, lambda d, rng: {"y": d["a"]}, methods)
    assert finding(study, "importance").text.startswith("Importance is led by a (")
    models = {s: xk.Problem(lambda X, s=s: s * X["b"], data[:99]) for s in (1, -1)}
    judged = xk.compare_models(models).judged_by(xk.Criteria(increasing="b"))
    assert "(according to -1)" in flagged(judged)["monotonicity"].text


def test_a_non_monotone_effect():
    found = flagged(
        review(lambda X: SOUND.predict(X) * (1 - 0.3 * X["BonusMalus"].between(90, 99)))
    )
    assert found["monotonicity"].features == ("BonusMalus",)
    assert "between BonusMalus = 89 and 90" in found["monotonicity"].text


def test_a_poor_surrogate():
    def chequered(X):
        return SOUND.predict(X) * np.exp(0.2 * (-1) ** (X["DriverAge"] + X["BonusMalus"]))

    assert "mid is a poor surrogate" in flagged(review(chequered))["fidelity"].text


def test_a_missed_segment_is_named():
    found = flagged(review(lambda X: SOUND.predict(X) * np.where(X["Region"] == "Coast", 0.6, 1)))
    assert "Region = Coast" in found["segments"].text


def test_true_probabilities_are_seldom_flagged_even_where_events_are_rare():
    alarms = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.normal(size=2000), "group": rng.integers(20, size=2000)})
        data["p"] = 1 / (1 + np.exp(3 - 3 * data["x"]))
        data["y"] = rng.random(2000) < data["p"]
        assessment = assess(
            xk.Problem(xk.Predictions("p"), data[:500], test=data[500:], target="y")
        )
        found = [
            check.assess(assessment, xk.Criteria(), check.thresholds[check.name])[0]
            for check in (Balance(), Calibration())
        ]
        alarms += sum(finding.status == "flagged" for finding in found)
    assert alarms <= 2


def test_performance_matches_scikit_learn_and_totals_by_hand(study):
    model, test = zoo.case("lightgbm poisson").model, zoo.TEST
    predicted, y, w = model.predict(test[zoo.FEATURES]), test["count"], test["w"]
    scores = study.assessment.performance.loc["test"]
    assert scores["loss"] == pytest.approx(
        metrics.mean_poisson_deviance(y, predicted, sample_weight=w)
    )
    assert scores["skill"] == pytest.approx(
        metrics.d2_tweedie_score(y, predicted, sample_weight=w, power=1)
    )
    assert scores["balance"] == pytest.approx(w @ predicted / (w @ y) - 1)
    totals = pd.DataFrame({"exposure": w, "actual": w * y, "expected": w * predicted})
    by_hand = totals.groupby(test["region"], dropna=False, observed=True).sum()
    assert_allclose(study.assessment.bands["region"][totals.columns], by_hand)
    assert_allclose(study.relativities["region"]["A/E"], by_hand["actual"] / by_hand["expected"])
    for table in (*study.relativities.values(), study.assessment.calibration["test"]):
        assert_allclose(table[totals.columns].sum(), totals.sum())
    assert_allclose(study.relativities["region"]["pdp"], np.exp(study.effects["region"]["pdp"]))


@given(st.integers(0, 999))
def test_the_normalised_gini_of_a_classifier_is_twice_its_auc_less_one(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.integers(1, 8, 60) / 8, rng.uniform(0.1, 2, 60)
    y = (rng.random(60) < scores).astype(float)
    auc = metrics.roc_auc_score(y, scores, sample_weight=weights)
    assert Experience(weights, y, scores).gini()["normalised_gini"] == pytest.approx(2 * auc - 1)


def test_standard_errors_match_the_spread_over_portfolios():
    found = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        rate, exposure = np.exp(rng.normal(-1, 0.6, 1000)), rng.uniform(0.1, 1, 1000)
        data = pd.DataFrame(
            {"x": 0, "w": exposure, "p": 1.1 * rate, "y": rng.poisson(rate * exposure) / exposure}
        )
        problem = xk.Problem(xk.Predictions("p"), data, target="y", weight="w", loss="poisson")
        scores = Scored(problem, problem.data).performance()
        found.append(
            [scores[name + end] for name in ("gini", "balance", "skill") for end in ("", "_stderr")]
        )
    assert_allclose(np.mean(found, axis=0)[1::2], np.std(found, axis=0)[::2], rtol=0.1)


def test_counts_with_an_offset_give_what_rates_with_a_weight_do():
    data = TEST.assign(log_exposure=np.log(TEST["Exposure"]))
    rates = assess(xk.Problem(SOUND, data, target="Frequency", weight="Exposure"))
    counts = assess(xk.Problem(SOUND, data, target="Claims", offset="log_exposure"))
    same = ["skill", "balance", "gini", "gini_stderr"]
    assert_allclose(counts.performance[same], rates.performance[same])
    assert_allclose(counts.bands["Power"], rates.bands["Power"])
    assert_allclose(*(found.features["alone"]["Region"] for found in (counts, rates)))


def test_unseen_levels_and_thin_ranges():
    train = pd.DataFrame({"kind": ["a", "b"] * 50, "x": [*range(99), 400], "p": 1.0})
    test = pd.DataFrame({"kind": ["a", "c", None, "b"], "x": [1, 2, 3, 500], "p": 1.0})
    train["p"] += train["x"]
    study = xk.compare(xk.Problem(xk.Predictions("p"), train, test=test), MID(None))
    assert study.assessment.features[["unseen", "outside"]].to_numpy().tolist() == [
        [0.5, 0],
        [0, 0.25],
    ]
    assert "50.0% in kind" in flagged(study)["unseen"].text
    assert list(study.relativities["kind"]["value"]) == ["a", "b", "(other)", "(missing)"]
    assert any("thin" in f.text and "x over 70" in f.text for f in study.findings)


def test_a_challenger_with_another_feature():
    def better(X):
        return SOUND.predict(X[FEATURES]) * (X["Mileage"].fillna(13) / 13) ** 0.3

    train, test = (t.assign(rival=better(t)) for t in (TRAIN, TEST))
    features = [*FEATURES, "Mileage"]
    study = review(SOUND, train, test, features, challenger=xk.Predictions("rival"))
    challenge, y, w = study.challenge, test["Frequency"], test["Exposure"]
    losses = [
        metrics.mean_poisson_deviance(y, p, sample_weight=w)
        for p in (SOUND.predict(test[FEATURES]), test["rival"])
    ]
    assert_allclose(challenge.performance["loss"], [*losses, losses[1] - losses[0]])
    assert (
        challenge.performance["loss_stderr"]["gap"]
        < challenge.performance["loss_stderr"]["model"] / 5
    )
    change = (test["Mileage"].fillna(13) / 13) ** 0.3 - 1
    assert challenge.dislocation[0.1, 0.2] == pytest.approx(w @ change.between(0.1, 0.2) / w.sum())
    assert challenge.double_lift["challenger"].sum() == pytest.approx(w @ test["rival"])
    assert (challenge.double_lift.eval("challenger / expected").diff().dropna() > 0).all()
    assert any(f.text.endswith("differ most in Mileage.") for f in study.findings)
    called = review(SOUND, features=features, challenger=better).challenge
    assert_allclose(called.performance, challenge.performance)


def test_a_challenger_keeps_its_own_features_and_may_be_the_model_itself():
    other = review(SOUND, challenger=fitted(["DriverAge", "LogDensity"])).challenge
    assert "LogDensity" in other.explanation.importances.values.nlargest(3)
    same = review(SOUND, challenger=SOUND)
    assert same.challenge.explanation is None
    assert any(f.text == "The challenger has the same loss as the model." for f in same.findings)
