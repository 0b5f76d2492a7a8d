"""The parts of an explanation that follow from others, such as a surrogate's fidelity."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.grids import Segments
from xaikit.data.sample import Sample
from xaikit.engine.links import LOG
from xaikit.measures.weighted import (
    Estimate,
    price_errors,
    skill_kept,
    uninterpreted,
    uninterpreted_stderr,
)
from xaikit.problem.problem import Problem
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Attributions, Effects, Importances
from xaikit.surrogate.additive import AdditiveSurrogate, Surrogate

_SEGMENTS_LISTED, _LEAST_SHARE = 10, 0.01


def measure_fidelity(
    surrogate: Surrogate, without_pairs: Surrogate | None, problem: Problem
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a surrogate's fidelity on each split, and the segments where it fits worst.

    The segments are ranges or levels of features, in the last split (the test rows, if any).
    """
    if without_pairs is None and isinstance(surrogate, AdditiveSurrogate):
        mains = tuple(term for term in surrogate.components if len(term.axes) == 1)
        without_pairs = AdditiveSurrogate(surrogate.intercept, mains)
    scores = {}
    for what, whole in (("train", problem.data), ("test", problem.test)):
        if whole is None:
            continue
        sample = whole.without_zero_weights()
        eta = problem.engine.predict(sample)
        fit = np.asarray(surrogate.predict(sample.X), np.float64)
        scores[what] = _closeness(problem, eta, fit, sample.weights)
        scores[what] |= _losses(problem, sample, surrogate if what == "test" else None, fit)
        scores[what]["rows"] = len(sample)
        if without_pairs is not None:
            main_fit = without_pairs.predict(sample.X)
            scores[what]["r2_without_pairs"] = 1 - uninterpreted(eta, main_fit, sample.weights)
        if isinstance(surrogate, AdditiveSurrogate):
            scores[what]["unseen_rows"] = surrogate.unseen(sample.X).sum()
    segments = _worst_segments(problem, sample, fit - eta)
    return pd.DataFrame.from_dict(scores, orient="index"), segments


def score_fit(problem: Problem, rows: Sample, fit: Floats) -> dict[str, float]:
    """Return the ``r2`` and ``skill_kept`` of link-scale predictions, as in a fidelity table.

    Parameters
    ----------
    problem : Problem
        The model.
    rows : Sample
        The rows to score, all with weights above zero.
    fit : numpy.ndarray
        Another model's link-scale prediction for each row, at zero offset.
    """
    missed = uninterpreted(problem.engine.predict(rows), fit, rows.weights)
    skill = _losses(problem, rows, None, fit).get("skill_kept", np.nan)
    return {"r2": 1 - missed, "skill_kept": skill}


def _closeness(problem: Problem, eta: Floats, fit: Floats, weights: Floats) -> dict[str, float]:
    responses = [problem.scale.response_from_eta(scores, None) for scores in (eta, fit)]
    missed = uninterpreted(eta, fit, weights)
    scores = {
        "uninterpreted": missed,
        "uninterpreted_response": uninterpreted(responses[0], responses[1], weights),
        "r2": 1 - missed,
        "r2_stderr": uninterpreted_stderr(eta, fit, weights),
    }
    names = (f"residual_{name}" for name in ("min", "q1", "median", "q3", "max"))
    scores |= dict(zip(names, np.quantile(eta - fit, np.linspace(0, 1, 5)), strict=True))
    if problem.link == LOG:
        scores |= price_errors(responses[0], responses[1], weights)
    return scores


def _losses(
    problem: Problem, sample: Sample, surrogate: Surrogate | None, fit: Floats
) -> dict[str, float]:
    """Return the model's and the surrogate's losses; over all partitions if it is given."""
    if problem.why_unscored:
        return {}
    # The constant is the model's mean prediction before any offset.
    responses = problem.scale.response_from_eta(problem.engine.predict(sample), None)
    constant = problem.link.forward(np.average(responses, weights=sample.weights, keepdims=True))
    streamed = surrogate if sample.whole is not None and problem.loss.is_by_row else None
    predict = (lambda _: fit) if streamed is None else streamed.predict
    score = partial(_row_losses, predict, constant[0])
    found = problem.estimate(score, sample, whole=streamed is not None)
    return {
        "model_loss": found["model"].mean,
        "surrogate_loss": found["surrogate"].mean,
        "skill_kept": skill_kept(found["model's gain"], found["surrogate's gain"]),
    }


def _row_losses(
    predict: Callable[[pd.DataFrame], Floats], constant: float, problem: Problem, rows: Sample
) -> dict[str, Estimate]:
    assert rows.target is not None
    losses = [problem.loss(rows.target, problem.engine.response(rows), rows.weights)]
    for eta in (np.asarray(predict(rows.X), np.float64), np.full(len(rows), constant)):
        predicted = problem.scale.response_from_eta(eta, rows.offset)
        if np.isfinite(predicted).all():
            losses.append(problem.loss(rows.target, predicted, rows.weights))
        else:
            losses.append(replace(losses[0], values=np.full_like(losses[0].values, np.nan)))
    model, surrogate, null = losses
    return {
        "model": model,
        "surrogate": surrogate,
        "model's gain": null - model,
        "surrogate's gain": null - surrogate,
    }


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


