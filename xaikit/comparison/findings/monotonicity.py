"""Whether effects go the way that the user expects."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from xaikit.aliases import Name
from xaikit.comparison.findings.criteria import NOT_ASSESSED, Finding, joined, status_of
from xaikit.data.words import percent, value_text

if TYPE_CHECKING:
    from xaikit.comparison.study import Comparison


def monotonicity(study: "Comparison") -> Finding:
    """Check every feature that the criteria give a direction."""
    criteria = study.criteria
    signs = dict.fromkeys(criteria.increasing, 1) | dict.fromkeys(criteria.decreasing, -1)
    lacking = [name for name in signs if name not in study.effects]
    if lacking or not signs:
        why = (
            f"no method gives the effect of {joined(lacking)}"
            if signs
            else "no direction is expected"
        )
        return Finding("monotonicity", NOT_ASSESSED, f"Monotonicity is not assessed: {why}.")
    reversals = {name: _worst_reversal(study, name, sign) for name, sign in signs.items()}
    size, threshold = max(share for share, _ in reversals.values()), criteria.monotonicity
    wrong = {name: text for name, (share, text) in reversals.items() if share > threshold}
    but = f", but for reversals of up to {percent(size)} of an effect's range" if size else ""
    text = (
        " ".join(wrong.values())
        or f"On average, the prediction moves as expected with {joined(signs)}{but}."
    )
    return Finding(
        "monotonicity", status_of(bool(wrong)), text, size, threshold, tuple(wrong or signs)
    )


def _worst_reversal(study: "Comparison", feature: Name, sign: int) -> tuple[float, str]:
    """Judge by the methods that ask the model itself: a surrogate can wiggle where it does not."""
    table = study.effects[feature].dropna(subset="value")
    fidelity = study.fidelity.reindex(index=table.columns[2:], columns=["r2"])["r2"].fillna(np.inf)
    return max(
        _reversal(table.dropna(subset=method), method, feature, sign, study.context.scale_label)
        for method in fidelity.index[fidelity == fidelity.max()]
    )


def _reversal(
    table: pd.DataFrame, method: str, feature: Name, sign: int, scale: str
) -> tuple[float, str]:
    """Return an effect's largest move against its direction, as a share of its range."""
    curve = sign * table[method].to_numpy()
    if len(curve) < 2 or np.ptp(curve) <= 1e-12 * max(np.abs(curve).max(), 1):
        return 0.0, ""
    drops = np.maximum.accumulate(curve) - curve
    end = int(drops.argmax())
    start, share = end - int(curve[end::-1].argmax()), round(drops[end] / np.ptp(curve), 9)
    expected, found = ("rise", "falls") if sign > 0 else ("fall", "rises")
    low, high = (value_text(table["value"].iloc[at]) for at in (start, end))
    return share, (
        f"The prediction should {expected} with {feature}, but by {method} it {found} from {low} "
        f"to {high}, by {value_text(drops[end])} on the {scale} scale, which is {percent(share)} "
        "of the effect's range."
    )
