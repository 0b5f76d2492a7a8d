"""The command that splits a change in the mean prediction into mix and model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from xaikit.cli import options as flag
from xaikit.cli.options import argument, option
from xaikit.cli.setup import Setup
from xaikit.errors import InputError
from xaikit.progress import showing, step

if TYPE_CHECKING:
    from xaikit.results.shift import Shift

_FILES_HELP = "The old model and its data, then the new model and its data. Or two set-up files."
_FILES = "MODEL DATA MODEL DATA | OLD.toml NEW.toml"


def shift(
    files: Annotated[list[Path], argument(_FILES_HELP, _FILES)],
    weight: flag.Weight = None,
    offset: flag.Offset = None,
    features: flag.Features = None,
    group: flag.Group = None,
    link: flag.Link = None,
    output: flag.Output = None,
    engine: flag.Engine = None,
    encoding: flag.Encoding = None,
    allow_pickle: flag.AllowPickle = False,
    rows: Annotated[
        int, option("How many rows of each table get Shapley values. Default: 5000.", "N")
    ] = 5000,
    seed: flag.Seed = None,
    html: Annotated[
        Path | None, option("Write the chart and tables as an HTML page.", "FILE", "-o", "--html")
    ] = None,
    excel: Annotated[Path | None, option("Write the tables as a workbook.", "FILE")] = None,
    save: Annotated[Path | None, option("Save it, for xaikit report to read.", "FILE")] = None,
    quiet: flag.Quiet = False,
) -> None:
    """Split a change in the mean prediction into the mix of rows and the model, by feature."""
    flags = dict(locals())
    from xaikit.cli.inputs import Inputs
    from xaikit.cli.job import Outputs
    from xaikit.files.outputs import PAGE, STUDY, WORKBOOK
    from xaikit.problem.problem import Problem
    from xaikit.validation import shift as splitting

    are_setups = [file.suffix.lower() == ".toml" for file in files]
    if are_setups not in ([True] * 2, [False] * 4):
        raise InputError(
            "A shift needs an old and a new problem; give the old model, its data, the new model "
            "and its data, or give two set-up files."
        )
    half = len(files) // 2
    setups = [Setup.of(flags, own) for own in (files[:half], files[half:])]
    outputs = Outputs(file for setup in setups for file in setup.files())
    outputs.add_files({PAGE: html, WORKBOOK: excel, STUDY: save})
    problems = []
    with showing(not quiet):
        for what, setup in zip(("old", "new"), setups, strict=True):
            with step(f"Reading the {what} model and its data"):
                problem = Inputs(replace(setup, test=None, challenger=None), allow_pickle).problem()
            if not isinstance(problem, Problem):
                raise InputError(
                    f"The {what} problem has more than one {problem.noun}; give one model, and "
                    "choose any class or output with --output."
                )
            problems.append(problem)
        with step("Splitting the change"):
            result = splitting.shift(*problems, rows=rows)
    deliver_shift(result, html, excel, save, quiet)


def deliver_shift(
    result: "Shift", html: Path | None, excel: Path | None, save: Path | None, quiet: bool
) -> None:
    """Write the files that were asked for, and print the tables."""
    writers = (html, result.to_html), (excel, result.to_excel), (save, result.save)
    written = [write(path) for path, write in writers if path is not None]
    if not quiet:
        print(result, *(f"Wrote {path}" for path in written), sep="\n")
