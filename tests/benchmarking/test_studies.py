import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import xaikit as xk
import zoo
from xaikit.extend import SIMULATED
from xaikit_explainers import PDP


@pytest.mark.parametrize("kind", SIMULATED)
def test_the_truth_is_what_enumeration_gives(kind):
    known = SIMULATED[kind](3)
    engine, rows = known.problem.engine, known.problem.rows(2).X
    assert_allclose(known.attributions(rows), engine.shapley(rows, budget=2**21).values, atol=1e-12)
    last = known.problem.features[-1]
    assert_allclose(known.effect(last, rows[last]), engine.partial_dependence(last, rows[last]))


def test_errors_fall_with_the_budget_and_do_not_depend_on_the_workers():
    options = {"seeds": 2, "budgets": [300, 5000], "rows": 10}
    one, two = (xk.run_study(["shapley", "ale"], ["pairwise"], n_jobs=n, **options) for n in (1, 2))
    assert_frame_equal(one.table.drop(columns="seconds"), two.table.drop(columns="seconds"))
    errors = one.table.groupby("budget")["attribution_error"].mean()
    assert errors[5000] < errors[300] / 2
    assert one.summary()["pairwise"].to_dict() == pytest.approx(
        {"shapley": errors[5000], "ale": 0.4}, abs=0.2
    )
    assert len(one.plot("pairwise").lines) == 2


def test_an_interrupted_study_resumes_and_takes_ones_own_problems(tmp_path):
    made = []

    def mine(seed):
        made.append(seed)
        if made == [0, 1]:
            raise KeyboardInterrupt
        return zoo.case("lightgbm poisson").problem()

    def run():
        return xk.run_study(
            ["kernel_shap", PDP(ice=0)], {"mine": mine}, seeds=2, budgets=[], folder=tmp_path
        )

    with pytest.raises(KeyboardInterrupt):
        run()
    table = run().table
    assert made == [0, 1, 1]
    assert_frame_equal(run().table, table)
    assert_allclose(table.query("explainer == 'kernel_shap'")["attribution_error"], 0, atol=1e-9)
    assert_allclose(table.query("explainer == 'pdp'")["effect_error"], 0, atol=1e-9)


def test_a_failure_is_a_row_of_the_table():
    table = xk.run_study(["tree_contributions"], ["dummy"], seeds=1).table
    assert table["failure"].item().startswith("Does not apply")
    assert np.isnan(table["attribution_error"].item())
