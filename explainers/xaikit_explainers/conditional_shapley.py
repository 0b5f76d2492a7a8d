"""Conditional Shapley values, which respect the dependence between features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

import xaikit as xk
from xaikit.extend import Name
from xaikit_explainers.common import as_attributions, require_optional_counts
from xaikit_explainers.shapley import Shapley


@dataclass(frozen=True)
class ConditionalShapley:
    """Shapley values of the mean prediction among rows that share the known features' values.

    They say how much each feature tells about the prediction. A feature that the model does not
    read gets credit if it is informative about one that the model does read. The standard errors
    cover the sampling and the random starts of the model of the features' dependence. They do not
    cover a poor choice of that model, or the limited size of the background.

    Parameters
    ----------
    estimator : {"auto", "copula", "mixture", "classes", "marginal"}
        The model of the features' dependence. By default all are scored on held-out rows, in
        ``tables["msev"]``, and the best is used. If none is clearly better than treating the
        features as independent, the result is that of `Shapley`.
    order : list of lists of names, optional
        Gives asymmetric Shapley values. Each list's features become known before those of later
        lists, as causes do before their effects. Features in no list may come at any point.
    budget : int, optional
        The number of predictions per explained row, by default 20,000.
    name : str
        The name of this explainer in results and comparisons.

    References
    ----------
    Aas, K., Jullum, M. and Løland, A. (2021). Explaining individual predictions when features are
    dependent. Artificial Intelligence 298. arXiv:1903.10464.

    Frye, C., Rowat, C. and Feige, I. (2020). Asymmetric Shapley values. NeurIPS. arXiv:1910.06358.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from xaikit_explainers import ConditionalShapley
    >>> data = pd.DataFrame({"age": np.arange(20, 80).repeat(10)})
    >>> data["years licensed"] = data["age"] - 18
    >>> problem = xk.Problem(lambda X: X["age"], data)
    >>> result = xk.explain(problem, ConditionalShapley(), rows=data.iloc[[500]])
    >>> result.attributions.values.round().to_numpy().tolist()
    [[10.0, 10.0]]
    """

    estimator: str = "auto"
    order: Sequence[Sequence[Name]] | None = None
    budget: int | None = None
    name: str = "conditional_shapley"

    def __post_init__(self) -> None:
        require_optional_counts(budget=self.budget)

    @property
    def value_function(self) -> str:
        """The kind of values. A comparison has no reference to score asymmetric ones against."""
        return "asymmetric conditional" if self.order else "conditional"

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Choose a model of the dependence, and estimate each row's Shapley values."""
        tiers, conditional = self._tiers(problem), problem.engine.conditional
        chosen = conditional.resolve(self.estimator)
        fitted, held_out = conditional.rows_used
        notes = [f"Uses the {chosen} estimator, fitted to {fitted:,} rows of the background."]
        tables = {}
        if self.estimator == "auto":
            tables["msev"] = scores = conditional.scores
            share = scores["gain"][chosen] / (scores["msev"]["marginal"] or 1.0)
            notes.append(
                f"On {held_out:,} held-out rows, no estimator clearly beats independent features."
                if chosen == "marginal"
                else f"On {held_out:,} held-out rows, its error (MSEv) is {share:.1%} "
                "lower than that of treating the features as independent."
            )
        if chosen == "marginal" and not tiers:
            result = Shapley(self.budget).explain(problem, rows)
            notes = [*notes[1:], "The values are the marginal Shapley values.", *result.notes]
        else:
            result = self._sampled(problem, rows, chosen, tiers)
        settings = {**result.settings, "estimator": chosen}
        return replace(result, tables=tables, settings=settings, notes=notes)

    def _tiers(self, problem: xk.Problem) -> list[list[int]]:
        names = [problem.schema.names(tier) for tier in self.order or ()]
        listed = pd.Index([name for tier in names for name in tier], tupleize_cols=False)
        if listed.has_duplicates:
            raise xk.InputError(
                f"order has {listed[listed.duplicated()][0]!r} twice; list it once."
            )
        return [[problem.features.index(name) for name in tier] for tier in names]

    def _sampled(
        self, problem: xk.Problem, rows: pd.DataFrame, estimator: str, tiers: list[list[int]]
    ) -> xk.Explanation:
        engine = problem.engine
        affordable = problem.afford(xk.DEFAULT_BUDGET, len(rows))
        budget = self.budget or max(affordable, engine.conditional.least_budget)
        values, stderr = engine.conditional.shapley(rows, budget, tiers=tiers, estimator=estimator)
        attributions = as_attributions(rows, values, engine.base, stderr=stderr, additive=True)
        return xk.Explanation(
            attributions=attributions, settings={"budget": budget, "exact": False}
        )
