"""What a review expects of a model, and the findings that come of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Real

from scipy.special import ndtri

from xaikit.aliases import Name
from xaikit.data.frames import has_order
from xaikit.errors import InputError, listing, require_known
from xaikit.results.records import Context

STATUSES = FLAGGED, UNCLEAR, NOTE, PASSED, NOT_ASSESSED = (
    "flagged",
    "unclear",
    "note",
    "passed",
    "not assessed",
)


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The thresholds of a review's checks, and the directions that effects should have.

    Parameters
    ----------
    skill : float
        The least share of a constant's loss that the model must remove.
    balance : float
        The most by which the predictions' total may miss the target's.
    calibration, segments : float
        The most by which A/E may differ from its overall value in a tenth of the predictions, and
        in a band of a feature that has 1% of the exposure. With so many groups, only gaps beyond
        chance count.
    overfitting : float
        The largest share of its skill on training rows that the model may lose on test rows; or a
        third of that, in points of skill.
    leakage : float
        The most of the variance of the target's ranks that a feature in use may explain alone. Over
        a third of that is unclear, if it is ten times what the weaker features explain.
    monotonicity : float
        The largest move against an expected direction, as a share of the effect's range.
    unseen : float
        The largest share of the test exposure with a level of a feature that training lacks.
    fidelity : float
        The least held-out R² of a surrogate against the model.
    challenger : float
        The largest share of the model's loss that a challenger may remove.
    significance : float
        How often chance alone may flag a check. A threshold that is passed by less is *unclear*.
    increasing, decreasing : sequence of names
        The features with which the prediction should only rise, and only fall.
    """

    skill: float = 0.0
    balance: float = 0.05
    calibration: float = 0.1
    segments: float = 0.1
    overfitting: float = 0.6
    leakage: float = 0.9
    monotonicity: float = 0.05
    unseen: float = 0.01
    fidelity: float = 0.9
    challenger: float = 0.0
    significance: float = 0.01
    increasing: Sequence[Name] = ()
    decreasing: Sequence[Name] = ()

    def __post_init__(self) -> None:
        for name in (*CHECKS, "significance"):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise InputError(
                    f"The threshold {name} is a share from 0 to 1, such as 0.05 for 5%, "
                    f"not {value!r}."
                )
        for direction in ("increasing", "decreasing"):
            given = getattr(self, direction)
            is_one = isinstance(given, str) or not isinstance(given, Iterable)
            object.__setattr__(self, direction, (given,) if is_one else tuple(given))
        if both := [name for name in self.increasing if name in self.decreasing]:
            raise InputError(f"{listing(both)} cannot both increase and decrease; choose one.")

    def errors_for(self, tests: int = 1) -> float:
        """Return how many standard errors the largest of so many chance gaps may reach."""
        return float(-ndtri((1 - (1 - self.significance) ** (1 / max(tests, 1))) / 2))


CHECKS = tuple(field.name for field in fields(Criteria))[:-3]


def require_criteria(criteria: Criteria, context: Context) -> None:
    """Raise `InputError` unless these are criteria, with directions for ordered features alone."""
    if not isinstance(criteria, Criteria):
        raise InputError(f"Give criteria as xk.Criteria(...), not as a {type(criteria).__name__}.")
    dtypes = context.rows.dtypes.to_dict()
    for name in (*criteria.increasing, *criteria.decreasing):
        require_known("feature", name, dtypes)
        if name in context.labelled and not has_order(dtypes[name]):
            raise InputError(
                f"The levels of {name!r} have no order, so it has no direction; "
                "make it an ordered category."
            )


@dataclass(frozen=True, repr=False)
class Finding:
    """One result of a review. It prints as its text.

    Attributes
    ----------
    check : str
        What it is about. The checks with thresholds are named as in `Criteria`.
    status : {"flagged", "unclear", "note", "passed", "not assessed"}
        *Unclear* is beyond the threshold, but may well be chance or harmless.
    text : str
    value, threshold : float or None
    features : tuple of names
        Those that it points to.
    """

    check: str
    status: str
    text: str
    value: float | None = None
    threshold: float | None = None
    features: tuple[Name, ...] = ()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{self.status}: {self.text}>"


def status_of(is_beyond: bool, is_clear: bool = True) -> str:
    """Return the status of a check that could be made."""
    return PASSED if not is_beyond else FLAGGED if is_clear else UNCLEAR


def joined(items: Iterable[object], most: int = 6) -> str:
    """List some things in a sentence."""
    words = list(map(str, items))
    *others, last = words if len(words) <= most else [*words[:most], f"{len(words) - most} more"]
    return f"{', '.join(others)} and {last}" if others else last
