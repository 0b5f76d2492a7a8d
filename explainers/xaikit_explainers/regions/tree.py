"""Growing the tree of regions, and fitting each region's main effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

import xaikit as xk
from xaikit.extend import Floats, Ints, track
from xaikit_explainers.mid.moments import Design, Moments, accumulate
from xaikit_explainers.mid.solve import Penalties, System
from xaikit_explainers.mid.tuning import Rows
from xaikit_explainers.regions.conditions import Path, cuts_of, holds
from xaikit_explainers.regions.splits import FEWEST_ROWS, Splitter

# From the strongest to the weakest. The strongest that is nearly as good as the best is used.
_PENALTIES = [
    Penalties(smoothing, shrinkage, 0.0)
    for smoothing, shrinkage in [(100, 30), (10, 3), (1, 1), (0.1, 0.1), (0.001, 0.01), (0, 1e-6)]
]
_NEARLY = 1.001
_PROPOSALS = 2
# A split must remove these shares of the variance that main effects leave, and of all the variance,
_LEAST_OF_RESIDUAL, _LEAST_OF_VARIANCE = 0.005, 0.001
_STANDARD_ERRORS = 2  # and its gain must be this many standard errors above zero.


def _coefficients(fit: xk.AdditiveSurrogate, design: Design) -> Floats:
    """Return a fit's coefficients in one array, with zeros for the design's further terms."""
    own = np.concatenate([[], *(term.coefficients for term in fit.components)])
    return np.pad(own, (0, design.size - len(own)))


class _Correction:
    """Fits main effects to some rows, with penalties that pull them towards an earlier fit.

    A small region thus keeps the effects of the region that it came from where it has few rows.
    """

    def __init__(self, design: Design, moments: Moments, start: xk.AdditiveSurrogate) -> None:
        self._design, self._moments, self._start = design, moments, _coefficients(start, design)
        residual = replace(moments, cross=moments.cross - moments.gram @ self._start)
        self._system = System(design, residual)

    def solve(self, penalties: Penalties) -> xk.AdditiveSurrogate:
        """Return the fit, whose terms average to zero over the rows."""
        moments, terms = self._moments, []
        changes = self._system.solve(penalties, len(self._design.terms))
        for change, span in zip(changes, self._design.spans, strict=True):
            coefficients = self._start[span] + change.coefficients
            mean = coefficients @ moments.mass[span] / moments.weight
            terms.append(xk.Term(change.axes, coefficients - mean))
        return xk.AdditiveSurrogate(moments.total / moments.weight, tuple(terms))


@dataclass(eq=False)
class Node:
    """A region, its fit, and the two regions into which it is divided, if it is."""

    path: Path
    fitting: Ints
    validation: Ints
    fit: xk.AdditiveSurrogate
    penalties: Penalties
    squares: Floats  # each validation row's weighted squared error
    children: list["Node"] = field(default_factory=list)

    def leaves(self) -> Iterator["Node"]:
        """Yield the regions that are not divided further, from the first branch to the last."""
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def refitted(
        self, design: Design, sums: Mapping["Node", Moments], start: xk.AdditiveSurrogate
    ) -> dict["Node", xk.AdditiveSurrogate]:
        """Return the fits of this region and of all those in it, given each leaf's sums."""
        first, *others = (sums[leaf] for leaf in self.leaves())
        fits = {self: _Correction(design, sum(others, first), start).solve(self.penalties)}
        for child in self.children:
            fits |= child.refitted(design, sums, fits[self])
        return fits


NO_FIT = xk.AdditiveSurrogate(0.0, ())


