"""Models of how features depend on each other, from which absent features are drawn.

An estimator is fitted to some equally weighted rows, and a draw names one of those rows as the
donor of each absent feature. Every value that the model sees has therefore occurred in the data.

Draws follow orders of the features. At *step* k of an order, its first k features are known. All
the steps of one draw use the same random numbers, so differences between steps have little noise.
"""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse, special

from xaikit.aliases import Floats, Ints
from xaikit.compiled import kernel
from xaikit.data.features import Schema
from xaikit.data.ranks import systematic_sample
from xaikit.data.sample import Sample
from xaikit.engine.conditional.margins import Margin, RepeatedValues, normal_scores, quantile_bins

# Takes some rows' spans, and returns donors of shape (features, rows, orders, draws, steps).
Drawing = Callable[[Floats], Ints]

ESTIMATORS = ("marginal", "copula", "mixture", "classes")
_FITTED_ROWS = 10_000
_SCORE_LIMIT, _SCORE_STEPS = 4.0, 4096
_ROWS_PER_CLASS, _EM_ITERATIONS = 25, 20


class Estimator(Protocol):
    """Draws donors for absent features, given the features that are known."""

    def drawing(self, orders: Ints, steps: Ints, draws: int, rng: np.random.Generator) -> Drawing:
        """Fix the random numbers for some orders, so that every row gets the same ones."""


class GaussianMixture:
    """A mixture of Gaussians on the features' normal scores. With one, it is a Gaussian copula.

    A feature with informative `RepeatedValues` has a second score, which is known when it is.
    """

    def __init__(self, fitted: "FittedEstimators", most: int, rng: np.random.Generator) -> None:
        from sklearn import exceptions, mixture  # slow to import

        margins, spans, self._repeated = fitted.margins, fitted.own_spans, fitted.repeated_values
        # Tied values are spread over their span, or a Gaussian would collapse onto them.
        shares = rng.uniform(spans[..., 0], spans[..., 1])
        scores = np.clip(special.ndtri(shares), -_SCORE_LIMIT, _SCORE_LIMIT)
        scores = np.column_stack([scores, *(own.own_scores for own in self._repeated.values())])
        options = {"reg_covar": 1e-4, "tol": 1e-2, "init_params": "k-means++", "max_iter": 25}
        model = mixture.GaussianMixture(most, random_state=int(rng.integers(2**31)), **options)
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            model.fit(scores)
        self._priors, self._means = np.log(model.weights_), model.means_
        self._covariances = model.covariances_
        grid = np.linspace(-_SCORE_LIMIT, _SCORE_LIMIT, _SCORE_STEPS)
        places = (special.ndtr(grid) * len(spans)).astype(np.intp)
        self._owners = np.array([*range(len(margins)), *self._repeated])
        self._donors = np.array([margins[at].sorted_rows[places] for at in self._owners])

    def drawing(self, orders: Ints, steps: Ints, draws: int, rng: np.random.Generator) -> Drawing:
        """Fix the random numbers for some orders, so that every row gets the same ones."""
        count, places = orders.shape[1], np.argsort(orders, axis=1)[:, self._owners]
        orders = np.ascontiguousarray(np.argsort(places, axis=1, kind="stable"))
        known = np.ascontiguousarray((places[:, :, None] < steps).sum(axis=1))
        in_order = self._covariances[:, orders[:, :, None], orders[:, None]].swapaxes(0, 1)
        roots = np.ascontiguousarray(np.linalg.cholesky(in_order))
        scales = np.log(np.diagonal(roots, axis1=2, axis2=3))
        noise = rng.standard_normal((len(orders), draws, orders.shape[1]))
        priors = self._priors + rng.gumbel(size=(len(orders), draws, len(self._priors)))

        def draw(spans: Floats) -> Ints:
            second = [own.scores(spans[:, at]) for at, own in self._repeated.items()]
            scores = np.ascontiguousarray(np.column_stack([normal_scores(spans), *second]))
            donors = np.zeros((*scores.T.shape, len(orders), draws, len(steps)), np.int32)
            fit = self._means, roots, scales, self._donors
            _draw_scores(scores, orders, known, priors, noise, *fit, donors)
            return donors[:count]

        return draw


