"""Running a comparison from the command line, and delivering it."""

import inspect
import sys
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from xaikit import plugins
from xaikit.cli.setup import Setup
from xaikit.cli.summary import summary
from xaikit.comparison.findings.criteria import CHECKS, PASSED, Criteria
from xaikit.comparison.run import compare
from xaikit.comparison.study import Comparison
from xaikit.data.files import require_writable, write_text
from xaikit.errors import InputError, Interrupted, choices, listing
from xaikit.problem.problem import Problem
from xaikit.progress import showing, step

_STANDARD_OUTPUT = Path("-")
_METHOD_FAILED, _CHECK_FAILED, _INTERRUPTED = 1, 3, 130


class Job:
    """Which methods to run and where to put the result, checked before any long work."""

    def __init__(self, setup: Setup, quiet: bool, inputs: Iterable[Path] = ()) -> None:
        self._setup, self._quiet = setup, quiet
        self._explainers = _explainers(setup)
        for name in setup.thresholds:
            if name not in (known := (*CHECKS, "significance")):
                raise InputError(f"There is no threshold called {name!r}; {choices(name, known)}")
        self._criteria = Criteria(
            **setup.thresholds, increasing=setup.increasing, decreasing=setup.decreasing
        )
        require_outputs(setup, [*setup.files(), *inputs])

    def run(self, problem: Problem) -> int:
        """Compare and deliver. Return the exit status."""
        setup, sources = self._setup, self._setup.hashes()

        def save(study: Comparison) -> None:
            if setup.save is not None:
                replace(study, sources=sources).save(setup.save)

        with warnings.catch_warnings(action="ignore", category=Interrupted):  # it is reported below
            study = compare(
                problem,
                self._explainers,
                setup.rows,
                criteria=self._criteria,
                budget=setup.budget,
                max_model_rows=setup.max_model_rows,
                checkpoint=save,
                progress=not self._quiet,
            )
        if study.was_interrupted:
            save(study)
        self.deliver(replace(study, sources=sources))
        return self._status(study)

    def deliver(self, study: Comparison) -> None:
        """Write the files, and print a summary."""
        setup = self._setup
        written = [] if setup.save is None else [setup.save]
        if setup.json == _STANDARD_OUTPUT:
            print(study.to_json())
        elif setup.json is not None:
            written.append(write_text(setup.json, study.to_json() + "\n"))
        if setup.html is not None:
            with showing(not self._quiet), step("Drawing the review"):
                written.append(study.to_html(setup.html))
        if setup.csv is not None:
            written += study.to_csv(setup.csv)
        if setup.excel is not None:
            written.append(study.to_excel(setup.excel))
        if not self._quiet:
            text = summary(study) + "".join(f"\nWrote {path}" for path in written)
            print(text.rstrip(), file=sys.stderr if setup.json == _STANDARD_OUTPUT else sys.stdout)

    def _status(self, study: Comparison) -> int:
        if study.was_interrupted:
            print(f"Interrupted: only {listing(study)} had finished.", file=sys.stderr)
            return _INTERRUPTED
        for name, reason in study.failures.items():
            print(f"Error: {name} failed: {reason}", file=sys.stderr)
        # A check that could not be made must not pass for one that was.
        found = {finding.check: finding for finding in study.findings}
        gates = [name for name in self._setup.thresholds if name in CHECKS]
        unmet = [name for name in gates if name not in found or found[name].status != PASSED]
        for name in unmet:
            why = found.get(name, f"There is no {name}.")
            print(
                f"Threshold not met: {name} = {self._setup.thresholds[name]}. {why}",
                file=sys.stderr,
            )
        return _CHECK_FAILED if unmet else _METHOD_FAILED if study.failures else 0


def _explainers(setup: Setup) -> list[Any] | None:
    if unlisted := [name for name in setup.settings if name not in (setup.explainers or ())]:
        raise InputError(
            f"There are settings for {listing(unlisted)}; add that to explainers, or drop them."
        )
    if setup.explainers is None:
        return None
    return [with_settings(name, setup.settings.get(name, {})) for name in setup.explainers]


def with_settings(name: str, settings: Any) -> Any:
    """Return the installed explainer of this name, with the settings in a set-up's table."""
    kind = type(plugins.load_explainer(name))
    if not isinstance(settings, dict):
        raise InputError(f"Give the settings of {name} as a table, headed [settings.{name}].")
    known = inspect.signature(kind).parameters
    for setting in settings:
        if setting not in known:
            raise InputError(f"{name} has no setting {setting!r}; {choices(setting, known)}")
    return kind(**settings)


def require_outputs(setup: Setup, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if a file cannot be written, or would replace another that is needed."""
    taken = {path.resolve() for path in inputs}
    for what in ("html", "json", "excel", "csv", "save"):
        path = getattr(setup, what)
        if path == _STANDARD_OUTPUT and what != "json":
            raise InputError(f"Only JSON can go to standard output; give --{what} a name.")
        if path in (None, _STANDARD_OUTPUT):
            continue
        if what == "csv" and (path.is_file() or path.suffix.lower() == ".csv"):
            raise InputError(f"--csv writes several files; give a folder, not {str(path)!r}.")
        require_writable(path / "tables.csv" if what == "csv" and path.is_dir() else path)
        if not taken.isdisjoint(path.resolve().parents):
            raise InputError(f"{str(path)!r} would lie among the data; write it elsewhere.")
        if path.resolve() in taken:
            raise InputError(
                f"{str(path)!r} is named twice and would be overwritten; write to another file."
            )
        taken |= set() if what == "csv" else {path.resolve()}
