"""The simulated problems that explainers are checked on, and their true explanations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from xaikit import plugins
from xaikit.aliases import Floats
from xaikit.problem.problem import Problem
from xaikit.surrogate.additive import AdditiveSurrogate, Term
from xaikit.surrogate.axes import Categories, Slope

FEATURES = ["age", "annual km", "unused", "region"]
DUMMY = "unused"
# The kinds of model. An explainer is checked on the first kind that it applies to.
KINDS = ("function", "terms", "trees")
PRIVATE = "private-"  # starts every row label, so that a label that leaks into an output is found
_REGIONS = pd.Index(["west", "north", "Île"])
_ROWS = 400


def policies(gaps: bool = False, independent: bool = False) -> pd.DataFrame:
    """Return simulated policies with a weight and a target; with `gaps`, also missing values.

    Each feature has only a few distinct values, so that any surrogate's basis can fit it exactly.
    If the features are `independent`, every value function gives the same explanations.
    """
    rng = np.random.default_rng(0)
    age = rng.choice([20, 30, 40, 50, 60], _ROWS)
    km = rng.choice([5.0, 10.0, 15.0], _ROWS) + 5 * (rng.random(_ROWS) < age / 80)
    region = rng.choice(3, _ROWS, p=[0.5, 0.3, 0.2])
    if gaps:
        km[rng.random(_ROWS) < 0.2], region[rng.random(_ROWS) < 0.2] = np.nan, -1
    unused = rng.choice([0.0, 1.0, 2.0], _ROWS)
    # The weights depend on the features, so that ignoring them changes the results.
    weight = 1 + 4 * (age <= 30) + 3 * (region == 1)
    if independent:  # every combination of values occurs once, and the weights are a product
        grids = np.meshgrid(*map(pd.unique, (age, km, unused, region)))
        order = rng.permutation(grids[0].size)
        age, km, unused, region = (grid.ravel()[order] for grid in grids)
        weight = (1 + 2 * (age <= 30)) * (1 + (region == 1))
    columns = age, km, unused, pd.Categorical.from_codes(region, _REGIONS), weight
    data = pd.DataFrame(
        dict(zip([*FEATURES, "weight"], columns, strict=True)),
        pd.Index([f"{PRIVATE}{number}" for number in rng.permutation(len(age))]),
    )
    return data.assign(claims=rng.poisson(np.exp(_formula(False).predict(data))))


def _formula(interacts: bool) -> AdditiveSurrogate:
    age, km = Slope(feature="age"), Slope(feature="annual km", has_missing=True)
    region = Categories(feature="region", levels=_REGIONS, has_missing=True)
    terms = [
        Term((age,), np.array([-0.06])),
        Term((km,), np.array([0.06, 1.4])),
        Term((region,), np.array([0.0, 0.5, -0.3, 0.8])),
    ]
    pair = Term((age, region), np.array([[0.0, -0.02, 0.02, 0.0]]))
    return AdditiveSurrogate(2.5, (*terms, *[pair] * interacts), "log")


@dataclass(frozen=True)
class Model:
    """A model, and a function `eta` that gives its link-scale prediction without the engine."""

    model: Any
    eta: Callable[[pd.DataFrame], Floats]
    link: str | None = None

    def problem(self, data: pd.DataFrame, **options: Any) -> Problem:
        """Return a problem for this model on the given policies."""
        defaults: dict[str, Any] = {"features": FEATURES, "target": "claims", "weight": "weight"}
        return Problem(self.model, data, link=self.link, **defaults | options)

    def effect(self, data: pd.DataFrame, feature: str, values: pd.Series) -> Floats:
        """Return the weighted mean change in `eta` when a feature is set to each of `values`."""
        moved = data.iloc[np.tile(np.arange(len(data)), len(values))].copy()
        moved[feature] = values.astype(data[feature].dtype).array.repeat(len(data))
        changes = self.eta(moved).reshape(len(values), -1) - self.eta(data)
        return np.asarray(np.average(changes, axis=1, weights=data["weight"]))


@cache
def model_of(kind: str, *, interacts: bool = False, gaps: bool = False) -> Model:
    """Return a GLM, optionally with an interaction, as a function, as terms or fitted by trees."""
    return _as_kind(kind, _formula(interacts), policies(gaps), leaves=4 if interacts else 2)


def one_hot(data: pd.DataFrame) -> pd.DataFrame:
    """Return policies with the region as one-hot columns, of which the first is dropped."""
    return pd.get_dummies(data, columns=["region"], drop_first=True, dtype=float)


@cache
def one_hot_model(kind: str) -> Model:
    """Return the GLM without an interaction, as a model of `one_hot` policies."""
    formula = _formula(interacts=False)
    *others, region = formula.components
    slopes = [
        Term((Slope(feature=f"region_{label}"),), region.coefficients[[at]])
        for at, label in enumerate(_REGIONS[1:], start=1)
    ]
    formula = replace(formula, components=(*others, *slopes))
    return _as_kind(kind, formula, one_hot(policies()), leaves=2)


def _as_kind(kind: str, formula: AdditiveSurrogate, data: pd.DataFrame, leaves: int) -> Model:
    if kind == "function":
        return Model(lambda X: np.exp(formula.predict(X)), formula.predict, "log")
    if kind == "terms":
        return Model(formula, formula.predict)
    used, fit = formula.features, plugins.installed("demo")["trees"].load()
    booster = fit(data[used], formula.predict(data), leaves=leaves)
    return Model(booster, lambda X: booster.predict(X[used]))
