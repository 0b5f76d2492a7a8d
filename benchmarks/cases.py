"""The public data sets and the models fitted to them, kept on disk between processes."""

import os
import sys
import tempfile
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

ROLES = {"target": "Frequency", "weight": "Exposure"}
_PRICING = (
    "pol_bonus pol_coverage pol_duration pol_usage drv_age1 drv_age_lic1 "
    "vh_age vh_din vh_fuel vh_value vh_weight"
)
_kept = joblib.Memory(
    Path(tempfile.gettempdir()) / f"xaikit-benchmarks-{sys.hexversion}", verbose=0
)


def data_file(name):
    """Return the path of a data set."""
    if "XAIKIT_DATA" not in os.environ:
        sys.exit("Set XAIKIT_DATA to the folder with the data sets: see docs/performance.md.")
    return Path(os.environ["XAIKIT_DATA"]) / name


def french():
    """Return the French motor LightGBM, its training rows and its test rows."""
    halves = (
        pd.read_parquet(data_file(f"french-motor/{half}.parquet")) for half in ("train", "test")
    )
    return lightgbm.Booster(model_file=data_file("french-motor/lightgbm.txt")), *halves


def french_comparison(folder):
    """Return Python's arguments for ``xaikit compare`` on those, with its page in a folder."""
    model, train, test = (
        str(data_file(f"french-motor/{name}"))
        for name in ("lightgbm.txt", "train.parquet", "test.parquet")
    )
    roles = ["--target", "Frequency", "--weight", "Exposure", "-q", "-o", f"{folder}/page.html"]
    return ["-m", "xaikit", "compare", model, train, "--test", test, *roles]


def pricing_game():
    """Return eleven features of the pricing game's first year, and its claim counts."""
    policies = pd.read_parquet(data_file("pricing-game/year0.parquet"))
    return policies[_PRICING.split()], policies["ClaimNb"]


def coded(frame):
    """Code labels as numbers, since some peers cannot read categorical splits."""
    numbers = frame.apply(lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes)
    numbers = numbers.astype(np.float32).astype(float).fillna(-1)
    return numbers.set_axis([f"x{at}" for at in range(frame.shape[1])], axis=1)


@_kept.cache
def french_product():
    """Return the trees of `french_coded`, 260 more for a simulated severity, and their rows."""
    frequency, X = french_coded()
    ranks = X.rank(pct=True)
    mean = np.exp(7 + ranks["x0"] * ranks["x1"] - ranks["x2"] / 2)
    data = lightgbm.Dataset(X, np.random.default_rng(0).gamma(2, mean / 2))
    settings = {"objective": "gamma", "num_leaves": 30, "learning_rate": 0.03, "verbose": -1}
    return {"frequency": frequency, "severity": lightgbm.train(settings, data, 260)}, X


@_kept.cache
def french_coded():
    """Return 260 trees of 30 leaves on coded French motor data, and those rows."""
    train = french()[1]
    X = coded(train.drop(columns=list(ROLES.values())))
    settings = {"objective": "poisson", "num_leaves": 30, "learning_rate": 0.03, "verbose": -1}
    data = lightgbm.Dataset(X, train["Frequency"], weight=train["Exposure"])
    return lightgbm.train(settings, data, 260), X


def fraud():
    """Return the coded claims, and which are fraud."""
    claims = pd.read_parquet(data_file("claims-fraud.parquet")).drop(columns="PolicyNumber")
    return coded(claims.drop(columns="FraudFound_P")), claims["FraudFound_P"]


def ames():
    """Return the coded houses, and their log prices."""
    houses = pd.read_parquet(data_file("ames.parquet")).drop(columns=["Order", "PID"])
    return coded(houses.drop(columns="SalePrice")), np.log(houses["SalePrice"])


@_kept.cache
def fraud_forest():
    """Return 500 full-depth trees on the claims, and those rows."""
    X, y = fraud()
    return RandomForestClassifier(500, random_state=0, n_jobs=-1).fit(X, y), X
