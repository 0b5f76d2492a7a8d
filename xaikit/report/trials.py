"""The sections of a page that show a study of methods."""

from functools import partial

import pandas as pd

from xaikit.errors import counted
from xaikit.plots.trials import size_for_ranks
from xaikit.plots.trust import size_for
from xaikit.report.document import Document
from xaikit.results.trials import AGREEMENTS, COSTS, Trials

_SECTIONS = {
    "attribution_error": ("Attributions", "The relative error against the true Shapley values."),
    "effect_error": ("Effects", "The relative error against the true partial dependence."),
    "importance_error": ("Importances", "The share of importance given to the wrong features."),
}


def add_trials(page: Document, trials: Trials) -> None:
    """Add a benchmark's scores, ranks, costs, agreement and failures to a page.

    Parameters
    ----------
    page : Document
        The page to add them to.
    trials : Trials
        The result of `run_study`.
    """
    table = trials.table
    if (own_error := table["reference_error"].max()) > 0:
        page.text(
            "Some of the true Shapley values are estimates, with a relative error of at most "
            f"{own_error:.3f}. Smaller errors than that may not be measured."
        )
    for measure in (name for name in trials.measures if name not in COSTS):
        _add_measure(page, trials, measure)
    if "attribution_error" in trials.measures:
        text = "There is a point for each budget. Each cost includes predicting the data once."
        page.section("Error against cost", text)
        # What a method costs depends more on the kind of model than on the data.
        scored = table.dropna(subset="attribution_error")
        charts = {
            f"Error against cost with {name}": trials.select(models=name).plot
            for name in scored["model"].dropna().unique()
        } | {
            f"Error against cost on {name}": partial(trials.plot, name)
            for name in scored.loc[scored["model"].isna(), "problem"].unique()
        }
        page.charts(charts, (5.4, 4))
    if table["explainer"].nunique() > 1:
        _add_agreement(page, trials)
    for column, heading in {"failure": "Runs that gave no result", "note": "Notes"}.items():
        if len(having := table.dropna(subset=column)):
            page.section(heading)
            groups = having.groupby(column, sort=False)
            where = {key: groups[key].unique().map(", ".join) for key in ("explainer", "problem")}
            page.table(pd.DataFrame(where).assign(runs=groups.size()).reset_index())


def _add_measure(page: Document, trials: Trials, measure: str) -> None:
    better = "Higher" if measure in trials.higher_is_better else "Lower"
    heading, meaning = _SECTIONS.get(measure, (f"Score: {measure}", f"{better} is better."))
    page.section(heading, f"{meaning} Means over any models and seeds, at the largest budget.")
    summary = trials.summary(measure).dropna(how="all")
    page.table(summary.T.rename_axis(index="problem", columns=None), ".3f")
    if min(summary.dropna(how="all", axis=1).shape) > 1:
        title = f"Mean ranks of {counted(len(summary), 'method')} by {measure}"
        page.charts({title: partial(trials.plot_ranks, measure)}, size_for_ranks(len(summary)))
        page.text(*trials.tests(measure).notes)


def _add_agreement(page: Document, trials: Trials) -> None:
    pairs = trials.pairs
    if measures := [name for name in AGREEMENTS if name in pairs and pairs[name].notna().any()]:
        page.section(
            "Agreement",
            "Means over the problems, at the largest budget. Darker cells agree less. The two "
            "controls say nothing about a row, so they show what agreement comes by chance.",
        )
        size = size_for(max(len(trials.agreement(name)) for name in measures))
        charts = {AGREEMENTS[name]: partial(trials.plot_agreement, name) for name in measures}
        page.charts(charts, (0.8 * size[0], 0.8 * size[1]))
