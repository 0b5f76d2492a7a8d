"""The reasons for a decline: the features that push a row furthest towards being declined."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Floats, Name
from xaikit.data.frames import as_frame
from xaikit.data.groups import NONE, Group, OneHotGroup
from xaikit.data.ranks import weighted_quantiles
from xaikit.data.related import one_hot_sets
from xaikit.data.sample import Sample
from xaikit.data.text import joined
from xaikit.engine.engine import Engine
from xaikit.engine.links import LOGIT, SOFTMAX
from xaikit.engine.routes import StoredRoute
from xaikit.engine.state import Run
from xaikit.errors import InputError, NotApplicable, counted, require_count
from xaikit.explaining.explain import working_on
from xaikit.files.partitions import Partitioned
from xaikit.problem.cutoff import Cutoff
from xaikit.problem.family import leading
from xaikit.problem.folds import Folds, rows_for
from xaikit.problem.problem import Problem, require_problem
from xaikit.problem.reason_codes import ALL, ReasonCodes

NO_REASON = "No feature is clearly worse than in the reference population"
_BORDERLINE_SHARE, _FEWEST_BORDERLINE = 0.1, 30
_ERRORS = 3  # the standard errors by which an estimated shortfall must exceed zero
_ROUNDING = 1e-9  # a shortfall below this share of the predictions' size is rounding error


def reasons(
    problem: Problem | Folds,
    rows: Any = None,
    top: int | None = None,
    *,
    reference: Any = None,
    wording: Mapping[Any, str] | None = None,
    missing: Mapping[Any, str] | None = None,
    budget: int | None = None,
) -> pd.DataFrame:
    """Return the main reasons why each of some rows is declined at the problem's cutoff.

    A feature's *shortfall* is its marginal Shapley value against a reference population, on the
    link scale, with the sign that makes it positive if it pushes the row towards being declined.
    The reasons are the features with the largest positive shortfalls, so a row may have fewer than
    `top`. An estimated shortfall must exceed three standard errors. A group is one feature.

    Parameters
    ----------
    problem : Problem or Folds
        A problem with a ``cutoff``. Any one-hot columns must be declared as groups.
    rows : table or int, optional
        The rows to decide, with the offset's column if there is one; or how many to draw. The
        default is all the test rows, or without them all the data.
    top, reference, wording, missing : optional
        See `ReasonCodes`. Each defaults to that of the problem's `Cutoff`: without one, four
        reasons against all of the background, named after their features.
    budget : int, optional
        The most model rows to predict per declined row; by default 20,000 for a black box.

    Returns
    -------
    pandas.DataFrame
        A line for each reason: ``row`` (its index label), ``label`` if the rows have one, ``rank``
        from 1, ``feature``, the row's ``value``, ``shortfall`` and ``text``. Approved rows have no
        line. A declined row with no adverse feature has one line, of rank 0, which says so.
        ``attrs["notes"]`` states the cutoff, the reference population and the scale.

    Raises
    ------
    NotApplicable
        If the model is a column of predictions, or reads one-hot columns that are in no group.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"debt": [1.0, 2.0, 6.0], "years": [9.0, 1.0, 2.0]})
    >>> problem = xk.Problem(lambda X: X["debt"] - X["years"], data, cutoff=0)
    >>> xk.reasons(problem, data, wording={"debt": "Too much debt", "years": "New in the job"})
       row  rank feature value  shortfall            text
    0    1     1   years   1.0        3.0  New in the job
    1    2     1    debt   6.0        3.0   Too much debt
    2    2     2   years   2.0        2.0  New in the job
    """
    cutoff = cutoff_for(problem, top=top, reference=reference, wording=wording, missing=missing)
    if Partitioned.of(rows) is not None:
        raise InputError("reasons needs rows in memory; use xk.write_reasons for partitioned rows.")
    with working_on(leading(problem), None, None):
        finder = ReasonFinder(problem, cutoff, budget)
        sample, table = finder.explain(rows)
    table["row"] = sample.X.index.to_flat_index().take(table["row"].to_numpy())
    table.attrs["notes"] = finder.notes
    if sample.whole is not None:
        table.attrs["notes"] += (f"These are a sample of {len(sample):,} partitioned rows.",)
    return table


def cutoff_for(problem: Problem | Folds, **changes: Any) -> Cutoff:
    """Return a problem's cutoff, with those settings of its reasons changed that are not None."""
    first = leading(problem)
    require_problem(first)
    if first.cutoff is None:
        raise InputError(
            "Reasons are for declined rows, but there is no cutoff; give one for a single output, "
            "as in xk.Problem(..., cutoff=0.2) or --cutoff 0.2."
        )
    codes = replace(first.cutoff.reasons, **{k: v for k, v in changes.items() if v is not None})
    codes.require_features(first.schema)
    return replace(first.cutoff, reasons=codes)


