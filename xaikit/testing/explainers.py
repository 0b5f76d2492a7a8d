"""The conformance checks of an explainer. Each tests whichever results the explainer returns."""

import copy
import random
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.comparison.comparison import Comparison
from xaikit.comparison.loading import load
from xaikit.errors import NotApplicable, listing
from xaikit.explaining.explain import explain
from xaikit.explaining.protocol import Explainer, tags_of
from xaikit.problem.problem import Problem
from xaikit.results.explanation import Explanation
from xaikit.surrogate.additive import AdditiveSurrogate
from xaikit.testing import cases
from xaikit.testing.cases import DUMMY, FEATURES, Model
from xaikit.testing.checking import CheckFailed, Checklist, expect

CHECKS = Checklist()
_ROWS = 12

# Tolerances. For scale, the effects in the simulated problems are about 0.3 to 1.
_ROUNDING, _SURROGATE_SLACK, _STANDARD_ERRORS = 1e-6, 0.02, 4
# The tolerance for noise is capped at this, or at a third of the values' size if that is larger.
# Without a cap, a noisy enough explainer would pass every check.
_MOST_NOISE = 0.25
_SEEDS = 4
NOTHING_TO_TEST = "it returns none of the results that this check tests"
Key = tuple[str, object]  # a kind of result, such as "attributions", and a feature


@dataclass(frozen=True)
class Answer:
    """An explainer's result, and how it varies with the random seed.

    Attributes
    ----------
    result : Explanation
        The result with the problem's own seed.
    numbers, stderr : mapping
        For each kind of result and feature, the values, and their standard errors if reported.
    rerun : callable
        Returns the values with another seed. Each seed is run once, and only if a check needs it.
    """

    result: Explanation
    numbers: dict[Key, Floats]
    stderr: dict[Key, Floats]
    rerun: Callable[[int], dict[Key, Floats]]

    @classmethod
    def of(cls, explainer: Explainer, problem: Problem, rows: pd.DataFrame) -> "Answer":
        """Return the `Answer` from running an explainer."""

        @cache
        def rerun(seed: int) -> dict[Key, Floats]:
            return numbers_of(explain(problem.with_seed(seed), explainer, rows))[0]

        result = explain(problem, explainer, rows)
        return cls(result, *numbers_of(result), rerun)

    @property
    def varies(self) -> bool:
        """Whether a second seed changes any value."""
        return not are_equal(self.numbers, self.rerun(1))

    def spread(self, key: Key) -> float:
        """Return the standard deviation of some values across seeds, pooled over the values."""
        others = map(self.rerun, range(1, _SEEDS) if self.varies else ())
        runs = [self.numbers[key], *(other[key] for other in others if key in other)]
        return float(np.sqrt(np.var(runs, axis=0, ddof=1).mean())) if len(runs) > 1 else 0.0

    def tolerances(self, key: Key) -> Iterator[float]:
        """Yield rising limits on the error, each of which takes more runs. The last is decisive.

        They allow for rounding and a surrogate's smoothing, then also for the reported standard
        errors, and then also for the spread across seeds.
        """
        fixed = _SURROGATE_SLACK * (self.result.surrogate is not None) + _ROUNDING
        most = max(_MOST_NOISE, rms(self.numbers[key]) / 3)
        yield fixed
        reported = rms(self.stderr[key]) if key in self.stderr and self.varies else 0.0
        yield fixed + min(_STANDARD_ERRORS * reported, most)
        yield fixed + min(_STANDARD_ERRORS * max(self.spread(key), reported), most)


def numbers_of(result: Explanation) -> tuple[dict[Key, Floats], dict[Key, Floats]]:
    """Return an explanation's numbers by part and feature, and any standard errors."""
    numbers, stderr = dict[Key, Floats](), dict[Key, Floats]()

    def add(key: Key, values: object, errors: object = None) -> None:
        numbers[key] = np.array(values, np.float64, ndmin=1)
        if errors is not None:
            stderr[key] = np.array(errors, np.float64, ndmin=1)

    context = result.require("context")
    if (part := result.attributions) is not None:
        for name, values in part.values.items():
            add(("attributions", name), values, None if part.stderr is None else part.stderr[name])
    elif (sizes := result.importances) is not None:  # else they follow from the attributions
        errors = {} if sizes.stderr is None else sizes.stderr.to_dict()
        for name, value in sizes.values.items():
            add(("importance", name), value, errors.get(name))
    for name, table in (result.effects or {}).items():
        if name in context.grids:
            ordered = table.iloc[order_of(table["value"])]
            add(("effect", name), ordered["effect"], ordered.get("stderr"))
    if result.surrogate is not None:
        add(("predictions", "the surrogate"), result.surrogate.predict(context.rows))
    return numbers, stderr


