"""Charts of attributions: one row's waterfall, and all rows' beeswarm."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from xaikit.aliases import Floats, Ints, Name
from xaikit.data.ranks import largest
from xaikit.data.text import decimals_for, number_text, value_text
from xaikit.engine.links import LINKS, mean_slope
from xaikit.errors import InputError, require_count, require_known
from xaikit.plots import style
from xaikit.plots.sources import require_row
from xaikit.results.explanation import Context, Explanation
from xaikit.results.parts import SCALES, Attributions


def _attributions_by(
    explanation: Explanation, by: str
) -> tuple[Attributions, list[tuple[Name, ...]]]:
    """Return attributions to features or to a surrogate's terms, and each column's features."""
    part = explanation.require("attributions")
    if by == "feature":
        return part, [(name,) for name in part.values.columns]
    if by != "term":
        raise InputError(f"by must be 'feature' or 'term', not {by!r}.")
    surrogate, means = explanation.additive_surrogate(), explanation.tables["terms"]["mean"]
    values = surrogate.terms(explanation.require("context").rows) - means.to_numpy()
    terms = Attributions(values, surrogate.intercept + means.sum(), weights=part.weights)
    return terms, [term.features for term in surrogate.components]


class WaterfallSteps(NamedTuple):
    """The steps of a waterfall chart, from the base value to one row's prediction."""

    base: float
    columns: Ints  # the columns that get a step of their own, in order
    sizes: Floats  # the sizes of those steps, followed by the sizes of the other steps
    others: list[str]  # the labels of the other steps
    has_remainder: bool


def waterfall_steps(
    explanation: Explanation, row: int, top: int, by: str = "feature"
) -> WaterfallSteps:
    """Return the largest attributions, the sum of the rest, and any gap to the prediction."""
    part, prediction = (
        _attributions_by(explanation, by)[0],
        explanation.require("context").prediction,
    )
    values = part.values.iloc[row].to_numpy()
    sequence = -np.abs(values) if part.order is None else part.order.iloc[row].to_numpy()
    order = np.argsort(sequence, kind="stable")
    own, rest = (order, order[:0]) if len(order) <= top + 1 else np.split(order, [top])
    others = {f"{len(rest)} other {by}s": values[rest].sum()} if len(rest) else {}
    reached = part.bases[row] + values.sum()
    end = reached if prediction is None else prediction.iloc[row]
    if has_remainder := bool(abs(end - reached) > 1e-9 * max(abs(end), np.abs(values).sum())):
        label = "remainder" if explanation.surrogate is None else "surrogate's error"
        others[label] = end - reached
    sizes = np.append(values[own], list(others.values()))
    return WaterfallSteps(part.bases[row], own, sizes, list(others), has_remainder)


