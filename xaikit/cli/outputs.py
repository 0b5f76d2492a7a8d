"""Checking the files that a command is to write, before any long work."""

from collections.abc import Iterable
from pathlib import Path

from xaikit.cli.setup import Setup
from xaikit.data.files import require_writable
from xaikit.errors import InputError

STANDARD_OUTPUT = Path("-")


def require_outputs(setup: Setup, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if a file cannot be written, or would replace another that is needed."""
    taken = {path.resolve() for path in inputs}
    for what in ("html", "json", "excel", "csv", "save"):
        path = getattr(setup, what)
        if path == STANDARD_OUTPUT and what != "json":
            raise InputError(f"Only JSON can go to standard output; give --{what} a name.")
        if path in (None, STANDARD_OUTPUT):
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
