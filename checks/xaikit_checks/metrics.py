"""The built-in metrics, which score attributions against the model's own behaviour."""

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Metric, Scoring, distance


class _AgainstReference(Metric):
    from_evidence = True

    def evidence_for(self, result: xk.Explanation, scoring: Scoring) -> xk.Evidence:
        """Return the reference values that `result` is scored against.

        Raise `NotApplicable` if there are none for the result's value function.
        """
        own = scoring.evidence and scoring.evidence.for_value_function(result.value_function)
        if own is None:
            raise xk.NotApplicable(
                f"there are no reference Shapley values for the {result.value_function} value "
                "function"
            )
        return own


class Infidelity(_AgainstReference):
    """The share of the change from fixing sets of features that attributions fail to predict.

    References
    ----------
    Yeh et al. (2019), On the (In)fidelity and Sensitivity of Explanations. arXiv 1901.09392.
    """

    name, order = "infidelity", 1

    def score(self, result: xk.Explanation, scoring: Scoring) -> dict[str, float]:
        """Return the infidelity for each way of choosing the sets of features to fix."""
        evidence, values = self.evidence_for(result, scoring), result.require("attributions").values
        return {way: evidence.infidelity(values, way) for way in evidence.coalitions}


class CurveAreas(_AgainstReference):
    """The areas under the deletion and insertion curves.

    References
    ----------
    Petsiuk, Das and Saenko (2018), RISE. arXiv 1806.07421.
    """

    name, order = "curve_areas", 2
    higher_is_better = ("insertion",)

    def score(self, result: xk.Explanation, scoring: Scoring) -> dict[str, float]:
        """Return the areas under the deletion and insertion curves, by the trapezoidal rule."""
        curves = self.evidence_for(result, scoring).curves
        own = curves[curves["method"] == result.name]
        widths = np.diff(own["features"]) / own["features"].max()
        heights = {kind: own[kind].to_numpy() for kind in ("deletion", "insertion")}
        return {kind: float(widths @ (y[1:] + y[:-1]) / 2) for kind, y in heights.items()}


class Distance(_AgainstReference):
    """The distance from the reference Shapley values."""

    name, order = "distance", 3

    def score(self, result: xk.Explanation, scoring: Scoring) -> float:
        """Return the distance from the reference Shapley values: 0 if equal, 1.4 if unrelated."""
        return _distance(result, self.evidence_for(result, scoring).reference.values)


class NoiseFloor(_AgainstReference):
    """The distance between a method's attributions under two random seeds."""

    name, order = "noise_floor", 4

    def score(self, result: xk.Explanation, scoring: Scoring) -> float:
        """Return the distance between the method's two runs; NaN if it was run only once."""
        repeat = None if scoring.evidence is None else scoring.evidence.repeats.get(result.name)
        return np.nan if repeat is None else _distance(result, repeat)


def _distance(result: xk.Explanation, other: pd.DataFrame) -> float:
    part = result.require("attributions")
    values = part.values[other.columns].to_numpy()
    return distance(values, other.to_numpy(), np.asarray(part.weights))
