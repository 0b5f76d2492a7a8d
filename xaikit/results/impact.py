"""How proposed prices differ from those in force, for the same policies."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.data.text import joined, number_text, percent
from xaikit.errors import InputError
from xaikit.files.outputs import WORKBOOK
from xaikit.files.spreadsheets import write_workbook
from xaikit.measures.changes import LARGE_CHANGE, cost_of_cap
from xaikit.results import shortcuts
from xaikit.results.base import Result


class Words(NamedTuple):
    """What the two sides, the rows and their total are called in sentences and charts."""

    old: str
    new: str
    rows: str
    total: str
    rebalanced: str


WORDS = {
    "prices": Words("in force", "proposed", "policies", "premium", "at equal revenue"),
    "challenger": Words("model", "challenger", "rows", "predicted total", "at equal totals"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Impact(Result):
    """Proposed prices against those in force, for the same policies. `impact` returns one.

    A *price* is a prediction per unit of exposure, and *premium* is price times exposure. Every
    change is proposed / in force − 1, so a positive change is a rise. A group's change is that of
    its total premium. *Winners* fall by over 10%, and *losers* rise by over 10%.

    Attributes
    ----------
    totals : pandas.Series
        The number of ``rows``, their ``exposure``, and their premium ``in_force`` and ``proposed``.
    change : float
        The change in the total premium.
    unit : float or None
        None if all prices are positive. Otherwise a ratio has no meaning, so every change is
        (proposed − in force) / `unit`, the mean absolute price in force. Shares of the premium are
        then shares of the exposure.
    bands : pandas.DataFrame
        For each range of the change: its number of ``rows``, and its shares of the ``policies``,
        the ``exposure`` and the ``premium`` in force.
    quantiles : pandas.Series
        The quantiles of the change, weighted by exposure.
    by_feature : mapping
        For each feature of either model, a table by band: its ``rows`` and ``exposure``, the mean
        price ``in_force`` and ``proposed``, their ``change``, and the shares of its policies that
        are ``winners`` and ``losers``. This is what really happens to the band's policies, through
        all of their features. Bands of fewer than 10 rows are merged.
    profiles : pandas.DataFrame
        What most sets the ``winners`` and ``losers`` apart: for each ``group``, up to three
        features with a ``band``, its ``share`` of the group's policies and its share ``overall``.
    caps : pandas.DataFrame
        The result of `capped` for some usual caps.
    rebalanced : Impact or None
        The same at equal revenue: with all proposed prices scaled (or, if there is a `unit`,
        shifted) to the total in force. It has no `movers`, and its own `rebalanced` is None.
    movers : pandas.DataFrame or None
        The policies with the highest and the lowest changes, by their position in the table, with
        any ``label``, their prices, their ``change`` and the main ``reasons`` in words.
    reasons : pandas.DataFrame or None
        Each feature's part of each mover's change. ``(base rate)`` is the part that all policies
        share. A line adds up to the mover's ``change``.
    notes : tuple of str
        What was compared, and anything that was estimated or left out.
    wording : {"prices", "challenger"}
        Whether sentences speak of prices and policies, or of a model and its challenger.
    spread : pandas.DataFrame or None
        The ``rows``, ``exposure`` and ``premium`` at each ``change``, which `capped` uses.
    """

    totals: pd.Series
    change: float
    unit: float | None
    bands: pd.DataFrame
    quantiles: pd.Series
    by_feature: Mapping[Name, pd.DataFrame]
    profiles: pd.DataFrame
    caps: pd.DataFrame
    rebalanced: "Impact | None" = None
    movers: pd.DataFrame | None = None
    reasons: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    wording: str = "prices"
    spread: pd.DataFrame | None = None

    @property
    def words(self) -> Words:
        """What the two sides are called."""
        return WORDS[self.wording]

    @property
    def formula(self) -> str:
        """How a change is calculated, such as ``proposed ÷ in force − 1``."""
        old, new = self.words[:2]
        if self.unit is None:
            return f"{new} ÷ {old} − 1"
        return f"({new} − {old}) ÷ {number_text(self.unit, ',.4g' if self.unit < 1e3 else ',.0f')}"

    @property
    def winners(self) -> pd.Series:
        """The totals of `bands` for the policies whose price falls by over 10%."""
        return self.bands[self.bands.index.get_level_values("to") <= -LARGE_CHANGE].sum()

    @property
    def losers(self) -> pd.Series:
        """The totals of `bands` for the policies whose price rises by over 10%."""
        return self.bands[self.bands.index.get_level_values("from") >= LARGE_CHANGE].sum()

    @property
    def differences(self) -> pd.Series:
        """How much the change differs between each feature's bands, largest first.

        It is the standard deviation of the bands' changes, weighted by exposure.
        """
        sizes = [
            math.sqrt(np.cov(table["change"], aweights=table["exposure"], ddof=0))
            for table in self.by_feature.values()
        ]
        index = pd.Index(list(self.by_feature), name="feature", tupleize_cols=False)
        return pd.Series(sizes, index).sort_values(ascending=False, kind="stable")

    @property
    def sentence(self) -> str:
        """The overall change, and how many win and lose, in words."""
        words, up, down = self.words, self.losers, self.winners
        text = (
            f"The {words.total} changes by {number_text(self.change, '+z,.1%')} ({self.formula}). "
            f"Of the {self.totals['rows']:,.0f} {words.rows}, {percent(up['policies'])} rise by "
            f"over {LARGE_CHANGE:.0%} and {percent(down['policies'])} fall by over "
            f"{LARGE_CHANGE:.0%}; they hold {percent(up['premium'])} and "
            f"{percent(down['premium'])} of the {words.total if self.unit is None else 'exposure'}."
        )
        if (level := self.rebalanced) is not None:
            text += (
                f" {words.rebalanced.capitalize()}, {percent(level.losers['policies'])} rise and "
                f"{percent(level.winners['policies'])} fall by that much."
            )
        return text

    def capped(self, cap: float, floor: float | None = None) -> pd.Series:
        """Return what it costs to limit how far any policy's price changes.

        Parameters
        ----------
        cap : float
            The largest rise, such as 0.15 for 15%.
        floor : float, optional
            The largest fall, such as 0.1 for 10%. By default, falls are not limited.

        Returns
        -------
        pandas.Series
            The shares of the ``policies`` and of the ``premium`` in force that are held at a limit;
            the premium that is given up, as an amount (``cost``) and as a share of the premium in
            force (``cost_share``); the overall ``change`` that is left; and the ``uplift`` of all
            proposed prices that wins the cost back within the limits, or NaN if none does.
        """
        for name, limit in {"cap": cap, "floor": 0 if floor is None else floor}.items():
            if isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) >= 0:
                raise InputError(
                    f"The {name} cannot be {limit!r}; give a share of 0 or more, such as 0.15 for "
                    "15%."
                )
        if (spread := self.spread) is not None:
            return cost_of_cap(spread, cap, np.inf if floor is None else floor, self.unit is None)
        if floor is not None or cap not in self.caps.index:
            raise InputError(
                "An impact that is saved, or part of a study, holds no rows, so it knows only the "
                f"caps {joined(self.caps.index, 10)} with no floor; run xk.impact for any other."
            )
        return cast("pd.Series", self.caps.loc[cap])

    def without_rows(self) -> "Impact":
        """Return a copy that holds only totals: no `movers`, `reasons` or `spread`."""
        level = self.rebalanced and self.rebalanced.without_rows()
        return replace(self, rebalanced=level, movers=None, reasons=None, spread=None)

    @property
    def plot(self) -> "shortcuts.ImpactPlots":
        """The charts: ``plot.bands()``, ``plot.feature(name)`` and ``plot.caps()``."""
        return shortcuts.impact_plots(self)

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write the charts and tables, with any `movers`, as one HTML page; return its path."""
        return cast("Path", shortcuts.impact_reports().page_of(self).save(path))

    def to_excel(self, path: str | os.PathLike[str]) -> Path:
        """Write the tables, with any `movers`, as a workbook, and return its path."""
        return write_workbook(WORKBOOK.require(path), shortcuts.impact_reports().workbook(self))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Save it `without_rows`, as a file that `load` reads, and return its path."""
        return cast("Path", shortcuts.save(path, impact=self.without_rows()))

    @property
    def labelled_bands(self) -> pd.DataFrame:
        """`bands`, with each range in words, such as ``+5% to +10%``."""

        def label(low: float, high: float) -> str:
            start, end = (number_text(edge, "+.0%") for edge in (low, high))
            if np.isinf([low, high]).any():
                return f"below {end}" if np.isinf(low) else f"above {start}"
            return f"{start} to {end}"

        labels = [label(*ends) for ends in self.bands.index]
        return self.bands.set_axis(pd.Index(labels, name="change"))

    @property
    def portraits(self) -> list[str]:
        """`profiles` in words: a sentence for the losers and one for the winners, if they exist."""
        sentences = []
        for group, lines in self.profiles.groupby("group", sort=False):
            traits = [
                f"{line.share:.0%} have {line.feature} {line.band} (against {line.overall:.0%})"
                for line in lines.itertuples()
            ]
            traits[0] = f"{traits[0][:-1]} of all {self.words.rows})"
            sentences.append(
                f"Of the {self.words.rows} that {'rise' if group == 'losers' else 'fall'} by over "
                f"{LARGE_CHANGE:.0%}, {joined(traits)}."
            )
        return sentences

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        words, shares = self.words, self.labelled_bands[["policies", "premium"]]
        shares = shares.set_axis([words.rows, words.total], axis=1)
        if (level := self.rebalanced) is not None:
            others = level.labelled_bands[["policies", "premium"]].set_axis(shares.columns, axis=1)
            shares = pd.concat({"as it is": shares, words.rebalanced: others}, axis=1)
        table = shares[shares.any(axis=1)].map(percent)
        texts = [*self.portraits, " ".join(self.notes)]
        return [(self.sentence, table), *((text, None) for text in texts if text)]
