"""Conditional permutation, its donors and LOCO, against closed forms and refits by hand."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.stats.multitest import multipletests

import xaikit as xk
from xaikit_explainers import LOCO, ConditionalPermutation

FEATURES, ROLES = ["cause", "proxy", "band"], {"target": "y", "weight": "w"}


def simulated(count, seed=0):
    """Only the cause matters. The proxy is skewed about it, and the band is a noisy category."""
    rng = np.random.default_rng(seed)
    cause, weights = rng.normal(size=count), rng.uniform(0.2, 2, count)
    band = np.array(list("bca"))[np.digitize(cause + rng.normal(size=count) / 2, [-0.5, 0.5])]
    columns = {"cause": cause, "proxy": cause + rng.exponential(0.6, count), "band": band}
    return pd.DataFrame(columns).assign(y=cause + rng.normal(size=count) / 2, w=weights)


def reads_proxies(X):
    return 0.6 * X["cause"] + 0.3 * (X["proxy"] - 0.6) + 0.3 * (X["band"] == "a") - 0.1


def split(model, data, **options):
    half = len(data) // 2
    return xk.Problem(model, data[:half], test=data[half:], **ROLES | options)


def test_the_test_holds_its_level_and_has_power():
    problems = (split(reads_proxies, simulated(800, seed), seed=seed) for seed in range(20))
    results = [xk.explain(p, "conditional_permutation", 1).importances for p in problems]
    found = (pd.DataFrame([result.p_values for result in results]) < 0.05).sum()
    assert found["cause"] == 20
    assert found["proxy"] + found["band"] <= 2


def test_conditional_permutation_matches_the_gaussian_closed_form():
    a, noise, c = np.random.default_rng(0).normal(size=(3, 6000))
    data = pd.DataFrame({"a": a, "b": 0.8 * a + 0.6 * noise, "c": c, "y": a + c, "w": 1.0})
    problem = split(lambda X: X["a"] + X["c"], data)
    found = xk.explain(problem, "conditional_permutation", 1).importances
    assert found.values.tolist() == pytest.approx([2 * 0.36, 0, 2], rel=0.1)
    assert found.p_values["b"] == 1
    grouped = xk.explain(problem, ConditionalPermutation(groups={"ab": ["a", "b"]}), 1)
    assert grouped.importances.values["ab"] == pytest.approx(2, rel=0.1)


def test_donors_follow_the_weighted_conditional_distribution():
    rng = np.random.default_rng(0)
    size = rng.choice([1.0, 2.0, np.nan], 3000)
    kind = np.where(rng.random(3000) < np.nan_to_num(size, nan=3) / 4, "a", "b")
    data = pd.DataFrame({"size": size, "kind": kind, "w": np.where(kind == "a", 3.0, 1.0)})
    problem = xk.Problem(lambda X: 1.0 * (X["kind"] == "a"), data, weight="w")
    donors = problem.engine.conditional.donors(problem.data, "kind", 20)
    drawn = problem.engine.permuted(problem.data, "kind", donors).mean(axis=0)
    for value in (1, 2, 3):
        rows = np.nan_to_num(size, nan=3) == value
        wanted = np.average(kind[rows] == "a", weights=data["w"][rows])
        assert drawn[rows].mean() == pytest.approx(wanted, abs=0.02)
    assert (donors != np.arange(3000)).all()


def test_there_are_no_p_values_on_training_rows():
    result = xk.explain(
        xk.Problem(reads_proxies, simulated(200), **ROLES), ConditionalPermutation()
    )
    assert result.importances.p_values is None
    assert "There are no p-values: they need a loss on test rows." in result.notes


def test_loco_equals_weighted_refits_by_hand_and_leaves_the_model_alone():
    data = simulated(400)
    train, test = data[:200], data[200:]

    def fitted(X, y, weights):
        labels = (OneHotEncoder(drop="first"), ["band"] * ("band" in X))
        coder = make_column_transformer(labels, remainder="passthrough")
        return make_pipeline(coder, LinearRegression()).fit(
            X, y, linearregression__sample_weight=weights
        )

    def losses(names):
        return (fitted(train[names], train["y"], train["w"]).predict(test[names]) - test["y"]) ** 2

    model = fitted(train[FEATURES], train["y"], train["w"])
    problem = split(model, data)
    before = pickle.dumps(model)
    changes = [losses([n for n in FEATURES if n != name]) - losses(FEATURES) for name in FEATURES]
    for explainer in (LOCO(), LOCO(fitted)):
        found = xk.explain(problem, explainer, 1).importances
        np.testing.assert_allclose(found.values, np.average(changes, 1, test["w"]), atol=1e-6)
    assert pickle.dumps(model) == before


def test_loco_trains_a_booster_again_with_its_offset_and_tests_the_change():
    rng = np.random.default_rng(0)
    X = simulated(600)[FEATURES].astype({"band": "category"})
    offset = rng.normal(size=600) / 2
    y = rng.poisson(np.exp(X["cause"] / 2 + offset))
    X.loc[::9, "proxy"] = np.nan

    def fitted(names):
        rows = lightgbm.Dataset(X[names][:300], y[:300], init_score=offset[:300])
        return lightgbm.train({"objective": "poisson", "verbose": -1, "num_leaves": 4}, rows, 10)

    def losses(names):
        eta = fitted(names).predict(X[names][300:], raw_score=True) + offset[300:]
        return 2 * (np.exp(eta) - y[300:] * eta)

    model = lightgbm.Booster(model_str=fitted(FEATURES).model_to_string())
    problem = split(model, X.assign(y=y, w=1.0, o=offset), offset="o")
    found = xk.explain(problem, "loco", 1).importances
    change = losses(["proxy", "band"]) - losses(FEATURES)
    assert found.values["cause"] == pytest.approx(change.mean())
    test = stats.ttest_1samp(change, 0, alternative="greater")
    assert found.p_values["cause"] == pytest.approx(test.pvalue)


def test_holm_matches_statsmodels():
    p_values = pd.Series([0.04, 0.001, 0.7, 0.03, 0.6])
    found = xk.Importances(p_values, p_values=p_values).adjusted_p_values
    np.testing.assert_allclose(found, multipletests(p_values, method="holm")[1])


def test_loco_refuses_what_it_cannot_refit():
    data = simulated(100).drop(columns="band")
    neighbours = KNeighborsRegressor().fit(data[["cause", "proxy"]], data["y"])
    for model, reason in ((neighbours, "no weights"), (lambda X: X["cause"], "cannot fit")):
        with pytest.raises(xk.NotApplicable, match=f"{reason}.*pass refit="):
            xk.explain(split(model, data), "loco")
    with pytest.raises(xk.InputError, match="a new fitted model"):
        xk.explain(split(neighbours, data), LOCO(lambda *_: neighbours))


def test_every_class_and_every_fold_is_tested():
    data = simulated(400).drop(columns="band")
    X, data["y"] = data[["cause", "proxy"]], pd.cut(data["y"], 3, labels=list("lmh")).astype(str)
    model = LogisticRegression().fit(X[:200], data["y"][:200])
    outputs = xk.Outputs(model, data[:200], test=data[200:], link="logit", **ROLES)
    for name in ("loco", "sage"):
        assert xk.explain(outputs, name, 1)["h"].importances.values.idxmax() == "cause"
    data = simulated(400).assign(fold=np.arange(400) % 2)
    folds = xk.Folds([reads_proxies] * 2, data, fold="fold", **ROLES)
    pooled = xk.explain(folds, "conditional_permutation", 4).importances.p_values
    each = [xk.explain(p, "conditional_permutation", 1).importances for p in folds.values()]
    shares = (data.groupby("fold")["w"].sum() ** 0.5).to_numpy()
    wanted = stats.combine_pvalues([part.p_values["proxy"] for part in each], "stouffer", shares)
    assert pooled["proxy"] == pytest.approx(wanted.pvalue)


def test_a_saved_review_shows_p_values_and_does_not_count_another_question_as_dissent(tmp_path):
    methods = ["permutation", "conditional_permutation"]
    study = xk.compare(split(reads_proxies, simulated(400)), methods, 10)
    study = xk.load(study.save(tmp_path / "study.xaikit"))
    assert list(study.feature_shares) == ["permutation"]
    page = study.to_html(tmp_path / "page.html").read_text("utf-8")
    for text in ("Adjusted p", "&lt; 0.001", "cause clearly adds", "answers another question"):
        assert text in page