@dataclass(frozen=True)
class Grower:
    """Divides regions one at a time, always the one whose split gains most on validation rows."""

    design: Design
    splitter: Splitter
    fitting: Rows
    validation: Rows
    conditions: int

    def grow(self, most: int) -> Node:
        """Return the root of a tree with up to `most` leaves."""
        every = np.arange(len(self.fitting.y)), np.arange(len(self.validation.y))
        root = self._node((), *every, self.design, NO_FIT)
        variance = float(self.validation.weights @ self.validation.y**2)
        least = max(_LEAST_OF_RESIDUAL * root.squares.sum(), _LEAST_OF_VARIANCE * variance)
        splits: dict[Node, tuple[float, list[Node]]] = {}
        for _ in track(range(most - 1)):
            splits = {leaf: splits.get(leaf) or self._split(leaf, least) for leaf in root.leaves()}
            best = max(splits, key=lambda leaf: splits[leaf][0])
            best.children = splits[best][1]
            if not best.children:
                break
        return root

    def _node(
        self,
        path: Path,
        fitting: Ints,
        validation: Ints,
        design: Design,
        start: xk.AdditiveSurrogate,
    ) -> Node:
        """Fit a region's main effects, with the penalties that suit its validation rows."""
        correction = _Correction(design, accumulate(design, *self.fitting.take(fitting)), start)
        if len(validation) == 0:
            penalties = _PENALTIES[-2]
            return Node(
                path, fitting, validation, correction.solve(penalties), penalties, np.zeros(0)
            )
        rows, fits = self.validation.take(validation), list(map(correction.solve, _PENALTIES))
        sums = accumulate(design, *rows)
        errors = np.array([sums.squared_error(f.intercept, _coefficients(f, design)) for f in fits])
        at = int(np.argmax(errors <= max(_NEARLY * errors.min(), errors.min())))
        squares = rows.weights * (rows.y - fits[at].predict(rows.X)) ** 2
        return Node(path, fitting, validation, fits[at], _PENALTIES[at], squares)

    def _split(self, node: Node, least: float) -> tuple[float, list[Node]]:
        """Return the gain of a region's best split and its two sides, or 0 and no sides."""
        best: tuple[float, list[Node]] = (0.0, [])
        if node.squares.sum() <= least or len(node.fitting) < 2 * FEWEST_ROWS:
            return best
        used = list(dict.fromkeys(condition.features[0] for condition, _ in node.path))
        allowed = used if len(used) >= self.conditions else list(self.splitter.columns)
        rows = self.fitting.take(node.fitting)
        residuals = rows._replace(y=rows.y - node.fit.predict(rows.X))
        for condition in self.splitter.propose(residuals, allowed, _PROPOSALS):
            gains, sides = self._tried(node, condition)
            noise = _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5
            if gains.sum() > max(least, noise, best[0]):
                best = (float(gains.sum()), sides)
        return best

    def _tried(self, node: Node, condition: xk.Term) -> tuple[Floats, list[Node]]:
        """Return what a split gains on each of a region's validation rows, and its two sides.

        A split also lets its own feature's effect jump and bend at the cut. That is no interaction,
        so the gain is measured against the undivided region with the same freedom.
        """
        name, (axis,) = condition.features[0], condition.axes
        freer = Design([*self.design.terms, *self._freedom(axis, node)])
        gains = self._node(node.path, node.fitting, node.validation, freer, node.fit).squares
        fitting = holds(condition, self.fitting.X[name].take(node.fitting))
        validation = holds(condition, self.validation.X[name].take(node.validation))
        lower = bool(condition.coefficients[0]) or not isinstance(axis, xk.Steps)
        sides = []
        for met in (lower, not lower):
            rows = node.fitting[fitting == met], node.validation[validation == met]
            sides.append(self._node((*node.path, (condition, met)), *rows, self.design, node.fit))
            gains[validation == met] -= sides[-1].squares
        return gains, sides

    def _freedom(self, axis: xk.Axis, node: Node) -> list[tuple[xk.Axis]]:
        """Return the terms with which one main effect can do what a split on its feature does."""
        (own,) = node.fit[axis.feature,].axes
        if not isinstance(axis, xk.Steps) or not isinstance(own, xk.Linear):
            return []
        ends = own.knots[0], *cuts_of(axis), own.knots[-1]
        return [(axis,), (replace(own, knots=np.unique(ends)),)]
