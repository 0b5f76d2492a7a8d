"""Whatever the user holds, base plus attributions is that object's own prediction."""

import copy
import datetime
from decimal import Decimal

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
import xgboost
from hypothesis import given, settings, strategies as st
from interpret import glassbox
from numpy.testing import assert_allclose
from scipy import special
from sklearn import compose, ensemble, impute, linear_model, neural_network, preprocessing, tree
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from statsmodels.discrete import truncated_model

import xaikit as xk
import zoo
from xaikit.engine.adapters import load_model, preferring
from xaikit_adapters.sklearn.adapter import SklearnAdapter
from xaikit_explainers import PDP

ENGINES = pytest.mark.parametrize("engine", ["auto", "blackbox"])
RNG = np.random.default_rng(5)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=["u", "v", "w"])
Y = 4 + X["u"] - X["v"] * X["w"]
QUIET = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}


def explained(model, data, count=25, **options):
    """Return base plus Shapley values for the first rows, on the response scale."""
    problem = xk.Problem(model, data, **{"link": "identity"} | options)
    part = xk.explain(problem, "shapley", rows=data[:count]).attributions
    return part.base + part.values.sum(axis=1).to_numpy()


def objects(*values):
    return lambda picks: pd.Series([values[pick % len(values)] for pick in picks], dtype=object)


def typed(dtype, *values):
    return lambda picks: objects(*values)(picks).astype(dtype)


COLUMNS = {
    "float": typed(float, 0.5, np.nan, -2, 7),
    "single": typed("float32", 0.1, 0.2, np.nan),
    "integer": typed("int16", 3, 1, 2),
    "nullable": typed("Int64", 1, None, 2, 30),
    "arrow": typed("int32[pyarrow]", 4, None, 5),
    "flag": typed(bool, True, False),
    "nullable flag": typed("boolean", True, None, False),
    "flag as objects": objects(True, None, False),
    "codes as objects": objects(1, 2, None, 3),
    "text": objects("gas", None, "oil"),
    "text with every gap": objects("a", None, np.nan, pd.NA, "b"),
    "string": typed("string", "x", None, "y"),
    "category": typed("category", "north", None, "south"),
    "decimal": objects(Decimal("1.10"), None, Decimal("2")),
    "date": objects(datetime.date(2020, 1, 1), None, datetime.date(2021, 5, 2)),
    "sparse": lambda picks: pd.Series(pd.arrays.SparseArray(picks % 3, fill_value=0)),
}


def spelled_out(frame):
    """Write values as Python shows them, so that a model tells 1 from 1.0 and None from NaN."""
    return np.array([list(map(repr, column.tolist())) for _, column in frame.items()]).T


def capped(parent):
    class Capped(parent):
        def predict(self, X, **options):
            return np.minimum(super().predict(X, **options), 0.3) * 100

    return Capped


@settings(max_examples=40)
@given(
    kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    seed=st.integers(0, 99),
    last=st.sampled_from([tree.DecisionTreeRegressor, linear_model.Ridge]),
    wrapping=st.sampled_from(["pipeline", "last step", "subclass", "function", "list"]),
    engine=st.sampled_from(["auto", "blackbox"]),
)
def test_any_frame_and_wrapping_gives_the_objects_own_prediction(
    kinds, seed, last, wrapping, engine
):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({kind: COLUMNS[kind](rng.integers(60, size=60)) for kind in kinds})
    data.index = rng.integers(30, size=60)
    by_column = [(preprocessing.FunctionTransformer(spelled_out), [kind]) for kind in kinds]
    model = make_pipeline(
        compose.make_column_transformer(*by_column),
        preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        preprocessing.StandardScaler(copy=False),
        capped(last)() if wrapping == "last step" else last(),
    )
    model = capped(type(model))(model.steps) if wrapping == "subclass" else model
    model.fit(data.copy(), rng.normal(size=60))
    held = {"function": lambda rows: model.predict(rows), "list": [model, model]}.get(
        wrapping, model
    )
    before, weights = data.copy(), copy.deepcopy(vars(model[-2]))
    found = explained(held, data, 8, engine=engine, background=data[-6:])
    assert_allclose(found, model.predict(data[:8]), atol=1e-8)
    pd.testing.assert_frame_equal(data, before)
    assert (spelled_out(data) == spelled_out(before)).all()
    np.testing.assert_equal(vars(model[-2]), weights)


