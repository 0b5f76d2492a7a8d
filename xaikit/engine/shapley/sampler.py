"""Shapley values for many rows of a black box, each estimated on its own."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaikit.aliases import Floats
from xaikit.data.features import Feature, Schema
from xaikit.data.grids import feature_grid
from xaikit.data.ranks import largest
from xaikit.data.sample import Sample
from xaikit.engine.routes import Route
from xaikit.engine.shapley.controls import Grid
from xaikit.engine.shapley.estimate import FEWEST_WALKS, Estimator, ShapleyValues
from xaikit.engine.shapley.games import Games, Population
from xaikit.errors import InputError
from xaikit.progress import track

_MOST_POINTS = 40


class Sampler:
    """Holds what the rows' estimates share: the distinct background rows, and the budget."""

    def __init__(
        self, population: Population, route: Route, schema: Schema, donors: Sample, budget: int
    ) -> None:
        features = len(schema)
        least = min(2 * (FEWEST_WALKS + 2) * features, len(donors) * (2**features - 2))
        if budget < least:
            raise InputError(
                f"Shapley values need a budget of at least {least:,} for {features} features, "
                f"not {budget:,}."
            )
        self._population, self._budget = population, budget
        self._route, self._schema, self._donors = route, schema, donors

    def run(
        self, rows: pd.DataFrame, matrix: NDArray[Any], eta: Floats, precision: float, seed: int
    ) -> ShapleyValues:
        """Estimate the values of rows, given as a frame and as the route's matrix, with their η."""
        # A row's chance depends on its own values alone, not on its neighbours or its position.
        identities = pd.util.hash_pandas_object(rows, index=False).tolist()
        estimates = {}
        for position in track(range(len(eta))):
            if (identity := identities[position]) not in estimates:
                games = Games(self._population, matrix[:, position], eta[position])
                rng = np.random.default_rng([seed, identity])
                estimator = Estimator(games, self._budget, precision, rng, lambda: self._grids)
                estimates[identity] = estimator.run()
        by_row = (estimates[identity] for identity in identities)
        return ShapleyValues(*map(np.array, zip(*by_row, strict=True)))

    @cached_property
    def _grids(self) -> list[Grid]:
        size = int(np.clip(self._budget // (20 * len(self._schema)), 2, _MOST_POINTS))
        tables = [_points(feature, self._donors, size) for feature in self._schema.values()]
        longest = max(len(points) for points, _, _ in tables)
        padded = np.array([np.resize(points, longest) for points, _, _ in tables])
        matrix = self._route.encode(self._schema.decode(padded))
        return [Grid(matrix[:, : len(shares)], shares, places) for _, shares, places in tables]


def _points(feature: Feature, donors: Sample, size: int) -> tuple[Floats, Floats, Floats]:
    """Return a feature's encoded points, their shares of the weight, and each donor's place."""
    column = donors.X[feature.name]
    table = feature_grid(feature, column, donors.weights, size)
    shares = table["weight"].to_numpy() / donors.weights.sum()
    points, values = feature.encode(table["value"]), feature.encode(column)
    if feature.levels is not None:
        kept = largest(shares, size)
        points, shares = points[kept], shares[kept]
    places = pd.Index(points).get_indexer(pd.Index(values)).astype(np.float64)
    known = np.flatnonzero(~np.isnan(points))
    if feature.levels is None and len(known):
        places = np.where(np.isnan(values), places, np.interp(values, points[known], known))
    return points, shares, places
