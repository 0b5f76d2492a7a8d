"""Axes: how one feature's values select and weight the coefficients of a term."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints, Name
from xaikit.compiled import count_below, kernel
from xaikit.data.combinations import as_index, nearest_combination
from xaikit.data.features import Feature, Schema, distinct_labels, label_codes, refuse_respelled
from xaikit.data.frames import as_numbers, require_columns
from xaikit.data.groups import CombinedGroup, Group, OneHotGroup, gathered
from xaikit.data.ranks import counts_below
from xaikit.surrogate.labels import codes_by_text


class Basis(NamedTuple):
    """The values of an axis's basis functions for some rows, in sparse form.

    Each row uses only a few consecutive coefficients.

    Attributes
    ----------
    first : numpy.ndarray of shape (rows,)
        The position of the first coefficient that each row uses.
    weights : numpy.ndarray of shape (width, rows)
        The weights on that coefficient and those after it. All are 0 for an unseen value.
    """

    first: Ints
    weights: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Axis:
    """The base class for the ways in which a `Term` represents one feature.

    Parameters
    ----------
    feature : hashable
        The name of the feature.
    has_missing : bool
        Whether there is an extra, last coefficient for missing values. Without one they count as
        unseen, and contribute 0.
    """

    feature: Name
    has_missing: bool = False

    @property
    def width(self) -> int:
        """How many consecutive coefficients a row uses."""
        return 1

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self._length + self.has_missing

    @property
    def ordered_size(self) -> int:
        """How many of the leading coefficients have a natural order, as neighbouring bins do."""
        return self._length

    @property
    def _length(self) -> int:
        raise NotImplementedError

    def basis(self, column: pd.Series) -> Basis:
        """Return the `Basis` of a column: which coefficients each row uses, and their weights."""
        raise NotImplementedError

    def with_column(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a table with this axis's column, if that has to be made from other columns."""
        return frame

    def design(self, column: pd.Series) -> Any:
        """Return `basis` as a sparse matrix of shape (rows, size)."""
        from scipy import sparse

        first, weights = self.basis(column)
        places = (first[:, None] + np.arange(self.width)).ravel()
        starts = np.arange(len(column) + 1) * self.width
        return sparse.csr_array((weights.T.ravel(), places, starts), (len(column), self.size))

    def mass(self, basis: Basis, weights: Floats) -> Floats:
        """Return the total weight that some rows put on each coefficient."""
        steps = enumerate(basis.weights)
        parts = [np.bincount(basis.first + k, w * weights, self.size) for k, w in steps]
        return np.array(np.sum(parts, axis=0), np.float64)

    def __str__(self) -> str:
        return self._shape + (", and missing" if self.has_missing else "")

    @property
    def _shape(self) -> str:
        raise NotImplementedError

    def _indicators(self, position: Ints, column: pd.Series) -> Basis:
        """Give each row the one coefficient at `position`, which is -1 if missing or unseen."""
        if self.has_missing:
            position[column.isna().to_numpy()] = self._length
        seen = (position >= 0).astype(np.float64)
        return Basis(np.maximum(position, 0).astype(np.uint32), seen[None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Steps(Axis):
    """A step function, with one coefficient for each interval.

    Parameters
    ----------
    feature, has_missing
        See `Axis`.
    breaks : numpy.ndarray
        The sorted boundaries between the intervals. Each interval includes its lower boundary.
    """

    breaks: Floats

    @property
    def _length(self) -> int:
        return len(self.breaks) + 1

    @property
    def _shape(self) -> str:
        return f"{self._length} steps"

    def basis(self, column: pd.Series) -> Basis:
        """Return the `Basis` in which each row uses the coefficient of its interval."""
        # Being at or above a break is being above the float just below it.
        position = counts_below(np.nextafter(self.breaks, -np.inf), as_numbers(column), -1)
        return self._indicators(position, column)


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Axis):
    """A piecewise linear function, which is constant beyond its first and last knots.

    Parameters
    ----------
    feature, has_missing
        See `Axis`.
    knots : numpy.ndarray
        Two or more sorted points. Each has a coefficient, which is the function's value there.
    """

    knots: Floats
    width = 2

    @property
    def _length(self) -> int:
        return len(self.knots)

    @property
    def _shape(self) -> str:
        return f"linear between {self._length} knots"

    def basis(self, column: pd.Series) -> Basis:
        """Return the `Basis` in which each row interpolates between the two knots around it."""
        basis = Basis(np.empty(len(column), np.uint32), np.empty((2, len(column))))
        _hat_functions(np.array(self.knots), as_numbers(column), self.has_missing, *basis)
        return basis


@dataclass(frozen=True, eq=False, kw_only=True)
class Slope(Axis):
    """A straight line through zero: one coefficient, times the feature's value.

    Parameters
    ----------
    feature, has_missing
        See `Axis`.
    """

    _length = 1
    _shape = "a straight line"

    def basis(self, column: pd.Series) -> Basis:
        """Return the `Basis` in which each row weights the slope by its own value."""
        values = as_numbers(column)
        missing = np.isnan(values)
        values[missing] = self.has_missing
        return Basis((missing & self.has_missing).astype(np.uint32), values[None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Spline(Axis):
    """A B-spline that continues as a straight line beyond each end of its range.

    An infinite value is treated as the nearer end of the range.

    Parameters
    ----------
    feature, has_missing
        See `Axis`.
    knots : numpy.ndarray
        The sorted knots, including `degree` extra knots beyond each end of the range.
    degree : int
        The degree of the polynomial pieces.
    """

    knots: Floats
    degree: int = 3

    @property
    def width(self) -> int:
        """How many consecutive coefficients a row uses."""
        return self.degree + 1

    @property
    def _length(self) -> int:
        return len(self.knots) - self.width

    @property
    def _shape(self) -> str:
        return f"{self._length} B-splines of degree {self.degree}"

    def basis(self, column: pd.Series) -> Basis:
        """Return the `Basis` that holds the values of the B-splines at each row's value."""
        from scipy.interpolate import BSpline

        values = as_numbers(column)
        missing, ends = np.isnan(values), self.knots[[self.degree, -self.width]]
        inside = np.where(missing, ends[1], np.clip(values, *ends))
        design = BSpline.design_matrix(inside, self.knots, self.degree, extrapolate=True)
        first = design.indices[:: self.width].astype(np.uint32)
        weights = np.array(design.data.reshape(-1, self.width).T, order="C")
        slopes = BSpline(self.knots, np.eye(self._length), self.degree)(ends, nu=1)
        values = np.where(np.isinf(values), inside, values)  # extrapolation would be infinite
        weights += np.outer(slopes[0, : self.width], np.fmin(values - ends[0], 0))
        weights += np.outer(slopes[1, -self.width :], np.fmax(values - ends[1], 0))
        first[missing] += self.has_missing
        weights[:, missing] = np.eye(self.width)[:, -1:] * self.has_missing
        return Basis(first, weights)


@dataclass(frozen=True, eq=False, kw_only=True)
class Categories(Axis):
    """A categorical feature, with one coefficient for each level.

    Parameters
    ----------
    feature, has_missing
        See `Axis`.
    levels : pandas.Index
        The levels that have a coefficient of their own.
    ordered : bool
        Whether the order of `levels` is meaningful.
    merged : pandas.Index
        Further levels that share one coefficient, which follows those of `levels`.
    by_text : bool
        Whether a label matches a level that is written the same, as ``"1"`` matches ``1``. The
        levels that are read from a rating table do, because a file does not keep their types.
    """

    levels: pd.Index
    ordered: bool = False
    merged: pd.Index = field(default_factory=lambda: pd.Index([]))
    by_text: bool = False

    @classmethod
    def of(cls, feature: Feature, column: pd.Series) -> "Categories":
        """Return an axis with the levels in a column, or with all levels of an ordered category."""
        assert feature.levels is not None
        if isinstance(feature, Group):
            return GroupLevels.of_group(feature, column)
        levels = feature.ordered_levels
        if levels is None:
            present = np.bincount(label_codes(column, feature.levels) + 1)[1:]
            levels = feature.levels[np.flatnonzero(present)]
        has_missing = column.hasnans
        ordered = feature.ordered_levels is not None
        return cls(feature=feature.name, has_missing=has_missing, levels=levels, ordered=ordered)

    @property
    def _length(self) -> int:
        return len(self.levels) + (len(self.merged) > 0)

    @property
    def _shape(self) -> str:
        merged = f", {len(self.merged):,} more as one" if len(self.merged) else ""
        return f"{len(self.levels):,} {'ordered ' if self.ordered else ''}levels{merged}"

    @property
    def ordered_size(self) -> int:
        """How many of the leading coefficients have a natural order, as neighbouring bins do."""
        return len(self.levels) if self.ordered else 0

    def basis(self, column: pd.Series) -> Basis:
        """Evaluate the basis functions at a column's values."""
        return self._indicators(self.codes(column), column)

    def codes(self, column: pd.Series) -> Ints:
        """Return the position of each row's coefficient; -1 for a missing or unseen level."""
        find = codes_by_text if self.by_text else label_codes
        position = find(column, self.levels)
        if len(self.merged):
            position[find(column, self.merged) >= 0] = len(self.levels)
        return position

    def refuse_respelled(self, column: pd.Series) -> None:
        """Raise `InputError` if a column has a level only in another spelling, as 01 for 1."""
        labels = distinct_labels(column)
        codes = self.codes(pd.Series(labels))
        absent = self.levels.delete(codes[(codes >= 0) & (codes < len(self.levels))])
        refuse_respelled(self.feature, labels[codes < 0], absent, "the rating table")


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupLevels(Categories):
    """The levels of a group of columns. `Categories.of` returns one for a group.

    Parameters
    ----------
    feature, has_missing, levels, ordered, merged
        See `Categories`.
    members : tuple of names
        The group's columns, which a table may have in place of the group's own.
    numeric : tuple of bool or None
        Whether each member is a number; None for a one-hot group.
    is_coarse : bool
        Whether a combination counts as the nearest of the levels.
    """

    members: tuple[Name, ...]
    numeric: tuple[bool, ...] | None = None
    is_coarse: bool = False

    @classmethod
    def of_group(cls, group: Group, column: pd.Series) -> "GroupLevels":
        """Return an axis with the levels that occur in a column, or that represent those."""
        widened = group.covering(column)
        assert widened.levels is not None
        present = np.unique(widened.coarsened(widened.encode(column))).astype(np.intp)
        return cls(
            feature=group.name,
            levels=widened.levels[present],
            members=tuple(group.members),
            numeric=group.numeric if isinstance(group, CombinedGroup) else None,
            is_coarse=group.is_coarse,
        )

    def with_column(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a table with the group's column, gathered from its members if it has those."""
        if self.feature in frame and not all(name in frame for name in self.members):
            return frame
        require_columns(frame, self.members, "feature", "X")
        members = Schema(Feature.of(frame[name]) for name in self.members)
        kind = OneHotGroup if self.numeric is None else CombinedGroup
        return gathered(frame, [kind.over(self.feature, members)], "X")

    def codes(self, column: pd.Series) -> Ints:
        """Return the position of each row's coefficient; -1 for an unseen level."""
        if self.numeric is None or not self.is_coarse:
            return super().codes(column)
        known = as_index([*self.levels, *self.merged])
        return np.minimum(nearest_combination(column, known, self.numeric), len(self.levels))


@kernel
def _hat_functions(
    knots: Floats, values: Floats, has_missing: bool, first: Ints, weights: Floats
) -> None:
    count_below(knots[1:-1], values, first)
    for row in range(len(values)):
        if np.isnan(values[row]):
            first[row] = len(knots) - 1 if has_missing else 0
            weights[0, row], weights[1, row] = 0.0, 1.0 if has_missing else 0.0
            continue
        below = first[row]
        upper = (values[row] - knots[below]) / (knots[below + 1] - knots[below])
        upper = min(max(upper, 0.0), 1.0)
        weights[0, row], weights[1, row] = 1.0 - upper, upper
