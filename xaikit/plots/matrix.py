"""The chart of agreement between methods."""

import numpy as np
from matplotlib.axes import Axes

from xaikit.comparison.study import Comparison
from xaikit.data.words import number_text
from xaikit.errors import InputError, choices
from xaikit.plots import style


def size_for(methods: int) -> tuple[float, float]:
    """Return the size of a matrix of so many methods."""
    return 2.0 + 0.62 * methods, 1.6 + 0.42 * methods


def agreement(study: Comparison, of: str = "attributions", *, ax: Axes | None = None) -> Axes:
    """Draw how far each two methods agree. Darker cells agree less.

    The diagonal of the distances is each method's noise floor.

    Parameters
    ----------
    study : Comparison
    of : {"attributions", "importances"}
        The distance between attributions, or the rank agreement of importances.
    ax : matplotlib.axes.Axes, optional
    """
    if of == "attributions":
        table, title = study.agreement, "Distance between attributions"
        darkness = table.to_numpy()
    elif of == "importances":
        table, title = study.rank_agreement, "Rank agreement of importances"
        darkness = 1 - table.to_numpy()
    else:
        raise InputError(
            f"There is no agreement of {of!r}; {choices(of, ['attributions', 'importances'])}"
        )
    if table.empty:
        raise InputError(f"No method in this comparison gives {of}.")
    ax = style.axes_for(ax, size_for(len(table)))
    edges = np.arange(len(table) + 1) - 0.5
    ax.pcolormesh(
        edges, edges, darkness, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1.5
    )
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        text = number_text(np.nan if row == column and of == "importances" else value, "z.2f")
        colour = "white" if darkness[row, column] > 0.55 else style.INK
        ax.text(column, row, text, ha="center", va="center", color=colour)
    style.label_matrix(ax, [style.plain(name, 24) for name in table.index])
    ax.set_title(title, fontsize="medium")
    return ax
