"""What the built-in checks share."""

from collections.abc import Mapping

import xaikit as xk
from xaikit.extend import NOTE, Check, Name, Section, Tables, status_of

WITHIN_SAMPLING_ERROR = " That is within sampling error."


class BuiltInCheck(Check):
    """A check of a comparison's own tables. Its threshold, if any, is named after the check.

    Attributes
    ----------
    section : str
        The standard section of the page that shows those tables.
    """

    are_shares = True
    section: str

    def judge(
        self, tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
    ) -> list[xk.Finding]:
        """Return the result of `findings`, given the threshold that is named after this check."""
        return self.findings(study, thresholds.get(self.name, 0.0))

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return this check's findings on a comparison, or raise `NotApplicable`."""
        raise NotImplementedError

    def describe(self, tables: Tables, study: xk.Comparison) -> Section | str | None:
        """Return the key of the review page's section that shows this check's tables."""
        return self.section

    def verdict(
        self,
        text: str,
        value: float,
        threshold: float,
        is_beyond: bool,
        is_clear: bool = True,
        *features: Name,
    ) -> list[xk.Finding]:
        """Return a list of one finding, whose status is set as in `status_of`."""
        text += WITHIN_SAMPLING_ERROR * bool(is_beyond and not is_clear)
        status = status_of(is_beyond, is_clear)
        return [xk.Finding(self.name, status, text, float(value), threshold, features)]


def notes(*pairs: tuple[str, str]) -> list[xk.Finding]:
    """Return a finding with the status *note* for each (subject, text) pair that has any text."""
    return [xk.Finding(subject, NOTE, text) for subject, text in pairs if text]
