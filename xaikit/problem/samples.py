"""Turning the user's tables into samples: whole, or a batch at a time if they are partitioned."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.features import Feature, Schema, distinct_labels, label_codes, refuse_unknown
from xaikit.data.frames import as_frame, as_numbers, is_array, lazy_copy, require_columns
from xaikit.data.identifiers import ROWS_SEARCHED, identifier_like
from xaikit.data.roles import Roles
from xaikit.data.sample import Sample, uniform_for
from xaikit.engine.adapters import AdaptedModel
from xaikit.engine.adapting import model_inputs
from xaikit.engine.scale import Scale
from xaikit.engine.state import Run, Usage
from xaikit.errors import InputError, listing
from xaikit.files.partitions import Part, Partitioned
from xaikit.files.survey import Survey, survey
from xaikit.parallel.workers import distribute
from xaikit.problem.columns import as_names
from xaikit.problem.protected import Protected, places

_MOST_SPARE_COLUMNS = 30
_WITHOUT_OUTCOMES = ("background", "current")


def read_data(data: Any, model: Any, features: Any) -> pd.DataFrame:
    """Return the data as a DataFrame. An array's columns are named by `features` or the model."""
    names = None
    if is_array(data):
        names = model_inputs(model, []) if features is None else as_names(features)
    return as_frame(data, "data", names)


def survey_partitioned(
    tables: Mapping[str, Any],
    models: Sequence[Any],
    features: Any,
    roles: Roles,
    seed: int,
    protected: Iterable[Name] = (),
) -> dict[str, Survey]:
    """Sample each table that is not in memory, reading only the columns that are needed."""
    found = {what: table for what, table in tables.items() if isinstance(table, Survey)}
    for what, given in tables.items():
        if (table := Partitioned.of(given)) is None:
            continue
        if any(role.given and role.name is None for role in roles):
            raise InputError(
                "With partitioned data, give the target, weight, offset and any other per-row "
                "input as the name of a column, not as values."
            )
        own = [model_inputs(model, table.columns) for model in models]
        names = [*as_names(() if features is None else features), *protected]
        names += [name for inputs in own for name in inputs or ()]
        identifiers: list[Name] = []
        if features is None and own[0] is None:
            others = [name for name in table.columns if name not in {r.name for r in roles}]
            identifiers = identifier_like(_first_rows(table, others), others)
            names += others
        wanted = [*names, *(role.name for role in roles if role.given)]
        covered = [n for n in dict.fromkeys([*names, roles.target.name]) if n not in identifiers]
        found[what] = survey(table, wanted, covered, roles.weight.name, seed)
    return found


def _first_rows(table: Partitioned, names: list[Name]) -> pd.DataFrame:
    columns, frames = table.reading(names), list[pd.DataFrame]()
    for frame in (frame for part in table.parts for frame in part.batches(columns) if columns):
        frames.append(frame)
        if sum(map(len, frames)) >= ROWS_SEARCHED:
            break
    return pd.concat(frames) if frames else pd.DataFrame(columns=names)


def spare_columns(frame: pd.DataFrame, features: Sequence[Name], roles: Roles) -> pd.DataFrame:
    """Return the first few numeric columns that have no role; none if there is no target."""
    taken = {*features, *(role.name for role in roles)}
    names = [n for n, dtype in frame.dtypes.items() if dtype.kind in "iuf" and n not in taken]
    return lazy_copy(frame[names[:_MOST_SPARE_COLUMNS] if roles.target.given else []])


def describe_features(
    model: AdaptedModel, features: Sequence[Name], tables: dict[str, pd.DataFrame]
) -> Schema:
    """Return the schema: the dtypes of ``data``, and the labels of all the tables."""
    data = tables["data"]
    schema = Schema(Feature.of(data[n], categorical=n in model.categories) for n in features)
    for what, frame in tables.items():
        require_columns(frame, features, "feature", what)
        for name, labels in model.categories.items():
            if labels is not None and what != "background":
                refuse_unknown(frame[name], pd.Index(labels))
        schema = schema.covering(frame)
    return schema


