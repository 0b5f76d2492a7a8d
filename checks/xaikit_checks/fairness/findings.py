"""The fairness check's findings: verdicts on A/E and approval rates, and notes on prices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit import extend
from xaikit.extend import FLAGGED, NOT_ASSESSED, NOTE, UNCLEAR, Name, Tables, joined, percent
from xaikit_checks.base import if_held_out
from xaikit_checks.fairness.groups import impact_ratios, relative_ratios
from xaikit_checks.fairness.prices import MODEL

_CHECK = "fairness"
_LEAST_SHARE = 0.01  # too little data on a group with less of the exposure does not prevent a pass
_FEATURES_NAMED = 3


def of_every_column(
    tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
) -> list[xk.Finding]:
    """Return the findings on all columns. Their verdicts share the significance level."""
    views = xk.Fairness.by_column(tables)
    verdicts = sum(len({"ratio", "impact"} & set(view.groups)) for view in views.values())
    significance, found = study.criteria.significance / max(verdicts, 1), list[xk.Finding]()
    for name, view in views.items():
        if view.groups.empty:
            text = f"Fairness by {name} is not assessed: it has no two groups of enough rows."
            found.append(xk.Finding(_CHECK, NOT_ASSESSED, text))
            continue
        is_read, is_ratio = (tables["columns"][k].to_dict()[name] for k in ("is_read", "is_ratio"))
        column = _Column(name, view, tables[f"{name}: totals"], is_read, is_ratio, significance)
        found.append(column.accuracy(thresholds["fairness"], study))
        if "impact" in view.groups:
            found.append(column.impact(thresholds["impact_ratio"]))
        elif "impact_ratio" in study.criteria.thresholds:
            text = f"The adverse impact ratio by {name} is not assessed: there is no cutoff."
            found.append(xk.Finding(_CHECK, NOT_ASSESSED, text))
        found += [column.price(study.context.link), *column.proxies()]
    return found


@dataclass(frozen=True)
class _Column:
    name: Name
    view: xk.Fairness
    totals: pd.DataFrame
    is_read: bool
    is_ratio: bool
    significance: float

    def accuracy(self, threshold: float, study: xk.Comparison) -> xk.Finding:
        """Judge each group's A/E against the reference group's."""
        if why := _why_unjudged(study.assessment, "ratio" in self.view.groups):
            return xk.Finding(_CHECK, NOT_ASSESSED, f"A/E by {self.name} is not assessed: {why}.")
        labels, base = self.totals.index, self.view.reference
        reference, each = list(labels).index(base), self.significance / (len(labels) - 1)
        ratios = relative_ratios(self.totals, reference, self.is_ratio, each)
        at, verdict = self._worst(ratios, 1 - threshold, 1 + threshold, reference)
        verdict = if_held_out(verdict, study.assessment, study.criteria)
        own, theirs = self.view.groups["ratio"].iloc[[at, reference]]
        miss, side = abs(ratios[0, at] - 1), "higher" if own > theirs else "lower"
        group, base = f"{self.name} {labels[at]}", f"{self.name} {base}"
        if self.is_ratio:
            text = f"A/E is {own:.2f} for {group}, and {theirs:.2f} for {base}"
            text += f": {percent(miss)} {side}." if np.isfinite(miss) else "."
        else:
            text = (
                f"Actual minus expected is {side} for {group} than for {base}, "
                f"by {percent(miss)} of the target's mean absolute value."
            )
        if verdict.status == FLAGGED:
            text = f"The model's errors differ by {self.name}. {text}"
        return xk.Finding(_CHECK, verdict.status, text + verdict.text, float(miss), threshold)

    def impact(self, threshold: float) -> xk.Finding:
        """Judge each group's approval rate against the highest."""
        rates, labels = self.totals["approval"].to_numpy(), self.totals.index
        if not rates.any():
            text = f"The adverse impact ratio by {self.name} is not assessed: no row is approved."
            return xk.Finding(_CHECK, NOT_ASSESSED, text)
        ratios, best = impact_ratios(self.totals, self.significance), int(rates.argmax())
        at, verdict = self._worst(ratios, threshold, np.inf, best)
        text = "Decisions have an adverse impact. " * (verdict.status == FLAGGED) + (
            f"The approval rate is {percent(rates[at])} for {self.name} {labels[at]}, and "
            f"{percent(rates[best])} for {self.name} {labels[best]}: an adverse impact ratio "
            f"of {percent(ratios[0, at])}."
        )
        ratio = float(ratios[0, at])
        return xk.Finding(_CHECK, verdict.status, text + verdict.text, ratio, threshold)

    def _worst(
        self, ratios: extend.Floats, at_least: float, at_most: float, but: int
    ) -> tuple[int, extend.Verdict]:
        """Return the group that decides the status, and its verdict.

        Each group is judged alone, so that a large group cannot earn a pass for a minority.
        """
        shares, labels = self.totals["exposure"].to_numpy(), self.totals.index
        order = [int(at) for at in extend.largest(np.abs(ratios[0] - 1)) if at != but]
        verdicts = {
            at: extend.verdict_of(*ratios[:, at], at_least=at_least, at_most=at_most, ideal=1)
            for at in order
        }
        flagged = [at for at in order if verdicts[at].status == FLAGGED]
        unclear = [at for at in order if verdicts[at].status == UNCLEAR]
        is_even = (ratios[1] <= 1) & (ratios[2] >= 1)
        excused = [at for at in unclear if is_even[at] and shares[at] < _LEAST_SHARE * shares.sum()]
        deciding = flagged or [at for at in unclear if at not in excused]
        at, text = (deciding or [at for at in order if at not in excused] or order)[0], ""
        if others := deciding[1:]:
            status = "flagged" if flagged else "unclear"
            text = f" The result is also {status} for {joined(labels[others])}."
        elif excused and not deciding and at not in excused:
            text = f" There is too little data to judge {joined(labels[excused])}."
        return at, replace(verdicts[at], text=verdicts[at].text + text)

    def price(self, link: str) -> xk.Finding:
        """State the gap in mean prediction that is surest to be large, and the features in it."""
        groups, base = self.view.groups, self.view.reference
        others = groups.drop(index=base)
        gaps = others["prediction"] - groups["prediction"].loc[base]
        label = (gaps.abs() - (others["prediction_high"] - others["prediction"])).idxmax()
        gap = float(gaps.loc[label])
        size = extend.value_text(abs(gap))
        if "relative_price" in groups:
            gap = float(groups["relative_price"].loc[label] - 1)
            size = percent(abs(gap))
        unread = "" if self.is_read else f", although the model does not read {self.name}"
        text = (
            f"The mean prediction is {size} {'higher' if gap > 0 else 'lower'} for {self.name} "
            f"{label} than for {self.name} {base}{unread}."
        )
        if gap == 0:
            text = f"The mean prediction is the same for {self.name} {label} and {base}."
        leading = pd.Series() if self.view.gap.empty else self.view.gap[label]
        leading = leading.iloc[extend.largest(leading.abs(), _FEATURES_NAMED)]
        leading = leading[leading.abs() > 0.05 * leading.abs().max()]
        if gap and len(leading):
            parts = joined(f"{name} ({_effect(size, link)})" for name, size in leading.items())
            total = _effect(self.view.gap[label].sum(), link)
            scale = "In geometric means" if link == "log" else f"On the {link} scale"
            opening = "The gap" if link == "identity" else f"{scale} the gap is {total}, and it"
            text += f" {opening} comes mainly from {parts}."
        return xk.Finding(_CHECK, NOTE, text, gap, None, tuple(leading.index))

    def proxies(self) -> Iterator[xk.Finding]:
        """State how well the features predict the column, and any proxy discrimination."""
        if not (table := self.view.proxies).empty:
            together, best = table.iloc[0], table.iloc[1]
            group = "" if len(self.totals) == 2 else f" {together['group']}"
            text = (
                f"The {'other ' * self.is_read}features predict {self.name}{group} with a held-out "
                f"AUC of {together['auc']:.2f}, where 0.5 is chance."
            )
            named = (best.name,) if best["low"] > 0.5 else ()
            if named:
                text += f" The strongest single proxy is {best.name}, with {best['auc']:.2f}"
                text += "." if best["group"] == together["group"] else f" for {best['group']}."
            yield xk.Finding(_CHECK, NOTE, text, float(together["auc"]), None, named)
        if "proxy_discrimination" in (prices := self.view.prices):
            unfairness, proxy = (
                float(prices[k][MODEL]) for k in ("unfairness", "proxy_discrimination")
            )
            kind = "Direct and proxy discrimination" if self.is_read else "Proxy discrimination"
            verb = "account" if self.is_read else "accounts"
            text = (
                f"{kind} by {self.name} {verb} for {percent(round(proxy, 12))} of the variance of "
                f"the predictions, and {percent(round(unfairness, 12))} of that variance lies "
                "between the groups."
            )
            yield xk.Finding(_CHECK, NOTE, text, proxy)


def _effect(size: float, link: str) -> str:
    text = percent(abs(np.expm1(size))) if link == "log" else f"{abs(size):.3g}"
    return ("+" if size > 0 else "−") + text.replace("under ", "<")


def _why_unjudged(assessment: xk.Assessment | None, has_ratios: bool) -> str | None:
    if not has_ratios:
        return (assessment and assessment.why_unassessed) or "there is no target"
    if assessment is not None and assessment.likely_mistake is not None:
        return "the problem seems to be declared wrongly (check its target, weight and offset)"
    if assessment is not None and not assessment.predicts_mean:
        return "the model does not predict a mean"
    return None
