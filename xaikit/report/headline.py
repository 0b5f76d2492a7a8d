"""The sentence at the top of a review, which counts its findings by status."""

from collections import Counter
from collections.abc import Iterable

from xaikit.data.text import joined
from xaikit.errors import counted
from xaikit.results.criteria import FLAGGED, NOT_ASSESSED, PASSED, UNCLEAR, Finding


def headline(findings: Iterable[Finding]) -> str:
    """Return how many findings are flagged, unclear, not assessed and passed, in sentences."""
    counts = Counter(finding.status for finding in findings)
    flagged, unclear, unassessed = counts[FLAGGED], counts[UNCLEAR], counts[NOT_ASSESSED]
    doubts = [f"{counted(unclear, 'check')} {'is' if unclear == 1 else 'are'} unclear"] * (
        unclear > 0
    )
    doubts += [f"{counted(unassessed, 'check')} could not be assessed"] * (unassessed > 0)
    passed = f"{counted(counts[PASSED], 'check')} passed"
    if flagged:
        opening = f"{counted(flagged, 'finding')} {'needs' if flagged == 1 else 'need'} attention"
        return f"{opening}. {joined([*doubts, passed])}."
    if doubts:
        return f"Nothing is flagged, but {joined(doubts)}. {passed}."
    return f"No finding needs attention. {passed}."
