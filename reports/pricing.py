"""Pricing: permutation importance, partial dependence and break-down for a network, in money."""

from functools import partial

import numpy as np
from sklearn import compose, neural_network, preprocessing
from sklearn.pipeline import make_pipeline

import xaikit as xk
from common import FRENCH_CREDIT, FRENCH_ROLES, arguments, french
from xaikit_explainers import PDP

given = arguments(__file__, __doc__, severity=2000)
train, test = french(given.data)
features = [name for name in train if name not in FRENCH_ROLES.values()]
network = make_pipeline(
    compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), compose.make_column_selector(dtype_include="category")),
        remainder=preprocessing.StandardScaler(),
    ),
    neural_network.MLPRegressor(
        loss="poisson",
        hidden_layer_sizes=(20, 15, 10),
        activation="tanh",
        batch_size=2000,
        tol=5e-5,
        random_state=0,
    ),
).fit(train[features], train["Frequency"], mlpregressor__sample_weight=train["Exposure"])

train, test = (rows.assign(Cost=given.severity * rows["Frequency"]) for rows in (train, test))
problem = xk.Problem(
    lambda X: given.severity * network.predict(X),
    train,
    test=test,
    features=features,
    target="Cost",
    weight="Exposure",
    loss="poisson",
)
importance = xk.explain(problem, "permutation")
dependence = xk.explain(problem, PDP(pairs=3), rows=200)
dearest = dependence.context.rows.iloc[[np.argmax(dependence.context.prediction)]]
steps = xk.explain(problem, "break_down", dearest)
first, second = importance.importances.values.nlargest(2).index
prices, largest = dependence.effects[first], steps.attributions.values.iloc[0].abs().idxmax()
pair = dependence.interactions.index[0]

page = xk.Document("Pricing: a neural network's premiums, in euros")
page.text(
    f"{FRENCH_CREDIT} The premium is the predicted frequency times an assumed "
    f"€{given.severity:,} a claim."
)
page.findings(
    [
        f"The mean premium is €{problem.engine.base:.0f}. {first} matters most: it moves the mean "
        f"from €{prices['prediction'].min():.0f} to €{prices['prediction'].max():.0f}.",
        f"Interactions hold {dependence.tables['h']['h2'].iloc[0]:.0%} of the premiums' variance; "
        f"the strongest is {pair[0]} × {pair[1]}.",
        f"The dearest of 200 policies pays €{steps.context.prediction.item():.0f}, of which "
        f"€{steps.attributions.values[largest].item():.0f} is put down to {largest}; other orders "
        f"of the features move that by about €{steps.attributions.spread[largest].item():.0f}.",
    ]
)
page.section("What matters", *importance.notes)
page.charts({"The loss with each feature permuted": importance.plot.importances}, (7, 3.6))
page.section("How premiums move, in euros", " ".join(dependence.notes))
page.charts(
    {f"The effect of {name}": partial(dependence.plot.effects, name) for name in (first, second)}
)
page.charts(
    {
        "Single policies": partial(dependence.plot.ice, pair[0], colour=pair[1]),
        "The strongest pair": partial(dependence.plot.pair, *pair, points=True),
    }
)
page.table(dependence.tables["h_pairs"].set_axis(["H²", "Size in euros"], axis=1))
page.section(
    "One policy", "Whiskers show how much each step depends on the order.", " ".join(steps.notes)
)
page.charts({"From the mean premium to this policy's": steps.plot.waterfall}, (7, 3.8))
print(page.save(given.page))
