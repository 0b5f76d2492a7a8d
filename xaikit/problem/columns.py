"""Which columns are the model's features, and whether they are in the right order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.features import Schema
from xaikit.data.frames import require_columns, require_few_features
from xaikit.data.groups import OneHotGroup
from xaikit.data.identifiers import identifier_like
from xaikit.data.roles import Roles
from xaikit.data.sample import Sample
from xaikit.engine.adapting import adapt_model, model_inputs
from xaikit.engine.calling import largest_gap, own_predictions
from xaikit.engine.engine import Engine
from xaikit.engine.trees.route import TreeRoute
from xaikit.errors import InputError, NotApplicable, listing
from xaikit.measures.weighted import Estimate
from xaikit.threads import blocks

_ROWS_PER_CALL = 20_000


@dataclass(frozen=True)
class Columns:
    """Which columns of the data one model uses.

    Attributes
    ----------
    features, inputs : list of names
        The columns to explain, and the columns that the model takes, each in order.
    is_assumed : bool
        Whether the features were guessed, because neither the model nor the user named them.
    identifiers : sequence of names
        The columns that were left out because they look like identifiers.
    fillers : sequence of (int, pandas.Series)
        The identifiers that the model requires but does not use: see `InputForm`.
    """

    features: list[Name]
    inputs: list[Name]
    is_assumed: bool
    identifiers: Sequence[Name] = ()
    fillers: Sequence[tuple[int, pd.Series]] = ()

    @property
    def notes(self) -> list[str]:
        """The notes that tell the user which columns were left out."""
        if not self.identifiers:
            return []
        return [
            f"Columns that look like identifiers are left out: {listing(self.identifiers)}. "
            "To explain one, list it in features."
        ]


def as_names(features: Any) -> list[Name]:
    """Return one name or several as a list."""
    return [features] if isinstance(features, str) else list(features)


def choose_columns(
    model: Any, held: pd.DataFrame, test: Any, asked: Any, roles: Roles, unread: Sequence[Name] = ()
) -> Columns:
    """Return the `Columns` that a model takes, and those to explain.

    `held` is the data in its original dtypes, and `asked` is the user's ``features`` argument.
    `unread` are the protected columns that the model does not take.
    """
    listed = [] if asked is None else as_names(asked)
    own = model_inputs(model, list(held.columns), listed)
    taken = {role.name for role in roles}.union(unread)
    usual = [name for name in held if name not in taken] if own is None else own
    features = usual if asked is None else listed
    columns = Columns(features, features if own is None else own, own is None and asked is None)
    if asked is None and set(features) <= set(held):
        is_named = isinstance(test, pd.DataFrame) and set(features) <= set(test)
        columns = _without_identifiers(model, [held, *[test] * is_named], columns, roles)
    _check(columns, held, roles)
    return columns


def _check(columns: Columns, frame: pd.DataFrame, roles: Roles) -> None:
    features, inputs = columns.features, columns.inputs
    if not features:
        but = f", except {listing(columns.identifiers)}" if columns.identifiers else ""
        raise InputError(
            f"There are no features; give data at least one column with no other role{but}."
        )
    require_few_features(len(features))
    if len(set(features)) < len(features):
        repeated = {name for name in features if features.count(name) > 1}
        raise InputError(f"features names {listing(repeated)} more than once; name each once.")
    require_columns(frame, [*inputs, *features], "feature", "data")
    if left_out := [name for name in inputs if name not in features]:
        raise InputError(
            f"The model also takes {listing(left_out)}; add it to features=, or leave features= "
            "out to use all of the model's inputs."
        )
    if roles.offset.name is not None and roles.offset.name in features:
        raise InputError(
            f"{roles.offset.name!r} is both a feature and the offset, which is never attributed; "
            "remove it from the features, or leave offset= out."
        )


def _without_identifiers(
    model: Any, tables: list[pd.DataFrame], columns: Columns, roles: Roles
) -> Columns:
    """Leave out the identifier-like columns, except any on which the predictions depend."""
    held = tables[0]
    identifiers, fillers = identifier_like(held, columns.features), []
    if identifiers and not roles.predictions.given:
        try:
            identifiers = _unused(model, tables, columns.features, identifiers, roles.offset.name)
        except InputError:
            # The model failed with these columns, so drop them, unless it names them as inputs.
            identifiers = identifiers if columns.is_assumed else []
        else:
            fillers = [(columns.features.index(n), _first_value(held[n])) for n in identifiers]
    kept = [name for name in columns.features if name not in identifiers]
    return replace(columns, features=kept, inputs=kept, identifiers=identifiers, fillers=fillers)


def _unused(
    model: Any, tables: list[pd.DataFrame], inputs: list[Name], suspects: list[Name], offset: Name
) -> list[Name]:
    """Return the suspected identifiers that can be made constant without changing a prediction."""
    adapted = adapt_model(model, tables[0][inputs])
    if (read := adapted.trees or adapted.terms) is not None:
        with suppress(NotApplicable):
            sources = read().sources
            used = set(sources.values() if isinstance(sources, Mapping) else sources)
            return [name for name in suspects if inputs.index(name) not in used]
    constants = {name: _first_value(tables[0][name]) for name in suspects}

    def changes(rows: pd.DataFrame, own: Floats, names: list[Name]) -> bool:
        changed = rows.copy()
        for name in names:
            changed[name] = constants[name].repeat(len(rows)).set_axis(rows.index)
        return bool(largest_gap(own_predictions(model, adapted, changed), own))

    for table, batch in ((t, batch) for t in tables for batch in blocks(len(t), _ROWS_PER_CALL)):
        needs_offset = adapted.includes_offset and offset in table
        rows = table.iloc[batch][[*inputs, offset] if needs_offset else inputs]
        if suspects and changes(rows, own := own_predictions(model, adapted, rows), suspects):
            suspects = [name for name in suspects if not changes(rows, own, [name])]
    return suspects


def _first_value(column: pd.Series) -> pd.Series:
    return column.iloc[[int(np.argmax(column.notna()))]].copy()


_FEWEST_ROWS, _MOST_ROWS, _MOST_SWAPS, _MOST_PREDICTIONS = 50, 2000, 100, 20_000
_POOR_FIT, _GOOD_FIT = 0.5, 0.9  # shares of an input's split thresholds within a column's range
# A swap must lower the squared error by this share of it, and by this many standard errors.
_LEAST_GAIN, _LEAST_ERRORS = 0.1, 5
_ADVICE = "list the columns with features, in the order of training"


def check_column_order(subject: str, engine: Engine, data: Sample, is_scored: bool) -> str:
    """Return a note stating the assumed column order, or raise `InputError` if it seems wrong."""
    schema = engine.players.schema
    rows = data.without_zero_weights().subsample(_MOST_ROWS, np.random.default_rng(0))
    if len(rows) >= _FEWEST_ROWS and isinstance(engine.predictor, TreeRoute):
        _check_thresholds(engine.predictor, schema, rows.X)
    if len(rows) >= _FEWEST_ROWS and is_scored:
        _check_swaps(engine, schema, rows)
    return (
        f"The {subject} does not name its inputs, so they are taken in the order of the data: "
        f"{listing(schema.ungrouped, most=30)}."
    )


def _check_thresholds(route: TreeRoute, schema: Schema, X: pd.DataFrame) -> None:
    """Raise if the trees split an input outside its column's range, and another order fits."""
    from scipy.optimize import linear_sum_assignment

    values, forest = schema.ungrouped.encode(schema.expand(X)), route.forest
    names = list(schema.ungrouped)
    if not np.array_equal(route.columns(X).T, values, equal_nan=True):
        return  # the trees test transformed columns
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    splits = np.flatnonzero((forest.nodes.right >= 0) & (np.abs(forest.threshold) < 1e30))
    tested = forest.binning.columns[forest.nodes.column[splits]]
    fits = np.ones((len(names), len(names)))
    for position in np.flatnonzero(low < high):
        if len(thresholds := np.unique(forest.threshold[splits[tested == position]])):
            inside = np.searchsorted(thresholds, high) - np.searchsorted(thresholds, low)
            fits[position] = inside / len(thresholds)
    # Of equally good orders, take the one that moves the fewest columns.
    inputs, columns = linear_sum_assignment(fits + 1e-3 * np.eye(len(names)), maximize=True)
    is_moved, worst = inputs != columns, int(np.diag(fits).argmin())
    is_fixed = is_moved[worst] and fits[inputs, columns][is_moved].min() >= _GOOD_FIT
    if fits[worst, worst] < _POOR_FIT and is_fixed:
        raise InputError(
            f"The columns seem to be in the wrong order: the model splits input {worst + 1} at "
            f"values that suit {names[columns[worst]]!r}, not {names[worst]!r}; {_ADVICE}."
        )