@ENGINES
def test_none_and_nan_stay_different_levels_for_an_encoder(engine):
    data = pd.DataFrame({"fuel": objects("gas", None, np.nan)(range(90)), "u": X["u"][:90]})
    levels = preprocessing.OneHotEncoder(handle_unknown="ignore"), ["fuel"]
    model = make_pipeline(compose.make_column_transformer(levels), linear_model.LinearRegression())
    model.fit(data, [0, 4, 9] * 30)
    assert_allclose(explained(model, data, 3, engine=engine), [0, 4, 9], atol=1e-9)


@ENGINES
@pytest.mark.parametrize(
    "parent", [lightgbm.LGBMRegressor, xgboost.XGBRegressor, linear_model.Ridge]
)
def test_an_override_that_matters_in_few_rows_is_followed(parent, engine):
    class Loaded(parent):
        def predict(self, rows, **options):
            return super().predict(rows, **options) * np.where(rows["u"] == X["u"][7], 2, 1)

    model = Loaded(**QUIET if parent is lightgbm.LGBMRegressor else {}).fit(X, Y)
    many = pd.concat([X[:10], *[X[10:]] * 9], ignore_index=True)
    assert_allclose(explained(model, many, 10, engine=engine), model.predict(X[:10]), rtol=1e-5)


def test_a_method_replaced_on_the_instance_is_followed():
    model = linear_model.LinearRegression().fit(X, Y)
    model.predict = lambda rows: np.abs(rows["v"])
    assert_allclose(explained(model, X), X["v"][:25].abs())


def test_a_recalibrated_classifier_is_explained_by_its_own_probabilities():
    class Shrunk(lightgbm.LGBMClassifier):
        def predict_proba(self, rows, **options):
            return 0.25 + super().predict_proba(rows, **options) / 2

    model = Shrunk(**QUIET).fit(X, Y > 4)
    assert_allclose(explained(model, X), model.predict_proba(X[:25])[:, 1])


