import gc
import os
import sys
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import xaikit as xk
import zoo
from xaikit.cli.app import main
from xaikit.engine.adapters import load_model

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Keep the garbage collector from searching the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("XAIKIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("XAIKIT_DATA does not name a folder with the public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def french(data_folder):
    """The French motor case: its LightGBM, training rows and test rows."""
    folder = data_folder / "french-motor"
    model = load_model(folder / "lightgbm.txt")
    return model, *(pd.read_parquet(folder / f"{half}.parquet") for half in ("train", "test"))


@pytest.fixture(scope="session")
def problem():
    """A Poisson LightGBM on simulated policies, with weights and test rows."""
    model = zoo.case("lightgbm poisson").model
    return xk.Problem(model, zoo.TRAIN, test=zoo.TEST, target="count", weight="w")


@pytest.fixture(scope="session")
def study(problem):
    return xk.compare(problem, rows=60)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command line in a folder with a model and its data; give status, output, errors."""
    monkeypatch.chdir(tmp_path)
    zoo.case("lightgbm poisson").model.save_model("model.txt")
    zoo.small_booster().save_model("small.txt")
    zoo.TRAIN.to_parquet("train.parquet")
    zoo.TEST.to_parquet("test.parquet")

    def command(line):
        monkeypatch.setattr(sys, "argv", ["xaikit", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return command
