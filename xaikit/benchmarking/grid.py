"""The grid of a study: its problems, its explainers and its metrics, checked and named."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from xaikit import plugins
from xaikit.benchmarking.simulated import SIMULATED
from xaikit.benchmarking.truth import KnownProblem
from xaikit.comparison.metrics import Metric, all_metrics
from xaikit.errors import InputError, require_count, require_known
from xaikit.explaining.protocol import Explainer, as_explainer, explainers_tagged
from xaikit.problem.problem import Problem

Made = KnownProblem | Problem
Maker = Callable[[int], Made]
Problems = Iterable[str] | Mapping[Any, Maker | Made]


class Case(NamedTuple):
    """One problem with one seed, on which every explainer runs."""

    problem: str
    model: str | None
    seed: int
    make: Maker

    def build(self) -> Made:
        """Return the problem. A `KnownProblem` keeps the seed that its function gave it."""
        made = self.make(self.seed)
        return made.with_seed(self.seed) if isinstance(made, Problem) else made


def cases_of(
    problems: Problems | None,
    datasets: Mapping[str, Any] | None,
    models: Mapping[str, Callable[[Any, int], Made]] | None,
    seeds: int,
) -> list[Case]:
    """Return a case for each seed of each problem, and of each model on each data set."""
    require_count("seeds", seeds)
    makers: list[tuple[Any, Maker]] = []
    if datasets is not None or models is not None:
        if not (
            isinstance(datasets, Mapping) and isinstance(models, Mapping) and datasets and models
        ):
            raise InputError(
                "datasets and models go together; give each as a dict by name, with at least one "
                "entry."
            )
        for model, fit in models.items():
            if not callable(fit):
                raise InputError(
                    f"The model {model!r} is a {type(fit).__name__}; give a function that takes a "
                    "data set and a seed, fits the model, and returns an xk.Problem."
                )
        makers = [
            ((name, model), partial(fit, data))
            for name, data in datasets.items()
            for model, fit in models.items()
        ]
    if problems or not makers:
        makers = [*_makers(problems).items(), *makers]
    named: dict[tuple[str, str | None], Maker] = {}
    for key, make in makers:
        is_pair = isinstance(key, tuple) and len(key) == 2
        names = (str(key[0]), str(key[1])) if is_pair else (str(key), None)
        if names in named:
            raise InputError(f"Two problems are called {key!r}; give each a different name.")
        named[names] = make
    return [Case(*names, seed, make) for names, make in named.items() for seed in range(seeds)]


def _makers(problems: Problems | None) -> dict[Any, Maker]:
    if isinstance(problems, Mapping) and problems:
        return {name: _as_maker(given) for name, given in problems.items()}
    is_one = isinstance(problems, str | Made)
    names: list[Any] = [problems] if is_one else list(SIMULATED if problems is None else problems)
    if isinstance(problems, Mapping) or not all(isinstance(name, str) for name in names):
        raise InputError("Give your own problems as a dict by name, such as {'motor': problem}.")
    for name in names:
        require_known("simulated problem", name, SIMULATED)
    return {name: SIMULATED[name] for name in names or SIMULATED}


def _as_maker(given: Any) -> Maker:
    if isinstance(given, KnownProblem):
        return lambda seed: dataclasses.replace(given, problem=given.problem.with_seed(seed))
    if callable(given):
        return given  # type: ignore[no-any-return]
    return lambda _: given


def variants_of(
    explainers: Iterable[Explainer | str] | None, budgets: Iterable[int]
) -> list[Explainer]:
    """Return each explainer at every budget, from the smallest; or once, if it has no budget."""
    explainers = [explainers] if isinstance(explainers, str | Explainer) else explainers
    chosen = list(map(as_explainer, explainers or explainers_tagged("in_studies")))
    if len({explainer.name for explainer in chosen}) < len(chosen):
        raise InputError("Two explainers have the same name; give each a different one.")
    for budget in (budgets := list(budgets)):
        require_count("Each budget", budget)
    budgets = sorted(set(map(int, budgets)))
    return [variant for explainer in chosen for variant in _with_budgets(explainer, budgets)]


def _with_budgets(explainer: Any, budgets: list[int]) -> list[Explainer]:
    if not (budgets and dataclasses.is_dataclass(explainer) and hasattr(explainer, "budget")):
        return [explainer]
    return [dataclasses.replace(explainer, budget=budget) for budget in budgets]  # type: ignore[type-var,misc]


def metrics_of(metrics: Iterable[Metric | str] | Metric | str) -> list[Metric]:
    """Return the metrics that are given as objects, or by the names of installed ones."""
    chosen, installed = [], plugins.installed("metrics")
    for metric in [metrics] if isinstance(metrics, str | Metric) else metrics:
        if isinstance(metric, str):
            require_known("metric", metric, installed)
        chosen.append(installed[metric].load() if isinstance(metric, str) else metric)
    return [metric for metric in all_metrics(chosen) if any(metric is own for own in chosen)]
