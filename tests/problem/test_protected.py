"""Declaring protected columns, and the discrimination-free price."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import xaikit as xk
import zoo

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "power": RNG.uniform(1, 2, 120),
        "sex": RNG.choice(np.array(["F", "M", None]), 120),
        "age": np.where(np.arange(120) < 12, np.nan, RNG.integers(18, 60, 120)),
        "w": RNG.uniform(0, 2, 120),
    }
)


def price(X):
    return X["power"] ** (1 + (X["sex"] == "M")) + X["sex"].isna() * X["age"].fillna(9)


def labels_of(problem, name):
    codes = problem.data.protected[:, list(problem.protected).index(name)]
    return np.array(problem.protected[name].labels)[codes]


def test_a_protected_column_is_a_feature_only_if_the_model_reads_it():
    options = {"weight": "w", "protected": ["sex", "age"]}
    assert xk.Problem(lambda X: X["power"], DATA, **options).features == ["power"]
    reading = xk.Problem(lambda X: X["power"] + (X["sex"] == "F"), DATA, **options)
    assert reading.features == ["power", "sex"]
    assert (
        "The model reads the protected column sex, so the explained rows show it." in reading.notes
    )
    named = LinearRegression().fit(DATA[["power"]], DATA["w"])
    assert xk.Problem(named, DATA, **options).features == ["power"]
    with pytest.raises(xk.InputError, match=r"does not read the protected column 'sex'.*remove it"):
        xk.Problem(named, DATA, features=["power", "sex"], **options)


def test_groups_are_levels_or_bands():
    data = DATA.assign(code=np.arange(120) % 2, town=np.arange(120).astype(str))
    protected = {"sex": None, "age": [24, 49], "w": [], "code": None, "town": None}
    problem = xk.Problem(lambda X: X["power"], data, features=["power"], protected=protected)
    bands = pd.cut(data["age"], [0, 24, 49, 99], labels=["up to 24", "25 to 49", "over 49"])
    assert labels_of(problem, "age").tolist() == bands.astype(object).fillna("(missing)").tolist()
    assert labels_of(problem, "sex").tolist() == data["sex"].fillna("(missing)").tolist()
    assert labels_of(problem, "code").tolist() == data["code"].astype(str).tolist()
    assert np.unique(labels_of(problem, "w"), return_counts=True)[1].tolist() == [24] * 5
    assert (labels_of(problem, "town") == "(other)").sum() == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protected": "sax"}, "protected column 'sax' is not in data"),
        ({"protected": "sex", "test": DATA[["power"]]}, "protected column 'sex' is not in test"),
        ({"protected": DATA["sex"]}, "not as values"),
        ({"protected": "w", "weight": "w"}, "both protected and the weight"),
        ({"protected": "sex", "label": "sex"}, "both protected and the label"),
        ({"protected": {"age": [50, 20]}}, "give rising numbers"),
        ({"protected": {"sex": [1]}}, "does not hold numbers"),
        ({"protected": "sex", "test": DATA.assign(sex="f")}, "use one spelling"),
    ],
)
def test_bad_declarations(options, message):
    with pytest.raises(xk.InputError, match=message):
        xk.Problem(lambda X: X["power"], DATA, features=["power"], **options)


@pytest.mark.parametrize("groups", [None, {"who": ["sex", "age"]}])
def test_the_discrimination_free_price_averages_over_the_portfolio(groups):
    problem = xk.Problem(price, DATA, weight="w", protected="sex", groups=groups)
    each = [price(DATA.assign(sex=DATA["sex"].take([at] * 120).array)) for at in range(120)]
    plain = np.average(each, axis=0, weights=DATA["w"])
    assert xk.discrimination_free_price(problem, rebalance=False).tolist() == pytest.approx(plain)
    balanced = plain * (price(DATA) @ DATA["w"]) / (plain @ DATA["w"])
    found = xk.discrimination_free_price(problem, DATA[50:60].drop(columns="sex"))
    assert found.to_dict() == pytest.approx(dict(enumerate(balanced[50:60], 50)))


def test_rebalanced_probabilities_keep_the_total_and_no_price_needs_no_reader():
    data = DATA.assign(male=(DATA["power"] + RNG.normal(0, 0.2, 120) > 1.5).astype(int))
    X = data[["power", "male"]]
    model = LogisticRegression().fit(X, data["male"])
    found = xk.discrimination_free_price(xk.Problem(model, data, protected="male"))
    assert found.sum() == pytest.approx(model.predict_proba(X)[:, 1].sum())
    assert (np.diff(found[data["power"].argsort()]) > 0).all()
    with pytest.raises(xk.InputError, match="reads a protected column"):
        xk.discrimination_free_price(xk.Problem(model, data, protected="sex"))


def test_the_command_line_and_the_set_up_file(run, tmp_path):
    for name, rows in (("train", zoo.TRAIN), ("test", zoo.TEST)):
        extra = {"sex": np.where(rows["count"] > 1, "F", "M"), "born": np.arange(len(rows))}
        rows.assign(**extra).to_parquet(f"{name}.parquet")
    (tmp_path / "review.toml").write_text(
        'model = "small.txt"\ndata = "train.parquet"\ntest = "test.parquet"\ntarget = "count"\n'
        'explainers = ["pdp"]\nrows = 10\nbudget = 0\n'
        "[protected]\nsex = []\nborn = [99]\n[thresholds]\nfairness = 0.05"
    )
    status, out, errors = run("compare review.toml --json - -q")
    assert status == 3
    assert "Threshold not met: fairness = 0.05. The model's errors differ by sex." in errors
    tables = json.loads(out)["checks"]["fairness"]["tables"]
    assert tables["born: groups"]["index"] == ["up to 99", "over 99"]
    out = run("compare review.toml --json - -q --protected sex")[1]
    assert json.loads(out)["checks"]["fairness"]["tables"]["columns"]["index"] == ["sex"]
