"""Candidate rules: paths through the top levels of trees, stated in the user's own features."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Bools, Floats, Ints, counts_below
from xaikit_explainers.common import refuse_coarse_groups

Rule = dict[int, Bools]  # from a feature's position to which of its cells the rule allows

_MAX_POINTS = 200


@dataclass(frozen=True)
class Cells:
    """One feature's values, divided into cells: one per level, or one per grid point of a number.

    The cell of a grid point holds the numbers above the previous point, up to the point itself.
    """

    feature: xk.Feature
    values: pd.Series  # missing is last, if it occurs

    @cached_property
    def count(self) -> int:
        """The number of cells, apart from the one for missing values."""
        return int(self.values.count())

    def of(self, column: pd.Series) -> Ints:
        """Return each row's cell. An unseen level or missing value gets an extra, last cell."""
        feature = self.feature.covering(column)
        points, values = feature.encode(self.values), feature.encode(column)
        if feature.levels is None and (count := self.count):
            return counts_below(points[: count - 1], values, count)
        cells = pd.Index(points).get_indexer(pd.Index(values))
        return np.where(cells < 0, len(points), cells)

    def closed(self, allowed: Bools) -> Bools:
        """Return the mask of `allowed` cells, adjusted so that `describe` can put it in words.

        For a numeric feature, gaps are filled so that the cells form one interval.
        """
        closed = np.append(allowed[: len(self.values)], False)
        inside = np.flatnonzero(closed[: self.count])
        if self.feature.levels is None and len(inside):
            closed[inside[0] : inside[-1]] = True
        # An unseen level satisfies a condition that is worded as "is not ...".
        closed[-1] = self.feature.levels is not None and self._allows_most_levels(closed)
        return closed

    def _allows_most_levels(self, allowed: Bools) -> bool:
        return bool(allowed[: self.count].sum() > self.count / 2)

    def describe(self, allowed: Bools) -> str:
        """Put a set of cells in words."""
        name, count = self.feature.name, self.count
        inside = np.flatnonzero(allowed[:count])
        has_missing = bool(count < len(self.values))
        takes_missing = has_missing and allowed[count]
        if len(inside) in (0, count):
            return f"{name} is {'not missing' if len(inside) else 'missing'}"
        if self.feature.levels is None:
            runs = np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1)
            text = " or ".join(self._range(run[0], run[-1], count) for run in runs)
            text = f"({text})" if len(runs) > 1 and not takes_missing else text
        elif self._allows_most_levels(allowed):
            outside = list(self.values[:count][~allowed[:count]])
            outside += [None] * (has_missing and not takes_missing)
            return f"{name} is not {_either(outside)}"
        else:
            text = f"{name} is {_either(list(self.values.iloc[inside]))}"
        return f"({text} or missing)" if takes_missing else text

    def _range(self, first: int, last: int, count: int) -> str:
        name, (below, top) = self.feature.name, map(_number, self.values.iloc[[first - 1, last]])
        if first == 0:
            return f"{name} ≤ {top}"
        return f"{name} > {below}" if last == count - 1 else f"{below} < {name} ≤ {top}"