def waterfall(
    explanation: Explanation,
    row: int = 0,
    *,
    by: str = "feature",
    scale: str = "link",
    unit: str = "",
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw how one row's attributions lead from the base value to the model's prediction.

    If the attributions do not add up to the prediction, as for a surrogate or partial dependence,
    the remainder is a last grey bar. If the method has a spread, whiskers show one standard
    deviation either way.

    Parameters
    ----------
    explanation : Explanation
        A result that has attributions.
    row : int
        The row's position among the explained rows.
    by : {"feature", "term"}
        Whether to step through the features, or through an additive surrogate's terms.
    scale : {"link", "factors", "response"}
        ``"factors"`` labels each step with the factor by which it multiplies the prediction or,
        on a logit link, the odds. ``"response"`` gives steps that add up in money or probability:
        see `Attributions.on_response`.
    unit : str
        The unit of the response, such as ``"€"``, for the labels.
    top : int
        How many features or terms get a bar of their own.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    require_count("top", top)
    (part, keys), context = _attributions_by(explanation, by), explanation.require("context")
    require_row(row, context)
    require_known("scale", scale, SCALES)
    if scale == "factors" and not context.multiplies:
        raise InputError("Steps are factors only on a log or logit link; use scale='response'.")
    _, own, steps, others, has_remainder = waterfall_steps(explanation, row, top, by)
    labels = [style.row_label(keys[column], context.rows, row) for column in own] + others
    spread = None if part.spread is None else part.spread.iloc[row].to_numpy()[own]
    colours = [style.RED if step > 0 else style.BLUE for step in steps]
    if has_remainder:
        colours[-1] = style.GREY
    base = part.bases[row]
    end = base + steps.sum() if context.prediction is None else context.prediction.iloc[row]
    if scale == "response":
        slope = mean_slope(context.to_response, np.array([base]), np.array([end]))[0]
        base, end = context.to_response(np.array([base, end]))
        steps, spread = steps * slope, None if spread is None else spread * abs(slope)

    ax = style.axes_for(ax, style.size_for_rows(len(steps)), grid="x")
    stops = base + np.cumsum(steps)
    rows, starts = np.arange(len(steps)), stops - steps
    ax.barh(rows, steps, left=starts, height=0.62, color=colours)
    ax.vlines(stops[:-1], rows[:-1] + 0.31, rows[1:] - 0.31, color=style.GREY, linewidth=0.7)
    ax.axvline(base, color=style.GREY, linewidth=1, linestyle=":", zorder=0.8)
    ax.vlines(end, rows[-1] - 0.31, rows[-1] + 0.5, color=style.INK, linewidth=1.2)
    reach = np.zeros(len(steps))
    if spread is not None:
        reach[: len(own)] = spread
        ax.hlines(rows, stops - reach, stops + reach, color=style.INK, linewidth=1)
    digits = "z" + decimals_for(steps)
    texts = [number_text(step, "+" + digits) for step in steps]
    if scale == "factors":
        texts = [f"×{factor:.3f}" for factor in np.exp(steps)]
    style.label_ends(ax, texts, np.maximum(starts, stops + reach))
    extent = [base, *(stops - reach), *(stops + reach)]
    low, span = min(extent), np.ptp(extent) or 1.0
    ax.set_xlim(low - 0.04 * span, low + 1.2 * span)
    ax.locator_params(axis="x", nbins=6)
    style.label_rows(ax, labels)
    first, last = (number_text(value, digits) for value in (base, end))
    unit = unit and f" {unit}"
    if scale == "factors":
        ends = context.to_response(np.array([base, end]))
        first, last = (number_text(value, decimals_for(ends.min())) for value in ends)
        style.label_responses(ax.xaxis, LINKS[context.link])
    title = f"{explanation.name}: from {first} to {last}"
    if scale != "link" or context.link == "identity":
        title += unit
    elif context.response is not None:
        title += f", a prediction of {value_text(context.response.iloc[row])}{unit}"
    ax.set_title(style.plain(title, 120), loc="right", fontsize="medium")
    ax.set_xlabel(style.plain(f"{_axis_name(context, scale, unit)} (dotted: the base)", 100))
    return ax


def _axis_name(context: Context, scale: str, unit: str) -> str:
    name = "Prediction" + (unit and f" in{unit}")
    if scale == "link":
        return f"Prediction, {context.scale_label} scale"
    if scale == "factors":
        return name if context.link == "log" else "Probability; the factors multiply its odds"
    shared = f", shared in proportion to the {context.scale_label} scale"
    return name + shared * (context.link != "identity")


def beeswarm(
    explanation: Explanation, *, by: str = "feature", top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw every explained row's attributions as dots, coloured by the rank of the feature's value.

    Parameters
    ----------
    explanation : Explanation
        A result that has attributions.
    by : {"feature", "term"}
        Whether to show the features, or an additive surrogate's terms.
    top : int
        How many of the most important features or terms to show.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    require_count("top", top)
    (part, keys), context = _attributions_by(explanation, by), explanation.require("context")
    values = part.values.to_numpy()
    sizes = np.average(np.abs(values), axis=0, weights=part.weights)
    order = largest(sizes, top)
    shown_keys = [keys[column] for column in order]
    ax = style.axes_for(ax, style.size_for_rows(len(order) + 1), grid="x")
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=1)
    span = np.ptp(values[:, order]) or 1.0
    heights = [position + _swarm_offsets(values[:, j], span) for position, j in enumerate(order)]
    ranks = [
        style.ranks(context.rows[name], name in context.labelled) + (np.nan if paired else 0)
        for name, *paired in shown_keys
    ]
    dots = ax.scatter(
        values[:, order].T.ravel(),
        np.concatenate(heights),
        c=np.concatenate(ranks),
        s=9 if len(values) > 200 else 18,
        cmap=style.LOW_TO_HIGH,
        vmin=0,
        vmax=1,
        linewidths=0,
        plotnonfinite=True,
        rasterized=True,
        zorder=2,
    )
    style.label_rows(ax, [style.term_text(key) for key in shown_keys])
    shown = f"; top {len(order)} of {len(sizes)} {by}s" if len(order) < len(sizes) else ""
    ax.set_xlabel(style.plain(f"Attribution, {context.scale_label} scale{shown}", 90))
    ax.set_title(style.plain(explanation.name), loc="left", fontsize="medium")
    bar = style.colour_bar(ax, dots, (1.02, 0.1, 0.015, 0.8))
    bar.set_ticks([0, 1], labels=["low", "high"], fontsize="small")
    bar.set_label("Value (grey: missing or unordered)", fontsize="small", labelpad=-8)
    return ax


def _swarm_offsets(values: Floats, span: float) -> Floats:
    """Return vertical offsets that stack overlapping dots alternately above and below the line."""
    slot = np.rint(values / span * 150)
    place = pd.Series(slot).groupby(slot).cumcount().to_numpy()
    levels = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return levels.astype(np.float64) * min(0.4 / max(int(levels.max()), 1), 0.08)
