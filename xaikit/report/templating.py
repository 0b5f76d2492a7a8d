"""The templates' environment, in which users' text is always escaped."""

import jinja2

from xaikit.plots import style


def fill(template: str, **values: object) -> str:
    """Return a template filled with these values."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xaikit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = style.number_text
    environment.filters["counted"] = lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}"
    environment.globals["decimals_for"] = style.decimals_for
    return environment.get_template(template).render(values)
