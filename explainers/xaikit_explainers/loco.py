"""Leave one covariate out (LOCO): importance by refitting."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Floats, Name, adapter_for, model_inputs, track
from xaikit_explainers.losses import clipping_notes, finite_loss, has_test_rows, p_values

_OFFSET_ARGUMENTS = ("offset", "init_score", "base_margin", "baseline")


@dataclass(frozen=True)
class LOCO:
    """Leave one covariate out: the increase in held-out loss after refitting without a feature.

    It measures what a feature adds that the others cannot replace. The baseline is also a refit,
    with every feature, so that the two differ in nothing else. Both are fitted to the problem's
    data with its weights, and scored on its test rows, or else on a fifth that is held out. The
    user's own model is never fitted or changed.

    The intervals and p-values cover the sampling of the scored rows. They compare these two fits,
    and do not cover how the fits would vary with other training rows.

    Parameters
    ----------
    refit : callable, optional
        Takes ``X``, ``y`` and the weights, and ``offset=`` if the problem has one, and returns a
        new fitted model or a prediction function. ``X`` lacks the feature that is left out. For a
        classifier, ``y`` is 1 for the explained class and 0 for any other. By default a
        scikit-learn-style model is cloned, or a LightGBM Booster is trained with its own
        parameters. The feature is then made constant, so that settings that name columns hold.
    loss : str or callable, optional
        See `xaikit.extend.as_loss`; by default the problem's loss.
    name : str
        The name of this explainer in results and comparisons.

    References
    ----------
    Lei, J., G'Sell, M., Rinaldo, A., Tibshirani, R. J. and Wasserman, L. (2018). Distribution-free
    predictive inference for regression. Journal of the American Statistical Association 113(523).

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from sklearn.linear_model import LinearRegression
    >>> age, power = np.random.default_rng(0).normal(size=(2, 500))
    >>> X = pd.DataFrame({"age": age, "copy": age, "power": power})
    >>> model = LinearRegression().fit(X, age + power)
    >>> problem = xk.Problem(model, X, target=age + power)
    >>> (xk.explain(problem, "loco").importances.values > 0.01).to_dict()
    {'age': False, 'copy': False, 'power': True}
    """

    refit: Callable[..., Any] | None = None
    loss: str | Callable[..., Any] | None = None
    name: str = "loco"
    estimator: ClassVar[str] = "refitting"
    value_function: ClassVar[str] = "conditional"
    asks_model: ClassVar[bool] = False
    exempt_from: ClassVar[dict[str, str]] = {
        "recovers_a_glm": "It describes refits to a noisy target, and not the model's own terms.",
        "weights_as_repeated_rows": "Copies of a row would be both fitted and held out.",
        "standard_errors": "That check holds out too few rows for errors well below the values.",
    }

    def __post_init__(self) -> None:
        if self.refit is not None and not callable(self.refit):
            raise xk.InputError(
                "refit must be a function that takes X, y and weights, and returns a fitted model."
            )

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Refit the model without each feature in turn. `rows` is not used."""
        if self.loss is None and problem.why_unscored:
            raise xk.NotApplicable(problem.why_unscored)
        loss = problem.loss if self.loss is None else problem.loss_for(self.loss)
        problem = problem.holding_out()
        if problem.test is None or np.ptp(np.asarray(problem.data.target)) == 0:
            raise xk.NotApplicable("refitting needs at least 5 rows, and a target that varies")
        if self.refit is not None and len(problem.features) < 2:
            raise xk.NotApplicable("refit would get no features, as there is only one")
        test = problem.test.without_zero_weights()
        refits = _Refits(problem, test, self.refit)
        predictions = [refits.without(left_out) for left_out in track(refits.choices)]
        baseline, *losses = (finite_loss(loss, test, predicted) for predicted in predictions)
        increases = [xk.Tally.of(_without_rounding(own - baseline, baseline)) for own in losses]
        labels = pd.Index(problem.features, tupleize_cols=False)
        importances = xk.Importances(
            pd.Series([increase.mean for increase in increases], labels),
            "loss increase",
            stderr=pd.Series([increase.stderr for increase in increases], labels),
            baseline=baseline.mean,
            unit=loss.label,
            p_values=p_values(increases, labels),
        )
        notes = clipping_notes(sum(map(loss.clipped_rows, predictions)))
        if has_test_rows(problem):
            own = loss(np.asarray(test.target), problem.engine.response(test), test.weights).mean
            if not np.isclose(own, baseline.mean, rtol=1e-3, atol=0):
                notes.append(
                    f"Refitted with every feature, the loss is {baseline.mean:.5g}, against the "
                    f"model's own {own:.5g}."
                )
        else:
            notes.append(f"With no test rows, {len(test):,} rows are held out from the refits.")
        if len(problem.reader.model.classes or ()) > 2:
            notes.append("The refits predict the explained class against all the others.")
        settings = {"loss": loss.name, "rows": len(test)}
        return xk.Explanation(importances=importances, settings=settings, notes=notes)


