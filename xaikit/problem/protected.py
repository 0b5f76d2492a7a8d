"""Protected columns, such as sex: how they are declared, and the groups that they form."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints, Name
from xaikit.data.features import Feature, label_codes, refuse_respelled
from xaikit.data.frames import require_columns
from xaikit.data.grids import Segments
from xaikit.data.ranks import largest, weighted_quantiles
from xaikit.data.roles import Roles
from xaikit.data.text import value_text
from xaikit.engine.adapting import adapt_model, model_inputs
from xaikit.engine.calling import own_predictions
from xaikit.errors import InputError, listing

_MOST_LEVELS, _MOST_CODES, _BANDS, _ROWS_TRIED = 20, 10, 5, 20
Cuts = Mapping[Name, Sequence[float]]  # each protected column's cut points; empty for the default


@dataclass(frozen=True, eq=False)
class Protected:
    """A protected column, such as sex or age, and the groups into which it divides rows.

    ``problem.protected[name]`` returns one, and ``sample.protected`` has each row's group.

    Attributes
    ----------
    feature : Feature
        The column. If it has levels, each of them is a group.
    bands : Segments or None
        The ranges that are the groups of a numeric column.
    """

    feature: Feature
    bands: Segments | None = None

    @property
    def labels(self) -> list[str]:
        """The name of each group. The last is that of the missing values."""
        if self.bands is not None:
            return [*self.bands.labels[:-1], "(missing)"]
        assert self.feature.levels is not None
        texts = [value_text(level) if level != "" else "(blank)" for level in self.feature.levels]
        if len({*texts, "(other)", "(missing)"}) < len(texts) + 2:
            texts = [repr(level) for level in self.feature.levels]
        return [*texts, "(other)", "(missing)"]

    def place(self, column: pd.Series) -> Ints:
        """Return the position in `labels` of each value's group."""
        if self.bands is not None:
            return self.bands.place(column)
        assert self.feature.levels is not None
        codes = label_codes(column, self.feature.levels)
        return np.where(codes < 0, len(self.feature.levels) + column.isna().to_numpy(), codes)


def declared(protected: Any, roles: Roles) -> Cuts:
    """Return the user's ``protected`` argument as the cut points of each column."""
    if protected is None:
        return {}
    given = protected
    if not isinstance(protected, Mapping):
        names = list(protected) if isinstance(protected, list | tuple | pd.Index) else [protected]
        if not all(isinstance(name, Hashable) for name in names) or len(set(names)) < len(names):
            raise InputError(
                "Give protected as the names of different columns, such as protected=['sex', "
                "'age'], and not as values."
            )
        given = dict.fromkeys(names)
    for role in roles:
        if role.name is not None and role.name in given:
            raise InputError(
                f"{role.name!r} is both protected and the {role.title}; give it one of these roles."
            )
    return {name: _checked_cuts(name, cuts) for name, cuts in given.items()}


def _checked_cuts(name: Name, given: Any) -> list[float]:
    cuts = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    are_numbers = all(isinstance(cut, Real) and not isinstance(cut, bool) for cut in cuts)
    if not are_numbers or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
        raise InputError(
            f"The cut points of the protected column {name!r} are {given!r}; give rising numbers, "
            "such as [24, 64], or an empty list for the default groups."
        )
    return cuts


