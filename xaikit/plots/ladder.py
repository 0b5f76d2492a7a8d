"""The chart of a ladder."""

import numpy as np
from matplotlib.axes import Axes

from xaikit.plots import style
from xaikit.results.ladder import Ladder


def ladder(result: Ladder, *, ax: Axes | None = None) -> Axes:
    """Draw each rung's held-out loss, with the 95% interval of its gap to the black box.

    Parameters
    ----------
    result : Ladder
    ax : matplotlib.axes.Axes, optional
    """
    rungs = result.rungs
    ax = style.axes_for(ax, style.size_for_rows(len(rungs)), grid="x")
    rows, errors = np.arange(len(rungs)), 1.96 * rungs["behind_stderr"].to_numpy()
    losses = rungs["loss"].to_numpy()
    ax.axvline(losses[-1], color=style.RED, linewidth=1, linestyle=":")
    ax.errorbar(losses[:-1], rows[:-1], xerr=errors[:-1], fmt="o", color=style.BLUE, linewidth=1)
    ax.plot(losses[-1], rows[-1], "D", color=style.RED)
    style.label_rows(ax, [style.plain(name, 48) for name in rungs.index])
    ax.set_xlabel(
        style.plain(f"Held-out {result.loss}; 95% intervals of the gap to the black box", 120)
    )
    return ax
