"""The published MID case, and whole comparisons on public data."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import compose, ensemble, impute, preprocessing
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import xaikit as xk
from xaikit_explainers import MID

ROLES = {"target": "Frequency", "weight": "Exposure"}
FIGURES = [
    ("test", "model_loss"),
    ("train", "uninterpreted"),
    ("train", "uninterpreted_response"),
    ("test", "r2"),
    ("test", "surrogate_loss"),
    *(("train", f"residual_{which}") for which in ("min", "median", "max")),
]


def assert_figures(fidelity, published):
    for place, text in zip(FIGURES, published.split(), strict=True):
        decimals = len(text.partition(".")[2])
        assert f"{fidelity.loc[place]:.{decimals}f}" == text, place


def test_mid_on_the_published_gam(french, data_folder):
    train, test = (
        rows.assign(gam=pd.read_parquet(data_folder / f"french-motor/gam-{half}.parquet")["gam"])
        for half, rows in zip(("train", "test"), french[1:], strict=True)
    )
    problem = xk.Problem(xk.Predictions("gam"), train, test=test, link="log", **ROLES)
    assert_figures(
        xk.explain(problem, MID(None, knots=25, smoothing=0)).fidelity,
        "0.4679338 0.000037625 0.000025412 0.999963 0.4679292 -0.013174 -0.000046 0.018214",
    )


def test_mid_on_the_published_lightgbm(french, data_folder):
    model, train, test = french
    result = xk.explain(xk.Problem(model, train, test=test, **ROLES), MID("all", 25, 5, 0.01))
    assert_figures(
        result.fidelity, "0.4655023 0.071637 0.181511 0.9295 0.4670902 -0.51148 -0.00327 3.63211"
    )
    midr = json.loads((data_folder.parent / "reference/mid/french-motor.json").read_text())
    expected = pd.DataFrame(midr["test_terms"])
    assert_allclose(result.surrogate.terms(test.head(50))[list(expected)], expected, atol=1e-6)
    importance = result.surrogate.term_summary(train, train["Exposure"])["importance"]
    assert importance.to_dict() == pytest.approx(midr["importance"], abs=1e-6)


def test_mids_defaults_beat_the_published_fit(french):
    model, train, test = french
    assert (
        xk.explain(xk.Problem(model, train, test=test, **ROLES), "mid").fidelity["r2"]["test"]
        >= 0.95
    )


@pytest.mark.parametrize(
    ("file", "target", "output"), [("home-equity", "BAD", None), ("hpc-jobs", "class", "VF")]
)
def test_all_six_methods_explain_a_forest_in_a_pipeline(data_folder, file, target, output):
    train, test = train_test_split(pd.read_parquet(data_folder / f"{file}.parquet"), random_state=0)
    columns = compose.make_column_transformer(
        (impute.SimpleImputer(), compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(columns, ensemble.RandomForestClassifier(30, random_state=0))
    model.fit(train.drop(columns=target), train[target])
    study = xk.compare(xk.Problem(model, train, test=test, target=target, output=output), rows=50)
    assert len(study) == 6
    assert (study.fidelity["r2"] > 0.6).all()
    column = list(model.classes_).index(study.provenance.output)
    for name in ("kernel_shap", "tree_contributions"):
        part = study[name].attributions
        expected = model.predict_proba(study.context.rows)[:, column]
        assert_allclose(part.base + part.values.sum(axis=1), expected, atol=1e-12)