@dataclass(frozen=True)
class Reader:
    """Turns tables into samples of one problem."""

    schema: Schema
    roles: Roles
    model: AdaptedModel
    scale: Scale
    protected: Mapping[Name, Protected] = field(default_factory=dict)

    def full(self, frame: pd.DataFrame, what: str, is_part: bool = False) -> Sample:
        """Return the ``data`` or ``test`` table as a `Sample`. It needs every role's column.

        With `is_part` the frame is one partition, in which the explained class need not occur.
        """
        target, weight, offset, *_ = self.roles
        return Sample(
            self.schema.conform(frame, what),
            weight.weights(frame, what) if weight.given else np.ones(len(frame)),
            self.target(frame, what, is_part) if target.given else None,
            offset.numbers(frame, what) if offset.given else None,
            self._stored(frame, what),
            labels=self._labels(frame, what) if self.roles.label.given else None,
            protected=places(self.protected, frame),
        )

    def features_of(self, frame: pd.DataFrame, what: str) -> Sample:
        """Return background or current rows, or rows to explain, without target or offset.

        Without a weight column, each row has weight 1.
        """
        weight = self.roles.weight
        # Rows to explain need no weight; if none has any, they count equally.
        is_weighted = weight.is_in(frame) and (what != "rows" or weight.numbers(frame, what).any())
        has_predictions = what != "rows" or self.roles.predictions.is_in(frame)
        return Sample(
            self.schema.conform(frame, what),
            weight.weights(frame, what) if is_weighted else np.ones(len(frame)),
            stored=self._stored(frame, what) if has_predictions else None,
            labels=self._labels(frame, what) if self._has_labels(frame) else None,
        )

    def _has_labels(self, frame: pd.DataFrame) -> bool:
        label = self.roles.label
        return label.is_in(frame) or (label.given and label.name in frame.index.names)

    def _labels(self, frame: pd.DataFrame, what: str) -> pd.Index:
        name = self.roles.label.name
        if self._has_labels(frame) and name not in frame.columns:
            frame = frame.index.to_frame()
        require_columns(frame, [name], "label", what)
        labels: pd.Index = pd.Index(frame[name], tupleize_cols=False)
        return labels

    def target(self, frame: pd.DataFrame, what: str, is_part: bool = False) -> Floats:
        """Read the target: for a classifier, 1 for the explained class and 0 for any other."""
        output, classes = self.scale.output, self.model.classes
        if not self.scale.is_class:
            return self.roles.target.numbers(frame, what)
        column = self.roles.target.column(frame, what)
        labels = list(distinct_labels(column))
        if classes is None:
            classes = labels
            output = next((label for label in labels if str(label) == str(output)), output)
            if output not in labels and not is_part:
                raise InputError(
                    f"No target in {what} is {output!r}; set output to one of {listing(labels)}, "
                    "or leave output= out for a regression."
                )
        # Some libraries keep their classes only as text.
        known = list(classes)
        labels = [str(x) if x not in known and str(x) in known else x for x in labels]
        if unknown := [label for label in labels if label not in known]:
            raise InputError(
                f"The target in {what} holds {listing(unknown, most=3)}, but the model's classes "
                f"are {listing(classes)}; code the target as it was coded for training."
            )
        is_output = np.array([label == output for label in labels], np.float64)
        return is_output[label_codes(column, distinct_labels(column))]

    def _stored(self, frame: pd.DataFrame, what: str) -> Floats | None:
        if not self.roles.predictions.given:
            return None
        raw: Floats = self.model.raw(self.roles.predictions.numbers(frame, what))
        if self.model.includes_offset:
            raw = raw - self.roles.offset.numbers(frame, what)
        self.scale.eta(raw[:, None])  # a prediction outside the link's domain is refused here
        return raw


