"""Faithfulness: how far attributions predict what the model does when features are removed."""

import numpy as np

from xaikit.aliases import Bools, Floats


def infidelity(
    values: Floats, masks: Bools, changes: Floats, row_weights: Floats, mask_weights: Floats
) -> float:
    """Return E(Δ(S) − Σ φ)² / EΔ(S)²: 0 if perfect, 1 for all zeros."""
    size = row_weights @ changes**2 @ mask_weights
    missed = row_weights @ (changes - values @ masks.T) ** 2 @ mask_weights
    return float(missed / size) if size > 0 else np.nan
