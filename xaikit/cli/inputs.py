"""From a set-up to a problem: opening the models, and reading the tables."""

import importlib
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit.aliases import Name
from xaikit.cli.setup import PartSetup, ReasonSetup, Setup, names_in
from xaikit.data.frames import respelled
from xaikit.engine.adapters import Predictions, adapter_for, known_labels, load_model
from xaikit.errors import (
    InputError,
    SeveralOutputs,
    XaikitError,
    choices,
    describe,
    listing,
    require_known,
)
from xaikit.files.cells import MISSING, Labels
from xaikit.files.partitions import Partitioned
from xaikit.files.tables import Usage, UsageOf, read_table
from xaikit.plugins import require_package
from xaikit.problem.columns import as_names
from xaikit.problem.cutoff import Cutoff, cutoff_fields
from xaikit.problem.folds import Folds
from xaikit.problem.outputs import Outputs
from xaikit.problem.problem import Problem
from xaikit.problem.product import Product
from xaikit.problem.reason_codes import ReasonCodes
from xaikit.rating.reading import may_be_rating_table, read_rating_table

_PICKLES = (".pkl", ".pickle", ".joblib")


def open_model(source: Path, allow_pickle: bool, encoding: str = "utf-8-sig") -> Any:
    """Return the model in a file, or the one called ``module:name`` or ``file.py:name``."""
    if may_be_rating_table(source):
        return read_rating_table(source, encoding=encoding)
    if not source.exists() and re.fullmatch(r"(.+\.py|[\w.]+):\w+", str(source)):
        return imported(str(source))
    with _load_errors(str(source)):
        if source.is_file() and source.suffix.lower() == ".skops":
            return _from_skops(source, allow_pickle)
        if source.is_file() and source.suffix.lower() in _PICKLES:
            return _unpickled(source, allow_pickle)
    return load_model(source)


@contextmanager
def _load_errors(source: str) -> Iterator[None]:
    try:
        yield
    except XaikitError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load {source!r} ({describe(error)}); check that it loads in Python."
        ) from error


def imported(source: str) -> Any:
    """Import and return the object named by ``module:name`` or ``file.py:name``."""
    place, _, name = source.rpartition(":")
    is_file = place.endswith(".py")
    # Look where `python file.py` or `python -m module` would.
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    with _load_errors(source):
        names = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    if name not in names:
        public = [known for known in names if not known.startswith("_")]
        raise InputError(f"{place} defines no {name!r}; {choices(name, public)}")
    return names[name]


def _from_skops(path: Path, allow_pickle: bool) -> Any:
    require_package("skops")
    reader = importlib.import_module("skops.io")
    if (untrusted := reader.get_untrusted_types(file=path)) and not allow_pickle:
        raise InputError(
            f"{str(path)!r} holds {listing(untrusted, most=4)}, which skops cannot vouch for; "
            "if you trust the file, pass --allow-pickle."
        )
    return reader.load(path, trusted=untrusted)


def _unpickled(path: Path, allow_pickle: bool) -> Any:
    import joblib

    if not allow_pickle:
        raise InputError(
            f"Opening {str(path)!r} would run any code that it holds; if you trust the file, "
            "pass --allow-pickle."
        )
    return joblib.load(path)


_MOST_CELLS_IN_MEMORY = 100_000_000
_ROLES = ("target", "weight", "offset", "label", "protected")

Table = pd.DataFrame | Partitioned


