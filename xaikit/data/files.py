"""Writing results to files."""

import os
from pathlib import Path

from xaikit.errors import InputError


def require_writable(path: Path) -> None:
    """Raise `InputError` if a file plainly cannot be written, before any long work is spent."""
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder; give the name of a file to write.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(
            f"Cannot write in {str(path.parent)!r}; give a folder that exists and is writable."
        )


def write_text(path: str | os.PathLike[str], text: str) -> Path:
    """Write a file whole or not at all, so that a failure leaves an earlier one intact."""
    target = Path(path)
    require_writable(target)
    if target.exists() and not target.is_file():
        target.write_text(text, encoding="utf-8")  # a pipe or a device, which must not be replaced
        return target
    real = target.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
    return target
