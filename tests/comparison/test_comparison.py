import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import xaikit as xk
import zoo
from xaikit_explainers import MID, PDP


def test_runs_the_six_first_choices(study):
    six = {"mid", "ebm", "kernel_shap", "pdp", "permutation", "tree_contributions"}
    assert set(study) == set(study.cost.index) == set(study.importances) == six
    assert set(study.fidelity.index) == {"mid", "ebm"}
    assert study.fidelity["r2"]["mid"] == study["mid"].fidelity["r2"]["test"]


def test_the_distance_follows_its_definition(study):
    a, b = (study[name].attributions for name in ("pdp", "mid"))

    def mean_square(table):
        return np.average((table**2).sum(axis=1), weights=a.weights)

    size = (mean_square(a.values) + mean_square(b.values)) / 2
    expected = np.sqrt(mean_square(a.values - b.values) / size)
    assert study.agreement.loc["pdp", "mid"] == pytest.approx(expected)


def test_losses_are_rooted_before_shares_and_ranks_are_kendalls(study):
    roots = study["permutation"].importances.values.clip(lower=0) ** 0.5
    assert_allclose(study.importances["permutation"][roots.index], roots / roots.sum())
    expected = stats.kendalltau(roots, study["pdp"].importances.values).statistic
    assert study.rank_agreement.loc["permutation", "pdp"] == pytest.approx(expected)


def test_on_an_additive_model_the_methods_agree():
    problem = xk.Problem(
        lambda X: 0.1 * X["age"] + X["zero"] + (X["region"] == "east"),
        zoo.TRAIN,
        test=zoo.TRAIN[:50],
        features=["age", "zero", "region"],
        weight="w",
    )
    study = xk.compare(problem, ["mid", "pdp", "kernel_shap", PDP(grid_size=3)])
    assert list(study) == ["mid", "pdp", "kernel_shap", "pdp_2"]
    assert_allclose(study.agreement, 0, atol=1e-9)
    for table in study.effects.values():
        assert_allclose(table[["mid", "pdp_2"]], table[["pdp", "pdp"]], atol=1e-9)
    assert any("all 4 methods agree" in finding.text for finding in study.findings)


def test_without_test_rows_a_fifth_is_held_out_and_permutation_is_label_free():
    study = xk.compare(
        zoo.case("lightgbm poisson").problem(target="count"), [MID(None), "permutation"]
    )
    assert study["mid"].fidelity["rows"].tolist() == [480, 120]
    assert study["permutation"].importances.kind == "prediction change"
    assert study.provenance.background.startswith("600 rows")


def test_a_failing_explainer_costs_only_its_own_column(problem):
    class Broken:
        name = "broken"

        def explain(self, problem, rows):
            return 1 / 0

    study = xk.compare(problem, [Broken(), "pdp"])
    assert list(study) == ["pdp"]
    assert study.failures == {"broken": "ZeroDivisionError: division by zero"}


@pytest.mark.parametrize(
    ("aspect", "options", "rows"),
    [("scale", {"link": "identity"}, 5), ("background", {"weight": "w"}, 5), ("rows", {}, 6)],
)
def test_unlike_results_refuse_to_be_compared(aspect, options, rows):
    case = zoo.case("lightgbm poisson")
    one = xk.explain(case.problem(), "pdp", 5)
    with pytest.raises(xk.InputError, match=f"differ in {aspect}"):
        xk.Comparison([one, xk.explain(case.problem(**options), "pdp", rows)])


def test_no_interaction_and_no_importance_is_reported_where_there_is_none():
    additive = xk.compare(xk.Problem(lambda X: X["age"] / 20 + X["zero"], zoo.TRAIN[zoo.COMPLETE]))
    assert not any("interaction" in finding.text for finding in additive.findings)
    constant = xk.compare(zoo.case("lightgbm lone leaf").problem(), ["kernel_shap", "shapley"])
    assert not constant.importances.any(axis=None)
    assert not constant.agreement.any(axis=None)


def test_a_comparison_without_attributions_has_findings_and_a_page(tmp_path):
    problem = xk.Problem(zoo.small_booster(), zoo.TRAIN, test=zoo.TEST, target="count", weight="w")
    study = xk.compare_models({2023: problem, 2024: problem}, "permutation")
    assert json.loads(study.to_json())["findings"][0]["text"].startswith("Importance is led by age")
    assert "2024" in study.to_html(tmp_path / "page.html").read_text("utf-8")


def test_a_constant_model_gives_no_method_anything_to_say():
    problem = xk.Problem(lambda X: np.full(len(X), 0.1), zoo.TRAIN[zoo.NUMBERS])
    study = xk.compare(problem, ["gam", "lime", "shapley"], 20)
    assert not study.agreement.any(axis=None)
    assert not study.suspects
