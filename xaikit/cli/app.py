"""The ``xaikit`` program: registering its commands, and reporting errors."""

import atexit
import gc
import sys

import typer

from xaikit.cli.commands import check, compare, demo, explain, list_plugins, report, study
from xaikit.cli.shift import shift
from xaikit.errors import XaikitError, describe

app = typer.Typer(
    help="Run many explanation methods on one tabular model, and compare them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (compare, explain, shift, report, demo, study, check):
    app.command()(command)
app.command(name="list")(list_plugins)


def start() -> None:
    """Run the command line as its own process, with garbage collection tuned for speed."""
    # The libraries create about a million objects. Scanning them, also at exit, takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()


def main() -> None:
    """Run the command line. Bad input ends it with one sentence and status 2."""
    try:
        app(prog_name="xaikit")
    except (XaikitError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2)
