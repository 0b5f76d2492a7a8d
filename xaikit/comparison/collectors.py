"""Computing the explained rows' reference Shapley values and coalition values, within a budget."""

import itertools
import math
from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats
from xaikit.data.ranks import largest
from xaikit.data.sample import Sample
from xaikit.engine.engine import DEFAULT_BUDGET
from xaikit.engine.shapley.games import every_coalition, shapley_of_tables
from xaikit.explaining.averaging import Averaging
from xaikit.problem.problem import Problem
from xaikit.results.evidence import Coalitions
from xaikit.results.parts import Attributions

_KERNEL_DRAWS, _MOST_IN_PAIRS = 32, 10
_MOST_TABLED = 8  # up to this many features, the value of every coalition is computed
_FOR_CURVES = 800  # roughly the predictions that the curves need for each explained row
_FEWEST_DRAWS = 10


class Collector(ABC):
    """Computes the reference values under one value function."""

    def __init__(self, problem: Problem, rows: Sample) -> None:
        self._problem, self._rows, self._count = problem, rows, len(problem.features)
        self._kernel_draws: int | None = _KERNEL_DRAWS  # None stands for every coalition
        self.notes: list[str] = []

    @abstractmethod
    def shapley(self) -> Attributions:
        """Return the reference Shapley values, exact or with standard errors."""

    @abstractmethod
    def _values(self, masks: Bools) -> Floats:
        """Return each coalition's value for each row."""

    def coalitions(self) -> dict[str, Coalitions]:
        """Return the sets of features that infidelity is scored on, by way of choosing them.

        The keys are ``"kernel"``, ``"single"`` and ``"leave_one_out"``.
        """
        singles = np.eye(self._count, dtype=np.bool_)
        masks, weights = self._by_kernel()
        wanted = np.vstack([singles, ~singles, np.ones_like(singles[:1]), masks])
        alone, without, whole, drawn = np.split(
            self._changes(wanted), np.cumsum([self._count] * 2 + [1]), 1
        )
        even = np.ones(self._count)
        return {
            "kernel": Coalitions(masks, weights, drawn),
            "single": Coalitions(singles, even, alone),
            "leave_one_out": Coalitions(singles, even, whole - without),
        }

    def _changes(self, masks: Bools) -> Floats:
        """Return each coalition's value minus that of the empty coalition."""
        values = self._values(np.vstack([np.zeros_like(masks[:1]), masks]))
        return values[:, 1:] - values[:, :1]

    def _by_kernel(self) -> tuple[Bools, Floats]:
        """Return coalition masks and weights that follow the Shapley kernel.

        These are all coalitions if their values are already known, and otherwise a random sample.
        """
        count = self._count
        if count == 1:
            return np.ones((1, 1), np.bool_), np.ones(1)
        sizes = np.arange(1, count)
        by_size = 1 / (sizes * (count - sizes))
        if self._kernel_draws is None:
            masks = np.array(list(itertools.product([False, True], repeat=count)))[1:-1]
            each = by_size / [math.comb(count, size) for size in sizes]
            return masks, each[masks.sum(axis=1) - 1]
        rng = self._problem.rng("kernel")
        drawn = rng.choice(sizes, self._kernel_draws, p=by_size / by_size.sum())
        return rng.permuted(np.arange(count) < drawn[:, None], axis=1), np.ones(len(drawn))

    def _attributions(self, values: Floats, stderr: Floats) -> Attributions:
        X = self._rows.X
        return Attributions(
            pd.DataFrame(values, X.index, X.columns),
            self._problem.engine.base,
            stderr=pd.DataFrame(stderr, X.index, X.columns),
            weights=pd.Series(self._rows.weights, X.index, name="weight"),
            additive=True,
        )


