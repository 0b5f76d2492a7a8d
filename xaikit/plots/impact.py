"""Charts of how proposed prices differ from those in force."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from xaikit.aliases import Name
from xaikit.data.text import number_text
from xaikit.errors import require_known
from xaikit.plots import style
from xaikit.results.impact import Impact

SIZE = (5.2, 3.6)
_FAINT = 0.35
_SAME_LEVEL = 5e-4  # below this overall change, the lines at equal revenue would hide the others


def change_bars(ax: Axes, shares: list[pd.Series], formula: str, of: str) -> Axes:
    """Draw shares by range of change. Any second series is drawn beside the first, and fainter."""
    x, middle, width = np.arange(len(shares[0])), len(shares[0]) // 2, 0.92 / len(shares)
    colours = [style.BLUE] * middle + [style.GREY] + [style.RED] * middle
    sign, size = ("%", "small") if len(shares) == 1 else ("", "x-small")
    for number, own in enumerate(shares):
        at = x + (number + 0.5) * width - 0.46
        bars = ax.bar(at, own, width, color=colours, alpha=_FAINT if number else 1)
        labels = [
            "" if s == 0 else f"<1{sign}" if s < 0.005 else f"{100 * s:.0f}{sign}" for s in own
        ]
        ax.bar_label(bars, labels, fontsize=size, padding=2)
    edges = [number_text(100 * high, "+.0f") for _, high in shares[0].index[:-1]]
    ax.set_xticks(x[:-1] + 0.5, edges, fontsize="small")
    ax.margins(y=0.08)
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(xlabel=f"Change in %: {formula}", ylabel=f"Share of the {of}")
    return ax


def _levels(impact: Impact) -> dict[str, Impact]:
    """Return the impact as it is and, if that differs visibly, at equal revenue."""
    if impact.rebalanced is None or abs(impact.change) < _SAME_LEVEL:
        return {"as it is": impact}
    return {"as it is": impact, impact.words.rebalanced: impact.rebalanced}


def bands(impact: Impact, by: str = "policies", *, ax: Axes | None = None) -> Axes:
    """Draw how much of the portfolio is in each range of change, as it is and at equal revenue.

    Parameters
    ----------
    by : {"policies", "premium", "exposure"}
        What the bars are shares of.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    words, levels = impact.words, _levels(impact)
    total = words.total if impact.unit is None else "exposure"
    names = {"policies": words.rows, "premium": total, "exposure": "exposure"}
    require_known("measure", by, names)
    ax = style.axes_for(ax, SIZE, grid="y")
    if len(levels) > 1:
        keys = (Patch(color=style.GREY, alpha=alpha, linewidth=0) for alpha in (1, _FAINT))
        style.legend_above(ax, list(zip(levels, keys, strict=True)))
    return change_bars(ax, [own.bands[by] for own in levels.values()], impact.formula, names[by])


def feature(impact: Impact, name: Name = None, *, ax: Axes | None = None) -> Axes:
    """Draw the real mean change in each band of a feature, as it is and at equal revenue.

    Parameters
    ----------
    name : name, optional
        The feature; by default the one whose bands differ most.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    name = impact.differences.index[0] if name is None else name
    require_known("feature", name, impact.by_feature)
    ax, table = style.axes_for(ax, SIZE, grid="y"), impact.by_feature[name]
    x = style.lay_out_labels(ax, list(table.index), table["exposure"].to_numpy())
    ax.axhline(0, color=style.INK, linewidth=0.8)
    entries: dict[str, Any] = {}
    looks: list[dict[str, Any]] = [{"color": style.BLUE}]
    looks.append({"color": style.INK, "markerfacecolor": "none"})
    for (title, own), look in zip(_levels(impact).items(), looks, strict=False):
        (entries[title],) = ax.plot(x, own.by_feature[name]["change"], "o", markersize=5, **look)
    ax.vlines(x, 0, table["change"], color=style.BLUE, linewidth=1.2)
    ax.yaxis.set_major_formatter(lambda share, _: _signed(share))
    ax.set(xlabel=style.plain(name), ylabel=f"Mean change:\n{impact.formula}")
    style.legend_above(ax, [*entries.items(), ("exposure", style.make_room_for_bars(ax))])
    return ax


def caps(impact: Impact, *, ax: Axes | None = None) -> Axes:
    """Draw the share of the premium in force that is given up, against the cap on rises.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    ax, entries = style.axes_for(ax, SIZE, grid="y"), {}
    looks: list[dict[str, Any]] = [{"color": style.BLUE}]
    looks.append({"color": style.INK, "markerfacecolor": "white", "linestyle": "--"})
    for (title, own), look in zip(_levels(impact).items(), looks, strict=False):
        (entries[title],) = ax.plot(own.caps["cost_share"], marker="o", clip_on=False, **look)
    ax.set_xticks(impact.caps.index, [f"{cap:.0%}" for cap in impact.caps.index], fontsize="small")
    ax.set_ylim(0, max(ax.get_ylim()[1], 1e-4))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(
        xlabel=f"Cap on {impact.formula}", ylabel=f"Cost, as a share of the {impact.words.total}"
    )
    if len(entries) > 1:
        style.legend_above(ax, entries.items())
    return ax


def _signed(share: float) -> str:
    return number_text(100 * share, "+g") + "%" if abs(share) > 1e-12 else "0%"
