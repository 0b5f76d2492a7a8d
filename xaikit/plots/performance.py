"""Charts of actual against expected, for the model and for a challenger."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from xaikit.aliases import Name
from xaikit.comparison.comparison import Comparison
from xaikit.data.text import number_text, value_text
from xaikit.errors import InputError
from xaikit.plots import style
from xaikit.plots.impact import change_bars
from xaikit.plots.sources import grid_of
from xaikit.plots.style import lay_out_labels, make_room_for_weights
from xaikit.results.assessment import Assessment, Challenge
from xaikit.results.criteria import Chart

SIZE = (5.2, 3.6)


def calibration(study: Comparison, *, part: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a lift chart: the mean target and mean prediction in each decile of the predictions.

    Whiskers are 95% intervals. If there are test rows, the training rows are shown as hollow dots.

    Parameters
    ----------
    study : Comparison
        A result of `compare`, for a problem that has a target.
    part : str, optional
        The name of a part of a `Product`, to draw it against its own target.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    assessment = _assessment(study, part)
    ax = style.axes_for(ax, SIZE, grid="y")
    table = assessment.calibration[assessment.split]
    entries = _actual_and_expected(ax, study, table, table.index, part=part)
    if assessment.split == "test":
        train = assessment.calibration["train"]
        look: dict[str, Any] = {"color": style.GREY, "markerfacecolor": "white", "markersize": 4.5}
        (entries["actual, training"],) = ax.plot(
            train.index + 0.2, train["actual"] / train["exposure"], "o", **look
        )
    return _by_deciles(ax, entries, f"Decile of the predictions, {assessment.split} rows")


def lorenz(study: Comparison, *, part: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the Lorenz curve: the target's cumulative share, from the lowest prediction upwards.

    Parameters
    ----------
    study : Comparison
        A result of `compare`, for a problem whose target is never negative.
    part : str, optional
        The name of a part of a `Product`, to draw it against its own target.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    assessment = _assessment(study, part)
    if assessment.lorenz.empty:
        raise InputError(
            "A Lorenz curve needs a target that is never negative; draw the calibration chart "
            "instead."
        )
    ax = style.axes_for(ax, SIZE, grid="both")
    entries = {}
    for split, curve in assessment.lorenz.iloc[:, ::-1].items():
        colour, dashes = (style.GREY, "--") if split == "train" else (style.BLUE, None)
        gini = number_text(assessment.performance["gini"][str(split)], "z.3f")
        (entries[f"{split}: Gini {gini}"],) = ax.plot(curve.index, curve, color=colour, ls=dashes)
    (entries["no lift"],) = ax.plot([0, 1], [0, 1], color=style.INK, linewidth=0.8, linestyle=":")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: f"{share:.0%}")
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Share of the exposure, from the lowest predictions")
    ax.set_ylabel(style.plain(f"Share of {_target(study, part)}"))
    style.legend_above(ax, entries.items())
    return ax


def actual_expected(study: Comparison, feature: Name, *, ax: Axes | None = None) -> Axes:
    """Draw the mean target, with 95% intervals, and the mean prediction by band of a feature.

    Parameters
    ----------
    study : Comparison
        A result of `compare`, for a problem that has a target.
    feature : name
        The feature whose ranges or levels group the rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    grid_of(feature, study.context)
    table = _assessment(study).bands[feature]
    ax = style.axes_for(ax, SIZE, grid="y")
    x = lay_out_labels(ax, list(table.index), table["exposure"].to_numpy())
    is_numeric = feature not in study.context.labelled
    entries = _actual_and_expected(ax, study, table, x, joined=is_numeric)
    ax.set_xlabel(style.plain(feature))
    style.legend_above(ax, [*entries.items(), make_room_for_weights(ax, study.context)])
    return ax


