"""An intercept plus a table of coefficients for each main effect and pair."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Ints, Name
from xaikit.compiled import kernel
from xaikit.data.frames import as_frame, is_time, require_columns
from xaikit.errors import InputError, listing
from xaikit.surrogate import shortcuts
from xaikit.surrogate.axes import Axis, Basis, Categories
from xaikit.threads import blocks, in_parallel

_ROWS_PER_BATCH = 32_768


class Surrogate(Protocol):
    """A simple model fitted to the explained model's link-scale predictions.

    Any object with this ``predict`` method may be an explanation's surrogate.
    """

    def predict(self, X: pd.DataFrame) -> Floats:
        """Return the approximate link-scale prediction for each row."""


@dataclass(frozen=True, eq=False)
class Term:
    """A main effect or a pair effect.

    Parameters
    ----------
    axes : tuple of Axis
        How each feature is represented: one axis for a main effect, or two for a pair.
    coefficients : numpy.ndarray
        An array with one dimension for each axis, of that axis's size.
    spread : numpy.ndarray, optional
        The coefficients' uncertainty, as a square root of their covariance matrix: a stack of
        arrays, each shaped like `coefficients`. For the variance of a weighted sum of coefficients,
        take that sum in each array, and add up the squares.
    """

    axes: tuple[Axis, ...]
    coefficients: Floats
    spread: Floats | None = None

    def __post_init__(self) -> None:
        coefficients = np.array(self.coefficients, np.float64, order="C")
        shape = tuple(axis.size for axis in self.axes)
        if len(shape) not in (1, 2) or coefficients.shape != shape:
            raise InputError(
                f"The term {self.label} needs one or two axes, and coefficients of shape {shape}, "
                f"not {coefficients.shape}."
            )
        coefficients.flags.writeable = False
        object.__setattr__(self, "coefficients", coefficients)

    @property
    def features(self) -> tuple[Name, ...]:
        """The features that the term depends on, by which it is looked up."""
        return tuple(axis.feature for axis in self.axes)

    @property
    def label(self) -> Name:
        """A main effect's feature, or ``a:b`` for a pair."""
        return self.features[0] if len(self.axes) == 1 else ":".join(map(str, self.features))

    def at(self, bases: Sequence[Basis]) -> Floats:
        """Return the term's value for some rows, given their `Basis` on each of its axes."""
        if len(bases) == 1:
            return _main_effect(self.coefficients, *bases[0])
        return _pair_effect(self.coefficients, *bases[0], *bases[1])


