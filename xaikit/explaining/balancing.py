"""Shifting a simple model's intercept, so that its predictions have a given total."""

import numpy as np

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.engine.links import SOFTMAX
from xaikit.engine.scale import Scale
from xaikit.errors import InputError
from xaikit.problem.problem import Problem


def balancing_shift(problem: Problem, rows: Sample, fit: Floats) -> float:
    """Return the constant that gives some link-scale predictions the same total as the model's.

    Parameters
    ----------
    problem : Problem
        The model.
    rows : Sample
        The rows to total, with their weights and offsets.
    fit : numpy.ndarray
        Another model's link-scale prediction for each row, at zero offset.
    """
    return restoring_shift(problem.scale, rows, problem.engine.predict(rows), fit)


def mean_response(scale: Scale, rows: Sample, eta: Floats) -> float:
    """Return the weighted mean response. A softmax score has none, so it is averaged itself."""
    responses = eta if scale.link == SOFTMAX else scale.response_from_eta(eta, rows.offset)
    return float(rows.weights @ responses / rows.weights.sum())


def restoring_shift(scale: Scale, rows: Sample, old: Floats, new: Floats) -> float:
    """Return the constant that gives the `new` scores the mean response of the `old` ones."""
    from scipy.optimize import brentq

    wanted = mean_response(scale, rows, old)

    def excess(shift: float) -> float:
        return mean_response(scale, rows, new + shift) - wanted

    # One end puts every score at or below its old value, and the other at or above it.
    margin = 1e-9 * (1 + np.abs(old).max())
    ends = (old - new).min() - margin, (old - new).max() + margin
    if not excess(ends[0]) * excess(ends[1]) <= 0:
        raise InputError(
            f"No intercept restores the predictions' total within the range of the "
            f"{scale.link.name} link; explain the model with link='log' or link='identity'."
        )
    return float(brentq(excess, *ends, xtol=1e-14))
