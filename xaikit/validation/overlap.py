"""Estimating how many of the test rows are also training rows.

Many policies share their features, their exposure and a claim-free year, so an identical row is no
proof of a copy. Only the matches beyond those that chance explains are counted.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.problem.problem import Problem

_MOST_ROWS = 2_000_000  # larger tables are compared on a part of their feature combinations
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
Hashes = NDArray[np.uint64]


class _Keys(NamedTuple):
    """Hashes of each row's features, weight and offset; of its outcome; and of all of these."""

    inputs: Hashes
    outcome: Hashes
    row: Hashes


def overlap_of(problem: Problem) -> pd.Series:
    """Return the counts and the estimate that `Assessment.overlap` describes."""
    splits = problem.splits.values()
    largest = max(len(rows) if rows.whole is None else rows.whole.rows for rows in splits)
    task = partial(_keys, -(-largest // _MOST_ROWS))
    train, test = (_Keys(*np.hstack(problem.total(task, rows))) for rows in splits)
    is_match = _occurrences(test.row, train.row) > 0
    if not len(test.row) or not len(train.row):
        share, stderr = np.nan, np.nan
    elif len(train.row) == len(test.row) and train.row.sum() == test.row.sum():
        share, stderr = 1.0, 0.0
    else:
        # Each estimate has its own innocent explanation, so a copy must show in both.
        share, stderr = min(_beyond_repeats(train, is_match), _beyond_luck(train, test, is_match))
    found = {"rows": len(is_match), "identical": is_match.sum(), "share": share, "stderr": stderr}
    return pd.Series(found, dtype=np.float64)


def _keys(every: int, problem: Problem, rows: Sample) -> list[Hashes]:
    """Return the `_Keys` of one in `every` combinations of inputs: the same ones in each table."""
    assert rows.target is not None
    X, inputs = problem.schema.expand(rows.X), _hashed(rows.weights)
    for name, feature in problem.schema.ungrouped.items():
        inputs = inputs * _MULTIPLIER + _hashed(feature.encode(X[name]))
    if rows.offset is not None:
        inputs = inputs * _MULTIPLIER + _hashed(rows.offset)
    outcome = _hashed(rows.target * rows.weights)
    keys = np.array([inputs, outcome, inputs * _MULTIPLIER + outcome])
    return [keys[:, (inputs >> np.uint64(32)) % np.uint64(every) == 0]]


def _hashed(values: Floats) -> Hashes:
    """Hash numbers in single precision, so that a copy that was stored in it still matches."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32)
    return np.asarray(pd.util.hash_array(rounded))


def _occurrences(keys: Hashes, among: Hashes) -> Floats:
    codes, distinct = pd.factorize(among)
    return np.append(np.bincount(codes), 0.0)[pd.Index(distinct).get_indexer(pd.Index(keys))]


def _beyond_repeats(train: _Keys, is_match: NDArray[np.bool_]) -> tuple[float, float]:
    """Estimate the share of copies, and its standard error, from the training rows' own repeats.

    After a random split, a test row matches a training row as often as one training row matches
    another. Training rows from which repeats were dropped make this estimate too high.
    """
    counts = _occurrences(train.row, train.row)
    single, new = np.mean(counts == 1), 1 - is_match.mean()
    if not single:
        return 1.0, np.inf
    # The variance of a Good-Turing estimate (Esty, 1983), and a binomial one that is never 0.
    of_single = (single * (1 - single) + np.mean(counts == 2)) / len(counts)
    likely = (np.count_nonzero(~is_match) + 2) / (len(is_match) + 4)
    of_new = likely * (1 - likely) / len(is_match)
    return float(1 - new / single), float(
        np.sqrt(of_new + of_single * (new / single) ** 2) / single
    )


def _beyond_luck(train: _Keys, test: _Keys, is_match: NDArray[np.bool_]) -> tuple[float, float]:
    """Estimate the same from how often rows with the same inputs also have the same outcome.

    A copy always does, and a policy's next year does only by luck. A target that the features
    determine makes this estimate too high.
    """
    twins = _occurrences(test.inputs, train.inputs)
    common = _occurrences(test.outcome, train.outcome) / len(train.outcome)
    luck = (1 - (1 - common) ** twins)[twins > 0]
    if (room := np.sum(1 - luck)) < 1:
        return 1.0, np.inf
    excess, shared = np.sum(is_match[twins > 0] - luck) / room, np.mean(twins > 0)
    residuals = is_match[twins > 0] - luck - excess * (1 - luck)
    of_excess = (residuals @ residuals + 1) / room**2
    of_shared = shared * (1 - shared) / len(twins)
    return float(shared * excess), float(np.sqrt(shared**2 * of_excess + excess**2 * of_shared))
