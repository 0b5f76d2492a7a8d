"""A comparison's tables as JSON."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from xaikit.results.explanation import Explanation

if TYPE_CHECKING:
    from xaikit.comparison.study import Comparison


def to_json(study: "Comparison") -> str:
    """Return every table of a comparison, and of each of its methods, without timings."""
    shared = ("scale", "output", "background", "rows", "route", "route_reason", "seed")
    names = ("fidelity", "agreement", "centred_agreement", "importances", "rank_agreement")
    document = {
        "name": study.context.name,
        **{key: getattr(study.provenance, key) for key in shared},
        "loss": study.context.loss,
        "findings": study.findings,
        **{name: getattr(study, name).to_dict("index") for name in names},
        "effects": {str(name): table.to_dict("list") for name, table in study.effects.items()},
        "methods": {name: _method_tables(study[name]) for name in study},
        "complexity": study.complexity.to_dict(),
        "failures": study.failures,
        "skipped": study.skipped,
    }
    if study.evidence is not None:
        document |= {
            name: getattr(study, name).to_dict("index")
            for name in ("faithfulness", "extrapolation")
        }
        document |= {"suspects": study.suspects, "scoring_notes": study.evidence.notes}
    return json.dumps(_plain(document), indent=1, ensure_ascii=False, allow_nan=False)


def _method_tables(explanation: Explanation) -> dict[str, Any]:
    found: dict[str, Any] = {"settings": explanation.settings, "notes": explanation.notes}
    found["model_rows"] = explanation.require("cost").model_rows
    if (importances := explanation.importances) is not None:
        found["importances"] = {"kind": importances.label, "baseline": importances.baseline}
        found["importances"] |= importances.to_frame().to_dict("list")
    if (attributions := explanation.attributions) is not None:
        found["attributions"] = {
            "base": attributions.base,
            "reference": attributions.reference,
            "values": attributions.values.to_dict("list"),
            "stderr": None if attributions.stderr is None else attributions.stderr.to_dict("list"),
        }
    if explanation.fidelity is not None:
        found["fidelity"] = explanation.fidelity.to_dict("index")
    if explanation.interactions is not None:
        found["interactions"] = explanation.interactions.reset_index().to_dict("list")
    if explanation.rules is not None:
        found["rules"] = explanation.rules.to_dict("list")
    found["tables"] = {name: table.to_dict("split") for name, table in explanation.tables.items()}
    return found


def _plain(value: Any) -> Any:
    """Return what JSON can hold: text keys, and null for whatever is missing or infinite."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value) or value in (float("inf"), float("-inf")):
        return None
    return value if isinstance(value, str | int | float) else str(value)
