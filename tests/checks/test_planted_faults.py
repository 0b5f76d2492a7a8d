"""Faults that a check once passed."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import xaikit as xk


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"debt": rng.normal(size=rows), "sex": rng.choice(["F", "M"], rows)})
    data["bad"] = 1 * (rng.random(rows) < risk(data))
    is_collected = (data["bad"] == 1) & (rng.random(rows) < 0.6)
    return data.assign(collected=np.where(is_collected, rng.integers(1, 4, rows), np.nan))


def risk(X):
    return expit(1.5 * X["debt"].to_numpy() - 1.5)


TRAIN, TEST = loans(1500, 0), loans(1500, 1)


def review(model, features, test=TEST, criteria=None, **roles):
    problem = xk.Problem(
        model, TRAIN, test=test, target="bad", features=features, background=TRAIN[:20], **roles
    )
    return xk.compare(problem, "pdp", 5, budget=0, max_model_rows=20_000, criteria=criteria)


def verdicts(study, check):
    return [finding for finding in study.checks[check].findings if finding.status != "note"]


def test_a_leak_in_some_rows_is_not_hidden_by_a_strong_feature():
    study = review(lambda X: np.where(X["collected"] > 0, 0.99, risk(X) / 2), ["debt", "collected"])
    (found,) = verdicts(study, "leakage")
    assert (found.status, found.features) == ("unclear", ("collected",))
    assert found.value == pytest.approx(TEST["collected"].count() / TEST["bad"].sum())


@pytest.mark.parametrize(("test", "status"), [(TEST, "passed"), (TRAIN, "unclear")])
def test_training_rows_given_as_test_rows_earn_no_pass(test, status):
    criteria = xk.Criteria(fairness=0.9)
    study = review(risk, ["debt"], test, criteria, cutoff=0.3, protected="sex")
    (auc,), (accuracy, impact) = verdicts(study, "decisions"), verdicts(study, "fairness")
    assert auc.status == accuracy.status == status
    assert impact.status == "passed"  # approval rates use no outcomes
