"""What the charts share: colours, axes, and the handling of users' text."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator

from xaikit.aliases import Bools, Floats, Ints, Name
from xaikit.comparison.comparison import Comparison
from xaikit.data.frames import as_numbers, has_order
from xaikit.data.ranks import largest
from xaikit.data.text import value_text
from xaikit.engine.links import LOGIT, Link
from xaikit.results.explanation import Context, Explanation

# Okabe and Ito's palette, which people with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#222222", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31")
_MOST_COLOURS = 7
_MARKERS = "osD^vPX<>"
BLUE, RED, GREY, PALE, INK = "#0072B2", "#D55E00", "#8A8F98", "#DFE2E7", "#222222"
LOW_TO_HIGH = LinearSegmentedColormap.from_list(
    "low to high", [BLUE, "#9B7BB8", "#E8601C"]
).with_extremes(bad=GREY)


def colour_of(number: int) -> str:
    """Return one of the colours that tell categories apart."""
    return _COLOURS[number % len(_COLOURS)]


def ranks(column: pd.Series, is_labelled: bool) -> Floats:
    """Return values' ranks from 0 to 1, to colour them by; NaN if missing or without an order."""
    if is_labelled and not has_order(column.dtype):
        return np.full(len(column), np.nan)
    places = as_numbers(column.rank())
    low, high = (places[~np.isnan(places)].min(initial=np.inf), np.nanmax(places, initial=0))
    return (places - low) / (high - low) if high > low else np.where(column.isna(), np.nan, 0.5)


