"""The review: a comparison as one self-contained HTML page."""

from collections.abc import Container, Iterator
from functools import partial

from xaikit import plots
from xaikit.aliases import Name
from xaikit.comparison.comparison import Comparison
from xaikit.comparison.tables import curves_in
from xaikit.data.text import value_text
from xaikit.explaining.components import sizes_by_part
from xaikit.plots import effect, performance, regional, style, trust
from xaikit.progress import track
from xaikit.report import impact, tables
from xaikit.report.document import Chart, Document, Picture, draw, fill
from xaikit.report.headline import headline
from xaikit.results.criteria import NOT_ASSESSED, Finding, Section
from xaikit.results.explanation import Explanation

_FEATURES_CHARTED, _DIFFERENCES_CHARTED = 20, 2
Charts = Iterator[tuple[str, Chart]]


def draw_all(
    study: Comparison, sections: Container[str], features: list[Name], lead: Explanation | None
) -> dict[str, list[Picture]]:
    """Draw the review's charts, and return them keyed by section or by a feature's HTML anchor."""
    makers = {
        "performance": _performance(study),
        "features": _effects(study, features),
        "importances": _importances(study, lead),
        "regions": _regions(study),
        "agreement": _agreement(study),
        "trust": _trust(study),
        "challenger": _challenger(study),
        "components": _components(study, lead),
        **{key: _performance(study, key, name) for key, name in _part_names(study).items()},
    }
    charts = [chart for section, made in makers.items() if section in sections for chart in made]
    pictures: dict[str, list[Picture]] = {}
    for place, chart in track(charts):
        pictures.setdefault(place, []).append(draw(chart))
    return pictures


def _part_names(study: Comparison) -> dict[str, str]:
    """Return the names of a product's parts that were scored, by the keys of their sections."""
    names = [name for name, part in study.parts.items() if not part.assessment.performance.empty]
    return {f"part-{number}": name for number, name in enumerate(names, start=1)}


def _split_method(study: Comparison, lead: Explanation | None) -> Explanation | None:
    """Return a method whose attributions are split by part: the lead method, if its are."""
    methods = [lead, *(study[name] for name in study.having("attributions"))]
    split = (m for m in methods if m is not None and m.require("attributions").components)
    return next(split, None)


def _components(study: Comparison, lead: Explanation | None) -> Charts:
    method = _split_method(study, lead)
    assert method is not None
    top = min(study.context.rows.shape[1], _FEATURES_CHARTED)
    text = "Each feature's mean absolute attribution, by part. The table below has the numbers."
    chart = partial(plots.components, method, top=top)
    yield "components", Chart(chart, style.size_for_rows(top + 3, width=9), text)


def _performance(study: Comparison, key: str = "performance", part: str | None = None) -> Charts:
    found = study.assessment if part is None else study.parts[part].assessment
    assert found is not None
    deciles = found.calibration[found.split].iloc[[0, -1]]
    actual, expected = (
        " to ".join(map(value_text, deciles[total] / deciles["exposure"]))
        for total in ("actual", "expected")
    )
    text = (
        "From the lowest decile of the predictions to the highest, the mean prediction runs from "
        f"{expected}, and the mean target from {actual}."
    )
    yield key, Chart(partial(study.plot.calibration, part=part), performance.SIZE, text)
    if not found.lorenz.empty:
        half = found.lorenz[found.split][0.5]
        text = (
            "The Lorenz curve: the half of the exposure with the lowest predictions has "
            f"{half:.0%} of the target."
        )
        yield key, Chart(partial(study.plot.lorenz, part=part), performance.SIZE, text)


def _effects(study: Comparison, features: list[Name]) -> Charts:
    factors = study.context.multiplies
    for number, name in enumerate(features, start=1):
        if name in study.effects:
            methods = list(curves_in(study.effects[name]).columns)
            curves = study.relativities[name][methods]
            low, high = (value_text(end) for end in (curves.min().min(), curves.max().max()))
            text = (
                f"The {'relativity' if factors else 'effect'} of {name} by {', '.join(methods)} "
                f"runs from {low} to {high}. The table below has the numbers."
            )
            chart = partial(plots.effects, study, name, factors=factors)
            yield f"feature-{number}", Chart(chart, effect.SIZE, text)


def _importances(study: Comparison, lead: Explanation | None) -> Charts:
    shown = study.importances.index[:_FEATURES_CHARTED]
    size = style.size_for_rows(len(shown) + 2, width=9)
    text = f"Each method's share of importance for {', '.join(map(str, shown))}, largest first."
    yield "importances", Chart(partial(plots.importances, study, top=len(shown)), size, text)
    if lead is not None:
        text = f"The attributions of {lead.name} for every explained row, by feature."
        yield "beeswarm", Chart(partial(plots.beeswarm, lead, top=len(shown)), size, text)


def _with_regions(study: Comparison) -> list[Explanation]:
    return [study[name] for name in study if regional.has_regions(study[name])]


def _regions(study: Comparison) -> Charts:
    for result in _with_regions(study):
        if result.surrogate is not None and len(result.tables["regions"]) > 1:
            for name in regional.most_varied(result)[:_DIFFERENCES_CHARTED]:
                chart = partial(plots.regional_effects, result, name)
                text = f"The effect of {name} in each region."
                yield (
                    f"regions of {result.name}",
                    Chart(chart, regional.size_of_effects(result), text),
                )


