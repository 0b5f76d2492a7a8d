"""Reading tables that people have edited, and using them on the command line."""

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xaikit as xk
import zoo
from tariffs import price, simple

ROWS = pd.DataFrame({"age": [20, 25, 70.5, np.nan], "region": ["west", "east", "east", "new"]})
PRICES = 201.5 * np.array([1.234 * 0.875 * 1.05, 1, 1.125 * 0.9, 1])


def edited(folder, title, **cells):
    book = openpyxl.load_workbook(simple().to_excel(folder / "t.xlsx"))
    for name, value in cells.items():
        book[title][name] = value
    book.create_sheet("Notes")["A1"] = "Approved"
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


@pytest.mark.parametrize(
    ("title", "cells", "message"),
    [
        (
            "age",
            {"D2": 30},
            "cell D2 holds '30', so its band overlaps the one that starts in cell C3",
        ),
        ("age", {"D2": 21}, "cell D2 holds '21', which leaves a gap above it"),
        ("age", {"C2": 18}, "cell C2 holds '18', which leaves a gap below it"),
        ("age", {"D3": 25}, "cell D3 holds '25', so its band is empty"),
        ("age", {"C3": "25+"}, "cell C3 holds '25+', which is not a number"),
        ("age", {"E3": "high"}, "cell E3 holds 'high', but must be a plain number"),
        ("age", {"E3": None}, "cell E3 is empty, but must be a plain number"),
        ("age", {"E3": 0}, "cell E3 holds '0', but must be above 0"),
        ("age", {"E3": "1,234"}, "cell E3 holds '1,234', whose mark could be"),
        ("age", {"E3": "#DIV/0!"}, "cell E3 holds #DIV/0!"),
        ("age", {"B3": "band"}, "cell B3 holds 'band', but must be one of"),
        ("age", {"E1": "rate"}, "no column is headed 'factor'"),
        ("region", {"C3": "east"}, "cell C3 holds 'east', so its line repeats that of cell C2"),
        ("region", {"C9": "north", "E9": 2}, "cell A9 is empty"),
        ("age x region", {"G7": "north"}, "cell C7 holds '70.5', which leaves a gap"),
        ("Base", {"B2": "n/a"}, "cell B2 holds 'n/a'"),
    ],
)
def test_a_fault_is_refused_by_its_cell(title, cells, message, tmp_path):
    with pytest.raises(xk.InputError, match=re.escape(f"sheet {title!r}, {message}")):
        xk.read_rating_table(edited(tmp_path, title, **cells))


def test_an_edited_workbook(tmp_path):
    new = {"A7": "age", "B7": "range", "C7": "21", "D7": 25, "E7": " 1.1 ", "F7": "a remark"}
    model = xk.read_rating_table(edited(tmp_path, "age", D2=21, E4="1,25", **new))
    rows = pd.DataFrame({"age": [20, 21, 25, 80], "region": "new"})
    assert_allclose(price(model, rows), 201.5 * np.array([1.234, 1.1, 1, 1.25]))


def test_csv_files_as_a_european_spreadsheet_saves_them(tmp_path):
    for path in simple().to_csv(tmp_path)[1:]:
        header, *lines = path.read_text("utf-8-sig").replace(",", ";").splitlines()
        lines = [line.replace(".", ",") for line in reversed(lines)]
        path.write_text("\r\n".join(["Tarif 2025", "", header, ";" * header.count(";"), *lines]))
    assert_allclose(price(xk.read_rating_table(tmp_path), ROWS), PRICES)
    (tmp_path / "copy.csv").write_bytes((tmp_path / "age.csv").read_bytes())
    with pytest.raises(xk.InputError, match=r"copy\.csv', cell A5 .* also has a table in"):
        xk.read_rating_table(tmp_path)
    (tmp_path / "age.csv").unlink()
    with pytest.raises(xk.InputError, match=r"age\.csv' is missing"):
        xk.read_rating_table(tmp_path)


