"""GAMs, models' own shape functions, the ladder, edits and MIDRegressor."""

import numpy as np
import pandas as pd
import pygam
import pytest
import statsmodels.api as sm
from interpret import glassbox
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import xaikit as xk
import zoo
from xaikit.extend import as_link
from xaikit_explainers import GAM, MID, MIDRegressor, ladder
from zoo import TEST, TRAIN


def smooth(X):
    km = (X["annual km"] / 10).fillna(-3)
    return np.sin(X["age"] / 10) + km + X["region"].isna() - (X["region"] == "east")


def test_gam_recovers_curves_factors_and_missing_values():
    problem = xk.Problem(smooth, TRAIN, test=TEST, features=zoo.FEATURES, weight="w")
    study = xk.compare(problem, ["gam", "shapley"])
    assert_allclose(
        study["gam"].attributions.values, study["shapley"].attributions.values, atol=0.02
    )


def test_gam_equals_pygams_own_weighted_fit():
    problem = xk.Problem(xk.Predictions("amount"), TRAIN, features=["age", "zero"], weight="w")
    found = xk.explain(problem, GAM(8, 0.5, [("age", "zero")])).surrogate.predict(TEST)
    terms = pygam.s(0, 8, lam=0.5) + pygam.s(1, 8, lam=0.5) + pygam.te(0, 1, n_splines=6, lam=0.5)
    columns = TRAIN[["age", "zero"]], TRAIN["amount"], TRAIN["w"] / TRAIN["w"].mean()
    own = pygam.LinearGAM(terms).fit(*(column.to_numpy() for column in columns))
    assert_allclose(found, own.predict(TEST[["age", "zero"]]), atol=1e-5)


def test_a_gam_shows_its_own_curve_with_the_intervals_of_least_squares():
    model = pygam.LinearGAM(pygam.l(0, lam=1e-9)).fit(TRAIN[["age"]], TRAIN["amount"].to_numpy())
    table = xk.explain(xk.Problem(model, TRAIN[["age"]]), "gam").effects["age"]
    line = sm.OLS(TRAIN["amount"], sm.add_constant(TRAIN["age"])).fit()
    from_mean = table["value"] - TRAIN["age"].mean()
    assert_allclose(table["effect"], line.params["age"] * from_mean, rtol=1e-4)
    assert_allclose(table["stderr"], line.bse["age"] * from_mean.abs(), rtol=1e-3)


def test_an_ebm_shows_its_own_shape_with_its_bags_spread():
    model = glassbox.ExplainableBoostingRegressor(
        outer_bags=4, max_rounds=40, interactions=0, n_jobs=1
    )
    model.fit(TRAIN[["age", "region"]], TRAIN["amount"])
    result = xk.explain(xk.Problem(model, TRAIN), "ebm")
    table = result.effects["age"]
    bins = np.searchsorted(model.bins_[0][0], table["value"], side="right") + 1
    bags = model.bagged_scores_[0][:, bins]
    bags = bags - np.average(bags, axis=1, weights=table["weight"])[:, None]
    assert_allclose(table["effect"], bags.mean(axis=0), atol=1e-9)
    assert_allclose(table["stderr"], bags.std(axis=0), atol=1e-9)
    assert result.fidelity["r2"]["train"] == pytest.approx(1)
    assert len(result.plot.effects("age").collections) > 1


@pytest.fixture(scope="module")
def portfolio():
    data = zoo.policies(24_000, 7)
    data["log_w"] = np.log(data["w"])
    data["count"] = np.random.default_rng(0).poisson(data["w"] * truth(data))
    return data[:12_000], data[12_000:]


def truth(X):
    return np.exp(((X["age"] - 50) / 30) ** 2 + 0.4 * X["zero"] * (X["region"] == "east") - 0.5)


@pytest.fixture(scope="module")
def climbed(portfolio):
    model = xk.Function(truth, link="log", includes_offset=False)
    options = {"features": zoo.FEATURES, "target": "count", "offset": "log_w"}
    return ladder(xk.Problem(model, portfolio[0], test=portfolio[1], **options), pairs=3)


