"""The models of a cross-validation, each with the rows that it did not see."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints, Name
from xaikit.data.features import distinct_labels, label_codes
from xaikit.data.frames import is_array, select
from xaikit.data.roles import Role
from xaikit.data.sample import Sample
from xaikit.engine.adapters import Predictions
from xaikit.engine.engine import Engine
from xaikit.engine.routes import StoredRoute
from xaikit.errors import InputError, NotApplicable, listing
from xaikit.files.partitions import Partitioned
from xaikit.problem.family import Family, in_pandas, require_options, without
from xaikit.problem.problem import Problem
from xaikit.problem.samples import read_data

_FEWEST_COMPARED, _ROWS_COMPARED, _ERRORS = 30, 500, 3


class Folds(Family):
    """The models of a cross-validation, for out-of-fold results from `explain` and `compare`.

    Each row is predicted and explained by the model that did not see it. All models share one
    background, by default all of the data. It maps each fold to its `Problem`, whose ``test`` rows
    are that fold and whose ``data`` are the other folds.

    Parameters
    ----------
    models : list or mapping
        For each fold, the model that was trained without it. A mapping is keyed by the values of
        `fold`. A list is in the sorted order of those values.
    data : table
        The rows of all folds, in memory.
    fold : name or array
        The fold in which each row was held out.
    **options
        Any other arguments of `Problem`, except ``test``.

    Attributes
    ----------
    pooled : Problem
        All the rows, with their out-of-fold predictions. It cannot predict other rows.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20.0, 40.0, 60.0], "Fold": ["A", "B", "B"]})
    >>> models = {"A": lambda X: X["age"], "B": lambda X: 2 * X["age"]}
    >>> part = xk.explain(xk.Folds(models, data, fold="Fold"), "shapley").attributions
    >>> part.base.tolist(), part.values["age"].round(6).tolist()
    ([40.0, 80.0, 80.0], [-20.0, 0.0, 40.0])
    """

    noun = "fold"

    def __init__(self, models: Any, data: Any, *, fold: Any, **options: Any) -> None:
        require_options("Folds", options)
        _require_usable(models, data, fold, options)
        self._role = role = Role("fold", fold)
        one = next(iter(models.values() if isinstance(models, Mapping) else models))
        frame = read_data(data, one, options.get("features"))
        column = role.column(frame, "data")
        self._labels = distinct_labels(column)
        self._codes = label_codes(column, self._labels)
        if role.name is not None:
            is_listed = role.name in (options.get("features") or ())
            if is_array(data) or is_listed:
                raise InputError(
                    f"{role.name!r} is both a feature and the fold; give it one role, or give fold "
                    "as an array."
                )
            data = without(in_pandas(data, "data"), [role.name], options)

        challenger, wholes = options.pop("challenger", None), dict[Name, Problem]()
        for name, model in _by_fold(models, self._labels.tolist()).items():
            try:
                wholes[name] = Problem(model, data, **options, challenger=challenger)
            except InputError as error:
                raise type(error)(f"In fold {name!r}: {error}") from error
            if isinstance(challenger, Predictions):  # its column must not become a feature
                data = without(in_pandas(data, "data"), [challenger.column], options)
            challenger = None
        _require_alike(wholes)
        roles = {**next(iter(wholes.values())).roles, "fold": str(role.name or "an array")}
        self._problems = {
            name: _holding_out(whole, self._codes == code, name).replaced(roles=roles)
            for code, (name, whole) in enumerate(wholes.items())
        }
        self.pooled = self._pool(next(iter(wholes.values())), options.get("name"))

    def __repr__(self) -> str:
        pooled = self.pooled
        return (
            f"Folds({pooled.name}: {len(pooled.features)} features, {len(pooled.data):,} rows, "
            f"{pooled.link.name} link, {pooled.engine.route} route)"
        )

    @property
    def columns(self) -> list[Name]:
        """The column that holds the folds, unless they were given as an array."""
        return [] if self._role.name is None else [self._role.name]

    def divide(self, rows: pd.DataFrame) -> dict[Name, pd.DataFrame]:
        """Return the rows of a table that are in each fold, if it has any."""
        codes = self._codes_of(rows)
        return {name: rows[codes == at] for at, name in enumerate(self) if at in codes}

    def rows(self, rows: Any = None) -> tuple[Sample, Ints]:
        """Return the rows to explain, with their predictions, and the position of each one's fold.

        Parameters
        ----------
        rows : table or int, optional
            How many rows to draw, or the rows themselves. These need the column of the folds, or
            else must be rows of the data with their index.
        """
        sample = self.pooled.rows(rows)
        if sample.root is self.pooled.data:
            return sample, self._codes[sample.numbers]
        is_named = not (is_array(rows) or isinstance(rows, Sample))
        codes = self._codes_of(in_pandas(rows, "rows") if is_named else sample.X)
        return replace(sample, stored=self._out_of_fold(sample, codes)), codes

    def _codes_of(self, rows: pd.DataFrame) -> Ints:
        if self._role.is_in(rows):
            column = self._role.column(rows, "rows")
            if unknown := [name for name in distinct_labels(column) if name not in self]:
                raise InputError(
                    f"No model is for the fold {listing(unknown)}; give rows from {listing(self)}."
                )
            return label_codes(column, self._labels)
        found = self.pooled.data.find(self.pooled.rows(rows).X)
        if found is None:
            raise InputError(
                "The folds of these rows are not known; give rows of the data with their index, "
                "or give fold as the name of a column that both tables have."
            )
        return self._codes[found.numbers]

    def _out_of_fold(self, rows: Sample, codes: Ints) -> Floats:
        """Return each row's raw scores, from the model of its fold."""
        raw = np.empty((len(rows), self.first.reader.model.score_count))
        for code, problem in enumerate(self.values()):
            if len(positions := np.flatnonzero(codes == code)):
                own = rows_for(problem, rows, positions)
                raw[positions] = problem.engine.value_function.rows.raw(own)
        return raw

    def _pool(self, whole: Problem, name: str | None) -> Problem:
        data = replace(whole.data, stored=self._out_of_fold(whole.data, self._codes))
        route = _OutOfFoldRoute()
        route.folds = self
        route.name = " and ".join(dict.fromkeys(p.engine.route for p in self.values()))
        reason = next(filter(None, (p.engine.route_reason for p in self.values())), None)
        background = data.without_zero_weights()
        engine = Engine(route, reason, whole.scale, whole.schema, background, [data], whole.seed)
        kinds = "; ".join(dict.fromkeys(problem.description for problem in self.values()))
        note = (
            f"Each row is predicted and explained by the model that did not see it, in {len(self)} "
            "folds. Effects and importances are weighted means over the folds."
        )
        notes = [note, *_mismatch(self._problems)]
        if (current := whole.current) is not None:
            # One model for each row, as for the data: a mean of the models would vary less.
            codes = whole.rng("current").integers(len(self), size=len(current))
            current = replace(current, stored=self._out_of_fold(current, codes))
            notes.append("Each current row is predicted by the model of a random fold.")
        if whole.challenger is not None:
            notes.append("The challenger is scored on all rows, which it may have been trained on.")
        pooled = whole.replaced(
            name=name or f"{whole.name}, out of fold",
            reader=replace(whole.reader, model=replace(whole.reader.model, description=kinds)),
            engine=engine,
            data=data,
            scoring=data,
            current=current,
            background=background,
            roles=self.first.roles,
            notes=(*notes, *dict.fromkeys(note for p in self.values() for note in p.notes)),
        )
        route.owner = pooled.replaced(challenger=None)
        return pooled


