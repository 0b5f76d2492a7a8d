"""LightGBM boosters and their scikit-learn wrappers."""
