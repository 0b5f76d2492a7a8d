"""No output destroys an input, a file of another type, or a complete result."""

import os
from dataclasses import replace
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import xaikit as xk
from xaikit.comparison.comparison import UNFINISHED
from xaikit.report import review
from xaikit_explainers import MID, Permutation

ROWS = pd.DataFrame({"a": range(40), "b": [1.0, 2.5] * 20, "p": [n + n % 2 for n in range(40)]})
COMPARE = "compare rows.csv --predictions p --rows 3 -q"


def price(X):
    return X["a"] * X["b"]


def declared():
    return xk.Problem(price, ROWS[["a", "b"]])


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def small():
    return xk.compare(declared(), [MID(None), "pdp"], 3, budget=0)


@pytest.fixture(autouse=True)
def folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Drawing the review is slow, and is tested elsewhere.
    monkeypatch.setattr(review, "render", lambda study: f"<!DOCTYPE html>{list(study)}")
    ROWS.to_csv("rows.csv", index=False)
    ROWS.to_parquet("rows.parquet")
    ROWS.to_excel("rows.xlsx")
    Path("booster.json").write_text('{"learner": {}}')
    Path("README").write_text("Notes")


WRITERS = {
    "to_html": lambda study, path: study.to_html(path),
    "to_excel": lambda study, path: study.to_excel(path),
    "save": lambda study, path: study.save(path),
    "checkpoint": lambda _, path: xk.compare(declared(), "pdp", 3, budget=0, checkpoint=path),
    "attributions": lambda _, path: xk.write_attributions(declared(), "pdp", ROWS, path),
    "document": lambda _, path: xk.Document("Title").save(path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_replaces_its_own_kind_and_no_other(small, writer):
    before = contents()
    for path in before:
        with pytest.raises(xk.InputError, match="exists and is not"):
            WRITERS[writer](small, path)
    assert contents() == before
    Path("out").touch()
    for _ in range(2):
        WRITERS[writer](small, "out")
    assert contents().keys() - before.keys() == {"out"}
    assert Path("out").stat().st_size > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{COMPARE} -o rows.parquet", "is not an HTML page"),
        (f"{COMPARE} -o s.xaikit", "is not an HTML page"),
        (f"{COMPARE} --json booster.json", "is not JSON that xaikit wrote"),
        (f"{COMPARE} --excel rows.xlsx", "is not a workbook with only"),
        (f"{COMPARE} --save rows.xlsx", "is not a saved study"),
        (f"{COMPARE} --csv empty --json empty/guide.csv", "named twice"),
        ("compare findings.csv --predictions p --csv .", "is not a table that xaikit wrote"),
        ("compare tables/relativities.csv --predictions mid --csv tables", "named twice"),
        ("explain rows.csv --predictions p -o rows.parquet", "is not a file of attributions"),
        ("explain . --predictions p -o out.parquet", "among the data"),
        ("report s.xaikit --excel rows.xlsx", "is not a workbook with only"),
        ("demo -o rows.parquet", "is not an HTML page"),
        ("study --csv rows.csv", "is not a table that xaikit study wrote"),
        ("study --csv x -o x", "named twice"),
    ],
)
def test_a_command_that_would_lose_a_file_writes_nothing(run, small, line, message):
    ROWS.to_csv("findings.csv")
    small.save("s.xaikit")
    small.to_csv("tables")
    Path("empty").mkdir()
    before = contents()
    status, _, errors = run(line)
    assert (status, errors.count("\n"), contents()) == (2, 1, before)
    assert message in errors


@pytest.mark.parametrize(
    "line",
    [
        f"{COMPARE} --explainers mid -o p.html --json j --excel t.xlsx --csv . --save s.xaikit",
        "study --explainers pdp --problems additive --seeds 1 --rows 2 --jobs 1 --csv t",
    ],
)
def test_a_command_runs_again_over_its_own_outputs(run, line):
    assert run(line)[0] == 0
    names = contents().keys()
    assert (run(line)[0], contents().keys()) == (0, names)


def test_attributions_are_not_written_among_the_rows():
    Path("book").mkdir()
    ROWS.to_parquet("book/0.parquet")
    with pytest.raises(xk.InputError, match="among the data"):
        xk.write_attributions(declared(), "pdp", "book", "book/out.parquet")


def test_a_workbook_with_a_sheet_of_the_users_is_kept(small):
    book = openpyxl.load_workbook(small.to_excel("t.xlsx"))
    book.create_sheet("My notes")
    book.save("t.xlsx")
    with pytest.raises(xk.InputError, match="only xaikit's sheets"):
        small.to_excel("t.xlsx")


def test_a_read_only_file_is_kept(small, monkeypatch):
    path = small.save("s.xaikit")
    monkeypatch.setattr(os, "access", lambda asked, _: asked != path)  # root may write anywhere
    with pytest.raises(xk.InputError, match="is read-only"):
        small.save(path)


