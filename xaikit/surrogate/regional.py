"""A surrogate that divides the rows into regions, and has an additive model for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Ints
from xaikit.data.frames import as_frame
from xaikit.surrogate.additive import AdditiveSurrogate, Term


@dataclass(frozen=True, eq=False)
class Region:
    """The rows that satisfy a rule, and the additive model that applies to them.

    Parameters
    ----------
    rule : str
        The conditions, in words.
    meets, fails : tuple of Term
        The conditions, each as a term of one feature that is 1 where it holds and 0 elsewhere. A
        row is in the region if it meets all of the first, and none of the second.
    surrogate : AdditiveSurrogate
        The region's own intercept and terms.
    """

    rule: str
    meets: tuple[Term, ...]
    fails: tuple[Term, ...]
    surrogate: AdditiveSurrogate

    def covers(self, X: Any) -> Bools:
        """Flag the rows of a table that are in the region."""
        frame = as_frame(X, "X", self.surrogate.features)
        flags = np.ones(len(frame), np.bool_)
        for terms, wanted in ((self.meets, len(self.meets)), (self.fails, 0)):
            if terms:
                flags &= AdditiveSurrogate(0.0, terms).predict(frame) == wanted
        return flags


@dataclass(frozen=True, eq=False)
class RegionalSurrogate:
    """An additive model for each of a few regions, which together cover every row exactly once.

    It holds only rules and coefficients, so it can still predict after a study is saved and loaded.

    Parameters
    ----------
    regions : tuple of Region
        The regions, which are numbered from 0 in this order.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> young = xk.Term((xk.Steps(feature="age", breaks=np.array([25.0])),), np.array([1, 0]))
    >>> def slope(size):
    ...     return xk.AdditiveSurrogate(0.0, (xk.Term((xk.Slope(feature="power"),), [size]),))
    >>> surrogate = xk.RegionalSurrogate((
    ...     xk.Region("age < 25", (young,), (), slope(3.0)),
    ...     xk.Region("age ≥ 25", (), (young,), slope(1.0)),
    ... ))
    >>> surrogate.predict(pd.DataFrame({"age": [20, 40], "power": [2, 2]})).tolist()
    [6.0, 2.0]
    """

    regions: tuple[Region, ...]

    def __repr__(self) -> str:
        return f"RegionalSurrogate({'; '.join(region.rule for region in self.regions)})"

    def locate(self, X: Any) -> Ints:
        """Return the number of each row's region."""
        frame = self._frame(X)
        numbers = np.zeros(len(frame), np.intp)
        for number, region in enumerate(self.regions[1:], start=1):
            numbers[region.covers(frame)] = number
        return numbers

    def predict(self, X: Any) -> Floats:
        """Return the approximate link-scale prediction for each row, by its own region's model."""
        frame = self._frame(X)
        predicted = np.zeros(len(frame))
        for surrogate, rows in self._divided(frame):
            predicted[rows] = surrogate.predict(frame.take(rows))
        return predicted

    def terms(self, X: Any) -> pd.DataFrame:
        """Return each row's terms in its own region, without that region's intercept."""
        frame = self._frame(X)
        parts = self._divided(frame)
        table = pd.concat([surrogate.terms(frame.take(rows)) for surrogate, rows in parts])
        order = np.argsort(np.concatenate([rows for _, rows in parts]))
        return table.take(order).fillna(0.0)

    def _frame(self, X: Any) -> pd.DataFrame:
        return as_frame(X, "X", self.regions[0].surrogate.features)

    def _divided(self, frame: pd.DataFrame) -> list[tuple[AdditiveSurrogate, Ints]]:
        numbers = self.locate(frame)
        return [
            (self.regions[number].surrogate, np.flatnonzero(numbers == number))
            for number in np.unique(numbers)
        ]
