"""The rating workbook: a sheet for each term, and sheets that price policies from them."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.utility import xl_rowcol_to_cell

from xaikit.aliases import Name
from xaikit.errors import InputError
from xaikit.files import outputs
from xaikit.files.spreadsheets import write_cell
from xaikit.rating.formulas import SPARE_ROWS, Lookup, base_formula
from xaikit.rating.quotes import made_up_policies
from xaikit.rating.tables import BASE, GUIDE, QUOTE, QUOTES, Rating, cell_value, spreadsheet_cut
from xaikit.surrogate.axes import Categories, GroupLevels, Steps

# Each live quote tests every line, so these limits keep a recalculation to a few seconds.
_MOST_LINES, _MOST_TESTS, _QUOTES = 1_000_000, 500_000, (10, 1000)
_RULES = {
    QUOTE: "Fill in the yellow cells, and leave a missing value empty. An error in place of the "
    "price means that text stands where a number should, or that the policy falls in a gap or an "
    "overlap.",
    "Editing": "Each number is in one cell only. You can change numbers, and insert, delete or "
    f"sort a table's lines. Below a table, the formulas reach {SPARE_ROWS} more rows. "
    "xaikit.read_rating_table checks the edited tables and reads them back.",
    "Precision": "A spreadsheet keeps 15 significant digits, so a cut point that has more is "
    "moved, by about 1e-13 of its size at most. Times are kept to the millisecond.",
}
Place = tuple[int, int]


def write(rating: Rating, path: Path) -> Path:
    """Write the workbook, and return its path."""
    outputs.RATING_WORKBOOK.require(path)
    for title, table in rating.tables.items():
        if len(table) > _MOST_LINES:
            raise InputError(f"{title} has {len(table):,} lines, too many for a sheet; write CSV.")
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        book.set_properties({"comments": outputs.SEAL})
        _Writer(book, rating).write()
    return outputs.write_sealed(path, buffer)


class _Writer:
    def __init__(self, book: Any, rating: Rating) -> None:
        self._book, self._rating = book, rating
        self._formats: dict[tuple[Any, ...], Any] = {}
        self._lookups = [
            Lookup(title, term, len(rating.tables[title]), rating.unit)
            for title, term in rating.terms.items()
        ]
        policies = made_up_policies(rating)
        lines = sum(lookup.lines + SPARE_ROWS for lookup in self._lookups)
        self._policies = policies.head(int(np.clip(_MOST_TESTS // (lines + 1), *_QUOTES)))
        self._left_out = len(policies) - len(self._policies)
        # Results are stored beside the formulas, for viewers that do not calculate.
        self._prices = rating.prices(self._policies)
        self._numbers = np.zeros((len(self._policies), 0))
        if self._lookups:
            self._numbers = rating.unit.shown(rating.model.terms(self._policies).to_numpy())
        self._heading = self._format(bold=True, bottom=1)
        self._right = self._format(bold=True, bottom=1, align="right")

    def write(self) -> None:
        """Add every sheet."""
        self._quote()
        self._guide()
        for title, table in {BASE: self._rating.base, **self._rating.tables}.items():
            self._table(title, table)
        self._test_quotes()

    def _format(self, **style: Any) -> Any:
        if (key := tuple(style.items())) not in self._formats:
            self._formats[key] = self._book.add_format(style)
        return self._formats[key]

    def _sheet(self, title: str) -> Any:
        sheet = self._book.add_worksheet(title)
        if title != QUOTES:
            sheet.fit_to_pages(1, 0)
        return sheet

    def _value(self, sheet: Any, place: Place, value: Any, **style: Any) -> None:
        value = cell_value(value)
        if isinstance(value, pd.Timestamp):
            shapes = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
            write_cell(sheet, *place, value, [self._format(**style, num_format=s) for s in shapes])
        elif value == "":  # an empty cell would be a missing value
            sheet.write_formula(*place, '=""', self._format(), "")
        elif isinstance(value, str):
            sheet.write_string(*place, value, self._format(**style))
        else:
            sheet.write(*place, value, self._format(**style))

    def _style(self, feature: Name) -> dict[str, str]:
        """Return the style that keeps a typed label, such as 01 or 1-2, as text."""
        axis = self._rating.axes[feature][0]
        is_text = isinstance(axis, Categories) and axis.levels.inferred_type == "string"
        return {"align": "right"} | ({"num_format": "@"} if is_text else {})

    def _table(self, title: str, table: pd.DataFrame) -> None:
        sheet, term = self._sheet(title), self._rating.terms.get(title)
        for at, (name, column) in enumerate(table.items()):
            style: dict[str, Any] = {"indent": 1} if at == 4 else {}
            if name == self._rating.unit.name:
                # Every digit is shown, because saving as CSV keeps only what is shown.
                style = {"num_format": "0.000" + "#" * 12} if self._rating.unit.multiplies else {}
                style["align"] = "right"
            elif term is not None and at % 4 > 1:
                style = self._style(term.features[at // 4]) if at % 4 == 2 else {"align": "right"}
            if term is not None and at % 4 > 1 and isinstance(term.axes[at // 4], Steps):
                cuts = [spreadsheet_cut(cut) if isinstance(cut, float) else cut for cut in column]
                column = pd.Series(cuts, dtype=object)
            width = max(len(str(value)) for value in (name, *column.dropna()))
            sheet.set_column(at, at, np.clip(width + 3, 12, 50), self._format(**style))
            self._value(sheet, (0, at), name, **style, bold=True, bottom=1)
            for row, value in enumerate(column.tolist(), 1):
                if value not in (None, ""):
                    self._value(sheet, (row, at), value, **style)
        sheet.freeze_panes(1, 0)

    def _guide(self) -> None:
        sheet, rules = self._sheet(GUIDE), self._rating.rules() | _RULES
        rules[QUOTES] = (
            "Made-up policies at the edges of bands, with missing values and with unseen levels. "
            "Each is priced by the formulas, beside its price when this workbook was written."
        )
        if self._left_out:
            rules[QUOTES] += f" The CSV export has {self._left_out:,} more."
        sheet.set_column(0, 0, 18, self._format(bold=True, valign="top"))
        sheet.set_column(1, 1, 100, self._format(text_wrap=True, valign="top"))
        sheet.hide_gridlines(2)
        for row, (subject, rule) in enumerate(rules.items()):
            sheet.set_row(row, 15 * (1 + len(rule) // 100) + 6)
            sheet.write_string(row, 0, subject)
            sheet.write_string(row, 1, rule)

    def _priced(
        self,
        sheet: Any,
        policy: int,
        inputs: dict[Name, Place],
        price: Place,
        place: Callable[[int], Place],
        working: Callable[[int], Place],
    ) -> None:
        """Write one policy's formulas: the base and each term at `place`, and then the price."""
        unit, base, used = self._rating.unit, self._rating.base, 0
        shown = self._format(num_format="0.000###" if unit.multiplies else "General")
        sheet.write_formula(*place(0), f"={base_formula(BASE, 'base')}+0", shown, base.iloc[0, 1])
        for at, lookup in enumerate(self._lookups):
            own = [working(used + step) for step in range(len(lookup.working))]
            used += len(own)
            cells = [xl_rowcol_to_cell(*inputs[name]) for name in lookup.term.features]
            number, *steps = lookup.formulas(cells, [xl_rowcol_to_cell(*cell) for cell in own])
            cell = place(at + 1)
            sheet.write_array_formula(*cell, *cell, number, shown, self._numbers[policy, at])
            for cell, step in zip(own, steps, strict=True):
                sheet.write_array_formula(*cell, *cell, step, self._format(font_color="gray"), "")
        numbers = [xl_rowcol_to_cell(*place(at)) for at in range(len(self._lookups) + 1)]
        formula = unit.price(numbers, [base_formula(BASE, kind) for kind in base["kind"][1:]])
        style = self._format(bold=True, num_format="#,##0.00####")
        sheet.write_formula(*price, f"={formula}", style, self._prices[policy])

    def _quote(self) -> None:
        sheet, rating = self._sheet(QUOTE), self._rating
        sheet.hide_gridlines(2)
        titles = [" × ".join(map(str, lookup.term.features)) for lookup in self._lookups]
        steps = [step for lookup in self._lookups for step in lookup.working]
        sheet.set_column(0, 0, np.clip(max(map(len, ["", *titles, *steps])) + 3, 18, 60))
        sheet.set_column(1, 1, 24)
        sheet.set_column(2, 2, 48, self._format(font_color="gray", indent=1))
        sheet.write_string(0, 0, "Price", self._format(bold=True))
        sheet.write_string(0, 2, "Fill in the yellow cells. Leave a missing value empty.")
        inputs = {name: (3 + at, 1) for at, name in enumerate(rating.axes)}
        terms_start = len(inputs) + 5
        steps_start = terms_start + len(titles) + 3
        blocks = [(3, "feature", "value", list(inputs))]
        blocks += [(terms_start, "table", rating.unit.name, [BASE, *titles])]
        blocks += [(steps_start, "interpolation", "value", list(steps))] * bool(steps)
        for start, left, right, labels in blocks:
            sheet.write_string(start - 1, 0, left, self._heading)
            sheet.write_string(start - 1, 1, right, self._right)
            for row, label in enumerate(labels, start):
                sheet.write_string(row, 0, str(label))
        for name, place in inputs.items():
            style = self._style(name) | {"bg_color": "#FFF8DC", "border_color": "#D0D0D0"}
            self._value(sheet, place, self._policies[name].iloc[0], **style, border=1)
            if isinstance(rating.axes[name][0], GroupLevels):
                sheet.write_string(place[0], 2, "The name of the column that is 1, or (none).")
            self._offer_levels(sheet, place, name)
        places = (lambda at: (terms_start + at, 1)), (lambda at: (steps_start + at, 1))
        self._priced(sheet, 0, inputs, (0, 1), *places)

    def _offer_levels(self, sheet: Any, place: Place, name: Name) -> None:
        for lookup in self._lookups:
            if lookup.term.features == (name,) and isinstance(lookup.term.axes[0], Categories):
                source = f"='{lookup.title}'!$C$2:$C${lookup.lines + 2}"
                options = {"validate": "list", "source": source, "show_error": False}
                sheet.data_validation(*place, *place, options)
                return

    def _test_quotes(self) -> None:
        sheet, names = self._sheet(QUOTES), list(self._rating.axes)
        numbers = [f"{self._rating.unit.name}: {t}" for t in (BASE, *self._rating.terms)]
        steps = [step for lookup in self._lookups for step in lookup.working]
        headings = ["same", "price", "price when written", *map(str, names), *numbers, *steps]
        for at, heading in enumerate(headings):
            sheet.write_string(0, at, heading, self._right)
            is_date = 3 <= at < 3 + len(names) and names[at - 3] in self._rating.model.times
            sheet.set_column(at, at, max(len(heading) + 3, 20 if is_date else 13))
        sheet.freeze_panes(1, 3)
        sheet.set_landscape()
        first, style = 3 + len(names), self._format(num_format="#,##0.00####")
        for policy, price in enumerate(self._prices):
            row = policy + 1
            inputs = {name: (row, 3 + at) for at, name in enumerate(names)}
            for name, place in inputs.items():
                self._value(sheet, place, self._policies[name].iloc[policy], **self._style(name))
            same = f'=IF(ABS(B{row + 1}-C{row + 1})<=1E-9*ABS(C{row + 1})+1E-12,"yes","no")'
            sheet.write_formula(row, 0, same, self._format(align="right"), "yes")
            sheet.write_number(row, 2, price, style)
            places = _along(row, first), _along(row, first + len(numbers))
            self._priced(sheet, policy, inputs, (row, 1), *places)


def _along(row: int, start: int) -> Callable[[int], Place]:
    return lambda at: (row, start + at)
