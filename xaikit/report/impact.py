"""The impact of proposed prices as a page, as part of the review, and as sheets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from xaikit.data.frames import index_as_columns, stacked
from xaikit.data.text import decimals_for, number_text
from xaikit.measures.changes import LARGE_CHANGE
from xaikit.plots.impact import SIZE
from xaikit.report.document import Document
from xaikit.results.impact import Impact

_FEATURES_ON_PAGE, _FEATURES_IN_REVIEW, _LEAST_DIFFERENCE = 4, 2, 1e-6
_SHARE, _CHANGE = "z,.1%", "+z,.1%"
_LARGE = f"over {LARGE_CHANGE:.0%}"


def page_of(impact: Impact) -> Document:
    """Return a page with all of an impact's charts and tables."""
    page = Document(f"Impact: {impact.words.new} against {impact.words.old}")
    page.findings([impact.sentence, *impact.portraits])
    page.text(" ".join(impact.notes))
    page.section("How far prices move", direction(impact))
    charts = {
        f"The share of the {by} by change.": partial(impact.plot.bands, by)
        for by in ("policies", "premium")
    }
    page.charts(charts, SIZE)
    add_bands(page, impact)
    page.section("Whose price moves")
    add_features(page, impact, _FEATURES_ON_PAGE)
    page.section("The cost of a cap")
    page.charts({"The cost of each cap. The table below has the numbers.": impact.plot.caps}, SIZE)
    add_caps(page, impact)
    if (movers := impact.movers) is not None:
        page.section(
            "The largest movers",
            "These are individual policies. Each reason is a part of the change, and all the parts "
            "of a policy add up to its change. Rows are counted from 0.",
        )
        table = movers.rename(columns=_heading).rename_axis("Row")
        price = "z" + decimals_for(movers[["in_force", "proposed"]], 4)
        specs = {"In force": price, "Proposed": price, "Change": _CHANGE}
        page.table(table.astype({"Label": str} if "Label" in table else {}), specs)
    return page


def review_parts(impact: Impact | None) -> dict[str, list[tuple[str, Any]]]:
    """Return the blocks of the review's section on a challenger, by the names of its parts."""
    if impact is None:
        return {}
    parts = {}
    for name, add in {"bands": add_bands, "features": add_features, "caps": add_caps}.items():
        add(page := Document(name), impact)
        parts[name] = page.blocks
    return parts


def _heading(name: str) -> str:
    return name.replace("_", " ").capitalize()


def direction(impact: Impact) -> str:
    """Return sentences that define a change, and the comparison at equal revenue."""
    words = impact.words
    how = "scaled by one factor" if impact.unit is None else "shifted by one amount"
    return (
        f"Every change is {impact.formula}, so a positive change means that the {words.new} "
        f"prediction is the higher. {words.rebalanced.capitalize()}, all {words.new} predictions "
        f"are first {how}, so that the two totals are the same."
    )


def add_bands(page: Document, impact: Impact) -> None:
    """Add the table of shares by range of change, with the total of the large changes."""
    words = impact.words
    names = {"policies": words.rows, "exposure": "exposure", "premium": words.total}
    if impact.unit is not None:
        del names["premium"]

    def shares(own: Impact) -> pd.DataFrame:
        table = own.labelled_bands
        table.loc[f"All that move by {_LARGE}"] = own.winners + own.losers
        return table[list(names)].rename(columns=lambda name: names[name].capitalize())

    table = _beside(impact, shares, lambda name: f"{name}, {words.rebalanced}")
    page.table(table.rename_axis("Change"), _SHARE)


def add_features(page: Document, impact: Impact, most: int = _FEATURES_IN_REVIEW) -> None:
    """Add a chart and a table for the features whose bands differ most in their mean change."""
    words, sizes = impact.words, impact.differences
    names = list(sizes.index[sizes > _LEAST_DIFFERENCE][:most])
    if not names:
        page.text("The mean change is the same in every band of every feature.")
        return
    rest = f" The workbook has all {len(sizes)} features, including those whose bands differ less."
    page.text(
        f"Each band shows the real change in the {words.total} of its {words.rows}, through all of "
        "their features. It is not the effect of that one feature with the others held fixed. "
        f"The last two columns of each table are shares of the band's {words.rows}."
        + rest
        * (len(names) < len(sizes))
    )
    charts = {}
    for name in names:
        change = impact.by_feature[name]["change"]
        low, high = (number_text(end, _CHANGE) for end in (change.min(), change.max()))
        text = f"The mean change by {name} runs from {low} to {high}."
        charts[text] = partial(impact.plot.feature, name)
    page.charts(charts, SIZE)
    old, new, level = (text.capitalize() for text in (words.old, words.new, words.rebalanced))
    for name in names:
        own = impact.by_feature[name]
        columns = {"Exposure": own["exposure"] / own["exposure"].sum()}
        columns |= {old: own["in_force"], new: own["proposed"], "Change": own["change"]}
        if impact.rebalanced is not None:
            columns[level] = impact.rebalanced.by_feature[name]["change"]
        columns |= {f"Down {_LARGE}": own["winners"], f"Up {_LARGE}": own["losers"]}
        price = "z" + decimals_for(own[["in_force", "proposed"]])
        specs = dict.fromkeys(columns, _SHARE) | {old: price, new: price}
        specs |= {"Change": _CHANGE, level: _CHANGE}
        page.table(pd.DataFrame(columns).rename_axis("Band"), specs, f"Mean change by {name}")


