"""Loan default: the ladder of white boxes, shape functions, an edit, a cutoff and reasons."""

from functools import partial

import lightgbm
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier

import xaikit as xk
from common import arguments, split
from xaikit.extend import value_text
from xaikit_explainers import MID, PDP, ladder

given = arguments(__file__, __doc__)
train, test = split(pd.read_parquet(given.data / "home-equity.parquet"))
X, defaulted = train.drop(columns="BAD"), train["BAD"]
booster = lightgbm.LGBMClassifier(verbose=-1).fit(X, defaulted)
climbed = ladder(xk.Problem(booster, train, test=test, target="BAD"), pairs=6)

ebm = ExplainableBoostingClassifier(interactions=0, outer_bags=8, random_state=0).fit(X, defaulted)
problem = xk.Problem(ebm, train, test=test, target="BAD")
shapes = xk.compare(problem, ["ebm", MID(None)])
# A longer credit history should never raise the risk, and nor should less debt.
edited = xk.edit(
    problem,
    shapes["ebm"].surrogate,
    xk.Monotone("CLAGE", increasing=False),
    xk.Flatten("DEBTINC", high=30),
)
after = xk.explain(xk.Problem(edited.model, train), PDP(name="edited"))
change = edited.changes.loc["loss"]

# The black box decides at a 20% chance of default, and the EBM challenges it.
codes = xk.ReasonCodes(
    reference="borderline",
    wording={
        "DEBTINC": "Debt in relation to income",
        "DELINQ": "Delinquent credit lines",
        "DEROG": "Derogatory reports",
        "CLAGE": "Length of credit history",
        "CLNO": "Number of credit lines",
        "NINQ": "Recent credit inquiries",
        "YOJ": "Time in the present job",
        "JOB": "Type of job",
        "REASON": "Purpose of the loan",
        "LOAN": "Amount requested",
        "Property": "Value of the property, and its mortgage",
    },
    missing={
        "DEBTINC": "Debt-to-income ratio not supplied",
        "CLAGE": "Length of credit history unknown",
        "CLNO": "Number of credit lines unknown",
        "YOJ": "Time in the present job not supplied",
        "Property": "Property value or mortgage not supplied",
    },
)
lending = xk.Problem(
    booster,
    train,
    test=test,
    target="BAD",
    groups={"Property": ["VALUE", "MORTDUE"]},
    cutoff=xk.Cutoff(0.2, reasons=codes),
    challenger=ebm,
)
review = xk.compare(lending, ["shapley"], rows=50, budget=0, criteria=xk.Criteria(bad_rate=0.08))
decisions = review.checks["decisions"]
notices = xk.reasons(lending, test.head(12))

page = xk.Document("Loan default: is the black box worth it?")
page.text("Data: HMEQ (SAS). The black box is a LightGBM, and a quarter of the loans are held out.")
page.findings(
    [
        *climbed.findings,
        f"Two edits to an EBM change its held-out log loss of {change['before']:.4f} by "
        f"{change['change']:+.4f} ± {1.96 * change['stderr']:.4f}.",
        *map(str, decisions.findings),
    ]
)
page.section("The ladder", "A gain is over the rung before; behind is the gap to the black box.")
page.charts({"The held-out loss of each rung": climbed.plot}, (7.5, 4.3))
page.table(climbed.rungs, "z.4f")
page.section("The linear rung, as odds ratios")
page.table(climbed.coefficients, ".4g")
page.section(
    "An EBM's own shapes", "The band is the spread over its bags. MID sees only its predictions."
)
page.charts(
    {
        f"The shape of {name}": partial(shapes.plot.effects, name)
        for name in shapes.importances.index[:4]
    }
)
page.section("Two edits", "CLAGE is made to fall, and DEBTINC is made flat up to 30.")
page.charts({f"{name}, edited": partial(after.plot.effects, name) for name in ("CLAGE", "DEBTINC")})
page.table(edited.changes, "z.4f")
page.add(decisions.section)
page.table(notices.assign(value=notices["value"].map(value_text)), caption="The first few declines")
print(page.save(given.page))
