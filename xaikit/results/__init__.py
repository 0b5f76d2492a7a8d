"""What an explainer returns."""