def importances_from(attributions: Attributions, weights: Floats) -> Importances:
    """Return mean absolute attributions, with the standard error due to the choice of rows."""
    values = attributions.values
    estimates = [Estimate(sizes, weights) for sizes in np.abs(values.to_numpy()).T]
    return Importances(
        pd.Series([estimate.mean for estimate in estimates], values.columns),
        stderr=pd.Series([estimate.stderr for estimate in estimates], values.columns),
    )


def strengths_of(pairs: pd.DataFrame, weights: Floats) -> pd.Series:
    """Return each pair's interaction strength, largest first.

    Parameters
    ----------
    pairs : pandas.DataFrame
        Interaction effects, with one row per explained row and one column per pair of features.
    weights : numpy.ndarray
        The rows' weights.

    Returns
    -------
    pandas.Series
        The weighted mean absolute value of each column.
    """
    return _ranked(pd.Series(np.average(pairs.abs(), axis=0, weights=weights), pairs.columns))


def with_surrogate_parts(result: Explanation, problem: Problem, rows: pd.DataFrame) -> Explanation:
    """Fill in the missing parts of an explanation that can be derived from its surrogate."""
    surrogate = result.surrogate
    if result.fidelity is None:
        fidelity, segments = measure_fidelity(surrogate, result.without_pairs, problem)
        result = replace(result, fidelity=fidelity, tables={"segments": segments, **result.tables})
    if not isinstance(surrogate, AdditiveSurrogate):
        return result
    result = replace(result, surrogate=replace(surrogate.with_times(rows), link=problem.link.name))
    summary = surrogate.term_summary(problem.background.X, problem.background.weights)
    result = with_parts_of_terms(result, surrogate, problem, rows, summary)
    return replace(result, tables={"terms": summary, **result.tables})


def with_parts_of_terms(
    result: Explanation,
    surrogate: AdditiveSurrogate,
    problem: Problem,
    rows: pd.DataFrame,
    summary: pd.DataFrame | None = None,
) -> Explanation:
    """Fill in a result's missing attributions, effects and interactions from some additive terms.

    `explain` does this with the result's own surrogate. Call it to use other terms with the same
    sum, if the surrogate's pair terms include parts of the main effects.

    Parameters
    ----------
    result : Explanation
        The result so far.
    surrogate : AdditiveSurrogate
        The terms.
    problem : Problem
        The problem, on whose background the terms are centred.
    rows : pandas.DataFrame
        The explained rows.
    summary : pandas.DataFrame, optional
        The surrogate's ``term_summary`` on the background, if it is at hand.
    """
    if summary is None:
        summary = surrogate.term_summary(problem.background.X, problem.background.weights)
    if result.attributions is None:
        means = summary["mean"].to_numpy()
        result = replace(result, attributions=attributions_of_terms(surrogate, means, rows))
    if result.effects is None:
        result = replace(result, effects=_main_effects(surrogate, problem))
    if result.interactions is None:
        result = replace(result, interactions=_pair_strengths(surrogate, summary["importance"]))
    return result


def surrogate_attributions(
    surrogate: AdditiveSurrogate, problem: Problem, rows: pd.DataFrame
) -> Attributions:
    """Return the rows' attributions from an additive surrogate, centred on the background."""
    summary = surrogate.term_summary(problem.background.X, problem.background.weights)
    return attributions_of_terms(surrogate, summary["mean"].to_numpy(), rows)


def attributions_of_terms(
    surrogate: AdditiveSurrogate, means: Floats, rows: pd.DataFrame
) -> Attributions:
    """Return attributions: each term minus its mean, split equally among the term's features."""
    values: dict[Name, Floats] = {name: np.zeros(len(rows)) for name in rows.columns}
    centred = surrogate.terms(rows).to_numpy() - means
    for term, term_values in zip(surrogate.components, centred.T, strict=True):
        for name in term.features:
            values[name] += term_values / len(term.features)
    base = surrogate.intercept + means.sum()
    return Attributions(pd.DataFrame(values, rows.index), base, additive=True)


def _main_effects(surrogate: AdditiveSurrogate, problem: Problem) -> Effects:
    tables: dict[Name, pd.DataFrame] = {}
    for name in problem.features:
        if not (terms := surrogate.only(name).components):
            continue
        grid = problem.grid(name)
        shares = (grid["weight"] / grid["weight"].sum()).to_numpy()
        parts = [(term.axes[0].design(grid["value"]), term) for term in terms]
        effect = np.sum([design @ term.coefficients for design, term in parts], axis=0)
        grid.insert(1, "effect", effect - shares @ effect)
        if spreads := [design @ term.spread.T for design, term in parts if term.spread is not None]:
            deviations = np.sum(spreads, axis=0)
            grid["stderr"] = np.linalg.norm(deviations - shares @ deviations, axis=1)
        tables[name] = grid
    return Effects(tables)


def _pair_strengths(surrogate: AdditiveSurrogate, importance: pd.Series) -> pd.Series | None:
    pairs = {
        term.features: strength
        for term, strength in zip(surrogate.components, importance, strict=True)
        if len(term.axes) == 2
    }
    return _ranked(pd.Series(pairs).rename_axis(["first", "second"])) if pairs else None


def _ranked(strengths: pd.Series) -> pd.Series:
    return strengths.rename("strength").sort_values(ascending=False, kind="stable")
