"""The conditional value function, and its choice of an estimator."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaikit.aliases import Floats, Ints
from xaikit.data.combinations import row_hashes
from xaikit.data.features import Schema
from xaikit.data.frames import select
from xaikit.engine.conditional.choice import affordable_rows, score_estimators
from xaikit.engine.conditional.donors import DonorForests
from xaikit.engine.conditional.estimators import ESTIMATORS, FittedEstimators
from xaikit.engine.conditional.shapley import FEWEST_PAIRS, paired_orders, shapley_of_walks
from xaikit.engine.conditional.walker import Walker
from xaikit.engine.game import EncodedRows, MarginalValue, Players
from xaikit.engine.state import MIXTURES, Run, random_for
from xaikit.errors import InputError, NotApplicable, require_count, require_known

_FEWEST_ROWS, _MOST_FEATURES = 50, 100
_HELD_OUT_ROWS = 2000


class ConditionalValue:
    """The conditional value function. Get it as ``problem.engine.conditional``.

    A coalition's value is the mean prediction among rows like the background's that share the
    row's values of the coalition's features. It is estimated by drawing the other features from a
    model of their dependence, which is fitted to the background with its weights.

    Every method takes an `estimator`: ``"copula"``, ``"mixture"``, ``"classes"``, ``"marginal"``,
    or ``"auto"`` for the one in `best`. That choice does not depend on the random seed.

    Attributes
    ----------
    fits : int
        How many times an estimator is fitted, from different random starts. Draws are shared
        equally among the fits.
    """

    name: ClassVar[str] = "conditional"
    fits: ClassVar[int] = 5

    def __init__(
        self,
        marginal: MarginalValue,
        players: Players,
        rows: EncodedRows,
        run: Run,
        scored: dict[int, tuple[pd.DataFrame, int]],
    ) -> None:
        self._marginal, self._players, self._rows, self._run = marginal, players, rows, run
        # Features and rows are put in a standard order, so that theirs does not change a result.
        names = sorted(players.schema, key=repr)
        self._scored, ranks = scored, np.array([names.index(name) for name in players.schema])
        background = marginal.background.without_zero_weights()
        if len(background) < _FEWEST_ROWS or len(players) > _MOST_FEATURES:
            raise NotApplicable(
                f"conditional values need at least {_FEWEST_ROWS} background rows and at most "
                f"{_MOST_FEATURES} features, and there are {len(background):,} and {len(players):,}"
            )
        hashes = row_hashes(select(background.X, names))
        background = background.take(np.argsort(hashes, kind="stable"))
        shuffled = random_for(0, "split").permutation(len(background))
        held_out, rest = np.split(shuffled, [min(_HELD_OUT_ROWS, len(background) // 5)])
        if run.allowance is not None and marginal.cost(None) > 1:
            held_out = held_out[: affordable_rows(run.allowance // 3, len(players))]
        self._held_out = background.take(held_out)
        fit = partial(
            FittedEstimators, schema=Schema(map(players.schema.__getitem__, names)), eta=rows.eta
        )
        self._rng, self._recorded = partial(random_for, run.seed), set[str]()
        walker = partial(Walker, players=players, ranks=ranks, rows=rows)
        self._on_trial = walker(fit(background.take(rest), rng=partial(random_for, 0)), 1)
        self._final = walker(fit(background, rng=self._rng), self.fits)

    @property
    def rows_used(self) -> tuple[int, int]:
        """The numbers of background rows to which estimators are fitted, and that score them."""
        return self._final.fitted.distinct_rows, len(self._held_out)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each estimator's error on held-out background rows.

        ``msev`` is the mean squared gap between a row's prediction and the values of its
        coalitions. Up to a constant, that is the squared error of those values, so lower is better.
        ``gain`` is the marginal estimator's ``msev`` minus this one's, and ``stderr`` is the
        standard error of that gain.
        """
        usage, count = self._run.usage, len(self._held_out)
        if count not in self._scored:  # by any run, since the scores do not depend on its seed
            before = usage.model_rows
            scores = score_estimators(self._on_trial, self._held_out)
            self._scored[count], usage.model_rows = (scores, usage.model_rows - before), before
        scores, usage.setup_rows = self._scored[count]
        usage.model_rows += usage.setup_rows
        return scores.copy()

    @property
    def best(self) -> str:
        """The estimator with the lowest error, of those that are clearly better than marginal."""
        scores = self.scores
        better = scores["gain"][scores["gain"] > 2 * scores["stderr"]]
        return str(better.idxmax()) if len(better) else "marginal"

    def coalition_values(
        self, rows: Any, masks: ArrayLike, *, draws: int = 256, estimator: str = "auto"
    ) -> Floats:
        """Return the value of each coalition for each row, of shape (rows, coalitions).

        Parameters
        ----------
        rows : table
            The rows that supply the values of the features in a coalition.
        masks : array of bool, of shape (coalitions, features)
            The features in each coalition, in the order of ``problem.features``.
        draws : int
            How many predictions to average for each value. Marginal values are computed exactly.
        estimator : str
            The model of the features' dependence.
        """
        require_count("draws", draws)
        members, sample = self._players.checked(masks, (2,)), self._rows.sample(rows)
        if (name := self.resolve(estimator)) == "marginal":
            self._run.usage.probes.add(MIXTURES)
            return self._marginal.values(self._rows, self._rows.matrix(sample), members)
        values = np.full((len(sample), len(members)), self._marginal.base)
        for at in np.flatnonzero(members.any(axis=1)):
            order, known = np.argsort(~members[at], kind="stable"), members[at].sum(keepdims=True)
            rng, orders = self._rng(str(order) + str(known)), np.tile(order, (self.fits, 1))
            eta = self._walks(name, sample, orders, known, -(-draws // self.fits), rng)
            values[:, at] = np.concatenate([part.mean(axis=(1, 2, 3)) for part in eta])
        return values

    @property
    def least_budget(self) -> int:
        """The fewest model rows per explained row that `shapley` needs."""
        return 2 * FEWEST_PAIRS * self.fits * len(self._players)

    def shapley(
        self, rows: Any, budget: int, *, tiers: Sequence[list[int]] = (), estimator: str = "auto"
    ) -> tuple[Floats, Floats]:
        """Return Shapley values and their standard errors, each of shape (rows, features).

        Parameters
        ----------
        rows : table
            The rows to explain.
        budget : int
            The number of predictions for each row.
        tiers : sequence of lists of int
            Positions in ``problem.features``. Each list's features become known before later ones.
        estimator : str
            The model of the features' dependence.
        """
        count, sample = len(self._players), self._rows.sample(rows)
        if budget < self.least_budget:
            raise InputError(
                f"Conditional Shapley values of {count} features need a budget of at least "
                f"{self.least_budget:,} predictions per row, not {budget:,}."
            )
        pairs = budget // (2 * count * self.fits) * self.fits
        orders = paired_orders(count, pairs, tiers, self._rng("orders"))
        walks = self.walks(sample, orders, estimator=estimator)
        return shapley_of_walks(
            walks, orders, self.fits, self._rows.eta(sample), self._marginal.base
        )

    def walks(self, rows: Any, orders: Ints, *, estimator: str = "auto") -> Iterator[Floats]:
        """Yield predictions as a row's features become known one by one, a batch of rows at a time.

        Each batch has the shape (rows, orders, features). At position k, the first k features of
        the order are the row's own, and the others are one draw given those. The orders take turns
        among the fits: order n is drawn from fit number n modulo `fits`.

        Parameters
        ----------
        rows : table
            The rows that supply the known features.
        orders : numpy.ndarray of shape (orders, features)
            Permutations of the positions in ``problem.features``.
        estimator : str
            The model of the features' dependence.
        """
        name, steps = self.resolve(estimator), np.arange(len(self._players))
        batches = self._walks(name, rows, orders, steps, 1, self._rng("walks"))
        return (eta[:, :, 0] for eta in batches)

    def draws_along(
        self, rows: Any, order: Ints, draws: int, rng: np.random.Generator, estimator: str = "auto"
    ) -> Floats:
        """Return several predictions at each step of one order, of shape (rows, features, draws).

        At position k, the first k features of the order are the row's own, and the others are drawn
        given those. Unlike `coalition_values`, this shows how much the draws vary.

        Parameters
        ----------
        rows : table
            The rows that supply the known features. They all get the same random numbers.
        order : numpy.ndarray
            A permutation of the positions in ``problem.features``.
        draws : int
            How many predictions to make at each step. They take turns among the fits.
        rng : numpy.random.Generator
            The source of the random numbers.
        estimator : str
            The model of the features' dependence.
        """
        require_count("draws", draws)
        name, steps = self.resolve(estimator), np.arange(len(self._players))
        orders = np.tile(order, (draws, 1))
        batches = self._walks(name, rows, orders, steps, 1, rng)
        return np.concatenate([eta[:, :, 0].swapaxes(1, 2) for eta in batches])

    def donors(self, rows: Any, features: Any, draws: int = 1) -> Ints:
        """Draw donors of some features, from background rows that are alike in all the others.

        The donors come from a forest that is fitted to predict those features, on up to 20,000
        background rows with their weights. The same call gives the same donors throughout a run.

        Parameters
        ----------
        rows : table
            The rows that supply the other features.
        features : name or list of names
            The features that a donor supplies, together.
        draws : int
            How many donors to draw for each row.

        Returns
        -------
        numpy.ndarray of shape (draws, rows)
            Positions in ``problem.background``, as `Engine.permuted` takes them.
        """
        require_count("draws", draws)
        names = self._players.schema.names(features)
        if not names:
            raise InputError("features is empty; name the features that the donors supply.")
        return self._donor_forests.donors(self._rows.sample(rows), names, draws)

    @property
    def donor_rows(self) -> int:
        """The number of background rows from which `donors` draws."""
        return len(self._donor_forests)

    @cached_property
    def _donor_forests(self) -> DonorForests:
        return DonorForests(self._marginal.background, self._players.schema, self._run.seed)

    def resolve(self, estimator: str) -> str:
        """Return an estimator's name, or `best` for ``"auto"``."""
        require_known("estimator", estimator, ("auto", *ESTIMATORS))
        return self.best if estimator == "auto" else estimator

    def _walks(self, name: str, rows: Any, *settings: Any) -> Iterator[Floats]:
        sample = self._rows.sample(rows)
        if name not in self._recorded:  # so that a comparison can tell how realistic the rows are
            self._recorded.add(name)
            self._run.usage.record_rows(self._final.examples(name, sample, self._rng("examples")))
        return self._final.walks(name, sample, *settings)
