"""``python -m xaikit``."""

from xaikit.cli.app import main

main()
