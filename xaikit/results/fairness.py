"""The tables of the fairness check, arranged by protected column."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import pandas as pd

from xaikit.aliases import Name
from xaikit.results.base import Result

_PRINTED = ["rows", "prediction", "relative_price", "ratio", "low", "high", "approval", "impact"]


@dataclass(frozen=True, eq=False, repr=False)
class Fairness(Result):
    """How a model treats the groups of one protected column: ``study.fairness["sex"]``.

    Means are weighted by exposure, over the test rows if there are any. A table that could not be
    computed is empty, and `notes` says why.

    Attributes
    ----------
    reference : str
        The group with the most exposure, with which the others are compared.
    groups : pandas.DataFrame
        A row for each group: its mean ``prediction``, its A/E ``ratio`` and, with a cutoff, its
        ``approval`` rate, ``impact`` ratio and error rates, with 95% intervals. The manual lists
        every column.
    gap, gap_stderr : pandas.DataFrame
        Features by groups: the mean Shapley value less that of the reference group, and its
        standard error. A column adds up to the group's gap in mean link-scale prediction.
    proxies : pandas.DataFrame
        How well all the features together, and then each alone, tell a ``group`` from the others
        on held-out rows: the ``auc``, with a 95% interval from ``low`` to ``high``.
    calibration : pandas.DataFrame
        A/E in each fifth of each group's predictions.
    prices : pandas.DataFrame
        The ``unfairness`` of the model's price. If the model or its challenger reads the column,
        also the ``proxy_discrimination``, and both measures for other prices.
    notes : tuple of str
        What was merged, sampled or left out.
    """

    reference: str
    groups: pd.DataFrame
    gap: pd.DataFrame
    gap_stderr: pd.DataFrame
    proxies: pd.DataFrame
    calibration: pd.DataFrame
    prices: pd.DataFrame
    notes: tuple[str, ...]

    @classmethod
    def by_column(cls, tables: Mapping[str, pd.DataFrame]) -> "dict[Name, Fairness]":
        """Return each protected column's part of the fairness check's tables."""
        if "columns" not in tables:
            return {}
        parts = [part.name for part in fields(cls) if part.type is pd.DataFrame]
        return {
            name: cls(
                reference=reference,
                notes=tuple(tables[f"{name}: notes"]["note"]),
                **{part: tables.get(f"{name}: {part}", pd.DataFrame()) for part in parts},
            )
            for name, reference in tables["columns"]["reference"].items()
        }

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        shown = {
            "Groups": self.groups.filter(_PRINTED),
            f"Gap from {self.reference} by feature, on the link scale": self.gap,
            "Proxies": self.proxies,
            "Prices": self.prices,
        }
        tables = [(title, table) for title, table in shown.items() if not table.empty]
        return [*tables, *((note, None) for note in self.notes)]
