"""Combinations of several columns' values, as tuples, and a few that represent all the others."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaikit.aliases import Bools, Floats, Ints
from xaikit.compiled import kernel
from xaikit.data.frames import as_numbers
from xaikit.data.ranks import largest, systematic_sample

# Different labels, or a missing and a known value, are as far apart as this many standard
# deviations of a number.
_MISMATCH = 2.0
_FEWEST_ROWS = 10
_MOST_SEARCHED, _MOST_LABELS_SEARCHED = 20_000, 30


def as_index(combinations: Iterable[Any]) -> pd.Index:
    """Return tuples as a flat index, of which pandas would otherwise make a MultiIndex."""
    is_array = isinstance(combinations, np.ndarray)
    objects = combinations if is_array else np.fromiter(combinations, object)
    index: pd.Index = pd.Index(objects, dtype=object, tupleize_cols=False)
    return index


def shared_objects(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return each row's position among a column's objects, and those objects.

    Rows with one combination usually share one tuple, and comparing addresses is much faster than
    comparing tuples. Equal tuples that are different objects are listed separately.
    """
    objects = np.asarray(column.array, object)
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.uintp))
    return codes, as_index(objects[example_rows(codes, len(addresses))])


def example_rows(codes: Ints, count: int) -> Ints:
    """Return a position at which each of `count` codes occurs."""
    rows = np.empty(count, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def member_values(combinations: pd.Index, position: int) -> pd.Series:
    """Return one member's value in each combination, as a column of objects."""
    values = map(itemgetter(position), combinations.to_numpy())
    return pd.Series(np.fromiter(values, object, len(combinations)), dtype=object)


def row_hashes(frame: pd.DataFrame, *, index: bool = False) -> NDArray[np.uint64]:
    """Return a hash of each row's values, which does not depend on the other rows."""
    hashed = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype == object and len(column) and type(column.iloc[0]) is tuple:
            codes, distinct = shared_objects(column)
            if are_tuples(distinct, len(distinct[0])):
                hashed[name] = _tuple_hashes(distinct)[codes]
    return np.asarray(pd.util.hash_pandas_object(hashed, index=index))


def are_tuples(values: pd.Index, size: int) -> bool:
    """Tell whether every value is a tuple of this length."""
    objects = values.to_numpy()
    return set(map(type, objects)) <= {tuple} and set(map(len, objects)) <= {size}


def _tuple_hashes(distinct: pd.Index) -> NDArray[np.uint64]:
    """Hash tuples member by member. pandas would turn each into text, which is much slower."""
    members = {}
    for position in range(len(distinct[0])):
        values = member_values(distinct, position).to_numpy()
        is_float = np.fromiter((type(value) is float for value in values), np.bool_, len(values))
        members[position] = hashes = np.empty(len(values), np.uint64)
        hashes[is_float] = pd.util.hash_array(values[is_float].astype(np.float64))
        hashes[~is_float] = pd.util.hash_array(values[~is_float].astype(str).astype(object))
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(members), index=False))


def as_points(combinations: pd.Index, numeric: Sequence[bool]) -> Floats:
    """Return combinations as floats of shape (members, combinations), with codes for labels."""
    points = np.empty((len(numeric), len(combinations)))
    for position, is_numeric in enumerate(numeric):
        values = member_values(combinations, position)
        if is_numeric:
            points[position] = as_numbers(values.infer_objects())
        else:
            points[position] = np.where(values.isna(), np.nan, pd.factorize(values)[0])
    return points


def nearest(points: Floats, centres: Floats, numeric: Sequence[bool]) -> Ints:
    """Return the position of the centre that is nearest to each point; the first, in a tie.

    Each number is measured in its standard deviation among the centres.
    """
    points, centres = np.array(points, order="C"), np.array(centres, order="C")
    for at in np.flatnonzero(numeric):
        points[at], centres[at] = (_standardised(m[at], centres[at]) for m in (points, centres))
    return _nearest(points, centres, np.array(numeric, np.bool_))


def nearest_combination(column: pd.Series, known: pd.Index, numeric: Sequence[bool]) -> Ints:
    """Return the position of the `known` combination that is nearest to each row's."""
    codes, distinct = shared_objects(column)
    points = as_points(as_index(np.concatenate([known, distinct])), numeric)
    return nearest(points[:, len(known) :], points[:, : len(known)], numeric)[codes]


def _standardised(values: Floats, reference: Floats) -> Floats:
    """Scale values by the finite ones in `reference`. An infinite value counts as their end."""
    finite = reference[np.isfinite(reference)]
    finite = finite if len(finite) else np.zeros(1)
    values = np.nan_to_num(values, nan=np.nan, posinf=finite.max(), neginf=finite.min())
    return np.asarray((values - finite.mean()) / (finite.std() or 1.0))


