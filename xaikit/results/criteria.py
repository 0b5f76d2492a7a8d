"""What a review expects of a model, and the findings and sections that its checks produce."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import pandas as pd
from scipy.special import ndtri

from xaikit import plugins
from xaikit.aliases import Name
from xaikit.data.frames import has_order
from xaikit.errors import InputError, listing, require_known
from xaikit.results.base import Result
from xaikit.results.explanation import Context

FLAGGED = "flagged"
UNCLEAR = "unclear"
NOTE = "note"
PASSED = "passed"
NOT_ASSESSED = "not assessed"
STATUSES = (FLAGGED, UNCLEAR, NOTE, PASSED, NOT_ASSESSED)


@dataclass(frozen=True, init=False)
class Criteria:
    """The thresholds of a review's checks, and the directions that effects should have.

    Parameters
    ----------
    increasing, decreasing : sequence of names
        The features with which the prediction should only rise, and those with which it should
        only fall.
    significance : float
        The significance level: the probability that sampling error alone flags a check. A check
        whose confidence interval includes its threshold has the status *unclear*.
    thresholds : mapping, optional
        Thresholds by name, as an alternative to keywords.
    **named : float
        Any threshold that a check declares, such as ``balance=0.03``. The manual lists those of
        the built-in checks. A threshold that is left out has the check's default.

    Examples
    --------
    >>> import xaikit as xk
    >>> criteria = xk.Criteria(balance=0.03, increasing=["BonusMalus"])
    >>> criteria.balance, criteria.calibration
    (0.03, 0.1)
    """

    increasing: tuple[Name, ...]
    decreasing: tuple[Name, ...]
    significance: float
    thresholds: Mapping[str, float]

    def __init__(
        self,
        *,
        increasing: Sequence[Name] = (),
        decreasing: Sequence[Name] = (),
        significance: float = 0.01,
        thresholds: Mapping[str, float] | None = None,
        **named: float,
    ) -> None:
        given, checks = {**(thresholds or {}), **named}, plugins.load_all("checks")[0].values()
        shares = {"significance"}.union(*(c.thresholds for c in checks if c.are_shares))
        for name, value in {**given, "significance": significance}.items():
            is_number = isinstance(value, Real) and not isinstance(value, bool) and value == value
            if not is_number or (name in shares and not 0 <= value <= 1):
                kind = "a share from 0 to 1, such as 0.05 for 5%" if name in shares else "a number"
                raise InputError(f"The threshold {name} must be {kind}, not {value!r}.")
        rising, falling = _as_tuple(increasing), _as_tuple(decreasing)
        if both := [name for name in rising if name in falling]:
            raise InputError(f"{listing(both)} cannot both increase and decrease; choose one.")
        vars(self).update(
            increasing=rising, decreasing=falling, significance=significance, thresholds=given
        )

    def __getattr__(self, name: str) -> float:
        known = {} if name.startswith("_") else default_thresholds() | vars(self)["thresholds"]
        if name not in known:
            raise AttributeError(f"No check has a threshold called {name!r}.")
        return float(known[name])

    def errors_for(self, tests: int = 1) -> float:
        """Return how many standard errors a difference must exceed to be significant.

        Šidák's correction is applied for `tests` simultaneous tests.
        """
        return float(-ndtri((1 - (1 - self.significance) ** (1 / max(tests, 1))) / 2))


def _as_tuple(names: Any) -> tuple[Name, ...]:
    return (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)


def default_thresholds() -> dict[str, float]:
    """Return the thresholds that the installed checks declare, with their defaults."""
    checks = plugins.load_all("checks")[0].values()
    return {name: value for check in checks for name, value in check.thresholds.items()}


def require_criteria_type(criteria: object) -> None:
    """Raise `InputError` if something else, such as a dict, was passed in place of `Criteria`."""
    if not isinstance(criteria, Criteria):
        raise InputError(f"Give criteria as xk.Criteria(...), not as a {type(criteria).__name__}.")


def require_criteria(criteria: Criteria, context: Context, other_thresholds: Iterable[str]) -> None:
    """Raise `InputError` for an unknown threshold, or a direction for an unordered feature."""
    require_criteria_type(criteria)
    for threshold in criteria.thresholds:
        require_known("threshold", threshold, [*default_thresholds(), *other_thresholds])
    dtypes = context.rows.dtypes.to_dict()
    for name in (*criteria.increasing, *criteria.decreasing):
        for group, members in context.groups.items():
            if name == group or name in members:
                raise InputError(
                    f"The group {group!r} is explained as one feature with no order, so the "
                    f"direction of {name!r} cannot be checked; check it in a run without the group."
                )
        require_known("feature", name, dtypes)
        if name in context.labelled and not has_order(dtypes[name]):
            raise InputError(
                f"The levels of {name!r} have no order, so the prediction cannot be expected to "
                "increase or decrease with it; make the column an ordered category."
            )


@dataclass(frozen=True, repr=False)
class Finding:
    """One conclusion of a review, such as a check that passed or failed. It prints as its text.

    Attributes
    ----------
    check : str
        What it is about: usually the name of the check that made it.
    status : {"flagged", "unclear", "note", "passed", "not assessed"}
        *Unclear* means that the data do not show whether the threshold is met, or that a suspicion
        may be harmless.
    text : str
        The finding, in complete sentences.
    value, threshold : float or None
        What was measured, and the threshold that it was compared with.
    features : tuple of names
        The features that the finding is about.
    part : str or None
        The part of a `Product` that it is about; None for the whole model.
    """

    check: str
    status: str
    text: str
    value: float | None = None
    threshold: float | None = None
    features: tuple[Name, ...] = ()
    part: str | None = None

    def __post_init__(self) -> None:
        require_known("status", self.status, STATUSES)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{self.status}: {self.text}>"


def status_of(is_beyond: bool, is_clear: bool = True) -> str:
    """Return a check's status: passed, flagged or unclear. For an estimate, use `verdict_of`.

    Parameters
    ----------
    is_beyond : bool
        Whether the measured value misses its threshold. If not, the check has passed.
    is_clear : bool
        Whether the miss is statistically significant. If so the check is flagged, and otherwise it
        is unclear.
    """
    return PASSED if not is_beyond else FLAGGED if is_clear else UNCLEAR


@dataclass(frozen=True, eq=False)
class Chart:
    """A chart as plain data, so that a saved study can draw it without the check that made it.

    Parameters
    ----------
    description : str
        What the chart shows, for readers who cannot see it.
    table : pandas.DataFrame
        Each column is drawn against the index, whose name labels the horizontal axis.
    kind : {"bar", "line", "interval"}
        Whether the columns are drawn as bars or as lines. For intervals there are three columns:
        the estimate, the lower end and the upper end. Each row gets a horizontal line.
    label : str
        The label of the axis of values.
    marks : mapping, optional
        Points to mark on a line chart, each as (x, y) by its label.
    reference : float, optional
        For intervals, the value to mark with a line, such as 1 for a ratio.
    """

    description: str
    table: pd.DataFrame
    kind: str = "bar"
    label: str = ""
    marks: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    reference: float | None = None

    def __post_init__(self) -> None:
        require_known("kind of chart", self.kind, ("bar", "line", "interval"))
        if self.kind == "interval" and self.table.shape[1] != 3:
            raise InputError("A chart of intervals needs three columns: estimate, low and high.")
        object.__setattr__(self, "table", self.table.astype(float))


@dataclass(frozen=True, eq=False)
class Section:
    """A check's part of the review page. Its tables also become sheets of the workbook.

    Parameters
    ----------
    title, text : str
        The heading, and the text under it. An empty line starts a new paragraph.
    tables : mapping
        The tables to show, keyed by their captions.
    charts : sequence of Chart
        The charts to show above the tables.
    formats : mapping
        The format of numbers on the page, such as ``".1%"``, by the name of a column.
    """

    title: str
    text: str = ""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    charts: Sequence[Chart] = ()
    formats: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Result):
    """What one check computed and found.

    Attributes
    ----------
    tables : mapping
        What the check computed from the problem.
    thresholds : mapping
        The thresholds that it was judged by.
    are_shares : bool
        Whether those are shares from 0 to 1.
    findings : tuple of Finding
        The check's conclusions.
    section : Section, str or None
        The check's own section of the page, or the key of the standard section to link to.
    criteria : Criteria or None
        The criteria behind the findings; None until the check has been judged.
    part_tables : mapping
        What the check computed from each validated part of a `Product`, by the part's name.
    """

    tables: Mapping[str, pd.DataFrame]
    thresholds: Mapping[str, float]
    are_shares: bool = False
    findings: tuple[Finding, ...] = ()
    section: Section | str | None = None
    criteria: Criteria | None = None
    part_tables: Mapping[str, Mapping[str, pd.DataFrame]] = field(default_factory=dict)

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        return [*((finding.text, None) for finding in self.findings), *self.tables.items()]
