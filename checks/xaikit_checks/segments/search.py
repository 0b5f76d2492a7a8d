"""The search for segments in which actual and expected differ, on one half of the rows.

It proves nothing: what it finds is tested on other rows. A rule's *merit* is the z² of its miss,
less a cost for each condition, so that a condition is added only if noise would seldom earn it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xaikit.extend import Bools, Floats, Ints, largest
from xaikit_checks.segments.bins import Bins
from xaikit_checks.segments.scan import (
    EXTRA_COST,
    best_conditions,
    signed_score,
    totals_by_bin,
    totals_by_two_bins,
)

MOST_CONDITIONS, MOST_SEGMENTS = 3, 10
# The leading columns are paired with every other; with many columns, there are fewer of them.
_PAIRS_TRIED, _FEWEST_LEADING, _MOST_LEADING = 1600, 8, 40
_CLIMBS, _ROUNDS = 12, 3
_STRONG_MERIT, _CLOSE_MERIT = 10.0, 6.0
_MARGIN = 0.03  # keeps slight misses in large segments from crowding out large misses
_CLIPPED_SHARE = 0.02


class Condition(NamedTuple):
    """The bins of one column that a segment takes, as the bytes of a boolean array."""

    column: int
    bins: bytes
    cost: float

    @property
    def chosen(self) -> Bools:
        """Whether each bin meets the condition."""
        return np.frombuffer(self.bins, np.bool_)


Rule = tuple[Condition, ...]


class Candidate(NamedTuple):
    """A rule, with its merit."""

    merit: float
    rule: Rule


def rows_of(rule: Rule, codes: Sequence[np.ndarray] | np.ndarray) -> Bools:
    """Return which rows meet every condition of a rule, given each column's bins."""
    return np.asarray(np.all([c.chosen.take(codes[c.column]) for c in rule], axis=0))


class Errors:
    """The errors of some rows, in the form that `scan` takes, and the merit of a rule on them.

    Parameters
    ----------
    excess, size, variance : numpy.ndarray
        Each row's actual − expected, what that is measured against, and its typical variance.
    """

    def __init__(self, excess: Floats, size: Floats, variance: Floats) -> None:
        clipped = _clipped(excess)
        squares, total = clipped @ clipped or 1.0, size.sum() or 1.0
        variance = variance * (squares / (excess @ excess or 1.0))
        self.amounts = np.column_stack([np.ones(len(size)), clipped, size, variance])
        # A gap between none and the overall gap is excused. Clipping moves both alike.
        self._no_gap = (clipped.sum() - excess.sum()) / total
        low, high = sorted([self._no_gap, clipped.sum() / total])
        self.null = np.array([low - _MARGIN, high + _MARGIN, clipped**2 @ clipped / squares])

    def merit(self, rule: Rule, totals: Floats) -> float:
        """Return a rule's merit, given the total amounts of its rows."""
        score = signed_score(totals[1], totals[2], totals[3], self.null)
        return abs(score) - sum(condition.cost for condition in rule)

    def totals(self, rows: Bools) -> Floats:
        """Return the total amounts of some rows."""
        return np.asarray(self.amounts.compress(rows, axis=0).sum(axis=0))

    def reprice(self, rows: Bools) -> None:
        """Remove a segment's miss, so that overlapping rules get no merit from it."""
        count, excess, size, _ = self.totals(rows)
        shares = self.amounts[rows, 2] / size if size else 1 / count
        self.amounts[rows, 1] -= shares * (excess - self._no_gap * size)
        self.amounts[rows, 3] += shares * max(excess * self.null[2], 0)


