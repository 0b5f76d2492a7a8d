"""The charts that are reached through ``result.plot``."""

from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from matplotlib.axes import Axes

from xaikit import plots
from xaikit.comparison.comparison import Comparison
from xaikit.plots import impact, style
from xaikit.plots.drift import shift
from xaikit.plots.trials import critical_difference, error_against_cost, mean_agreement
from xaikit.plots.trust import disagreement
from xaikit.results.explanation import Explanation
from xaikit.results.impact import Impact
from xaikit.results.ladder import Ladder


def ladder(result: Ladder, *, ax: Axes | None = None) -> Axes:
    """Draw the test loss of each model in a `Ladder`, with a 95% interval against the black box."""
    rungs = result.rungs
    ax = style.axes_for(ax, style.size_for_rows(len(rungs)), grid="x")
    rows, errors = np.arange(len(rungs)), 1.96 * rungs["behind_stderr"].to_numpy()
    losses = rungs["loss"].to_numpy()
    ax.axvline(losses[-1], color=style.RED, linewidth=1, linestyle=":")
    ax.errorbar(losses[:-1], rows[:-1], xerr=errors[:-1], fmt="o", color=style.BLUE, linewidth=1)
    ax.plot(losses[-1], rows[-1], "D", color=style.RED)
    style.label_rows(ax, [style.plain(name, 48) for name in rungs.index])
    label = f"Held-out {result.loss}; 95% intervals of the gap to the black box"
    ax.set_xlabel(style.plain(label, 120))
    return ax


Options = ParamSpec("Options")
Drawn = TypeVar("Drawn")

SINGLE_CHARTS: dict[str, Callable[..., object]] = {
    "disagreement": disagreement,
    "ladder": ladder,
    "shift": shift,
    "pairs": mean_agreement,
    "ranks": critical_difference,
    "trials": error_against_cost,
}


def _bound(
    chart: Callable[Concatenate[Any, Options], Drawn], source: Any
) -> Callable[Options, Drawn]:
    bound = partial(chart, source)
    bound.__doc__ = chart.__doc__
    return bound


class ExplanationPlots:
    """The charts of one explanation: see `xaikit.plots`."""

    def __init__(self, explanation: Explanation) -> None:
        self.importances = _bound(plots.importances, explanation)
        self.effects = _bound(plots.effects, explanation)
        self.waterfall = _bound(plots.waterfall, explanation)
        self.beeswarm = _bound(plots.beeswarm, explanation)
        self.scatter = _bound(plots.scatter, explanation)
        self.components = _bound(plots.components, explanation)
        self.terms = _bound(plots.terms, explanation)
        self.ice = _bound(plots.ice, explanation)
        self.frontier = _bound(plots.frontier, explanation)
        self.profile = _bound(plots.profile, explanation)
        self.pair = _bound(plots.pair, explanation)
        self.surface = _bound(plots.surface, explanation)
        self.regions = _bound(plots.regions, explanation)
        self.regional_effects = _bound(plots.regional_effects, explanation)


class ImpactPlots:
    """The charts of an `Impact`."""

    def __init__(self, result: Impact) -> None:
        self.bands = _bound(impact.bands, result)
        self.feature = _bound(impact.feature, result)
        self.caps = _bound(impact.caps, result)


class OutputPlots:
    """The charts that overlay every class or output: see `xaikit.plots`."""

    def __init__(self, results: Any) -> None:
        self.importances = _bound(plots.importances_by_output, results)
        self.effects = _bound(plots.effects_by_output, results)


class ComparisonPlots:
    """The charts of a comparison: see `xaikit.plots`."""

    def __init__(self, study: Comparison) -> None:
        self.importances = _bound(plots.importances, study)
        self.effects = _bound(plots.effects, study)
        self.agreement = _bound(plots.agreement, study)
        self.curves = _bound(plots.curves, study)
        self.side_by_side = _bound(plots.side_by_side, study)
        self.calibration = _bound(plots.calibration, study)
        self.lorenz = _bound(plots.lorenz, study)
        self.actual_expected = _bound(plots.actual_expected, study)
        self.drift = _bound(plots.drift, study)
        self.double_lift = _bound(plots.double_lift, study)
        self.dislocation = _bound(plots.dislocation, study)
