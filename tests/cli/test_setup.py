"""A review's set-up in a TOML file, its thresholds, and drawing a saved study again."""

import json
import os
import signal

import pytest

import xaikit as xk
import zoo
from xaikit_explainers import Permutation

SETUP = """
model = "../small.txt"
data = "../train.parquet"
test = "../test.parquet"
target = "count"
weight = "w"
rows = 10
explainers = ["pdp"]
json = "found.json"
"""


@pytest.fixture
def review(run, tmp_path):
    (tmp_path / "q1").mkdir()

    def command(more="", flags=""):
        (tmp_path / "q1" / "review.toml").write_text(SETUP + more, "utf-8-sig")
        return run(f"compare q1/review.toml -q {flags}")

    return command


def test_paths_are_read_from_the_file_and_flags_come_first(review, tmp_path):
    assert review("seed = 3\n[settings.pdp]\nice = 7", "--rows 12") == (0, "", "")
    found = json.loads((tmp_path / "q1" / "found.json").read_text("utf-8"))
    assert (found["seed"], found["rows"][:3]) == (3, "12 ")
    assert found["methods"]["pdp"]["settings"]["ice"] == 7


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        ("[thresholds]\nbalance = 0.5", 0, ""),
        ("[thresholds]\nbalance = 0.0001", 3, "Threshold not met: balance = 0.0001"),
        ("[thresholds]\nfidelity = 0.5", 3, "Fidelity is not assessed"),
        ("[thresholds]\nchallenger = 0.01", 3, "There is no challenger"),
        ('increasing = ["age"]', 0, ""),
        ('increasing = ["age"]\n[thresholds]\nmonotonicity = 0.05', 3, "should rise with age"),
    ],
)
def test_only_the_thresholds_in_the_file_fail_the_command(review, tmp_path, more, status, message):
    found, _, errors = review(more)
    assert (found, bool(errors)) == (status, bool(message))
    assert message in errors
    assert (tmp_path / "q1" / "found.json").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('wieght = "w"', "unknown key 'wieght'; did you mean 'weight'?"),
        ('seed = "1"', "seed has the wrong type (Expected int, got str)"),
        ('features = "age,zero"', "features has the wrong type (Expected array"),
        ("link = log", "not valid TOML"),
        ("allow_pickle = true", "pass --allow-pickle on the command line"),
        ("[thresholds]\nbalanse = 0.1", "did you mean 'balance'?"),
        ("[thresholds]\nbalance = 5", "such as 0.05 for 5%"),
        ("[settings.mid]\nknots = 3", "add each name to that list"),
        ("[settings.pdp]\ngrid_sise = 3", "did you mean 'grid_size'?"),
        ('html = "review.toml"', "would be overwritten"),
    ],
)
def test_a_faulty_file_gets_one_line(review, more, message):
    status, _, errors = review(more)
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors


def test_a_saved_study_is_drawn_again_without_its_model(review, run, tmp_path):
    zoo.TRAIN.assign(glm=1.0).to_parquet("train.parquet")
    zoo.TEST.assign(glm=1.0).to_parquet("test.parquet")
    review(flags="--challenger GLM --save s.xaikit -o first.html")
    for file in ("small.txt", "train.parquet", "test.parquet"):
        (tmp_path / file).unlink()
    assert run("report s.xaikit -q") == (0, "", "")
    page = (tmp_path / "s.html").read_text("utf-8")
    assert page == (tmp_path / "first.html").read_text("utf-8")
    assert "<h2>Features</h2>" in page
    assert "<h2>Challenger</h2>" in page


def test_ctrl_c_keeps_and_writes_what_had_finished(review, monkeypatch, tmp_path):
    monkeypatch.setattr(Permutation, "explain", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    status, _, errors = review(flags="--explainers pdp,permutation,ale --save s.xaikit -o p.html")
    assert (status, errors) == (130, "Interrupted: only 'pdp' had finished.\n")
    saved = xk.load("s.xaikit")
    assert (list(saved), list(saved.failures)[:3]) == (["pdp"], ["permutation", "ale", "(scoring)"])
    assert "(drift)" in saved.failures
    assert "ale failed: the comparison was interrupted" in (tmp_path / "p.html").read_text("utf-8")
