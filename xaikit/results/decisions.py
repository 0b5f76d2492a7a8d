"""A view of the tables that the check of decisions computes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import pandas as pd

from xaikit.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Decisions(Result):
    """What a model decides at its cutoff and at others. Get it as ``study.decisions``.

    Totals and rates are weighted. Whatever needs outcomes is NaN or absent without a target of 0s
    and 1s, or if it would show those of fewer than 10 rows.

    Attributes
    ----------
    cutoff : float
        The problem's cutoff.
    measures : pandas.DataFrame
        A line for the rates ``approval``, ``bad``, ``approved_bad``, ``declined_bad``,
        ``true_positive`` and ``false_positive`` (see `xaikit.extend.Confusion.rate`), and for
        ``auc`` and ``ks``. Each has its ``value``, a 95% interval from ``low`` to ``high``, and the
        effective ``size`` behind it. The AUC also has DeLong's ``stderr``.
    confusion : pandas.DataFrame
        The ``approved`` and the ``declined`` totals of ``good``, ``bad`` and ``all`` rows.
    curve : pandas.DataFrame
        At up to about 100 cutoffs, in order of rising approval: four of those rates, and the
        confusion matrix as columns such as ``approved_bad_total``.
    notes : tuple of str
        What was sampled or left out, and the reference population of the reasons.
    swaps : pandas.DataFrame or None
        For ``both_approve``, ``swap_in``, ``swap_out`` and ``both_decline``: the ``rows``, their
        ``share`` and their ``bad_rate`` with its interval. The challenger approves as nearly the
        same weight as the model as its ties allow, and only it approves the swap-in set.
    reasons : pandas.DataFrame or None
        For each ``feature`` and ``text``, the share of declines that have it as their ``first``
        reason, and the share to which it is ``given`` at any rank.
    """

    cutoff: float
    measures: pd.DataFrame
    confusion: pd.DataFrame
    curve: pd.DataFrame
    notes: tuple[str, ...]
    swaps: pd.DataFrame | None = None
    reasons: pd.DataFrame | None = None

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame]) -> "Decisions":
        """Return the view of the check's tables."""
        named = {name: table for name, table in tables.items() if name not in ("cutoff", "notes")}
        return cls(tables["cutoff"]["value"].item(), notes=tuple(tables["notes"]["note"]), **named)

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        held = ((f.name, getattr(self, f.name)) for f in fields(self))
        tables = [(name, table) for name, table in held if isinstance(table, pd.DataFrame)]
        return [(" ".join([f"The cutoff is {self.cutoff:g}.", *self.notes]), None), *tables]
