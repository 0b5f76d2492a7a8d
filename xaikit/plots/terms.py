"""How much each term of an additive surrogate matters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from xaikit.aliases import Floats, Name
from xaikit.data.ranks import largest
from xaikit.errors import require_count, require_known
from xaikit.plots import style
from xaikit.plots.attribution import beeswarm
from xaikit.results.explanation import Explanation

_KINDS = ("bar", "beeswarm", "heatmap")


def terms(
    explanation: Explanation, kind: str = "bar", *, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the importance of an additive surrogate's terms: their weighted mean absolute values.

    Parameters
    ----------
    explanation : Explanation
    kind : {"bar", "beeswarm", "heatmap"}
        The heat map has main effects on its diagonal, and pairs off it.
    top : int
        How many of the most important terms to show, or of features in the heat map.
    ax : matplotlib.axes.Axes, optional
    """
    require_count("top", top)
    require_known("kind of chart", kind, _KINDS)
    if kind == "beeswarm":
        return beeswarm(explanation, by="term", top=top, ax=ax)
    keys = [term.features for term in explanation.additive_surrogate().components]
    sizes = explanation.tables["terms"]["importance"].to_numpy()
    order = largest(sizes)
    label = style.plain(
        f"Mean absolute value, {explanation.require('context').scale_label} scale", 70
    )
    ax = (_bars if kind == "bar" else _heat_map)(
        [keys[at] for at in order], sizes[order], top, label, ax
    )
    ax.set_title(style.plain(explanation.name), loc="left", fontsize="medium")
    return ax


def _bars(
    keys: list[tuple[Name, ...]], sizes: Floats, top: int, label: str, ax: Axes | None
) -> Axes:
    shown = keys[:top]
    ax = style.axes_for(ax, style.size_for_rows(len(shown)), grid="x")
    colours = [style.BLUE if len(key) == 1 else style.RED for key in shown]
    ax.barh(np.arange(len(shown)), sizes[:top], height=0.65, color=colours)
    style.label_rows(ax, [style.term_text(key) for key in shown])
    ax.set_xlabel(label + (f"; top {top} of {len(keys)} terms" if top < len(keys) else ""))
    return ax


def _heat_map(
    keys: list[tuple[Name, ...]], sizes: Floats, top: int, label: str, ax: Axes | None
) -> Axes:
    names = list(dict.fromkeys(name for key in keys for name in key))[:top]
    table = np.full((len(names), len(names)), np.nan)
    for key, size in zip(keys, sizes, strict=True):
        if set(key) <= set(names):
            one, other = names.index(key[0]), names.index(key[-1])
            table[one, other] = table[other, one] = size
    ax = style.axes_for(ax, (3.2 + 0.4 * len(names), 1.8 + 0.35 * len(names)))
    edges = np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(
        edges, edges, table, cmap="Blues", norm=PowerNorm(0.5, 0), edgecolors="white"
    )
    style.label_matrix(ax, [style.plain(name, 24) for name in names])
    style.colour_bar(ax, mesh).set_label(label, fontsize="small")
    return ax