def _agreement(study: Comparison) -> Charts:
    matrices = {"attributions": study.agreement, "importances": study.rank_agreement}
    size = trust.size_for(max(map(len, matrices.values())))
    for of, table in matrices.items():
        if len(table) > 1:
            text = f"How closely the methods' {of} agree. The tables below have the numbers."
            yield "agreement", Chart(partial(plots.agreement, study, of), size, text)


def _trust(study: Comparison) -> Charts:
    size = (5.4, 3.9)
    text = "Each method's deletion curve, beside the controls'. The table above has their areas."
    yield "trust", Chart(study.plot.curves, size, text)
    if pair := study.furthest_pair:
        gap = study.disagreement(*pair)
        yield "trust", Chart(partial(gap.plot, top=7), size, gap.sentence)


def _challenger(study: Comparison) -> Charts:
    assert study.challenge is not None
    challenge, size = study.challenge, performance.SIZE
    if not challenge.performance.empty:
        text = (
            "The target and both models' predictions, by decile of their difference. The table "
            "below has the numbers."
        )
        yield "challenger", Chart(study.plot.double_lift, size, text)
    text = (
        "The share of the exposure by how far its prediction would move. The table below has the "
        "quantiles."
    )
    yield "challenger", Chart(study.plot.dislocation, size, text)
    if challenge.impact is None and (explanation := challenge.explanation) is not None:
        leading = explanation.require("importances").values.nlargest(_DIFFERENCES_CHARTED).index
        for name in leading:
            chart = partial(plots.effects, explanation, name, factors=challenge.is_ratio)
            text = f"The partial effect of {name} on the challenger's difference from the model."
            yield "difference", Chart(chart, effect.SIZE, text)


_STANDARD_SECTIONS = {
    "data": "Data",
    "performance": "Performance",
    "features": "Features",
    "importances": "Importances",
    "components": "Attributions by part",
    "rows": "Sample rows",
    "surrogates": "Surrogates",
    "regions": "Regions",
    "agreement": "Agreement",
    "trust": "Trust",
    "challenger": "Challenger",
}
_CLOSING_SECTIONS = {"methods": "Methods and cost", "provenance": "Provenance"}


def render(study: Comparison, part_titled: str | None = None) -> str:
    """Return the review as HTML. It loads no other file, and is complete without JavaScript.

    With `part_titled`, return only its body, under that heading, to be part of another page.
    """
    assessment, lead = study.assessment, tables.lead_method(study)
    features, split, parts = tables.features(study), _split_method(study, lead), _part_names(study)
    has = {
        "data": assessment is not None,
        "performance": assessment is not None and not assessment.performance.empty,
        "features": bool(features),
        "importances": not study.importances.empty,
        "components": split is not None,
        "rows": lead is not None,
        "surrogates": not study.fidelity.empty,
        "regions": bool(_with_regions(study)),
        "agreement": max(len(study.agreement), len(study.rank_agreement)) > 1,
        "trust": study.evidence is not None,
        "challenger": study.challenge is not None,
    }
    sections = {key: title for key, title in _STANDARD_SECTIONS.items() if has[key]}
    sections |= {key: f"Part: {name}" for key, name in parts.items()}
    part_keys = {name: key for key, name in parts.items()}
    pages, places = {}, dict[int, tuple[str, bool]]()
    for number, check in enumerate(study.checks.values()):
        key = check.section if isinstance(check.section, str) else f"check-{number}"
        if isinstance(check.section, Section):
            sections[key], pages[key] = check.section.title, _page_of(check.section)
        keys = {} if key in pages else part_keys
        places |= {id(f): (keys.get(f.part or "", key), check.are_shares) for f in check.findings}
    sections |= _CLOSING_SECTIONS
    versions: dict[str, str] = {}
    for name in study:
        versions |= study[name].require("provenance").versions
    return fill(
        "review.html",
        script="review.js",
        part_titled=part_titled,
        study=study,
        context=study.context,
        assessment=assessment,
        challenge=study.challenge,
        impact_parts=impact.review_parts(study.challenge.impact if study.challenge else None),
        sections=sections,
        headline=headline(study.findings),
        pages=pages,
        findings=[_shown(f, *places[id(f)], sections, features) for f in study.findings],
        features=features,
        pictures=draw_all(study, sections, [f.name for f in features], lead),
        lead=lead,
        regional=_with_regions(study),
        part_names=parts,
        split=split,
        sizes_by_part=split and sizes_by_part(split),
        examples=tables.examples(study, lead) if lead else [],
        rank_range=partial(tables.rank_range, study),
        pairs=tables.pairs(study),
        versions=versions,
    )


def _page_of(section: Section) -> Document:
    page = Document(section.title)
    page.add(section, heading=False)
    return page


def _shown(
    finding: Finding,
    key: str,
    is_share: bool,
    sections: dict[str, str],
    features: list[tables.FeatureView],
) -> tuple[Finding, str, tuple[str, object] | None]:
    """Return a finding, its threshold as text, and the anchor and title of any evidence for it."""
    threshold = finding.threshold or 0
    text = "" if not threshold else f"{100 * threshold:g}%" if is_share else f"{threshold:g}"
    if key not in sections or finding.status == NOT_ASSESSED:
        return finding, text, None
    anchors = {feature.name: feature.anchor for feature in features if key == "features"}
    links = ((anchors[name], name) for name in finding.features if name in anchors)
    return finding, text, next(links, (key, sections[key]))
