"""The MID explainer."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit_explainers.mid.design import Design, make_axes
from xaikit_explainers.mid.moments import accumulate
from xaikit_explainers.mid.screening import Pair, fit_together, strongest_pairs
from xaikit_explainers.mid.solve import solve

MOST_COEFFICIENTS = 10_000
_MOST_PAIR_COEFFICIENTS = 2500


@dataclass(frozen=True)
class MID:
    """Maximum Interpretation Decomposition: a surrogate of main effects and pairs.

    They are fitted to η by least squares. Every term is centred, and a pair is centred along each
    of its axes, so main effects hold all that they can.
    The method is that of Asashiba, Kozuma and Iwasawa (arXiv 2506.08338).

    Parameters
    ----------
    interactions : "auto", "all", None or sequence of pairs of names
        ``"auto"`` fits all pairs if the data can support them, and else the strongest.
    knots, pair_knots : int, optional
        The most knots of a numeric feature in its main effect, and in a pair. By default they grow
        with the number of rows.
    smoothing : float
        The weight of the roughness penalty along numeric and ordered features.
    basis : {"linear", "constant"}
        Whether numeric effects are piecewise linear, or steps.
    """

    interactions: str | Sequence[Sequence[xk.Name]] | None = "auto"
    knots: int | None = None
    pair_knots: int | None = None
    smoothing: float = 0.001
    basis: str = "linear"
    name: str = "mid"
    first_choice: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.basis not in ("linear", "constant"):
            raise xk.InputError(f"basis must be 'linear' or 'constant', not {self.basis!r}.")
        for setting in ("knots", "pair_knots"):
            if getattr(self, setting) is not None:
                xk.require_count(setting, getattr(self, setting), least=2)
        if not 0 <= self.smoothing < np.inf:
            raise xk.InputError(f"smoothing must be 0 or more, not {self.smoothing!r}.")
        if isinstance(self.interactions, int | str) and self.interactions not in ("auto", "all"):
            raise xk.InputError(
                "interactions must be 'auto', 'all', None or a list of pairs of features, "
                f"not {self.interactions!r}."
            )

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Fit the surrogate to the model's predictions on the problem's data."""
        data = problem.data.without_zero_weights()
        X, eta, weights = data.X, problem.engine.predict(data), data.weights / data.weights.mean()
        knots, pair_knots = self._knot_counts(len(data), len(problem.features))

        def axes_of(feature: xk.Feature) -> list[xk.Axis]:
            return make_axes(feature, X[feature.name], (knots, pair_knots), self.basis)

        axes = xk.in_parallel(axes_of, problem.schema.values())
        mains = [(main,) for main, _ in axes]
        pairs = self._pairs(problem, {axis.feature: axis for _, axis in axes})
        notes = []
        room = min(_MOST_PAIR_COEFFICIENTS, len(data) // 5)
        if self.interactions == "auto" and not fit_together(pairs, room):
            residuals = eta - self._fit(Design(mains), X, eta, weights).predict(X)
            strongest = strongest_pairs(pairs, X, residuals, weights, room)
            notes.append(f"Fits the {len(strongest)} strongest of {len(pairs):,} pairs.")
            pairs = strongest
        surrogate = self._fit(Design([*mains, *pairs]), X, eta, weights)
        settings = {"knots": knots, "pair_knots": pair_knots, "pairs": len(pairs)}
        return xk.Explanation(surrogate=surrogate, settings=settings, notes=notes)

    def _knot_counts(self, rows: int, features: int) -> tuple[int, int]:
        knots = np.clip(min(np.sqrt(rows) / 3, rows / (8 * features), 3000 / features), 3, 100)
        pair_knots = np.clip(rows**0.25 / 2, 3, 12)
        return self.knots or int(knots), self.pair_knots or int(pair_knots)

    def _pairs(self, problem: xk.Problem, axes: dict[xk.Name, xk.Axis]) -> list[Pair]:
        if isinstance(self.interactions, str):
            return list(itertools.combinations(axes.values(), 2))
        named = problem.schema.pairs([] if self.interactions is None else self.interactions)
        return [(axes[one], axes[other]) for one, other in named]

    def _fit(
        self, design: Design, X: pd.DataFrame, eta: xk.Floats, weights: xk.Floats
    ) -> xk.AdditiveSurrogate:
        if design.size > MOST_COEFFICIENTS:
            largest = max(design.terms, key=lambda axes: max(axis.size for axis in axes))[0]
            raise xk.InputError(
                f"MID would have {design.size:,} coefficients, over its limit of "
                f"{MOST_COEFFICIENTS:,}; use fewer pairs or knots, or merge levels "
                f"({largest.feature!r} has {largest.size:,})."
            )
        intercept = float(np.average(eta, weights=weights))
        moments = accumulate(design, X, eta - intercept, weights)
        return xk.AdditiveSurrogate(intercept, tuple(solve(design, moments, self.smoothing)))
