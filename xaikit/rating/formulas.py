"""Spreadsheet formulas that look a policy up in a term's sheet.

They test every line, so the order of the lines does not matter, nor do blank ones. ``+0`` accepts a
number that is stored as text, and ``EXACT`` compares labels with regard to case and no wildcards.
"""

from dataclasses import dataclass

from xaikit.rating.units import Unit
from xaikit.surrogate.additive import Term
from xaikit.surrogate.axes import Axis, Categories, Linear
from xaikit.surrogate.rating import kind_of

SPARE_ROWS = 100  # the formulas reach this far below a table, for lines that are added at its end


@dataclass(frozen=True)
class Lookup:
    """The formulas for one term, whose `lines` are on the sheet called `title`."""

    title: str
    term: Term
    lines: int
    unit: Unit

    @property
    def working(self) -> list[str]:
        """The names of the cells that interpolation needs."""
        interpolated = (axis for axis in self.term.axes if isinstance(axis, Linear))
        steps = ("point below", "point above", "share of the way")
        return [f"{axis.feature}: {step}" for axis in interpolated for step in steps]

    def formulas(self, inputs: list[str], working: list[str]) -> list[str]:
        """Return the formula of the term's number, and then those of the `working` cells."""
        matches, expected, amounts, steps = [], [], [], list[str]()
        for side, (axis, cell) in enumerate(zip(self.term.axes, inputs, strict=True)):
            cells = working[len(steps) : len(steps) + 3]
            if isinstance(axis, Linear):
                steps += self._interpolation(side, cell, cells)
            kinds = self._column(4 * side + 1)
            known = f'({kinds}="{kind_of(axis)}")*{self._match(side, axis, cell, cells)}'
            matches.append(f'(ISBLANK({cell})*({kinds}="missing")+(1-ISBLANK({cell}))*{known})')
            listed = f"(SUM({matches[-1]})>0)"
            is_open = isinstance(axis, Categories)  # an unseen level needs no line
            expected.append(listed if is_open else f"IF(ISBLANK({cell}),{listed},1+0*{cell})")
            amounts += [f"IF(ISBLANK({cell}),1,{cell})"] * (kind_of(axis) == "per unit")
        weights, numbers = "*".join(matches), self._column(4 * len(inputs))
        effects = f"LN({numbers}+0)" if self.unit.multiplies else f'({numbers}+0)/({numbers}<>"")'
        total = "*".join([f"SUM(IF({weights}=0,0,{weights}*{effects}))", *amounts])
        total = f"EXP({total})" if self.unit.multiplies else total
        return [f"=IF(ABS(SUM({weights})-{'*'.join(expected)})>1E-9,NA(),{total})", *steps]

    def _column(self, position: int) -> str:
        """Return a column from its heading down, so that an inserted line is always inside."""
        letter = "ABCDEFGHI"[position]
        return f"'{self.title}'!${letter}$1:${letter}${self.lines + 1 + SPARE_ROWS}"

    def _match(self, side: int, axis: Axis, cell: str, working: list[str]) -> str:
        values, ends = self._column(4 * side + 2), self._column(4 * side + 3)
        number = f"IFERROR({values}+0,0)"
        if isinstance(axis, Categories):
            if axis.levels.inferred_type != "boolean":
                return f'EXACT({values}&"",{cell}&"")'
            both = (f"{_is(truth, values)}*{_is(truth, cell)}" for truth in (True, False))
            return f"({'+'.join(both)})"
        if isinstance(axis, Linear):
            low, high, share = working
            return f"(({number}={low})*(1-{share})+({number}={high})*{share})"
        if kind_of(axis) == "per unit":
            return "1"
        return (
            f'(({values}="")+({number}<={cell}+0)>0)*(({ends}="")+(IFERROR({ends}+0,0)>{cell}+0)>0)'
        )

    def _interpolation(self, side: int, cell: str, working: list[str]) -> list[str]:
        is_point = f'({self._column(4 * side + 1)}="point")'
        number, (low, high, _) = f"IFERROR({self._column(4 * side + 2)}+0,0)", working
        first, last = (
            f"MIN(IF({is_point},{number},1E+300))",
            f"MAX(IF({is_point},{number},-1E+300))",
        )
        return [
            f"=MAX({first},MAX(IF({is_point}*({number}<={cell}+0),{number},-1E+300)))",
            f"=MIN({last},MIN(IF({is_point}*({number}>{cell}+0),{number},1E+300)))",
            f"=IF({high}>{low},({cell}-{low})/({high}-{low}),0)",
        ]


def _is(truth: bool, cells: str) -> str:
    """Test for a boolean, which may be stored as text or as a number."""
    word = str(truth).upper()
    return f'(({cells}={word})+({cells}="{word}")+({cells}&""="{int(truth)}")>0)'


def base_formula(sheet: str, kind: str) -> str:
    """Return the formula for the base rate, or for a part of a scorecard's scale."""
    return f'VLOOKUP("{kind}",{sheet}!$A:$B,2,FALSE)'