@pytest.mark.parametrize("fault", [{"link": "log"}, {"raw": lambda rows: rows["u"]}])
def test_no_adapter_can_skip_the_check(fault):
    class Careless(SklearnAdapter):
        def adapt(self, model, X):
            return xk.AdaptedModel(**{"description": "Careless", "raw": model.predict} | fault)

    model = linear_model.LinearRegression().fit(X, Y)
    with preferring(Careless()):
        assert_allclose(explained(model, X), model.predict(X[:25]))
        assert "its own method" in xk.Problem(model, X).notes[0]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda rows: rows["u"] + rows.index, "depend on the index"),
        (lambda rows: np.random.default_rng().normal(size=len(rows)), "from one call to the next"),
        (lambda rows: [len(repr(code)) for code in rows["code"]], "values of 'code' are stored"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_with_the_cause(model, cause):
    data = X.assign(code=objects(1, 1.0, 2)(range(300))).set_axis(range(5, 305))
    with pytest.raises(xk.ModelError, match=cause):
        xk.Problem(model, data)


def test_an_offset_on_another_link_than_the_stated_one_is_refused():
    def price(rows):
        return np.exp(rows["u"]) + rows["w"].abs()

    with pytest.raises(xk.ModelError, match="Adding the offset"):
        xk.Problem(xk.Function(price, link="log", includes_offset=True), X, offset="w")


def test_an_offset_lowers_the_first_class_as_it_raises_the_second():
    def chance(rows):
        return special.expit(rows["u"] + rows["w"])

    model = xk.Function(chance, link="logit", includes_offset=True, classes=["no", "yes"])
    problem = xk.Problem(model, X, offset="w", output="no")
    assert_allclose(problem.engine.response(problem.data), 1 - chance(X))


@ENGINES
@pytest.mark.parametrize(
    "step", [preprocessing.StandardScaler(copy=False), impute.SimpleImputer(copy=False)], ids=str
)
def test_a_step_that_works_in_place_reaches_nothing(step, engine):
    data = (5 + 3 * X).mask(X > 1.5)
    model = make_pipeline(step, lightgbm.LGBMRegressor(**QUIET)).fit(data.copy(), Y)
    before = data.copy()
    first, again = (explained(model, data, engine=engine) for _ in range(2))
    pd.testing.assert_frame_equal(data, before)
    assert_allclose([first, again], [model.predict(data[:25].copy())] * 2)


def test_a_loss_that_works_in_place_reaches_nothing():
    def squared(y, predicted):
        y -= predicted
        return y**2

    problem = xk.Problem(linear_model.Ridge().fit(X, Y), X, target=Y, loss=squared)
    xk.explain(problem, "permutation")
    assert_allclose(problem.data.target, Y)


def test_a_members_changes_to_its_rows_do_not_reach_the_next_member():
    scaled = make_pipeline(preprocessing.StandardScaler(copy=False), linear_model.Ridge())
    members = [scaled.fit(9 + X, Y), linear_model.Ridge().fit(9 + X, Y)]
    own = np.mean([member.predict(9 + X[:25]) for member in members], axis=0)
    assert_allclose(explained(members, 9 + X), own)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("model", [xgboost.XGBRegressor(n_estimators=8), linear_model.Ridge()])
def test_sparse_matrices_keep_absent_entries_and_stored_zeros_apart(kind, model):
    matrix = kind(X.where(X > 0, 0).to_numpy())
    matrix.data[matrix.data < 0.4] = 0
    model.fit(matrix, np.digitize(X["u"], [0, 0.4]) % 2)
    assert_allclose(explained(model, matrix), model.predict(matrix[:25]), atol=1e-5)


def test_a_bound_method_gets_its_models_columns_in_its_order():
    booster = lightgbm.LGBMRegressor(**QUIET).fit(X, Y).booster_
    assert_allclose(explained(booster.predict, X[["w", "u", "v"]]), booster.predict(X[:25]))


def _merged_ebms():
    settings = {"max_rounds": 9, "outer_bags": 1, "interactions": 0, "n_jobs": 1}
    halves = [
        glassbox.ExplainableBoostingRegressor(**settings).fit(X[at::2], Y[at::2]) for at in (0, 1)
    ]
    return glassbox.merge_ebms(halves)


def _without_data(results):
    results.remove_data()
    return results


COUNTS = RNG.poisson(np.exp(0.4 * X["u"] + 0.5)) * (RNG.random(300) > 0.2)
SPACED = X.rename(columns={"u": "floor area"})
AWKWARD = {
    "merged EBMs": lambda: (_merged_ebms(), X),
    "summed CatBoost": lambda: (
        catboost.sum_models([zoo.cat(random_seed=seed)().fit(X, Y) for seed in (0, 1)]),
        X,
    ),
    "formula without data": lambda: (
        _without_data(sm.GLM.from_formula("y ~ u + v", X.assign(y=Y)).fit()),
        X,
    ),
    "LightGBM in a wrapper": lambda: (
        compose.TransformedTargetRegressor(lightgbm.LGBMRegressor(**QUIET)).fit(SPACED, Y),
        SPACED,
    ),
    "subclass in a search": lambda: (
        GridSearchCV(capped(linear_model.Ridge)(), {"alpha": [1]}, cv=2).fit(X, Y - 4),
        X,
    ),
    "sparse columns": lambda: (linear_model.Ridge().fit(X, Y), X.astype(pd.SparseDtype(float, 0))),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_regressors(name):
    model, data = AWKWARD[name]()
    own = model.predict(pd.DataFrame(np.asarray(data[:25]), columns=data.columns))
    assert_allclose(explained(model, data), own, atol=1e-8)


class Focal:
    def calc_ders_range(self, scores, targets, weights):
        chances = special.expit(np.array([scores[at] for at in range(len(scores))]))
        return [(targets[at] - p, -p * (1 - p)) for at, p in enumerate(chances)]


CLASSIFIERS = {
    "CatBoost, custom loss": zoo.cat(
        catboost.CatBoostClassifier, loss_function=Focal(), eval_metric="Logloss", iterations=3
    ),
    "CatBoost, weights": zoo.cat(catboost.CatBoostClassifier, class_weights={1: 3, 0: 1}),
    "cross-entropy": lambda: lightgbm.LGBMClassifier(objective="cross_entropy", **QUIET),
    "early stop": lambda: lightgbm.LGBMClassifier(
        pred_early_stop=True, pred_early_stop_freq=1, pred_early_stop_margin=0.5, **QUIET
    ),
    "logit scores": lambda: xgboost.XGBClassifier(n_estimators=4),
}


@pytest.mark.filterwarnings("ignore:Failed to optimize:UserWarning")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_awkward_classifiers_are_explained_for_the_greater_label(name):
    model = CLASSIFIERS[name]().fit(X, (Y > 4) * 1)
    problem = xk.Problem(model, X)
    assert (problem.output, problem.link.name, problem.notes) == (1, "logit", ())
    own = model.predict_proba(X[:25])[:, list(model.classes_).index(1)]
    assert_allclose(explained(model, X), own, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_of_three_classes():
    model = neural_network.MLPClassifier(4, max_iter=20, random_state=0).fit(X, COUNTS.clip(0, 2))
    assert_allclose(explained(model, X, output=2), model.predict_proba(X[:25])[:, 2])


@pytest.mark.parametrize("stored_as", ["category", "int64"])
@pytest.mark.parametrize("ordered", [False, True])
def test_lightgbm_with_a_listed_code_beside_an_unlisted_category(stored_as, ordered):
    rank = pd.Categorical(RNG.choice([30, 10, 20], 300), [30, 10, 20], ordered)
    data = pd.DataFrame({"k": RNG.integers(5, size=300), "rank": rank, "u": X["u"]})
    target = data["k"] % 2 + data["rank"].astype(int) / 10
    model = lightgbm.train(
        {"verbose": -1}, lightgbm.Dataset(data, target, categorical_feature=["k"]), 9
    )
    held = data.astype({"rank": stored_as})
    assert xk.Problem(model, held).engine.route == "tree"
    assert_allclose(explained(model, held), model.predict(data[:25]))


def test_xgboost_without_labels_takes_codes_as_given_and_refuses_text():
    codes = np.column_stack([RNG.choice([2, 5, 9], 300), X["u"]])
    rows = xgboost.DMatrix(
        codes,
        codes[:, 0] % 4,
        feature_names=["k", "u"],
        feature_types=["c", "q"],
        enable_categorical=True,
    )
    model, data = (
        xgboost.train({}, rows, 9),
        pd.DataFrame(codes, columns=["k", "u"]).astype({"k": int}),
    )
    for held in (data, data.astype({"k": "category"})):
        assert_allclose(explained(model, held), model.predict(rows)[:25], atol=1e-5)
    with pytest.raises(xk.InputError, match=r"does not store the labels of 'k'.*order of training"):
        xk.Problem(model, data.assign(k="zone " + data["k"].astype(str)))


def test_a_saved_early_stopped_xgboost_keeps_its_rounds(tmp_path):
    case = zoo.case("xgboost early stopped")
    case.model.save_model(tmp_path / "model.json")
    rows = zoo.TEST[zoo.NUMBERS]
    assert_allclose(
        explained(load_model(tmp_path / "model.json"), rows), case.eta(rows[:25]), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:::statsmodels")
@pytest.mark.parametrize(
    "kind",
    [sm.ZeroInflatedPoisson, truncated_model.TruncatedLFPoisson, truncated_model.HurdleCountModel],
)
def test_count_models_take_an_offset_as_their_library_does(kind):
    design, offset = sm.add_constant(X[["u", "v"]]), X["w"].to_numpy() / 3
    model = kind(COUNTS, design).fit(disp=0)
    problem = xk.Problem(model, X.assign(w=offset), offset="w")
    assert problem.features == ["u", "v"]
    assert_allclose(problem.engine.response(problem.data), model.predict(design, offset=offset))


def test_a_study_with_surfaces_and_infinite_values_is_saved(tmp_path):
    data = X.assign(u=X["u"].where(X["u"] < 2, np.inf))
    model = lightgbm.LGBMRegressor(**QUIET).fit(data, Y)
    study = xk.compare(xk.Problem(model, data), [PDP(pairs=[("v", "w")]), "gam"], rows=300)
    assert np.isfinite(study["gam"].attributions.values).all(axis=None)
    assert ("v", "w") in xk.load(study.save(tmp_path / "study.xaikit"))["pdp"].effects


def test_a_wrapper_around_lightgbm_gets_its_categories():
    data = X.assign(k=pd.Categorical(RNG.choice([10, 20, 30], 300)))
    model = ensemble.VotingRegressor([("only", lightgbm.LGBMRegressor(**QUIET))])
    model.fit(data, data["k"].astype(int) / 10 + X["u"])
    assert_allclose(explained(model, data), model.predict(data[:25]))


def test_codes_that_depend_on_the_batch_are_refused():
    data = X.assign(fuel=np.where(X["v"] > 0, "gas", "oil"))
    with pytest.raises(xk.ModelError, match="with the rows beside it"):
        xk.Problem(lambda rows: rows["u"] + 9 * rows["fuel"].astype("category").cat.codes, data)
