"""Weak segments: what is found, what its figures are, and what is never shown."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import xaikit as xk
from xaikit_checks.segments import scan
from xaikit_checks.segments.bins import Bins
from xaikit_checks.segments.check import Segments
from xaikit_checks.segments.confirmation import Halves, is_private

COUNT, RNG = 12_000, np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.integers(18, 58, COUNT),
        "value": pd.Series(RNG.lognormal(9, 0.5, COUNT)).mask(RNG.random(COUNT) < 0.1),
        "region": pd.Categorical(RNG.choice(["<b>", "east", "north", "south", "west"], COUNT)),
        "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(365, size=COUNT), "D"),
    }
)
WEIGHT = RNG.uniform(0.2, 1, COUNT)
WEAK = (X["age"] < 30) & X["region"].isin(["<b>", "west"])
RULE = "age < 30 and region in {<b>, west}"


def rate(rows):
    return 0.4 + rows["age"] / 100


def portfolio(factor, seed=0):
    claims = np.random.default_rng(seed).poisson(WEIGHT * rate(X) * factor)
    return X.assign(w=WEIGHT, claims=claims, y=claims / WEIGHT)


def problem_of(data, model=rate, **options):
    options = {"target": "y", "weight": "w", "features": list(X), "loss": "poisson"} | options
    # The training rows fit the model exactly, and none is a test row.
    train = X[:50].assign(age=17, w=1.0, log_w=0.0, y=0.57, claims=0.57, id=0, mu=0.57)
    return xk.Problem(model, train, test=data, **options)


def review(problem):
    return xk.compare(problem, "pdp", rows=2, budget=0)


def verdict(study):
    return study.checks["segments"].findings[0]


def first_rule(problem):
    return Segments().compute(problem)["segments"]["rule"][1]


DATA = portfolio(np.where(WEAK, 2, 1))


@pytest.fixture(scope="module")
def weak():
    return review(problem_of(DATA))


@pytest.fixture(scope="module")
def sound():
    return review(problem_of(portfolio(1)))


def test_a_segment_is_named_and_measured_on_the_half_that_did_not_find_it(weak):
    columns = "rule features exposure actual expected ratio low high at_stake p"
    assert list(weak.segments) == columns.split()
    found, problem = weak.segments.loc[1], problem_of(DATA)
    assert (found["rule"], found["features"]) == (RULE, ("age", "region"))
    second, expected = Halves.of(problem, problem.scoring).is_second, WEIGHT * rate(X)
    halves = [WEAK & second, WEAK & ~second]
    (half,) = [own for own in halves if np.isclose(WEIGHT[own].sum(), found["exposure"])]
    actual, due = DATA["claims"][half].sum(), expected[half].sum()
    assert_allclose([*found[["actual", "expected", "ratio"]]], [actual, due, actual / due])
    assert found["at_stake"] == pytest.approx((actual / due - 1) * expected[WEAK].sum())
    poisson = stats.chi2.ppf([0.025, 0.975], [2 * actual, 2 * actual + 2]) / 2 / due
    assert 0.75 < np.ptp(poisson) / (found["high"] - found["low"]) <= 1.05
    assert (verdict(weak).status, verdict(weak).features) == ("flagged", ("age", "region"))
    assert RULE in verdict(weak).text


def test_it_is_saved_exported_and_judged_again(weak, tmp_path):
    loaded = xk.load(weak.save(tmp_path / "study.xaikit"))
    pd.testing.assert_frame_equal(loaded.segments, weak.segments)
    assert verdict(loaded.judged_by(xk.Criteria(segments=0.2))).status == "flagged"
    assert verdict(loaded.judged_by(xk.Criteria(segments=0.8))).status == "unclear"
    assert json.loads(loaded.to_json())["checks"]["segments"]["tables"]["segments"]["data"]
    assert any(RULE in path.read_text("utf-8") for path in loaded.to_csv(tmp_path / "tables"))
    page = loaded.to_html(tmp_path / "page.html").read_text("utf-8")
    assert "Weak segments" in page
    assert "{&lt;b&gt;, west}" in page
    assert "{<b>" not in page


def test_a_pass_needs_evidence(sound):
    assert verdict(sound).status == "passed"
    assert "% of the exposure, feature by feature" in verdict(sound).text
    assert verdict(sound.judged_by(xk.Criteria(segments=0.01))).status == "unclear"
    few = verdict(review(problem_of(DATA[:200])))
    assert few.status == "unclear"
    assert "smallest miss" in few.text
    own = xk.Problem(rate, portfolio(1), features=list(X), target="y", weight="w", loss="poisson")
    assert "there are no test rows" in verdict(review(own)).text


@pytest.mark.parametrize(
    ("inside", "factor", "rule"),
    [
        (X["value"].isna() & (X["age"] >= 40), 3, "age ≥ 40 and value is missing"),
        (~(X["value"] >= 5000), 3, "(value < 5000 or missing)"),
        (X["age"].between(30, 34), 0.2, "30 ≤ age < 35"),
        (X["region"] != "east", 0, "region ≠ east"),
        (
            X["value"].notna() & (X["age"] < 40) & (X["region"] == "east"),
            5,
            "age < 40 and value is not missing and region = east",
        ),
    ],
)
def test_each_kind_of_condition(inside, factor, rule):
    assert first_rule(problem_of(portfolio(np.where(inside, factor, 1)))) == rule


def test_misses_that_cancel_in_each_feature_and_hide_behind_a_larger_one():
    chequered = np.where((X["age"] < 38) == X["region"].isin(["east", "west"]), 1.5, 0.5)
    factor = chequered * np.where(X["value"].isna(), 4, 1)
    table = Segments().compute(problem_of(portfolio(factor)))["segments"]
    assert {("age", "region"), ("value",)} <= set(table["features"][table["p"] < 0.01])


def test_offsets_zero_weights_groups_and_partitions_agree(weak, tmp_path):
    counts = DATA.assign(log_w=np.log(WEIGHT))
    model = xk.Function(rate, link="log", includes_offset=False)
    by_offset = problem_of(counts, model, target="claims", weight=None, offset="log_w")
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=5000)
    others = [
        by_offset,
        problem_of(pd.concat([DATA, DATA[:500].assign(w=0.0, y=9.0)])),
        problem_of(DATA, groups={"who": ["age", "value"]}),
    ]
    for problem in others:
        found = Segments().compute(problem)["segments"].loc[1]
        assert found["rule"] == RULE
        assert found["ratio"] == pytest.approx(weak.segments["ratio"][1])
        assert found["features"] == ("who" if problem.groups else "age", "region")
    tables = Segments().compute(problem_of(xk.Partitioned(tmp_path / "rows.parquet", sample=8000)))
    assert tables["segments"]["rule"][1] == RULE
    assert "cover a sample of 8," in tables["notes"]["note"][0]


def test_probabilities_and_values_that_can_be_negative():
    chance = rate(X) * np.where(WEAK, 0.4, 1)
    data = X.assign(w=WEIGHT, y=1.0 * (np.random.default_rng(1).random(COUNT) < chance))
    assert first_rule(problem_of(data, loss="squared_error")) == RULE
    data["y"] = rate(X) + WEAK + np.random.default_rng(1).normal(size=COUNT)
    found = verdict(review(problem_of(data, loss="squared_error")))
    assert found.status == "flagged"
    assert f"{RULE} " in found.text
    assert "above expected" in found.text


def test_each_part_of_a_product_is_searched(tmp_path):
    parts = {"frequency": problem_of(DATA, xk.Function(rate, link="log"))}
    parts["severity"] = xk.Function(lambda rows: 1000.0 + rows["age"], link="log")
    study = review(xk.Problem(xk.Product(parts), X[:100]))
    with pytest.raises(xk.InputError, match="no target"):
        _ = study.segments
    check = xk.load(study.save(tmp_path / "study.xaikit")).checks["segments"]
    assert check.part_tables["frequency"]["segments"]["rule"][1] == RULE
    assert [f.status for f in check.findings] == ["not assessed", "flagged"]
    assert list(check.section.tables) == ["Part frequency: Segments found"]


def test_repeated_rows_of_one_label_are_no_confirmation():
    data = portfolio(1)[:600].assign(id=np.arange(600))
    data = data.loc[data.index.repeat(20)]
    problem = problem_of(data, label="id")
    halves = pd.Series(Halves.of(problem, problem.scoring).is_second).groupby(data["id"].to_numpy())
    assert (halves.nunique().max(), halves.first().sum()) == (1, 300)
    assert Segments().compute(problem)["segments"]["p"].min() > 0.01
    assert Segments().compute(problem_of(data))["segments"]["p"].min() < 0.01


def test_p_values_hold_for_a_true_model_with_large_claims():
    smallest = []
    for seed in range(20):
        data = portfolio(1, seed)[:2000]
        data["y"] = np.random.default_rng(seed).gamma(0.1 * data["claims"], 10) / data["w"]
        smallest.append(Segments().compute(problem_of(data, seed=seed))["segments"]["p"].min())
    assert np.sum(np.array(smallest) < 0.05) <= 1


def test_holm_matches_statsmodels():
    tests = pytest.importorskip("statsmodels.stats.multitest")
    p = np.array([0.04, 0.001, 0.03, 0.2, 0.011])
    assert_allclose(xk.extend.holm(p), tests.multipletests(p, method="holm")[1])


def test_no_difference_of_segments_isolates_a_few_rows():
    row = np.arange(400)
    second, young = row % 2 == 1, row < 100
    assert is_private(np.array([young, row < 50]), second)
    assert not is_private(np.array([row < 19]), second)
    assert not is_private(np.array([young, row < 97]), second)
    assert not is_private(np.array([young, row < 40, (row >= 43) & young]), second)


def test_a_segment_with_few_rows_to_measure_is_withheld():
    data = DATA[:600].assign(id=np.arange(600))
    data.loc[:29, ["age", "y", "id"]] = 99, 50.0, 0  # one label, so the other half has none of them
    tables = Segments().compute(problem_of(data, label="id"))
    assert (tables["totals"]["rows"] >= 10).all()
    assert "The list leaves out" in tables["notes"]["note"].iloc[-1]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "datetime64[ns]"])
def test_a_rule_selects_the_rows_that_were_counted(dtype):
    column = (X["start"] if "date" in dtype else X["value"].fillna(0).round(-2) / 7e3).astype(dtype)
    column = column.round(1) if dtype == "float32" else column
    feature = xk.Feature.of(column)
    bins = Bins.of(column.name, feature, feature.encode(column), WEIGHT)
    for at in range(1, len(bins) - 1):
        chosen = np.arange(len(bins)) < at
        end = bins.text(chosen).partition(" < ")[2]
        assert len(end) <= (10 if "date" in dtype else 4)
        assert ((column < (end if "date" in dtype else float(end))) == chosen[bins.codes]).all()


def test_the_compiled_totals_and_ranges_match_brute_force():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=(3, 3000)).astype(np.uint8)
    amounts = np.column_stack([np.ones(3000), rng.normal(size=3000), np.ones((3000, 2))])
    chosen, totals = rng.random((2, 6)) < 0.6, np.zeros((3, 6, 4))
    scan.totals_by_bin(codes, amounts, np.array([0, 2], np.intp), chosen, totals)
    first, last = chosen[0][codes[0]], chosen[1][codes[2]]
    for column, rows in enumerate([last, first & last, first]):
        assert_allclose(totals[column, :, 1], np.bincount(codes[column], amounts[:, 1] * rows))
    own = np.vstack([totals[1], np.zeros(4)])
    scores = [
        own[a:b, 1].sum() ** 2 / own[a:b, 3].sum() - scan.EXTRA_COST * (a > 0 and b < 6)
        for a, b in itertools.combinations(range(7), 2)
        if b - a < 6
    ]
    score, cost = scan.best_range(own, np.zeros(3), np.zeros(7, np.bool_))
    assert score - cost == pytest.approx(max(scores))


@pytest.mark.parametrize(
    "data",
    [
        DATA[:10],
        DATA[:300].assign(y=0.0),
        DATA[:300].assign(id=1),
        DATA[:300].assign(age=30, value=np.nan, region="east", start=pd.NaT),
        DATA[:300].assign(value=np.resize([np.inf, -np.inf, 1e300, 0, 1e-300], 300)),
    ],
    ids=["ten rows", "no claims", "one label", "constant", "extreme"],
)
def test_data_with_nothing_to_search_is_unclear(data, tmp_path):
    study = review(problem_of(data, label="id" if "id" in data else None))
    assert (study.failures, verdict(study).status) == ({}, "unclear")
    assert len(xk.load(study.save(tmp_path / "study.xaikit")).segments) == len(study.segments)


def test_out_of_fold_predictions_are_searched():
    data = DATA.assign(fold=np.arange(COUNT) % 2)
    roles = {"fold": "fold", "target": "y", "weight": "w", "loss": "poisson"}
    study = review(xk.Folds([rate, rate], data, features=list(X), **roles))
    assert study.segments["rule"][1] == RULE
