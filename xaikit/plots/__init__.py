"""Charts of results. Each takes ``ax``, returns the axes and never shows itself."""

from xaikit.plots.attribution import beeswarm, waterfall
from xaikit.plots.effect import effects
from xaikit.plots.importance import importances
from xaikit.plots.individual import ice, profile
from xaikit.plots.matrix import agreement
from xaikit.plots.pair import pair, surface
from xaikit.plots.terms import terms

__all__ = [
    "agreement",
    "beeswarm",
    "effects",
    "ice",
    "importances",
    "pair",
    "profile",
    "surface",
    "terms",
    "waterfall",
]
