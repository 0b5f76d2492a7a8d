"""Times xaikit beside its peers: ``python -m benchmarks``."""