def add_caps(page: Document, impact: Impact) -> None:
    """Add the table of what some usual caps cost."""
    words = impact.words
    page.text(
        f"A cap limits every rise, and leaves falls as they are. Its cost is the {words.total} "
        f"that is given up. The uplift is the rise in all {words.new} predictions that wins the "
        "cost back under the same cap; a dash means that none can."
    )
    columns = {
        "policies": (f"{words.rows.capitalize()} capped", _SHARE),
        "cost": ("Cost", "z" + decimals_for(impact.caps["cost"])),
        "cost_share": ("Cost as a share", "z,.2%"),
        "change": ("Overall change", _CHANGE),
        "uplift": ("Uplift", _CHANGE),
    }
    table, specs = impact.caps[list(columns)], dict(columns.values())
    table = table.set_axis(list(specs), axis=1)
    if impact.rebalanced is not None:
        for key in ("cost_share", "uplift"):
            heading = f"{columns[key][0]}, {words.rebalanced}"
            table[heading], specs[heading] = impact.rebalanced.caps[key], columns[key][1]
    page.table(table.rename(index="+{:.0%}".format).rename_axis("Cap"), specs)


def _beside(
    impact: Impact,
    table: Callable[[Impact], pd.DataFrame],
    renamed: Callable[[Any], str] = "{}_rebalanced".format,
    same: tuple[str, ...] = (),
) -> pd.DataFrame:
    """Return a table, and beside it those of its columns that differ at equal revenue."""
    if impact.rebalanced is None:
        return table(impact)
    others = table(impact.rebalanced).drop(columns=list(same)).rename(columns=renamed)
    return pd.concat([table(impact), others], axis=1)


def _by_feature(impact: Impact) -> pd.DataFrame:
    tables = {n: t.reset_index(names="value") for n, t in impact.by_feature.items()}
    return stacked(tables).rename(columns={"value": "band"})


def sheets(impact: Impact) -> dict[str, pd.DataFrame]:
    """Return an impact's totals by the names of their sheets."""
    old, new = (side.replace(" ", "_") for side in impact.words[:2])
    levels = {"as it is": impact, impact.words.rebalanced: impact.rebalanced}
    profiles = {title: own.profiles for title, own in levels.items() if own is not None}
    same = ("feature", "band", "rows", "exposure", "in_force")
    by_feature = _beside(impact, _by_feature, same=same)
    sides = {"in_force": old, "proposed": new, "proposed_rebalanced": f"{new}_rebalanced"}
    return {
        "Changes": index_as_columns(_beside(impact, lambda own: own.labelled_bands)),
        "Change by feature": by_feature.rename(columns=sides),
        "Winners and losers": pd.concat(profiles, names=["basis"]).reset_index(0),
        "Caps": index_as_columns(_beside(impact, lambda own: own.caps)),
    }


def guide(impact: Impact) -> dict[str, str]:
    """Return what the `sheets` mean, by subject."""
    words = impact.words
    return {
        "Impact": " ".join([impact.sentence, *impact.notes]),
        "Direction": f"{direction(impact)} Those columns end in _rebalanced.",
        "Changes": f"The shares of the {words.rows} (policies), of the exposure and of the "
        f"{words.total} before the change (premium) in each range of change.",
        "Change by feature": "Each band's mean predictions, their real change, and the shares of "
        f"its {words.rows} that fall (winners) and rise (losers) by {_LARGE}.",
        "Winners and losers": "The bands whose share of a group most exceeds their share overall.",
        "Caps": "For each cap on rises: the shares that are capped, the amount given up, the "
        "overall change that is left, and the uplift that wins the cost back under the cap.",
    }


def workbook(impact: Impact) -> dict[str, pd.DataFrame]:
    """Return all the sheets of an impact's own workbook."""
    lines, found = guide(impact), sheets(impact)
    totals = pd.DataFrame([{**impact.totals, "change": impact.change}])
    if impact.movers is not None and impact.reasons is not None:
        lines["Movers"] = "Individual policies, by their position in the table, counted from 0."
        lines["Reasons"] = "Each feature's part of each mover's change. A line adds up to it."
        found["Movers"] = index_as_columns(impact.movers)
        found["Reasons"] = index_as_columns(impact.reasons)
    table = pd.DataFrame(lines.items(), columns=["subject", "meaning"])
    return {"Guide": table, "Totals": totals, **found}


def plain(impact: Impact) -> dict[str, Any]:
    """Return an impact's totals for JSON."""
    found = {key: value for key, value in vars(impact.without_rows()).items() if value is not None}
    found["formula"] = impact.formula
    if impact.rebalanced is not None:
        found["rebalanced"] = plain(impact.rebalanced)
    return found
