"""The main results of a comparison, in plain sentences."""

import itertools
from collections.abc import Iterable, Mapping

import pandas as pd

_NOTABLE_INTERACTION = 0.05
_AGREED = 0.005


def findings(
    importances: pd.DataFrame,
    fidelity: pd.DataFrame,
    agreement: pd.DataFrame,
    interactions: Mapping[str, pd.Series],
) -> list[str]:
    """Return a sentence for each table that has something to say.

    `interactions` are relative to the same method's largest attribution.
    """
    sentences = (
        _leading_features(importances),
        _surrogates(fidelity),
        _exactly_alike(agreement),
        _closest_and_furthest(agreement),
        _strongest_pair(interactions),
    )
    return [sentence for sentence in sentences if sentence]


def furthest_pair(agreement: pd.DataFrame, ignored: Iterable[str] = ()) -> tuple[str, str] | None:
    """Return the two methods that differ most, unless all agree."""
    names = [name for name in agreement.index if name not in set(ignored)]
    gaps = {(one, other): agreement[one][other] for one, other in itertools.combinations(names, 2)}
    return max(gaps, key=gaps.__getitem__) if max(gaps.values(), default=0) >= _AGREED else None


def _joined(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def _leading_features(importances: pd.DataFrame) -> str:
    ranked = importances.loc[:, importances.sum() > 0]
    if ranked.empty:
        return ""
    means = ranked.mean(axis=1).head(3)
    shown = means[means >= means.iloc[0] / 100]
    leading = _joined(f"{name} ({share:.0%})" for name, share in shown.items())
    if ranked.shape[1] == 1:
        return f"Importance is led by {leading}."
    votes = int((ranked.iloc[0] >= ranked.max()).sum())
    everyone = "both" if votes == 2 else f"all {votes}"
    who = everyone if votes == ranked.shape[1] else f"{votes} of the {ranked.shape[1]}"
    return f"Importance is led by {leading}, on average; {who} methods put {means.index[0]} first."


def _surrogates(fidelity: pd.DataFrame) -> str:
    scores = fidelity["r2"].dropna() if "r2" in fidelity else pd.Series()
    if scores.empty:
        return ""
    explained = _joined(f"{r2:.1%} for {name}" for name, r2 in scores.items())
    return f"On held-out rows, R² against the model's own predictions is {explained}."


def _exactly_alike(agreement: pd.DataFrame) -> str:
    groups = (sorted(agreement.index[gaps < 1e-8]) for _, gaps in agreement.items())
    largest = max(groups, key=len, default=[])
    if not 1 < len(largest) < len(agreement):
        return ""
    return f"The attributions of {_joined(largest)} agree exactly."


def _closest_and_furthest(agreement: pd.DataFrame) -> str:
    gaps = sorted(
        (agreement.to_numpy()[one, other], _joined(agreement.index[[one, other]]))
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


def _strongest_pair(interactions: Mapping[str, pd.Series]) -> str:
    found: dict[frozenset[object], tuple[str, list[str]]] = {}
    for name, strengths in interactions.items():
        if strengths.max() > _NOTABLE_INTERACTION:
            pair = strengths.index[int(strengths.argmax())]
            found.setdefault(frozenset(pair), (" × ".join(map(str, pair)), []))[1].append(name)
    if not found:
        return ""
    pairs = ", but ".join(f"{label} for {_joined(names)}" for label, names in found.values())
    return f"The strongest interaction is {pairs}."
