"""Turning chosen steps into tables of bands."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

import xaikit as xk
from xaikit.extend import Floats, Ints, value_text
from xaikit_explainers.tariff.bins import Bins, Rows
from xaikit_explainers.tariff.rounding import Rounding
from xaikit_explainers.tariff.search import Step


@dataclass(frozen=True, eq=False)
class Table:
    """The table of one feature or one pair.

    Attributes
    ----------
    features : tuple of int
        The features' positions.
    sides : list of Bins
        Their bins.
    bands : list of numpy.ndarray
        For each feature, the band of every coefficient of its finest axis.
    exposure, shown, effects : numpy.ndarray
        By band: the share of the exposure, the rounded number, and its link-scale effect.
    """

    features: tuple[int, ...]
    sides: list[Bins]
    bands: list[Ints]
    exposure: Floats
    shown: Floats
    effects: Floats

    def on_finest_axes(self) -> xk.Term:
        """Return the table as a term with a coefficient for every possible cut point."""
        return xk.Term(tuple(side.axis for side in self.sides), self.effects[np.ix_(*self.bands)])

    def term(self) -> xk.Term:
        """Return the table as a term with only the cut points that it uses."""
        axes, bands = zip(*map(_coarsened, self.sides, self.bands), strict=True)
        return xk.Term(axes, self.effects[np.ix_(*bands)])

    def lines(self, problem: xk.Problem) -> Iterator[tuple[str, str, float, float]]:
        """Yield the table's name, a band in words, its exposure and its rounded number."""
        name = " × ".join(str(side.axis.feature) for side in self.sides)
        labels = [
            _labels(problem.schema[side.axis.feature], *_coarsened(side, bands))
            for side, bands in zip(self.sides, self.bands, strict=True)
        ]
        for cell in np.ndindex(*map(len, labels)):
            places, texts = zip(
                *(own[at] for own, at in zip(labels, cell, strict=True)), strict=True
            )
            yield name, " × ".join(texts), self.exposure[places], self.shown[places]


class Tables:
    """Makes the tables of any subset of steps."""

    def __init__(self, rows: Rows, bins: Sequence[Bins], rounding: Rounding) -> None:
        self._rows, self._bins, self._rounding = rows, bins, rounding
        self._exposures: dict[tuple[int, ...], Floats] = {}

    def of(self, steps: Sequence[Step], coefficients: Floats) -> list[Table]:
        """Return a table for each feature and pair in use. Its largest band has no effect."""
        by_term: dict[tuple[int, ...], list[tuple[Step, float]]] = {}
        for step, coefficient in zip(steps, coefficients, strict=True):
            by_term.setdefault(step.features, []).append((step, coefficient))
        in_order = sorted(by_term, key=lambda features: (len(features), features))
        return [self._table(features, by_term[features]) for features in in_order]

    def _table(self, features: tuple[int, ...], steps: list[tuple[Step, float]]) -> Table:
        sides = [self._bins[at] for at in features]
        chosen = np.array([step.conditions for step, _ in steps]).T
        bands = [
            side.bands([*own, *(side.given if len(sides) == 1 else ())])
            for side, own in zip(sides, chosen, strict=True)
        ]
        shape, cells = [own.max() + 1 for own in bands], np.ix_(*bands)
        effects, exposure = np.zeros(shape), np.zeros(shape)
        effects[cells] = sum(
            size * reduce(np.multiply.outer, map(_condition, sides, step.conditions))
            for step, size in steps
        )
        np.add.at(exposure, cells, self._exposure(features))
        shown = self._rounding.shown(effects - effects.flat[exposure.argmax()])
        finest = [own[side.of_coefficient] for own, side in zip(bands, sides, strict=True)]
        return Table(features, sides, finest, exposure, shown, self._rounding.effects(shown))

    def _exposure(self, features: tuple[int, ...]) -> Floats:
        if features not in self._exposures:
            shape = [len(self._bins[at]) for at in features]
            cells = np.ravel_multi_index(tuple(self._rows.codes[:, at] for at in features), shape)
            totals = np.bincount(cells, self._rows.exposure, int(np.prod(shape)))
            self._exposures[features] = totals.reshape(shape).astype(np.float64)
        return self._exposures[features]


def purified(tariff: xk.AdditiveSurrogate, background: xk.Sample) -> xk.AdditiveSurrogate:
    """Return a tariff with each pair's averages over the background moved into main effects.

    Its main effects are then its partial dependence, and its attributions are its Shapley values.
    """
    terms, intercept = [], tariff.intercept
    weights = background.weights / background.weights.sum()
    for term in tariff.components:
        if len(term.axes) == 1:
            terms.append(term)
            continue
        first, second = (a.mass(a.basis(background.X[a.feature]), weights) for a in term.axes)
        mean = float(first @ term.coefficients @ second)
        by_first, by_second = term.coefficients @ second - mean, first @ term.coefficients - mean
        rest = term.coefficients - by_first[:, None] - by_second - mean
        terms += [xk.Term(term.axes[:1], by_first), xk.Term(term.axes[1:], by_second)]
        terms.append(xk.Term(term.axes, rest))
        intercept += mean
    return xk.AdditiveSurrogate(intercept, tuple(terms))


def _condition(side: Bins, number: int) -> Floats:
    return np.asarray(side.conditions[number])


def _coarsened(side: Bins, bands: Ints) -> tuple[xk.Steps | xk.Categories, Ints]:
    """Return an axis without the cut points inside bands, and the band of each coefficient."""
    axis = side.axis
    if isinstance(axis, xk.Categories):
        return axis, bands
    is_cut = np.diff(bands[: axis.ordered_size]) != 0
    kept = np.array([True, *is_cut, *[True] * axis.has_missing])
    return replace(axis, breaks=axis.breaks[is_cut]), bands[kept]


def _labels(
    feature: xk.Feature, axis: xk.Steps | xk.Categories, bands: Ints
) -> list[tuple[int, str]]:
    """Return each band's number and its description, in the order of the axis."""
    if isinstance(axis, xk.Categories):
        texts = [value_text(level) for level in axis.levels]
    else:
        cuts = [f"{cut:,.15g}" for cut in axis.breaks]
        if feature.dtype.kind in "mM":
            cuts = [value_text(cut) for cut in feature.decode(axis.breaks)]
        between = [f"{low} to under {high}" for low, high in itertools.pairwise(cuts)]
        texts = [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"] if cuts else ["not missing"]
    members: dict[int, list[str]] = {}
    for band, text in zip(bands, texts + ["missing"] * axis.has_missing, strict=True):
        members.setdefault(band, []).append(text)
    return [(band, ", ".join(own)) for band, own in members.items()]
