"""What the built-in checks share."""

from collections.abc import Mapping
from dataclasses import replace

import xaikit as xk
from xaikit.extend import (
    FLAGGED,
    NOTE,
    PASSED,
    UNCLEAR,
    Check,
    Name,
    Section,
    Tables,
    Verdict,
    status_of,
    verdict_of,
)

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

    def judged(
        self, verdict: Verdict, text: str, value: float, threshold: float, *features: Name
    ) -> list[xk.Finding]:
        """Return a list of one finding, with the verdict's status and its text."""
        text += verdict.text
        return [xk.Finding(self.name, verdict.status, text, float(value), threshold, features)]


def severity(status: str) -> int:
    """Return a number that is highest for *flagged*, and lowest for *passed*."""
    return (PASSED, UNCLEAR, FLAGGED).index(status)


def overlap_verdict(
    found: xk.Assessment, criteria: xk.Criteria, threshold: float
) -> Verdict | None:
    """Return the verdict on the share of test rows that are training rows; None if not measured."""
    if found.overlap is None:
        # A study that an earlier version saved has only the hashes of its tables.
        is_same = found.data["data"].duplicated().any()
        return verdict_of(1, 1, 1, at_most=threshold) if is_same else None
    share, margin = found.overlap["share"], criteria.errors_for() * found.overlap["stderr"]
    # However likely a chance match is, there are no more copies than identical rows.
    most = (found.overlap["identical"] + criteria.errors_for() ** 2) / max(found.overlap["rows"], 1)
    low, high = share - margin, min(max(share, 0) + margin, most, 1)
    return verdict_of(share, low, high, at_most=threshold)


def why_not_held_out(found: xk.Assessment, criteria: xk.Criteria) -> str | None:
    """Return why the model may have been trained on the last split; None if it was held out."""
    if found.split != "test":
        is_held_out = found.folds is not None
        return None if is_held_out else "there are no test rows"
    verdict = overlap_verdict(found, criteria, criteria.overlap)
    return "test rows are also training rows" if verdict and verdict.status == FLAGGED else None


def if_held_out(verdict: Verdict, found: xk.Assessment | None, criteria: xk.Criteria) -> Verdict:
    """Make a pass unclear if it was earned on rows that the model may have been trained on."""
    if verdict.status != PASSED or not (why := found and why_not_held_out(found, criteria)):
        return verdict
    return replace(verdict, status=UNCLEAR, text=f" That may flatter the model, because {why}.")


def notes(*pairs: tuple[str, str]) -> list[xk.Finding]:
    """Return a finding with the status *note* for each (subject, text) pair that has any text."""
    return [xk.Finding(subject, NOTE, text) for subject, text in pairs if text]