def unread(model: Any, held: pd.DataFrame, features: Any, roles: Roles, cuts: Cuts) -> list[Name]:
    """Return the protected columns that are no features, because the model does not read them.

    `features` is the user's list, or None. Without one, a model that does not name its inputs is
    taken to read a protected column only if it cannot predict without it.
    """
    if not cuts:
        return []
    require_columns(held, cuts, "protected", "data")
    own = model_inputs(model, list(held.columns), features or ())
    if own is not None or features is not None:
        names = [name for name in cuts if name not in (features if own is None else own)]
        if listed := [name for name in names if name in (features or ())]:
            raise InputError(
                f"The model does not read the protected column {listing(listed)}, which would "
                "show as having no effect; remove it from features."
            )
        return names
    taken = {role.name for role in roles}
    usual, rows = [name for name in held if name not in taken], held.head(_ROWS_TRIED)

    def predicts_without(names: Iterable[Name]) -> bool:
        inputs = [name for name in usual if name not in names]
        try:
            with warnings.catch_warnings(action="ignore"):
                adapted = adapt_model(model, rows[inputs])
                has_offset = adapted.includes_offset and roles.offset.is_in(rows)
                offset = [roles.offset.name] if has_offset else []
                own_predictions(model, adapted, rows[[*inputs, *offset]])
        except InputError:
            return False
        return True

    if roles.predictions.given or predicts_without(cuts) or not predicts_without([]):
        return list(cuts)
    return [name for name in cuts if predicts_without([name])]


def describe(cuts: Cuts, tables: Mapping[str, pd.DataFrame], roles: Roles) -> dict[Name, Protected]:
    """Choose the groups of each protected column, from the rows that are scored."""
    if not cuts:
        return {}
    read = {what: tables[what] for what in ("data", "test") if what in tables}
    for what, frame in read.items():
        require_columns(frame, cuts, "protected", what)
    what, frame = read.popitem()
    weights = roles.weight.weights(frame, what) if roles.weight.given else np.ones(len(frame))
    found = {n: _grouped(frame[n][weights > 0], weights[weights > 0], cuts[n]) for n in cuts}
    for name, column in found.items():
        if read and column.bands is None:  # both tables must spell the levels alike
            known = Feature.of(read["data"][name], categorical=True).levels
            assert known is not None
            assert column.feature.levels is not None
            refuse_respelled(name, column.feature.levels.difference(known, False), known, "data")
    return found


def _grouped(column: pd.Series, weights: Floats, cuts: Sequence[float]) -> Protected:
    feature = Feature.of(column)
    if cuts and (feature.levels is not None or feature.dtype.kind not in "iuf"):
        raise InputError(
            f"The protected column {column.name!r} does not hold numbers, so it cannot be cut into "
            "bands; give it an empty list of cut points."
        )
    if feature.levels is None and (cuts or column.nunique() > _MOST_CODES):
        values = feature.encode(column)
        known = np.isfinite(values)
        points = np.array(cuts, np.float64)
        if not cuts:
            shares = np.arange(1, _BANDS) / _BANDS
            points = np.unique(weighted_quantiles(values[known], shares, weights[known]))
        is_whole = feature.dtype.kind in "iuf" and not (np.append(values[known], points) % 1).any()
        return Protected(feature, Segments(feature, points, is_whole))
    levels = Feature.of(column, categorical=True).levels
    assert levels is not None
    exposure = np.bincount(label_codes(column, levels) + 1, weights, len(levels) + 1)[1:]
    kept = np.sort(largest(exposure, _MOST_LEVELS))
    return Protected(Feature(column.name, feature.dtype, levels[kept[exposure[kept] > 0]]))


def places(columns: Mapping[Name, Protected], frame: pd.DataFrame) -> Ints | None:
    """Return each row's group in each protected column, or None if the table lacks any."""
    if not columns or not set(columns) <= set(frame):
        return None
    return np.column_stack([own.place(frame[n]).astype(np.intp) for n, own in columns.items()])


def role_of(cuts: Cuts) -> dict[str, str]:
    """Return the entry of ``Problem.roles`` that names the protected columns, if there are any."""
    return {"protected": ", ".join(map(str, cuts))} if cuts else {}


def notes_on(cuts: Cuts, features: Sequence[Name]) -> list[str]:
    """Return a note for each protected column that is written out with the explained rows."""
    return [
        f"The model reads the protected column {name}, so the explained rows show it."
        for name in cuts
        if name in features
    ]
