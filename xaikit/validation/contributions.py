"""Sharing a mean prediction among the features, at a cost that is linear in the rows.

A row's link-scale Shapley values are put on the response scale as in `Attributions.on_response`:
they are multiplied by a *slope*. Slopes are cheap, and are known for every row. Shapley values are
not, so they are computed for a sample, and each other row gets the sample's mean for similar values
of that feature. The sample's leave-one-out residuals correct the error of that. This is the
regression estimator of survey sampling, and it is exact if the sample is all the rows.

A *walk* goes from a donor row to the explained row, changing one feature at a time in some order,
and credits each feature with the change in the prediction. Every row takes the same walks, so that
their errors largely cancel between two similar tables.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.features import Feature
from xaikit.data.ranks import counts_below
from xaikit.data.sample import Sample
from xaikit.engine.engine import Engine
from xaikit.engine.links import IDENTITY, SOFTMAX, Link, mean_slope
from xaikit.measures.weighted import Estimate
from xaikit.problem.problem import Problem

FEWEST_WALKS, _MOST_WALKS = 4, 32  # each is taken in its order, and in the reverse order
_ROWS_PER_CELL, _MOST_CELLS = 15, 100
_ROWS_CENTRED = 600

Credit = Callable[[Sample], Floats]  # link-scale values, of shape (walks, rows, features)


@dataclass(frozen=True)
class Contributions:
    """Each feature's part of a mean prediction, or of a change in it.

    Attributes
    ----------
    by_walk : numpy.ndarray of shape (walks, features)
        The estimate from each walk. Exact Shapley values count as one walk.
    variance : numpy.ndarray
        The variance that comes from sampling the rows.
    """

    by_walk: Floats
    variance: Floats

    def __add__(self, other: "Contributions") -> "Contributions":
        return Contributions(self.by_walk + other.by_walk, self.variance + other.variance)

    def __mul__(self, factor: float) -> "Contributions":
        return Contributions(self.by_walk * factor, self.variance * factor**2)

    def __sub__(self, other: "Contributions") -> "Contributions":
        return self + other * -1

    def pooled(self) -> "Contributions":
        """Return the mean over the walks, with their spread added to the variance."""
        walks = len(self.by_walk)
        spread = self.by_walk.var(axis=0, ddof=1) / walks if walks > 1 else 0
        return Contributions(self.by_walk.mean(axis=0, keepdims=True), self.variance + spread)

    def adding_up(self, total: float) -> tuple[Floats, Floats]:
        """Return values that add up to `total`, and their standard errors.

        What sampling has left over is shared out in proportion to each feature's variance.
        """
        values = self.by_walk.mean(axis=0)
        shares = self.variance if self.variance.any() else np.abs(values)
        if shares.any():
            values = values + (total - values.sum()) * shares / shares.sum()
        return values, np.sqrt(self.pooled().variance)


def invertible_link(*problems: Problem) -> Link:
    """Return the problems' link if they share one that gives the response; else the identity."""
    link = problems[0].link
    return link if link != SOFTMAX and all(p.link == link for p in problems) else IDENTITY


def engine_on(link: Link, problem: Problem) -> Engine:
    """Return a problem's engine on the scale that `invertible_link` chose."""
    return problem.engine if link == problem.link else problem.engine.on_response()


def walk_cost(problem: Problem) -> int:
    """Return how many predictions one row needs for a walk and its reverse."""
    return 2 * (len(problem.features) + 1)


