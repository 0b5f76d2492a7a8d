"""Several explanations of one problem, side by side."""
