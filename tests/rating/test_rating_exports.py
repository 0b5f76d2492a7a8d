"""The SQL, the workbook and the reloaded table all give the surrogate's own price."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xaikit as xk
from tariffs import (
    AGE,
    EVERY_KIND,
    INVERSE,
    LABELS,
    MODELS,
    SMALL,
    TIMES,
    policies,
    price,
    simple,
    with_terms,
)
from xaikit.extend import GroupLevels
from xaikit_explainers import GAM, MID, Tariff


def in_duckdb(sql, rows):
    with duckdb.connect() as database:
        database.register("policies", rows)
        return np.ravel(database.sql(f"SELECT {sql} FROM policies").fetchall())


def in_sqlite(sql, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("policies", database)
        return np.ravel(database.execute(f"SELECT {sql} FROM policies").fetchall())


def assert_prices_agree(model, rows, folder=None):
    expected = price(model, rows)
    if model.link != "probit":
        assert_allclose(in_duckdb(model.to_sql(), rows), expected, rtol=1e-11)
        assert_allclose(in_sqlite(model.to_sql("sqlite"), rows), expected, rtol=1e-11)
    sources = [model.rating_table()]
    if folder is not None:
        sources += [model.to_csv(folder)[0].parent, model.to_excel(folder / "tariff.xlsx")]
    for source in sources:
        assert_allclose(price(xk.read_rating_table(source), rows), expected, rtol=1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_every_export_gives_the_price(name, tmp_path):
    model = MODELS[name]
    quotes = model.test_quotes()
    assert_allclose(quotes["price"], price(model, quotes), rtol=1e-12)
    rows = pd.concat([policies(), quotes.drop(columns="price")], ignore_index=True)
    rows = rows.assign(**rows[["oil", "gas"]].fillna(0).astype(int)).astype(policies().dtypes)
    assert_prices_agree(model, rows, None if name in INVERSE else tmp_path)


def test_test_quotes_reach_every_line_and_both_sides_of_each_edge():
    quotes = EVERY_KIND.test_quotes()
    assert {0, 1 / 3, 0.3333333, 11.1, 25, 24.99999, 70.5, 70.49999} < set(quotes["age"])
    assert {*LABELS, "NORTH", "*", "%"} < set(quotes['re"gion'])
    assert {"2022-12-31", "2023-01-01"} < set(quotes["start"].dt.strftime("%Y-%m-%d"))
    assert quotes.drop(columns=["oil", "gas", "price"]).isna().any().all()
    assert EVERY_KIND.terms(quotes)["age:alarm"].nunique() == AGE.size * 3
    assert EVERY_KIND.to_sql() == EVERY_KIND.to_sql("sqlite")  # its dates are cut at midnight


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    fuel = rng.integers(3, size=400)
    columns = {
        "age": np.where(rng.random(400) < 0.1, np.nan, rng.integers(18, 60, 400)),
        "start": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=400), "D"),
        "alarm": rng.random(400) < 0.5,
        "oil": (fuel == 1) * 1,
        "gas": (fuel == 2) * 1,
    }
    return pd.DataFrame(columns)


def risk(X):
    young, recent = X["age"].fillna(20) < 30, X["start"] >= "2024-01-01"
    return 0.05 * np.exp(0.4 * young + 0.3 * recent + 0.3 * young * X["alarm"] + 0.2 * X["gas"])


@pytest.mark.parametrize("link", ["log", "logit"])
def test_a_fitted_tariff_has_round_numbers(link, book, tmp_path):
    problem = xk.Problem(risk, book, link=link, groups={"fuel": ["oil", "gas"]})
    study = xk.compare(problem, [Tariff(6)], 5, budget=0)
    model = xk.load(study.save(tmp_path / "s.xaikit"))["tariff"].surrogate
    table = model.rating_table().query("term > 0")
    numbers = table["factor" if link == "log" else "points"]
    assert set(numbers) - {0, 1} == set(study["tariff"].tables["bands"][numbers.name][1:]) - {0, 1}
    assert (numbers == numbers.round(3 if link == "log" else 0)).all()
    assert pd.Timestamp("2023-12-31") in set(table["value"])  # no row starts on that day
    assert_prices_agree(model, book)
    again = xk.Problem(xk.read_rating_table(model.rating_table()), book)
    assert_allclose(again.engine.predict(book), model.predict(book))


@pytest.fixture(scope="module")
def flattened(book):
    problem = xk.Problem(risk, book, link="log")
    model = xk.explain(problem, MID([("age", "alarm")], 5, 3, 0.01)).surrogate
    edits = xk.Flatten("age", low=25, high=35), xk.Flatten("start", high="2024-01-01")
    return xk.edit(problem, model, *edits).model


def test_an_edited_model(flattened, book):
    assert_prices_agree(flattened, book)


def test_the_approximation_of_splines_is_stated(book):
    problem = xk.Problem(lambda X: np.sin(X["age"] / 5), book[["age"]].dropna())
    model, rows = (
        xk.explain(problem, GAM()).surrogate,
        pd.DataFrame({"age": np.arange(18, 59, 0.01)}),
    )
    stated = float(model.to_sql().split("within about ")[1].split()[0])
    error = np.abs(in_sqlite(model.to_sql(), rows) - model.predict(rows)).max()
    assert stated / 2 < error < 1.5 * stated < 0.002


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (replace(SMALL, link="softmax"), "cannot give a price on the softmax link"),
        (replace(SMALL, link="probit"), "SQL has no normal distribution"),
        (replace(SMALL, times={"age": "duration"}), "'age' is a duration"),
        (with_terms((AGE,), (replace(AGE, feature="Age"),)), "cannot tell the columns"),
        (with_terms((xk.Categories(feature="a", levels=pd.Index([1, "1"])),)), "both written"),
        (
            with_terms(
                (GroupLevels(feature="g", levels=pd.Index([]), members=("a",), numeric=(True,)),)
            ),
            "'g' is not one-hot",
        ),
    ],
)
def test_what_cannot_be_exported_is_refused(model, message):
    with pytest.raises(xk.InputError, match=message):
        model.to_sql()


def test_an_export_replaces_only_an_unedited_export(tmp_path):
    model, path = simple(), tmp_path / "t.xlsx"
    SMALL.to_excel(path)
    openpyxl.load_workbook(model.to_excel(path)).save(path)
    with pytest.raises(xk.InputError, match="not an unedited rating workbook"):
        model.to_excel(path)
    SMALL.to_csv(tmp_path / "t")
    names = ["guide", "base", "age", "region", "age-x-region", "test-quotes"]
    assert [file.stem for file in model.to_csv(tmp_path / "t")] == names
    assert {file.stem for file in (tmp_path / "t").iterdir()} == set(names)
    (tmp_path / "t/age.csv").write_text("mine")
    with pytest.raises(xk.InputError, match=r"age\.csv' has been edited"):
        model.to_csv(tmp_path / "t")


_ALWAYS_RECALCULATE = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Calc/Formula/Load">
<prop oor:name="OOXMLRecalcMode"><value>0</value></prop></item></oor:items>"""


