"""Statuses from intervals."""

import numpy as np
import pytest

from xaikit.extend import verdict_of

LIMITS = {"at_least": 0.9, "at_most": 1.1, "ideal": 1}


@pytest.mark.parametrize(
    ("value", "margin", "status"),
    [
        (1.02, 0.05, "passed"),
        (1.0, 0.2, "unclear"),
        (1.12, 0.05, "unclear"),
        (1.2, 0.05, "flagged"),
        (0.5, 0.3, "flagged"),
        (np.nan, 0, "unclear"),
    ],
)
def test_one_interval(value, margin, status):
    assert verdict_of(value, value - margin, value + margin, **LIMITS).status == status


def test_the_smallest_miss_is_the_first_to_be_flagged():
    found = verdict_of(1, 0.8, 1.2, **LIMITS)
    assert "smallest miss that could have been seen is about 30.0%" in found.text
    for step, status in ((0.001, "flagged"), (-0.001, "unclear")):
        value = 1 + found.smallest_miss + step
        assert verdict_of(value, value - 0.2, value + 0.2, **LIMITS).status == status
    assert "miss of any size" in verdict_of(0, 0, np.inf, **LIMITS).text
    assert verdict_of([], [], [], **LIMITS).status == "unclear"


def test_groups_pass_if_most_of_the_exposure_is_judged():
    groups = [1.0, 1.3], [0.95, 0.7], [1.05, 1.9]
    found = verdict_of(*groups, **LIMITS, exposure=[80, 20])
    assert (found.status, found.worst) == ("passed", 0)
    assert "80.0% of the exposure" in found.text
    assert verdict_of(*groups, **LIMITS, exposure=[20, 80]).status == "unclear"


@pytest.mark.parametrize(("low", "status"), [(1.05, "unclear"), (1.15, "flagged")])
def test_one_small_group_can_prevent_a_pass(low, status):
    found = verdict_of([1.0, 1.3], [0.95, low], [1.05, 1.6], **LIMITS, exposure=[99, 1])
    assert (found.status, found.worst) == (status, 1)
