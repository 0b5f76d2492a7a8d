"""Interpretable models of growing complexity, compared with the black box on test rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Floats, as_link, require_count, track
from xaikit_explainers.mid.explainer import MID, Terms
from xaikit_explainers.mid.moments import Design, accumulate
from xaikit_explainers.mid.solve import Penalties, System
from xaikit_explainers.mid.tuning import Choice, Pair, Rows, Search, pairs_that_fit, ranked_pairs

_MAX_STEPS = 25
_TOLERANCE = 1e-4  # converged: the root mean square step, relative to the spread of the fit
_POWERS = {"poisson": 1.0, "gamma": 2.0}


@dataclass(frozen=True)
class Family:
    """A GLM family: a link, and a variance that is the mean raised to `power`.

    With the logit link the variance is binomial, and `power` is ignored.
    """

    link: xk.Link
    power: float

    @classmethod
    def of(cls, problem: xk.Problem) -> "Family":
        """Choose the family whose deviance is the problem's loss, or is nearest to it."""
        name, _, setting = problem.loss.name.partition(":")
        if problem.scale.is_class or name in ("log_loss", "brier", "auc"):
            return cls(as_link("logit"), 0.0)
        if name not in ("squared_error", "tweedie", *_POWERS):
            raise xk.InputError(
                f"The models that xk.ladder fits predict the mean, which the {problem.loss.label} "
                "does not score; set the problem's loss= to squared error or a deviance."
            )
        power = float(setting) if name == "tweedie" else _POWERS.get(name, 0.0)
        return cls(as_link("log" if power or problem.link.name == "log" else "identity"), power)

    def mean(self, sample: xk.Sample, scores: Floats) -> Floats:
        """Return the predicted means for link-scale scores, after adding the rows' offset."""
        shifted = scores if sample.offset is None else scores + sample.offset
        return self.link.inverse(shifted if self.link.name == "identity" else shifted.clip(-30, 60))

    def working_rows(self, sample: xk.Sample, scores: Floats) -> Rows:
        """Return the least-squares problem that approximates the deviance around these scores."""
        assert sample.target is not None
        mean = self.mean(sample, scores)
        slope = mean if self.link.name == "log" else np.ones_like(mean)
        variance = mean**self.power
        if self.link.name == "logit":
            slope = variance = np.maximum(mean * (1 - mean), 1e-9)
        weights = sample.weights * slope**2 / variance
        return Rows(sample.X, scores + (sample.target - mean) / slope, weights / weights.mean())

    def fit(
        self,
        sample: xk.Sample,
        design: Design | None,
        penalties: Penalties,
        scores: Floats,
        steps: int = _MAX_STEPS,
    ) -> xk.AdditiveSurrogate:
        """Return a GLM fitted to the target by iteratively reweighted least squares.

        It has the terms in `design`, or only an intercept if that is None. The iteration starts
        from the link-scale predictions `scores`.
        """
        for _ in range(steps):
            rows = self.working_rows(sample, scores)
            intercept = float(np.average(rows.y, weights=rows.weights))
            terms = []
            if design is not None:
                moments = accumulate(design, rows.X, rows.y - intercept, rows.weights)
                terms = System(design, moments).solve(penalties, len(design.terms))
            model = xk.AdditiveSurrogate(intercept, tuple(terms), self.link.name).with_times(
                sample.X
            )
            step = model.predict(sample.X) - scores
            # A full step overshoots where a prediction is far too low.
            scores = scores + (step if self.link.name == "identity" else step.clip(-2, 2))
            if np.average(step**2, weights=rows.weights) <= _TOLERANCE**2 * max(scores.var(), 1e-4):
                break
        return model


def with_min_shrinkage(penalties: Penalties) -> Penalties:
    """Raise the shrinkage enough that a level with no events still gets a finite coefficient."""
    return penalties._replace(shrinkage=max(penalties.shrinkage, 0.01))


class TargetSearch(Search):
    """Chooses MID's settings by the validation loss of a model that is fitted to the target."""

    # Most of the loss on a real target is irreducible noise, so even a tiny reduction counts.
    _error_ratio = 1 - 1e-5

    def __init__(
        self, family: Family, loss: xk.Loss, data: xk.Sample, scores: Floats, *terms: Any
    ) -> None:
        super().__init__(family.working_rows(data, scores), *terms)
        self._family, self._loss, self._data, self._scores = family, loss, data, scores

    def _validate(self, choice: Choice) -> float:
        held_out, rest = map(self._data.take, self._split)
        start, design = self._scores[self._split[1]], self._design(choice)
        model = self._family.fit(rest, design, with_min_shrinkage(choice.penalties), start, steps=4)
        assert held_out.target is not None
        predicted = self._family.mean(held_out, model.predict(held_out.X))
        return self._loss(held_out.target, predicted, held_out.weights).mean


