"""Next year's portfolio: how it has drifted, and why the mean premium changes."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from common import PRICING_CREDIT, PRICING_NAMES, arguments, split

FEATURES = list(PRICING_NAMES.values())

given = arguments(__file__, __doc__)
this_year, next_year = (
    pd.read_parquet(given.data / f"pricing-game/year{year}.parquet").rename(columns=PRICING_NAMES)
    for year in (0, 1)
)
train, test = split(this_year)

options = {"learning_rate": 0.03, "min_child_samples": 200, "deterministic": True, "verbose": -1}
model = lightgbm.LGBMRegressor(objective="tweedie", num_leaves=4, n_estimators=200, **options)
model.fit(train[FEATURES], train["ClaimAmount"])


def revised(X):
    """Return next year's premium: 3% more for inflation, and 15% more for drivers over 75."""
    return model.predict(X[FEATURES]) * 1.03 * np.where(X["Driver's age"] > 75, 1.15, 1)


problem = xk.Problem(model, train, test=test, current=next_year, target="ClaimAmount")
study = xk.compare(problem, ["pdp"], rows=100, budget=0)
change = xk.shift(
    xk.Problem(model, this_year, name="the model"),
    xk.Problem(revised, next_year, features=FEATURES, link="log", name="the revised tariff"),
)

page = xk.Document("Next year's portfolio")
page.text(
    PRICING_CREDIT,
    "A LightGBM model of the pure premium is fitted to three quarters of year 0. The other quarter "
    "is the test set, and year 1, which has no claims yet, is the current data.",
)
page.findings([*(finding.text for finding in study.checks["drift"].findings), change.sentence])
page.section(
    "Drift",
    "Year 1 has the same policies a year older, and no new business. A feature can move a long "
    "way and hardly change the premium, so the tables give both its PSI and its effect.",
)
drift = study.drift.drop(index="(prediction)")
furthest, dearest = drift["psi"].idxmax(), drift["effect"].abs().idxmax()
page.charts({"PSI by feature": study.plot.drift}, (7, 4.4))
page.charts({name: partial(study.plot.drift, name) for name in (furthest, dearest)})
for caption, table in study.checks["drift"].section.tables.items():
    page.table(table, caption=caption)
page.section(
    "Mix and model",
    "The revised tariff is made up for this page: it adds 3% for everyone, and a further 15% for "
    "drivers over 75. The split finds both changes from the predictions alone. " + change.notes[-1],
)
page.charts({change.sentence: partial(change.plot, unit="€")}, (7, 4.6))
amounts = change.ranked.rename(columns=lambda part: f"{part.capitalize()}, €")
page.table(amounts.rename_axis("Feature"), "z.2f")
print(page.save(given.page))
