"""The model that ``xaikit demo`` explains."""

from typing import Any

import pandas as pd


def fit_frequency_model(X: pd.DataFrame, frequency: pd.Series, exposure: pd.Series) -> Any:
    """Fit a small Poisson LightGBM to claim frequencies, weighted by exposure."""
    import lightgbm

    parameters = {
        "objective": "poisson",
        "learning_rate": 0.08,
        "num_leaves": 8,
        "min_data_in_leaf": 500,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    return lightgbm.train(parameters, lightgbm.Dataset(X, frequency, weight=exposure), 150)
