"""Charts of how much each feature, or each term of a surrogate, matters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from xaikit.aliases import Floats, Name
from xaikit.comparison.comparison import Comparison
from xaikit.data.ranks import largest
from xaikit.errors import InputError, require_count, require_known
from xaikit.plots import style
from xaikit.plots.attribution import beeswarm
from xaikit.results.explanation import Explanation


def importances(source: Explanation | Comparison, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw one method's importances as bars, or each method's shares of importance as dots.

    Bars have 95% intervals. For permutation importance, they start at the unpermuted loss.

    Parameters
    ----------
    source : Explanation or Comparison
        One method's result, or a comparison of several.
    top : int
        How many of the most important features to show.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    require_count("top", top)
    return _shares(source, top, ax) if isinstance(source, Comparison) else _bars(source, top, ax)


def top_note(shown: int, count: int) -> str:
    """Return the end of an axis label that says so, if only some features are shown."""
    return f"; top {shown} of {count} features" if shown < count else ""


def _bars(explanation: Explanation, top: int, ax: Axes | None) -> Axes:
    part = explanation.require("importances")
    table = part.to_frame().head(top)
    ax = style.axes_for(ax, style.size_for_rows(len(table)), grid="x")
    start = part.baseline or 0.0
    ax.barh(
        np.arange(len(table)),
        table["value"],
        left=start,
        height=0.65,
        color=style.BLUE,
        xerr=None if part.stderr is None else 1.96 * table["stderr"],
        error_kw={"ecolor": style.INK, "linewidth": 1},
    )
    if part.by_fold is not None:
        folds = start + part.by_fold.reindex(table["feature"]).to_numpy()
        rows = np.arange(len(table)).repeat(folds.shape[1]) + 0.2
        look = {"markersize": 4, "markeredgecolor": "white", "markeredgewidth": 0.5}
        (dots,) = ax.plot(folds.ravel(), rows, "o", color=style.RED, **look)  # type: ignore[arg-type]
        ax.legend([dots], ["each fold"], loc="lower right", edgecolor=style.PALE, fontsize="small")
    ax.axvline(start, color=style.INK, linewidth=1)
    ax.use_sticky_edges = part.baseline is None and bool((table["value"] >= 0).all())
    style.label_rows(ax, [style.plain(name) for name in table["feature"]])
    label = part.label
    if part.baseline is not None:
        label = f"{part.unit or 'loss'}, from {start:.4g} with every feature"
    label += top_note(len(table), len(part.values))
    ax.set_xlabel(style.plain(label[:1].upper() + label[1:], 120))
    ax.set_title(style.plain(explanation.name), loc="left")
    return ax


def _shares(study: Comparison, top: int, ax: Axes | None) -> Axes:
    table = study.importances.head(top)
    if table.empty:
        raise InputError("No method in this comparison gives importances.")
    looks = {name: style.method_style(study, str(name)) for name in table}
    ranges = {
        name: part.by_fold.apply(lambda own, part=part: replace(part, values=own).shares)
        for name, part in study.having("importances").items()
        if part.by_fold is not None
    }
    ax = draw_dots(table, looks, ax, ranges)
    label_shares(ax)
    shown = top_note(len(table), len(study.importances))
    shown += "; lines span the folds" * bool(ranges)
    ax.set_xlabel(f"Share of the method's total importance{shown}")
    return ax


def draw_dots(
    table: pd.DataFrame,
    looks: Mapping[Any, dict[str, Any]],
    ax: Axes | None,
    ranges: Mapping[Any, pd.DataFrame] | None = None,
) -> Axes:
    """Draw a row of dots for each feature, one for each column, with a line across any `ranges`."""
    ax = style.axes_for(ax, style.size_for_rows(len(table) + 2), grid="x")
    rows = np.arange(len(table))
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color=style.PALE, alpha=0.35, linewidth=0)
    offsets = (np.arange(table.shape[1]) - (table.shape[1] - 1) / 2) * 0.66 / table.shape[1]
    entries = {}
    for (name, shares), offset in zip(table.items(), offsets, strict=True):
        look = looks[name]
        if ranges and name in ranges:
            ends = ranges[name].reindex(table.index).agg(["min", "max"], axis=1).to_numpy().T
            ax.hlines(rows + offset, *ends, color=look["color"], linewidth=1)
        (entries[str(name)],) = ax.plot(shares, rows + offset, linestyle="", markersize=5, **look)
    style.label_rows(ax, [style.plain(name) for name in table.index])
    style.legend_above(ax, entries.items())
    ax.set_xlim(left=min(table.to_numpy(na_value=0).min(), 0) - 0.01 * ax.get_xlim()[1])
    return ax


def label_shares(ax: Axes) -> None:
    """Label the horizontal axis in percent."""
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


_KINDS = ("bar", "beeswarm", "heatmap")


def terms(
    explanation: Explanation, kind: str = "bar", *, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the importance of an additive surrogate's terms: their weighted mean absolute values.

    Parameters
    ----------
    explanation : Explanation
        A result that has an additive surrogate.
    kind : {"bar", "beeswarm", "heatmap"}
        The kind of chart. The heat map has main effects on its diagonal, and pairs off it.
    top : int
        How many of the most important terms to show; for the heat map, how many features.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    require_count("top", top)
    require_known("kind of chart", kind, _KINDS)
    if kind == "beeswarm":
        return beeswarm(explanation, by="term", top=top, ax=ax)
    keys = [term.features for term in explanation.additive_surrogate().components]
    sizes = explanation.tables["terms"]["importance"].to_numpy()
    order, scale = largest(sizes), explanation.require("context").scale_label
    label = style.plain(f"Mean absolute value, {scale} scale", 70)
    draw = _term_bars if kind == "bar" else _heat_map
    ax = draw([keys[at] for at in order], sizes[order], top, label, ax)
    ax.set_title(style.plain(explanation.name), loc="left", fontsize="medium")
    return ax


def _term_bars(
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
    edges, norm = np.arange(len(names) + 1) - 0.5, PowerNorm(0.5, 0)
    mesh = ax.pcolormesh(edges, edges, table, cmap="Blues", norm=norm, edgecolors="white")
    style.label_matrix(ax, [style.plain(name, 24) for name in names])
    style.colour_bar(ax, mesh).set_label(label, fontsize="small")
    return ax
