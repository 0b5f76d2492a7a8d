"""Splitting a change in the mean prediction into the mix of rows and the model."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from xaikit.data.features import Feature, Schema
from xaikit.data.ranks import weighted_quantiles
from xaikit.data.sample import Sample
from xaikit.engine.links import mean_slope
from xaikit.errors import InputError, listing, require_count
from xaikit.measures.weighted import Estimate, Tally
from xaikit.problem.problem import Problem
from xaikit.results.shift import BASE_RATE, Shift
from xaikit.validation.contributions import (
    Contributions,
    engine_on,
    invertible_link,
    mean_contributions,
    mix_effects,
    orders_for,
    walked,
)

_MODEL_ROWS = 200_000  # small portfolios get more walks, up to this many predictions


def shift(old: Problem, new: Problem, *, rows: int = 5000) -> Shift:
    """Split the change in the mean prediction into mix and model, and each of those by feature.

    With m(a, b) the weighted mean prediction of model a on portfolio b, the *mix* is
    ½[m(old, new) − m(old, old) + m(new, new) − m(new, old)], and the rest of the change is due to
    the *model*. Both use every row. Predictions are on the response scale, at zero offset.

    A feature's part of the mix is the change in its mean Shapley value. Its part of the model
    comes from the Shapley values of the difference between the models, measured from a typical
    row, as a rating table's factors are measured from its base levels.

    Parameters
    ----------
    old, new : Problem
        The two models, with the same features. A problem's portfolio is its ``current`` rows if it
        has any, and otherwise its ``data``. Neither needs a target.
    rows : int
        How many rows of each portfolio get Shapley values. For a larger portfolio, the split by
        feature is estimated. It adds up exactly in any case.

    Returns
    -------
    Shift
        Its ``total`` is its ``mix`` plus its ``model``, and ``features`` splits all three.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> before = pd.DataFrame({"age": [20.0, 40.0, 60.0], "power": [1.0, 1.0, 4.0]})
    >>> old = xk.Problem(lambda X: X["age"] + 10 * X["power"], before)
    >>> new = xk.Problem(lambda X: X["age"] + 10 * X["power"] + 5, before.assign(age=[21, 41, 61]))
    >>> change = xk.shift(old, new)
    >>> change.total, change.mix, change.model
    (6.0, 1.0, 5.0)
    """
    _require_comparable(old, new)
    require_count("rows", rows, least=2)
    problems = {"old": old, "new": new}
    own = {what: (p.current or p.data).without_zero_weights() for what, p in problems.items()}
    # Each portfolio as each model reads it: `read[model][portfolio]`.
    read = {
        model: {what: _as_read_by(reader, problems[what], own[what]) for what in problems}
        for model, reader in problems.items()
    }
    means = pd.DataFrame(
        {
            what: [
                _mean(model, problems[what], read[name][what]) for name, model in problems.items()
            ]
            for what in problems
        },
        pd.Index(problems, name="model"),
    ).rename_axis(columns="portfolio")
    typical = _typical_row(old, own["old"])
    values = pd.Series({n: typical.X[n].iloc[0] for n in old.features}, dtype=object, name="value")
    index = pd.Index([*old.features, BASE_RATE], name="feature", tupleize_cols=False)
    result = Shift(means, pd.DataFrame(), pd.DataFrame(), values.set_axis(index[:-1]))

    by_model = []
    for name, model in problems.items():
        (found,) = mix_effects(model, list(read[name].values()), rows, _MODEL_ROWS)
        by_model.append(_in_order(found, model, old))
    mix, mix_stderr = _mean_of(*by_model).adding_up(result.mix)
    by_feature, base = _model_effects(old, new, read, typical, rows)
    model_part, model_stderr = by_feature.adding_up(result.model - base)
    features = pd.DataFrame({"mix": [*mix, 0.0], "model": [*model_part, base]}, index)
    return replace(
        result,
        features=features.assign(total=features["mix"] + features["model"]),
        stderr=pd.DataFrame({"mix": [*mix_stderr, 0.0], "model": [*model_stderr, 0.0]}, index),
        notes=_notes(problems, own, rows),
    )


def _require_comparable(old: Problem, new: Problem) -> None:
    for what, problem in (("old", old), ("new", new)):
        if not isinstance(problem, Problem):
            raise InputError(
                f"The {what} problem is a {type(problem).__name__}; pass xk.Problem(model, data), "
                "or one output or fold of a family, such as outputs['name']."
            )
        if problem.data.stored is not None:
            raise InputError(
                f"The {what} model is known only by its predictions, so it cannot predict the "
                "other portfolio; pass a model that can be called."
            )
    columns = [list(problem.schema.ungrouped) for problem in (old, new)]
    if unshared := [name for own in columns for name in own if any(name not in c for c in columns)]:
        raise InputError(
            f"Only one of the problems has {listing(unshared)}, but each model must predict both "
            "portfolios; list the inputs of both models in the features of both problems."
        )
    for aspect in ("groups", "output"):
        if getattr(old, aspect) != getattr(new, aspect):
            raise InputError(f"The problems differ in their {aspect}; give both the same.")


def _as_read_by(model: Problem, owner: Problem, rows: Sample) -> Sample:
    """Return one problem's rows in the dtypes of another's model."""
    if model.schema is owner.schema:
        return rows
    X = model.schema.conform(owner.schema.expand(rows.X), "the other portfolio")
    return Sample(X, rows.weights, whole=rows.whole)


def _mean(model: Problem, owner: Problem, rows: Sample) -> float:
    """Return a model's mean prediction for a problem's portfolio, over all its partitions."""
    if rows.whole is None:
        return _tally(model, model, rows).mean
    return owner.total(partial(_tally, model.original), rows).mean


def _tally(model: Problem, owner: Problem, rows: Sample) -> Tally:
    predicted = model.engine.on_response().predict(_as_read_by(model, owner, rows))
    return Tally.of(Estimate(predicted, rows.weights))


def _typical_row(problem: Problem, rows: Sample) -> Sample:
    """Return a row of each number's weighted median, and each category's most common level."""

    def typical(feature: Feature) -> float:
        values = feature.coarsened(feature.encode(rows.X[feature.name]))
        is_known = ~np.isnan(values)
        if not is_known.any():
            return float(values[0])
        known, weights = values[is_known], rows.weights[is_known]
        if feature.levels is None:
            return float(weighted_quantiles(known, 0.5, weights))
        return float(np.bincount(known.astype(np.intp), weights).argmax())

    schema: Schema = problem.schema
    return Sample(schema.decode(np.array([[typical(f)] for f in schema.values()])), np.ones(1))


def _positions(problem: Problem, like: Problem) -> list[int]:
    """Return where each of `like`'s features is among those of `problem`."""
    return [problem.features.index(name) for name in like.features]