@pytest.mark.parametrize("lists_its_files", [True, False])
def test_a_reused_folder_keeps_the_users_files_and_no_stale_table(small, lists_its_files):
    small.to_csv("t")
    if not lists_its_files:  # as version 0.1 wrote it
        guide = Path("t/guide.csv")
        guide.write_bytes(guide.read_bytes().partition(b"File: ")[0])
        Path("t/proxy-effects.csv").unlink()
    own = {"t/rating-approved.csv": Path("t/rating-mid.csv").read_bytes(), "t/rating-gam.csv": b"x"}
    for name, content in own.items():
        Path(name).write_bytes(content)
    written = xk.Comparison([small["pdp"]]).to_csv("t")
    assert [path.name for path in written] == ["guide.csv", "findings.csv", "relativities.csv"]
    assert contents("t") == own | {str(path): path.read_bytes() for path in written}


def test_an_edited_table_is_neither_replaced_nor_removed(small):
    small.to_csv("t")
    rating = Path("t/rating-mid.csv")
    rating.write_bytes(rating.read_bytes() + b"9,a,level,x,,0.1\n")
    before = contents()
    for study in (small, xk.Comparison([small["pdp"]])):
        with pytest.raises(xk.InputError, match=r"rating-mid\.csv' has been edited"):
            study.to_csv("t")
    assert contents() == before


def test_a_killed_rerun_leaves_the_complete_study_and_the_partial_one(small):
    class Killed:
        name = "killed"

        def explain(self, problem, rows):
            raise SystemExit

    complete = small.save("s.xaikit").read_bytes()
    for _ in range(2):
        with pytest.raises(SystemExit):
            xk.compare(declared(), ["ale", Killed()], 3, checkpoint="s.xaikit")
    assert Path("s.xaikit").read_bytes() == complete
    assert [list(xk.load(path)) for path in Path().glob("s.partial*")] == [["ale"]]
    xk.compare(declared(), ["ale", "pdp"], 3, checkpoint="s.xaikit")
    assert (list(xk.load("s.xaikit")), list(Path().glob("s.partial*"))) == (["ale", "pdp"], [])


def test_saving_an_interrupted_study_says_where_it_went(small):
    for name in ("s.xaikit", "s.partial.xaikit"):
        small.save(name)
    with pytest.warns(xk.Interrupted, match=r"written to 's\.partial-2\.xaikit'"):
        path = replace(small, failures={"ale": UNFINISHED}).save("s.xaikit")
    assert xk.load(path).was_interrupted
    small.save("s.xaikit")
    assert not xk.load("s.partial.xaikit").was_interrupted


def test_an_interrupted_command_replaces_no_earlier_result(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    line = "compare model.txt train.parquet --explainers pdp,permutation --rows 3 -q "
    line += "--save s.xaikit -o p.html --json j.json --excel t.xlsx --csv t"
    assert run(line)[0] == 0
    before = contents()
    monkeypatch.setattr(Permutation, "explain", interrupt)
    status, _, errors = run(line)
    assert (status, before.items() <= contents().items()) == (130, True)
    for name in ("s.partial.xaikit", "p.partial.html", "j.partial.json", "t/partial/guide.csv"):
        assert (name in errors, Path(name).is_file()) == (True, True)
    assert list(xk.load("s.partial.xaikit")) == ["pdp"]


def test_a_quiet_report_of_an_interrupted_study_says_where_it_went(run, small):
    page = small.to_html("p.html").read_bytes()
    replace(small, failures={"ale": UNFINISHED}).save("s.xaikit")
    status, _, errors = run("report s.xaikit -o p.html -q")
    assert (status, Path("p.html").read_bytes(), "p.partial.html" in errors) == (0, page, True)


def test_a_command_leaves_no_table_of_a_method_that_it_did_not_run(run):
    line = "compare model.txt train.parquet --rows 3 --csv t --explainers"
    for method, ratings in (("mid", ["rating-mid.csv"]), ("pdp", [])):
        assert run(f"{line} {method}")[0] == 0
        assert [path.name for path in Path("t").glob("rating-*")] == ratings


def test_a_report_gives_the_json_of_the_comparison(run):
    line = "compare model.txt train.parquet --test test.parquet --target count --weight w --rows 9"
    assert run(f"{line} --explainers mid,ale,shapley --save s.xaikit --json a.json -q")[0] == 0
    assert run("report s.xaikit --json b.json -q")[0] == 0
    assert Path("a.json").read_text() == Path("b.json").read_text()


def test_json_is_the_same_after_reloading_and_from_a_second_comparison():
    problem = declared()
    first, second = (xk.compare(problem, ["pdp", "shapley", "kernel_shap"], 9) for _ in range(2))
    assert second.cost["model_rows"].equals(first.cost["model_rows"])
    assert first.to_json() == second.to_json() == xk.load(first.save("s")).to_json()
