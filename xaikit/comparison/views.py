"""The attributes of a comparison that give its segments, drift, fairness and decisions."""

from collections.abc import Mapping

import pandas as pd

from xaikit.aliases import Name
from xaikit.errors import InputError
from xaikit.results.criteria import NOT_ASSESSED, CheckResult
from xaikit.results.decisions import Decisions
from xaikit.results.fairness import Fairness


class CheckViews:
    """The part of `Comparison` that reads the built-in checks' tables."""

    stored_checks: Mapping[str, CheckResult]

    @property
    def checks(self) -> Mapping[str, CheckResult]:
        """Each check's tables, findings and section, by the check's name."""
        raise NotImplementedError

    @property
    def decisions(self) -> Decisions | None:
        """The decisions at the problem's cutoff and at others; None if it has no cutoff."""
        tables = self._tables("decisions")
        return Decisions.of(tables) if tables else None

    @property
    def fairness(self) -> Mapping[Name, Fairness]:
        """How the model treats the groups of each protected column, by the column's name."""
        return Fairness.by_column(self._tables("fairness"))

    @property
    def segments(self) -> pd.DataFrame:
        """The segments in which the model may be weak, the best confirmed first.

        Each ``rule``, on some ``features``, was found on one half of the test rows. Its
        ``exposure``, ``actual``, ``expected`` and their ``ratio``, with the 95% interval from
        ``low`` to ``high``, are those of the other half. ``at_stake`` is actual − expected, scaled
        up to both halves. ``p`` allows for the number of segments tested.
        """
        return self._required("segments")["segments"]

    @property
    def drift(self) -> pd.DataFrame:
        """How the current rows, or else the test rows, differ from the training rows.

        There is a line for each feature, and a last one for the prediction. The main columns are
        the population stability index ``psi``, the shares of the exposure with a value that is
        ``outside_range`` or ``unseen`` in training, and the ``effect`` on the mean prediction.
        """
        found = self._required("drift")
        return found["current" if "current" in found else "test"]

    def _tables(self, check: str) -> Mapping[str, pd.DataFrame]:
        return self.stored_checks[check].tables if check in self.stored_checks else {}

    def _required(self, check: str) -> Mapping[str, pd.DataFrame]:
        """Return a check's tables, or raise `InputError` with the reason why it was not made."""
        findings = self.checks[check].findings if check in self.checks else ()
        if not self._tables(check) or all(f.status == NOT_ASSESSED for f in findings):
            why = " ".join(map(str, findings))
            raise InputError(why or f"The check {check} was not run; use xk.compare to run it.")
        return self._tables(check)
