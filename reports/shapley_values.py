"""Shapley values, from a game of three players to KernelSHAP on a wide model."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from common import arguments
from xaikit_explainers import KernelSHAP, Shapley

given = arguments(__file__, __doc__, rows=20)
# Three riders share a taxi. Together they pay the fare to the furthest of their homes.
fares = {"A": 6, "B": 12, "C": 42}
groups = ["A", "B", "C", "AB", "AC", "BC", "ABC"]
taxi = xk.Game({tuple(group): max(fares[rider] for rider in group) for group in groups})

houses = pd.read_parquet(given.data / "ames.parquet").drop(columns=["Order", "PID"])
X, log_price = houses.drop(columns="SalePrice"), np.log(houses["SalePrice"])
few = ["Overall Qual", "Gr Liv Area", "Neighborhood"]
small = xk.Problem(lightgbm.LGBMRegressor(verbose=-1).fit(X[few], log_price), X)
house = X.loc[[log_price.idxmax()], few]
masks = np.array([[rider in group for rider in "ABC"] for group in ["", *groups]])
worth = small.engine.coalition_values(house, masks)[0]
features = xk.Game(
    {tuple(house.columns[mask]): value for mask, value in zip(masks, worth, strict=True)}
)
by_kernel = xk.explain(small, "kernel_shap", house)

wide = lightgbm.LGBMRegressor(verbose=-1).fit(X, log_price)
background, rows = X.sample(100, random_state=0), X.sample(given.rows, random_state=1)
exact = xk.explain(xk.Problem(wide, background), "shapley", rows).attributions.values
unopened, runs = xk.Problem(wide, background, engine="blackbox"), []
for budget in (2500, 5000, 10_000, 20_000, 50_000, 100_000):
    for method in (KernelSHAP(budget), Shapley(budget)):
        part = xk.explain(unopened, method, rows).attributions
        sizes = (
            np.linalg.norm(table) / np.linalg.norm(exact)
            for table in (part.values - exact, part.stderr)
        )
        runs.append((budget, method.name, *sizes))
errors = pd.DataFrame(runs, columns=["budget", "method", "error", "stated error"])
last = errors.groupby("method")["error"].last()


def error_against_budget(errors, ax):
    """Draw each method's true error, and the one that its standard errors state."""
    for name, own in errors.groupby("method"):
        (line,) = ax.loglog(own["budget"], own["error"], "o-", label=name)
        ax.loglog(
            own["budget"], own["stated error"], ":", color=line.get_color(), label=f"{name}, stated"
        )
    ax.set(xlabel="Budget: model rows per explained row", ylabel="Relative error")
    ax.legend(frameon=False)


page = xk.Document("Shapley values, from a taxi fare to 79 features")
page.text("Data: Ames housing (De Cock).")
page.findings(
    [
        "The riders pay " + ", ".join(f"{value:g}" for value in taxi.values) + ".",
        "On three features, KernelSHAP is within "
        f"{(by_kernel.attributions.values.iloc[0] - features.values).abs().max():.0e} of the "
        "game's values.",
        f"On 79 features, the largest budget leaves KernelSHAP {last['kernel_shap']:.1%} from the "
        f"exact values, and walks {last['shapley']:.1%}.",
    ]
)
page.section(
    "Three riders share a taxi",
    "Alone they would pay 6, 12 and 42. Each pays what they add to the fare, "
    "averaged over every order of getting in.",
)
page.table(pd.concat([taxi.orders, taxi.values.to_frame("Mean").T]), ".0f")
page.section(
    "Three features share a prediction",
    "A coalition is worth the mean log price with its features fixed at one house's values.",
)
page.table(
    features.marginals.assign(
        coalition=features.marginals["coalition"].map(", ".join).replace("", "none")
    ),
    ".3f",
)
page.charts({"The dearest house": by_kernel.plot.waterfall}, (7, 2.4))
page.section(
    "79 features",
    "There are now too many coalitions to list. The trees give exact values, "
    "against which estimates from predictions alone can be scored.",
)
page.charts({"Error against budget": partial(error_against_budget, errors)}, (6.5, 4))
page.table(errors, ".4f")
print(page.save(given.page))