_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Stream:
    """The full partitioned table behind an in-memory sample, to be read in batches.

    Attributes
    ----------
    what : str
        The table's name in error messages.
    rows : int
        How many rows the table has.
    parts : list of Part
        Its partitions.
    columns : mapping
        The columns to read, as `Part.batches` takes them.
    held : (int, bool) or None
        If this is one side of a hold-out split: the random seed of the split, and whether this is
        the held-out side.
    """

    what: str
    rows: int
    parts: list[Part]
    columns: dict[Name, Name]
    held: tuple[int, bool] | None = None

    def samples(self, reader: Reader, part: Part) -> Iterator[Sample]:
        """Yield the rows of one partition in batches, leaving out those with zero weight."""
        full = partial(reader.full, is_part=True)
        read = reader.features_of if self.what in _WITHOUT_OUTCOMES else full
        for frame in part.batches(self.columns):
            kept = self.keeps(np.asarray(frame.index))
            if reader.roles.weight.is_in(frame):
                kept &= as_numbers(frame[reader.roles.weight.name]) != 0
            if kept.any():
                frame = frame if kept.all() else frame[kept]
                sample = read(frame, f"a partition of {self.what}")
                yield replace(sample, numbered=np.asarray(frame.index))

    def keeps(self, numbers: np.ndarray) -> np.ndarray:
        """Return a mask of the row numbers that belong to this side of any hold-out split."""
        if self.held is None:
            return np.ones(len(numbers), np.bool_)
        return np.asarray((uniform_for(numbers, self.held[0]) < _HELD_OUT_SHARE) == self.held[1])


def read_rows(reader: Reader, frame: pd.DataFrame, survey: Survey | None, what: str) -> Sample:
    """Read a table as a sample.

    If the rows were sampled from a partitioned table, correct their weights for the sampling and
    attach the full table.
    """
    read = reader.features_of if what in _WITHOUT_OUTCOMES else reader.full
    if survey is None:
        return read(frame, what)
    table = survey.table
    sample = read(frame, what if what == "background" else f"the sample of {what}")
    is_all = len(survey.frame) == table.rows and survey.shares.min() == 1
    whole = None if is_all else Stream(what, table.rows, table.parts, survey.columns)
    weights, numbers = sample.weights * survey.shares, np.asarray(survey.frame.index)
    return replace(sample, weights=weights, numbered=numbers, whole=whole)


def split_fifth(sample: Sample, rng: np.random.Generator) -> tuple[Sample, Sample]:
    """Split the rows with non-zero weight at random into 80% to fit on and 20% to hold out."""
    weighted = np.flatnonzero(sample.weights)
    if sample.whole is None:
        held, kept = np.split(rng.permutation(weighted), [len(weighted) // 5])
        return sample.take(np.sort(kept)), sample.take(np.sort(held))
    key = int(rng.integers(2**63))

    def side(is_held: bool) -> Sample:
        stream = replace(sample.whole, held=(key, is_held))
        return replace(sample.take(weighted[stream.keeps(sample.numbers[weighted])]), whole=stream)

    return side(False), side(True)


def total_over(stream: Stream, task: Callable[[Any, Sample], Any], problem: Any) -> Any:
    """Return the sum of `task`'s results over every batch of a partitioned table, in row order."""
    of_part, total = partial(_total_of_part, replace(stream, parts=[]), task, problem.seed), None
    for outcome, usage in distribute(of_part, stream.parts, problem.original):
        total = _sum([total, outcome])
        problem.engine.run.usage.add(usage)
    return total


def _total_of_part(
    stream: Stream, task: Callable[[Any, Sample], Any], seed: int, original: Any, part: Part
) -> tuple[Any, Usage]:
    problem = original.in_run(run := Run(seed))
    return _sum(task(problem, rows) for rows in stream.samples(problem.reader, part)), run.usage


def _sum(outcomes: Iterable[Any]) -> Any:
    def add(one: Any, other: Any) -> Any:
        if one is None or other is None:
            return other if one is None else one
        return {key: one[key] + other[key] for key in one} if isinstance(one, dict) else one + other

    return reduce(add, outcomes, None)
