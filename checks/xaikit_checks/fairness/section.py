"""The fairness check's section of the review."""

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Chart, Name, Section, Tables, joined
from xaikit_checks.fairness.proxies import TOGETHER

_TEXT = (
    "A gap in mean prediction is not a fault in itself, but a gap in A/E means that one group is "
    "overpriced against another. Groups are compared with the one that has the most exposure, and "
    "intervals, from Low to High, are at 95%. A feature's gap is the difference in its mean "
    "Shapley value. Its AUC says how well it reveals the group on held-out rows: 0.5 is chance. "
    "Unfairness is the share of a price's variance that lies between the groups."
)
_OF_DECISIONS = (
    "The impact ratio is a group's approval rate over the highest. A false positive is a good row "
    "that is declined."
)
_OF_PRICES = (
    "Proxy discrimination is the share that no fixed mixture of the groups' own prices explains. "
    "The discrimination-free price is such a mixture, while the unaware price infers each row's "
    "mixture from its other features."
)
_FEATURES_CHARTED, _GROUPS_CHARTED = 10, 6
# The columns that each table shows, with their headings, and the short ones of their intervals.
_SHOWN = {
    "Price": [
        ("rows", "Rows", ""),
        ("exposure", "Exposure", ""),
        ("prediction", "Mean prediction", ""),
        ("relative_price", "Relative price", "Relative"),
        ("discrimination_free", "Discrimination-free", ""),
    ],
    "Accuracy": [
        ("actual", "Actual", ""),
        ("expected", "Expected", ""),
        ("ratio", "A/E", ""),
        ("relative_ratio", "Relative A/E", "Relative"),
    ],
    "Approval": [("approval", "Approval rate", ""), ("impact", "Impact ratio", "Ratio")],
    "Error rates": [
        ("false_positive", "False positive rate", "FP"),
        ("false_negative", "False negative rate", "FN"),
        ("approved_bad", "Bad rate if approved", ""),
    ],
}


def of_every_column(tables: Tables, study: xk.Comparison) -> Section | None:
    """Return the section, or None if no protected column has groups to compare."""
    views = {n: view for n, view in xk.Fairness.by_column(tables).items() if not view.groups.empty}
    if not views:
        return None
    split = "data" if study.assessment is None else study.assessment.split
    text = [
        f"The groups are those of {joined(views)}, in the {split}{' rows' * (split != 'data')}."
    ]
    text += [_TEXT, *[_OF_DECISIONS] * any("impact" in view.groups for view in views.values())]
    text += [_OF_PRICES] * any(len(view.prices) > 1 for view in views.values())
    shown, charts = dict[str, pd.DataFrame](), list[Chart]()
    for name, view in views.items():
        is_ratio = tables["columns"]["is_ratio"].to_dict()[name]
        text += [f"Notes on {name}: {' '.join(view.notes)}"] * bool(view.notes)
        shown |= {f"{title} by {name}": t for title, t in _tables(name, view, is_ratio).items()}
        charts += _charts(name, view, study.context.link, is_ratio)
    return Section("Fairness", " ".join(text), shown, charts)


def _tables(name: Name, view: xk.Fairness, is_ratio: bool) -> dict[str, pd.DataFrame]:
    groups = view.groups.rename(columns={"low": "ratio_low", "high": "ratio_high"})
    found = {}
    for title, wanted in _SHOWN.items():
        columns = {}
        for key, heading, short in wanted:
            heading = heading if is_ratio else heading.replace("A/E", "1 + gap")
            columns[key] = heading
            for end in ("low", "high"):
                columns[f"{key}_{end}"] = f"{short} {end}" if short else end.capitalize()
        found[title] = groups.filter(list(columns)).rename(columns=columns).rename_axis(str(name))
    if is_ratio:
        headings = {"ratio": "A/E", **{key: key.capitalize() for key in ("rows", "low", "high")}}
        fifths = view.calibration.filter(["rows", "ratio", "low", "high"]).rename(columns=headings)
        found["Calibration"] = fifths if fifths.empty else fifths.rename_axis([str(name), "Fifth"])
    gap = view.gap.drop(columns=view.reference, errors="ignore")
    gap = gap if gap.empty else pd.concat([gap.sum().to_frame(TOGETHER).T, gap])
    gap = gap.rename(columns=lambda label: f"Gap: {label} less {view.reference}")
    proxies = view.proxies.drop(columns=["group"] * (len(groups) == 2), errors="ignore")
    proxies = proxies.rename(columns=str.capitalize).rename(columns={"Auc": "AUC"})
    if parts := [table for table in (gap, proxies) if not table.empty]:
        found["Gap and proxies"] = pd.concat(parts, axis=1, sort=False).rename_axis("Feature")
    prices = view.prices.rename(columns=lambda key: key.replace("_", " ").capitalize())
    found["Unfairness"] = prices.round(12).rename_axis("Price")
    return {title: table for title, table in found.items() if not table.empty}


def _charts(name: Name, view: xk.Fairness, link: str, is_ratio: bool) -> list[Chart]:
    groups = view.groups.rename_axis(str(name))
    means = pd.DataFrame({"Predicted": groups["prediction"]})
    if "actual" in groups:
        means["Actual"] = groups["actual"] / groups["exposure"]
    if "discrimination_free" in groups:
        means["Discrimination-free"] = groups["discrimination_free"]
    below = "The table below has the numbers."
    charts = [Chart(f"The mean prediction by {name}. {below}", means, "bar", "Mean")]
    largest = groups.index[groups.index.isin(groups["exposure"].nlargest(_GROUPS_CHARTED).index)]
    if not view.gap.empty:
        gap = view.gap[largest.drop(view.reference)].head(_FEATURES_CHARTED)
        unit = "%" if link == "log" else f"{link} scale"
        gap = 100 * gap.apply(np.expm1) if link == "log" else gap
        who = gap.columns[0] if gap.shape[1] == 1 else "each group"
        table = gap.rename_axis(f"{name}: {who} against {view.reference}")
        text = f"Each feature's part in the gap by {name}. {below}"
        charts.append(Chart(text, table, "bar", f"Part of the gap ({unit})"))
    if not view.calibration.empty and is_ratio:
        ratios = view.calibration["ratio"].unstack("group")[largest]
        table = ratios.rename(index=str).rename_axis(f"Fifth of the group's predictions, by {name}")
        text = f"A/E of each group by {name}, from its lowest predictions to its highest."
        charts.append(Chart(text, table, "line", "A/E"))
    if not view.proxies.empty and view.proxies["low"].iloc[0] > 0.5:  # else it would show noise
        table = view.proxies[["auc"]].head(_FEATURES_CHARTED).rename_axis(f"Proxies for {name}")
        text = f"How well the features predict {name}. {below}"
        charts.append(Chart(text, table - 0.5, "bar", "Held-out AUC above 0.5"))
    if "approval" in groups:
        text = f"The approval rate by {name}. {below}"
        charts.append(Chart(text, 100 * groups[["approval"]], "bar", "Approval rate (%)"))
    return charts
