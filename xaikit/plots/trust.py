"""Charts of how far methods agree and can be trusted, and of why two of them differ."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from xaikit.aliases import Floats
from xaikit.comparison.comparison import Comparison
from xaikit.comparison.diagnosis import CAUSES, Disagreement
from xaikit.data.ranks import largest
from xaikit.data.text import number_text
from xaikit.errors import InputError, choices, require_count
from xaikit.plots import style
from xaikit.plots.sources import require_row
from xaikit.results.evidence import REFERENCE


def size_for(methods: int) -> tuple[float, float]:
    """Return the size in inches of an agreement matrix for this number of methods."""
    return 2.0 + 0.62 * methods, 1.6 + 0.42 * methods


def agreement(study: Comparison, of: str = "attributions", *, ax: Axes | None = None) -> Axes:
    """Draw a matrix of how closely each pair of methods agrees. Darker cells agree less.

    For distances, the diagonal is each method's noise floor: the distance between its results with
    two random seeds.

    Parameters
    ----------
    study : Comparison
        The methods to compare.
    of : {"attributions", "importances"}
        Whether to show the distance between attributions, or the rank agreement of importances.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    if of == "attributions":
        table, title = study.agreement, "Distance between attributions"
        darkness = table.to_numpy()
    elif of == "importances":
        table, title = study.rank_agreement, "Rank agreement of importances"
        darkness = 1 - table.to_numpy()
        table = table.mask(np.eye(len(table), dtype=np.bool_))
    else:
        cure = choices(of, ["attributions", "importances"])
        raise InputError(f"The agreement chart cannot show of={of!r}; {cure}")
    if table.empty:
        raise InputError(
            f"No method in this comparison gives {of}; run xk.compare with methods that do."
        )
    return draw_matrix(table, darkness, title, ax)


def draw_matrix(table: pd.DataFrame, darkness: Floats, title: str, ax: Axes | None) -> Axes:
    """Draw a square table of numbers as a heat map, with each cell's darkness from 0 to 1."""
    ax = style.axes_for(ax, size_for(len(table)))
    edges = np.arange(len(table) + 1) - 0.5
    ax.pcolormesh(
        edges, edges, darkness, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1.5
    )
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        text = number_text(value, "z.2f")
        colour = "white" if darkness[row, column] > 0.55 else style.INK
        ax.text(column, row, text, ha="center", va="center", color=colour)
    style.label_matrix(ax, [style.plain(name, 24) for name in table.index])
    ax.set_title(title, fontsize="medium")
    return ax


def disagreement(gap: Disagreement, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each cause's share of two methods' difference, overall and for the `top` features."""
    require_count("top", top)
    by_feature = gap.features[list(CAUSES)].fillna(0)
    shares = np.vstack([by_feature.sum(), by_feature.head(top)])
    ax = style.axes_for(ax, style.size_for_rows(len(shares) + 1), grid="x")
    entries, ends = {}, np.zeros((2, len(shares)))
    for number, (cause, share) in enumerate(zip(CAUSES, shares.T, strict=True)):
        if np.abs(share).max() >= 0.005:
            side, rows = (share < 0).astype(int), np.arange(len(shares))
            colour = style.GREY if cause == "rest" else style.colour_of(number + (number > 2))
            entries[cause] = ax.barh(rows, share, 0.65, ends[side, rows], color=colour)
            ends[side, rows] += share
    style.label_rows(ax, ["All features", *map(style.plain, by_feature.index[:top])])
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.xaxis.set_major_formatter(lambda share, _: number_text(100 * share, "g") + "%")
    ax.set_xlabel(style.plain(f"Share of the gap between {' and '.join(gap.methods)}", 90))
    if entries:
        style.legend_above(ax, entries.items())
    return ax


def curves(study: Comparison, kind: str = "deletion", *, ax: Axes | None = None) -> Axes:
    """Draw each method's deletion or insertion curve.

    A curve shows how much of the link-scale prediction's distance from the base value is left as
    the method's top features are removed, or restored. It depends only on how the features are
    ranked, not on the sign or scale of the attributions, so compare it with the grey control
    curves.

    Parameters
    ----------
    study : Comparison
        A result of `compare` in which the methods were scored against the model.
    kind : {"deletion", "insertion"}
        Whether the top features are removed from the row, or restored to a background row.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    if kind not in ("deletion", "insertion"):
        raise InputError(f"kind must be 'deletion' or 'insertion', not {kind!r}.")
    evidence = study.require_evidence()
    ax = style.axes_for(ax, (5.4, 3.9), grid="y")
    entries, dashes = {}, iter([":", "--"])
    for method, curve in evidence.curves.groupby("method", sort=False):
        if (name := str(method)) == REFERENCE:
            continue
        if name in evidence.controls:
            look: dict[str, Any] = {"color": style.GREY, "linestyle": next(dashes)}
        else:
            look = style.method_style(study, name)
        (entries[name],) = ax.plot(curve["features"], curve[kind], markersize=3.5, lw=1.2, **look)
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel(f"Top features {'removed' if kind == 'deletion' else 'restored'}")
    ax.set_ylabel("Share of prediction − base")
    style.legend_above(ax, entries.items())
    return ax


def side_by_side(study: Comparison, row: int, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw every method's attributions for one row, such as one on which they disagree.

    Parameters
    ----------
    study : Comparison
        The methods to compare.
    row : int
        The row's position among the explained rows.
    top : int
        How many features to show, starting from the largest attribution.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    require_count("top", top)
    require_row(row, study.context)
    rows, parts = study.context.rows, study.having("attributions")
    if not parts:
        raise InputError(
            "No method in this comparison gives attributions; add one that does, such as shapley."
        )
    values = np.array([part.values[rows.columns].iloc[row] for part in parts.values()])
    shown = largest(np.abs(values).max(axis=0), top)
    ax = style.axes_for(ax, style.size_for_rows(len(shown) + 2), grid="x")
    height = 0.8 / len(parts)
    places = np.arange(len(shown)) - 0.4 + height * (np.arange(len(parts))[:, None] + 0.5)
    bars = {
        name: ax.barh(y, own[shown], height, color=style.method_style(study, name)["color"])
        for name, y, own in zip(parts, places, values, strict=True)
    }
    style.label_rows(ax, [style.row_label((name,), rows, row) for name in rows.columns[shown]])
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.set_xlabel(style.plain(f"Attribution, {study.context.scale_label} scale", 80))
    style.legend_above(ax, bars.items())
    return ax
