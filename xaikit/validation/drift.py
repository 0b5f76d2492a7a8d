"""Measuring how the test rows and the current rows differ from the training rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Name
from xaikit.data.features import Feature
from xaikit.data.grids import GRID_SIZE, Distribution, Segments
from xaikit.data.groups import Group
from xaikit.data.sample import Sample
from xaikit.errors import NotApplicable
from xaikit.measures.experience import FEWEST_ROWS
from xaikit.measures.stability import band_totals, effective_rows, stability
from xaikit.measures.weighted import Estimate, Tally
from xaikit.problem.problem import Problem
from xaikit.validation.contributions import FEWEST_WALKS, mix_effects, takes_exact_values, walk_cost

PREDICTION = "(prediction)"
_ROWS_BANDED = 20_000  # the training rows from which the ends of the bands are chosen
_MOST_ROWS, _FEWEST_ROWS = 2000, 30  # the rows of each table that get Shapley values
_MODEL_ROWS = 40_000  # the predictions for each table's Shapley values, if these are not exact
_SHARE_OF_ALLOWANCE = 0.25


def measure_drift(problem: Problem) -> dict[str, pd.DataFrame]:
    """Return the tables of the drift check; none if there are no test rows and no current rows.

    Parameters
    ----------
    problem : Problem
        Its ``test`` and ``current`` rows are each compared with its ``data``.

    Returns
    -------
    dict
        ``test`` and ``current`` have a line for each feature and one for the prediction: see
        `Comparison.drift`. ``means`` has each table's size and mean prediction, ``bands`` has each
        table's share of the exposure by feature and band, and ``notes`` says what was left out.
    """
    given = dict(zip(("train", "test"), problem.splits.values(), strict=False))
    given |= {} if problem.current is None else {"current": problem.current}
    given = {what: rows.without_zero_weights() for what, rows in given.items()}
    if len(given) == 1:
        return {}
    tables = {what: rows for what, rows in given.items() if len(rows) >= FEWEST_ROWS}
    notes = [
        f"The {what} rows are not compared, because there are fewer than {FEWEST_ROWS} of them."
        for what in given
        if what not in tables
    ]
    if "train" not in tables or len(tables) == 1:
        return {"notes": pd.DataFrame({"note": notes})}

    profile = _Profile.of(problem, tables["train"])
    totals = {what: problem.total(partial(_totals, profile), rows) for what, rows in tables.items()}
    means = pd.DataFrame([_means(own) for own in totals.values()], pd.Index(tables, name="table"))
    effects, remarks = _effects(problem, tables, means["mean"])
    if "offset" in problem.roles:
        remarks.append("Predictions are at zero offset, and the offset is not used as a weight.")
    found = {what: _compared(profile, totals["train"], totals[what]) for what in effects}
    return {
        **{what: table.assign(**effects[what]) for what, table in found.items()},
        "means": means,
        "bands": _bands(profile, totals),
        "notes": pd.DataFrame({"note": notes + remarks}),
    }


@dataclass(frozen=True)
class _Seen:
    """The values that one column takes in the training rows."""

    feature: Feature
    low: float
    high: float
    levels: Bools  # whether missing occurs, and then whether each level does

    @classmethod
    def of(cls, feature: Feature, column: pd.Series) -> "tuple[_Seen, Bools]":
        """Return the values, and which rows would be new if they were left out of training."""
        values = feature.encode(column)
        codes, low, high = _codes(feature, values), np.fmin.reduce(values), np.fmax.reduce(values)
        counts = np.bincount(codes, minlength=feature.width + 1)
        is_lone = (counts == 1)[codes]
        for end in (low, high) if feature.levels is None else ():
            if np.count_nonzero(at_end := values == end) == 1:
                is_lone |= at_end
        return cls(feature, low, high, counts > 0), is_lone

    def new_in(self, values: Floats) -> Bools:
        """Return which encoded values are outside the range, and which are unseen levels."""
        is_outside = ((values < self.low) | (values > self.high)) & (self.feature.levels is None)
        return np.array([is_outside, ~self.levels[_codes(self.feature, values)]])


def _codes(feature: Feature, values: Floats) -> Any:
    """Return 0 for a missing value, and otherwise 1 for a number, or 1 + a level's position."""
    is_missing = np.isnan(values)
    return np.where(is_missing, 0, 1 if feature.levels is None else values + 1).astype(np.intp)


@dataclass(frozen=True)
class _Profile:
    """What the training rows look like, by feature.

    Attributes
    ----------
    bands : list of Segments
        Each feature's bands, and lastly those of the prediction.
    seen : list of lists
        The values of each feature's columns. Only a group has more than one.
    lone : list of float
        The share of the weight in rows with a value that would be new without that row. A new
        sample of the same population has about this share of new values.
    """

    bands: list[Segments]
    seen: list[list[_Seen]]
    lone: list[float]

    @classmethod
    def of(cls, problem: Problem, train: Sample) -> "_Profile":
        schema, seen, lone = problem.schema, [], []
        for name, feature in schema.items():
            columns = _columns(feature, train.X[name])
            found = [_Seen.of(schema.ungrouped[member], own) for member, own in columns.items()]
            seen.append([values for values, _ in found])
            is_lone = np.logical_or.reduce([flags for _, flags in found])
            lone.append(train.weights[is_lone].sum() / train.weights.sum())
        some = train.subsample(_ROWS_BANDED, problem.rng("drift"))
        predicted = _tied(problem.engine.on_response().predict(some))
        predictions = Sample(pd.DataFrame({PREDICTION: predicted}), some.weights)
        bands = [_bands_of(feature, some) for feature in schema.values()]
        bands.append(_bands_of(Feature.of(predictions.X[PREDICTION]), predictions))
        return cls(bands, seen, lone)

    @property
    def names(self) -> list[Name]:
        return [bands.feature.name for bands in self.bands]