def _without_rounding(change: xk.Estimate, baseline: xk.Estimate) -> xk.Estimate:
    """Return a change in the loss, or zeros if it is so small that it can only be rounding."""
    is_rounding = np.abs(change.values).max() <= 1e-9 * abs(baseline.mean)
    return replace(change, values=np.zeros(len(change.values))) if is_rounding else change


class _Refits:
    """Fits new models to a problem's data, and predicts its test rows with them."""

    def __init__(
        self, problem: xk.Problem, test: xk.Sample, refit: Callable[..., Any] | None
    ) -> None:
        self._problem, self._test, self._refit = problem, test, refit
        self._train = problem.data.without_zero_weights()
        self._tables = [problem.schema.expand(rows.X) for rows in (self._train, test)]
        # The columns to leave out: none, and then each feature's.
        self.choices = [[], *(problem.groups.get(name, [name]) for name in problem.features)]
        if refit is None:
            known = list(self._tables[0])
            inputs = model_inputs(problem.model, known) or known
            if absent := [name for name in inputs if name not in known]:
                raise xk.NotApplicable(
                    f"the model also takes {absent[0]!r}, which is not a feature; pass refit="
                )
            self._tables = [table[inputs] for table in self._tables]

    def without(self, columns: list[Name]) -> Floats:
        """Return the test rows' predictions by a model that is fitted without some columns."""
        train, output = self._train, self._problem.output
        X, scored = (self._hiding(columns, table) for table in self._tables)
        y, weights = np.array(train.target), train.weights.copy()
        offset = None if train.offset is None else train.offset.copy()
        classes = self._problem.reader.model.classes or ()
        if classes and self._refit is None and len(classes) == 2:  # settings may name the labels
            y = np.array(classes)[
                np.where(y == 1, classes.index(output), 1 - classes.index(output))
            ]
        elif self._problem.scale.is_class:
            y, output = y.astype(np.intp), 1
        try:
            if self._refit is None:
                model = _fitted_copy(self._problem, X, y, weights, offset)
            else:
                model = self._refit(X, y, weights, **({} if offset is None else {"offset": offset}))
        except xk.XaikitError:
            raise
        except Exception as error:
            raise xk.ModelError(
                f"Refitting the model failed ({type(error).__name__}: {error}); pass a refit= "
                "function that takes X, y and weights, and offset if the problem has one."
            ) from error
        if model is None or model is self._problem.model:
            raise xk.InputError("refit must return a new fitted model; fit a copy, and return it.")
        is_classifier = bool(classes) and (self._refit is None or hasattr(model, "classes_"))
        options: dict[str, Any] = {
            "offset": self._test.offset,
            "output": output if is_classifier else None,
        }
        fitted = xk.Problem(model, scored, features=list(scored), engine="blackbox", **options)
        return fitted.engine.response(fitted.data)

    def _hiding(self, columns: list[Name], table: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of a table that lacks some columns, or in which they are constant."""
        if self._refit is not None:
            return table.drop(columns=columns).copy()
        table, train = table.copy(), self._tables[0]
        for name in (name for name in columns if name in table):
            usual = train[name].iloc[[int(np.argmax(train[name].notna()))]]
            table[name] = usual.repeat(len(table)).set_axis(table.index)
        return table


def _fitted_copy(
    problem: xk.Problem, X: pd.DataFrame, y: Any, weights: Floats, offset: Floats | None
) -> Any:
    """Fit a new model with the settings of the problem's, by its adapter or as a clone."""
    from sklearn import base, pipeline  # slow to import

    original = problem.model
    by_adapter = getattr(adapter_for(original), "refit", None)
    if by_adapter and (model := by_adapter(original, X, y, weights, offset)) is not None:
        return model
    if not (hasattr(original, "get_params") and hasattr(original, "fit")):
        raise xk.NotApplicable("xaikit cannot fit this kind of model again; pass refit=")
    model = base.clone(original)
    settings = model.get_params()
    is_frozen = any(
        type(part).__name__ == "FrozenEstimator" for part in (model, *settings.values())
    )
    if is_frozen or any(
        isinstance(value, str) and value == "prefit" for value in settings.values()
    ):
        raise xk.NotApplicable("a clone of the model would keep its fitted parts; pass refit=")
    # All the refits get one seed, so that they differ only in the feature.
    seed = int(problem.rng("refit").integers(2**31))
    unseeded = [key for key, v in settings.items() if key.endswith("random_state") and v is None]
    model.set_params(**dict.fromkeys(unseeded, seed))

    last, prefix = model, ""
    while isinstance(last, pipeline.Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    taken, arguments = inspect.signature(last.fit).parameters, {}
    if np.any(weights != 1):
        passes_on = any(argument.kind is argument.VAR_KEYWORD for argument in taken.values())
        if "sample_weight" not in taken and not passes_on:
            raise xk.NotApplicable("the model's fit method takes no weights; pass refit=")
        arguments[f"{prefix}sample_weight"] = weights
    if offset is not None:
        if not (names := [name for name in _OFFSET_ARGUMENTS if name in taken]):
            raise xk.NotApplicable("the model's fit method takes no offset; pass refit=")
        arguments[prefix + names[0]] = offset
    model.fit(X, y, **arguments)
    return model
