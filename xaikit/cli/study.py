"""The problems of ``xaikit study``: simulated ones by name, and real ones from set-up files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from xaikit.benchmarking.simulated import SIMULATED
from xaikit.cli.inputs import Inputs
from xaikit.cli.setup import Setup
from xaikit.errors import InputError, require_known


def problems_in(names: Sequence[str], allow_pickle: bool) -> tuple[dict[Any, Any], list[Path]]:
    """Return the problems for `run_study`, and the files that they read.

    A set-up file is one model. Files that name the same data file are models of one data set.
    """
    problems: dict[Any, Any] = {}
    files: list[Path] = []
    for name in names:
        if not name.lower().endswith(".toml"):
            require_known("simulated problem", name, SIMULATED)
            problems[name] = SIMULATED[name]
            continue
        setup = Setup.of({}, [Path(name).absolute()])  # workers may be in another folder
        if setup.data is None:
            raise InputError(f'{name!r} names no data; add data = "FILE" to it.')
        key = os.path.relpath(setup.data.resolve()), Path(name).stem
        if key in problems:
            raise InputError(f"Two set-up files of {key[0]!r} are called {key[1]!r}; rename one.")
        problems[key] = partial(_problem, setup, allow_pickle)
        files += setup.files()
    return problems, files


def _problem(setup: Setup, allow_pickle: bool, seed: int) -> Any:
    return Inputs(replace(setup, seed=seed), allow_pickle).problem()
