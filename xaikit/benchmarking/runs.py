"""Running and scoring every explainer on one case of a study, and keeping the finished runs."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from xaikit.benchmarking.grid import Case
from xaikit.benchmarking.truth import Truth
from xaikit.comparison.comparison import distinct_names
from xaikit.comparison.evidence import gather
from xaikit.comparison.metrics import Metric, Scoring
from xaikit.comparison.steps import Finished, explain_twice
from xaikit.engine.state import Run
from xaikit.errors import InputError, NotApplicable, describe
from xaikit.explaining.explain import context_of, settings_of, working_on
from xaikit.explaining.protocol import Explainer, tags_of
from xaikit.files.outputs import write_text
from xaikit.problem.problem import Problem
from xaikit.results.evidence import Evidence
from xaikit.results.trials import COLUMNS, DOES_NOT_APPLY

_EVIDENCE_BUDGET = 10_000  # the default of `compare`, so that a metric means the same in both


@dataclass
class Trial:
    """One run as plain data: its row of the table, and the values that agreement is measured on."""

    record: dict[str, Any]
    attributions: list[list[float]] | None = None
    weights: list[float] | None = None
    importances: list[float] | None = None

    def add(self, column: str, sentence: str) -> None:
        """Add a sentence to the record's ``failure`` or ``note``."""
        self.record[column] = " ".join(filter(None, [self.record.get(column), sentence]))


@dataclass(frozen=True)
class Plan:
    """What is done with every case of a study: see `run_study`."""

    rows: int
    reference_budget: int
    metrics: list[Metric] = field(default_factory=list)
    folder: Path | None = None

    def trials(self, case: Case, explainers: list[Explainer]) -> list[Trial]:
        """Return each explainer's trial. The problem is built only if some are not yet kept."""
        files = [self._file(case, explainer) for explainer in explainers]
        found = {at: trial for at, file in enumerate(files) if (trial := _read(file))}
        pending = {at: e for at, e in enumerate(explainers) if at not in found}
        for at, trial in self._run(case, pending) if pending else ():
            labels = {"problem": case.problem, "explainer": explainers[at].name, "seed": case.seed}
            trial.record |= labels | {"model": case.model, "budget": tags_of(explainers[at]).budget}
            found[at], failure = trial, trial.record.get("failure")
            # A failure may be mended or pass, so it is tried again on resuming.
            if (file := files[at]) and (failure is None or failure.startswith(DOES_NOT_APPLY)):
                write_text(file, json.dumps(vars(trial), default=lambda number: number.item()))
        return [found[at] for at in range(len(explainers))]

    def _file(self, case: Case, explainer: Explainer) -> Path | None:
        if self.folder is None:
            return None
        plugins: list[Any] = [explainer, *self.metrics]
        settings = [(plugin.name, settings_of(plugin)) for plugin in plugins]
        identity = repr((*case[:3], self.rows, self.reference_budget, settings))
        return self.folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.json"

    def _run(self, case: Case, pending: dict[int, Explainer]) -> Iterator[tuple[int, Trial]]:
        """Yield each trial as soon as it is complete. With metrics, that is after all have run."""
        try:
            truth = Truth(case.build(), self.rows, self.reference_budget)
            shared = truth.problem.predict_samples()  # counted in every explainer's cost
            context = context_of(truth.problem, truth.rows)
        except Exception as error:  # of the data, the model or the truth
            yield from ((at, Trial({"failure": describe(error)})) for at in pending)
            return
        waiting: dict[int, tuple[Trial, Finished]] = {}
        for at, explainer in pending.items():
            with working_on(truth.problem, None, None):
                # Metrics may read a second run of the method, which a budget asks for.
                outcome = explain_twice(_in_new_run(truth), explainer, context, len(self.metrics))
            if not isinstance(outcome, Finished):
                prefix = DOES_NOT_APPLY * isinstance(outcome, NotApplicable)
                yield at, Trial({"failure": f"{prefix}{outcome}"})
            elif self.metrics:
                waiting[at] = _trial_of(outcome, truth, shared), outcome
            else:
                yield at, _trial_of(outcome, truth, shared)
        if waiting:
            with working_on(truth.problem, None, None):
                self._measure(truth, [(*waiting[at], pending[at]) for at in waiting])
        yield from ((at, trial) for at, (trial, _) in waiting.items())

    def _measure(self, truth: Truth, runs: list[tuple[Trial, Finished, Explainer]]) -> None:
        """Add the metrics' scores to the trials, from evidence that is gathered once for all."""
        names = distinct_names(explainer.name for *_, explainer in runs)
        finished = {name: run[1] for name, run in zip(names, runs, strict=True)}
        results = {name: replace(own.result, name=name) for name, own in finished.items()}
        evidence: Evidence | None = None
        try:
            is_needed = any(result.attributions is not None for result in results.values())
            if is_needed and truth.problem.engine.route != "stored":
                repeats = {n: own.repeat for n, own in finished.items() if own.repeat is not None}
                usages = {name: own.usage for name, own in finished.items()}
                problem = _in_new_run(truth)
                evidence = gather(problem, truth.rows, results, repeats, usages, _EVIDENCE_BUDGET)
        except Exception as error:
            for trial, *_ in runs:
                trial.add("failure", f"Scoring against the model failed: {describe(error)}")
            return
        for name, (trial, _, explainer) in zip(names, runs, strict=True):
            # A metric sees one result, so that its score is the same when a study is resumed.
            scoring = Scoring(
                {name: results[name]}, evidence, _in_new_run(truth), {name: explainer}
            )
            for metric in (m for m in self.metrics if m.needs in results[name].parts):
                try:
                    trial.record |= _scores(metric, name, scoring)
                except NotApplicable as reason:
                    trial.add("note", f"No {metric.name}: {str(reason).rstrip('.')}.")
                except Exception as error:
                    trial.add("failure", f"The metric {metric.name} failed: {describe(error)}")
            if evidence is not None and evidence.notes:
                trial.add("note", f"For the metrics: {' '.join(evidence.notes)}")


def _in_new_run(truth: Truth) -> Problem:
    return truth.problem.in_run(Run(truth.problem.seed, truth.problem.allowance, truth.rows))


def _scores(metric: Metric, name: str, scoring: Scoring) -> dict[str, float]:
    found = metric.score(scoring.results[name], scoring)
    scores = found if isinstance(found, Mapping) else {metric.name: found}
    if taken := [column for column in scores if column in COLUMNS]:
        raise InputError(f"The table already has a column {taken[0]!r}; rename that score.")
    return {str(column): float(score) for column, score in scores.items()}


def _trial_of(finished: Finished, truth: Truth, shared: int) -> Trial:
    result, features = finished.result, truth.problem.features
    cost = result.require("cost")
    trial = Trial({"seconds": cost.seconds, "model_rows": cost.model_rows + shared})
    try:
        trial.record |= truth.errors(result)
    except NotApplicable as reason:
        trial.add("note", str(reason))
    except Exception as error:
        trial.add("failure", f"Measuring the errors failed: {describe(error)}")
    if result.attributions is not None:
        trial.attributions = result.attributions.values.to_numpy().tolist()
        trial.weights = np.asarray(truth.rows.weights).tolist()
    if (part := result.importances) is not None and set(part.values.index) == set(features):
        trial.importances = part.shares.reindex(features).tolist()
    return trial


def _read(file: Path | None) -> Trial | None:
    try:
        return None if file is None else Trial(**json.loads(file.read_text("utf-8")))
    except (FileNotFoundError, ValueError, TypeError):  # a damaged run is done again
        return None
