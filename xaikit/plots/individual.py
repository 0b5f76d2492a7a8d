"""What would happen to single rows if one feature took other values."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from xaikit.aliases import Floats, Name
from xaikit.data.frames import as_numbers
from xaikit.data.words import value_text
from xaikit.errors import InputError, require_count
from xaikit.plots import effect, style
from xaikit.plots.feature_axis import Layout, lay_out, make_room_for_weights
from xaikit.plots.sources import curves_of, grid_of
from xaikit.results.explanation import Explanation
from xaikit.results.records import Context

_MOST_COLOURS = 7


def ice(
    explanation: Explanation,
    feature: Name,
    *,
    centred: bool = False,
    scale: str = "link",
    colour: Name = None,
    rows: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Draw individual conditional expectations: a curve for each of some explained rows.

    Parameters
    ----------
    explanation : Explanation
        Of ``pdp``, or of an additive surrogate.
    feature : name
    centred : bool
        Whether each curve starts from zero. They then differ only through interactions.
    scale : {"link", "response"}
    colour : name, optional
        Another feature, by which to colour the curves.
    rows : int
        The most curves.
    ax : matplotlib.axes.Axes, optional
    """
    require_count("rows", rows)
    context, curves = explanation.require("context"), curves_of(explanation, feature, None, rows)
    values, label = _on_scale(curves.values, scale, context)
    ax = style.axes_for(ax, effect.SIZE, grid="y")
    layout = lay_out(ax, feature, curves.grid, context)
    values = values[:, layout.points]
    colours = [style.GREY] * len(values)
    entries: dict[str, Line2D] = {}
    if colour is not None:
        grid_of(colour, context)
        colours, entries = _colours(ax, curves.rows[colour], colour in context.labelled)
    _draw(ax, layout, values - centred * values[:, :1], colours, alpha=0.5, linewidth=0.7)
    bars, weight = make_room_for_weights(ax, context)
    ax.set_ylabel(f"Change in {label[0].lower()}{label[1:]}" if centred else label)
    style.legend_above(ax, [*entries.values(), bars], [*entries, weight])
    return ax


def profile(
    explanation: Explanation,
    feature: Name,
    row: int = 0,
    *,
    scale: str = "link",
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's what-if curve, with its own value marked.

    Parameters
    ----------
    explanation : Explanation
        Of ``pdp``, or of an additive surrogate.
    feature : name
    row : int
        The row's position among the explained rows.
    scale : {"link", "response"}
    ax : matplotlib.axes.Axes, optional
    """
    context, curves = explanation.require("context"), curves_of(explanation, feature, row, 1)
    ax = style.axes_for(ax, effect.SIZE, grid="y")
    layout = lay_out(ax, feature, curves.grid, context)
    values, label = _on_scale(curves.values[:, layout.points], scale, context)
    _draw(ax, layout, values, [style.BLUE], linewidth=1.8)
    own, points = curves.rows[feature], curves.grid["value"].iloc[layout.points]
    x = np.append(layout.x, np.nan)[pd.Index(points).get_indexer(pd.Index(own))]
    if layout.joined.any() and own.notna().all():
        x = np.interp(as_numbers(own), as_numbers(points)[layout.joined], layout.x[layout.joined])
    surrogate = explanation.surrogate
    eta = (
        context.prediction.to_numpy()[[row]]
        if surrogate is None
        else surrogate.predict(curves.rows)
    )
    (dot,) = ax.plot(x, _on_scale(eta, scale, context)[0], "o", color=style.RED, zorder=3)
    bars, weight = make_room_for_weights(ax, context)
    ax.set_ylabel(label)
    style.legend_above(ax, [dot, bars], [f"this row: {value_text(own.iloc[0])}", weight])
    return ax


def _on_scale(eta: Floats, scale: str, context: Context) -> tuple[Floats, str]:
    if scale not in ("link", "response"):
        raise InputError(f"scale must be 'link' or 'response', not {scale!r}.")
    if scale == "response" or context.link == "identity":
        return context.to_response(eta), "Prediction"
    return eta, style.plain(f"Prediction, {context.scale_label} scale", 60)


def _draw(ax: Axes, layout: Layout, curves: Floats, colours: list[Any], **look: Any) -> None:
    x, joined = layout.x, layout.joined
    if joined.any():
        ax.add_collection(
            LineCollection([np.c_[x[joined], y[joined]] for y in curves], colors=colours, **look)
        )
    if not joined.all():
        repeated = [colour for colour in colours for _ in range((~joined).sum())]
        ax.scatter(
            np.tile(x[~joined], len(curves)), curves[:, ~joined], 160, repeated, marker="_", **look
        )
    ax.autoscale_view(scalex=False)


def _colours(ax: Axes, column: pd.Series, is_labelled: bool) -> tuple[list[Any], dict[str, Line2D]]:
    """Return each row's colour, with entries for the legend or else a bar beside the axes."""
    if is_labelled:
        common = column.dropna().astype(object).value_counts().index[:_MOST_COLOURS]
        known = {label: style.colour_of(number) for number, label in enumerate(common)}
        entries = {value_text(label): Line2D([], [], color=c) for label, c in known.items()}
        return [known.get(label, style.GREY) for label in column], entries
    bar = style.colour_bar(
        ax, ScalarMappable(Normalize(), style.LOW_TO_HIGH), (1.02, 0.1, 0.025, 0.8)
    )
    ends = (style.plain(value_text(value)) for value in (column.min(), column.max()))
    bar.set_ticks([0, 1], labels=list(ends), fontsize="small")
    bar.set_label(style.plain(column.name), fontsize="small", labelpad=-4)
    return list(style.LOW_TO_HIGH(style.ranks(column, False))), {}
