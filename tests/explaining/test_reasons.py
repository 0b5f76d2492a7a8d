"""The reasons for a decline, against Shapley values computed by brute force."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

import brute
import xaikit as xk

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": np.where(RNG.random(120) < 0.2, np.nan, RNG.normal(size=120)),
        "years": RNG.normal(size=120),
        "job": pd.Categorical(RNG.choice(["cook", "nurse", "pilot"], 120)),
        "unused": 1.0,
    },
    pd.RangeIndex(1000, 1120),
)
RISK = X["debt"].fillna(2) - X["years"] + (X["job"] == "cook") - 1
DATA = X.assign(bad=(RNG.random(120) < expit(2 * RISK)).astype(int), w=RNG.gamma(2, size=120))
NUMBERS = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["a", "b", "c"])


@pytest.fixture(scope="module")
def model():
    settings = {"n_estimators": 10, "min_child_samples": 5, "num_leaves": 6, "verbose": -1}
    return lightgbm.LGBMClassifier(**settings).fit(X, DATA["bad"])


def assert_reasons(found, pushes, rows, top):
    """Compare with the `top` largest positive pushes of each of these rows."""
    expected = [
        (label, rank, name, push)
        for label, own in pd.DataFrame(pushes, rows.index, rows.columns).iterrows()
        for rank, (name, push) in enumerate(own[own > 1e-9].nlargest(top).items(), start=1)
    ]
    lines = found[found["rank"] > 0]
    assert len(expected) > 3
    assert list(zip(lines["row"], lines["rank"], lines["feature"], strict=True)) == [
        line[:3] for line in expected
    ]
    assert lines["shortfall"].tolist() == pytest.approx([line[3] for line in expected])
    assert found["row"].unique().tolist() == rows.index.tolist()


@pytest.mark.parametrize(
    ("reference", "engine"), [("all", "auto"), ("borderline", "auto"), ("own", "blackbox")]
)
def test_reasons_are_the_largest_adverse_shapley_values(model, reference, engine):
    problem = xk.Problem(model, DATA, target="bad", weight="w", cutoff=0.4, engine=engine)
    chance = pd.Series(model.predict_proba(X)[:, 1], X.index)
    near = chance[chance < 0.4].nlargest(30, keep="all").index
    population = {"all": DATA, "borderline": DATA.loc[near], "own": DATA[:15]}[reference]
    given = population if reference == "own" else reference
    found = xk.reasons(problem, DATA[:20], top=2, reference=given)
    declined = X[:20][chance[:20] >= 0.4]
    pushes = brute.shapley(
        lambda rows: model.predict(rows, raw_score=True),
        declined,
        population[X.columns],
        population["w"],
    )
    assert_reasons(found, pushes, declined, 2)
    assert f" {len(population)} " in found.attrs["notes"][1]


def test_borderline_rows_are_a_tenth_of_the_approved_weight():
    data = pd.DataFrame({"x": np.arange(1001.0), "w": np.where(np.arange(1001) < 500, 1, 3)})
    problem = xk.Problem(lambda X: X["x"], data, weight="w", cutoff=1000)
    found = xk.reasons(problem, reference="borderline")
    assert found["shortfall"].tolist() == pytest.approx([1000 - np.mean(np.arange(933, 1000))])


def test_the_good_class_with_high_is_good_gives_the_same_reasons(model):
    usual = xk.reasons(xk.Problem(model, X, cutoff=0.4))
    turned = xk.Problem(model, X, output=0, cutoff=xk.Cutoff(0.6, high_is_good=True))
    pd.testing.assert_frame_equal(xk.reasons(turned), usual)
    assert "unused" not in set(usual["feature"])


def test_a_falling_link_still_gives_the_adverse_features():
    falling = xk.Link("negated", np.negative, np.negative)
    usual, other = (
        xk.reasons(xk.Problem(lambda X: X["a"] * X["b"] + X["c"], NUMBERS, cutoff=1, link=link))
        for link in (None, falling)
    )
    pd.testing.assert_frame_equal(usual, other)


def test_missing_values_have_their_own_wording(model):
    codes = xk.ReasonCodes(wording={"debt": "Too much {debt}"}, missing={"debt": "Not verified"})
    problem = xk.Problem(model, X, cutoff=xk.Cutoff(0.4, reasons=codes))
    debt = xk.reasons(problem).query("feature == 'debt'")
    values = X["debt"][debt["row"]].to_numpy()
    np.testing.assert_array_equal(debt["value"].astype(float), values)
    assert (
        debt["text"].tolist()
        == np.where(np.isnan(values), "Not verified", "Too much {debt}").tolist()
    )
    texts = set(xk.reasons(problem, missing={})["text"])
    assert texts == {"Too much {debt}", "debt is missing", "years", "job"}


def test_a_dummy_column_is_never_a_reason():
    plain = X[["years", "job"]].assign(job=X["job"].where(X["debt"].notna()))
    dummies = pd.get_dummies(plain, dummy_na=True, dtype=float)

    def risk(rows):
        return rows["years"] * (1 + rows["job_cook"]) + 2 * rows["job_nan"] + rows["job_cook"]

    with pytest.raises(xk.NotApplicable, match="declare them as a group"):
        xk.reasons(xk.Problem(risk, dummies, cutoff=1))
    found = xk.reasons(xk.Problem(risk, dummies, cutoff=1, groups=xk.suggest_groups(dummies)))
    declined = plain[risk(dummies) >= 1]
    pushes = brute.shapley(lambda rows: risk(pd.get_dummies(rows, dummy_na=True)), declined, plain)
    assert_reasons(found, pushes, declined, 4)
    jobs = found[found["feature"] == "job"]
    assert set(zip(jobs["value"], jobs["text"], strict=True)) == {
        ("cook", "job"),
        (None, "job is missing"),
    }


def test_a_group_with_a_missing_member_is_incomplete(model):
    problem = xk.Problem(model, X, cutoff=0.4, groups={"Money": ["debt", "years"]})
    money = xk.reasons(problem).query("feature == 'Money'")
    is_missing = X["debt"][money["row"]].isna()
    assert money["text"].tolist() == np.where(is_missing, "Money is incomplete", "Money").tolist()


def test_one_of_several_classes_is_explained_by_its_log_odds():
    model = LogisticRegression().fit(NUMBERS, NUMBERS.idxmax(axis=1))

    def chance(rows):
        return softmax(model.decision_function(rows), axis=1)[:, 1]

    declined = NUMBERS[chance(NUMBERS) >= 0.7]
    found = xk.reasons(xk.Problem(model, NUMBERS, output="b", cutoff=0.7))
    assert_reasons(found, brute.shapley(lambda r: logit(chance(r)), declined, NUMBERS), declined, 4)


def test_a_product_has_reasons_on_the_log_scale():
    parts = {"chance": lambda X: expit(X["a"] - X["b"]), "loss": lambda X: 1 + X["c"] ** 2}
    declined = NUMBERS[parts["chance"](NUMBERS) * parts["loss"](NUMBERS) >= 1]
    pushes = brute.shapley(
        lambda rows: np.log(parts["chance"](rows) * parts["loss"](rows)), declined, NUMBERS
    )
    found = xk.reasons(xk.Problem(xk.Product(parts), NUMBERS, cutoff=1), reference=NUMBERS)
    assert_reasons(found, pushes, declined, 4)


def test_the_offset_decides_but_is_no_reason():
    data = pd.DataFrame({"x": [0.0, 0.0, 3.0, 3.0], "shift": [0.0, 5.0, 0.0, -5.0]})
    problem = xk.Problem(
        xk.Function(lambda X: X["x"], link="identity", includes_offset=False),
        data,
        offset="shift",
        cutoff=2,
    )
    found = xk.reasons(problem, data.set_axis(list("abcd")))
    assert found[["row", "rank"]].to_numpy().tolist() == [["b", 0], ["c", 1]]
    assert found["text"][0].startswith("No feature")
    with pytest.raises(xk.InputError, match="includes the offset"):
        xk.reasons(problem, data[["x"]] + 1)


def test_sampling_noise_is_no_reason():
    data = brute.normal_frame(200, 14)
    rows = data[:30].assign(x13=0.0)  # its mean effect is zero by symmetry, but no single draw's is
    both = pd.concat([data, data.assign(x13=-data["x13"])], ignore_index=True)
    problem = xk.Problem(lambda X: brute.rugged(X.iloc[:, :13]) + X["x13"], both, cutoff=0.5)
    found = xk.reasons(problem, rows, top=14, budget=600)
    assert found["row"].nunique() > 10
    assert (found["feature"] == "x13").sum() <= 1


def test_each_fold_gives_the_reasons_of_its_own_model(tmp_path):
    data = NUMBERS.assign(fold=np.arange(60) % 2)
    models = [lambda X: X["a"] + X["b"], lambda X: X["c"] - X["b"]]
    folds = xk.Folds(models, data, fold="fold", cutoff=0.5)
    found = xk.reasons(folds, data)
    for fold, own in enumerate(models):
        declined = NUMBERS[(data["fold"] == fold) & (own(NUMBERS) >= 0.5)]
        pushes = brute.shapley(own, declined, NUMBERS)
        assert_reasons(found[found["row"] % 2 == fold], pushes, declined, 4)
    written = pd.read_parquet(xk.write_reasons(folds, data, tmp_path / "reasons.parquet"))
    assert written["shortfall"].tolist() == pytest.approx(found["shortfall"].tolist())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top": 0}, "top"),
        ({"reference": "approved"}, "'borderline'"),
        ({"wording": {"dept": "Debt"}}, "wording of the reasons.*debt"),
        ({"missing": {"debt": ""}}, "some text"),
        ({"reference": X[["debt"]]}, "years"),
    ],
)
def test_bad_settings_are_refused(model, settings, message):
    with pytest.raises(xk.InputError, match=message):
        xk.reasons(xk.Problem(model, X, cutoff=0.4), **settings)


def test_reasons_need_a_cutoff_and_a_model():
    with pytest.raises(xk.InputError, match="no cutoff"):
        xk.reasons(xk.Problem(lambda X: X["a"], NUMBERS))
    with pytest.raises(xk.NotApplicable, match="can be called"):
        xk.reasons(xk.Problem(xk.Predictions("a"), NUMBERS, cutoff=0))


def test_the_command_writes_a_partitioned_portfolios_reasons(model, run, tmp_path):
    data = DATA.assign(id=[f"loan {at}" for at in range(120)]).iloc[
        np.argsort(model.predict_proba(X)[:, 1])  # so that the first file has no declined row
    ]
    data = data.reset_index(drop=True)
    (tmp_path / "loans").mkdir()
    for at in range(3):
        data[40 * at : 40 * at + 40].to_parquet(tmp_path / "loans" / f"{at}.parquet")
    data[:30].to_parquet("good.parquet")
    model.booster_.save_model("credit.txt")
    (tmp_path / "setup.toml").write_text(
        'model = "credit.txt"\ndata = "loans"\nlabel = "id"\ncutoff = 0.4\n'
        '[reasons]\nreference = "good.parquet"\n'
        '[reasons.wording]\ndebt = "Too much"\n[reasons.missing]\ndebt = "Unknown"'
    )
    assert run("explain setup.toml --reasons why.parquet --top 2 -q") == (0, "", "")
    expected = xk.reasons(
        xk.Problem(model, data, label="id", cutoff=0.4),
        data,
        top=2,
        reference=data[:30],
        wording={"debt": "Too much"},
        missing={"debt": "Unknown"},
    )
    found = pd.read_parquet("why.parquet")
    for name in ("row", "label", "rank", "feature", "text"):
        assert found[name].tolist() == expected[name].tolist()
    assert found["shortfall"].tolist() == pytest.approx(expected["shortfall"].tolist())
    assert found["value"].isna().tolist() == (expected["text"] == "Unknown").tolist()
    record = json.loads(parquet.read_schema("why.parquet").metadata[b"xaikit_reasons"])
    assert record["notes"] == list(expected.attrs["notes"])
    assert "not a file of attributions" in run("explain setup.toml -o why.parquet")[2]
    assert "--reasons FILE" in run("explain setup.toml")[2]
