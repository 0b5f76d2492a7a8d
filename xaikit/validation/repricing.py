"""Two models' predictions for the same rows, in memory or batch by batch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.engine.links import LOG
from xaikit.errors import InputError
from xaikit.files.partitions import Part
from xaikit.parallel.workers import distribute
from xaikit.problem.problem import Problem
from xaikit.problem.samples import Stream
from xaikit.validation.performance import Scored

Total = TypeVar("Total")
_CURE = "give both problems the same rows in the same order, with the same weights or exposure"


@dataclass(frozen=True, eq=False)
class Repriced:
    """Some rows, as the model in force (`ours`) and the proposed one (`theirs`) predict them."""

    ours: Scored
    theirs: Scored

    @property
    def old(self) -> Floats:
        """The predictions in force, at zero offset."""
        return self.ours.at_zero_offset

    @property
    def new(self) -> Floats:
        """The proposed predictions, at zero offset."""
        return self.theirs.at_zero_offset

    @property
    def exposure(self) -> Floats:
        """Each row's weight, times the exposure that any offset stands for."""
        return self.ours.experience.exposure

    def change(self, unit: float | None) -> Floats:
        """Return each row's change, as a fraction of `unit` or else of its prediction in force."""
        return self.new / self.old - 1 if unit is None else (self.new - self.old) / unit

    @cached_property
    def X(self) -> pd.DataFrame:
        """The features of both models."""
        own = self.ours.rows.X
        sides = own, self.theirs.rows.X.drop(columns=list(own), errors="ignore")
        return pd.concat([side.reset_index(drop=True) for side in sides], axis=1)


class Portfolio:
    """The rows that two problems share: their ``current`` rows if any, or else their ``data``."""

    def __init__(self, in_force: Problem, proposed: Problem) -> None:
        self._problems = in_force, proposed
        self.rows, other = (problem.current or problem.data for problem in self._problems)
        self._streams: tuple[Stream, Stream] = self.rows.whole, other.whole
        self.count, count = (
            len(own) if own.whole is None else own.whole.rows for own in (self.rows, other)
        )
        if self.count != count:
            raise InputError(
                f"The problem in force has {self.count:,} rows, and the proposed one has "
                f"{count:,}; {_CURE}, or use xk.shift to compare two portfolios."
            )
        starts = [stream and [part.start for part in stream.parts] for stream in self._streams]
        if starts[0] != starts[1]:
            raise InputError(
                "The two problems' rows are partitioned differently; give both the same "
                "xk.Partitioned table, with the same sample size."
            )
        self.has_exposure = _has_exposure(in_force, proposed)
        self._held = None
        if self.rows.whole is None:
            self._held = _repriced(in_force, proposed, self.rows, other)

    def total(self, task: Callable[[Repriced], Total]) -> Total:
        """Return the sum of a task's results over all batches of rows with non-zero weight."""
        if self._held is not None:
            return task(self._held)
        in_force, proposed = (problem.original for problem in self._problems)
        ours, theirs = self._streams
        bare = [Stream(stream.what, stream.rows, [], stream.columns) for stream in self._streams]
        parts = list(zip(ours.parts, theirs.parts, strict=True))
        found = distribute(partial(_total_of_part, task, bare, proposed), parts, in_force)
        total: Total = reduce(add, (outcome for outcome in found if outcome is not None))
        return total


def _total_of_part(
    task: Callable[[Repriced], Any],
    streams: list[Stream],
    proposed: Problem,
    in_force: Problem,
    parts: tuple[Part, Part],
) -> Any:
    ours = streams[0].samples(in_force.reader, parts[0])
    theirs = streams[1].samples(proposed.reader, parts[1])
    outcomes = [task(_repriced(in_force, proposed, *pair)) for pair in _in_step(ours, theirs)]
    return reduce(add, outcomes) if outcomes else None


def _in_step(ours: Iterator[Sample], theirs: Iterator[Sample]) -> Iterator[list[Sample]]:
    """Cut two runs of batches to equal sizes. A model with more columns gets smaller batches."""
    held = [next(ours, None), next(theirs, None)]
    while len(batches := [batch for batch in held if batch is not None]) == 2:
        size = min(map(len, batches))
        yield [rows if len(rows) == size else rows.take(np.arange(size)) for rows in batches]
        held = [
            next(source, None) if len(rows) == size else rows.take(np.arange(size, len(rows)))
            for rows, source in zip(batches, (ours, theirs), strict=True)
        ]
    if batches:
        raise InputError(f"The two problems differ in their weights; {_CURE}.")


def _has_exposure(in_force: Problem, proposed: Problem) -> bool:
    """Tell whether an offset is the log of an exposure."""
    return any(p.scale.model_link == LOG and "offset" in p.roles for p in (in_force, proposed))


def _repriced(in_force: Problem, proposed: Problem, ours: Sample, theirs: Sample) -> Repriced:
    """Predict rows by both models, having checked that they are the same rows."""
    has_exposure = _has_exposure(in_force, proposed)
    found = Repriced(Scored(in_force, ours, has_exposure), Scored(proposed, theirs, has_exposure))
    ours, theirs = found.ours.rows, found.theirs.rows
    is_alike = np.array_equal(ours.numbers, theirs.numbers)
    if not (is_alike and _are_close(found.exposure, found.theirs.experience.exposure)):
        raise InputError(f"The two problems differ in their weights; {_CURE}.")
    own, other = in_force.schema.expand(ours.X), proposed.schema.expand(theirs.X)
    for name, feature in in_force.schema.ungrouped.items():
        if name in other and not np.array_equal(own[name].isna(), other[name].isna()):
            is_alike = False
        elif name in other:
            is_alike = _are_equal(own[name].dropna(), other[name].dropna(), feature.levels is None)
        if not is_alike:
            raise InputError(f"The two problems differ in their column {name!r}; {_CURE}.")
    return found


def _are_equal(one: pd.Series, other: pd.Series, is_number: bool) -> bool:
    if is_number and one.dtype.kind in "iuf" and other.dtype.kind in "iuf":
        return _are_close(one.to_numpy(np.float64), other.to_numpy(np.float64))
    return bool((one.to_numpy(object) == other.to_numpy(object)).all())


def _are_close(one: Floats, other: Floats) -> bool:
    return bool(np.allclose(one, other, rtol=1e-6, atol=0))  # one may be in single precision
