"""Splitting a change in the mean prediction into mix and model, against closed forms."""

import numpy as np
import pandas as pd
import pytest

import xaikit as xk
import zoo

BEFORE = zoo.policies(600, 1)[["age", "annual km", "region", "w"]]
AFTER = zoo.policies(500, 2)[["age", "annual km", "region", "w"]].query("age < 65")


def tariff(X):
    km = X["annual km"].fillna(20)
    return 100 * np.exp(-0.01 * X["age"] + 0.02 * km + 0.4 * (X["region"] == "east"))


def revised(X):
    return 1.1 * tariff(X) * np.where(X["age"] < 25, 1.5, 1)


def mean(values, rows):
    return np.average(values, weights=rows["w"])


def declared(model, rows, **options):
    return xk.Problem(model, rows, **{"weight": "w", "link": "log"} | options)


@pytest.fixture(scope="module")
def change():
    return xk.shift(declared(tariff, BEFORE), declared(revised, AFTER))


def test_mix_and_model_follow_the_formula_and_are_reconciled_by_feature(change):
    (m00, m01), (m10, m11) = ([mean(f(X), X) for X in (BEFORE, AFTER)] for f in (tariff, revised))
    mix = (m01 - m00 + m11 - m10) / 2
    expected = [mix, m11 - m00 - mix, m11 - m00]
    assert [change.mix, change.model, change.total] == pytest.approx(expected, rel=1e-12)
    assert change.features.sum().tolist() == pytest.approx(expected, rel=1e-12)
    assert change.total == change.mix + change.model


def test_a_revised_factor_and_the_base_rate_get_their_own_parts(change):
    def flat(X):  # the base rate's share of each row's change, on the log scale
        return mean((revised(X) - tariff(X)) * np.log(1.1) / np.log(revised(X) / tariff(X)), X)

    base = (flat(BEFORE) + flat(AFTER)) / 2
    expected = {"age": change.model - base, "annual km": 0, "region": 0, "(base rate)": base}
    assert change.features["model"].to_dict() == pytest.approx(expected, abs=1e-8)


def test_a_linear_model_with_its_features_in_another_order_and_a_new_level():
    def terms(X, slope):
        east, km = X["region"] == "east", X["annual km"].fillna(20)
        return pd.DataFrame({"age": slope * X["age"], "annual km": km, "region": 5.0 * east})

    after = AFTER.assign(region=AFTER["region"].cat.rename_categories({"west": "south"}))
    old = xk.Problem(lambda X: terms(X, 1).sum(axis=1), BEFORE, weight="w")
    new = xk.Problem(
        lambda X: terms(X, 3).sum(axis=1), after[["region", "age", "annual km", "w"]], weight="w"
    )
    found = xk.shift(old, new)
    mix = [
        mean(terms(after, 2)[n], after) - mean(terms(BEFORE, 2)[n], BEFORE) for n in old.features
    ]
    assert found.features["mix"].tolist() == pytest.approx([*mix, 0])
    ages, typical = mean(BEFORE["age"], BEFORE) + mean(after["age"], after), found.typical["age"]
    assert found.features["model"].tolist() == pytest.approx(
        [ages - 2 * typical, 0, 0, 2 * typical], abs=1e-9
    )


def test_an_estimate_from_some_rows_is_close_and_still_adds_up(change):
    found = xk.shift(declared(tariff, BEFORE), declared(revised, AFTER), rows=150)
    assert found.features.sum().tolist() == pytest.approx(change.features.sum().tolist())
    errors = (found.features - change.features)[["mix", "model"]].abs()
    assert (errors <= 3 * found.stderr + 1e-8).all(axis=None)
    assert found.stderr["mix"].max() < 0.1 * change.mix
    assert "150 rows" in found.notes[-1]


def test_partitions_groups_products_and_other_links(change, tmp_path):
    AFTER[:200].to_parquet(tmp_path / "a.parquet")
    AFTER[200:].to_parquet(tmp_path / "b.parquet")
    groups = {"Use": ["annual km", "region"]}
    product = xk.Product({"tariff": tariff, "loading": lambda X: revised(X) / tariff(X)})
    new = declared(product, BEFORE, current=xk.Partitioned(tmp_path, sample=100), groups=groups)
    found = xk.shift(declared(tariff, BEFORE, groups=groups, link="identity"), new)
    pd.testing.assert_frame_equal(found.means, change.means)
    assert found.features.index.tolist() == ["age", "Use", "(base rate)"]
    assert found.features.sum().tolist() == pytest.approx(change.features.sum().tolist())


def test_it_is_saved_drawn_and_printed(change, tmp_path):
    loaded = xk.load(change.save(tmp_path / "shift.xaikit"))
    assert repr(loaded) == repr(change)
    assert "from the mix of rows" in repr(change)
    assert sum(bar.get_width() for bar in loaded.plot(top=1).patches) == pytest.approx(change.total)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: tariff, "new problem is a function"),
        (lambda: declared(xk.Predictions("age"), AFTER), "only by its predictions"),
        (lambda: declared(tariff, AFTER.assign(extra=1.0)), "Only one of the problems has 'extra'"),
        (lambda: declared(tariff, AFTER, groups={"G": ["age", "region"]}), "their groups"),
    ],
)
def test_problems_that_cannot_be_compared(other, message):
    with pytest.raises(xk.InputError, match=message):
        xk.shift(declared(tariff, BEFORE), other())


def test_from_the_command_line(run, tmp_path):
    line = "shift model.txt train.parquet model.txt test.parquet --weight w --save s.xaikit"
    status, output, _ = run(line)
    assert status == 0
    found, model = xk.load("s.xaikit"), zoo.case("lightgbm poisson").model
    before, after = (mean(model.predict(X[zoo.FEATURES]), X) for X in (zoo.TRAIN, zoo.TEST))
    assert (found.mix, found.model) == (pytest.approx(after - before), 0)
    assert found.sentence in output
    assert run("report s.xaikit -o s.html --excel s.xlsx -q")[0] == 0
    assert found.sentence in (tmp_path / "s.html").read_text("utf-8")
    assert "old and a new problem" in run("shift model.txt train.parquet")[2]
