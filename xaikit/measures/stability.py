"""The population stability index (PSI) of two weighted samples, from their totals by band."""

import numpy as np

from xaikit.aliases import Floats, Ints


def band_totals(bands: Ints, weights: Floats, count: int) -> Floats:
    """Return the sum of the weights in each of `count` bands, and the sum of their squares."""
    return np.array([np.bincount(bands, weights, count), np.bincount(bands, weights**2, count)])


def effective_rows(totals: Floats) -> float:
    """Return Kish's effective sample size: as many unweighted rows would be equally precise."""
    return float(totals[0].sum() ** 2 / totals[1].sum())


def stability(reference: Floats, other: Floats) -> dict[str, float]:
    """Return the ``psi`` of two `band_totals`, its ``psi_floor``, and the number of ``bands``.

    The floor is the mean index of two samples of these sizes from one population. Without weights
    it is (bands − 1)(1/n + 1/m). An empty band would make the index infinite, so it counts as half
    a row, but never as more than the other sample's share.
    """
    is_used = reference[0] + other[0] > 0
    tables = [totals[:, is_used] for totals in (reference, other)]
    sizes = np.array([effective_rows(totals) for totals in tables])
    shares = np.array([totals[0] / totals[0].sum() for totals in tables])
    p, q = np.where(shares > 0, shares, np.minimum(0.5 / sizes[:, None], shares[::-1]))
    # Rao and Scott's correction, since weights may be larger in some bands than in others.
    pooled = sizes @ shares / sizes.sum()
    squares = sizes @ np.array([totals[1] / totals[1].sum() for totals in tables]) / sizes.sum()
    freedom = np.sum((squares * (1 - 2 * pooled) + pooled**2) / pooled)
    return {
        "psi": float((q - p) @ np.log(q / p)),
        "psi_floor": float(max(freedom, 0) * (1 / sizes).sum()),
        "bands": int(is_used.sum()),
    }
