"""The definitions, computed the slow way with nothing of xaikit's."""

import itertools
import math

import numpy as np
import pandas as pd


def all_masks(features):
    return np.array(list(itertools.product([False, True], repeat=features)))


def coalition_values(eta, rows, background, weights, masks):
    """Return v(S), of shape (rows, coalitions), by overwriting columns and predicting."""
    row, mask, donor = np.indices((len(rows), len(masks), len(background))).reshape(3, -1)
    both = pd.concat([background, rows], ignore_index=True)
    mixed = pd.DataFrame(
        {
            name: column.take(np.where(masks[mask, j], len(background) + row, donor)).array
            for j, (name, column) in enumerate(both.items())
        }
    )
    predicted = np.asarray(eta(mixed), np.float64).reshape(len(rows), len(masks), -1)
    return np.average(predicted, axis=2, weights=weights)


def shapley(eta, rows, background, weights=None):
    """Return Shapley values, as weighted means of each feature's marginal contributions."""
    p = rows.shape[1]
    masks = all_masks(p)
    values = coalition_values(eta, rows, background, weights, masks)
    result = np.zeros(rows.shape)
    for number, mask in enumerate(masks):
        for j in np.flatnonzero(~mask):
            gain = values[:, number + 2 ** (p - 1 - j)] - values[:, number]
            result[:, j] += gain / (p * math.comb(p - 1, mask.sum()))
    return result
