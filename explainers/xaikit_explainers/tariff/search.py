"""Finding a tariff's candidate steps, one at a time, by orthogonal least squares.

A step is a column of ones and zeros: a condition on one feature, or on each feature of a pair. Any
inner product with all the steps of a term follows from a table of totals by bin. So each new step
costs one pass over its rows, and every other step's exact gain is then known.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xaikit.extend import Floats, Ints, kernel, largest
from xaikit_explainers.tariff.bins import Bins, Rows

_ROWS_FOR_SCREENING = 20_000
_NEGLIGIBLE = 1e-9
_MOST_BANDS_IN_PAIR = 4  # of each feature, so that the pair's table can be read
_MAIN_EFFECTS_FIRST = 2e-4  # while a step of one explains this share of the variance


class Step(NamedTuple):
    """The positions of one feature or two, the number of a condition on each, and the step's sign.

    The sign is that which its coefficient must have, or 0 if it may have either.
    """

    features: tuple[int, ...]
    conditions: tuple[int, ...]
    sign: int


@dataclass(frozen=True)
class Pool:
    """Steps, and their least-squares problem: minimise the norm of ``root @ x - target``.

    The first `given` steps are the user's own cuts. `variance` is that of the predictions.
    """

    steps: list[Step]
    root: Floats
    target: Floats
    given: int
    variance: float


class _Term:
    """All the steps of one feature or one pair, with their gains."""

    def __init__(self, features: tuple[int, ...], bins: Sequence[Bins], start: int) -> None:
        self.features, self.sides = features, [bins[at] for at in features]
        first, *second = self.sides
        self.left, self.right = (
            first.conditions,
            second[0].conditions if second else np.ones((1, 1)),
        )
        self.shape = self.left.shape[1], self.right.shape[1]
        self.cells = slice(start, start + self.shape[0] * self.shape[1])
        signs = np.broadcast_arrays(first.signs[:, None], second[0].signs if second else 0)
        self.signs, self.is_open = np.sign(signs[0] + signs[1]), signs[0] * signs[1] >= 0
        self.is_used, self._bands = False, [side.bands([]) for side in self.sides]
        self.sums = self.squares = np.zeros(self.signs.shape)

    def totals(self, tables: Floats) -> Floats:
        """Return each step's total, given every term's totals by bin."""
        return self.left @ tables[self.cells].reshape(self.shape) @ self.right.T

    def best(self) -> tuple[float, tuple[int, int]]:
        """Return the largest fall in the squared error, and the step's two conditions."""
        is_open = self.is_open & (self.squares > _NEGLIGIBLE) & (self.signs * self.sums >= 0)
        gains = np.divide(self.sums**2, self.squares, out=np.zeros(is_open.shape), where=is_open)
        at = int(gains.argmax()) if gains.size else 0
        return float(gains.max(initial=0)), divmod(at, max(gains.shape[1], 1))

    def choose(self, conditions: tuple[int, ...]) -> None:
        """Record a step, and close those that would now make a thin band or too many."""
        self.is_used = True
        for side, (bins, condition) in enumerate(zip(self.sides, conditions, strict=True)):
            self._bands[side] = bands = bins.bands([condition], self._bands[side])
            most = _MOST_BANDS_IN_PAIR if len(self.sides) == 2 else len(bins)
            allowed = bins.allowed(bands, most)
            self.is_open &= allowed[None] if side else allowed[:, None]


class _Terms:
    """Some terms, whose tables by bin are laid end to end."""

    def __init__(self, features: Sequence[tuple[int, ...]], bins: Sequence[Bins]) -> None:
        self.each: list[_Term] = []
        self.size, self._zeros = 0, len(bins)
        for own in features:
            self.each.append(_Term(own, bins, self.size))
            self.size = self.each[-1].cells.stop

    def tabulate(self, codes: Ints, values: Floats, rows: Ints | None = None) -> Floats:
        """Return the totals of some rows' `values`, by bin of every term."""
        layout = [(*(*t.features, self._zeros)[:2], t.shape[1], t.cells.start) for t in self.each]
        tables, rows = np.zeros(self.size), np.arange(len(codes)) if rows is None else rows
        _add_by_bin(codes, values, rows, np.array(layout, np.intp).reshape(-1, 4), tables)
        return tables


@kernel
def _add_by_bin(codes: Ints, values: Floats, rows: Ints, layout: Ints, tables: Floats) -> None:
    for row in rows:
        own, value = codes[row], values[row]
        for at in range(len(layout)):
            cell = layout[at, 3] + own[layout[at, 0]] * layout[at, 2] + own[layout[at, 1]]
            tables[np.uintp(cell)] += value


