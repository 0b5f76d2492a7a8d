"""Which method should I use? Eleven methods on three kinds of model and twelve real data sets."""

from dataclasses import dataclass
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.datasets
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import xaikit as xk
from common import arguments

MOST_ROWS, MOST_FEATURES, BACKGROUND_ROWS = 4000, 10, 1000
RANKED = ["shapley", "kernel_shap", "break_down", "lime", "pdp", "ale", "mid", "ebm"]
OTHERS = ["tree_contributions", "permutation", "conditional_shapley"]
SCORES = ["attribution_error", "kernel", "single", "leave_one_out"]
CREDIT = (
    "Data: freMTPL2freq and the 2017 pricing game (Dutang and Charpentier, CASdatasets); Angoss "
    "carclaims; HMEQ (SAS); Lending Club, through R's modeldata; Ames (De Cock); HPC jobs (Kuhn "
    "and Johnson); scikit-learn's diabetes and Wisconsin breast cancer data; and statsmodels' "
    "copies of Fair's affairs survey, the RAND health insurance experiment and the 1996 American "
    "National Election Study."
)


@dataclass(frozen=True)
class Data:
    """A data set: its features, its target and weights, and the kind of target."""

    X: pd.DataFrame
    y: pd.Series
    kind: str
    weights: pd.Series | None = None


def read(folder):
    """Return the data sets by name, each cut down to at most MOST_ROWS rows."""

    def table(source, target, kind, drop=(), weight=None, convert=lambda y: y):
        frame = pd.read_parquet(folder / f"{source}.parquet") if isinstance(source, str) else source
        frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0).reset_index(drop=True)
        X = frame.drop(columns=[target, *drop, *filter(None, [weight])])
        return Data(X, convert(frame[target]).astype(float), kind, weight and frame[weight])

    def bundled(name):
        return getattr(statsmodels.datasets, name).load_pandas().data

    def standard(y):
        return (y - y.mean()) / y.std()

    policy_columns = ["id_policy", "ClaimAmount", "pol_insee_code", "vh_model", "vh_make"]
    return {
        "French motor": table("french-motor/train", "Frequency", "count", weight="Exposure"),
        "Pricing game": table("pricing-game/year0", "ClaimNb", "count", policy_columns),
        "Claims fraud": table("claims-fraud", "FraudFound_P", "class", ["PolicyNumber"]),
        "Home equity": table("home-equity", "BAD", "class"),
        "Lending Club": table("lending-club", "Class", "class", convert=lambda y: y == "bad"),
        "Ames": table(
            "ames", "SalePrice", "number", ["Order", "PID"], convert=lambda y: standard(np.log(y))
        ),
        "HPC jobs": table("hpc-jobs", "class", "class", convert=lambda y: y != "VF"),
        "Diabetes": table(
            datasets.load_diabetes(as_frame=True).frame, "target", "number", convert=standard
        ),
        "Breast cancer": table(datasets.load_breast_cancer(as_frame=True).frame, "target", "class"),
        "Affairs": table(bundled("fair"), "affairs", "class", convert=lambda y: y > 0),
        "Doctor visits": table(bundled("randhie"), "mdvis", "count"),
        "Election": table(bundled("anes96"), "vote", "class", ["logpopul"]),
    }


def boosted_trees(kind, seed):
    """Return a LightGBM of 60 small trees."""
    options = {"n_estimators": 60, "num_leaves": 12, "learning_rate": 0.06, "verbose": -1}
    options |= {"random_state": seed, "n_jobs": 1, "importance_type": "gain"}
    if kind == "class":
        return lightgbm.LGBMClassifier(**options)
    return lightgbm.LGBMRegressor(objective="poisson" if kind == "count" else "l2", **options)


def glm(kind, seed):
    """Return a lightly penalised logistic, Poisson or linear regression."""
    models = {
        "class": LogisticRegression(),
        "count": PoissonRegressor(alpha=0.01),
        "number": Ridge(),
    }
    return encoded(models[kind])


def network(kind, seed):
    """Return a neural network with two hidden layers."""
    options = {"hidden_layer_sizes": (24, 12), "learning_rate_init": 0.01, "batch_size": 64}
    options |= {"activation": "tanh", "alpha": 0.01, "early_stopping": True, "random_state": seed}
    return encoded((MLPClassifier if kind == "class" else MLPRegressor)(**options))


