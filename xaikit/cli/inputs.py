"""From a set-up to a problem: opening the models, and reading the tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit.aliases import Name
from xaikit.cli.models import open_model
from xaikit.cli.setup import Setup
from xaikit.data.frames import with_names
from xaikit.data.partitions import Partitioned
from xaikit.data.reading import read_table
from xaikit.engine.adapters import adapter_for
from xaikit.engine.wrappers import Predictions
from xaikit.errors import InputError, choices
from xaikit.problem.problem import Problem

_MOST_CELLS_IN_MEMORY = 100_000_000


def open_table(path: Path, encoding: str) -> pd.DataFrame | Partitioned:
    """Return a table: partitioned if it is a folder of Parquet files, or a very large one."""
    if path.is_dir() or (path.is_file() and path.suffix.lower() == ".parquet"):
        table = Partitioned(path)
        if path.is_dir() or table.rows * len(table.columns) > _MOST_CELLS_IN_MEMORY:
            return table
    return read_table(path, encoding)


def named(table: pd.DataFrame | Partitioned, names: Iterable[Name]) -> pd.DataFrame | Partitioned:
    """Give a table's columns the wanted names, where they differ only in case and spacing."""
    if isinstance(table, pd.DataFrame):
        return with_names(table, names)
    table.respell(list(names))
    return table


def read_problem(setup: Setup, allow_pickle: bool) -> tuple[Problem, Any]:
    """Return the problem that a set-up declares, and its whole data."""
    if setup.data is None or (setup.model is None) == (setup.predictions is None):
        raise InputError(
            "Give a model file and a data file, or --predictions COLUMN and a data file, "
            "or a set-up file ending in .toml that names them."
        )
    model = (
        _column(setup.predictions, setup, setup.link)
        if setup.model is None
        else open_model(setup.model, allow_pickle)
    )
    data = open_table(setup.data, setup.encoding)
    challenger = None if setup.challenger is None else _challenger(setup, data, allow_pickle)
    models = [m for m in (model, challenger) if m is not None]
    if setup.includes_offset is not None and not any(isinstance(m, Predictions) for m in models):
        raise InputError(
            "--includes-offset and --excludes-offset describe a column of predictions; leave them "
            "out."
        )
    if setup.predictions is not None and setup.offset is not None and setup.link is None:
        raise InputError("With --offset, --predictions needs --link.")
    inputs = [name for m in models for name in adapter_for(m).features(m, list(data.columns)) or ()]
    roles = {role: getattr(setup, role) for role in ("target", "weight", "offset", "label")}
    columns = [m.column for m in models if isinstance(m, Predictions)]
    data = named(
        data,
        [
            *inputs,
            *(setup.features or ()),
            *roles.values(),
            *columns,
            *setup.increasing,
            *setup.decreasing,
        ],
    )
    others: dict[str, Any] = {
        what: named(open_table(path, setup.encoding), data.columns)
        for what, path in (("test", setup.test), ("background", setup.background))
        if path is not None
    }
    options = ("features", "link", "loss", "output", "engine", "seed", "name")
    problem = Problem(
        model,
        data,
        **others,
        **roles,
        **{name: getattr(setup, name) for name in options},
        challenger=challenger,
    )
    return problem, data


def _column(name: str | None, setup: Setup, link: str | None) -> Predictions:
    if setup.offset is not None and setup.includes_offset is None:
        raise InputError(
            "With --offset, a column of predictions needs --includes-offset or --excludes-offset."
        )
    return Predictions(name, link=link, includes_offset=setup.includes_offset)


def _challenger(setup: Setup, data: Any, allow_pickle: bool) -> Any:
    name = str(setup.challenger)
    if not Path(name).is_file() and name in named(data, [name]).columns:
        return _column(name, setup, link=None)
    if not Path(name).is_file() and ":" not in name:
        raise InputError(
            f"The challenger {name!r} is neither a model file nor a column; "
            f"{choices(name, data.columns)}"
        )
    return open_model(Path(name), allow_pickle)
