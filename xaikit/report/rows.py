"""The review's sample rows, each followed from the base to its prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xaikit.comparison.study import Comparison
from xaikit.data.words import value_text
from xaikit.plots.attribution import walk_of
from xaikit.results.explanation import Explanation

_FEATURES_PER_ROW = 10
_PLACES = {
    1.0: "the highest prediction",
    0.0: "the lowest prediction",
    0.5: "the median",
    **{share: f"the {share:.0%} point" for share in (0.99, 0.95, 0.75, 0.25, 0.05, 0.01)},
}


@dataclass(frozen=True)
class Example:
    """One explained row.

    Attributes
    ----------
    steps : pandas.DataFrame
        Each step's ``label``, the feature's ``value``, its ``size``, and the ``left`` end and
        ``width`` of its bar, as shares of the chart.
    others : pandas.DataFrame
        The other methods' attributions for the same steps.
    """

    title: str
    base: float
    end: float
    response: float | None
    steps: pd.DataFrame
    has_remainder: bool
    base_place: float
    others: pd.DataFrame


def lead_method(study: Comparison) -> Explanation | None:
    """Pick whose attributions to draw: at best, some that add up to the model's own prediction."""

    def merit(name: str) -> tuple[bool, ...]:
        part, is_own = study[name].require("attributions"), study[name].surrogate is None
        return name not in study.suspects, part.additive, is_own, part.reference == "background"

    candidates = study.having("attributions")
    return study[max(candidates, key=merit)] if candidates else None


def examples(study: Comparison, lead: Explanation) -> list[Example]:
    """Return the extremes, some rows between, and the one on which the methods differ most."""
    values, prediction = lead.require("attributions").values, study.context.prediction
    order = np.argsort(
        (values.sum(axis=1) if prediction is None else prediction).to_numpy(), kind="stable"
    )
    reasons: dict[int, str] = {}
    for share, reason in _PLACES.items():
        reasons.setdefault(round(share * (len(order) - 1)), reason)
    chosen = {int(order[rank]): reasons[rank] for rank in sorted(reasons, reverse=True)}
    tables = [part.values[values.columns] for part in study.having("attributions").values()]
    if (spread := np.var(tables, axis=0).sum(axis=1)).max() > 1e-12 * np.square(values).max(
        axis=None
    ):
        chosen.setdefault(int(spread.argmax()), "where the methods differ most")
    return [_example(study, lead, row, reason) for row, reason in chosen.items()]


def _example(study: Comparison, lead: Explanation, row: int, reason: str) -> Example:
    context, walk = lead.require("context"), walk_of(lead, row, _FEATURES_PER_ROW)
    names = lead.require("attributions").values.columns[walk.columns]
    stops = walk.base + np.append(0, np.cumsum(walk.sizes))
    places = (stops - stops.min()) / (np.ptp(stops) or 1)
    steps = pd.DataFrame(
        {
            "label": [*map(str, names), *walk.others],
            "value": [value_text(context.rows[name].iloc[row]) for name in names]
            + [""] * len(walk.others),
            "size": walk.sizes,
            "left": np.minimum(places[:-1], places[1:]),
            "width": np.abs(np.diff(places)),
        }
    )
    others = {}
    for method, part in study.having("attributions").items():
        own = part.values.iloc[row]
        rest = [own.drop(names).sum()] if len(names) < len(own) else []
        if method != lead.name:
            others[method] = pd.Series([*own.loc[names], *rest])
    labels = context.labels
    called = f"Row {row}" if labels is None else f"{context.roles['label']} {labels[row]}"
    return Example(
        title=f"{called}: {reason}",
        base=walk.base,
        end=stops[-1],
        response=None if context.response is None else context.response.iloc[row],
        steps=steps,
        has_remainder=walk.has_remainder,
        base_place=places[0],
        others=pd.DataFrame(others, steps.index),
    )
