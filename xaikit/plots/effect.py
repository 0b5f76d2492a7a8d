"""Charts of effects, with the weight of the data behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from xaikit.aliases import Bools, Floats, Ints, Name
from xaikit.comparison.study import Comparison
from xaikit.data.frames import as_numbers
from xaikit.errors import InputError, choices
from xaikit.plots import style
from xaikit.results.explanation import Explanation

SIZE = (5.2, 3.5)
_MOST_LEVELS = 25
_WEIGHT_HEIGHT = 0.22  # of the axes
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))


def effects(
    source: Explanation | Comparison,
    feature: Name | list[Name] = None,
    *,
    ice: bool = False,
    ax: Any = None,
) -> Any:
    """Draw each method's effect of a feature, over bars that show where the weight lies.

    Parameters
    ----------
    source : Explanation or Comparison
    feature : name or list of names, optional
        By default every feature, each in its own panel.
    ice : bool
        Whether to add one method's individual curves, each centred like the effect.
    ax : matplotlib.axes.Axes, or one for each feature, optional

    Returns
    -------
    matplotlib.axes.Axes
        Or an array of them, unless `feature` is one name.
    """
    tables: Any = source.effects if isinstance(source, Comparison) else source.require("effects")
    if not tables:
        raise InputError("No method in this comparison gives effects.")
    is_single = feature is not None and not isinstance(feature, list)
    names = feature if isinstance(feature, list) else [feature] if is_single else list(tables)
    for name in names:
        if name not in tables:
            raise InputError(f"There is no effect of {name!r}; {choices(name, tables)}")
    if ice and (isinstance(source, Comparison) or not all(name in tables.ice for name in names)):
        raise InputError(
            "Individual curves need the explanation of a method that has them, such as pdp."
        )
    panels = _new_panels(len(names)) if ax is None else np.ravel(ax)
    if len(panels) < len(names):
        raise InputError(
            f"{len(names)} features need {len(names)} axes; name one feature, or pass more."
        )
    for name, panel in zip(names, panels, strict=False):
        _draw(source, name, tables[name], tables.ice[name] if ice else None, panel)
    return panels[0] if is_single else panels


def _new_panels(count: int) -> Any:
    from matplotlib import pyplot

    columns = min(count, 3)
    rows = -(-count // columns)
    figure = pyplot.figure(figsize=(SIZE[0] * columns, SIZE[1] * rows), layout="constrained")
    return np.array([figure.add_subplot(rows, columns, number + 1) for number in range(count)])


@dataclass(frozen=True)
class _Layout:
    """Which of a grid's points are drawn, where, and which of them a line joins."""

    points: Ints
    x: Floats
    joined: Bools


def _draw(
    source: Explanation | Comparison,
    feature: Name,
    table: pd.DataFrame,
    ice: pd.DataFrame | None,
    ax: Axes,
) -> None:
    context = source.context
    assert context is not None
    ax = style.axes_for(ax, SIZE, grid="y")
    is_labelled = feature in context.labelled or table["value"].count() < 2
    layout = (_lay_out_levels if is_labelled else _lay_out_numbers)(ax, feature, table)
    if isinstance(source, Comparison):
        curves = {str(name): column for name, column in table.iloc[:, 2:].items()}
    else:
        curves = {source.name: table["effect"]}
    if ice is not None:
        centred = ice.to_numpy() - np.average(ice, axis=1, weights=table["weight"])[:, None]
        _draw_individuals(ax, layout, centred[:, layout.points])

    handles: list[Any] = []
    step = min(0.18, 0.6 / len(curves)) * (1 if is_labelled else np.ptp(layout.x) / 12)
    for number, (name, curve) in enumerate(curves.items()):
        look, y = style.method_style(source, name), curve.to_numpy()[layout.points]
        apart = layout.x[~layout.joined] + step * (number - (len(curves) - 1) / 2)
        (dots,) = ax.plot(apart, y[~layout.joined], linestyle="", markersize=5, **look)
        dashes = _DASHES[number % len(_DASHES)]
        (line,) = ax.plot(
            layout.x[layout.joined],
            y[layout.joined],
            color=look["color"],
            linestyle=dashes,
            linewidth=1.6,
        )
        handles.append(dots if is_labelled else line)
    if "stderr" in table and not isinstance(source, Comparison) and table["stderr"].any():
        y, error = table[["effect", "stderr"]].to_numpy()[layout.points].T
        ax.errorbar(layout.x, y, 1.96 * error, linestyle="", color=style.BLUE, alpha=0.35)

    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
    ax.margins(y=0.08)
    low, high = ax.get_ylim()
    # No tick stands beside the bars, which are not on this scale.
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_ylim(low - (high - low) * _WEIGHT_HEIGHT / (1 - _WEIGHT_HEIGHT), high)
    ax.set_ylabel(style.plain(f"Effect, {context.scale_label} scale", 60))
    weight = context.roles.get("weight", "rows").replace("an array", "weight")
    style.legend_above(ax, [*handles, Patch(color=style.PALE)], [*curves, weight])


