"""The charts of a surrogate that is additive within regions."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from xaikit.aliases import Name
from xaikit.errors import InputError, require_known
from xaikit.plots import style
from xaikit.plots.sources import grid_of
from xaikit.results.explanation import Explanation
from xaikit.surrogate.regional import RegionalSurrogate

_WIDTH = 9.0
_LONGEST_RULE = 160
_MARKERS_PER_LINE = 8
_MEASURES = {
    "error": "Held-out root mean square error of main effects",
    "disagreement": "Disagreement between partial dependence and occlusion",
}


def has_regions(explanation: Explanation) -> bool:
    """Tell whether an explanation has the tables of regions, for one model or for several folds."""
    return {"regions", "region_gains", "region_effects"} <= set(explanation.tables)


def _table(explanation: Explanation, title: str) -> pd.DataFrame:
    explanation.require("context")
    if not has_regions(explanation):
        raise InputError(f"{explanation.name} has no regions; use the explainer 'regions'.")
    if not isinstance(explanation.surrogate, RegionalSurrogate):
        raise InputError("Each fold has its own regions; explain one fold's problem to draw them.")
    return explanation.tables[title]


def _rule_text(number: int, rule: str, width: int) -> str:
    return textwrap.fill(f"{number}: {style.plain(rule, _LONGEST_RULE)}", width)


def size_of_regions(explanation: Explanation) -> tuple[float, float]:
    """Return the size in inches of the chart that `regions` draws."""
    return _WIDTH, 1.4 + 0.52 * len(_table(explanation, "regions"))


def size_of_effects(explanation: Explanation) -> tuple[float, float]:
    """Return the size in inches of the chart that `regional_effects` draws."""
    return _WIDTH, 3.8 + 0.22 * len(_table(explanation, "regions"))


def regions(explanation: Explanation, of: str = "error", *, ax: Axes | None = None) -> Axes:
    """Draw each region's rule, and what is gained there by treating the region on its own.

    Parameters
    ----------
    explanation : Explanation
        A result of the explainer ``regions``.
    of : {"error", "disagreement"}
        Whether to draw the error of main effects, or the disagreement between methods.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    table = _table(explanation, "regions")
    require_known("measure", of, [name for name in _MEASURES if name in table])
    ax = style.axes_for(ax, size_of_regions(explanation), grid="x")
    rows = np.arange(len(table))
    before = ax.barh(rows - 0.19, table[f"{of}_before"], 0.36, color=style.GREY)
    after = ax.barh(rows + 0.19, table[of], 0.36, color=style.BLUE)
    labels = [
        _rule_text(number, f"{rule} ({share:.0%})", 62)
        for number, rule, share in table[["region", "rule", "coverage"]].to_numpy()
    ]
    style.label_rows(ax, labels)
    ax.tick_params(axis="y", labelsize="small")
    ax.set_xlim(left=0)
    scale = explanation.require("context").scale_label
    ax.set_xlabel(f"{_MEASURES[of]},\n{style.plain(scale)} scale")
    ax.set_ylabel("Region (share of the weight)")
    style.legend_above(ax, [("undivided", before), ("within the region", after)])
    return ax


def most_varied(explanation: Explanation) -> list[Name]:
    """Return the features, starting with those whose effects differ most between the regions."""
    table, variances = _table(explanation, "region_effects"), {}
    for name in dict.fromkeys(table["feature"]):
        own = _effects_of(table, name)
        # What remains of the effects after one common curve, and one level for each region.
        keys = pd.factorize(own["value"].map(str))[0], own["region"].to_numpy(np.intp)
        weights, left = own["weight"].to_numpy(), own["effect"].to_numpy()
        for key in keys * 20:
            mass = np.maximum(np.bincount(key, weights), np.finfo(np.float64).tiny)
            left = left - (np.bincount(key, weights * left) / mass)[key]
        variances[name] = weights @ left**2
    return sorted(variances, key=lambda name: -variances[name])


def _effects_of(table: pd.DataFrame, feature: Name) -> pd.DataFrame:
    return table[[name == feature for name in table["feature"]]]


def regional_effects(
    explanation: Explanation, feature: Name = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one feature's main effect in each region. Each averages to zero over its own region.

    Parameters
    ----------
    explanation : Explanation
        A result of the explainer ``regions``.
    feature : name, optional
        By default, the feature whose effect differs most between the regions.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    table, context = _table(explanation, "region_effects"), explanation.require("context")
    if feature is None:
        feature = next(iter(most_varied(explanation)), context.rows.columns[0])
    grid, own = grid_of(feature, context), _effects_of(table, feature)
    if own.empty:
        raise InputError(
            f"{feature!r} has too many values to draw by region; name another feature."
        )
    ax = style.axes_for(ax, size_of_effects(explanation), grid="y")
    layout = style.lay_out(ax, feature, grid, context)
    # As text, so that values are equal even if they are missing or are tuples.
    points = [str(value) for value in grid["value"].astype(object).iloc[layout.points]]
    rules, lines, joined = _table(explanation, "regions")["rule"], {}, layout.joined
    for number, rule in enumerate(rules):
        rows = own[own["region"] == number]
        curve = dict(zip(map(str, rows["value"]), rows["effect"], strict=True))
        y, look = np.array([curve.get(at, np.nan) for at in points]), style.numbered_style(number)
        drawn = joined & ~np.isnan(y)
        shift = 0.0 if joined.any() else 0.6 * ((number + 0.5) / len(rules) - 0.5)
        every = max(drawn.sum() // _MARKERS_PER_LINE, 1)
        (line,) = ax.plot(layout.x[drawn], y[drawn], ms=4, lw=1.3, markevery=int(every), **look)
        (dots,) = ax.plot(layout.x[~joined] + shift, y[~joined], ms=5, ls="", **look)
        if curve:
            lines[_rule_text(number, rule, 130)] = line if joined.any() else dots
    # So that an effect that is only rounding error looks flat.
    ax.update_datalim([(layout.x[0], side * table["effect"].abs().max() / 100) for side in (-1, 1)])
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
    ax.set_ylabel(f"Effect in the region, {style.plain(context.scale_label)} scale")
    label, patch = style.make_room_for_weights(ax, context)
    ax.legend(
        [*lines.values(), patch],
        [*lines, style.plain(label).lstrip("_")],
        loc="lower left",
        bbox_to_anchor=(0, 1.02),
        borderaxespad=0.0,
        frameon=False,
        fontsize="small",
    )
    return ax
