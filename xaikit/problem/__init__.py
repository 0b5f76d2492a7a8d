"""A model and its data, declared once and obeyed by every method."""
