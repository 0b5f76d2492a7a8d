"""Shapley values by kernel regression."""
