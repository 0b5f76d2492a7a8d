"""The file that holds a saved study: a ZIP archive of one JSON document and its arrays."""

import itertools
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit.aliases import Floats
from xaikit.errors import InputError, describe
from xaikit.files.codec import Decoder, Encoder, as_if_reloaded
from xaikit.files.outputs import STUDY, diverted, has_content, partial_names, replacing
from xaikit.results.assessment import Assessment, Challenge, PartAssessment
from xaikit.results.criteria import Chart, CheckResult, Criteria, Finding, Section
from xaikit.results.evidence import Coalitions, Evidence
from xaikit.results.explanation import Context, Cost, Explanation, Provenance
from xaikit.results.impact import Impact
from xaikit.results.parts import Attributions, Effects, Importances
from xaikit.results.shift import Shift
from xaikit.surrogate.additive import AdditiveSurrogate, Term
from xaikit.surrogate.axes import Categories, GroupLevels, Linear, Slope, Spline, Steps
from xaikit.surrogate.regional import Region, RegionalSurrogate


def numbered(
    explanations: Mapping[str, Explanation], evidence: Evidence | None
) -> tuple[dict[str, Explanation], Evidence | None]:
    """Return the same results, with each row's position among the explained rows as its index."""
    context_for = cache(_numbered_context)  # so that a shared context stays shared
    results = {
        name: _numbered(e, context_for(e.require("context"))) for name, e in explanations.items()
    }
    if evidence is not None:
        by_method: dict[str, Any] = {
            part: _reset_each(getattr(evidence, part))
            for part in ("controls", "repeats", "surrogate_shapley")
        }
        reference, pairs = _reset_fields(evidence.reference), evidence.pairs.reset_index(drop=True)
        if evidence.conditional is not None:
            by_method["conditional"] = _reset_fields(evidence.conditional)
        evidence = replace(evidence, **by_method, reference=reference, pairs=pairs)
    return results, evidence


def _numbered_context(context: Context) -> Context:
    return _reset_fields(context, but="responses")  # type: ignore[no-any-return]


def _reset_fields(record: Any, but: str = "") -> Any:
    """Return a dataclass with the index of each of its tables reset, except the field `but`."""
    held = {f.name: getattr(record, f.name) for f in fields(record) if f.name != but}
    tables = {name: t for name, t in held.items() if isinstance(t, pd.DataFrame | pd.Series)}
    reset = _reset_each(tables)
    if held.get("components"):
        reset["components"] = _reset_each(held["components"])
    return replace(record, **reset)


def _reset_each(tables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: table.reset_index(drop=True) for name, table in tables.items()}


def _numbered(result: Explanation, context: Context) -> Explanation:
    index = result.require("context").rows.index
    position = {label: at for at, label in reversed(list(enumerate(index)))}

    def by_position(table: pd.DataFrame) -> pd.DataFrame:
        """Renumber a table whose index, or whose column ``row``, holds the rows' labels."""
        if "row" in table:
            numbers = [position.get(label, label) for label in table["row"]]
            table = table.assign(row=pd.array(numbers, dtype=object))
        if table.index.equals(index):
            return table.reset_index(drop=True)
        is_by_feature = all(label in context.rows for label in table.index)
        is_other = is_by_feature or isinstance(table.index, pd.RangeIndex)
        if is_other or not all(label in position for label in table.index):
            return table
        return table.set_axis([position[label] for label in table.index])

    parts: dict[str, Any] = {"tables": {name: by_position(t) for name, t in result.tables.items()}}
    if result.attributions is not None:
        parts["attributions"] = _reset_fields(result.attributions)
    if result.rules is not None:
        parts["rules"] = by_position(result.rules)
    if (effects := result.effects) is not None:
        ice = {
            name: curves.set_axis(list(effects.ice_rows) or range(len(curves)))
            for name, curves in effects.ice.items()
        }
        parts["effects"] = replace(effects, ice=ice)
    return replace(result, **parts, context=context)


# Increase the version whenever the fields of a class in KINDS change. A new field needs a default
# that is correct for older files, and a renamed or dropped field needs a migration.
VERSION = 2
_FORMAT, _DOCUMENT, _ARRAYS = "xaikit study", "study.json", "arrays.bin"
_AXES = (Categories, GroupLevels, Linear, Slope, Spline, Steps)


@dataclass(frozen=True)
class UnsavedSurrogate:
    """A placeholder, in a saved study, for a surrogate that cannot be saved as plain data."""

    description: str

    def predict(self, X: pd.DataFrame) -> Floats:
        """Raise `InputError`, because the fitted surrogate was not saved with the study."""
        raise InputError(
            f"A {self.description} cannot predict after loading, because only the tables are "
            "saved; explain the model again."
        )