def order_of(values: pd.Series) -> list[int]:
    """Return an order of an effect's points that does not depend on how levels are coded."""
    return sorted(range(len(values)), key=[str(value) for value in values].__getitem__)


def are_equal(one: dict[Key, Floats], other: dict[Key, Floats]) -> bool:
    """Tell whether two sets of numbers are the same, bit for bit."""
    return one.keys() == other.keys() and all(np.array_equal(one[key], other[key]) for key in one)


def rms(values: Floats) -> float:
    """Return the root mean square."""
    return float(np.sqrt(np.mean(np.square(values))))


def expect_near(
    answer: Answer, wanted: dict[Key, Floats], what: str, other: Answer | None = None
) -> None:
    """Fail unless an answer matches the wanted values, within its tolerance plus `other`'s."""
    keys = [key for key in wanted if key in answer.numbers]
    if not keys:
        raise NotApplicable(NOTHING_TO_TEST)
    for key in keys:
        found = answer.numbers[key]
        subject = f"Expected the {key[0]} of {key[1]} to be {what}"
        counts = f"there are {len(found)} values, not {len(wanted[key])}"
        expect(found.shape == wanted[key].shape, f"{subject}, but {counts}.")
        gap = rms(found - wanted[key])
        for limits in zip(*(one.tolerances(key) for one in (answer, other) if one), strict=True):
            if gap <= (limit := sum(limits)):
                break
        expect(gap <= limit, f"{subject}, but the gap is {gap:.3g}, where {limit:.2g} is allowed.")


class Trial:
    """An explainer under test, with the simulated data and the runs that several checks share."""

    def __init__(self, explainer: Explainer) -> None:
        self.explainer, self._pristine = explainer, copy.deepcopy(explainer)
        # The true explanations are marginal, so a conditional method gets independent features.
        self.independent = tags_of(explainer).value_function == "conditional"
        self.data = cases.policies(independent=self.independent)
        self.rows = self.data[FEATURES].head(_ROWS)

    @cached_property
    def kind(self) -> str:
        """The first kind of model that the explainer applies to."""
        for kind in cases.KINDS:
            try:
                self.fresh().explain(cases.model_of(kind).problem(self.data), self.rows.copy())
            except NotApplicable as error:
                reason = error
            else:
                return kind
        raise CheckFailed(
            f"Expected it to explain a function, an additive model or trees, but: {reason}."
        )

    def fresh(self) -> Explainer:
        """Return the explainer as it was before any run."""
        return copy.deepcopy(self._pristine)

    def problem(self, data: pd.DataFrame | None = None, **options: Any) -> Problem:
        """Return a problem for the model that has an interaction."""
        model = cases.model_of(self.kind, interacts=True)
        return model.problem(self.data.copy() if data is None else data, **options)

    def answer(self, problem: Problem, rows: pd.DataFrame | None = None) -> Answer:
        """Run a fresh copy of the explainer on a problem, and return its `Answer`."""
        return Answer.of(self.fresh(), problem, self.rows if rows is None else rows)

    @cached_property
    def baseline(self) -> Answer:
        """The explainer's `Answer` for the test model that has an interaction."""
        return self.answer(self.problem())

    @cached_property
    def of_glm(self) -> Answer:
        """The explainer's `Answer` for the test model that has no interaction."""
        return self.answer(cases.model_of(self.kind).problem(self.data))

    def expect_as_baseline(self, other: Answer, what: str) -> None:
        """Fail unless another answer matches `baseline`."""
        expect_near(other, self.baseline.numbers, f"the same {what}", self.baseline)


@CHECKS.add("Index tables by rows.index and rows.columns, and name importances by the features.")
def shapes_and_labels(trial: Trial) -> None:
    """Results are labelled like the rows and the features, even if the rows' index repeats."""
    name = trial.explainer.name
    expect(isinstance(name, str) and name, f"Expected its name to be text, not {name!r}.")
    result = explain(trial.problem(), trial.fresh(), trial.rows.iloc[[3, 1, 3]])
    if result.importances is not None:
        strange = set(result.importances.values.index) - set(FEATURES)
        groups = set(result.settings.get("groups") or ())
        expect(strange <= groups, f"Expected importances of features, but they name {strange}.")
    errors = numbers_of(result)[1].values()
    expect(all((error >= 0).all() for error in errors), "Expected standard errors of 0 or more.")


