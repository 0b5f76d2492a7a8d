"""The results of a study of explanation methods over many problems."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from xaikit.errors import InputError, require_count, require_known
from xaikit.files import latex
from xaikit.results import shortcuts
from xaikit.results.base import Result
from xaikit.results.evidence import CONSTANT, RANDOM
from xaikit.results.ranking import RankTests, rank_tests, ranks_by_problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ERRORS = ("attribution_error", "effect_error", "importance_error")
COSTS = ("seconds", "model_rows")
COLUMNS = (
    *("problem", "explainer", "seed", "budget", *ERRORS, *COSTS, "failure"),
    *("model", "reference_error", "note"),
)
# Each measure of agreement, with its title.
AGREEMENTS = {
    "distance": "Distance between attributions",
    "feature": "Feature agreement",
    "rank": "Rank agreement",
    "sign": "Sign agreement",
    "signed rank": "Signed rank agreement",
    "rank correlation": "Rank correlation",
    "pairwise rank": "Pairwise rank agreement",
    "importance variation": "Total variation between importances",
    "importance τ": "Kendall's τ between importances",
}
DOES_NOT_APPLY = "Does not apply: "

Names = Iterable[str] | str | None


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Result):
    """The scores and costs of explainers in a benchmark, as returned by `run_study`.

    The methods below take a `measure`, which is any name in `measures`. Except for `plot`, they
    use each explainer's largest budget.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each ``problem``, ``model``, ``explainer``, ``seed`` and ``budget``, with its
        ``seconds``, ``model_rows``, any ``failure`` or ``note``, and each metric's scores.
        ``attribution_error`` and ``effect_error`` are the root mean square differences from the
        true Shapley values and the true partial dependence, relative to the size of the true
        values. ``importance_error`` is the share of importance that is given to the wrong features.
        ``reference_error`` is the relative standard error of the Shapley values that stand for the
        truth, which is 0 if they are exact. Smaller errors than that cannot be measured.
    pairs : pandas.DataFrame
        The agreement between a ``first`` and a ``second`` method on each problem, model and seed:
        see `agreement`.
    higher_is_better : tuple of str
        The measures that are better when they are higher. All others are better when lower.
    """

    table: pd.DataFrame
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    higher_is_better: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # The columns and their types are the same whichever runs failed, and after reading a CSV.
        table = self.table
        table = table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])
        table = table.astype(dict.fromkeys([*ERRORS, "reference_error", "seconds"], np.float64))
        table = table.astype({"budget": "Int64", "model_rows": "Int64"})
        for name in ("model", "failure", "note"):
            table[name] = table[name].astype(object).where(table[name].notna(), None)
        object.__setattr__(self, "table", table)

    @property
    def measures(self) -> list[str]:
        """The errors, the metrics' scores and the costs that at least one run has."""
        table = self.table
        names = [*ERRORS, *(name for name in table.columns if name not in COLUMNS), *COSTS]
        return [name for name in names if table[name].notna().any()]

    def select(
        self, *, explainers: Names = None, problems: Names = None, models: Names = None
    ) -> "Trials":
        """Return the part of the study that has only these explainers, problems and models."""
        table, pairs = self.table, self.pairs
        for kind, given in {"explainer": explainers, "problem": problems, "model": models}.items():
            if given is None:
                continue
            for name in (names := [given] if isinstance(given, str) else list(given)):
                require_known(kind, name, list(self.table[kind].dropna().unique()))
            table = table[table[kind].isin(names)]
            for column in ["first", "second"] if kind == "explainer" else [kind]:
                if column in pairs:
                    pairs = pairs[pairs[column].isin([*names, RANDOM, CONSTANT])]
        if table.empty:
            raise InputError("No run matches all of these names; select more of the study.")
        return replace(self, table=table.reset_index(drop=True), pairs=pairs.reset_index(drop=True))

    def summary(self, error: str = "attribution_error", by: str = "problem") -> pd.DataFrame:
        """Return each explainer's mean error, or other measure, by ``problem`` or by ``model``."""
        require_known("grouping", by, ("problem", "model"))
        means = self._at_largest_budget(error).groupby(["explainer", by], sort=False)[error].mean()
        table = means.unstack().reindex(means.index.unique("explainer"))
        return table[means.index.unique(by)].rename_axis(columns=None)

    def ranks(self, measure: str = "attribution_error") -> pd.DataFrame:
        """Return each method's mean rank, with the best first.

        Methods are ranked within each problem, model and seed, from 1 for the best. Ties share
        their ranks, and a run without a score comes last. A method that never has the score is left
        out. Every problem counts equally, however many models and seeds it has.

        Returns
        -------
        pandas.DataFrame
            The ``mean_rank``, the ``mean`` of the measure, and how many runs are ``missing`` it.
        """
        losses = self._losses(measure)
        columns = {
            "mean_rank": ranks_by_problem(losses).mean(),
            "mean": self.summary(measure).mean(axis=1)[losses.columns],
            "missing": losses.isna().sum(),
        }
        return pd.DataFrame(columns).sort_values("mean_rank", kind="stable")

    def tests(self, measure: str = "attribution_error", alpha: float = 0.05) -> RankTests:
        """Test whether the methods differ: by Friedman's test, then Holm-corrected Wilcoxon tests.

        A problem's models and seeds are averaged first, because they are not independent data sets.
        """
        return rank_tests(self._losses(measure), alpha)

    def agreement(self, measure: str = "distance") -> pd.DataFrame:
        """Return a matrix of the mean agreement between each pair of methods, and two controls.

        The controls say nothing about a row: ``(random)`` is noise, and ``(constant)`` gives every
        row the features' mean absolute attributions.

        Parameters
        ----------
        measure : str
            ``"distance"``, which is 0 for equal attributions and about 1.4 for unrelated ones. Or
            one of the measures of Krishna et al. (arXiv 2202.01602), which are 1 at best:
            ``"feature"``, ``"rank"``, ``"sign"``, ``"signed rank"``, ``"rank correlation"`` and
            ``"pairwise rank"``. Or, for importances, ``"importance variation"`` or
            ``"importance τ"``.
        """
        require_known("measure of agreement", measure, AGREEMENTS)
        if measure not in self.pairs or (pairs := self.pairs.dropna(subset=measure)).empty:
            raise InputError(
                f"No two methods can be compared by {measure!r}; run the study with methods that "
                "give attributions, such as shapley and pdp."
            )
        both = pd.concat([pairs, pairs.rename(columns={"first": "second", "second": "first"})])
        by_problem = both.groupby(["first", "second", "problem"])[measure].mean()
        matrix = by_problem.groupby(["first", "second"]).mean().unstack()
        names = [n for n in (*self.table["explainer"].unique(), RANDOM, CONSTANT) if n in matrix]
        return matrix.loc[names, names].rename_axis(index=None, columns=None)

    def plot(
        self,
        problem: str | None = None,
        error: str = "attribution_error",
        cost: str = "model_rows",
        *,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each explainer's mean error against ``model_rows`` or ``seconds``.

        There is a point for each budget. The means are over one problem, or by default over all.
        """
        return cast("Axes", shortcuts.draw("trials", self, problem, error, cost, ax=ax))

    def plot_ranks(
        self, measure: str = "attribution_error", alpha: float = 0.05, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a critical-difference diagram: a bar joins methods that `tests` cannot separate."""
        return cast("Axes", shortcuts.draw("ranks", self.tests(measure, alpha), measure, ax=ax))

    def plot_agreement(self, measure: str = "distance", *, ax: "Axes | None" = None) -> "Axes":
        """Draw `agreement` as a heat map. Darker cells agree less."""
        return cast("Axes", shortcuts.draw("pairs", self.agreement(measure), measure, ax=ax))

    def to_latex(
        self,
        measure: str = "attribution_error",
        *,
        by: str = "problem",
        decimals: int = 3,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """Return a LaTeX table of the methods' mean scores, with their mean ranks below.

        The best score in each row is bold. The table needs the package ``booktabs``. Names and the
        caption are escaped, so they are printed as they are.

        Parameters
        ----------
        measure : str
            The score to show.
        by : {"problem", "model"}
            What each row is.
        decimals : int
            The number of decimals of the scores.
        caption, label : str, optional
            The table's caption, and its label for references.
        """
        require_count("decimals", decimals, least=0)
        ranks = self.ranks(measure)["mean_rank"]
        means, is_higher = (
            self.summary(measure, by).T[ranks.index],
            measure in self.higher_is_better,
        )

        def row(name: Any, scores: pd.Series, digits: int, is_higher: bool) -> list[str]:
            best = f"{scores.max() if is_higher else scores.min():z,.{digits}f}"
            texts = ("--" if np.isnan(score) else f"{score:z,.{digits}f}" for score in scores)
            cells = (rf"\textbf{{{text}}}" if text == best else text for text in texts)
            return [
                latex.escaped(name),
                *(c if c == "--" else c.replace("-", "$-$") for c in cells),
            ]

        header = [by.capitalize(), *map(latex.escaped, ranks.index)]
        body = [row(name, scores, decimals, is_higher) for name, scores in means.iterrows()]
        if caption is None:
            direction = "Higher" if is_higher else "Lower"
            caption = f"Mean {measure.replace('_', ' ')}. {direction} is better."
        return latex.table([[header], body, [row("Mean rank", ranks, 2, False)]], caption, label)

    def _at_largest_budget(self, measure: str) -> pd.DataFrame:
        known = dict.fromkeys([*ERRORS, *self.measures, *COSTS, "reference_error"])
        require_known("measure", measure, known)
        table = self.table.fillna({"budget": 0}).astype({measure: np.float64})
        table["model"] = table["model"].where(table["model"].notna(), "(none)")
        largest = table.groupby("explainer")["budget"].transform("max")
        return table[table["budget"] == largest]

    def _losses(self, measure: str) -> pd.DataFrame:
        """Return scores that are lower when better, with a row per case and a column per method."""
        runs = self._at_largest_budget(measure)
        scores = runs.pivot(index=["problem", "model", "seed"], columns="explainer", values=measure)
        scores = scores[runs["explainer"].unique()].dropna(how="all").dropna(how="all", axis=1)
        if scores.empty:
            raise InputError(
                f"No run has a score for {measure!r}; read the table's columns failure and note."
            )
        return cast("pd.DataFrame", -scores if measure in self.higher_is_better else scores)

    def _sections(self) -> list[tuple[str, pd.DataFrame | None]]:
        sections: list[tuple[str, pd.DataFrame | None]] = [
            ("Error of attributions, at the largest budget", self.summary())
        ]
        if failed := self.table["failure"].count():
            text = f"{failed:,} of {len(self.table):,} runs have a reason in the column failure."
            sections.append((text, None))
        return sections
