"""Every class, several targets and folds, from the command line and the set-up file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import xaikit as xk
import zoo

QUICK = "--explainers pdp --rows 5 --budget 0"


def test_every_class_is_reviewed_and_must_meet_the_thresholds(run):
    codes = zoo.TRAIN["band"].map({"low": 0, "mid": 1, "high": 2})
    data = zoo.TRAIN.assign(code=codes)
    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    model = zoo.lightgbm.train(settings, zoo.lightgbm.Dataset(data[zoo.SMALL], codes), 5)
    model.save_model("classes.txt")
    data.to_parquet("train.parquet")
    zoo.TEST.assign(code=zoo.TEST["band"].map({"low": 0, "mid": 1, "high": 2})).to_parquet(
        "held.parquet"
    )
    line = f"train.parquet --test held.parquet --target code {QUICK} --json all.json"
    assert run(f"compare classes.txt {line} --save all.xaikit")[0] == 0
    scores = xk.load("all.xaikit").scores
    skills = (scores["skill"] - xk.Criteria().errors_for() * scores["skill_stderr"]).sort_values()
    threshold = skills.iloc[:2].mean()
    Path("set.toml").write_text(f'model = "classes.txt"\n[thresholds]\nskill = {threshold}')
    status, _, errors = run(f"compare set.toml {line} -q")
    assert (status, errors.count("Threshold not met")) == (3, 1)
    assert f"Class {skills.index[0]}: " in errors
    assert list(json.loads(run("report all.xaikit --json -")[1])["outputs"]) == ["0", "1", "2"]

    assert run("explain classes.txt train.parquet --rows test.parquet -o rows.parquet")[0] == 0
    table, shares = pd.read_parquet("rows.parquet"), model.predict(zoo.TEST[zoo.SMALL])
    totals = table["base"] + table.filter(like="attribution_").sum(axis=1)
    for at in range(3):
        np.testing.assert_allclose(totals[table["class"] == str(at)], zoo.centred_log(shares, at))


def test_several_targets(run):
    Path("two.py").write_text("def model(X):\n    return X[['age', 'zero']].to_numpy() / 50")
    line = f"compare two.py:model train.parquet --features age,zero --target amount,count {QUICK}"
    assert list(json.loads(run(f"{line} --json -")[1])["outputs"]) == ["amount", "count"]
    assert json.loads(run(f"{line} --output count --json -")[1])["output"] == "count"


def test_folds_from_flags_and_from_a_set_up_file(run):
    data = zoo.TRAIN.assign(Fold=np.arange(600) % 2)
    data.to_parquet("train.parquet")
    rows, settings = zoo.lightgbm.Dataset(data[zoo.SMALL], data["amount"]), {"verbose": -1}
    models = [zoo.lightgbm.train(settings, rows, rounds) for rounds in (2, 5)]
    for name, model in zip("ab", models, strict=True):
        model.save_model(f"{name}.txt")
    Path("set.toml").write_text('model = ["a.txt", "b.txt"]\ndata = "train.parquet"\nfold = "Fold"')
    predicted = np.choose(data["Fold"], [model.predict(data[zoo.SMALL]) for model in models])
    for files in ("a.txt b.txt train.parquet --fold Fold", "set.toml"):
        assert run(f"compare {files} --target amount {QUICK} --save folds.xaikit")[0] == 0
        study = xk.load("folds.xaikit")
        loss = study.assessment.performance["loss"].item()
        np.testing.assert_allclose(loss, np.mean((data["amount"] - predicted) ** 2))
        assert {"a.txt", "b.txt"} <= set(study.sources)
    assert run("explain set.toml -o rows.parquet")[0] == 0
    np.testing.assert_allclose(pd.read_parquet("rows.parquet")["eta"], predicted)
