"""How well a problem's model predicts the target of some rows."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.engine.links import LOG
from xaikit.metrics.experience import TENTHS, Experience, Ranking
from xaikit.metrics.weighted import Estimate
from xaikit.problem.problem import Problem


class Scored:
    """The rows of one split that carry weight, with the model's predictions for them.

    Parameters
    ----------
    has_exposure : bool, optional
        Whether the offset is the log of an exposure. By default, if the model's link is the log.
    """

    def __init__(self, problem: Problem, split: Sample, has_exposure: bool | None = None) -> None:
        self.rows = rows = split.without_zero_weights()
        self._loss = problem.loss
        self.has_exposure = (
            problem.scale.model_link == LOG if has_exposure is None else has_exposure
        )
        self.response = problem.engine.response(rows)
        self.at_zero_offset = predicted = self.response
        self._units: Floats | float = 1.0
        if rows.offset is not None:
            self.at_zero_offset = problem.engine.response(
                replace(rows, offset=None, origin=_all(rows))
            )
            if self.has_exposure:
                self._units = np.exp(rows.offset)
                is_own = problem.scale.model_link == LOG  # then ties survive rounding
                predicted = self.at_zero_offset if is_own else self.response / self._units
        target = np.full(len(rows), np.nan) if rows.target is None else rows.target
        self.experience = Experience(rows.weights * self._units, target / self._units, predicted)

    @cached_property
    def mean(self) -> float:
        """The target's mean per unit of exposure."""
        return float(self.experience.actual.sum() / self.experience.exposure.sum())

    @cached_property
    def loss(self) -> Estimate:
        """The model's loss."""
        assert self.rows.target is not None
        return self._loss(self.rows.target, self.response, self.rows.weights)

    def _loss_of_constant(self) -> Estimate:
        """Return the loss of the best constant: the mean, or the loss's own quantile."""
        assert self.rows.target is not None
        constant, rows = self.mean, self.experience
        if (level := self._loss.quantile) is not None:
            constant = np.quantile(
                rows.observed, level, weights=rows.exposure, method="inverted_cdf"
            )
        return self._loss(
            self.rows.target, np.full(len(self.rows), constant) * self._units, self.rows.weights
        )

    def performance(self) -> dict[str, float]:
        """Return the loss, the skill, the balance and the Gini index, with standard errors."""
        loss, null = self.loss, self._loss_of_constant()
        with np.errstate(all="ignore"):  # a prediction outside the loss's domain makes it infinite
            kept = loss.mean / (null.mean or np.nan)
            influence = Estimate((loss.values - kept * null.values) / null.mean, loss.weights)
            scores = {"loss": loss.mean, "loss_stderr": loss.stderr}
            scores |= {"skill": 1 - kept, "skill_stderr": influence.stderr}
        scores["balance"], scores["balance_stderr"] = self.experience.balance()
        return scores | self.experience.gini()

    def by_tenth(self, ranking: Ranking | None = None) -> pd.DataFrame:
        """Return actual against expected by tenths of the predictions, or of another ranking."""
        table = self.experience.by((ranking or self.experience.ranking).tenths, TENTHS)
        return table.set_axis(pd.RangeIndex(1, TENTHS + 1, name="tenth"))[
            table["rows"].to_numpy() > 0
        ]


def _all(rows: Sample) -> tuple[Sample, np.ndarray]:
    """Return the origin by which a copy of some rows finds their predictions."""
    return rows.origin or (rows, np.arange(len(rows)))
