"""French motor: from a LightGBM to a tariff, and its impact against the GAM in force."""

import lightgbm

import xaikit as xk
from common import FRENCH_CREDIT, FRENCH_ROLES, arguments, french
from xaikit_explainers import Tariff

given = arguments(__file__, __doc__)
train, test = french(given.data)
booster = lightgbm.Booster(model_file=given.data / "french-motor/lightgbm.txt")
problem = xk.Problem(booster, train, test=test, **FRENCH_ROLES)
result = xk.explain(problem, Tariff(max_parameters=50))
result.surrogate.to_excel(given.page.with_suffix(".xlsx"))

policies = test.join(french(given.data, "gam-")[1])
in_force = xk.Problem(xk.Predictions("gam"), policies, name="the GAM", **FRENCH_ROLES)
proposed = xk.Problem(result.surrogate, test, name="the tariff", **FRENCH_ROLES)
impact = xk.impact(in_force, proposed)

page = xk.Document("From a booster to a tariff, and its impact")
page.text(FRENCH_CREDIT, " ".join(["A price here is a claim frequency.", *impact.notes]))
page.findings([result.notes[0], impact.sentence, *impact.portraits])
page.charts({"Policies by change": impact.plot.bands, "Mean change by band": impact.plot.feature})
page.table(impact.movers, {"change": "+.0%"}, "The largest movers")
page.table(result.tables["bands"], ".3f", "The tariff")
print(page.save(given.page))
