"""The conformance checks of the two kinds of plugin in a review: checks and metrics."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from xaikit.comparison.checks import Check, compute
from xaikit.comparison.compare import compare
from xaikit.comparison.comparison import Comparison
from xaikit.comparison.loading import load
from xaikit.comparison.metrics import Scoring, scores_of
from xaikit.engine.state import Run
from xaikit.errors import NotApplicable
from xaikit.explaining.protocol import explainers_tagged
from xaikit.problem.problem import Problem
from xaikit.results.criteria import Criteria
from xaikit.testing import cases
from xaikit.testing.checking import Checklist, expect

OF_CHECKS = Checklist()
OF_METRICS = Checklist()


class Trial:
    """A check or metric under test, with a problem that has every optional part."""

    def __init__(self, plugin: Any) -> None:
        self.plugin, data = plugin, cases.policies(gaps=True)
        model, rival = (cases.model_of("terms", interacts=flag) for flag in (True, False))
        data["sex"] = ["F" if number % 3 else "M" for number in range(len(data))]
        options = {"test": data[300:], "challenger": rival.model, "protected": "sex", "cutoff": 1.0}
        self.problem: Problem = model.problem(data[:300], **options)
        self.explainers = {e.name: e for e in explainers_tagged("explains_differences")}

    def run(self) -> Comparison:
        """Run a new comparison with the plugin."""
        kind = "checks" if isinstance(self.plugin, Check) else "metrics"
        options: dict[str, Any] = {kind: [self.plugin]}
        criteria = Criteria(increasing="annual km")
        return compare(self.problem, self.explainers.values(), 12, criteria=criteria, **options)

    @cached_property
    def comparison(self) -> Comparison:
        """The comparison that several conformance checks share."""
        return self.run()

    @cached_property
    def json(self) -> str:
        """The shared comparison's JSON export."""
        return self.comparison.to_json()


@OF_CHECKS.add("Return a list of Findings, or raise xk.NotApplicable with the reason.")
def findings(trial: Trial) -> None:
    """The check writes sentences for a model with weights, categories and missing values."""
    check, tables = trial.plugin, compute(trial.plugin, trial.problem).tables
    for finding in check.judge(tables, check.thresholds, trial.comparison):
        expect(finding.text.endswith("."), f"Expected a sentence, not {finding.text!r}.")
    check.describe(tables, trial.comparison)
    texts = [finding.text for finding in trial.comparison.checks[check.name].findings]
    expect(not any(t.startswith(f"The check {check.name} failed") for t in texts), " ".join(texts))


@OF_CHECKS.add("Use the thresholds that are passed to judge, and not the defaults.")
def thresholds(trial: Trial) -> None:
    """Changing any threshold changes the findings."""
    check, tables = trial.plugin, trial.comparison.checks[trial.plugin.name].tables
    if not check.thresholds:
        raise NotApplicable("it has no thresholds")
    for name in check.thresholds:
        low, high = (
            [vars(f) for f in check.judge(tables, {**check.thresholds, name: at}, trial.comparison)]
            for at in (1e-9, 1.0 if check.are_shares else 1e9)
        )
        expect(repr(low) != repr(high), f"Expected the threshold {name} to make a difference.")


@OF_METRICS.add("Return a number, or a mapping from names to numbers.")
def scores(trial: Trial) -> None:
    """The metric gives a finite score to a method that has the kind of result that it scores."""
    problem = trial.problem.in_run(Run(0, rows=trial.problem.rows(12)))
    scoring = Scoring(
        trial.comparison.explanations, trial.comparison.evidence, problem, trial.explainers
    )
    table = scores_of(trial.plugin, scoring).filter(list(trial.comparison), axis=0)
    expect(table.abs().lt(float("inf")).any(axis=None), "Expected a finite score for a surrogate.")


@OF_METRICS.add("Draw random numbers from scoring.problem.rng('purpose').")
@OF_CHECKS.add("Draw random numbers from problem.rng('purpose').")
def seeds(trial: Trial) -> None:
    """The same random seed gives the same result."""
    expect(trial.run().to_json() == trial.json, "Expected two runs to give one result.")


@OF_METRICS.add("Name the scores with text.")
@OF_CHECKS.add("Return tables of numbers and text, by group and not by row.")
def saving_and_loading(trial: Trial) -> None:
    """The plugin's results can be saved, drawn and exported, and hold no label of a row."""
    with tempfile.TemporaryDirectory() as folder:
        loaded = load(trial.comparison.save(Path(folder) / "study.xaikit"))
        page = loaded.to_html(Path(folder) / "review.html").read_text("utf-8")
        loaded.to_excel(Path(folder) / "tables.xlsx")
    expect(loaded.to_json() == trial.json, "Expected the same results after loading.")
    expect(cases.PRIVATE not in page + trial.json, "Expected no label of a row in any output.")
