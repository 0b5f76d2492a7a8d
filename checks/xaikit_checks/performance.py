"""The checks of how well the model predicts its target, alone and against a challenger."""

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import (
    FLAGGED,
    NOT_ASSESSED,
    NOTE,
    PASSED,
    UNCLEAR,
    joined,
    percent,
    ratio_intervals,
    value_text,
    verdict_of,
)
from xaikit_checks.base import BuiltInCheck, if_held_out, severity, why_not_held_out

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
        margin = _errors(found, criteria) * error
        verdict = verdict_of(
            skill, skill - margin, skill + margin, at_least=threshold, ideal=threshold
        )
        return self.judged(if_held_out(verdict, found, criteria), text, skill, threshold)


def _errors(found: xk.Assessment | None, criteria: xk.Criteria, tests: int = 1) -> float:
    """Return how many standard errors a difference in loss must exceed to be significant.

    Losses are as skewed as the target. So this is the number of standard errors that the interval
    of the target's total needs, which is more than the normal one for few or heavy-tailed claims.
    """
    normal = criteria.errors_for(tests)
    if found is None or found.totals is None:
        return normal
    ratio, _, high, _ = ratio_intervals(found.totals, criteria.significance, tests=tests).iloc[-1]
    needed = (high - ratio) / max(found.totals["stderr"].iloc[-1], 1e-5)
    return float(np.clip(np.nan_to_num(needed), normal, 1e6))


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
        verdicts = {
            split: verdict_of(
                *_balance_interval(found, str(split), criteria, len(table)),
                at_least=-threshold,
                at_most=threshold,
            )
            for split in table.index[::-1]
        }
        # The last split must show the balance. The training rows need only not speak against it.
        sizes = table["balance"].abs()
        doubted = [v for split, v in verdicts.items() if sizes[split] > threshold]
        verdict = max(
            [next(iter(verdicts.values())), *doubted],
            key=lambda one: severity(one.status),
        )
        by_split = joined(
            f"{percent(abs(gap))} too {'high' if gap > 0 else 'low'} on {_ROWS[str(split)]}"
            for split, gap in table["balance"][::-1].items()
        )
        unit = "" if found.is_ratio else ", relative to the target's mean absolute value"
        opening = "The model is out of balance: its" if verdict.status == FLAGGED else "The"
        text = f"{opening} predictions' total is {by_split}{unit}."
        return self.judged(verdict, text, sizes.max(), threshold)


def _balance_interval(
    found: xk.Assessment, split: str, criteria: xk.Criteria, tests: int
) -> tuple[float, float, float]:
    """Return a split's balance, expected / actual − 1, and the ends of its interval."""
    balance, error = (found.performance[name][split] for name in ("balance", "balance_stderr"))
    if found.totals is None or np.isnan(found.totals["dispersion"][split]):
        margin = criteria.errors_for(tests) * error
        return balance, balance - margin, balance + margin
    ratios = ratio_intervals(found.totals, criteria.significance, tests=tests)
    with np.errstate(divide="ignore"):
        return balance, 1 / ratios["high"][split] - 1, 1 / ratios["low"][split] - 1


