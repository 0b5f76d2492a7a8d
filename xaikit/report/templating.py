"""The templates' environment, in which users' text is always escaped."""

import base64
import hashlib
from functools import cache
from importlib import resources

import jinja2

from xaikit.data.words import decimals_for, number_text, percent, value_text
from xaikit.errors import counted


def fill(template: str, script: str | None = None, **values: object) -> str:
    """Return a template filled with these values. It may run the named script alone."""
    code = (
        ""
        if script is None
        else (resources.files("xaikit.report") / "templates" / script).read_text("utf-8")
    )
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
