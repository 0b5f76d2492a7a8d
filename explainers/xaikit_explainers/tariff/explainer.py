"""The tariff explainer: its settings, its frontier, and the choice of its size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit import extend
from xaikit.extend import Floats, Name, counted, percent
from xaikit_explainers.common import refuse_coarse_groups, require_optional_counts
from xaikit_explainers.tariff.bins import Bins, Rows, binned
from xaikit_explainers.tariff.rounding import Amounts, Factors, Points, Rounding
from xaikit_explainers.tariff.search import Pool, Search, promising_pairs
from xaikit_explainers.tariff.subsets import Subset, best_subsets
from xaikit_explainers.tariff.tables import Table, Tables, purified

_SIZES = (2, 5, 10, 15, 20, 30, 40, 50, 65, 80, 100)
_MOST_PARAMETERS, _MOST_IN_PAIRS = 500, 20
_SPARE_STEPS = 1.5  # the pool holds this many times the steps of the largest tariff
_WORTHWHILE = 0.0005  # the share of the variance that each parameter must explain, at the knee


class _Fits(NamedTuple):
    bins: list[Bins]
    tariffs: dict[int, list[Table]]  # by their number of parameters
    size: int  # of the chosen one
    rounding: Rounding


@dataclass(frozen=True)
class Tariff:
    """A surrogate that is a small table of bands, such as a rating engine can load.

    Cut points, merged levels and a few pair terms are chosen together, by least squares on the
    model's link-scale predictions. Cut points are round. In each table, the band with the most
    exposure has the factor 1. Factors are rounded, and the base rate is then set so that the
    tariff's total equals the model's. On a logit link it is a scorecard, in whole points.

    The result's ``tables["bands"]`` lists the tariff. ``tables["frontier"]`` gives the held-out
    fidelity and skill of smaller and larger ones.

    Parameters
    ----------
    max_parameters : int, optional
        The most parameters, up to 500. A parameter is one step or merged level, of one feature or
        a pair. By default the size is the knee of the frontier, beyond which a further parameter
        explains less than 0.05% of the variance.
    increasing, decreasing : sequence of names
        The features with which the price may only rise, or only fall, for every policy.
    cuts : mapping, optional
        From a numeric feature's name to its cut points. It gets exactly these, and each counts as a
        parameter. A band includes its lower end.
    min_exposure : float
        The smallest share of the exposure in any band, unless `cuts` makes a smaller one.
    max_pairs : int
        The most pairs of features that get a table. Each has at most 4 by 4 bands.
    decimals : int
        The number of decimals of a factor.
    points_to_double : float
        On a logit link, the number of points by which a score must fall to double the odds.
    name : str
        The name of this explainer in results and comparisons.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from xaikit_explainers import Tariff
    >>> data = pd.DataFrame({"age": np.arange(18, 78).repeat(10)})
    >>> problem = xk.Problem(lambda X: np.where(X["age"] < 25, 150.0, 100.0), data, link="log")
    >>> xk.explain(problem, Tariff()).tables["bands"][["term", "band", "factor"]].round(3)
         term        band  factor
    0  (base)               100.0
    1     age    under 25     1.5
    2     age  25 or more     1.0
    """

    max_parameters: int | None = None
    increasing: Sequence[Name] = ()
    decreasing: Sequence[Name] = ()
    cuts: Mapping[Name, Sequence[Any]] = field(default_factory=dict)
    min_exposure: float = 0.002
    max_pairs: int = 8
    decimals: int = 3
    points_to_double: float = 20
    name: str = "tariff"
    asks_model: ClassVar[bool] = False
    is_random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_optional_counts(max_parameters=self.max_parameters, decimals=self.decimals)
        extend.require_count("max_pairs", self.max_pairs, 0)
        if (self.max_parameters or 0) > _MOST_PARAMETERS:
            raise xk.InputError(f"max_parameters may be at most {_MOST_PARAMETERS}; lower it.")
        if not (isinstance(self.min_exposure, Real) and 0 <= self.min_exposure <= 0.5):
            raise xk.InputError(
                f"min_exposure is a share of the exposure, up to 0.5, not {self.min_exposure!r}."
            )
        if not (isinstance(self.points_to_double, Real) and 0 < self.points_to_double < np.inf):
            raise xk.InputError(f"points_to_double must be above 0, not {self.points_to_double!r}.")
        if not isinstance(self.cuts, Mapping):
            raise xk.InputError("Give cuts as a dict, from a feature's name to its cut points.")

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Fit tariffs of many sizes, and return the chosen one with their frontier."""
        refuse_coarse_groups(problem, "no table can list them")
        data, notes = problem.data.without_zero_weights(), list[str]()
        trial = fits = self._fit(problem, data, notes)
        # The held-out rows are the same for every seed, so that a tariff does not depend on one.
        if (split := problem.with_seed(0).holding_out()).test is not problem.test:
            trial = self._fit(split, split.data.without_zero_weights(), [])
            notes.append("Its frontier is of fits to four fifths of the rows, scored on the rest.")
        frontier = _frontier(split, trial.bins, trial.tariffs)
        nearest = (frontier["parameters"] - fits.size).abs().idxmin()
        frontier["chosen"] = frontier.index == nearest
        tables, rounding = fits.tariffs[fits.size], fits.rounding
        terms = tuple(table.term() for table in tables)
        without_base = xk.AdditiveSurrogate(0.0, terms).predict(data.X)
        intercept = extend.balancing_shift(problem, data, without_base)
        lines = [line for table in tables for line in table.lines(problem)]
        bands = pd.DataFrame(
            [("(base)", "", 1.0, rounding.base(intercept)), *lines],
            columns=["term", "band", "exposure", rounding.name],
        )
        notes.insert(0, self._summary(fits.size, frontier))
        if problem.data.whole is not None:
            notes.append(f"The tariff is fitted and rebalanced on a sample of {len(data):,} rows.")
        scorecard = rounding.scorecard if isinstance(rounding, Points) else None
        surrogate = xk.AdditiveSurrogate(intercept, terms, scorecard=scorecard)
        pure = purified(surrogate, problem.background)
        mains = tuple(term for term in pure.components if len(term.axes) == 1)
        result = xk.Explanation(
            surrogate=surrogate,
            without_pairs=xk.AdditiveSurrogate(pure.intercept, mains),
            tables={"bands": bands, "frontier": frontier},
            settings={"parameters": fits.size},
            notes=notes,
        )
        return extend.with_parts_of_terms(result, pure, problem, rows)

    def _fit(self, problem: xk.Problem, train: xk.Sample, notes: list[str]) -> _Fits:
        """Fit a tariff of every size, and choose one of them."""
        rows, bins, pool = self._search(problem, train, notes)
        if pool.given > (self.max_parameters or pool.given):
            raise xk.InputError(
                f"The cuts alone need {pool.given} parameters; raise max_parameters, or give fewer."
            )
        sizes = {*_SIZES, self.max_parameters or 0} - {0}
        subsets = {len(own.steps): own for own in best_subsets(pool, list(sizes))}
        maker = Tables(rows, bins, rounding := self._rounding(problem, pool))
        tariffs = {
            size: maker.of([pool.steps[at] for at in own.steps], own.coefficients)
            for size, own in sorted(subsets.items())
        }
        return _Fits(bins, tariffs, self._size(subsets, pool), rounding)

    def _search(
        self, problem: xk.Problem, train: xk.Sample, notes: list[str]
    ) -> tuple[Rows, list[Bins], Pool]:
        """Bin the rows, and find the steps from which tariffs of every size are chosen."""
        problem.schema.names(list(self.cuts))
        rows, bins, residuals, strengths = binned(
            problem, train, self.cuts, self._directions(problem), self.min_exposure
        )
        pairs = []
        if self.max_pairs:
            leading = extend.largest(strengths, _MOST_IN_PAIRS).tolist()
            pairs = promising_pairs(rows, residuals, bins, leading, 2 * self.max_pairs + 3)
            if len(bins) > _MOST_IN_PAIRS:
                notes.append(f"Pairs are among the {_MOST_IN_PAIRS} features with the most effect.")
        size = round(_SPARE_STEPS * max(*_SIZES, self.max_parameters or 0))
        return rows, bins, Search(rows, bins, pairs).pool(size, self.max_pairs)

    def _directions(self, problem: xk.Problem) -> dict[Name, int]:
        rising, falling = map(problem.schema.names, (self.increasing, self.decreasing))
        for name in (*rising, *falling):
            feature = problem.schema[name]
            if name in rising and name in falling:
                raise xk.InputError(f"{name!r} is both increasing and decreasing; choose one.")
            if feature.levels is not None and feature.ordered_levels is None:
                raise xk.InputError(
                    f"The levels of {name!r} have no order, so the price cannot rise or fall with "
                    "it; make the column an ordered category."
                )
        return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)

    def _rounding(self, problem: xk.Problem, pool: Pool) -> Rounding:
        by_link: dict[str, Rounding] = {
            "log": Factors(self.decimals),
            "logit": Points(self.points_to_double),
        }
        return by_link.get(problem.link.name) or Amounts(self.decimals, pool.variance**0.5)

    def _size(self, subsets: Mapping[int, Subset], pool: Pool) -> int:
        if self.max_parameters is not None:
            return max(size for size in subsets if size <= self.max_parameters)
        price = _WORTHWHILE * pool.variance
        return max(sorted(subsets), key=lambda size: subsets[size].explained - price * size)

    def _summary(self, parameters: int, frontier: pd.DataFrame) -> str:
        """Say how large the tariff is, and what its simplicity costs."""
        chosen, largest = frontier[frontier["chosen"]].iloc[0], frontier.iloc[-1]
        size = counted(parameters, "parameter")
        text = f"The tariff has {size}{', the knee of the frontier' * (not self.max_parameters)}."
        if np.isnan(chosen["r2"]):
            return text
        text += f" On held-out rows it explains {percent(chosen['r2'])} of the model's variance"
        if not np.isnan(chosen["skill_kept"]):
            text += f", and keeps {percent(chosen['skill_kept'])} of its skill"
        if largest["chosen"]:
            return text + "."
        return f"{text}. With {largest['parameters']} it would explain {percent(largest['r2'])}."


