"""How often each check finds a fault that was planted in a real portfolio.

The features are real. The outcomes are drawn from a known model, so the planted fault is the only
one. Each function below returns what its fault changes in the review of that true model.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit

import xaikit as xk
from benchmarks import cases
from benchmarks.false_alarms import quick_review

_SEEDS = 20


@dataclass(frozen=True)
class Portfolio:
    """Some real rows, and the true mean of their outcome."""

    file: str
    features: tuple[str, ...]
    mean: Callable
    link: str = "log"

    def draw(self, rows, rng):
        """Return training, test and current rows, which have no policy in common."""
        real = _read(self.file)
        tables = real.take(rng.choice(len(real), (3, rows), replace=False).ravel())
        mean, exposure = self.mean(tables), tables["Exposure"]
        y = rng.poisson(mean * exposure) / exposure if self.link == "log" else rng.binomial(1, mean)
        tables = tables.assign(y=y).reset_index(drop=True)
        return [tables[start : start + rows] for start in range(0, 3 * rows, rows)]


@cache
def _read(file):
    rows = pd.read_parquet(cases.data_file(file))
    rows = rows.rename(columns={"drv_sex1": "sex"}).assign(Exposure=rows.get("Exposure", 1.0))
    used = next(p.features for p in (FRENCH, GAME, LOANS) if p.file == file)
    return rows.filter([*used, "Exposure", "sex"])


def _french(X):
    age, car, power, density = (X[name].to_numpy() for name in FRENCH.features[:4])
    young, is_diesel = 1.2 * np.exp((18 - age) / 6), (X["VehGas"] == "Diesel").to_numpy()
    return np.exp(-3 + young - 0.02 * car + 0.04 * power + 0.1 * density + 0.15 * is_diesel)


def _game(X):
    bonus, car, power = (np.nan_to_num(X[name].to_numpy(float)) for name in GAME.features[:3])
    is_full = (X["pol_coverage"] == "Maxi").to_numpy()
    return np.exp(-2.9 + bonus - 0.04 * car + 0.003 * power + 0.35 * is_full)


def _loans(X):
    debt, late, age, asked = (X[name].to_numpy() for name in LOANS.features[:4])
    score = np.where(np.isnan(debt), 2.8, 0.07 * (debt - 34)) - 0.006 * np.nan_to_num(age, nan=180)
    return expit(score + 0.7 * np.nan_to_num(late) + 0.12 * np.nan_to_num(asked) - 2)


FRENCH = Portfolio(
    "french-motor/train.parquet",
    ("DrivAge", "VehAge", "VehPower", "LogDensity", "VehGas", "Region"),
    _french,
)
GAME = Portfolio(
    "pricing-game/year0.parquet",
    ("pol_bonus", "vh_age", "vh_din", "pol_coverage", "drv_age1", "vh_value"),
    _game,
)
LOANS = Portfolio(
    "home-equity.parquet", ("DEBTINC", "DELINQ", "CLAGE", "NINQ", "LOAN", "JOB"), _loans, "logit"
)


@dataclass(frozen=True)
class Case:
    """One seed's rows from a portfolio."""

    portfolio: Portfolio
    train: pd.DataFrame
    test: pd.DataFrame
    later: pd.DataFrame
    rng: np.random.Generator

    def times(self, factor):
        """Return the true model, multiplied by a function of the rows."""
        return {"model": lambda X: self.portfolio.mean(X) * np.asarray(factor(X))}

    def boosted(self, train, *more, **settings):
        """Return a LightGBM that is fitted to some rows, with the features that it reads."""
        features = [*self.portfolio.features, *more]
        objective = "poisson" if self.portfolio.link == "log" else "binary"
        settings = {"objective": objective, "num_leaves": 4, "verbose": -1} | settings
        data = lightgbm.Dataset(train[features], train["y"], weight=train["Exposure"])
        return {"model": lightgbm.train(settings, data, 40), "features": features}


def _young_at_half_price(case):
    return case.times(lambda X: np.where(X["DrivAge"] < 25, 0.5, 1))


def _two_feature_segment(case):
    return case.times(lambda X: np.where((X["VehAge"] < 4) & (X["LogDensity"] > 7), 1 / 1.6, 1))


def _level_off(case):
    return case.times(lambda X: 0.85)


def _too_spread(case):
    mean, weights = case.portfolio.mean(case.train), case.train["Exposure"]
    return case.times(lambda X: case.portfolio.mean(X) * (weights @ mean) / (weights @ mean**2))


def _overfitted(case):
    return case.boosted(case.train, num_leaves=63, min_data_in_leaf=5, learning_rate=0.2)


def _copied_rows(case):
    count = len(case.test) // 5
    return {"test": pd.concat([case.test[count:], case.train[:count]])}


def _leak(share):
    """Return a fault in which a feature records the outcome of this share of the bad loans."""

    def plant(case):
        train, test = (
            rows.assign(collections=rows["y"] * (case.rng.random(len(rows)) < share))
            for rows in (case.train, case.test)
        )
        return case.boosted(train, "collections") | {"data": train, "test": test}

    return plant


def _forgotten_offset(case):
    train, test = (
        rows.assign(y=(rows["y"] * rows["Exposure"]).round()) for rows in (case.train, case.test)
    )
    return {"data": train, "test": test, "weight": None}


def _reversed_for_some(case):
    fault = case.times(lambda X: np.where(X["drv_age1"] > 80, np.exp(1 - 2 * X["pol_bonus"]), 1))
    return fault | {"criteria": xk.Criteria(increasing="pol_bonus")}