def _draw_individuals(ax: Axes, layout: _Layout, curves: Floats) -> None:
    look: dict[str, Any] = {"color": style.GREY, "alpha": 0.35}
    x, joined = layout.x, layout.joined
    ax.add_collection(
        LineCollection([np.c_[x[joined], y[joined]] for y in curves], linewidth=0.6, **look)
    )
    ax.plot(np.tile(x[~joined], len(curves)), curves[:, ~joined].ravel(), "_", **look)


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


def _lay_out_levels(ax: Axes, feature: Name, table: pd.DataFrame) -> _Layout:
    weights = table["weight"].to_numpy()
    points = np.sort(np.argsort(-weights, kind="stable")[:_MOST_LEVELS])
    x = np.arange(len(points), dtype=np.float64)
    _draw_weights(ax, x, 0.8, weights[points])
    labels = [style.plain(style.value_text(value), 18) for value in table["value"].iloc[points]]
    is_crowded = max(map(len, labels)) * len(labels) > 48
    slant: dict[str, Any] = {
        "rotation": 35 if len(labels) < 13 else 60,
        "ha": "right",
        "rotation_mode": "anchor",
    }
    ax.set_xticks(x, labels, fontsize="small", **(slant if is_crowded else {}))
    ax.set_xlim(-0.6, len(x) - 0.4)
    largest = f" (the {len(x)} largest of {len(table):,} levels)" if len(x) < len(table) else ""
    ax.set_xlabel(style.plain(feature) + largest)
    return _Layout(points, x, np.zeros(len(x), np.bool_))


def _lay_out_numbers(ax: Axes, feature: Name, table: pd.DataFrame) -> _Layout:
    values, weights = table["value"], table["weight"].to_numpy()
    present = values.notna().to_numpy()
    is_date = values.dtype.kind == "M"
    x = np.array(dates.date2num(values) if is_date else as_numbers(values))  # type: ignore[no-untyped-call]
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
            else [style.value_text(t) for t in ticks]
        )
        ax.set_xticks([*ticks, *x[~present]], [*labels, "missing"])
        ax.set_xlim(right=x[~present][0] + 0.06 * (high - low) + width / 2)
        centres, mass = np.append(centres, x[~present]), np.append(mass, weights[~present])
        widths = np.append(widths, width)
    _draw_weights(ax, centres, 0.9 * widths, mass)
    ax.set_xlabel(style.plain(feature))
    return _Layout(np.arange(len(x)), x, present)


def _histogram(x: Floats, weights: Floats) -> tuple[Floats, float, Floats]:
    """Return bars' centres, width and weights: one per value if the values are evenly spaced."""
    gap = np.diff(x).min()
    if np.ptp(x) / gap <= 120:
        return x, min(gap, np.ptp(x) / 8), weights
    edges = np.linspace(x[0], x[-1], 41)
    bounds = np.concatenate([x[:1], (x[:-1] + x[1:]) / 2, x[-1:]])
    mass = np.diff(np.interp(edges, bounds, np.append(0, np.cumsum(weights))))
    return (edges[:-1] + edges[1:]) / 2, edges[1] - edges[0], mass
