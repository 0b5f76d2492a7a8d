"""Fairness: how a motor model that never reads the driver's sex prices women and men."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from common import arguments, split

given = arguments(__file__, __doc__)
policies = pd.read_parquet(given.data / "pricing-game" / "year0.parquet")
unused = ["id_policy", "pol_insee_code", "vh_model", "drv_sex2", "ClaimNb"]
train, test = split(policies.drop(columns=unused).rename(columns={"drv_sex1": "sex"}))
features = [name for name in train if name not in ("sex", "ClaimAmount")]


def fitted(names):
    """Return a model of the cost of claims."""
    settings = {"n_estimators": 150, "learning_rate": 0.04, "num_leaves": 6, "verbose": -1}
    model = lightgbm.LGBMRegressor(
        objective="poisson", min_child_samples=1000, n_jobs=1, **settings
    )
    return model.fit(train[names], train["ClaimAmount"])


declare = partial(xk.Problem, data=train, test=test, target="ClaimAmount", protected="sex")
aware = fitted([*features, "sex"])
problem = declare(fitted(features), challenger=aware, name="Motor claims cost, without sex")
study = xk.compare(problem, ["shapley"], rows=200, budget=0)
review = study.to_html(given.page.with_name(f"{given.page.stem}-review.html"))
found = study.fairness["sex"]
(other,) = found.groups.index.drop(found.reference)

reading = declare(aware)
prices = pd.DataFrame(
    {
        "Without sex": problem.engine.response(problem.test),
        "With sex": reading.engine.response(reading.test),
        "Discrimination-free": xk.discrimination_free_price(reading),
        "Actual": test["ClaimAmount"],
    }
)
means = prices.groupby(test["sex"], observed=True).mean().T.rename_axis("Mean, in euros")
means[f"{other} / {found.reference}"] = means[other] / means[found.reference]


def bars(values, errors, label, start, ax):
    """Draw the largest values as horizontal bars from `start`, with their intervals."""
    ax.barh(values.index, values - start, left=start, xerr=errors, error_kw={"linewidth": 1})
    ax.set_xlabel(label)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)


gap, proxies = found.gap[other].head(8), found.proxies.head(8)
page = xk.Document("Fairness: a motor model that does not read the driver's sex")
page.text(
    "Data: the 2017 actuarial pricing game (Dutang and Charpentier, CASdatasets). A LightGBM model "
    f"of the cost of claims is fitted to {len(train):,} policies, and judged on {len(test):,} "
    f"others. Its challenger also reads sex. The whole review is in {review.name}."
)
page.findings(f"{f.status.capitalize()}: {f.text}" for f in study.checks["fairness"].findings)
page.section(
    "Where the gap comes from",
    "A feature adds to the gap if it both moves the price and differs between the sexes. A strong "
    "proxy that the model hardly uses adds little. Whiskers are 95% intervals.",
)
page.charts(
    {
        "The gap in price, by feature": partial(
            bars,
            100 * np.expm1(gap),
            196 * found.gap_stderr[other].head(8),
            f"Geometric mean price, {other} against {found.reference} (%)",
            0,
        ),
        "How well the features predict sex": partial(
            bars,
            proxies["auc"],
            [proxies["auc"] - proxies["low"], proxies["high"] - proxies["auc"]],
            "Held-out AUC for sex",
            0.5,
        ),
    }
)
page.section(
    "Three prices",
    "The discrimination-free price averages the challenger's prices for a woman and for a man, "
    "with the same shares for every policy. The gap that it leaves comes from the other features' "
    "own effects on the risk.",
)
page.table(means, ".2f")
print(page.save(given.page))
