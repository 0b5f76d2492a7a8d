"""The discrimination-free price: a model's prediction, averaged over its protected inputs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from xaikit.aliases import Floats, Name
from xaikit.data.groups import OneHotGroup
from xaikit.data.ranks import weighted_quantiles
from xaikit.data.sample import Sample
from xaikit.errors import InputError, NotApplicable, require_known
from xaikit.problem.columns import as_names
from xaikit.problem.folds import by_model
from xaikit.problem.problem import Problem, require_problem
from xaikit.validation.performance import Scored, experience_of

_MOST_VALUES = 50


class Counterfactuals:
    """A model's predictions with some of its inputs set to each of their values in turn.

    Parameters
    ----------
    problem : Problem
        The model. The values, and their shares of the exposure, are those of its scoring rows.
    names : list of names
        The inputs to set.

    Attributes
    ----------
    values : pandas.DataFrame
        The combinations of those inputs. If over 50 occur, these are 50 evenly spaced quantiles.
    shares : numpy.ndarray
        The share of the exposure that each combination stands for.
    is_coarse : bool
        Whether the combinations are such quantiles.
    """

    def __init__(self, problem: Problem, names: list[Name]) -> None:
        for name, group in problem.schema.items():
            if isinstance(group, OneHotGroup) and set(names) & set(group.members):
                raise NotApplicable(
                    f"one column of the one-hot group {name!r} cannot be changed alone; give the "
                    "model a single protected column, and encode it inside the model"
                )
        self._problem, rows = problem, problem.scoring.without_zero_weights()
        exposure = experience_of(problem, rows).exposure
        columns, plain = problem.schema.expand(rows.X)[names], problem.schema.ungrouped
        ranks = [np.unique(plain[n].encode(columns[n]), return_inverse=True)[1] for n in names]
        _, firsts, codes = np.unique(ranks, axis=1, return_index=True, return_inverse=True)
        mass: Floats = np.bincount(codes.ravel(), exposure).astype(np.float64)
        self.is_coarse = len(mass) > _MOST_VALUES
        if self.is_coarse:
            middles = (np.arange(_MOST_VALUES) + 0.5) / _MOST_VALUES
            chosen = weighted_quantiles(np.arange(float(len(mass))), middles, mass).astype(np.intp)
            mass = np.bincount(chosen, minlength=len(mass)).astype(np.float64)
        self.values: pd.DataFrame = columns.take(firsts[mass > 0]).reset_index(drop=True)
        self.shares: Floats = mass[mass > 0] / mass.sum()

    def predict(self, rows: Sample) -> Floats:
        """Return response-scale predictions at zero offset, of shape (rows, values)."""
        found = np.empty((len(rows), len(self.values)))
        for positions, problem, own in by_model(self._problem, rows):
            frame = problem.schema.expand(own.X)
            for at in range(len(self.values)):
                found[positions, at] = problem.engine.response(self.given(frame, at))
        return found

    def given(self, frame: pd.DataFrame, position: int) -> pd.DataFrame:
        """Return a copy of a table in which every row has the same one of the `values`."""
        changed = frame.copy(deep=False)
        for name, column in self.values.items():
            changed[name] = column.take(np.full(len(frame), position)).set_axis(frame.index)
        return changed

    def rebalanced(self, prices: Floats, free: Floats, rows: Sample) -> Floats:
        """Adjust `prices` in the way that gives `free`, the prices of `rows`, the model's total.

        Probabilities have their odds multiplied, other positive prices are multiplied, and any
        others are shifted.
        """
        problem, scored = self._problem, Scored(self._problem, rows)
        own, exposure = scored.at_zero_offset, scored.experience.exposure
        wanted, mean = (np.average(values, weights=exposure) for values in (own, free))
        is_chance = problem.scale.is_class or problem.scale.model_link.name in ("logit", "probit")
        if is_chance and 0 <= free.min() <= free.max() <= 1:
            odds = special.logit(np.clip(free, 1e-15, 1 - 1e-15))

            def excess(shift: float) -> float:
                return float(np.average(special.expit(odds + shift), weights=exposure) - wanted)

            shift = optimize.brentq(excess, -800, 800, xtol=1e-14)
            return np.asarray(special.expit(special.logit(prices) + shift))
        is_positive = min(free.min(), own.min()) >= 0 < mean
        return np.asarray(prices * wanted / mean if is_positive else prices + wanted - mean)


def discrimination_free_price(
    problem: Problem, rows: Any = None, *, protected: Any = None, rebalance: bool = True
) -> pd.Series:
    """Return each row's prediction, averaged over the protected columns that the model reads.

    This is Σ μ(x, d) P(d), where μ is the model and P(d) is the share of the exposure that has the
    protected value d. Every row is averaged with the same shares, so the price does not depend on
    the row's own value, and does not infer it from the other features. The shares are those of the
    test rows, or else of the data. Over 50 distinct values are represented by 50 quantiles.

    Parameters
    ----------
    problem : Problem
        A problem whose model reads a protected column.
    rows : table, optional
        The rows to price, of which a DataFrame need not have the protected columns. By default the
        test rows, or else the data.
    protected : name or list of names, optional
        The protected columns to average over, jointly. By default all that the model reads.
    rebalance : bool
        Whether to adjust all prices alike, so that their total on the test rows is the model's.
        Positive prices are multiplied by one factor, and so are the odds of probabilities. Other
        predictions are shifted.

    Returns
    -------
    pandas.Series
        The prices, on the response scale and at zero offset, with the rows' index.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"power": [1.0, 1.0, 2.0, 2.0], "sex": ["F", "F", "F", "M"]})
    >>> problem = xk.Problem(
    ...     lambda X: 100 * X["power"] + 40 * (X["sex"] == "M"), data, protected="sex"
    ... )
    >>> xk.discrimination_free_price(problem).tolist()
    [110.0, 110.0, 210.0, 210.0]
    """
    require_problem(problem)
    read = [name for name in problem.protected if name in problem.schema.ungrouped]
    if not read or problem.engine.route == "stored":
        raise InputError(
            "The discrimination-free price needs a model that can be called and that reads a "
            "protected column; fit one with that column, and name the column in protected=."
        )
    names = read if protected is None else list(dict.fromkeys(as_names(protected)))
    for name in names or [protected]:
        require_known("protected input", name, read)
    counterfactuals, portfolio = Counterfactuals(problem, names), problem.scoring
    if rows is None and portfolio.whole is not None:
        raise InputError(
            "The data are partitioned, so only a sample is in memory; pass the rows to price as a "
            "table, one batch at a time."
        )
    if isinstance(rows, pd.DataFrame):
        rows = counterfactuals.given(rows, 0)  # the rows' own values are never used
    priced = portfolio if rows is None else problem.rows(rows)
    prices = counterfactuals.predict(priced) @ counterfactuals.shares
    if rebalance:
        weighted = portfolio.without_zero_weights()
        is_same = priced is weighted
        free = prices if is_same else counterfactuals.predict(weighted) @ counterfactuals.shares
        prices = counterfactuals.rebalanced(prices, free, weighted)
    return pd.Series(prices, priced.X.index, name="discrimination_free")
