"""The cutoff that turns a model's predictions into decisions."""

import math
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from xaikit.aliases import Bools, Floats
from xaikit.engine.adapters import AdaptedModel
from xaikit.engine.scale import Scale
from xaikit.errors import InputError


@dataclass(frozen=True)
class Cutoff:
    """The prediction that separates approved rows from declined ones.

    A prediction that equals the cutoff counts as high, as in scikit-learn's `roc_curve`.
    ``Problem(cutoff=0.2)`` is short for ``Problem(cutoff=Cutoff(0.2))``.

    Parameters
    ----------
    value : float
        The cutoff on the response scale, such as a probability. It is compared with each row's
        prediction including any offset.
    high_is_good : bool
        By default the model predicts something bad, such as default: rows at or above the cutoff
        are declined, and a target of 1 is a bad outcome. If True, it predicts something good, such
        as repayment: rows below the cutoff are declined, and a target of 0 is a bad outcome.

    Examples
    --------
    >>> import numpy as np
    >>> import xaikit as xk
    >>> xk.Cutoff(0.2).declines(np.array([0.1, 0.2, 0.3])).tolist()
    [False, True, True]
    >>> xk.Cutoff(0.2, high_is_good=True).declines(np.array([0.1, 0.2, 0.3])).tolist()
    [True, False, False]
    """

    value: float
    high_is_good: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        value: object = self.value
        if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
            raise InputError(f"The cutoff must be one finite number, such as 0.2, not {value!r}.")
        if self.high_is_good not in (True, False):
            raise InputError(f"high_is_good must be True or False, not {self.high_is_good!r}.")
        vars(self).update(value=float(value), high_is_good=bool(self.high_is_good))

    def __str__(self) -> str:
        side = f"below {self.value:g}" if self.high_is_good else f"{self.value:g} or more"
        return f"A row is declined if its prediction is {side}."

    @property
    def sign(self) -> float:
        """1 if a higher prediction moves a row towards being declined, and otherwise −1."""
        return -1.0 if self.high_is_good else 1.0

    def declines(self, response: Floats) -> Bools:
        """Return whether each of some response-scale predictions is declined."""
        return np.asarray((response >= self.value) != self.high_is_good)

    def is_bad(self, target: Floats | None) -> Bools | None:
        """Return whether each outcome is bad; None unless there is a target of only 0s and 1s."""
        if target is None or not np.isin(target, (0, 1)).all():
            return None
        return np.asarray((target == 1) != self.high_is_good)


def checked_cutoff(
    given: float | Cutoff | None, model: AdaptedModel, scale: Scale
) -> Cutoff | None:
    """Return the user's cutoff as a `Cutoff`, unless the model can never predict that value."""
    if given is None:
        return None
    cutoff, link = given if isinstance(given, Cutoff) else Cutoff(given), scale.model_link.name
    has_classes = model.classes is not None and model.loss != "auc"
    is_probability = has_classes or link in ("logit", "probit", "cloglog")
    if (is_probability and not 0 < cutoff.value < 1) or (link == "log" and cutoff.value <= 0):
        kind = "a probability between 0 and 1" if is_probability else "a positive number"
        raise InputError(
            f"The cutoff {cutoff.value:g} is not on the scale of the model's predictions; "
            f"give {kind}."
        )
    return cutoff
