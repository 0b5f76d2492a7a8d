"""Self-contained HTML pages, made of text, tables and charts. Users' text is always escaped."""

import base64
import hashlib
import io
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from xaikit.data.frames import index_as_columns
from xaikit.data.text import decimals_for, number_text, percent, value_text
from xaikit.errors import counted
from xaikit.files.outputs import PAGE, write_text
from xaikit.plots.performance import plain_chart, size_of
from xaikit.results.criteria import Section

# SVG text is kept as text, so that the browser can render any alphabet. A fixed salt for the
# elements' ids makes the page reproducible.
_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "xaikit", "font.size": 9.5}


@dataclass(frozen=True)
class Picture:
    """An image embedded as a data URL, with its alternative text."""

    source: str
    description: str


class Chart(NamedTuple):
    """A function of ``ax`` that draws a chart, its size in inches, and its description."""

    draw: Callable[..., object]
    size: tuple[float, float]
    description: str
    projection: str | None = None


def draw(chart: Chart) -> Picture:
    """Render a chart as SVG, independently of pyplot's state and the user's style settings."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    buffer = io.BytesIO()
    with matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=chart.size)
        chart.draw(ax=figure.add_subplot(projection=chart.projection))
        # If savefig did the layout, it would draw the whole figure twice.
        ConstrainedLayoutEngine().execute(figure)
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", chart.description)


def fill(template: str, script: str | None = None, **values: object) -> str:
    """Render a template. `script` names the only JavaScript file that the page may run."""
    folder = resources.files("xaikit.report") / "templates"
    code = "" if script is None else (folder / script).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return _environment().get_template(template).render(values, script=code, script_hash=digest)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xaikit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "number": number_text,
        "percent": percent,
        "value": value_text,
        "counted": counted,
    }
    environment.globals["decimals_for"] = decimals_for
    return environment


class Document:
    """A self-contained HTML page of text, tables and charts, built from top to bottom.

    All text is escaped, so HTML in it is displayed and never interpreted.

    Parameters
    ----------
    title : str
        The page's title and main heading.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> page = xk.Document("Motor pricing")
    >>> page.section("Relativities", "Young drivers claim more often.")
    >>> page.table(pd.DataFrame({"age": ["18-25", "26-70"], "relativity": [1.8, 1.0]}))
    >>> page.save("pricing.html").name
    'pricing.html'
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks: list[tuple[str, Any]] = []

    def section(self, heading: str, *paragraphs: str) -> None:
        """Add a heading, and any paragraphs under it."""
        self.blocks.append(("heading", heading))
        self.text(*paragraphs)

    def text(self, *paragraphs: str) -> None:
        """Add paragraphs."""
        self.blocks += [("text", paragraph) for paragraph in paragraphs]

    def findings(self, sentences: Iterable[str]) -> None:
        """Add a highlighted list."""
        self.blocks.append(("findings", list(sentences)))

    def table(
        self, frame: pd.DataFrame, spec: str | Mapping[Any, str] | None = None, caption: str = ""
    ) -> None:
        """Add a table. Its index is shown too, unless it only numbers the rows.

        Parameters
        ----------
        frame : pandas.DataFrame
            The table.
        spec : str or mapping, optional
            The format of floating-point numbers, such as ``".2f"``, or one for each column by name.
            By default, each column has enough decimals to show three digits of its largest value.
        caption : str, optional
            A heading above the table.
        """
        frame = index_as_columns(frame)
        header = [(name, column.dtype.kind not in "iuf") for name, column in frame.items()]
        specs = spec if isinstance(spec, Mapping) else dict.fromkeys(frame, spec)
        rows = zip(*(_cells(column, specs.get(n)) for n, column in frame.items()), strict=True)
        self.blocks.append(("table", {"header": header, "rows": list(rows), "caption": caption}))

    def charts(
        self,
        charts: Mapping[str, Callable[..., object]],
        size: tuple[float, float] = (5.4, 3.7),
        projection: str | None = None,
    ) -> None:
        """Add charts side by side.

        Parameters
        ----------
        charts : mapping
            For each chart, its alternative text and a function that draws it on the axes ``ax``.
        size : (float, float)
            The width and height of each chart, in inches.
        projection : str, optional
            ``"3d"`` for surfaces.
        """
        pictures = [draw(Chart(chart, size, text, projection)) for text, chart in charts.items()]
        self.blocks.append(("pictures", pictures))

    def add(self, section: Section, *, heading: bool = True) -> None:
        """Add a check's section, such as ``study.checks["decisions"].section``."""
        if heading:
            self.section(section.title)
        self.text(*filter(None, section.text.split("\n\n")))
        if section.charts:
            drawers = {chart.description: partial(plain_chart, chart) for chart in section.charts}
            self.charts(drawers, max(map(size_of, section.charts)))
        for caption, table in section.tables.items():
            self.table(table, section.formats, caption)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page, and return its path. It overwrites only another HTML page."""
        page = fill("document.html", title=self.title, blocks=self.blocks)
        return write_text(PAGE.require(path), page)


def _cells(column: pd.Series, spec: str | None) -> list[str]:
    if column.dtype.kind in "iu":
        return [number_text(value, ",") for value in column]
    if column.dtype.kind == "f" and column.notna().any():
        return [number_text(value, spec or "z" + decimals_for(column)) for value in column]
    values = column.astype(object)
    return ["–" if value is None or value != value else str(value) for value in values]
