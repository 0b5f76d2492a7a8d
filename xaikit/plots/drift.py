"""Charts of drift between tables, and of a shift in the mean prediction."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from xaikit.aliases import Name
from xaikit.comparison.comparison import Comparison
from xaikit.data.ranks import largest
from xaikit.data.text import decimals_for, number_text, value_text
from xaikit.errors import counted, require_count, require_known
from xaikit.plots import style
from xaikit.plots.performance import plain_chart
from xaikit.results.criteria import Chart
from xaikit.results.shift import Shift

_MOST_FEATURES = 20


def drift(study: Comparison, feature: Name = None, *, ax: Axes | None = None) -> Axes:
    """Draw each feature's population stability index, or one feature's exposure by band.

    Parameters
    ----------
    study : Comparison
        A comparison of a problem that has test rows or current rows.
    feature : name, optional
        The feature, or ``"(prediction)"``, whose distribution is drawn for each table. By default
        the chart has the 20 largest indices in `Comparison.drift`, beside their floors.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    table, check = study.drift, study.checks["drift"]
    if feature is not None:
        require_known("feature", feature, list(table.index))
        bands = check.tables["bands"]
        own = bands[[name == feature for name in bands["feature"]]].set_index("band")
        shares = 100 * own.drop(columns="feature").rename_axis(str(feature))
        shares = shares.rename(columns={"train": "training"})
        return plain_chart(Chart("", shares, "bar", "Share of the exposure, %"), ax=ax)
    table = table.iloc[largest(table["psi"], _MOST_FEATURES)]
    ax, rows = style.axes_for(ax, style.size_for_rows(len(table) + 1), "x"), range(len(table))
    entries = {
        "PSI": ax.barh(rows, table["psi"], 0.62, color=style.BLUE),
        "from sampling alone": ax.barh(rows, table["psi_floor"], 0.24, color=style.GREY),
        "threshold": ax.axvline(check.thresholds["drift"], color=style.RED, linestyle=":"),
    }
    style.label_rows(ax, [style.plain(name) for name in table.index])
    compared = "current" if "current" in check.tables else "test"
    ax.set_xlabel(f"Population stability index, {compared} rows against training rows")
    style.legend_above(ax, entries.items())
    return ax


def _steps(values: pd.Series, top: int, negligible: float) -> list[tuple[str, float]]:
    """Return the label and size of the largest steps, and of the sum of the others."""
    values = values[values.abs() > negligible]
    values = values.iloc[largest(values.abs())]
    own = len(values) if len(values) <= top + 1 else top
    steps = [(style.plain(name), size) for name, size in values.iloc[:own].items()]
    rest = values.iloc[own:]
    return steps + [(counted(len(rest), "other"), rest.sum())] * (len(rest) > 0)


def shift(result: Shift, *, top: int, unit: str, ax: Axes | None = None) -> Axes:
    """Draw a waterfall from the old mean prediction to the new: see `Shift.plot`."""
    require_count("top", top)
    negligible = 1e-9 * max(abs(result.old), abs(result.new))
    parts = {part: _steps(result.features[part], top, negligible) for part in ("mix", "model")}
    labels = [label for own in parts.values() for label, _ in own] or ["no change"]
    steps = np.array([size for own in parts.values() for _, size in own] or [0.0])
    colours = {"mix": style.colour_of(2), "model": style.colour_of(4)}
    ax = style.axes_for(ax, style.size_for_rows(len(steps) + 1), grid="x")
    rows, stops = np.arange(len(steps)), result.old + np.cumsum(steps)
    by_row = [colours[part] for part, own in parts.items() for _ in own] or style.GREY
    ax.barh(rows, steps, left=stops - steps, height=0.62, color=by_row)
    ax.vlines(stops[:-1], rows[:-1] + 0.31, rows[1:] - 0.31, color=style.GREY, linewidth=0.7)
    ax.axvline(result.old, color=style.GREY, linewidth=1, linestyle=":", zorder=0.8)
    ax.vlines(result.new, rows[-1] - 0.31, rows[-1] + 0.5, color=style.INK, linewidth=1.2)
    spec = "+z" + decimals_for(steps)
    texts = [number_text(step, spec) for step in steps]
    style.label_ends(ax, texts, np.maximum(stops, stops - steps))
    low, span = min(result.old, *stops), np.ptp([result.old, *stops]) or 1.0
    ax.set_xlim(low - 0.04 * span, low + 1.2 * span)
    ax.locator_params(axis="x", nbins=6)
    ax.ticklabel_format(axis="x", useOffset=False)
    style.label_rows(ax, labels)
    ends = f"from {value_text(result.old)} (dotted) to {value_text(result.new)}"
    ax.set_xlabel(style.plain(f"Mean prediction{unit and f' in {unit}'}, {ends}", 100))
    totals = {part: number_text(getattr(result, part), spec) for part in parts}
    style.legend_above(
        ax, [(f"{p} {total}", Patch(color=colours[p])) for p, total in totals.items()]
    )
    return ax
