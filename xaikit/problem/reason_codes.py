"""How the reasons for a decline are chosen and worded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xaikit.aliases import Name
from xaikit.data.features import Schema
from xaikit.errors import InputError, require_count

ALL, BORDERLINE = "all", "borderline"


@dataclass(frozen=True, kw_only=True, eq=False)
class ReasonCodes:
    """How the reasons for a decline are chosen and worded. Give it to a `Cutoff`.

    It applies to the review, and supplies the defaults of `reasons` and `write_reasons`.

    Parameters
    ----------
    top : int
        The most reasons to give for one row.
    reference : {"all", "borderline"} or table
        The population with which a declined row is compared. ``"all"`` is the problem's
        background, by default all of its data. ``"borderline"`` is the tenth of the background's
        approved weight that is nearest to the cutoff, and at least 30 rows if there are so many.
        A table is your own population, with the problem's weight column if it is weighted.
    wording : mapping
        The text of the reason, by feature or group. The default is the feature's name.
    missing : mapping
        The text to use instead where the row's value is missing, or for a group where any member
        is. The default says that the feature is missing.

    Examples
    --------
    >>> import xaikit as xk
    >>> codes = xk.ReasonCodes(
    ...     wording={"income": "Income is too low"}, missing={"income": "Income was not verified"}
    ... )
    >>> xk.Cutoff(0.2, reasons=codes).reasons.top
    4
    """

    top: int = 4
    reference: Any = ALL
    wording: Mapping[Any, str] = field(default_factory=dict)
    missing: Mapping[Any, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("top", self.top)
        is_text = isinstance(self.reference, str)
        if self.reference is None or (is_text and self.reference not in (ALL, BORDERLINE)):
            raise InputError(
                f"The reference cannot be {self.reference!r}; give {ALL!r}, {BORDERLINE!r} or a "
                "table of your own rows."
            )
        for what in ("wording", "missing"):
            texts = getattr(self, what)
            is_mapping = isinstance(texts, Mapping)
            if not is_mapping or not all(isinstance(t, str) and t.strip() for t in texts.values()):
                raise InputError(
                    f"{what} must map each feature to some text; give a dict such as "
                    "{'income': 'Income is too low'}."
                )
            vars(self)[what] = dict(texts)

    def require_features(self, schema: Schema) -> None:
        """Raise `InputError` if there is wording for anything but a feature or a whole group."""
        names: list[Name] = [*self.wording, *self.missing]
        try:
            schema.names(names)
        except InputError as error:
            raise InputError(f"In the wording of the reasons: {error}") from error
