"""Studies over a grid of data sets and models, without known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import brute
import xaikit as xk
from xaikit.extend import Metric

ROWS = 6


def table(seed, rows=30):
    rng = np.random.default_rng(seed)
    numbers = {"a": rng.normal(size=rows), "b": rng.choice([-1, 0, 2, np.nan], rows)}
    levels = pd.Categorical(rng.choice(list("xyz"), rows))
    return pd.DataFrame(numbers).assign(c=levels, w=rng.uniform(0.2, 2, rows))


def product(X):
    return X["a"] * X["b"].fillna(3) + (X["c"] == "y") * (1 + X["a"])


def as_problem(data, seed):
    return xk.Problem(product, data, weight="w")


def broken(data, seed):
    raise RuntimeError("did not converge")


class Largest(Metric):
    name, higher_is_better = "largest", ("largest",)

    def score(self, result, scoring):
        return result.attributions.values.abs().max(axis=None)


DATASETS = {"one": table(1), "two": table(2)}
METHODS = ["shapley", "pdp", "break_down"]


def study(**options):
    grid = {"datasets": DATASETS, "models": {"product": as_problem, "broken": broken}}
    usual = {"explainers": METHODS, "metrics": ["infidelity", "curve_areas", Largest()]}
    return xk.run_study(**grid | usual | options, seeds=1, budgets=[], rows=ROWS, top=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def trials(folder):
    return study(folder=folder)


def test_errors_are_against_the_models_own_shapley_values(trials):
    problem = as_problem(data := DATASETS["two"], 0)
    rows = problem.rows(ROWS)
    truth = brute.shapley(product, rows.X, data.drop(columns="w"), data["w"])
    gap = xk.explain(problem, "pdp", ROWS).attributions.values - truth
    expected = np.sqrt((rows.weights @ gap**2).sum() / (rows.weights @ truth**2).sum())
    assert trials.summary()["two"]["pdp"] == pytest.approx(expected)
    assert expected > 0.1
    assert trials.table["reference_error"].max() == 0


def test_metrics_and_agreement_are_those_of_compare(trials):
    compared = xk.compare(as_problem(DATASETS["one"], 0), METHODS, ROWS, metrics=[Largest()])
    own = trials.select(problems="one", models="product")
    scores = ["kernel", "single", "leave_one_out", "deletion", "insertion", "largest"]
    assert_allclose(own.table[scores], compared.metrics.loc[METHODS, scores], atol=1e-12)
    detail = compared.agreement_detail("pdp", "shapley", top=2).measures["score"]
    for measure, score in detail.drop("centred distance").items():
        matrix = own.agreement(measure)
        assert matrix["pdp"]["shapley"] == matrix["shapley"]["pdp"] == pytest.approx(score)
    assert own.agreement()["shapley"][["(random)", "(constant)"]].min() > 1
    assert trials.higher_is_better == ("insertion", "largest")


def test_a_model_that_fails_is_a_row_for_each_method(trials):
    failed = trials.table.dropna(subset="failure")
    assert list(failed["model"]) == ["broken"] * 6
    assert set(failed["failure"]) == {"RuntimeError: did not converge"}
    assert not trials.ranks()["missing"].any()  # no method is to blame


def test_the_page_lists_each_failure_once(trials, tmp_path):
    page = xk.Document("Failures")
    xk.add_trials(page, trials.select(models="broken"))
    text = page.save(tmp_path / "page.html").read_text("utf-8")
    assert text.count("did not converge") == 1
    assert "shapley, pdp, break_down" in text


def test_resuming_runs_only_what_is_missing(trials, folder):
    fitted = []

    def counting(data, seed):
        fitted.append(seed)
        return as_problem(data, seed)

    next(folder.iterdir()).write_text("{cut off")
    again = study(folder=folder, models={"product": counting, "broken": broken})
    assert fitted == [0]
    assert_frame_equal(again.table.drop(columns="seconds"), trials.table.drop(columns="seconds"))
    assert_frame_equal(again.pairs, trials.pairs)


def test_an_estimated_reference_states_its_error_and_has_its_own_random_numbers():
    def rugged(X):
        return np.tanh(X["x0"] * X["x1"] + X["x2"]) * X["x3"]

    problem = xk.Problem(rugged, data := brute.normal_frame(60, 4))
    options = {"seeds": 1, "budgets": [200], "rows": 20, "reference_budget": 200}
    run = xk.run_study("shapley", {"rugged": problem}, **options).table.iloc[0]
    exact = brute.shapley(rugged, problem.rows(20).X, data)
    known = xk.KnownProblem(problem, lambda rows: exact)
    true_error = xk.run_study("shapley", {"rugged": known}, **options).summary().iloc[0, 0]
    assert run["reference_error"] == pytest.approx(true_error, rel=0.4)
    assert run["attribution_error"] == pytest.approx(2**0.5 * true_error, rel=0.4)


def test_a_metric_that_fails_leaves_the_other_scores():
    class Clashing(Metric):
        name = "seconds"

        def score(self, result, scoring):
            return 1.0

    found = study(explainers="pdp", models={"m": as_problem}, metrics=[Clashing(), Largest()]).table
    assert found["failure"].str.contains("already has a column 'seconds'").all()
    assert found[["largest", "attribution_error"]].notna().all(axis=None)


def test_other_kinds_of_problem():
    data = DATASETS["one"].assign(p=product(DATASETS["one"]), o=0.1)
    plain = data[["a", "b", "c"]]
    parts = {"f": lambda X: np.exp(X["a"]), "s": lambda X: np.exp(product(X))}
    problems = {
        "groups": xk.Problem(product, plain, groups={"bc": ["b", "c"]}),
        "product": xk.Problem(xk.Product(parts), plain),
        "stored": xk.Problem(xk.Predictions("p"), data, features=list(plain)),
        "outputs": xk.Outputs(lambda X: np.c_[X["a"], -X["a"]], plain),
    }
    found = xk.run_study("shapley", problems, metrics="distance", seeds=1, budgets=[], rows=3)
    runs = found.table.set_index("problem")
    assert_allclose(
        runs.loc[["groups", "product"], ["attribution_error", "distance"]], 0, atol=1e-9
    )
    assert runs["failure"]["stored"].startswith("Does not apply")
    assert "give each output as a problem of its own" in runs["failure"]["outputs"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"datasets": DATASETS}, "datasets and models go together"),
        ({"datasets": DATASETS, "models": {"m": 3}}, "give a function that takes a data set"),
        ({"problems": [as_problem]}, "as a dict by name"),
        ({"metrics": ["infidelty"]}, "did you mean 'infidelity'"),
        ({"metrics": [len]}, "is not a metric"),
        ({"budgets": [0]}, "Each budget must be a whole number"),
        ({"folder": __file__}, "choose another folder"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(xk.InputError, match=message):
        xk.run_study("pdp", **options)


def test_set_up_files_on_the_command_line(run, tmp_path):
    roles = 'model = "model.txt"\ndata = "test.parquet"\ntarget = "count"\nweight = "w"\n'
    (tmp_path / "on_log.toml").write_text(roles)
    (tmp_path / "lost.toml").write_text(roles.replace("model.txt", "lost.txt"))
    command = "study --explainers shapley --problems on_log.toml,lost.toml --seeds 1 --rows 5 "
    status, _, errors = run(
        command + "--budgets 900 --jobs 1 --metrics distance --csv t.csv --latex t.tex"
    )
    assert (status, "lost.txt" in errors) == (1, True)
    saved = xk.Trials(pd.read_csv(tmp_path / "t.csv"))
    assert saved.table[["problem", "model"]].values.tolist() == [
        ["test.parquet", "on_log"],
        ["test.parquet", "lost"],
    ]
    assert saved.to_latex("distance") in (tmp_path / "t.tex").read_text("utf-8")
    (tmp_path / "paper.tex").write_text("mine")
    assert run(command + "--latex paper.tex")[0] == 2
    assert (tmp_path / "paper.tex").read_text() == "mine"