def encoded(model):
    """Put imputation, scaling and one-hot encoding before a model."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )
    return make_pipeline(columns, model)


def fit(model_for, data, seed):
    """Fit a model to three quarters of the rows, on the features that boosted trees use most."""
    rng = np.random.default_rng(seed)
    is_train = rng.random(len(data.X)) < 0.75
    weights = pd.Series(1.0, data.X.index) if data.weights is None else data.weights
    X, y = data.X[is_train], data.y[is_train]
    if data.weights is not None:  # drawn by weight, since older networks take no weights
        drawn = X.sample(frac=1, replace=True, weights=weights[is_train], random_state=seed).index
        X, y = X.loc[drawn], y.loc[drawn]
    gains = boosted_trees(data.kind, seed).fit(X, y).feature_importances_
    features = list(X.columns[np.sort(np.argsort(-gains, kind="stable")[:MOST_FEATURES])])
    model = model_for(data.kind, seed).fit(X[features], y)
    frame = data.X[features].assign(outcome=data.y, row_weight=weights)
    train = frame[is_train]
    return xk.Problem(
        model,
        train,
        test=frame[~is_train],
        background=train.sample(min(BACKGROUND_ROWS, len(train)), random_state=seed),
        target="outcome",
        weight="row_weight",
        link="logit" if data.kind == "class" else None,
        seed=seed,
    )


MODELS = {"GLM": glm, "boosted trees": boosted_trees, "neural network": network}


def page_of(trials):
    """Return the page: the tables that the manual quotes, and then every score."""
    ranked, network_only = trials.select(explainers=RANKED), trials.select(models="neural network")
    page = xk.Document("Which method should I use?")
    page.text(
        f"Each data set is cut to at most {MOST_ROWS:,} rows and {MOST_FEATURES} features. Errors "
        "are measured against the model's own marginal Shapley values, so a method that aims at "
        "something else has a gap that no budget closes.",
        CREDIT,
    )
    page.findings(
        f"By {score}, {ranks.index[0]} ranks first, with a mean rank of {ranks.iloc[0]:.2f}."
        for score in SCORES
        for ranks in [ranked.ranks(score)["mean_rank"]]
    )
    page.section("By kind of model", "Means over the data sets, at the largest budget.")
    for measure in ("attribution_error", "effect_error", "importance_error", "model_rows"):
        table = trials.summary(measure, by="model").dropna(how="all")
        page.table(table, ",.0f" if measure == "model_rows" else ".3f", measure)
    page.section("By budget", "For the neural networks, which are black boxes.")
    by_budget = network_only.table.groupby(["explainer", "budget"], sort=False)
    page.table(by_budget[["attribution_error", "model_rows"]].mean().astype(float).dropna())
    page.section(
        "Mean ranks",
        "Of the methods that give marginal attributions for every model. The last three scores are "
        "infidelities, which differ in how they choose the features to fix.",
    )
    page.table(pd.DataFrame({score: ranked.ranks(score)["mean_rank"] for score in SCORES}), ".2f")
    page.section("All eleven methods")
    page.charts({"Distance between attributions": trials.plot_agreement}, (8, 5.6))
    page.text("The rest of this page covers the eight methods that are ranked.")
    xk.add_trials(page, ranked)
    return page


def main():
    """Run or resume the study, and write its page, its table of runs and its LaTeX tables."""
    given = arguments(__file__, __doc__, seeds=1, rows=20, jobs=-1)
    folder = given.page.with_suffix(".runs")
    trials = xk.run_study(
        RANKED + OTHERS,
        datasets=read(given.data),
        models={name: partial(fit, model_for) for name, model_for in MODELS.items()},
        metrics=["infidelity"],
        seeds=given.seeds,
        budgets=[1000, 8000],
        rows=given.rows,
        reference_budget=40_000,
        n_jobs=given.jobs,
        folder=folder,
        progress=True,
    )
    given.page.with_suffix(".csv").write_text(trials.table.to_csv(index=False), "utf-8")
    ranked = trials.select(explainers=RANKED)
    given.page.with_suffix(".tex").write_text("\n".join(map(ranked.to_latex, SCORES)), "utf-8")
    figure = ranked.plot_ranks().figure
    figure.savefig(given.page.with_suffix(".png"), dpi=110)
    print(page_of(trials).save(given.page))


if __name__ == "__main__":
    main()
