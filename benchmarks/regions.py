"""How much of what main effects leave of the French motor model a few regions remove, and why."""

import functools
import itertools
import time

import numpy as np
import pandas as pd

import xaikit as xk
from benchmarks import cases
from xaikit_explainers import MID, Regions
from xaikit_explainers.mid.moments import accumulate
from xaikit_explainers.mid.tuning import Rows
from xaikit_explainers.regions.conditions import holds

_REGIONS = 8
_TRIED = (3, 3, 2, 1)  # how many features the wider search tries at each depth


def _left(result):
    return result.fidelity.loc["test", "uninterpreted"]


class _Fits:
    """Fits main effects to any set of the training rows, and scores them on the test rows."""

    def __init__(self, problem):
        self.train, self.test = (
            Rows(s.X, problem.engine.predict(s) - problem.engine.base, s.weights / s.weights.mean())
            for s in (problem.data, problem.test)
        )
        self.grower = Regions()._grower(problem, problem.data, self.train, [])

    def sums(self, flags_of):
        """Return the sums of the training and of the test rows that a function flags."""
        parts = (rows.take(np.flatnonzero(flags_of(rows.X))) for rows in (self.train, self.test))
        return np.array([accumulate(self.grower.design, *rows) for rows in parts])

    def errors(self, sums):
        """Return the shares of the training and test variances that are left in these rows."""
        train = sums[0]
        solution = np.linalg.solve(train.gram + 0.02 * np.eye(len(train.gram)), train.cross)
        totals = [rows.weights @ rows.y**2 for rows in (self.train, self.test)]
        return np.array([own.squared_error(0, solution) * own.weight for own in sums]) / totals


def _wider_search(fits):
    """Return the test error of the best tree among several splits of each region, not just one."""
    grower = fits.grower
    rows = grower.fitting._replace(
        y=grower.fitting.y - grower.grow(1).fit.predict(grower.fitting.X)
    )

    def best_by_size(path):
        def flags_of(X):
            met = (holds(condition, X[condition.features[0]]) == side for condition, side in path)
            return np.all([np.ones(len(X), np.bool_), *met], axis=0)

        best = {1: tuple(fits.errors(fits.sums(flags_of)))}
        if len(path) < len(_TRIED):
            own = rows.take(np.flatnonzero(flags_of(rows.X)))
            for condition in grower.splitter.propose(own, list(rows.X), _TRIED[len(path)]):
                sides = (best_by_size((*path, (condition, side))).items() for side in (True, False))
                for (size, one), (more, other) in itertools.product(*sides):
                    errors = tuple(np.add(one, other))
                    best[size + more] = min(errors, best.get(size + more, errors))
        return best

    return best_by_size(())[_REGIONS][1]


def _merged(fits, surrogate):
    """Return the test error after merging the most alike of many regions, until few are left."""
    sums = [fits.sums(region.covers) for region in surrogate.regions]
    errors = functools.cache(lambda group: fits.errors(np.sum([sums[at] for at in group], axis=0)))
    groups = [(at,) for at in range(len(sums))]
    while len(groups) > _REGIONS:
        pairs = itertools.combinations(groups, 2)
        pair = min(pairs, key=lambda p: (errors(p[0] + p[1]) - errors(p[0]) - errors(p[1]))[0])
        groups = [group for group in groups if group not in pair] + [pair[0] + pair[1]]
    return sum(errors(group)[1] for group in groups)


def report():
    """Print the share of the held-out variance left by MID's main effects that each fit removes."""
    model, train, test = cases.french()
    problem = xk.Problem(model, train, test=test, **cases.ROLES)
    mains = _left(xk.explain(problem, MID(interactions=None), 1))
    print(
        f"\nregions-french: French motor, where main effects leave {mains:.1%} of the test variance"
    )
    result = xk.explain(problem, Regions(_REGIONS), 1)
    for title in ("regions", "region_gains"):
        print(result.tables[title].to_string(index=False, float_format="{:.3g}".format))
    print(f"  {_REGIONS} regions remove {1 - _left(result) / mains:.1%} of that (goal: 50%)")
    for most in (2, 4, 10, 11, 15):
        result = xk.explain(problem, Regions(most, samples=0), 1)
        print(f"  {result.settings['regions']} regions remove {1 - _left(result) / mains:.1%}")
    fits = _Fits(problem)
    others = {
        f"{_REGIONS} regions from a wider search remove": _wider_search(fits),
        f"{_REGIONS} unions of those many regions remove": _merged(fits, result.surrogate),
        "MID's pairs remove": _left(xk.explain(problem, MID(), 1)),
    }
    for what, left in others.items():
        print(f"  {what} {1 - left / mains:.1%}")


def report_scale():
    """Print the time to find and fit the regions, from stored predictions, for ever more rows."""
    model, train, _ = cases.french()
    rows = train.drop(columns="Frequency").assign(y=model.predict(train[model.feature_name()]))
    rows = pd.concat([rows] * 6, ignore_index=True)
    print("\nregions-scale: French motor, repeated")
    for count in (1000, 125_000, 250_000, 500_000, 1_000_000, 2_000_000):
        problem = xk.Problem(xk.Predictions("y"), rows[:count], weight="Exposure", link="log")
        started = time.perf_counter()
        xk.explain(problem, "regions", 1)
        if count > 1000:  # the first run compiles
            print(f"  {count:>9,} rows {time.perf_counter() - started:6.1f} s")
