"""The compiled loops of the search: totals by bin, and the best condition on each column.

Amounts and totals have four columns: the number of rows, actual − expected, the size that this is
measured against, and its variance. `null` holds the lowest and the highest gap that are of no
interest, and then the skewness of the errors in their own units.
"""

import math

import numpy as np
from numpy.typing import NDArray

from xaikit.extend import FEWEST_ROWS, Bools, Floats, Ints, kernel

EXTRA_COST = 4.0  # of a range's second end, and of adding missing values to a range
_LEAST_ROWS = 2 * FEWEST_ROWS
_BLOCK = 1024
_STEPS = tuple(np.arange(1, 5, dtype=np.uint64))  # unsigned indices need no test for wrapping


@kernel
def _add(into: Floats, place: np.uint64, amounts: Floats, row: np.uint64) -> None:
    """Add a row's four amounts. All are read before any is written, to use vector instructions."""
    one, two, three, four = _STEPS
    place, row = place * four, row * four
    a, b = into[place] + amounts[row], into[place + one] + amounts[row + one]
    c, d = into[place + two] + amounts[row + two], into[place + three] + amounts[row + three]
    into[place], into[place + one], into[place + two], into[place + three] = a, b, c, d


@kernel
def totals_by_bin(
    codes: NDArray[np.uint8], amounts: Floats, columns: Ints, chosen: Bools, totals: Floats
) -> None:
    """Total each column's bins, over the rows that meet a rule's conditions on the other columns.

    So one pass over the rows prices every way to add, change or drop one condition.
    """
    count = codes.shape[1]
    failed = np.zeros(count, np.uint8)  # a bit for each condition
    for at in range(len(columns)):
        own, bits = codes[columns[at]], np.empty(chosen.shape[1], np.uint8)
        for place in range(len(bits)):
            bits[place] = 0 if chosen[at, place] else 1 << at
        for row in range(count):
            failed[row] |= bits[own[row]]
    rows, flat = np.empty(count + 1, np.uint32), amounts.reshape(-1)
    for at in range(-1, len(columns)):
        wanted, found = 0 if at < 0 else 1 << at, 0
        for row in range(count):
            rows[np.uint64(found)] = row
            found += failed[row] == wanted
        first, last = (0, len(codes)) if at < 0 else (columns[at], columns[at] + 1)
        for start in range(0, found, _BLOCK):  # a block's amounts stay in the cache
            some = rows[start : min(start + _BLOCK, found)]
            for column in range(first, last):
                own, into = codes[column], totals[column].reshape(-1)
                for row in some:
                    _add(into, np.uint64(own[row]), flat, np.uint64(row))


@kernel
def totals_by_two_bins(
    codes: NDArray[np.uint8], amounts: Floats, leading: int, totals: Floats
) -> None:
    """Total the rows by column, then by the bin of the `leading` column, then by their own bin."""
    first, flat, width = codes[leading], amounts.reshape(-1), totals.shape[2]
    for start in range(0, len(first), 8 * _BLOCK):
        for column in range(len(codes)):
            own, into = codes[column], totals[column].reshape(-1)
            for at in range(start, min(start + 8 * _BLOCK, len(first)) * (column != leading)):
                row = np.uint64(at)
                _add(into, np.uint64(first[row] * width + own[row]), flat, row)


@kernel
def signed_score(excess: float, size: float, variance: float, null: Floats) -> float:
    """Return z², with the sign of z, for how far a group's gap lies outside the null range.

    The variance grows with the miss as in Bernstein's bound, which makes the score close to the
    deviance. Otherwise a few claims in a small group would outscore a real miss in a large one.
    """
    miss = excess - min(max(excess, null[0] * size), null[1] * size)
    spread = max(variance + null[2] * miss / 3, variance / 2)
    return miss * abs(miss) / spread if spread > 0 else 0.0


@kernel
def best_range(totals: Floats, null: Floats, chosen: Bools) -> tuple[float, float]:
    """Mark the best run of bins, with or without the missing values. Return its score and cost."""
    missing, all_rows = len(totals) - 1, 0.0
    for place in range(len(totals)):
        all_rows += totals[place, 0]
    best, best_cost, start, stop, takes_missing = -np.inf, 0.0, 0, 0, 0
    if _LEAST_ROWS <= totals[missing, 0] < all_rows:
        _, excess, size, variance = totals[missing]
        best, takes_missing = abs(signed_score(excess, size, variance, null)), 1
    for extra in range(2 if totals[missing, 0] else 1):
        for low in range(missing):
            rows, excess = extra * totals[missing, 0], extra * totals[missing, 1]
            size, variance = extra * totals[missing, 2], extra * totals[missing, 3]
            for high in range(low, missing):
                rows, excess = rows + totals[high, 0], excess + totals[high, 1]
                size, variance = size + totals[high, 2], variance + totals[high, 3]
                if _LEAST_ROWS <= rows < all_rows:
                    cost = EXTRA_COST * (extra + (low > 0 and high < missing - 1))
                    score = abs(signed_score(excess, size, variance, null))
                    if score - cost > best - best_cost:
                        best, best_cost = score, cost
                        start, stop, takes_missing = low, high + 1, extra
    for place in range(start, stop):
        chosen[place] = True
    chosen[missing] = takes_missing > 0
    return best, best_cost


@kernel
def best_levels(totals: Floats, null: Floats, chosen: Bools) -> tuple[float, float]:
    """Mark the best set of levels, and return its score and cost.

    The sets that are tried hold the levels that miss most in one direction. A set costs more the
    more sets of its size there are.
    """
    order, keys = np.empty(len(totals), np.intp), np.empty(len(totals))
    count, all_rows, centre = 0, 0.0, null.copy()
    centre[0] = centre[1] = (null[0] + null[1]) / 2
    for level in range(len(totals)):
        all_rows += totals[level, 0]
        if totals[level, 0] and level != len(totals) - 2:
            key = signed_score(totals[level, 1], totals[level, 2], totals[level, 3], centre)
            at, count = count, count + 1
            while at and keys[at - 1] > key:  # an insertion sort, which is quick to compile
                order[at], keys[at], at = order[at - 1], keys[at - 1], at - 1
            order[at], keys[at] = level, key
    best, best_cost, best_side, best_count = -np.inf, 0.0, 0, 0
    for side in range(2):
        rows = excess = size = variance = cost = 0.0
        for taken in range(count):
            level = order[count - 1 - taken if side else taken]
            rows, excess = rows + totals[level, 0], excess + totals[level, 1]
            size, variance = size + totals[level, 2], variance + totals[level, 3]
            if taken:
                cost = max(cost + 1.5 * math.log((count - taken) / (taken + 1)), 0.0)
            score = abs(signed_score(excess, size, variance, null))
            if _LEAST_ROWS <= rows < all_rows and score - cost > best - best_cost:
                best, best_cost, best_side, best_count = score, cost, side, taken + 1
    for taken in range(best_count):
        chosen[order[count - 1 - taken if best_side else taken]] = True
    return best, best_cost


@kernel
def best_conditions(
    totals: Floats, sizes: Ints, is_ordered: Bools, null: Floats, chosen: Bools, found: Floats
) -> None:
    """Mark each column's best condition in `chosen`, and put its score and cost in `found`."""
    for column in range(len(totals)):
        own = totals[column, : sizes[column]]
        if is_ordered[column]:
            found[column, 0], found[column, 1] = best_range(own, null, chosen[column])
        else:
            found[column, 0], found[column, 1] = best_levels(own, null, chosen[column])
