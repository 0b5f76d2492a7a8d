"""The findings about the explanations."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from xaikit.comparison.findings.criteria import (
    FLAGGED,
    NOT_ASSESSED,
    NOTE,
    Finding,
    joined,
    status_of,
)
from xaikit.data.words import percent

if TYPE_CHECKING:
    from xaikit.comparison.study import Comparison

_NOTABLE_INTERACTION = 0.05
_NOTABLE_EXTRAPOLATION = 0.05
_NOTABLE_NOISE = 0.2
_AGREED = 0.005


def explanation_findings(study: "Comparison") -> list[Finding]:
    """Say which methods failed or cannot be trusted, and what the others find."""
    found = [
        Finding("methods", FLAGGED, f"{name} failed: {why.rstrip('.')}.")
        for name, why in study.failures.items()
    ]
    found += [
        Finding("trust", FLAGGED, f"Do not rely on {name}: {why}.")
        for name, why in study.suspects.items()
    ]
    pair = None if study.evidence is None else furthest_pair(study.agreement, study.suspects)
    notes = [
        ("importance", _leading_features(study.feature_shares)),
        ("interaction", _strongest_pair(study)),
        ("agreement", _exactly_alike(study.agreement)),
        ("agreement", _closest_and_furthest(study.agreement)),
        ("agreement", _unsteady(study.agreement)),
        ("disagreement", study.disagreement(*pair).sentence if pair else ""),
        ("extrapolation", _extrapolation(study)),
    ]
    return [
        *found,
        _fidelity(study),
        *(Finding(check, NOTE, text) for check, text in notes if text),
    ]


def furthest_pair(agreement: pd.DataFrame, ignored: Iterable[str] = ()) -> tuple[str, str] | None:
    """Return the two methods that differ most, unless all agree."""
    names = [name for name in agreement.index if name not in set(ignored)]
    gaps = {(one, other): agreement[one][other] for one, other in itertools.combinations(names, 2)}
    return max(gaps, key=gaps.__getitem__) if max(gaps.values(), default=0) >= _AGREED else None


def _fidelity(study: "Comparison") -> Finding:
    table, threshold = study.fidelity, study.criteria.fidelity
    scores = table["r2"].dropna() if "r2" in table else pd.Series()
    if scores.empty:
        why = "no surrogate ran" if table.empty else "no held-out predictions vary"
        return Finding("fidelity", NOT_ASSESSED, f"Fidelity is not assessed: {why}.")
    explained = joined(f"{percent(r2)} for {name}" for name, r2 in scores.items())
    text = f"On held-out rows, R² against the model's own predictions is {explained}."
    if len(poor := scores[scores < threshold]):
        verb = "is a poor surrogate" if len(poor) == 1 else "are poor surrogates"
        text = f"{joined(poor.index)} {verb}, and may mislead. {text}"
    if "price_over_5%" in table:
        best = str(scores.idxmax())
        text += (
            f" {best} is over 5% off the model for {percent(table['price_over_5%'][best])} of the "
            "weight."
        )
    return Finding("fidelity", status_of(len(poor) > 0), text, scores.min(), threshold)


def _extrapolation(study: "Comparison") -> str:
    if study.evidence is None:
        return ""
    table = study.extrapolation
    overall, real = table.iloc[0, :-1], table["(data)"].iloc[0]
    if overall.max() - real < _NOTABLE_EXTRAPOLATION:
        return ""
    method = str(overall.idxmax())
    return (
        f"{overall.max():.0%} of the rows that {method} rests on are unlike the data, against "
        f"{real:.0%} of real rows; most of all through {table[method].iloc[1:].idxmax()}."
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


def _exactly_alike(agreement: pd.DataFrame) -> str:
    groups = (sorted(agreement.index[gaps < 1e-8]) for _, gaps in agreement.items())
    largest = max(groups, key=len, default=[])
    if not 1 < len(largest) < len(agreement):
        return ""
    return f"The attributions of {joined(largest)} agree exactly."


def _closest_and_furthest(agreement: pd.DataFrame) -> str:
    gaps = sorted(
        (agreement.to_numpy()[one, other], joined(agreement.index[[one, other]]))
        for one, other in itertools.combinations(range(len(agreement)), 2)
    )
    if not gaps:
        return ""
    (least, closest), (most, furthest) = gaps[0], gaps[-1]
    if most < _AGREED:
        everyone = closest if len(gaps) == 1 else f"all {len(agreement)} methods"
        return f"The attributions of {everyone} agree: no distance reaches 0.01."
    if len(gaps) == 1:
        return f"The attributions of {closest} are at a distance of {least:.2f}."
    return (
        f"Attributions are closest for {closest} (distance {least:.2f}), and furthest apart for "
        f"{furthest} ({most:.2f})."
    )


def _unsteady(agreement: pd.DataFrame) -> str:
    floors = {name: agreement[name][name] for name in agreement.index}
    noisy = [f"{name}'s by {floor:.2f}" for name, floor in floors.items() if floor > _NOTABLE_NOISE]
    if not noisy:
        return ""
    return f"Another seed moves some attributions, so do not read those closely: {joined(noisy)}."


def _strongest_pair(study: "Comparison") -> str:
    found: dict[frozenset[object], tuple[str, list[str]]] = {}
    for name, strengths in study.having("interactions").items():
        sizes = study[name].importances
        if sizes is not None and strengths.max() > _NOTABLE_INTERACTION * (
            sizes.values.max() or np.inf
        ):
            pair = strengths.index[int(strengths.argmax())]
            found.setdefault(frozenset(pair), (" × ".join(map(str, pair)), []))[1].append(name)
    if not found:
        return ""
    pairs = ", but ".join(f"{label} for {joined(names)}" for label, names in found.values())
    return f"The strongest interaction is {pairs}."