@dataclass(frozen=True, eq=False)
class AdditiveSurrogate:
    """An intercept plus main effects and pair effects, which predict on the link scale.

    It holds only coefficients, so it needs neither the model nor the library that fitted it.

    Parameters
    ----------
    intercept : float
        The constant that is added to the terms.
    components : tuple of Term
        The terms. Look one up by its features: ``surrogate["age"]`` or
        ``surrogate["age", "power"]``.
    link : str
        The name of the scale that it predicts on. `explain` fills it in.
    times : mapping
        The features that are a ``"date"`` or a ``"duration"``, whose axes count microseconds. Only
        the exports need it, and `explain` fills it in.
    scorecard : tuple of three floats, optional
        On a logit link, makes the exports list points. It gives a reference score, the odds against
        the outcome at that score, and the points that double those odds.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> bands = xk.Steps(feature="age", breaks=np.array([25.0, 65.0]))
    >>> age = xk.Term((bands,), np.array([0.5, 0.0, 0.25]))
    >>> surrogate = xk.AdditiveSurrogate(-2.0, (age,), link="log")
    >>> surrogate.predict(pd.DataFrame({"age": [20, 40, 70]})).tolist()
    [-1.5, -2.0, -1.75]
    >>> surrogate["age"].coefficients.tolist()
    [0.5, 0.0, 0.25]
    """

    intercept: float
    components: tuple[Term, ...]
    link: str = "identity"
    times: Mapping[Name, str] = field(default_factory=dict)
    scorecard: tuple[float, float, float] | None = None

    def __getitem__(self, features: Any) -> Term:
        key = frozenset(features if isinstance(features, tuple) else [features])
        if key in self._by_features:
            return self._by_features[key][0]
        labels = listing(term.label for term in self.components)
        raise KeyError(f"The surrogate has no term for {features!r}; it has {labels}.")

    def __repr__(self) -> str:
        pairs = sum(len(term.axes) == 2 for term in self.components)
        return (
            f"AdditiveSurrogate(intercept={self.intercept:.6g}, "
            f"{len(self.components) - pairs} main effects, {pairs} pairs)"
        )

    @property
    def features(self) -> list[Name]:
        """The features that some term depends on."""
        return list(dict.fromkeys(name for term in self.components for name in term.features))

    @property
    def encodings(self) -> pd.DataFrame:
        """How each feature is represented, in its main effect and in pairs."""
        found: dict[str, dict[Name, str]] = {"main effect": {}, "pairs": {}}
        for term in self.components:
            for axis in term.axes:
                found["main effect" if len(term.axes) == 1 else "pairs"][axis.feature] = str(axis)
        names = self.features
        columns = {kind: [axes.get(name, "") for name in names] for kind, axes in found.items()}
        return pd.DataFrame(columns, pd.Index(names, tupleize_cols=False))

    def only(self, *features: Name) -> "AdditiveSurrogate":
        """Return a surrogate with only the terms in exactly these features, and no intercept."""
        chosen = self._by_features.get(frozenset(features), ())
        return replace(self, intercept=0.0, components=tuple(chosen))

    def predict(self, X: Any) -> Floats:
        """Return the intercept plus every term, for each row of a table."""

        def total(rows: pd.DataFrame) -> Floats:
            return sum(self._evaluate(rows), start=np.full(len(rows), self.intercept))

        frame = self._frame(X)
        batches = [frame.iloc[batch] for batch in blocks(len(frame), _ROWS_PER_BATCH)]
        return np.concatenate(in_parallel(total, batches))

    def terms(self, X: Any) -> pd.DataFrame:
        """Return each term's value for each row, in columns labelled ``a``, ``b`` and ``a:b``."""
        frame = self._frame(X)
        values = np.array(list(self._evaluate(frame))).reshape(-1, len(frame)).T
        return pd.DataFrame(values, frame.index, [term.label for term in self.components])

    def term_summary(self, X: Any, weights: Floats | None = None) -> pd.DataFrame:
        """Return each term's weighted ``mean`` and ``importance``, its mean absolute value."""
        frame = self._frame(X)
        shares = np.ones(len(frame)) if weights is None else np.asarray(weights, np.float64)
        shares = shares / shares.sum()

        def sums(batch: slice) -> Floats:
            values, share = self._evaluate(frame.iloc[batch]), shares[batch]
            return np.array([((share * v).sum(), (share * np.abs(v)).sum()) for v in values])

        totals = np.sum(in_parallel(sums, blocks(len(frame), _ROWS_PER_BATCH)), axis=0)
        labels = [term.label for term in self.components]
        return pd.DataFrame(totals.reshape(-1, 2), labels, ["mean", "importance"])

    def unseen(self, X: Any) -> Bools:
        """Flag the rows with a level, or a missing value, that was not seen during fitting."""
        frame = self._frame(X)
        axes = {axis.feature: axis for term in self.components for axis in term.axes}
        flags = np.zeros(len(frame), np.bool_)
        for name, axis in axes.items():
            column = frame[name]
            if isinstance(axis, Categories):
                flags |= ~axis.basis(column).weights.any(axis=0)
            elif not axis.has_missing:
                flags |= column.isna().to_numpy()
        return flags

    def with_times(self, X: pd.DataFrame) -> "AdditiveSurrogate":
        """Return a copy whose `times` are the dates and durations among a table's columns."""
        kinds = {name: dtype.kind for name, dtype in X.dtypes.items() if is_time(dtype)}
        times = {name: "date" if kind == "M" else "duration" for name, kind in kinds.items()}
        return replace(self, times=times)

    def rating_table(self) -> pd.DataFrame:
        """Return one line for the base rate, and one for each band, level or point of each term.

        A line's ``kind`` says when it applies. The last column holds its number, and is named for
        the link: ``factor``, ``odds factor``, ``points`` or ``effect``. Splines are approximated by
        points. `read_rating_table` turns the table back into a model.
        """
        return shortcuts.exports().table_of(self)  # type: ignore[no-any-return]

    def test_quotes(self) -> pd.DataFrame:
        """Return made-up policies with their ``price``, to test a rating engine with.

        They lie on both sides of every band's edge, and have every level, unseen levels and missing
        values. The price is that of the exported tables, before any offset.
        """
        return shortcuts.exports().quotes_of(self)  # type: ignore[no-any-return]

    def to_csv(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write a CSV file for each term, the base rate, the rules and the test quotes.

        An earlier export to the folder is replaced, unless one of its tables has been edited.
        """
        return shortcuts.exports().write_folder(self, Path(folder))  # type: ignore[no-any-return]

    def to_excel(self, path: str | os.PathLike[str]) -> Path:
        """Write a workbook with a sheet for each term, and one that prices a policy by formulas.

        It replaces only an earlier such workbook that nobody has saved since.
        """
        return shortcuts.exports().write_workbook(self, Path(path))  # type: ignore[no-any-return]

    def to_sql(self, dialect: str = "standard") -> str:
        """Return one SQL expression for the price, before any offset.

        Parameters
        ----------
        dialect : {"standard", "sqlite"}
            The two differ only for dates that are interpolated, or cut within a day.
        """
        return shortcuts.exports().sql_of(self, dialect)  # type: ignore[no-any-return]

    @cached_property
    def _by_features(self) -> dict[frozenset[Name], list[Term]]:
        found: dict[frozenset[Name], list[Term]] = {}
        for term in self.components:
            found.setdefault(frozenset(term.features), []).append(term)
        return found

    @property
    def _like_day_numbers(self) -> set[Name]:
        """The features whose cut points could be dates that a spreadsheet turned into numbers."""
        axes = (axis for term in self.components for axis in term.axes)
        cuts = ((a.feature, getattr(a, "breaks", getattr(a, "knots", []))) for a in axes)
        return {name for name, own in cuts if len(own) and own[0] > 1e4 and own[-1] < 1e5}

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X, "X", self.features)
        for axis in {a.feature: a for term in self.components for a in term.axes}.values():
            frame = axis.with_column(frame)
        require_columns(frame, self.features, "feature", "X")
        for name in self._like_day_numbers:
            if frame[name].dtype.kind == "M":
                raise InputError(
                    f"Column {name!r} holds dates, but the model's bands for it are plain numbers; "
                    "in its rating table, write them as dates such as 2024-01-31."
                )
        return frame

    def _evaluate(self, frame: pd.DataFrame) -> Iterator[Floats]:
        axes = {axis for term in self.components for axis in term.axes}
        bases = {axis: axis.basis(frame[axis.feature]) for axis in axes}
        for term in self.components:
            yield term.at([bases[axis] for axis in term.axes])


@kernel
def _main_effect(coefficients: Floats, first: Ints, weights: Floats) -> Floats:
    values = np.zeros(len(first))
    for step in range(len(weights)):
        for row in range(len(first)):
            values[row] += weights[step, row] * coefficients[first[row] + step]
    return values


@kernel
def _pair_effect(
    coefficients: Floats, first: Ints, weights: Floats, other_first: Ints, other_weights: Floats
) -> Floats:
    values = np.zeros(len(first))
    for step in range(len(weights)):
        for other_step in range(len(other_weights)):
            for row in range(len(first)):
                coefficient = coefficients[first[row] + step, other_first[row] + other_step]
                values[row] += weights[step, row] * other_weights[other_step, row] * coefficient
    return values
