"""The impact of proposed prices: how far they move, and for whom."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.grids import Segments
from xaikit.data.ranks import weighted_quantiles
from xaikit.data.text import value_text
from xaikit.errors import InputError, counted, require_count
from xaikit.measures import changes
from xaikit.problem.problem import Problem, require_one_problem
from xaikit.results.impact import Impact
from xaikit.validation.assessment import grouped
from xaikit.validation.movers import candidates, with_movers
from xaikit.validation.profiles import profiles
from xaikit.validation.repricing import Portfolio, Repriced

_QUANTILES = (0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1)
_CAPS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5)
_STEPS = 10_000  # the changes of partitioned rows are counted in this many steps per 100%
_SUMS = ("rows", "exposure", "premium", "in_force", "proposed", "winners", "losers")

Total = Callable[[Callable[[Repriced], Any]], Any]  # sums a task's results over all the rows


def impact(in_force: Problem, proposed: Problem, *, movers: int = 10) -> Impact:
    """Compare proposed prices with those in force, for the same policies.

    Every change is proposed / in force − 1, for predictions on the response scale. A policy's
    premium is its prediction times its weight, and times any exposure in a log-link offset. All
    rows are used, also of partitioned data.

    Parameters
    ----------
    in_force, proposed : Problem
        The two models, on the same rows with the same weights: their ``current`` rows if they have
        any, and otherwise their ``data``. They may have different features and links, and need no
        target. Either can be a column of `Predictions`.
    movers : int
        How many of the highest changes, and how many of the lowest, are listed with their reasons.

    Returns
    -------
    Impact
        The changes as they are, with those at equal revenue in its ``rebalanced``.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> policies = pd.DataFrame({"age": [20] * 10 + [50] * 30})
    >>> old = xk.Problem(lambda X: 100 + 0 * X["age"], policies)
    >>> new = xk.Problem(lambda X: 100 + 40 * (X["age"] < 25), policies)
    >>> found = xk.impact(old, new)
    >>> found.by_feature["age"]["change"].to_dict()
    {'up to 20': 0.4, 'over 20': 0.0}
    >>> float(found.capped(0.15)["cost"].round(6))
    250.0
    """
    _require_comparable(in_force, proposed)
    require_count("movers", movers, least=0)
    portfolio = Portfolio(in_force, proposed)
    found = measure(in_force, proposed, portfolio.total, is_batched=bool(portfolio.rows.whole))
    found = replace(found, notes=(*_notes(in_force, proposed, portfolio, found), *found.notes))
    if not movers:
        return found
    rows = portfolio.total(partial(candidates, movers, found.unit, portfolio.count))
    return with_movers(found, in_force, proposed, rows, movers)


def _require_comparable(in_force: Problem, proposed: Problem) -> None:
    require_one_problem("problem in force", in_force)
    require_one_problem("proposed problem", proposed)
    if in_force.output != proposed.output and None not in (in_force.output, proposed.output):
        raise InputError("The problems differ in their output; give both the same.")
    fewer, more = sorted((in_force, proposed), key=lambda problem: len(problem.groups))
    for name, members in (more.groups | fewer.groups).items():
        is_in_both = any(n in fewer.schema or n in fewer.schema.ungrouped for n in (name, *members))
        if is_in_both and fewer.groups.get(name) != more.groups.get(name):
            raise InputError(f"The problems differ in the group {name!r}; give both the same.")


def _notes(in_force: Problem, proposed: Problem, portfolio: Portfolio, found: Impact) -> list[str]:
    kind = "rows" if in_force.current is None else "current rows"
    notes = [f"In force: {in_force.name}. Proposed: {proposed.name}."]
    notes.append(f"Both price the same {found.totals['rows']:,.0f} {kind}.")
    if weightless := portfolio.count - int(found.totals["rows"]):
        notes.append(f"That leaves out {counted(weightless, 'row')} with zero weight.")
    if weight := in_force.roles.get("weight") or proposed.roles.get("weight"):
        notes.append(f"Premium is the price times {weight}.")
    if offset := in_force.roles.get("offset") or proposed.roles.get("offset"):
        is_used = portfolio.has_exposure and in_force.current is None
        use = f"exp({offset}) counts as exposure" if is_used else "the offset is not a weight"
        notes.append(f"Prices are at zero offset, and {use}.")
    if portfolio.rows.whole is not None:
        notes.append("The rows are partitioned, so quantiles and caps use changes to within 0.01%.")
    return notes


class _Level(NamedTuple):
    """The overall change, and the `unit` that changes are measured in if they are not ratios."""

    change: float
    unit: float | None


@dataclass(frozen=True)
class _Sums:
    """The `_SUMS` of some rows by range of change and by band, and the `Impact.spread`."""

    by_range: Floats
    by_band: list[Floats]
    spread: pd.DataFrame

    def __add__(self, other: "_Sums") -> "_Sums":
        by_band = [ours + theirs for ours, theirs in zip(self.by_band, other.by_band, strict=True)]
        spread = self.spread.add(other.spread, fill_value=0)
        return _Sums(self.by_range + other.by_range, by_band, spread)


def measure(
    in_force: Problem,
    proposed: Problem,
    total: Total,
    *,
    is_batched: bool = False,
    may_be_ratio: bool = True,
    wording: str = "prices",
) -> Impact:
    """Return an `Impact` without movers. Unless `may_be_ratio`, changes are differences."""
    exposure, old, new, size, unpriced = total(_overall)
    unit = None if may_be_ratio and not unpriced else float(size / exposure) or 1.0
    level = _Level(float((new - old) / (old if unit is None else unit * exposure)), unit)
    grids = in_force.grids()
    bands = {name: Segments.of(in_force.schema[name], grid) for name, grid in grids.items()}
    for name in (name for name in proposed.features if name not in grids):
        bands[name] = Segments.of(proposed.schema[name], proposed.grid(name))
    sums = total(partial(_summed, bands, level, is_batched))
    as_is, rebalanced = (_tables(own, bands, unit, wording) for own in sums)
    notes: tuple[str, ...] = ()
    if unit is not None:
        notes = (
            f"Some predictions are not positive, so a change is a difference, divided by the mean "
            f"absolute value of the {'model' if wording == 'challenger' else 'price in force'}, "
            f"{value_text(unit)}.",
        )
    return replace(as_is, rebalanced=rebalanced, notes=notes)


def _overall(rows: Repriced) -> Floats:
    amounts = [rows.exposure @ values for values in (rows.old, rows.new, np.abs(rows.old))]
    unpriced = np.count_nonzero((rows.old <= 0) | (rows.new <= 0))
    return np.array([rows.exposure.sum(), *amounts, unpriced])


def _summed(
    bands: Mapping[Name, Segments], level: _Level, is_batched: bool, rows: Repriced
) -> np.ndarray:
    """Return the `_Sums` as they are and at equal revenue, in an array so that ``+`` adds each."""
    is_ratio, exposure = level.unit is None, rows.exposure
    unit = rows.old if level.unit is None else np.full(len(exposure), level.unit)
    as_is = rows.change(level.unit)
    places = [
        replace(own, feature=own.feature.covering(rows.X[name])).place(rows.X[name])
        for name, own in bands.items()
    ]
    found = []
    for by in (0.0, changes.offsetting(level.change, is_ratio)):
        change = changes.moved(as_is, by, is_ratio)
        new = rows.new + by * (rows.new if is_ratio else unit)
        side = changes.beyond(change, changes.LARGE_CHANGE)
        amounts = [np.ones(len(new)), exposure, *(exposure * x for x in (unit, rows.old, new))]
        amounts += [(side < 0) * 1.0, (side > 0) * 1.0]
        groups = [(changes.range_of(change), changes.RANGES)]
        groups += zip(places, map(len, bands.values()), strict=True)
        by_range, *by_band = (
            np.array([np.bincount(place, amount, count) for amount in amounts], np.float64)
            for place, count in groups
        )
        spread = pd.DataFrame(dict(zip(_SUMS[:3], amounts, strict=False)))
        spread["change"] = change * spread["premium"] if is_batched else change
        if is_batched:  # steps end at round changes, so that a round cap splits none of them
            steps = np.sign(change) * np.ceil((np.abs(change) * _STEPS).round(6))
            spread = spread.groupby(steps).sum().rename(columns={"change": "amount"})
        found.append(_Sums(by_range, by_band, spread))
    return np.array(found, object)


def _tables(
    sums: _Sums, bands: Mapping[Name, Segments], unit: float | None, wording: str
) -> Impact:
    spread = sums.spread.reset_index(drop=True)
    if "amount" in spread:
        spread["change"] = spread.pop("amount") / spread["premium"]
    by_range = pd.DataFrame(sums.by_range.T, changes.ranges(), _SUMS)
    totals = by_range.sum()
    shares = (by_range / totals)[list(_SUMS[:3])].rename(columns={"rows": "policies"})
    shares.insert(0, "rows", by_range["rows"].astype(np.int64))
    by_band = {}
    for (name, own), cells in zip(bands.items(), sums.by_band, strict=True):
        groups = grouped(own, np.arange(len(own)), cells, merge=True)
        table = pd.DataFrame(groups.bands.T, columns=_SUMS).assign(band=groups.labels)
        by_band[name] = table[table["rows"] > 0]
    quantiles = weighted_quantiles(
        spread["change"].to_numpy(), _QUANTILES, spread["exposure"].to_numpy()
    )
    caps = [changes.cost_of_cap(spread, cap, np.inf, unit is None) for cap in _CAPS]
    return Impact(
        totals=totals[["rows", "exposure", "in_force", "proposed"]],
        change=float((totals["proposed"] - totals["in_force"]) / totals["premium"]),
        unit=unit,
        bands=shares,
        quantiles=pd.Series(quantiles, pd.Index(_QUANTILES, name="quantile"), name="change"),
        by_feature={name: _means(table.set_index("band")) for name, table in by_band.items()},
        profiles=profiles(by_band, bands),
        caps=pd.DataFrame(caps).rename_axis("cap"),
        wording=wording,
        spread=spread,
    )


def _means(sums: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "rows": sums["rows"].astype(np.int64),
            "exposure": sums["exposure"],
            **{side: sums[side] / sums["exposure"] for side in ("in_force", "proposed")},
            "change": (sums["proposed"] - sums["in_force"]) / sums["premium"],
            **{group: sums[group] / sums["rows"] for group in ("winners", "losers")},
        }
    )
