"""Attributions for every row of a table, written to Parquet a batch at a time."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.frames import as_frame, require_columns
from xaikit.data.sample import Sample
from xaikit.engine.sharing import sharing_predictions
from xaikit.errors import InputError, require_known
from xaikit.explaining.derived import attributions_of_terms
from xaikit.explaining.explain import explain, working_on
from xaikit.explaining.forecast import forecast
from xaikit.explaining.protocol import Explainer, as_explainer
from xaikit.explaining.validity import check_attributions
from xaikit.files.outputs import ATTRIBUTIONS, replacing
from xaikit.files.partitions import Part, Partitioned
from xaikit.parallel.workers import distribute, worker_count
from xaikit.problem.family import Family, leading
from xaikit.problem.problem import Problem, require_problem
from xaikit.progress import showing, step, tell, track
from xaikit.results.explanation import Explanation, Provenance
from xaikit.results.parts import SCALES, Attributions, with_link
from xaikit.surrogate.additive import AdditiveSurrogate

_TRIAL_ROWS = 20
ROWS_PER_SLOW_BATCH = 5000


def write_attributions(
    problem: Problem | Family,
    explainer: Explainer | str,
    rows: Any,
    path: str | os.PathLike[str],
    *,
    scale: str = "link",
    n_jobs: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
) -> Path:
    """Explain every row of a table of any size, and write the attributions to a Parquet file.

    The file is written atomically, so a failure leaves no partial file. Its columns are ``row``,
    the position in the table; ``label``, if the problem has one; ``eta``, the link-scale
    prediction; ``base``; and for each feature ``attribution_<name>`` and, if the method gives
    standard errors, ``stderr_<name>``. The Shapley values of a `Product` also have
    ``component_<part>_<name>``. The file's metadata hold the provenance and the notes, as
    JSON under the key ``xaikit``.

    For `Outputs`, each row has a line for every output, which the column ``class`` or ``output``
    names. For `Folds`, the column ``fold`` names the model that explains the row.

    Parameters
    ----------
    problem : Problem, Outputs or Folds
        The model and its data.
    explainer : Explainer or str
        A method that gives attributions. An additive surrogate is fitted only once.
    rows : table, or anything that `Partitioned` accepts
        The rows to explain.
    path : path
        The file to write. It may replace an earlier file of attributions, but no other file.
    scale : {"link", "factors", "response"}
        With ``"factors"`` or ``"response"``, the file also has the columns ``prediction`` and
        ``base_response``, and for each feature ``factor_<name>`` or ``response_<name>``: see
        `Attributions.factors` and `Attributions.on_response`.
    n_jobs, scheduler : optional
        The number of processes, or a Dask cluster, to work on: see `workers`.
    progress : bool
        Whether to show progress.

    Returns
    -------
    pathlib.Path
        The path of the file.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20, 40, 60], "power": [1, 1, 4]})
    >>> problem = xk.Problem(lambda X: X["age"] + 10 * X["power"], data)
    >>> path = xk.write_attributions(problem, "shapley", data, "attributions.parquet")
    >>> pd.read_parquet(path)["attribution_age"].round(6).tolist()[::2]
    [-20.0, 20.0]
    """
    whole, problem = problem, leading(problem)
    require_problem(problem)
    require_known("scale", scale, SCALES)
    ATTRIBUTIONS.require(path)
    explainer = as_explainer(explainer)
    with working_on(problem, n_jobs, scheduler), showing(progress):
        table = table_to_explain(problem, rows, path)
        with step(f"Trying {explainer.name}"), showing(False):
            members: Mapping[Name, Problem] = whole if isinstance(whole, Family) else {0: problem}
            trials = {name: explain(own, explainer, _TRIAL_ROWS) for name, own in members.items()}
        jobs = {
            name: _Job.of(members[name], explainer, trials[name], table, scale) for name in members
        }
        trial, job = next(iter(trials.values())), next(iter(jobs.values()))
        if problem.engine.black_box is not None and job.surrogate is None:
            per_row = trial.require("cost").model_rows / len(trial.require("context").rows)
            tell(forecast(problem, int(per_row * table.rows))[1])
        with step(f"Explaining {table.rows:,} rows"), replacing(path) as file:
            if isinstance(whole, Family):
                frames = _FamilyJob(jobs, job.columns | table.reading(whole.columns)).frames(
                    whole, table.parts
                )
                trial = replace(trial, provenance=_of_family(trial.require("provenance"), whole))
            else:
                frames = job.frames(problem, table.parts)
            write_parquet(file, frames, _metadata(trial))
    return Path(path)


def table_to_explain(problem: Problem, rows: Any, path: str | os.PathLike[str]) -> Partitioned:
    """Return the rows as a partitioned table, unless the output would be written among them."""
    table = Partitioned.of(rows) or Partitioned(
        _with_label(problem, as_frame(rows, "rows", list(problem.schema.ungrouped)))
    )
    if table.path is not None and Path(path).resolve().is_relative_to(table.path):
        raise InputError(
            f"{str(path)!r} would lie among the data that are being read; write it outside the "
            "data's folder."
        )
    return table


def columns_to_read(problem: Problem, table: Partitioned) -> dict[Name, Name]:
    """Return the columns that explaining a table needs, as `Part.batches` takes them."""
    if not table.rows:
        raise InputError("There are no rows to explain; give at least one.")
    roles = problem.reader.roles
    needed = [roles.label, roles.predictions, roles.offset]
    features = list(problem.schema.ungrouped)
    columns = table.reading([*features, *(role.name for role in needed if role.given)])
    header = pd.DataFrame(columns=list(columns.values()))
    require_columns(header, features, "feature", "rows")
    if roles.label.given and roles.label.name not in columns.values():
        raise InputError(
            f"The label column {roles.label.name!r} is not in rows; add that column, or leave "
            "label= out of the problem."
        )
    return columns


def write_parquet(file: Any, frames: Iterator[pd.DataFrame], metadata: dict[str, str]) -> None:
    """Write batches of rows to an open file, holding only one at a time."""
    from pyarrow import Table, parquet

    with ExitStack() as stack:
        writer = None
        for frame in frames:
            batch = Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(metadata)
            if writer is None:  # the schema is not known until the first batch
                writer = parquet.ParquetWriter(file, batch.schema, use_dictionary=False)
                stack.enter_context(writer)
            writer.write_table(batch)


def _with_label(problem: Problem, frame: pd.DataFrame) -> pd.DataFrame:
    """Move the problem's label from the index to a column, if it is an index level."""
    label = problem.reader.roles.label
    is_level = label.given and not label.is_in(frame) and label.name in frame.index.names
    return frame.reset_index(label.name) if is_level else frame


