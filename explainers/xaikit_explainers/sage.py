"""SAGE: Shapley values of the model's loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import VALUES_PER_BATCH, Bools, Floats, Ints, shapley_of_tables, track
from xaikit_explainers.common import require_optional_counts
from xaikit_explainers.losses import (
    LABEL_FREE,
    MAX_MODEL_ROWS,
    chosen_loss,
    finite_loss,
    loss_notes,
    require_loss,
)

_DRAWS = 32  # predictions behind a coalition value that is not exact
_PAIRS = 32  # of orders, at least, over all the batches of rows
_FEWEST_ROWS = 64
_ENOUGH_PREDICTIONS = 1_000_000  # beyond this, a black box gets more rows but not more orders


@dataclass(frozen=True)
class SAGE:
    """Shapley additive global importance: each feature's fair share of the model's gain in loss.

    The values add up to the loss of the base value minus the loss of the model, on the test rows if
    there are any. Unknown features are averaged out on the link scale. A negative value means that
    the model's use of a feature does harm. The standard errors cover the rows and all sampling.

    Without a target, the loss is the squared gap to the model's own link-scale prediction. The
    values are then Shapley effects: shares of that prediction's variance, which add up to 1.

    Parameters
    ----------
    value_function : {"marginal", "conditional"}
        Whether unknown features come from any background row, or are drawn given the known ones.
        Marginal values show what the model uses, and conditional ones what is informative.
    loss : str or callable, optional
        See `xaikit.extend.as_loss`; by default the problem's loss. ``"prediction"`` selects Shapley
        effects, as does a comparison that has no test rows.
    max_rows : int, optional
        The maximum number of rows to score. By default, as many as 20 million predictions allow.
    name : str
        The name of this explainer in results and comparisons.

    References
    ----------
    Covert, I., Lundberg, S. and Lee, S.-I. (2020). Understanding global feature contributions with
    additive importance measures. NeurIPS. arXiv:2004.00668.

    Owen, A. (2014). Sobol' indices and Shapley value. SIAM/ASA Journal on Uncertainty
    Quantification 2(1), 245–251.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [0, 0, 1, 1], "power": [0, 1, 0, 1]})
    >>> problem = xk.Problem(lambda X: 2 * X["age"] + X["power"], data)
    >>> xk.explain(problem, "sage").importances.values.round(6).to_dict()
    {'age': 0.8, 'power': 0.2}
    """

    value_function: str = "marginal"
    loss: str | Callable[..., Any] | None = None
    max_rows: int | None = None
    name: str = "sage"

    def __post_init__(self) -> None:
        if self.value_function not in ("marginal", "conditional"):
            raise xk.InputError(
                f"There is no value function {self.value_function!r}; choose 'marginal' or "
                "'conditional'."
            )
        require_optional_counts(2, max_rows=self.max_rows)
        require_loss(self.loss)

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Compute every feature's share of the gain in loss. `rows` is not used."""
        loss, population = chosen_loss(problem, self.loss), problem.scoring.without_zero_weights()
        estimator, notes = "marginal", []
        if self.value_function == "conditional":
            estimator = problem.engine.conditional.resolve("auto")
            notes.append(
                "No estimator clearly beats independent features, so the values are marginal."
                if estimator == "marginal"
                else f"Unknown features are drawn by the {estimator} estimator."
            )
        game = _LossGame(problem, loss, estimator)
        plan, rng = game.plan(len(population), self.max_rows), problem.rng("sage")
        sample = population.subsample(plan.rows, rng)
        game.require_scorable(sample)
        credits = []
        for batch in track(np.array_split(rng.permutation(len(sample)), plan.batches)):
            own = sample.take(np.sort(batch))
            credits.append(game.sampled(own, plan, rng) if plan.pairs else game.enumerated(own))

        means, stderr = _summary(credits, as_shares=loss is None)
        importances = xk.Importances(
            pd.Series(means, problem.features),
            "share of variance" if loss is None else "loss reduction",
            stderr=pd.Series(stderr, problem.features),
            unit="" if loss is None else loss.label,
            quadratic=True,
        )
        notes += loss_notes(problem, loss, game.clipped)
        if len(sample) < len(population):
            notes.append(f"Scores {len(sample):,} of the {len(population):,} rows.")
        settings = {
            "loss": LABEL_FREE if loss is None else loss.name,
            "rows": len(sample),
            "orders": 2 * plan.pairs * plan.batches or None,
            "draws": plan.draws or None,
            "estimator": "paired orders" if plan.pairs else "exact enumeration",
        }
        return xk.Explanation(importances=importances, settings=settings, notes=notes)


