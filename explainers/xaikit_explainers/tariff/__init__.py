"""A surrogate that is a small table of bands."""
