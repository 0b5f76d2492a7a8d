"""CatBoost: its models and its files."""
