"""What the charts share: colours, axes and the handling of users' text."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap

from xaikit.aliases import Floats, Name
from xaikit.comparison.study import Comparison
from xaikit.data.frames import as_numbers, has_order
from xaikit.data.words import value_text
from xaikit.results.explanation import Explanation

# Okabe and Ito's palette, which people with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#222222", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31")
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
    """Name a feature or a pair."""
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
    """Return the size of a chart with so many labelled rows."""
    return width, 1.2 + 0.33 * rows


def label_rows(ax: Axes, labels: list[str]) -> None:
    """Label rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def label_matrix(ax: Axes, labels: list[str]) -> None:
    """Label the rows and the columns of a square table alike."""
    label_rows(ax, labels)
    ax.set_xticks(range(len(labels)), labels, rotation=30, ha="right", rotation_mode="anchor")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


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
    """Put a key to some colours beside the axes, in a box measured in fractions of them."""
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes(box))
    bar.outline.set_visible(False)
    return bar


def legend_above(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    """Put a legend in a row above the axes. Labels are passed apart, so that any text shows."""
    ax.legend(
        handles,
        [plain(label) for label in labels],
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
    """Name a pair, or a feature with its value in one row."""
    if len(features) > 1:
        return term_text(features)
    value = value_text(rows[features[0]].iloc[row])
    return f"{plain(features[0], 26)} = {plain(value, 22)}"