@kernel
def _draw_scores(
    scores: Floats,
    orders: Ints,
    known: Ints,
    priors: Floats,
    noise: Floats,
    means: Floats,
    roots: Floats,
    scales: Floats,
    donor_at_score: Ints,
    donors: Ints,
) -> None:
    """Draw a component and the unknown scores, given the known ones, and look up their donors.

    `roots` are Cholesky factors in the order of the features, so a known score fixes the next
    residual, and `noise` supplies the rest. `priors` include Gumbel noise, so the component with
    the highest total is a draw from the posterior. `known` counts the known scores by step.
    """
    components, count = means.shape
    residuals, fits = np.empty((components, count)), np.zeros((count + 1, components))
    for row in range(len(scores)):
        for number, order in enumerate(orders):
            for component in range(components):
                root = roots[number, component]
                for at in range(known[number].max()):
                    gap = scores[row, order[at]] - means[component, order[at]]
                    for before in range(at):
                        gap -= root[at, before] * residuals[component, before]
                    residuals[component, at] = gap = gap / root[at, at]
                    log_density = -0.5 * gap * gap - scales[number, component, at]
                    fits[at + 1, component] = fits[at, component] + log_density
            for draw in range(noise.shape[1]):
                for place, step in enumerate(known[number]):
                    best = _likeliest(fits[step], priors[number, draw])
                    root = roots[number, best]
                    for at in range(step, count):
                        score = means[best, order[at]]
                        for before in range(step):
                            score += root[at, before] * residuals[best, before]
                        for before in range(step, at + 1):
                            score += root[at, before] * noise[number, draw, before]
                        share = min(max((score / _SCORE_LIMIT + 1) / 2, 0.0), 1.0)
                        donor = donor_at_score[order[at], int(share * (_SCORE_STEPS - 1) + 0.5)]
                        donors[order[at], row, number, draw, place] = donor


@kernel
def _likeliest(fits: Floats, priors: Floats) -> int:
    best, highest = 0, -np.inf
    for at in range(len(fits)):
        if fits[at] + priors[at] > highest:
            best, highest = at, fits[at] + priors[at]
    return best


class LatentClasses:
    """Classes of similar rows, within which the binned features are independent.

    The known features choose a class, and all the absent ones come from one row of that class. With
    a single class this is the marginal value function.
    """

    def __init__(self, fitted: "FittedEstimators", most: int, rng: np.random.Generator) -> None:
        margins, spans = fitted.margins, fitted.own_spans
        self._counts, rows = np.array([margin.bins for margin in margins]), len(spans)
        sizes = self._counts + 1
        self._starts = np.cumsum(sizes) - sizes
        bins = self._bins(spans)
        # Classes beyond those that the data can fill would only add smoothing.
        most = min(most, 2 * len(np.unique(bins, axis=0)))
        entries = np.ones(bins.size), bins.ravel(), np.arange(rows + 1) * len(margins)
        one_hot = sparse.csr_array(entries, (rows, sum(sizes)))
        overall = np.asarray(one_hot.mean(axis=0))[:, None]
        memberships = rng.dirichlet(np.full(most, 0.1), rows)
        for _ in range(_EM_ITERATIONS if most > 1 else 1):
            totals = memberships.sum(axis=0) + 1e-9
            chances = (one_hot.T @ memberships + overall) / (totals + 1)  # smoothed by one row
            self._fits, self._priors = np.log(np.where(overall, chances, 1)), np.log(totals)
            memberships = special.softmax(one_hot @ self._fits + self._priors, axis=1)
        running = np.cumsum(memberships + 1e-12, axis=0)
        self._priors, self._running = np.log(running[-1]), (running / running[-1]).T.copy()

    def _bins(self, spans: Floats) -> Ints:
        return np.ascontiguousarray(quantile_bins(spans, self._counts) + self._starts)

    def drawing(self, orders: Ints, steps: Ints, draws: int, rng: np.random.Generator) -> Drawing:
        """Fix the random numbers for some orders, so that every row gets the same ones."""
        orders, shares = np.ascontiguousarray(orders), rng.random((len(orders), draws))
        members = np.stack([np.searchsorted(own, shares) for own in self._running], axis=-1)
        priors = self._priors + rng.gumbel(size=members.shape)

        def draw(spans: Floats) -> Ints:
            donors = np.empty((len(spans), len(orders), draws, len(steps)), np.int32)
            _draw_members(self._bins(spans), orders, steps, priors, self._fits, members, donors)
            return np.broadcast_to(donors, (spans.shape[1], *donors.shape))

        return draw


