"""The only module through which results call the higher layers that plot and export them.

The imports are lazy, so computing a result never loads matplotlib or Jinja.
"""

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from xaikit.plots.shortcuts import (
        ComparisonPlots as ComparisonPlots,
        ExplanationPlots as ExplanationPlots,
        OutputPlots as OutputPlots,
    )


def explanation_plots(explanation: Any) -> "ExplanationPlots":
    """Return the charts of an explanation."""
    from xaikit.plots.shortcuts import ExplanationPlots

    return ExplanationPlots(explanation)


def comparison_plots(comparison: Any) -> "ComparisonPlots":
    """Return the charts of a comparison."""
    from xaikit.plots.shortcuts import ComparisonPlots

    return ComparisonPlots(comparison)


def output_plots(results: Any) -> "OutputPlots":
    """Return the charts that overlay several outputs."""
    from xaikit.plots.shortcuts import OutputPlots

    return OutputPlots(results)


def output_reports() -> Any:
    """Return the module that writes the page, the sheets and the JSON of several outputs."""
    from xaikit.report import outputs

    return outputs


def draw(chart: str, *arguments: Any, **options: Any) -> Any:
    """Draw the chart of a `Ladder`, `Disagreement`, `Shift` or `Trials`, and return its axes."""
    from xaikit.plots.shortcuts import SINGLE_CHARTS

    return SINGLE_CHARTS[chart](*arguments, **options)


def shift_page(shift: Any) -> Any:
    """Return a `Shift` as a `Document`."""
    from xaikit.report.shift import page_of

    return page_of(shift)


def save(path: Any, **fields: Any) -> Any:
    """Save results in the format of a study, and return the path."""
    from xaikit.comparison.saving import save

    return save(path, fields)


def page(comparison: Any) -> str:
    """Return a comparison's review as HTML."""
    from xaikit.report.review import render

    return render(comparison)


def sheets(comparison: Any) -> dict[str, pd.DataFrame]:
    """Return a comparison's tables for a spreadsheet."""
    from xaikit.report.exports import sheets

    return sheets(comparison)


def json_text(comparison: Any) -> str:
    """Return a comparison's tables as JSON."""
    from xaikit.report.exports import to_json

    return to_json(comparison)
