"""The checks of the explanations: which of them can be trusted, and what they show."""

import itertools

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import AGREED, FLAGGED, NOT_ASSESSED, joined, percent, verdict_of
from xaikit_checks.base import BuiltInCheck, notes

_NOTABLE_INTERACTION = 0.05
_NOTABLE_EXTRAPOLATION = 0.05
_NOTABLE_NOISE = 0.2


class Methods(BuiltInCheck):
    """Flags every step of the comparison that failed."""

    name, order, section = "methods", 12, "methods"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a flagged finding for each step of the comparison that failed."""
        texts = (f"{name} failed: {why.rstrip('.')}." for name, why in study.failures.items())
        return [xk.Finding(self.name, FLAGGED, text) for text in texts]


class Trust(BuiltInCheck):
    """Flags the methods whose attributions are little better than random ones."""

    name, order, section = "trust", 13, "trust"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a finding for each method that is little better than random, or has no score."""
        texts = (f"Do not rely on {name}: {why}." for name, why in study.suspects.items())
        found = [xk.Finding(self.name, FLAGGED, text) for text in texts]
        for name in study.having("attributions") if study.evidence is not None else ():
            if not study.require_evidence().for_value_function(kind := study[name].value_function):
                text = f"{name} is not scored: there is no reference for its {kind} values."
                found.append(xk.Finding(self.name, NOT_ASSESSED, text))
        return found


class Fidelity(BuiltInCheck):
    """Each surrogate's R² against the model, on held-out rows, must be at least this."""

    name, order, section, thresholds = "fidelity", 14, "surrogates", {"fidelity": 0.9}

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a finding whose status depends on the surrogate with the lowest held-out R²."""
        if (table := study.fidelity).empty:
            raise xk.NotApplicable("no surrogate model was fitted")
        if (scores := table["r2"].dropna()).empty:
            raise xk.NotApplicable("there are no held-out rows whose predictions vary")
        explained = joined(f"{percent(r2)} for {name}" for name, r2 in scores.items())
        text = f"On held-out rows, R² against the model's own predictions is {explained}."
        errors = table.reindex(index=scores.index, columns=["r2_stderr"])["r2_stderr"].fillna(0)
        margins = study.criteria.errors_for(len(scores)) * errors
        lows, highs = scores - margins, scores + margins
        poor = scores[highs < threshold]
        worst = str((lows if poor.empty else poor).idxmin())
        verdict = verdict_of(scores[worst], lows[worst], highs[worst], at_least=threshold, ideal=1)
        if len(poor):
            verb = "is a poor surrogate" if len(poor) == 1 else "are poor surrogates"
            text = f"{joined(poor.index)} {verb}, and may mislead. {text}"
        if "price_over_5%" in table:
            share = percent(table["price_over_5%"][best := str(scores.idxmax())])
            text += f" {best} differs from the model by over 5% for {share} of the exposure."
        return self.judged(verdict, text, scores.min(), threshold)


class Importance(BuiltInCheck):
    """Notes the most important features and the strongest interaction."""

    name, order, section = "importance", 15, "importances"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return notes on the most important features and on the strongest interaction."""
        text = _leading_features(study.feature_shares)
        left_out = study.importances.columns.difference(study.feature_shares.columns)
        grouped = left_out.difference(study.conditional_methods).tolist()
        if text and grouped:
            text += f" That leaves out {joined(grouped)}, where features are ranked in groups."
        if text and (others := left_out.difference(grouped).tolist()):
            text += f" Conditional importance ({joined(others)}) answers another question."
        tests = [(self.name, _significant(*item)) for item in study.having("importances").items()]
        return notes((self.name, text), *tests, ("interaction", _strongest_pair(study)))


class Agreement(BuiltInCheck):
    """Notes which methods' attributions agree, and which change with the random seed."""

    name, order, section = "agreement", 16, "agreement"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return notes on which methods agree, and which depend on the random seed."""
        writers = (_exactly_alike, _closest_and_furthest, _seed_dependence)
        return notes(*((self.name, write(study.agreement)) for write in writers))


class Disagreement(BuiltInCheck):
    """Notes why two methods differ, and whether any relies on unrealistic rows."""

    name, order, section = "disagreement", 17, "trust"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return notes on why the two furthest methods differ, and on unrealistic model inputs."""
        why = study.disagreement(*study.furthest_pair).sentence if study.furthest_pair else ""
        return notes((self.name, why), ("extrapolation", _extrapolation(study)))