def _frontier(
    problem: xk.Problem, bins: Sequence[Bins], tariffs: Mapping[int, list[Table]]
) -> pd.DataFrame:
    """Return each tariff's size, and its scores on held-out rows once it is rebalanced."""
    used = {at for tables in tariffs.values() for table in tables for at in table.features}

    def predictions(rows: xk.Sample) -> Iterator[Floats]:
        bases = {at: bins[at].axis.basis(rows.X[bins[at].axis.feature]) for at in used}
        for tables in tariffs.values():
            terms = (t.on_finest_axes().at([bases[at] for at in t.features]) for t in tables)
            yield sum(terms, np.zeros(len(rows)))

    scores = [{"r2": np.nan, "skill_kept": np.nan}] * len(tariffs)
    if problem.test is not None:
        train, test = problem.data.without_zero_weights(), problem.test.without_zero_weights()
        shifts = [extend.balancing_shift(problem, train, fit) for fit in predictions(train)]
        fits = zip(predictions(test), shifts, strict=True)
        scores = [extend.score_fit(problem, test, fit + shift) for fit, shift in fits]
    cells = [sum(table.effects.size for table in tables) for tables in tariffs.values()]
    return pd.DataFrame({"parameters": list(tariffs), "cells": cells}).join(pd.DataFrame(scores))
