"""Weak segments: combinations of conditions on the features in which the model misses."""
