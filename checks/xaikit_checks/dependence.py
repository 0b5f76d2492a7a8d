"""Whether the features depend on each other enough to change what an explanation says."""

import numpy as np
import pandas as pd
from scipy import special

import xaikit as xk
from xaikit.extend import (
    NOTE,
    Chart,
    Check,
    Floats,
    Ints,
    Section,
    Segments,
    Tables,
    joined,
    largest,
)

_ROWS, _FEWEST_ROWS = 4000, 200
_NOTABLE_SHARE, _NAMED, _CHARTED = 0.02, 3, 10
_QUESTIONS = (
    "Marginal values, which most methods give, say what the model does with each feature while the "
    "others stay as they are. Use them for rating factors, and for the reasons behind a decision. "
    "Conditional values say what each feature tells about the prediction, also as a proxy for "
    "other features. Use them to study proxies."
)
_METHOD = (
    "The table compares the mean prediction among rows that share a feature's value with that "
    "feature's own effect (its partial dependence). The two are equal if the feature is "
    "independent of the others. The proxy effect is the variance of their difference, as a share "
    "of the variance of the link-scale predictions."
)


class Dependence(Check):
    """Notes which features tell about the prediction through other features."""

    name, order = "dependence", 18

    def compute(self, problem: xk.Problem) -> Tables:
        """Return each feature's proxy effect, with its p-value and what it is a proxy for."""
        engine, background, names = problem.engine, problem.background, problem.features
        if len(names) < 2:
            return {}
        rng, candidates = problem.rng("dependence"), np.flatnonzero(background.weights)
        count = max(problem.afford(_ROWS, len(names)), _FEWEST_ROWS)
        places = rng.permutation(candidates)[:count]
        rows, others = background.take(places), background.take(background.draw(len(places), rng))
        eta, weights = engine.predict(rows), rows.weights / rows.weights.sum()
        # On average, a row's value put into a random other row gives its partial dependence.
        alone = np.array([engine.permuted(others, [n], places, keep_ties=False) for n in names])
        effects, variance = alone - engine.predict(others), weights @ (eta - weights @ eta) ** 2
        found = []
        for at, name in enumerate(names):
            bins = Segments.of(problem.schema[name], problem.grid(name)).place(rows.X[name])
            curve, size, p = _between_bins(eta - alone[at], bins, weights)
            carried = effects @ (weights * curve)
            carried[at] = np.nan
            through = names[np.nanargmax(np.abs(carried))]
            found.append((size / variance if variance else 0.0, min(p * len(names), 1.0), through))
        index = pd.Index(names, name="feature", tupleize_cols=False)
        table = pd.DataFrame(found, index, ["proxy_effect", "p", "through"]).assign(rows=len(rows))
        return {"features": table.iloc[largest(table["proxy_effect"])]}

    def judge(self, tables: Tables, thresholds: object, study: xk.Comparison) -> list[xk.Finding]:
        """Return a note if any feature's proxy effect is both notable and significant."""
        if not tables or (notable := _notable(tables["features"], study).head(_NAMED)).empty:
            return []
        proxies = joined(
            f"{name} for {through} ({share:.0%})"
            for name, through, share in notable[["through", "proxy_effect"]].itertuples()
        )
        text = (
            "Dependence between features is strong enough to matter. Some act as proxies, for "
            f"these shares of the predictions' variance: {proxies}."
        )
        value = float(notable["proxy_effect"].iloc[0])
        return [xk.Finding(self.name, NOTE, text, value, features=tuple(notable.index))]

    def describe(self, tables: Tables, study: xk.Comparison) -> Section | None:
        """Return the proxy effects, and say which question each kind of value answers."""
        if not tables:
            return None
        table, notable = tables["features"], _notable(tables["features"], study)
        found = (
            "Some features are proxies for others, so two kinds of explanation will differ."
            if len(notable)
            else "No feature was found to be a notable proxy for another."
        )
        rule = (
            f"It is notable from {_NOTABLE_SHARE:.0%}, if that is beyond chance on the "
            f"{table['rows'].iloc[0]:,} background rows that were used."
        )
        percentages = (100 * table["proxy_effect"]).rename_axis("Feature")
        mainly = notable["through"].map(str).reindex(table.index, fill_value="")
        shown = pd.DataFrame({"Proxy effect, %": percentages, "Mainly a proxy for": mainly})
        shown = shown.rename_axis("Feature")
        chart = Chart(
            "The features with the largest proxy effects.",
            percentages.head(_CHARTED).to_frame(),
            label="Proxy effect, % of variance",
        )
        text = f"{found} {_QUESTIONS}\n\n{_METHOD} {rule}"
        charts, formats = [chart] * bool(len(notable)), {"Proxy effect, %": ".1f"}
        return Section("Dependence", text, {"Proxy effects": shown}, charts, formats)


def _notable(table: pd.DataFrame, study: xk.Comparison) -> pd.DataFrame:
    is_significant = table["p"] < study.criteria.significance
    return table[is_significant & (table["proxy_effect"] >= _NOTABLE_SHARE)]


def _between_bins(values: Floats, bins: Ints, weights: Floats) -> tuple[Floats, float, float]:
    """Return each row's centred bin mean, the variance of those beyond chance, and a p-value."""
    values, bins = values - weights @ values, np.unique(bins, return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    means = np.bincount(bins, weights * values) / totals
    # The variance that each bin's mean would have if the bins made no difference.
    by_chance = np.bincount(bins, (weights * values) ** 2) / totals**2
    statistic = np.divide(means**2, by_chance, out=np.zeros_like(means), where=by_chance > 0).sum()
    excess = totals @ (means**2 - by_chance * (1 - totals))
    p = special.chdtrc(max(len(totals) - 1, 1), statistic)
    return means[bins], max(float(excess), 0.0), float(p)
