"""The simulated problems' targets, and their conditional Shapley values against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from scipy.stats import norm, truncnorm

import brute
import xaikit as xk
from xaikit.extend import SIMULATED

NODES, MASSES = np.polynomial.hermite_e.hermegauss(60)


def correlated_value(row, known):
    """E[model | known features], by the formulas for a conditional normal distribution."""
    sigma = 0.8 + 0.2 * np.eye(8)
    slopes = np.linalg.solve(sigma[np.ix_(known, known)], sigma[known])
    mean, covariance = row[known] @ slopes, sigma - sigma[:, known] @ slopes
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-24))
    z = mean[1] / sd[1]
    folded = mean[1] * (2 * ndtr(z) - 1) + sd[1] * np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)
    smooth = np.tanh(mean[3:, None] + sd[3:, None] * NODES) @ MASSES / MASSES.sum()
    pair = mean[0] * mean[1] + covariance[0, 1]
    step = 1.5 * ndtr((mean[2] - 0.3) / sd[2])
    return mean[0] + folded + step + smooth @ (2 / np.arange(3, 8)) + pair


def test_conditional_truth_for_correlated_normal_features():
    known = SIMULATED["correlated"](0)
    rows = known.problem.rows(1).X
    values = [[correlated_value(row, mask) for mask in brute.all_masks(8)] for row in rows.values]
    assert_allclose(known.conditional(rows), brute.shapley_of(np.array(values)), atol=1e-5)
    assert np.abs(known.conditional(rows) - known.attributions(rows)).max() > 0.2


def test_a_copy_gets_half_of_the_credit():
    known = SIMULATED["duplicate"](0)
    rows = known.problem.rows(5).X
    expected = known.attributions(rows)
    expected[:, [0, 7]] = expected[:, [0]] / 2
    assert_allclose(known.conditional(rows), expected, atol=1e-12)


def test_a_missing_value_tells_about_its_cause():
    known = SIMULATED["missing"](0)
    data, background = known.problem.test.X, known.problem.background
    rows = data.groupby(data["gappy"].isna()).head(1)
    mean_x0 = np.average(background.X["x0"], weights=background.weights)
    high = truncnorm.mean(0.8, np.inf)
    low = (2 * norm.pdf(0) - norm.pdf(0.8)) / norm.cdf(0.8)  # E[|x1|, given x1 <= 0.8]

    def value(row, has_x0, has_x1, has_gappy):
        chance = float(row.x1 > 0.8) if has_x1 or has_gappy else norm.sf(0.8)
        size = abs(row.x1) if has_x1 else chance * high + (1 - chance) * low
        present = np.nan_to_num(row.gappy) if has_gappy else 0
        return size + present + 2 * chance + (1 + chance) * (row.x0 if has_x0 else mean_x0)

    values = [[value(row, *mask) for mask in brute.all_masks(3)] for row in rows.itertuples()]
    expected = known.attributions(rows)
    expected[:, [0, 1, 8]] = brute.shapley_of(np.array(values))
    assert_allclose(known.conditional(rows), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["three-way", "categories"])
def test_independent_features_and_the_target(kind):
    known = SIMULATED[kind](1)
    problem, rows = known.problem, known.problem.rows(3).X
    assert_allclose(known.conditional(rows), known.attributions(rows))
    noise = problem.data.target - problem.model(problem.data.X)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.07)


def test_each_method_is_scored_against_the_truth_of_its_value_function():
    known = SIMULATED["duplicate"](0)

    class Oracle:
        def __init__(self, name):
            self.name = self.value_function = name

        def explain(self, problem, rows):
            values = 0 * rows + known.conditional(rows)
            return xk.Explanation(attributions=xk.Attributions(values, 0.0, additive=False))

    problems = {"known": known, "unstated": xk.KnownProblem(known.problem, known.attributions)}
    trials = xk.run_study([Oracle("conditional"), Oracle("marginal")], problems, seeds=1, rows=9)
    errors = trials.summary()
    assert errors["known"]["conditional"] == 0
    assert errors["known"]["marginal"] == errors["unstated"]["marginal"] > 0.3
    assert np.isnan(errors["unstated"]["conditional"])
    assert "no true conditional Shapley values" in trials.table["note"].dropna().item()
    assert trials.table["failure"].isna().all()
