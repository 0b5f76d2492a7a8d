"""What the numbers of a rating table are, and how they make a price."""

from dataclasses import dataclass

import numpy as np

from xaikit.aliases import Floats
from xaikit.errors import InputError, listing

# The name of the column of numbers is the only record of the link.
COLUMNS = {
    "log": "factor",
    "logit": "odds factor",
    "identity": "effect",
    "probit": "probit effect",
    "cloglog": "cloglog effect",
    "sqrt": "sqrt effect",
}
POINTS = "points"
SCORECARD = ("reference points", "reference odds", "points to double")
# For each column: the price in words, and as a formula that suits both SQL and spreadsheets.
_PRICES = {
    "factor": ("The price is that product.", "{total}"),
    "odds factor": (
        "That product is the odds, and the price is the probability: odds / (1 + odds).",
        "1 / (1 + 1 / ({total}))",
    ),
    POINTS: (
        "That sum is the score. The odds against the outcome are the reference odds at the "
        "reference points, and double with each further points to double. The price is the "
        "probability: 1 / (1 + those odds).",
        "1 / (1 + {1} * POWER(2, ({total} - {0}) / {2}))",
    ),
    "effect": ("The price is that sum.", "{total}"),
    "probit effect": (
        "The price is the standard normal distribution function of that sum.",
        "NORMSDIST({total})",
    ),
    "cloglog effect": ("The price is 1 - exp(-exp(that sum)).", "1 - EXP(-EXP({total}))"),
    "sqrt effect": ("The price is the square of that sum.", "POWER({total}, 2)"),
}


@dataclass(frozen=True)
class Unit:
    """Converts between link-scale effects and the factors, points or effects that a table lists."""

    link: str
    scorecard: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        if self.link not in COLUMNS:
            raise InputError(
                f"A rating table cannot give a price on the {self.link} link; explain the model on "
                f"one of the links {listing(COLUMNS)}."
            )

    @property
    def name(self) -> str:
        """The heading of the column of numbers."""
        return COLUMNS[self.link] if self.scorecard is None else POINTS

    @property
    def multiplies(self) -> bool:
        """Whether the numbers are multiplied, and not added."""
        return self.name.endswith("factor")

    @property
    def rule(self) -> str:
        """How the numbers make a price, in words."""
        start = "Multiply the base by the factors" if self.multiplies else "Add the base and the "
        numbers = "" if self.multiplies else "points" if self.scorecard else "effects"
        return f"{start}{numbers} of the lines that apply. {_PRICES[self.name][0]}"

    def price(self, numbers: list[str], scorecard: list[str], space: str = " ") -> str:
        """Return the formula for the price, given those for the numbers and the scorecard."""
        sign = space + ("* " if self.multiplies else "+ ")
        while len(numbers) > 100:  # databases limit the depth of an expression
            starts = range(0, len(numbers), 100)
            numbers = [f"({sign.join(numbers[at : at + 100])})" for at in starts]
        return _PRICES[self.name][1].format(*scorecard, total=sign.join(numbers))

    def shown(self, effects: Floats, is_base: bool = False) -> Floats:
        """Return the numbers to list. One that was round before its logarithm is round again."""
        if self.scorecard is not None:
            reference, odds, to_double = self.scorecard
            effects = is_base * reference - (effects + is_base * np.log(odds)) * to_double / np.log(
                2
            )
        with np.errstate(over="ignore"):
            numbers = np.exp(effects) if self.multiplies else np.asarray(effects)
        if not np.isfinite(numbers).all() or (self.multiplies and not numbers.all()):
            raise InputError(
                f"The surrogate has a {self.name} too extreme to write down; check its link, and "
                "rescale any feature that has a straight line."
            )
        short = np.reshape([float(f"{number:.10g}") for number in numbers.flat], numbers.shape)
        return np.where(np.abs(short - numbers) <= 4e-15 * np.abs(numbers), short, numbers) + 0.0

    def effects(self, shown: Floats, is_base: bool = False) -> Floats:
        """Return the link-scale effects of listed numbers."""
        if self.scorecard is None:
            return np.log(shown) if self.multiplies else shown
        reference, odds, to_double = self.scorecard
        doublings = (is_base * reference - shown) / to_double
        return np.asarray(doublings * np.log(2) - is_base * np.log(odds))
