"""Finding the levels in the data that the model was not trained with."""

import numpy as np
import pandas as pd

from xaikit.data.features import distinct_labels, label_codes
from xaikit.data.text import joined
from xaikit.engine.adapters import known_labels
from xaikit.problem.problem import Problem
from xaikit.validation.performance import Scored


def unknown_levels(problem: Problem, scored: Scored) -> pd.DataFrame:
    """Return the table that `Assessment.unknown` describes, for one split."""
    X, exposure = problem.schema.expand(scored.rows.X), scored.experience.exposure
    stated = {n: own for n, own in problem.reader.model.categories.items() if own is not None}
    found = {}
    for name, known in {**known_labels(problem.model, list(X)), **stated}.items():
        if known is None or name not in X:
            continue
        levels, labels = distinct_labels(X[name]), {*known, *map(str, known)}
        new = levels[[level not in labels and str(level) not in labels for level in levels]]
        is_new = label_codes(X[name], new) >= 0
        # A pipeline whose encoder knows few of the labels must change them in an earlier step.
        if name in stated or is_new.mean() <= 0.5:
            found[name] = (
                exposure[is_new].sum() / exposure.sum(),
                joined(new, 3) if len(new) else "",
            )
    index = pd.Index(list(found), dtype=object, tupleize_cols=False)
    return pd.DataFrame(list(found.values()), index, ["share", "levels"]).astype(
        {"share": np.float64}
    )
