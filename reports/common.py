"""What the case studies share: their arguments, and a way to split rows."""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

FRENCH_CREDIT = "Data: freMTPL2freq (Dutang and Charpentier, CASdatasets)."
FRENCH_ROLES = {"target": "Frequency", "weight": "Exposure"}
PRICING_CREDIT = "Data: the 2017 actuarial pricing game (Dutang and Charpentier, CASdatasets)."
PRICING_NAMES = {
    "pol_coverage": "Cover",
    "pol_bonus": "Bonus-malus",
    "pol_usage": "Use",
    "pol_duration": "Years insured",
    "drv_age1": "Driver's age",
    "vh_age": "Vehicle's age",
    "vh_fuel": "Fuel",
    "vh_din": "Power",
    "vh_value": "Vehicle's value",
}


def arguments(script, description, *, data=True, **sizes):
    """Read the data folder, the page to write, and any sizes, given with their defaults."""
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the folder with the data sets")
    parser.add_argument("-o", dest="page", type=Path, default=Path(script).with_suffix(".html"))
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    return parser.parse_args()


def french(folder, prefix=""):
    """Return the training half and the test half of the French motor policies."""
    files = (folder / "french-motor" / f"{prefix}{half}.parquet" for half in ("train", "test"))
    return [pd.read_parquet(file) for file in files]


def split(frame):
    """Return three quarters of the rows for training, and the rest."""
    return train_test_split(frame, random_state=0)
