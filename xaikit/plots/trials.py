"""The chart of a study with known truth."""

from matplotlib.axes import Axes

from xaikit.errors import InputError, choices
from xaikit.plots import style
from xaikit.results.trials import ERRORS, Trials

_EXACT = 1e-4


def error_against_cost(
    trials: Trials, problem: str, error: str, cost: str, *, ax: Axes | None = None
) -> Axes:
    """Draw each explainer's mean error against its mean cost, a point for each budget.

    The scale is logarithmic, so exact results are drawn at 0.0001.
    """
    table = trials.table
    for given, known in (
        (problem, table["problem"].unique()),
        (error, ERRORS),
        (cost, ("model_rows", "seconds")),
    ):
        if given not in list(known):
            raise InputError(f"The study has no {given!r}; {choices(given, known)}")
    ax = style.axes_for(ax, (6, 4), grid="y")
    entries = {}
    for number, (name, runs) in enumerate(
        table[table["problem"] == problem].groupby("explainer", sort=False)
    ):
        means = (
            runs.astype({cost: float})
            .groupby("budget", dropna=False)[[cost, error]]
            .mean()
            .dropna()
        )
        if len(means):
            (entries[str(name)],) = ax.plot(
                means[cost],
                means[error].clip(lower=_EXACT),
                markersize=5,
                **style.numbered_style(number),
            )
    ax.set(xscale="log", yscale="log", xlabel=cost.replace("_", " ").capitalize())
    ax.set_ylabel(error.replace("_", " ").capitalize())
    ax.set_title(style.plain(problem), loc="right", fontsize="medium")
    style.legend_above(ax, list(entries.values()), list(entries))
    return ax
