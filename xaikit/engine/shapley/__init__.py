"""Shapley values of a model that can only be called."""
