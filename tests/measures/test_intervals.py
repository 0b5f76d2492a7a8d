"""Intervals for actual / expected, against exact ones and by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from xaikit.extend import Experience, ratio_intervals


def whole(exposure, observed, predicted, **options):
    table = Experience(exposure, observed, predicted).by_group(np.zeros(len(exposure), int))
    return ratio_intervals(table, **options).iloc[0]


@pytest.mark.parametrize("claims", [1, 4, 60])
def test_rare_counts_get_the_exact_poisson_interval(claims):
    observed, exposure = 2.0 * (np.arange(50_000) < claims), np.full(50_000, 0.5)
    found = whole(exposure, observed, np.full(50_000, 10 / 25_000), significance=0.05)
    exact = stats.chi2.ppf([0.025, 0.975], [2 * claims, 2 * claims + 2]) / 20
    assert found[["low", "high"]].tolist() == pytest.approx(exact, rel=0.01)
    tails = stats.poisson.cdf(claims, 10), stats.poisson.sf(claims - 1, 10)
    assert np.log(found["p"]) == pytest.approx(np.log(2 * min(tails)), rel=0.01)


@pytest.mark.parametrize("hits", [3, 25, 49])
def test_a_binary_outcome_gets_the_exact_binomial_interval(hits):
    found = whole(np.ones(50), 1.0 * (np.arange(50) < hits), np.full(50, hits / 50), tests=5)
    exact = stats.binomtest(hits, 50).proportion_ci(1 - 0.01 / 5)
    assert (found[["low", "high"]] * hits / 50).tolist() == pytest.approx(exact)


def test_no_claims_do_not_bound_an_amount():
    found = whole(np.ones(50), np.zeros(50), np.full(50, 200.0))
    assert found.tolist() == [0, 0, np.inf, 1]


def test_a_target_with_negative_values_gets_the_normal_interval():
    observed = np.random.default_rng(0).normal(size=400)
    found = whole(np.ones(400), observed, np.zeros(400))
    assert found["p"] == pytest.approx(stats.ttest_1samp(observed, 0).pvalue, abs=0.01)


def test_overlapping_groups_equal_separate_ones():
    rng = np.random.default_rng(0)
    experience = Experience(rng.random(300), 1.0 * rng.poisson(1, 300), rng.random(300) + 0.5)
    groups = rng.integers(3, size=300)
    masks = groups == np.arange(4)[:, None]
    pd.testing.assert_frame_equal(experience.by_group(masks), experience.by_group(groups, 4))
    assert ratio_intervals(experience.by_group(masks)).iloc[3].isna().all()


@pytest.mark.parametrize("rows", [60, 2000])
def test_intervals_hold_for_heavy_tailed_amounts(rows):
    rng, tables = np.random.default_rng(1), []
    for _ in range(200):
        exposure, rate = rng.uniform(0.2, 1, rows), 0.1 * rng.lognormal(0, 0.5, rows)
        owners = np.repeat(np.arange(rows), rng.poisson(exposure * rate))
        amounts = np.bincount(owners, 1000 * rng.lognormal(-1.125, 1.5, len(owners)), rows)
        groups = rng.random(rows) < np.array([[1], [0.2]])
        tables.append(Experience(exposure, amounts / exposure, 1000 * rate).by_group(groups))
    found = ratio_intervals(pd.concat(tables), 0.05)
    is_missed = (found["low"] > 1) | (found["high"] < 1)
    assert is_missed.mean() <= 0.05
    assert is_missed.equals(found["p"] < 0.05)
