"""Several models on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.comparison.study import Comparison
from xaikit.data.sample import Sample
from xaikit.engine.links import LOG
from xaikit.engine.wrappers import Predictions
from xaikit.errors import InputError
from xaikit.explaining.protocol import Explainer
from xaikit.explaining.run import explain, require_problem
from xaikit.problem.problem import Problem


def compare_models(
    problems: Mapping[str, Problem], explainer: Explainer | str = "pdp", rows: Any = None
) -> Comparison:
    """Explain several models by one method, to overlay their effects and importances.

    Parameters
    ----------
    problems : mapping
        Each model's problem, by the name to show. They need the same features, scale and data.
    explainer : Explainer or str
    rows : table or int, optional

    Returns
    -------
    Comparison
        With the models in the place of methods.
    """
    if not isinstance(problems, Mapping):
        raise InputError("Give the problems as a dict, from the name to show to each problem.")
    _require_alike(list(problems.values()))
    return Comparison(
        replace(explain(p, explainer, rows), name=str(name)) for name, p in problems.items()
    )


def difference(first: Problem, second: Problem) -> Problem:
    """Return the problem whose η is the first model's less the second's, to explain like any other.

    On a log link its predictions are the ratio of the two. It is a black box that predicts through
    each model's own route; if either cannot be called, only surrogates explain it.
    """
    _require_alike([first, second])
    weight, column = "weight of the difference", "difference"
    while column in first.features:
        column += "_"
    is_ratio, is_stored = first.link == LOG, "stored" in (first.engine.route, second.engine.route)

    def gap(rows: Any, other_rows: Any = None) -> Floats:
        eta = first.engine.predict(rows) - second.engine.predict(
            rows if other_rows is None else other_rows
        )
        return np.exp(eta) if is_ratio else eta

    def table(what: str) -> pd.DataFrame | None:
        sample: Sample | None = getattr(first, what)
        if sample is None:
            return None
        stored = {column: gap(sample, getattr(second, what))} if is_stored else {}
        return sample.X.assign(**{weight: sample.weights}, **stored)

    problem = Problem(
        Predictions(column) if is_stored else gap,
        table("data"),
        test=table("test"),
        features=first.features,
        weight=weight,
        link="log" if is_ratio else "identity",
        background=None if first.background is first.data else table("background"),
        seed=first.seed,
        name=f"{first.name} {'over' if is_ratio else 'less'} {second.name}",
    )
    problem.roles = {role: name for role, name in first.roles.items() if role == "weight"}
    return problem


def _require_alike(problems: list[Problem]) -> None:
    if not problems:
        raise InputError("There are no models to compare; give at least one problem.")
    aspects = {
        "features": lambda p: set(p.features),
        "scale": lambda p: p.link.name,
        "output": lambda p: p.output,
        "data": lambda p: [s and s.digest for s in (p.data, p.test, p.background)],
    }
    for problem in problems:
        require_problem(problem)
        for aspect, of in aspects.items():
            if of(problem) != of(problems[0]):  # type: ignore[no-untyped-call]
                raise InputError(
                    f"{problems[0].name} and {problem.name} differ in their {aspect}; give both "
                    "problems the same features, link, output, rows and weights."
                )
