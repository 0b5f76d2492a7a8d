import hashlib
import json
import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
import skops.io

import xaikit as xk
import zoo
from xaikit.cli import commands
from xaikit_explainers import Permutation


@pytest.mark.usefixtures("run")
def test_compare_gives_what_the_library_gives_whatever_the_process_and_threads(study, tmp_path):
    line = (
        "compare model.txt train.parquet --test test.parquet --target count --weight w "
        "--rows 60 --json -"
    )
    finished = subprocess.run(
        [sys.executable, "-m", xk.__name__, *line.split()],
        env=os.environ | {"NUMBA_NUM_THREADS": "1", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    printed, progress = finished.stdout, finished.stderr
    found = json.loads(printed)
    assert found | {"sources": {}} == json.loads(study.to_json())
    model = (tmp_path / "model.txt").read_bytes()
    assert found["sources"]["model.txt"] == hashlib.sha256(model).hexdigest()
    assert "Explaining with mid" in progress
    assert "held-out R²" in progress


def test_predictions_stand_in_for_a_model(run):
    status, printed, _ = run("compare train.parquet --predictions w --link log --features age,zero")
    assert status == 0
    assert "pdp does not apply" in printed


def test_the_demo_finds_its_planted_interaction(run, tmp_path, monkeypatch):
    # With a fifth of the policies, the interaction is only harder to find.
    monkeypatch.setattr(commands, "_DEMO_POLICIES", 40_000)
    monkeypatch.setattr(commands, "_DEMO_TRAINING", 30_000)
    status, printed, _ = run("demo --explainers mid,tree_contributions --rows 20")
    assert status == 0
    assert "strongest interaction is DriverAge × Power" in printed
    assert (tmp_path / "review.html").exists()


def test_study(run, tmp_path):
    status, printed, _ = run(
        "study --explainers shapley,pdp --problems additive --seeds 1 --rows 5 --jobs 1 "
        "--csv t.csv -o p.html"
    )
    assert (status, "additive" in printed) == (0, True)
    assert len((tmp_path / "t.csv").read_text("utf-8").splitlines()) == 7
    assert "Error against cost" in (tmp_path / "p.html").read_text("utf-8")


@pytest.mark.parametrize("model", ["m.pkl", "m.skops", "rating.py:price", "rating:price"])
def test_other_ways_to_give_a_model(run, tmp_path, monkeypatch, model):
    monkeypatch.setattr(sys, "path", list(sys.path))
    ridge = zoo.case("ridge").model
    joblib.dump(ridge, "m.pkl")
    skops.io.dump(ridge, "m.skops")
    (tmp_path / "rating.py").write_text(f"def price(X): return X @ {ridge.coef_.tolist()}")
    line = f"compare {model} train.parquet --features age,zero --explainers pdp --json - -q"
    if model == "m.pkl":
        assert "would run any code" in run(line)[2]
        line += " --allow-pickle"
    curve = json.loads(run(line)[1])["effects"]["age"]
    assert np.diff(curve["pdp"]) == pytest.approx(ridge.coef_[0] * np.diff(curve["value"]))


def test_a_csv_with_other_headers_gives_the_parquet_files_result(run):
    zoo.TRAIN.rename(columns=lambda name: f" {name.upper()}").to_csv(
        "t.csv", sep=";", decimal=",", index=False
    )
    results = [
        json.loads(run(f"compare model.txt {file} --weight w --explainers pdp --json - -q")[1])
        for file in ("train.parquet", "t.csv")
    ]
    clean, messy = (result["methods"]["pdp"]["attributions"]["values"] for result in results)
    assert list(messy.values()) == list(clean.values())


def test_list(run):
    status, printed, _ = run("list")
    assert status == 0
    assert "* mid " in printed
    assert "  lightgbm " in printed


def test_a_failing_explainer_is_reported_and_the_rest_is_written(run, monkeypatch, tmp_path):
    monkeypatch.setattr(Permutation, "explain", lambda *_: 1 / 0)
    status, _, errors = run("compare small.txt train.parquet --explainers pdp,permutation --json j")
    assert status == 1
    assert "permutation failed: ZeroDivisionError" in errors
    assert list(json.loads((tmp_path / "j").read_text("utf-8"))["methods"]) == ["pdp"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.txt train.parquet --target cout", "did you mean 'count'?"),
        ("model.txt train.parquet --weight zero", "is negative"),
        ("model.txt train.parquet --explainers shapp", "no explainer called 'shapp'"),
        ("model.txt empty.parquet", "no rows in data"),
        ("model.txt twice.csv", "More than one column of data is called 'age'"),
        ("model.txt absent.parquet", "no data file"),
        ("model.txt model.txt", "Cannot tell how to read"),
        ("train.parquet train.parquet", "not a model file"),
        ("cut.txt train.parquet", "cut short"),
        ("train.parquet --predictions zero --link log", "log link needs predictions above 0"),
        ("model.txt train.parquet --increasing region", "levels of 'region' have no order"),
        ("model.txt train.parquet --increasing ages", "did you mean 'age'?"),
        ("model.txt train.parquet --challenger amuont", "did you mean 'amount'?"),
        ("model.txt train.parquet --label id", "label column 'id' is not in data"),
        ("model.txt train.parquet --csv t.csv", "give a folder"),
        ("model.txt train.parquet --save a --excel a", "would be overwritten"),
        ("absent.toml", "no set-up file"),
        ("train.parquet", "Give a model file and a data file"),
        ("model.txt train.parquet -o train.parquet", "would be overwritten"),
        ("model.txt train.parquet -o nowhere/page.html", "Cannot write in 'nowhere'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, tmp_path, arguments, message):
    zoo.TRAIN.head(0).to_parquet("empty.parquet")
    zoo.TRAIN[[*zoo.FEATURES, "age"]].to_csv("twice.csv", index=False)
    (tmp_path / "cut.txt").write_bytes((tmp_path / "model.txt").read_bytes()[:3000])
    status, printed, errors = run(f"compare -q {arguments}")
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_import_and_help_load_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", xk.__name__, "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "matplotlib", "lightgbm", "sklearn", "pandas"}
