"""Charts as pictures inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Text stays text, for the browser to set in any script; fixed ids make one study give one page.
_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "xaikit", "font.size": 9.5}


@dataclass(frozen=True)
class Picture:
    """An image held in its own address, with a description for those who cannot see it."""

    source: str
    description: str


class Chart(NamedTuple):
    """A function of ``ax`` that draws a chart, its size in inches, and its description."""

    draw: Callable[..., object]
    size: tuple[float, float]
    description: str
    projection: str | None = None


def draw(chart: Chart) -> Picture:
    """Draw a chart apart from pyplot and the user's style."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    buffer = io.BytesIO()
    with matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=chart.size)
        chart.draw(ax=figure.add_subplot(projection=chart.projection))
        # Left to savefig, the layout would cost a whole extra drawing.
        ConstrainedLayoutEngine().execute(figure)
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", chart.description)
