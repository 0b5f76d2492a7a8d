"""The parts that an explanation may have."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from xaikit.aliases import Floats, Name
from xaikit.data.features import Feature
from xaikit.data.frames import stacked
from xaikit.engine.links import SOFTMAX, mean_slope
from xaikit.errors import InputError
from xaikit.measures.agreement import shares
from xaikit.measures.p_values import holm
from xaikit.results.base import Result

SCALES = ("link", "factors", "response")  # on which attributions can be shown
# The tables of `Attributions` that are in the units of the prediction.
_SIGNED, _UNSIGNED = ("values", "pairs"), ("stderr", "pair_stderr", "spread")


@dataclass(frozen=True, eq=False, repr=False)
class Attributions(Result):
    """Each feature's contribution to each row's prediction, on the link scale.

    Parameters
    ----------
    values : pandas.DataFrame
        One row per explained row, and one column per feature.
    base : float or pandas.Series
        The base value, to which a row's attributions are added; usually the mean prediction. For
        `Folds` whose models have different bases, it has a value for each row.
    stderr : pandas.DataFrame, optional
        The standard errors of sampled values; zero for exact ones.
    weights : pandas.Series, optional
        The rows' weights. `explain` fills them in.
    reference : str
        The rows over which `base` is the mean prediction.
    additive : bool, optional
        Whether `base` plus a row's values equals its prediction (the surrogate's prediction, if
        there is a surrogate). `explain` verifies True, and works it out if it is left as None.
    pairs : pandas.DataFrame, optional
        The interaction effects, with one column per pair of features. `values` already include half
        of each for each of the two features.
    spread : pandas.DataFrame, optional
        The standard deviation of each value across orders of the features, or across the members of
        an ensemble. It is not a standard error.
    order : pandas.DataFrame, optional
        Each feature's position in each row's order of features, if the values depend on an order.
    data : pandas.DataFrame, optional
        The rows' features. `explain` fills them in.
    pair_stderr : pandas.DataFrame, optional
        The standard errors of `pairs`, if those were estimated by sampling.
    link : str, optional
        The name of the link function that defines the scale. `explain` fills it in.
    base_response : float or pandas.Series, optional
        The base value on the response scale, at a zero offset. It is not the mean response: on a
        log link it is the geometric mean. `explain` fills it in, except for one class's softmax
        score, which does not determine a probability.
    response_slope : pandas.Series, optional
        For each row, the change in the response per unit of attribution, between the base value
        and the row's total. `explain` fills it in, and `on_response` uses it.
    note : str
        How the values must be read, if they are not the method's own.
    components : mapping, optional
        For a `Product`, each part's attributions by its name, in tables that add up to `values`.
        None if the method's attributions cannot be split in that way.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20, 40, 60], "power": [1, 1, 4]})
    >>> problem = xk.Problem(lambda X: X["age"] + 10 * X["power"], data)
    >>> attributions = xk.explain(problem, "shapley").attributions
    >>> (attributions.base + attributions.values.sum(axis=1)).round(6).tolist()
    [30.0, 50.0, 100.0]

    On a log link, the same prediction can be read in factors or in money.

    >>> premium = xk.Function(lambda X: 100 * X["power"] ** 3.0, link="log")
    >>> attributions = xk.explain(xk.Problem(premium, data), "shapley").attributions
    >>> round(attributions.base_response, 6), attributions.factors["power"].round(6).tolist()
    (400.0, [0.25, 0.25, 16.0])
    >>> attributions.on_response().values["power"].round(6).tolist()
    [-300.0, -300.0, 6000.0]
    """

    values: pd.DataFrame
    base: Any  # a float, or a Series: see `bases`
    _: KW_ONLY
    stderr: pd.DataFrame | None = None
    weights: pd.Series | None = None
    reference: str = "background"
    additive: bool | None = None
    pairs: pd.DataFrame | None = None
    spread: pd.DataFrame | None = None
    order: pd.DataFrame | None = None
    data: pd.DataFrame | None = None
    pair_stderr: pd.DataFrame | None = None
    link: str | None = None
    base_response: Any = None  # a float or a Series, like `base`
    response_slope: pd.Series | None = None
    note: str = ""
    components: Mapping[str, pd.DataFrame] | None = None

    @property
    def bases(self) -> Floats:
        """The base of each row, as an array."""
        return np.full(len(self.values), self.base, np.float64)

    @property
    def factors(self) -> pd.DataFrame:
        """The attributions as factors, on a log or logit link.

        On a log link, `base_response` times a row's factors is its prediction. On a logit link
        they are odds ratios, which multiply the odds of `base_response`.
        """
        if self.link not in ("log", "logit"):
            other = "" if self.link == SOFTMAX.name else "use on_response(), or "
            raise InputError(
                f"Attributions are factors only on a log or logit link, and these are on the "
                f"{self.link or 'unknown'} link; {other}declare link='log'."
            )
        return self.values.transform(np.exp)

    def on_response(self) -> "Attributions":
        """Return attributions that add up on the response scale, such as money or probability.

        A row's prediction minus `base_response` is shared among the features in proportion to
        their link-scale attributions. That stays accurate when those attributions cancel out.
        The results are not the Shapley values of the response; to get those, declare the problem
        with ``link="identity"``.
        """
        if self.link == "identity":
            return self
        if self.base_response is None or self.response_slope is None:
            raise InputError(
                f"Attributions on the {self.link or 'unknown'} link do not determine a response; "
                "explain a problem declared with link='identity'."
            )
        slope = self.response_slope.to_numpy()[:, None]
        scaled: dict[str, Any] = {
            name: table * factor
            for names, factor in ((_SIGNED, slope), (_UNSIGNED, np.abs(slope)))
            for name in names
            if (table := getattr(self, name)) is not None
        }
        if self.components is not None:
            scaled["components"] = {name: part * slope for name, part in self.components.items()}
        note = (
            f"Shared out in proportion to the attributions on the {self.link} link. These are not "
            "the Shapley values of the response."
        )
        ones = pd.Series(1.0, self.values.index)
        scaled |= {"base": self.base_response, "link": "identity", "response_slope": ones}
        return replace(self, **scaled, note=note)

    def to_shap(self, *, interactions: bool = False) -> Any:
        """Return these attributions as a ``shap.Explanation``, for shap's own plots.

        Parameters
        ----------
        interactions : bool
            Whether to give shap's interaction values, of shape (rows, features, features). Each of
            a pair's two cells holds half of its effect, and the diagonal holds the rest of each
            feature's attribution.
        """
        # Only this method needs shap, and the core does not depend on it.
        shap = importlib.import_module("shap")
        values, numbers, shown = self.values, None, None
        if (data := self.data) is not None:
            numbers = np.stack([Feature.of(column).encode(column) for _, column in data.items()], 1)
            shown = data.to_numpy(object)
        return shap.Explanation(
            self._interaction_values() if interactions else values.to_numpy(copy=True),
            base_values=self.bases,
            data=numbers,
            display_data=shown,
            feature_names=[str(name) for name in values.columns],
        )

    def _interaction_values(self) -> Floats:
        if (pairs := self.pairs) is None:
            raise InputError("These attributions have no pairs; use Shapley(interactions=True).")
        names, values = self.values.columns, self.values.to_numpy()
        one, other = (names.get_indexer(pairs.columns.get_level_values(n)) for n in (0, 1))
        matrices = np.zeros((*values.shape, len(names)))
        matrices[:, one, other] = matrices[:, other, one] = pairs.to_numpy() / 2
        diagonal = np.arange(len(names))
        matrices[:, diagonal, diagonal] = values - matrices.sum(axis=2)
        return matrices

    def to_frame(self) -> pd.DataFrame:
        """Return a tidy table of ``row``, ``feature``, ``value``, ``stderr`` and ``weight``."""
        values = self.values
        count = values.shape[1]
        return pd.DataFrame(
            {
                "row": values.index.to_flat_index().repeat(count),
                "feature": values.columns[np.tile(np.arange(count), len(values))],
                "value": values.to_numpy().ravel(),
                "stderr": np.nan if self.stderr is None else self.stderr.to_numpy().ravel(),
                "weight": 1.0 if self.weights is None else self.weights.to_numpy().repeat(count),
            }
        )

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        ends = dict.fromkeys(f"{end:.4g}" for end in (np.min(self.base), np.max(self.base)))
        title = f"Attributions from a base of {' to '.join(ends)} ({self.reference})"
        return [(f"{title}. {self.note}" if self.note else title, self.values)]


def with_link(part: Attributions, name: str, inverse: Callable[[Floats], Floats]) -> Attributions:
    """Return attributions that know their link, and so can be read on the response scale."""
    if name == SOFTMAX.name:
        return replace(part, link=name)
    bases, index = part.bases, part.values.index
    with np.errstate(all="ignore"):  # a faulty method's total may have no finite response
        slope = mean_slope(inverse, bases, bases + part.values.to_numpy().sum(axis=1))
        responses = pd.Series(inverse(bases), index, name="base")
    return replace(
        part,
        link=name,
        base_response=responses if np.ndim(part.base) else float(responses.iloc[0]),
        response_slope=pd.Series(slope, index),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Result):
    """How much each feature, or group of features, matters overall.

    Parameters
    ----------
    values : pandas.Series
        The importances, indexed by feature or group.
    kind : str
        What is measured, such as ``"mean absolute effect"`` or ``"loss increase"``.
    stderr : pandas.Series, optional
        The standard errors of the values.
    baseline : float, optional
        For a loss increase or a score decrease, the model's loss or score before the change.
    unit : str
        The name of the loss, if the values are not in the units of the link-scale prediction.
    quadratic : bool
        Whether values grow with the square of an effect, as losses and variances do. Comparisons
        then use their square roots. By default, true for ``"loss increase"``,
        ``"score decrease"`` and ``"variance"``.
    by_fold : pandas.DataFrame, optional
        For `Folds`, the importances in each fold, of which `values` is the weighted mean.
    p_values : pandas.Series, optional
        For each feature, the one-sided p-value of the hypothesis that it does not improve the loss.
        They are not corrected for the number of features: see `adjusted_p_values`.
    """

    values: pd.Series
    kind: str = "mean absolute effect"
    _: KW_ONLY
    stderr: pd.Series | None = None
    baseline: float | None = None
    unit: str = ""
    quadratic: bool = None  # type: ignore[assignment]
    by_fold: pd.DataFrame | None = None
    p_values: pd.Series | None = None

    def __post_init__(self) -> None:
        if self.quadratic is None:
            kinds = ("loss increase", "score decrease", "variance")
            object.__setattr__(self, "quadratic", self.kind in kinds)

    @property
    def label(self) -> str:
        """What the importances measure, with its unit, as text for an axis or a heading."""
        return f"{self.kind} ({self.unit})" if self.unit else self.kind

    @property
    def spread(self) -> pd.Series | None:
        """The standard deviation of each importance across the folds, if there are folds."""
        return None if self.by_fold is None else self.by_fold.std(axis=1)

    @property
    def interval(self) -> pd.DataFrame | None:
        """The ``low`` and ``high`` ends of each value's 95% interval; None without `stderr`."""
        if self.stderr is None:
            return None
        reach = 1.96 * self.stderr
        return pd.DataFrame({"low": self.values - reach, "high": self.values + reach})

    @property
    def adjusted_p_values(self) -> pd.Series | None:
        """The `p_values` after Holm's correction for testing every feature."""
        if self.p_values is None:
            return None
        return pd.Series(holm(self.p_values.to_numpy(np.float64)), self.p_values.index)

    @property
    def shares(self) -> pd.Series:
        """The values, or their square roots if they are `quadratic`, as shares of their total."""
        sizes = self.values.to_numpy(np.float64)
        return pd.Series(shares(sizes, quadratic=self.quadratic), self.values.index)

    def to_frame(self) -> pd.DataFrame:
        """Return a tidy table of ``feature``, ``value`` and ``stderr``, largest first.

        With folds, it also has their ``spread``, and the ``lowest`` and ``highest`` fold's value.
        With p-values, it has the `interval`, ``p`` and the adjusted ``p_holm``.
        """
        stderr = np.nan if self.stderr is None else self.stderr
        table = pd.DataFrame({"value": self.values, "stderr": stderr}).rename_axis("feature")
        if self.p_values is not None:
            ends = {} if (interval := self.interval) is None else dict(interval)
            table = table.assign(**ends, p=self.p_values, p_holm=self.adjusted_p_values)
        if (folds := self.by_fold) is not None:
            ends = {"lowest": folds.min(axis=1), "highest": folds.max(axis=1)}
            table = table.assign(spread=self.spread, **ends)
        return table.sort_values("value", ascending=False, kind="stable").reset_index()

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        over = "" if self.baseline is None else f", from {self.baseline:.6g}"
        return [(f"Importances: {self.label}{over}", self.to_frame().set_index("feature"))]


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Result, Mapping[Name, pd.DataFrame]):
    """How the link-scale prediction changes with each feature, as a mapping to tables.

    Parameters
    ----------
    tables : mapping
        A table for each feature, with the columns ``value``, ``effect`` (centred on the background)
        and ``weight``, and ``stderr`` if the effect is uncertain. For a pair of features, the key
        and the values are tuples, and the column ``interaction`` is the joint effect minus the two
        main effects. For `Folds`, ``spread`` is the effect's standard deviation across the folds,
        which run from ``lowest`` to ``highest``.
    ice : mapping
        Individual conditional expectation (ICE) curves, if the method has them: the link-scale
        predictions of some rows, with a column for each point of the feature's table.
    ice_rows : tuple of int
        Those rows' positions among the explained rows.
    """

    tables: Mapping[Name, pd.DataFrame]
    ice: Mapping[Name, pd.DataFrame] = field(default_factory=dict)
    ice_rows: tuple[int, ...] = ()

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, feature: Name) -> pd.DataFrame:
        return self.tables[feature]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def to_frame(self) -> pd.DataFrame:
        """Return all the tables concatenated, with a column ``feature``."""
        return stacked(self.tables)

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        ranges = [(len(t), t["effect"].min(), t["effect"].max()) for t in self.tables.values()]
        return [("Effects", pd.DataFrame(ranges, list(self), ["points", "lowest", "highest"]))]