def orders_for(problem: Problem, rows: int, budget: int) -> Ints:
    """Draw each feature's place in as many walks as `budget` predictions allow for `rows` rows."""
    walks = int(np.clip(budget // (rows * walk_cost(problem)), FEWEST_WALKS, _MOST_WALKS))
    places = np.tile(np.arange(len(problem.features)), (walks, 1))
    return problem.rng("orders").permuted(places, axis=1)


def walked(engine: Engine, donors: Sample, orders: Ints, rows: Sample) -> Floats:
    """Return the credits of each walk from a donor, averaged with those of its reverse."""
    walks, features = orders.shape
    places = np.concatenate([orders, features - 1 - orders])
    masks = places < np.arange(features + 1)[:, None, None]
    eta = engine.mixed(rows, donors.take(np.tile(np.arange(walks), 2)), masks)
    steps = np.diff(eta, axis=1).transpose(2, 0, 1)
    credits = np.take_along_axis(steps, places[:, None], axis=2)
    return np.asarray((credits[:walks] + credits[walks:]) / 2)


def mean_contributions(
    problem: Problem, rows: Sample, slopes: Floats, credit: Credit, most: int
) -> Contributions:
    """Estimate the weighted mean of slope × credit, calling `credit` for at most `most` rows."""
    drawn = np.arange(len(rows))
    if len(rows) > most:
        drawn = np.sort(problem.rng("contributions").choice(len(rows), most, replace=False))
    values = credit(rows.take(drawn))
    shares = rows.weights / rows.weights.sum()
    by_walk = np.einsum("wrf,r->wf", values, (shares * slopes)[drawn])
    variance = np.zeros(len(problem.features))
    if rows.whole is not None:  # the rows are themselves a sample
        by_row = values.mean(axis=0).T * slopes[drawn]
        variance += [Estimate(own, shares[drawn]).stderr ** 2 for own in by_row]
        variance *= len(drawn) / len(rows)
    if len(drawn) == len(rows):
        return Contributions(by_walk, variance)
    others = shares.copy()
    others[drawn] = 0
    rest, sloped = others.sum(), others * slopes
    for at, (name, feature) in enumerate(problem.schema.items()):
        cells = _cells(feature, rows.X[name], drawn)
        amounts, own = np.bincount(cells, sloped), cells[drawn]
        counts, residuals = np.bincount(own, minlength=len(amounts)), []
        for walk, credits in enumerate(values[:, :, at]):
            centred = credits - credits.mean()
            sums = np.bincount(own, centred, len(amounts))
            left_out = (sums[own] - centred) / np.maximum(counts[own] - 1, 1)
            residuals.append(slopes[drawn] * (centred - left_out))
            by_walk[walk, at] += amounts @ (credits.mean() + sums / np.maximum(counts, 1))
        by_walk[:, at] += rest * np.average(residuals, axis=1, weights=shares[drawn])
        variance[at] += rest * Estimate(np.mean(residuals, axis=0), shares[drawn]).stderr ** 2
    return Contributions(by_walk, variance)


def _cells(feature: Feature, column: pd.Series, drawn: Ints) -> Ints:
    """Number each row's level, or its range among the quantiles of the drawn rows."""
    feature = feature.covering(column)
    values = feature.coarsened(feature.encode(column))
    if feature.levels is not None:
        return np.nan_to_num(values + 1).astype(np.intp)
    step = max(_ROWS_PER_CELL, len(drawn) // _MOST_CELLS)
    known = np.sort(values[drawn][~np.isnan(values[drawn])])
    edges = np.unique(known[step - 1 : -step : step])
    return counts_below(edges, values, len(edges) + 1)


def mix_effects(
    problem: Problem, tables: Sequence[Sample], most: int, budget: int
) -> list[Contributions]:
    """Share among the features the change in the mean response from the first table to each other.

    Shapley values are computed for at most `most` rows of a table. Unless `takes_exact_values`,
    they come from walks, of which small tables get as many as `budget` predictions each allow.
    """
    link = invertible_link(problem)
    engine = engine_on(link, problem)
    if takes_exact_values(problem, tables, most):
        values = _Values(lambda rows: engine.shapley(rows).values[None], engine.base)
    else:
        values = _centred_walks(problem, engine, min(most, max(map(len, tables))), budget)
    means, sizes = [], []
    for rows in tables:
        slopes = mean_slope(link.inverse, np.array([values.base]), engine.predict(rows))
        means.append(mean_contributions(problem, rows, slopes, values.credit, most))
        sizes.append(np.average(slopes, weights=rows.weights))
    return [
        mean - means[0] + Contributions(np.zeros(1), values.variance) * (size - sizes[0])
        for mean, size in zip(means[1:], sizes[1:], strict=True)
    ]


def takes_exact_values(problem: Problem, tables: Sequence[Sample], most: int) -> bool:
    """Tell whether exact Shapley values are worth their cost.

    Those of trees cost far more than walks, which is not repaid if the rows are sampled anyway.
    """
    engine = problem.engine
    if problem.link == SOFTMAX or not engine.is_exact:
        return False
    is_small = max(map(len, [*tables, problem.background])) <= most
    return engine.terms is not None or (is_small and engine.coalition_cost() == 1)


class _Values(NamedTuple):
    """How to get rows' Shapley values, their base value, and the variance of their zero points."""

    credit: Credit
    base: float
    variance: Floats = np.zeros(1)


def _centred_walks(problem: Problem, engine: Engine, rows: int, budget: int) -> _Values:
    """Return walks that `budget` allows for some number of rows.

    The walks have few donors, so their credits are centred on a larger sample of the background.
    For a model that is additive on the link scale, that leaves no trace of the donors.
    """
    background, rng = problem.background, problem.rng("donors")
    orders = orders_for(problem, rows, budget)
    walk = partial(walked, engine, background.take(background.draw(len(orders), rng)), orders)
    some = background.subsample(min(rows, _ROWS_CENTRED), rng)
    credits = walk(some)
    centre = np.average(credits, axis=1, weights=some.weights, keepdims=True)
    stderr = np.array([Estimate(own, some.weights).stderr for own in credits.mean(axis=0).T])
    base = float(np.average(engine.predict(some), weights=some.weights))
    return _Values(
        lambda own: walk(own) - centre, base, stderr**2 * (1 - len(some) / len(background))
    )
