"""A check passes only on evidence, and rows that the model was trained on are none."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, linear_model, pipeline, preprocessing

import xaikit as xk
import zoo
from xaikit.report.headline import headline
from xaikit.validation import overlap
from xaikit_explainers import PDP


def rate(X):
    return 0.2 * np.exp(0.1 * X["bonus"] + 0.5 * (X["region"] == "b"))


def policies(count, seed, kinds=12):
    """Draw policies with claims at the true rate. With few `kinds`, most share their features."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"bonus": rng.integers(10, size=count), "car": rng.integers(kinds, size=count)}
    )
    X["region"] = pd.Categorical(rng.choice(["a", "b", None], count))
    X["w"] = rng.choice([0.5, 1], count)
    return X.assign(y=rng.poisson(rate(X) * X["w"]) / X["w"])


TRAIN, TEST = policies(3000, 0, 100), policies(2000, 1, 100)
ROLES = {"features": ["bonus", "car", "region"], "target": "y", "weight": "w", "loss": "poisson"}


def review(model=rate, train=TRAIN, test=TEST, criteria=None, ice=0, **options):
    problem = xk.Problem(model, train, test=test, background=TRAIN[:40], **ROLES | options)
    return xk.compare(problem, PDP(grid_size=10, ice=ice), 50, budget=0, criteria=criteria)


def found(study, check):
    return study.checks[check].findings[0]


@pytest.mark.parametrize("check", ["skill", "balance", "calibration", "overfitting"])
def test_a_true_model_passes_on_many_rows_and_is_unclear_on_few(check, ample, scarce):
    assert found(ample, check).status == "passed"
    assert found(scarce, check).status == "unclear"
    assert "could have been seen" in found(scarce, check).text


@pytest.fixture(scope="module")
def ample():
    return review(train=policies(30_000, 2), test=policies(90_000, 3))


@pytest.fixture(scope="module")
def scarce():
    return review(test=TEST[:40])


def test_a_pass_over_many_groups_says_how_much_was_judged(ample):
    assert "% of the exposure" in found(ample, "calibration").text


def test_miscalibration_shows_only_on_test_rows():
    def steep(X):
        return rate(X) ** 2 / 0.47

    assert found(review(steep), "calibration").status == "flagged"
    alone = review(steep, test=None)
    assert {found(alone, c).status for c in ("calibration", "overfitting")} == {"not assessed"}
    assert "may flatter" in found(review(test=None), "skill").text


@pytest.mark.parametrize("test", [TRAIN, TRAIN[:1000]], ids=["all", "some"])
def test_training_rows_are_no_test(test, tmp_path):
    study = xk.load(review(test=test).save(tmp_path / "s"))
    assert (found(study, "overlap").status, found(study, "overlap").value) == ("flagged", 1)
    assert {found(study, c).status for c in ("calibration", "overfitting")} == {"not assessed"}
    assert found(study, "skill").status == "unclear"


def overlap_of(train, test):
    return overlap.overlap_of(xk.Problem(rate, train, test=test, **ROLES))


def test_the_share_of_copies_is_estimated_and_the_matches_are_counted():
    test = pd.concat([TEST[:1400], TRAIN[:600]])
    result = overlap_of(TRAIN, test)
    assert result["identical"] == len(test.merge(TRAIN.drop_duplicates())) > 800
    assert result["share"] == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("case", ["shared features", "repeats dropped", "next year"])
def test_policies_that_merely_look_alike_are_not_copies(case):
    train, test = TRAIN, TEST
    if case == "repeats dropped":
        train = TRAIN.drop_duplicates()
    elif case == "next year":
        test = TRAIN.assign(
            y=np.random.default_rng(5).poisson(rate(TRAIN) * TRAIN["w"]) / TRAIN["w"]
        )
    result = overlap_of(train, test)
    assert result["identical"] > 0.2 * len(test)
    assert result["share"] - 2.58 * result["stderr"] < 0.05


