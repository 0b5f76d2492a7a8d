"""Drift between the training, test and current rows, against textbook formulas and brute force."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import brute
import xaikit as xk
import zoo
from xaikit import extend
from xaikit.measures.stability import band_totals, stability
from xaikit_checks.drift import Drift

POLICIES = xk.simulate_motor(9000)[["DriverAge", "Power", "Mileage", "Region", "Exposure"]]
TRAIN, TEST, LATER = POLICIES[:5000], POLICIES[5000:7000], POLICIES[7000:]
YOUNGER = LATER.assign(DriverAge=np.maximum(LATER["DriverAge"] - 12, 18))


def price(X):
    return 300 * np.exp(-0.035 * X["DriverAge"] + 0.3 * (X["Region"] == "Capital")) + 0 * X["Power"]


def declared(current=None, model=price, data=TRAIN, **options):
    return xk.Problem(model, data, current=current, **{"weight": "Exposure"} | options)


def reviewed(problem):
    return xk.compare(problem, ["mid"], rows=5, budget=0)


def verdicts(problem, **thresholds):
    """Judge without running a comparison, which takes longer."""
    study = type("Study", (), {"criteria": xk.Criteria()})
    return Drift().judge(extend.measure_drift(problem), Drift.thresholds | thresholds, study)


def mean_of(model, rows):
    return np.average(model(rows), weights=rows["Exposure"])


@pytest.fixture(scope="module")
def younger():
    return reviewed(declared(YOUNGER, test=TEST, link="log"))


def test_a_portfolio_whose_mean_price_rose_by_half_is_flagged(younger):
    change = mean_of(price, YOUNGER) - mean_of(price, TRAIN)
    assert change / mean_of(price, TRAIN) > 0.4
    (finding,) = younger.checks["drift"].findings
    assert (finding.status, finding.features[0]) == ("flagged", "DriverAge")
    assert finding.value == pytest.approx(change / mean_of(price, TRAIN))
    effects = younger.drift["effect"]
    assert [effects["(prediction)"], effects.iloc[:-1].sum()] == pytest.approx([change] * 2)
    assert effects["DriverAge"] == pytest.approx(change, rel=0.03)
    assert effects["Mileage"] == 0
    lenient = younger.judged_by(xk.Criteria(drift=9, drift_mean=1))
    assert [f.status for f in lenient.checks["drift"].findings] == ["passed"] * 2


def test_it_survives_saving_and_is_in_every_export(younger, tmp_path):
    loaded = xk.load(younger.save(tmp_path / "study.xaikit"))
    pd.testing.assert_frame_equal(loaded.drift, younger.drift)
    assert json.loads(loaded.to_json())["checks"]["drift"]["section"]["title"] == "Drift"
    assert any("current" in path.name for path in loaded.to_csv(tmp_path / "tables"))
    assert loaded.plot.drift().get_yticklabels()[0].get_text() == "DriverAge"
    heights = [bar.get_height() for bar in loaded.plot.drift("Region").patches]
    assert sum(heights) == pytest.approx(300)


def test_psi_and_new_values_by_hand():
    train = pd.DataFrame({"kind": list("aabb") * 10, "x": np.arange(40.0), "w": [1, 1, 1, 5] * 10})
    now = pd.DataFrame(
        {"kind": list("aabc") * 5, "x": [-1, 5, np.nan, 50] * 5, "w": [1, 2, 3, 4] * 5}
    )
    problem = xk.Problem(lambda X: 1 + X["x"].fillna(0), train, current=now, weight="w")
    table = extend.measure_drift(problem)["current"]
    p, q = np.array([0.25, 0.75, 0.5 / (80**2 / 280)]), np.array([0.3, 0.3, 0.4])
    assert table["psi"]["kind"] == pytest.approx((q - p) @ np.log(q / p))
    assert table[["outside_range", "unseen"]][:2].to_numpy().tolist() == [[0, 0.4], [0.5, 0.3]]
    assert table["new_floor"][:2].tolist() == [0, 6 / 80]


def test_the_floor_is_the_mean_index_of_samples_from_one_population():
    rng, weights = np.random.default_rng(0), np.array([0.1, 0.5, 1, 1, 4])

    def totals(rows, weights):
        bands = rng.choice(5, rows, p=[0.3, 0.3, 0.2, 0.1, 0.1])
        return band_totals(bands, weights[bands], 5)

    plain = stability(totals(800, np.ones(5)), totals(400, np.ones(5)))
    assert plain["psi_floor"] == pytest.approx(4 * (1 / 800 + 1 / 400))
    found = pd.DataFrame(stability(totals(800, weights), totals(400, weights)) for _ in range(400))
    assert abs(found["psi"].mean() - found["psi_floor"].mean()) < 3 * stats.sem(found["psi"])


@pytest.mark.parametrize("engine", ["auto", "blackbox"])
def test_effects_are_mean_shapley_values_on_the_response_scale(engine):
    model, train, now = zoo.case("lightgbm poisson").model, zoo.TRAIN[:25], zoo.TEST[:20]
    problem = xk.Problem(model, train, current=now, weight="w", engine=engine)
    table = extend.measure_drift(problem)["current"].iloc[:-1]

    def eta(X):
        return model.predict(X, raw_score=True)

    def mean(rows):
        X, background = rows[zoo.FEATURES], train[zoo.FEATURES]
        values = brute.shapley(eta, X, background, train["w"])
        gap = model.predict(X) - np.exp(np.average(eta(background), weights=train["w"]))
        return np.average(values * (gap / values.sum(axis=1))[:, None], 0, rows["w"])

    assert (
        abs(table["effect"] - mean(now) + mean(train)) <= 1e-9 + 3 * table["effect_stderr"]
    ).all()
    assert table["effect_stderr"].any() == (engine == "blackbox")


def test_random_splits_pass_and_small_ones_are_unclear():
    assert [f.status for f in verdicts(declared(LATER, test=TEST))] == ["passed"] * 2
    (finding,) = verdicts(declared(LATER[:40]))
    assert finding.status == "unclear"
    assert "smallest miss" in finding.text
    strictest = dict.fromkeys(Drift.thresholds, 0)
    assert verdicts(declared(LATER[:150], data=TRAIN[:60]), **strictest)[0].status == "unclear"


def test_levels_that_any_new_sample_would_have_are_not_drift():
    data = POLICIES.assign(Town=np.random.default_rng(0).integers(6000, size=9000).astype(str))
    problem = declared(
        data[5000:], data=data[:5000], features=["DriverAge", "Power", "Region", "Town"]
    )
    assert extend.measure_drift(problem)["current"]["unseen"]["Town"] > 0.4
    assert verdicts(problem)[0].status != "flagged"


def test_a_model_that_remembers_its_training_rows_is_not_drift():
    data = POLICIES.assign(Mileage=np.random.default_rng(0).random(9000))

    def remembering(X):
        return price(X) * np.where(X["Mileage"].isin(data["Mileage"][:5000]), 2, 1)

    (finding,) = verdicts(declared(data[5000:], remembering, data[:5000]))
    assert finding.status == "unclear"
    assert "overfitted" in finding.text


@pytest.mark.parametrize(
    "changed",
    [{"Mileage": 1000 * TEST["Mileage"]}, {"Mileage": np.nan}, {"Flag": np.arange(2000) % 2}],
    ids=["units", "lost", "rare value"],
)
def test_a_changed_feature_is_flagged_even_if_the_model_ignores_it(changed):
    train, test = TRAIN.assign(Flag=(np.arange(5000) > 40) * 1), TEST.assign(Flag=1)
    (finding,) = verdicts(declared(data=train, test=test.assign(**changed)))
    assert (finding.status, finding.features) == ("flagged", tuple(changed))


@pytest.mark.parametrize("groups", [None, {"Car": ["Power", "Mileage"]}])
def test_partitioned_current_rows_are_all_counted(groups, tmp_path):
    now = YOUNGER.assign(Power=YOUNGER["Power"] + 3).drop(columns="Exposure")
    now[:900].to_parquet(tmp_path / "a.parquet")
    now[900:].to_parquet(tmp_path / "b.parquet")
    parts = declared(xk.Partitioned(tmp_path, sample=300), groups=groups)
    assert "counts as 1" in " ".join(parts.notes)
    ours, theirs = (
        extend.measure_drift(p)["current"] for p in (parts, declared(now, groups=groups))
    )
    exact = ["psi", "outside_range", "unseen"]
    pd.testing.assert_frame_equal(ours[exact], theirs[exact])
    assert ours["effect"].iloc[-1] == pytest.approx(price(now).mean() - mean_of(price, TRAIN))
    assert ours["outside_range"].max() == pytest.approx(
        (now["Power"].gt(TRAIN["Power"].max()) | (bool(groups) & _beyond(now, "Mileage"))).mean()
    )


def _beyond(rows, name):
    return rows[name].gt(TRAIN[name].max()) | rows[name].lt(TRAIN[name].min())


def test_stored_predictions_and_folds_give_the_change_without_its_split():
    train, now = (rows.assign(Price=price(rows)) for rows in (TRAIN, YOUNGER))
    folds = xk.Folds(
        [price, price], TRAIN, fold=np.arange(5000) % 2, current=YOUNGER, weight="Exposure"
    )
    for problem in declared(now, xk.Predictions("Price"), train), folds.pooled:
        tables = extend.measure_drift(problem)
        effects = tables["current"]["effect"]
        assert effects.iloc[-1] == pytest.approx(mean_of(price, YOUNGER) - mean_of(price, TRAIN))
        assert effects.iloc[:-1].isna().all()
        assert "not split by feature" in tables["notes"]["note"][0]
        assert verdicts(problem)[0].status == "flagged"


def test_predictions_are_at_zero_offset_so_current_rows_need_none():
    model = xk.Function(price, link="log", includes_offset=False)
    data = TRAIN.assign(Log=np.log(TRAIN["Exposure"]))
    tables = extend.measure_drift(declared(YOUNGER, model, data, offset="Log"))
    expected = [mean_of(price, rows) for rows in (TRAIN, YOUNGER)]
    assert tables["means"]["mean"].tolist() == pytest.approx(expected)
    assert "zero offset" in tables["notes"]["note"].iloc[-1]


def test_each_class_has_its_own_change_in_probability():
    model = zoo.case("lightgbm multiclass").model
    now = zoo.TEST.assign(age=zoo.TEST["age"] // 2)
    outputs = xk.Outputs(model, zoo.TRAIN, current=now)
    before, after = (model.predict_proba(rows[zoo.FEATURES]).mean(0) for rows in (zoo.TRAIN, now))
    for problem, change in zip(outputs.values(), after - before, strict=True):
        effects = extend.measure_drift(problem)["current"]["effect"]
        assert [effects.iloc[-1], effects.iloc[:-1].sum()] == pytest.approx([change] * 2)


def test_what_cannot_be_compared_says_why():
    with pytest.raises(xk.NotApplicable, match="fewer than 10"):
        verdicts(declared(LATER[:9]))
    with pytest.raises(xk.InputError, match=r"Power.*current"):
        declared(LATER.drop(columns="Power"))
    study = reviewed(declared(data=TRAIN[:100]))
    assert study.checks["drift"].findings[0].status == "not assessed"
    with pytest.raises(xk.InputError, match="no test rows and no current rows"):
        _ = study.drift


def test_the_command_line_fails_on_a_threshold_of_drift(run, tmp_path):
    zoo.TEST[zoo.FEATURES].assign(age=18).to_csv("now.csv", index=False)
    setup = 'model = "model.txt"\ndata = "train.parquet"\ncurrent = "now.csv"\ntarget = "count"\n'
    (tmp_path / "review.toml").write_text(setup + "[thresholds]\ndrift_mean = 0.05")
    status, _, errors = run("compare review.toml -q --explainers pdp --rows 5 --budget 0")
    assert status == 3
    assert "drift_mean = 0.05. The current rows have drifted" in errors