def _unknown_level(case):
    train = case.train[case.train["Region"] != "Bretagne"]
    train = train.assign(Region=train["Region"].cat.remove_unused_categories())
    return case.boosted(train) | {"data": train}


def _dearer(case):
    price, exposure = case.portfolio.mean(case.later), case.later["Exposure"].to_numpy()
    is_dear = price > np.quantile(price, 0.9)
    excess = exposure * (price - 1.5 * np.average(price, weights=exposure))
    chances = np.where(is_dear, -excess[~is_dear].sum() / excess[is_dear].sum(), 1)
    return {
        "current": case.later.sample(frac=1, replace=True, weights=chances, random_state=case.rng)
    }


def _other_units(case):
    return {"current": case.later.assign(vh_din=0.7355 * case.later["vh_din"])}


def _mispriced_group(case):
    train, test = (
        rows.assign(y=rows["y"] + case.rng.poisson(0.3 * _game(rows) * (rows["sex"] == "F")))
        for rows in (case.train, case.test)
    )
    return {"data": train, "test": test, "protected": "sex"}


def _adverse_impact(case):
    """Give the loans an invented group, which is commoner among the riskier ones."""
    train, test = (
        rows.assign(group=case.rng.random(len(rows)) < np.where(_loans(rows) < 0.2, 0.2, 0.45))
        for rows in (case.train, case.test)
    )
    return {"data": train, "test": test, "protected": "group", "cutoff": 0.2}


def _weak_scorecard(case):
    return {"model": lambda X: expit(-1.2 - X["LOAN"] / 80_000), "cutoff": 0.2}


def _better_challenger(case):
    challenger = xk.Function(case.portfolio.mean, link="log")
    return case.times(lambda X: np.exp(0.04 * (X["vh_age"].fillna(0) - 8))) | {
        "challenger": challenger
    }


def _no_skill(case):
    """Let the predictions vary with the last digits of the loan, which the risk does not."""
    return {"model": lambda X: expit(-1.4 + 0.7 * np.cos(X["LOAN"]))}


# Each fault's check, its portfolio, and the rows in each table.
FAULTS = {
    "a forgotten offset": ("declaration", FRENCH, 5000, _forgotten_offset),
    "a fifth of the test rows copied": ("overlap", FRENCH, 5000, _copied_rows),
    "predictions that are noise": ("skill", LOANS, 1900, _no_skill),
    "prices 15% too low": ("balance", GAME, 20_000, _level_off),
    "relativities squared": ("calibration", GAME, 20_000, _too_spread),
    "drivers under 25 at half price": ("segments", FRENCH, 50_000, _young_at_half_price),
    "new cars in cities at A/E 1.6": ("segments", FRENCH, 50_000, _two_feature_segment),
    "deep trees": ("overfitting", GAME, 5000, _overfitted),
    "a feature marks 98% of defaults": ("leakage", LOANS, 1900, _leak(0.98)),
    "a feature marks 70% of defaults": ("leakage", LOANS, 1900, _leak(0.7)),
    "a region unknown to the model": ("unseen", FRENCH, 5000, _unknown_level),
    "a portfolio 50% dearer": ("drift", FRENCH, 1000, _dearer),
    "kilowatts for horsepower": ("drift", GAME, 1000, _other_units),
    "a score from the amount alone": ("decisions", LOANS, 1900, _weak_scorecard),
    "bonus reversed over age 80": ("monotonicity", GAME, 5000, _reversed_for_some),
    "women's risk 30% above price": ("fairness", GAME, 20_000, _mispriced_group),
    "adverse impact": ("fairness", LOANS, 1900, _adverse_impact),
    "the challenger has one more factor": ("challenger", GAME, 20_000, _better_challenger),
}


def review(portfolio, rows, plant, seed):
    """Return the review of a portfolio's true model, once a fault is planted."""
    rng = np.random.default_rng(seed)
    case = Case(portfolio, *portfolio.draw(rows, rng), rng)
    given = {
        "model": portfolio.mean,
        "data": case.train,
        "test": case.test,
        "features": list(portfolio.features),
        "weight": "Exposure",
    } | plant(case)
    model, data, criteria = (given.pop(key, None) for key in ("model", "data", "criteria"))
    problem = xk.Problem(
        xk.Function(model, link=portfolio.link) if callable(model) else model,
        data,
        target="y",
        loss="poisson" if portfolio.link == "log" else "log_loss",
        background=data[:100],
        seed=seed,
        **given,
    )
    return quick_review(problem, criteria, 40_000)


def report(seeds=_SEEDS, faults=tuple(FAULTS)):
    """Print the statuses that each fault gets from its check, each with an example."""
    print(f"\nfaults: {seeds} seeds of each")
    for name in faults:
        check, portfolio, rows, plant = FAULTS[name]
        counts, texts = Counter(), {}
        for seed in range(seeds):
            findings = review(portfolio, rows, plant, seed).checks[check].findings
            # Of the two verdicts on fairness at a cutoff, the last is on the adverse impact.
            verdicts = [(f.status, f.text) for f in findings if f.status != "note"]
            status, text = verdicts[-1] if verdicts else ("silent", "no finding")
            counts[status] += 1
            texts.setdefault(status, text)
        print(f"  {name} ({check}; {portfolio.file}, {rows:,} rows)")
        for status, count in counts.most_common():
            print(f"    {count:3} {status}, such as: {texts[status]}", flush=True)
