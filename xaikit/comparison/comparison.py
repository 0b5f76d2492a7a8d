"""The comparison of several explanations."""

import datetime
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from xaikit.aliases import Name
from xaikit.comparison import diagnosis, saving, tables
from xaikit.comparison.checks import judge_all
from xaikit.comparison.diagnosis import Disagreement, split_gap
from xaikit.comparison.extrapolation import own_rows_of
from xaikit.comparison.metrics import Metric, Scoring, all_metrics, scores_of
from xaikit.comparison.saving import UNFINISHED as UNFINISHED, numbered
from xaikit.comparison.tables import AgreementDetail, agreement_detail
from xaikit.comparison.views import CheckViews
from xaikit.data.ranks import largest
from xaikit.errors import InputError, listing, require_count, require_known
from xaikit.files import outputs
from xaikit.files.outputs import write_text
from xaikit.files.spreadsheets import write_tables, write_workbook
from xaikit.results import shortcuts
from xaikit.results.assessment import Assessment, Challenge, PartAssessment
from xaikit.results.base import Result
from xaikit.results.criteria import (
    FLAGGED,
    STATUSES,
    CheckResult,
    Criteria,
    Finding,
    require_criteria,
)
from xaikit.results.evidence import Evidence
from xaikit.results.explanation import HEADLINE_FIDELITY, Context, Explanation, Provenance
from xaikit.surrogate.rating import rating_table

