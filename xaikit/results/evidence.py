"""What a comparison learns from the model itself, kept as plain data to score methods against."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from xaikit.aliases import Bools, Floats
from xaikit.results.base import Result
from xaikit.results.parts import Attributions

REFERENCE, RANDOM, CONSTANT = "(reference)", "(random)", "(constant)"


@dataclass(frozen=True)
class Coalitions:
    """Some sets of features, their weights, and how much each changes each row's prediction."""

    masks: Bools
    weights: Floats
    changes: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Result):
    """The model's side of a comparison.

    Attributes
    ----------
    reference : Attributions
        Its Shapley values, exact or with standard errors.
    controls : mapping
        Attributions that know nothing: random ones, and the same vector for every row.
    coalitions : mapping
        For each way of drawing coalitions, those that infidelity is scored on.
    pairs : pandas.DataFrame
        Rows by pairs: v({j, k}) − v({j}) − v({k}) + v(∅), for the features that interact most.
    curves : pandas.DataFrame
        The ``deletion`` and ``insertion`` curve of each ``method``, by number of ``features``.
    repeats : mapping
        Each method's attributions under another seed, or drawn from its standard errors.
    surrogate_shapley : mapping
        The exact Shapley values of each additive surrogate.
    novelty : pandas.DataFrame
        For each kind of probe, by feature, the share of rows that are unlike the data.
    notes : tuple of str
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

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        return [
            ("Reference Shapley values", self.reference.values),
            *((n, None) for n in self.notes),
        ]
