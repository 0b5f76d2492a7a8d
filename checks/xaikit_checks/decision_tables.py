"""The tables behind the check of decisions: see `xaikit.Decisions` for their columns."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

import xaikit as xk
from xaikit.extend import (
    FEWEST_ROWS,
    Bools,
    Confusion,
    Floats,
    Ints,
    as_loss,
    dense_ranks,
    rate_interval,
)

_RATES = ("approval", "bad", "approved_bad", "declined_bad", "true_positive", "false_positive")
_BANDS = 100
_ROUNDING = 1e-9  # predictions that differ by less than this share are not separated by a cutoff
_REASON_ROWS, _SLOW_REASON_ROWS, _REASON_BUDGET = 1000, 200, 5000


def decision_tables(problem: xk.Problem, cutoff: xk.Cutoff) -> dict[str, pd.DataFrame]:
    """Return every table that the problem's target and challenger allow."""
    rows = problem.scoring.without_zero_weights()
    response, bad = problem.engine.response(rows), cutoff.is_bad(rows.target)
    declined, edges = cutoff.declines(response), _edges(response, cutoff.value)
    bands = problem.total(partial(_by_band, cutoff, edges), problem.scoring)
    whole = bands.merged()
    measures = {name: whole.rate(name).loc[0].rename({"rate": "value"}) for name in _RATES}
    counts, notes = whole.counts().iloc[0], []
    if np.isnan(measures["bad"]["value"]):
        notes.append(_why_no_outcomes(rows, int(counts["rows"])))
        bad = None
    elif np.isnan(counts["approved_bad"]):
        notes.append(
            f"One side of the cutoff has fewer than {FEWEST_ROWS} rows, so outcomes are not shown "
            "at the cutoff."
        )
    if bad is not None and bad.any() and not bad.all():
        measures |= _ranking(cutoff.sign * response, bad, rows.weights)
    sides = ["approved", "declined"]
    confusion = {name: [counts[f"{side}_{name}"] for side in sides] for name in ("good", "bad")}
    rule = {"value": cutoff.value, "high_is_good": cutoff.high_is_good, "rows": int(counts["rows"])}
    tables = {
        "cutoff": pd.DataFrame([rule]),
        "measures": pd.DataFrame(measures, ["value", "low", "high", "size", "stderr"]).T,
        "confusion": pd.DataFrame(confusion | {"all": counts[sides].to_numpy()}, sides),
        "curve": _curve(bands, np.sort([*edges, cutoff.value]), cutoff),
    }
    if (other := problem.challenger) is not None:
        theirs = other.engine.response(other.scoring.without_zero_weights())
        tables["swaps"] = _swaps(declined, cutoff.sign * theirs, bad, rows.weights)
    try:
        tables["reasons"], more = _reasons(problem, rows.take(np.flatnonzero(declined)))
        notes += more
    except (xk.NotApplicable, xk.InputError) as reason:
        notes.append(f"The reasons for declines are not counted. {reason}")
    if rows.whole is not None:
        notes.append(
            "The rows are partitioned. The confusion matrix and the curves use every row. AUC, KS, "
            f"swap sets and reasons use a sample of {len(rows):,} rows."
        )
    return tables | {"notes": pd.DataFrame({"note": pd.Series(notes, dtype=object)})}


def _why_no_outcomes(rows: xk.Sample, count: int) -> str:
    if rows.target is not None and count < FEWEST_ROWS:
        return f"Outcomes are not shown for fewer than {FEWEST_ROWS} rows."
    return "Bad rates, AUC and KS need a target of only 0s and 1s, so only approvals are shown."


def _edges(response: Floats, cutoff: float) -> Floats:
    """Return other cutoffs to try: about one per percentile, each between two predictions."""
    ordered = np.sort(response)
    gaps = np.flatnonzero(np.diff(ordered) > _ROUNDING * np.abs(ordered[1:]))
    wanted = np.searchsorted(gaps + 1, np.arange(1, _BANDS) * len(ordered) / _BANDS)
    chosen = gaps[np.unique(wanted[wanted < len(gaps)])]
    edges = (ordered[chosen] + ordered[chosen + 1]) / 2
    return np.asarray(edges[np.abs(edges - cutoff) > _ROUNDING * abs(cutoff)])


def _by_band(cutoff: xk.Cutoff, edges: Floats, problem: xk.Problem, rows: xk.Sample) -> Confusion:
    """Count some rows by the bands between the edges and the cutoff, the safest band first."""
    response = problem.engine.response(rows)
    declined, count = cutoff.declines(response), len(edges) + 2
    band = np.searchsorted(edges, response, "right") + (declined != cutoff.high_is_good)
    band = count - 1 - band if cutoff.high_is_good else band
    return Confusion.of(declined, cutoff.is_bad(rows.target), rows.weights, band, count)


def _curve(bands: Confusion, edges: Floats, cutoff: xk.Cutoff) -> pd.DataFrame:
    """Return the rates and counts at each cutoff, from approving no row to approving all."""
    cutoffs = np.r_[-np.inf, edges, np.inf][:: int(cutoff.sign)]
    below = np.r_[0, np.cumsum(bands.counts()["rows"])]
    kept = _far_apart(below, int(np.flatnonzero(cutoffs == cutoff.value)[0]))
    along = bands.cut_before(kept)
    names = ("approval", "approved_bad", "true_positive", "false_positive")
    rates = pd.DataFrame({name: along.rate(name)["rate"] for name in names})
    table = rates.join(along.counts().filter(like="ed_").add_suffix("_total"))
    return table.set_axis(pd.Index(cutoffs[kept], name="cutoff"))


