"""A shift in the mean prediction as one HTML page."""

from xaikit.data.text import decimals_for, value_text
from xaikit.plots import style
from xaikit.report.document import Document
from xaikit.results.shift import Shift


def page_of(shift: Shift) -> Document:
    """Return a page with the shift's chart and tables."""
    page = Document("Why the mean prediction changed")
    page.findings([shift.sentence])
    page.text(" ".join(shift.notes))
    steps = min(len(shift.features), 7) * max(bool(shift.mix) + bool(shift.model), 1)
    page.charts({shift.sentence: shift.plot}, style.size_for_rows(steps + 1))
    page.section(
        "By feature",
        "Mix is the change that comes from having other rows, and model is the change in the "
        "predictions for the same rows. The base rate is the change of model for a row with the "
        "typical values. A feature's part of the model is what its other values add to that.",
    )
    table = shift.ranked.join(shift.stderr.add_suffix(", standard error"))
    table.loc["(all)"] = {"mix": shift.mix, "model": shift.model, "total": shift.total}
    table["typical value"] = shift.typical.map(value_text)
    table = table.rename(columns=str.capitalize).rename_axis("Feature")
    page.table(table, "z" + decimals_for(shift.features, 4))
    page.section("Each model on each portfolio")
    means = shift.means.rename(
        index=str.capitalize, columns=lambda c: f"{c.capitalize()} portfolio"
    )
    page.table(means.rename_axis("Model"), "z" + decimals_for(means, 5))
    return page