def term_text(features: tuple[Name, ...]) -> str:
    """Return the label of a term, given its one or two features."""
    return " × ".join(plain(name, 40 // len(features) + 2) for name in features)


def method_style(source: Explanation | Comparison, name: str) -> dict[str, Any]:
    """Return a method's colour and marker, the same in every chart of a comparison."""
    return numbered_style(list(source).index(name) if isinstance(source, Comparison) else 0)


def numbered_style(number: int) -> dict[str, Any]:
    """Return the colour and marker of one of several series."""
    return {"color": colour_of(number), "marker": _MARKERS[number % len(_MARKERS)]}


def axes_for(ax: Axes | None, size: tuple[float, float], grid: str | None = None) -> Axes:
    """Return the given axes, or new ones of this size in inches, with a light frame and grid."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    if grid is not None:
        ax.grid(axis=grid, color=PALE, linewidth=0.6)  # type: ignore[arg-type]
        ax.set_axisbelow(True)
    return ax


def size_for_rows(rows: int, width: float = 7.0) -> tuple[float, float]:
    """Return the size in inches of a chart with this number of labelled rows."""
    return width, 1.2 + 0.33 * rows


def label_rows(ax: Axes, labels: list[str]) -> None:
    """Label rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def label_ends(ax: Axes, texts: list[str], ends: Floats) -> None:
    """Write a text to the right of the end of each bar, in rows 0, 1, ..."""
    for position, (text, right) in enumerate(zip(texts, ends, strict=True)):
        ax.annotate(
            text,
            (right, position),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.6},
        )


def label_matrix(ax: Axes, labels: list[str]) -> None:
    """Give the rows and the columns of a square heat map the same labels."""
    label_rows(ax, labels)
    ax.set_xticks(range(len(labels)), labels, rotation=30, ha="right", rotation_mode="anchor")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def label_responses(axis: Axis, link: Link) -> None:
    """Put the ticks of an axis on the log or logit scale at round responses, and show those."""
    low, high = link.inverse(np.clip(axis.get_view_interval(), -300, 300))
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    if high > 2.5 * low:
        coarse = (1, 2, 5) if high < 500 * low else (1,)
        multiples = (1, 1.5, 2, 3, 5, 7) if high < 15 * low else coarse
        ticks = np.asarray(LogLocator(subs=multiples, numticks=9).tick_values(low, high))
    if link == LOGIT and np.ptp(axis.get_view_interval()) > 2 and high > 0.5:
        lower = (
            [0.01, 0.05, 0.1, 0.25] if np.ptp(axis.get_view_interval()) < 9 else [1e-6, 1e-3, 0.05]
        )
        ticks = np.r_[lower, 0.5, 1 - np.array(lower[::-1])]
    axis.set_major_locator(
        FixedLocator(list(link.forward(ticks[(low <= ticks) & (ticks <= high)])))
    )
    axis.set_major_formatter(lambda score, _: f"{link.inverse(np.array(score)):,.10g}")


def plain(text: object, most: int = 40) -> str:
    """Shorten text from the user, and keep matplotlib from reading it as mathematics."""
    # A control character would make a whole SVG picture unreadable.
    words = "".join(c if c.isprintable() else "\ufffd" for c in " ".join(str(text).split()))
    if len(words) > most:
        words = words[: most * 2 // 3] + "…" + words[-(most // 3 - 1) :]
    return words.replace("$", r"\$")


def colour_bar(
    ax: Axes, colours: ScalarMappable, box: tuple[float, float, float, float] = (1.03, 0, 0.035, 1)
) -> Colorbar:
    """Add a colour bar. `box` is its left, bottom, width and height, as fractions of the axes."""
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes(box))
    bar.outline.set_visible(False)
    return bar


def colours_by(
    ax: Axes, column: pd.Series, is_labelled: bool
) -> tuple[list[Any], dict[str, Line2D]]:
    """Return each row's colour, and legend entries for levels; numbers get a colour bar."""
    if is_labelled:
        common = column.dropna().astype(object).value_counts().index[:_MOST_COLOURS]
        known = {label: colour_of(number) for number, label in enumerate(common)}
        entries = {value_text(label): Line2D([], [], color=c) for label, c in known.items()}
        return [known.get(label, GREY) for label in column], entries
    scale = ScalarMappable(Normalize(), LOW_TO_HIGH)
    bar = colour_bar(ax, scale, (1.02, 0.1, 0.025, 0.8))
    ends = (plain(value_text(value)) for value in (column.min(), column.max()))
    bar.set_ticks([0, 1], labels=list(ends), fontsize="small")
    bar.set_label(plain(column.name), fontsize="small", labelpad=-4)
    return list(LOW_TO_HIGH(ranks(column, False))), {}


def legend_above(ax: Axes, entries: Collection[tuple[str, Any]], title: Name = None) -> None:
    """Put a legend of (label, artist) entries in a row above the axes."""
    # Labels are passed explicitly, or matplotlib would hide those that start with an underscore.
    labels = [label for label, _ in entries]
    ax.legend(
        [artist for _, artist in entries],
        [plain(label) for label in labels],
        title=None if title is None else plain(title),
        title_fontsize="small",
        loc="lower left",
        bbox_to_anchor=(0, 1.02),
        ncols=min(len(labels), 4 if len(labels) <= 4 and len("".join(labels)) < 42 else 3),
        edgecolor=PALE,
        fancybox=False,
        borderaxespad=0.0,
        columnspacing=1.2,
        handletextpad=0.5,
        fontsize="small",
    )


def row_label(features: tuple[Name, ...], rows: pd.DataFrame, row: int) -> str:
    """Return a chart label: a pair's names, or a feature's name with its value in one row."""
    if len(features) > 1:
        return term_text(features)
    value = value_text(rows[features[0]].iloc[row])
    return f"{plain(features[0], 26)} = {plain(value, 22)}"


_MOST_LEVELS = 25
_WEIGHT_HEIGHT = 0.22  # the tallest weight bar, as a share of the height of the axes


@dataclass(frozen=True)
class Layout:
    """Which of a grid's points are drawn, where, and which of them a line joins."""

    points: Ints
    x: Floats
    joined: Bools


def shown_levels(weights: Floats) -> Ints:
    """Return the positions, in order, of the levels with most weight that fit along an axis."""
    return np.sort(largest(weights, _MOST_LEVELS))


def lay_out(ax: Axes, feature: Name, table: pd.DataFrame, context: Context) -> Layout:
    """Set up the horizontal axis for a table of ``value`` and ``weight``; draw the weight bars."""
    is_labelled = feature in context.labelled or table["value"].count() < 2
    return (_lay_out_levels if is_labelled else _lay_out_numbers)(ax, feature, table)


def make_room_for_weights(ax: Axes, context: Context) -> tuple[str, Patch]:
    """Extend the vertical axis to fit the weight bars below, and return their legend entry."""
    ax.margins(y=0.08)
    low, high = ax.get_ylim()
    # Fix the ticks first, so that none appears beside the bars, which are not on this scale.
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_ylim(low - (high - low) * _WEIGHT_HEIGHT / (1 - _WEIGHT_HEIGHT), high)
    return context.roles.get("weight", "rows").replace("an array", "weight"), Patch(color=PALE)


def _draw_weights(ax: Axes, x: Floats, width: Floats | float, weights: Floats) -> None:
    """Draw bars along the foot of the axes, outside the scale of the effects."""
    left, right = x - width / 2, x + width / 2
    ax.fill_between(
        np.c_[left, left, right, right].ravel(),
        np.outer(weights / weights.max() * _WEIGHT_HEIGHT, [0, 1, 1, 0]).ravel(),
        transform=ax.get_xaxis_transform(),
        color=PALE,
        linewidth=0,
        zorder=0.6,
    )


def lay_out_labels(ax: Axes, values: Iterable[Any], weights: Floats) -> Floats:
    """Label evenly spaced positions with `values`, draw weight bars, and return the positions."""
    x = np.arange(len(weights), dtype=np.float64)
    _draw_weights(ax, x, 0.8, weights)
    labels = [plain(value_text(value), 18) for value in values]
    ax.set_xticks(x, labels, fontsize="small")
    if max(map(len, labels)) * len(labels) > 48:  # slant them, or they would overlap
        angle = 35 if len(labels) < 13 else 60
        ax.set_xticklabels(labels, rotation=angle, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, len(x) - 0.4)
    return x


def _lay_out_levels(ax: Axes, feature: Name, table: pd.DataFrame) -> Layout:
    weights = table["weight"].to_numpy()
    points = shown_levels(weights)
    x = lay_out_labels(ax, table["value"].iloc[points], weights[points])
    largest = f" (the {len(x)} largest of {len(table):,} levels)" if len(x) < len(table) else ""
    ax.set_xlabel(plain(feature) + largest)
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
        ticks = [tick for tick in ax.get_xticks() if ax.get_xlim()[0] <= tick <= high]
        formatter = ax.xaxis.get_major_formatter()
        labels = formatter.format_ticks(ticks) if is_date else list(map(value_text, ticks))
        ax.set_xticks([*ticks, *x[~present]], [*labels, "missing"])
        ax.set_xlim(right=x[~present][0] + 0.06 * (high - low) + width / 2)
        centres, mass = np.append(centres, x[~present]), np.append(mass, weights[~present])
        widths = np.append(widths, width)
    _draw_weights(ax, centres, 0.9 * widths, mass)
    ax.set_xlabel(plain(feature))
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