def _far_apart(below: Ints, start: int) -> Ints:
    """Choose cutoffs so far apart that no two of them differ by the outcomes of a few rows.

    `below` counts the rows that each cutoff approves, and `start` is the user's own cutoff.
    """
    room = np.minimum(below, below[-1] - below)
    kept = {0: 0, int(below[-1]): len(below) - 1}
    if not 0 < room[start] < FEWEST_ROWS:
        kept[int(below[start])] = start
    for side in (range(start - 1, 0, -1), range(start + 1, len(below))):
        last = start
        for at in side:
            if min(abs(below[at] - below[last]), room[at]) >= FEWEST_ROWS:
                kept[int(below[at])] = last = at
    return np.sort(list(kept.values()))


def _ranking(risk: Floats, bad: Bools, weights: Floats) -> dict[str, pd.Series]:
    """Return the AUC with DeLong's standard error, and the Kolmogorov–Smirnov statistic."""
    loss, ranks = as_loss("auc")(bad.astype(np.float64), risk, weights), dense_ranks(risk)
    sides = [weights * side / (weights @ side) for side in (bad, ~bad)]
    ks = np.abs(np.cumsum(np.bincount(ranks, sides[0] - sides[1]))).max()
    sizes = [1 / (side @ side) for side in sides]  # Kish's effective numbers of bad and good rows
    found = {
        "auc": {"value": 1 - loss.mean, "size": min(sizes), "stderr": loss.stderr},
        "ks": {"value": min(ks, 1), "size": np.prod(sizes) / sum(sizes)},
    }
    for name, own in found.items():
        own["low"], own["high"] = interval_of(name, pd.Series(own), ndtri(0.975))
    return {name: pd.Series(own) for name, own in found.items()}


def interval_of(name: str, measure: pd.Series, errors: float) -> tuple[float, float]:
    """Return the interval of one line of the table of measures, for some standard errors."""
    value, size = measure["value"], measure["size"]
    if name == "ks":
        # A maximum is biased upwards, so the lower end is the bound that holds for a whole curve.
        reach = np.sqrt(-log_ndtr(-errors) / 2 / size)
        return max(value - reach, 0.0), min(value + errors / 2 / np.sqrt(size), 1.0)
    if name == "auc" and measure["stderr"] > 0:
        # DeLong's error is too small if a few bad rows all rank high, so it is not always believed.
        size = min(value * (1 - value) / measure["stderr"] ** 2, 3 * size)
    low, high = rate_interval(value, size, errors)
    return float(low), float(high)


def _swaps(declined: Bools, risk: Floats, bad: Bools | None, weights: Floats) -> pd.DataFrame:
    """Cross the model's decisions with a challenger's, at as nearly the same approval as can be."""
    ranks = dense_ranks(risk)
    approved = np.r_[0, np.cumsum(np.bincount(ranks, weights))]
    theirs = ranks >= np.abs(approved - weights[~declined].sum()).argmin()
    crossed = Confusion.of(declined, bad, weights, theirs.astype(np.intp), 2)
    counts, lines = crossed.counts(), {}
    for name, side, group in (
        ("both_approve", "approved", 0),
        ("swap_in", "declined", 0),
        ("swap_out", "approved", 1),
        ("both_decline", "declined", 1),
    ):
        rows = np.count_nonzero((declined == (side == "declined")) & (theirs == group))
        rate = crossed.rate(f"{side}_bad").loc[group].rename({"rate": "bad_rate"})
        lines[name] = {"rows": rows, "share": counts[side][group] / weights.sum(), **rate}
    return pd.DataFrame.from_dict(lines, orient="index")


def _reasons(problem: xk.Problem, declined: xk.Sample) -> tuple[pd.DataFrame, list[str]]:
    """Return how often each reason is given to the declined rows, and notes on them."""
    if len(declined) < FEWEST_ROWS:
        raise xk.NotApplicable(f"Fewer than {FEWEST_ROWS} rows are declined.")
    is_exact, budget = problem.engine.is_exact, None
    rows = declined.subsample(
        _REASON_ROWS if is_exact else _SLOW_REASON_ROWS, problem.rng("reasons")
    )
    if not is_exact:
        budget = max(problem.afford(_REASON_BUDGET, len(rows)), problem.engine.least_budget)
    given = xk.reasons(problem, replace(rows, X=rows.X.reset_index(drop=True)), budget=budget)
    notes = list(given.attrs["notes"][1:])
    if len(rows) < len(declined):
        notes.append(f"Reasons are counted on {len(rows):,} of {len(declined):,} declined rows.")
    shares = rows.weights[given["row"].to_numpy()] / rows.weights.sum()
    lines = pd.DataFrame(
        {
            "feature": ["" if name is None else str(name) for name in given["feature"]],
            "text": given["text"].to_numpy(),
            "first": shares * (given["rank"].to_numpy() <= 1),
            "given": shares,
        }
    )
    table = lines.groupby(["feature", "text"], as_index=False).sum()
    return table.sort_values(["given", "first"], ascending=False, ignore_index=True), notes
