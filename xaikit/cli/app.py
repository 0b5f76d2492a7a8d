"""The program: its commands, and what becomes of an error."""

import sys

import typer

from xaikit import plugins
from xaikit.cli.review import compare, demo, report
from xaikit.cli.study import study
from xaikit.errors import XaikitError, describe

app = typer.Typer(
    help="Run many explanation methods on one tabular model, and compare them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (compare, report, demo, study):
    app.command()(command)


@app.command(name="list")
def list_plugins() -> None:
    """List the installed explainers and adapters."""
    for group in ("explainers", "adapters"):
        working, broken = plugins.load_all(group)
        width = max(map(len, plugins.installed(group)), default=0)
        print(f"{group.capitalize()}:")
        for name, kind in working.items():
            mark = "*" if getattr(kind, "first_choice", False) else " "
            print(f"{mark} {name:{width}}  {(kind.__doc__ or '').strip().partition(chr(10))[0]}")
        for name, reason in broken.items():
            print(f"! {name:{width}}  {reason}")
        print()
    print("* A first choice: xaikit compare runs it by default.")


def main() -> None:
    """Run the command line. Bad input ends it with one sentence and status 2."""
    try:
        app(prog_name="xaikit")
    except (XaikitError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2)
