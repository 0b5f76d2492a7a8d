"""The explainer protocol, and an explainer that wraps attributions from another tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from xaikit import plugins
from xaikit.aliases import Floats
from xaikit.data.frames import as_numbers
from xaikit.engine.links import LINKS
from xaikit.errors import InputError, listing, require_known
from xaikit.plugins import comes_from
from xaikit.problem.problem import Problem
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Attributions

_TOLERANCE = 1e-3  # as a share of the range of the predictions


@dataclass(frozen=True, eq=False)
class Imported:
    """Attributions from another tool, wrapped as an explainer so that they can be compared.

    Pass it to `explain` or `compare`, with the rows that the attributions are for as ``rows``.

    Parameters
    ----------
    values : pandas.DataFrame or shap.Explanation
        One row per explained row, and one column per feature. A DataFrame is matched to the rows by
        its index.
    name : str
        The name under which the results are shown.
    additive : bool
        Whether a base value plus a row's attributions equals its prediction. If so, that is used to
        check their scale and rows. If not, as for LIME, the scale is not checked.
    value_function : {"marginal", "conditional"}
        Which Shapley values they are scored against. Those of R's shapr are usually conditional.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20, 40, 60], "power": [1, 1, 4]})
    >>> problem = xk.Problem(lambda X: X["age"] + 10 * X["power"], data)
    >>> values = pd.DataFrame({"age": [-20.0, 0.0, 20.0], "power": [-10.0, -10.0, 20.0]})
    >>> xk.explain(problem, xk.Imported(values, name="mine"), rows=data).attributions.base
    60.0
    """

    values: Any = field(repr=False)
    name: str = "imported"
    additive: bool = True
    value_function: str = "marginal"
    asks_model: ClassVar[bool] = False
    is_random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_known("value function", self.value_function, ("marginal", "conditional"))
        if not isinstance(self.values, pd.DataFrame) and not hasattr(self.values, "base_values"):
            kind = type(self.values).__name__
            raise InputError(f"Give attributions as a DataFrame or shap.Explanation, not a {kind}.")

    def explain(self, problem: Problem, rows: pd.DataFrame) -> Explanation:
        """Return the attributions, or raise `InputError` if they are for other rows or scales."""
        is_frame = isinstance(self.values, pd.DataFrame)
        table = self.values if is_frame else self._from_shap(problem, rows)
        table = table.rename(columns={str(name): name for name in problem.features})
        if set(table.columns) != set(problem.features) or table.columns.has_duplicates:
            features = listing(problem.features)
            raise InputError(
                f"The attributions of {self.name} must have exactly one column for each of "
                f"{features}."
            )
        if not table.index.equals(rows.index):
            is_one_each = len(table) == len(rows) and table.index.is_unique
            if not (is_one_each and rows.index.isin(table.index).all()):
                raise self._other_rows(f"its index is not that of the {len(rows):,} explained rows")
            table = table.loc[rows.index]
        if not self.additive:
            part = Attributions(table, problem.engine.base, additive=False)
            return Explanation(attributions=part, notes=["Its scale is not checked."])
        base = self._base(problem, rows, table.sum(axis=1).to_numpy(np.float64))
        return Explanation(attributions=Attributions(table, base, reference="its own background"))

    def _other_rows(self, why: str) -> InputError:
        return InputError(
            f"{self.name} is for other rows: {why}; set rows to the ones that it explains."
        )

    def _from_shap(self, problem: Problem, rows: pd.DataFrame) -> pd.DataFrame:
        values = np.asarray(self.values.values)
        names = self.values.feature_names or problem.features
        if values.ndim != 2 or values.shape[1] != len(names):
            raise InputError(
                f"The attributions of {self.name} must have the shape (rows, features); select one "
                "class with [:, :, k]."
            )
        if len(values) != len(rows):
            raise self._other_rows(
                f"it has {len(values):,} rows, and {len(rows):,} are being explained"
            )
        data = pd.DataFrame(self.values.data, columns=list(names))
        for name, feature in problem.schema.items():
            is_numeric = feature.levels is None and feature.dtype.kind in "iuf"
            if is_numeric and len(data) and str(name) in data:
                theirs, ours = as_numbers(data[str(name)]), as_numbers(rows[name])
                if not np.allclose(theirs, ours, 1e-6, 0, equal_nan=True):
                    raise self._other_rows(f"its values of {name!r} differ")
        return pd.DataFrame(values, rows.index, list(names))

    def _base(self, problem: Problem, rows: pd.DataFrame, totals: Floats) -> float:
        """Return the base value that makes the attributions add up, or raise `InputError`."""

        def adds_up_to(scores: Floats, sums: Floats = totals) -> bool:
            tolerance = _TOLERANCE * np.ptp(scores) + 1e-6 * np.abs(scores).max()
            return bool(np.ptp(scores - sums) <= tolerance)

        eta = problem.engine.predict(rows)
        if adds_up_to(eta):
            base, population = float(np.mean(eta - totals)), problem.engine.predict(problem.data)
            tolerance = _TOLERANCE * np.ptp(population) + 1e-6 * abs(base)
            is_frame = isinstance(self.values, pd.DataFrame)
            stated = base if is_frame else float(np.mean(self.values.base_values))
            is_possible = population.min() - tolerance <= base <= population.max() + tolerance
            if abs(stated - base) > tolerance or not is_possible:
                fault = (
                    f"not their stated base value of {stated:.4g}"
                    if is_possible
                    else "outside the range of the predictions"
                )
                raise InputError(
                    f"The attributions of {self.name} add up to the predictions only from a base "
                    f"of {base:.4g}, which is {fault}; recompute them for the problem's link and "
                    "class."
                )
            return base
        if adds_up_to(np.sort(eta), np.sort(totals)):
            raise self._other_rows("they are the same rows in another order")
        with np.errstate(all="ignore"):
            response = problem.engine.response(rows)
            fitting = [name for name, link in LINKS.items() if adds_up_to(link.forward(response))]
        if fitting:
            raise InputError(
                f"{self.name} is on the {fitting[0]} scale, but the problem is on the "
                f"{problem.link.name} scale; set link={fitting[0]!r} in xk.Problem, or recompute "
                "the attributions."
            )
        raise InputError(
            f"{self.name} does not add up to the model's predictions, so it is for another scale, "
            "class, model or set of rows; check those, or pass xk.Imported(..., additive=False)."
        )


@runtime_checkable
class Explainer(Protocol):
    """The protocol that an explanation method follows: a `name` and an `explain` method.

    Register the class under the entry point group ``xaikit.explainers`` to call it by name. It may
    also declare any of the attributes that `xaikit.extend.Tags` lists.
    """

    @property
    def name(self) -> str:
        """The name under which its results are shown."""

    def explain(self, problem: Problem, rows: pd.DataFrame) -> Explanation:
        """Return an `Explanation` with the parts that the method has, or raise `NotApplicable`.

        `rows` holds the rows to explain. Its columns are exactly ``problem.features``, in order.
        """


@dataclass(frozen=True)
class Tags:
    """What an explainer may declare about itself, as class attributes or as settings.

    Attributes
    ----------
    first_choice : bool
        Whether `compare` runs it by default.
    in_studies : bool
        Whether `run_study` runs it by default.
    explains_differences : bool
        Whether it is the additive surrogate that explains how a challenger differs from the model.
    is_random : bool
        Whether its result depends on the random seed. If so, `compare` runs it twice.
    is_linear : bool
        Whether its attributions for a sum of models are the sum of those for each model. If so, it
        is also run on each part of a `Product`, to fill ``attributions.components``.
    asks_model : bool
        Whether it needs predictions for rows that are not in the data. If so, it gets a share of
        ``max_model_rows`` in `compare`.
    budget : int or None
        The number of rows that it may predict for each explained row, if it has such a setting.
    value_function : str
        How it removes features: ``"marginal"`` takes their values from the background, whatever
        the other features are. Attributions are scored only against a reference of their own kind.
    estimator : str or None
        How it computes its values, in a few words, for the provenance.
    exempt_from : mapping
        The conformance checks that do not hold for it, each with the reason.
    """

    first_choice: bool = False
    in_studies: bool = False
    explains_differences: bool = False
    is_random: bool = True
    is_linear: bool = False
    asks_model: bool = True
    budget: int | None = None
    value_function: str = "marginal"
    estimator: str | None = None
    exempt_from: Mapping[str, str] = field(default_factory=dict)


def tags_of(explainer: object) -> Tags:
    """Return what an explainer declares about itself, as `Tags`, with defaults for the rest."""
    return plugins.read_tags(explainer, Tags)


def explainers_tagged(tag: str) -> list[Explainer]:
    """Return the installed explainers that set a tag, with their default settings."""
    return [e for e in plugins.load_all("explainers")[0].values() if getattr(tags_of(e), tag)]


def is_attributions(given: object) -> bool:
    """Return whether `given` is a DataFrame or a ``shap.Explanation`` of attributions."""
    return isinstance(given, pd.DataFrame) or (
        comes_from(given, "shap") and hasattr(given, "values")
    )


def as_explainer(explainer: Explainer | str) -> Explainer:
    """Return an explainer object as it is, or load the installed one that a name refers to."""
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
