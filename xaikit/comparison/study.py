"""The comparison of several explanations."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.comparison import export, tables
from xaikit.comparison.findings import findings
from xaikit.data.files import write_text
from xaikit.errors import InputError, listing
from xaikit.results.base import Result
from xaikit.results.explanation import Explanation
from xaikit.results.records import Context, Provenance

if TYPE_CHECKING:
    from xaikit.plots.shortcuts import ComparisonPlots


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Comparison(Result):
    """Explanations of one problem on the same rows, side by side. `compare` returns one.

    Index it by a method's name to get that `Explanation`.

    Parameters
    ----------
    explanations : iterable of Explanation
        From `explain`, all on one scale, output, background and set of rows.
    failures, skipped : mapping, optional
        The methods that failed and those that did not apply, each with the reason.

    Attributes
    ----------
    context : Context
    provenance : Provenance
        The first explanation's; the others' differ in their settings.
    """

    explanations: Mapping[str, Explanation]
    failures: Mapping[str, str]
    skipped: Mapping[str, str]
    context: Context
    provenance: Provenance

    def __init__(
        self,
        explanations: Iterable[Explanation],
        failures: Mapping[str, str] | None = None,
        skipped: Mapping[str, str] | None = None,
    ) -> None:
        given = list(explanations)
        if not given:
            reasons = {**(failures or {}), **(skipped or {})}
            why = "; ".join(f"{name}: {reason.rstrip('.')}" for name, reason in reasons.items())
            raise InputError(f"No explainer gave a result ({why or 'none was given'}).")
        for explanation in given:
            _require_comparable(given[0], explanation)
        names = distinct_names([explanation.name for explanation in given])
        named = {name: replace(e, name=name) for name, e in zip(names, given, strict=True)}
        values = (
            named,
            dict(failures or {}),
            dict(skipped or {}),
            given[0].context,
            given[0].provenance,
        )
        for field, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, field.name, value)

    def __getitem__(self, name: str) -> Explanation:
        if name in self.explanations:
            return self.explanations[name]
        reason = self.failures.get(name) or self.skipped.get(name)
        raise KeyError(f"{name!r} has no result: {reason or 'the methods are ' + listing(self)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self.explanations)

    def __len__(self) -> int:
        return len(self.explanations)

    def having(self, part: str) -> dict[str, Any]:
        """Return one part, such as ``"attributions"``, of each method that has it."""
        return {name: getattr(self[name], part) for name in self if part in self[name].parts}

    @cached_property
    def fidelity(self) -> pd.DataFrame:
        """How closely each surrogate follows the model on held-out rows; NaN if there are none."""
        return tables.fidelity(self.having("fidelity"))

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The distance D between each two methods' attributions: 0 if equal, √2 if unrelated."""
        return tables.agreement(self.having("attributions"), centred=False)

    @cached_property
    def centred_agreement(self) -> pd.DataFrame:
        """`agreement` after taking from each feature's attributions their mean."""
        return tables.agreement(self.having("attributions"), centred=True)

    @cached_property
    def importances(self) -> pd.DataFrame:
        """Features by methods: each feature's share of the method's total importance."""
        return tables.importance_shares(self.having("importances"))

    @cached_property
    def rank_agreement(self) -> pd.DataFrame:
        """Kendall's τ-b between each two methods' importances: 1 if they rank alike."""
        return tables.rank_agreement(self.importances)

    @cached_property
    def effects(self) -> Mapping[Name, pd.DataFrame]:
        """For each feature, a table of ``value``, ``weight`` and each method's centred effect."""
        return tables.effects(self.having("effects"), self.context)

    @property
    def cost(self) -> pd.DataFrame:
        """The ``seconds`` and ``model_rows`` that each method took."""
        return pd.DataFrame([self[name].require("cost") for name in self], index=list(self))

    @property
    def findings(self) -> list[str]:
        """The main results, in a few plain sentences."""
        relative = {
            name: strengths / (self[name].require("importances").values.max() or np.inf)
            for name, strengths in self.having("interactions").items()
            if self[name].importances is not None
        }
        return findings(self.importances, self.fidelity, self.agreement, relative)

    @property
    def plot(self) -> "ComparisonPlots":
        """Its charts: ``importances``, ``effects`` and ``agreement``."""
        from xaikit.plots.shortcuts import ComparisonPlots

        return ComparisonPlots(self)

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write the comparison as one self-contained HTML page, and return its path."""
        from xaikit.report.page import render

        return write_text(path, render(self))

    def to_json(self) -> str:
        """Return every table as JSON. It holds no timings, so one seed gives one text."""
        return export.to_json(self)

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        title = f"{self.context.name}: {len(self)} methods on the {self.context.scale_label} scale"
        shown = {
            "Fidelity on held-out rows": self.fidelity.iloc[:, :3],
            "Distance between attributions": self.agreement,
            "Shares of importance": self.importances,
        }
        return [
            (title, None),
            *((heading, table) for heading, table in shown.items() if not table.empty),
            *((f"{name} failed: {why}", None) for name, why in self.failures.items()),
            *((f"{name} does not apply: {why}", None) for name, why in self.skipped.items()),
        ]


def distinct_names(names: Iterable[str]) -> list[str]:
    """Number the repeats of a name: ``mid``, ``mid_2``."""
    taken = ["value", "weight"]  # the other columns of a table of effects
    for name in names:
        candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
        taken.append(next(candidate for candidate in candidates if candidate not in taken))
    return taken[2:]


def _require_comparable(first: Explanation, other: Explanation) -> None:
    for aspect in ("scale", "output", "background", "rows"):
        ours, theirs = (getattr(e.require("provenance"), aspect) for e in (first, other))
        if ours != theirs:
            raise InputError(
                f"{first.name} and {other.name} differ in {aspect} ({ours} and {theirs}), so they "
                "cannot be compared; explain one problem on the same rows."
            )
