"""Calling the user's code, and turning what goes wrong into a clear error."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaikit.aliases import Floats
from xaikit.data.features import Feature, Schema
from xaikit.errors import ModelError, XaikitError, describe, listing

Answer = TypeVar("Answer")

_TRIAL_ROWS = 20


def call_model(predict: Callable[[pd.DataFrame], Answer], X: pd.DataFrame) -> Answer:
    """Return what a model's function answers, raising `ModelError` if it fails."""
    try:
        return predict(X.copy(deep=False))
    except XaikitError:
        raise
    except Exception as error:
        raise ModelError(
            f"The model failed on a DataFrame with the columns {listing(X.columns)} "
            f"({describe(error)}); check that these are its features, in the types it expects."
        ) from error


def try_model(predict: Callable[[pd.DataFrame], Answer], X: pd.DataFrame) -> Answer:
    """Call a model's function on a copy of the first few rows, to learn what it returns.

    Raises
    ------
    ModelError
        If the function fails.
    """
    head = X.head(_TRIAL_ROWS)
    schema = Schema(Feature.of(column) for _, column in head.items())
    return call_model(predict, schema.decode(schema.encode(head)))


def describe_row(X: pd.DataFrame, flags: ArrayLike) -> str:
    """Give the first flagged row's leading values, for a message."""
    row = list(X[np.asarray(flags)].iloc[0].items())
    return ", ".join(f"{name}={value}" for name, value in row[:8])


def refuse_missing(flags: ArrayLike, X: pd.DataFrame) -> None:
    """Raise `ModelError` if rows are flagged as missing a value that the library requires."""
    if np.any(flags):
        raise ModelError(
            f"The model does not take missing values, as at {describe_row(X, flags)}; "
            "fill them in as was done for training."
        )


def as_scores(answer: Any, count: int) -> Floats:
    """Return a model's answer for `count` rows as floats of shape (rows, scores).

    Raises
    ------
    ModelError
        If it is not numbers, or not for that many rows.
    """
    try:
        scores = np.asarray(answer, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The model did not return numbers ({describe(error)}); give a function that returns "
            "predictions or probabilities, not labels."
        ) from error
    if scores.ndim not in (1, 2) or len(scores) != count:
        raise ModelError(
            f"The model returned shape {scores.shape} for {count:,} rows; make it return one "
            "prediction per row."
        )
    return scores.reshape(count, -1)
