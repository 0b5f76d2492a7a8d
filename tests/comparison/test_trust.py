"""Faithfulness, agreement in detail, causes of disagreement, and extrapolation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import brute
import xaikit as xk
import zoo
from brute import normal_frame, rugged
from xaikit.measures.agreement import top_agreement
from xaikit_explainers import MID, KernelSHAP
from zoo import FEATURES, TEST, TRAIN

REAL = [
    "shapley",
    "kernel_shap",
    "pdp",
    "ale",
    "break_down",
    "lime",
    "mid",
    "ebm",
    "tree_contributions",
]


def planted(model, rows=400, features=4, **options):
    data = normal_frame(2 * rows, features)
    return xk.Problem(model, data[:rows], test=data[rows:], **options)


def test_on_an_additive_model_exact_methods_agree_and_surrogates_are_within_their_error():
    problem = planted(lambda X: np.sin(X["x0"]) + X["x1"] ** 2 + X["x2"])
    exact = ["shapley", "kernel_shap", "pdp", "break_down"]
    study = xk.compare(problem, [*exact, "mid", "ebm"], rows=400)
    assert_allclose(study.agreement.loc[exact, exact], 0, atol=1e-9)
    for name in ("mid", "ebm"):
        assert study.agreement[name]["shapley"] < 1.5 * study.fidelity["uninterpreted"][name] ** 0.5
    assert study.disagreement("pdp", "shapley").sentence == "pdp and shapley agree."
    assert any(
        "break_down, kernel_shap, pdp and shapley agree exactly" in f.text for f in study.findings
    )
    assert study.complexity["additive"] > 0.99


def test_a_planted_pair_is_named():
    study = xk.compare(
        planted(lambda X: X.sum(axis=1) + X["x1"] * X["x3"]), ["pdp", "shapley", "mid"]
    )
    gap = study.disagreement("pdp", "shapley")
    assert gap.causes["share"]["pair interactions"] > 0.99
    assert gap.pairs.index[0] == ("x1", "x3")
    assert set(gap.features.index[:2]) == {"x1", "x3"}
    assert "pair interactions (most of all in x1 × x3)" in gap.sentence
    assert_allclose(study.complexity, [0.8, 0.2, 0], atol=0.06)


def test_a_planted_triple_is_surrogate_error():
    problem = planted(lambda X: X.sum(axis=1) + X["x0"] * X["x1"] * X["x2"], rows=1200)
    study = xk.compare(problem, ["mid", "shapley", "pdp"], rows=200)
    assert study.disagreement("mid", "shapley").causes["share"]["surrogate error"] > 0.9
    assert study.disagreement("pdp", "shapley").causes["share"]["rest"] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_starved_budget_is_noise(seed):
    study = xk.compare(planted(rugged, 200, 10, seed=seed), [KernelSHAP(300), "shapley"], rows=100)
    assert study.disagreement("kernel_shap", "shapley").causes["share"]["noise"] > 0.7
    floors = np.diag(study.agreement)
    assert floors[0] > 5 * floors[1] > 0


@dataclass
class Spoiled:
    name: str

    def explain(self, problem, rows):
        values = problem.engine.shapley(rows).values
        spoiled = {
            "scaled": 1000 * values,
            "flipped": -values,
            "shuffled": np.roll(values, 1, axis=1),
            "constant": np.abs(values).mean(axis=0) + 0 * values,
            "random": problem.rng("spoiled").normal(0, values.std(), values.shape),
        }[self.name]
        table = pd.DataFrame(spoiled, rows.index, rows.columns)
        return xk.Explanation(attributions=xk.Attributions(table, problem.engine.base))


FAULTS = {
    "scaled": "1e+03 times the size",
    "flipped": "signs seem to be reversed",
    "shuffled": "credited to the wrong features",
    "constant": "every row the same values",
    "random": "little relation",
}


@pytest.fixture(scope="module")
def crowd(problem):
    return xk.compare(problem, [*REAL, *map(Spoiled, FAULTS)])


def test_planted_bad_explainers_are_worst_and_are_called_out(crowd):
    for score in ("distance", "kernel"):
        assert crowd.faithfulness[score][list(FAULTS)].min() > crowd.faithfulness[score][REAL].max()
    assert set(crowd.suspects) == set(FAULTS)
    assert all(words in crowd.suspects[name] for name, words in FAULTS.items())
    assert next(f for f in crowd.findings if f.check == "trust").text.startswith(
        "Do not rely on scaled"
    )
    # Rank measures cannot see a wrong scale.
    assert crowd.agreement_detail("scaled", "shapley").measures["score"][
        "signed rank"
    ] == pytest.approx(1)


@given(first=st.sampled_from([*REAL, *FAULTS]), second=st.sampled_from(REAL))
def test_the_causes_sum_to_the_gap(crowd, first, second):
    gap = crowd.disagreement(first, second)
    expected = crowd[first].attributions.values - crowd[second].attributions.values
    assert_allclose(sum(gap.steps.values()), expected, atol=1e-9, rtol=0)
    if gap.distance > 1e-6:
        assert gap.causes["share"].sum() == pytest.approx(1, abs=1e-9)
        assert gap.features["share"].sum() == pytest.approx(1, abs=1e-9)


def test_a_surrogates_allocation_ends_at_its_own_shapley_values(crowd):
    surrogate, rows = crowd["mid"].surrogate, crowd.context.rows[:3]
    expected = brute.shapley(surrogate.predict, rows, TRAIN[FEATURES], TRAIN["w"])
    assert_allclose(crowd.evidence.surrogate_shapley["mid"][:3], expected, atol=1e-12)


def test_infidelity_follows_its_definition_and_each_way_picks_its_winner(crowd):
    rows, masks = crowd.context.rows[:30], brute.all_masks(5)
    case = zoo.case("lightgbm poisson")
    small = xk.compare(case.problem(weight="w"), ["pdp"], rows)
    values = brute.coalition_values(case.eta, rows, TRAIN[FEATURES], TRAIN["w"], masks)
    changes, sizes = (values - values[:, :1])[:, 1:-1], masks[1:-1].sum(axis=1)
    kernel = 1 / (sizes * (5 - sizes) * np.array([1, 5, 10, 10, 5])[sizes])
    missed = changes - small["pdp"].attributions.values.to_numpy() @ masks[1:-1].T
    assert small.faithfulness["kernel"]["pdp"] == pytest.approx(
        (missed**2 @ kernel).sum() / (changes**2 @ kernel).sum()
    )
    scores = crowd.faithfulness.loc[["shapley", "pdp", "break_down"]]
    assert (scores["kernel"].idxmin(), scores["single"].idxmin()) == ("shapley", "pdp")


def test_curves_fall_fastest_for_the_right_order():
    study = xk.compare(planted(lambda X: 100 * X["x0"] + X["x1"]), ["shapley"], rows=400)
    curve = study.evidence.curves.query("method == 'shapley'")
    assert_allclose(curve[["deletion", "insertion"]], [[1, 0]] + [[0, 1]] * 4, atol=0.01)
    assert study.faithfulness["deletion"]["(random)"] == pytest.approx(0.5, abs=0.06)
    assert len(study.plot.curves("insertion").lines) == 3


def test_a_wide_black_box_is_scored_within_the_budget():
    problem = planted(rugged, 3000, 20)
    before = problem.engine.model_rows
    study = xk.compare(problem, [MID(None, 5, smoothing=0)], rows=20)
    assert problem.engine.model_rows - before < 6000 + 20 * 11_000
    assert study.faithfulness["kernel"]["(reference)"] < study.faithfulness["kernel"]["mid"]
    assert "are estimates" in " ".join(study.evidence.notes)


def test_krishnas_measures_by_hand():
    one, other = np.array([[4.0, -3, 2, 1]]), np.array([[4.0, 2, 3, 3]])
    found = top_agreement(one, other, np.ones(1), top=2)
    assert [found[name] for name in ("feature", "rank", "sign", "signed rank")] == [0.5] * 4
    assert found["rank correlation"] == pytest.approx(stats.spearmanr(abs(one[0]), other[0])[0])
    assert found["pairwise rank"] == 3 / 6


def test_the_detail_splits_the_distance_and_finds_the_worst_rows(crowd):
    detail = crowd.agreement_detail("pdp", "mid")
    assert (detail.features["distance"] ** 2).sum() == pytest.approx(
        crowd.agreement["pdp"]["mid"] ** 2
    )
    gaps = crowd["pdp"].attributions.values - crowd["mid"].attributions.values
    assert detail.rows.index[0] == np.linalg.norm(gaps, axis=1).argmax()
    assert list(detail.measures) == [
        "score",
        "pdp with itself",
        "mid with itself",
        "(random)",
        "(constant)",
    ]
    age = crowd.effects["age"]
    expected = metrics.root_mean_squared_error(age["pdp"], age["mid"], sample_weight=age["weight"])
    assert detail.features["effect_gap"]["age"] == pytest.approx(expected)
    assert len(crowd.plot.side_by_side(detail.rows.index[0]).patches) == 5 * 14
    assert crowd.rank_intervals.loc["age", "shapley"].tolist() == [1, 1]


@pytest.mark.parametrize("name", ["mid", "ebm"])
def test_the_noise_floor_is_what_another_seed_gives(problem, study, name):
    other = problem.with_seed(int(problem.rng("repeat").integers(2**31)))
    again = xk.explain(other, name, TEST.loc[study.context.rows.index])
    expected = xk.Comparison([study[name], again]).agreement.iloc[0, 1]
    assert study.agreement[name][name] == pytest.approx(expected, abs=1e-12)


def test_extrapolation_finds_features_that_go_together():
    data = normal_frame(6000, 3).assign(x1=lambda frame: frame["x0"] + frame["x1"] / 20)
    table = xk.compare(
        xk.Problem(lambda X: X.sum(axis=1), data), ["pdp", "ale", "shapley", "mid"], 9
    ).extrapolation
    assert table["pdp"]["x0"] > 0.6 > table["shapley"]["x0"] > 0.15
    assert table.loc["x2"].max() < 0.02
    assert table[["ale", "mid", "(data)"]].max(axis=None) < 0.02


def test_fidelity_in_price_terms_and_skill(problem, study):
    assert np.isnan(study.fidelity["skill_kept"]["mid"])  # 200 rows show no clear gain
    test = zoo.policies(3000, 4)
    result = xk.explain(
        xk.Problem(problem.model, TRAIN, test=test, target="count", weight="w"), "mid"
    )
    model = problem.model.predict(test[FEATURES])
    surrogate, weights = np.exp(result.surrogate.predict(test)), test["w"]
    found, errors = result.fidelity.loc["test"], np.abs(surrogate / model - 1)
    assert found["price_over_5%"] == pytest.approx(np.average(errors > 0.05, weights=weights))
    assert np.average(errors <= found["price_median"] + 1e-12, weights=weights) == pytest.approx(
        0.5, abs=0.01
    )
    null, own, ours = (
        metrics.mean_poisson_deviance(test["count"], predicted, sample_weight=weights)
        for predicted in (0 * model + np.average(model, weights=weights), model, surrogate)
    )
    assert found["skill_kept"] == pytest.approx((null - ours) / (null - own))


def test_the_worst_segment_is_where_the_surrogate_fails():
    data = zoo.policies(3000, 0)
    problem = xk.Problem(
        lambda X: X["age"] / 50 + X["zero"] * X["region"].isna(), data, features=FEATURES
    )
    worst = xk.explain(problem, MID(None)).tables["segments"]
    assert ("region", "missing") in set(zip(worst["feature"][:2], worst["segment"], strict=False))


def test_a_metric_of_ones_own_gets_the_controls_too(study):
    def largest(result, _):
        return result.attributions.values.abs().max(axis=None)

    scores = study.measure(largest)
    assert scores["(reference)"] == pytest.approx(scores["kernel_shap"])
    assert list(scores.index[-2:]) == ["(random)", "(constant)"]


def test_attributions_from_elsewhere_join_or_are_refused():
    case, rows = zoo.case("extra trees"), TEST[zoo.NUMBERS][:30]
    if zoo.is_older("shap", "0.47"):  # which misroutes a forest's missing values
        rows = rows.fillna(12.0)
    theirs = shap.TreeExplainer(case.model)(rows)
    frame = pd.DataFrame(theirs.values, rows.index, rows.columns)
    study = xk.compare(case.problem(), ["shap", theirs, xk.Imported(frame[::-1], "frame")], rows)
    assert_allclose(study.agreement, 0, atol=1e-9)
    assert study.faithfulness["distance"]["frame"] > 0.01
    for given_, other_rows, message in [
        (theirs, TEST[30:60], "other rows: its values of 'age' differ"),
        (frame, TEST[:20], "other rows: its index"),
        (frame[::-1].set_axis(frame.index), rows, "same rows in another order"),
        (frame + 500, rows, "only from a base of"),
        (2 * frame, rows, "does not add up"),
    ]:
        with pytest.raises(xk.InputError, match=message):
            xk.compare(case.problem(), ["pdp", given_], other_rows)


def test_attributions_on_another_scale_are_refused_by_name(problem):
    in_money = xk.explain(zoo.case("lightgbm on the response scale").problem(), "pdp", TEST[:9])
    values = in_money.attributions.values * 0
    values["age"] = in_money.context.prediction
    with pytest.raises(xk.InputError, match="on the identity scale, but the problem is on the log"):
        xk.compare(problem, [values], TEST[:9])


def test_two_models_are_overlaid_and_their_difference_is_explained(problem):
    other = xk.Problem(zoo.case("lightgbm tweedie").model, TRAIN, test=TEST, weight="w")
    both = xk.compare_models({"poisson": problem, "tweedie": other}, "shapley", rows=20)
    found = xk.explain(xk.difference(problem, other), "shapley", 20).attributions.values
    assert_allclose(
        found, both["poisson"].attributions.values - both["tweedie"].attributions.values, atol=1e-12
    )
    assert list(xk.compare_models({"a": problem, "b": other}, rows=20).effects["age"])[2:] == [
        "a",
        "b",
    ]
    with pytest.raises(xk.InputError, match="differ in their data"):
        xk.difference(problem, xk.Problem(other.model, TRAIN, test=TEST))


def test_a_difference_from_stored_predictions_has_surrogates():
    data = TRAIN[["age", "zero"]].assign(old=TRAIN["age"] + 3 * TRAIN["zero"])
    new = xk.Problem(lambda X: X["age"], data, features=["age", "zero"])
    result = xk.explain(xk.difference(xk.Problem(xk.Predictions("old"), data), new), "mid")
    assert result.importances.values["age"] < 1e-9 < result.importances.values["zero"]