def test_the_ladder_finds_the_curve_and_the_one_pair(climbed, portfolio):
    rungs, test = climbed.rungs, portfolio[1]
    assert list(rungs.index[:4]) == ["constant", "linear", "GAM", "+ zero × region"]
    assert (rungs["gain"] > 3 * rungs["gain_stderr"])[["GAM", "+ zero × region"]].all()
    assert climbed.findings[0] == "1 of the 3 pairs clearly cut the loss: zero × region."
    expected = np.exp(climbed.models["GAM"].predict(test)) * test["w"]
    assert rungs["loss"]["GAM"] == pytest.approx(
        metrics.mean_poisson_deviance(test["count"], expected)
    )
    assert len(climbed.plot().get_yticklabels()) == 7


def test_the_linear_rung_has_statsmodels_relativities(climbed, portfolio):
    train = portfolio[0]
    km = train["annual km"]
    design = pd.get_dummies(train["region"], dummy_na=True).drop(columns="west").astype(float)
    design = design.assign(age=train["age"], km=km.fillna(km.mean()), gap=km.isna() * 1.0)
    design = design.assign(start=train["start"] - 20_240_101, zero=train["zero"], const=1.0)
    fit = sm.GLM(train["count"], design, sm.families.Poisson(), offset=train["log_w"]).fit()
    found = climbed.coefficients.set_index(["feature", "change"])["relativity"]
    keys = [
        ("age", "per unit"),
        ("region", "east against west"),
        ("annual km", "missing against the mean"),
    ]
    assert_allclose(found[keys], np.exp(fit.params[["age", "east", "gap"]]), rtol=1e-4)


def test_a_classifiers_ladder_has_weighted_odds_ratios():
    problem = zoo.case("multiclass forest").problem(
        TRAIN.dropna(), test=TEST.dropna(), target="band", weight="w"
    )
    train = TRAIN.dropna().assign(start=lambda frame: frame["start"] - 20_240_101)
    X, y = sm.add_constant(train[zoo.NUMBERS]), train["band"] == "low"
    fit = sm.GLM(y, X, sm.families.Binomial(), var_weights=train["w"]).fit()
    assert_allclose(
        ladder(problem, 0).coefficients["odds ratio"], np.exp(fit.params[1:]), rtol=2e-3
    )


@pytest.mark.parametrize(
    "method",
    [MID(None, 12, smoothing=0), MID(None, 12, smoothing=0, basis="constant"), GAM()],
    ids=["linear", "steps", "spline"],
)
def test_flattening_changes_only_its_range_and_keeps_the_mean(problem, method):
    before = xk.explain(problem, method).surrogate
    edited = xk.edit(problem, before, xk.Flatten("age", 30, 50))
    old, new = (model.only("age").predict(TRAIN) for model in (before, edited.model))
    inside = TRAIN["age"].between(30, 50)
    assert_allclose(new[~inside], old[~inside], atol=1e-12)
    assert_allclose(new[inside], np.average(old[inside], weights=TRAIN["w"][inside]), atol=1e-12)
    predicted = np.exp(edited.model.predict(TEST))
    loss = metrics.mean_poisson_deviance(TEST["count"], predicted, sample_weight=TEST["w"])
    assert edited.changes.loc["loss", "after"] == pytest.approx(loss)
    assert edited.changes.loc["r2", "change"] < 0


def test_edits_report_the_total_and_can_keep_it(problem):
    before, change = xk.explain(problem, MID(None)).surrogate, xk.Flatten("age")
    moved, kept = (xk.edit(problem, before, change, rebalance=flag) for flag in (False, True))
    old, new, same = (
        np.average(np.exp(model.predict(TEST)), weights=TEST["w"])
        for model in (before, moved.model, kept.model)
    )
    assert moved.changes.loc["mean"].tolist()[:3] == pytest.approx([old, new, new - old])
    assert f"total by {100 * abs(new / old - 1):.1f}" in moved.notes[0]
    assert same == pytest.approx(old, rel=1e-10) != new
    assert kept.changes.loc["mean", "change"] == pytest.approx(0, abs=1e-10)


