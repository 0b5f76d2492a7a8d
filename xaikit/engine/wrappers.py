"""Ways to give a model that no library describes: a function, or a column of predictions."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from xaikit.aliases import Name
from xaikit.engine.links import Link


@dataclass(frozen=True)
class Function:
    """A function from a DataFrame to predictions, with what xaikit cannot tell by calling it.

    A bare function is a model too. Wrap it in this to use an offset or to name its classes.

    Parameters
    ----------
    predict : callable
        Returns predictions on the response scale: one per row, or one per row and class.
    link : str or Link, optional
        The scale on which the model adds up, and on which its offset applies.
    includes_offset : bool, optional
        Whether `predict` reads the offset column and applies it. It is then given zeros there.
    classes : sequence, optional
        The label of each column of probabilities. With two labels, `predict` may return just the
        second's probability.
    """

    predict: Callable[[pd.DataFrame], Any]
    _: KW_ONLY
    link: str | Link | None = None
    includes_offset: bool | None = None
    classes: Sequence[Name] | None = None


@dataclass(frozen=True)
class Predictions:
    """A model that cannot be called, known by a column of its predictions.

    Only surrogates can explain it.

    Parameters
    ----------
    column : hashable
        The column of ``data`` and ``test`` that holds predictions on the response scale.
    link : str or Link, optional
        The scale on which the model adds up, and on which its offset applies.
    includes_offset : bool, optional
        Whether the predictions already include the offset.
    """

    column: Name
    _: KW_ONLY
    link: str | Link | None = None
    includes_offset: bool | None = None
