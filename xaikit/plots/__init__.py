"""Charts of results. Each takes ``ax``, returns the axes and never shows itself."""

from xaikit.plots.attribution import beeswarm, waterfall
from xaikit.plots.effect import effects
from xaikit.plots.importance import importances
from xaikit.plots.matrix import agreement

__all__ = ["agreement", "beeswarm", "effects", "importances", "waterfall"]