class MarginalCollector(Collector):
    """Computes marginal coalition values, for all coalitions at once if that is affordable."""

    def __init__(self, problem: Problem, rows: Sample, budget: int) -> None:
        super().__init__(problem, rows)
        most = problem.afford(max(budget, DEFAULT_BUDGET) + _FOR_CURVES, len(rows)) - _FOR_CURVES
        self._budget = budget = min(budget, most)
        self._table, count, cost = None, self._count, problem.engine.coalition_cost()
        if count <= _MOST_TABLED and cost * 2**count <= most:
            self._table = problem.engine.coalition_values(rows, every_coalition(count, cost, most))
            self._kernel_draws = None
        else:
            asked = _KERNEL_DRAWS + 3 * count + math.comb(min(count, _MOST_IN_PAIRS), 2)
            donors = budget // (2 * asked)
            self._averaging = Averaging(problem, donors, "scoring", fewest=_FEWEST_DRAWS)
            self._kernel_draws = _KERNEL_DRAWS * (8 if self._averaging.is_shortcut else 1)
            self.notes += self._averaging.notes("Scoring coalitions")

    def shapley(self) -> Attributions:
        """Return the reference Shapley values, exact or with standard errors."""
        engine = self._problem.engine
        if self._table is not None:
            values = shapley_of_tables(self._table)
            return self._attributions(values, np.zeros_like(values))
        found = engine.shapley(self._rows, budget=max(self._budget // 2, engine.least_budget))
        if found.sampled_orders.any():
            self.notes.append(_estimated("reference Shapley values", found.values, found.stderr))
        return self._attributions(found.values, found.stderr)

    def pairs(self, beyond_own: Floats) -> pd.DataFrame:
        """Return the pair effects of the features that interact most.

        `beyond_own` holds each feature's Shapley values minus its effect when it is fixed alone.
        """
        names, singles = self._problem.features, np.eye(self._count, dtype=np.bool_)
        leading = np.sort(largest(self._rows.weights @ beyond_own**2, _MOST_IN_PAIRS))
        one, other = leading[np.array(np.triu_indices(len(leading), 1))]
        changes = self._changes(np.vstack([singles, singles[one] | singles[other]]))
        sides = [[names[at] for at in side] for side in (one, other)]
        columns = pd.MultiIndex.from_arrays(sides, names=["first", "second"])
        if self._count > _MOST_IN_PAIRS:
            note = f"Pairs are measured only for the {_MOST_IN_PAIRS} features that interact most."
            self.notes.append(note)
        pure = changes[:, self._count :] - changes[:, one] - changes[:, other]
        return pd.DataFrame(pure, self._rows.X.index, columns)

    def _values(self, masks: Bools) -> Floats:
        if self._table is None:
            return self._averaging.values(self._rows, masks)
        return self._table[:, masks @ (1 << np.arange(self._count))]


class ConditionalCollector(Collector):
    """Estimates conditional coalition values, with the best model of the features' dependence."""

    def __init__(self, problem: Problem, rows: Sample, budget: int) -> None:
        super().__init__(problem, rows)
        self._conditional = problem.engine.conditional
        # The Shapley values and the coalitions each get this many predictions per row.
        self._budget = problem.afford(2 * budget, len(rows)) // 2

    def shapley(self) -> Attributions:
        """Return the conditional Shapley values, with standard errors."""
        budget = max(self._budget, self._conditional.least_budget)
        values, stderr = self._conditional.shapley(self._rows, budget)
        subject = f"conditional reference values, from the {self._conditional.best} estimator,"
        self.notes.append(_estimated(subject, values, stderr))
        return self._attributions(values, stderr)

    def _values(self, masks: Bools) -> Floats:
        draws = max(self._budget // len(masks), _FEWEST_DRAWS)
        return self._conditional.coalition_values(self._rows, masks, draws=draws)


def _estimated(subject: str, values: Floats, stderr: Floats) -> str:
    error = np.linalg.norm(stderr) / (np.linalg.norm(values) or 1)
    return f"The {subject} are estimates, with an error of {error:.1%}."
