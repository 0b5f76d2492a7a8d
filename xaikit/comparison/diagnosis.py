"""Splitting the gap between two methods' attributions into causes that sum to it.

An additive surrogate's attributions differ from the model's Shapley values for three reasons.
*Centring* is the difference in each feature's mean attribution. *Allocation* is the difference
between the surrogate's attributions and its own Shapley values. *Surrogate error* is the difference
between the surrogate's Shapley values and the model's.

*Dependence* is the difference between the model's conditional and marginal Shapley values. It is a
cause when one method estimates the former, and the other the latter.

What remains of the gap between the two methods is split into the part that the model's *pair
interactions* explain, sampling *noise*, further centring, and the *rest*.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from xaikit.aliases import Floats
from xaikit.measures.agreement import distance
from xaikit.results import shortcuts
from xaikit.results.base import Result
from xaikit.results.evidence import Evidence
from xaikit.results.parts import Attributions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Attributions of all zeros would be at a distance of 1.41, with an infidelity of 1.
_FAR, _UNFAITHFUL = 1.0, 0.9


def likely_fault(table: pd.DataFrame, evidence: Evidence) -> str | None:
    """Return the likely fault of attributions, if they are little better than all zeros."""
    reference, weights = evidence.reference.values, np.asarray(evidence.reference.weights)
    best, missed = (evidence.infidelity(own, "kernel") for own in (reference, table))
    values = table[reference.columns].to_numpy()
    is_far = distance(values, reference.to_numpy(), weights) > _FAR
    if np.isfinite(missed) and (is_far or missed > max(_UNFAITHFUL, 2 * best)):
        return _fault(values, reference.to_numpy(), weights)
    return None


def _fault(values: Floats, reference: Floats, weights: Floats) -> str:
    def product(one: Floats, other: Floats) -> float:
        return float(weights @ (one * other).sum(axis=1))

    if len(values) > 1 and not np.ptp(values, axis=0).any():
        return "it gives every row the same values"
    size, reference_size = np.sqrt(product(values, values)), np.sqrt(product(reference, reference))
    cosine = product(values, reference) / (size * reference_size or 1)
    ratio = size / reference_size
    if cosine < -0.7:
        return "its signs seem to be reversed"
    if cosine > 0.7 and not 0.5 < ratio < 2:
        return f"its values are {ratio:.3g} times the size of the model's"
    if product(np.sort(values, axis=1), np.sort(reference, axis=1)) > 0.95 * size * reference_size:
        return "its values seem to be credited to the wrong features"
    return "its values bear little relation to the model's"


CAUSES = {
    "centring": "due to each feature being centred on a different mean",
    "allocation": "due to how a surrogate divides its terms among correlated features",
    "surrogate error": "due to a surrogate's error in approximating the model",
    "dependence": "due to credit passing between features that depend on each other",
    "pair interactions": "due to how the two methods divide the model's pair interactions",
    "noise": "sampling noise",
    "rest": "due to higher-order interactions, or other differences in what the two measure",
}
_AGREED = 1e-6
_ROWS_PER_COEFFICIENT = 5


@dataclass(frozen=True, eq=False, repr=False)
class Disagreement(Result):
    """Why two methods' attributions differ, as returned by `Comparison.disagreement`.

    Attributes
    ----------
    methods : (str, str)
        The two methods' names.
    distance : float
        The distance between their attributions, as in `Comparison.agreement`.
    gap : pandas.DataFrame
        The first method's attributions minus the second's.
    steps : mapping
        For each cause, its part of the gap, as a table like `gap`. The tables sum to `gap`.
    causes : pandas.DataFrame
        Each cause's ``share`` of the gap, its root mean square ``size``, and the ``feature`` that
        contributes most to it. The share is the projection ⟨step, gap⟩ / ‖gap‖². Shares sum to 1,
        can be negative, and depend on the order in which the causes are separated.
    features, pairs : pandas.DataFrame
        The ``share`` of each feature (also split by cause) and of each pair, largest first.
    flows : pandas.DataFrame
        The ``dependence`` cause's ``share``, split by the pairs of features between which credit
        passes, largest first. Conditional values move credit ``from`` one ``to`` the other.
    sentence : str
        A summary of the main causes, in words.
    """

    methods: tuple[str, str]
    distance: float
    gap: pd.DataFrame
    steps: Mapping[str, pd.DataFrame]
    causes: pd.DataFrame
    features: pd.DataFrame
    pairs: pd.DataFrame
    flows: pd.DataFrame
    sentence: str

    def plot(self, *, top: int = 10, ax: "Axes | None" = None) -> "Axes":
        """Draw each cause's share of the methods' difference, overall and for `top` features."""
        return cast("Axes", shortcuts.draw("disagreement", self, top=top, ax=ax))

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        return [(self.sentence, self.causes), ("Features", self.features[["share"]].head())]


def split_gap(
    parts: Mapping[str, Attributions],
    references: Mapping[str, Attributions],
    first: str,
    second: str,
    evidence: Evidence,
) -> Disagreement:
    """Split the difference between two methods' attributions into causes.

    `references` holds the model's Shapley values under each method's own value function.
    """
    template = evidence.reference.values
    weights = np.asarray(evidence.reference.weights, np.float64)
    weights = weights / weights.sum()
    steps = {cause: np.zeros(template.shape) for cause in CAUSES}
    between, variance = np.zeros(template.shape), np.zeros(template.shape[1])
    are_surrogates = [name in evidence.surrogate_shapley for name in (first, second)]
    for name, sign in ((first, 1), (second, -1)):
        values = parts[name].values[template.columns].to_numpy()
        errors = _errors(name, parts[name], evidence)
        if name in evidence.surrogate_shapley:
            own, values = values, template.to_numpy()
            middle = evidence.surrogate_shapley[name].to_numpy()
            steps["centring"] += sign * (weights @ (own - values))
            for cause, step in (("allocation", own - middle), ("surrogate error", middle - values)):
                steps[cause] += sign * (step - weights @ step)
            errors = np.asarray(evidence.reference.stderr) * (not all(are_surrogates))
        between += sign * values
        variance += weights @ errors**2
    steps["dependence"] = (references[first].values - references[second].values).to_numpy()
    if steps["dependence"].any():
        between -= steps["dependence"]
        variance += sum(weights @ np.asarray(part.stderr) ** 2 for part in references.values())

    pairs = _Pairs(evidence.pairs, template, weights)
    steps["pair interactions"] = pairs.explain(between)
    left = between - steps["pair interactions"]
    # A feature's gap that lies within its 95% interval is all noise; a larger one, in part.
    squares = np.maximum(weights @ left**2, 1e-300)
    steps["noise"] = left * np.where(
        squares <= 1.96**2 * variance, 1, np.minimum(variance, squares) / squares
    )
    left = left - steps["noise"]
    steps["centring"] += weights @ left
    steps["rest"] = left - weights @ left

    one, other = (parts[name].values[template.columns].to_numpy() for name in (first, second))
    gap, size = one - other, distance(one, other, weights)
    projection = weights[:, None] * gap / (weights @ (gap**2).sum(axis=1) or np.nan)
    by_cause = {cause: (projection * step).sum(axis=0) for cause, step in steps.items()}
    features = pd.DataFrame(by_cause, template.columns)
    sizes = {cause: np.sqrt(weights @ (step**2).sum(axis=1)) for cause, step in steps.items()}
    leading = {cause: by.idxmax() if by.max() > 1e-9 else None for cause, by in features.items()}
    causes = pd.DataFrame({"share": features.sum(min_count=1), "size": sizes})
    causes = _largest_first(causes.assign(feature=pd.Series(leading, dtype=object)))
    features.insert(0, "share", features.sum(axis=1, min_count=1))
    as_table = partial(pd.DataFrame, index=template.index, columns=template.columns)
    by_pair = pairs.shares(between + steps["allocation"] + steps["surrogate error"], projection)
    flows = _flows(steps["dependence"], projection, evidence)
    return Disagreement(
        (first, second),
        size,
        as_table(gap),
        {cause: as_table(step) for cause, step in steps.items()},
        causes,
        _largest_first(features),
        by_pair,
        flows,
        _sentence(first, second, size, causes, by_pair, flows),
    )


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("share", ascending=False, kind="stable")


def _flows(step: Floats, projection: Floats, evidence: Evidence) -> pd.DataFrame:
    """Split the share of the dependence among pairs of features.

    In each row, what one feature gains the others lose. So a feature's own term in the share equals
    minus the sum of the other features' terms against it, and each of those belongs to a pair.
    """
    marginal, conditional = evidence.reference, evidence.conditional or evidence.reference
    gains = np.asarray(marginal.weights) @ (conditional.values**2 - marginal.values**2).to_numpy()
    terms, names = step.T @ projection, marginal.values.columns
    by_gain = np.argsort(gains, kind="stable") if step.any() else np.arange(0)
    giver, taker = by_gain[np.array(np.triu_indices(len(by_gain), 1))]
    pairs = pd.MultiIndex.from_arrays([names[giver], names[taker]], names=["from", "to"])
    return _largest_first(pd.DataFrame({"share": -(terms + terms.T)[giver, taker]}, pairs))


def _errors(name: str, part: Attributions, evidence: Evidence) -> Floats:
    """Return the standard errors of a method's attributions, or estimates from its second run."""
    columns = evidence.reference.values.columns
    if part.stderr is not None:
        return part.stderr[columns].to_numpy()
    values = part.values[columns]
    return np.asarray((values - evidence.repeats.get(name, values)) / 2**0.5)