def _in_order(found: Contributions, problem: Problem, like: Problem) -> Contributions:
    order = _positions(problem, like)
    return Contributions(found.by_walk[:, order], found.variance[order])


def _mean_of(one: Contributions, other: Contributions) -> Contributions:
    """Average two estimates that rest on the same rows, so that their errors do not shrink."""
    variance = ((np.sqrt(one.variance) + np.sqrt(other.variance)) / 2) ** 2
    return Contributions((one.by_walk + other.by_walk) / 2, variance)


def _model_effects(
    old: Problem, new: Problem, read: dict[str, dict[str, Sample]], typical: Sample, most: int
) -> tuple[Contributions, float]:
    """Return each feature's part of the change of model, and the base rate's part."""
    link = invertible_link(old, new)
    before, after = engine_on(link, old), engine_on(link, new)
    orders = orders_for(old, min(most, max(map(len, read["old"].values()))), _MODEL_ROWS)
    donors = typical.take(np.zeros(len(orders), np.intp))
    new_donors, new_orders = _as_read_by(new, old, donors), orders[:, _positions(old, new)]

    def credit(rows: Sample) -> np.ndarray:
        theirs = walked(after, new_donors, new_orders, _as_read_by(new, old, rows))
        return np.asarray(theirs[:, :, _positions(new, old)] - walked(before, donors, orders, rows))

    level = after.predict(new_donors)[0] - before.predict(donors)[0]
    found, base = [], 0.0
    for what, rows in read["old"].items():
        slopes = mean_slope(link.inverse, before.predict(rows), after.predict(read["new"][what]))
        found.append(mean_contributions(old, rows, slopes, credit, most) * 0.5)
        base += level * np.average(slopes, weights=rows.weights) / 2
    return found[0] + found[1], float(base)


def _notes(problems: dict[str, Problem], own: dict[str, Sample], most: int) -> tuple[str, ...]:
    notes = []
    for what, problem in problems.items():
        rows, weight = own[what], problem.roles.get("weight")
        count = len(rows) if rows.whole is None else rows.whole.rows
        kind = "rows" if problem.current is None else "current rows"
        weighted = f", weighted by {weight}" if weight and np.ptp(rows.weights) > 0 else ""
        notes.append(f"{what.capitalize()}: {problem.name} on {count:,} {kind}{weighted}.")
    if any("offset" in problem.roles for problem in problems.values()):
        notes.append("Predictions are at zero offset, and the offset is not used as a weight.")
    if any(len(rows) > most or rows.whole is not None for rows in own.values()):
        notes.append(f"The split by feature is estimated from at most {most:,} rows of each.")
    return tuple(notes)
