"""Turning confidence intervals and a threshold into a check's status."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xaikit.data.ranks import weighted_quantiles
from xaikit.data.text import percent
from xaikit.results.criteria import FLAGGED, PASSED, UNCLEAR

_LEAST_JUDGED = 0.5  # the share of the exposure that must be within the limits for a pass


@dataclass(frozen=True)
class Verdict:
    """What the confidence intervals of one or more groups say about a threshold.

    Attributes
    ----------
    status : {"passed", "flagged", "unclear"}
        The status of the finding.
    text : str
        What to append to the finding's text: nothing, or sentences with a leading space.
    worst : int
        The position of the group to report. It is the furthest beyond the limits among the flagged
        groups, or else among those that prevent a pass or that earned it.
    flagged : tuple of int
        The positions of the groups whose intervals lie wholly outside the limits, the worst first.
    judged : float
        The share of the exposure whose intervals lie wholly inside or outside the limits.
    smallest_miss : float
        The smallest distance from the ideal value that would have been flagged. For several groups
        it is the median, weighted by exposure.
    """

    status: str
    text: str
    worst: int
    flagged: tuple[int, ...]
    judged: float
    smallest_miss: float


def verdict_of(
    value: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    at_least: float = -np.inf,
    at_most: float = np.inf,
    ideal: float = 0.0,
    exposure: ArrayLike | None = None,
    show: Callable[[float], str] = percent,
) -> Verdict:
    """Judge an estimate, or one for each of several groups, by its confidence interval.

    The status is *flagged* if an interval lies wholly outside the limits, *passed* if it lies
    wholly inside, and otherwise *unclear*. Several groups pass if those that lie inside have at
    least half of the exposure, and no other is both beyond a limit and significantly off `ideal`.

    Parameters
    ----------
    value, low, high : float or array-like
        The estimates and the ends of their intervals. NaN counts as no evidence. For several
        groups, the intervals should already allow for their number.
    at_least, at_most : float
        The limits that the true value should keep to. Give either or both.
    ideal : float
        The value of a faultless model, from which a miss is measured: 1 for a ratio.
    exposure : array-like, optional
        Each group's exposure. By default the groups count equally.
    show : callable
        Writes the size of a miss. The default writes a percentage.

    Examples
    --------
    >>> from xaikit import extend
    >>> found = extend.verdict_of(1.02, 0.9, 1.14, at_least=0.95, at_most=1.05, ideal=1)
    >>> found.status, round(found.smallest_miss, 2)
    ('unclear', 0.17)
    """
    value, low, high = (np.atleast_1d(np.asarray(a, np.float64)) for a in (value, low, high))
    if not len(value):
        return verdict_of(np.nan, np.nan, np.nan, at_least=at_least, at_most=at_most)
    shares = np.ones(len(value)) if exposure is None else np.atleast_1d(np.asarray(exposure, float))
    with np.errstate(invalid="ignore"):  # an estimate may be infinite
        beyond = np.fmax(value - at_most, at_least - value)
        above, below = at_most - ideal + value - low, ideal - at_least + high - value
    sides = [side for side, at in ((above, at_most), (below, at_least)) if np.isfinite(at)]
    reach = np.max(sides or [above], axis=0)
    smallest = float(weighted_quantiles(np.where(np.isnan(reach), np.inf, reach), 0.5, shares))
    is_inside, is_outside = (
        (low >= at_least) & (high <= at_most),
        (low > at_most) | (high < at_least),
    )
    is_suspect = (beyond > 0) & ((low > ideal) | (high < ideal))
    judged = float(shares[is_inside | is_outside].sum() / shares.sum())
    order = np.argsort(-beyond, kind="stable")
    if is_outside.any():
        status, text, shown = FLAGGED, "", is_outside
    elif judged >= _LEAST_JUDGED and not is_suspect.any():
        status, shown = PASSED, is_inside
        text = f" There is enough data to judge {percent(judged)} of the exposure."
        text *= len(value) > 1
    else:
        status, shown = UNCLEAR, is_suspect if is_suspect.any() else ~is_inside
        text = _unclear(smallest, judged if len(value) > 1 else None, show)
    flagged = tuple(order[is_outside[order]].tolist())
    return Verdict(status, text, int(order[shown[order]][0]), flagged, judged, smallest)


def _unclear(smallest: float, judged: float | None, show: Callable[[float], str]) -> str:
    if not np.isfinite(smallest):
        return " There is too little data to show a miss of any size."
    opening = " The data cannot settle this: the smallest miss that could have been seen is"
    if judged is None:
        return f"{opening} about {show(smallest)}."
    share = percent(judged) if judged else "none"
    return f"{opening} typically {show(smallest)}, and {share} of the exposure could be judged."