@CHECKS.add("Use problem.engine.base as the base, and set additive=True only if values add up.")
def adding_up(trial: Trial) -> None:
    """The base is the background's mean, and additive attributions add up to the prediction."""
    problem = trial.problem()
    result = trial.fresh().explain(problem, trial.rows.copy())
    if (part := result.attributions) is None or result.surrogate is not None:
        raise NotApplicable("it has no attributions of its own")
    eta = cases.model_of(trial.kind, interacts=True).eta
    if part.reference == "background":
        mean = np.average(eta(trial.data), weights=trial.data["weight"])
        wanted = f"a base of {mean:.4g}, the weighted mean link-scale prediction"
        expect(np.isclose(part.base, mean), f"Expected {wanted}, not {part.base:.4g}.")
    if part.additive:
        gap = np.abs(part.base + part.values.sum(axis=1).to_numpy() - eta(trial.rows)).max()
        wanted = "the base and the values to add up to the link-scale prediction"
        expect(gap < 1e-6, f"Expected {wanted}, but they miss by {gap:.3g}.")


@CHECKS.add("Credit a feature only with changes in the prediction that changing it causes.")
def dummy_feature(trial: Trial) -> None:
    """A feature that the model ignores gets no attribution, importance or effect."""
    zeros = {key: 0 * values for key, values in trial.baseline.numbers.items() if key[1] == DUMMY}
    expect_near(trial.baseline, zeros, "0, as the model ignores it")


@CHECKS.add("Use problem.engine's link-scale predictions, centred on the weighted background.")
def recovers_a_glm(trial: Trial) -> None:
    """Without interactions, each attribution and effect is the model's own centred term."""
    _expect_the_terms(trial.of_glm, cases.model_of(trial.kind), trial.data)


@CHECKS.add("Weight every mean by problem.background.weights, or let the engine average.")
def weights_as_repeated_rows(trial: Trial) -> None:
    """A weight of 3 counts as three rows."""
    repeated = trial.data.loc[trial.data.index.repeat(trial.data["weight"])]
    answer = trial.answer(trial.problem(repeated, weight=None))
    trial.expect_as_baseline(answer, "for weights as for repeated rows")


@CHECKS.add("Look features up by name, and do not let their position decide anything.")
def column_order(trial: Trial) -> None:
    """The order of the features does not matter."""
    problem = trial.problem(trial.data.iloc[:, ::-1], features=FEATURES[::-1])
    trial.expect_as_baseline(trial.answer(problem), "in any order of the features")


@CHECKS.add("Encode levels with problem.schema[name].encode, and never rely on their order.")
def categories(trial: Trial) -> None:
    """The results do not depend on how the levels of a categorical feature are coded."""
    region = trial.data["region"]
    recoded = region.cat.reorder_categories(region.cat.categories[[1, 2, 0]])
    text = pd.Series(region.tolist(), region.index)
    for how, column in {"recoded": recoded, "text": text}.items():
        data = trial.data.assign(region=column)
        answer = trial.answer(trial.problem(data), data[FEATURES].head(_ROWS))
        trial.expect_as_baseline(answer, f"when region is {how}")


@CHECKS.add("Pass missing values to the engine as they are; do not impute or drop them.")
def missing_values(trial: Trial) -> None:
    """Missing is a value like any other, in numbers and in categories."""
    data, model = cases.policies(True, trial.independent), cases.model_of(trial.kind, gaps=True)
    rows = data[FEATURES].head(2 * _ROWS)
    _expect_the_terms(trial.answer(model.problem(data), rows), model, data)


@CHECKS.add("Compare a row with the background, and not with the other explained rows.")
def one_row(trial: Trial) -> None:
    """A row gets the same result whether it is explained alone or with others."""
    alone, baseline = trial.answer(trial.problem(), trial.rows.iloc[[4]]), trial.baseline
    per_row = ("attributions", "predictions")
    if wanted := {key: v[4:5] for key, v in baseline.numbers.items() if key[0] in per_row}:
        expect_near(alone, wanted, "the same for a row alone as among others", baseline)


