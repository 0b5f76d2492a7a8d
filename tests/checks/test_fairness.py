"""The fairness check, against fairlearn, scikit-learn, brute force and closed forms."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import brute
import xaikit as xk
from xaikit import extend
from xaikit_checks.fairness import gap as gap_module
from xaikit_checks.fairness.check import FairnessCheck
from xaikit_checks.fairness.groups import impact_ratios, relative_ratios
from xaikit_checks.fairness.prices import proxy_discrimination
from xaikit_checks.fairness.proxies import auc

FEATURES = ["power", "job", "noise"]


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    sex = rng.choice(np.array(["M", "F", None]), rows, p=[0.55, 0.35, 0.1])
    power = (rng.normal(size=rows) + (sex == "F")).round(1)
    power[rng.random(rows) < 0.1] = np.nan
    data = pd.DataFrame({"power": power, "job": pd.Categorical(rng.choice([*"abc"], rows))})
    data = data.assign(noise=rng.integers(2, size=rows), sex=sex, w=rng.uniform(0.2, 2, rows))
    return data.assign(bad=(rng.random(rows) < special.expit(odds(data))).astype(int))


def odds(X):
    return (X["power"].fillna(0.3) * (1 + 0.5 * (X["job"] == "a")) - 1).to_numpy()


MODEL = xk.Function(lambda X: special.expit(odds(X)), link="logit")
TRAIN, TEST = loans(900), loans(600, 1)
SEXES = TEST["sex"].fillna("(missing)")


def declare(model=MODEL, data=TRAIN, **options):
    usual = {"test": TEST, "target": "bad", "weight": "w", "protected": "sex"}
    return xk.Problem(model, data, **usual | {"features": FEATURES, "loss": "log_loss"} | options)


def tables(problem, name="sex"):
    return xk.Fairness.by_column(FairnessCheck().compute(problem))[name]


def by_group(values, rows=TEST):
    values, sexes = pd.DataFrame(values, rows.index), rows["sex"].fillna("(missing)")
    totals = values.mul(rows["w"], axis=0).groupby(sexes).sum()
    return totals.div(rows["w"].groupby(sexes).sum(), axis=0)


def gaps_of(values, rows=TEST):
    means = by_group(values, rows)
    return (means - means.loc["M"]).T


@pytest.fixture(scope="module")
def trees():
    model = lightgbm.LGBMClassifier(n_estimators=15, num_leaves=5, verbose=-1)
    return model.fit(TRAIN[FEATURES], TRAIN["bad"])


@pytest.fixture(scope="module")
def study(trees):
    return xk.compare(declare(trees, cutoff=0.35), ["shapley"], rows=10, budget=0)


@pytest.mark.parametrize("weight", [None, "w"])
def test_group_metrics_equal_fairlearns(trees, weight):
    metrics = pytest.importorskip("fairlearn.metrics")
    groups = tables(declare(trees, cutoff=0.35, weight=weight)).groups
    chance, bad = trees.predict_proba(TEST[FEATURES])[:, 1], TEST["bad"]
    weights = {} if weight is None else {"sample_weight": TEST["w"]}

    def theirs(metric, predicted):
        options = {"sensitive_features": SEXES, "sample_params": weights}
        return metrics.MetricFrame(metrics=metric, y_true=bad, y_pred=predicted, **options).by_group

    declined = (chance >= 0.35).astype(int)
    expected = {
        "prediction": theirs(metrics.mean_prediction, chance),
        "ratio": theirs(metrics.mean_prediction, bad) / theirs(metrics.mean_prediction, chance),
        "approval": theirs(metrics.selection_rate, 1 - declined),
        "false_positive": theirs(metrics.false_positive_rate, declined),
        "false_negative": theirs(metrics.false_negative_rate, declined),
    }
    for name, values in expected.items():
        assert groups[name].to_dict() == pytest.approx(values.to_dict(), rel=1e-9)
    parity = metrics.demographic_parity_ratio(
        bad, 1 - declined, sensitive_features=SEXES, **weights
    )
    assert groups["impact"].min() == pytest.approx(parity, rel=1e-9)


def test_the_gap_is_that_of_brute_force_shapley_values(trees):
    background, test = TRAIN[:20], TEST[:150]
    for engine in ("auto", "blackbox"):
        found = tables(declare(trees, test=test, background=background, engine=engine))
        values = brute.shapley(
            lambda X: trees.predict(X, raw_score=True),
            test[FEATURES],
            background[FEATURES],
            background["w"],
        )
        expected = gaps_of(pd.DataFrame(values, columns=FEATURES), test)
        assert found.reference == "M"
        assert np.allclose(found.gap.loc[FEATURES, expected.columns], expected, atol=1e-9)


def test_a_sampled_gap_adds_up_and_is_within_its_errors(trees, study, monkeypatch):
    monkeypatch.setattr(gap_module, "_MOST_EXACT_ROWS", 150)
    found, exact = tables(declare(trees)), study.fairness["sex"].gap
    eta = gaps_of(trees.predict(TEST[FEATURES], raw_score=True)).iloc[0]
    assert found.gap.sum().to_dict() == pytest.approx(eta.to_dict(), abs=1e-9)
    assert ((found.gap - exact).abs() <= 3 * found.gap_stderr + 1e-12).all(axis=None)
    assert "The gap is split by feature on up to 50 rows of each group." in found.notes


def test_the_proxy_is_found_on_held_out_rows(study):
    proxies = study.fairness["sex"].proxies
    assert list(proxies.index[:2]) == ["(all features)", "power"]
    best = roc_auc_score(SEXES == "F", TEST["power"].fillna(0.35), sample_weight=TEST["w"])
    assert proxies.loc["power", "auc"] == pytest.approx(best, abs=0.03)
    assert proxies.loc["noise", "low"] < 0.5 < proxies.loc["power", "low"]
    scores = TEST["power"].fillna(0.35).to_numpy()
    assert auc(scores, (SEXES == "F").to_numpy(), TEST["w"].to_numpy())[0] == pytest.approx(best)


def test_the_analytic_case_has_a_quarter_and_a_third():
    # A grid of x, on which the weights make P(D = 1 | x) = x exactly.
    x, d = np.tile((np.arange(200) + 0.5) / 200, 2), np.repeat([0, 1], 200)
    data = pd.DataFrame({"x": x, "d": d, "w": np.where(d, x, 1 - x), "unaware": 0.5 + 2 * x})
    options = {"weight": "w", "protected": "d", "features": ["x", "d"]}
    data = pd.concat([data] * 10, ignore_index=True)
    problem = xk.Problem(
        lambda X: 0.5 + X["x"] + X["d"],
        data,
        test=data[:400],
        challenger=xk.Predictions("unaware"),
        **options,
    )
    prices = tables(problem, "d").prices
    assert prices.loc["challenger", "proxy_discrimination"] == pytest.approx(1 / 4, abs=1e-9)
    assert prices.loc["challenger", "unfairness"] == pytest.approx(1 / 3, abs=1e-4)
    assert prices.loc["unaware"].tolist() == pytest.approx([1 / 3, 1 / 4], abs=0.03)
    assert prices.loc["discrimination-free", "proxy_discrimination"] < 1e-20
    assert xk.discrimination_free_price(problem).to_numpy() == pytest.approx(1 + x)


def test_a_challenger_that_reads_the_column_measures_a_model_that_does_not():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": np.tile((np.arange(100) + 0.5) / 100, 2), "d": np.repeat([0, 1], 100)}
    )
    data["w"] = np.where(data["d"], data["x"], 1 - data["x"])
    y = 0.5 + data["x"] + data["d"]
    model, aware = (LinearRegression().fit(data[c], y, data["w"]) for c in (["x"], ["x", "d"]))
    problem = xk.Problem(model, data, weight="w", protected="d", challenger=aware)
    assert tables(problem, "d").prices.loc["model"].tolist() == pytest.approx([1 / 3, 1 / 4], 1e-3)

    by_value, weights = rng.normal(size=(50, 3)), rng.random(50)
    price = by_value @ [0.9, -0.3, 0.6] + rng.normal(size=50)

    def left(v):
        return np.cov(price - by_value @ v, aweights=weights) / np.cov(price, aweights=weights)

    limits = {"bounds": [(0, 1)] * 3, "constraints": optimize.LinearConstraint([1] * 3, ub=1)}
    least = optimize.minimize(left, [0.2] * 3, tol=1e-12, **limits).fun
    assert proxy_discrimination(price, by_value, weights) == pytest.approx(least, rel=1e-6)


def counts(rows, seed, women=1.0):
    """Return claim counts with an offset. Women have more power, and `women` times the risk."""
    rng = np.random.default_rng(seed)
    sex, years = rng.choice(["M", "F"], rows, p=[0.6, 0.4]), rng.uniform(0.2, 2, rows)
    power = rng.integers(4, size=rows) + (sex == "F")
    claims = rng.poisson(years * np.exp(0.07 * power) * np.where(sex == "F", women, 1))
    data = pd.DataFrame({"power": power, "sex": sex, "y": claims, "log": np.log(years)})
    model = xk.Function(lambda X: np.exp(0.07 * X["power"]), link="log", includes_offset=False)
    return data, xk.Problem(model, data[:100], test=data, target="y", offset="log", protected="sex")


def test_a_gap_in_price_is_a_note_and_a_gap_in_risk_is_flagged():
    data, problem = counts(12_000, 0)
    fair = xk.compare(problem, ["pdp"], rows=10, budget=0)
    verdict, price, _ = fair.checks["fairness"].findings
    assert (verdict.status, price.status, price.features) == ("passed", "note", ("power",))
    years = np.exp(data["log"])
    expected = (years * np.exp(0.07 * data["power"])).groupby(data["sex"]).sum()
    means = expected / years.groupby(data["sex"]).sum()
    assert price.value == pytest.approx(means["F"] / means["M"] - 1)
    assert "higher for sex F than for sex M, although the model does not read sex" in price.text
    ratios = data.groupby("sex")["y"].sum() / expected
    assert fair.fairness["sex"].groups["ratio"].to_dict() == pytest.approx(ratios.to_dict())
    assert "sex" not in fair.relativities
    for rows, status in ((3000, "flagged"), (100, "unclear")):
        unfair = xk.compare(counts(rows, 0, women=1.3)[1], ["pdp"], rows=10, budget=0)
        assert unfair.checks["fairness"].findings[0].status == status


def test_intervals_of_ratios_between_groups_hold():
    rng, codes, misses = np.random.default_rng(0), np.repeat([0, 1], [300, 100]), np.zeros(2)
    for _ in range(200):
        claims = rng.poisson(0.1, 400).astype(float)
        totals = extend.Experience(np.ones(400), claims, np.full(400, 0.1)).by_group(codes)
        _, low, high = relative_ratios(totals, 0, True)[:, 1]
        rates = rng.binomial([300, 100], [0.8, 0.6]) / [300, 100]
        _, least, most = impact_ratios(
            pd.DataFrame({"approval": rates, "approval_size": [300, 100]})
        )
        misses += not low <= 1 <= high, not least[1] <= 0.75 <= most[1]
    assert misses[0] <= 10
    assert 4 <= misses[1] <= 17  # the central 97% of a binomial with 200 trials at 5%


def test_a_small_group_that_is_approved_most_hides_no_adverse_impact():
    totals = pd.DataFrame({"approval": [0.8, 0.55, 0.9], "approval_size": [5000, 5000, 10]})
    ratio, _, high = impact_ratios(totals, 0.01)[:, 1]
    assert ratio == pytest.approx(0.55 / 0.9)
    assert high < 0.8


def test_a_saved_study_is_judged_again_and_shows_no_rows_group(study, tmp_path):
    loaded = xk.load(study.save(tmp_path / "study.xaikit"))
    pd.testing.assert_frame_equal(loaded.fairness["sex"].gap, study.fairness["sex"].gap)
    statuses = [
        loaded.judged_by(xk.Criteria(impact_ratio=at)).checks["fairness"].findings[1].status
        for at in (0.1, 0.8)
    ]
    assert statuses == ["passed", "flagged"]
    assert "sex" not in loaded.context.rows
    assert "sex: gap" in json.loads(loaded.to_json())["checks"]["fairness"]["tables"]
    names = {path.name for path in loaded.to_csv(tmp_path / "tables")}
    assert {"price-by-sex.csv", "gap-and-proxies-by-sex.csv", "error-rates-by-sex.csv"} <= names


def test_without_a_protected_column_nothing_is_said(trees):
    study = xk.compare(declare(trees, protected=None), ["pdp"], rows=10, budget=0)
    for own in (study, xk.Comparison([study["pdp"]])):
        assert not own.fairness
        assert not own.checks["fairness"].findings
        assert own.checks["fairness"].section is None


def test_no_group_has_under_ten_rows():
    test = TEST.assign(sex=SEXES.replace("(missing)", "M"))
    test.loc[:2, "sex"] = "X"
    found = tables(declare(xk.Predictions("noise"), test=test, features=["power"], loss="brier"))
    assert list(found.groups.index) == ["M", "F and X"]
    assert found.groups["rows"].sum() == len(test)
    assert found.calibration["rows"].min() >= 10
    assert found.gap.empty
    assert "a column of predictions cannot be called" in " ".join(found.notes)


def test_folds_and_groups_of_features():
    data = TEST[:200].assign(fold=np.arange(200) % 2)
    models = [MODEL, xk.Function(lambda X: special.expit(2 * odds(X)), link="logit")]
    options = {"target": "bad", "weight": "w", "protected": "sex", "features": FEATURES}
    folds = xk.Folds(models, data, fold="fold", groups={"rest": ["job", "noise"]}, **options)
    found = tables(folds.pooled)
    eta = gaps_of(odds(data) * (1 + data["fold"]), data).iloc[0]
    assert found.gap.sum().to_dict() == pytest.approx(eta.to_dict(), abs=1e-9)
    assert set(found.gap.index) == {"power", "rest", "(base values of the folds)"}
    assert set(found.proxies.index) == {"(all features)", "power", "rest"}
    data = data.assign(male=data["sex"].eq("M").astype(float))
    models = [lambda X, k=k: 1 + X["noise"] + k * X["male"] for k in (1, 2)]
    folds = xk.Folds(models, data, fold="fold", features=["noise", "male"], protected="male")
    free = 1 + data["noise"] + (1 + data["fold"]) * data["male"].mean()
    free *= (1 + data["noise"] + (1 + data["fold"]) * data["male"]).sum() / free.sum()
    means = tables(folds.pooled, "male").groups["discrimination_free"]
    assert means.tolist() == pytest.approx(free.groupby(data["male"]).mean().tolist())


def test_partitioned_data_give_the_tables_of_their_sample(trees, study, tmp_path):
    TEST.to_parquet(tmp_path / "test.parquet")
    whole = tables(declare(trees, test=tmp_path / "test.parquet", cutoff=0.35))
    pd.testing.assert_frame_equal(whole.groups, study.fairness["sex"].groups)
    sampled = tables(declare(trees, test=xk.Partitioned(tmp_path / "test.parquet", sample=300)))
    assert sampled.notes[0].startswith("The data are partitioned, so a sample of 3")
