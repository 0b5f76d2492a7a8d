"""Running a comparison from the command line, and delivering it."""

import sys
import textwrap
from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from pathlib import Path

import pandas as pd

from xaikit import plugins
from xaikit.comparison.run import compare
from xaikit.comparison.study import Comparison
from xaikit.data.files import require_writable, write_text
from xaikit.errors import InputError
from xaikit.problem.problem import Problem
from xaikit.progress import showing, step

_STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class Job:
    """Which methods to run and where to put the result, checked before any long work."""

    explainers: list[str] | None
    rows: int | None
    page: Path | None
    json: Path | None
    quiet: bool
    inputs: InitVar[Sequence[Path | None]]

    def __post_init__(self, inputs: Sequence[Path | None]) -> None:
        for name in self.explainers or []:
            plugins.load_explainer(name)
        if self.page == _STANDARD_OUTPUT:
            raise InputError("The page cannot go to standard output; give -o a file name.")
        taken = {path.resolve() for path in inputs if path is not None}
        for path in (self.page, self.json):
            if path is None or path == _STANDARD_OUTPUT:
                continue
            require_writable(path)
            if path.resolve() in taken:
                raise InputError(
                    f"{str(path)!r} is named twice and would be overwritten; write to another file."
                )
            taken.add(path.resolve())

    def run(self, problem: Problem) -> int:
        """Compare, write the files and print a summary. Return 1 if a method failed, else 0."""
        study = compare(problem, self.explainers, self.rows, progress=not self.quiet)
        written = []
        if self.json == _STANDARD_OUTPUT:
            print(study.to_json())
        elif self.json is not None:
            written.append(write_text(self.json, study.to_json() + "\n"))
        if self.page is not None:
            with showing(not self.quiet), step("Drawing the page"):
                written.append(study.to_html(self.page))
        if not self.quiet:
            text = summary(study) + "".join(f"\nWrote {path}" for path in written)
            print(text.rstrip(), file=sys.stderr if self.json == _STANDARD_OUTPUT else sys.stdout)
        for name, reason in study.failures.items():
            print(f"Error: {name} failed: {reason}", file=sys.stderr)
        return 1 if study.failures else 0


def summary(study: Comparison) -> str:
    """Return the findings and a line for each method."""
    output = "" if study.provenance.output is None else f", class {study.provenance.output}"
    scale, route = study.context.scale_label, study.provenance.route
    title = f"{study.context.name}{output}: {scale} scale, {route} route"
    importances = study.importances.loc[:, study.importances.sum() > 0]
    table = pd.DataFrame(
        {
            "seconds": study.cost["seconds"].map("{:.1f}".format),
            "model rows": study.cost["model_rows"].map("{:,}".format),
            "held-out R²": study.fidelity.get("r2", pd.Series()).dropna().map("{:.3f}".format),
            "most important": None if importances.empty else importances.idxmax(),
        },
        index=list(study),
    )
    notes = [f"{name}: {note}" for name in study for note in study[name].notes]
    notes += [f"{name} does not apply: {why.rstrip('.')}." for name, why in study.skipped.items()]
    blocks = [title, _bullets(study.findings), table.fillna("").to_string(), _bullets(notes)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _bullets(sentences: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(s, 88, initial_indent="- ", subsequent_indent="  ") for s in sentences
    )
