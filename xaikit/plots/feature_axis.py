"""A feature along the x axis, with bars that show where the weight lies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from xaikit.aliases import Bools, Floats, Ints, Name
from xaikit.data.frames import as_numbers
from xaikit.data.ranks import largest
from xaikit.data.words import value_text
from xaikit.plots import style
from xaikit.results.records import Context

_MOST_LEVELS = 25
_WEIGHT_HEIGHT = 0.22  # of the axes


@dataclass(frozen=True)
class Layout:
    """Which of a grid's points are drawn, where, and which of them a line joins."""

    points: Ints
    x: Floats
    joined: Bools


def shown_levels(weights: Floats) -> Ints:
    """Return the positions, in order, of the heaviest levels that fit along an axis."""
    return np.sort(largest(weights, _MOST_LEVELS))


def lay_out(ax: Axes, feature: Name, table: pd.DataFrame, context: Context) -> Layout:
    """Label the axis for a table of ``value`` and ``weight``, and draw the bars."""
    is_labelled = feature in context.labelled or table["value"].count() < 2
    return (_lay_out_levels if is_labelled else _lay_out_numbers)(ax, feature, table)


def make_room_for_weights(ax: Axes, context: Context) -> tuple[Patch, str]:
    """Lift what is drawn above the bars, and return their entry for the legend."""
    ax.margins(y=0.08)
    low, high = ax.get_ylim()
    # No tick stands beside the bars, which are not on this scale.
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_ylim(low - (high - low) * _WEIGHT_HEIGHT / (1 - _WEIGHT_HEIGHT), high)
    return Patch(color=style.PALE), context.roles.get("weight", "rows").replace(
        "an array", "weight"
    )


def _draw_weights(ax: Axes, x: Floats, width: Floats | float, weights: Floats) -> None:
    """Draw bars along the foot of the axes, outside the scale of the effects."""
    left, right = x - width / 2, x + width / 2
    ax.fill_between(
        np.c_[left, left, right, right].ravel(),
        np.outer(weights / weights.max() * _WEIGHT_HEIGHT, [0, 1, 1, 0]).ravel(),
        transform=ax.get_xaxis_transform(),
        color=style.PALE,
        linewidth=0,
        zorder=0.6,
    )


def lay_out_labels(ax: Axes, values: Iterable[Any], weights: Floats) -> Floats:
    """Label evenly spaced places, draw their bars, and return where they are."""
    x = np.arange(len(weights), dtype=np.float64)
    _draw_weights(ax, x, 0.8, weights)
    labels = [style.plain(value_text(value), 18) for value in values]
    is_crowded = max(map(len, labels)) * len(labels) > 48
    slant: dict[str, Any] = {
        "rotation": 35 if len(labels) < 13 else 60,
        "ha": "right",
        "rotation_mode": "anchor",
    }
    ax.set_xticks(x, labels, fontsize="small", **(slant if is_crowded else {}))
    ax.set_xlim(-0.6, len(x) - 0.4)
    return x


def _lay_out_levels(ax: Axes, feature: Name, table: pd.DataFrame) -> Layout:
    weights = table["weight"].to_numpy()
    points = shown_levels(weights)
    x = lay_out_labels(ax, table["value"].iloc[points], weights[points])
    largest = f" (the {len(x)} largest of {len(table):,} levels)" if len(x) < len(table) else ""
    ax.set_xlabel(style.plain(feature) + largest)
    return Layout(points, x, np.zeros(len(x), np.bool_))


def _lay_out_numbers(ax: Axes, feature: Name, table: pd.DataFrame) -> Layout:
    values, weights = table["value"], table["weight"].to_numpy()
    present = values.notna().to_numpy()
    is_date = values.dtype.kind == "M"
    x = as_numbers(values)
    if is_date:
        x[present] = dates.date2num(values[present])  # type: ignore[no-untyped-call]
    low, high = x[present].min(), x[present].max()
    centres, width, mass = _histogram(x[present], weights[present])
    ax.set_xlim(low - 0.02 * (high - low) - width / 2, high + 0.02 * (high - low) + width / 2)
    if is_date:
        locator = dates.AutoDateLocator(maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        is_long = max(abs(low), abs(high)) >= 1e5
        ax.locator_params(axis="x", nbins=4 if is_long else 6, integer=not (x[present] % 1).any())
        ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-5, 10))
    widths = np.full(len(mass), width)
    if not present.all():
        x[~present] = high + 0.17 * (high - low) + width
        ticks: Sequence[float] = [
            tick for tick in ax.get_xticks() if ax.get_xlim()[0] <= tick <= high
        ]
        labels = (
            ax.xaxis.get_major_formatter().format_ticks(list(ticks))
            if is_date
            else [value_text(t) for t in ticks]
        )
        ax.set_xticks([*ticks, *x[~present]], [*labels, "missing"])
        ax.set_xlim(right=x[~present][0] + 0.06 * (high - low) + width / 2)
        centres, mass = np.append(centres, x[~present]), np.append(mass, weights[~present])
        widths = np.append(widths, width)
    _draw_weights(ax, centres, 0.9 * widths, mass)
    ax.set_xlabel(style.plain(feature))
    return Layout(np.arange(len(x)), x, present)


def _histogram(x: Floats, weights: Floats) -> tuple[Floats, float, Floats]:
    """Return bars' centres, width and weights: one per value if the values are evenly spaced."""
    gap = np.diff(x).min()
    if np.ptp(x) / gap <= 120:
        return x, min(gap, np.ptp(x) / 8), weights
    edges = np.linspace(x[0], x[-1], 41)
    bounds = np.concatenate([x[:1], (x[:-1] + x[1:]) / 2, x[-1:]])
    mass = np.diff(np.interp(edges, bounds, np.append(0, np.cumsum(weights))))
    return (edges[:-1] + edges[1:]) / 2, edges[1] - edges[0], mass
