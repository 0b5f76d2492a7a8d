"""What sets the winners and the losers of a change in prices apart from the other policies."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from xaikit.aliases import Ints, Name
from xaikit.data.grids import Segments
from xaikit.data.ranks import largest
from xaikit.measures.experience import FEWEST_ROWS

_MOST_FEATURES, _MOST_LEVELS = 3, 3
_LEAST_EXCESS, _LEAST_ERRORS = 0.05, 4  # the best of many ranges has some excess by chance


def profiles(sums: Mapping[Name, pd.DataFrame], bands: Mapping[Name, Segments]) -> pd.DataFrame:
    """Return `Impact.profiles`: the bands whose share of a group most exceeds their share of all.

    Each table of `sums` has the counts of ``rows``, ``winners`` and ``losers`` and the label of
    each ``band`` that has rows. Its index is the position among that feature's `bands`.
    """
    lines = []
    for group in ("losers", "winners"):
        traits = []
        for name, table in sums.items():
            if (count := table[group].sum()) < FEWEST_ROWS:
                continue
            shares = table[[group, "rows"]].to_numpy() / [count, table["rows"].sum()]
            choose = _best_range if bands[name].feature.levels is None else _best_levels
            chosen, label = choose(shares[:, 0] - shares[:, 1], table["band"], bands[name])
            share, overall = shares[chosen].sum(axis=0)
            noise = np.sqrt(abs(overall * (1 - overall) * (1 / count - 1 / table["rows"].sum())))
            if share - overall >= max(_LEAST_EXCESS, _LEAST_ERRORS * noise):
                traits.append((group, name, label, share, overall))
        lines += sorted(traits, key=lambda line: line[4] - line[3])[:_MOST_FEATURES]
    table = pd.DataFrame(lines, columns=["group", "feature", "band", "share", "overall"])
    return table.astype({"share": float, "overall": float})


def _best_levels(excess: np.ndarray, labels: pd.Series, _: Segments) -> tuple[Ints, str]:
    chosen = largest(excess, _MOST_LEVELS)
    chosen = chosen[excess[chosen] >= excess.max() / 3]
    return chosen, " or ".join(labels.iloc[chosen])


def _best_range(excess: np.ndarray, labels: pd.Series, bands: Segments) -> tuple[Ints, str]:
    """Return the run of neighbouring bands with the most excess, or the band of missing values."""
    known = int(np.count_nonzero(labels.index < len(bands) - 1))
    runs = [(start, stop) for start in range(known) for stop in range(start + 1, known + 1)]
    runs += [(known, known + 1)] * (known < len(labels))
    start, stop = max(runs, key=lambda run: excess[slice(*run)].sum())
    chosen = np.arange(start, stop)
    if len(chosen) == 1:
        return chosen, labels.iloc[start]
    ends = [labels.index[at - 1] for at in (start, stop) if 0 < at < known]
    label = replace(bands, points=bands.points[ends]).labels[start > 0] if ends else "not missing"
    return chosen, label + ", or missing" * labels.iloc[start].endswith(", or missing")
