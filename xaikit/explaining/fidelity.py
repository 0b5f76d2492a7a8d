"""A surrogate's fidelity on the training and test rows, and the segments where it is worst."""

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.data.segments import Segments
from xaikit.engine.links import LOG
from xaikit.metrics.fidelity import price_errors, skill_kept, uninterpreted
from xaikit.problem.problem import Problem
from xaikit.surrogate.additive import AdditiveSurrogate, Surrogate

_SEGMENTS_LISTED, _LEAST_SHARE = 10, 0.01


def measure_fidelity(
    surrogate: Surrogate, without_pairs: Surrogate | None, problem: Problem
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores on ``train`` and ``test``, and the worst segments of the last of those."""
    if without_pairs is None and isinstance(surrogate, AdditiveSurrogate):
        mains = tuple(term for term in surrogate.components if len(term.axes) == 1)
        without_pairs = AdditiveSurrogate(surrogate.intercept, mains)
    scores = {}
    for what, whole in (("train", problem.data), ("test", problem.test)):
        if whole is None:
            continue
        sample = whole.without_zero_weights()
        eta, fit = (
            problem.engine.predict(sample),
            np.asarray(surrogate.predict(sample.X), np.float64),
        )
        scores[what] = _closeness(problem, eta, fit, sample.weights) | _losses(problem, sample, fit)
        scores[what]["rows"] = len(sample)
        if without_pairs is not None:
            scores[what]["r2_without_pairs"] = 1 - uninterpreted(
                eta, without_pairs.predict(sample.X), sample.weights
            )
        if isinstance(surrogate, AdditiveSurrogate):
            scores[what]["unseen_rows"] = surrogate.unseen(sample.X).sum()
    return pd.DataFrame.from_dict(scores, orient="index"), _worst_segments(
        problem, sample, fit - eta
    )


def _closeness(problem: Problem, eta: Floats, fit: Floats, weights: Floats) -> dict[str, float]:
    responses = [problem.scale.response_from_eta(scores, None) for scores in (eta, fit)]
    missed = uninterpreted(eta, fit, weights)
    scores = {
        "uninterpreted": missed,
        "uninterpreted_response": uninterpreted(responses[0], responses[1], weights),
        "r2": 1 - missed,
    }
    names = (f"residual_{name}" for name in ("min", "q1", "median", "q3", "max"))
    scores |= dict(zip(names, np.quantile(eta - fit, np.linspace(0, 1, 5)), strict=True))
    return (
        scores | price_errors(responses[0], responses[1], weights)
        if problem.link == LOG
        else scores
    )


def _losses(problem: Problem, sample: Sample, fit: Floats) -> dict[str, float]:
    if sample.target is None:
        return {}
    response, weights = problem.scale.response_from_eta, sample.weights
    model = problem.loss(sample.target, problem.engine.response(sample), weights)
    if not np.isfinite(predicted := response(fit, sample.offset)).all():
        return {"model_loss": model.mean, "surrogate_loss": np.nan}
    # The constant is the model's mean prediction before any offset.
    mean = np.average(response(problem.engine.predict(sample), None), weights=weights)
    constant = response(problem.link.forward(np.full(len(sample), mean)), sample.offset)
    null, surrogate = (
        problem.loss(sample.target, found, weights) for found in (constant, predicted)
    )
    kept = skill_kept(null, model, surrogate)
    return {"model_loss": model.mean, "surrogate_loss": surrogate.mean, "skill_kept": kept}


def _worst_segments(problem: Problem, sample: Sample, errors: Floats) -> pd.DataFrame:
    """List the segments with 1% of the weight or more in which the error is largest."""
    shares, found = sample.weights / sample.weights.sum(), []
    amounts = shares, shares * errors, shares * errors**2
    for name, feature in problem.schema.items():
        segments = Segments.of(feature, problem.grid(name))
        places = segments.place(sample.X[name])
        sums = (np.bincount(places, amount, len(segments)) for amount in amounts)
        found += [
            (name, label, share, total / share, np.sqrt(squares / share))
            for label, share, total, squares in zip(segments.labels, *sums, strict=True)
            if share >= _LEAST_SHARE
        ]
    table = pd.DataFrame(found, columns=["feature", "segment", "share", "bias", "error"])
    return table.nlargest(_SEGMENTS_LISTED, "error").reset_index(drop=True)
