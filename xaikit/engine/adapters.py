"""How a model is described to xaikit: by its adapter, or by the user as a function or a column."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from xaikit import plugins
from xaikit.aliases import Floats, Name
from xaikit.engine.links import Link
from xaikit.engine.model_forms import TermModel, TreeModel
from xaikit.errors import InputError, describe, listing
from xaikit.progress import setting


@dataclass(frozen=True)
class Function:
    """A prediction function, with the facts that xaikit cannot learn by calling it.

    A bare function from a DataFrame to predictions can be used as a model too. Wrap it in this
    class to give its link, to use an offset or to name its classes.

    Parameters
    ----------
    predict : callable
        Takes a DataFrame and returns predictions on the response scale: one per row, or one per
        row and class.
    link : str or Link, optional
        The scale on which the model's effects add up, and on which its offset applies.
    includes_offset : bool, optional
        Whether `predict` reads the offset column and applies it. If so, xaikit fills that column
        with zeros when it calls the function.
    classes : sequence, optional
        The label of each column of probabilities. With two labels, `predict` may return only the
        probability of the second.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"claims": [0.0, 1.0, 2.0]})
    >>> model = xk.Function(lambda X: 100 * 2 ** X["claims"], link="log")
    >>> engine = xk.Problem(model, data).engine
    >>> engine.response(data).round(2).tolist()
    [100.0, 200.0, 400.0]
    >>> engine.predict(data).round(2).tolist()  # on the log scale
    [4.61, 5.3, 5.99]
    """

    predict: Callable[[pd.DataFrame], Any]
    _: KW_ONLY
    link: str | Link | None = None
    includes_offset: bool | None = None
    classes: Sequence[Name] | None = None


@dataclass(frozen=True)
class Predictions:
    """A model that cannot be called, and is known only by a column of its predictions.

    Only the methods that fit a surrogate can explain it, because the others need predictions for
    new rows.

    Parameters
    ----------
    column : hashable
        The column of ``data`` and ``test`` that holds predictions on the response scale.
    link : str or Link, optional
        The scale on which the model's effects add up, and on which its offset applies.
    includes_offset : bool, optional
        Whether the predictions already include the offset.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20, 40, 60], "premium": [900.0, 500.0, 600.0]})
    >>> problem = xk.Problem(xk.Predictions("premium", link="log"), data)
    >>> list(problem.features), problem.engine.route
    (['age'], 'stored')
    """

    column: Name
    _: KW_ONLY
    link: str | Link | None = None
    includes_offset: bool | None = None


@dataclass(frozen=True, kw_only=True)
class PublicCall:
    """How to call a model's public prediction method, which adapters are checked against.

    The default suits any model that takes a DataFrame in the way that scikit-learn's do.

    Parameters
    ----------
    method : str, optional
        The name of the model's method. By default ``predict_proba`` for a classifier that has it,
        else ``predict``, else the model itself is called.
    as_input : callable, optional
        Converts a DataFrame to the input of that method, if it does not take a DataFrame.
    options : mapping
        Further keyword arguments for the method.
    offset : str or callable, optional
        The name of the argument that takes an offset, or a function that attaches one to the input.
    gives_scores : bool
        Whether the method returns raw scores, on the link scale.
    column : int, optional
        The column of the result that holds the predictions, if the method returns other columns.
    function : callable, optional
        For a model with no such method: a function that takes the rows and an offset (or None),
        and returns the predictions.
    """

    method: str | None = None
    as_input: Callable[[Any], Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    offset: str | Callable[[Any, Floats], Any] | None = None
    gives_scores: bool = False
    column: int | None = None
    function: Callable[[Any, Floats | None], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class AdaptedModel:
    """A fitted model in the form that xaikit works with, as `Adapter.adapt` returns it.

    Parameters
    ----------
    description : str
        What kind of model it is, for reports.
    raw : callable
        Takes a DataFrame of the model's features and returns its raw scores: the predictions on
        the scale of `link`, at zero offset, of shape (rows,) or (rows, `score_count`).
    link : str or Link
        The scale on which the model's effects add up.
    loss : str, optional
        The model's training objective, if it is known.
    loss_is_assumed : bool
        Whether `loss` is only a substitute for an objective that xaikit cannot compute.
    predicts : str, optional
        What the model predicts if that is not the target's mean, such as ``"a hazard ratio"``.
        Its total prediction is then not expected to match the total of the target, and it is
        scored against the target only if there is a loss.
    has_custom_objective : bool
        Whether the objective is unknown, so that only a loss given by the user can score the model.
    reweighting : str, optional
        The setting that reweighted the classes in training, such as ``scale_pos_weight``.
    classes : sequence, optional
        A classifier's labels, in the order of its scores.
    default_class : label, optional
        Which of two classes is explained by default, if not the second.
    outputs : sequence, optional
        For a model of several targets or labels, the name of each score.
    output_losses : sequence of str, optional
        Each output's own loss, if all outputs describe one target, as several quantiles do.
    score_count : int
        The number of raw scores per row: one per class or output. It is 1 for a regression, and
        for a classifier that gives only the log-odds of the second class.
    categories : mapping
        The features that the model treats as categorical, each with the labels that it knows,
        or with None if it does not record them.
    includes_offset : bool or None
        Whether `raw` reads the offset column and adds it. None if only the user can say.
    under_offset : callable, optional
        Returns the `AdaptedModel` to use instead when the problem has an offset, if that differs.
    apply_offset : callable, optional
        Takes raw scores and an offset and returns predictions. Give it only if the offset is not
        simply added on the scale of `link`.
    is_described : bool
        False if nothing is known about what the model predicts. The user's ``output`` may then
        name the class whose probability it gives.
    target_expression : str, optional
        What the model predicts, if that is a function of a column, such as ``np.log(price)``.
    needs_offset : bool
        Whether the model is known to have been trained with an offset.
    expands_labels : bool
        Whether the model may one-hot encode categories into dense columns. If so, features with
        many levels make xaikit predict in smaller batches, to save memory.
    trees, terms : callable, optional
        Return the model as a `TreeModel` or a `TermModel`, or raise `NotApplicable` to say why not.
    parts : callable, optional
        Returns the model as a `SumModel` of other models, or raises `NotApplicable`. It is used if
        there are no trees or terms.
    other_links : sequence of Link
        Scales that only this model has, which the user may then choose by name.
    public_call : PublicCall
        How to get the model's own predictions, if not from a plain ``predict``.
    """

    description: str
    raw: Callable[[Any], Any]
    link: str | Link = "identity"
    loss: str | None = None
    loss_is_assumed: bool = False
    predicts: str | None = None
    has_custom_objective: bool = False
    reweighting: str | None = None
    classes: Sequence[Name] | None = None
    default_class: Name = None
    outputs: Sequence[Name] | None = None
    output_losses: Sequence[str] | None = None
    score_count: int = 1
    categories: Mapping[Name, Sequence[Name] | None] = field(default_factory=dict)
    includes_offset: bool | None = False
    under_offset: "Callable[[], AdaptedModel] | None" = None
    apply_offset: Callable[[Floats, Floats], Floats] | None = None
    is_described: bool = True
    target_expression: str | None = None
    needs_offset: bool = False
    expands_labels: bool = True
    trees: Callable[[], TreeModel] | None = None
    terms: Callable[[], TermModel] | None = None
    parts: "Callable[[], SumModel] | None" = None
    other_links: Sequence[Link] = ()
    public_call: PublicCall = field(default_factory=PublicCall)


@dataclass(frozen=True, kw_only=True)
class Part:
    """One model within a `SumModel`. It supplies some columns, which the sum weights.

    The columns are the model's raw scores, unless `link` or `convert` is given.

    Parameters
    ----------
    model : AdaptedModel
        It takes the same inputs as the whole model: see ``extend.on_columns``.
    weights : numpy.ndarray of shape (columns, scores)
        How much of each column is added to each score of the sum.
    link : str or Link, optional
        The columns are the model's predictions on this scale: one for each class or output.
    convert : callable, optional
        Computes the columns from the raw scores. The sum is then predicted fast, but its averages
        are not exact.
    name : str, optional
        If every part has a name, attributions are also reported by part.
    """

    model: AdaptedModel
    weights: Floats
    link: str | Link | None = None
    convert: Callable[[Floats], Floats] | None = None
    name: str | None = None


@dataclass(frozen=True, kw_only=True)
class SumModel:
    """A model that is, on some scale, an intercept plus a weighted sum of other models.

    Each part is predicted by its own route. Averages on that scale are exact if each part's are.

    Parameters
    ----------
    parts : sequence of Part
        The models to add up.
    intercept : float or numpy.ndarray
        What is added to each score besides the parts.
    link : str or Link, optional
        The scale on which they add up, if that is not the model's own link.
    """

    parts: Sequence[Part]
    intercept: float | Floats = 0.0
    link: str | Link | None = None


@dataclass(frozen=True)
class Example:
    """A fitted model on which `xaikit.testing` checks an adapter.

    Parameters
    ----------
    model : object
        The fitted model.
    X : pandas.DataFrame
        Its inputs, in the order of training.
    predict : callable
        Takes a table like `X` and returns the library's own predictions. For a classifier, those
        are a column of probabilities for each class.
    save : callable, optional
        Writes the model to a path, if the adapter can load files.
    """

    model: Any
    X: pd.DataFrame
    predict: Callable[[pd.DataFrame], Any]
    save: Callable[[str], object] | None = None


class Adapter(Protocol):
    """Lets xaikit use one library's models. Register the class under ``xaikit.adapters``.

    Besides the three required methods, an adapter may have:

    - ``priority``, a number that defaults to 0. Of the adapters that accept a model, the one with
      the highest priority is used. General-purpose adapters have a negative priority.
    - ``subclassing_packages``, the packages whose subclasses the adapter understands although they
      override ``predict``. Any other such subclass is explained by calling its own ``predict``.
    - ``load(path)``, which returns the model in a file, or None if the file is another library's.
    - ``labels(model, columns)``, which maps each column that the model treats as categorical to the
      labels that it knows, or to None if it does not record them. xaikit uses this to read those
      columns from text files.
    - ``refit(model, X, y, weights, offset)``, which returns a new model with the same settings,
      fitted to these rows, or None if scikit-learn's ``clone`` and ``fit`` do that. LOCO uses it.
    - ``example(X, y)``, which fits a small model and returns an `Example`, for ``xaikit check``.
      `X` has the numeric columns ``age`` and ``annual km``, the second with missing values, and the
      categorical column ``region``. `y` holds counts.
    """

    def accepts(self, model: Any) -> bool:
        """Tell whether the model is from this adapter's library, without importing the library."""

    def features(self, model: Any, columns: Sequence[Name]) -> Sequence[Name] | None:
        """Return the model's input names in order, spelled as in `columns`; None if it has none."""

    def adapt(self, model: Any, X: pd.DataFrame) -> AdaptedModel:
        """Return the model as an `AdaptedModel`. `X` holds its inputs, in order."""


