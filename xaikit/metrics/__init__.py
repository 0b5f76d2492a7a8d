"""Losses, fidelity and agreement, on plain arrays."""
