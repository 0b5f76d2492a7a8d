"""The problem: a model, its data, and the settings that every explanation method shares."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.data.features import Schema
from xaikit.data.frames import as_frame, is_array
from xaikit.data.grids import GRID_SIZE, Grids
from xaikit.data.roles import Role, Roles
from xaikit.data.sample import Sample
from xaikit.engine.adapters import Predictions
from xaikit.engine.adapting import adapt_model, model_inputs
from xaikit.engine.engine import Engine
from xaikit.engine.links import Link
from xaikit.engine.route_choice import choose_route
from xaikit.engine.routes import Route, StoredRoute
from xaikit.engine.scale import EVERY_OUTPUT, Scale
from xaikit.engine.state import Run, random_for
from xaikit.errors import InputError, require_count
from xaikit.measures.losses import Loss, as_loss
from xaikit.measures.weighted import Estimate, Tally
from xaikit.problem import defaults, grouping, protected as protection, samples
from xaikit.problem.columns import as_names, check_column_order, choose_columns
from xaikit.problem.cutoff import Cutoff, cutoff_fields
from xaikit.problem.ground_truth import checked_model

DEFAULT_ROWS = 1000

Key = TypeVar("Key")
Total = TypeVar("Total")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem:
    """A model and its data, declared once and shared by every explainer.

    Because all methods use the same rows, weights, background and scale, their results can be
    compared. A problem is immutable.

    Parameters
    ----------
    model : fitted model, callable, Function, Product or Predictions
        The model to explain. A callable must take a DataFrame and return one prediction per row.
    data : table
        The rows on which surrogate models are fitted, usually the training data. It can be a
        pandas, Polars or Arrow table, or a NumPy or SciPy sparse array. For a Parquet path, an
        Arrow data set or a Dask DataFrame, see `Partitioned`.
    test : table, optional
        Held-out rows, used to score the model's loss and the fidelity of surrogates (how closely
        they reproduce the model).
    current : table, optional
        Later rows, such as next year's portfolio, in any form that `data` can take. They need no
        target. `compare` checks how far they have drifted from `data`.
    features : sequence of names, optional
        The columns that the model takes. The default is the names that the model was trained with.
        If it has none, it is every column that has no other role, except those that look like
        identifiers.
    groups : mapping, optional
        Columns to explain as one feature, such as ``{"Location": ["lat", "long"]}``. A group
        replaces its members in `features` and in every result, and its members are only ever
        changed together. Tables that you pass still have the members. See `suggest_groups`.
    target : name or array, optional
        The observed outcome, which is needed for losses.
    weight : name or array, optional
        The weight of each row, such as its exposure.
    offset : name or array, optional
        The offset that the model was trained with, on the model's own link scale, such as the log
        of the exposure. It is used only for losses, and gets no attribution. `target`, `weight` and
        `offset` can be arrays only if there is no `test`.
    protected : name, list of names or mapping, optional
        Columns such as sex or age, by whose groups `compare` checks fairness. They are features
        only if the model reads them. A numeric column with over 10 values is cut into five bands of
        about equal weight, or at the upper ends that a mapping gives: ``{"age": [24, 64]}``.
    link : str or Link, optional
        The scale on which predictions are explained, such as ``"log"`` or ``"logit"``. The default
        is the model's own link, on which its terms or trees add up. Use ``"identity"`` to explain
        the predicted response itself.
    loss : str or callable, optional
        The loss by which the model is scored, such as ``"poisson"``: see `as_loss`. The default is
        the model's training objective.
    output : label, optional
        For a classifier, the class to explain; by default the second of two. For a model with
        several outputs, the output to explain.
    cutoff : float or Cutoff, optional
        The prediction, on the response scale, at or above which a row is declined. If a high
        prediction is the good one, give ``Cutoff(value, high_is_good=True)``.
    background : table, optional
        The reference population. When a method leaves a feature out, it takes that feature's values
        from these rows. The default is all of `data`.
    engine : {"auto", "blackbox"}
        ``"auto"`` reads the model's trees or additive terms where it can, which is faster.
        ``"blackbox"`` only calls the model's predict method.
    seed : int
        The random seed for everything that is sampled.
    name : str, optional
        The title of reports.
    label : name, optional
        The column, or index level, that identifies rows in reviews and saved studies. Without it,
        rows are numbered and nothing from the index is included.
    challenger : fitted model, callable, Function or Predictions, optional
        A second model of the same target, which `compare` evaluates against this one.

    Attributes
    ----------
    inputs : tuple of names
        The features, in the order in which the model takes them.
    data, background : Sample
        The rows of `data`, and the background rows with non-zero weight.
    test : Sample or None
        The held-out rows.
    current : Sample or None
        The later rows, without target or offset.
    scoring : Sample
        The rows on which losses are scored: `test` if it was given, and otherwise all of `data`.
    held_out : bool
        Whether `test` was split from `data` by `holding_out`. If so, surrogates have not seen those
        rows, but the model may have.
    loss : Loss
        The loss that was given or chosen.
    cutoff : Cutoff or None
        The rule that turns predictions into decisions, if one was given.
    why_unscored : str or None
        Why the model is not scored: there is no target, or no loss is known to suit what the model
        predicts. None if it is scored.
    notes : tuple of str
        What was assumed or left out. Every result repeats these notes.
    spare_columns : pandas.DataFrame
        The numeric columns of the data that have no role. One of them may be a forgotten offset.
    engine : Engine
        Computes predictions, coalition values and Shapley values for explainers.
    challenger : Problem or None
        The second model, as a problem on the same rows.

    Examples
    --------
    >>> import xaikit as xk
    >>> policies = xk.simulate_motor(500)
    >>> xk.Problem(lambda X: X["Power"] / X["DriverAge"], policies, features=["Power", "DriverAge"])
    Problem(Function: 2 features, 500 rows, identity link, blackbox route)
    """

    model: Any
    name: str
    reader: samples.Reader
    engine: Engine
    data: Sample
    test: Sample | None
    current: Sample | None
    scoring: Sample
    background: Sample
    held_out: bool
    loss: Loss
    cutoff: Cutoff | None
    why_unscored: str | None
    inputs: tuple[Name, ...]
    roles: Mapping[str, str]
    notes: tuple[str, ...]
    spare_columns: pd.DataFrame
    challenger: "Problem | None"
    _columns: list[Name]
    _grids: Grids

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        test: Any = None,
        current: Any = None,
        features: Sequence[Name] | None = None,
        groups: Mapping[Any, Sequence[Name]] | None = None,
        target: Any = None,
        weight: Any = None,
        offset: Any = None,
        protected: Any = None,
        link: str | Link | None = None,
        loss: str | Callable[..., Any] | None = None,
        output: Name = None,
        cutoff: float | Cutoff | None = None,
        background: Any = None,
        engine: str = "auto",
        seed: int = 0,
        name: str | None = None,
        label: Name = None,
        challenger: Any = None,
    ) -> None:
        require_count("seed", seed, least=0)
        if not isinstance(label, Hashable):
            raise InputError(
                "Give the label as the name of a column (label='column'), not as values."
            )
        roles = Roles(
            Role("target", target),
            Role("weight", weight),
            Role("offset", offset),
            Role("prediction", _column_of(model)),
            Role("label", label),
            Role("challenger", _column_of(challenger)),
        )
        for role in roles:
            if test is not None and role.given and role.name is None:
                raise InputError(
                    f"With test, give the {role.title} as the name of a column, so that it can be "
                    "read from both data= and test=."
                )

        cuts = protection.declared(protected, roles)

        # Load the tables, sampling any that are partitioned, and choose the features.
        optional = {"test": test, "current": current, "background": background}
        given = {"data": data} | {what: t for what, t in optional.items() if t is not None}
        models = [model] if challenger is None else [model, challenger]
        surveys = samples.survey_partitioned(given, models, features, roles, int(seed), cuts)
        given |= {what: survey.frame for what, survey in surveys.items()}
        table = given["data"]
        frame = samples.read_data(table, model, features)
        held = table if isinstance(table, pd.DataFrame) else frame  # in its original dtypes
        listed = None if features is None else as_names(features)
        unread = protection.unread(model, held, listed, roles, cuts)
        columns = choose_columns(model, held, given.get("test"), listed, roles, unread)
        names: list[Name] = list(frame.columns)
        given["data"] = frame
        tables = {what: _as_frame(t, what, columns.features, names) for what, t in given.items()}

        # Adapt the model, and choose the scale on which it is explained.
        if roles.predictions.given:
            adapted, notes = adapt_model(model, frame), list[str]()
        else:
            adapted, notes = checked_model(model, table, held, frame, columns, roles.offset)
        adapted, scale = defaults.choose_scale(adapted, roles, link, output)

        # Read each table's features, weights, target and offset.
        schema = samples.describe_features(adapted, columns.features, tables)
        schema = grouping.with_groups(schema, groups, tables, roles, table)
        grouped, inputs = grouping.of_groups(adapted, schema, columns.inputs)
        adapted = adapted if roles.predictions.given else grouped
        reader = samples.Reader(
            schema, roles, adapted, scale, protection.describe(cuts, tables, roles)
        )
        notes += protection.notes_on(cuts, columns.features)
        read = {key: samples.read_rows(reader, tables[key], surveys.get(key), key) for key in given}
        train, scoring = read["data"], read.get("test", read["data"])
        population = read.get("background", train).without_zero_weights()
        schema = grouping.with_levels(schema, read.values())
        reader = replace(reader, schema=schema)
        if current is not None and roles.weight.given and not roles.weight.is_in(tables["current"]):
            notes.append("The current rows have no column of weights, so each of them counts as 1.")

        # Choose the loss, and check that it suits the target.
        chosen_loss = defaults.choose_loss(loss, adapted, scale, train.target)
        unscored = defaults.why_unscored(loss, adapted, roles)
        if scoring.target is not None:
            defaults.check_target(adapted, roles, scoring.target)
            if unscored is None:
                defaults.check_loss(chosen_loss, adapted, scoring.target)
            else:
                notes.append(f"Nothing is scored against the target: {unscored}.")

        # Choose the route by which the model is evaluated, and build the engine on it.
        shared = list(dict.fromkeys([train, scoring, population, read.get("current", train)]))
        route: Route = StoredRoute()
        reason = None
        if not roles.predictions.given:
            route, reason = choose_route(
                adapted, schema, inputs, scale, roles.offset.name, shared, engine
            )
        built = Engine(route, reason, scale, schema, population, shared, int(seed))
        has_order = len(columns.inputs) > 1 and not is_array(table)
        if columns.is_assumed and adapted.is_described and has_order:
            notes.append(check_column_order("model", built, train, unscored is None))

        vars(self).update(  # because the dataclass is frozen
            model=model,
            name=adapted.description if name is None else name,
            reader=reader,
            engine=built.for_run(Run(int(seed))),
            data=train,
            test=read.get("test"),
            current=read.get("current"),
            scoring=scoring,
            background=population,
            held_out=False,
            loss=chosen_loss,
            why_unscored=unscored,
            inputs=tuple(inputs),
            roles=roles.names | protection.role_of(cuts),
            notes=(*columns.notes, *notes, *grouping.notes_on(schema)),
            spare_columns=samples.spare_columns(frame, [*columns.features, *cuts], roles),
            challenger=None,
            _columns=names,
            _grids=Grids(schema, population),
        )
        vars(self).update(cutoff_fields(cutoff, reader, self.roles))
        self._own_routes(self.engine)
        if challenger is not None:
            try:
                self._add_challenger(challenger, tables | {"data": held} | surveys, engine)
            except InputError as error:
                raise type(error)(f"In the challenger: {error}") from error

    @property
    def schema(self) -> Schema:
        """Each feature's type and levels, by its name."""
        return self.reader.schema

    @property
    def features(self) -> list[Name]:
        """The names of the features, in order."""
        return list(self.schema)

    @property
    def groups(self) -> dict[Name, list[Name]]:
        """The members of each feature that is a group of columns."""
        return self.schema.groups

    @property
    def protected(self) -> "dict[Name, protection.Protected]":
        """Each protected column with its groups, by its name."""
        return dict(self.reader.protected)

    @property
    def scale(self) -> Scale:
        """How the model's raw scores become the quantity that is explained."""
        return self.reader.scale

    @property
    def link(self) -> Link:
        """The link function that defines the scale of every explanation."""
        return self.scale.link

    @property
    def output(self) -> Name:
        """The class or the output that is explained; None for a regression of one target."""
        return self.scale.output

    @property
    def description(self) -> str:
        """A short description of the kind of model."""
        return self.reader.model.description

    @property
    def seed(self) -> int:
        """The random seed of the current run."""
        return self.engine.run.seed

    @property
    def allowance(self) -> int | None:
        """The most rows that `compare` lets the current run predict, if limited: see `afford`."""
        return self.engine.run.allowance

    def __repr__(self) -> str:
        test = "" if self.test is None else f" and {len(self.test):,} test rows"
        kind = "class" if self.scale.is_class else "output"
        output = "" if self.output is None else f", {kind} {self.output}"
        return (
            f"Problem({self.name}{output}: {len(self.features)} features, {len(self.data):,} rows"
            f"{test}, {self.link.name} link, {self.engine.route} route)"
        )

    def rng(self, *purpose: object) -> np.random.Generator:
        """Return a new random generator, seeded from the problem's seed and `purpose`.

        The same seed and purpose, such as ``problem.rng("permutations")``, always give the same
        random numbers.
        """
        return random_for(self.seed, repr(purpose))

    def rows(self, rows: Any = None) -> Sample:
        """Return the rows to explain, as a `Sample`.

        Parameters
        ----------
        rows : table or int, optional
            The rows themselves, or how many to draw uniformly from `scoring`; by default 1,000. An
            explainer can pass the rows that it received, or some of them, to get their weights.
        """
        if isinstance(rows, Sample):
            return rows
        explained = self.engine.run.rows
        if explained is not None and (known := explained.find(rows)) is not None:
            return known
        if rows is not None and np.isscalar(rows):
            require_count("rows", rows)
        elif rows is not None:
            frame = _as_frame(rows, "rows", list(self.schema.ungrouped), self._columns)
            return self.reader.features_of(frame, "rows")
        population = self.scoring.without_zero_weights()
        return population.subsample(DEFAULT_ROWS if rows is None else int(rows), self.rng("rows"))

    def loss_for(self, loss: "str | Loss | Callable[..., Any]") -> Loss:
        """Convert a name or function to a `Loss`, and check that it suits this problem's target.

        Raises
        ------
        InputError
            If there is no target, if the loss is not defined for it, or if higher is better.
        """
        if self.scoring.target is None:
            raise InputError(
                "A loss needs a target; pass target= to xk.Problem, or leave loss= out."
            )
        return defaults.check_loss(as_loss(loss), self.reader.model, self.scoring.target)

    def grid(self, feature: Name, points: int | Sequence[Any] = GRID_SIZE) -> pd.DataFrame:
        """Return the values at which a feature's effect is shown, and their background weights.

        Parameters
        ----------
        feature : name
            The feature.
        points : int or sequence
            The values to use, or the maximum number of values to choose for a numeric feature.
            Chosen values span its whole range.

        Returns
        -------
        pandas.DataFrame
            The columns ``value`` and ``weight``. Missing, if it occurs, is the last point.
        """
        (name,) = self.schema.names([feature])
        return self._grids.of(name, points)

    def grids(self, points: int = GRID_SIZE) -> dict[Name, pd.DataFrame]:
        """Return every feature's `grid`."""
        return self._grids.every(points)

    def grid_rows(self, grids: Mapping[Name, pd.DataFrame]) -> Sample:
        """Return rows whose columns are the features' grids; shorter grids repeat to fill them.

        These rows can be passed to the engine as the grid of any feature, so they are encoded only
        once.
        """
        return self._grids.as_rows(grids)

    def replaced(self, **changes: Any) -> "Problem":
        """Return a copy with some attributes replaced. It shares the data and their predictions."""
        problem = copy.copy(self)
        vars(problem).update(changes)
        return problem

    def in_run(self, run: Run) -> "Problem":
        """Return a copy that uses the given run's random seed, budget and cost counter."""
        return self.replaced(engine=self.engine.for_run(run))

    def with_seed(self, seed: int) -> "Problem":
        """Return this problem with another random seed, and the same rows and predictions."""
        return self.in_run(replace(self.engine.run, seed=seed))

    @property
    def original(self) -> "Problem":
        """The problem as the user declared it, without its challenger. Workers get this copy."""
        return self.engine.predictor.owner  # type: ignore[no-any-return]

    @property
    def splits(self) -> dict[str, Sample]:
        """The ``train`` and ``test`` rows, or just ``data`` if the user gave no test set."""
        if self.test is None or self.held_out:
            return {"data": self.scoring}
        return {"train": self.data, "test": self.test}

    def holding_out(self) -> "Problem":
        """Return this problem with a test set: if it has none, a random 20% of `data`.

        Those rows are withheld only from surrogates. The background and `scoring` keep all rows.
        """
        if self.test is not None or np.count_nonzero(self.data.weights) < 5:
            return self
        data, test = samples.split_fifth(self.data, self.rng("hold out"))
        return self.replaced(data=data, test=test, held_out=True)

    def predict_samples(self) -> int:
        """Cache the predictions that all methods share, and return how many rows they cover.

        This keeps their cost from being counted against whichever method runs first.
        """
        samples = dict.fromkeys([self.scoring, self.background, self.data])
        return sum(len(self.engine.predict(sample)) for sample in samples)

    def afford(self, usual: int, times: int) -> int:
        """Return a budget of model rows: `usual`, or less if `usual` × `times` > `allowance`."""
        if self.allowance is None or self.engine.coalition_cost() == 1:
            return usual
        left = self.allowance - self.engine.run.usage.setup_rows
        return min(usual, max(left // times, 1))

    def total(self, task: "Callable[[Problem, Sample], Total]", sample: Sample) -> Total:
        """Return the sum of ``task(problem, rows)`` over all rows with non-zero weight.

        If `sample` is an ordinary in-memory table, the task is called once. If it was drawn from a
        partitioned table, the task is called for each batch of the full table, possibly on other
        workers, so it must use none of the problem's own rows except the background. Results are
        added with ``+``, and dicts are added key by key.
        """
        if sample.whole is None:
            return task(self, sample.without_zero_weights())
        outcome: Total = samples.total_over(sample.whole, task, self)
        return outcome

    def estimate(
        self,
        task: "Callable[[Problem, Sample], Mapping[Key, Estimate]]",
        sample: Sample,
        *,
        whole: bool = True,
    ) -> dict[Key, Tally]:
        """Summarise the per-row values that a task returns, as one `Tally` for each key.

        With `whole`, this covers the full table behind a partitioned sample, as `total` does.
        Otherwise it covers only the rows of `sample`.
        """
        if whole:
            return self.total(partial(_tallied, task), sample)
        return _tallied(task, self, sample.without_zero_weights())

    def _own_routes(self, engine: Engine) -> None:
        """Tell an engine's route, and those of its parts, which problem to send to workers."""
        engine.predictor.owner = self.replaced(engine=engine)
        for part in engine.parts:
            self._own_routes(part)

    def _add_challenger(self, model: Any, tables: Mapping[str, Any], engine: str) -> None:
        """Set `challenger`. It uses its own feature names if it has any, or else this model's."""
        roles, own = self.reader.roles, model_inputs(model, self._columns)
        if isinstance(model, Predictions) and model.link is None and roles.offset.given:
            model = replace(model, link=self.scale.model_link)
        other = Problem(
            model,
            tables["data"],
            test=tables.get("test"),
            **grouping.for_other_model(self.schema, own),
            target=roles.target.source,
            weight=roles.weight.source,
            offset=roles.offset.source,
            loss=None if self.why_unscored else self.loss,
            output=EVERY_OUTPUT if self.scale.needs_every_score else self.output,
            engine=engine,
            seed=self.seed,
        )
        vars(self).update(challenger=other)
        if own is None and other.reader.model.is_described and len(self.schema.ungrouped) > 1:
            is_scored = not other.why_unscored
            note = check_column_order("challenger", other.engine, other.data, is_scored)
            vars(self).update(notes=(*self.notes, note))


def _as_frame(table: Any, what: str, features: list[Name], columns: list[Name]) -> pd.DataFrame:
    only_features = np.shape(table)[1:] == (len(features),) != (len(columns),)
    return as_frame(table, what, features if only_features else columns)


def require_problem(problem: object) -> None:
    """Raise `InputError` if something else, such as a model, was passed in place of a problem."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"The first argument is a {type(problem).__name__}; pass xk.Problem(model, data)."
        )


def require_one_problem(what: str, problem: object) -> None:
    """Raise `InputError` if one of two problems to compare is a model, or a family of problems."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"The {what} is a {type(problem).__name__}; pass xk.Problem(model, data), "
            "or one output or fold of a family, such as outputs['name']."
        )


def _tallied(
    task: Callable[[Problem, Sample], Mapping[Key, Estimate]], problem: Problem, rows: Sample
) -> dict[Key, Tally]:
    return {key: Tally.of(estimate) for key, estimate in task(problem, rows).items()}


def _column_of(model: Any) -> Name:
    return model.column if isinstance(model, Predictions) else None
