"""The chart of a surrogate's size against its fidelity."""

from matplotlib.axes import Axes

from xaikit.errors import InputError
from xaikit.plots.performance import plain_chart
from xaikit.results.explanation import Explanation
from xaikit.results.frontier import frontier_chart


def frontier(result: Explanation, *, ax: Axes | None = None) -> Axes:
    """Draw how much of the model's variance and skill is kept by tariffs of each size.

    Parameters
    ----------
    result : Explanation
        A result with ``tables["frontier"]``, such as that of a tariff.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    if "frontier" not in result.tables:
        raise InputError(f"{result.name} has no frontier; explain the model with a tariff.")
    return plain_chart(frontier_chart(result.tables["frontier"]), ax=ax)