class Inputs:
    """The models and the data that a command's settings (`Setup`) name, opened and read.

    Attributes
    ----------
    data : pandas.DataFrame or Partitioned
        All the rows.
    """

    def __init__(self, setup: Setup, allow_pickle: bool) -> None:
        if setup.product is not None and (setup.model or setup.models or setup.predictions):
            raise InputError("A product takes the place of the model; give only one of them.")
        sources = [setup.model, setup.models or None, setup.predictions, setup.product]
        if setup.data is None or sources.count(None) != len(sources) - 1:
            raise InputError(
                "Give a model file and a data file, or --predictions COLUMN and a data file, "
                "or a set-up file ending in .toml that names them."
            )
        self._setup, self._allow_pickle = setup, allow_pickle
        if setup.models and setup.fold is None:
            raise InputError("A list of models needs fold; set it to the column of the folds.")
        self._model: Any
        if setup.product is not None:
            self._model = Product({name: self._part(name, p) for name, p in setup.product.items()})
        elif setup.models:
            self._model = [open_model(path, allow_pickle, setup.encoding) for path in setup.models]
        elif setup.model is None:
            self._model = _predictions_in(setup.predictions, setup, setup.link)
        else:
            self._model = open_model(setup.model, allow_pickle, setup.encoding)
        self._challenger: Any = None
        self._usage = Usage()
        self.data = _open_table(setup.data, setup.encoding, self._usage_of)

    def problem(self) -> Problem | Outputs | Folds:
        """Return what the set-up declares: all outputs, if there are several and none is chosen."""
        setup = self._setup
        paths = {"test": setup.test, "current": setup.current, "background": setup.background}
        others: dict[str, Any] = {what: self.table(path) for what, path in paths.items() if path}
        options = ("features", "groups", "link", "loss", "output", "engine", "seed", "name")
        given = {name: getattr(setup, name) for name in (*_ROLES, *options)}
        given |= others | {"challenger": self._challenger}
        given["cutoff"] = cutoff = self._cutoff()
        has_targets = isinstance(setup.target, list)
        try:
            if setup.fold is not None:
                if has_targets:
                    raise InputError("With fold, give one target, and set output to its position.")
                return Folds(self._model, self.data, fold=setup.fold, **given)
            if not has_targets:
                return Problem(self._model, self.data, **given)
        except SeveralOutputs as error:
            if setup.fold is not None or error.__cause__ is not None:
                raise
        if setup.output is None:
            return Outputs(self._model, self.data, **given)
        outputs = Outputs(self._model, self.data, **given | {"output": None, "cutoff": None})
        by_text = {str(name): problem for name, problem in outputs.items()}
        require_known("output", str(setup.output), by_text)
        chosen = by_text[str(setup.output)]
        return chosen.replaced(**cutoff_fields(cutoff, chosen.reader, chosen.roles))

    def table(self, path: Path) -> Table:
        """Read another table, such as the test rows, with the same names and labels as `data`."""
        names = list(self.data.columns) if self._usage.needs_all else self._usage.names
        usage = replace(self._usage, names=names, needs_all=False, labels=self._labels_as_in_data)
        return _open_table(path, self._setup.encoding, lambda columns: usage)

    def _cutoff(self) -> Cutoff | None:
        """Return the cutoff, with the settings of its reasons."""
        setup = self._setup
        if setup.cutoff is None:
            if setup.high_is_good is not None or setup.reasons is not None:
                raise InputError("high_is_good and reasons describe a cutoff; give --cutoff too.")
            return None
        given = dict(vars(setup.reasons or ReasonSetup()))
        if Path(given["reference"]).suffix:  # it names a file
            given["reference"] = self.table(Path(given["reference"]))
        codes = ReasonCodes(**given)
        return Cutoff(setup.cutoff, high_is_good=bool(setup.high_is_good), reasons=codes)

    def _part(self, name: str, part: PartSetup) -> Any:
        """Return one part of a product: its model, or its problem if more than that is given."""
        try:
            if part == PartSetup(model=part.model):
                return open_model(part.model, self._allow_pickle, self._setup.encoding)
            return Inputs(self._setup.of_part(part), self._allow_pickle).problem()
        except InputError as error:
            raise type(error)(f"In the part {name!r}: {error}") from error

    def _usage_of(self, columns: list[Name]) -> Usage:
        """Return which of a file's columns are needed, and which hold labels.

        It also opens the challenger model, which may be one of those columns.
        """
        setup = self._setup
        if isinstance(target := setup.target, str) and "," in target and target not in columns:
            setup = self._setup = replace(setup, target=names_in(target))
        if setup.challenger is not None:
            self._challenger = _challenger(setup, columns, self._allow_pickle)
        each = list(self._model.values()) if isinstance(self._model, dict) else self._model
        first = each[0] if setup.fold is not None and isinstance(each, list | tuple) else each
        models = [m for m in (first, self._challenger) if m is not None]
        predictions = [m.column for m in models if isinstance(m, Predictions)]
        if setup.includes_offset is not None and not predictions:
            raise InputError(
                "--includes-offset and --excludes-offset describe a column of predictions, but no "
                "such column is given; leave them out."
            )
        if setup.predictions is not None and setup.offset is not None and setup.link is None:
            raise InputError(
                "With --offset, --predictions needs --link to say on which scale the offset is "
                "added; pass one, such as --link log."
            )
        own = [adapter_for(m).features(m, columns) for m in models]
        named_roles = (getattr(setup, role) for role in (*_ROLES, "fold"))
        roles = [*(name for role in named_roles if role for name in as_names(role)), *predictions]
        model_inputs = [name for named in own for name in named or ()]
        monotone = [*setup.increasing, *setup.decreasing]
        members = [name for group in (setup.groups or {}).values() for name in group]
        names = [*model_inputs, *(setup.features or ()), *members, *roles, *monotone]
        others = [name for name in respelled(columns, names) if name not in roles]
        features = setup.features or own[0] or others
        inputs = [named or features for named in own]
        labels = cache(partial(_labels, setup, models, inputs))
        identifier = None if names.count(setup.label) > 1 else setup.label
        self._usage = Usage(names, not (setup.features or own[0]), labels, identifier)
        return self._usage

    def _labels_as_in_data(self) -> Labels:
        """Return the known labels by column, so that text in `data` is text in other files too."""
        usage = self._usage
        known = dict(usage.labels())
        if isinstance(self.data, Partitioned):
            return known
        for name, column in self.data.items():
            if name == usage.identifier or not (usage.needs_all or name in usage.names):
                continue
            if column.dtype.kind == "O":
                own = known.get(name, ())
                known[name] = [*(MISSING[1:] if own is None else own), *column.dropna().unique()]
            else:
                known.pop(name, None)
        return known


