"""Writing output files, without destroying any file of another kind."""

import copy
import itertools
import json
import os
import re
import shutil
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from xaikit.errors import InputError, Interrupted
from xaikit.files import latex


def require_writable(path: Path) -> None:
    """Raise `InputError` if a file clearly cannot be written. Call it before any long work."""
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder; give the name of a file to write.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{str(path)!r} is read-only; write to another name, or make it writable.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(
            f"Cannot write in {str(path.parent)!r}; give a folder that exists and is writable."
        )


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file for atomic writing, so that a failure leaves any earlier file intact."""
    target = Path(path)
    require_writable(target)
    if target.exists() and not target.is_file():
        with target.open("wb") as device:  # a device or a pipe must not be replaced
            yield device
        return
    real = target.resolve()
    draft = real.with_name(f".xaikit-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if real.exists():
                shutil.copymode(real, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    except OSError as error:
        failure = f"Cannot write {str(target)!r} ({error.strerror or error})"
        raise type(error)(f"{failure}; any earlier file is as it was.") from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> Path:
    """Write a text file atomically, and return its path."""
    with replacing(path) as file:
        file.write(text.encode())
    return Path(path)


@dataclass(frozen=True)
class Kind:
    """A type of output file. An existing file is overwritten only if it is of the same type."""

    description: str
    _matches: Callable[[Path], bool]

    def holds(self, path: Path) -> bool:
        """Tell whether a file is of this kind."""
        try:
            return self._matches(path)
        except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
            return False

    def require(self, path: str | os.PathLike[str]) -> Path:
        """Return `path`; raise `InputError` if it is unwritable or holds another kind of file."""
        target = Path(path)
        require_writable(target)
        if has_content(target) and not self.holds(target):
            raise InputError(
                f"{str(target)!r} exists and is not {self.description}, so it would be lost; "
                "write to another name, or delete it first."
            )
        return target

    def destination(self, path: str | os.PathLike[str], is_partial: bool) -> Path:
        """Return the path to write to: `path`, or a ``.partial`` name beside it.

        The latter is used if the comparison was interrupted (`is_partial`) and `path` has content.
        """
        target = self.require(path)
        if not (is_partial and has_content(target)):
            return target
        free = (name for name in partial_names(target) if not name.exists() or self.holds(name))
        return diverted(target, next(free))


def has_content(path: Path) -> bool:
    """Tell whether replacing a file would lose anything."""
    return path.is_file() and path.stat().st_size > 0


def partial_names(path: Path) -> Iterator[Path]:
    """Yield ``study.partial.xaikit``, ``study.partial-2.xaikit`` and so on."""
    for number in itertools.count(1):
        yield path.with_stem(f"{path.stem}.partial" + f"-{number}" * (number > 1))


def diverted(asked: Path, used: Path) -> Path:
    """Warn that an output is written to another path than the one asked for; return that path."""
    warnings.warn(
        f"The comparison was interrupted, so it is written to {str(used)!r}, and the earlier "
        f"{str(asked)!r} is kept.",
        Interrupted,
        stacklevel=4,
    )
    return used


def starts_with(path: Path, pattern: bytes) -> bool:
    """Tell whether the first bytes of a file match a regular expression."""
    with path.open("rb") as file:
        return re.match(pattern, file.read(1000)) is not None


def _is_page(path: Path) -> bool:
    if path.suffix.lower() in (".html", ".htm"):
        return not starts_with(path, rb"PK\x03\x04|PAR1")
    return starts_with(path, rb"(?i)\s*<!DOCTYPE html")


def _is_study(path: Path) -> bool:
    if not zipfile.is_zipfile(path):  # but it may be a truncated study
        return path.suffix.lower() == ".xaikit" and starts_with(path, rb"PK")
    with zipfile.ZipFile(path) as archive:
        return "study.json" in archive.namelist()


def _is_json_export(path: Path) -> bool:
    keys = set(json.loads(path.read_bytes())) if starts_with(path, rb"\s*\{") else set()
    return {"findings", "agreement", "methods"} <= keys or {
        "findings",
        "outputs",
        "overall",
    } <= keys


def mark_of(sheets: Iterable[str]) -> str:
    """Return a workbook comment with a checksum of the sheet names, to detect added sheets."""
    return f"Written by xaikit, with the sheets {zlib.crc32(repr(list(sheets)).encode()):08x}."


def _is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        book = archive.read("xl/workbook.xml").decode()
        sheets = re.findall(r'<sheet [^>]*?name="([^"]*)"', book)
        properties = (archive.read(name) for name in archive.namelist() if "docProps" in name)
        is_marked = any(mark_of(sheets).encode() in content for content in properties)
    are_ratings = all(name.startswith("Rating ") for name in sheets[3:])  # version 0.1 has no mark
    return is_marked or (sheets[:3] == ["Guide", "Findings", "Relativities"] and are_ratings)


SEAL = "Rating table written by xaikit, with the checksum"


def _seal_of(archive: zipfile.ZipFile) -> bytes:
    sums = sorted(member.CRC for member in archive.infolist() if member.filename.startswith("xl/"))
    return f"{SEAL} {zlib.crc32(repr(sums).encode()):08x}.".encode()


def write_sealed(path: Path, workbook: BinaryIO) -> Path:
    """Write a workbook whose comment is `SEAL`, adding a checksum that any later saving breaks."""
    with (
        replacing(path) as file,
        zipfile.ZipFile(workbook) as draft,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for member in draft.infolist():
            content = draft.read(member)
            if member.filename == "docProps/core.xml":
                content = content.replace(SEAL.encode(), _seal_of(draft))
            archive.writestr(copy.copy(member), content)
    return path


def _is_sealed(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return _seal_of(archive) in archive.read("docProps/core.xml")


def _is_parquet_with(key: bytes, path: Path) -> bool:
    import pyarrow.parquet

    return key in (pyarrow.parquet.read_schema(path).metadata or {})


PAGE = Kind("an HTML page", _is_page)
STUDY = Kind("a saved study", _is_study)
JSON = Kind("JSON that xaikit wrote", _is_json_export)
WORKBOOK = Kind("a workbook with only xaikit's sheets", _is_workbook)
RATING_WORKBOOK = Kind("an unedited rating workbook that xaikit wrote", _is_sealed)
SQL = Kind("SQL that xaikit wrote", lambda path: starts_with(path, rb"-- Written by xaikit"))
ATTRIBUTIONS = Kind(
    "a file of attributions that xaikit wrote", partial(_is_parquet_with, b"xaikit")
)
REASONS = Kind("a file of reasons that xaikit wrote", partial(_is_parquet_with, b"xaikit_reasons"))
LATEX = Kind(
    "a LaTeX table that xaikit wrote", lambda p: starts_with(p, re.escape(latex.MARK).encode())
)
TRIALS = Kind(
    "a table that xaikit study wrote", lambda p: starts_with(p, b"problem,explainer,seed,")
)
