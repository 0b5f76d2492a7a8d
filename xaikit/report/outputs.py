"""The page, the sheets and the JSON of a study of several classes or outputs."""

import json
import re
from functools import partial

import pandas as pd

from xaikit.comparison.outputs import OutputComparisons
from xaikit.data.frames import index_as_columns
from xaikit.plots import effect, style
from xaikit.plots.outputs import effects_by_output, importances_by_output, leading_method
from xaikit.progress import track
from xaikit.report import exports
from xaikit.report.document import Chart, draw, fill
from xaikit.report.headline import headline
from xaikit.report.review import render
from xaikit.results.criteria import FLAGGED, NOT_ASSESSED, PASSED, UNCLEAR

_FEATURES_CHARTED, _EFFECTS_CHARTED = 20, 6
# Users' text cannot match this, because its quotation marks are escaped.
_ANCHORS = re.compile(r'( id="| href="#|<option value=")(?!")')


def page(study: OutputComparisons) -> str:
    """Return one page: an overview of all outputs, and then the whole review of each."""
    panels = []
    for number, name in enumerate(track(list(study)), start=1):
        own, anchor = study[name], f"output-{number}"
        title = f"{study.noun.capitalize()} {name}"
        body = _ANCHORS.sub(rf"\g<1>{anchor}-", render(own, part_titled=title))
        statuses = [finding.status for finding in own.findings]
        panels.append(
            {
                "name": name,
                "anchor": anchor,
                "title": title,
                "body": body,
                "counts": [statuses.count(s) for s in (FLAGGED, UNCLEAR, NOT_ASSESSED, PASSED)],
                "flagged": [f.text for f in own.findings if f.status == FLAGGED],
            }
        )
    first = next(iter(study.values()))
    methods = {part: leading_method(study, part) for part in ("importances", "effects")}
    pictures, features = {}, list(first.effects)
    if (method := methods["importances"]) is not None:
        ranked = study.by_method(method).importances.index
        features = [name for name in ranked if name in features] or features
        shown = ranked[:_FEATURES_CHARTED]
        text = f"The importance of {', '.join(map(str, shown))} for each {study.noun}."
        chart = partial(importances_by_output, study, top=len(shown))
        pictures["importances"] = [draw(Chart(chart, style.size_for_rows(len(shown) + 2, 9), text))]
    if (method := methods["effects"]) is not None:
        features = [name for name in features if name in first[method].require("effects")]
        pictures["effects"] = [
            draw(
                Chart(
                    partial(effects_by_output, study, name, factors=study.context.multiplies),
                    effect.SIZE,
                    f"The effect of {name} on each {study.noun}.",
                )
            )
            for name in features[:_EFFECTS_CHARTED]
        ]
    return fill(
        "outputs.html",
        script="review.js",
        study=study,
        context=study.context,
        first=first,
        panels=panels,
        headline=headline(finding for own in study.values() for finding in own.findings),
        methods=methods,
        pictures=pictures,
        features_left_out=max(len(features) - _EFFECTS_CHARTED, 0),
    )


def sheets(study: OutputComparisons) -> dict[str, pd.DataFrame]:
    """Return the sheets of a comparison, with every output's lines in each."""
    each = {name: exports.sheets(own) for name, own in study.items()}
    found = {}
    for title in dict.fromkeys(title for own in each.values() for title in own):
        tables = {name: own[title] for name, own in each.items() if title in own}
        found[title] = _stacked(tables, study.noun)
    guide = found["Guide"].iloc[:, 1:].drop_duplicates("subject", ignore_index=True)
    date, names = next(iter(study.values())).date, ", ".join(map(str, study))
    guide.loc[0, "meaning"] = f"{study.context.name}, {date}, for the {study.plural} {names}"
    found["Guide"] = guide
    if not study.scores.empty:
        found[f"Loss by {study.noun}"] = index_as_columns(study.scores.rename_axis(study.noun))
    if not study.performance.empty:
        found["Multiclass log loss"] = index_as_columns(study.performance.rename_axis("split"))
    if study.overall:
        tables = {name: part.to_frame() for name, part in study.overall.items()}
        found["Multiclass importances"] = _stacked(tables, "method")
    return found


def _stacked(tables: dict[object, pd.DataFrame], column: str) -> pd.DataFrame:
    filled = [table.astype(object) for table in tables.values()]
    joined = pd.concat(filled, ignore_index=True)
    keys = [name for name, table in tables.items() for _ in range(len(table))]
    joined.insert(0, column, pd.Series(keys, dtype=object), allow_duplicates=True)
    return joined


def to_json(study: OutputComparisons) -> str:
    """Return what concerns all outputs, and under ``outputs`` each one's own document."""
    outputs = {str(name): json.loads(own.to_json()) for name, own in study.items()}
    document = {
        "name": study.context.name,
        "kind": study.noun,
        "findings": [
            {"output": name, **finding}
            for name, own in outputs.items()
            for finding in own["findings"]
        ],
        "performance": study.performance.to_dict("index"),
        "overall": {name: exports.importance_tables(part) for name, part in study.overall.items()},
        "notes": study.notes,
        "outputs": outputs,
    }
    return exports.as_json(document)