def _metadata(trial: Explanation) -> dict[str, str]:
    """Return the file's metadata, taken from the trial run on a few rows."""
    record: dict[str, Any] = {"explainer": trial.name}
    record |= {key: value for key, value in vars(trial.provenance).items() if key != "rows"}
    record |= {"reference": trial.require("attributions").reference}
    return {"xaikit": json.dumps(record | {"notes_on_a_trial": trial.notes}, default=str)}


@dataclass(frozen=True)
class _Job:
    """Computes the rows of the output file for one partition of the table at a time."""

    explainer: Explainer
    surrogate: tuple[AdditiveSurrogate, Floats] | None  # with its terms' means
    columns: dict[Name, Name]
    batch_rows: int
    seed: int
    scale: str

    @classmethod
    def of(
        cls,
        problem: Problem,
        explainer: Explainer,
        trial: Explanation,
        table: Partitioned,
        scale: str,
    ) -> "_Job":
        _on_scale(trial.require("attributions"), scale)  # refuse an impossible scale at once
        columns, surrogate = columns_to_read(problem, table), None
        if isinstance(trial.surrogate, AdditiveSurrogate):
            surrogate = trial.surrogate, trial.tables["terms"]["mean"].to_numpy()
        is_quick = surrogate is not None or problem.engine.route != "blackbox"
        batch_rows = table.rows if is_quick else ROWS_PER_SLOW_BATCH
        return cls(explainer, surrogate, columns, batch_rows, problem.seed, scale)

    def frames(self, problem: Problem, parts: list[Part]) -> Iterator[pd.DataFrame]:
        """Yield the output file's rows in order. Without workers, one batch is held at a time."""
        if not worker_count():
            return (frame for part in track(parts) for frame in self.of_part(problem, part))
        return chain.from_iterable(distribute(partial(_on_worker, self), parts, problem.original))

    def of_part(self, problem: Problem, part: Part) -> Iterator[pd.DataFrame]:
        """Yield the output file's rows for one partition of the input, a batch at a time."""
        for frame in part.batches(self.columns, self.batch_rows):
            yield self.explained(problem, problem.rows(frame))

    def explained(self, problem: Problem, rows: Sample) -> pd.DataFrame:
        """Return the file's lines for some rows."""
        if self.surrogate is not None:
            part = attributions_of_terms(*self.surrogate, rows.X)
        else:
            found = self.explainer.explain(problem, rows.X).attributions
            part = check_attributions(found, rows, problem.features, None)
        columns: dict[str, Any] = {"row": np.asarray(rows.X.index)}
        if rows.labels is not None:
            labels = rows.labels.astype(object).map(str, na_action="ignore")
            columns["label"] = labels.astype("string")
        is_known = problem.engine.route != "stored" or rows.stored is not None
        columns["eta"] = problem.engine.predict(rows) if is_known else np.full(len(rows), np.nan)
        columns["base"] = np.full(len(rows), part.base)
        tables = {"attribution": part.values, "stderr": part.stderr}
        tables |= {f"component_{name}": t for name, t in (part.components or {}).items()}
        if self.scale != "link":
            part = with_link(part, problem.link.name, problem.link.inverse)
            columns["prediction"] = problem.link.inverse(columns["eta"])
            columns["base_response"] = np.full(len(rows), part.base_response)
            tables |= _on_scale(part, self.scale)
        for prefix, table in tables.items():
            if table is not None:
                columns |= {f"{prefix}_{name}": values.to_numpy() for name, values in table.items()}
        return pd.DataFrame(columns, copy=False)


