"""The explainer that prunes candidate rules and chooses a few of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Bools, Floats, Ints, require_count, track
from xaikit_explainers.neighbours import Neighbourhood
from xaikit_explainers.rules.conditions import (
    Rule,
    RuleList,
    Space,
    candidate_rules,
    covers,
    distinct,
)

# As in inTrees, a condition is kept only if dropping it raises the rule's error by this share.
_DECAY = 0.05
_MIN_COVERAGE = 0.01
_MAX_OVERLAP = 0.7


def prune(rule: Rule, placed: Ints, error: Callable[[Bools], float], longest: int) -> Rule:
    """Return a rule without the conditions that hardly lower its `error`.

    The least useful conditions are also dropped until at most `longest` remain.
    """
    met = {at: allowed[placed[at]] for at, allowed in rule.items()}
    current = error(np.all(list(met.values()), axis=0))
    while len(met) > 1:
        without = {at: error(np.all([f for k, f in met.items() if k != at], axis=0)) for at in met}
        weakest = min(reversed(without), key=without.__getitem__)
        if len(met) <= longest and without[weakest] > current * (1 + _DECAY):
            break
        current = without[weakest]
        del met[weakest]
    return {at: rule[at] for at in met}


def rule_list(
    rules: Sequence[Rule], placed: Ints, predicted: Floats, weights: Floats, most: int, longest: int
) -> list[Rule]:
    """Return an ordered list of up to `most` rules, followed by a rule that covers every row.

    Among the rows that earlier rules do not cover, each rule is chosen to separate a group whose
    predictions are alike and differ from the rest.
    """
    shares = weights / weights.sum()
    centred = predicted - shares @ predicted
    moments = np.array([shares, shares * centred, shares * centred**2])
    floor = 1e-9 * moments[2].sum()

    def variance(flags: Bools) -> float:
        mass, total, squares = moments @ flags
        return float(max(squares / mass - (total / mass) ** 2, floor)) if mass > 0 else np.inf

    pruned = distinct(prune(rule, placed, variance, longest) for rule in track(rules))
    covered = np.array([covers(rule, placed) for rule in pruned]).reshape(-1, len(predicted))
    chosen, left = [], np.ones(len(predicted), np.bool_)
    for _ in range(most if pruned else 0):
        mass, total, squares = moments[:, left] @ covered[:, left].T
        all_mass, all_total, _ = moments @ left
        with np.errstate(all="ignore"):
            inside, outside = total**2 / mass, (all_total - total) ** 2 / (all_mass - mass)
            gain = inside + outside - all_total**2 / all_mass
            # Later rules cannot explain the variance within this one, so it is penalised.
            merit = gain - (squares - inside)
        usable = (mass >= _MIN_COVERAGE) & (all_mass - mass >= _MIN_COVERAGE) & (gain > floor)
        if not usable.any():
            break
        best = int(np.where(usable, merit, -np.inf).argmax())
        chosen.append(pruned[best])
        left &= ~covered[best]
    return [*chosen, {}]


def local_rules(
    rules: Sequence[Rule], placed: Ints, squares: Floats, most: int, longest: int
) -> list[Rule]:
    """Choose rules that overlap little, and under which the prediction stays near the row's.

    `squares` holds the squared difference between each nearby sample's prediction and the row's.
    """
    penalty = 0.02 * squares.mean()

    def error(flags: Bools) -> float:
        count = np.count_nonzero(flags)
        if (coverage := count / len(flags)) < _MIN_COVERAGE:
            return np.inf
        # The mean squared difference, with a penalty for covering few samples.
        return float((squares @ flags / count + penalty) / coverage**0.25)

    pruned = distinct(prune(rule, placed, error, longest) for rule in rules)
    covered = [covers(rule, placed) for rule in pruned]
    scores = [error(flags) for flags in covered]
    baseline = error(np.ones(len(squares), np.bool_))
    chosen: list[int] = []
    for at in np.argsort(scores, kind="stable").tolist():
        overlaps = (
            (covered[at] & covered[k]).sum() / (covered[at] | covered[k]).sum() for k in chosen
        )
        if len(chosen) < most and scores[at] < baseline and max(overlaps, default=0) < _MAX_OVERLAP:
            chosen.append(at)
    return [pruned[at] for at in chosen]


_MAX_ROWS, _MAX_CANDIDATES = 10_000, 2000


@dataclass(frozen=True)
class Rules:
    """Decision rules: a few for each of some rows, and one rule list for the whole model.

    The candidate rules are the paths of the model's own trees. If it has none, they come from a
    random forest fitted to its link-scale predictions. They are pruned as in inTrees.

    A row's rules are chosen on random samples near the row, and scored on other such samples. The
    rule list is the surrogate model: a row gets the prediction of the first rule that it satisfies.
    The list is chosen on the data, and scored on the test rows if there are any.

    The result's ``rules`` table has the ``scope`` (local or global), the explained ``row`` and the
    text of the ``rule``. Its other columns describe the rows that the rule covers:

    - ``coverage``: their share of the total weight.
    - ``prediction``: the rule's prediction for them, on the link scale.
    - ``error``: the root mean square difference between that and the model's predictions.
    - ``precision``: the share for which the model and the rule are on the same side of the base.
    - ``fidelity``: the share of the squared error that the rule removes.

    Parameters
    ----------
    local : int
        How many of the explained rows, counted from the first, get rules of their own.
    per_row, in_list : int
        The maximum number of rules for one row, and in the rule list.
    conditions : int
        The maximum number of features in a rule.
    samples : int
        The number of model predictions for each row that gets its own rules.
    name : str
        The name of this explainer in results and comparisons.

    References
    ----------
    Deng, H. (2014). Interpreting tree ensembles with inTrees. arXiv:1408.5456.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from xaikit_explainers import Rules
    >>> data = pd.DataFrame({"age": [20, 30, 40, 50], "power": [1, 3, 3, 1]})
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit(data, [1.0, 1.0, 5.0, 5.0])
    >>> result = xk.explain(xk.Problem(tree, data), Rules(local=0))
    >>> result.rules[["rule", "prediction", "coverage"]]
            rule  prediction  coverage
    0   age ≤ 30         1.0       0.5
    1  otherwise         5.0       0.5
    """

    local: int = 10
    per_row: int = 3
    in_list: int = 12
    conditions: int = 3
    samples: int = 4000
    name: str = "rules"
    exempt_from: ClassVar[dict[str, str]] = {
        "recovers_a_glm": "A dozen rules only approximate a straight line.",
        "missing_values": "That check expects exact values, and rules only approximate a model.",
    }

    def __post_init__(self) -> None:
        for setting, least in (("local", 0), ("per_row", 1), ("in_list", 1), ("conditions", 1)):
            require_count(setting, getattr(self, setting), least)
        require_count("samples", self.samples, least=200)

    def explain(self, problem: xk.Problem, rows: pd.DataFrame) -> xk.Explanation:
        """Return a rule list for the whole model, and local rules for the first `local` rows."""
        space = Space(problem)
        whole = problem.data.without_zero_weights()
        rng = problem.rng("rules")
        fitting = whole.subsample(_MAX_ROWS, rng)
        candidates, notes = candidate_rules(problem, space, fitting)
        drawn = np.sort(rng.permutation(len(candidates))[:_MAX_CANDIDATES])
        some = [candidates[at] for at in drawn]
        placed, predicted = space.place(fitting.X), problem.engine.predict(fitting)
        rules = rule_list(some, placed, predicted, fitting.weights, self.in_list, self.conditions)
        met = RuleList(space, tuple(rules), np.zeros(len(rules))).first_met(whole.X)
        totals = np.bincount(met, whole.weights * problem.engine.predict(whole))
        surrogate = RuleList(space, tuple(rules), totals / np.bincount(met, whole.weights))

        records = _score_list(problem, surrogate)
        if len(fitting) < len(whole) or len(some) < len(candidates):
            notes.append(
                f"Chooses the list from {len(some):,} candidates, on {len(fitting):,} rows."
            )
        if self.local and problem.engine.route != "stored":
            records += self._local(problem, rows.head(self.local), space, candidates)
            notes += [f"Gives rules for the first {self.local} rows."] * (len(rows) > self.local)
        labels = pd.Series([record["row"] for record in records], dtype=object)
        return xk.Explanation(
            rules=pd.DataFrame(records).assign(row=labels), surrogate=surrogate, notes=notes
        )

    def _local(
        self, problem: xk.Problem, rows: pd.DataFrame, space: Space, candidates: list[Rule]
    ) -> list[dict[str, Any]]:
        sample, near = problem.rows(rows), Neighbourhood(problem, self.samples, "rules")
        own, donors, half = space.place(rows), space.place(near.donors.X), self.samples // 2
        fits = np.array([covers(rule, own) for rule in candidates]).reshape(-1, len(rows))
        records = []
        targets = problem.engine.predict(sample)
        for row, (target, predicted) in enumerate(zip(targets, near.predict(sample), strict=True)):
            placed = np.where(near.kept.T, own[:, [row]], donors)
            on_path = [candidates[at] for at in np.flatnonzero(fits[:, row])]
            squares = (predicted[:half] - target) ** 2
            chosen = local_rules(on_path, placed[:, :half], squares, self.per_row, self.conditions)
            for rule in chosen:
                flags, fresh = covers(rule, placed[:, half:]), predicted[half:]
                scores = _scores(flags, fresh, np.ones(len(fresh)), target, problem.engine.base)
                scores["fidelity"] = 1 - scores["error"] ** 2 / np.mean((fresh - target) ** 2)
                text = space.describe(rule)
                records.append({"scope": "local", "row": rows.index[row], "rule": text, **scores})
        return records


def _score_list(problem: xk.Problem, surrogate: RuleList) -> list[dict[str, Any]]:
    sample, base = problem.data if problem.test is None else problem.test, problem.engine.base
    predicted, met = problem.engine.predict(sample), surrogate.first_met(sample.X)
    records = []
    for number, (rule, value) in enumerate(zip(surrogate.rules, surrogate.values, strict=True)):
        scores = _scores(met == number, predicted, sample.weights, value, base)
        base_error = _scores(met == number, predicted, sample.weights, base, base)["error"]
        scores["fidelity"] = 1 - (scores["error"] / base_error) ** 2 if base_error else np.nan
        text = surrogate.space.describe(rule) or "otherwise"
        records.append({"scope": "global", "row": None, "rule": text, **scores})
    return records


def _scores(
    flags: Bools, predicted: Floats, weights: Floats, value: float, base: float
) -> dict[str, float]:
    mass = (weights * flags).sum()
    shares = weights * flags / mass if mass else np.full(len(predicted), np.nan)
    same_side = (predicted > base) == (value > base)
    return {
        "prediction": value,
        "coverage": mass / weights.sum(),
        "precision": (weights * flags)[same_side].sum() / (mass or np.nan),
        "error": np.sqrt(shares @ (predicted - value) ** 2),
    }
