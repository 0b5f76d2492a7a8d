"""Black-box Shapley values: the error that each estimator leaves for the model rows it takes."""

import warnings

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from benchmarks import cases

_ROWS, _BACKGROUND = 30, 100


class _Counted:
    """A model that can only be called, and that counts its rows."""

    def __init__(self, engine, columns):
        self._engine, self._columns, self.rows = engine, columns, 0

    def __call__(self, X):
        self.rows += len(X)
        return self._engine.predict(pd.DataFrame(X, columns=self._columns))


def _shap(model, rows, background):
    import shap

    explainer = shap.KernelExplainer(model, background.to_numpy())
    return explainer.shap_values(rows.to_numpy(), l1_reg=False, silent=True)


def _odd_shap(model, rows, background):
    from shapiq import OddSHAP

    features, donors = rows.shape[1], background.to_numpy()

    def values(row):
        def game(masks):
            mixed = np.where(masks[:, None], row, donors).reshape(-1, features)
            return model(mixed).reshape(len(masks), -1).mean(axis=1)

        found = OddSHAP(n=features, random_state=0).approximate(2 * features + 2048, game)
        return [found[j,] for j in range(features)]

    return np.array([values(row) for row in rows.to_numpy()])


def report():
    """Print each peer's error, and ours with the share of its model rows that is the goal."""
    warnings.simplefilter("ignore")
    for (X, y), objective in ((cases.fraud(), "binary"), (cases.ames(), "regression")):
        booster = lightgbm.train({"objective": objective, "verbose": -1}, lightgbm.Dataset(X, y))
        shuffled = X.sample(frac=1, random_state=0)
        rows, background = shuffled[-_ROWS:], shuffled[:_BACKGROUND]
        engine = xk.Problem(booster, background).engine
        exact = engine.shapley(rows).values
        print(f"\nblack-box: {X.shape[1]} features, {_ROWS} rows × {_BACKGROUND} background")
        for peer, run, saving in (("shap", _shap, 15), ("OddSHAP", _odd_shap, 2)):
            theirs, ours = _Counted(engine, X.columns), _Counted(engine, X.columns)
            try:
                found = run(theirs, rows, background)
            except ImportError:
                print(f"  {peer:8} not installed")
                continue
            budget = theirs.rows // _ROWS // saving
            estimate = xk.Problem(ours, background).engine.shapley(rows, budget=budget).values
            errors = [np.linalg.norm(v - exact) / np.linalg.norm(exact) for v in (found, estimate)]
            print(
                f"  {peer:8} error {errors[0]:.4f} with {theirs.rows // _ROWS:,} model rows each;"
                f" xaikit {errors[1]:.4f} with {ours.rows // _ROWS:,}"
                f" (goal: no worse with 1/{saving}{'' if errors[1] <= errors[0] else ', MISSED'})"
            )
