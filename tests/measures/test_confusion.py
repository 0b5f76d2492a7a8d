"""Weighted confusion counts and rates, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from xaikit.extend import Confusion

RNG = np.random.default_rng(0)
DECLINED, GROUPS, WEIGHTS = RNG.random(600) < 0.3, RNG.integers(3, size=600), RNG.gamma(2, size=600)
BAD = RNG.random(600) < 0.1 + 0.5 * DECLINED
CELLS = ["approved_good", "declined_good", "approved_bad", "declined_bad"]


def test_weighted_counts_and_rates_equal_scikit_learns_and_add_up_over_batches():
    first, second = (
        Confusion.of(DECLINED[half], BAD[half], WEIGHTS[half], GROUPS[half], 3)
        for half in (slice(250), slice(250, None))
    )
    both = first + second
    for group in range(3):
        own = np.flatnonzero(group == GROUPS)
        given = {"y_true": BAD[own], "y_pred": DECLINED[own], "sample_weight": WEIGHTS[own]}
        matrix = metrics.confusion_matrix(**given).ravel()
        assert both.counts().loc[group, CELLS].tolist() == pytest.approx(matrix)
        expected = {
            "approval": 1 - np.average(DECLINED[own], weights=WEIGHTS[own]),
            "bad": np.average(BAD[own], weights=WEIGHTS[own]),
            "approved_bad": 1 - metrics.precision_score(**given, pos_label=False),
            "declined_bad": metrics.precision_score(**given),
            "true_positive": metrics.recall_score(**given),
            "false_negative": 1 - metrics.recall_score(**given),
            "true_negative": metrics.recall_score(**given, pos_label=False),
            "false_positive": 1 - metrics.recall_score(**given, pos_label=False),
            "accuracy": metrics.accuracy_score(**given),
        }
        assert {name: both.rate(name)["rate"][group] for name in expected} == pytest.approx(
            expected
        )
    assert both.merged().sums == pytest.approx(Confusion.of(DECLINED, BAD, WEIGHTS).sums)


def test_equal_weights_give_wilsons_interval():
    found = Confusion.of(DECLINED, BAD, np.full(600, 2.5)).rate("declined_bad").loc[0]
    expected = binomtest(BAD[DECLINED].sum(), DECLINED.sum()).proportion_ci(method="wilson")
    assert found[["low", "high", "size"]].tolist() == pytest.approx([*expected, DECLINED.sum()])


def test_intervals_hold_when_the_weights_depend_on_the_outcome():
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(1000), 300)
    bad = rng.random(len(groups)) < 0.1
    weights = rng.gamma(2, size=len(groups)) * np.where(bad, 4, 1)
    found = Confusion.of(bad, bad, weights, groups, 1000).rate("bad")
    assert ((found["low"] < 0.4 / 1.3) & (found["high"] > 0.4 / 1.3)).mean() > 0.93


def test_few_rows_are_hidden_and_cannot_be_found_by_subtraction():
    groups = np.repeat([0, 1, 2], [40, 60, 100])
    declined = np.concatenate([np.arange(40) < 3, np.arange(60) < 20, np.arange(100) < 30])
    found = Confusion.of(declined, BAD[:200], np.ones(200), groups, 3)
    assert found.counts()["approved_bad"].isna().tolist() == [True, True, False]
    assert found.rate("false_positive")["high"].isna().tolist() == [True, True, False]
    assert found.rate("bad").notna().all(axis=None)
    assert found.rate("approval")["rate"][0] == 37 / 40


def test_without_outcomes_only_approval_is_known():
    found = Confusion.of(DECLINED, None, WEIGHTS)
    assert found.counts()[CELLS].isna().all(axis=None)
    assert found.rate("bad").isna().all(axis=None)
    assert found.rate("approval")["rate"][0] == pytest.approx(
        WEIGHTS[~DECLINED].sum() / WEIGHTS.sum()
    )
