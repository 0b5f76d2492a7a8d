"""The engine, through which explainers get predictions and averages from the model."""

import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from xaikit.aliases import Bools, Floats, Ints
from xaikit.data.features import Schema
from xaikit.data.sample import Sample
from xaikit.engine.additive import TermRoute, Terms, TermSums
from xaikit.engine.composite import CompositeRoute, CompositeSums, Sums, slowest_black_box
from xaikit.engine.conditional.value import ConditionalValue
from xaikit.engine.game import EncodedRows, MarginalValue, Players
from xaikit.engine.links import IDENTITY
from xaikit.engine.routes import Route
from xaikit.engine.scale import Scale
from xaikit.engine.shapley.estimate import ShapleyValues
from xaikit.engine.shapley.games import Population, every_coalition, interactions_of_tables
from xaikit.engine.shapley.sampler import Sampler
from xaikit.engine.state import MIXTURES, ONE_FEATURE, CoalitionCache, Run
from xaikit.engine.trees.ensemble import LeafSums, Trees
from xaikit.engine.trees.joined import JoinedTrees
from xaikit.engine.trees.route import TreeRoute
from xaikit.errors import InputError
from xaikit.threads import VALUES_PER_BATCH, blocks

DEFAULT_BUDGET = 20_000
_MOST_INTERACTION_VALUES = 2**27


