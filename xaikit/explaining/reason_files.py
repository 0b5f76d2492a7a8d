"""The reasons for every declined row of a table, written to Parquet a batch at a time."""

import json
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit.aliases import Name
from xaikit.explaining.attribution_files import (
    ROWS_PER_SLOW_BATCH,
    columns_to_read,
    table_to_explain,
    write_parquet,
)
from xaikit.explaining.explain import working_on
from xaikit.explaining.reasons import ReasonFinder, cutoff_for
from xaikit.files.outputs import REASONS, replacing
from xaikit.files.partitions import Part
from xaikit.parallel.workers import distribute, worker_count
from xaikit.problem.cutoff import Cutoff
from xaikit.problem.family import leading
from xaikit.problem.folds import Folds
from xaikit.problem.problem import Problem
from xaikit.progress import showing, step, track


def write_reasons(
    problem: Problem | Folds,
    rows: Any,
    path: str | os.PathLike[str],
    *,
    budget: int | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **settings: Any,
) -> Path:
    """Write the `reasons` for every declined row of a table of any size to a Parquet file.

    The file is written atomically, and has the columns of `reasons`. Here ``row`` is the position
    in the table, and ``label``, ``feature`` and ``value`` are text. The file's metadata hold the
    notes, as JSON under the key ``xaikit_reasons``.

    Parameters
    ----------
    problem : Problem or Folds
        A problem with a ``cutoff``.
    rows : table, or anything that `Partitioned` accepts
        The rows to decide.
    path : path
        The file to write. It may replace an earlier file of reasons, but no other file.
    budget : int, optional
        The most model rows to predict per declined row; by default 20,000 for a black box.
    n_jobs, scheduler : optional
        The number of processes, or a Dask cluster, to work on: see `workers`.
    progress : bool
        Whether to show progress.
    **settings
        ``top``, ``reference``, ``wording`` and ``missing``, as for `reasons`.

    Returns
    -------
    pathlib.Path
        The path of the file.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"debt": [1.0, 2.0, 6.0], "years": [9.0, 1.0, 2.0]})
    >>> problem = xk.Problem(lambda X: X["debt"] - X["years"], data, cutoff=0)
    >>> pd.read_parquet(xk.write_reasons(problem, data, "reasons.parquet"))["text"].tolist()
    ['years', 'debt', 'years']
    """
    cutoff, first = cutoff_for(problem, **settings), leading(problem)
    REASONS.require(path)
    with working_on(first, n_jobs, scheduler), showing(progress):
        table = table_to_explain(first, rows, path)
        columns = columns_to_read(first, table)
        if isinstance(problem, Folds):
            columns |= table.reading(problem.columns)
        finder = ReasonFinder(problem, cutoff, budget)
        size = table.rows if first.engine.is_exact else ROWS_PER_SLOW_BATCH
        frames: Iterator[pd.DataFrame]
        if worker_count():
            shared = problem if isinstance(problem, Folds) else problem.original
            task = partial(_on_worker, cutoff, budget, first.seed, columns, size)
            frames = chain.from_iterable(distribute(task, table.parts, shared))
        else:
            frames = (f for part in track(table.parts) for f in _lines(finder, columns, size, part))
        record = {"cutoff": cutoff.value, "high_is_good": cutoff.high_is_good, "seed": first.seed}
        metadata = {"xaikit_reasons": json.dumps(record | {"notes": finder.notes})}
        with step(f"Finding reasons among {table.rows:,} rows"), replacing(path) as file:
            write_parquet(file, frames, metadata)
    return Path(path)


def _lines(
    finder: ReasonFinder, columns: dict[Name, Name], size: int, part: Part
) -> Iterator[pd.DataFrame]:
    """Yield the file's lines for one partition, with the same column types in every batch."""
    for batch in part.batches(columns, size):
        lines = finder.explain(batch)[1]
        lines["row"] += batch.index[0]
        for name in lines.columns.intersection(["label", "feature", "value", "text"]):
            lines[name] = lines[name].astype(object).map(str, na_action="ignore").astype("string")
        yield lines


def _on_worker(
    cutoff: Cutoff,
    budget: int | None,
    seed: int,
    columns: dict[Name, Name],
    size: int,
    shared: Problem | Folds,
    part: Part,
) -> list[pd.DataFrame]:
    problem = shared.with_seed(seed) if isinstance(shared, Problem) else shared
    return list(_lines(ReasonFinder(problem, cutoff, budget), columns, size, part))
