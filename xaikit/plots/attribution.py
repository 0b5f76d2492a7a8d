"""Charts of attributions: one row's waterfall, and all rows' beeswarm."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from xaikit.aliases import Floats
from xaikit.data.frames import as_numbers
from xaikit.errors import InputError, require_count
from xaikit.plots import style
from xaikit.results.explanation import Explanation

_LOW_TO_HIGH = LinearSegmentedColormap.from_list(
    "low to high", [style.BLUE, "#9B7BB8", "#E8601C"]
).with_extremes(bad=style.GREY)


def waterfall(
    explanation: Explanation, row: int = 0, *, top: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw one row's path from the base to the model's prediction, a feature at a time.

    Whatever the attributions leave over, as a surrogate's and PDP's do, is a last grey bar.

    Parameters
    ----------
    explanation : Explanation
    row : int
        The row's position among the explained rows.
    top : int
        How many features get a bar of their own.
    ax : matplotlib.axes.Axes, optional
    """
    require_count("top", top)
    part, context = explanation.require("attributions"), explanation.require("context")
    count = len(part.values)
    if not isinstance(row, int | np.integer) or not -count <= row < count:
        raise InputError(
            f"row is a position among the {count:,} explained rows, so cannot be {row!r}."
        )
    values = part.values.iloc[row].to_numpy()
    order = np.argsort(-np.abs(values), kind="stable")
    own, others = (order, order[:0]) if len(order) <= top + 1 else np.split(order, [top])
    labels = [
        f"{style.plain(name, 26)} = {style.plain(style.value_text(column.iloc[row]), 22)}"
        for name, column in context.rows.iloc[:, own].items()
    ]
    steps = list(values[own])
    if len(others):
        labels.append(f"{len(others)} other features")
        steps.append(values[others].sum())
    colours = [style.RED if step > 0 else style.BLUE for step in steps]
    end = part.base + values.sum()
    if context.prediction is not None:
        remainder, end = context.prediction.iloc[row] - end, context.prediction.iloc[row]
        if abs(remainder) > 1e-9 * max(abs(end), np.abs(values).sum()):
            labels.append("remainder" if explanation.surrogate is None else "surrogate's error")
            steps.append(remainder)
            colours.append(style.GREY)

    ax = style.axes_for(ax, style.size_for_rows(len(steps)), grid="x")
    stops = part.base + np.cumsum(steps)
    rows, starts = np.arange(len(steps)), stops - steps
    ax.barh(rows, steps, left=starts, height=0.62, color=colours)
    ax.vlines(stops[:-1], rows[:-1] + 0.31, rows[1:] - 0.31, color=style.GREY, linewidth=0.7)
    ax.axvline(part.base, color=style.GREY, linewidth=1, linestyle=":", zorder=0.8)
    ax.vlines(end, rows[-1] - 0.31, rows[-1] + 0.5, color=style.INK, linewidth=1.2)
    digits = "z" + style.decimals_for(steps)
    for position, step, right in zip(rows, steps, np.maximum(starts, stops), strict=True):
        ax.annotate(
            style.number_text(step, "+" + digits),
            (right, position),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.6},
        )
    low, span = min(part.base, stops.min()), np.ptp([part.base, *stops]) or 1.0
    ax.set_xlim(low - 0.04 * span, low + 1.2 * span)
    ax.locator_params(axis="x", nbins=6)
    style.label_rows(ax, labels)
    first, last = (style.number_text(value, digits) for value in (part.base, end))
    title = f"{explanation.name}: from {first} to {last}"
    if context.response is not None and context.response.iloc[row] != end:
        title += f", a prediction of {style.value_text(context.response.iloc[row])}"
    ax.set_title(style.plain(title, 120), loc="right", fontsize="medium")
    ax.set_xlabel(style.plain(f"Prediction, {context.scale_label} scale (dotted: the base)", 80))
    return ax


def beeswarm(explanation: Explanation, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw every explained row's attributions as dots, coloured by the rank of the feature's value.

    Parameters
    ----------
    explanation : Explanation
    top : int
        How many of the most important features to show.
    ax : matplotlib.axes.Axes, optional
    """
    require_count("top", top)
    part, context = explanation.require("attributions"), explanation.require("context")
    values = part.values.to_numpy()
    sizes = np.average(np.abs(values), axis=0, weights=part.weights)
    order = np.argsort(-sizes, kind="stable")[:top]
    names = part.values.columns[order]
    ax = style.axes_for(ax, style.size_for_rows(len(order) + 1), grid="x")
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=1)
    span = np.ptp(values[:, order]) or 1.0
    heights = [position + _pile(values[:, j], span) for position, j in enumerate(order)]
    ranks = [_rank(context.rows[name], name in context.labelled) for name in names]
    dots = ax.scatter(
        values[:, order].T.ravel(),
        np.concatenate(heights),
        c=np.concatenate(ranks),
        s=9 if len(values) > 200 else 18,
        cmap=_LOW_TO_HIGH,
        vmin=0,
        vmax=1,
        linewidths=0,
        plotnonfinite=True,
        rasterized=True,
        zorder=2,
    )
    style.label_rows(ax, [style.plain(name) for name in names])
    shown = f"; top {len(order)} of {len(sizes)} features" if len(order) < len(sizes) else ""
    ax.set_xlabel(style.plain(f"Attribution, {context.scale_label} scale{shown}", 90))
    ax.set_title(style.plain(explanation.name), loc="left", fontsize="medium")
    bar = ax.figure.colorbar(dots, cax=ax.inset_axes((1.02, 0.1, 0.015, 0.8)))
    bar.set_ticks([0, 1], labels=["low", "high"], fontsize="small")
    bar.set_label("Value (grey: label or missing)", fontsize="small", labelpad=-8)
    bar.outline.set_visible(False)
    return ax


def _rank(column: pd.Series, is_labelled: bool) -> Floats:
    if is_labelled and not getattr(column.dtype, "ordered", column.dtype.kind == "b"):
        return np.full(len(column), np.nan)
    ranks = as_numbers(column.rank())
    low, high = (ranks[~np.isnan(ranks)].min(initial=np.inf), np.nanmax(ranks, initial=0))
    return (ranks - low) / (high - low) if high > low else np.where(column.isna(), np.nan, 0.5)


def _pile(values: Floats, span: float) -> Floats:
    """Stack the dots that fall together alternately above and below their line."""
    slot = np.rint(values / span * 150)
    place = pd.Series(slot).groupby(slot).cumcount().to_numpy()
    levels = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return levels.astype(np.float64) * min(0.4 / max(int(levels.max()), 1), 0.08)
