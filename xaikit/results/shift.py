"""A change in the mean prediction, split into the change of portfolio and the change of model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from xaikit.data.frames import index_as_columns
from xaikit.data.ranks import largest
from xaikit.data.text import decimals_for, number_text, percent, value_text
from xaikit.files.outputs import WORKBOOK
from xaikit.files.spreadsheets import write_workbook
from xaikit.results import shortcuts
from xaikit.results.base import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BASE_RATE = "(base rate)"


@dataclass(frozen=True, eq=False, repr=False)
class Shift(Result):
    """Why the mean prediction changed. `shift` returns one.

    All amounts are in the units of the prediction, such as money or probability.

    Attributes
    ----------
    means : pandas.DataFrame
        The mean prediction of the ``old`` and ``new`` model (the lines) on the ``old`` and ``new``
        portfolio (the columns).
    features : pandas.DataFrame
        Each feature's part of the `mix`, the `model` and the `total`, which those columns add up
        to. The last line, ``(base rate)``, is the change of model that applies to every row: the
        one that the `typical` row gets.
    stderr : pandas.DataFrame
        The standard errors of ``mix`` and ``model`` in `features`. They measure only what xaikit
        has sampled, and take the two portfolios as given.
    typical : pandas.Series
        Each feature's median or most common value in the old portfolio.
    notes : tuple of str
        What was compared, and anything that was sampled.
    """

    means: pd.DataFrame
    features: pd.DataFrame
    stderr: pd.DataFrame
    typical: pd.Series
    notes: tuple[str, ...] = ()

    @property
    def old(self) -> float:
        """The old model's mean prediction on the old portfolio."""
        return float(self.means["old"]["old"])

    @property
    def new(self) -> float:
        """The new model's mean prediction on the new portfolio."""
        return float(self.means["new"]["new"])

    @property
    def mix(self) -> float:
        """The change that is due to the portfolio, averaged over the two models."""
        return float((self.means["new"] - self.means["old"]).mean())

    @property
    def model(self) -> float:
        """The change that is due to the model, averaged over the two portfolios."""
        return float((self.means.loc["new"] - self.means.loc["old"]).to_numpy().mean())

    @property
    def total(self) -> float:
        """The whole change, `mix` + `model`, which is `new` − `old`."""
        return self.mix + self.model

    @property
    def sentence(self) -> str:
        """The change and its two parts, in words."""
        spec = "+z" + decimals_for([self.total, self.mix, self.model])

        def amount(change: float) -> str:
            share = f" ({'+' * (change > 0)}{percent(change / self.old)})" if self.old > 0 else ""
            return number_text(change, spec) + share if change else "0"

        return (
            f"The mean prediction goes from {value_text(self.old)} to {value_text(self.new)}, a "
            f"change of {amount(self.total)}: {amount(self.mix)} from the mix of rows, and "
            f"{amount(self.model)} from the model."
        )

    @property
    def ranked(self) -> pd.DataFrame:
        """`features`, with those that change the most first."""
        table = self.features
        return table.iloc[largest(np.abs(table["mix"]) + np.abs(table["model"]))]

    def plot(self, *, top: int = 6, unit: str = "", ax: "Axes | None" = None) -> "Axes":
        """Draw the steps from the old mean prediction to the new: first the mix, then the model.

        Parameters
        ----------
        top : int
            How many features get a bar of their own in each of the two parts.
        unit : str
            The unit of the prediction, such as ``"€"``.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.
        """
        return cast("Axes", shortcuts.draw("shift", self, top=top, unit=unit, ax=ax))

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write the chart and the tables as one self-contained HTML page, and return its path."""
        return cast("Path", shortcuts.shift_page(self).save(path))

    def to_excel(self, path: str | os.PathLike[str]) -> Path:
        """Write the tables as a workbook, and return its path."""
        tables = {
            "Guide": pd.DataFrame({"note": [self.sentence, *self.notes]}),
            "Features": self.features.join(self.stderr.add_suffix("_stderr")),
            "Means": self.means.add_suffix(" portfolio"),
            "Typical row": self.typical.map(value_text).to_frame(),
        }
        sheets = {name: index_as_columns(table) for name, table in tables.items()}
        return write_workbook(WORKBOOK.require(path), sheets)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Save it as a file that `load` reads, and return its path."""
        return cast("Path", shortcuts.save(path, shift=self))

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        table = self.ranked
        decimals = int(decimals_for(table, 4)[2:-1])
        return [(self.sentence, table.round(decimals) + 0.0), (" ".join(self.notes), None)]
