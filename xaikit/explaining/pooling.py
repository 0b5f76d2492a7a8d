"""Pooling the folds' explanations into one: rows by their own fold, and the rest as means."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.sample import Sample
from xaikit.measures.p_values import stouffer
from xaikit.problem.folds import Folds, rows_for
from xaikit.results.explanation import Context, Cost, Explanation
from xaikit.results.parts import Attributions, Effects, Importances, with_link


class FoldRows:
    """The rows to explain, divided between the folds.

    Attributes
    ----------
    rows : Sample
        All the rows to explain.
    own : dict
        The rows that each fold explains. A fold that has none gets a stand-in, since it still has
        effects. Nothing about that row is kept.
    positions : dict
        The positions in `rows` of each fold's rows, for the folds that have any.
    weights, row_weights : dict
        Each fold's total weight in the data, and among the explained rows.
    """

    def __init__(self, folds: Folds, rows: Any) -> None:
        self._folds = folds
        self.rows, codes = folds.rows(rows)
        places = {name: np.flatnonzero(codes == code) for code, name in enumerate(folds)}
        self.positions = {name: at for name, at in places.items() if len(at)}
        self.row_weights = {name: self.rows.weights[at].sum() for name, at in places.items()}
        self.weights = {name: problem.scoring.weights.sum() for name, problem in folds.items()}
        self.own: dict[Name, Sample] = {}
        for name, problem in folds.items():
            own = rows_for(problem, self.rows, places[name]) if name in self.positions else None
            if own is not None and not own.weights.any():
                own = replace(own, weights=np.ones(len(own)))
            self.own[name] = problem.rows(1) if own is None else own

    def by_row(self, tables: Mapping[Name, Any]) -> Any:
        """Join the folds' tables or arrays, which have a line per row, in the order of the rows."""
        parts = [tables[name] for name in self.positions]
        order = np.argsort(np.concatenate(list(self.positions.values())))
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)[order]
        return pd.concat(parts, join="inner").iloc[order]

    def attributions(self, parts: Mapping[Name, Attributions]) -> Attributions:
        """Join the folds' attributions. The base is given by row, unless all have the same."""
        first, joined = next(iter(parts.values())), {}
        for field in fields(Attributions):
            tables = {name: getattr(part, field.name) for name, part in parts.items()}
            if all(isinstance(table, pd.DataFrame | pd.Series) for table in tables.values()):
                joined[field.name] = self.by_row(tables)
            elif isinstance(getattr(first, field.name), Mapping):
                keys = getattr(first, field.name)
                joined[field.name] = {
                    key: self.by_row({name: held[key] for name, held in tables.items()})
                    for key in keys
                }
        bases, index = self.by_row({n: part.bases for n, part in parts.items()}), self.rows.X.index
        joined["base"] = pd.Series(bases, index, name="base") if np.ptp(bases) else float(bases[0])
        joined["weights"] = pd.Series(self.rows.weights, index, name="weight")
        pooled = replace(first, **joined, additive=all(part.additive for part in parts.values()))
        link = next(iter(self._folds.values())).link
        return with_link(pooled, link.name, link.inverse)

    def pool(self, results: Mapping[Name, Explanation], context: Context) -> Explanation:
        """Return one explanation of all the rows."""
        first, parts = next(iter(results.values())), dict[str, Any]()
        explaining = {name: results[name] for name in self.positions}

        def each(part: str, among: Mapping[Name, Explanation] = results) -> dict[Name, Any]:
            found = {name: getattr(result, part) for name, result in among.items()}
            return {} if any(value is None for value in found.values()) else found

        notes = self._notes(results)
        if len(explaining) < len(results):
            notes.append(
                f"The explained rows are in {len(explaining)} of the {len(results)} folds."
            )
        # What a method with attributions says of importance, it says of the explained rows.
        shares = self.row_weights if each("attributions") else self.weights
        shares = {name: weight for name, weight in shares.items() if weight}
        if found := each("attributions"):
            part = self.attributions(found)
            # A surrogate's attributions add up to that surrogate, which is not kept.
            parts["attributions"] = replace(part, additive=part.additive and not each("surrogate"))
        if found := each("importances"):
            parts["importances"] = _importances(found, shares)
        if found := each("effects"):
            parts["effects"], left_out = self._effects(found)
            notes += [f"The folds have no common effect of {key}." for key in left_out]
        if found := each("fidelity"):
            table = weighted_mean(found, self.weights)
            counts = table.columns.intersection(["rows", "unseen_rows"])
            table[counts] = sum(own.reindex(columns=counts) for own in found.values())
            parts["fidelity"] = table
            notes.append("Each fold has its own surrogate, so only their mean fidelity is kept.")
        if found := each("interactions"):
            strengths = weighted_mean(found, shares, absent=0.0).rename("strength")
            parts["interactions"] = strengths.sort_values(ascending=False, kind="stable")
        if found := each("rules", explaining):
            parts["rules"] = _stacked(found)
        tables = each("tables", explaining)
        titles = dict.fromkeys(title for own in tables.values() for title in own)
        costs, pooled = each("cost").values(), self._folds.pooled
        provenance = replace(
            first.require("provenance"),
            rows=f"{len(self.rows):,} rows, {self.rows.digest}",
            route=pooled.engine.route,
            route_reason=pooled.engine.route_reason,
        )
        return Explanation(
            **parts,
            tables={
                title: _stacked({name: own[title] for name, own in tables.items() if title in own})
                for title in titles
            },
            settings=first.settings,
            probes=first.probes,
            notes=(*notes, *pooled.notes),
            name=first.name,
            cost=Cost(sum(c.seconds for c in costs), sum(c.model_rows for c in costs)),
            provenance=provenance,
            context=context,
        )

    def _notes(self, results: Mapping[Name, Explanation]) -> list[str]:
        return notes_by_fold(
            {
                name: [note for note in result.notes if note not in self._folds[name].notes]
                for name, result in results.items()
            }
        )

    def _effects(self, parts: Mapping[Name, Effects]) -> tuple[Effects, list[Name]]:
        """Return the mean effects with their spread, and the features whose grids differ."""
        tables, left_out = {}, []
        for key in dict.fromkeys(key for part in parts.values() for key in part):
            own = {name: part[key] for name, part in parts.items() if key in part}
            first = next(iter(own.values()))
            # As text, so that pairs of values are equal even if one is missing.
            is_common = len({tuple(map(str, table["value"])) for table in own.values()}) == 1
            if len(own) < len(parts) or not is_common:
                left_out.append(key)
                continue
            numbers = {n: t.drop(columns="value").select_dtypes("float") for n, t in own.items()}
            curves = pd.DataFrame(np.transpose([t["effect"] for t in own.values()]), first.index)
            tables[key] = first.assign(
                **dict(weighted_mean(numbers, self.weights).items()),
                spread=curves.std(axis=1),
                lowest=curves.min(axis=1),
                highest=curves.max(axis=1),
            )
        explaining = [parts[name] for name in self.positions]
        shown = np.concatenate([at[list(parts[n].ice_rows)] for n, at in self.positions.items()])
        order = np.argsort(shown)
        ice = {
            key: pd.concat([part.ice[key] for part in explaining]).iloc[order]
            for key in tables
            if len(shown) and all(key in part.ice for part in explaining)
        }
        return Effects(tables, ice, tuple(shown[order].tolist())), left_out


