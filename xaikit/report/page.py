"""The comparison as one self-contained HTML page."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from xaikit import plots
from xaikit.comparison.findings import furthest_pair
from xaikit.comparison.study import Comparison
from xaikit.plots import effect, matrix, style
from xaikit.progress import track
from xaikit.report.figures import Picture, draw
from xaikit.report.templating import fill
from xaikit.results.explanation import Explanation

_FEATURES_CHARTED = 20
_FEATURES_PER_ROW = 10
_PAIRS_LISTED = 8


@dataclass(frozen=True)
class _Example:
    """One explained row: a waterfall, and every method's attributions."""

    title: str
    picture: Picture
    table: pd.DataFrame


def render(study: Comparison) -> str:
    """Return the page. It loads nothing from elsewhere and runs no script."""
    lead = _lead_method(study)
    versions: dict[str, str] = {}
    for provenance in (study[name].require("provenance") for name in study):
        versions |= provenance.versions
    return fill(
        "page.html",
        study=study,
        context=study.context,
        provenance=study.provenance,
        versions=versions,
        importance_picture=_importances(study),
        agreement_pictures=_agreement(study),
        effect_pictures=_effects(study),
        pairs=_pairs(study),
        trust_pictures=_trust(study),
        lead=lead,
        beeswarm=lead and _beeswarm(lead),
        examples=lead and _examples(study, lead),
    )


def _lead_method(study: Comparison) -> Explanation | None:
    """Pick whose attributions to draw: at best, some that add up to the model's own prediction."""

    def merit(name: str) -> tuple[bool, bool, bool]:
        part = study[name].require("attributions")
        return part.additive, study[name].surrogate is None, part.reference == "background"

    candidates = study.having("attributions")
    return study[max(candidates, key=merit)] if candidates else None


def _importances(study: Comparison) -> Picture | None:
    if study.importances.empty:
        return None
    shown = study.importances.index[:_FEATURES_CHARTED]
    return draw(
        partial(plots.importances, study, top=_FEATURES_CHARTED),
        style.size_for_rows(len(shown) + 2, width=9),
        f"Each method's share of importance for {', '.join(map(str, shown))}, largest first.",
    )


def _agreement(study: Comparison) -> dict[str, Picture]:
    matrices = {"attributions": study.agreement, "importances": study.rank_agreement}
    size = matrix.size_for(max(map(len, matrices.values())))
    return {
        of: draw(
            partial(plots.agreement, study, of), size, f"How far each two methods' {of} agree."
        )
        for of, table in matrices.items()
        if len(table) > 1
    }


def _trust(study: Comparison) -> dict[str, Picture]:
    if study.evidence is None:
        return {}
    pictures = {
        "curves": draw(
            study.plot.curves, (5.4, 3.9), "Each method's deletion curve, beside the controls'."
        )
    }
    if pair := furthest_pair(study.agreement, study.suspects):
        gap = study.disagreement(*pair)
        pictures["gap"] = draw(partial(gap.plot, top=7), (5.4, 3.9), gap.sentence)
    return pictures


def _effects(study: Comparison) -> list[Picture]:
    ranked = [
        name
        for name in dict.fromkeys([*study.importances.index, *study.effects])
        if name in study.effects
    ]
    pictures = []
    for name in track(ranked):
        curves = study.effects[name].iloc[:, 2:]
        description = (
            f"The effect of {name} by {', '.join(curves.columns)}. "
            f"It runs from {curves.min().min():.3g} to {curves.max().max():.3g}."
        )
        pictures.append(draw(partial(plots.effects, study, name), effect.SIZE, description))
    return pictures


def _pairs(study: Comparison) -> pd.DataFrame:
    """Return the strongest pairs, by methods. A pair is the same whichever feature is first."""
    position = {name: position for position, name in enumerate(study.context.rows)}
    columns = {
        method: {
            " × ".join(map(str, sorted(pair, key=position.__getitem__))): strength
            for pair, strength in strengths.items()
        }
        for method, strengths in study.having("interactions").items()
    }
    table = pd.DataFrame(columns)
    return table.iloc[
        np.argsort(-table.fillna(0).sum(axis=1).to_numpy(), kind="stable")[:_PAIRS_LISTED]
    ]


def _beeswarm(lead: Explanation) -> Picture:
    rows = min(len(lead.require("context").rows.columns), _FEATURES_CHARTED)
    return draw(
        partial(plots.beeswarm, lead, top=_FEATURES_CHARTED),
        style.size_for_rows(rows + 2, width=9),
        f"The attributions of {lead.name} for every explained row, by feature.",
    )


def _examples(study: Comparison, lead: Explanation) -> list[_Example]:
    values, prediction = lead.require("attributions").values, study.context.prediction
    totals = (values.sum(axis=1) if prediction is None else prediction).to_numpy()
    chosen = {
        int(totals.argmin()): "The lowest prediction",
        int(totals.argmax()): "The highest prediction",
    }
    examples = []
    for row, title in reversed(chosen.items()):
        largest = values.columns[np.argsort(-values.iloc[row].abs().to_numpy(), kind="stable")]
        shown = largest[:_FEATURES_PER_ROW]
        by_method = {
            name: part.values.iloc[row][shown]
            for name, part in study.having("attributions").items()
        }
        picture = draw(
            partial(plots.waterfall, lead, row, top=_FEATURES_PER_ROW),
            style.size_for_rows(min(len(largest), _FEATURES_PER_ROW + 1), width=5.6),
            f"{title}, from the base a feature at a time. The largest step is {largest[0]}.",
        )
        examples.append(_Example(title, picture, pd.DataFrame(by_method)))
    return examples
