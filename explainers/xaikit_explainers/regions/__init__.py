"""Regions within which a model is nearly additive."""
