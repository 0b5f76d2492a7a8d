"""Editing an additive model's main effects, and measuring the change in its loss and fit."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.frames import as_numbers, is_time
from xaikit.data.text import percent, value_text
from xaikit.engine.links import LINKS, SOFTMAX
from xaikit.errors import InputError, choices, listing
from xaikit.explaining.balancing import mean_response, restoring_shift
from xaikit.measures.weighted import uninterpreted
from xaikit.problem.problem import Problem
from xaikit.results.base import Result
from xaikit.surrogate.additive import AdditiveSurrogate, Term
from xaikit.surrogate.axes import Axis, Categories, Linear, Steps

_POINTS_PER_CURVE = 400


@dataclass(frozen=True)
class Flatten:
    """An edit that makes a main effect constant over a range of values, or over some levels.

    The constant is the effect's weighted mean over that range or those levels. See `edit`.

    Parameters
    ----------
    feature : name
        The feature whose main effect is edited.
    low, high : number, optional
        The ends of the range, both included. Leave one out for an open-ended range.
    levels : sequence, optional
        For a categorical feature, the levels to pool.
    """

    feature: Name
    low: Any = None
    high: Any = None
    _: KW_ONLY
    levels: Sequence[Any] | None = None

    def __call__(self, term: Term, column: pd.Series, weights: Floats) -> Term:
        """Return `term` flattened. `column` and `weights` come from the background rows."""
        (axis,) = term.axes
        if isinstance(axis, Categories) != (self.levels is not None):
            cure = "its levels" if self.levels is None else "low and high, not levels"
            raise InputError(f"To flatten {self.feature!r}, give {cure}.")
        if isinstance(axis, Categories):
            levels = [self.levels] if isinstance(self.levels, str) else list(self.levels)  # type: ignore[arg-type]
            if unknown := [label for label in levels if label not in axis.levels]:
                cure = choices(unknown[0], axis.levels)
                raise InputError(f"There is no level {listing(unknown)}; {cure}")
            inside = axis.levels.isin(levels)
        else:
            given = pd.Series([self.low, self.high], name=self.feature)
            ends = as_numbers(given.astype(column.dtype) if is_time(column.dtype) else given)
            low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
            # The flat part ends just outside the range: as near as a spreadsheet can tell apart.
            least = 1000.0 if is_time(column.dtype) else 1e-100  # a time is in microseconds
            beside = low - max(1e-13 * abs(low), least), high + max(1e-13 * abs(high), least)
            added = [low, beside[1]] if isinstance(axis, Steps) else [low, high, *beside]
            term, points = _with_points(term, added)
            inside = (low <= points) & (points <= high)
        places = np.flatnonzero(inside)
        mass = _weight_by_coefficient(term.axes[0], column, weights)[places]
        if not mass.any():
            raise InputError(
                f"No background row has {self.feature!r} in the range or levels to flatten; widen "
                "the range, or name more levels."
            )
        coefficients = term.coefficients.copy()
        coefficients[places] = np.average(coefficients[places], weights=mass)
        return Term(term.axes, coefficients)


@dataclass(frozen=True)
class Monotone:
    """An edit that makes a main effect monotonic, by weighted isotonic regression. See `edit`.

    Parameters
    ----------
    feature : name
        The feature whose main effect is edited. It must be numeric or an ordered category.
    increasing : bool
        True for an effect that only rises, and False for one that only falls.
    """

    feature: Name
    increasing: bool = True

    def __call__(self, term: Term, column: pd.Series, weights: Floats) -> Term:
        """Return `term` made monotonic. `column` and `weights` come from the background rows."""
        from scipy.optimize import isotonic_regression

        if not (count := term.axes[0].ordered_size):
            raise InputError(
                f"The levels of {self.feature!r} have no order, so its effect cannot be made "
                "monotone; make the column an ordered category."
            )
        mass = _weight_by_coefficient(term.axes[0], column, weights)[:count]
        coefficients = term.coefficients.copy()
        coefficients[:count] = isotonic_regression(
            coefficients[:count], weights=mass + 1e-12 * mass.sum(), increasing=self.increasing
        ).x
        return Term(term.axes, coefficients)


def apply_edit(
    surrogate: AdditiveSurrogate, change: Flatten | Monotone, column: pd.Series, weights: Floats
) -> AdditiveSurrogate:
    """Return the surrogate with one main effect changed."""
    old = surrogate.only(change.feature)
    if not old.components:
        raise InputError(
            f"The surrogate has no main effect of {change.feature!r} to edit; fit a surrogate that "
            "includes that feature."
        )
    new = change(_editable(old, column), column, weights)
    place = surrogate.components.index(old.components[0])
    others = [term for term in surrogate.components if term not in old.components]
    return replace(surrogate, components=(*others[:place], new, *others[place:]))


def _editable(effect: AdditiveSurrogate, column: pd.Series) -> Term:
    """Return an effect as one term whose coefficients are its values at a set of points.

    A smooth curve is approximated by a piecewise linear one with many knots.
    """
    term, *others = effect.components
    if not others and isinstance(term.axes[0], Steps | Linear | Categories):
        return term
    values = as_numbers(column)
    values = np.unique(values[np.isfinite(values)])
    if not 2 <= len(values) <= _POINTS_PER_CURVE:
        values = np.linspace(values[0], max(values[-1], values[0] + 1), _POINTS_PER_CURVE)
    axis = Linear(feature=column.name, has_missing=True, knots=values)
    return Term((axis,), effect.predict(pd.DataFrame({column.name: np.append(values, np.nan)})))


def _with_points(term: Term, points: Sequence[float]) -> tuple[Term, Floats]:
    """Add breaks or knots to a term without changing its function.

    Also return, for each coefficient, a value of the feature at which that coefficient applies.
    """
    (axis,) = term.axes
    extra = np.array([point for point in points if abs(point) < np.finfo(np.float64).max])
    if isinstance(axis, Steps):
        breaks = np.union1d(axis.breaks, extra)
        finer, under = replace(axis, breaks=breaks), np.append(-np.finfo(np.float64).max, breaks)
    else:
        assert isinstance(axis, Linear)
        under = np.union1d(axis.knots, extra)
        finer = replace(axis, knots=under)  # type: ignore[assignment]
    values = pd.Series(np.append(under, [np.nan] * axis.has_missing))
    return Term((finer,), term.at([axis.basis(values)])), under


def _weight_by_coefficient(axis: Axis, column: pd.Series, weights: Floats) -> Floats:
    return axis.mass(axis.basis(column), weights)


@dataclass(frozen=True, eq=False, repr=False)
class Edited(Result):
    """An additive model after some edits, as returned by `edit`.

    Attributes
    ----------
    model : AdditiveSurrogate
        The edited model. It can predict, and be explained, like any other model.
    changes : pandas.DataFrame
        Rows for the ``loss``, for the ``r2`` against the problem's model, and for the weighted
        ``mean`` prediction, which moves as the predictions' total does. The columns are their
        values ``before`` and ``after`` the edits, the ``change``, and for the loss the change's
        ``stderr``.
    notes : tuple of str
        Remarks on the predictions' total, and on anything that was not edited or not scored.
    """

    model: AdditiveSurrogate
    changes: pd.DataFrame
    notes: tuple[str, ...]

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        return [("What the edits change", self.changes), *((note, None) for note in self.notes)]


def edit(
    problem: Problem, model: AdditiveSurrogate, *edits: Flatten | Monotone, rebalance: bool = False
) -> Edited:
    """Edit an additive model's main effects, and measure how its loss and fit change.

    Both versions are scored on the problem's test rows, or on its data if it has none.

    Parameters
    ----------
    problem : Problem
        Its background supplies the weights. Edits preserve the weighted mean on the link scale.
    model : AdditiveSurrogate
        An explanation's surrogate, or one of a `Ladder`'s models. It is not modified.
    *edits : Flatten or Monotone
        The edits, which are applied in order.
    rebalance : bool
        Whether to shift the intercept so that the predictions' total on the scored rows is as it
        was. On any link but the identity, edits otherwise move that total.

    Returns
    -------
    Edited
        The edited model, with its scores before and after.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"region": ["east", "north", "south"] * 20})
    >>> prices = {"east": 10.0, "north": 20.0, "south": 40.0}
    >>> problem = xk.Problem(lambda X: X["region"].map(prices).astype(float), data)
    >>> surrogate = xk.explain(problem, "mid").surrogate
    >>> edited = xk.edit(problem, surrogate, xk.Flatten("region", levels=["east", "north"]))
    >>> edited.model.predict(data.head(3)).round().tolist()
    [15.0, 15.0, 40.0]
    """
    if not isinstance(model, AdditiveSurrogate):
        raise InputError(
            f"A {type(model).__name__} cannot be edited; pass the .surrogate of a result from mid, "
            "ebm or gam."
        )
    edited, background = model, problem.background
    names = problem.schema.names([change.feature for change in edits])
    for change in edits:
        edited = apply_edit(edited, change, background.X[change.feature], background.weights)

    sample, scale = problem.scoring.without_zero_weights(), problem.scale
    link = problem.link if model.link == problem.link.name else LINKS[model.link]
    scores = [version.predict(sample.X) for version in (model, edited)]
    rows, notes, on_own_link = {}, [], replace(scale, link=link)
    mean_of = partial(mean_response, on_own_link, sample)
    if link == SOFTMAX and rebalance:
        raise InputError(
            "One class's softmax score has no total to rebalance; leave rebalance out, or explain "
            "the class with link='logit'."
        )
    if link != SOFTMAX:
        old_mean, new_mean = map(mean_of, scores)
        shift = restoring_shift(on_own_link, sample, *scores) if rebalance else 0.0
        edited, scores[1] = replace(edited, intercept=edited.intercept + shift), scores[1] + shift
        notes += _total_notes(old_mean, new_mean, shift if rebalance else None)
    if link == SOFTMAX:
        notes.append("There is no loss: one class's softmax score is not a probability.")
    elif sample.target is not None and not problem.why_unscored:
        responses = (on_own_link.response_from_eta(score, sample.offset) for score in scores)
        old, new = (problem.loss(sample.target, response, sample.weights) for response in responses)
        rows["loss"] = old.mean, new.mean, (new - old).mean, (new - old).stderr
    if link == problem.link:
        eta = problem.engine.predict(sample)
    else:
        eta = link(problem.engine.response(replace(sample, offset=None)))
    before, after = (1 - uninterpreted(eta, score, sample.weights) for score in scores)
    rows["r2"] = before, after, after - before, np.nan
    if link != SOFTMAX:
        before, after = map(mean_of, scores)
        rows["mean"] = before, after, after - before, np.nan
    paired = {name for term in model.components if len(term.axes) == 2 for name in term.features}
    also_paired = [name for name in dict.fromkeys(names) if name in paired]
    notes += [f"The pairwise terms with {name} are unchanged." for name in also_paired]
    columns = ["before", "after", "change", "stderr"]
    return Edited(edited, pd.DataFrame(rows, columns).T, tuple(notes))


def _total_notes(old: float, new: float, shift: float | None) -> list[str]:
    if not abs(new - old) > 1e-9 * max(abs(old), 1e-3):
        return []
    size = (
        percent(abs(new / old - 1)) if min(old, new) > 0 else f"{value_text(abs(new - old))} a row"
    )
    moved = f"{'raise' if new > old else 'lower'} the predictions' total by {size}"
    if shift is None:
        return [f"The edits {moved}; pass rebalance=True to keep it."]
    return [f"The edits alone would {moved}, so the intercept is moved by {value_text(shift)}."]