@CHECKS.add("Draw random numbers from problem.rng('purpose'), and keep no state between calls.")
def seeds(trial: Trial) -> None:
    """The same random seed gives the same result, and the global random state is unchanged."""

    def states() -> str:
        return str(joblib.hash([np.random.get_state(), random.getstate()]))  # noqa: NPY002

    before, explainer = states(), trial.fresh()
    one, other = (explain(trial.problem(), explainer, trial.rows) for _ in range(2))
    expect(states() == before, "Expected the global random state to stay as it was.")
    is_same = are_equal(numbers_of(one)[0], numbers_of(other)[0])
    expect(is_same, "Expected the same numbers from two runs with one seed, but they differ.")
    is_as_declared = not trial.baseline.varies or tags_of(explainer).is_random
    expect(is_as_declared, "Expected no effect of the seed, as is_random is False.")


@CHECKS.add("Include all sampling in the standard errors, the background's too, or give none.")
def standard_errors(trial: Trial) -> None:
    """Reported standard errors are about as large as the variation between random seeds."""
    baseline = trial.baseline
    keys = [key for key in baseline.stderr if baseline.varies]
    if not keys:
        raise NotApplicable("it samples nothing, or reports no standard errors")
    stderr = rms(np.array([rms(baseline.stderr[key]) for key in keys]))
    moved = rms(np.array([baseline.spread(key) for key in keys]))
    wanted = f"standard errors near {moved:.2g}, the spread over seeds"
    expect(moved <= 3 * stderr + 1e-9, f"Expected {wanted}, not {stderr:.2g}.")
    size = rms(np.array([rms(baseline.numbers[key]) for key in keys]))
    wanted = "standard errors well below the values"
    expect(stderr <= size / 3, f"Expected {wanted}, but they are {stderr / size:.0%} of them.")


@CHECKS.add("Copy a table or an array before you change it.")
def untouched_inputs(trial: Trial) -> None:
    """The rows, the data, the model and the explainer's own settings are left as they were."""
    data, rows, explainer = trial.data.copy(), trial.rows.copy(), trial.fresh()
    problem = trial.problem(data)

    def state() -> dict[str, object]:
        samples = [(s.X.to_json(), s.weights, s.target) for s in (problem.data, problem.background)]
        held = {
            "rows": rows.to_json(),
            "data": (data.to_json(), samples),
            "features": problem.features,
            "model": sorted(getattr(problem.model, "__dict__", ())),
            "explainer": repr(getattr(explainer, "__dict__", None)),
        }
        return {what: joblib.hash(part) for what, part in held.items()}

    before = state()
    explainer.explain(problem, rows)
    changed = [what for what, digest in state().items() if digest != before[what]]
    expect(not changed, f"Expected the {' and the '.join(changed)} to be left unchanged.")


@CHECKS.add(
    "Return tables of numbers and text, with row labels only in the index or a column called row."
)
def saving_and_loading(trial: Trial) -> None:
    """A result survives saving and loading, and the file holds nothing from the rows' index."""
    result = trial.baseline.result
    with tempfile.TemporaryDirectory() as folder:
        path = Comparison({result.name: result}).save(Path(folder) / "study.xaikit")
        (loaded,) = load(path).explanations.values()
        with zipfile.ZipFile(path) as archive:
            text = archive.read("study.json").decode()
    expect(cases.PRIVATE not in text, "Expected no label of a row in the saved file.")
    if not isinstance(loaded.surrogate, AdditiveSurrogate):
        loaded = replace(loaded, surrogate=result.surrogate)
    is_same = are_equal(numbers_of(loaded)[0], trial.baseline.numbers)
    is_whole = is_same and loaded.parts == result.parts
    expect(is_whole, "Expected the same parts and numbers after loading.")


def _expect_the_terms(answer: Answer, model: Model, data: pd.DataFrame) -> None:
    result, rows = answer.result, answer.result.require("context").rows
    wanted: dict[Key, Floats] = {("predictions", "the surrogate"): model.eta(rows)}
    for name in FEATURES:
        wanted["attributions", name] = terms = model.effect(data, name, rows[name])
        if result.attributions is not None and result.attributions.reference != "background":
            terms += answer.numbers["attributions", name].mean() - terms.mean()
        if result.effects is not None and name in result.effects:
            points = result.effects[name]["value"]
            wanted["effect", name] = model.effect(data, name, points.iloc[order_of(points)])
    if result.importances is not None:
        values = result.importances.values
        leading = list(values.index[values == values.max()])
        is_right = leading == ["age"] or set(leading).isdisjoint(FEATURES)  # or they name groups
        expect(is_right, f"Expected age alone to be the most important, not {listing(leading)}.")
    elif not answer.numbers:
        raise NotApplicable(NOTHING_TO_TEST)
    with suppress(NotApplicable):  # it returns only importances, which were tested above
        expect_near(answer, wanted, "the model's own term")
