"""XGBoost: its Booster, its wrappers and its files."""
