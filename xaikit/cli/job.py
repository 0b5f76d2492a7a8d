"""Running a comparison from the command line: its methods, its output files and its summary."""

import inspect
import sys
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit import plugins
from xaikit.cli.exports import Exports
from xaikit.cli.setup import Setup
from xaikit.comparison.compare import compare
from xaikit.comparison.comparison import Comparison
from xaikit.comparison.outputs import OutputComparisons
from xaikit.errors import InputError, Interrupted, choices, listing, require_known
from xaikit.explaining.protocol import explainers_tagged
from xaikit.files.outputs import JSON, PAGE, STUDY, WORKBOOK, Kind, require_writable, write_text
from xaikit.files.spreadsheets import rating_name, require_folder
from xaikit.progress import showing, step
from xaikit.results.criteria import NOT_ASSESSED, NOTE, PASSED, Criteria, default_thresholds


def explainers_of(setup: Setup) -> list[Any] | None:
    """Return the explainers that a command's settings list; None for the default methods."""
    if unlisted := [name for name in setup.settings if name not in (setup.explainers or ())]:
        raise InputError(
            f"There are settings for {listing(unlisted)}, which the explainers list lacks; add "
            "each name to that list, or remove its settings."
        )
    if setup.explainers is None:
        return None
    return [with_settings(name, setup.settings.get(name, {})) for name in setup.explainers]


def with_settings(name: str, settings: Any) -> Any:
    """Return the installed explainer called `name`, configured by the mapping `settings`."""
    kind = type(plugins.load_explainer(name))
    if not isinstance(settings, dict):
        raise InputError(f"Give the settings of {name} as a table, headed [settings.{name}].")
    known = inspect.signature(kind).parameters
    for setting in settings:
        if setting not in known:
            raise InputError(f"{name} has no setting {setting!r}; {choices(setting, known)}")
    return kind(**settings)


STANDARD_OUTPUT = Path("-")


class Outputs:
    """Checks a command's output paths.

    An output must not overwrite an input, another output, or a file of another kind.
    """

    def __init__(self, inputs: Iterable[Path] = ()) -> None:
        self._taken = {path.resolve() for path in inputs}

    def add_files(self, files: Mapping[Kind, Path | None]) -> None:
        """Raise `InputError` unless each given file can be written without losing anything."""
        for kind, path in files.items():
            if path is not None:
                self._claim(path)
                kind.require(path)

    def add_tables(self, folder: Path, methods: Iterable[str], subject: str = "Study") -> None:
        """Raise `InputError` unless these methods' CSV files can be written safely."""
        if folder.is_file() or folder.suffix.lower() == ".csv":
            raise InputError(f"--csv writes several files; give a folder, not {str(folder)!r}.")
        self._claim(folder)
        self._taken.remove(folder.resolve())  # other outputs may lie in it
        if not folder.exists():
            require_writable(folder)
        for path in require_folder(folder, map(rating_name, methods), subject):
            self._claim(path)

    def _claim(self, path: Path) -> None:
        if path == STANDARD_OUTPUT:
            raise InputError("Only --json can go to standard output; give the other files names.")
        if not self._taken.isdisjoint(path.resolve().parents):
            raise InputError(
                f"{str(path)!r} would lie among the data, inside a folder that this command uses; "
                "write it outside that folder."
            )
        if path.resolve() in self._taken:
            raise InputError(
                f"{str(path)!r} is named twice and would be overwritten; write to another file."
            )
        self._taken.add(path.resolve())


def summary(result: Comparison) -> str:
    """Return the text to print for a comparison: its findings, and a line for each method."""
    context, chosen, route = result.context, result.provenance.output, result.provenance.route
    output = "" if chosen is None else f", {context.output_kind} {chosen}"
    title = f"{context.name}{output}: {context.scale_label} scale, {route} route"
    importances = result.importances.loc[:, result.importances.sum() > 0]
    table = pd.DataFrame(
        {
            "seconds": result.cost["seconds"].map("{:.1f}".format),
            "model rows": result.cost["model_rows"].map("{:,}".format),
            "held-out R²": result.fidelity.get("r2", pd.Series()).dropna().map("{:.3f}".format),
            "most important": None if importances.empty else importances.idxmax(),
        },
        index=list(result),
    )
    notes = [*context.notes]
    for name in result:
        notes += [f"{name}: {note}" for note in result[name].notes if note not in context.notes]
    notes += [f"{name} does not apply: {why.rstrip('.')}." for name, why in result.skipped.items()]
    findings = [
        f.text if f.status == NOTE else f"{f.status.upper()}: {f.text}"
        for f in result.findings
        if f.status not in (PASSED, NOT_ASSESSED) and f.check != "methods"
    ]
    for status in (PASSED, NOT_ASSESSED):
        for part in (None, *result.parts):
            checks = [f.check for f in result.findings if (f.status, f.part) == (status, part)]
            about = "" if part is None else f" for the part {part}"
            if checks:
                findings.append(f"{status.capitalize()}{about}: {', '.join(checks)}.")
    blocks = [title, _bullets(findings), table.fillna("").to_string(), _bullets(notes)]
    return "\n\n".join(block for block in blocks if block) + "\n"


Study = Comparison | OutputComparisons


def comparisons_in(study: Study) -> dict[str, Comparison]:
    """Return a study's comparisons, each by the words that start a message about it."""
    if isinstance(study, Comparison):
        return {"": study}
    return {f"{study.noun.capitalize()} {name}: ": own for name, own in study.items()}