def _on_scale(part: Attributions, scale: str) -> dict[str, pd.DataFrame]:
    """Return the further table that a scale adds to the file, under its columns' prefix."""
    if scale == "factors":
        return {"factor": part.factors}
    return {"response": part.on_response().values} if scale == "response" else {}


def _on_worker(job: _Job, original: Problem, part: Part) -> list[pd.DataFrame]:
    return list(job.of_part(original.with_seed(job.seed), part))


@dataclass(frozen=True)
class _FamilyJob:
    """Computes the lines of every output or fold, reading each batch of the table once."""

    jobs: dict[Name, _Job]
    columns: dict[Name, Name]

    def frames(self, family: Family, parts: list[Part]) -> Iterator[pd.DataFrame]:
        """Yield the file's lines, in the order of the rows."""
        if not worker_count():
            return (frame for part in track(parts) for frame in self._of_part(family, part))
        return chain.from_iterable(distribute(self._on_worker, parts, family))

    def _on_worker(self, family: Family, part: Part) -> list[pd.DataFrame]:
        return list(self._of_part(family, part))

    def _of_part(self, family: Family, part: Part) -> Iterator[pd.DataFrame]:
        for batch in part.batches(self.columns, min(job.batch_rows for job in self.jobs.values())):
            lines = []
            with sharing_predictions() if family.shares_predictions else nullcontext():
                for name, rows in family.divide(batch).items():
                    lines.append(self.jobs[name].explained(family[name], family[name].rows(rows)))
                    lines[-1].insert(1, family.noun, str(name))
            yield pd.concat(lines).sort_values("row", kind="stable")


def _of_family(provenance: Provenance, family: Family) -> Provenance:
    """Record every output that the family explains, and not just the first."""
    outputs = tuple(dict.fromkeys(problem.output for problem in family.values()))
    return replace(provenance, output=outputs if len(outputs) > 1 else outputs[0])
