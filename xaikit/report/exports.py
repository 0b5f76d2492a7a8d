"""A comparison's tables as JSON, and for spreadsheets."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from xaikit.comparison.comparison import Comparison
from xaikit.data.frames import index_as_columns, stacked
from xaikit.explaining.components import sizes_by_part
from xaikit.files.spreadsheets import file_name, table_name
from xaikit.report import impact
from xaikit.results.criteria import Chart, Section
from xaikit.results.explanation import Explanation
from xaikit.results.parts import Importances
from xaikit.surrogate.additive import AdditiveSurrogate
from xaikit.surrogate.rating import KINDS

_LIFT = ["rows", "exposure", "actual", "expected", "challenger"]


def sheets(study: Comparison) -> dict[str, pd.DataFrame]:
    """Return the tables for a spreadsheet, by their sheets' names."""
    findings = pd.DataFrame(map(vars, study.findings)).rename(columns={"text": "finding"})
    relativities = stacked(study.relativities)
    found = {"Findings": findings.drop(columns=["features", "part"]), "Relativities": relativities}
    surrogates = study.having("surrogate").items()
    ratings = [name for name, surrogate in surrogates if isinstance(surrogate, AdditiveSurrogate)]
    others = [(f"Rating {method}", study.rating_table(method)) for method in ratings]
    for check in study.checks.values():
        if isinstance(check.section, Section):
            others += [(name, index_as_columns(t)) for name, t in check.section.tables.items()]
    if (challenge := study.challenge) is not None:
        if not challenge.performance.empty:
            others.append(("Challenger", challenge.performance.reset_index(names="of")))
            others.append(("Double lift", index_as_columns(challenge.double_lift[_LIFT])))
        others += impact.sheets(challenge.impact).items() if challenge.impact else []
    if study.parts:
        by_part = {name: part.assessment.performance for name, part in study.parts.items()}
        others.append(("Parts", pd.concat(by_part, names=["part", "split"]).reset_index()))
    if split := [name for name, part in study.having("attributions").items() if part.components]:
        sizes = {name: sizes_by_part(study[name]).stack() for name in split}
        labels = ["method", "feature", "part"]
        table = pd.DataFrame({"mean absolute attribution": pd.concat(sizes, names=labels)})
        others.append(("Attributions by part", table.reset_index()))
    if study.stored_metrics is not None:
        others.append(("Metrics", study.metrics.reset_index(names="method")))
    for caption, table in others:
        title = file_name(caption)
        is_taken = table_name(title) in map(table_name, ["Guide", *found])
        found[f"{title[:27]} {len(found)}" if is_taken else title] = table
    return {"Guide": _guide(study, has_rating=bool(ratings)), **found}


def _guide(study: Comparison, has_rating: bool) -> pd.DataFrame:
    context = study.context
    what = "prediction" if context.link == "log" else "odds"
    effect = f"effect on the {context.scale_label} scale, centred on the background"
    if context.multiplies:
        effect = f"factor of the {what}, with a weighted geometric mean of 1"
    lines = {"Study": f"{context.name}, {study.date}"}
    lines["Relativities"] = f"Each method's column is its {effect}."
    if study.provenance.output is not None:
        lines["Study"] += f", {context.output_kind} {study.provenance.output}"
    if context.notes:
        lines["Notes"] = " ".join(context.notes)
    if study.assessment is not None:
        lines["Relativities"] += (
            f" The totals cover the {study.assessment.split} rows. A numeric value is counted at "
            "the first listed value that is not below it."
        )
        if study.assessment.fewest_rows > 1:
            lines["Relativities"] += (
                f" No total covers fewer than {study.assessment.fewest_rows} rows: numbers are "
                "merged into ranges, and a rare level's rows are added to the one in counted_at."
            )
    if (challenge := study.challenge) is not None:
        if not challenge.performance.empty:
            lines["Challenger"] = "The gap is the challenger's loss minus the model's."
            lines["Double lift"] = (
                f"Totals by decile of challenger {'÷' if challenge.is_ratio else '−'} model, "
                "lowest first. Expected is the model's."
            )
        lines |= impact.guide(challenge.impact) if challenge.impact else {}
    if has_rating:
        lines["Rating"] = (
            "Add the effects of the lines that apply to a row to get the surrogate's prediction "
            f"on the {context.scale_label} scale, before any offset."
            + (f" Or multiply their factors to get the {what}." if context.multiplies else "")
            + " A line for a pair applies to the extent that both of its features match."
        )
        lines |= {f"Kind: {kind}": rule.replace("`", '"') for kind, rule in KINDS.items()}
    return pd.DataFrame(lines.items(), columns=["subject", "meaning"])


