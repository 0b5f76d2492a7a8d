"""The fairness check: it computes each protected column's tables, and judges them."""

from collections.abc import Mapping

import pandas as pd

import xaikit as xk
from xaikit.extend import Check, Name, Section, Tables
from xaikit_checks.fairness import findings, section
from xaikit_checks.fairness.gap import split_gap
from xaikit_checks.fairness.groups import Groups, summarise
from xaikit_checks.fairness.prices import compare_prices, own_unfairness
from xaikit_checks.fairness.proxies import Proxies


class FairnessCheck(Check):
    """The groups of a protected column must have like A/E and, with a cutoff, like approval rates.

    A gap in mean price is reported and split by feature, but it is not a fault in itself.
    """

    name, order, needs_role = "fairness", 11, "protected"
    thresholds, are_shares = {"fairness": 0.1, "impact_ratio": 0.8}, True

    def compute(self, problem: xk.Problem) -> Tables:
        """Return the table ``columns``, and each column's tables by names like ``"sex: gap"``."""
        tables, columns = dict[str, pd.DataFrame](), []
        for name in problem.protected:
            groups = Groups.of(problem, name)
            found = _tables_of(problem, groups) if len(groups.labels) > 1 else {}
            found["notes"] = pd.DataFrame({"note": groups.notes}, dtype=object)
            tables |= {f"{name}: {part}": table for part, table in found.items()}
            is_read = name in problem.schema.ungrouped
            columns.append((groups.labels[groups.reference], is_read, groups.experience.is_ratio))
        index = pd.Index(list(problem.protected), name="column", tupleize_cols=False)
        return {
            "columns": pd.DataFrame(columns, index, ["reference", "is_read", "is_ratio"])
        } | tables

    def judge(
        self, tables: Tables, thresholds: Mapping[str, float], study: xk.Comparison
    ) -> list[xk.Finding]:
        """Return each column's verdicts on A/E and approval rates, and notes on its prices."""
        return findings.of_every_column(tables, thresholds, study)

    def describe(self, tables: Tables, study: xk.Comparison) -> Section | None:
        """Return the section with every column's charts and tables."""
        return section.of_every_column(tables, study)


def _tables_of(problem: xk.Problem, groups: Groups) -> dict[str, pd.DataFrame]:
    found, classifier = summarise(problem, groups), None
    try:
        _require_callable(problem)
        found |= split_gap(problem, groups)
    except xk.NotApplicable as reason:
        groups.notes.append(f"The gap is not split by feature, as {reason}.")
    try:
        proxies = Proxies(problem, groups)
        classifier = proxies.together
        found["proxies"] = proxies.table()
    except xk.NotApplicable as reason:
        groups.notes.append(f"Proxies are not measured, as {reason}.")
    found["prices"] = own_unfairness(groups)
    try:
        if (reader := _reader_of(problem, groups.name)) is not None:
            found["prices"], means = compare_prices(problem, reader, groups, classifier)
            found["groups"]["discrimination_free"] = means
    except xk.NotApplicable as reason:
        groups.notes.append(f"There is no discrimination-free price, as {reason}.")
    return found


def _reader_of(problem: xk.Problem, name: Name) -> xk.Problem | None:
    """Return the problem if its model reads the column, or else any challenger that does."""
    for one in (problem, problem.challenger):
        if one is not None and name in one.schema.ungrouped:
            _require_callable(one)
            return one
    return None


def _require_callable(problem: xk.Problem) -> None:
    if problem.engine.route == "stored":
        raise xk.NotApplicable("a column of predictions cannot be called")
