"""How well a problem's model predicts the target of some rows."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.data.ranks import weighted_quantiles
from xaikit.data.sample import Sample
from xaikit.engine.links import LOG
from xaikit.measures.experience import (
    DECILES,
    FEWEST_ROWS,
    Experience,
    Ranking,
    merged,
    neighbours_merged,
)
from xaikit.measures.weighted import Estimate, Tally, ratio, weighted_expectile
from xaikit.problem.problem import Problem


def why_unassessed(problem: Problem) -> str | None:
    """Return the reason why actual cannot be compared with expected, or None if it can."""
    fewest = min(np.count_nonzero(rows.weights) for rows in problem.splits.values())
    if problem.why_unscored is None and fewest < FEWEST_ROWS:
        return f"totals of fewer than {FEWEST_ROWS} rows would show the outcomes of individuals"
    return problem.why_unscored


class Scored:
    """The rows of one split that have non-zero weight, with the model's predictions for them.

    Parameters
    ----------
    has_exposure : bool, optional
        Whether the offset is the log of an exposure. By default, if the model's link is the log.
    whole : bool
        Whether losses are summed over all of a partitioned table, and not just its sample.
    """

    def __init__(
        self, problem: Problem, split: Sample, has_exposure: bool | None = None, whole: bool = True
    ) -> None:
        rows = split.without_zero_weights()
        if rows.target is not None and why_unassessed(problem):
            rows = replace(rows, target=None, origin=_origin(rows))
        self.rows = rows
        self._problem = problem
        self.is_whole = whole and problem.loss.is_by_row
        is_log = problem.scale.model_link == LOG
        self.has_exposure = is_log if has_exposure is None else has_exposure
        self.response = problem.engine.response(rows)
        self.at_zero_offset = predicted = self.response
        self.units = _units(rows, self.has_exposure)
        if rows.offset is not None:
            without_offset = replace(rows, offset=None, origin=_origin(rows))
            self.at_zero_offset = problem.engine.response(without_offset)
            if self.has_exposure:
                # Avoid dividing by the exposure if possible, since rounding would break ties.
                is_own = is_log and problem.scale.apply_offset is None
                predicted = self.at_zero_offset if is_own else self.response / self.units
        target = np.full(len(rows), np.nan) if rows.target is None else rows.target
        self.experience = Experience(rows.weights * self.units, target / self.units, predicted)

    @cached_property
    def loss(self) -> Estimate:
        """The model's mean loss on these rows, with its standard error."""
        assert self.rows.target is not None
        return self._problem.loss(self.rows.target, self.response, self.rows.weights)

    @cached_property
    def totals(self) -> dict[str, Tally]:
        """The sums that `performance` needs; over every partition, if the loss allows that."""
        experience, problem = self.experience, self._problem
        if self.rows.target is None:
            constant = np.nan
        elif (level := problem.loss.quantile) is not None:
            constant = float(weighted_quantiles(experience.observed, level, experience.exposure))
        elif (level := problem.loss.expectile) is not None:
            constant = weighted_expectile(experience.observed, level, experience.exposure)
        else:
            rate = partial(_observed_rate, self.has_exposure)
            constant = problem.estimate(rate, self.rows, whole=self.is_whole)["rate"].mean
        by_row = partial(_by_row, constant, self.has_exposure)
        return problem.estimate(by_row, self.rows, whole=self.is_whole)

    def performance(self) -> dict[str, float]:
        """Return the loss, the skill, the balance and the Gini index, with standard errors."""
        found = self.totals
        kept, skill_stderr = ratio(found["loss"], found["constant"], found["loss less constant"])
        scores = {"loss": found["loss"].mean, "loss_stderr": found["loss"].stderr}
        scores |= {"skill": 1 - kept, "skill_stderr": skill_stderr}
        scores["balance"], scores["balance_stderr"] = ratio(
            found["excess"], found["size"], found["excess less size"]
        )
        return scores | self.experience.gini()

    def overall(self, label: str) -> pd.DataFrame:
        """Return the totals as a table of one row; over every partition, if `totals` are."""
        sums = self.experience.sums(np.zeros(len(self.rows), np.intp), 1)
        if self.rows.whole is not None:
            found, errors = self.totals, self.totals["excess"]
            sums[4:] *= found["expected"].total / (sums[3] or 1)
            sums[:4, 0] = (
                errors.count,
                *(found[n].total for n in ("exposure", "actual", "expected")),
            )
            sums[4] = (errors.stderr * errors.count) ** 2  # the sample may lack the large claims
        return self.experience.table(sums).set_axis([label])

    def by_decile(self, ranking: Ranking | None = None) -> pd.DataFrame:
        """Return actual and expected totals by decile of the predictions, or of `ranking`."""
        sums = self.experience.sums((ranking or self.experience.ranking).deciles, DECILES)
        table = self.experience.table(merged(sums, neighbours_merged(sums[0])))
        table.index = pd.RangeIndex(1, DECILES + 1, name="tenth")
        return table[table["rows"].to_numpy() > 0]


def experience_of(problem: Problem, rows: Sample) -> Experience:
    """Return the actual and expected values of `rows.without_zero_weights()`, in that order.

    Weights and offsets are allowed for. The actual values are NaN if there is no target.
    """
    return Scored(problem, rows).experience


def _units(rows: Sample, has_exposure: bool) -> Floats | float:
    return np.exp(rows.offset) if has_exposure and rows.offset is not None else 1.0


def _observed_rate(has_exposure: bool, _: Problem, rows: Sample) -> dict[str, Estimate]:
    assert rows.target is not None
    units = _units(rows, has_exposure)
    return {"rate": Estimate(rows.target / units, rows.weights * units)}


def _by_row(
    constant: float, has_exposure: bool, problem: Problem, rows: Sample
) -> dict[str, Estimate]:
    scored = Scored(problem, rows, has_exposure)
    experience, ones = scored.experience, np.ones(len(rows))
    excess, size = experience.expected - experience.actual, np.abs(experience.actual)
    amounts = {name: getattr(experience, name) for name in ("exposure", "actual", "expected")}
    amounts |= {"excess": excess, "size": size, "excess less size": excess - size}
    found = {name: Estimate(values, ones) for name, values in amounts.items()}
    if rows.target is not None:
        null = problem.loss(rows.target, constant * scored.units * ones, rows.weights)
        found |= {"loss": scored.loss, "constant": null, "loss less constant": scored.loss - null}
    return found


def _origin(rows: Sample) -> tuple[Sample, np.ndarray]:
    """Return the sample that these rows were taken from, and their positions in it.

    A modified copy of the rows needs this to reuse their cached predictions.
    """
    return rows.origin or (rows, np.arange(len(rows)))