class Search:
    """A search of some rows, whose time is linear in the number of rows and of columns.

    Parameters
    ----------
    columns : sequence of Bins
        The columns' bins, for all rows.
    rows : numpy.ndarray
        The positions of the rows to search.
    errors : Errors
        The errors of those rows. The search changes them.
    """

    def __init__(self, columns: Sequence[Bins], rows: Ints, errors: Errors) -> None:
        self._codes = np.array([column.codes.take(rows) for column in columns])
        self._sizes = np.array([len(column) for column in columns])
        self._is_ordered = np.array([column.is_ordered for column in columns])
        self._errors, self._cost = errors, 6 + 2 * float(np.log(len(columns)))
        self._moves: dict[Rule, list[Candidate]] = {}

    def run(self) -> list[list[Rule]]:
        """Return the best segment, and each other that has merit once earlier ones are repriced.

        Each is a list of alternative rules. Half of the rows often cannot tell if one condition
        belongs, so a rule comes with any that has one more or one fewer and nearly as much merit.
        If the best rule is a single condition, it comes with the best pair.
        """
        found: dict[Rule, list[Rule]] = {}
        for _ in range(_ROUNDS):
            self._moves.clear()
            peaks, before = sorted(set(map(self._climb, self._starts())), reverse=True), len(found)
            pairs = [rule for _, rule in peaks if len(rule) == 2]
            for peak, rule in peaks:
                rows = rows_of(rule, self._codes)
                merit = self._errors.merit(rule, self._errors.totals(rows))
                if not found or merit > 0:
                    least = max(peak - _CLOSE_MERIT, 0)
                    by_length = {len(r): r for m, r in self._moves[rule][::-1] if m > least}
                    if pairs and not found and len(rule) == 1:
                        by_length[2] = pairs[0]
                    found[rule] = list((by_length | {len(rule): rule}).values())
                    self._errors.reprice(rows)
            if not before < len(found) < MOST_SEGMENTS or peaks[0].merit < _STRONG_MERIT:
                break  # only a strong segment draws every climb to itself, and hides others
        return list(found.values())[:MOST_SEGMENTS]

    def _starts(self) -> list[Candidate]:
        """Return the best single conditions and the best pairs, from which to climb."""
        count = int(np.clip(_PAIRS_TRIED // len(self._codes), _FEWEST_LEADING, _MOST_LEADING))
        singles = self._moves_from((), count)
        pairs = [pair for _, (one,) in singles for pair in self._pairs_with(one)]
        best_by_columns = {tuple(c.column for c in pair.rule): pair for pair in sorted(pairs)}
        return [*singles[: _CLIMBS // 2], *sorted(best_by_columns.values())[-_CLIMBS:]]

    def _pairs_with(self, single: Condition) -> Iterator[Candidate]:
        """Yield the best pairs of a block of one column's bins and a condition on another column.

        The blocks cover the column whatever its own miss, so they lead to a pair of conditions
        neither of which shows anything alone.
        """
        column, width = single.column, self._sizes.max()
        joint = np.zeros((len(self._codes), self._sizes[column], width, 4))
        totals_by_two_bins(self._codes, self._errors.amounts, column, joint)
        blocks = np.vstack([single.chosen, self._blocks(column)])
        totals = np.tensordot(blocks[:, : joint.shape[1]].astype(np.float64), joint, (1, 1))
        chosen, found = self._best_conditions(totals.reshape(-1, width, 4))
        gains = (found[:, 0] - found[:, 1]).reshape(len(blocks), -1)
        for other in largest(gains.max(axis=0), _CLIMBS // 2).tolist():
            block = gains[:, other].argmax()
            if np.isfinite(gains[block, other]):
                at = block * len(self._codes) + other
                # The block costs enough that a climb replaces it with the best on its column.
                first = Condition(column, blocks[block].tobytes(), self._cost + 1.5 * EXTRA_COST)
                second = Condition(other, chosen[at].tobytes(), self._cost + found[at, 1])
                merit = found[at, 0] - first.cost - second.cost
                yield Candidate(merit, tuple(sorted([first, second])))

    def _blocks(self, column: int) -> Bools:
        """Return conditions that cover a column: each bin, and overlapping runs of bins."""
        places, missing = np.arange(self._sizes.max()), self._sizes[column] - 1
        blocks = [places == at for at in range(missing + 1)]
        if not self._is_ordered[column]:
            return np.delete(blocks, missing - 1, axis=0)
        for width in (2, 4, 8, 16):
            for start in range(0, missing - width // 2, width // 2):
                blocks.append((places >= start) & (places < min(start + width, missing)))
        return np.array(blocks)

    def _best_conditions(self, totals: Floats) -> tuple[Bools, Floats]:
        """Return the best condition, its score and its cost, for one or more sets of columns."""
        chosen, found = np.zeros(totals.shape[:2], np.bool_), np.empty((len(totals), 2))
        sizes, is_ordered = (np.resize(a, len(totals)) for a in (self._sizes, self._is_ordered))
        best_conditions(totals, sizes, is_ordered, self._errors.null, chosen, found)
        return chosen, found

    def _climb(self, start: Candidate) -> Candidate:
        """Add, change or drop a condition while that gains merit. A pair stays at least a pair."""
        fewest = len(start.rule)
        while True:
            moves = (move for move in self._moves_from(start.rule) if len(move.rule) >= fewest)
            if (best := next(moves, start)).merit <= start.merit + 1e-6:
                return start
            start = best

    def _moves_from(self, rule: Rule, additions: int = 2) -> list[Candidate]:
        """Return the best rules that differ from this one in one condition, the best first."""
        if rule in self._moves:
            return self._moves[rule]
        totals = self._totals(rule)
        chosen, found = self._best_conditions(totals)
        gains, own = found[:, 0] - found[:, 1], [condition.column for condition in rule]
        others = [at for at in largest(gains, additions + len(own)).tolist() if at not in own]
        moves = []
        for column in own + others[: additions * (len(rule) < MOST_CONDITIONS)]:
            rest = tuple(condition for condition in rule if condition.column != column)
            if rest and column in own:
                moves.append(Candidate(self._errors.merit(rest, totals[column].sum(axis=0)), rest))
            if np.isfinite(gains[column]):
                new = Condition(column, chosen[column].tobytes(), self._cost + found[column, 1])
                changed = tuple(sorted([*rest, new]))
                moves.append(Candidate(found[column, 0] - sum(c.cost for c in changed), changed))
        return self._moves.setdefault(rule, sorted(moves, reverse=True))

    def _totals(self, rule: Rule) -> Floats:
        totals = np.zeros((len(self._codes), self._sizes.max(), 4))
        columns = np.array([condition.column for condition in rule], np.intp)
        chosen = np.array([c.chosen for c in rule], np.bool_).reshape(len(rule), totals.shape[1])
        totals_by_bin(self._codes, self._errors.amounts, columns, chosen, totals)
        return totals


def _clipped(excess: Floats) -> Floats:
    """Clip the largest positive errors, so that the search does not chase a few large claims."""
    positive = excess[excess > 0]
    if not len(positive):
        return excess
    return np.minimum(excess, np.quantile(positive, 1 - _CLIPPED_SHARE, method="higher"))
