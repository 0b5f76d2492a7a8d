"""What an explainer is."""

from typing import Protocol, runtime_checkable

import pandas as pd

from xaikit import plugins
from xaikit.errors import InputError
from xaikit.explaining.imported import Imported
from xaikit.plugins import comes_from
from xaikit.problem.problem import Problem
from xaikit.results.explanation import Explanation


@runtime_checkable
class Explainer(Protocol):
    """One explanation method. Register its class under ``xaikit.explainers`` to call it by name.

    A class that sets ``first_choice = True`` is among those that `compare` runs by default.
    One that sets ``is_random = False`` is not run a second time to measure its noise.
    One that sets ``asks_model = False`` predicts only the data, and gets no share of the allowance.
    ``exempt_from`` maps checks of `xaikit.testing` that do not hold for it to the reasons.
    """

    @property
    def name(self) -> str:
        """The name under which its results are shown."""

    def explain(self, problem: Problem, rows: pd.DataFrame) -> Explanation:
        """Fill the parts that the method has, or raise `NotApplicable`.

        `rows` holds the features alone, in the order of ``problem.features``.
        """


def is_attributions(given: object) -> bool:
    """Tell whether this is a table of attributions made elsewhere."""
    return isinstance(given, pd.DataFrame) or (
        comes_from(given, "shap") and hasattr(given, "values")
    )


def as_explainer(explainer: Explainer | str) -> Explainer:
    """Return the explainer itself, or the installed one of this name with its default settings."""
    if is_attributions(explainer):
        return Imported(explainer)
    if isinstance(explainer, str):
        explainer = plugins.load_explainer(explainer)
    if isinstance(explainer, type):
        raise InputError(f"{explainer.__name__} is a class; pass {explainer.__name__}() instead.")
    if not isinstance(explainer, Explainer):
        raise InputError(
            f"A {type(explainer).__name__} is not an explainer; pass a name from `xaikit list`, "
            "or an object with a name and an explain(problem, rows) method."
        )
    return explainer
