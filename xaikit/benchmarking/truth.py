"""The true explanations of a problem, and a result's errors against them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.sample import Sample
from xaikit.engine.state import Run
from xaikit.errors import InputError, NotApplicable
from xaikit.measures.agreement import shares, variation
from xaikit.problem.family import Family
from xaikit.problem.problem import Problem
from xaikit.results.explanation import Explanation


@dataclass(frozen=True)
class KnownProblem:
    """A problem together with its true explanations, for use in `run_study`.

    Parameters
    ----------
    problem : Problem
        The model and its data.
    attributions : callable
        Takes a DataFrame of rows, and returns their true Shapley values as an array or a DataFrame.
    effect : callable, optional
        Takes a feature's name and a Series of its values, and returns the true partial dependence
        at those values.
    conditional : callable, optional
        Like `attributions`, for the true conditional Shapley values. Methods whose value function
        is conditional are scored against these, and without them get no errors.
    """

    problem: Problem
    attributions: Callable[[pd.DataFrame], Floats]
    effect: Callable[[Name, pd.Series], Floats] | None = None
    conditional: Callable[[pd.DataFrame], Floats] | None = None


class Truth:
    """The values that every method is scored against, on the explained rows of one problem.

    What a `KnownProblem` states is used as it is. For a plain `Problem` the engine computes the
    marginal Shapley values, and estimates them within `budget` if the model is a black box.
    """

    def __init__(self, made: KnownProblem | Problem, rows: int, budget: int) -> None:
        problem = made.problem if isinstance(made, KnownProblem) else made
        if not isinstance(problem, Problem):
            cure = "return an xk.Problem or an xk.KnownProblem"
            if isinstance(problem, Family):
                cure = f"index it, and give each {problem.noun} as a problem of its own"
            raise InputError(f"A study cannot score a {type(problem).__name__}; {cure}.")
        self.problem, self.rows = problem, problem.rows(rows)
        self._values: dict[str, tuple[Floats, float]] = {}
        self._effect: Callable[[Name, pd.Series], Floats] | None = None
        self._conditional: Callable[[pd.DataFrame], Floats] | None = None
        if isinstance(made, KnownProblem):
            self._effect, self._conditional = made.effect, made.conditional
            self._values["marginal"] = _in_order(made.attributions(self.rows.X), self.rows), 0.0
        elif problem.engine.route != "stored":
            # The reference must not share its random numbers with the methods that it scores.
            engine = problem.engine.for_run(Run(int(problem.rng("truth").integers(2**31))))
            found = engine.shapley(self.rows, budget=None if engine.black_box is None else budget)
            self._values["marginal"] = found.values, self._relative(found.stderr, found.values)
            self._effect = engine.partial_dependence

    def errors(self, result: Explanation) -> dict[str, float]:
        """Return the errors of whichever parts a result has, and the error of the truth itself.

        Raise `NotApplicable` if there is no truth for the result's value function.
        """
        kind = result.value_function
        if kind == "conditional" and kind not in self._values and self._conditional is not None:
            self._values[kind] = _in_order(self._conditional(self.rows.X), self.rows), 0.0
        if kind not in self._values:
            raise NotApplicable(
                f"There are no true {kind} Shapley values to measure errors "
                "against; state them in an xk.KnownProblem."
            )
        truth, own_error = self._values[kind]
        found, features = {"reference_error": own_error}, self.problem.features
        if result.attributions is not None:
            gap = result.attributions.values.to_numpy() - truth
            found["attribution_error"] = self._relative(gap, truth)
        if (part := result.importances) is not None and set(part.values.index) == set(features):
            true_shares = shares(self.rows.weights @ np.abs(truth), quadratic=False)
            given = part.shares.reindex(features).to_numpy()
            found["importance_error"] = variation(given, true_shares)
        if kind == "marginal":
            found["effect_error"] = self._effect_error(result)
        return found

    def _relative(self, gap: Floats, truth: Floats) -> float:
        missed, size = (self.rows.weights @ (values**2).sum(axis=1) for values in (gap, truth))
        return float(np.sqrt(missed / size)) if size else np.nan

    def _effect_error(self, result: Explanation) -> float:
        if result.effects is None or self._effect is None:
            return np.nan
        missed = size = 0.0
        for name in (name for name in self.problem.features if name in result.effects):
            table = result.effects[name]
            true = self._effect(name, table["value"])
            share = table["weight"] / table["weight"].sum()
            true = true - share @ true
            missed, size = missed + share @ (table["effect"] - true) ** 2, size + share @ true**2
        return float(np.sqrt(missed / size)) if size else np.nan


def _in_order(values: Any, rows: Sample) -> Floats:
    table = pd.DataFrame(values, rows.X.index, rows.X.columns).to_numpy(np.float64)
    if not np.isfinite(table).all():
        raise InputError(
            "The true Shapley values have gaps; return a number for every row and feature, and "
            "give a DataFrame the index and the columns of the rows."
        )
    return table
