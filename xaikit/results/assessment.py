"""Results that describe the data, the model's performance, and a challenger model's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.data.text import value_text
from xaikit.measures.changes import LARGE_CHANGE
from xaikit.results.base import Result
from xaikit.results.explanation import Explanation
from xaikit.results.impact import Impact

THIN_ROWS = 30
_THIN_RANGE = 0.1  # a sparse tail is reported only if it spans this share of the feature's range


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """A summary of the data, and of how well the model predicts its target.

    The splits are ``train`` and ``test``, or just ``data`` if there are no test rows. The grouped
    tables (`calibration`, `bands` and `cells`) all have the totals ``rows``, ``exposure``,
    ``actual`` and ``expected``; the standard error ``actual_stderr``; and the ``gap`` between
    actual and expected (see `is_ratio`), with its ``stderr``. Their last three columns are for
    ``extend.ratio_intervals``. `bands` and `cells` cover the last split.

    Attributes
    ----------
    data : pandas.DataFrame
        One row per split: the number of ``rows``, how many have zero weight (``weightless``), the
        total ``exposure``, the ``observed`` and ``predicted`` means, and hashes of the ``data`` and
        of the model's ``predictions``.
    features : pandas.DataFrame
        One row per feature: its number of ``levels``, or its ``lowest`` and ``highest`` value; the
        share of the training exposure in which it is ``missing``; the shares of the test exposure
        in which it is missing (``missing_test``), ``unseen`` in training or ``outside`` the
        training range; and the share of the variance of the target's ranks that it explains
        ``alone``.
    performance : pandas.DataFrame
        One row per split: the ``loss``, the ``skill`` (the share by which the loss is lower than
        that of a constant prediction), the ``balance`` (the share by which the predictions' total
        exceeds the target's) and the ``gini`` index, with standard errors. Empty without a target.
    calibration : mapping
        For each split, a table by decile of the predictions, lowest first. The deciles are weighted
        by exposure, and their index is named ``tenth``.
    lorenz : pandas.DataFrame
        Each split's Lorenz curve, unless the target has negative values.
    bands : mapping
        For each feature, a table by about a dozen ranges of its values, or by its largest levels.
    cells : mapping
        For each feature, a table by each ``value`` of its grid, with the number of
        ``training_rows``. The index is the position in the grid, or −1 for values that are not in
        the grid. A value with too few rows has totals of zero, and ``counted_at`` names the value
        that its rows were added to.
    is_ratio : bool
        Whether a gap is actual / expected − 1. If any target or prediction is negative, it is
        instead actual − expected, divided by the target's mean absolute value.
    predicts_mean : bool
        False if the predictions' total need not match the target's, as for a quantile or a hazard.
    notes : tuple of str
        Remarks on anything that was sampled or clipped.
    why_unassessed : str or None
        The reason why `performance` is empty, if it is.
    likely_mistake : str or None
        A mistake in the arguments of `Problem` that would explain a large gap between the
        predictions' total and the target's, and how to correct it.
    fewest_rows : int
        The smallest group for which a total of the target is shown. Smaller groups are merged, to
        protect individuals.
    folds : pandas.DataFrame or None
        For `Folds`, the ``rows`` of each fold and the `performance` of its model on them.
    one_hot : tuple of tuples of names
        The sets of features that look like one-hot columns, and are not in a group.
    totals : pandas.DataFrame or None
        One row per split, with the columns of the grouped tables. None without a target.
    overlap : pandas.Series or None
        How many test ``rows`` were compared with the training rows, and how many are ``identical``
        to one of them in their features, weight, offset and target. ``share`` estimates the share
        that are copies, and not matches by chance, with its ``stderr``. None without test rows or
        a target.
    unknown : pandas.DataFrame or None
        One row per column whose levels the model records: the ``share`` of the last split's
        exposure with a level that the model does not know, and the first few of those ``levels``.
    """

    data: pd.DataFrame
    features: pd.DataFrame
    performance: pd.DataFrame
    calibration: Mapping[str, pd.DataFrame]
    lorenz: pd.DataFrame
    bands: Mapping[Name, pd.DataFrame]
    cells: Mapping[Name, pd.DataFrame]
    is_ratio: bool
    predicts_mean: bool
    notes: tuple[str, ...]
    why_unassessed: str | None = None
    likely_mistake: str | None = None
    fewest_rows: int = 1
    folds: pd.DataFrame | None = None
    one_hot: tuple[tuple[Name, ...], ...] = ()
    totals: pd.DataFrame | None = None
    overlap: pd.Series | None = None
    unknown: pd.DataFrame | None = None

    @property
    def split(self) -> str:
        """The split that `bands` and `cells` cover: ``"test"``, or else ``"data"``."""
        return str(self.data.index[-1])

    def thin_part(self, feature: Name) -> str:
        """Describe the levels or tails of a feature that have few training rows; "" if none do."""
        if feature not in self.cells:  # a group of features
            return ""
        cells, levels = self.cells[feature], self.features["levels"].to_dict()[feature]
        if not np.isnan(levels):
            count = int(cells["training_rows"][cells.index >= 0].between(1, THIN_ROWS - 1).sum())
            return f"in {count:,} of its {levels:,.0f} levels" if count else ""
        cells = cells[[not isinstance(value, str) for value in cells["value"]]]
        values, counts = list(cells["value"]), np.cumsum(cells["training_rows"].to_numpy())
        if len(values) < 3 or counts[-1] < 2 * THIN_ROWS:
            return ""
        low, high = np.searchsorted(counts, [THIN_ROWS, counts[-1] - THIN_ROWS + 1])
        least, tails = _THIN_RANGE * (values[-1] - values[0]), []
        if low > 0 and values[low - 1] - values[0] >= least:
            tails.append(f"up to {value_text(values[low - 1])}")
        if values[-1] - values[high] >= least:
            tails.append(f"over {value_text(values[high])}")
        return " or ".join(tails)

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        shown = {"Data": self.data, "Performance": self.performance}
        return [(title, table) for title, table in shown.items() if not table.empty]


@dataclass(frozen=True, eq=False, repr=False)
class PartAssessment(Result):
    """One part of a `Product`, assessed on its own data and against its own target.

    Attributes
    ----------
    assessment : Assessment
        The part's data and performance.
    model : str
        What kind of model it is.
    roles : mapping
        The names of its ``target``, and of any ``weight`` and ``offset``.
    loss : str
        The loss by which it is scored.
    output : label or None
        For a classifier, the class whose probability it supplies.
    notes : tuple of str
        What was assumed or left out.
    """

    assessment: Assessment
    model: str
    roles: Mapping[str, str]
    loss: str
    output: Name = None
    notes: tuple[str, ...] = ()

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        return [(self.model, None), *self.assessment._sections()]


@dataclass(frozen=True, eq=False, repr=False)
class Challenge(Result):
    """A challenger model compared with the model, on the test rows if there are any.

    Attributes
    ----------
    name : str
        The challenger's name.
    performance : pandas.DataFrame
        As in `Assessment`, with a row for the ``model`` and one for the ``challenger``. A last row,
        ``gap``, has the challenger's loss minus the model's, with its paired standard error. Empty
        without a target.
    is_ratio : bool
        Whether the change in a prediction is challenger / model − 1. Unless both models'
        predictions are always positive, it is challenger − model.
    changes : pandas.Series
        The weighted quantiles of the change.
    dislocation : pandas.Series
        The share of the exposure in each range of the change.
    double_lift : pandas.DataFrame
        Actual and expected totals by decile of the change, with the ``challenger``'s expected
        total.
    explanation : Explanation or None
        An additive surrogate fitted to the change. It holds no individual rows.
    notes : tuple of str
        Remarks on any sampling, or on why there is no `explanation`.
    impact : Impact or None
        The challenger as a proposal against the model in force, with the real mean change by band
        of each feature. It holds no individual rows. None in a study saved by version 0.1.
    """

    name: str
    performance: pd.DataFrame
    is_ratio: bool
    changes: pd.Series
    dislocation: pd.Series
    double_lift: pd.DataFrame
    explanation: Explanation | None
    notes: tuple[str, ...]
    impact: Impact | None = None

    @property
    def gain(self) -> float:
        """The share by which the challenger's loss is lower than the model's; NaN if unknown."""
        if self.performance.empty or not np.isfinite(self.performance["loss"]).all():
            return np.nan
        own, _, gap = self.performance["loss"]
        return float(-gap / (own or 1)) if abs(gap) > 1e-12 * abs(own) else 0.0

    @property
    def standard_errors(self) -> float:
        """How many standard errors the two losses are apart; NaN if unknown."""
        if not abs(self.gain) > 0:
            return self.gain
        gap, stderr = (abs(self.performance[name]["gap"]) for name in ("loss", "loss_stderr"))
        return float(gap / (stderr or 1e-6 * gap))

    @property
    def moved(self) -> float:
        """The share of the exposure whose prediction would change by over 10%."""
        ranges = self.dislocation.reset_index()
        is_large = (ranges["from"] >= LARGE_CHANGE) | (ranges["to"] <= -LARGE_CHANGE)
        return float(ranges["exposure"][is_large].sum())

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        change = "challenger ÷ model − 1" if self.is_ratio else "challenger − model, as a share"
        return [
            (f"Challenger: {self.name}", None if self.performance.empty else self.performance),
            (
                f"Share of the exposure by change in prediction ({change})",
                self.dislocation.to_frame(),
            ),
        ]
