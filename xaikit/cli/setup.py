"""A review's whole set-up, from a TOML file and from flags, which take precedence."""

import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec

from xaikit.errors import InputError, choices


@dataclass(frozen=True, kw_only=True)
class PartSetup:
    """One part of a product: its model and, to validate it on its own, its data and roles."""

    model: Path
    data: Path | None = None
    test: Path | None = None
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    features: list[str] | None = None
    loss: str | None = None
    output: str | int | bool | None = None


@dataclass(frozen=True, kw_only=True)
class ReasonSetup:
    """The settings of `ReasonCodes`. The reference may also be a file of rows."""

    top: int = 4
    reference: str = "all"
    wording: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """All the settings of a command.

    Each field is a key of the TOML file. All except `reasons`, `settings` and `thresholds` are
    also flags.
    """

    model: Path | None = None
    models: list[Path] = field(default_factory=list)  # one for each fold
    fold: str | None = None
    data: Path | None = None
    test: Path | None = None
    current: Path | None = None
    background: Path | None = None
    predictions: str | None = None
    product: dict[str, PartSetup] | None = None
    challenger: str | None = None
    target: str | list[str] | None = None
    weight: str | None = None
    offset: str | None = None
    label: str | None = None
    protected: str | list[str] | dict[str, list[float]] | None = None
    features: list[str] | None = None
    groups: dict[str, list[str]] | None = None
    includes_offset: bool | None = None
    link: str | None = None
    loss: str | None = None
    output: str | int | bool | None = None
    cutoff: float | None = None
    high_is_good: bool | None = None
    reasons: ReasonSetup | None = None
    engine: str = "auto"
    name: str | None = None
    encoding: str = "utf-8-sig"
    seed: int = 0
    explainers: list[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    scale: str = "link"
    budget: int = 10_000
    max_model_rows: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    increasing: list[str] = field(default_factory=list)
    decreasing: list[str] = field(default_factory=list)
    thresholds: dict[str, Any] = field(default_factory=dict)
    html: Path | None = None
    json: Path | None = None
    excel: Path | None = None
    csv: Path | None = None
    save: Path | None = None
    export: list[Path] = field(default_factory=list)
    surrogate: str | None = None
    sql_dialect: str = "standard"
    file: Path | None = field(default=None, repr=False)  # the TOML file itself

    @classmethod
    def of(cls, flags: Mapping[str, Any], files: Sequence[Path] = ()) -> "Setup":
        """Return the settings from the flags and from a TOML file, if that is first in `files`.

        The other files are the model and the data. They and `flags` override the TOML file. Flags
        that are None, or that are not fields of this class, are ignored.
        """
        file = files[0] if files and files[0].suffix.lower() == ".toml" else None
        named, written = files[file is not None :], {} if file is None else _read(file)
        if len(named) > 2 and not (flags.get("fold") or written.get("fold")):
            raise InputError(
                f"{len(named)} files are too many; give a model file and a data file, or --fold "
                "with a model file for each fold."
            )
        flags = {**flags, **dict(zip(("data", "model"), reversed(named), strict=False))}
        if len(named) > 2:
            flags |= {"model": None, "models": list(named[:-1])}
        if len(named) > 1:
            written = {key: written[key] for key in written if key not in ("model", "models")}
        given = {f.name: flags[f.name] for f in fields(cls) if flags.get(f.name) is not None}
        for key in ("features", "explainers", "increasing", "decreasing", "protected"):
            if key in given:
                given[key] = names_in(given[key])
        if not given.get("export", True):  # a repeatable flag that is not given can be empty
            del given["export"]
        if flags.get("group"):
            given["groups"] = written.get("groups", {}) | groups_in(flags["group"])
        if changes := {k: flags[k] for k in ("top", "reference") if flags.get(k) is not None}:
            given["reasons"] = replace(written.get("reasons", ReasonSetup()), **changes)
        if parts := given.pop("product", None):
            given["product"] = _parts_in(parts)
        return cls(**(written | given), file=file)

    def of_part(self, part: PartSetup) -> "Setup":
        """Return a part's own set-up. Without data of its own, it has the whole model's."""
        shared: dict[str, Any] = {}
        if part.data is None:
            shared = {"data": self.data, "test": part.test or self.test}
        return Setup(
            **vars(part) | shared, encoding=self.encoding, engine=self.engine, seed=self.seed
        )

    def files(self) -> list[Path]:
        """Return the input files that exist, including any Python file that defines a model."""
        models = [self.model, *self.models]
        code = (str(model).rpartition(":")[0] for model in (*models, self.challenger))
        named = [self.file, *models, self.data, self.test, self.background, self.challenger]
        named += [self.reasons.reference] if self.reasons else []
        named.append(self.current)
        named += [
            path for part in (self.product or {}).values() for path in self.of_part(part).files()
        ]
        return [Path(path) for path in (*named, *code) if path and Path(path).exists()]

    def hashes(self) -> dict[str, str]:
        """Return each input file's SHA-256 hash, keyed by its name (and folder, if names clash)."""
        # A folder's CSV files are those of a rating table.
        each = (own for path in self.files() for own in (path, *sorted(path.glob("*.csv"))))
        files = list(dict.fromkeys(path for path in each if path.is_file()))
        names, found = [path.name for path in files], {}
        for path in files:
            with path.open("rb") as file:
                name = path.name if names.count(path.name) == 1 else "/".join(path.parts[-2:])
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return found


def names_in(text: str) -> list[str]:
    """Split a flag's comma-separated value, such as ``mid,pdp``, into names."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _parts_in(flags: Sequence[str]) -> dict[str, PartSetup]:
    """Return the parts in flags such as ``frequency=counts.txt``."""
    parts = {}
    for flag in flags:
        name, _, model = flag.partition("=")
        if not name or not model or name in parts:
            raise InputError(f"--product takes NAME=MODEL with a new name each time, not {flag!r}.")
        parts[name] = PartSetup(model=Path(model))
    return parts


def groups_in(flags: Sequence[str]) -> dict[str, list[str]]:
    """Return the groups in flags such as ``Location=lat,long``."""
    groups: dict[str, list[str]] = {}
    for flag in flags:
        name, equals, members = map(str.strip, flag.partition("="))
        if not (name and equals):
            raise InputError(f"--group {flag} has no name; write it as Location=lat,long.")
        if name in groups:
            raise InputError(f"--group names {name!r} twice; give each group its own name.")
        groups[name] = names_in(members)
    return groups


def _read(file: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(file.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"There is no set-up file at {str(file)!r}; check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{str(file)!r} is not valid TOML ({error}); correct it.") from None
    given = {written.replace("-", "_"): value for written, value in document.items()}
    if isinstance(given.get("model"), list) and "models" not in given:
        given["models"] = given.pop("model")
    if isinstance(given.get("export"), str):
        given["export"] = [given["export"]]
    if "allow_pickle" in given:
        raise InputError(
            f"{str(file)!r} cannot allow a pickle, because opening one can run code; remove "
            "allow_pickle from the file, and pass --allow-pickle on the command line."
        )
    _require_keys(repr(str(file)), given, Setup)
    for name, part in given["product"].items() if isinstance(given.get("product"), dict) else ():
        given["product"][name] = part = part if isinstance(part, dict) else {"model": part}
        _require_keys(f"In {str(file)!r}, the part {name!r}", part, PartSetup)
        if "model" not in part:
            raise InputError(f"In {str(file)!r}, the part {name!r} has no model; name its file.")
    if isinstance(given.get("reasons"), dict):
        _require_keys(f"In {str(file)!r}, [reasons]", given["reasons"], ReasonSetup)
    try:
        typed = msgspec.convert(given, Setup, dec_hook=lambda _, text: Path(text))
    except msgspec.ValidationError as error:
        fault, _, key = str(error).replace("`", "").partition(" - at $.")
        raise InputError(
            f"In {str(file)!r}, {key} has the wrong type ({fault}); correct it."
        ) from None
    values = _with_paths(file, {key: getattr(typed, key) for key in given})
    if typed.reasons is not None and Path(typed.reasons.reference).suffix:  # it names a file
        reference = _resolve_path(file, typed.reasons.reference, True)
        values["reasons"] = replace(typed.reasons, reference=reference)
    if typed.product is not None:
        parts = typed.product.items()
        values["product"] = {n: PartSetup(**_with_paths(file, dict(vars(p)))) for n, p in parts}
    return values


def _require_keys(owner: str, given: Mapping[str, Any], kind: Any) -> None:
    known = [part.name for part in fields(kind) if part.repr]
    if unknown := [key for key in given if key not in known]:
        raise InputError(
            f"{owner} has the unknown key {unknown[0]!r}; {choices(unknown[0], known)}"
        )


def _with_paths(file: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Make the paths among some values start from the set-up file's folder."""
    for key, value in values.items():
        if isinstance(value, Path) or key == "challenger":
            values[key] = type(value)(
                _resolve_path(file, str(value), key not in ("model", "challenger"))
            )
    if "export" in values:
        values["export"] = [Path(_resolve_path(file, str(p), True)) for p in values["export"]]
    if "models" in values:
        values["models"] = [Path(_resolve_path(file, str(m), False)) for m in values["models"]]
    return values


def _resolve_path(file: Path, text: str, is_path: bool) -> str:
    """Resolve a path relative to the set-up file; leave a module or column name unchanged."""
    place = file.parent / Path(text).expanduser()
    return str(place) if text != "-" and (is_path or place.exists() or ".py:" in text) else text
