"""Charts of a study of methods: error against cost, mean ranks, and agreement."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from xaikit.errors import InputError, choices, counted
from xaikit.plots import style
from xaikit.plots.trust import draw_matrix
from xaikit.results.ranking import RankTests
from xaikit.results.trials import AGREEMENTS, COSTS, ERRORS, Trials

_EXACT = 1e-4


def _words(column: str) -> str:
    return style.plain(column.replace("_", " "))


def error_against_cost(
    trials: Trials, problem: str | None, error: str, cost: str, *, ax: Axes | None = None
) -> Axes:
    """Draw each explainer's mean error against its mean cost, a point for each budget.

    Errors are on a logarithmic scale, so exact results are drawn at 0.0001.
    """
    table = trials.table
    problems = list(table["problem"].unique())
    allowed = problems, dict.fromkeys([*ERRORS, *trials.measures]), COSTS
    for given, known in zip((problem, error, cost), allowed, strict=True):
        if given is not None and given not in known:
            raise InputError(f"The benchmark has no {given!r}; {choices(given, known)}")
    ax = style.axes_for(ax, (6, 4), grid="y")
    chosen = table if problem is None else table[table["problem"] == problem]
    chosen, entries = chosen.astype({cost: float, error: float}), {}
    is_log = error not in trials.higher_is_better and not (chosen[error] < 0).any()
    for number, (name, runs) in enumerate(chosen.groupby("explainer", sort=False)):
        scored = runs.dropna(subset=error).groupby(["budget", "problem"], dropna=False)
        means = scored[[cost, error]].mean().groupby("budget", dropna=False).mean()
        if len(means):
            errors = means[error].clip(lower=_EXACT if is_log else None)
            look = style.numbered_style(number)
            (entries[str(name)],) = ax.plot(means[cost], errors, markersize=5, **look)
    ax.set(xlabel=_words(cost).capitalize(), ylabel=_words(error).capitalize())
    if entries:
        ax.set(xscale="log", yscale="log" if is_log else "linear")
        for axis in (ax.xaxis, ax.yaxis)[: 1 + is_log]:
            _label_plainly(axis)
        style.legend_above(ax, entries.items())
    else:
        ax.text(0.5, 0.5, "No run has this score", ha="center", transform=ax.transAxes)
    where = [*chosen["problem"].unique()]
    where = where if len(where) == 1 else [f"mean of {len(where):,} problems"]
    where += [*chosen["model"].dropna()[:1]] if chosen["model"].nunique(dropna=False) == 1 else []
    ax.set_xlabel(f"{ax.get_xlabel()} ({', '.join(style.plain(name, 28) for name in where)})")
    return ax


def _label_plainly(axis: Axis) -> None:
    """Label a logarithmic axis with decimals, and between the powers of ten if it is short."""
    low, high = axis.get_data_interval()
    multiples = (1,) if high > 100 * low else (1, 2, 5) if high > 3 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=list(multiples)))
    axis.set_major_formatter(lambda tick, _: f"{tick:,.10g}")
    axis.set_minor_formatter(NullFormatter())


def size_for_ranks(methods: int) -> tuple[float, float]:
    """Return the size in inches of a critical-difference diagram."""
    return 7.0, 1.5 + 0.2 * methods


def critical_difference(tests: RankTests, measure: str, *, ax: Axes | None = None) -> Axes:
    """Draw the methods on an axis of mean rank, with a bar joining those that do not differ."""
    ranks, groups, count = tests.ranks, tests.groups, len(tests.ranks)
    ax = style.axes_for(ax, size_for_ranks(count))
    left, first_label = (count + 1) // 2, 0.9 + 0.45 * len(groups)
    margin = 0.04 * (count - 1)
    for place, (name, rank) in enumerate(ranks.items()):
        is_left = place < left
        y = first_label + (place if is_left else count - 1 - place)
        x = 1 - margin if is_left else count + margin
        ax.plot([rank, rank, x], [0, y, y], color=style.GREY, linewidth=0.9, clip_on=False)
        ax.annotate(
            f"{style.plain(name, 24)} ({rank:.2f})",
            (x, y),
            (-4 if is_left else 4, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            annotation_clip=False,
        )
    ax.scatter(ranks, np.zeros(count), 18, style.INK, zorder=4, clip_on=False)
    for number, group in enumerate(groups):
        ends = ranks[group[0]] - 1e-3, ranks[group[-1]] + 1e-3  # so that a tie shows as a dot
        y = 0.5 + 0.45 * number
        ax.plot(ends, [y, y], color=style.BLUE, lw=3.5, solid_capstyle="round", clip_on=False)
    ax.set(xlim=(1, count), ylim=(first_label + left - 0.4, 0), yticks=[])
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, color=style.INK)
    ax.xaxis.tick_top()
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set_title(f"Mean rank by {_words(measure)} (1 is best)", fontsize="medium")
    ax.set_xlabel(
        f"{counted(tests.datasets, 'data set')}; Friedman's p = {tests.p:.2g}. A bar joins methods "
        f"that are not\nsignificantly different (Wilcoxon tests with Holm's correction, at "
        f"{tests.alpha:g}).",
        fontsize="small",
    )
    return ax


def mean_agreement(matrix: pd.DataFrame, measure: str, *, ax: Axes | None = None) -> Axes:
    """Draw a matrix of the mean agreement between methods. Darker cells agree less."""
    is_gap = measure in ("distance", "importance variation")
    return draw_matrix(
        matrix, (matrix if is_gap else 1 - matrix).to_numpy(), AGREEMENTS[measure], ax
    )