def to_json(study: Comparison) -> str:
    """Return every table of a comparison, and of each of its methods, without timings."""
    shared = ("scale", "output", "background", "rows", "route", "route_reason", "seed")
    names = ("fidelity", "agreement", "centred_agreement", "importances", "rank_agreement")
    document = {
        "name": study.context.name,
        **{key: getattr(study.provenance, key) for key in shared},
        "loss": study.context.loss,
        "findings": [vars(finding) for finding in study.findings],
        **{name: getattr(study, name).to_dict("index") for name in names},
        "effects": {str(name): table.to_dict("list") for name, table in study.effects.items()},
        "methods": {name: _method_tables(study[name]) for name in study},
        "complexity": study.complexity.to_dict(),
        "failures": study.failures,
        "skipped": study.skipped,
        "labels": None if study.context.labels is None else study.context.labels.tolist(),
        "sources": study.sources,
        "checks": {
            name: {"thresholds": check.thresholds, "tables": check.tables, "section": check.section}
            for name, check in study.checks.items()
        },
        "metrics": study.metrics.to_dict("index"),
    }
    if study.evidence is not None:
        for name in ("faithfulness", "extrapolation"):
            document[name] = getattr(study, name).to_dict("index")
        document |= {"suspects": study.suspects, "scoring_notes": study.evidence.notes}
    if study.assessment is not None:
        document["assessment"] = vars(study.assessment)
    if study.parts:
        document["parts"] = {
            name: vars(part) | {"assessment": vars(part.assessment)}
            for name, part in study.parts.items()
        }
    if study.challenge is not None:
        tables = study.challenge.explanation and _method_tables(study.challenge.explanation)
        document["challenge"] = vars(study.challenge) | {
            "explanation": tables,
            "impact": study.challenge.impact and impact.plain(study.challenge.impact),
            **{key: getattr(study.challenge, key) for key in ("gain", "standard_errors", "moved")},
        }
    return as_json(document)


def as_json(document: Mapping[str, Any]) -> str:
    """Return a mapping of plain data and tables as JSON."""
    return json.dumps(_plain(document), indent=1, ensure_ascii=False, allow_nan=False)


def importance_tables(part: Importances) -> dict[Any, Any]:
    """Return importances as plain data."""
    return {"kind": part.label, "baseline": part.baseline} | part.to_frame().to_dict("list")


def _method_tables(explanation: Explanation) -> dict[str, Any]:
    found: dict[str, Any] = {"settings": explanation.settings, "notes": explanation.notes}
    provenance = explanation.require("provenance")
    found |= {key: getattr(provenance, key) for key in ("players", "value_function", "estimator")}
    found["model_rows"] = explanation.require("cost").model_rows
    if (importances := explanation.importances) is not None:
        found["importances"] = importance_tables(importances)
    if (attributions := explanation.attributions) is not None:
        found["attributions"] = {
            "base": np.asarray(attributions.base).tolist(),
            "reference": attributions.reference,
            "values": attributions.values.to_dict("list"),
            "stderr": None if attributions.stderr is None else attributions.stderr.to_dict("list"),
        }
        if (parts := attributions.components) is not None:
            found["attributions"]["components"] = {n: t.to_dict("list") for n, t in parts.items()}
    if explanation.effects is not None and "fold" in explanation.require("context").roles:
        found["effects"] = {name: t.to_dict("list") for name, t in explanation.effects.items()}
    if explanation.fidelity is not None:
        found["fidelity"] = explanation.fidelity.to_dict("index")
    if explanation.interactions is not None:
        found["interactions"] = explanation.interactions.reset_index().to_dict("list")
    if explanation.rules is not None:
        found["rules"] = explanation.rules.to_dict("list")
    found["tables"] = explanation.tables
    return found


def _plain(value: Any) -> Any:
    """Convert a value for JSON: keys become text, and missing or infinite values become null."""
    if isinstance(value, Section | Chart):
        value = vars(value)
    if isinstance(value, pd.DataFrame | pd.Series):
        value = pd.DataFrame(value).to_dict("split")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value) or value in (float("inf"), float("-inf")):
        return None
    return value if isinstance(value, str | int | float) else str(value)
