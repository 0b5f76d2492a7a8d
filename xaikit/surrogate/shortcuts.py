"""The only module through which a surrogate calls the higher layer that exports it."""

from typing import Any


def exports() -> Any:
    """Return the module that writes rating tables, their SQL and their test quotes."""
    from xaikit.rating import exports

    return exports