@kernel
def _nearest(points: Floats, centres: Floats, numeric: Bools) -> Ints:
    found, distances = np.empty(points.shape[1], np.intp), np.empty(centres.shape[1])
    for row in range(len(found)):
        for centre in range(len(distances)):
            distances[centre] = 0.0
        for member in range(len(points)):
            own = points[member, row]
            is_measured = numeric[member] and own == own
            for centre in range(len(distances)):
                other = centres[member, centre]
                if is_measured:
                    distances[centre] += (own - other) ** 2 if other == other else _MISMATCH**2
                elif own != other and (own == own or other == other):
                    distances[centre] += _MISMATCH**2
        best, least = 0, distances[0]
        for centre in range(len(distances)):
            if distances[centre] < least:
                best, least = centre, distances[centre]
        found[row] = best
    return found


def representatives(points: Floats, weights: Floats, numeric: Sequence[bool], most: int) -> Ints:
    """Choose up to `most` of some distinct points, spread over them, and return their positions.

    The cell with the largest weighted sum of squares is split at its mean, along its widest
    direction, until there are enough cells. The point nearest to a cell's mean represents it.
    """
    searched = np.flatnonzero(weights)
    if len(searched) > _MOST_SEARCHED:
        weights = np.bincount(systematic_sample(weights, _MOST_SEARCHED)).astype(np.float64)
        searched = np.flatnonzero(weights)
    space, weights = _in_space(points[:, searched], weights[searched], numeric), weights[searched]

    def centred(cell: Ints) -> Floats:
        own = space[cell]
        return np.asarray(own - weights[cell] @ own / weights[cell].sum())

    def squares(cell: Ints) -> Floats:
        return np.asarray(weights[cell] @ centred(cell) ** 2 * (np.ptp(space[cell], axis=0) > 0))

    cells = [np.arange(len(searched))]
    spreads = [squares(cells[0])]
    while len(cells) < most and max(totals := [spread.sum() for spread in spreads]) > 0:
        cell, spread = cells.pop(widest := int(np.argmax(totals))), spreads.pop(widest)
        along = space[cell, spread.argmax()]
        is_above = (centred(cell)[:, spread.argmax()] > 0) & (along > along.min())
        is_above |= along == along.max()  # so that rounding leaves neither side empty
        cells += [cell[~is_above], cell[is_above]]
        spreads += map(squares, cells[-2:])
    return searched[[cell[(centred(cell) ** 2).sum(axis=1).argmin()] for cell in cells]]


def typical(
    points: Floats, of_rows: Ints, weights: Floats, numeric: Sequence[bool], most: int
) -> Ints:
    """Choose up to `most` combinations that stand for the data, without copying its rows.

    Each stands for a cell of at least ten rows. Its labels are those of the point at the centre of
    the cell, and each of its numbers is that member's median in the cell.

    Parameters
    ----------
    points, weights : numpy.ndarray
        The distinct combinations, of shape (members, points), and their total weights.
    of_rows : numpy.ndarray
        The position of each row's combination among the points.
    numeric : sequence of bool
        Whether each member is a number.
    most : int
        The largest number of combinations to choose.

    Returns
    -------
    numpy.ndarray of shape (members, combinations)
        The position of the point that supplies each value.
    """
    centres = representatives(
        points, weights, numeric, max(min(most, len(of_rows) // _FEWEST_ROWS), 1)
    )
    cells = nearest(points, points[:, centres], numeric)[of_rows]
    sizes = np.bincount(cells, minlength=len(centres))
    sources = np.tile(centres, (len(points), 1))
    for cell, rows in enumerate(
        np.split(of_rows[np.argsort(cells.astype(np.int16), kind="stable")], np.cumsum(sizes)[:-1])
    ):
        numbers = np.flatnonzero(numeric & ~np.isnan(points[:, centres[cell]]))
        for member in numbers:
            known = rows[~np.isnan(points[member, rows])]
            if len(known):
                middle = len(known) // 2
                sources[member, cell] = known[
                    np.argpartition(points[member, known], middle)[middle]
                ]
        if len(numbers) > 1:
            sources[numbers[-1], cell] = _off_a_row(points, rows, numbers, sources[numbers, cell])
    return sources[:, sizes >= min(_FEWEST_ROWS, sizes.max())]


def _off_a_row(points: Floats, rows: Ints, members: Ints, sources: Ints) -> int:
    """Return the last member's source: the next value if the medians single out a few rows."""
    values, medians = points[np.ix_(members, rows)], points[members, sources]
    same = values == medians[:, None]
    shares_others, shares_last = same[:-1].all(axis=0), same[-1]
    gaps = np.abs(values[-1] - medians[-1])
    others = np.flatnonzero(gaps > 0)
    if 0 < shares_others.sum() < _FEWEST_ROWS and shares_last[shares_others].all() and len(others):
        return int(rows[others[gaps[others].argmin()]])
    return int(sources[-1])


def _in_space(points: Floats, weights: Floats, numeric: Sequence[bool]) -> Floats:
    """Return coordinates of shape (points, directions), with one-hot columns for labels."""
    columns: list[Any] = []
    for values, is_numeric in zip(points, numeric, strict=True):
        if is_numeric:
            columns += [np.nan_to_num(_standardised(values, values)), _MISMATCH * np.isnan(values)]
        else:
            codes = pd.factorize(values, use_na_sentinel=False)[0]
            common = largest(np.bincount(codes, weights), _MOST_LABELS_SEARCHED)
            columns += [(codes == code) * _MISMATCH / np.sqrt(2) for code in common]
    return np.column_stack(columns)