def _extrapolation(study: xk.Comparison) -> str:
    if study.evidence is None:
        return ""
    table = study.extrapolation
    overall, real = table[list(study)].iloc[0], table["(data)"].iloc[0]
    if overall.max() - real < _NOTABLE_EXTRAPOLATION:
        return ""
    method = str(overall.idxmax())
    return (
        f"{method} evaluates the model on unrealistic feature combinations in {overall.max():.0%} "
        f"of its samples, against {real:.0%} of real rows. They most often involve "
        f"{table[method].iloc[1:].idxmax()}."
    )


def _leading_features(importances: pd.DataFrame) -> str:
    ranked = importances.loc[:, importances.sum() > 0]
    if ranked.empty:
        return ""
    means = ranked.mean(axis=1).head(3)
    shown = means[means >= means.iloc[0] / 100]
    leading = joined(f"{name} ({share:.0%})" for name, share in shown.items())
    if ranked.shape[1] == 1:
        return f"Importance is led by {leading}."
    votes = int((ranked.iloc[0] >= ranked.max()).sum())
    everyone = "both" if votes == 2 else f"all {votes}"
    who = everyone if votes == ranked.shape[1] else f"{votes} of the {ranked.shape[1]}"
    return f"Importance is led by {leading}, on average; {who} methods put {means.index[0]} first."


def _significant(method: str, importances: xk.Importances) -> str:
    if (p_values := importances.adjusted_p_values) is None:
        return ""
    clear = importances.values[p_values < 0.05].sort_values(ascending=False).index.tolist()
    named = clear if len(clear) <= 6 else [*clear[:5], f"{len(clear) - 5} more"]
    who = joined(named) if clear else "no feature"
    return (
        f"By {method}, {who} clearly {'add' if len(clear) > 1 else 'adds'} to what the other "
        "features tell about the target (Holm-adjusted p below 0.05)."
    )


def _exactly_alike(agreement: pd.DataFrame) -> str:
    groups = (sorted({str(n), *agreement.index[gaps < 1e-8]}) for n, gaps in agreement.items())
    largest = max(groups, key=len, default=[])
    if not 1 < len(largest) < len(agreement):
        return ""
    return f"The attributions of {joined(largest)} agree exactly."


def _closest_and_furthest(agreement: pd.DataFrame) -> str:
    pairs = itertools.combinations(agreement.index, 2)
    if not (gaps := sorted((agreement[other][one], joined([one, other])) for one, other in pairs)):
        return ""
    (least, closest), (most, furthest) = gaps[0], gaps[-1]
    if most < AGREED:
        everyone = closest if len(gaps) == 1 else f"all {len(agreement)} methods"
        return f"The attributions of {everyone} agree: no distance reaches 0.01."
    if len(gaps) == 1:
        return f"The attributions of {closest} are at a distance of {least:.2f}."
    return (
        f"Attributions are closest for {closest} (distance {least:.2f}), and furthest apart for "
        f"{furthest} ({most:.2f})."
    )


def _seed_dependence(agreement: pd.DataFrame) -> str:
    floors = zip(agreement.index, np.diag(agreement), strict=True)
    noisy = [f"{floor:.2f} for {name}" for name, floor in floors if floor > _NOTABLE_NOISE]
    text = "Some attributions are only approximate. The distance between two random seeds is"
    return f"{text} {joined(noisy)}." if noisy else ""


def _strongest_pair(study: xk.Comparison) -> str:
    found: dict[frozenset[object], tuple[str, list[str]]] = {}
    for name, strengths in study.having("interactions").items():
        largest = 0 if (sizes := study[name].importances) is None else sizes.values.max()
        if strengths.max() > _NOTABLE_INTERACTION * (largest or np.inf):
            pair = strengths.index[int(strengths.argmax())]
            found.setdefault(frozenset(pair), (" × ".join(map(str, pair)), []))[1].append(name)
    pairs = ", but ".join(f"{label} for {joined(names)}" for label, names in found.values())
    return pairs and f"The strongest interaction is {pairs}."
