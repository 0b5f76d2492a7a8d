"""Declaring a cutoff."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xaikit as xk
from xaikit.cli.inputs import Inputs
from xaikit.cli.setup import Setup

DATA = pd.DataFrame({"x": [0.1, 0.2, 0.3]})


def test_a_tie_counts_as_high_and_the_bad_outcome_follows_the_direction():
    usual = xk.Problem(lambda X: X["x"], DATA, cutoff=0.2).cutoff
    turned = xk.Cutoff(0.2, high_is_good=True)
    assert usual.declines(DATA["x"].to_numpy()).tolist() == [False, True, True]
    assert turned.declines(DATA["x"].to_numpy()).tolist() == [True, False, False]
    assert usual.is_bad(np.array([0.0, 1.0])).tolist() == [False, True]
    assert turned.is_bad(np.array([0.0, 1.0])).tolist() == [True, False]
    assert usual.is_bad(np.array([0.0, 2.0])) is None


@pytest.mark.parametrize(
    ("cutoff", "message"),
    [(20, "a probability"), ("0.2", "finite number"), (np.nan, "finite"), (True, "finite")],
)
def test_a_cutoff_that_is_no_prediction_is_refused(cutoff, message):
    with pytest.raises(xk.InputError, match=message):
        xk.Problem(xk.Predictions("p", link="logit"), DATA.assign(p=0.5), cutoff=cutoff)


def test_a_cutoff_needs_one_output():
    with pytest.raises(xk.InputError, match="only one class or output"):
        xk.Outputs(lambda X: pd.DataFrame({"a": X["x"], "b": X["x"]}), DATA, cutoff=0.2)


def test_the_set_up_file_and_the_flags_give_the_cutoff(tmp_path: Path):
    DATA.assign(p=DATA["x"]).to_csv(tmp_path / "data.csv", index=False)
    file = tmp_path / "review.toml"
    file.write_text('data = "data.csv"\npredictions = "p"\nhigh_is_good = true')
    problem = Inputs(Setup.of({"cutoff": 0.25}, [file]), False).problem()
    assert problem.cutoff == xk.Cutoff(0.25, high_is_good=True)
    with pytest.raises(xk.InputError, match="give --cutoff too"):
        Inputs(Setup.of({}, [file]), False).problem()