class Engine:
    """Everything that an explainer may ask of the model. Get it as ``problem.engine``.

    Unless a method says otherwise, it returns link-scale predictions at zero offset. Rows may be
    any table with the problem's features, or a `Sample`, whose predictions the engine caches.

    A *coalition* is a set of features. Its *value* for a row is the weighted mean prediction over
    the background, with those features fixed at the row's values. A *donor* is a row, usually from
    the background, that supplies the values of some features to another row.

    Attributes
    ----------
    route : str
        How predictions are computed: from the model's trees (``"tree"``), from its additive terms
        (``"additive"``), from those of the models inside it (``"composite"``), by calling it
        (``"blackbox"``), or from `Predictions` (``"stored"``).
    route_reason : str or None
        Why the black-box route is used, if it is; or why the composite route is not exact.
    components : mapping
        For a `Product` on the log scale, each part's engine by its name; otherwise empty.
    trees : Trees or None
        The model's trees, if they add up to the link-scale prediction.
    terms : Terms or None
        The model's additive terms, if they add up to the link-scale prediction.
    predictor : Route
        The object that implements the route. All runs share it.
    players : Players
        The units to which a prediction is attributed: the features.
    value_function : MarginalValue
        Computes the value of a coalition of players.
    run : Run
        The random seed of the current run, and the record of what it has asked for.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"a": [0.0, 1.0, 2.0, 3.0], "b": [1.0, 0.0, 1.0, 0.0]})
    >>> engine = xk.Problem(lambda X: 2 * X["a"] + 10 * X["b"], data).engine
    >>> engine.base
    8.0
    >>> engine.partial_dependence("a", [0.0, 3.0]).tolist()
    [5.0, 11.0]
    >>> engine.shapley(data.head(1)).values.tolist()
    [[-3.0, 5.0]]
    """

    def __init__(
        self,
        route: Route,
        reason: str | None,
        scale: Scale,
        schema: Schema,
        background: Sample,
        tables: list[Sample],
        seed: int,
    ) -> None:
        self.route, self.route_reason = route.name, reason
        self.players = Players(schema, route.sources)
        self._scale, self._schema, self._background = scale, schema, background
        self.black_box = slowest_black_box(route)
        self.trees: Trees | None = None
        self.terms: Terms | None = None
        self._sums: Sums | None = None
        self.parts: list[Engine] = []
        self.components: dict[str, Engine] = {}
        self._adds_parts = False
        self._estimator_scores: dict[int, tuple[pd.DataFrame, int]] = {}  # all runs share these
        rows = EncodedRows(route, scale, schema, background, tables)

        def weighted_background() -> tuple[NDArray[Any], Floats]:
            return rows.matrix(background), background.weights

        if isinstance(route, TreeRoute) and scale.is_models_own:
            value = scale.eta(route.forest.value)
            self.trees = Trees(route, value, rows.matrix, len(schema))
            self._sums = LeafSums(route.forest, value, len(schema), weighted_background)
        elif isinstance(route, TermRoute) and scale.is_models_own:
            self.terms = Terms(route, scale.mix, rows.matrix, list(schema))
            self._sums = TermSums(route, scale.mix, lambda: [weighted_background()])
        elif isinstance(route, CompositeRoute):
            self._join_parts(route, rows, tables)
        self.value_function = MarginalValue(rows, background, self._sums)
        self.predictor, self.run = route, Run(seed)

    def _join_parts(self, route: CompositeRoute, rows: EncodedRows, tables: list[Sample]) -> None:
        """Give each part an engine, and add up their sums and their trees if they all have them."""

        def matrix_of(number: int, sample: Sample) -> NDArray[Any]:
            return route.matrix_of(number, rows.matrix(sample))

        parts: dict[int, Engine] = {}
        for number, scale in route.split(self._scale).items():
            _, own, reason, _ = route.summands[number]
            parts[number] = Engine(own, reason, scale, self._schema, self._background, tables, 0)
            parts[number].value_function.rows.from_whole = partial(matrix_of, number)
        self.parts = list(parts.values())
        self._adds_parts = bool(parts) and self._scale.link == route.link
        sums = {number: part._sums for number, part in parts.items() if part._sums is not None}
        if self._adds_parts:
            named = ((route.summands[number].part.name, part) for number, part in parts.items())
            self.components = {name: part for name, part in named if name is not None}
        if not parts or len(sums) < len(parts):
            self.route_reason = self.route_reason or "its parts' trees or terms do not add up to it"
        elif not self._adds_parts:
            link = self._scale.link.name
            self.route_reason = f"its parts add up on the {route.link.name} link, not on {link}"
        else:
            intercept = float(route.intercept @ self._scale.mix)
            self._sums = CompositeSums(route, intercept, sums)
            trees = [part.trees for part in self.parts if part.trees is not None]
            self.trees = JoinedTrees(trees, intercept) if len(trees) == len(parts) else None

    def for_run(self, run: Run) -> "Engine":
        """Return a copy for another `Run`, with that run's seed, sharing the cached predictions."""
        engine = copy.copy(self)
        engine.run = run
        vars(engine).pop("conditional", None)  # its random numbers and its cost are the run's
        return engine

    def on_response(self) -> "Engine":
        """Return a copy whose link is the identity. It shares the run and the cached scores."""
        engine, rows = self.for_run(self.run), self.value_function.rows.through(self.predictor)
        engine._scale = rows.scale = replace(self._scale, link=IDENTITY)
        engine.trees = engine.terms = engine._sums = None
        engine.components, engine._adds_parts = {}, False
        engine.value_function = MarginalValue(rows, self._background, None)
        engine.run = replace(self.run, cache=CoalitionCache())
        return engine

    @property
    def _route(self) -> Route:
        return self.predictor.charging(self.run.usage)

    @property
    def _rows(self) -> EncodedRows:
        return self.value_function.rows.through(self._route)

    @property
    def model_rows(self) -> int:
        """How many rows the model has predicted for this run, apart from the problem's own rows."""
        return self.run.usage.model_rows

    @property
    def base(self) -> float:
        """The weighted mean of the link-scale prediction over the whole background."""
        return self.value_function.base

    @cached_property
    def conditional(self) -> ConditionalValue:
        """The conditional value function, which draws absent features given the present ones."""
        return ConditionalValue(
            self.value_function, self.players, self._rows, self.run, self._estimator_scores
        )

    @property
    def is_exact(self) -> bool:
        """Whether averages over the background follow directly from trees or terms."""
        return self._sums is not None

    @property
    def distinct_background(self) -> Sample:
        """The background, with rows that the model cannot tell apart merged into one."""
        return self.value_function.donors

    @property
    def least_budget(self) -> int:
        """The fewest model rows per explained row that give a useful estimate of Shapley values."""
        return 20 * len(self.players)

    def coalition_cost(self, size: int | None = None) -> int:
        """Return how many model rows one coalition value costs for one explained row.

        The cost is 1 if the value can be computed directly from the model's trees or terms.

        Parameters
        ----------
        size : int, optional
            The most features in a coalition. Very deep trees have a shortcut only for one or two.
        """
        return self.value_function.cost(size)

    def predict(self, X: Any) -> Floats:
        """Return the link-scale prediction for each row of a table, at zero offset."""
        return self._rows.eta(self._record_rows(X))

    def response(self, X: Any) -> Floats:
        """Return response-scale predictions, as losses need. A `Sample`'s offset is included."""
        rows = self._record_rows(X)
        return self._scale.response(self._rows.raw(rows), rows.offset)

    def coalition_values(self, rows: Any, masks: ArrayLike) -> Floats:
        """Return the value of each coalition for each row.

        Parameters
        ----------
        rows : table
            The rows that supply the values of the features in a coalition.
        masks : array of bool, of shape (coalitions, features)
            The features in each coalition, in the order of ``problem.features``.

        Returns
        -------
        numpy.ndarray of shape (rows, coalitions)
            The weighted mean link-scale prediction over the background, with the coalition's
            features fixed at the row's values.
        """
        return self._coalition_values(self._rows.matrix(rows), self._checked_masks(masks, (2,)))

    def shapley(
        self, rows: Any, *, budget: int | None = None, precision: float | None = None
    ) -> ShapleyValues:
        """Return Shapley values, which are exact for trees and terms and otherwise estimated.

        A black box also gets exact values if the budget covers every coalition.

        Parameters
        ----------
        rows : table
            The rows to explain.
        budget : int, optional
            The most model rows to predict per explained row; by default 20,000 for a black box.
            If it is given, deep trees are also estimated when exact values would cost more.
        precision : float, optional
            Stop an estimate early, once its standard errors are this small relative to its values.
        """
        sample = self._rows.sample(rows)
        matrix = self._rows.matrix(sample)
        self.run.usage.probes.add(MIXTURES)
        if self._adds_parts:
            return self._shapley_by_part(sample, budget, precision)
        self.run.usage.estimator = "sampled orders and background rows"
        if self._sums is not None and (budget is None or self._sums.shapley_cost <= budget):
            self.run.usage.estimator = "exact sums"
            values, exact = self._sums.shapley(matrix), np.zeros(len(sample), np.bool_)
            return ShapleyValues(values, np.zeros_like(values), exact, exact)
        donors, players = self.distinct_background, self.players
        theirs, shares = self._rows.matrix(donors), donors.weights / donors.weights.sum()
        population = Population(
            players.of_column, theirs, self.predict(donors), shares, len(players)
        )
        sampler = Sampler(population, self._rows, donors, budget or DEFAULT_BUDGET)
        eta = self.predict(sample)
        found = sampler.run(sample.X, matrix, eta, precision or 0.0, self.run.seed)
        if not found.stderr.any():
            self.run.usage.estimator = "exact enumeration"
        return found

    def _shapley_by_part(
        self, rows: Sample, budget: int | None, precision: float | None
    ) -> ShapleyValues:
        """Add up the parts' values, so that only the parts that need it are sampled."""
        # Each part has its own seed, so that their errors are independent.
        runs = {part: Run(self.run.seed + at) for at, part in enumerate(self.parts)}
        found = {
            part: part.for_run(run).shapley(rows, budget=budget, precision=precision)
            for part, run in runs.items()
        }
        usages, own = [run.usage for run in runs.values()], list(found.values())
        self.run.usage.model_rows += max(usage.model_rows for usage in usages)
        self.run.usage.estimator = "; ".join(dict.fromkeys(str(u.estimator) for u in usages))
        return ShapleyValues(
            np.asarray(sum(part.values for part in own)),
            np.sqrt(sum(part.stderr**2 for part in own)),
            np.logical_or.reduce([part.sampled_orders for part in own]),
            np.logical_or.reduce([part.sampled_background for part in own]),
            {name: found[part].values for name, part in self.components.items()},
        )

    def interactions(self, rows: Any, *, budget: int | None = None) -> Floats:
        """Return each pair's exact Shapley interaction index, of shape (rows, features, features).

        Each row's matrix is symmetric, with zeros on the diagonal.

        Parameters
        ----------
        rows : table
            The rows to explain.
        budget : int, optional
            The most model rows to predict per explained row. A black box needs the value of every
            coalition, and `NotApplicable` is raised if those cost more than this.
        """
        matrix, features = self._rows.matrix(rows), len(self.players)
        if matrix.shape[1] * features**2 > _MOST_INTERACTION_VALUES:
            most = _MOST_INTERACTION_VALUES // features**2
            raise InputError(
                f"Interaction values of {features} features take too much memory; ask for at most "
                f"{most:,} rows at a time."
            )
        if self._sums is not None:
            return self._sums.interactions(matrix)
        masks = every_coalition(features, self.coalition_cost(), budget or DEFAULT_BUDGET)
        return interactions_of_tables(self._coalition_values(matrix, masks))

    def mixed(self, rows: Any, donors: Any, masks: ArrayLike) -> Floats:
        """Predict rows that take a coalition's features from a row and the others from a donor.

        Parameters
        ----------
        rows, donors : table
            Every row is combined with every donor.
        masks : array of bool, of shape (coalitions, features) or (coalitions, donors, features)
            The features in each coalition. The second shape gives each donor its own coalitions.

        Returns
        -------
        numpy.ndarray of shape (rows, coalitions, donors)
            The link-scale predictions, not averaged over the donors.
        """
        members, theirs = self._checked_masks(masks, (2, 3)), self._rows.matrix(donors)
        eta = np.concatenate(list(self._rows.mix(self._rows.matrix(rows), theirs, members)))
        return eta.reshape(-1, len(members), theirs.shape[1])

    def partial_dependence(self, features: Any, grid: Any) -> Floats:
        """Return the partial dependence at each grid point, on the link scale.

        It is the weighted mean prediction over the background, with the features set to the point.

        Parameters
        ----------
        features : name or list of names
            The features to set.
        grid : sequence, table or Sample
            One feature's values, or rows with a column for each feature.
        """
        points, rank, mask = self._rows.encode_grid(features, grid)
        return self._coalition_values(points, self._record_masks(mask)).take(rank)

    def profiles(self, rows: Any, features: Any, grid: Any) -> Floats:
        """Return individual conditional expectation (ICE) curves, of shape (rows, points).

        Parameters
        ----------
        rows : table
            Each row gets a link-scale prediction at every grid point.
        features, grid
            The features to set and their values, as for `partial_dependence`.
        """
        points, rank, mask = self._rows.encode_grid(features, grid)
        batches = self._rows.mix(points, self._rows.matrix(rows), self._record_masks(mask))
        return np.asarray(np.concatenate(list(batches))[rank].T)

    def permuted(
        self,
        rows: Any,
        features: Any,
        donors: Ints | None = None,
        *,
        response: bool = False,
        keep_ties: bool = True,
    ) -> Floats:
        """Return link-scale predictions with some features taken, together, from a background row.

        Parameters
        ----------
        rows : table
            The rows that supply the other features.
        features : name or list of names
            The features to replace.
        donors : numpy.ndarray, optional
            For each row, a position in the background: see `Sample.draw`. By default they are
            drawn by weight, the same in every call. An array of shape (repeats, rows) gives a
            result of that shape.
        response : bool
            Whether to return response-scale predictions instead, as `response` does.
        keep_ties : bool
            Whether rows that the model scores alike must be equal to the last bit, as a loss based
            on ranks needs. Without that, trees and terms can be much quicker.
        """
        rows = self._rows.sample(rows)
        matrix = self._rows.matrix(rows)
        if donors is None:
            donors = self._background.draw(matrix.shape[1], np.random.default_rng(self.run.seed))
        mask = self._schema.mask(features)
        self.run.usage.probes.add(ONE_FEATURE)
        self.run.usage.permuted[mask.tobytes()] = mask
        replaced = mask[self.players.of_column]
        theirs, own = self._rows.matrix(self._background)[replaced], self._rows.raw(rows)
        substitute = self._route.substituted if keep_ties else self._route.shifted
        drawn = np.atleast_2d(donors)
        found = np.empty(drawn.shape)
        for batch in blocks(len(own), VALUES_PER_BATCH // max(len(matrix), 1)):
            donated = [theirs.take(positions[batch], axis=1) for positions in drawn]
            offset = None if rows.offset is None else rows.offset[batch]
            for at, raw in enumerate(substitute(matrix[:, batch], own[batch], replaced, donated)):
                found[at, batch] = (
                    self._scale.response(raw, offset) if response else self._scale.eta(raw)
                )
        return found.reshape(np.shape(donors))

    def blended(self, rows: Any, donors: Ints, masks: Bools) -> Floats:
        """Return link-scale predictions for rows that each take some features from one donor.

        Parameters
        ----------
        rows : table
            The rows that supply the kept features.
        donors : numpy.ndarray
            For each row, the position of its donor in the background.
        masks : array of bool, of shape (rows, features)
            The features that each row keeps.
        """
        kept = self._checked_masks(masks, (2,)).T[self.players.of_column]
        theirs = self._rows.matrix(self._background).take(donors, axis=1)
        mixture = np.where(kept, self._rows.matrix(rows), theirs)
        return self._scale.eta(self._route.raw(mixture))

    def _record_rows(self, table: Any) -> Sample:
        """Return a table as a `Sample`; note in the run's usage if the explainer made its rows."""
        rows, explained = self._rows.sample(table), self.run.rows
        is_real = self._rows.is_real(rows) or rows.root.numbered is not None
        if explained is not None and not is_real and rows.root is not explained.root:
            self.run.usage.record_rows(rows.X)
        return rows

    def _record_masks(self, masks: Bools) -> Bools:
        """Record in the run's usage what kind of artificial rows these masks make."""
        kept = masks.sum(axis=-1)
        if taken := np.minimum(kept, len(self.players) - kept).max():
            self.run.usage.probes.add(ONE_FEATURE if taken == 1 else MIXTURES)
        return masks

    def _checked_masks(self, masks: ArrayLike, dimensions: tuple[int, ...]) -> Bools:
        return self._record_masks(self.players.checked(masks, dimensions))

    def _coalition_values(self, matrix: NDArray[Any], masks: Bools) -> Floats:
        compute = partial(self.value_function.values, self._rows)
        if self._sums is not None and len(masks) <= len(self.players) + 1:
            return compute(matrix, masks)  # for so few coalitions, this is quicker than the cache
        return self.run.cache.values(matrix, masks, compute)
