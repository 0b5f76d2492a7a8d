"""Permutation importance."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Floats, Ints, Name, blocks, track
from xaikit_explainers.common import require_optional_counts
from xaikit_explainers.losses import (
    LABEL_FREE,
    MAX_MODEL_ROWS,
    chosen_loss,
    finite_loss,
    loss_notes,
    require_loss,
)

if TYPE_CHECKING:
    from xaikit_explainers.scorers import Score

_ENOUGH_DRAWS = 500_000  # rows times repeats
_ROUNDING = 1e-12

# Yields the donors of each group of features, of shape (repeats, rows).
Donors = Callable[[xk.Problem, xk.Sample, list[list[Name]]], Iterator[Ints]]


@dataclass(frozen=True)
class Permutation:
    """Permutation importance: the increase in loss when a feature's values come from other rows.

    The loss is computed on the problem's test rows or, if there are none, on its data. The
    replacement values come from background rows drawn by weight. Standard errors are computed from
    the change in each row's loss.

    There is also a label-free form, which needs no target: √(mean(d²) / 2), where d is the change
    in the link-scale prediction. It is in the units of that prediction. It is used when there is no
    target, or when `xaikit.compare` has no test rows on which a loss would be meaningful.

    Parameters
    ----------
    repeats : int, optional
        The number of replacement values per row. By default 5, or fewer from 125,000 rows, where
        more repeats hardly reduce the error.
    loss : str or callable, optional
        See `xaikit.extend.as_loss`; by default the problem's loss. ``"prediction"`` selects the
        label-free form.
    groups : mapping, optional
        From a group's name to the features to permute together. Others are permuted one at a time.
    max_rows : int, optional
        The maximum number of rows to score. By default all, except that a black box is asked for at
        most 20 million predictions.
    name : str
        The name of this explainer in results and comparisons.
    scoring : str, scorer, list or dict, optional
        One or several scikit-learn scorers, such as ``"roc_auc"``, to use in place of a loss. The
        importances are the decrease in the first score. ``tables["scores"]`` has them for every
        scorer, computed from the same predictions.

    References
    ----------
    Breiman, L. (2001). Random forests. Machine Learning 45(1), 5–32.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from xaikit_explainers import Permutation
    >>> data = pd.DataFrame({"age": [20, 30, 40, 50], "power": [1, 3, 3, 1]})
    >>> data["cost"] = 2.0 * data["age"]
    >>> problem = xk.Problem(lambda X: 2.0 * X["age"], data, target="cost")
    >>> importances = xk.explain(problem, Permutation()).importances
    >>> importances.kind
    'loss increase'
    >>> bool(importances.values["age"] > 0), float(importances.values["power"])
    (True, 0.0)
    """

    repeats: int | None = None
    loss: str | Callable[..., Any] | None = None
    groups: Mapping[Name, Sequence[Name]] | None = None
    max_rows: int | None = None
    name: str = "permutation"
    scoring: Any = None
    estimator: ClassVar[str] = "permutation"
    first_choice: ClassVar[bool] = True
    _is_tested: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_optional_counts(repeats=self.repeats, max_rows=self.max_rows)
        require_loss(self.loss)
        if self.scoring is not None and self.loss is not None:
            raise xk.InputError("Permutation takes a loss or scoring, but not both; leave one out.")
        self._scorers()
        if self.groups is not None and not isinstance(self.groups, Mapping):
            raise xk.InputError("groups must be a dict from each group's name to its features.")

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Compute the importance of every feature or group. `rows` is not used."""
        groups, scores = self._groups(problem), self._scores(problem)
        losses: list[xk.Loss | None] = [score.loss for score in scores.values()]
        losses = losses or [chosen_loss(problem, self.loss)]
        loss = losses[0]
        population = problem.scoring.without_zero_weights()
        size = len(population) if population.whole is None else population.whole.rows
        count = self.repeats or min(max(-(-_ENOUGH_DRAWS // size), 1 + self._is_tested), 5)
        per_row = count * len(groups)
        usual = MAX_MODEL_ROWS // per_row if problem.engine.route == "blackbox" else size
        most = self.max_rows or problem.afford(usual, per_row)
        rng = problem.rng("permutation")
        donors, sample = self._donors(problem, count, rng), population.subsample(most, rng)
        for each in filter(None, losses):
            each.check_target(np.asarray(sample.target))
        is_whole = most >= size and all(each.is_by_row for each in filter(None, losses))
        scorer = _Scorer(list(groups.values()), losses, donors, self._is_tested)
        found = problem.total(scorer, sample) if is_whole else scorer(problem, sample)

        labels = pd.Index(list(groups), tupleize_cols=False)
        changes = [
            pd.DataFrame(
                [(found[n, at].mean, found[n, at].stderr) for at in range(len(groups))],
                labels,
                ["value", "stderr"],
            )
            for n in range(len(losses))
        ]
        means, stderr = (changes[0][column].rename(None) for column in ("value", "stderr"))
        tables = {}
        if scores:
            by_scorer = {
                name: change.assign(baseline=score.constant - found[n, "baseline"].mean)
                for n, ((name, score), change) in enumerate(
                    zip(scores.items(), changes, strict=True)
                )
            }
            tables["scores"] = pd.concat(by_scorer, names=["scorer", "feature"]).reset_index()
            unit, _, _, _, baseline = tables["scores"].iloc[0]
            importances = xk.Importances(
                means, "score decrease", stderr=stderr, baseline=float(baseline), unit=unit
            )
        elif loss is None:
            roots = means**0.5
            stderr = (stderr / (2 * roots)).fillna(0.0)
            importances = xk.Importances(roots, "prediction change", stderr=stderr)
        else:
            baseline = found[0, "baseline"].mean
            importances = xk.Importances(
                means, "loss increase", stderr=stderr, baseline=baseline, unit=loss.label
            )
        tests = [found["test", at] for at in range(len(groups)) if ("test", at) in found]
        importances, notes = self._completed(problem, importances, tests)
        scored, notes = found["rows"], [*loss_notes(problem, loss, found["clipped"]), *notes]
        if not is_whole and scored < size:
            notes.append(f"Scores {scored:,} of the {size:,} rows.")
        loss_name = LABEL_FREE if loss is None else loss.name
        settings = {"loss": loss_name, "rows": scored, "repeats": count}
        return xk.Explanation(
            importances=importances, tables=tables, settings=settings, notes=notes
        )

    def _scorers(self) -> dict[str, Any]:
        if self.scoring is None:
            return {}
        from xaikit_explainers.scorers import named_scorers  # scikit-learn is slow to import

        return named_scorers(self.scoring)

    def _scores(self, problem: xk.Problem) -> "dict[str, Score]":
        if self.scoring is None:
            return {}
        from xaikit_explainers.scorers import as_score

        return {name: as_score(name, one, problem) for name, one in self._scorers().items()}

    def _groups(self, problem: xk.Problem) -> dict[Name, list[Name]]:
        given = self.groups or {}
        groups = {name: problem.schema.names(members) for name, members in given.items()}
        grouped = {member for members in groups.values() for member in members}
        singles = [name for name in problem.features if name not in grouped]
        for name, members in groups.items():
            if not members:
                raise xk.InputError(f"The group {name!r} is empty; list its features.")
            if name in singles:
                raise xk.InputError(f"{name!r} names both a group and a feature; rename the group.")
        return groups | {name: [name] for name in singles}

    def _donors(self, problem: xk.Problem, repeats: int, rng: np.random.Generator) -> Donors:
        return partial(_any_rows, rng.integers(2**63, size=repeats).tolist())

    def _completed(
        self, problem: xk.Problem, importances: xk.Importances, tests: list[xk.Tally]
    ) -> tuple[xk.Importances, list[str]]:
        """Return the importances with any p-values, and notes on those."""
        return importances, []


def _any_rows(
    keys: list[int], problem: xk.Problem, rows: xk.Sample, groups: list[list[Name]]
) -> Iterator[Ints]:
    """Draw donors by weight, with a random seed for each repeat. All groups get the same ones."""
    return repeat(np.array([problem.background.draw_for(rows.numbers, key) for key in keys]))


@dataclass(frozen=True)
class _Scorer:
    """Sums the change in each loss for each group of features, keyed by the positions of both.

    If the only loss is None, it sums half the squared change in the link-scale prediction instead.
    If `is_tested`, it also sums the first loss's change for the mean prediction of two donors.
    """

    groups: list[list[Name]]
    losses: Sequence[xk.Loss | None]
    donors: Donors
    is_tested: bool

    def __call__(self, problem: xk.Problem, rows: xk.Sample) -> dict[Any, Any]:
        engine, has_loss = problem.engine, self.losses[0] is not None
        drawn = self.donors(problem, rows, self.groups)
        own = engine.response(rows) if has_loss else engine.predict(rows)
        clipped = 0

        def score(loss: xk.Loss | None, predictions: Floats) -> xk.Estimate:
            nonlocal clipped
            if loss is None or rows.target is None:
                return xk.Estimate((predictions - own) ** 2 / 2, rows.weights)
            clipped += loss.clipped_rows(predictions)
            return finite_loss(loss, rows, predictions)

        may_rank = any(not loss.is_by_row for loss in filter(None, self.losses))
        permuted = partial(engine.permuted, response=has_loss, keep_ties=may_rank)
        baselines = [score(loss, own) for loss in self.losses]
        found: dict[Any, Any] = {"rows": len(rows)}
        found |= {(n, "baseline"): xk.Tally.of(baseline) for n, baseline in enumerate(baselines)}
        for position, features in enumerate(track(self.groups)):
            sums = [np.zeros(len(baseline.values)) for baseline in baselines]
            donors, predicted = next(drawn), np.zeros(len(rows))
            for part in blocks(len(donors), 5):
                for predictions in permuted(rows, features, donors[part]):
                    predicted += predictions - own
                    for total, loss in zip(sums, self.losses, strict=True):
                        total += score(loss, predictions).values
            for n, (total, baseline) in enumerate(zip(sums, baselines, strict=True)):
                mean = xk.Estimate(total / len(donors), baseline.weights)
                found[n, position] = xk.Tally.of(mean - baseline)
            if self.is_tested and (first := self.losses[0]) is not None:
                # Averaging k predictions removes 1 − 1/k of their noise from the loss.
                repeats, single = len(donors), sums[0] / len(donors)
                noise = single - finite_loss(first, rows, own + predicted / repeats).values
                change = single - noise * repeats / (2 * (repeats - 1)) - baselines[0].values
                change[np.abs(change) <= _ROUNDING * np.abs(single)] = 0
                found["test", position] = xk.Tally.of(xk.Estimate(change, baselines[0].weights))
        return found | {"clipped": clipped}
