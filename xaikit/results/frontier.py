"""The chart of a frontier: how much of a model the surrogates of each size keep."""

import pandas as pd

from xaikit.results.criteria import Chart

_CURVES = {"r2": "Variance explained", "skill_kept": "Skill kept"}


def frontier_chart(frontier: pd.DataFrame) -> Chart:
    """Return the chart of a table of ``parameters``, ``r2``, ``skill_kept`` and ``chosen``."""
    table = frontier.set_index("parameters").rename_axis("Parameters")
    curves = 100 * table[list(_CURVES)].rename(columns=_CURVES).dropna(axis=1, how="all")
    size, r2 = frontier.loc[frontier["chosen"], ["parameters", "r2"]].to_numpy(float)[0].tolist()
    marks = {} if pd.isna(r2) else {"Chosen": (size, 100 * r2)}
    text = "The shares of the model's variance and skill that are kept, by number of parameters."
    return Chart(text, curves, "line", "On held-out rows, %", marks=marks)
