"""The check of the decisions that a model makes at its cutoff."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import (
    FLAGGED,
    NOT_ASSESSED,
    NOTE,
    Chart,
    Check,
    Section,
    Tables,
    percent,
    rate_interval,
    verdict_of,
)
from xaikit_checks.base import if_held_out
from xaikit_checks.decision_tables import decision_tables, interval_of

_MEASURES = {
    "approval": "Approval rate",
    "bad": "Bad rate of all rows",
    "approved_bad": "Bad rate of approved rows",
    "declined_bad": "Bad rate of declined rows",
    "true_positive": "Bad rows declined (true positive rate)",
    "false_positive": "Good rows declined (false positive rate)",
    "auc": "AUC",
    "ks": "KS",
}
_SWAPS = {
    "both_approve": "Both approve",
    "swap_in": "Swap-in: only the challenger approves",
    "swap_out": "Swap-out: only the model approves",
    "both_decline": "Both decline",
}
_INTERVAL = {"low": "95% low", "high": "95% high"}
_REASONS_DRAWN = 8
# For each threshold: its measure, its subject in a sentence, and whether it is a maximum.
_LIMITS = {
    "auc": ("auc", "The area under the ROC curve (AUC)", False),
    "ks": ("ks", "The Kolmogorov–Smirnov statistic (KS)", False),
    "approval_rate": ("approval", "The approval rate", False),
    "bad_rate": ("approved_bad", "The bad rate of the approved rows", True),
}


class DecisionQuality(Check):
    """At the problem's cutoff: error rates, AUC and KS, swap sets, and the reasons for declines."""

    name, order, are_shares, needs_role = "decisions", 8, True, "cutoff"
    thresholds = MappingProxyType({"auc": 0.6, "ks": 0.0, "approval_rate": 0.0, "bad_rate": 1.0})

    def compute(self, problem: xk.Problem) -> Tables:
        """Return the tables of `xaikit.Decisions`."""
        if problem.cutoff is None:
            raise xk.NotApplicable("it needs a cutoff")
        return decision_tables(problem, problem.cutoff)

    def judge(
        self, tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
    ) -> list[xk.Finding]:
        """Sum up the decisions, and judge each measure whose threshold it could miss."""
        texts = [_summary(tables), _swap_summary(tables, study), _reason_summary(tables)]
        findings = [xk.Finding(self.name, NOTE, text) for text in texts if text]
        measures = tables["measures"]
        for name, (*_, is_most) in _LIMITS.items():
            is_moot = thresholds[name] == self.thresholds[name] and "auc" not in measures.index
            if thresholds[name] != float(is_most) and not is_moot:
                findings.append(self._verdict(name, thresholds[name], measures, study))
        return findings

    def _verdict(
        self, name: str, limit: float, measures: pd.DataFrame, study: xk.Comparison
    ) -> xk.Finding:
        key, subject, is_most = _LIMITS[name]
        value = measures["value"].get(key, np.nan)
        if np.isnan(value):
            text = f"{subject} is not assessed: it needs enough rows with good or bad outcomes."
            return xk.Finding(self.name, NOT_ASSESSED, text, threshold=limit)
        low, high = interval_of(key, measures.loc[key], study.criteria.errors_for())  # type: ignore[arg-type]
        least, most = (-np.inf, limit) if is_most else (limit, np.inf)
        found = verdict_of(value, low, high, at_least=least, at_most=most, ideal=limit)
        level = f"{100 * (1 - study.criteria.significance):g}%"
        text = (
            f"{subject} is {percent(value)} ({level} interval {percent(low)} to {percent(high)})."
        )
        if name != "approval_rate":
            found = if_held_out(found, study.assessment, study.criteria)
        if found.status == FLAGGED:
            text += f" That is {'above' if is_most else 'below'} the threshold of {percent(limit)}."
        text += found.text
        if name == "auc" and high < 0.5:
            text += " The model ranks in reverse: check that it predicts the target's 1s."
        return xk.Finding(self.name, found.status, text, float(value), limit)

    def describe(self, tables: Tables, study: xk.Comparison) -> Section:
        """Return the charts along the cutoff, and the tables at it."""
        rows = "test rows" if _is_out_of_sample(study) else "rows of the data"
        weight = " Totals and rates are weighted." * ("weight" in study.context.roles)
        count = tables["cutoff"]["rows"].item()
        text = f"{_cutoff(tables)} These are the decisions on the {count:,} {rows}.{weight}"
        text = " ".join([text, *tables["notes"]["note"]])
        shown = {caption: table for caption, table in _shown(tables, bool(weight)) if len(table)}
        return Section("Decisions", text, shown, list(_charts(tables)))


def _cutoff(tables: Tables) -> xk.Cutoff:
    rule = tables["cutoff"]
    return xk.Cutoff(rule["value"].item(), high_is_good=rule["high_is_good"].item())


def _is_out_of_sample(study: xk.Comparison) -> bool:
    context = study.context
    return "fold" in context.roles or ("test" in context.sizes and not context.held_out)


