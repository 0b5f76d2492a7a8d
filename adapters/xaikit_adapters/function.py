"""Functions from a DataFrame to predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit_adapters import examples


class FunctionAdapter:
    """Any function from a DataFrame to predictions."""

    priority = -20
    example = staticmethod(examples.function)

    def accepts(self, model: Any) -> bool:
        """Tell whether the model can be called."""
        return isinstance(model, xk.Function) or callable(model)

    def features(self, model: Any, columns: Sequence[xk.Name]) -> None:
        """Return None: a function does not name its inputs."""

    def adapt(self, model: Any, X: pd.DataFrame) -> xk.AdaptedModel:
        """Present the function, calling it once to learn whether it returns several classes."""
        function = model if isinstance(model, xk.Function) else xk.Function(model)
        link = xk.as_link(function.link or "identity")
        classes = function.classes
        if classes is None and not function.includes_offset:
            classes = _returned_classes(function, X)

        def raw(rows: pd.DataFrame) -> xk.Floats:
            predictions = xk.as_scores(function.predict(rows), len(rows))
            if classes is not None and len(classes) == 2 and predictions.shape[1] == 1:
                predictions = np.hstack([1 - predictions, predictions])
            return xk.as_link("log")(predictions) if link.name == "softmax" else link(predictions)

        if link.name == "softmax" and classes is None:
            raise xk.InputError("A softmax function must return a probability for each class.")
        name = getattr(function.predict, "__name__", type(function.predict).__name__)
        return xk.AdaptedModel(
            description="Function" if name == "<lambda>" else f"Function {name}",
            raw=raw,
            link=link,
            classes=None if classes is None else list(classes),
            score_count=1 if classes is None else len(classes),
            is_described=False,
            includes_offset=stated_offset(function),
        )


def stated_offset(model: xk.Function | xk.Predictions) -> bool | None:
    """Tell whether the model includes an offset; None unless it states its link as well."""
    return None if model.link is None else model.includes_offset


def _returned_classes(function: xk.Function, X: pd.DataFrame) -> list[xk.Name] | None:
    """Label a function's columns: by their names, by its classifier's classes, or by number."""
    answer = xk.try_model(function.predict, X)
    width = np.shape(answer)[1] if np.ndim(answer) == 2 else 1
    if width == 1:
        return None
    if isinstance(answer, pd.DataFrame):
        return list(answer.columns)
    known = getattr(getattr(function.predict, "__self__", None), "classes_", [])
    return np.asarray(known).tolist() if len(known) == width else list(range(width))
