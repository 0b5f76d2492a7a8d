"""Which method is nearest the truth, and at what cost? On simulated problems."""

import xaikit as xk
from common import arguments

given = arguments(__file__, __doc__, data=False, seeds=3)
trials = xk.run_study(seeds=given.seeds, n_jobs=-1, progress=True)
errors, effects = trials.summary(), trials.summary("effect_error").dropna()
estimates = trials.table.query("explainer in ('shapley', 'kernel_shap')")
by_budget = estimates.pivot_table("attribution_error", "budget", "explainer")
others = errors.drop(index=["shapley", "kernel_shap"])
winners = errors.idxmin().value_counts()

page = xk.Document("Eight methods against known truth")
page.text(
    f"All problems are simulated, with {given.seeds} seeds, and are explained as black boxes. "
    "The truth is the interventional Shapley value, so a method that aims at something else has "
    "a gap that no budget closes. That gap is a difference in meaning, not a fault."
)


def moves(table, method, before, after):
    """Say how a method's error differs between two problems."""
    return f"{method}'s from {table[before][method]:.3f} to {table[after][method]:.3f}"


page.findings(
    [
        f"{winners.index[0]} is nearest the truth on {winners.iloc[0]} of the "
        f"{errors.shape[1]} problems.",
        f"At the largest budget, shapley's mean error is {by_budget['shapley'].iloc[-1]:.3f} and "
        f"kernel_shap's {by_budget['kernel_shap'].iloc[-1]:.3f}.",
        f"One pair changes the errors: {moves(errors, 'pdp', 'additive', 'pairwise')}, and "
        f"{moves(errors, 'mid', 'additive', 'pairwise')}.",
        "With a three-way term, the nearest of the methods that do not estimate Shapley values is "
        f"{others['three-way'].idxmin()}, at {others['three-way'].min():.3f}.",
        "A copy of a feature, which the model never reads, changes the errors of surrogates' "
        f"effects: {moves(effects, 'mid', 'dummy', 'duplicate')}. pdp's is then "
        f"{effects['duplicate']['pdp']:.3f}.",
    ]
)
page.section("The two Shapley estimates, by budget", "Means over all problems and seeds.")
page.table(by_budget, ".3f")
xk.add_trials(page, trials)
print(page.save(given.page))
