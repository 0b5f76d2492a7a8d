"""Partial dependence: curves, surfaces and Friedman's H."""