AGREED = 0.005  # the distance below which two methods are said to agree
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(CheckViews, Result):
    """Explanations of one problem on the same rows, side by side. `compare` returns one.

    Index it by a method's name to get that `Explanation`.

    Parameters
    ----------
    explanations : iterable of Explanation
        Results of `explain` that share their scale, output, background and rows. They are stored
        as a mapping by name.
    failures, skipped : mapping, optional
        The methods that failed and those that did not apply, each with the reason.
    evidence : Evidence, optional
        The reference values that the methods are scored against. `compare` computes this,
        `assessment` and `challenge`.
    assessment : Assessment, optional
        A summary of the data and of the model's performance.
    challenge : Challenge, optional
        How a challenger model compares with the model.
    criteria : Criteria, optional
        The thresholds and expected directions behind the `findings`.
    sources : mapping, optional
        The SHA-256 hash of each input file, by the file's name.
    date : str, optional
        The date on which it was made; by default today.
    stored_checks : mapping, optional
        What each check has computed, and any findings that it has made: see `checks`.
    stored_metrics : pandas.DataFrame, optional
        The scores of the metrics that need the model: see `metrics`.
    parts : mapping, optional
        For a `Product`, a `PartAssessment` of each part that has a target of its own, by name.

    Examples
    --------
    >>> import xaikit as xk
    >>> policies = xk.simulate_motor(500)[["Power", "DriverAge"]]
    >>> problem = xk.Problem(lambda X: X["Power"] - X["DriverAge"], policies)
    >>> study = xk.Comparison([xk.explain(problem, name, rows=20) for name in ("pdp", "shapley")])
    >>> study.importances.idxmax().to_dict()
    {'pdp': 'DriverAge', 'shapley': 'DriverAge'}
    """

    explanations: Mapping[str, Explanation]
    failures: Mapping[str, str] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    evidence: Evidence | None = None
    assessment: Assessment | None = None
    challenge: Challenge | None = None
    criteria: Criteria = field(default_factory=Criteria)
    sources: Mapping[str, str] = field(default_factory=dict)
    date: str = field(default_factory=lambda: datetime.date.today().isoformat())
    stored_checks: Mapping[str, CheckResult] = field(default_factory=dict)
    stored_metrics: pd.DataFrame | None = None
    parts: Mapping[str, PartAssessment] = field(default_factory=dict)

    def __post_init__(self) -> None:
        held = self.explanations
        given: list[Explanation] = list(held.values() if isinstance(held, Mapping) else held)
        if not given:
            reasons = {**self.failures, **self.skipped}
            why = "; ".join(f"{name}: {reason.rstrip('.')}" for name, reason in reasons.items())
            raise InputError(f"No explainer gave a result ({why or 'none was given'}).")
        for explanation in given:
            _require_comparable(given[0], explanation)
        names = distinct_names([explanation.name for explanation in given])
        named = {name: replace(e, name=name) for name, e in zip(names, given, strict=True)}
        object.__setattr__(self, "explanations", named)
        for mapping in ("failures", "skipped", "sources", "stored_checks", "parts"):
            object.__setattr__(self, mapping, dict(getattr(self, mapping)))
        declared = [name for check in self.stored_checks.values() for name in check.thresholds]
        require_criteria(self.criteria, self.context, declared)

    @property
    def context(self) -> Context:
        """What plots and reports need to know about the problem, without its model."""
        return next(iter(self.explanations.values())).require("context")  # type: ignore[no-any-return]

    @property
    def provenance(self) -> Provenance:
        """How the first explanation was made. The other methods differ in their settings."""
        return next(iter(self.explanations.values())).require("provenance")  # type: ignore[no-any-return]

    @property
    def was_interrupted(self) -> bool:
        """Whether the comparison was interrupted. The unfinished steps are listed in `failures`."""
        return UNFINISHED in self.failures.values()

    def __getitem__(self, name: str) -> Explanation:
        if name in self.explanations:
            return self.explanations[name]
        reason = self.failures.get(name) or self.skipped.get(name)
        raise KeyError(f"{name!r} has no result: {reason or 'the methods are ' + listing(self)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self.explanations)

    def __len__(self) -> int:
        return len(self.explanations)

    def having(self, part: str) -> dict[str, Any]:
        """Return one part, such as ``"attributions"``, keyed by each method that has that part."""
        return {name: getattr(self[name], part) for name in self if part in self[name].parts}

    @cached_property
    def fidelity(self) -> pd.DataFrame:
        """How closely each surrogate follows the model on held-out rows; NaN if there are none."""
        return tables.fidelity(self.having("fidelity"))

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The distance between each pair of methods' attributions: 0 if equal, √2 if unrelated.

        The diagonal is each method's noise floor: the distance between its results with two random
        seeds. It is missing if the method was not run a second time.
        """
        return tables.agreement(self.having("attributions"), self._repeats, centred=False)

    @cached_property
    def centred_agreement(self) -> pd.DataFrame:
        """`agreement` after subtracting each feature's mean from its attributions."""
        return tables.agreement(self.having("attributions"), self._repeats, centred=True)

    @cached_property
    def importances(self) -> pd.DataFrame:
        """Each feature's share of each method's total importance, with a column per method."""
        return tables.importance_shares(self.having("importances"))

    @property
    def conditional_methods(self) -> list[str]:
        """The methods whose importances allow for dependence, and so answer another question."""
        return [n for n in self.having("importances") if self[n].value_function == "conditional"]

    @cached_property
    def feature_shares(self) -> pd.DataFrame:
        """`importances` without methods that are conditional or group features, if any remain."""
        table = self.importances
        if len(self.conditional_methods) < table.shape[1]:
            table = table.drop(columns=self.conditional_methods).dropna(how="all")
        is_group = ~table.index.isin(self.context.rows.columns)
        ungrouped = table.loc[~is_group, table[is_group].isna().all()]
        shares = table if ungrouped.empty else ungrouped
        return shares.iloc[largest(shares.mean(axis=1))]

    @cached_property
    def rank_agreement(self) -> pd.DataFrame:
        """Kendall's τ-b between each pair of methods' importances: 1 if the rankings are equal.

        It is missing for two methods that group the features differently.
        """
        return tables.rank_agreement(self.importances, self.context.rows.columns)

    @cached_property
    def effects(self) -> Mapping[Name, pd.DataFrame]:
        """For each feature, a table of ``value``, ``weight`` and each method's centred effect."""
        return tables.effects(self.having("effects"), self.context)

    @cached_property
    def rank_intervals(self) -> pd.DataFrame:
        """Each feature's ``best`` and ``worst`` importance rank by method: a 95% interval."""
        return tables.rank_intervals(self.having("importances"))

    @cached_property
    def complexity(self) -> pd.Series:
        """The shares of the model's variance that are ``additive``, ``pairwise`` and ``higher``.

        They come from the best surrogates' held-out R², so ``higher`` is an upper bound.
        """
        return tables.complexity(self.fidelity)

    @cached_property
    def faithfulness(self) -> pd.DataFrame:
        """Each method's scores against the model, then those of the reference and two controls.

        ``kernel``, ``single`` and ``leave_one_out`` are infidelities (0 is best) for three ways of
        choosing coalitions. They favour Shapley values, partial dependence and occlusion
        respectively. ``deletion`` and ``insertion`` are the areas under those curves, and
        ``distance`` is the distance from the reference Shapley values. See `Evidence`.
        """
        scoring = Scoring(self.explanations, self.require_evidence())
        return pd.concat([scores_of(m, scoring) for m in all_metrics() if m.from_evidence], axis=1)

    @property
    def metrics(self) -> pd.DataFrame:
        """Every metric's scores: those of `faithfulness`, and those of any plugins."""
        parts = [None if self.evidence is None else self.faithfulness, self.stored_metrics]
        return pd.concat([pd.DataFrame(), *(p for p in parts if p is not None)], axis=1)

    @cached_property
    def suspects(self) -> Mapping[str, str]:
        """The methods that score little better than all-zero attributions, and the likely cause."""
        faults = {
            name: diagnosis.likely_fault(self[name].require("attributions").values, evidence)
            for name, evidence in self._scored.items()
        }
        return {name: fault for name, fault in faults.items() if fault}

    @cached_property
    def furthest_pair(self) -> tuple[str, str] | None:
        """The two methods that differ most, leaving out the `suspects`; None if all agree."""
        names = [name for name in self._scored if name not in self.suspects]
        gaps = {(a, b): self.agreement[a][b] for a, b in itertools.combinations(names, 2)}
        return max(gaps, key=gaps.__getitem__) if max(gaps.values(), default=0) >= AGREED else None

    @property
    def _scored(self) -> dict[str, Evidence]:
        """The evidence for each method whose attributions have a reference of their own kind."""
        found = {
            name: self.evidence and self.evidence.for_value_function(self[name].value_function)
            for name in self.having("attributions")
        }
        return {name: evidence for name, evidence in found.items() if evidence is not None}

    @property
    def extrapolation(self) -> pd.DataFrame:
        """The share of the rows that each method evaluates that are unrealistic, by feature.

        A row is unrealistic if two of its values hardly ever occur together in the data, and it
        counts for both of those features. The last column is the same share among real rows.
        """
        novelty = self.require_evidence().novelty
        return pd.DataFrame(
            {name: novelty.get(own_rows_of(name), novelty[self[name].probes]) for name in self}
            | {"(data)": novelty["data"]}
        )

    def agreement_detail(self, first: str, second: str, top: int = 3) -> AgreementDetail:
        """Return several measures of two methods' agreement, overall, by feature and by row.

        The measures of Krishna et al. compare each row's `top` most important features.
        """
        require_count("top", top)
        one, other = self._named(first), self._named(second)
        return agreement_detail(one, other, self.effects, self.evidence, top)

    def disagreement(self, first: str, second: str) -> Disagreement:
        """Return why two methods' attributions differ, as causes that sum to the difference."""
        parts = {name: self._named(name).require("attributions") for name in (first, second)}
        evidence = self.require_evidence()
        if unscored := [name for name in parts if name not in self._scored]:
            raise InputError(
                f"The gap between {first} and {second} cannot be split into causes, because there "
                f"is no reference for {self[unscored[0]].value_function} values; read the "
                "comparison's .agreement table instead."
            )
        own = {name: self._scored[name].reference for name in parts}
        return split_gap(parts, own, first, second, evidence)

    def measure(self, metric: "Callable[[Explanation, Comparison], float]") -> pd.Series:
        """Apply your own metric to each method's attributions, the reference and the controls.

        Parameters
        ----------
        metric : callable
            Takes one `Explanation` and this comparison, and returns a number.
        """
        study = self

        class Given(Metric):
            name = getattr(metric, "__name__", "score")

            def score(self, result: Explanation, scoring: Scoring) -> float:
                return metric(result, study)

        return scores_of(Given(), Scoring(self.explanations, self.require_evidence()))[Given.name]

    def require_evidence(self) -> Evidence:
        """Return the reference values that methods are scored against, or raise `InputError`."""
        if self.evidence is None:
            raise InputError(
                "These methods were not scored against the model; run xk.compare with a budget, on "
                "a model that can be called and a method that gives attributions."
            )
        return self.evidence

    def _named(self, name: str) -> Explanation:
        require_known("result", name, self.explanations)
        return self[name]

    @property
    def _repeats(self) -> Mapping[str, pd.DataFrame]:
        return {} if self.evidence is None else self.evidence.repeats

    @property
    def cost(self) -> pd.DataFrame:
        """The ``seconds`` and ``model_rows`` that each method took."""
        return pd.DataFrame([self[name].require("cost") for name in self], index=list(self))

    @cached_property
    def checks(self) -> Mapping[str, CheckResult]:
        """Each check's tables, findings and section, by the check's name."""
        return judge_all(self.stored_checks, self.criteria, self)

    @cached_property
    def findings(self) -> list[Finding]:
        """The checks' conclusions as sentences, each with its status, flagged ones first."""
        found = [finding for check in self.checks.values() for finding in check.findings]
        return sorted(found, key=lambda finding: STATUSES.index(finding.status))

    def judged_by(self, criteria: Criteria) -> "Comparison":
        """Return this comparison with its checks judged by other `Criteria`. No model is needed."""
        return replace(self, criteria=criteria)

    @cached_property
    def relativities(self) -> Mapping[Name, pd.DataFrame]:
        """For each feature, actual and expected totals and each method's effect, by ``value``.

        On a log or logit scale the effects are given as factors, whose weighted geometric mean is
        1. A numeric value is counted at the first grid point that is not below it.
        """
        return tables.relativities(self.effects, self.assessment, self.context)

    def rating_table(self, method: str) -> pd.DataFrame:
        """Return an additive surrogate as a table of effects and, on a log or logit scale, factors.

        Multiplying the base factor by the factors that apply to a row gives the surrogate's
        prediction, or its odds. Each line's ``kind`` says when that line applies.
        """
        surrogate = self._named(method).additive_surrogate()
        return rating_table(surrogate, self.context.rows.dtypes.to_dict())

    @property
    def plot(self) -> "shortcuts.ComparisonPlots":
        """The charts of this comparison, as in ``result.plot.effects()``: see `xaikit.plots`."""
        return shortcuts.comparison_plots(self)

    def to_html(self, path: PathLike) -> Path:
        """Write the review as one self-contained HTML page, and return its path.

        Like every output, it overwrites only an earlier output of the same kind. An interrupted
        comparison overwrites nothing: ``.partial`` is added to the file's name instead.
        """
        target = outputs.PAGE.destination(path, self.was_interrupted)
        return write_text(target, shortcuts.page(self))

    def to_excel(self, path: PathLike) -> Path:
        """Write the findings, the relativities and each rating table as a workbook."""
        target = outputs.WORKBOOK.destination(path, self.was_interrupted)
        return write_workbook(target, shortcuts.sheets(self))

    def to_csv(self, folder: PathLike) -> list[Path]:
        """Write the sheets of `to_excel` to a folder, as one CSV file each.

        The tables of an earlier export are replaced or removed, and no other file is touched.
        """
        return write_tables(Path(folder), shortcuts.sheets(self), self.was_interrupted)

    def to_json(self) -> str:
        """Return every table as JSON. Timings are left out, so that the text is reproducible."""
        # Reload first, so that a comparison and its saved copy give the same text: the last digit
        # of a sum depends on the order of its terms in memory.
        return shortcuts.json_text(Comparison(**saving.reloaded(self._saved_fields())))

    def save(self, path: PathLike) -> Path:
        """Save the comparison as a study, a file that `load` reads, and return its path.

        Rows are identified by their position and the problem's label, never by their index. An
        interrupted study never replaces a complete one: it has ``.partial`` added to its name,
        and is removed when a complete study is next saved to `path`.
        """
        return saving.save(path, self._saved_fields())

    def _saved_fields(self) -> dict[str, Any]:
        results, evidence = numbered(self.explanations, self.evidence)
        saved = replace(self, explanations=results, evidence=evidence, stored_checks=self.checks)
        return {part.name: getattr(saved, part.name) for part in fields(saved)}

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        title = f"{self.context.name}: {len(self)} methods on the {self.context.scale_label} scale"
        shown = {
            "Fidelity on held-out rows": self.fidelity.filter(HEADLINE_FIDELITY),
            "Distance between attributions": self.agreement,
            "Shares of importance": self.importances,
        }
        flagged = [f for f in self.findings if f.status == FLAGGED and f.check != "methods"]
        return [
            (title, None),
            *((finding.text, None) for finding in flagged),
            *((heading, table) for heading, table in shown.items() if not table.empty),
            *((f"{name} failed: {why}", None) for name, why in self.failures.items()),
            *((f"{name} does not apply: {why}", None) for name, why in self.skipped.items()),
        ]


def distinct_names(names: Iterable[str]) -> list[str]:
    """Make names unique by numbering the repeats: ``mid``, ``mid_2``."""
    taken = list(tables.RESERVED)
    for name in names:
        candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
        taken.append(next(candidate for candidate in candidates if candidate not in taken))
    return taken[len(tables.RESERVED) :]


def _require_comparable(first: Explanation, other: Explanation) -> None:
    for aspect in ("scale", "output", "background", "rows"):
        ours, theirs = (getattr(e.require("provenance"), aspect) for e in (first, other))
        if ours != theirs:
            raise InputError(
                f"{first.name} and {other.name} differ in {aspect} ({ours} and {theirs}), so they "
                "cannot be compared; explain one problem on the same rows."
            )
