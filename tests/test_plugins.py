"""Other people's plugins, as the installer leaves them; and progress in its three places."""

import json
import os
import pty
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from numpy.testing import assert_allclose

import xaikit as xk
import zoo
from xaikit import plugins, progress
from xaikit.extend import track

EXAMPLE = Path(__file__).parents[1] / "explainers" / "example_plugin"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give a package the metadata that pip would."""

    def register(package, groups):
        folder = tmp_path / "site" / f"{package}-1.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1")
        lines = [
            f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in names.items())
            for group, names in groups.items()
        ]
        (folder / "entry_points.txt").write_text("".join(lines))
        monkeypatch.syspath_prepend(tmp_path / "site")
        plugins.installed.cache_clear()

    yield register
    plugins.installed.cache_clear()


def test_the_example_joins_in_and_faulty_plugins_break_nothing(run, install, tmp_path, monkeypatch):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text("utf-8"))["project"]
    monkeypatch.syspath_prepend(EXAMPLE)
    install("example", project["entry-points"])
    (tmp_path / "site" / "exits.py").write_text("raise SystemExit('no licence')")
    (tmp_path / "site" / "fussy.py").write_text(
        "class Fussy:\n priority = 9\n def accepts(self, model): 1 / 0"
    )
    faulty = {"lost": "nowhere:Lost", "exits": "exits:It", "needy": "xaikit:Imported", "ebm": "a:B"}
    install("faulty", {"xaikit.explainers": faulty, "xaikit.adapters": {"fussy": "fussy:Fussy"}})

    status, listed, _ = run("list")
    assert status == 0
    assert "* occlusion " in listed
    assert all(f"! {name} " in listed for name in faulty)
    assert "'faulty', 'xaikit' each register 'ebm'" in listed
    status, printed, _ = run("compare small.txt train.parquet --rows 9 --budget 0 --save s")
    study = xk.load("s")
    assert (status, set(study.skipped)) == (0, set(faulty))
    assert "occlusion" in study.agreement
    assert "'lost' failed to load" in printed


def test_the_examples_check_reaches_every_output_and_fails_a_pipeline(
    run, install, tmp_path, monkeypatch
):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text("utf-8"))["project"]
    monkeypatch.syspath_prepend(EXAMPLE)
    install("example", project["entry-points"])
    setup = 'model = "small.txt"\ndata = "train.parquet"\nexplainers = ["pdp"]\nrows = 20\n'
    outputs = 'html = "r.html"\njson = "r.json"\nexcel = "r.xlsx"\ncsv = "tables"\nsave = "s"\n'
    Path("review.toml").write_text(setup + "[thresholds]\nspread = 50")
    assert run("compare review.toml -q")[0] == 0
    Path("review.toml").write_text(setup + outputs + "[thresholds]\nspread = 1.5")
    status, _, errors = run("compare review.toml -q")
    assert (status, errors[:31]) == (3, "Threshold not met: spread = 1.5")

    page, document = Path("r.html").read_text("utf-8"), json.loads(Path("r.json").read_text())
    assert "<h2>Spread of predictions</h2>" in page
    assert "Threshold:&nbsp;1.5." in page
    predictions = np.sort(zoo.small_booster().predict(zoo.TRAIN[zoo.SMALL]))
    means = predictions.reshape(10, -1).mean(axis=1)
    assert_allclose(pd.read_excel("r.xlsx", "Deciles", engine="openpyxl")["prediction"], means)
    assert_allclose(pd.read_csv("tables/deciles.csv")["prediction"], means)
    assert_allclose(np.ravel(document["checks"]["spread"]["tables"]["deciles"]["data"]), means)
    assert 0 < document["metrics"]["pdp"]["stability"] < 0.5
    assert (
        xk.load("s").judged_by(xk.Criteria(spread=50)).checks["spread"].findings[0].status
        == "passed"
    )
    assert run("check spread stability")[0] == 0

    shutil.rmtree(tmp_path / "site")  # the study is opened where the plugin is not installed
    plugins.installed.cache_clear()
    study = xk.load("s")
    assert study.to_html("again.html").read_text("utf-8") == page
    assert (
        study.judged_by(xk.Criteria(spread=50)).checks["spread"].findings[0].status
        == "not assessed"
    )


def test_a_missing_extra_gives_the_command(monkeypatch, problem):
    monkeypatch.setitem(sys.modules, "pygam", None)
    with pytest.raises(xk.InputError, match=r'pip install "pygam>=0\.12"'):
        xk.explain(problem, "gam")


def test_a_log_gets_plain_lines_and_few(capsys, monkeypatch):
    for seconds, expected in ((15, "Work ...\n"), (0, "Work ...\nWork ... 50%\nWork ... 100%\n")):
        monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", seconds)
        with progress.showing(True), progress.step("Work"):
            list(track([1, 2]))
        assert capsys.readouterr() == ("", expected)


def test_a_terminal_gets_a_bar():
    script = "from xaikit.progress import *\nwith showing(True), step('[b]Work'): list(track([1]))"
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script],
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    shown = os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    assert all(part in shown for part in ("[b]Work", "100%", "\x1b["))


def test_a_notebook_gets_tables_pictures_and_a_bar(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    start = (
        "import xaikit as xk\n"
        "data = xk.simulate_motor(200)[['Power']].assign(**{'<b>': 1})\n"
        "study = xk.compare(xk.Problem(lambda X: X['Power'], data), 'pdp', progress=True)"
    )
    sources = [
        start,
        "study",
        "study['pdp']",
        "study['pdp'].attributions",
        "study.plot.importances();",
    ]
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in sources])
    first, *tables, chart = (cell.outputs for cell in NotebookClient(book).execute().cells)
    assert not any(output.get("name") == "stderr" for output in first)
    assert any("Explaining with pdp" in str(output.get("data")) for output in first)
    for (table,) in tables:
        assert "<table" in table.data["text/html"]
        assert "&lt;b&gt;" in table.data["text/html"]
    assert "image/png" in chart[0].data
