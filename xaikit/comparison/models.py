"""Several models on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from xaikit.comparison.study import Comparison
from xaikit.errors import InputError
from xaikit.explaining.protocol import Explainer
from xaikit.explaining.run import explain
from xaikit.problem.derived import require_alike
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
    require_alike(list(problems.values()))
    return Comparison(
        {name: replace(explain(p, explainer, rows), name=str(name)) for name, p in problems.items()}
    )