def _number(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _either(labels: list[object]) -> str:
    quoted = ["missing" if label is None else f"“{label}”" for label in labels]
    return quoted[0] if len(quoted) == 1 else f"one of {{{', '.join(quoted)}}}"


class Space:
    """Every feature's `Cells`: the levels or ranges of values from which rules are built."""

    def __init__(self, problem: xk.Problem) -> None:
        refuse_coarse_groups(problem, "a condition on it could not be read")
        self.grids = problem.grids(_MAX_POINTS)
        self.cells = [
            Cells(problem.schema[name], grid["value"]) for name, grid in self.grids.items()
        ]

    def place(self, X: pd.DataFrame) -> Ints:
        """Return the rows' cells, of shape (features, rows)."""
        return np.array([cells.of(X[cells.feature.name]) for cells in self.cells])

    def describe(self, rule: Rule) -> str:
        """Put a rule in words."""
        return " and ".join(self.cells[at].describe(allowed) for at, allowed in rule.items())


def covers(rule: Rule, placed: Ints) -> Bools:
    """Flag the rows, given by their cells, that meet every condition."""
    flags = np.ones(placed.shape[1], np.bool_)
    for at, allowed in rule.items():
        flags &= allowed[placed[at]]
    return flags


@dataclass(frozen=True)
class RuleList:
    """A surrogate that gives each row the value of the first rule that it meets."""

    space: Space
    rules: tuple[Rule, ...]  # the last has no conditions
    values: Floats

    def first_met(self, X: pd.DataFrame) -> Ints:
        """Return, for each row, the position in the list of the first rule that it meets."""
        placed = self.space.place(X)
        return np.asarray(np.argmax([covers(rule, placed) for rule in self.rules], axis=0))

    def predict(self, X: pd.DataFrame) -> Floats:
        """Return the list's approximation of the link-scale prediction."""
        return self.values[self.first_met(X)]


_MAX_TREES, _MAX_DEPTH = 200, 6


def candidate_rules(
    problem: xk.Problem, space: Space, fitting: xk.Sample
) -> tuple[list[Rule], list[str]]:
    """Return the distinct rules that lead to the trees' nodes, and notes on which trees were used.

    Each split is tried on every cell of its feature, so rules are stated in the original features
    even if a Pipeline scales or encodes them.
    """
    trees, notes = problem.engine.trees, []
    points: Any = problem.grid_rows(space.grids)
    if trees is None:
        trees, points = _surrogate_forest(problem, space, fitting, points)
        notes.append("Draws its rules from a random forest fitted to the model's predictions.")
    chosen = np.arange(len(trees.roots))
    if len(chosen) > _MAX_TREES:
        chosen = np.sort(problem.rng("rules").choice(chosen, _MAX_TREES, replace=False))
        notes.append(f"Draws its rules from {_MAX_TREES} of the {len(trees.roots):,} trees.")
    ends = np.append(trees.roots, len(trees.parent))
    nodes = np.concatenate([np.arange(ends[tree], ends[tree + 1]) for tree in chosen])
    nodes = nodes[trees.depth[nodes] <= _MAX_DEPTH]
    passes = trees.passes(points, nodes).T
    rules: dict[int, Rule] = {}
    parents = trees.parent[nodes].tolist()
    closed: dict[tuple[int, bytes], Bools] = {}  # most splits recur in many trees

    def close(at: int, allowed: Bools) -> Bools:
        if (key := (at, allowed.tobytes())) not in closed:
            closed[key] = space.cells[at].closed(allowed)
        return closed[key]

    for node, parent, flags in zip(nodes.tolist(), parents, passes, strict=True):
        rules[node] = {}
        if parent >= 0:
            at, above = int(trees.feature[parent]), rules[parent]
            rules[node] = above | {at: close(at, close(at, flags) & above.get(at, True))}
    return distinct(rule for rule in rules.values() if rule), notes


def distinct(rules: Iterable[Rule]) -> list[Rule]:
    """Return each rule once, whatever the order of its conditions."""
    unique = {frozenset((at, f.tobytes()) for at, f in rule.items()): rule for rule in rules}
    return list(unique.values())


def _surrogate_forest(
    problem: xk.Problem, space: Space, fitting: xk.Sample, points: xk.Sample
) -> tuple[xk.Trees, Floats]:
    """Fit a random forest to the predictions of a model that has no trees of its own.

    Its inputs are the cells. Levels are ordered by mean prediction, so that splits can group them.
    """
    from sklearn.ensemble import RandomForestRegressor

    predicted = problem.engine.predict(fitting)
    placed = space.place(fitting.X)
    probes = space.place(points.X)
    columns, probe_columns = placed.astype(np.float64), probes.astype(np.float64)
    for at, cells in enumerate(space.cells):
        size = len(cells.values) + 1
        codes = np.where(np.arange(size) < cells.count, np.arange(size), np.nan)
        if cells.feature.levels is not None:
            counts = np.bincount(placed[at], minlength=size)
            means = np.bincount(placed[at], predicted, size) / np.maximum(counts, 1)
            codes = np.argsort(np.argsort(means)).astype(np.float64)
        columns[at], probe_columns[at] = codes[placed[at]], codes[probes[at]]
    seed = int(problem.rng("rules").integers(2**31))
    forest = RandomForestRegressor(50, max_depth=_MAX_DEPTH, max_features=0.5, random_state=seed)
    forest.fit(columns.T, (predicted - predicted.mean()) / (predicted.std() or 1), fitting.weights)
    trees = xk.Problem(forest, columns.T).engine.trees
    assert trees is not None
    return trees, probe_columns.T
