"""The checks of how well the model predicts its target, alone and against a challenger."""

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import NOT_ASSESSED, NOTE, UNCLEAR, joined, percent, status_of, value_text
from xaikit_checks.base import BuiltInCheck

_ROWS = {"train": "the training rows", "test": "the test rows", "data": "the data"}


class _OfPerformance(BuiltInCheck):
    section, needs_a_mean = "performance", False
    judges_parts = True

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        found = self.assessment_of(study)
        return [] if found is None else self.assess(found, study.criteria, threshold)

    def assessment_of(self, study: xk.Comparison) -> xk.Assessment | None:
        """Return the study's assessment, or raise `NotApplicable` if it cannot be judged."""
        if (assessment := study.assessment) is None:
            return None
        if assessment.performance.empty:
            raise xk.NotApplicable(assessment.why_unassessed or "there is no target")
        if assessment.likely_mistake is not None:
            raise xk.NotApplicable(
                "the problem seems to be declared wrongly (check its target, weight and offset)"
            )
        if self.needs_a_mean and not assessment.predicts_mean:
            raise xk.NotApplicable("the model does not predict a mean")
        return assessment

    def assess(
        self, found: xk.Assessment, criteria: xk.Criteria, threshold: float
    ) -> list[xk.Finding]:
        """Return this check's findings, given the `Assessment` of a model that has a target."""
        raise NotImplementedError


class Declaration(BuiltInCheck):
    """Suggests a mistake in the target, weight or offset that would explain unbalanced totals."""

    name, order, section = "declaration", 1, "performance"
    judges_parts = True

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a finding if the target, weight or offset seems to be declared wrongly."""
        mistake = study.assessment and study.assessment.likely_mistake
        return [xk.Finding(self.name, UNCLEAR, mistake)] if mistake else []


class Skill(_OfPerformance):
    """The model's loss must be lower than a constant prediction's by at least this share."""

    name, order, thresholds = "skill", 2, {"skill": 0.0}

    def assess(
        self, found: xk.Assessment, criteria: xk.Criteria, threshold: float
    ) -> list[xk.Finding]:
        """Return a finding on how much lower the model's loss is than a constant prediction's."""
        loss, skill, error = found.performance[["loss", "skill", "skill_stderr"]].iloc[-1]
        subject = f"The model's loss on {_ROWS[found.split]} is"
        if not np.isfinite(loss):
            text = f"{subject} infinite: it gives zero probability to an observed outcome."
            return self.verdict(text, -np.inf, threshold, True)
        if np.isnan(skill):
            raise xk.NotApplicable("the target does not vary")
        side = "lower" if skill >= 0 else "higher"
        text = f"{subject} {percent(abs(skill))} {side} than that of a constant prediction."
        is_clear = threshold - skill > criteria.errors_for() * error
        return self.verdict(text, skill, threshold, skill < threshold, is_clear)


class Balance(_OfPerformance):
    """The predictions' total may differ from the target's by at most this share."""

    name, order, thresholds, needs_a_mean = "balance", 3, {"balance": 0.05}, True

    def assess(
        self, found: xk.Assessment, criteria: xk.Criteria, threshold: float
    ) -> list[xk.Finding]:
        """Return a finding on the predictions' total against the target's, in each split."""
        table = found.performance.dropna(subset="balance")
        if table.empty:
            raise xk.NotApplicable("the target is always zero")
        sizes = table["balance"].abs()
        is_clear = sizes > criteria.errors_for(len(table)) * table["balance_stderr"]
        is_flagged = bool((is_clear & (sizes > threshold)).any())
        by_split = joined(
            f"{percent(abs(gap))} too {'high' if gap > 0 else 'low'} on {_ROWS[str(split)]}"
            for split, gap in table["balance"][::-1].items()
        )
        unit = "" if found.is_ratio else ", relative to the target's mean absolute value"
        opening = "The model is out of balance: its" if is_flagged else "The"
        text = f"{opening} predictions' total is {by_split}{unit}."
        return self.verdict(text, sizes.max(), threshold, sizes.max() > threshold, is_flagged)


class Calibration(_OfPerformance):
    """In each decile of the predictions, actual / expected must be this near its overall value."""

    name, order, thresholds, needs_a_mean = "calibration", 4, {"calibration": 0.1}, True

    def assess(
        self, found: xk.Assessment, criteria: xk.Criteria, threshold: float
    ) -> list[xk.Finding]:
        """Return a finding on the decile in which actual and expected differ most.

        Only deciles in which the difference is statistically significant count.
        """
        misses = _significant_gaps(found, criteria, found.calibration[found.split])
        if misses.empty:
            return self.verdict(_NO_GAP.format("decile of the predictions"), 0, threshold, False)
        worst, size = misses.iloc[0], misses["size"].iloc[0]
        text = "The model is miscalibrated. " * bool(size > threshold) + (
            f"Calibration is worst in decile {worst.name} of the predictions, where 1 is the "
            f"lowest: {_in_words(found, worst)}."
        )
        return self.verdict(text, size, threshold, size > threshold)


class Overfitting(_OfPerformance):
    """The model may lose at most this share of its training skill on the test rows.

    The absolute drop in skill is also limited, to a third of the threshold. With the default of
    0.6, skill may fall by at most 20 percentage points.
    """

    name, order, thresholds = "overfitting", 6, {"overfitting": 0.6}

    def assess(
        self, found: xk.Assessment, criteria: xk.Criteria, threshold: float
    ) -> list[xk.Finding]:
        """Return a finding on how much of its training skill the model loses on the test rows."""
        if len(table := found.performance) < 2:
            raise xk.NotApplicable("there are no test rows")
        train, test = table["skill"].where(np.isfinite(table["loss"]), -np.inf)
        if not train > 0 or np.isnan(test):
            raise xk.NotApplicable("the model is no better than a constant on the training rows")
        lost, unit = 1 - test / train, "of its skill"
        if lost <= threshold < 3 * (train - test):
            lost, unit, threshold = train - test, "of a constant prediction's loss", threshold / 3
        is_clear = not train - test <= criteria.errors_for() * np.hypot(*table["skill_stderr"])
        opening = "The model is overfitted: it" if lost > threshold and is_clear else "The model"
        text = (
            f"{opening} removes {percent(train)} of a constant prediction's loss on the training "
            f"rows, and {percent(test) if test > 0 else 'none'} on the test rows"
        )
        text += f": a gap of {lost:.0%} {unit}." if 0.005 < lost < 1 else "."
        return self.verdict(text, lost, threshold, lost > threshold, is_clear)


_NO_GAP = (
    "In every {}, actual differs from expected by no more than sampling error and the model's "
    "overall balance can explain."
)


def _overall_gap(found: xk.Assessment) -> float:
    if not found.is_ratio:
        return -float(found.performance["balance"][found.split])
    return float(found.data["observed"][found.split] / found.data["predicted"][found.split] - 1)


def _significant_gaps(
    found: xk.Assessment, criteria: xk.Criteria, table: pd.DataFrame
) -> pd.DataFrame:
    """Return the groups whose gap is significantly beyond the overall gap, the worst first."""
    excused = sorted([0.0, _overall_gap(found)])
    table = table.assign(size=(table["gap"] - table["gap"].clip(*excused)).abs())
    errors = (table["size"] - 1e-9) / table["stderr"]
    errors = errors.where(table["gap"] < np.inf, table["actual"] / table["actual_stderr"])
    is_clear = errors > criteria.errors_for(len(table))
    return table[is_clear].sort_values("size", ascending=False, kind="stable")


def _in_words(found: xk.Assessment, group: pd.Series) -> str:
    gap, error, overall = group["gap"], group["stderr"], 1 + _overall_gap(found)
    if gap == np.inf:
        return f"nothing is expected, but the actual total is {value_text(group['actual'])}"
    if found.is_ratio:
        ratio = f"{1 + gap:.2f} ± {error:.2f}"
        return f"actual is {ratio} times expected, against {overall:.2f} overall"
    side = "above" if gap > 0 else "below"
    return f"actual is {side} expected by {percent(abs(gap))} of the target's mean absolute value"


_LARGE_CHANGE = 0.1


class Challenger(BuiltInCheck):
    """A challenger's loss may be lower than the model's by at most this share."""

    name, order, section, thresholds = "challenger", 11, "challenger", {"challenger": 0.0}

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return findings on whether the challenger predicts better, and how far it differs."""
        if (challenge := study.challenge) is None:
            return []
        return [_loss_gap(challenge, study.criteria, threshold), _dislocation(challenge)]