class _Pairs:
    """Regresses two methods' difference for a feature on that feature's pair interactions."""

    def __init__(self, table: pd.DataFrame, reference: pd.DataFrame, weights: Floats) -> None:
        features, scale = reference.columns, weights @ (reference**2).sum(axis=1)
        self._labels, self._weights = table.columns, weights
        self._effects = table.to_numpy() - weights @ table.to_numpy()
        is_member = [[name in pair for pair in table.columns] for name in features]
        self._member = np.array(is_member, np.bool_)
        sizes = weights @ self._effects**2
        # Pairs that are only rounding error must not be fitted.
        self._member &= sizes > 1e-20 * scale

    def explain(self, gap: Floats) -> Floats:
        return np.asarray(self._effects @ self._coefficients(gap).T)

    def shares(self, gap: Floats, projection: Floats) -> pd.DataFrame:
        shares = ((projection.T @ self._effects) * self._coefficients(gap)).sum(axis=0)
        return _largest_first(pd.DataFrame({"share": shares}, self._labels))

    def _coefficients(self, gap: Floats) -> Floats:
        root, coefficients = np.sqrt(self._weights), np.zeros(self._member.shape)
        for feature, member in enumerate(self._member):
            # With too few rows for a coefficient each, a feature's pairs share one.
            is_ample = len(gap) >= _ROWS_PER_COEFFICIENT * member.sum()
            basis = np.eye(len(member))[:, member] if is_ample else member[:, None] * 1.0
            design = self._effects @ basis * root[:, None]
            coefficients[feature] = basis @ np.linalg.lstsq(design, gap[:, feature] * root, 1e-6)[0]
        return coefficients


def _sentence(
    first: str,
    second: str,
    size: float,
    causes: pd.DataFrame,
    pairs: pd.DataFrame,
    flows: pd.DataFrame,
) -> str:
    if size < _AGREED:
        return f"{first} and {second} agree."
    reasons = []
    for cause, (share, _, feature) in causes[causes["share"] >= 0.1].head(3).iterrows():
        where = f"in {feature}"
        if cause == "pair interactions":
            where = "in " + " × ".join(map(str, pairs.index[0]))
        elif cause == "dependence":
            where = "from {} to {}".format(*flows.index[0])
        reasons.append(f"{share:.0%} is {CAUSES[str(cause)]} (most of all {where})")
    opening = f"{first} and {second} are at a distance of {size:.2f}."
    return f"{opening} Of that gap, {'; '.join(reasons)}."
