"""All of a comparison's findings, in order."""

from typing import TYPE_CHECKING

from xaikit.comparison.findings.challenger import challenger_findings
from xaikit.comparison.findings.criteria import STATUSES, Finding
from xaikit.comparison.findings.explanations import explanation_findings
from xaikit.comparison.findings.model import ModelChecks
from xaikit.comparison.findings.monotonicity import monotonicity

if TYPE_CHECKING:
    from xaikit.comparison.study import Comparison


def findings(study: "Comparison") -> list[Finding]:
    """Return every finding: what is flagged first, and what could not be assessed last."""
    found = []
    if study.assessment is not None:
        found += ModelChecks(
            study.assessment, study.criteria, study.feature_shares.mean(axis=1)
        ).findings()
    found.append(monotonicity(study))
    if study.challenge is not None:
        found += challenger_findings(study.challenge, study.criteria)
    return sorted(found + explanation_findings(study), key=lambda f: STATUSES.index(f.status))
