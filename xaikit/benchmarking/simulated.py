"""Simulated problems whose true explanations are known.

The exact explanations are computed here, without the engine's predictions. Each model is a sum of
products of functions of single features. With some features fixed, the mean of such a product over
the background is the fixed factors times the mean of the remaining factors.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.benchmarking.dependence import Dependence, equally_correlated, missing_above
from xaikit.benchmarking.truth import KnownProblem
from xaikit.engine.shapley.games import every_coalition, shapley_of_tables
from xaikit.problem.problem import Problem

Factor = Callable[[pd.Series], pd.Series]
Product = Mapping[Name, Factor]

_ROWS, _TEST_ROWS, _FEATURES = 2000, 500, 8
_CORRELATION, _MISSING_ABOVE = 0.8, 0.8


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
                    before = self._value(product, rows, fixed)
                    after = self._value(product, rows, [*fixed, name])
                    values[:, list(rows).index(name)] += weight * (after - before)
        return values

    def conditional_shapley(self, dependence: Dependence, rows: pd.DataFrame) -> Floats:
        def mean_by_state(name: Name, factor: Factor) -> Floats:
            if name in dependence.densities:
                return dependence.means(name, factor)
            return self._value({name: factor}, rows[:1], [])

        factors = [
            [
                (name, np.asarray(factor(rows[name]), float)[:, None], mean_by_state(name, factor))
                for name, factor in product.items()
            ]
            for product in self.products
        ]
        values = []
        for mask in every_coalition(rows.shape[1], cost=0, budget=0):
            known = set(rows.columns[mask])
            known |= {original for copy, original in dependence.copies.items() if copy in known}
            by_state = sum(
                math.prod(own if name in known else mean for name, own, mean in product)
                for product in factors
            )
            values.append((dependence.states_given(rows, known) * by_state).sum(axis=1))
        return shapley_of_tables(np.column_stack(values))

    def dependence(self, name: Name, values: pd.Series) -> Floats:
        points = pd.DataFrame({name: values})
        parts = (self._value(p, points, [name] if name in p else []) for p in self.products)
        return np.asarray(sum(parts))

    def _value(self, product: Product, rows: pd.DataFrame, fixed: Sequence[Name]) -> Floats:
        own, others = np.ones(len(rows)), np.ones(len(self.background))
        for name, factor in product.items():
            if name in fixed:
                own = own * np.asarray(factor(rows[name]), np.float64)
            elif len(fixed) < len(product):
                others = others * np.asarray(factor(self.background[name]), np.float64)
        return own * np.average(others, weights=self.background["weight"])


def _identity(column: pd.Series) -> pd.Series:
    return column


def _simulate(kind: str, seed: int) -> KnownProblem:
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(_ROWS + _TEST_ROWS, _FEATURES))
    data, dependence = pd.DataFrame(numbers).add_prefix("x"), None
    if kind == "correlated":
        shared = rng.normal(size=(len(data), 1))
        data = _CORRELATION**0.5 * shared + (1 - _CORRELATION) ** 0.5 * data
        dependence = equally_correlated(list(data), _CORRELATION)
    products: list[Product] = [
        {"x0": _identity},
        {"x1": lambda x: x.abs()},
        {"x2": lambda x: 1.5 * (x > 0.3)},
    ]
    used = range(3, _FEATURES - (kind in ("dummy", "duplicate")))
    products += [{f"x{at}": partial(lambda at, x: np.tanh(x) * 2 / at, at)} for at in used]
    if kind in ("pairwise", "correlated"):
        products.append({"x0": _identity, "x1": _identity})
    elif kind == "three-way":
        products.append(dict.fromkeys(["x0", "x1", "x2"], _identity))
    elif kind == "duplicate":
        data["x7"] = data["x0"]  # which the model never reads
        dependence = Dependence(copies={"x7": "x0"})
    elif kind == "categories":
        levels = rng.choice(list("abcde"), len(data), p=[0.4, 0.3, 0.2, 0.07, 0.03])
        data["group"] = pd.Categorical(levels)
        products.append({"group": lambda g: g.isin(["b", "e"])})
        products.append({"group": lambda g: g == "c", "x0": _identity})
    elif kind == "missing":
        data["gappy"] = np.where(data["x1"] > _MISSING_ABOVE, np.nan, rng.normal(size=len(data)))
        dependence = missing_above("x1", _MISSING_ABOVE, "gappy")
        products.append({"gappy": lambda x: x.fillna(2)})
        products.append({"gappy": lambda x: x.isna(), "x0": _identity})
    data["weight"] = rng.uniform(0.2, 1, len(data))
    model = _SumOfProducts(products, data[:_ROWS])
    data = data.assign(target=model.predict(data) + rng.normal(size=len(data)))
    train, test = data[:_ROWS], data[_ROWS:]
    problem = Problem(
        model.predict, train, test=test, target="target", weight="weight", seed=seed, name=kind
    )
    # With independent features, conditioning changes nothing.
    conditional = partial(model.conditional_shapley, dependence) if dependence else model.shapley
    return KnownProblem(problem, model.shapley, model.dependence, conditional)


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