def notes_by_fold(notes: Mapping[Name, Sequence[str]]) -> list[str]:
    """Return each distinct note once, naming its folds unless all of them have it."""
    found = []
    for note in dict.fromkeys(note for own in notes.values() for note in own):
        folds = [str(name) for name, own in notes.items() if note in own]
        where = f"Fold{'s' * (len(folds) > 1)} {', '.join(folds)}"
        found.append(f"{'Each fold' if len(folds) == len(notes) else where}: {note}")
    return found


def weighted_mean(
    tables: Mapping[Name, Any], weights: Mapping[Name, float], absent: float = np.nan
) -> Any:
    """Return the mean of the folds' tables, matched by label. Folds without weight are left out."""
    used = [name for name in tables if weights.get(name)]
    total, index = sum(weights[name] for name in used), tables[used[0]].index
    for name in used:
        index = index.union(tables[name].index, sort=False)
    return sum(tables[n].reindex(index, fill_value=absent) * (weights[n] / total) for n in used)


def _importances(parts: Mapping[Name, Importances], weights: Mapping[Name, float]) -> Importances:
    used, first = [parts[name] for name in weights], parts[next(iter(weights))]
    shares: Floats = np.array(list(weights.values())) / sum(weights.values())
    by_fold = pd.concat([part.values for part in used], axis=1, sort=False).fillna(0.0)
    by_fold.columns = pd.Index(list(weights), name="fold", tupleize_cols=False)
    stderr = baseline = None
    if len(errors := [part.stderr for part in used if part.stderr is not None]) == len(used):
        stderr = (pd.concat(errors, axis=1, sort=False) * shares).pow(2).sum(axis=1) ** 0.5
    if first.baseline is not None:
        baseline = float(shares @ np.array([part.baseline for part in used]))
    values = (by_fold * shares).sum(axis=1)
    p_values = None
    if len(tests := [part.p_values for part in used if part.p_values is not None]) == len(used):
        table = pd.concat(tests, axis=1, sort=False)
        p_values = pd.Series(stouffer(table.to_numpy(), shares), table.index)
    pooled = replace(first, values=values, stderr=stderr, baseline=baseline, by_fold=by_fold)
    return replace(pooled, p_values=p_values)


def _stacked(tables: Mapping[Name, pd.DataFrame]) -> pd.DataFrame:
    """Put the folds' tables one under the other, with a last column ``fold``."""
    is_numbered = all(isinstance(table.index, pd.RangeIndex) for table in tables.values())
    folds: Any = [name for name, table in tables.items() for _ in range(len(table))]
    filled = [table for table in tables.values() if len(table)] or list(tables.values())
    return pd.concat(filled, ignore_index=is_numbered).assign(fold=folds)