def _columns(feature: Feature, column: pd.Series) -> dict[Name, pd.Series]:
    return feature.expand(column) if isinstance(feature, Group) else {feature.name: column}


def _tied(predictions: Floats) -> Floats:
    """Round predictions, so that rounding errors do not spread equal ones over two bands."""
    return predictions.astype(np.float32).astype(np.float64)


def _bands_of(feature: Feature, rows: Sample) -> Segments:
    grid = Distribution(feature, rows).grid(GRID_SIZE)
    bands, known = Segments.of(feature, grid), grid["value"].dropna()
    if len(known) > 1 and not len(bands.points):  # nearly every row has the highest value
        return replace(bands, points=feature.encode(known.iloc[-2:-1]))
    return bands


def _totals(profile: _Profile, problem: Problem, rows: Sample) -> dict[Any, Any]:
    """Return the sums over some rows that the tables need. They add up over partitions."""
    weights, predicted = rows.weights, problem.engine.on_response().predict(rows)
    last = profile.bands[-1]
    found: dict[Any, Any] = {
        "mean": Tally.of(Estimate(predicted, weights)),
        "size": weights @ np.abs(predicted),
        len(profile.seen): band_totals(last.place_encoded(_tied(predicted)), weights, len(last)),
    }
    new = np.empty((len(profile.seen), 2))
    for at, (bands, seen) in enumerate(zip(profile.bands, profile.seen, strict=False)):
        column = rows.X[bands.feature.name]
        if isinstance(bands.feature, Group):  # a partition may have combinations of its own
            bands = replace(bands, feature=bands.feature.covering(column))
        values = bands.feature.encode(column)
        found[at] = band_totals(bands.place_encoded(values), weights, len(bands))
        members = [values]
        if isinstance(bands.feature, Group):
            columns = bands.feature.expand(column)
            members = [own.feature.encode(columns[own.feature.name]) for own in seen]
        is_outside, is_unseen = np.logical_or.reduce(list(map(_Seen.new_in, seen, members)))
        new[at] = weights[is_outside & ~is_unseen].sum(), weights[is_unseen].sum()
    return found | {"new": new}


def _means(totals: dict[Any, Any]) -> dict[str, float]:
    tally = totals["mean"]
    return {
        "rows": tally.count,
        "effective_rows": effective_rows(totals[0]),
        "mean": tally.mean,
        "stderr": tally.stderr,
        "mean_absolute": totals["size"] / tally.weight,
    }


def _compared(profile: _Profile, train: dict[Any, Any], other: dict[Any, Any]) -> pd.DataFrame:
    index = pd.Index(profile.names, name="feature", tupleize_cols=False)
    table = pd.DataFrame([stability(train[at], other[at]) for at in range(len(index))], index)
    outside, unseen = np.vstack([other["new"] / other["mean"].weight, [np.nan] * 2]).T
    return table.assign(outside_range=outside, unseen=unseen, new_floor=[*profile.lone, np.nan])


def _effects(
    problem: Problem, tables: dict[str, Sample], means: pd.Series
) -> tuple[dict[str, dict[str, Floats]], list[str]]:
    """Return each table's effects, the last of which is their total, and any notes on them."""
    samples = list(tables.values())
    most, budget, notes = _MOST_ROWS, _MODEL_ROWS, []
    if not takes_exact_values(problem, samples, most):
        budget = max(budget, _FEWEST_ROWS * FEWEST_WALKS * walk_cost(problem))
        if problem.allowance is not None and problem.engine.black_box is not None:
            budget = min(budget, int(_SHARE_OF_ALLOWANCE * problem.allowance))
        most = min(most, budget // (FEWEST_WALKS * walk_cost(problem)))
    changes = {what: means[what] - means["train"] for what in list(tables)[1:]}
    try:
        if most < _FEWEST_ROWS:
            raise NotApplicable("max_model_rows allows too few predictions")
        found = mix_effects(problem, samples, most, budget)
        split = [own.adding_up(change) for own, change in zip(found, changes.values(), strict=True)]
        if any(len(rows) > most or rows.whole is not None for rows in samples):
            notes.append(f"The effects are estimated from at most {most:,} rows of each table.")
    except NotApplicable as reason:
        split = [(np.full(len(problem.features), np.nan),) * 2] * len(changes)
        notes.append(f"The change in the mean prediction is not split by feature: {reason}.")
    return {
        what: {"effect": np.append(values, change), "effect_stderr": np.append(stderr, 0)}
        for (what, change), (values, stderr) in zip(changes.items(), split, strict=True)
    }, notes


def _bands(profile: _Profile, totals: dict[str, dict[Any, Any]]) -> pd.DataFrame:
    keys = [(bands.feature.name, label) for bands in profile.bands for label in bands.labels]
    shares = {
        what: np.concatenate([own[at][0] for at in range(len(profile.bands))]) / own["mean"].weight
        for what, own in totals.items()
    }
    table = pd.DataFrame(keys, columns=["feature", "band"]).assign(**shares)
    return table[table[list(shares)].any(axis=1)].reset_index(drop=True)