@kernel
def _draw_members(
    bins: Ints, orders: Ints, steps: Ints, priors: Floats, fits: Floats, members: Ints, donors: Ints
) -> None:
    """Draw a class given the known features, and take the row that was drawn from that class."""
    totals = np.zeros((orders.shape[1] + 1, fits.shape[1]))
    for row in range(len(bins)):
        for number, order in enumerate(orders):
            for at in range(steps.max()):
                own = fits[bins[row, order[at]]]
                for kind in range(len(own)):
                    totals[at + 1, kind] = totals[at, kind] + own[kind]
            for draw in range(members.shape[1]):
                for place, step in enumerate(steps):
                    best = _likeliest(totals[step], priors[number, draw])
                    donors[row, number, draw, place] = members[number, draw, best]


class FittedEstimators:
    """The estimators for one weighted sample, each fitted when it is first asked for by name."""

    def __init__(
        self,
        sample: Sample,
        schema: Schema,
        eta: Callable[[Sample], Floats],
        rng: Callable[[str], np.random.Generator],
    ) -> None:
        self._sample, self._schema, self._eta, self._rng = sample, schema, eta, rng
        self._fitted: dict[tuple[str, int], Estimator] = {}

    @cached_property
    def rows(self) -> Sample:
        """A systematic sample by weight, so that estimators can treat all its rows as equal."""
        rows = self._sample
        if np.ptp(rows.weights) > 0 or len(rows) > _FITTED_ROWS:
            rows = rows.take(self._rng("shuffle").permutation(len(rows)))
            rows = rows.take(systematic_sample(rows.weights, min(_FITTED_ROWS, 10 * len(rows))))
        # In this order, the same random number picks donors with similar predictions in any class.
        return rows.take(np.argsort(self._eta(rows), kind="stable"))

    @cached_property
    def distinct_rows(self) -> int:
        """How many different rows of the sample are in `rows`."""
        return len(np.unique(self.rows.numbers))

    @cached_property
    def margins(self) -> list[Margin]:
        """Each feature's distribution over `rows`."""
        X, eta = self.rows.X, self._eta(self.rows)
        return [Margin(feature, X[name], eta) for name, feature in self._schema.items()]

    @cached_property
    def own_spans(self) -> Floats:
        """The `spans` of `rows`."""
        return self.spans(self.rows.X)

    @cached_property
    def repeated_values(self) -> dict[int, RepeatedValues]:
        """The numeric features whose exact values are informative, by position."""
        eta, features = self._eta(self.rows), enumerate(self._schema.values())
        found = {
            at: RepeatedValues(self.own_spans[:, at], self.margins[at].bins, eta, self.rows.numbers)
            for at, feature in features
            if feature.levels is None
        }
        return {at: own for at, own in found.items() if own.is_informative}

    def spans(self, X: pd.DataFrame) -> Floats:
        """Return each value's `Margin.span`, in an array of shape (rows, features, 2)."""
        margins = zip(self.margins, self._schema, strict=True)
        return np.stack([np.column_stack(margin.span(X[name])) for margin, name in margins], axis=1)

    def get(self, name: str, fit: int) -> Estimator:
        """Return one of an estimator's fits, which differ in their random numbers."""
        if (name, fit) not in self._fitted:
            # A small sample supports fewer classes or components.
            classes = np.clip(self.distinct_rows // _ROWS_PER_CLASS, 2, 160)
            components = np.clip(self.distinct_rows // (20 * len(self._schema)), 2, 32)
            kinds: dict[str, tuple[Callable[..., Estimator], int]] = {
                "marginal": (LatentClasses, 1),
                "classes": (LatentClasses, int(classes)),
                "copula": (GaussianMixture, 1),
                "mixture": (GaussianMixture, int(components)),
            }
            kind, size = kinds[name]
            rng = self._rng(f"{name} {fit}")
            self._fitted[name, fit] = kind(self, size, rng)
        return self._fitted[name, fit]
