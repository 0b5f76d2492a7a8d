"""Additive models from other libraries as surrogates, and white boxes fitted to the target."""
