"""Plugins that are unusual or faulty get a right verdict, and spoil nothing else."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import xaikit as xk
from xaikit import extend, testing
from xaikit_explainers import PDP, Permutation

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(3000, 3)), columns=["a", "b", "c"])
DATA["b"] = DATA["a"] + DATA["b"] / 100
PROBLEM = xk.Problem(lambda X: X["a"] - X["b"] + X["c"] / 20, DATA)


@dataclass
class Gives:
    parts: dict
    name: str = "odd"

    def explain(self, problem, rows):
        sizes = xk.Importances(pd.Series(1.0, problem.features))
        return xk.Explanation(importances=sizes, **self.parts)


@pytest.mark.parametrize(
    "parts",
    [
        {"fidelity": pd.DataFrame({"score": [1.0]}, ["test"])},
        {"interactions": pd.DataFrame({"a": [1.0]})},
        {"interactions": pd.Series({"a": 1.0})},
        {"tables": {"list": [1, 2]}},
        {"tables": {"models": pd.DataFrame({"model": [object()]})}},
        {"rules": "if a then b"},
        {"notes": [3]},
        {"probes": "odd rows"},
    ],
    ids=lambda parts: next(iter(parts)),
)
def test_an_odd_part_fails_only_its_own_method(parts, tmp_path):
    with pytest.raises(xk.ExplainerError):
        xk.explain(PROBLEM, Gives(parts), 5)
    study = xk.compare(PROBLEM, [Gives(parts), "permutation"], 5)
    assert (list(study), list(study.failures)) == (["permutation"], ["odd"])
    assert "odd failed" in repr(xk.load(study.save(tmp_path / "s")))


class Conditional:
    """Exact conditional Shapley values if a and b are equal: neither then moves the prediction."""

    name = "conditional"

    def explain(self, problem, rows):
        values = (0 * rows).assign(c=(rows["c"] - DATA["c"].mean()) / 20)
        return xk.Explanation(attributions=xk.Attributions(values, problem.engine.base))


def test_a_method_is_scored_only_against_a_reference_of_its_own_kind(tmp_path):
    declared = Conditional()
    assert "conditional" in xk.compare(PROBLEM, [declared, "pdp"], 30, budget=2000).suspects
    declared.value_function = "causal"
    study = xk.compare(PROBLEM, [declared, "pdp"], 30, budget=2000)
    assert not study.suspects
    assert study["conditional"].provenance.value_function == "causal"
    assert np.isnan(study.faithfulness.loc["conditional", "distance"])
    assert [finding.status for finding in study.checks["trust"].findings] == ["not assessed"]
    assert "no reference for its causal" in study.to_html(tmp_path / "p").read_text("utf-8")


def test_extrapolation_is_measured_on_the_rows_that_a_plugin_sends():
    @dataclass
    class Sends:
        sign: int
        name: str

        def explain(self, problem, rows):
            problem.engine.predict(DATA.assign(b=self.sign * DATA["b"]))
            return Gives({}).explain(problem, rows)

    study = xk.compare(PROBLEM, [Sends(-1, "opposite"), Sends(1, "real"), "pdp"], 9, budget=500)
    overall = study.extrapolation.iloc[0]
    assert overall["opposite"] > 0.7 > 0.02 > overall["real"]


def test_groups_are_permuted_realistically_and_not_ranked_against_features():
    study = xk.compare(PROBLEM, [Permutation(groups={"twins": ["a", "b"]}), "pdp"], 9, budget=500)
    assert study["permutation"].provenance.players == "groups"
    assert study.extrapolation["permutation"].max() < 0.02 < study.extrapolation["pdp"].iloc[0]
    assert np.isnan(study.rank_agreement.loc["pdp", "permutation"])
    assert "leaves out permutation" in study.checks["importance"].findings[0].text


def test_without_a_second_run_the_noise_floor_is_missing(tmp_path):
    study = xk.compare(PROBLEM, ["lime", "pdp"], 5, budget=0, max_model_rows=50_000)
    assert np.isnan(np.diag(study.agreement)).all()
    assert ">nan<" not in study.to_html(tmp_path / "p").read_text("utf-8")


def test_a_constant_model_has_no_interactions():
    problem = xk.Problem(lambda X: np.full(len(X), 3.3), DATA[:70], weight=RNG.random(70))
    tables = xk.explain(problem, PDP(pairs="all"), 30).tables
    assert not tables["h"].any(axis=None)
    assert not tables["h_pairs"].any(axis=None)


def test_a_surface_uses_the_given_grid():
    method = PDP(grid={"a": [-1, 1], "c": [0, 2]}, pairs=[("a", "c")], budget=100)
    surface = xk.explain(PROBLEM, method, 3).effects["a", "c"]
    assert list(surface["value"]) == [(-1, 0), (-1, 2), (1, 0), (1, 2)]


def test_a_model_that_fails_is_a_row_of_a_study():
    def broken(seed):
        return xk.Problem(lambda X: 1 / 0, DATA)

    problems = {"broken": broken, "sound": lambda seed: xk.Problem(lambda X: X["a"], DATA[:20])}
    table = xk.run_study(["pdp"], problems, seeds=1, budgets=[], rows=5).table.set_index("problem")
    assert "ZeroDivisionError" in table["failure"]["broken"]
    assert table["attribution_error"]["sound"] < 1e-9


def test_the_conformance_kit_shows_an_exception_once_with_its_traceback(run, tmp_path):
    source = (
        "class Faulty:\n name = 'faulty'\n def explain(self, problem, rows):\n  return {}['gone']"
    )
    (tmp_path / "faulty.py").write_text(source)
    status, printed, _ = run("check faulty.py:Faulty")
    assert (status, printed.count("Traceback"), printed.count("but got")) == (1, 1, 1)
    assert 'faulty.py", line 4' in printed


class Limit(extend.Check):
    name, thresholds = "limit", {"limit": 2.0}

    def compute(self, problem):
        return {"largest": pd.DataFrame({"<b>": [problem.engine.predict(problem.data).max()]})}

    def judge(self, tables, thresholds, study):
        value, limit = tables["largest"].squeeze(), thresholds["limit"]
        return [xk.Finding(self.name, extend.status_of(value > limit), "<i>So.", value, limit)]

    def describe(self, tables, study):
        chart = extend.Chart("<u>", pd.DataFrame({"$x$": [1, 2], "y": [2, 1]}), "line")
        return extend.Section("<s>", "<em>", {"=1+1": tables["largest"]}, [chart])


def test_a_check_can_be_given_to_one_comparison_and_its_text_stays_text(tmp_path):
    study = xk.compare(PROBLEM, "permutation", checks=[Limit()], criteria=xk.Criteria(limit=0.01))
    assert study.findings[0].check == "limit"
    page = xk.load(study.save(tmp_path / "s")).to_html(tmp_path / "p").read_text("utf-8")
    assert not any(f"<{tag}>" in page for tag in ("b", "i", "u", "s", "em"))
    with pytest.raises(xk.InputError, match="no threshold called 'limit'"):
        xk.compare(PROBLEM, "permutation", criteria=xk.Criteria(limit=0.01))


@pytest.mark.parametrize("method", ["compute", "judge", "describe"])
def test_a_check_that_raises_is_flagged_and_never_passes(method):
    faulty = type("Faulty", (Limit,), {method: lambda *_: 1 / 0})()
    study = xk.compare(PROBLEM, "permutation", checks=[faulty], criteria=xk.Criteria(limit=9))
    assert "ZeroDivisionError" in study.findings[0].text
    assert "passed" not in [
        finding.status for finding in study.findings if finding.check == "limit"
    ]


def test_the_kit_fails_a_check_that_ignores_its_threshold_or_lists_rows():
    class Careless(Limit):
        def compute(self, problem):
            return {"largest": problem.data.X[["age"]].head(1)}

        def judge(self, tables, thresholds, study):
            return super().judge(tables, self.thresholds, study)

    failed = testing.check(Careless()).query("status == 'failed'")
    assert list(failed.index) == ["thresholds", "saving_and_loading"]


def test_a_metric_sees_importances_and_can_run_an_explainer_again():
    class Steadiness(extend.Metric):
        name, needs = "steadiness", "importances"

        def score(self, result, scoring):
            again = scoring.rerun(result, seed=7)
            return {"gap": (again.importances.values - result.importances.values).abs().max()}

    first, other = (xk.explain(PROBLEM.holding_out().with_seed(s), "permutation") for s in (0, 7))
    study = xk.compare(PROBLEM, "permutation", metrics=[Steadiness()])
    gap = (first.importances.values - other.importances.values).abs().max()
    assert study.metrics.to_dict() == {"gap": {"permutation": pytest.approx(gap)}}


def test_rank_agreement_is_kendalls_tau(study):
    one, other = (study.importances[name] for name in ("pdp", "permutation"))
    assert study.rank_agreement.loc["pdp", "permutation"] == pytest.approx(
        stats.kendalltau(one, other)[0]
    )