# The tags are part of the format, so they stay as they are when a class is renamed.
KINDS: dict[str, type] = {
    "Explanation": Explanation,
    "Attributions": Attributions,
    "Importances": Importances,
    "Effects": Effects,
    "Context": Context,
    "Cost": Cost,
    "Provenance": Provenance,
    "AdditiveSurrogate": AdditiveSurrogate,
    "RegionalSurrogate": RegionalSurrogate,
    "Region": Region,
    "Term": Term,
    "Categories": Categories,
    "GroupLevels": GroupLevels,
    "Linear": Linear,
    "Slope": Slope,
    "Spline": Spline,
    "Steps": Steps,
    "UnsavedSurrogate": UnsavedSurrogate,
    "Evidence": Evidence,
    "Coalitions": Coalitions,
    "Assessment": Assessment,
    "PartAssessment": PartAssessment,
    "Challenge": Challenge,
    "Shift": Shift,
    "Impact": Impact,
    "Criteria": Criteria,
    "CheckResult": CheckResult,
    "Finding": Finding,
    "Section": Section,
    "Chart": Chart,
}


UNFINISHED = "the comparison was interrupted before it finished"


def save(path: str | os.PathLike[str], study: Mapping[str, Any]) -> Path:
    """Save a study's fields. An interrupted study never replaces a complete one."""
    target = STUDY.require(path)
    if _was_interrupted(**study):
        return write(place_for_partial(target, _is_partial), study)
    write(target, study)
    remove_partial(target, _is_partial)
    return target


def _was_interrupted(**study: Any) -> bool:
    comparisons = study["outputs"].values() if "outputs" in study else [study]
    return any(UNFINISHED in own.get("failures", {}).values() for own in comparisons)


def _is_partial(path: Path) -> bool:
    """Return whether a file holds an interrupted study. An unreadable file counts as complete."""
    try:
        return bool(read(path, _was_interrupted))
    except InputError:
        return False


def write(path: str | os.PathLike[str], study: Mapping[str, Any]) -> Path:
    """Save the fields of a comparison atomically, so that a failure leaves no partial file."""
    encoder = Encoder(KINDS)
    document = {
        "format": _FORMAT,
        "version": VERSION,
        "written_by": metadata.version("xaikit"),
        "study": {name: encoder.node(value) for name, value in _plain(study).items()},
        "records": encoder.records,
    }
    members = {
        _DOCUMENT: json.dumps(document, allow_nan=False, separators=(",", ":")).encode(),
        _ARRAYS: encoder.arrays.getvalue(),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return Path(path)


def reloaded(study: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a comparison as saving and loading would, without a file."""
    return dict(as_if_reloaded(_plain(study), KINDS))


def place_for_partial(path: Path, is_partial: Callable[[Path], bool]) -> Path:
    """Return the path for an interrupted study: `path`, unless another kind of file is there."""
    if not has_content(path) or is_partial(path):
        return path
    free = (place for place in partial_names(path) if not place.exists() or is_partial(place))
    return diverted(path, next(free))


def remove_partial(path: Path, is_partial: Callable[[Path], bool]) -> None:
    """Remove the interrupted study beside a complete one that has just been saved."""
    for place in filter(is_partial, itertools.takewhile(Path.exists, partial_names(path))):
        place.unlink()


def read(path: str | os.PathLike[str], kind: Any) -> Any:
    """Read a saved study's fields and pass them to the class `kind`, or raise `InputError`."""
    if not Path(path).is_file():
        raise InputError(f"There is no saved study at {str(path)!r}; check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != _FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] <= VERSION:
                decoder = Decoder(KINDS, document["records"], archive.read(_ARRAYS))
                return kind(**{key: decoder.value(node) for key, node in document["study"].items()})
    except PermissionError:
        raise
    except Exception as error:  # a damaged file can fail in any way
        raise InputError(
            f"{str(path)!r} is damaged, or is not a saved study ({describe(error)[:200]}); "
            "restore it from a copy, or save the study again."
        ) from error
    raise InputError(
        f"{str(path)!r} is in format {document['version']}, from xaikit "
        f"{document.get('written_by')}, and this xaikit reads up to format {VERSION}; upgrade it."
    )


def _plain(study: Mapping[str, Any]) -> dict[str, Any]:
    if "outputs" in study:
        return {**study, "outputs": {name: _plain(own) for name, own in study["outputs"].items()}}
    if "explanations" not in study:
        return dict(study)
    explanations = [
        replace(e, surrogate=_savable(e.surrogate), without_pairs=_savable(e.without_pairs))
        for e in study["explanations"].values()
    ]
    return {**study, "explanations": explanations}


def _savable(surrogate: Any) -> Any:
    if surrogate is None or _is_plain(surrogate) or isinstance(surrogate, UnsavedSurrogate):
        return surrogate
    return UnsavedSurrogate(type(surrogate).__name__)


def _is_plain(surrogate: Any) -> bool:
    if type(surrogate) is RegionalSurrogate:
        return all(
            _is_plain(region.surrogate)
            and _is_plain(AdditiveSurrogate(0.0, (*region.meets, *region.fails)))
            for region in surrogate.regions
        )
    return type(surrogate) is AdditiveSurrogate and all(
        type(axis) in _AXES for term in surrogate.components for axis in term.axes
    )
