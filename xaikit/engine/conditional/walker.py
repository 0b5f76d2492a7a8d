"""Predicting rows whose absent features are drawn by an estimator of their dependence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.sample import Sample
from xaikit.engine.conditional.estimators import FittedEstimators
from xaikit.engine.game import EncodedRows, Players
from xaikit.threads import VALUES_PER_BATCH, blocks

_EXAMPLE_ORDERS, _EXAMPLE_ROWS = 20, 25


@dataclass(frozen=True)
class Walker:
    """Predicts rows as their features become known, with draws shared among `fits` fits.

    `ranks` holds each player's position among the features of `fitted`.
    """

    fitted: FittedEstimators
    fits: int
    players: Players
    ranks: Ints
    rows: EncodedRows

    def walks(
        self,
        name: str,
        rows: Sample,
        orders: Ints,
        steps: Ints,
        draws: int,
        rng: np.random.Generator,
        spans: Floats | None = None,
    ) -> Iterator[Floats]:
        """Yield batches of predictions, of shape (rows, orders, draws, steps)."""
        fitted, fits = self.fitted, min(self.fits, len(orders))
        drawings = [
            fitted.get(name, n).drawing(self.ranks[orders[n::fits]], steps, draws, rng)
            for n in range(fits)
        ]
        ours, theirs = self.rows.matrix(rows), self.rows.matrix(fitted.rows)
        spans = fitted.spans(rows.X) if spans is None else spans
        is_known = np.argsort(orders, axis=1).T[:, :, None, None] < steps
        per_row = len(orders) * draws * len(steps) * max(len(ours), len(self.players))
        for part in blocks(len(rows), VALUES_PER_BATCH // per_row):
            shape = len(self.players), len(spans[part]), len(orders), draws, len(steps)
            donors = np.empty(shape, np.int32)
            for number, draw in enumerate(drawings):
                donors[:, :, number::fits] = draw(spans[part])
            mixture = np.empty((len(ours), *donors.shape[1:]), ours.dtype)
            for column, feature in enumerate(self.players.of_column):
                own = ours[column, part, None, None, None]
                mixture[column] = np.where(
                    is_known[feature], own, theirs[column].take(donors[self.ranks[feature]])
                )
            raw = self.rows.route.raw(mixture.reshape(len(ours), donors[0].size))
            yield self.rows.scale.eta(raw).reshape(donors.shape[1:])

    def examples(self, name: str, rows: Sample, rng: np.random.Generator) -> pd.DataFrame:
        """Return some rows of the kind that `walks` predicts, without predicting them."""
        count, parts = len(self.players), []
        for _ in range(_EXAMPLE_ORDERS):
            X = rows.X.take(rng.integers(len(rows), size=_EXAMPLE_ROWS)).reset_index(drop=True)
            order, step = rng.permutation(count), rng.integers(count, size=1)
            draw = self.fitted.get(name, 0).drawing(self.ranks[order[None]], step, 1, rng)
            donors = draw(self.fitted.spans(X))[self.ranks, :, 0, 0, 0]
            for at in order[step[0] :]:
                column = self.fitted.rows.X[X.columns[at]]
                X[X.columns[at]] = column.take(donors[at]).reset_index(drop=True)
            parts.append(X)
        return pd.concat(parts, ignore_index=True)