def rows_for(problem: Problem, rows: Sample, positions: Ints) -> Sample:
    """Return some of the pooled rows, for one fold's problem to predict."""
    taken = rows.take(positions)
    return replace(taken, X=select(taken.X, problem.features), stored=None, origin=None)


def by_model(problem: Problem, rows: Sample) -> list[tuple[Ints, Problem, Sample]]:
    """Divide some of a problem's scoring rows among the problems whose models predict them.

    That is just the problem itself, unless it pools the folds of a cross-validation. Each item has
    the positions of one model's rows, that model's problem, and those rows.
    """
    route = problem.engine.predictor
    if not isinstance(route, _OutOfFoldRoute) or rows.root is not route.folds.pooled.data:
        return [(np.arange(len(rows)), problem, rows)]
    codes = route.folds._codes[rows.numbers]
    parts = [(np.flatnonzero(codes == at), own) for at, own in enumerate(route.folds.values())]
    return [(found, own, rows_for(own, rows, found)) for found, own in parts if len(found)]


class _OutOfFoldRoute(StoredRoute):
    folds: Folds

    def encode(self, X: pd.DataFrame) -> Floats:
        raise NotApplicable("it needs one model to call, and each fold has its own")


def _require_usable(models: Any, data: Any, fold: Any, options: Mapping[str, Any]) -> None:
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise InputError("Folds needs a model for each fold; give a list or a dict of two or more.")
    if fold is None:
        raise InputError("Folds needs each row's fold; give fold as a column name or an array.")
    every = models.values() if isinstance(models, Mapping) else models
    if any(isinstance(model, Predictions) for model in every):
        raise InputError(
            "Folds needs models that it can call; give a column of out-of-fold predictions to "
            "xk.Problem."
        )
    if options.get("test") is not None:
        raise InputError(
            "With folds, each row is a test row for one model; leave test out, or leave fold out "
            "to score the mean of the models on it."
        )
    if any(Partitioned.of(table) is not None for table in (data, options.get("current"))):
        raise InputError("Folds needs its data in memory; pass a DataFrame, or a sample of it.")


