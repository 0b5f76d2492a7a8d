"""Simulated problems, with exact explanations worked out apart from the engine.

Each model is a sum of products of functions of single features. The mean of such a product over
the background, with some features fixed, is the fixed factors times the mean of the others.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.problem.problem import Problem

Product = Mapping[Name, Callable[[pd.Series], pd.Series]]

_ROWS, _TEST_ROWS, _FEATURES = 2000, 500, 8


@dataclass(frozen=True)
class KnownProblem:
    """A problem, with its true explanations.

    Parameters
    ----------
    problem : Problem
    attributions : callable
        From a DataFrame of rows to their true Shapley values, as an array or a frame.
    effect : callable, optional
        From a feature and a Series of its values to the true partial dependence there.
    """

    problem: Problem
    attributions: Callable[[pd.DataFrame], Floats]
    effect: Callable[[Name, pd.Series], Floats] | None = None


@dataclass(frozen=True)
class _SumOfProducts:
    products: Sequence[Product]
    background: pd.DataFrame

    def predict(self, X: pd.DataFrame) -> Floats:
        return np.asarray(sum(self._value(product, X, list(product)) for product in self.products))

    def shapley(self, rows: pd.DataFrame) -> Floats:
        values = np.zeros(rows.shape)
        for product in self.products:
            for name, size in itertools.product(product, range(len(product))):
                weight = 1 / (len(product) * math.comb(len(product) - 1, size))
                for fixed in itertools.combinations([n for n in product if n != name], size):
                    gain = self._value(product, rows, [*fixed, name]) - self._value(
                        product, rows, fixed
                    )
                    values[:, list(rows).index(name)] += weight * gain
        return values

    def dependence(self, name: Name, values: pd.Series) -> Floats:
        points = pd.DataFrame({name: values})
        return np.asarray(
            sum(self._value(p, points, [name] if name in p else []) for p in self.products)
        )

    def _value(self, product: Product, rows: pd.DataFrame, fixed: Sequence[Name]) -> Floats:
        own, others = np.ones(len(rows)), np.ones(len(self.background))
        for name, factor in product.items():
            if name in fixed:
                own = own * np.asarray(factor(rows[name]), np.float64)
            elif len(fixed) < len(product):
                others = others * np.asarray(factor(self.background[name]), np.float64)
        return own * np.average(others, weights=self.background["weight"])


def _line(column: pd.Series) -> pd.Series:
    return column


def _simulate(kind: str, seed: int) -> KnownProblem:
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(_ROWS + _TEST_ROWS, _FEATURES))
    if kind == "correlated":
        numbers = 0.8**0.5 * rng.normal(size=(len(numbers), 1)) + 0.2**0.5 * numbers
    data = pd.DataFrame(numbers).add_prefix("x")
    products: list[Product] = [
        {"x0": _line},
        {"x1": lambda x: x.abs()},
        {"x2": lambda x: 1.5 * (x > 0.3)},
    ]
    used = range(3, _FEATURES - (kind in ("dummy", "duplicate")))
    products += [{f"x{at}": partial(lambda at, x: np.tanh(x) * 2 / at, at)} for at in used]
    if kind in ("pairwise", "correlated"):
        products.append({"x0": _line, "x1": _line})
    elif kind == "three-way":
        products.append(dict.fromkeys(["x0", "x1", "x2"], _line))
    elif kind == "duplicate":
        data["x7"] = data["x0"]  # which the model never reads
    elif kind == "categories":
        data["group"] = pd.Categorical(
            rng.choice(list("abcde"), len(data), p=[0.4, 0.3, 0.2, 0.07, 0.03])
        )
        products += [
            {"group": lambda g: g.isin(["b", "e"])},
            {"group": lambda g: g == "c", "x0": _line},
        ]
    elif kind == "missing":
        data["gappy"] = np.where(data["x1"] > 0.8, np.nan, rng.normal(size=len(data)))
        products += [{"gappy": lambda x: x.fillna(2)}, {"gappy": lambda x: x.isna(), "x0": _line}]
    data["weight"] = rng.uniform(0.2, 1, len(data))
    model = _SumOfProducts(products, data[:_ROWS])
    problem = Problem(
        model.predict, data[:_ROWS], test=data[_ROWS:], weight="weight", seed=seed, name=kind
    )
    return KnownProblem(problem, model.shapley, model.dependence)


KINDS = (
    "additive",
    "pairwise",
    "three-way",
    "correlated",
    "dummy",
    "duplicate",
    "categories",
    "missing",
)
SIMULATED: dict[str, Callable[[int], KnownProblem]] = {
    kind: partial(_simulate, kind) for kind in KINDS
}