_BLACK_BOX = "black box"
_PLAIN = with_min_shrinkage(Penalties(0.0, 0.0, 0.0))
_SCREENING_KNOTS, _MAX_PAIR_CELLS = 5, 2000


def ladder(problem: xk.Problem, pairs: int = 5) -> xk.Ladder:
    """Fit interpretable models of growing complexity, and compare them with the black box.

    This shows how many interactions matter, and how much accuracy the black box adds. The models,
    or "rungs" of the ladder, are a constant, a generalised linear model (GLM), a generalised
    additive model (GAM), and that GAM with one more pairwise interaction at a time. Unlike a
    surrogate, each is fitted to the target. Pairs are ranked, and smoothing is chosen, on the
    problem's data alone. All models are then scored on the test rows.

    Parameters
    ----------
    problem : Problem
        The model and its data. It must have a target and test rows.
    pairs : int
        The maximum number of pairwise interactions to add.

    Returns
    -------
    Ladder
        Each model's test loss, the fitted models, the GLM's coefficients, and the findings.

    References
    ----------
    The rungs follow these two papers, and their terms are built as in `MID`.

    Hastie, T. and Tibshirani, R. (1986). Generalized additive models. Statistical Science 1(3).

    Lou, Y., Caruana, R., Gehrke, J. and Hooker, G. (2013). Accurate intelligible models with
    pairwise interactions. KDD.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> from xaikit_explainers import ladder
    >>> data = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["a", "b"])
    >>> data["y"] = data["a"] * data["b"]
    >>> problem = xk.Problem(lambda X: X["a"] * X["b"], data[:200], target="y", test=data[200:])
    >>> ladder(problem, pairs=1).rungs.index.tolist()
    ['constant', 'linear', 'GAM', '+ a × b', 'black box']
    """
    require_count("pairs", pairs, least=0)
    if problem.test is None or problem.held_out or problem.test.target is None:
        raise xk.InputError(
            "A ladder compares held-out losses; give the problem a target and test rows, with "
            "target= and test=."
        )
    if problem.why_unscored:
        raise xk.InputError(
            f"A ladder compares losses, but {problem.why_unscored}; pass loss= to xk.Problem."
        )
    data, test, family = problem.data.without_zero_weights(), problem.test, Family.of(problem)
    if data.offset is not None and family.link != problem.scale.model_link:
        raise xk.InputError(
            f"The offset is on the {problem.scale.model_link.name} link, but the loss calls for "
            f"{family.link.name}; set a loss that suits the model."
        )
    models = dict(_fit_rungs(problem, data, family, pairs))
    predictions = {name: family.mean(test, model.predict(test.X)) for name, model in models.items()}
    predictions[_BLACK_BOX] = problem.engine.response(test)
    target = problem.test.target
    losses = [problem.loss(target, found, test.weights) for found in predictions.values()]
    figures = []
    for loss, below in zip(losses, [losses[0], *losses], strict=False):
        gain, behind = below - loss, loss - losses[-1]
        figures.append([loss.mean, loss.stderr, gain.mean, gain.stderr, behind.mean, behind.stderr])
    columns = ["loss", "stderr", "gain", "gain_stderr", "behind", "behind_stderr"]
    rungs = pd.DataFrame(figures, list(predictions), columns)
    findings = _findings(rungs, dict(zip(predictions, losses, strict=True)))
    coefficients = _coefficients(models["linear"], data)
    return xk.Ladder(rungs, models, coefficients, problem.loss.label, findings)


