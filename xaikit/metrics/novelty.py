"""Which rows are unlike the data: those with two values that hardly ever occur together."""

import numpy as np

from xaikit.aliases import Bools, Ints
from xaikit.compiled import kernel
from xaikit.threads import in_parallel

_FEWEST_EXPECTED = 5  # rows, if the two features were independent
_RARITY = 20  # times fewer than that


class Novelty:
    """Learns the odd combinations from real rows, given by their segments as (rows, features)."""

    def __init__(self, places: Ints, sizes: Ints) -> None:
        self._starts = np.cumsum(sizes) - sizes
        numbered = np.ascontiguousarray(places + self._starts)
        totals = np.bincount(numbered.ravel(), minlength=sizes.sum())

        def odd_with(feature: int) -> np.ndarray:
            own = slice(self._starts[feature], self._starts[feature] + sizes[feature])
            seen = np.zeros((sizes[feature], len(totals)), np.int32)
            _count_pairs(np.ascontiguousarray(places[:, feature]), numbered, seen)
            expected = np.outer(totals[own], totals) / len(places)
            is_odd = (expected >= _FEWEST_EXPECTED) & (_RARITY * seen < expected)
            is_odd[:, own] = False
            return np.packbits(is_odd, axis=1)

        # A bit for each two segments.
        self._odd = np.concatenate(in_parallel(odd_with, range(len(sizes))))

    def __call__(self, places: Ints) -> Bools:
        """Flag, for each row, the features whose value is part of an odd combination."""
        return self.if_moved(places, places)

    def if_moved(self, places: Ints, moved: Ints) -> Bools:
        """Flag the features that would be part of one if they alone took their `moved` segment."""
        ruled_out = np.zeros((len(places), self._odd.shape[1]), np.uint8)
        for segments in (places + self._starts).T:
            ruled_out |= self._odd[segments]
        flags = np.unpackbits(ruled_out, axis=1).view(np.bool_)
        return np.take_along_axis(flags, moved + self._starts, axis=1)


@kernel
def _count_pairs(own: Ints, numbered: Ints, seen: Ints) -> None:
    for row in range(len(own)):
        counts = seen[own[row]]
        for segment in numbered[row]:
            counts[segment] += 1