class _Plan(NamedTuple):
    rows: int
    batches: int  # of rows; each has its own orders and draws
    pairs: int  # of an order and its reverse, for each batch; 0 to enumerate the coalitions
    draws: int  # for each coalition value; 0 if the values are exact


class _Credits(NamedTuple):
    values: Floats  # (pairs of orders, features, units); a unit is a row, for most losses
    weights: Floats


class _LossGame:
    """The game in which a coalition's payoff is the reduction in each row's loss."""

    def __init__(self, problem: xk.Problem, loss: xk.Loss | None, estimator: str) -> None:
        self._problem, self._loss, self._estimator = problem, loss, estimator
        self._engine, self._count = problem.engine, len(problem.features)
        self.clipped = 0

    def plan(self, size: int, max_rows: int | None) -> _Plan:
        """Spend the budget on rows first, because they cause most of the error."""
        count, budget = self._count, self._problem.afford(MAX_MODEL_ROWS, 1)
        exact = self._engine.coalition_cost() if self._estimator == "marginal" else np.inf
        per_pair = 2 * count * int(min(exact, _DRAWS))
        is_by_row = self._loss is None or self._loss.is_by_row  # or else rows cannot be batched
        fewest = 2 if is_by_row else _PAIRS // 2
        rows = min(size, max_rows or max(budget // (fewest * per_pair), _FEWEST_ROWS))
        spare = (budget if exact == 1 else min(budget, _ENOUGH_PREDICTIONS)) // rows
        pairs = int(np.clip(spare // per_pair, fewest, _PAIRS))
        if count < 16 and exact * 2**count <= max(pairs * per_pair, min(spare, _PAIRS * per_pair)):
            pairs, draws, batches, values = 0, 0, 1, 2**count
        else:
            draws, batches = _DRAWS * (exact > _DRAWS), -(-_PAIRS // pairs)
            values = 2 * count * max(pairs, draws)
        batches = min(max(batches, -(-rows * values // VALUES_PER_BATCH)), rows)
        return _Plan(rows, batches if is_by_row else 1, pairs, draws)

    def require_scorable(self, rows: xk.Sample) -> None:
        """Raise unless the loss suits the rows, and follows from link-scale predictions."""
        if self._loss is None:
            return
        self._loss.check_target(np.asarray(rows.target))
        scale, eta = self._problem.scale, self._engine.predict(rows)
        if scale.link.name == "softmax":
            raise xk.NotApplicable(
                "one class's softmax score does not determine its loss; declare link='logit', or "
                "set loss='prediction'"
            )
        if not np.allclose(scale.response_from_eta(eta, rows.offset), self._engine.response(rows)):
            raise xk.NotApplicable(
                "the model's loss does not follow from its link-scale prediction and its offset; "
                "set loss='prediction'"
            )

    def enumerated(self, rows: xk.Sample) -> _Credits:
        """Return the exact Shapley values of each row's game."""
        masks = (np.arange(2**self._count)[:, None] >> np.arange(self._count) & 1).astype(np.bool_)
        losses, weights = self._exact_losses(rows, masks)
        return _Credits(-shapley_of_tables(losses.T).T[None], weights)

    def sampled(self, rows: xk.Sample, plan: _Plan, rng: np.random.Generator) -> _Credits:
        """Return the credits along random orders, each averaged with its reverse."""
        forward = rng.permuted(np.tile(np.arange(self._count), (plan.pairs, 1)), axis=1)
        orders = np.vstack([forward, forward[:, ::-1]])
        places = np.argsort(orders, axis=1)
        masks = places[:, None] < np.arange(self._count + 1)[:, None]
        if plan.draws:
            own = self._losses(rows, self._engine.predict(rows)[:, None])
            walks = zip(orders, masks, strict=True)
            drawn = (self._draws(rows, order, steps[:-1], rng) for order, steps in walks)
            losses = np.array([np.vstack([self._debiased(rows, eta), own[0]]) for eta in drawn])
            weights = own[1]
        else:
            distinct, at = np.unique(masks.reshape(-1, self._count), axis=0, return_inverse=True)
            losses, weights = self._exact_losses(rows, distinct)
            losses = losses[at.reshape(masks.shape[:2])]
        credits = -np.diff(losses, axis=1)[np.arange(len(orders))[:, None], places]
        return _Credits((credits[: plan.pairs] + credits[plan.pairs :]) / 2, weights)

    def _draws(
        self, rows: xk.Sample, order: Ints, masks: Bools, rng: np.random.Generator
    ) -> Floats:
        """Return predictions at each step of an order, of shape (rows, steps, draws)."""
        if self._estimator != "marginal":
            return self._engine.conditional.draws_along(rows, order, _DRAWS, rng, self._estimator)
        background = self._problem.background
        return self._engine.mixed(rows, background.take(background.draw(_DRAWS, rng)), masks)

    def _debiased(self, rows: xk.Sample, eta: Floats) -> Floats:
        """Return the loss of the mean of unlimited draws, by extrapolating from those in `eta`.

        The noise in a mean raises its loss in inverse proportion to the number of draws, so each
        half of the draws has twice the bias. This is exact for squared error.
        """
        halves = [half.mean(axis=2) for half in np.split(eta, 2, axis=2)]
        one, other, both = (self._losses(rows, v)[0] for v in (*halves, np.mean(halves, axis=0)))
        return 2 * both - (one + other) / 2

    def _exact_losses(self, rows: xk.Sample, masks: Bools) -> tuple[Floats, Floats]:
        return self._losses(rows, self._engine.coalition_values(rows, masks))

    def _losses(self, rows: xk.Sample, values: Floats) -> tuple[Floats, Floats]:
        """Turn (rows, coalitions) values into (coalitions, units) losses, and their weights."""
        if self._loss is None:
            return (values.T - self._engine.predict(rows)) ** 2, rows.weights
        responses = self._problem.scale.response_from_eta(
            np.array(values.T, order="C"), rows.offset
        )
        self.clipped += self._loss.clipped_rows(responses)
        estimates = [finite_loss(self._loss, rows, response) for response in responses]
        return np.array([estimate.values for estimate in estimates]), estimates[0].weights


def _summary(batches: list[_Credits], *, as_shares: bool) -> tuple[Floats, Floats]:
    """Return the weighted mean credits, or their shares of the total, and the standard errors.

    The spread of the rows covers their own noise. A batch's rows also share their orders and
    draws, which adds whatever part of the spread between orders is common to those rows.
    """
    total = sum(batch.weights.sum() for batch in batches)
    means = np.sum([values.mean(axis=0) @ weights for values, weights in batches], axis=0) / total
    size = (means.sum() or 1.0) if as_shares else 1.0
    means = means / size
    of_rows, of_orders = np.zeros((2, len(means)))
    for values, weights in batches:
        # For a share, this is the delta method.
        expected = means[:, None] * (values.sum(axis=1, keepdims=True) if as_shares else 1)
        gaps = (values - expected) * (weights / total / size)
        of_rows += (gaps.mean(axis=0) ** 2).sum(axis=1)
        if len(gaps) > 1:
            common = gaps.sum(axis=2).var(axis=0, ddof=1) - gaps.var(axis=0, ddof=1).sum(axis=1)
            of_orders += common / len(gaps)
    return means, np.sqrt(of_rows + np.maximum(of_orders, 0))
