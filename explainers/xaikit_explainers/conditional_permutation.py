"""Conditional permutation importance, with p-values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Ints, Name
from xaikit_explainers.common import require_optional_counts
from xaikit_explainers.losses import has_test_rows, p_values
from xaikit_explainers.permutation import Donors, Permutation


@dataclass(frozen=True)
class ConditionalPermutation(Permutation):
    """The increase in loss when a feature's values come from rows that are alike in all the others.

    It measures what a feature adds to the others. A feature that they determine scores zero,
    however much the model relies on it. The settings are those of `Permutation`.

    If the problem has test rows, ``importances.p_values`` tests for each feature that it tells
    nothing more about the target. Donors are never perfectly alike, and that alone raises the loss
    a little. So the t-test is on the loss of the mean prediction for two donors, which leaves a
    margin for that error. It is more cautious than the 95% interval.

    Parameters
    ----------
    repeats : int, optional
        The number of donors per row, at least 2. By default 5, or fewer from 125,000 rows.
    loss : str or callable, optional
        By default the problem's loss. ``"prediction"`` selects the label-free form.
    groups : mapping, optional
        From a group's name to the features to replace together, given the rest.
    max_rows : int, optional
        The maximum number of rows to score.
    name : str
        The name of this explainer in results and comparisons.
    scoring : str, scorer, list or dict, optional
        scikit-learn scorers to use in place of a loss. The first is tested.

    References
    ----------
    Strobl, C., Boulesteix, A.-L., Kneib, T., Augustin, T. and Zeileis, A. (2008). Conditional
    variable importance for random forests. BMC Bioinformatics 9, 307.

    Watson, D. and Wright, M. (2021). Testing conditional independence in supervised learning
    algorithms. Machine Learning 110, 2107–2129.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> age, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> data = pd.DataFrame({"age": age, "proxy": age + noise / 2, "cost": age})
    >>> model = lambda X: (X["age"] + X["proxy"]) / 2
    >>> problem = xk.Problem(model, data[:1000], test=data[1000:], target="cost")
    >>> importances = xk.explain(problem, "conditional_permutation").importances
    >>> (importances.adjusted_p_values < 0.05).to_dict()
    {'age': True, 'proxy': False}
    """

    name: str = "conditional_permutation"
    estimator: ClassVar[str] = "permutation within the leaves of a forest"
    value_function: ClassVar[str] = "conditional"
    first_choice: ClassVar[bool] = False
    _is_tested: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_optional_counts(2, repeats=self.repeats)
        super().__post_init__()

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Compute the importance of every feature or group. `rows` is not used."""
        # Donors resemble their rows, so the predicted rows stay near the data, as those of ALE do.
        return replace(super().explain(problem, rows), probes="data")

    def _donors(self, problem: xk.Problem, repeats: int, rng: np.random.Generator) -> Donors:
        return partial(_similar_rows, repeats)

    def _completed(
        self, problem: xk.Problem, importances: xk.Importances, tests: list[xk.Tally]
    ) -> tuple[xk.Importances, list[str]]:
        used, size = problem.engine.conditional.donor_rows, len(problem.background)
        notes = [f"Donors come from {used:,} of the {size:,} background rows."] * (used < size)
        if not tests or not has_test_rows(problem):
            return importances, [*notes, "There are no p-values: they need a loss on test rows."]
        return replace(importances, p_values=p_values(tests, importances.values.index)), notes


def _similar_rows(
    repeats: int, problem: xk.Problem, rows: xk.Sample, groups: list[list[Name]]
) -> Iterator[Ints]:
    return (problem.engine.conditional.donors(rows, features, repeats) for features in groups)
