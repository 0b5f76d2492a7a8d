"""A pure premium in euros and factors, split into claim frequency and claim severity."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd

import xaikit as xk
from common import PRICING_CREDIT, PRICING_NAMES, arguments, split

FEATURES = list(PRICING_NAMES.values())

given = arguments(__file__, __doc__)
policies = pd.read_parquet(given.data / "pricing-game/year0.parquet").rename(columns=PRICING_NAMES)
policies["Severity"] = policies["ClaimAmount"] / policies["ClaimNb"]
train, test = split(policies)
claims, test_claims = (rows[rows["ClaimAmount"] > 0] for rows in (train, test))

options = {"learning_rate": 0.03, "min_child_samples": 200, "deterministic": True, "verbose": -1}
frequency = lightgbm.LGBMRegressor(objective="poisson", num_leaves=6, n_estimators=400, **options)
frequency.fit(train[FEATURES], train["ClaimNb"])
severity = lightgbm.LGBMRegressor(objective="gamma", num_leaves=3, n_estimators=120, **options)
severity.fit(claims[FEATURES], claims["Severity"], claims["ClaimNb"])

parts = {
    "frequency": xk.Problem(frequency, train, test=test, target="ClaimNb"),
    "severity": xk.Problem(severity, claims, test=test_claims, target="Severity", weight="ClaimNb"),
}
problem = xk.Problem(xk.Product(parts), train, test=test, target="ClaimAmount")
study = xk.compare(problem, ["shapley"], rows=2000)
result = study["shapley"]
attributions, euros = result.attributions, result.attributions.on_response()
rows = result.context.rows
premiums = frequency.predict(rows) * severity.predict(rows)
gap = np.abs(euros.base + euros.values.sum(axis=1) - premiums).max()


def breakdown(row):
    """Return one policy's factors and euros by feature, in all and for each part."""
    factors = {f"{name} factor": np.exp(v.iloc[row]) for name, v in attributions.components.items()}
    amounts = {f"{name}, €": values.iloc[row] for name, values in euros.components.items()}
    factors["premium factor"] = attributions.factors.iloc[row]
    amounts["premium, €"] = euros.values.iloc[row]
    factors, amounts = pd.DataFrame(factors), pd.DataFrame(amounts)
    order = [*amounts["premium, €"].abs().sort_values(ascending=False).index, "All features"]
    factors.loc["All features"], amounts.loc["All features"] = factors.prod(), amounts.sum()
    values = rows.iloc[row].map(lambda value: value if isinstance(value, str) else f"{value:,g}")
    shown = [
        values.rename("value"),
        factors.map("×{:.3f}".format),
        amounts.map(lambda amount: f"{amount:+z.2f}".replace("-", "−")),
    ]
    return pd.concat(shown, axis=1).fillna("").loc[order].rename(columns=str.capitalize)


sizes = {name: values.abs().mean() for name, values in euros.components.items()}
page = xk.Document("A pure premium: frequency times severity")
page.text(PRICING_CREDIT)
page.findings(
    [
        f"The base premium, which is the geometric mean, is €{euros.base:.2f}. The mean premium of "
        f"the {len(rows):,} explained policies is €{premiums.mean():.2f}.",
        *(
            f"{size.idxmax()} matters most for {name}: on average it moves the premium by "
            f"€{size.max():.0f} through that model."
            for name, size in sizes.items()
        ),
        f"The amounts miss the product of the two models' own predictions by at most €{gap:.6f}.",
    ]
)
page.section("What drives the premium")
page.charts({"Attributions by part": result.plot.components}, (7, 4.4))
page.charts(
    {name: partial(result.plot.scatter, name) for name in ("Driver's age", "Vehicle's age")}
)
for title, share in ("An expensive policy", 0.99), ("A cheap policy", 0.05):
    row = int(np.argsort(premiums)[int(share * len(rows))])
    page.section(title, f"Its premium is €{premiums[row]:.2f}, from a base of €{euros.base:.2f}.")
    waterfall = partial(result.plot.waterfall, row, unit="€")
    page.charts(
        {f"{title}, {s}": partial(waterfall, scale=s) for s in ("factors", "response")}, (6.4, 4)
    )
    page.table(breakdown(row))
page.section("Each model against its own target")
for name in study.parts:
    page.findings([f.text for f in study.findings if f.part == name])
page.charts({name: partial(study.plot.calibration, part=name) for name in study.parts})
print(page.save(given.page))
