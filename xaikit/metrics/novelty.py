"""Which rows are unlike the data: those with two values that hardly ever occur together."""

import numpy as np

from xaikit.aliases import Bools, Ints

_FEWEST_EXPECTED = 5  # rows, if the two features were independent
_RARITY = 20  # times fewer than that


class Novelty:
    """Learns the odd combinations from real rows, given by their segments as (rows, features)."""

    def __init__(self, places: Ints, sizes: Ints) -> None:
        self._starts, self._size = np.cumsum(sizes) - sizes, int(sizes.sum())
        flags = self._one_hot(places)
        seen, totals = flags.T @ flags, flags.sum(axis=0)
        expected = np.outer(totals, totals) / len(places)
        feature = np.repeat(np.arange(len(sizes)), sizes)
        is_odd = (expected >= _FEWEST_EXPECTED) & (_RARITY * seen < expected)
        self._odd = (is_odd & (feature[:, None] != feature)).astype(np.float32)

    def __call__(self, places: Ints) -> Bools:
        """Flag, for each row, the features whose value is part of an odd combination."""
        return self.if_moved(places, places)

    def if_moved(self, places: Ints, moved: Ints) -> Bools:
        """Flag the features that would be part of one if they alone took their `moved` segment."""
        counts = self._one_hot(places) @ self._odd
        return np.take_along_axis(counts, moved + self._starts, axis=1) > 0

    def _one_hot(self, places: Ints) -> np.ndarray:
        flags = np.zeros((len(places), self._size), np.float32)
        np.put_along_axis(flags, places + self._starts, 1, axis=1)
        return flags
