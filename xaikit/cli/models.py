"""Finding the model that the command line names."""

import importlib
import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xaikit.engine.adapters import load_model
from xaikit.errors import InputError, XaikitError, choices, describe, listing
from xaikit.plugins import require_package

_PICKLES = (".pkl", ".pickle", ".joblib")


def open_model(source: Path, allow_pickle: bool) -> Any:
    """Return the model in a file, or the one called ``module:name`` or ``file.py:name``."""
    if not source.exists() and re.fullmatch(r"(.+\.py|[\w.]+):\w+", str(source)):
        return imported(str(source))
    with _loading(str(source)):
        if source.is_file() and source.suffix.lower() == ".skops":
            return _from_skops(source, allow_pickle)
        if source.is_file() and source.suffix.lower() in _PICKLES:
            return _unpickled(source, allow_pickle)
    return load_model(source)


@contextmanager
def _loading(source: str) -> Iterator[None]:
    try:
        yield
    except XaikitError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load {source!r} ({describe(error)}); check that it loads in Python."
        ) from error


def imported(source: str) -> Any:
    """Return what is called ``module:name`` or ``file.py:name``."""
    place, _, name = source.rpartition(":")
    # Look where `python file.py` or `python -m module` would.
    sys.path.insert(0, str(Path(place).resolve().parent if place.endswith(".py") else Path.cwd()))
    with _loading(source):
        names = (
            runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
        )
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
