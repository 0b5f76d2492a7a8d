"""Every class, label, target or quantile of one model, as problems that share the work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.frames import as_frame, is_array, require_columns
from xaikit.data.roles import Role
from xaikit.data.sample import Sample
from xaikit.engine.adapters import Predictions
from xaikit.engine.engine import Engine
from xaikit.engine.scale import EVERY_OUTPUT, Scale
from xaikit.errors import InputError, listing
from xaikit.files.partitions import Partitioned
from xaikit.measures.losses import as_loss
from xaikit.problem import defaults
from xaikit.problem.family import Family, in_pandas, require_options, without
from xaikit.problem.problem import Problem

_MULTICLASS_LOG_LOSS = replace(as_loss("log_loss"), label="multiclass log loss")


class Outputs(Family):
    """A model with all of its classes, labels, targets or quantiles, for `explain` and `compare`.

    It maps each class or output to its `Problem`. The model is read and verified once, and a black
    box's predictions are shared between the outputs.

    Parameters
    ----------
    model : fitted model, callable or Function
        A classifier, or a model that predicts several numbers for each row.
    data : table
        The rows, as for `Problem`.
    target : name, array, list of names or two-dimensional array, optional
        The observed outcome. For a model of several targets or labels, give a column for each
        output, in the model's order. The outputs then take the names of those columns.
    **options
        Any other arguments of `Problem`, except ``output`` and ``cutoff``.

    Attributes
    ----------
    joint : Problem or None
        For a classifier with a target, the problem whose loss is the multiclass log loss. Its
        response is the probability of each row's observed class.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20.0, 40.0, 60.0]})
    >>> outputs = xk.Outputs(lambda X: pd.DataFrame({"low": X["age"], "high": 2 * X["age"]}), data)
    >>> xk.explain(outputs, "shapley")["high"].attributions.values["age"].round(6).tolist()
    [-40.0, 0.0, 40.0]
    """

    shares_predictions = True

    def __init__(self, model: Any, data: Any, *, target: Any = None, **options: Any) -> None:
        require_options("Outputs", options)
        if options.pop("output", None) is not None:
            raise InputError("Outputs covers every output; leave output out, or use xk.Problem.")
        if options.get("cutoff") is not None:
            raise InputError(
                "A cutoff applies to only one class or output; use xk.Problem, and set output to "
                "that one."
            )
        if any(isinstance(m, Predictions) for m in (model, options.get("challenger"))):
            raise InputError(
                "A column of predictions holds only one class or output; use xk.Problem, and set "
                "output to that one."
            )
        tables = {"data": data, "test": options.pop("test", None)}
        tables = {what: table for what, table in tables.items() if table is not None}
        targets = _targets_in(target, data)
        options["target"] = target if targets is None else next(iter(targets.values()))
        named = [name for name, source in (targets or {}).items() if source is name]
        is_partitioned = any(Partitioned.of(table) is not None for table in tables.values())
        if is_partitioned and targets is not None:
            raise InputError(
                "Outputs takes several targets only from data in memory; pass a sample, or "
                "declare an xk.Problem for each target."
            )
        given = tables
        if named and not is_array(data):
            given = {w: without(in_pandas(t, w), named, options) for w, t in tables.items()}
        whole = Problem(model, **given, **options, output=EVERY_OUTPUT)

        self.noun = "class" if whole.scale.is_class else "output"
        sources = _sources(whole, target, targets)
        if is_partitioned:  # each problem needs its own sample, and its own way through the files
            declare = partial(Problem, model, **tables, **options)
            self._problems = {name: declare(output=name) for name in sources}
        else:
            frames = {what: _frame_of(table, what, whole) for what, table in tables.items()}
            for what, frame in frames.items():
                require_columns(frame, named, "target", what)
            self._problems = {
                name: _for_output(whole, list(sources), name, source, frames, options.get("loss"))
                for name, source in sources.items()
            }
        self.joint = _joint(whole, list(self.values()))

    def __repr__(self) -> str:
        first = self.first
        return (
            f"Outputs({first.name}: {listing(self)}; {len(first.features)} features, "
            f"{len(first.data):,} rows, {first.link.name} link, {first.engine.route} route)"
        )


def _targets_in(target: Any, data: Any) -> dict[Name, Any] | None:
    """Return several targets, each as a column name or an array; None if there is just one."""
    if isinstance(target, pd.DataFrame):
        return dict(target.items())
    if np.ndim(target) == 2:
        return dict(enumerate(np.asarray(target).T))
    if not isinstance(target, list | tuple | pd.Index):
        return None
    columns = getattr(data, "column_names", getattr(data, "columns", ()))
    if np.shape(data)[:1] == (len(target),) and not set(target) <= set(columns):
        return None  # it holds the outcome of each row
    if len(set(target)) != len(target) or not len(target):
        raise InputError("A list of targets must name a different column for each output.")
    return {name: name for name in target}


def _sources(whole: Problem, target: Any, targets: dict[Name, Any] | None) -> dict[Name, Any]:
    """Return each output's name and target, in the order of the model's scores."""
    model = whole.reader.model
    names = list(model.outputs or model.classes or ())
    if targets is None:
        if target is not None and model.outputs and model.output_losses is None:
            raise InputError(
                f"The model has {len(names)} outputs; give target as a list with a column for "
                "each, or leave it out."
            )
        return dict.fromkeys(names, target)
    if model.outputs is None or model.output_losses is not None:
        raise InputError("The model predicts one target; give target as one column, not a list.")
    if len(targets) != len(names):
        raise InputError(
            f"The model has {len(names)} outputs, but target has {len(targets)} columns; give one "
            "for each output, in the model's order."
        )
    is_by_name = set(names) == set(targets) and names != list(range(len(names)))
    return {name: targets[name] for name in names} if is_by_name else targets


def _frame_of(table: Any, what: str, whole: Problem) -> pd.DataFrame:
    """Return a table that the problem has read, with the same names for an array's columns."""
    return as_frame(table, what, whole._columns if is_array(table) else None)


