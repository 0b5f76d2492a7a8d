"""French motor: a GAM and a LightGBM, each through MID, beside the published figures."""

from functools import partial

import lightgbm
import pandas as pd

import xaikit as xk
from common import FRENCH_CREDIT, FRENCH_ROLES, arguments, french
from xaikit_explainers import MID

FIGURES = {
    "Model's test deviance": ("test", "model_loss", "0.4679338", "0.4655023"),
    "Uninterpreted, link scale": ("train", "uninterpreted", "0.000037625", "0.071637"),
    "Uninterpreted, response scale": ("train", "uninterpreted_response", "0.000025412", "0.181511"),
    "Test R², link scale": ("test", "r2", "0.999963", "0.9295"),
    "Surrogate's test deviance": ("test", "surrogate_loss", "0.4679292", "0.4670902"),
    "Lowest residual": ("train", "residual_min", "-0.013174", "-0.51148"),
    "Median residual": ("train", "residual_median", "-0.000046", "-0.00327"),
    "Highest residual": ("train", "residual_max", "0.018214", "3.63211"),
}

given = arguments(__file__, __doc__)
train, test = french(given.data)
predicted = [
    rows.join(gam) for rows, gam in zip((train, test), french(given.data, "gam-"), strict=True)
]
booster = lightgbm.Booster(model_file=given.data / "french-motor/lightgbm.txt")
of_gam = xk.Problem(
    xk.Predictions("gam"), predicted[0], test=predicted[1], link="log", **FRENCH_ROLES
)
of_booster = xk.Problem(booster, train, test=test, **FRENCH_ROLES)
gam = xk.explain(of_gam, MID(None, knots=25, smoothing=0, name="GAM"))
trees = xk.explain(of_booster, MID("all", knots=25, pair_knots=5, smoothing=0.01, name="LightGBM"))
tuned = xk.explain(of_booster, MID(name="LightGBM, tuned"))

table = pd.DataFrame(index=list(FIGURES))
for number, result in enumerate((gam, trees)):
    published = [figure[2 + number] for figure in FIGURES.values()]
    ours = [result.fidelity.loc[figure[:2]] for figure in FIGURES.values()]
    table[f"{result.name}, published"] = published
    table[f"{result.name}, xaikit"] = [
        f"{value:.{len(text.partition('.')[2])}f}"
        for value, text in zip(ours, published, strict=True)
    ]
same = (table.iloc[:, ::2].to_numpy() == table.iloc[:, 1::2].to_numpy()).sum()
pair = trees.interactions.index[0]

page = xk.Document("French motor: two models through MID")
page.text(f"{FRENCH_CREDIT} The case is Ryoichi Asashiba's “Surrogate Modeling with MID in R”.")
page.findings(
    [
        f"{same} of the {table.size // 2} published figures are met to every digit.",
        f"With settings of its own choosing, MID's test R² on the LightGBM is "
        f"{tuned.fidelity['r2']['test']:.4f}, against {trees.fidelity['r2']['test']:.4f}.",
        f"The LightGBM's strongest interaction is {pair[0]} × {pair[1]}.",
    ]
)
page.section("The published figures")
page.table(table)
page.table(trees.summary().encodings)
page.section("Main effects", "The GAM is on the left, and the LightGBM on the right.")
for name in trees.importances.values.nlargest(3).index:
    page.charts({f"{name} in the {r.name}": partial(r.plot.effects, name) for r in (gam, trees)})
page.section("The LightGBM's terms")
page.charts(
    {kind: partial(trees.plot.terms, kind, top=10) for kind in ("bar", "heatmap")}, (5.6, 4.4)
)
page.charts(
    {
        "Terms for every row": partial(trees.plot.terms, "beeswarm", top=10),
        "One policy by term": partial(trees.plot.waterfall, 0, by="term"),
    },
    (5.8, 4.6),
)
page.section(
    f"{pair[0]} × {pair[1]}", "The pair alone, with the policies; then with both main effects."
)
page.charts(
    {
        "The pair alone": partial(trees.plot.pair, *pair, points=True),
        "With main effects": partial(trees.plot.pair, *pair, main_effects=True),
        "Single policies": partial(trees.plot.ice, pair[0], scale="response", colour=pair[1]),
        "Single policies, centred": partial(trees.plot.ice, pair[0], centred=True, colour="VehGas"),
    }
)
page.charts({"The joint effect as a surface": partial(trees.plot.surface, *pair)}, (6.4, 4.8), "3d")
print(page.save(given.page))
