"""Reference values computed from the model, kept as plain data for scoring the methods."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats
from xaikit.results.base import Result
from xaikit.results.parts import Attributions

REFERENCE, RANDOM, CONSTANT = "(reference)", "(random)", "(constant)"
CONDITIONAL = "conditional"


@dataclass(frozen=True)
class Coalitions:
    """Sets of features, their weights, and how much fixing each set changes each prediction."""

    masks: Bools
    weights: Floats
    changes: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Result):
    """The reference values, computed from the model itself, that methods are scored against.

    Attributes
    ----------
    reference : Attributions
        The model's Shapley values, either exact or with standard errors.
    controls : mapping
        Uninformative attributions that any method should beat: random values, and the same values
        for every row.
    coalitions : mapping
        The coalitions (sets of features) on which infidelity is scored, for each way of choosing
        them: ``"kernel"``, ``"single"`` and ``"leave_one_out"``.
    pairs : pandas.DataFrame
        The interaction effect in each row of each pair among the features that interact most. It is
        v({j, k}) − v({j}) − v({k}) + v(∅), where the coalition value v(S) is the mean prediction
        with the features in S fixed at the row's values.
    curves : pandas.DataFrame
        The ``deletion`` and ``insertion`` curve of each ``method``, by number of ``features``.
    repeats : mapping
        Each method's attributions with another random seed, or simulated from its standard errors.
    surrogate_shapley : mapping
        The exact Shapley values of each additive surrogate.
    novelty : pandas.DataFrame
        The share of rows with an unrealistic combination of values, by feature, for each kind of
        row on which methods evaluate the model (see ``probes`` in `Explanation`).
    notes : tuple of str
        Remarks on anything that was estimated or left out.
    value_function : str
        The value function of `reference` and `coalitions`: see `for_value_function`.
    conditional : Attributions or None
        The model's conditional Shapley values, if any method in the comparison gives such values.
    conditional_coalitions : mapping
        The counterpart of `coalitions` under the conditional value function.
    """

    reference: Attributions
    controls: Mapping[str, pd.DataFrame]
    coalitions: Mapping[str, Coalitions]
    pairs: pd.DataFrame
    curves: pd.DataFrame
    repeats: Mapping[str, pd.DataFrame]
    surrogate_shapley: Mapping[str, pd.DataFrame]
    novelty: pd.DataFrame
    notes: tuple[str, ...]
    value_function: str = "marginal"
    conditional: Attributions | None = None
    conditional_coalitions: Mapping[str, Coalitions] = field(default_factory=dict)

    def for_value_function(self, name: str) -> "Evidence | None":
        """Return the evidence to score methods with that value function; None if there is none."""
        if name == CONDITIONAL and self.conditional is not None:
            own = self.conditional_coalitions
            return replace(self, reference=self.conditional, coalitions=own, value_function=name)
        return self if name == self.value_function else None

    def infidelity(self, values: pd.DataFrame, drawn_by: str) -> float:
        """Return the share of the changes in prediction that some attributions fail to predict.

        It is 0 if they predict every change, and 1 if they are all zero. `drawn_by` is the key of
        the `coalitions` whose changes are used.
        """
        drawn, weights = self.coalitions[drawn_by], np.asarray(self.reference.weights)
        predicted = values[self.reference.values.columns].to_numpy() @ drawn.masks.T
        size = weights @ drawn.changes**2 @ drawn.weights
        missed = weights @ (drawn.changes - predicted) ** 2 @ drawn.weights
        return float(missed / size) if size > 0 else np.nan

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        notes = [(note, None) for note in self.notes]
        return [("Reference Shapley values", self.reference.values), *notes]
