"""What a timed job is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

_WARM_UP_ROWS = {"rows": 3, "background": 60}


def _largest_gap(ours, theirs):
    return np.nan if theirs is None else np.abs(np.asarray(ours) - np.asarray(theirs)).max()


@dataclass
class Job:
    """Some work, and the contenders that do it. A peer that returns None is only a yardstick."""

    title: str
    prepare: Callable
    contenders: dict
    goals: dict = field(default_factory=dict)
    tolerance: float = 1e-9
    gap: Callable = _largest_gap

    def warm_up(self, inputs):
        """Return a small piece of the work, which loads and compiles what the whole needs."""
        tables = {k: v[: _WARM_UP_ROWS[k]] for k, v in vars(inputs).items() if k in _WARM_UP_ROWS}
        return SimpleNamespace(**vars(inputs) | tables)


def as_yardstick(run, job):
    """Do some work whose answer is not to be compared."""
    run(job)
