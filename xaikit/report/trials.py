"""A study with known truth, as a page."""

from functools import partial

from xaikit.report.document import Document
from xaikit.results.trials import Trials

_SECTIONS = {
    "attribution_error": (
        "Attributions",
        "The gap to the true Shapley values, relative to their size.",
    ),
    "effect_error": ("Effects", "The gap to the true partial dependence, relative to its size."),
    "importance_error": ("Importances", "The share of importance given to the wrong features."),
}


def add_trials(page: Document, trials: Trials) -> None:
    """Add the tables of errors, the charts of error against cost, and any failures."""
    for error, (heading, meaning) in _SECTIONS.items():
        if not (summary := trials.summary(error).dropna(how="all")).empty:
            page.section(heading, f"{meaning} Means over the seeds, at the largest budget.")
            page.table(summary, ".3f")
    page.section(
        "Error against cost",
        "A point for each budget. Each includes one prediction of the data.",
    )
    problems = trials.table["problem"].unique()
    page.charts(
        {f"Error against cost on {name}": partial(trials.plot, name) for name in problems}, (5.4, 4)
    )
    if len(failed := trials.table.dropna(subset="failure")):
        page.section("Runs that gave no result")
        page.table(
            failed[["problem", "explainer", "budget", "failure"]]
            .drop_duplicates()
            .reset_index(drop=True)
        )
