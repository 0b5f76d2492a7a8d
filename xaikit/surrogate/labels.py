"""Matching labels by how they are written, for levels that come from a file."""

from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Ints

_BOOLEANS = {"true": "True", "1": "True", "false": "False", "0": "False"}


def label_text(label: Any) -> str:
    """Write a label in full. A whole number has no decimals, and a date no time of midnight."""
    if isinstance(label, float | np.floating):
        return repr(float(label) + 0.0).removesuffix(".0")
    return str(label).removesuffix(" 00:00:00") if isinstance(label, pd.Timestamp) else str(label)


def label_key(label: Any) -> str:
    """Return what is left of a label's text once a spreadsheet has saved it."""
    if isinstance(label, float | np.floating) and not float(label).is_integer():
        return f"{label:.15g}"
    return label_text(label).removesuffix(" 00:00:00")


def codes_by_text(column: pd.Series, levels: pd.Index) -> Ints:
    """Return each row's position among the levels, by its text; -1 if it is missing or unseen."""
    codes, labels = pd.factorize(column)
    texts = [label_key(label) for label in labels]
    if levels.dtype.kind == "b":
        texts = [_BOOLEANS.get(text.lower(), text) for text in texts]
    places = {label_key(level): at for at, level in enumerate(levels)}
    positions: Ints = np.array([*(places.get(text, -1) for text in texts), -1], np.intp)[codes]
    return positions
