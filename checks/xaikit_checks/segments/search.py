"""The search for segments in which actual and expected differ, on one half of the rows.

It proves nothing: what it finds is tested on other rows. A rule's *merit* is the z² of its miss,
less a cost for each condition, so that a condition is added only if noise would seldom earn it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xaikit.extend import Bools, Floats, Ints, largest
from xaikit_checks.segments.bins import Bins
from xaikit_checks.segments.scan import EXTRA_COST, best_conditions, signed_score, totals_by_bin

MOST_CONDITIONS, MOST_SEGMENTS = 3, 10
_STARTING_COLUMNS, _STARTING_LEVELS, _STARTING_RANGES = 20, 6, 4
_CLIMBS, _ROUNDS = 12, 3
_MASKING_MERIT = 10.0  # a segment with more merit may have drawn every climb to itself
_MARGIN = 0.05  # keeps slight misses in large segments from crowding out large misses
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


class Search:
    """A search of some rows, whose time is linear in the number of rows and of columns.

    Parameters
    ----------
    columns : sequence of Bins
        The columns' bins, for all rows.
    rows : numpy.ndarray
        The positions of the rows to search. The other arrays cover only those rows.
    excess, size, variance : numpy.ndarray
        Each row's actual − expected, what that is measured against, and its typical variance.
    """

    def __init__(
        self, columns: Sequence[Bins], rows: Ints, excess: Floats, size: Floats, variance: Floats
    ) -> None:
        self._codes = np.array([column.codes.take(rows) for column in columns])
        self._sizes = np.array([len(column) for column in columns])
        self._is_ordered = np.array([column.is_ordered for column in columns])
        self._cost = 6 + 2 * float(np.log(len(columns)))
        clipped = _clipped(excess)
        squares, total = clipped @ clipped or 1.0, size.sum() or 1.0
        variance = variance * (squares / (excess @ excess or 1.0))
        self._amounts = np.column_stack([np.ones(len(rows)), clipped, size, variance])
        # A gap between none and the overall gap is excused. Clipping moves both alike.
        self._no_gap = (clipped.sum() - excess.sum()) / total
        low, high = sorted([self._no_gap, clipped.sum() / total])
        self._null = np.array([low - _MARGIN, high + _MARGIN, clipped**2 @ clipped / squares])
        self._moves: dict[Rule, list[Candidate]] = {}

    def run(self) -> list[Rule]:
        """Return the best rule, and each further one with merit once earlier ones are repriced."""
        found: list[Rule] = []
        for _ in range(_ROUNDS):
            peaks, before = (
                sorted({self._climb(start) for start in self._starts()})[::-1],
                len(found),
            )
            for _, rule in peaks:
                rows = np.flatnonzero(rows_of(rule, self._codes))
                totals = self._amounts[rows].sum(axis=0)
                if not found or self._merit(totals, rule) > 0:
                    found.append(rule)
                    self._reprice(rows, totals)
            if not before < len(found) < MOST_SEGMENTS or peaks[0].merit < _MASKING_MERIT:
                break
        return list(dict.fromkeys(found))[:MOST_SEGMENTS]

    def _reprice(self, rows: Ints, totals: Floats) -> None:
        """Remove a segment's miss, so that overlapping rules get no merit from it."""
        self._moves.clear()
        shares = self._amounts[rows, 2] / totals[2] if totals[2] else 1 / len(rows)
        self._amounts[rows, 1] -= shares * (totals[1] - self._no_gap * totals[2])
        self._amounts[rows, 3] += shares * max(totals[1] * self._null[2], 0)

    def _starts(self) -> list[Candidate]:
        """Return the best single conditions, and the best pairs that start from a coarse block.

        The blocks cover each column whatever its own miss, so they lead to a pair of conditions
        neither of which shows anything alone.
        """
        singles, totals = self._moves_from((), _STARTING_COLUMNS), self._totals(())
        blocks = [(b,) for _, (one,) in singles for b in self._blocks(one.column, totals)]
        pairs = [
            move
            for rule in [*(rule for _, rule in singles), *blocks]
            for move in self._moves_from(rule)
            if len(move.rule) == 2
        ]
        best_by_columns = {tuple(c.column for c in move.rule): move for move in sorted(pairs)}
        return [*singles[: _CLIMBS // 2], *sorted(best_by_columns.values())[-_CLIMBS:]]

    def _blocks(self, column: int, totals: Floats) -> Iterator[Condition]:
        """Yield conditions that divide a column's rows into a few blocks."""
        rows, last = totals[column, :, 0], self._sizes[column] - 1
        if self._is_ordered[column]:
            block = ((np.cumsum(rows) - rows / 2) / rows.sum() * _STARTING_RANGES).astype(np.intp)
            block[last], block[last + 1 :] = _STARTING_RANGES + 1, -1
        else:
            block = np.argsort(largest(rows)).clip(max=_STARTING_LEVELS)
            block[last - 1], block[rows == 0] = -1, -1
        for number in np.unique(block[(block >= 0) & (rows > 0)]):
            # It costs enough that a climb replaces it with the best condition on its column.
            chosen = block == number
            yield Condition(column, chosen.tobytes(), self._cost + 2 * EXTRA_COST)

    def _climb(self, start: Candidate) -> Candidate:
        """Add, change or drop one condition at a time, for as long as that gains merit."""
        while (moves := self._moves_from(start.rule)) and moves[0].merit > start.merit + 1e-6:
            start = moves[0]
        return start

    def _moves_from(self, rule: Rule, additions: int = 2) -> list[Candidate]:
        """Return the best rules that differ from this one in one condition, the best first."""
        if rule in self._moves:
            return self._moves[rule]
        totals = self._totals(rule)
        chosen, found = np.zeros(totals.shape[:2], np.bool_), np.empty((len(totals), 2))
        best_conditions(totals, self._sizes, self._is_ordered, self._null, chosen, found)
        gains, own = found[:, 0] - found[:, 1], [condition.column for condition in rule]
        others = [at for at in largest(gains, additions + len(own)).tolist() if at not in own]
        moves = []
        for column in own + others[: additions * (len(rule) < MOST_CONDITIONS)]:
            rest = tuple(condition for condition in rule if condition.column != column)
            if rest and column in own:
                moves.append(Candidate(self._merit(totals[column].sum(axis=0), rest), rest))
            if np.isfinite(gains[column]):
                new = Condition(column, chosen[column].tobytes(), self._cost + found[column, 1])
                changed = tuple(sorted([*rest, new]))
                moves.append(Candidate(found[column, 0] - sum(c.cost for c in changed), changed))
        return self._moves.setdefault(rule, sorted(moves, reverse=True))

    def _totals(self, rule: Rule) -> Floats:
        totals = np.zeros((len(self._codes), self._sizes.max(), 4))
        columns = np.array([condition.column for condition in rule], np.intp)
        chosen = np.array([c.chosen for c in rule], np.bool_).reshape(len(rule), totals.shape[1])
        totals_by_bin(self._codes, self._amounts, columns, chosen, totals)
        return totals

    def _merit(self, totals: Floats, rule: Rule) -> float:
        score = signed_score(totals[1], totals[2], totals[3], self._null)
        return abs(score) - sum(condition.cost for condition in rule)


def _clipped(excess: Floats) -> Floats:
    """Clip the largest positive errors, so that the search does not chase a few large claims."""
    positive = excess[excess > 0]
    if not len(positive):
        return excess
    return np.minimum(excess, np.quantile(positive, 1 - _CLIPPED_SHARE, method="higher"))
