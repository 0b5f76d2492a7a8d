"""Scoring the estimators of conditional distributions on held-out rows."""

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.data.sample import Sample
from xaikit.engine.conditional.estimators import ESTIMATORS
from xaikit.engine.conditional.walker import Walker
from xaikit.engine.state import random_for
from xaikit.threads import blocks

# An estimator is scored on blocks of held-out rows. Each block has its own orders and draws.
_BLOCK_ROWS, _ORDERS, _DRAWS, _STEPS = 10, 2, 16, 6
_FEWEST_ROWS = 100


def affordable_rows(model_rows: int, features: int) -> int:
    """Return how many held-out rows can be scored with about this many predictions."""
    per_row = len(ESTIMATORS) * _ORDERS * _DRAWS * min(_STEPS, max(features - 1, 1))
    return max(model_rows // per_row, _FEWEST_ROWS)


def score_estimators(walker: Walker, held_out: Sample) -> pd.DataFrame:
    """Return the table of `ConditionalValue.scores`."""
    parts = blocks(len(held_out), min(_BLOCK_ROWS, len(held_out) // 5))
    spans = walker.fitted.spans(held_out.X)
    walker.rows.matrix(held_out)  # encode once, for all the blocks
    errors = pd.DataFrame(
        [_errors(walker, held_out.take(np.r_[part]), spans[part], part.start) for part in parts]
    )
    weights = np.array([held_out.weights[part].sum() for part in parts])
    shares, gains = weights / weights.sum(), errors.rsub(errors["marginal"], axis=0)
    spread = shares**2 @ (gains - shares @ gains) ** 2 * len(shares) / (len(shares) - 1)
    table = {"msev": shares @ errors, "gain": shares @ gains, "stderr": np.sqrt(spread)}
    return pd.DataFrame(table).rename_axis("estimator")


def _errors(walker: Walker, rows: Sample, spans: Floats, start: int) -> dict[str, float]:
    """Return each estimator's mean squared error on one block of rows."""
    rng, count = random_for(0, f"block {start}"), len(walker.players)
    orders = rng.permuted(np.tile(np.argsort(walker.ranks), (_ORDERS, 1)), axis=1)
    steps, errors = np.sort(rng.permutation(np.arange(1, max(count, 2)))[:_STEPS]), {}
    for name in ESTIMATORS:
        walks = walker.walks(name, rows, orders, steps, _DRAWS, rng, spans)
        gaps = np.concatenate(list(walks)) - walker.rows.eta(rows)[:, None, None, None]
        # The variance of the mean of so few draws is no fault of the estimator.
        squares = gaps.mean(axis=2) ** 2 - gaps.var(axis=2, ddof=1) / _DRAWS
        errors[name] = np.average(squares.mean(axis=(1, 2)), weights=rows.weights)
    return errors