def test_monotone_is_isotonic_regression_and_levels_can_be_pooled(problem):
    before = xk.explain(problem, MID(None, 600, smoothing=0)).surrogate
    edits = xk.Monotone("age", increasing=False), xk.Flatten("region", levels=["east", "west"])
    model = xk.edit(problem, before, *edits).model
    old = before.only("age").predict(TRAIN)
    expected = IsotonicRegression(increasing=False).fit_transform(
        TRAIN["age"], old, sample_weight=TRAIN["w"]
    )
    assert_allclose(model.only("age").predict(TRAIN), expected, atol=1e-9)
    assert model["region"].coefficients[0] == model["region"].coefficients[2]
    assert xk.Problem(model, TRAIN).link.name == "log"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (xk.Monotone("region"), "have no order"),
        (xk.Flatten("region", 1, 2), "give its levels"),
        (xk.Flatten("region", levels=["East"]), "did you mean 'east'"),
        (xk.Flatten("age", 200, 300), "No background row"),
        (xk.Flatten("Age"), "did you mean 'age'"),
    ],
)
def test_an_impossible_edit_is_refused(problem, study, change, message):
    with pytest.raises(xk.InputError, match=message):
        xk.edit(problem, study["mid"].surrogate, change)


@parametrize_with_checks([MIDRegressor()])
def test_mid_regressor_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_mid_regressor_takes_categories_missing_values_and_a_link():
    X, y = TRAIN[zoo.FEATURES], np.exp(TRAIN["age"] / 40 + TRAIN["region"].isna())
    model = MIDRegressor(smoothing=0, link="log").fit(X, y, TRAIN["w"])
    assert_allclose(model.predict(X), y)


@pytest.mark.parametrize(
    "link", ["probit", "cloglog", "sqrt", xk.Link("cube", lambda p: p**3, np.cbrt)], ids=str
)
def test_mid_and_its_curves_follow_any_link(link):
    inverse = as_link(link).inverse
    problem = xk.Problem(lambda X: inverse(X["age"] / 100), TRAIN[["age"]], link=link)
    result = xk.explain(problem, "mid")
    assert result.summary().fidelity["uninterpreted_response"].item() < 1e-12
    curve = result.plot.ice("age", scale="response").collections[-1].get_segments()[0]
    assert_allclose(curve[:, 1], inverse(curve[:, 0] / 100), atol=1e-5)


def test_gam_follows_a_long_tailed_feature():
    data = pd.DataFrame({"a": np.random.default_rng(0).lognormal(0, 2, 3000)})
    problem = xk.Problem(lambda X: np.log(X["a"]), data[:2000], test=data[2000:])
    assert xk.explain(problem, "gam").fidelity["r2"]["test"] > 0.99


def test_mid_regressor_keeps_integer_column_names():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[2, 1, 0])
    y = X[0] * X[1]
    assert MIDRegressor([(0, 1)], smoothing=0).fit(X, y).score(X, y) == pytest.approx(1)


def test_a_ladder_refuses_a_loss_that_does_not_score_a_mean():
    with pytest.raises(xk.InputError, match="fits predict the mean"):
        ladder(zoo.case("ridge").problem(test=TEST, target="amount", loss="quantile:0.9"))


def test_one_class_of_several_can_be_edited():
    problem = zoo.case("lightgbm multiclass").problem(test=TEST, target="band")
    climbed = ladder(problem, 0)
    changes = xk.edit(problem, climbed.models["GAM"], xk.Monotone("age")).changes
    assert changes.loc["loss", "before"] == pytest.approx(climbed.rungs["loss"]["GAM"])


def test_dates_are_flattened_and_read_by_the_day():
    data = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=200), "y": np.arange(200.0)})
    problem = xk.Problem(xk.Predictions("y"), data, test=data, target="y")
    climbed = ladder(problem, 0)
    assert climbed.coefficients.iloc[0].tolist() == ["t", "per day", pytest.approx(1, 1e-3)]
    model = xk.edit(problem, climbed.models["linear"], xk.Flatten("t", low="2020-06-01")).model
    assert np.ptp(model.predict(data[152:])) < 1e-9 < np.ptp(model.predict(data[151:]))
