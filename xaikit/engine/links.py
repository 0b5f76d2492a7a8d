"""Links: the scales on which predictions are explained."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from xaikit.aliases import Floats
from xaikit.errors import ModelError, require_known


@dataclass(frozen=True)
class Link:
    """A scale, as a function of the prediction and its inverse.

    Parameters
    ----------
    name : str
    forward, inverse : callable
        From predictions to the scale, and back.
    label : str
        How axes and tables name the scale.
    domain : str
        The predictions that `forward` accepts, for error messages.
    """

    name: str
    forward: Callable[[Floats], Floats] = field(repr=False, compare=False)
    inverse: Callable[[Floats], Floats] = field(repr=False, compare=False)
    label: str = field(default="", repr=False, compare=False)
    domain: str = field(default="within its domain", repr=False, compare=False)

    def __call__(self, predictions: Floats) -> Floats:
        """Return predictions on this scale, raising `ModelError` for one outside the domain."""
        with np.errstate(all="ignore"):
            scores = self.forward(predictions)
        outside = np.isfinite(predictions) & ~np.isfinite(scores)
        if outside.any():
            raise ModelError(
                f"The model predicts {predictions[outside][0]:.6g}, but the {self.name} link "
                f"needs predictions {self.domain}; use the identity link instead."
            )
        return scores


def _unchanged(values: Floats) -> Floats:
    return values


def _cloglog(probability: Floats) -> Floats:
    return np.log(-np.log1p(-probability))


def _inverse_cloglog(score: Floats) -> Floats:
    return -np.expm1(-np.exp(score))


def _needs_every_class(values: Floats) -> Floats:
    return np.full_like(values, np.nan)


_PROBABILITY = "strictly between 0 and 1"
IDENTITY = Link("identity", _unchanged, _unchanged, "response")
LOG = Link("log", np.log, np.exp, "log", "above 0")
LOGIT = Link("logit", special.logit, special.expit, "log-odds", _PROBABILITY)
# log p(k) - mean log p. One class's value does not determine its probability.
SOFTMAX = Link("softmax", _needs_every_class, _needs_every_class, "centred log (not log-odds)")
LINKS = {
    link.name: link
    for link in (
        IDENTITY,
        LOG,
        LOGIT,
        Link("probit", special.ndtri, special.ndtr, "probit", _PROBABILITY),
        Link("cloglog", _cloglog, _inverse_cloglog, "complementary log-log", _PROBABILITY),
        Link("sqrt", np.sqrt, np.square, "square root", "of 0 or more"),
        SOFTMAX,
    )
}


def as_link(link: str | Link) -> Link:
    """Return the link with this name, or the link itself."""
    if isinstance(link, Link):
        return link
    require_known("link", link, LINKS)
    return LINKS[link]