def _whole_summary(study: Study) -> str:
    blocks = [summary(own) for own in comparisons_in(study).values()]
    if isinstance(study, OutputComparisons) and not study.performance.empty:
        losses = (f"{loss:.4g} ({split})" for split, loss in study.performance["loss"].items())
        blocks.append(f"Multiclass log loss: {', '.join(losses)}\n")
    return "\n".join(blocks)


def _with_sources(study: Study, sources: Mapping[str, str]) -> Study:
    if isinstance(study, Comparison):
        return replace(study, sources=sources)
    return replace(study, outputs={n: replace(own, sources=sources) for n, own in study.items()})


def _bullets(sentences: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(s, 88, initial_indent="- ", subsequent_indent="  ") for s in sentences
    )


_METHOD_FAILED, _CHECK_FAILED, _INTERRUPTED = 1, 3, 130


class Job:
    """The methods to run and the files to write, checked before any long work starts.

    To write the outputs of a saved study, pass its file in `inputs` and its method names in
    `methods`.
    """

    def __init__(
        self,
        setup: Setup,
        quiet: bool,
        inputs: Iterable[Path] = (),
        methods: Iterable[str] | None = None,
    ) -> None:
        self._setup, self._quiet = setup, quiet
        self._explainers = explainers_of(setup)
        for name in setup.thresholds:
            require_known("threshold", name, [*default_thresholds(), "significance"])
        self._criteria = Criteria(
            **setup.thresholds, increasing=setup.increasing, decreasing=setup.decreasing
        )
        self._written: list[Path] = []
        outputs = Outputs([*setup.files(), *inputs])
        json = None if setup.json == STANDARD_OUTPUT else setup.json
        outputs.add_files({PAGE: setup.html, JSON: json, WORKBOOK: setup.excel, STUDY: setup.save})
        if methods is None and (setup.csv is not None or setup.export):
            chosen = self._explainers
            chosen = explainers_tagged("first_choice") if chosen is None else chosen
            methods = [explainer.name for explainer in chosen]
        if setup.csv is not None:
            outputs.add_tables(setup.csv, methods or ())
        self._exports = Exports(setup, list(methods or ()), outputs.add_files, outputs.add_tables)

    def run(self, problem: Any) -> int:
        """Run the comparison, write its outputs, and return the exit status."""
        setup, sources = self._setup, self._setup.hashes()
        self._exports.require_one_model(problem)

        def save(result: Study) -> None:
            assert setup.save is not None
            self._written = [_with_sources(result, sources).save(setup.save)]

        with warnings.catch_warnings(action="ignore", category=Interrupted):  # it is reported below
            result = compare(
                problem,
                self._explainers,
                setup.rows,
                criteria=self._criteria,
                budget=setup.budget,
                max_model_rows=setup.max_model_rows,
                checkpoint=None if setup.save is None else save,
                progress=not self._quiet,
            )
        self.deliver(_with_sources(result, sources))
        return max(self._status(own, about) for about, own in comparisons_in(result).items())

    def deliver(self, result: Study) -> None:
        """Write the files, and print a summary."""
        setup, written = self._setup, self._written
        with warnings.catch_warnings(action="ignore", category=Interrupted):  # it is reported below
            if setup.json == STANDARD_OUTPUT:
                print(result.to_json())
            elif setup.json is not None:
                path = JSON.destination(setup.json, result.was_interrupted)
                written.append(write_text(path, result.to_json() + "\n"))
            if setup.html is not None:
                with showing(not self._quiet), step("Drawing the review"):
                    written.append(result.to_html(setup.html))
            if setup.excel is not None:
                written.append(result.to_excel(setup.excel))
            if setup.csv is not None:
                written += result.to_csv(setup.csv)
        if not self._quiet:
            text = _whole_summary(result) + "".join(f"\nWrote {path}" for path in written)
            print(text.rstrip(), file=sys.stderr if setup.json == STANDARD_OUTPUT else sys.stdout)
        asked = (setup.save, setup.json, setup.html, setup.excel)
        if beside := [str(p) for p in written if p not in asked and p.parent != setup.csv]:
            note = f"Earlier results are kept; the interrupted comparison is in {listing(beside)}."
            print(note, file=sys.stderr)
        for line in self._exports.write(result):
            if not self._quiet:
                print(line, file=sys.stderr if setup.json == STANDARD_OUTPUT else sys.stdout)

    def _status(self, result: Comparison, about: str) -> int:
        if result.was_interrupted:
            print(f"{about}Interrupted: only {listing(result)} had finished.", file=sys.stderr)
            return _INTERRUPTED
        for name, reason in result.failures.items():
            print(f"Error: {about}{name} failed: {reason}", file=sys.stderr)
        # A threshold whose check could not be run counts as not met.
        unmet = {}
        for check in result.checks.values():
            verdicts = [finding for finding in check.findings if finding.status != NOTE]
            misses = [finding.text for finding in verdicts if finding.status != PASSED]
            for name in check.thresholds.keys() & self._setup.thresholds.keys():
                if misses or not verdicts:
                    unmet[name] = " ".join(misses) or f"There is no {name}."
        for name, why in sorted(unmet.items()):
            threshold = self._setup.thresholds[name]
            print(f"Threshold not met: {name} = {threshold}. {about}{why}", file=sys.stderr)
        return _CHECK_FAILED if unmet else _METHOD_FAILED if result.failures else 0
