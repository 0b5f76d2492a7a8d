"""How closely each pair of methods agrees on one case of a study."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from xaikit.benchmarking.runs import Trial
from xaikit.engine.state import random_for
from xaikit.measures.agreement import distance, kendall_tau, shares, top_agreement, variation
from xaikit.results.evidence import CONSTANT, RANDOM


def pairs_of(trials: Mapping[str, Trial], top: int, seed: int) -> list[dict[str, Any]]:
    """Return a record of every measure of agreement for each pair of methods and controls."""
    found = []
    for (first, one), (second, other) in itertools.combinations(_with_controls(trials, seed), 2):
        scores: dict[str, float] = {}
        if one.attributions is not None and other.attributions is not None:
            tables = np.array(one.attributions), np.array(other.attributions), np.array(one.weights)
            scores |= {"distance": distance(*tables)} | top_agreement(*tables, top)
        if one.importances is not None and other.importances is not None:
            both = np.array(one.importances), np.array(other.importances)
            scores |= {"importance variation": variation(*both), "importance τ": kendall_tau(*both)}
        if scores:
            found.append({"first": first, "second": second, **scores})
    return found


def _with_controls(trials: Mapping[str, Trial], seed: int) -> list[tuple[str, Trial]]:
    """Add attributions that say nothing about a row, as large as the methods' median ones."""
    named = list(trials.items())
    if not (having := [trial for trial in trials.values() if trial.attributions is not None]):
        return named
    typical = np.median([trial.attributions for trial in having], axis=0)
    weights = np.array(having[0].weights)
    spread = np.sqrt(np.average((typical**2).mean(axis=1), weights=weights))
    controls = {
        RANDOM: random_for(seed, "controls").normal(0, spread, typical.shape),
        CONSTANT: 0 * typical + np.average(np.abs(typical), axis=0, weights=weights),
    }
    for name, values in controls.items():
        sizes = shares(weights @ np.abs(values), quadratic=False)
        named.append((name, Trial({}, values.tolist(), weights.tolist(), sizes.tolist())))
    return named
