"""Regions: planted switches, the scores against brute force, and what is made of the result."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brute
import xaikit as xk
from xaikit.extend import roundest
from xaikit_explainers import Regions

QUICK = Regions(samples=0)


def policies(count, seed=0):
    rng = np.random.default_rng(seed)
    kinds = pd.Categorical.from_codes(rng.integers(-1, 6, count), list("abcdef"))
    data = pd.DataFrame({"age": rng.integers(18, 80, count), "x": rng.normal(size=count)})
    km = np.where(rng.random(count) < 0.2, np.nan, rng.uniform(0, 1, count))
    return data.assign(km=km, kind=kinds, w=rng.uniform(0.1, 1, count) + (data["age"] < 40))


DATA = policies(2000)


def switched(is_on):
    return lambda X: np.where(is_on(X), 1, -1) * np.tanh(X["x"]) + X["age"] / 50


def tangled(X):
    slope = 2.0 * (X["age"] > 40) + X["kind"].isin(["a", "b"]) * X["km"].fillna(2)
    return slope * X["x"] + X["age"] * X["km"].fillna(0) / 50


@pytest.mark.parametrize(
    ("is_on", "rules"),
    [
        (lambda X: X["age"] > 37, ["age ≤ 37", "age > 37"]),
        (lambda X: X["km"] <= 0.35, ["km ≤ 0.35", "(km > 0.35 or missing)"]),
        (lambda X: X["km"] > 0.7, ["(km ≤ 0.7 or missing)", "km > 0.7"]),
        (lambda X: X["km"].isna(), ["km is not missing", "km is missing"]),
        (
            lambda X: X["kind"].isin(["b", "e"]),
            ["kind is one of {“b”, “e”}", "kind is not one of {“b”, “e”}"],
        ),
        (
            lambda X: (X["kind"] == "c") | X["kind"].isna(),
            ["(kind is “c” or missing)", "kind is not one of {“c”, missing}"],
        ),
        (lambda X: X["age"].between(31, 60), ["(age ≤ 30 or age > 60)", "30 < age ≤ 60"]),
    ],
)
def test_finds_a_planted_switch_and_stops(is_on, rules):
    result = xk.explain(xk.Problem(switched(is_on), DATA, weight="w"), QUICK, 1)
    assert sorted(result.tables["regions"]["rule"]) == sorted(rules)
    fresh = policies(300, seed=1)
    assert_allclose(result.surrogate.predict(fresh), switched(is_on)(fresh), atol=0.03)


def test_an_additive_model_has_one_region():
    X = DATA.assign(twin=DATA["x"] + DATA["age"] / 300).drop(columns="w")

    def jumpy(X):
        return 3.0 * (X["x"] > 0.33) + np.sin(4 * X["twin"]) + X["km"].fillna(1) * 2

    settings = {"max_depth": 1, "verbose": -1, "learning_rate": 0.5}
    stumps = lightgbm.train(settings, lightgbm.Dataset(X, jumpy(X)), 30)
    for model in (jumpy, stumps, lambda X: 0 * X["x"]):
        result = xk.explain(xk.Problem(model, X), Regions(samples=4000), 1)
        assert result.tables["regions"]["rule"].tolist() == ["all rows"]
        assert result.tables["regions"]["disagreement"].tolist() == [0]


def test_weights_decide_which_switch_matters():
    def model(X):
        return X["x"] * np.where(X["km"].isna(), X["age"] > 50, X["kind"] == "a")

    for heavy, feature in ((DATA["km"].isna(), "age"), (DATA["km"].notna(), "kind")):
        problem = xk.Problem(model, DATA.assign(w=1 + 99 * heavy), weight="w")
        assert feature in xk.explain(problem, Regions(2, samples=0), 1).surrogate.regions[0].rule


@pytest.fixture(scope="module")
def scored():
    test, background = policies(60, seed=1), policies(80, seed=2)
    problem = xk.Problem(tangled, DATA, test=test, background=background, weight="w")
    return problem, xk.explain(problem, Regions(3), 5), test, background


def test_the_scores_match_brute_force(scored):
    _, result, test, background = scored
    table, gains = result.tables["regions"], result.tables["region_gains"].set_index("measure")
    masks = np.vstack([np.eye(4), 1 - np.eye(4), np.zeros(4), np.ones(4)]).astype(bool)

    def disagreement(rows, donors):
        X, Z = rows.drop(columns="w"), donors.drop(columns="w")
        v = brute.coalition_values(tangled, X, Z, donors["w"], masks)
        dependence, occlusion = v[:, :4] - v[:, [8]], v[:, [9]] - v[:, 4:8]
        return np.average(((dependence - occlusion) ** 2).sum(axis=1), weights=rows["w"])

    assert len(table) == 3
    for row, region in zip(table.itertuples(), result.surrogate.regions, strict=True):
        rows, donors, fitted = (part[region.covers(part)] for part in (test, background, DATA))
        errors = tangled(rows) - result.surrogate.predict(rows)
        assert_allclose(row.error**2, np.average(errors**2, weights=rows["w"]))
        assert_allclose(row.coverage, rows["w"].sum() / test["w"].sum())
        assert_allclose(row.prediction, np.average(tangled(fitted), weights=fitted["w"]))
        assert_allclose(row.disagreement_before, disagreement(rows, background))
        assert_allclose(row.disagreement, disagreement(rows, donors))
        terms = result.surrogate.terms(fitted)
        assert_allclose(np.average(terms, axis=0, weights=fitted["w"]), 0, atol=1e-9)
    removed = 1 - table["coverage"] @ table["disagreement"] / disagreement(test, background)
    assert_allclose(gains.loc["disagreement", ["removed", "stderr"]], [removed, 0])


def test_the_sampled_disagreement_is_near_the_exact_one(scored):
    problem, exact, *_ = scored
    result = xk.explain(problem, Regions(3, samples=45_000), 5)
    found, wanted = (r.tables["region_gains"].iloc[1] for r in (result, exact))
    assert 0 < found["stderr"] < 0.05
    assert abs(found["removed"] - wanted["removed"]) < 3 * found["stderr"]
    assert result.cost.model_rows <= 45_000


def test_each_region_has_the_weighted_least_squares_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("pqr"), (3000, 3)), columns=list("abc"))
    data["y"] = 5 * (data["a"] == "p") * (data["b"] == "q") + (data["b"] == data["c"])
    data["w"] = rng.uniform(0.1, 2, len(data))
    problem = xk.Problem(xk.Predictions("y"), data, test=data, weight="w")
    result = xk.explain(problem, Regions(2), 1)
    assert "cannot be called" in " ".join(result.notes)

    def squares(rows):
        A, root = pd.get_dummies(rows[list("abc")], dtype=float), np.sqrt(rows["w"])
        fit = np.linalg.lstsq(A.mul(root, axis=0), rows["y"] * root, rcond=None)[0]
        return rows["w"] @ (rows["y"] - A @ fit) ** 2 / data["w"].sum()

    after = sum(squares(data[region.covers(data)]) for region in result.surrogate.regions)
    found = result.tables["region_gains"].loc[0, ["before", "after"]].astype(float)
    # The fits are penalised as far as that adds a thousandth to their error on validation rows.
    assert_allclose(found, [squares(data), after], rtol=0.01)


def test_every_row_has_one_region_even_with_unseen_values(scored):
    surrogate = scored[1].surrogate
    rows = policies(50).assign(kind="new", age=np.nan)
    rows = pd.concat([rows, policies(50)])
    assert (sum(region.covers(rows) * 1 for region in surrogate.regions) == 1).all()
    bases = np.array([region.surrogate.intercept for region in surrogate.regions])
    totals = bases[surrogate.locate(rows)] + surrogate.terms(rows).sum(axis=1)
    assert_allclose(totals, surrogate.predict(rows))


def test_limits_on_rules_are_kept():
    result = xk.explain(xk.Problem(tangled, DATA), Regions(4, 1, 0.3, samples=0), 1)
    numbers = result.surrogate.locate(DATA)
    assert 1 < len(set(numbers)) <= 3
    assert np.bincount(numbers).min() > 0.27 * len(DATA)
    assert not any(" and " in rule for rule in result.tables["regions"]["rule"])


def test_cuts_read_as_their_columns_do():
    assert roundest(0.2871, 0.3312, np.dtype(float))[0] == 0.3
    assert roundest(-7, 12, np.dtype(int))[0] == 0
    assert roundest(37, 40, np.dtype(int))[0] == 37
    data = DATA[["x"]].assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA["age"], "D"),
        single=DATA["km"].fillna(0).round(1).astype(np.float32),
    )
    switches = {
        "day ≤ 2024-02-10": lambda X: X["day"] <= "2024-02-10",
        "single ≤ 0.3": lambda X: X["single"] < 0.35,
    }
    for rule, is_on in switches.items():
        result = xk.explain(xk.Problem(lambda X, on=is_on: X["x"] * on(X), data), QUICK, 1)
        assert result.surrogate.regions[0].rule == rule
        assert (result.surrogate.regions[0].covers(data) == is_on(data)).all()


def test_a_switch_is_found_among_many_features_and_levels():
    rng = np.random.default_rng(0)
    data = brute.normal_frame(1500, 11).assign(town=rng.geometric(0.08, 1500).astype(str))
    problem = xk.Problem(lambda X: X["x10"] * X["town"].isin(["2", "7"]) + X["x0"], data)
    assert xk.explain(problem, QUICK, 1).surrogate.regions[0].rule == "town is one of {“2”, “7”}"


def test_partitions_are_all_fitted_and_scored(tmp_path):
    data = DATA.sort_values("age")
    for number, start in enumerate(range(0, len(data), 500)):
        data[start : start + 500].to_parquet(tmp_path / f"{number}.parquet")
    parts = xk.Partitioned(tmp_path, sample=800)
    model = switched(lambda X: X["age"] > 40)
    result = xk.explain(xk.Problem(model, parts, test=parts, weight="w"), QUICK, 1)
    young, table = data[data["age"] <= 40], result.tables["regions"]
    assert table["rows"].tolist() == [len(young), len(data) - len(young)]
    assert_allclose(table["prediction"][0], np.average(model(young), weights=young["w"]))


def test_it_is_saved_drawn_and_reviewed(tmp_path):
    data = DATA.assign(kind=DATA["kind"].cat.rename_categories({"a": "<b>$a$"}))
    problem = xk.Problem(switched(lambda X: X["kind"] == "<b>$a$"), data, weight="w")
    result = xk.explain(problem, Regions(samples=4000), 5)
    study = xk.load(xk.Comparison({"regions": result}).save(tmp_path / "study.xaikit"))
    loaded = study["regions"]
    assert (loaded.surrogate.predict(data) == result.surrogate.predict(data)).all()
    widths = [bar.get_width() for bar in loaded.plot.regions().patches]
    assert_allclose(widths, result.tables["regions"][["error_before", "error"]].T.stack())
    ax = loaded.plot.regional_effects()
    x, y = ax.lines[0].get_data()
    assert ax.get_xlabel() == "x"
    assert np.ptp(y - np.tanh(x)) < 0.05
    page = study.to_html(tmp_path / "page.html").read_text("utf-8")
    assert "<h2>Regions</h2>" in page
    assert "kind is not “&lt;b&gt;$a$”" in page
    assert study.complexity.isna().all()  # what regions gain is not all due to pairs


@pytest.mark.parametrize(
    "settings", [{"max_regions": 0}, {"conditions": 1.5}, {"min_coverage": 0.6}, {"samples": -1}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(xk.InputError, match=next(iter(settings))):
        Regions(**settings)
