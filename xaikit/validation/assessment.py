"""Assessing a model: its data and performance, overall and feature by feature."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Ints
from xaikit.data.features import Feature
from xaikit.data.grids import Segments
from xaikit.data.related import one_hot_sets
from xaikit.data.sample import Sample, digest_of
from xaikit.measures.experience import FEWEST_ROWS, Ranking, merged, neighbours_merged, pooled
from xaikit.measures.weighted import uninterpreted
from xaikit.problem.problem import Problem
from xaikit.results.assessment import Assessment
from xaikit.threads import in_parallel
from xaikit.validation.declaration import likely_mistake
from xaikit.validation.levels import unknown_levels
from xaikit.validation.overlap import overlap_of
from xaikit.validation.performance import Scored, why_unassessed


@dataclass(frozen=True)
class Groups:
    """One feature's totals, by band and by cell.

    A cell is one value of the feature's grid, and a band is a range or a set of cells.

    Attributes
    ----------
    labels : list of str
        The bands' labels.
    bands, cells : numpy.ndarray
        The totals, with a column for each band or cell. The first row holds the row counts.
    cell_into : numpy.ndarray
        For each cell, the cell that it was merged into; itself if it was not merged.
    """

    labels: list[str]
    bands: Floats
    cells: Floats
    cell_into: Ints


def grouped(bands: Segments, band_of: Ints, cells: Floats, *, merge: bool) -> Groups:
    """Sum the cells by band. If `merge` is set, merge bands and cells that have too few rows.

    Cells are merged only within a band. Otherwise, subtracting cells from their band's total could
    reveal the outcomes of a few individuals.
    """
    by_band, cell_into = merged(cells, band_of, len(bands)), np.arange(len(band_of))
    if not merge:
        return Groups(bands.labels, by_band, cells, cell_into)
    has_levels = bands.feature.levels is not None
    band_into = _merge_targets(by_band[0], np.arange(len(bands)), has_levels)
    for band in np.unique(band_into):
        members = np.flatnonzero(band_into[band_of] == band)
        if len(members) > 1:
            cell_into[members] = _merge_targets(cells[0], members, has_levels)
    labels = bands.labels if has_levels else _range_labels(bands, band_into)
    return Groups(labels, merged(by_band, band_into), merged(cells, cell_into), cell_into)


def _merge_targets(rows: Floats, members: Ints, has_levels: bool) -> Ints:
    """Return the group that each of `members` is merged into.

    `rows` counts the rows of every group. The last two groups hold other and missing values.
    """
    other, missing = len(rows) - 2, len(rows) - 1
    if has_levels:
        # A region of a group's cells has no place for other values, so its fullest cell serves.
        pool = np.searchsorted(members, other) if members[-1] >= other else rows[members].argmax()
        return members[pooled(rows[members], int(pool))]
    # Missing values come first, so that they join the lowest range if there are too few of them.
    order = np.roll(np.arange(len(members)), int(members[-1] == missing))
    into = np.empty_like(members)
    into[order] = members[order][neighbours_merged(rows[members][order])]
    return into


def _range_labels(bands: Segments, into: Ints) -> list[str]:
    """Label each band with the whole range that it covers after merging."""
    count = len(bands.points)
    is_end = into[:count] == np.arange(count)
    labels = bands.labels
    wider = replace(bands, points=bands.points[is_end]).labels if is_end.any() else ["any value"]
    for band, label in zip([*np.flatnonzero(is_end), count], wider, strict=False):
        labels[band] = label
    if into[-1] != len(into) - 1:
        labels[into[-1]] += ", or missing"
    return labels


OTHER, MISSING = "(other)", "(missing)"


def assess(problem: Problem) -> Assessment:
    """Return an `Assessment`: a profile of the data, and actual against expected totals.

    The model predicts only the data's own rows.
    """
    splits = {what: Scored(problem, rows) for what, rows in problem.splits.items()}
    unassessed = why_unassessed(problem)
    labelled = {} if unassessed else splits
    profiler = _Profiler(problem, list(splits.values()))
    features, bands, cells = zip(*in_parallel(profiler, problem.schema.values()), strict=True)
    notes = [_sampling_note(what, s) for what, s in splits.items() if s.rows.whole is not None]
    for what, scored in labelled.items():
        if clipped := problem.loss.clipped_rows(scored.response):
            notes.append(f"Log loss clips {clipped:,} predictions of 0 or 1 in {what}.")
    first, last = next(iter(splits.values())), list(splits.values())[-1].experience
    are_probabilities = 0 <= last.predicted.min() <= last.predicted.max() <= 1
    is_score = problem.loss.name == "auc" and not are_probabilities
    curves = {
        what: scored.experience.ranking.lorenz(scored.experience.actual)
        for what, scored in labelled.items()
        if scored.experience.observed.min() >= 0 < scored.experience.actual.sum()
    }
    described = {what: _describe(problem.splits[what], scored) for what, scored in splits.items()}
    performance = {what: scored.performance() for what, scored in labelled.items()}
    model, loss = problem.reader.model, problem.loss
    is_mean = not (is_score or model.predicts or loss.quantile or loss.expectile)
    return Assessment(
        data=pd.DataFrame.from_dict(described, orient="index"),
        features=pd.DataFrame(features, pd.Index(problem.features, tupleize_cols=False)),
        performance=pd.DataFrame.from_dict(performance, orient="index"),
        calibration={what: scored.by_decile() for what, scored in labelled.items()},
        lorenz=pd.DataFrame(curves),
        bands=dict(zip(problem.features, bands, strict=True)),
        cells=dict(zip(problem.features, cells, strict=True)),
        is_ratio=last.is_ratio,
        predicts_mean=is_mean,
        notes=tuple(notes),
        why_unassessed=unassessed,
        likely_mistake=likely_mistake(problem, first) if labelled and is_mean else None,
        fewest_rows=FEWEST_ROWS,
        one_hot=tuple(tuple(names) for _, names in one_hot_sets(problem.data.X)),
        totals=pd.concat([s.overall(what) for what, s in labelled.items()]) if labelled else None,
        overlap=overlap_of(problem) if len(labelled) > 1 else None,
        unknown=unknown_levels(problem, list(splits.values())[-1]),
    )


def _sampling_note(split: str, scored: Scored) -> str:
    exact = "The loss, skill and balance use every row. All other" if scored.is_whole else "All"
    sample = f"figures, including totals and hashes, use a sample of {len(scored.rows):,} rows"
    return f"The {split} rows are partitioned. {exact} {sample}."


def _describe(whole: Sample, scored: Scored) -> dict[str, Any]:
    totals, features = scored.totals, np.array(whole.digest, "S")
    rows = whole.whole.rows if whole.whole is not None and scored.is_whole else len(whole)
    return {
        "rows": rows,
        "weightless": rows - totals["exposure"].count,
        "exposure": totals["exposure"].total,
        "observed": totals["actual"].mean / totals["exposure"].mean,
        "predicted": totals["expected"].mean / totals["exposure"].mean,
        "data": digest_of(features, whole.target, whole.offset),
        # Single precision, so that another processor's rounding seldom changes it.
        "predictions": digest_of(scored.response.astype(np.float32)),
    }


class _Profiler:
    """Computes one feature's summary, bands and cells, from the training and the test split."""

    def __init__(self, problem: Problem, splits: list[Scored]) -> None:
        self._train, self._last = splits[0], splits[-1]
        self._grids = problem.grids()
        self._ranks = None
        if (experience := self._train.experience).observed.max() > experience.observed.min():
            # Rounding makes equal rates tie, such as 2 claims in a year and 1 in half a year.
            tied = experience.observed.astype(np.float32)
            self._ranks = Ranking(tied.astype(np.float64), experience.exposure).below - 0.5

    def __call__(self, feature: Feature) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
        grid = self._grids[feature.name]
        known = grid["value"].dropna()
        cells, bands = Segments(feature, feature.encode(known)), Segments.of(feature, grid)
        band_of = np.append(bands.place(known), [len(bands) - 2, len(bands) - 1])
        values = {s: feature.encode(s.rows.X[feature.name]) for s in {self._train, self._last}}
        places = {split: cells.place_encoded(encoded) for split, encoded in values.items()}

        experience = self._last.experience
        sums = experience.sums(places[self._last], len(cells))
        groups = grouped(bands, band_of, sums, merge=self._last.rows.target is not None)
        by_band = experience.table(groups.bands).set_axis(pd.Index(groups.labels, name="band"))
        by_cell = experience.table(groups.cells)
        labels = pd.Series([*known, OTHER, MISSING], dtype=object)
        by_cell.insert(0, "value", labels)
        is_moved = groups.cell_into != np.arange(len(cells))
        counted_at = labels.to_numpy()[groups.cell_into]
        counted_at[~is_moved] = None
        by_cell["counted_at"] = pd.Series(counted_at, dtype=object)
        by_cell["training_rows"] = np.bincount(places[self._train], minlength=len(cells))
        points = [*range(len(known)), -1, len(known) if len(known) < len(grid) else -1]
        by_cell.index = pd.Index(points, name="point")
        is_used = (by_cell.index >= 0) | (by_cell["rows"] + by_cell["training_rows"] > 0)

        summary = self._summary(feature, values[self._train], values[self._last])
        own = places[self._train]
        summary["alone"] = self._explained_alone(band_of[own] if feature.levels is None else own)
        return summary, by_band[by_band["rows"] > 0], by_cell[is_used]

    def _summary(self, feature: Feature, train: Floats, test: Floats) -> dict[str, Any]:
        def share(split: Scored, flags: np.ndarray) -> float:
            return float(split.experience.exposure[flags].sum() / split.experience.exposure.sum())

        summary: dict[str, Any] = dict.fromkeys(["levels", "lowest", "highest"], np.nan)
        if feature.levels is not None:
            summary["levels"] = np.count_nonzero(~np.isnan(pd.unique(feature.coarsened(train))))
        elif not np.isnan(train).all():
            ends = np.array([np.nanmin(train), np.nanmax(train)])
            summary["lowest"], summary["highest"] = feature.decode(ends)
        gaps = np.zeros(len(train), np.bool_)
        flags = {k: np.zeros(len(test), np.bool_) for k in ("missing_test", "unseen", "outside")}
        # A group's row is flagged if any of its members is.
        for (member, old), (_, new) in zip(*map(feature.by_member, (train, test)), strict=True):
            gaps |= np.isnan(old)
            flags["missing_test"] |= np.isnan(new)
            flags["unseen"] |= np.isnan(new) & ~np.isnan(old).any()
            if member.levels is not None:
                flags["unseen"] |= ~np.isin(new, pd.unique(old)) & ~np.isnan(new)
            else:
                flags["outside"] |= (new < np.fmin.reduce(old)) | (new > np.fmax.reduce(old))
        has_test = self._last is not self._train
        summary["missing"] = share(self._train, gaps)
        return summary | {k: share(self._last, f) if has_test else np.nan for k, f in flags.items()}

    def _explained_alone(self, groups: Ints) -> float:
        """Return the leave-one-out R² of predicting the target's ranks by their group means.

        Ranks are used so that a copy of a skewed target still scores near 1. Each group mean is
        shrunk towards the overall mean, which gets the weight of half an average row.
        """
        if self._ranks is None:
            return np.nan
        exposure = self._train.experience.exposure
        sums, sizes = (
            np.bincount(groups, a)[groups] - a for a in (exposure * self._ranks, exposure)
        )
        return 1 - uninterpreted(self._ranks, sums / (sizes + exposure.mean() / 2), exposure)