def double_lift(study: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw the mean target and both models' predictions, by decile of how the models differ.

    The better model is the one that is closer to the target in the outer deciles.

    Parameters
    ----------
    study : Comparison
        A result of `compare`, for a problem that has a target and a challenger.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    _assessment(study)
    challenge = _challenge(study)
    ax, table = style.axes_for(ax, SIZE, grid="y"), challenge.double_lift
    entries = _actual_and_expected(ax, study, table, table.index)
    entries["model"] = entries.pop("expected")
    rates = table["challenger"] / table["exposure"]
    (entries["challenger"],) = ax.plot(table.index, rates, "s--", color=style.RED, markersize=3.5)
    operator = "÷" if challenge.is_ratio else "−"
    return _by_deciles(ax, entries, f"Decile of challenger {operator} model")


def dislocation(study: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw the share of the exposure by how much the challenger would change its prediction.

    Parameters
    ----------
    study : Comparison
        A result of `compare`, for a problem that has a challenger.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    challenge = _challenge(study)
    formula = "challenger ÷ model − 1"
    if not challenge.is_ratio:
        formula = "(challenger − model) ÷ mean |model|"
    ax = style.axes_for(ax, SIZE, grid="y")
    return change_bars(ax, [challenge.dislocation], formula, "exposure")


def _assessment(study: Comparison, part: str | None = None) -> Assessment:
    if part is not None and part not in study.parts:
        raise InputError(
            f"No part called {part!r} was validated; give it to xk.Product as an xk.Problem with a "
            "target."
        )
    found = study.assessment if part is None else study.parts[part].assessment
    if found is None or found.performance.empty:
        raise InputError("This chart needs a target; give the problem one, and run xk.compare.")
    return found


def plain_chart(chart: Chart, *, ax: Axes | None = None) -> Axes:
    """Draw a check's chart: each column of its table against the index."""
    if chart.kind == "interval":
        return _intervals(chart, style.axes_for(ax, size_of(chart), grid="x"))
    ax, table = style.axes_for(ax, SIZE, grid="y"), chart.table
    is_scaled = chart.kind == "line" and table.index.dtype.kind in "iufM"
    x, handles = np.asarray(table.index if is_scaled else range(len(table))), list[Any]()
    width = 0.8 / table.shape[1]
    for number, (_, values) in enumerate(table.items()):
        colour, shift = style.colour_of(number), (number + 0.5) * width - 0.4
        if chart.kind == "bar":
            handles.append(ax.bar(x + shift, values, width, color=colour))
        else:
            handles += ax.plot(x, values, color=colour)
    if not is_scaled:
        labels = [style.plain(value_text(label), 18) for label in table.index]
        is_long = len(labels) * max(map(len, labels), default=0) > 55
        ax.set_xticks(x, labels, rotation=45 * is_long, ha="right" if is_long else "center")
    ax.set(xlabel=style.plain(table.index.name or ""), ylabel=style.plain(chart.label))
    entries = list(zip(map(style.plain, table), handles, strict=True))
    for name, point in chart.marks.items():
        entries.append((style.plain(name), ax.plot(*point, "o", color=style.colour_of(3))[0]))
    if len(entries) > 1:
        style.legend_above(ax, entries)
    return ax


def size_of(chart: Chart) -> tuple[float, float]:
    """Return the size in inches that suits a check's chart."""
    if chart.kind != "interval":
        return 5.4, 3.7
    labels = _wrapped(chart)
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    return style.size_for_rows(round(len(labels) * (1 + 0.4 * (lines - 1))), width=9)


def _wrapped(chart: Chart) -> list[str]:
    return [textwrap.fill(style.plain(value_text(label), 110), 60) for label in chart.table.index]


def _intervals(chart: Chart, ax: Axes) -> Axes:
    """Draw a dot and a line for each row. A line whose end is infinite runs off the chart."""
    numbers, rows = chart.table.to_numpy(), np.arange(len(chart.table))
    if chart.reference is not None:
        ax.axvline(chart.reference, color=style.INK, linewidth=1)
    shown = np.append(numbers[np.isfinite(numbers)], chart.reference or 0)
    margin = 0.05 * (np.ptp(shown) or 1)
    ax.set_xlim(ends := (shown.min() - margin, shown.max() + margin))
    estimate, low, high = numbers.clip(*ends).T
    ax.hlines(rows, low, high, color=style.BLUE, linewidth=1.5)
    ax.plot(estimate, rows, "o", color=style.BLUE, markersize=5)
    style.label_rows(ax, _wrapped(chart))
    # The blank label leaves a margin, as a browser may set long row labels a little wider.
    ax.set(xlabel=style.plain(chart.label, 70), ylabel=" ")
    return ax


def _challenge(study: Comparison) -> Challenge:
    if study.challenge is None:
        raise InputError("This chart needs a challenger; give the problem one, and run xk.compare.")
    return study.challenge


def _target(study: Comparison, part: str | None = None) -> str:
    roles = study.context.roles
    output = study.provenance.output if study.context.output_kind == "class" else None
    if part is not None:
        roles, output = study.parts[part].roles, study.parts[part].output
    name = roles["target"].replace("an array", "the target")
    return name if output is None else f"{name} = {output}"


def _actual_and_expected(
    ax: Axes,
    study: Comparison,
    table: pd.DataFrame,
    x: Any,
    joined: bool = True,
    part: str | None = None,
) -> dict[str, Any]:
    actual, expected, errors = (
        table[name] / table["exposure"] for name in ("actual", "expected", "actual_stderr")
    )
    (line,) = ax.plot(x, expected, "D-" if joined else "D", color=style.BLUE, markersize=3.5)
    ax.vlines(x, actual - 1.96 * errors, actual + 1.96 * errors, color=style.INK, linewidth=1)
    (dots,) = ax.plot(x, actual, "o", color=style.INK, markersize=4.5)
    ax.set_ylabel(style.plain(f"Mean of {_target(study, part)}"))
    return {"actual": dots, "expected": line}


def _by_deciles(ax: Axes, entries: dict[str, Any], label: str) -> Axes:
    ax.set(xticks=range(1, 11), xlim=(0.5, 10.5), xlabel=label)
    style.legend_above(ax, entries.items())
    return ax