_preferred: ContextVar[dict[str, Adapter]] = ContextVar("preferred")


def preferring(adapter: Adapter) -> AbstractContextManager[None]:
    """Try `adapter` before all others inside a ``with`` block, even if it is not installed."""
    return setting(_preferred, {type(adapter).__name__: adapter})


def _adapters() -> tuple[dict[str, Adapter], list[str]]:
    """Return the working adapters in the order to try them, and the errors of the broken ones."""
    working, broken = plugins.load_all("adapters")
    by_priority = sorted(working, key=lambda name: -getattr(working[name], "priority", 0))
    return _preferred.get({}) | {name: working[name] for name in by_priority}, list(broken.values())


def adapter_for(model: Any) -> Adapter:
    """Return the installed adapter of highest priority that accepts a model.

    Parameters
    ----------
    model : object
        A fitted model, or a prediction function.

    Raises
    ------
    InputError
        If no adapter accepts the model.
    """
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class; pass a fitted instance of it as the model.")
    adapters, broken = _adapters()
    for name, adapter in adapters.items():
        try:
            if adapter.accepts(model):
                return adapter
        except Exception as error:  # one faulty plugin must not hide the others
            broken.append(f"The adapter {name!r} failed ({describe(error)}).")
    reason = (
        f"No adapter accepts a {type(model).__name__} as the model; pass a fitted model, or a "
        "function from a DataFrame to predictions."
    )
    raise InputError(" ".join([reason, *broken]))


def known_labels(model: Any, columns: Sequence[Name]) -> Mapping[Name, Sequence[Name] | None]:
    """Return the columns that a model treats as categorical, each with its labels or None.

    Parameters
    ----------
    model : object
        A fitted model. The labels are None where it does not record them.
    columns : sequence
        The names of the data's columns.
    """
    labels = getattr(adapter_for(model), "labels", None)
    return {} if labels is None else labels(model, columns)


def load_model(path: Path) -> Any:
    """Return the model in a file, read by the first adapter that knows its format."""
    if not path.is_file():
        raise InputError(f"There is no model file at {str(path)!r}; check the path.")
    adapters, broken = _adapters()
    loaders = {name: getattr(adapter, "load", None) for name, adapter in adapters.items()}
    for load in loaders.values():
        if load is not None and (model := load(path)) is not None:
            return model
    reason = (
        f"{str(path)!r} is not a model file that xaikit can read; give one saved by "
        f"{listing(name for name in loaders if loaders[name])}, or use the Python API."
    )
    raise InputError(" ".join([reason, *broken]))
