"""What the methods that measure importance by a loss share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import xaikit as xk
from xaikit.extend import LOG_LOSS_EPSILON, Floats, as_loss

LABEL_FREE = "prediction"
MAX_MODEL_ROWS = 20_000_000
LossSetting = str | Callable[..., Any] | None


def require_loss(setting: LossSetting) -> None:
    """Raise `InputError` unless a method's `loss` setting is one that `chosen_loss` takes."""
    if setting not in (None, LABEL_FREE):
        as_loss(setting)


def chosen_loss(problem: xk.Problem, setting: LossSetting) -> xk.Loss | None:
    """Return the loss that a method should use, or None for its label-free form."""
    if setting is None:
        return None if problem.why_unscored or problem.held_out else problem.loss
    return None if setting == LABEL_FREE else problem.loss_for(setting)


def finite_loss(loss: xk.Loss, rows: xk.Sample, predictions: Floats) -> xk.Estimate:
    """Return the loss of some rows' predictions, or raise `InputError` if it is not finite."""
    estimate = loss(np.asarray(rows.target), predictions, rows.weights)
    if not np.isfinite(estimate.mean):
        raise xk.InputError(
            f"The {loss.label} is not finite for the model's predictions, which run from "
            f"{predictions.min():.6g} to {predictions.max():.6g}; set another loss."
        )
    return estimate


def has_test_rows(problem: xk.Problem) -> bool:
    """Tell whether losses are scored on rows that the user has held out from the model."""
    return problem.test is not None and not problem.held_out


def p_values(increases: Sequence[xk.Tally], labels: pd.Index) -> pd.Series:
    """Return the p-values of one-sided t-tests that the mean increases are above zero."""

    def p_value(increase: xk.Tally) -> float:
        if (count := increase.count) < 2 or not increase.stderr:
            return float(count < 2 or increase.mean <= 0)
        statistic = increase.mean / increase.stderr * np.sqrt(1 - 1 / count)
        return float(special.stdtr(count - 1, -statistic))

    return pd.Series([p_value(increase) for increase in increases], labels)


def loss_notes(problem: xk.Problem, loss: xk.Loss | None, clipped: int) -> list[str]:
    """Return notes on the rows that were scored, and on `clipped` probabilities."""
    notes = []
    if loss is None and problem.held_out and not problem.why_unscored:
        notes.append("Label-free: with no test rows, the loss might be the one on training data.")
    if loss is not None and not has_test_rows(problem):
        notes.append("The loss is scored on data, which the model may have been trained on.")
    return notes + clipping_notes(clipped)


def clipping_notes(clipped: int) -> list[str]:
    """Return a note if log loss has clipped any probabilities."""
    note = (
        f"Log loss clips {clipped:,} predictions, those with features replaced included, to within "
        f"{LOG_LOSS_EPSILON:g} of 0 or 1."
    )
    return [note] if clipped else []