def test_one_table_with_every_line(tmp_path):
    table = simple().rating_table()
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv")
    for source in (tmp_path / "t.csv", pd.read_csv(tmp_path / "t.csv")):
        assert_allclose(price(xk.read_rating_table(source), ROWS), PRICES)
    with pytest.raises(xk.InputError, match="'to' of row 1 holds '25', which leaves a gap"):
        xk.read_rating_table(table.drop(index=2))
    with pytest.raises(xk.InputError, match="'factor', 'effect' could disagree"):
        xk.read_rating_table(table.assign(effect=0))
    with pytest.raises(xk.InputError, match="no line is of the kind 'base'"):
        xk.read_rating_table(table[1:])


def test_labels_match_by_their_text_and_a_respelled_one_is_refused():
    lines = [(None, "base", None, None, 2), ("zone", "level", 1, None, 3)]
    model = xk.read_rating_table(
        pd.DataFrame(lines, columns=["feature", "kind", "value", "to", "factor"])
    )
    for zones in ([1, 2], [1.0, np.nan], ["1", "01"], pd.Categorical(["1", "x"])):
        rows = pd.DataFrame({"zone": zones})
        assert_allclose(np.exp(xk.Problem(model, rows).engine.predict(rows)), [6, 2])
    with pytest.raises(xk.InputError, match="holds '01' where the rating table has 1"):
        xk.Problem(model, pd.DataFrame({"zone": ["01", "02"]}))


def test_dates_that_have_lost_their_meaning_are_refused():
    def table(cut):
        lines = [
            (None, "base", None, None),
            ("day", "range", None, cut),
            ("day", "range", cut, None),
        ]
        return pd.DataFrame(lines, columns=["feature", "kind", "value", "to"]).assign(factor=2)

    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3)})
    with pytest.raises(xk.InputError, match="bands for it are plain numbers"):
        xk.Problem(xk.read_rating_table(table(45292)), rows)
    with pytest.raises(xk.InputError, match=r"'value' of row 2: .* the month could be first"):
        xk.read_rating_table(table("01/03/2024"))


def test_the_command_line_writes_and_reads_tariffs(run):
    Path("job.toml").write_text(
        'model = "small.txt"\ndata = "test.parquet"\nexplainers = ["tariff"]\nrows = 5\n'
        'budget = 0\nsave = "s.xaikit"\nexport = ["t.xlsx", "t"]\n'
    )
    status, printed, _ = run("compare job.toml")
    assert (status, "Wrote t.xlsx, from tariff" in printed) == (0, True)
    assert run("report s.xaikit --export t.sql --surrogate tariff")[0] == 0
    tariff = xk.load("s.xaikit")["tariff"].surrogate
    assert Path("t.sql").read_text("utf-8").endswith(tariff.to_sql() + "\n")
    assert run("explain t.xlsx test.parquet -o a.parquet")[0] == 0
    assert_allclose(pd.read_parquet("a.parquet")["eta"], tariff.predict(zoo.TEST))
    short = "compare small.txt test.parquet --explainers pdp --rows 5 --budget 0"
    status, printed, _ = run(f"{short} --challenger t --json -")
    assert (status, "base.csv" in json.loads(printed)["sources"]) == (0, True)
    zoo.TEST.assign(k=np.arange(len(zoo.TEST)) % 2).to_parquet("folds.parquet")
    for line, message in [
        (f"{short} --csv t", "holds the files of a rating table"),
        (f"{short} --challenger t.xlsx --export t.xlsx", "named twice"),
        (f"{short} --export t.json", "give a name ending in .xlsx or .sql"),
        ("compare model.txt model.txt folds.parquet --fold k --export f", "each output or fold"),
        ("compare t/test-quotes.csv test.parquet", "is not a rating table"),
    ]:
        status, _, errors = run(line)
        assert (status, message in errors) == (2, True), errors
