"""``python -m xaikit``."""

from xaikit.cli.app import start

start()
