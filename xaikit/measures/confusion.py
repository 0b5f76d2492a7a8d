"""Decisions against outcomes: weighted confusion counts by group, and rates with intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Ints
from xaikit.errors import require_known
from xaikit.measures.experience import FEWEST_ROWS

ERRORS_95 = 1.959963984540054  # the standard errors on each side of a 95% interval

# The cells are numbered 3 × declined + outcome, where the outcome is good, bad or unknown.
_APPROVED, _DECLINED, _GOOD, _BAD = [0, 1, 2], [3, 4, 5], [0, 3], [1, 4]
_UNKNOWN = [2, 5]
_CELLS = {"approved_good": 0, "approved_bad": 1, "declined_good": 3, "declined_bad": 4}
# For each rate, the cells that it counts, and the other cells of its denominator.
_RATES = {
    "approval": (_APPROVED, _DECLINED),
    "bad": (_BAD, _GOOD),
    "approved_bad": ([1], [0]),
    "declined_bad": ([4], [3]),
    "true_positive": ([4], [1]),
    "false_negative": ([1], [4]),
    "false_positive": ([3], [0]),
    "true_negative": ([0], [3]),
    "accuracy": ([0, 4], [1, 3]),
}


def rate_interval(rate: Any, size: Any, errors: float = ERRORS_95) -> tuple[Any, Any]:
    """Return the lower and upper ends of Wilson's interval for a rate, or for an array of rates.

    Parameters
    ----------
    rate : float or array
        The observed share, from 0 to 1.
    size : float or array
        The number of rows behind it, or with weights the effective number: see `Confusion.rate`.
    errors : float
        The half-width in standard errors, such as ``criteria.errors_for()``. The default is 95%.
    """
    pull = errors**2 / size
    centre, half = rate + pull / 2, np.sqrt(pull * (rate * (1 - rate) + pull / 4))
    return np.clip((centre - half) / (1 + pull), 0, 1), np.clip((centre + half) / (1 + pull), 0, 1)


@dataclass(frozen=True, eq=False)
class Confusion:
    """The weighted confusion matrix of each of some groups of rows.

    A *positive* is a declined row, and it is *true* if its outcome is bad. The confusions of
    separate rows add with ``+``, so a task of `Problem.total` can return one.

    Its tables keep the privacy rule. If a group has from 1 to 9 approved or declined rows, whatever
    splits its outcomes by decision is NaN. If subtracting the other groups from the whole would
    reveal such a total, the smallest other group is hidden too.

    Attributes
    ----------
    sums : numpy.ndarray
        The rows, weights and squared weights, by group and by cell of the matrix.

    Examples
    --------
    >>> import numpy as np
    >>> from xaikit.extend import Confusion
    >>> declined, bad = np.arange(100) >= 80, np.arange(100) >= 75
    >>> Confusion.of(declined, bad, np.ones(100)).rate("true_positive").round(2)
       rate   low  high  size
    0   0.8  0.61  0.91  25.0
    """

    sums: Floats

    @classmethod
    def of(
        cls,
        declined: Bools,
        bad: Bools | None,
        weights: Floats,
        groups: Ints | None = None,
        count: int = 1,
    ) -> "Confusion":
        """Count some rows. Those with zero weight are left out.

        Parameters
        ----------
        declined : numpy.ndarray
            Each row's decision, from `Cutoff.declines`.
        bad : numpy.ndarray or None
            Each row's outcome, from `Cutoff.is_bad`. With None, only approval rates are known.
        weights : numpy.ndarray
            Each row's weight.
        groups : numpy.ndarray, optional
            Each row's group, from 0 to `count` − 1. By default all rows are one group.
        count : int
            The number of groups.
        """
        cells = 3 * declined.astype(np.intp) + (2 if bad is None else bad)
        places = cells if groups is None else 6 * groups.astype(np.intp) + cells
        sums = [np.bincount(places, a, 6 * count) for a in (weights > 0, weights, weights**2)]
        return cls(np.reshape(sums, (3, count, 6)))

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(self.sums + other.sums)

    def merged(self, into: Ints | None = None) -> "Confusion":
        """Add up the groups to which `into` gives the same new number; by default all of them."""
        into = np.zeros(self.sums.shape[1], np.intp) if into is None else into
        sums = np.zeros((3, into.max() + 1, 6))
        np.add.at(sums, (slice(None), into), self.sums)
        return Confusion(sums)

    def counts(self) -> pd.DataFrame:
        """Return a table with a row for each group.

        It has the number of ``rows``, and then sums of weights: ``weight``, ``approved``,
        ``declined``, ``approved_good``, ``approved_bad``, ``declined_good`` and ``declined_bad``.
        """
        rows, weights, _ = self.sums
        table = {"rows": rows.sum(axis=1).astype(np.int64), "weight": weights.sum(axis=1)}
        table["approved"] = weights[:, _APPROVED].sum(axis=1)
        table["declined"] = weights[:, _DECLINED].sum(axis=1)
        is_hidden = self._is_hidden([_APPROVED, _DECLINED])
        cells = {name: np.where(is_hidden, np.nan, weights[:, at]) for name, at in _CELLS.items()}
        return pd.DataFrame(table | cells)

    def rate(self, name: str, errors: float = ERRORS_95) -> pd.DataFrame:
        """Return each group's ``rate``, its interval from ``low`` to ``high``, and its ``size``.

        The size is the effective number of rows in the denominator, from which `rate_interval`
        gives the interval at any other level. Without weights it is the number of rows. With
        weights it is Kish's effective size, or less if the rate's own variance implies less.

        Parameters
        ----------
        name : str
            ``"approval"`` or ``"bad"``, as shares of all rows; ``"approved_bad"`` or
            ``"declined_bad"``, the bad rates on each side of the cutoff; ``"true_positive"`` or
            ``"false_negative"``, the shares of bad rows that are declined and approved;
            ``"false_positive"`` or ``"true_negative"``, the same of good rows; or ``"accuracy"``.
        errors : float
            The interval's half-width in standard errors. The default is 95%.
        """
        require_known("rate", name, _RATES)
        (yes, yes_squares), (no, no_squares) = (
            self.sums[1:, :, cells].sum(axis=2) for cells in _RATES[name]
        )
        with np.errstate(all="ignore"):  # an empty denominator gives NaN
            rate = yes / (yes + no)
            if name != "approval":
                sides = [_APPROVED + _DECLINED] if name == "bad" else [_APPROVED, _DECLINED]
                rate[self._is_hidden(sides)] = np.nan
            own = yes_squares * (1 - rate) / rate + no_squares * rate / (1 - rate)
            size = (yes + no) ** 2 / np.fmax(yes_squares + no_squares, own)
        size[np.isnan(rate)] = np.nan
        low, high = rate_interval(rate, size, errors)
        return pd.DataFrame({"rate": rate, "low": low, "high": high, "size": size})

    def _is_hidden(self, sides: list[list[int]]) -> Bools:
        """Return for which groups the outcome totals of these sets of cells cannot be shown."""
        rows = np.array([self.sums[0][:, cells].sum(axis=1) for cells in sides])

        def is_few(counts: Floats) -> Bools:
            return np.asarray((counts > 0) & (counts < FEWEST_ROWS))

        is_hidden = is_few(rows).any(axis=0) | self.sums[0][:, _UNKNOWN].any(axis=1)
        for group in np.argsort(rows.sum(axis=0), kind="stable"):
            is_hidden[group] |= rows[is_few(rows[:, is_hidden].sum(axis=1)), group].any()
        return np.asarray(is_hidden)
