"""How often each kind of made-up row is unlike the data."""

import numpy as np
import pandas as pd

from xaikit.aliases import Bools, Ints
from xaikit.data.sample import Sample
from xaikit.data.segments import Segments
from xaikit.metrics.novelty import Novelty
from xaikit.problem.problem import Problem

_OVERALL = "(overall)"
_MOST_ROWS, _MOST_PRODUCTS, _PROBES = 50_000, 3e10, 2000


def novelty_by_probe(problem: Problem) -> pd.DataFrame:
    """Return, overall and by feature, the share of each kind of row with an odd combination."""
    rng, background = problem.rng("novelty"), problem.background
    cuts = [Segments.of(feature, problem.grid(name)) for name, feature in problem.schema.items()]
    sizes = np.array([len(segments) for segments in cuts])

    def placed(sample: Sample) -> Ints:
        return np.column_stack(
            [segments.place(sample.X[segments.feature.name]) for segments in cuts]
        )

    most = int(np.clip(_MOST_PRODUCTS / sizes.sum() ** 2, 2000, _MOST_ROWS))
    novelty = Novelty(placed(problem.data.subsample(most, rng)), sizes)
    rows, donors = (placed(s.take(s.draw(_PROBES, rng))) for s in (problem.scoring, background))

    def shares(flags: Bools) -> list[float]:
        return [flags.any(axis=1).mean(), *flags.mean(axis=0)]

    # Mixtures keep any number of the row's features equally often, as Shapley values weigh them.
    kept = rng.random(rows.shape) < rng.random((_PROBES, 1))
    singly = novelty.if_moved(rows, donors).mean(axis=0)
    return pd.DataFrame(
        {
            "data": shares(novelty(rows)),
            "one feature": [singly.mean(), *singly],
            "mixtures": shares(novelty(np.where(kept, rows, donors))),
        },
        pd.Index([_OVERALL, *problem.features], tupleize_cols=False),
    )