def _check_swaps(engine: Engine, schema: Schema, rows: Sample) -> None:
    """Raise if swapping two numeric columns makes the predictions fit the target far better.

    Predictions are rescaled first, so that a model that is merely miscalibrated is not refused.
    """
    assert rows.target is not None
    plain = schema.ungrouped
    values, names = plain.encode(schema.expand(rows.X)), list(plain)
    one_hot = {n for f in schema.values() if isinstance(f, OneHotGroup) for n in f.members}
    numeric = [
        at for at, n in enumerate(names) if plain[n].dtype.kind in "iuf" and n not in one_hot
    ]
    columns = np.nan_to_num(values[numeric].T, posinf=0, neginf=0)
    own = _errors_after_fit(engine.response(rows)[:, None], rows).mean
    correction = len(rows) / max(len(rows) - len(numeric) - 1, 1)
    if not own > (1 + _LEAST_GAIN) * correction * _errors_after_fit(columns, rows).mean:
        return  # it does about as well as a linear regression, which is unaffected by the order
    # Start with the columns that say most about the target.
    alone = [_errors_after_fit(column[:, None], rows).mean for column in columns.T]
    pairs = list(islice(combinations(np.take(numeric, np.argsort(alone)), 2), _MOST_SWAPS))
    if not pairs:
        return
    rows = rows.subsample(_MOST_PREDICTIONS // len(pairs), np.random.default_rng(0))
    values = plain.encode(schema.expand(rows.X))
    before = _errors_after_fit(engine.response(rows)[:, None], rows)
    offsets = None if rows.offset is None else np.tile(rows.offset, len(pairs))
    try:
        X = plain.decode(np.hstack([_swapped(values, *pair) for pair in pairs]))
        X = schema.conform(X, "rows") if schema.groups else X
        swapped = engine.response(Sample(X, np.ones(len(X)), offset=offsets))
    except InputError:  # the model rejects swapped values, which suggests that the order is right
        return
    gains = [before - _errors_after_fit(p[:, None], rows) for p in swapped.reshape(-1, len(rows))]
    gain, pair = max(zip(gains, pairs, strict=True), key=lambda found: found[0].mean)
    if gain.mean > max(_LEAST_GAIN * before.mean, _LEAST_ERRORS * gain.stderr):
        raise InputError(
            f"The columns seem to be in the wrong order: exchanging {names[min(pair)]!r} "
            f"and {names[max(pair)]!r} lowers the model's squared error by "
            f"{gain.mean / before.mean:.0%}; {_ADVICE}."
        )


def _errors_after_fit(columns: Floats, rows: Sample) -> Estimate:
    """Return the squared errors of a linear regression of the target on some columns."""
    assert rows.target is not None
    with np.errstate(all="ignore"):
        scaled = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    scaled = np.nan_to_num(scaled, posinf=0, neginf=0)
    design, root = np.column_stack([np.ones(len(rows)), scaled]), np.sqrt(rows.weights)
    slopes = np.linalg.lstsq(design * root[:, None], rows.target * root, rcond=None)[0]
    return Estimate((rows.target - design @ slopes) ** 2, rows.weights)


def _swapped(values: Floats, one: int, other: int) -> Floats:
    swapped = values.copy()
    swapped[[one, other]] = values[[other, one]]
    return swapped