def _labels(setup: Setup, models: list[Any], inputs: list[Sequence[Name]]) -> Labels:
    """Return the labels that the models know, for their categorical inputs and for the target."""
    found: dict[Name, Sequence[Name] | None] = {}
    classes = getattr(models[0], "classes_", None)
    if classes is not None and isinstance(setup.target, str):
        found[setup.target] = list(classes)
    # Where the model and the challenger differ, the model decides.
    for model, names in reversed(list(zip(models, inputs, strict=True))):
        found |= known_labels(model, names)
    return found


def _open_table(path: Path, encoding: str, usage_of: UsageOf) -> Table:
    """Return a table: partitioned if it is a folder of Parquet files, or a very large one."""
    if path.is_dir() or (path.is_file() and path.suffix.lower() == ".parquet"):
        table = Partitioned(path)
        if path.is_dir() or table.rows * len(table.columns) > _MOST_CELLS_IN_MEMORY:
            table.respell(usage_of(table.columns).names)
            return table
    return read_table(path, encoding, usage_of)


def _predictions_in(name: str | None, setup: Setup, link: str | None) -> Predictions:
    if setup.offset is not None and setup.includes_offset is None:
        raise InputError(
            "With --offset, a column of predictions needs --includes-offset or --excludes-offset."
        )
    return Predictions(name, link=link, includes_offset=setup.includes_offset)


def _challenger(setup: Setup, columns: list[Name], allow_pickle: bool) -> Any:
    name = str(setup.challenger)
    if not Path(name).is_file() and name in respelled(columns, [name]):
        return _predictions_in(name, setup, link=None)
    if not Path(name).exists() and ":" not in name:
        raise InputError(
            f"The challenger {name!r} is neither a model file nor a column; "
            f"{choices(name, columns)}"
        )
    return open_model(Path(name), allow_pickle, setup.encoding)