class ReasonFinder:
    """Finds the reasons for any number of tables, preparing the reference population only once.

    Attributes
    ----------
    notes : tuple of str
        The cutoff, the reference population and the scale.
    """

    def __init__(self, problem: Problem | Folds, cutoff: Cutoff, budget: int | None) -> None:
        if budget is not None:
            require_count("budget", budget)
        self._whole, self._cutoff, self._budget = problem, cutoff, budget
        members = list(problem.values()) if isinstance(problem, Folds) else [problem]
        _require_explainable(members[0])
        populations, texts = zip(*(_reference(own, cutoff) for own in members), strict=True)
        self._members = [
            (p, _against(p, rows)) for p, rows in zip(members, populations, strict=True)
        ]
        first, link = members[0], LOGIT if members[0].link == SOFTMAX else members[0].link
        with np.errstate(all="ignore"):  # a custom link may fall as the prediction rises
            near = link.forward(cutoff.value + np.array([0, 1e-6 * (abs(cutoff.value) or 1)]))
        self._sign = -cutoff.sign if near[1] < near[0] else cutoff.sign
        each = " for the first fold" * (len(members) > 1)
        self.notes: tuple[str, ...] = (
            str(cutoff),
            f"The reasons' reference population{each} is {texts[0]}.",
            f"Shortfalls are marginal Shapley values on the {link.label or link.name} scale.",
        )
        if not self._members[0][1].is_exact:
            self.notes += (f"An estimated shortfall counts if over {_ERRORS} standard errors.",)
        if first.reader.roles.offset.given:
            self.notes += ("The offset counts towards the decision, but is never a reason.",)

    def explain(self, rows: Any) -> tuple[Sample, pd.DataFrame]:
        """Return some rows as a sample, and their reasons with ``row`` as a position in it."""
        whole = self._whole
        main = whole.pooled if isinstance(whole, Folds) else whole
        given = main.scoring if rows is None else rows
        if isinstance(whole, Folds):
            sample, codes = whole.rows(given)
        else:
            sample = whole.rows(given)
            codes = np.zeros(len(sample), np.intp)
        sample = _with_offset(main, sample, given)
        is_declined = self._cutoff.declines(main.engine.response(sample))
        shortfalls = np.zeros((len(sample), len(main.features)))
        for code, (problem, engine) in enumerate(self._members):
            if len(own := np.flatnonzero(is_declined & (codes == code))):
                order = [problem.features.index(name) for name in main.features]
                shortfalls[own] = self._shortfalls(engine, rows_for(problem, sample, own))[:, order]
        return sample, _table(main, sample, is_declined, shortfalls, self._cutoff.reasons)

    def _shortfalls(self, engine: Engine, rows: Sample) -> Floats:
        """Return each feature's push towards a decline, or 0 where there is no clear push."""
        found = engine.shapley(rows, budget=self._budget)
        size = abs(engine.base) + np.abs(found.values).sum(axis=1, keepdims=True)
        pushes = self._sign * found.values
        return np.where(pushes > _ERRORS * found.stderr + _ROUNDING * size, pushes, 0)


def _require_explainable(problem: Problem) -> None:
    if isinstance(problem.engine.predictor, StoredRoute):
        raise NotApplicable(
            "Reasons need one model that can be called, and not stored or pooled predictions; "
            "give xk.reasons the model's own Problem, or its Folds."
        )
    for _, names in one_hot_sets(problem.data.X.drop(columns=list(problem.groups))):
        raise NotApplicable(
            f"{joined(names, most=3)} are one-hot columns, and one of them alone is no reason; "
            "declare them as a group, for example with groups=xk.suggest_groups(data) or --group."
        )


