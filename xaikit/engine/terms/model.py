"""Additive terms as an adapter hands them over."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from xaikit.aliases import Name
from xaikit.surrogate.additive import AdditiveSurrogate


@dataclass(frozen=True, kw_only=True)
class TermModel:
    """A model whose raw scores are each an intercept plus terms in one or two columns.

    Parameters
    ----------
    scores : sequence of AdditiveSurrogate
        One for each raw score.
    sources : mapping
        For each column that the terms read, the position of the one feature on which it depends.
    encode : callable, optional
        From a DataFrame of the model's features to one of those columns, if they differ.
    allows_missing : bool
        Whether the library accepts missing values in those columns.
    tolerance : float
        How far, relatively, the library's own arithmetic may stray.
    """

    scores: Sequence[AdditiveSurrogate]
    sources: Mapping[Name, int]
    encode: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    allows_missing: bool = False
    tolerance: float = 1e-10

    @classmethod
    def of(cls, surrogate: AdditiveSurrogate, features: Iterable[Name]) -> "TermModel":
        """Return a surrogate as a model of these features."""
        sources = {name: position for position, name in enumerate(features)}
        return cls(scores=[surrogate], sources=sources, allows_missing=True)