def _fit_rungs(
    problem: xk.Problem, data: xk.Sample, family: Family, pairs: int
) -> Iterator[tuple[str, xk.AdditiveSurrogate]]:
    assert data.target is not None
    terms, rng = Terms(MID(), problem, data), problem.rng("ladder")
    start = family.link(np.array([np.average(data.target, weights=data.weights)]))
    if data.offset is not None:
        start -= np.average(data.offset, weights=data.weights)
    model = family.fit(data, None, _PLAIN, np.repeat(start, len(data)))
    yield "constant", model

    def refit(design: Design, penalties: Penalties) -> xk.AdditiveSurrogate:
        return family.fit(data, design, penalties, model.predict(data.X))

    def tune(pairs: Callable[[int], list[Pair]], given: dict[str, float]) -> tuple[Choice, Design]:
        search = TargetSearch(family, problem.loss, data, linear, terms.mains, pairs, given)
        choice, chosen, _ = search.run(problem.rng("ladder"))
        return choice, Design([*terms.mains(choice.knots), *chosen])

    model = refit(Design(terms.mains(2)), _PLAIN)
    yield "linear", model

    linear = model.predict(data.X)
    choice, design = tune(lambda _: [], {})
    model = refit(design, with_min_shrinkage(choice.penalties))
    yield "GAM", model

    scores = model.predict(data.X)
    X, y, weights = family.working_rows(data, scores).take(order := rng.permutation(len(data)))
    if not (candidates := terms.pairs(_SCREENING_KNOTS)):
        return
    ranked = [candidates[at] for at in ranked_pairs(candidates, X, y - scores[order], weights)]
    places = [candidates.index(pair) for pair in pairs_that_fit(ranked, _MAX_PAIR_CELLS)[:pairs]]
    if not places:
        return
    given = {name: getattr(choice, name) for name in ("knots", "smoothing", "shrinkage")}
    choice, design = tune(
        lambda knots: [terms.pairs(knots)[at] for at in places], given | {"pair_share": 1.0}
    )
    for count in track(range(len(design.terms) - len(places), len(design.terms))):
        model = refit(Design(design.terms[: count + 1]), with_min_shrinkage(choice.penalties))
        yield "+ " + " × ".join(map(str, model.components[-1].features)), model


def _coefficients(model: xk.AdditiveSurrogate, data: xk.Sample) -> pd.DataFrame:
    rows = []
    for term in model.components:
        (axis,), values = term.axes, term.coefficients
        mass = axis.mass(axis.basis(data.X[axis.feature]), data.weights)
        if isinstance(axis, xk.Categories):
            names = [*axis.levels, *["other"] * (len(axis.merged) > 0), "missing"]
            base = int(mass.argmax())
            rows += [
                (axis.feature, f"{names[at]} against {names[base]}", values[at] - values[base])
                for at in np.flatnonzero(mass)
                if at != base
            ]
        elif isinstance(axis, xk.Linear):
            # Use a larger unit for a wide range, where the ratio per unit would print as 1.000.
            span = np.ptp(axis.knots)
            unit = 10.0 ** max(np.floor(np.log10(span)) - 1, 0) if span >= 1000 else 1
            change = "per unit" if unit == 1 else f"per {unit:,.0f}"
            if data.X[axis.feature].dtype.kind in "Mm":
                unit, change = 86_400e6, "per day"  # dates are encoded as microseconds
            rows.append((axis.feature, change, unit * (values[1] - values[0]) / span))
            if axis.has_missing:
                at_mean = np.average(values[:2], weights=mass[:2])
                rows.append((axis.feature, "missing against the mean", values[2] - at_mean))
    table = pd.DataFrame(rows, columns=["feature", "change", "coefficient"])
    if ratio := {"log": "relativity", "logit": "odds ratio"}.get(model.link):
        table[ratio] = np.exp(table["coefficient"])
    return table


def _findings(rungs: pd.DataFrame, losses: dict[str, xk.Estimate]) -> tuple[str, ...]:
    """Summarise the ladder in sentences. A gain is "clear" if it exceeds 1.96 standard errors."""
    added = rungs.iloc[3:-1]
    clear = [name[2:] for name in added.index[added["gain"] > 1.96 * added["gain_stderr"]]]
    sentences = []
    if len(added):
        which = f": {', '.join(clear)}" if clear else ""
        sentences.append(f"{len(clear)} of the {len(added)} pairs clearly cut the loss{which}.")
    best = str(rungs["loss"].iloc[:-1].idxmin())
    name = f"the GAM with pairs up to {best[2:]}" if best[0] == "+" else f"the {best} model"
    gap, total = losses[best] - losses[_BLACK_BOX], rungs["behind"].iloc[0]
    size = f"{abs(gap.mean):.2g} ± {1.96 * gap.stderr:.2g}"
    if gap.mean > 1.96 * gap.stderr:
        sentences.append(f"The black box clearly beats {name}, by {size}.")
        sentences.append(
            f"That white box has {1 - gap.mean / total:.0%} of its gain over a constant."
        )
    elif gap.mean < -1.96 * gap.stderr:
        sentences.append(f"The black box is clearly worse than {name}, by {size}.")
    else:
        sentences.append(f"The black box and {name} cannot be told apart: the gap is {size}.")
    return tuple(sentences)
