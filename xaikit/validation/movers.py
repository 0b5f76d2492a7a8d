"""The policies whose prices change the most, and each feature's part of their changes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.ranks import largest
from xaikit.data.sample import Sample, uniform_for
from xaikit.data.text import number_text, value_text
from xaikit.engine.links import IDENTITY, LOG, mean_slope
from xaikit.errors import ModelError
from xaikit.explaining.explain import explain
from xaikit.explaining.protocol import explainers_tagged
from xaikit.problem.derived import of_gap
from xaikit.problem.problem import Problem
from xaikit.results.impact import Impact
from xaikit.results.shift import BASE_RATE
from xaikit.validation.repricing import Repriced

UNEXPLAINED = "(unexplained)"
_REFERENCE_ROWS, _BUDGET = 50_000, 5000
_MOST_REASONS, _LEAST_SHARE = 3, 0.1  # a reason is named if it is this share of the largest
_SAME = 1e-12


@dataclass(frozen=True)
class Candidates:
    """The rows that may be movers, and a random sample to compare them with.

    `X` has their features, and `facts` has the columns of `Impact.movers` and ``is_sampled``.
    """

    X: list[pd.DataFrame]
    facts: list[pd.DataFrame]

    def __add__(self, other: "Candidates") -> "Candidates":
        return Candidates(self.X + other.X, self.facts + other.facts)


def candidates(most: int, unit: float | None, count: int, rows: Repriced) -> Candidates:
    """Return a batch's extreme changes, and its part of a sample from `count` rows in all."""
    change, numbers = rows.change(unit), rows.ours.rows.numbers
    is_sampled = uniform_for(numbers, 0) * count < _REFERENCE_ROWS
    kept = np.union1d(_extremes(change, most), np.flatnonzero(is_sampled))
    labels = next(
        (s.rows.labels for s in (rows.ours, rows.theirs) if s.rows.labels is not None), None
    )
    facts = {} if labels is None else {"label": labels.to_numpy()}
    facts |= {"exposure": rows.exposure, "in_force": rows.old, "proposed": rows.new}
    facts |= {"change": change, "is_sampled": is_sampled}
    table = pd.DataFrame(facts, pd.Index(numbers, name="row"))
    return Candidates([rows.X.take(kept)], [table.take(kept)])


def _extremes(change: Floats, most: int) -> Ints:
    """Return the positions of the highest changes and of the lowest, from high to low."""
    ends = np.union1d(largest(change, most), largest(-change, most))
    return np.asarray(ends[largest(change[ends])])


def with_movers(
    found: Impact, in_force: Problem, proposed: Problem, rows: Candidates, most: int
) -> Impact:
    """Return the impact with its `movers` and their `reasons`."""
    X, facts = pd.concat(rows.X, ignore_index=True), pd.concat(rows.facts)
    is_sampled, change = facts.pop("is_sampled").to_numpy(), facts["change"].to_numpy()
    chosen = _extremes(change, most)
    gap = 1 + change if found.unit is None else change * found.unit
    reference = Sample(X, facts["exposure"].to_numpy(), stored=gap).take(np.flatnonzero(is_sampled))
    # A gap's problem takes its groups from one problem, which must have those of both.
    owner = in_force if set(proposed.groups) <= set(in_force.groups) else proposed
    if np.ptp(change) <= _SAME:
        values, base = pd.DataFrame(0.0, range(len(chosen)), X.columns), None
        note = "The change is the same in every row, so no feature explains it."
    else:
        values, base, note = _shapley(
            (in_force, proposed), owner, X.take(chosen), reference, found.unit is None
        )

    # On the log scale the parts multiply. Sharing out the change in proportion makes them add up.
    total = np.log(gap[chosen]) if found.unit is None else gap[chosen]
    rest = total - values.sum(axis=1).to_numpy()
    values[BASE_RATE] = rest if base is None else base
    if base is not None:
        values[UNEXPLAINED] = rest - base
    slope = mean_slope(np.exp, np.zeros(1), total) if found.unit is None else 1 / found.unit
    parts = values.mul(slope, axis=0).set_axis(facts.index[chosen])
    texts = [_in_words(parts.iloc[at], X.iloc[[row]]) for at, row in enumerate(chosen)]
    movers = facts.take(chosen).assign(reasons=texts)
    return replace(found, movers=movers, reasons=parts, notes=(*found.notes, note))


def _shapley(
    problems: tuple[Problem, Problem],
    owner: Problem,
    X: pd.DataFrame,
    reference: Sample,
    is_ratio: bool,
) -> tuple[pd.DataFrame, float | None, str]:
    """Return Shapley values of the log ratio or the difference, and a note on how they were found.

    If they are a surrogate's, and so do not add up, its base value is returned too.
    """
    link, columns = LOG if is_ratio else IDENTITY, owner.schema.expand(X)
    of = "log(proposed ÷ in force)" if is_ratio else "proposed − in force"
    # Two sets of values can be subtracted only if they start from the same background.
    is_shared = np.array_equal(problems[0].background.weights, problems[1].background.weights)
    if is_shared and all(problem.link == link and problem.engine.is_exact for problem in problems):
        old, new = (
            pd.DataFrame(p.engine.shapley(columns).values, columns=_names(p)) for p in problems
        )
        values = new.sub(old, fill_value=0)[X.columns]
        return values, None, f"The movers' reasons are exact Shapley values of {of}."

    why = "a model is known only by its predictions"
    if all(problem.engine.route != "stored" for problem in problems):
        gap = partial(_gap, *problems, is_ratio)
        try:
            both = of_gap(owner, {"data": reference}, gap, is_ratio, of)
            budget = max(_BUDGET, both.engine.least_budget)
            found = both.engine.shapley(columns, budget=budget)
        except ModelError:
            why = "a model has no usable price for some mixtures of two policies"
        else:
            kind = "estimated" if found.stderr.any() else "exact"
            values = pd.DataFrame(found.values, columns=_names(both))
            return values, None, f"The movers' reasons are {kind} Shapley values of {of}."

    both = of_gap(owner, {"data": reference}, None, is_ratio, of)
    fitted = explain(both, explainers_tagged("explains_differences")[0], columns)
    part, r2 = fitted.require("attributions"), fitted.require("fidelity")["r2"].iloc[-1]
    note = (
        f"Because {why}, the movers' reasons come from an additive surrogate of {of}, fitted to "
        f"{len(reference):,} rows. It explains {r2:.0%} of the variance."
    )
    return part.values.reset_index(drop=True), float(part.base), note


def _names(problem: Problem) -> pd.Index:
    return pd.Index(problem.features, tupleize_cols=False)


def _gap(in_force: Problem, proposed: Problem, is_ratio: bool, X: pd.DataFrame) -> Floats:
    old, new = (problem.engine.response(X) for problem in (in_force, proposed))
    if not is_ratio:
        return new - old
    return np.divide(new, old, out=np.zeros(len(X)), where=old > 0)  # the log link refuses a zero


def _in_words(parts: pd.Series, row: pd.DataFrame) -> str:
    """Name the largest parts of one change, as in ``age = 19 (+32%); region = B (−4%)``."""
    sizes = parts.abs().to_numpy()
    named = [at for at in largest(sizes, _MOST_REASONS) if sizes[at] > _LEAST_SHARE * sizes.max()]
    return "; ".join(
        (f"{name} = {value_text(row[name].iloc[0])}" if name in row else str(name).strip("()"))
        + f" ({number_text(part, '+z,.0%' if abs(part) >= 0.095 else '+z.1%')})"
        for name, part in parts.iloc[named].items()
    )
