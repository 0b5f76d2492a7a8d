"""Scoring explainers on problems whose true explanations are known."""