def _summary(tables: Tables) -> str:
    found = tables["measures"]["value"].dropna().map(percent)
    text = f"At the cutoff of {_cutoff(tables).value:g}, the approval rate is {found['approval']}."
    if "approved_bad" in found:
        text += f" Of the approved rows {found['approved_bad']} are bad, and of all {found['bad']}."
    if "true_positive" in found and "false_positive" in found:
        text += (
            f" The cutoff declines {found['true_positive']} of the bad rows, and "
            f"{found['false_positive']} of the good ones."
        )
    return text


def _swap_summary(tables: Tables, study: xk.Comparison) -> str:
    if "swaps" not in tables:
        return ""
    swapped = tables["swaps"].loc[["swap_in", "swap_out"]]
    if not swapped["rows"].any():
        return "At the same approval rate, the challenger makes the same decisions as the model."
    gained, lost = map(percent, swapped["share"])
    text = (
        f"At the nearest approval rate, the challenger swaps in {gained} of rows and swaps out "
        f"{lost}."
    )
    rates = swapped["bad_rate"].to_numpy()
    if np.isnan(rates).any():
        return text
    # Newcombe's interval for a difference, from each rate's reach towards the other.
    low, high = rate_interval(rates, swapped["size"].to_numpy(), study.criteria.errors_for())
    lower, higher = np.argsort(rates)
    reach = np.hypot(high[lower] - rates[lower], rates[higher] - low[higher])
    better = f"so the {'model' if lower else 'challenger'} chooses better"
    verdict = better if np.ptp(rates) > reach else "a difference within sampling error"
    return f"{text} Their bad rates are {percent(rates[0])} and {percent(rates[1])}, {verdict}."


def _reason_summary(tables: Tables) -> str:
    if "reasons" not in tables:
        return ""
    top = tables["reasons"].nlargest(1, "first").iloc[0]
    return (
        f"The commonest first reason is “{top['text']}”, for {percent(top['first'])} of declines."
    )


def _shown(tables: Tables, is_weighted: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the section's tables, with captions and headings in words."""
    confusion = tables["confusion"].dropna(axis=1).rename(str.capitalize).rename(columns=str.title)
    yield (
        "Confusion matrix",
        confusion.astype(float if is_weighted else int).rename_axis("Decision"),
    )
    measures = tables["measures"][["value", *_INTERVAL]].dropna().rename(_MEASURES)
    measures = measures.rename(columns={"value": "Value", **_INTERVAL})
    yield "Rates at the cutoff", measures.rename_axis("Measure")
    curve = tables["curve"].filter(list(_MEASURES)).dropna(axis=1, how="all").reset_index()
    curve = curve[np.isfinite(curve["cutoff"])]
    if len(curve):
        wanted = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
        nearest = np.abs(curve["approval"].to_numpy() - wanted[:, None]).argmin(axis=1)
        own = np.flatnonzero(curve["cutoff"] == _cutoff(tables).value)
        titles = {name: title.partition(" (")[0] for name, title in _MEASURES.items()}
        chosen = curve.iloc[np.union1d(nearest, own)].reset_index(drop=True)
        yield "Other cutoffs", chosen.rename(columns={"cutoff": "Cutoff", **titles})
    if "swaps" in tables:
        swaps = tables["swaps"].drop(columns="size").dropna(axis=1, how="all").rename(_SWAPS)
        titles = {"rows": "Rows", "share": "Share", "bad_rate": "Bad rate", **_INTERVAL}
        yield "Swap sets", swaps.rename(columns=titles).rename_axis("Decisions")
    if "reasons" in tables:
        titles = {"feature": "Feature", "text": "Reason"}
        titles |= {"first": "Share of declines, as first reason", "given": "As any reason"}
        yield "Reasons for declines", tables["reasons"].rename(columns=titles)


def _charts(tables: Tables) -> Iterator[Chart]:
    cutoff, curve, at = _cutoff(tables), 100 * tables["curve"], 100 * tables["measures"]["value"]

    def line(text: str, x: str, columns: dict[str, pd.Series], label: str, mark: str) -> Chart:
        title = _MEASURES[x].partition(" (")[0]
        table = pd.DataFrame(columns).set_axis(pd.Index(curve[x], name=f"{title} (%)"))
        marks = {} if np.isnan(at[mark]) else {f"Cutoff {cutoff.value:g}": (at[x], at[mark])}
        return Chart(text, table, "line", f"{label} (%)", marks=marks)

    if "auc" in at:
        declined = {"Bad rows": curve["true_positive"], "Good rows": curve["false_positive"]}
        roc = {"Model": curve["true_positive"], "Chance": curve["false_positive"]}
        text = "The ROC curve: the share of bad rows declined, against that of good rows."
        yield line(text, "false_positive", roc, "Bad rows declined", "true_positive")
        text = "The bad rate of the approved rows, against the approval rate."
        rate = {"Bad rate": curve["approved_bad"]}
        yield line(text, "approval", rate, "Bad rate of approved rows", "approved_bad")
        text = "The shares of bad and of good rows that are declined. KS is their widest gap."
        yield line(text, "approval", declined, "Declined", "true_positive")
    if "reasons" in tables:
        shares = tables["reasons"].groupby("feature")[["first", "given"]].sum()
        shares = 100 * shares.nlargest(_REASONS_DRAWN, "given").rename({"": "(none)"})
        shares = shares.set_axis(["First reason", "Any reason"], axis=1).rename_axis(None)
        yield Chart("How often each feature is a reason.", shares, "bar", "Share of declines (%)")
