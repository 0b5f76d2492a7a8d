"""The explainer that finds regions within which the model is nearly additive."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Name, as_numbers, counted, joined, require_count
from xaikit_explainers.mid.explainer import MID, Terms
from xaikit_explainers.mid.moments import Design, Moments, accumulate
from xaikit_explainers.mid.tuning import Rows
from xaikit_explainers.regions import scores
from xaikit_explainers.regions.conditions import describe
from xaikit_explainers.regions.disagreement import Disagreement, Measured
from xaikit_explainers.regions.splits import Splitter
from xaikit_explainers.regions.tree import NO_FIT, Grower, Node

_MAX_ROWS = 100_000  # on which the regions are chosen
_MAX_VALUES = 2_000_000  # rows times features, likewise
_MAX_KNOTS, _MAX_SEARCH_KNOTS = 200, 14
_MAX_LEVELS, _MAX_SEARCH_LEVELS = 200, 15  # of a category with many; the rest are merged


@dataclass(frozen=True)
class Regions:
    """A surrogate that is additive within a few regions, each described by a short rule.

    Explanation methods disagree where features interact. This one divides the rows so that main
    effects alone fit the model's link-scale predictions within each region. It stops when no split
    helps on validation rows, so an additive model gets one region.

    The result's ``surrogate`` is an `xaikit.RegionalSurrogate`. Its tables are:

    - ``regions``: each region's ``rule``, ``coverage``, mean ``prediction``, and its held-out
      ``error`` and ``disagreement``, each also as it was before dividing.
    - ``region_gains``: the shares of the unexplained variance and of the disagreement that the
      regions remove.
    - ``region_effects``: each region's main effects.

    The disagreement is the squared difference between what partial dependence and occlusion credit
    a feature with, summed over the features and averaged over held-out rows. It is measured against
    the whole background, and then against the part of it that is in each row's own region.

    Parameters
    ----------
    max_regions : int
        The maximum number of regions.
    conditions : int
        The maximum number of features in a region's rule.
    min_coverage : float
        The smallest share of the total weight that a region may have.
    samples : int
        About the most model predictions to spend on measuring the disagreement; 0 leaves it out.
    name : str
        The name of this explainer in results and comparisons.

    References
    ----------
    Laberge, G., Pequignot, Y., Marchand, M. and Khomh, F. (2024). Tackling the XAI disagreement
    problem with regional explanations. AISTATS.

    Examples
    --------
    >>> import xaikit as xk
    >>> from xaikit_explainers import Regions
    >>> data = xk.simulate_motor(1000)[["DriverAge", "Power"]]
    >>> problem = xk.Problem(lambda X: X["Power"] * (X["DriverAge"] <= 30), data)
    >>> result = xk.explain(problem, Regions(samples=10_000))
    >>> result.tables["regions"]["rule"].tolist()
    ['DriverAge ≤ 30', 'DriverAge > 30']
    """

    max_regions: int = 8
    conditions: int = 4
    min_coverage: float = 0.01
    samples: int = 1_000_000
    name: str = "regions"
    estimator: ClassVar[str] = "additive surrogate within regions"

    def __post_init__(self) -> None:
        for setting, least in (("max_regions", 1), ("conditions", 1), ("samples", 0)):
            require_count(setting, getattr(self, setting), least)
        if not (isinstance(self.min_coverage, Real) and 0 <= float(self.min_coverage) <= 0.5):
            raise xk.InputError(
                f"min_coverage must be a share from 0 to 0.5, not {self.min_coverage!r}."
            )

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Return the regions and their additive fits, scored on rows that were not fitted."""
        notes = []
        if problem.test is None:
            problem = problem.holding_out()
            if problem.test is None:
                raise xk.NotApplicable("there are too few rows to hold any out")
            notes.append("Scores the regions on a fifth of the data, held out from their fit.")
        data, test = problem.data.without_zero_weights(), problem.test.without_zero_weights()
        surrogate, undivided = self._fit(problem, data, notes)
        disagreements = self._disagreements(problem, test, surrogate, notes)
        tables = scores.score(problem, test, surrogate, undivided, disagreements)
        return xk.Explanation(
            surrogate=surrogate,
            tables=tables | {"region_effects": scores.effects(problem, surrogate, data)},
            settings={"regions": len(surrogate.regions)},
            probes="data",
            notes=notes,
        )

    def _fit(
        self, problem: xk.Problem, data: xk.Sample, notes: list[str]
    ) -> tuple[xk.RegionalSurrogate, xk.AdditiveSurrogate]:
        """Return the surrogate, and the fit of main effects to all rows as one region."""
        eta, unit = problem.engine.predict(data), float(data.weights.mean())
        mean = float(np.average(eta, weights=data.weights))
        grower = self._grower(problem, data, Rows(data.X, eta - mean, data.weights / unit), notes)
        can_interact = len(problem.features) > 1 and np.ptp(eta) > 0
        root = grower.grow(self.max_regions if can_interact else 1)
        leaves = list(root.leaves())

        def with_fits(fits: dict[Node, xk.AdditiveSurrogate]) -> xk.RegionalSurrogate:
            regions = (
                xk.Region(
                    describe(leaf.path, problem.schema, data.X),
                    tuple(condition for condition, met in leaf.path if met),
                    tuple(condition for condition, met in leaf.path if not met),
                    fits[leaf],
                )
                for leaf in leaves
            )
            return xk.RegionalSurrogate(tuple(regions))

        drafted = with_fits({leaf: leaf.fit for leaf in leaves})
        sums = problem.total(partial(_moments, grower.design, drafted, mean, unit), data)
        fits = root.refitted(grower.design, {leaves[at]: own for at, own in sums.items()}, NO_FIT)
        fits = {
            node: replace(fit, intercept=fit.intercept + mean, link=problem.link.name)
            for node, fit in fits.items()
        }
        if data.whole is not None:
            notes.append("The final fit and its errors use every partition of the data.")
        return with_fits(fits), fits[root]

    def _grower(self, problem: xk.Problem, data: xk.Sample, rows: Rows, notes: list[str]) -> Grower:
        """Choose the rows, and the knots and levels, with which the regions are found."""
        features = len(problem.features)
        most = int(np.clip(_MAX_VALUES // features, 10_000, _MAX_ROWS))
        order = problem.rng("regions").permutation(len(data))[:most]
        if len(order) < len(data):
            notes.append(f"Chooses the regions on {len(order):,} rows, and then fits them to all.")
        validation, fitting = map(rows.take, np.split(order, [len(order) // 4]))

        terms, count = Terms(MID(interactions=None), problem, data), len(fitting.y)
        knots = int(
            np.clip(min(count**0.5, count / (6 * features), 1200 / features), 2, _MAX_KNOTS)
        )
        design = Design(
            [(_at_every_value(a, data.X, knots),) for (a,) in terms.mains(knots, _MAX_LEVELS)]
        )
        few = int(np.clip(knots // 3, 2, _MAX_SEARCH_KNOTS))
        axes = {axis.feature: axis for (axis,) in terms.mains(few, _MAX_SEARCH_LEVELS)}
        columns: dict[Name, xk.Axis] = {
            name: axes[name] if feature.levels is None else xk.Categories.of(feature, data.X[name])
            for name, feature in problem.schema.items()
            if not feature.is_coarse
        }
        if unread := [str(name) for name in axes if name not in columns]:
            notes.append(f"No rule uses {joined(unread)}, with too many combinations to be read.")
        for (axis,) in design.terms:
            if isinstance(axis, xk.Categories) and len(axis.merged):
                notes.append(f"Merges the {len(axis.merged):,} rarest levels of {axis.feature}.")
        splitter = Splitter(axes, columns, self.min_coverage * fitting.weights.sum())
        return Grower(design, splitter, fitting, validation, self.conditions)

    def _disagreements(
        self,
        problem: xk.Problem,
        test: xk.Sample,
        surrogate: xk.RegionalSurrogate,
        notes: list[str],
    ) -> list[Measured] | None:
        if not self.samples:
            return None
        if problem.engine.route == "stored":
            notes.append("The disagreement is not measured, since the model cannot be called.")
            return None
        numbers = surrogate.locate(test.X), surrogate.locate(problem.background.X)
        measure = Disagreement(problem, test, *numbers, problem.afford(self.samples, 1))
        found = measure.by_region(len(surrogate.regions))
        if not measure.is_exact:
            notes.append("Estimates the disagreement from sampled held-out and background rows.")
        if unknown := sum(np.isnan(region.means[0]) for region in found):
            notes.append(
                f"The disagreement leaves out {counted(int(unknown), 'region')} with no held-out "
                "or no background rows."
            )
        return found


def _at_every_value(axis: xk.Axis, X: pd.DataFrame, most: int) -> xk.Axis:
    """Give a number with few values a knot at each, since quantiles would skip the rare ones."""
    if not isinstance(axis, xk.Linear):
        return axis
    values = pd.unique(as_numbers(X[axis.feature]))
    knots = values[np.isfinite(values)]
    return replace(axis, knots=np.sort(knots)) if len(knots) <= most else axis


def _moments(
    design: Design,
    surrogate: xk.RegionalSurrogate,
    mean: float,
    unit: float,
    problem: xk.Problem,
    rows: xk.Sample,
) -> dict[int, Moments]:
    """Return the least-squares sums of each region."""
    every = Rows(rows.X, problem.engine.predict(rows) - mean, rows.weights / unit)
    numbers = surrogate.locate(rows.X)
    return {
        number: accumulate(design, *every.take(np.flatnonzero(numbers == number)))
        for number in range(len(surrogate.regions))
    }