def _for_output(
    whole: Problem,
    names: list[Name],
    name: Name,
    target: Any,
    frames: Mapping[str, pd.DataFrame],
    loss: Any,
) -> Problem:
    """Derive one output's problem, without reading or verifying the model or the features again."""
    model, roles = whole.reader.model, whole.reader.roles._replace(target=Role("target", target))
    if model.outputs is not None:
        if len(model.outputs) != len(names):
            raise InputError(
                f"The challenger has {len(model.outputs)} outputs, and the model has {len(names)}; "
                "give a challenger that predicts the same."
            )
        if not set(names) <= set(model.outputs) or model.outputs == list(range(len(names))):
            model = replace(model, outputs=names)
    model, scale = defaults.choose_scale(model, roles, whole.link, name)
    reader = replace(whole.reader, roles=roles, model=model, scale=scale)
    samples = {
        rows: replace(
            rows, target=reader.target(frames[what], what) if roles.target.given else None
        )
        for what, rows in (("data", whole.data), ("test", whole.test))
        if rows is not None
    }
    problem = _with_samples(whole, scale, samples)
    chosen = defaults.choose_loss(loss, model, scale, problem.data.target)
    if problem.scoring.target is not None and whole.why_unscored is None:
        defaults.check_loss(chosen, model, problem.scoring.target)
    problem = _as_declared(
        problem.replaced(reader=reader, loss=chosen, roles={**whole.roles, **roles.names})
    )
    if whole.challenger is None:
        return problem
    loss = None if whole.why_unscored else chosen
    return problem.replaced(
        challenger=_for_output(whole.challenger, names, name, target, frames, loss)
    )


def _with_samples(whole: Problem, scale: Scale, samples: Mapping[Sample, Sample]) -> Problem:
    """Return a copy of a problem with another scale and other samples, but the same model."""
    data, scoring, background = samples[whole.data], samples[whole.scoring], whole.background
    if background.root is whole.data:
        background = data.without_zero_weights()
    route, reason = whole.engine.predictor.for_scores(scale.scores), whole.engine.route_reason
    tables = list(dict.fromkeys([data, scoring, background, whole.current or data]))
    engine = Engine(route, reason, scale, whole.schema, background, tables, whole.seed)
    return whole.replaced(
        engine=engine,
        data=data,
        test=None if whole.test is None else scoring,
        scoring=scoring,
        background=background,
        challenger=None,
    )


def _as_declared(problem: Problem) -> Problem:
    """Make this the problem that workers are sent: see `Problem.original`."""
    problem.engine.predictor.owner = problem.replaced()
    return problem


def _joint(whole: Problem, classes: Sequence[Problem]) -> Problem | None:
    """Return the problem that scores all classes together, if they have probabilities.

    The response to score depends on the row's observed class. That class therefore takes the place
    of the offset, which is what the engine keeps with a row when it replaces the row's features.
    """
    are_scores = whole.reader.model.loss == "auc"
    if not whole.scale.is_class or whole.why_unscored or are_scores or "offset" in whole.roles:
        return None
    samples = {}
    for what in ("data", "scoring"):
        observed = np.argmax([getattr(problem, what).target for problem in classes], axis=0)
        rows = getattr(whole, what)
        samples[rows] = replace(rows, target=np.ones(len(rows)), offset=observed, whole=None)
    probability = partial(_observed_probability, [problem.scale for problem in classes])
    scale = replace(whole.scale, apply_offset=probability)
    joint = _with_samples(whole, scale, samples)
    notes = whole.notes
    if whole.scoring.whole is not None:
        notes = (*notes, f"The multiclass log loss uses a sample of {len(whole.scoring):,} rows.")
    reader = replace(whole.reader, scale=scale)
    return _as_declared(joint.replaced(reader=reader, loss=_MULTICLASS_LOG_LOSS, notes=notes))


def _observed_probability(scales: Sequence[Scale], raw: Floats, observed: Any) -> Floats:
    by_class = np.array([scale.response(raw, None) for scale in scales])
    # One-against-the-rest probabilities need not add up to 1.
    return np.asarray(by_class[observed, np.arange(len(raw))] / by_class.sum(axis=0))
