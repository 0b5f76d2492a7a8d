"""Permutation importance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import xaikit as xk

_MOST_MODEL_ROWS = 20_000_000
_ENOUGH_DONORS = 500_000
_LABEL_FREE = "prediction"


@dataclass(frozen=True)
class Permutation:
    """How much the loss grows when a feature is taken from other rows.

    It is scored on the problem's test rows, or else its data; donors are drawn from the background
    by weight. Standard errors come from the rows' own differences in loss.

    The label-free form is √(E(η − η permuted)² / 2), in the units of η. It serves when there is
    no target, or when `xaikit.compare` has no test rows on which a loss would mean anything.

    Parameters
    ----------
    repeats : int, optional
        Donors per row. By default 5, or fewer beyond 100,000 rows, where they hardly cut the error.
    loss : str or callable, optional
        See `xaikit.as_loss`; by default the problem's. ``"prediction"`` is the label-free form.
    groups : mapping, optional
        From a group's name to the features to permute together. Other features stay single.
    max_rows : int, optional
        The most rows to score. By default all, except that a black box is asked for at most
        20 million predictions.
    """

    repeats: int | None = None
    loss: str | Callable[..., Any] | None = None
    groups: Mapping[xk.Name, Sequence[xk.Name]] | None = None
    max_rows: int | None = None
    name: str = "permutation"
    first_choice: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for setting in ("repeats", "max_rows"):
            if getattr(self, setting) is not None:
                xk.require_count(setting, getattr(self, setting))
        if self.loss not in (None, _LABEL_FREE):
            xk.as_loss(self.loss)
        if self.groups is not None and not isinstance(self.groups, Mapping):
            raise xk.InputError("groups must be a dict from each group's name to its features.")

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Score every feature or group. The explained rows play no part."""
        groups, loss = self._groups(problem), self._loss(problem)
        population = problem.scoring.without_zero_weights()
        count = self.repeats or min(-(-_ENOUGH_DONORS // len(population)), 5)
        affordable = _MOST_MODEL_ROWS // (count * len(groups))
        most = self.max_rows or (len(population) if problem.engine.route == "tree" else affordable)
        rng = problem.rng("permutation")
        sample = population.subsample(most, rng)
        donors = [problem.background.draw(len(sample), rng) for _ in range(count)]
        score = (
            _PredictionChange(problem, sample)
            if loss is None
            else _LossIncrease(problem, sample, loss)
        )

        estimates = []
        for features in xk.track(list(groups.values())):
            repeats = [
                found
                for part in xk.blocks(count, 5)
                for found in score(features, np.array(donors[part]))
            ]
            values = np.mean([repeat.values for repeat in repeats], axis=0)
            estimates.append(xk.Estimate(values, repeats[0].weights))
        labels = pd.Index(list(groups), tupleize_cols=False)
        importances = score.importances(
            pd.Series([estimate.mean for estimate in estimates], labels),
            pd.Series([estimate.stderr for estimate in estimates], labels),
        )
        notes = score.notes()
        if len(sample) < len(population):
            notes.append(f"Scores {len(sample):,} of the {len(population):,} rows.")
        settings = {"loss": _LABEL_FREE if loss is None else loss.name, "rows": len(sample)}
        settings["repeats"] = count
        return xk.Explanation(importances=importances, settings=settings, notes=notes)

    def _groups(self, problem: xk.Problem) -> dict[xk.Name, list[xk.Name]]:
        groups = {
            name: problem.schema.names(members) for name, members in (self.groups or {}).items()
        }
        grouped = {member for members in groups.values() for member in members}
        singles = [name for name in problem.features if name not in grouped]
        for name, members in groups.items():
            if not members or name in singles:
                raise xk.InputError(
                    f"The group {name!r} needs at least one feature, and a name that no feature "
                    "outside the groups has."
                )
        return groups | {name: [name] for name in singles}

    def _loss(self, problem: xk.Problem) -> xk.Loss | None:
        has_target = problem.scoring.target is not None
        if self.loss is None:
            return problem.loss if has_target and not problem.held_out else None
        if self.loss == _LABEL_FREE:
            return None
        if not has_target:
            raise xk.InputError("A loss needs a target; give the problem one, or leave loss out.")
        return xk.as_loss(self.loss)


class _PredictionChange:
    """The label-free form."""

    def __init__(self, problem: xk.Problem, sample: xk.Sample) -> None:
        self._problem, self._sample = problem, sample
        self._eta = problem.engine.predict(sample)

    def __call__(self, features: list[xk.Name], donors: xk.Ints) -> list[xk.Estimate]:
        repeats = self._problem.engine.permuted(self._sample, features, donors)
        return [xk.Estimate((eta - self._eta) ** 2 / 2, self._sample.weights) for eta in repeats]

    def importances(self, means: pd.Series, stderr: pd.Series) -> xk.Importances:
        roots = means**0.5
        return xk.Importances(roots, "prediction change", stderr=(stderr / (2 * roots)).fillna(0.0))

    def notes(self) -> list[str]:
        if self._problem.held_out and self._sample.target is not None:
            return ["Label-free: with no test rows, the loss might be the one on training data."]
        return []


class _LossIncrease:
    """The form that needs a target."""

    def __init__(self, problem: xk.Problem, sample: xk.Sample, loss: xk.Loss) -> None:
        assert sample.target is not None
        loss.check_target(sample.target)
        self._problem, self._sample, self._target, self._loss = problem, sample, sample.target, loss
        self._clipped = 0
        self._baseline = self._score(problem.engine.response(sample))

    def __call__(self, features: list[xk.Name], donors: xk.Ints) -> list[xk.Estimate]:
        repeats = self._problem.engine.permuted(self._sample, features, donors, response=True)
        return [self._score(permuted) - self._baseline for permuted in repeats]

    def importances(self, means: pd.Series, stderr: pd.Series) -> xk.Importances:
        baseline, unit = self._baseline.mean, self._loss.label
        return xk.Importances(means, "loss increase", stderr=stderr, baseline=baseline, unit=unit)

    def notes(self) -> list[str]:
        notes = []
        if self._problem.test is None or self._problem.held_out:
            notes.append("The loss is scored on data, which the model may have been trained on.")
        if self._clipped:
            notes.append(
                f"Log loss clips {self._clipped:,} predictions, permuted ones included, to within "
                f"{xk.LOG_LOSS_EPSILON:g} of 0 or 1."
            )
        return notes

    def _score(self, predictions: xk.Floats) -> xk.Estimate:
        estimate = self._loss(self._target, predictions, self._sample.weights)
        if not np.isfinite(estimate.mean):
            raise xk.InputError(
                f"The {self._loss.label} is not finite for the model's predictions, which run from "
                f"{predictions.min():.6g} to {predictions.max():.6g}; set another loss."
            )
        self._clipped += self._loss.clipped_rows(predictions)
        return estimate
