"""The check of decisions, against scikit-learn and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics

import xaikit as xk
from xaikit_checks.decisions import DecisionQuality


def loans(count, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(count, 2)).round(1), columns=["debt", "years"])
    return data.assign(bad=rng.random(count) < chance(data), w=rng.integers(0, 4, count))


def chance(X):
    return expit(1.5 * X["debt"] - X["years"] - 1.5).round(2)


def rival(X):
    return expit(X["debt"] - 1.5)


TRAIN, TEST = loans(100, 1), loans(1500)
ROLES = {"target": "bad", "weight": "w", "features": ["debt", "years"]}
TOTALS = ["approved_good", "declined_good", "approved_bad", "declined_bad"]


def review(problem, **options):
    return xk.compare(problem, ["pdp"], rows=5, budget=0, **options)


def decide(model, data, **options):
    return xk.Decisions.of(DecisionQuality().compute(xk.Problem(model, data, **ROLES | options)))


@pytest.fixture(scope="module")
def study():
    codes = xk.ReasonCodes(wording={"debt": "<b>Debt</b>"})
    cutoff = xk.Cutoff(0.3, reasons=codes)
    return review(xk.Problem(chance, TRAIN, test=TEST, **ROLES, cutoff=cutoff, challenger=rival))


@pytest.fixture(scope="module")
def plain():
    return review(xk.Problem(chance, TRAIN, **ROLES))


def judged(problem, study):
    check = DecisionQuality()
    return check.judge(check.compute(problem), check.thresholds, study)


def test_the_matrix_at_every_cutoff_equals_scikit_learns(study):
    found, scores = study.decisions, chance(TEST)
    assert (scores == 0.3).any()
    matrix = metrics.confusion_matrix(TEST["bad"], scores >= 0.3, sample_weight=TEST["w"])
    assert found.confusion[["good", "bad"]].T.to_numpy().tolist() == matrix.tolist()
    assert 0.3 in found.curve.index
    for cutoff, line in found.curve.iloc[::7].iterrows():
        matrix = metrics.confusion_matrix(TEST["bad"], scores >= cutoff, sample_weight=TEST["w"])
        assert [line[f"{name}_total"] for name in TOTALS] == matrix.ravel().tolist()
        assert line["approval"] == pytest.approx(np.average(scores < cutoff, weights=TEST["w"]))
    x, y, _ = metrics.roc_curve(
        TEST["bad"], scores, sample_weight=TEST["w"], drop_intermediate=False
    )
    ours = found.curve[["false_positive", "true_positive"]].to_numpy()
    assert len(ours) > 40
    assert np.abs(ours[:, None] - np.c_[x, y]).sum(axis=2).min(axis=1).max() < 1e-12


def test_weighted_auc_and_ks_equal_the_peers(study):
    found, scores = study.decisions.measures["value"], chance(TEST)
    auc = metrics.roc_auc_score(TEST["bad"], scores, sample_weight=TEST["w"])
    sides = [scores[side].repeat(TEST["w"][side]) for side in (TEST["bad"], ~TEST["bad"])]
    assert found[["auc", "ks"]].tolist() == pytest.approx([auc, ks_2samp(*sides).statistic])


def test_a_score_for_the_good_outcome_mirrors_one_for_the_bad():
    usual = decide(chance, TEST, cutoff=0.305)
    cutoff = xk.Cutoff(0.695, high_is_good=True)
    turned = decide(lambda X: 1 - chance(X), TEST.assign(bad=~TEST["bad"]), cutoff=cutoff)
    for name in ("measures", "confusion", "reasons"):
        pd.testing.assert_frame_equal(getattr(usual, name), getattr(turned, name))
    for value, line in turned.curve.iloc[1:].iterrows():
        approved = TEST[1 - chance(TEST) >= value]
        assert line["approved_bad_total"] == approved["w"] @ approved["bad"]


def test_a_tie_survives_the_link():
    scores = np.arange(1, 100) / 100
    for value in scores[::7]:
        data = pd.DataFrame({"x": scores, "p": scores})
        problem = xk.Problem(xk.Predictions("p", link="logit"), data, cutoff=value)
        found = DecisionQuality().compute(problem)["confusion"]["all"]
        assert found["declined"] == (scores >= value).sum()


def test_swap_sets_are_at_the_nearest_approval_rate(study):
    rows = TEST[TEST["w"] > 0]
    ours, theirs, weights = chance(rows) < 0.3, rival(rows), rows["w"]
    cutoff = min(theirs.unique(), key=lambda at: abs(weights @ (theirs < at) - weights @ ours))
    sets = {"swap_in": ~ours & (theirs < cutoff), "swap_out": ours & (theirs >= cutoff)}
    for name, own in sets.items():
        rate = np.average(rows["bad"][own], weights=weights[own])
        found = study.decisions.swaps.loc[name, ["rows", "share", "bad_rate"]]
        assert found.tolist() == pytest.approx([own.sum(), weights @ own / weights.sum(), rate])
    assert any("a difference within sampling error" in f.text for f in study.findings)


def test_the_model_with_the_better_swap_set_is_named(study):
    for better, models in (("model", [chance, rival]), ("challenger", [rival, chance])):
        data = loans(6000)
        problem = xk.Problem(models[0], data, **ROLES, cutoff=0.3, challenger=models[1])
        assert judged(problem, study)[1].text.endswith(f"so the {better} chooses better.")


def test_reasons_are_counted_by_weight():
    data = TEST[:300]
    given = xk.reasons(xk.Problem(chance, data, **ROLES, cutoff=0.3), data)
    given["share"] = data["w"][given["row"]].to_numpy() / data["w"][chance(data) >= 0.3].sum()
    found = decide(chance, data, cutoff=0.3).reasons.set_index("text")
    for column, lines in (("given", given), ("first", given[given["rank"] == 1])):
        assert found[column].to_dict() == pytest.approx(
            lines.groupby("text")["share"].sum().to_dict()
        )


@pytest.mark.parametrize(
    ("name", "measure", "side"),
    [
        ("auc", "auc", 1),
        ("ks", "ks", 1),
        ("approval_rate", "approval", 1),
        ("bad_rate", "approved_bad", -1),
    ],
)
def test_a_threshold_is_judged_by_the_interval(study, name, measure, side):
    value = study.decisions.measures["value"][measure]
    for factor, status in ((0.6, "passed"), (1.001, "unclear"), (1.5, "flagged")):
        limit = min(value * factor**side, 0.99)
        judged = study.judged_by(xk.Criteria(**{name: limit})).checks["decisions"].findings
        assert [f.status for f in judged if f.threshold == limit] == [status]


def test_training_rows_pass_nothing_and_a_reversed_score_is_named(plain):
    def verdict(model):
        return judged(xk.Problem(model, TEST[:400], **ROLES, cutoff=0.3), plain)[-1]

    assert verdict(chance).status == "unclear"
    assert "in reverse" in verdict(lambda X: 1 - chance(X)).text


@pytest.mark.parametrize("cutoff", [0.001, 0.3, 0.9, 2])
def test_no_table_shows_the_outcomes_of_a_few_rows(cutoff):
    data = TEST[:200]
    found = decide(
        chance, data, weight=None, cutoff=cutoff, challenger=lambda X: chance(X) + X["years"] / 50
    )
    approved = found.curve[["approved_good_total", "approved_bad_total"]].sum(axis=1)
    assert approved.diff().min() >= 10
    is_few = found.confusion["all"].between(1, 9).any()
    assert found.confusion["bad"].isna().tolist() == [is_few] * 2
    assert (cutoff in found.curve.index) != is_few
    if found.swaps["rows"].between(1, 9).any():
        assert found.swaps["bad_rate"].isna().all()


def test_partitioned_rows_are_all_counted(tmp_path, study):
    TEST.to_parquet(tmp_path / "test.parquet", row_group_size=400)
    found = decide(
        chance, TRAIN, test=xk.Partitioned(tmp_path / "test.parquet", sample=300), cutoff=0.3
    )
    pd.testing.assert_frame_equal(found.confusion, study.decisions.confusion)
    pd.testing.assert_series_equal(found.curve.loc[0.3], study.decisions.curve.loc[0.3])
    assert "AUC, KS, swap sets and reasons use a sample" in found.notes[-1]


def test_the_decision_includes_the_offset():
    data = TEST.assign(shift=TEST["years"] / 100 + 0.0001, bad=TEST["debt"])
    found = decide(
        xk.Function(chance, link="identity", includes_offset=False),
        data,
        offset="shift",
        cutoff=0.3,
    )
    assert found.confusion["all"]["declined"] == data["w"] @ (chance(data) + data["shift"] >= 0.3)
    assert found.confusion["bad"].isna().all()
    assert "need a target of only 0s and 1s" in found.notes[0]


def test_without_outcomes_only_the_thresholds_that_were_set_are_missed(plain):
    check = DecisionQuality()
    tables = check.compute(xk.Problem(chance, TRAIN[["debt", "years"]], cutoff=0.3))
    for given, statuses in (({"approval_rate": 0.2}, ["passed"]), ({"auc": 0.7}, ["not assessed"])):
        findings = check.judge(tables, check.thresholds | given, plain)
        assert [f.status for f in findings if f.status != "note"] == statuses


def test_folds_decide_out_of_fold():
    data = TEST[:300].assign(fold=np.arange(300) % 2)
    found = review(xk.Folds([chance, rival], data, fold="fold", **ROLES, cutoff=0.3)).decisions
    scores = np.where(data["fold"], rival(data), chance(data))
    assert found.confusion["all"]["declined"] == data["w"] @ (scores >= 0.3)
    assert "reasons for declines are not counted" in found.notes[0]


def test_a_review_without_a_cutoff_says_nothing_of_it(plain):
    for silent in (plain, xk.Comparison([plain["pdp"]])):
        assert silent.decisions is None
        assert (silent.checks["decisions"].findings, silent.checks["decisions"].section) == (
            (),
            None,
        )


def test_decisions_are_saved_drawn_and_exported(study, tmp_path):
    loaded = xk.load(study.save(tmp_path / "study.xaikit"))
    assert repr(loaded.decisions) == repr(study.decisions)
    assert "swaps" in json.loads(loaded.to_json())["checks"]["decisions"]["tables"]
    document = xk.Document("Loans")
    document.add(loaded.checks["decisions"].section)
    page = document.save(tmp_path / "review.html").read_text("utf-8")
    assert "The ROC curve" in page
    assert "&lt;b&gt;Debt" in page
    assert "<b>Debt" not in page
    assert any("confusion" in path.name.lower() for path in loaded.to_csv(tmp_path / "tables"))
