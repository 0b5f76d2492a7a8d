"""Proxies: how well a model's features predict a protected column."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import xaikit as xk
from xaikit import extend
from xaikit.extend import Bools, Floats, Name
from xaikit_checks.fairness.groups import SHOWN_ERRORS, Groups, places_in

TOGETHER = "(all features)"
_FEWEST_FITTED, _MOST_FITTED, _MOST_SCORED = 50, 30_000, 50_000
_SETTINGS = {"num_leaves": 12, "max_bin": 63, "lambda_l2": 10.0, "min_data_per_group": 20}
_REPRODUCIBLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1}

Classifier = Callable[[xk.Sample], Floats]  # returns each row's probability of each group


class Proxies:
    """Fits boosted trees that predict a row's group from some columns, on the training rows."""

    def __init__(self, problem: xk.Problem, groups: Groups) -> None:
        self._problem, self._groups = problem.holding_out(), groups
        self._rows = self._grouped(self._problem.data, _MOST_FITTED, "fitted to")
        if len(self._rows) < _FEWEST_FITTED or self._problem.test is None:
            raise xk.NotApplicable(f"there are under {_FEWEST_FITTED} training rows")
        self._weights = extend.experience_of(problem, self._rows).exposure
        self._is_watched = problem.rng("proxies", "stopping").permutation(len(self._rows)) % 5 == 0
        self._columns = [name for name in problem.schema.ungrouped if name != groups.name]
        if not self._columns:
            raise xk.NotApplicable("the model has no other feature")
        self.together = self._fit(self._columns)

    def table(self) -> pd.DataFrame:
        """Return the held-out AUC of all the features together, and then of each one alone."""
        problem = self._problem
        assert problem.test is not None
        rows = self._grouped(problem.test, _MOST_SCORED, "scored on")
        codes, labels = self._codes(rows), self._groups.labels
        counts = np.bincount(codes, minlength=len(labels))
        judged = np.flatnonzero(np.minimum(counts, len(rows) - counts) >= extend.FEWEST_ROWS)
        if not len(judged):
            raise xk.NotApplicable("the groups have too few held-out rows")
        if len(labels) == 2:  # both groups have the same AUC
            judged = judged[judged != self._groups.reference]
        weights = extend.experience_of(problem, rows).exposure

        def strongest(classifier: Classifier) -> tuple[Any, ...]:
            chances = classifier(rows)
            found = [(*auc(chances[:, g], codes == g, weights), labels[g]) for g in judged.tolist()]
            return max(found, key=lambda line: line[1])  # so that a lucky small group does not win

        alone = {}
        for name in problem.features:
            if members := [m for m in problem.groups.get(name, [name]) if m in self._columns]:
                alone[name] = strongest(self._fit(members))
        names = sorted(alone, key=lambda name: -alone[name][0])
        index = pd.Index([TOGETHER, *names], name="feature", tupleize_cols=False)
        lines = [strongest(self.together), *(alone[name] for name in names)]
        return pd.DataFrame(lines, index, ["auc", "low", "high", "group"])

    def _codes(self, rows: xk.Sample) -> extend.Ints:
        return self._groups.number[places_in(self._problem, self._groups.name, rows)]

    def _grouped(self, rows: xk.Sample, most: int, use: str) -> xk.Sample:
        """Return up to `most` of the rows that have any weight and belong to one of the groups."""
        rows = rows.take(np.flatnonzero((rows.weights > 0) & (self._codes(rows) >= 0)))
        if len(rows) > most:
            self._groups.notes.append(f"The proxies are {use} a sample of {most:,} rows.")
        return rows.subsample(most, self._problem.rng("proxies", use))

    def _fit(self, names: list[Name]) -> Classifier:
        import lightgbm  # slow to import

        schema, count = self._problem.schema, len(self._groups.labels)
        features = [schema.ungrouped[name] for name in names]

        def encoded(rows: xk.Sample) -> Floats:
            frame = schema.expand(rows.X)
            return np.column_stack([feature.encode(frame[feature.name]) for feature in features])

        X, codes, weights = encoded(self._rows), self._codes(self._rows), self._weights
        weights, watched = weights / weights.mean(), self._is_watched
        labelled = [at for at, feature in enumerate(features) if feature.levels is not None]
        fitted = lightgbm.Dataset(
            X[~watched], codes[~watched], weight=weights[~watched], categorical_feature=labelled
        )
        kind = {"objective": "multiclass", "num_class": count}
        settings: dict[str, Any] = {
            **({"objective": "binary"} if count == 2 else kind),
            **_SETTINGS,
            **_REPRODUCIBLE,
            "learning_rate": 0.5 if names is not self._columns else 0.15,
            "feature_pre_filter": False,
            "num_threads": 1,  # these fits are too small to gain from more
        }
        booster = lightgbm.train(
            settings,
            fitted,
            num_boost_round=100 if names is self._columns else 15,
            valid_sets=[fitted.create_valid(X[watched], codes[watched], weight=weights[watched])],
            callbacks=[lightgbm.early_stopping(5, verbose=False)],
        )

        def chances(rows: xk.Sample) -> Floats:
            found = np.asarray(booster.predict(encoded(rows), num_threads=1))
            return np.column_stack([1 - found, found]) if count == 2 else found

        return chances


def auc(scores: Floats, is_member: Bools, weights: Floats) -> tuple[float, float, float]:
    """Return the weighted area under the ROC curve, and DeLong's 95% interval for it."""
    ranks = extend.dense_ranks(scores)
    sides = [weights * side / weights[side].sum() for side in (is_member, ~is_member)]
    members, others = (
        xk.Estimate(extend.amount_below(ranks, theirs), ours)
        for ours, theirs in (sides, sides[::-1])
    )
    area, error = min(members.mean, 1.0), np.hypot(members.stderr, others.stderr)
    if error < 1e-12:
        return area, area, area
    reach = SHOWN_ERRORS * error / (area * (1 - area))  # on the logit scale
    low, high = special.expit(special.logit(area) + np.array([-reach, reach]))
    return area, float(low), float(high)