class Calibration(_OfPerformance):
    """In each decile of the predictions, actual / expected must be this near its overall value."""

    name, order, thresholds, needs_a_mean = "calibration", 4, {"calibration": 0.1}, True

    def assess(
        self, found: xk.Assessment, criteria: xk.Criteria, threshold: float
    ) -> list[xk.Finding]:
        """Return a finding on the decile in which actual and expected differ most.

        A miss that the model's overall balance explains is left to that check.
        """
        if why := why_not_held_out(found, criteria):
            raise xk.NotApplicable(f"{why}, and training rows cannot show it")
        table = found.calibration[found.split]
        ratios = ratio_intervals(table, criteria.significance, tests=len(table))
        lowest, highest = sorted([1.0, 1 + _overall_gap(found)])
        verdict = verdict_of(
            ratios["ratio"],
            ratios["low"],
            ratios["high"],
            at_least=lowest - threshold,
            at_most=highest + threshold,
            ideal=1,
            exposure=table["exposure"],
        )
        worst, (ratio, low, high, _) = table.iloc[verdict.worst], ratios.iloc[verdict.worst]
        if np.isnan(ratio):
            raise xk.NotApplicable("the target and the predictions are always zero")
        how = _in_words(found, worst)
        if found.is_ratio and np.isfinite(ratio):
            how = (
                f"actual is {ratio:.2f} times expected ({low:.2f} to {high:.2f}), against "
                f"{1 + _overall_gap(found):.2f} overall"
            )
        opening = {
            FLAGGED: "The model is miscalibrated. Calibration",
            PASSED: "Among the deciles that could be judged, calibration",
        }.get(verdict.status, "Calibration")
        where = f"decile {worst.name} of the predictions, where 1 is the lowest"
        text = f"{opening} is worst in {where}: {how}."
        return self.judged(verdict, text, max(ratio - highest, lowest - ratio, 0), threshold)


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
        if why := why_not_held_out(found, criteria):
            raise xk.NotApplicable(why)
        train, test = table["skill"].where(np.isfinite(table["loss"]), -np.inf)
        if not train > 0 or np.isnan(test):
            raise xk.NotApplicable("the model is no better than a constant on the training rows")
        errors = _errors(found, criteria, 2) * table["skill_stderr"].fillna(0).to_numpy()
        # The first margin is Fieller's, for a ratio of skills that is at the threshold.
        margins = np.hypot((1 - threshold) * errors[0], errors[1]) / train, np.hypot(*errors)
        rules = [
            (1 - test / train, threshold, "of its skill"),
            (train - test, threshold / 3, "of a constant prediction's loss"),
        ]
        verdict, lost, threshold, unit = max(
            (
                (verdict_of(drop, drop - margin, drop + margin, at_most=limit), drop, limit, unit)
                for (drop, limit, unit), margin in zip(rules, margins, strict=True)
            ),
            key=lambda rule: severity(rule[0].status),
        )
        opening = "The model is overfitted: it" if verdict.status == FLAGGED else "The model"
        text = (
            f"{opening} removes {percent(train)} of a constant prediction's loss on the training "
            f"rows, and {percent(test) if test > 0 else 'none'} on the test rows"
        )
        text += f": a gap of {lost:.0%} {unit}." if 0.005 < lost < 1 else "."
        return self.judged(verdict, text, lost, threshold)


def _overall_gap(found: xk.Assessment) -> float:
    if not found.is_ratio:
        return -float(found.performance["balance"][found.split])
    return float(found.data["observed"][found.split] / found.data["predicted"][found.split] - 1)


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
        return [_loss_gap(study, challenge, threshold), _dislocation(challenge)]


def _loss_gap(study: xk.Comparison, challenge: xk.Challenge, threshold: float) -> xk.Finding:
    if challenge.performance.empty:
        text = "The challenger's loss is not assessed: there is no target that suits both models."
        return xk.Finding("challenger", NOT_ASSESSED, text)
    (own, other, gap), criteria, margin = challenge.performance["loss"], study.criteria, 0.0
    needed = _errors(study.assessment, criteria)
    if not np.isfinite([own, other]).all():
        whose, gain = ("model", 1.0) if np.isfinite(other) else ("challenger", -np.inf)
        text = f"The {whose}'s loss is infinite: it gives zero probability to an observed outcome."
    elif challenge.gain == 0:
        gain, text = 0.0, "The challenger has the same loss as the model."
    else:
        gain, errors = challenge.gain, challenge.standard_errors
        is_clear = errors > needed
        margin = abs(gain) * needed / errors
        how, side = ("predicts better", "lower") if gap < 0 else ("predicts worse", "higher")
        text = (
            f"The challenger {how if is_clear else 'ties with the model'}: its loss is "
            f"{percent(abs(gain))} {side}, by {errors:,.1f} standard errors."
        )
    verdict = verdict_of(gain, gain - margin, gain + margin, at_most=threshold)
    verdict = if_held_out(verdict, study.assessment, criteria)
    return xk.Finding("challenger", verdict.status, text + verdict.text, gain, threshold)


def _dislocation(challenge: xk.Challenge) -> xk.Finding:
    moved = challenge.moved
    of = "" if challenge.is_ratio else " of their mean absolute value"
    text = (
        f"The challenger would move the predictions by over {_LARGE_CHANGE:.0%}{of} for "
        f"{percent(moved)} of the exposure."
    )
    if challenge.explanation is not None:
        sizes = challenge.explanation.require("importances").values.nlargest(3)
        text += f" The two differ most in {joined(sizes.index[sizes >= sizes.iloc[0] / 5])}."
    return xk.Finding("dislocation", NOTE, text, moved)