def promising_pairs(
    rows: Rows, residuals: Floats, bins: Sequence[Bins], among: Sequence[int], most: int
) -> list[tuple[int, ...]]:
    """Return the pairs with a step that explains most of what the main effects leave."""
    some = np.linspace(
        0, len(residuals) - 1, min(len(residuals), _ROWS_FOR_SCREENING), dtype=np.intp
    )
    pairs, gains = list(itertools.combinations(sorted(among), 2)), []
    amounts = rows.weights * residuals, rows.weights
    for pair in pairs:
        terms = _Terms([pair], bins)
        (term,) = terms.each
        term.sums, inside = (term.totals(terms.tabulate(rows.codes, x, some)) for x in amounts)
        term.squares, term.signs = inside, 0 * term.signs  # main effects may yet turn the sign
        gains.append(term.best()[0])
    return [pairs[at] for at in largest(np.array(gains), most)]


class Search:
    """Chooses steps one at a time, each of which lowers the squared error the most."""

    def __init__(self, rows: Rows, bins: Sequence[Bins], pairs: Sequence[tuple[int, ...]]) -> None:
        self._rows = rows
        self._terms = terms = _Terms([*((at,) for at in range(len(bins))), *pairs], bins)
        centred = rows.eta - rows.weights @ rows.eta
        self._variance = float(rows.weights @ centred**2)
        self._of_all, sums, exposure = (
            terms.tabulate(rows.codes, amounts)
            for amounts in (rows.weights, rows.weights * centred, rows.exposure)
        )
        for term in terms.each:
            inside = term.totals(self._of_all)
            term.sums, term.squares = term.totals(sums), inside * (1 - inside)
            term.is_open &= term.totals(exposure) >= term.sides[0].least
        self._steps: list[Step] = []
        self._target: list[float] = []

    def pool(self, size: int, most_pairs: int) -> Pool:
        """Return the user's own cuts, and then the best other steps, up to `size` in all."""
        terms = self._terms
        given = [(t, at) for t in terms.each if len(t.features) == 1 for at in t.sides[0].given]
        size = max(size, len(given))
        # Row k holds the tables of the k-th orthonormal column. The first is the intercept.
        basis, root = np.empty((size + 1, terms.size)), np.zeros((size, size))
        basis[0] = self._of_all
        for term, at in given:
            if term.squares[at, 0] > _NEGLIGIBLE:  # otherwise one of its bands has no rows
                self._add(term, (at, 0), basis, root)
        count_given, noise = len(self._steps), (1e-12 * np.abs(self._rows.eta).max()) ** 2
        # A pair that came too early would stand in for a main effect, and use up one of the few.
        mains = [term for term in terms.each if len(term.features) == 1]
        for is_early, limit, share in ((True, size // 2, _MAIN_EFFECTS_FIRST), (False, size, 0)):
            while len(self._steps) < limit:
                found = ((*term.best(), term) for term in (mains if is_early else terms.each))
                gain, place, term = max(found, key=lambda best: best[0])
                if gain <= max(max(share, _NEGLIGIBLE) * self._variance, noise):
                    break
                self._add(term, place, basis, root)
                pairs = [t for t in terms.each if t.is_used and len(t.features) == 2]
                if len(pairs) >= most_pairs:
                    terms.each = mains + pairs
        count = len(self._steps)
        target = np.array(self._target)
        return Pool(self._steps, root[:count, :count], target, count_given, self._variance)

    def _add(self, term: _Term, place: tuple[int, int], basis: Floats, root: Floats) -> None:
        """Add a step to `basis` and `root` by Gram–Schmidt, and update every other step's gain."""
        count, rows = len(self._steps), self._rows
        left, right = term.left[place[0]], term.right[place[1]]
        inside = np.ones(len(rows.codes), np.bool_)
        for feature, condition in zip(term.features, (left, right), strict=False):
            inside &= (condition > 0).take(rows.codes[:, feature])
        is_most = 2 * np.count_nonzero(inside) > len(inside)  # then the other rows are quicker
        tables = self._terms.tabulate(rows.codes, rows.weights, np.flatnonzero(inside != is_most))
        tables = self._of_all - tables if is_most else tables
        overlaps = basis[: count + 1, term.cells] @ np.outer(left, right).ravel()
        norm = np.sqrt(term.squares[place])
        basis[count + 1] = (tables - overlaps @ basis[: count + 1]) / norm
        root[: count + 1, count] = *overlaps[1:], norm
        self._target.append(along := term.sums[place] / norm)
        for other in self._terms.each:
            totals = other.totals(basis[count + 1])
            other.sums, other.squares = other.sums - along * totals, other.squares - totals**2
        term.choose(conditions := place[: len(term.features)])
        self._steps.append(Step(term.features, conditions, int(term.signs[place])))
