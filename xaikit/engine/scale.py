"""From a model's raw scores to the one quantity that is explained."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from xaikit.aliases import Floats, Name
from xaikit.engine.adapters import AdaptedModel
from xaikit.engine.links import LOGIT, SOFTMAX, Link, as_link
from xaikit.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Scale:
    """The explained output of a model, and the link on which it is explained.

    Attributes
    ----------
    link : Link
        The scale of every explanation.
    model_link : Link
        The scale of the model's raw scores.
    output : hashable
        The explained class; None for a regression.
    mix : numpy.ndarray
        The weights that combine the raw scores into the output's score on the model's link.
    """

    link: Link
    model_link: Link
    output: Name
    mix: Floats

    @classmethod
    def of(cls, model: AdaptedModel, link: str | Link | None, output: Name) -> "Scale":
        """Settle the link and the output from the user's choices and the model's defaults."""
        model_link = as_link(model.link)
        chosen = model_link if link is None else as_link(link)
        if chosen == SOFTMAX and model_link != SOFTMAX:
            raise InputError("Only a softmax model has the softmax scale; choose another link.")
        if model.classes is None:
            return cls(chosen, model_link, output, np.ones(1))
        position = _class_position(list(model.classes), output)
        if model.score_count == 1:
            if position == 0 and model_link.name not in ("identity", "logit", "probit"):
                raise InputError(
                    f"On the {model_link.name} link the model describes only class "
                    f"{model.classes[1]!r}; set output to that."
                )
            mix = np.array([1.0 if position == 1 else -1.0])
        else:
            mix = np.eye(model.score_count)[position]
            mix -= mix.mean() if model_link == SOFTMAX else 0
        return cls(chosen, model_link, model.classes[position], mix)

    @property
    def is_models_own(self) -> bool:
        """Whether η is a sum of raw scores, so that the model's trees add up to it."""
        return self.link == self.model_link

    def eta(self, raw: Floats) -> Floats:
        """Return η, the link of the prediction, from raw scores of shape (rows, scores)."""
        if self.is_models_own:
            return self._mixed(raw)
        score, link = self._invertible(raw)
        return score if link == self.link else self.link(link.inverse(score))

    def response(self, raw: Floats, offset: Floats | None) -> Floats:
        """Return the prediction itself, with the offset added on the model's own link."""
        score, link = self._invertible(raw)
        return link.inverse(score if offset is None else score + self.mix.sum() * offset)

    def response_from_eta(self, eta: Floats, offset: Floats | None) -> Floats:
        """Return the prediction that a value of η stands for; NaN where there is none."""
        with np.errstate(all="ignore"):
            if offset is None:
                return self.link.inverse(eta)
            score = eta if self.is_models_own else self.model_link.forward(self.link.inverse(eta))
            return self.model_link.inverse(score + self.mix.sum() * offset)

    def _mixed(self, raw: Floats) -> Floats:
        # Not a matrix product, whose rounding may depend on the size of the batch.
        first, *others = (self.mix[k] * raw[:, k] for k in np.flatnonzero(self.mix))
        return np.asarray(sum(others, first))

    def _invertible(self, raw: Floats) -> tuple[Floats, Link]:
        if self.model_link != SOFTMAX:
            return self._mixed(raw), self.model_link
        position = self.mix.argmax()
        return raw[:, position] - logsumexp(np.delete(raw, position, axis=1), axis=1), LOGIT


def _class_position(classes: list[Name], output: Name) -> int:
    if output is None and len(classes) == 2:
        return 1
    if output is None:
        raise InputError(
            f"The model has {len(classes)} classes; set output to the one to explain: "
            f"{listing(classes)}."
        )
    if output in classes:
        return classes.index(output)
    # The command line gives every label as text.
    as_text = [str(label) for label in classes]
    if str(output) in as_text:
        return as_text.index(str(output))
    raise InputError(f"The model has no class {output!r}; set output to one of {listing(classes)}.")