def _reference(problem: Problem, cutoff: Cutoff) -> tuple[Sample, str]:
    """Return the reference population, and its description."""
    given, rows = cutoff.reasons.reference, problem.background
    if not isinstance(given, str):
        if Partitioned.of(given) is not None:
            raise InputError("The reference must be in memory; give a sample of it as a DataFrame.")
        frame = as_frame(given, "the reference", list(problem.schema.ungrouped))
        rows = problem.reader.features_of(frame, "the reference").without_zero_weights()
        return rows, f"the {counted(len(rows), 'row')} given for it"
    if given != ALL and problem.reader.roles.offset.given and rows.offset is None:
        rows = problem.scoring.without_zero_weights()  # a separate background has no offsets
    sampled = "" if rows.whole is None else " in a sample of the partitioned rows"
    if given == ALL:
        return rows, f"all {counted(len(rows), 'row')} of the background{sampled}"
    response = problem.engine.response(rows)
    approved = np.flatnonzero(~cutoff.declines(response))
    if not len(approved):
        raise InputError(
            f"The cutoff {cutoff.value:g} approves no row, so none is borderline; move the cutoff, "
            f"or set the reference to {ALL!r}."
        )
    gaps = np.abs(response[approved] - cutoff.value)
    by_weight = weighted_quantiles(gaps, _BORDERLINE_SHARE, rows.weights[approved])
    near = approved[gaps <= max(by_weight, np.sort(gaps)[:_FEWEST_BORDERLINE][-1])]
    return rows.take(near), (
        f"the {counted(len(near), 'approved row')} nearest to the cutoff{sampled}, with "
        f"predictions from {response[near].min():.4g} to {response[near].max():.4g}"
    )


def _against(problem: Problem, population: Sample) -> Engine:
    """Return an engine with this background, on a scale that orders rows as the response does."""
    engine, scale = problem.engine, problem.scale
    if scale.link == SOFTMAX:  # a class's score can rise while its probability falls
        scale = replace(scale, link=LOGIT)
    elif population is problem.background:
        return engine.for_run(Run(problem.seed))
    route, reason = engine.predictor, engine.route_reason
    return Engine(route, reason, scale, problem.schema, population, [population], problem.seed)


def _with_offset(problem: Problem, sample: Sample, given: Any) -> Sample:
    """Return the rows with their offset, which the decision includes."""
    role = problem.reader.roles.offset
    if not role.given or sample.offset is not None:
        return sample
    if not isinstance(given, Sample):
        frame = as_frame(given, "rows")
        if role.is_in(frame):
            return replace(sample, offset=role.numbers(frame, "rows"))
    if (known := problem.scoring.find(sample.X)) is None:
        raise InputError(
            "The decision includes the offset, which these rows lack; give the offset as the name "
            "of a column that they have."
        )
    return replace(sample, offset=known.offset)


def _table(
    problem: Problem, rows: Sample, is_declined: Bools, shortfalls: Floats, codes: ReasonCodes
) -> pd.DataFrame:
    """Return the lines for each declined row's largest positive shortfalls."""
    declined = np.flatnonzero(is_declined)
    order = np.argsort(-shortfalls[declined], axis=1, kind="stable")[:, : codes.top]
    sizes = shortfalls[declined[:, None], order]
    line, rank = np.nonzero((sizes > 0) | (np.arange(order.shape[1]) == 0))
    row, column, size = declined[line], order[line, rank], sizes[line, rank]
    features, values, texts = (np.full(len(row), v, object) for v in (None, None, NO_REASON))
    for position, name in enumerate(problem.features):
        if len(own := np.flatnonzero((column == position) & (size > 0))):
            values[own], is_missing = _values(problem, name, rows.X[name].take(row[own]))
            features[own] = pd.Series([name] * len(own), dtype=object).to_numpy()
            is_combined = type(values[own[0]]) is tuple
            absent = f"{name} is {'incomplete' if is_combined else 'missing'}"
            texts[own] = codes.wording.get(name, str(name))
            texts[own[is_missing]] = codes.missing.get(name, absent)
    table: dict[str, Any] = {"row": row}
    if rows.labels is not None:
        table["label"] = rows.labels.take(row)
    table["rank"] = np.where(size > 0, rank + 1, 0)
    table |= {
        "feature": pd.Series(features, dtype=object),
        "value": pd.Series(values, dtype=object),
    }
    return pd.DataFrame(table | {"shortfall": np.where(size > 0, size, np.nan), "text": texts})


def _values(problem: Problem, name: Name, column: pd.Series) -> tuple[Any, Bools]:
    """Return a feature's values as a reason shows them, and which of them are missing."""
    feature, values = problem.schema[name], column.to_numpy(object)
    if isinstance(feature, OneHotGroup):  # show the level, and not the name of its dummy column
        shared = os.path.commonprefix([str(member) for member in feature.members])  # noqa: RUF071
        prefix = re.sub(r"[^_=: ]*$", "", shared)
        levels = [v if v == NONE else str(v).removeprefix(prefix) for v in values]
        is_missing = np.array([level.lower() == "nan" or level == "<NA>" for level in levels])
        return np.where(is_missing, None, np.array(levels, object)), is_missing  # type: ignore[call-overload]
    members = feature.expand(column) if isinstance(feature, Group) else {name: column}
    return values, np.any([member.isna().to_numpy() for member in members.values()], axis=0)