def test_partitioned_tables_are_compared_whole(tmp_path, monkeypatch):
    test = pd.concat([TEST[:1000], TRAIN[:1000]])
    for name, table in (("train", TRAIN), ("test", test)):
        table.to_parquet(tmp_path / f"{name}.parquet", row_group_size=700, index=False)
    tables = [
        xk.Partitioned(tmp_path / f"{name}.parquet", sample=200) for name in ("train", "test")
    ]
    pd.testing.assert_series_equal(overlap_of(*tables), overlap_of(TRAIN, test))
    totals = review(rate, *tables).assessment.totals
    assert totals["actual"].tolist() == pytest.approx([t["y"] @ t["w"] for t in (TRAIN, test)])
    assert totals["dispersion"].tolist() == pytest.approx([1, 1], abs=0.5)
    monkeypatch.setattr(overlap, "_MOST_ROWS", 1500)
    thinned = overlap_of(*tables)
    assert thinned["rows"] == pytest.approx(1000, rel=0.15)
    assert thinned["share"] == pytest.approx(0.5, abs=0.1)


def test_a_level_that_the_booster_does_not_know():
    rarest = zoo.TRAIN["region"].value_counts().index[-1]
    train, test = (
        t.assign(region=t["region"].cat.rename_categories({rarest: "renamed"}))
        for t in (zoo.TRAIN, zoo.TEST)
    )
    problem = xk.Problem(zoo.case("lightgbm poisson").model, train, test=test, weight="w")
    finding = found(xk.compare(problem, "pdp", 5, budget=0), "unseen")
    assert (finding.status, finding.features) == ("flagged", ("region",))
    assert finding.value == pytest.approx(
        np.average(test["region"] == "renamed", weights=test["w"])
    )
    assert "(renamed)" in finding.text


def test_a_level_that_a_pipeline_does_not_know():
    X = pd.DataFrame({"kind": ["a", "b", "c", "c"] * 10, "x": np.arange(40.0)})
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore")
    steps = compose.make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    model = pipeline.make_pipeline(steps, linear_model.Ridge()).fit(X, X["x"])
    for data, status in ((X, "passed"), (X.replace({"kind": {"a": "z"}}), "flagged")):
        study = xk.compare(xk.Problem(model, data), "pdp", 5, budget=0)
        assert found(study, "unseen").status == status


def test_rows_that_get_cheaper_are_found_although_the_mean_effect_rises():
    def model(X):
        return rate(X) * np.where(X["car"] < 10, np.exp(-0.2 * X["bonus"]), 1)

    rising = xk.Criteria(increasing="bonus")
    finding = found(review(model, criteria=rising), "monotonicity")
    cheaper = model(TEST.assign(bonus=9)) < model(TEST)
    assert finding.status == "flagged"
    assert finding.value == pytest.approx(np.average(cheaper, weights=TEST["w"]), abs=0.025)
    assert finding.text.startswith("Row by row, a higher bonus can lower the prediction")
    assert "On average, the prediction moves as expected" in finding.text
    assert found(review(criteria=rising), "monotonicity").status == "passed"
    # A direction that is given afterwards has only the saved curves to go by.
    assert found(review(model, ice=50).judged_by(rising), "monotonicity").status != "passed"
    assert "not checked" in found(review(model).judged_by(rising), "monotonicity").text


def test_the_headline_counts_every_status():
    def of(*statuses):
        return headline(xk.Finding("check", status, "") for status in statuses)

    assert of("passed", "note") == "No finding needs attention. 1 check passed."
    assert of("unclear", "not assessed", "not assessed") == (
        "Nothing is flagged, but 1 check is unclear and 2 checks could not be assessed. "
        "0 checks passed."
    )
    assert of("flagged", "unclear", "passed") == (
        "1 finding needs attention. 1 check is unclear and 1 check passed."
    )


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-product"])
def test_earlier_studies_can_be_judged_again(name):
    study = xk.load(Path(__file__).parents[1] / "fixtures" / f"{name}.xaikit")
    again = study.judged_by(xk.Criteria(increasing="x", significance=0.05))
    assert not [f.text for f in again.findings if "failed" in f.text]
    assert found(again, "monotonicity").text.startswith("On average")
