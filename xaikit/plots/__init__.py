"""Charts of results. Each accepts matplotlib axes as ``ax``, and returns them without showing."""

from xaikit.plots.attribution import beeswarm, waterfall
from xaikit.plots.components import components
from xaikit.plots.drift import drift
from xaikit.plots.effect import effects, ice, profile
from xaikit.plots.frontier import frontier
from xaikit.plots.importance import importances, terms
from xaikit.plots.outputs import effects_by_output, importances_by_output
from xaikit.plots.pair import pair, scatter, surface
from xaikit.plots.performance import actual_expected, calibration, dislocation, double_lift, lorenz
from xaikit.plots.regional import regional_effects, regions
from xaikit.plots.trust import agreement, curves, side_by_side

__all__ = [
    "actual_expected",
    "agreement",
    "beeswarm",
    "calibration",
    "components",
    "curves",
    "dislocation",
    "double_lift",
    "drift",
    "effects",
    "effects_by_output",
    "frontier",
    "ice",
    "importances",
    "importances_by_output",
    "lorenz",
    "pair",
    "profile",
    "regional_effects",
    "regions",
    "scatter",
    "side_by_side",
    "surface",
    "terms",
    "waterfall",
]
