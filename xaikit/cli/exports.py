"""Writing a comparison's surrogate for a rating engine, as ``--export`` asks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from xaikit.cli.setup import Setup
from xaikit.comparison.comparison import Comparison
from xaikit.comparison.outputs import OutputComparisons
from xaikit.errors import InputError, require_known
from xaikit.files.outputs import RATING_WORKBOOK, SQL, Kind
from xaikit.problem.folds import Folds
from xaikit.problem.outputs import Outputs
from xaikit.rating.exports import write_sql
from xaikit.rating.sql import DIALECTS
from xaikit.rating.tables import SUBJECT, Rating
from xaikit.surrogate.additive import AdditiveSurrogate

_KINDS = {".xlsx": RATING_WORKBOOK, ".sql": SQL}


class Exports:
    """The paths to export to, which `add_files` and `add_tables` check before any long work."""

    def __init__(
        self,
        setup: Setup,
        methods: Sequence[str],
        add_files: Callable[[Mapping[Kind, Path | None]], None],
        add_tables: Callable[[Path, Sequence[str], str], None],
    ) -> None:
        self._setup = setup
        require_known("SQL dialect", setup.sql_dialect, DIALECTS)
        if setup.surrogate is not None and setup.export:
            require_known("method", setup.surrogate, methods)
        elif setup.surrogate is not None:
            raise InputError("--surrogate says which method to export; give --export too.")
        for path in setup.export:
            if path.suffix.lower() in _KINDS:
                add_files({_KINDS[path.suffix.lower()]: path})
            elif path.is_file() or (path.suffix[1:].isalpha() and not path.is_dir()):
                raise InputError(
                    f"Cannot export to {str(path)!r}; give a name ending in .xlsx or .sql, or a "
                    "folder for CSV files."
                )
            else:
                add_tables(path, (), SUBJECT)

    def require_one_model(self, subject: object) -> None:
        """Raise `InputError` if a problem or a study is about several outputs or folds."""
        if self._setup.export and isinstance(subject, Outputs | OutputComparisons | Folds):
            raise InputError(
                "--export writes one surrogate, but each output or fold has its own; choose an "
                "output with --output, or give one model without --fold."
            )

    def write(self, study: Comparison | OutputComparisons) -> Iterator[str]:
        """Write each export, and yield the lines that report it."""
        setup = self._setup
        if not setup.export or study.was_interrupted:
            return
        self.require_one_model(study)
        assert isinstance(study, Comparison)
        fitted = study.having("surrogate")
        additive = [name for name, own in fitted.items() if isinstance(own, AdditiveSurrogate)]
        name = setup.surrogate or next(iter(additive), "no method")
        if name not in additive:
            what = f"{name} gave no" if setup.surrogate else "No method gave an"
            raise InputError(
                f"{what} additive surrogate to export; choose a method that does, such as with "
                "--explainers tariff."
            )
        surrogate = fitted[name]
        for path in setup.export:
            if path.suffix.lower() == ".sql":
                write_sql(surrogate, path, setup.sql_dialect)
            else:
                (surrogate.to_excel if path.suffix.lower() == ".xlsx" else surrogate.to_csv)(path)
            yield f"Wrote {path}, from {name}"
        if approximation := Rating.of(surrogate).approximation:
            yield approximation
