"""The check for weak segments: its verdict, and its section of the review."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import (
    FEWEST_ROWS,
    FLAGGED,
    PASSED,
    UNCLEAR,
    Chart,
    Ints,
    Section,
    Tables,
    Verdict,
    counted,
    percent,
    ratio_intervals,
    value_text,
    verdict_of,
)
from xaikit_checks.base import why_not_held_out
from xaikit_checks.performance import _OfPerformance, _overall_gap
from xaikit_checks.segments.confirmation import weak_segments

_BLOCKS = 4  # into how many parts of equal exposure each feature's bands are merged
_TYPICAL_SHARE = 0.1  # of the exposure, in the segment whose smallest visible miss is stated
_METHOD = (
    "Combinations of up to three conditions were searched for on one half of the {rows}, and "
    "measured on the other; then the halves were swapped. Exposure, actual, expected and A/E cover "
    "only the measuring half, so the search does not inflate them. The amount at stake is actual "
    "minus expected, scaled up to both halves. Intervals are 95%. The p-value allows for the "
    "number of segments and for the model's overall balance. Segments may overlap, so their "
    "amounts do not add up."
)
_HEADINGS = {
    "rule": "Rule",
    "share": "Share, %",
    "exposure": "Exposure",
    "actual": "Actual",
    "expected": "Expected",
    "ratio": "A/E",
    "low": "Low",
    "high": "High",
    "at_stake": "At stake",
    "p": "p",
}


class Segments(_OfPerformance):
    """In each segment of up to three conditions, actual / expected must be near its overall value.

    Segments are found on one half of the test rows and tested on the other, so the search itself
    raises no false alarms. The threshold is how far the ratio may lie outside the range between 1
    and the overall ratio.
    """

    name, order, thresholds, needs_a_mean = "segments", 5, {"segments": 0.1}, True
    title = "The search for weak segments"

    def compute(self, problem: xk.Problem) -> Tables:
        """Return the tables ``segments``, ``conditions``, ``totals`` and ``notes``."""
        fewest = min(np.count_nonzero(rows.weights) for rows in problem.splits.values())
        return {} if problem.why_unscored or fewest < FEWEST_ROWS else weak_segments(problem)

    def judge(
        self, tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
    ) -> list[xk.Finding]:
        """Return a finding on the best confirmed segment, or on the evidence that there is none."""
        if (found := self.assessment_of(study)) is None:
            return []
        if not tables:
            raise xk.NotApplicable("this study was saved without it, so run the comparison again")
        judge = _Judge(found, study.criteria, thresholds[self.name])
        segments, totals = tables["segments"], tables["totals"]
        groups = [
            judge.intervals(own, int(own["tests"].iloc[0])) for _, own in totals.groupby("tests")
        ]
        intervals = pd.concat(groups).sort_index() if groups else segments
        intervals = intervals[["ratio", "low", "high"]].where(totals["is_repeated"], axis=0)
        verdict = judge.verdict(intervals, totals)
        misses = judge.misses(segments["ratio"])
        reach = np.maximum(judge.misses(intervals["low"]), judge.misses(intervals["high"]))
        is_in_doubt = (segments["p"] < judge.significance) & (reach > judge.threshold)
        if verdict.status != FLAGGED and not is_in_doubt.any():
            status, text = judge.without_a_segment(int(max(totals["tests"], default=1)))
            value = max(misses[segments["p"] < judge.significance], default=0.0)
            return [xk.Finding(self.name, status, text, float(value), judge.threshold)]
        named = sorted(verdict.flagged) or np.flatnonzero(is_in_doubt).tolist()
        first, share = segments.iloc[named[0]], totals["share"].iloc[named[0]]
        where = f"where {first['rule']} ({percent(share)} of the exposure): {judge.words(first)}."
        if verdict.status == FLAGGED:
            status, text = FLAGGED, f"The model misses {where}"
            if more := len(named) - 1:
                text += f" The threshold is also missed in {counted(more, 'other segment')}."
        else:
            status = UNCLEAR
            text = f"The model is off {where} The data cannot settle whether that is too far."
        value, features = float(misses.iloc[named[0]]), tuple(first["features"])
        return [xk.Finding(self.name, status, text, value, judge.threshold, features)]

    def describe(self, tables: Tables, study: xk.Comparison) -> Section | None:
        """Return the section that lists and draws the segments."""
        if not tables or (found := study.assessment) is None:
            return None
        segments, rows = tables["segments"], "test rows" if found.split == "test" else "rows"
        sentences = [_METHOD.format(rows=rows), *tables["notes"]["note"]]
        if not found.is_ratio:
            sentences.append(
                "Values can be negative, so A/E stands for 1 + (actual − expected) / the target's "
                "mean absolute value."
            )
        if segments.empty:
            return Section("Weak segments", " ".join([*sentences, "No segment can be shown."]))
        is_confirmed = segments["p"] < study.criteria.significance
        table = segments.assign(share=100 * tables["totals"]["share"])[list(_HEADINGS)]
        table = table.rename(columns=_HEADINGS).reset_index(drop=True)
        table["p"] = [f"{p:.3f}" if p >= 0.001 else "<0.001" for p in table["p"]]
        table["Confirmed"] = np.where(is_confirmed, "yes", "no")
        chart = Chart(
            "Actual / expected in each segment, with its interval. The table has the numbers.",
            segments.set_index("rule")[["ratio", "low", "high"]],
            "interval",
            "Actual / expected on the measuring half, with 95% interval",
            reference=1.0,
        )
        return Section("Weak segments", " ".join(sentences), {"Segments found": table}, [chart])


class _Judge:
    """Holds ratios against the threshold, around the range between 1 and the overall ratio."""

    def __init__(self, found: xk.Assessment, criteria: xk.Criteria, threshold: float) -> None:
        self.significance, self.threshold, self._found = criteria.significance, threshold, found
        self._why_not_held_out = why_not_held_out(found, criteria)
        self._overall = 1 + _overall_gap(found)
        self._low, self._high = sorted([1.0, self._overall])

    def intervals(self, totals: pd.DataFrame, tests: int) -> pd.DataFrame:
        return ratio_intervals(totals, self.significance, tests=tests)

    def verdict(self, intervals: pd.DataFrame, totals: pd.DataFrame) -> Verdict:
        return verdict_of(
            intervals["ratio"],
            intervals["low"],
            intervals["high"],
            at_least=self._low - self.threshold,
            at_most=self._high + self.threshold,
            ideal=1.0,
            exposure=totals["exposure"],
        )

    def misses(self, ratios: pd.Series) -> pd.Series:
        return (ratios - ratios.clip(self._low, self._high)).abs()

    def without_a_segment(self, tests: int) -> tuple[str, str]:
        """Return the status and text if no segment misses: a pass needs evidence of a good fit.

        That evidence comes from each feature's bands, which were chosen without the outcomes.
        """
        blocks = pd.concat([_merged(t, _quarters(t)) for t in self._found.bands.values()])
        if not blocks["actual"].any():
            return UNCLEAR, "The target is always zero, so no weak segment could have been seen."
        fit = self.verdict(self.intervals(blocks, 1), blocks)
        bands = next(iter(self._found.bands.values()))
        typical = _merged(bands, np.zeros(len(bands), np.intp), _TYPICAL_SHARE / 2)
        smallest = self.verdict(self.intervals(typical, tests), typical).smallest_miss
        seen = "There is too little data to show a miss of any size."
        if np.isfinite(smallest):
            seen = (
                f"In a segment with {_TYPICAL_SHARE:.0%} of the exposure, the smallest miss that "
                f"could have been seen is about {smallest:.0%}."
            )
        share = f"{fit.judged:.0%}" if fit.judged else "none"
        evidence = f"There is enough data to judge {share} of the exposure, feature by feature."
        if not fit.judged:
            evidence = "None of the exposure has enough data to be judged."
        if fit.status != PASSED:
            opening = "No weak segment was confirmed, but the data cannot rule one out."
            return UNCLEAR, f"{opening} {evidence} {seen}"
        if why := self._why_not_held_out:
            opening = "No weak segment was confirmed. That may flatter the model"
            return UNCLEAR, f"{opening}, because {why}. {seen}"
        return PASSED, f"No segment was found to miss the threshold. {evidence} {seen}"

    def words(self, segment: pd.Series) -> str:
        ratio, low, high, stake = (segment[name] for name in ("ratio", "low", "high", "at_stake"))
        if ratio == np.inf:
            return f"nothing is expected, but the actual total is about {value_text(stake)}"
        amount = f"{abs(stake):,.0f}" if 100 <= abs(stake) < 1e12 else f"{abs(stake):.3g}"
        total = (
            f"the predictions' total there is about {amount} too {'low' if stake > 0 else 'high'}"
        )
        if self._found.is_ratio:
            return (
                f"actual is {ratio:.2f} times expected (95% interval {low:.2f} to {high:.2f}), "
                f"against {self._overall:.2f} overall, so {total}"
            )
        side, size = "above" if ratio > 1 else "below", percent(abs(ratio - 1))
        return (
            f"actual is {side} expected by {size} of the target's mean absolute value, so {total}"
        )


def _quarters(bands: pd.DataFrame) -> Ints:
    """Return the block of each band, so that the blocks have about the same exposure."""
    shares = bands["exposure"].to_numpy() / bands["exposure"].sum()
    return np.asarray((np.cumsum(shares) - shares / 2) * _BLOCKS, np.intp)


def _merged(bands: pd.DataFrame, block: Ints, share: float = 1.0) -> pd.DataFrame:
    """Return the table of totals for blocks of bands, or for a typical share of each block."""
    dispersions = bands[["dispersion", "dispersion_high"]]
    amounts = bands[["exposure", "actual", "expected", "ceiling"]].assign(
        variance=bands["actual_stderr"] ** 2,
        size=(bands["actual_stderr"] / bands["stderr"]).fillna(0),
    )
    amounts[dispersions.columns] = dispersions.mul(bands["expected"], axis=0)
    table = amounts.groupby(block).sum(min_count=1) * share
    table[dispersions.columns] = table[dispersions.columns].div(table["expected"], axis=0)
    gap, stderr = table["actual"] - table["expected"], table["variance"] ** 0.5
    return table.assign(gap=gap / table["size"], stderr=stderr / table["size"])
