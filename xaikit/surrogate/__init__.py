"""Additive surrogates as plain data."""
