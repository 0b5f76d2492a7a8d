"""Checks: plugins that compute tables from a problem, and judge a model by them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import pandas as pd

from xaikit import plugins
from xaikit.errors import InputError, NotApplicable, describe
from xaikit.explaining.validity import require_savable, require_tables
from xaikit.problem.problem import Problem
from xaikit.results.criteria import FLAGGED, NOT_ASSESSED, CheckResult, Criteria, Finding, Section

Tables = Mapping[str, pd.DataFrame]


class Check:
    """Base class of checks, which test a model or its explanations and report findings.

    Register a subclass under the entry point group ``xaikit.checks``, and every review runs it.
    Only `compute` sees the model. `judge` and `describe` work from its tables and from the
    comparison, so a saved study can be judged again with other thresholds.

    Attributes
    ----------
    name : str
        The check's key in ``Comparison.checks``.
    thresholds : mapping
        The default of each threshold, by the name that `Criteria` and the set-up file use.
    are_shares : bool
        Whether the thresholds are shares from 0 to 1, which the page shows as percentages.
    needs_role : str or None
        A key of ``Problem.roles``, such as ``"protected"``. For a problem without it the check is
        not run, and has no findings.
    order : int
        Findings of one status are listed in this order. The built-in checks are all below 100.
    judges_parts : bool
        Whether the check is also run on each validated part of a `Product`: `compute` with the
        part's problem, and the other steps with a study whose ``assessment`` is that part's.
    """

    name: str
    thresholds: Mapping[str, float] = MappingProxyType({})
    are_shares = False
    needs_role: str | None = None
    order = 100
    judges_parts = False

    def for_criteria(self, criteria: Criteria) -> "Check":
        """Return the check whose `compute` is run. Override this if its work depends on those."""
        return self

    def compute(self, problem: Problem) -> Tables:
        """Return the tables to judge, by name. They are saved, and must identify no individual."""
        return {}

    def judge(self, tables: Tables, thresholds: Mapping[str, float], study: Any) -> list[Finding]:
        """Return the findings, or raise `NotApplicable` with the reason why there can be none.

        `study` is the `Comparison`. Its ``findings`` and ``checks`` are not yet available.
        """
        raise NotImplementedError("a check must define judge")

    def describe(self, tables: Tables, study: Any) -> Section | str | None:
        """Return the check's section of the page, or the key of a standard section to link to."""
        return None

    @property
    def title(self) -> str:
        """The check's name as it is written at the start of a sentence."""
        return self.name.replace("_", " ").capitalize()


def all_checks(extra: Iterable[Check] = ()) -> dict[str, Check]:
    """Return the installed checks and those in `extra`, keyed by name, in the order to run."""
    checks = [*plugins.load_all("checks")[0].values(), *extra]
    if invalid := [check for check in checks if not isinstance(check, Check)]:
        raise InputError(f"{invalid[0]!r} is not a check; give an instance of a Check subclass.")
    return {check.name: check for check in sorted(checks, key=lambda check: check.order)}


def is_called_for(check: Check, roles: Mapping[str, str]) -> bool:
    """Return whether a problem with these roles has any role that the check needs."""
    return check.needs_role is None or check.needs_role in roles


def computes(check: Check) -> bool:
    """Return whether a check overrides `Check.compute`, and so needs the model."""
    return type(check).compute is not Check.compute


def compute(
    check: Check, problem: Problem, parts: Mapping[str, Problem] | None = None
) -> CheckResult:
    """Run a check's `compute` on the problem, and return its tables and default thresholds."""
    tables, parts = require_tables(check.compute(problem)), (check.judges_parts and parts) or {}
    by_part = {name: require_tables(check.compute(part)) for name, part in parts.items()}
    return CheckResult(tables, dict(check.thresholds), part_tables=by_part)


def judge_all(
    stored: Mapping[str, CheckResult], criteria: Criteria, study: Any, extra: Iterable[Check] = ()
) -> dict[str, CheckResult]:
    """Return every check's result, reusing any that was already judged by these criteria."""
    checks, results = all_checks(extra), {}
    for name in {**checks, **stored}:
        known = stored.get(name)
        if known is not None and known.criteria == criteria:
            results[name] = known
        elif name in checks:
            results[name] = _with_parts(checks[name], known, criteria, study)
        elif known is not None:
            results[name] = _without_its_plugin(name, known, criteria)
    for name, reason in plugins.load_all("checks")[1].items():
        results.setdefault(name, CheckResult({}, {}, findings=(Finding(name, FLAGGED, reason),)))
    return results


def _with_parts(
    check: Check, known: CheckResult | None, criteria: Criteria, study: Any
) -> CheckResult:
    """Judge the whole model, and then each part of a product if the check asks for that."""
    whole = _judged(check, known, criteria, study)
    findings, section = list(whole.findings), whole.section
    by_part = {} if known is None else known.part_tables
    for name, part in study.parts.items() if check.judges_parts else ():
        stored = known and replace(known, tables=by_part.get(name, {}))
        own = _judged(check, stored, criteria, replace(study, assessment=part.assessment, parts={}))
        findings += [replace(f, text=f"Part {name}: {f.text}", part=name) for f in own.findings]
        if isinstance(own.section, Section) and not isinstance(section, str):
            section = section or replace(own.section, tables={}, charts=())
            tables = {f"Part {name}: {key}": table for key, table in own.section.tables.items()}
            section = replace(section, tables={**section.tables, **tables})
    return replace(whole, findings=tuple(findings), section=section, part_tables=by_part)


def _judged(check: Check, known: CheckResult | None, criteria: Criteria, study: Any) -> CheckResult:
    thresholds = {name: criteria.thresholds.get(name, at) for name, at in check.thresholds.items()}
    tables, section = {} if known is None else known.tables, None
    if not is_called_for(check, study.context.roles):
        return CheckResult({}, thresholds, check.are_shares, criteria=criteria)
    try:
        if known is None and computes(check):
            reason = study.skipped.get(f"({check.name})", "its tables were not computed")
            raise NotApplicable(reason)
        findings = tuple(check.judge(tables, thresholds, study))
        section = check.describe(tables, study)
        if not all(isinstance(finding, Finding) for finding in findings):
            raise InputError("judge must return a list of Finding objects")
        if isinstance(section, Section):
            require_tables(section.tables)
        require_savable([findings, section], "what the check returned")
    except NotApplicable as reason:
        text = f"{check.title} is not assessed: {str(reason).rstrip('.')}."
        findings = (Finding(check.name, NOT_ASSESSED, text),)
    except Exception as error:  # flag a faulty plugin, but let the rest of the review go on
        text = f"The check {check.name} failed: {describe(error).rstrip('.')}."
        findings, section = (Finding(check.name, FLAGGED, text),), None
    return CheckResult(tables, thresholds, check.are_shares, findings, section, criteria)


def _without_its_plugin(name: str, known: CheckResult, criteria: Criteria) -> CheckResult:
    """Return the saved result of a check that is no longer installed.

    If `criteria` changes its thresholds or significance level, its findings become "not assessed".
    """
    thresholds = {key: criteria.thresholds.get(key, at) for key, at in known.thresholds.items()}
    is_alike = known.criteria is not None and known.criteria.significance == criteria.significance
    if is_alike and thresholds == known.thresholds:
        return known
    text = f"The check {name} is not installed, so it cannot be judged by these criteria."
    return replace(known, findings=(Finding(name, NOT_ASSESSED, text),), criteria=None)
