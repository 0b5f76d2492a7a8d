"""xaikit's own additive surrogates, as models in their own right."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

import xaikit as xk
from xaikit.extend import GroupLevels, Name, PublicCall, as_link
from xaikit_adapters import examples
from xaikit_adapters.common import Labels, merged_labels


class SurrogateAdapter:
    """An AdditiveSurrogate, such as the one that MID fits."""

    example = staticmethod(examples.surrogate)

    def accepts(self, model: Any) -> bool:
        """Tell whether the model is an additive surrogate."""
        return isinstance(model, xk.AdditiveSurrogate)

    def features(self, model: xk.AdditiveSurrogate, columns: Sequence[Name]) -> list[Name]:
        """Name the features of its terms, with each group replaced by its members."""
        members = _groups(model)
        return [column for name in model.features for column in members.get(name, [name])]

    def labels(self, model: xk.AdditiveSurrogate, columns: Sequence[Name]) -> Labels:
        """Return the levels of an additive surrogate's categorical axes."""
        axes = (axis for term in model.components for axis in term.axes)
        axes = (axis for axis in axes if not isinstance(axis, GroupLevels))
        return merged_labels(
            {a.feature: [*a.levels, *a.merged]} for a in axes if isinstance(a, xk.Categories)
        )

    def adapt(self, model: xk.AdditiveSurrogate, X: pd.DataFrame) -> xk.AdaptedModel:
        """Return an `AdaptedModel` on the surrogate's link.

        If that link cannot be inverted, the identity link is used instead.
        """
        try:
            link = as_link("identity" if model.link == "softmax" else model.link)
        except xk.InputError:  # a link of the user's own, known here only by its name
            link = as_link("identity")
        for axis in (axis for term in model.components for axis in term.axes):
            if isinstance(axis, xk.Categories) and axis.by_text and axis.feature in X:
                axis.refuse_respelled(X[axis.feature])

        def terms() -> xk.TermModel:
            if _groups(model):
                raise xk.NotApplicable("a term of the surrogate reads a group of columns")
            return xk.TermModel.of(model, X)

        return xk.AdaptedModel(
            description="Additive surrogate",
            raw=model.predict,
            link=link,
            expands_labels=False,
            public_call=PublicCall(gives_scores=True),
            terms=terms,
        )


def _groups(model: xk.AdditiveSurrogate) -> dict[Name, Sequence[Name]]:
    axes = (axis for term in model.components for axis in term.axes)
    return {axis.feature: axis.members for axis in axes if isinstance(axis, GroupLevels)}