def _loss_gap(challenge: xk.Challenge, criteria: xk.Criteria, threshold: float) -> xk.Finding:
    if challenge.performance.empty:
        text = "The challenger's loss is not assessed: there is no target that suits both models."
        return xk.Finding("challenger", NOT_ASSESSED, text)
    own, other, gap = challenge.performance["loss"]
    if not np.isfinite([own, other]).all():
        whose, gain = ("model", 1.0) if np.isfinite(other) else ("challenger", -np.inf)
        is_clear = True
        text = f"The {whose}'s loss is infinite: it gives zero probability to an observed outcome."
    elif abs(gap) <= 1e-12 * abs(own):
        gain, is_clear, text = 0.0, True, "The challenger has the same loss as the model."
    else:
        errors = abs(gap) / (challenge.performance["loss_stderr"]["gap"] or 1e-6 * abs(gap))
        gain, is_clear = -gap / (own or 1), errors > criteria.errors_for()
        verdict, side = ("predicts better", "lower") if gap < 0 else ("predicts worse", "higher")
        text = (
            f"The challenger {verdict if is_clear else 'ties with the model'}: its loss is "
            f"{percent(abs(gain))} {side}, by {errors:,.1f} standard errors."
        )
    return xk.Finding("challenger", status_of(gain > threshold, is_clear), text, gain, threshold)


def _dislocation(challenge: xk.Challenge) -> xk.Finding:
    ranges = challenge.dislocation.reset_index()
    is_large = (ranges["from"] >= _LARGE_CHANGE) | (ranges["to"] <= -_LARGE_CHANGE)
    moved = ranges["exposure"][is_large].sum()
    of = "" if challenge.is_ratio else " of their mean absolute value"
    text = (
        f"The challenger would move the predictions by over {_LARGE_CHANGE:.0%}{of} for "
        f"{percent(moved)} of the exposure."
    )
    if challenge.explanation is not None:
        sizes = challenge.explanation.require("importances").values.nlargest(3)
        text += f" The two differ most in {joined(sizes.index[sizes >= sizes.iloc[0] / 5])}."
    return xk.Finding("dislocation", NOTE, text, moved)