def _by_fold(models: Any, folds: list[Name]) -> dict[Name, Any]:
    """Match the models to the folds. A key may be a fold's value as text, as in a set-up file."""
    if isinstance(models, Mapping):
        by_text = {str(key): model for key, model in models.items()}
        found = {name: models.get(name, by_text.get(str(name))) for name in folds}
        if len(models) != len(folds) or any(model is None for model in found.values()):
            raise InputError(
                f"The models are for {listing(models)}, but the folds are {listing(folds)}; give "
                "one model for each fold."
            )
        return found
    if len(models) != len(folds):
        raise InputError(
            f"There are {len(models)} models, but the folds are {listing(folds)}; give one model "
            "for each fold, in that order."
        )
    return dict(zip(folds, models, strict=True))


def _require_alike(problems: Mapping[Name, Problem]) -> None:
    def aspects(problem: Problem) -> dict[str, object]:
        model = problem.reader.model
        return {
            "features": problem.features,
            "link": (problem.link.name, problem.scale.model_link.name),
            "classes or outputs": (list(model.classes or model.outputs or ()), model.score_count),
            "loss": problem.loss.name,
        }

    (first, one), *others = problems.items()
    for name, other in others:
        for aspect, value in aspects(other).items():
            if value != aspects(one)[aspect]:
                raise InputError(
                    f"The models of folds {first!r} and {name!r} differ in their {aspect}; give "
                    "models that were trained alike."
                )


def _mismatch(problems: Mapping[Name, Problem]) -> list[str]:
    """Return a note if the models seem to be matched to the wrong folds.

    A model does worst on the fold that it did not see. One poor model also does worst on other
    folds, so the note needs two different models that do.
    """
    suspects = {}
    for name, problem in problems.items():
        held = problem.scoring.without_zero_weights()
        rows = held.subsample(_ROWS_COMPARED, problem.rng("folds"))
        if rows.target is None or problem.why_unscored or not problem.loss.is_by_row:
            return []
        everyone = np.arange(len(rows))
        losses = {
            key: problem.loss(
                rows.target, other.engine.response(rows_for(other, rows, everyone)), rows.weights
            )
            for key, other in problems.items()
        }
        worst = max(losses, key=lambda key: losses[key].mean)
        gap = losses[worst] - losses[name]
        if len(rows) >= _FEWEST_COMPARED and gap.mean > _ERRORS * gap.stderr:
            suspects[name] = worst
    if len(set(suspects.values())) < 2:
        return []
    return [
        f"The models may be matched to the wrong folds: those given for {listing(suspects)} fit "
        "their folds as if they had been trained on them."
    ]


def _holding_out(whole: Problem, is_held: Any, name: Name) -> Problem:
    """Return the problem with one fold as its test rows, and the other folds as its data."""
    data, test = (whole.data.take(np.flatnonzero(side)) for side in (~is_held, is_held))
    if not test.weights.any():
        raise InputError(f"Every row of fold {name!r} has zero weight; drop it and its model.")
    problem = whole.replaced(data=data, test=test, scoring=test, challenger=None)
    problem.engine.predictor.owner = problem.replaced()
    return problem
