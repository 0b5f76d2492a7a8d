"""Small surrogates with awkward labels and cut points, and policies to price with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

import xaikit as xk
from xaikit.extend import GroupLevels

LABELS = [
    "north",
    "North",
    "o'hare",
    'a "b"',
    "n*",
    "?orth",
    "=1+1",
    "'=x",
    "01",
    "1",
    "NA",
    "",
    "é; ,",
]
INVERSE = {
    "log": np.exp,
    "logit": special.expit,
    "identity": lambda total: total,
    "probit": special.ndtr,
    "cloglog": lambda total: 1 - np.exp(-np.exp(total)),
    "sqrt": np.square,
}


def micros(*days):
    return np.array(days, "datetime64[us]").astype(np.int64).astype(float)


def with_terms(*axes, link="log"):
    rng = np.random.default_rng(0)
    terms = [xk.Term(own, rng.normal(0, 0.1, [axis.size for axis in own])) for own in axes]
    return xk.AdditiveSurrogate(-1.0, tuple(terms), link, {"start": "date"})


AGE = xk.Steps(
    feature="age", breaks=np.array([0, 1 / 3, 11.100000000000001, 25, 70.5]), has_missing=True
)
REGION = xk.Categories(
    feature='re"gion', levels=pd.Index(LABELS[:-2]), merged=pd.Index(LABELS[-2:])
)
ALARM = xk.Categories(feature="alarm", levels=pd.Index([False, True]), has_missing=True)
DOORS = xk.Categories(feature="doors", levels=pd.Index([2, 4, 5]))
START = xk.Steps(feature="start", breaks=micros("2023-01-01", "2024-03-01"))
KM = xk.Linear(feature="km", knots=np.array([-1.0, 0.1, 7, 2e4]), has_missing=True)
FUEL = GroupLevels(feature="fuel", levels=pd.Index(["gas", "(none)"]), members=("oil", "gas"))
POWER = xk.Slope(feature="Base", has_missing=True)  # named like a sheet of the workbook
EVERY_KIND = with_terms(
    *[(axis,) for axis in (AGE, REGION, ALARM, DOORS, START, KM, FUEL, POWER)],
    (AGE, ALARM),
    (DOORS, KM),
    (KM, xk.Linear(feature="age", knots=np.array([18.0, 80]))),
    (FUEL, POWER),
)
SMALL = with_terms((AGE,), (DOORS,), (KM,))
TIMES = with_terms(
    (xk.Steps(feature="start", breaks=micros("2023-01-01T12:00", "2024-03-01")),),
    (xk.Linear(feature="start", knots=micros("2022-01-01", "2024-06-01T06:00")), ALARM),
)
MODELS = {
    "every kind": EVERY_KIND,
    "times": TIMES,
    "constant": with_terms(),
    "scorecard": replace(SMALL, link="logit", scorecard=(600, 50, 20)),
    **{link: replace(SMALL, link=link) for link in INVERSE if link != "log"},
}


def price(model, rows):
    return INVERSE[model.link](model.predict(rows))


def policies(count=150):
    """Return policies that owe nothing to the test quotes."""
    rng = np.random.default_rng(1)

    def among(values, dtype=object):
        return pd.Series(values, dtype=dtype).take(rng.integers(len(values), size=count)).array

    fuel = rng.integers(3, size=count)
    days = ["2022-12-31", "2023-01-01", "2023-01-01 12:00", "2024-02-29 23:59:59", "2024-03-01"]
    columns = {
        "age": among([-1, 0, 0.3333, 1 / 3, 11.1, 24.999, 25, 70.5, 99, None], float),
        're"gion': among([*LABELS, "NORTH", "n%", "_orth", "*", "2", "001", "north ", None]),
        "alarm": among([True, False, None], "boolean"),
        "doors": among([2, 3, 4, 5, None], float),
        "start": among([*map(pd.Timestamp, days), None], "datetime64[us]"),
        "km": among([-5, -1, 0, 0.1, 3, 7, 1e4, 2e4, 1e6, None], float),
        "oil": fuel == 1,
        "gas": (fuel == 2) * 1,
        "Base": among([-2, 0, 3.5, None], float),
    }
    return pd.DataFrame(columns)


def simple():
    """Return a tariff whose cells the tests know by name."""
    age = xk.Steps(feature="age", breaks=np.array([25.0, 70.5]))
    region = xk.Categories(feature="region", levels=pd.Index(["east", "west"]))
    terms = (
        xk.Term((age,), np.log([1.234, 1, 1.125])),
        xk.Term((region,), np.log([1, 0.875])),
        xk.Term((age, region), np.log([[1, 1.05], [1, 1], [0.9, 1]])),
    )
    return xk.AdditiveSurrogate(np.log(201.5), terms, "log")
