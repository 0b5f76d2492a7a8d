"""The impact of proposed prices, against plain pandas on the models' own predictions."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import xaikit as xk
from xaikit.files import partitions

RNG, COUNT = np.random.default_rng(0), 600
DATA = pd.DataFrame(
    {
        "age": RNG.choice([20, 30, 40, 50, 60], COUNT),
        "zone": pd.Categorical(RNG.choice(["north", "south", "=east"], COUNT)),
        "power": pd.Series(RNG.uniform(1, 3, COUNT)).mask(RNG.random(COUNT) < 0.1),
        "years": RNG.uniform(0.2, 1, COUNT),
        "policy": [f"SECRET{n}" for n in range(COUNT)],
    }
)
DATA.loc[DATA["age"] == 20, "zone"] = "south"  # so that a real change is not a partial effect
DATA["claims"] = RNG.poisson(100, COUNT)
YEARS = DATA["years"]


def old(X):
    return 100 * np.where(X["zone"] == "south", 1.2, 1) * (X["age"] / 40) ** -0.5


def factors(X):
    young, power = np.where(X["age"] < 25, 1.4, 1), (X["power"].fillna(2) / 2) ** 0.3
    return pd.DataFrame({"age": young, "zone": 1.0, "power": power}, X.index)


def new(X):
    return 1.03 * old(X) * factors(X).prod(axis=1)


def problems(first=old, second=new, data=DATA, **options):
    options = {"weight": "years"} | options
    return (
        xk.Problem(first, data, features=["age", "zone"], **options),
        xk.Problem(second, data, features=["power", "zone", "age"], **options),
    )


OLD, NEW = old(DATA), new(DATA)


@pytest.fixture(scope="module")
def found():
    return xk.impact(*problems(label="policy"), movers=3)


@pytest.mark.parametrize("is_rebalanced", [False, True])
def test_every_total_is_that_of_pandas(found, is_rebalanced):
    own = found.rebalanced if is_rebalanced else found
    prices = NEW * (YEARS @ OLD / (YEARS @ NEW) if is_rebalanced else 1)
    change = prices / OLD - 1
    table = pd.DataFrame({"policies": 1, "exposure": YEARS, "premium": YEARS * OLD})
    assert own.change == pytest.approx(YEARS @ prices / (YEARS @ OLD) - 1)
    edges = [-np.inf, *own.bands.index.get_level_values("to")]
    shares = table.groupby(pd.cut(change, edges), observed=False).sum() / table.sum()
    assert_allclose(own.bands[list(table)], shares)
    assert own.losers["policies"] == pytest.approx((change > 0.1).mean())
    assert own.winners["rows"] == (change < -0.1).sum()
    median = own.quantiles[0.5]
    assert YEARS @ (change < median - 1e-9) < YEARS.sum() / 2 <= YEARS @ (change < median + 1e-9)
    table = table.assign(proposed=YEARS * prices, losers=change > 0.1)
    for name in ("age", "zone"):
        sums, bands = table.groupby(DATA[name], observed=True).sum(), own.by_feature[name]
        assert_allclose(bands["change"], sums["proposed"] / sums["premium"] - 1)
        assert_allclose(bands["proposed"], sums["proposed"] / sums["exposure"])
        assert_allclose(bands["losers"], sums["losers"] / sums["policies"])
    gaps = table[DATA["power"].isna()].sum()
    assert_allclose(
        own.by_feature["power"].loc["missing", ["rows", "change"]],
        [gaps["policies"], gaps["proposed"] / gaps["premium"] - 1],
    )


def test_profiles_name_who_wins_and_loses(found):
    change, lines = NEW / OLD - 1, found.profiles.set_index(["group", "feature"])
    is_young = DATA["age"] == 20
    assert lines.loc["losers", "age"].tolist() == [
        "up to 20",
        pytest.approx(is_young[change > 0.1].mean()),
        pytest.approx(is_young.mean()),
    ]
    weak = lines.loc["winners", "power"]
    is_weak = DATA["power"] <= float(weak["band"].removeprefix("up to "))
    assert weak["share"] == is_weak[change < -0.1].mean()
    assert weak["overall"] == pytest.approx(is_weak.mean(), abs=0.01)  # the label is rounded
    assert "proposed ÷ in force − 1" in repr(found)
    assert "age up to 20 (" in repr(found)


@pytest.mark.parametrize(("cap", "floor"), [(0.15, None), (0.333, 0.05), (0.5, 0), (9, None)])
def test_a_cap_costs_what_clipping_does(found, cap, floor):
    def limited(prices):
        return prices.clip(OLD * (1 - (1 if floor is None else floor)), OLD * (1 + cap))

    capped, is_held = found.capped(cap, floor), limited(NEW) != NEW
    assert capped["cost"] == pytest.approx(YEARS @ (NEW - limited(NEW)))
    assert capped["policies"] == pytest.approx(is_held.mean())
    assert capped["premium"] == pytest.approx(YEARS @ (OLD * is_held) / (YEARS @ OLD))
    assert capped["change"] == pytest.approx(YEARS @ limited(NEW) / (YEARS @ OLD) - 1)
    assert YEARS @ limited(NEW * (1 + capped["uplift"])) == pytest.approx(YEARS @ NEW)


def test_a_cap_below_the_overall_change_cannot_be_won_back(found):
    assert np.isnan(found.capped(0.05)["uplift"])
    for wrong in (-0.1, "15%", np.nan):
        with pytest.raises(xk.InputError, match=r"such as 0\.15"):
            found.capped(wrong)


def true_reasons(logs, change):
    """Share out each change in proportion to the centred logs of its factors."""
    return (logs - YEARS @ logs / YEARS.sum()).mul(change / np.log1p(change), axis=0)


def test_movers_are_the_extremes_with_the_factors_that_moved_them(found):
    change = (NEW / OLD - 1).sort_values(ascending=False)
    rows = [*change.index[:3], *change.index[-3:]]
    assert found.movers["label"].to_dict() == DATA["policy"][rows].to_dict()
    assert_allclose(found.movers["change"], change[rows])
    expected = true_reasons(np.log(factors(DATA)), change).loc[rows]
    assert_allclose(found.reasons[list(expected)], expected, atol=1e-9)
    assert_allclose(found.reasons.sum(axis=1), change[rows])
    assert found.movers["reasons"].iloc[0].startswith("age = 20 (+")


@pytest.mark.parametrize("exposure", [{"offset": "log_years"}, {"weight": "years"}])
def test_offsets_and_readable_models_with_different_features(exposure):
    data = DATA.fillna({"power": 2}).assign(log_years=np.log(YEARS))
    columns = ["age"], ["power", "age"]
    target = [OLD, NEW]
    models = [PoissonRegressor().fit(data[c], y) for c, y in zip(columns, target, strict=True)]
    before, after = (model.predict(data[c]) for model, c in zip(models, columns, strict=True))
    found = xk.impact(
        xk.Problem(models[0], data, **exposure), xk.Problem(models[1], data, weight="years")
    )
    assert_allclose(found.totals, [COUNT, YEARS.sum(), YEARS @ before, YEARS @ after])
    logs = data[columns[1]] * (models[1].coef_ - [0, *models[0].coef_])
    expected = true_reasons(logs, after / before - 1).loc[found.movers.index]
    assert_allclose(found.reasons[list(expected)], expected)


def test_prices_in_a_column_get_reasons_from_a_surrogate(found):
    stored = xk.impact(*problems(xk.Predictions("price"), data=DATA.assign(price=OLD)), movers=3)
    assert_frame_equal(stored.bands, found.bands)
    assert_allclose(stored.reasons[list(found.reasons)], found.reasons, atol=0.01)
    assert_allclose(stored.reasons.sum(axis=1), stored.movers["change"])
    assert "additive surrogate" in stored.notes[-1]


def test_predictions_that_are_not_positive_change_by_differences():
    def before(X):
        return X["age"] - 30.0

    found = xk.impact(*problems(before, lambda X: before(X) + 5 * (X["zone"] == "south")))
    unit, gap = YEARS @ before(DATA).abs() / YEARS.sum(), 5 * (DATA["zone"] == "south")
    mean = YEARS @ gap / YEARS.sum()
    assert (found.unit, found.change) == pytest.approx((unit, mean / unit))
    assert found.by_feature["zone"]["change"]["south"] == pytest.approx(5 / unit)
    assert found.rebalanced.by_feature["zone"]["change"]["north"] == pytest.approx(-mean / unit)
    capped = found.capped(0.2)
    assert capped["cost"] == pytest.approx(YEARS @ (gap - gap.clip(upper=0.2 * unit)))
    raised = (gap + capped["uplift"] * unit).clip(upper=0.2 * unit)
    assert YEARS @ raised == pytest.approx(YEARS @ gap)
    assert_allclose(found.reasons["zone"], (gap - mean)[found.movers.index] / unit)
    assert "not positive" in " ".join(found.notes)


def test_a_price_that_is_negative_only_between_policies_gets_a_surrogate():
    def fragile(X):  # no young driver lives in the north
        return new(X) * np.where((X["age"] == 20) & (X["zone"] == "north"), -1, 1)

    found = xk.impact(*problems(old, fragile), movers=1)
    assert "no usable price for some mixtures" in found.notes[-1]
    assert found.movers["reasons"].iloc[0].startswith("age = 20 (+")


def test_groups_products_classifiers_and_current_rows(found):
    product = xk.Product({"base": old, "load": lambda X: 1.03 * factors(X).prod(axis=1)})
    options = {"features": ["age", "zone", "power"], "weight": "years", "current": DATA}
    options["groups"] = {"driver": ["age", "zone"]}
    grouped = xk.impact(*(xk.Problem(model, DATA[:200], **options) for model in (old, product)))
    assert_frame_equal(grouped.bands, found.bands)
    assert list(grouped.by_feature) == ["driver", "power"]
    assert grouped.movers["reasons"].iloc[0].startswith("driver = (20, south)")
    X = DATA[["age"]]
    models = [LogisticRegression(C=c).fit(X, DATA["zone"].astype(str)) for c in (1e-5, 1)]
    before, after = (model.predict_proba(X)[:, 2] for model in models)
    classes = xk.impact(*(xk.Outputs(model, X)["south"] for model in models), movers=1)
    assert_allclose(classes.movers["change"], [max(after / before) - 1, min(after / before) - 1])


def test_zero_weights_small_bands_and_an_even_change():
    data = DATA.assign(
        years=YEARS.mask(DATA.index < 5, 0), age=DATA["age"].mask(DATA.index == 9, 99)
    )
    found = xk.impact(*problems(old, lambda X: 1.1 * old(X), data))
    assert "leaves out 5 rows with zero weight" in " ".join(found.notes)
    assert found.bands["rows"][0.05, 0.1] == COUNT - 5
    assert all(table["rows"].min() >= 10 for table in found.by_feature.values())
    assert found.profiles.empty
    assert set(found.movers["reasons"]) == {"base rate (+10%)"}


def test_partitioned_rows_all_count(found, tmp_path, monkeypatch):
    for number, start in enumerate((0, 300)):
        DATA[start : start + 300].to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    monkeypatch.setattr(partitions, "_MOST_CELLS", 1000)  # so the two models' batches differ
    table = xk.Partitioned(tmp_path, sample=100)
    streamed = xk.impact(*problems(data=table, label="policy"), movers=3)
    for ours, theirs in ((streamed, found), (streamed.rebalanced, found.rebalanced)):
        assert_frame_equal(ours.bands, theirs.bands)
        assert_frame_equal(ours.by_feature["zone"], theirs.by_feature["zone"])
        assert_series_equal(ours.capped(0.15), theirs.capped(0.15), rtol=1e-4)
        assert_allclose(ours.quantiles, theirs.quantiles, atol=1e-4)
    assert_frame_equal(streamed.reasons, found.reasons)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": DATA[:50]}, "has 600 rows, and the proposed one has 50"),
        ({"weight": None}, "differ in their weights"),
        ({"data": DATA.assign(zone="north")}, "differ in their column 'zone'"),
        ({"groups": {"driver": ["age", "zone"]}}, "differ in the group 'driver'"),
    ],
)
def test_other_rows_are_refused(changes, message):
    with pytest.raises(xk.InputError, match=message):
        xk.impact(problems()[0], problems(**changes)[1])


def test_a_model_is_not_a_problem():
    with pytest.raises(xk.InputError, match="proposed problem is a function"):
        xk.impact(problems()[0], new)


def test_exports_show_the_movers_and_a_saved_file_does_not(found, tmp_path):
    sheets = pd.read_excel(found.to_excel(tmp_path / "i.xlsx"), None, engine="openpyxl")
    lines = sheets["Change by feature"].query("feature == 'zone'")
    assert lines["band"].tolist() == ["=east", "north", "south"]
    assert_allclose(lines["change_rebalanced"], found.rebalanced.by_feature["zone"]["change"])
    assert sheets["Movers"]["label"].tolist() == found.movers["label"].tolist()
    assert found.movers["label"].iloc[0] in found.to_html(tmp_path / "i.html").read_text("utf-8")
    loaded = xk.load(found.save(tmp_path / "i.xaikit"))
    assert repr(loaded) == repr(found)
    assert (loaded.movers, loaded.reasons, loaded.spread, loaded.rebalanced.spread) == (None,) * 4
    assert_series_equal(loaded.capped(0.15), found.capped(0.15))
    with pytest.raises(xk.InputError, match="holds no rows"):
        loaded.capped(0.123)
    dots = found.plot.feature("zone").lines[1].get_ydata()
    assert_allclose(dots, found.by_feature["zone"]["change"])


def test_the_review_shows_the_real_change_and_the_numbers_of_its_findings(found, tmp_path):
    roles = {"target": "claims", "weight": "years", "label": "policy"}
    problem = xk.Problem(old, DATA, features=["age", "zone", "power"], challenger=new, **roles)
    path = xk.compare(problem, "pdp", rows=DATA.drop(columns="policy")[:2], budget=0).save(
        tmp_path / "s"
    )
    study = xk.load(path)
    own = study.challenge.impact
    assert_frame_equal(own.by_feature["zone"], found.by_feature["zone"])
    page = study.to_html(tmp_path / "p.html").read_text("utf-8")
    section = page.split('<section id="challenger">')[1].split("</section>")[0]
    south = found.by_feature["zone"]["change"]["south"]
    assert south > 0.15  # although zone has no effect of its own on the change
    assert f"<td>{south:+.1%}</td>" in section
    assert "challenger ÷ model − 1" in section
    for finding in study.checks["challenger"].findings:
        numbers = [word for word in finding.text.split() if word[0].isdigit()]
        assert numbers
        assert all(f" {number}" in section for number in numbers)
    document = study.to_json()
    assert json.loads(document)["challenge"]["impact"]["change"] == pytest.approx(found.change)
    sheets = pd.read_excel(study.to_excel(tmp_path / "s.xlsx"), None, engine="openpyxl")
    assert_allclose(sheets["Caps"]["cost"], found.caps["cost"])
    with zipfile.ZipFile(path) as archive:
        assert "SECRET" not in page + document + archive.read("study.json").decode()