def rewrite(path, sheets):
    """Replace the lines of some sheets, as a person might."""
    book = openpyxl.load_workbook(path)
    for title, lines in sheets.items():
        for row, line in enumerate(lines, 2):
            for column, value in enumerate(line, 1):
                book[title].cell(row, column).value = value
    book.save(path)


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice's soffice is not installed")
def test_libreoffice_calculates_the_same_prices(flattened, tmp_path):
    models = MODELS | {"flattened": flattened, "edited": simple(), "gap": simple()}
    paths = {name: model.to_excel(tmp_path / f"{name}.xlsx") for name, model in models.items()}
    ages = [
        ("age", "range", "70.5", None, "1.5"),
        [None] * 5,
        ("age", "range", None, 21, 2),
        ("age", "missing", None, None, 3),
        ("age", "Range", 21, "70.5", 1.1),
    ]
    rewrite(paths["edited"], {"age": ages, "region": [("region", "level", "EAST", None, 0.5)]})
    rewrite(paths["gap"], {"age": [("age", "range", None, 20, 1.234)]})
    models["edited"] = xk.read_rating_table(paths["edited"])
    (tmp_path / "profile/user").mkdir(parents=True)
    (tmp_path / "profile/user/registrymodifications.xcu").write_text(_ALWAYS_RECALCULATE)
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", tmp_path / "saved", *paths.values()]
    subprocess.run(command, check=True, capture_output=True, timeout=300)

    for name, model in models.items():
        saved = tmp_path / "saved" / paths[name].name
        sheets = pd.read_excel(saved, ["Quote", "Test quotes"], header=None, engine="calamine")
        found = pd.to_numeric(sheets["Test quotes"][1][1:]).to_numpy(float)
        rows = (simple() if name == "edited" else model).test_quotes()
        if name == "gap":
            assert np.isnan(found).tolist() == rows["age"].between(20, 25, "left").tolist()
            continue
        assert_allclose(found, price(model, rows), rtol=1e-10, err_msg=name)
        assert_allclose(float(sheets["Quote"].iloc[0, 1]), found[0], err_msg=name)
        assert set(sheets["Test quotes"][0][1:]) == {"no" if name == "edited" else "yes"}
        assert_allclose(price(xk.read_rating_table(saved), rows), found, rtol=1e-10, err_msg=name)
    assert TIMES.times == xk.read_rating_table(tmp_path / "saved/times.xlsx").times
