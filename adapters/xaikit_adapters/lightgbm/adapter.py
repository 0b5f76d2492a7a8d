"""The LightGBM adapter."""

import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import Floats, Name, PublicCall, as_numbers, counted
from xaikit_adapters import common, examples
from xaikit_adapters.common import CUSTOM, CUSTOM_CLASSIFIER, RANKING, ROBUST, Labels, as_matrix
from xaikit_adapters.lightgbm.text import ModelText

_ROWS_READ = 1000
# Parameters that describe one run of training, under any of their names.
_OF_ONE_RUN = re.compile(
    "early_stop|n_iter|num_(iteration|tree|round|boost)|nrounds|n_estimators|max_iter|verbos|"
    "cat(egorical)?_(feature|column)"
)
# Scores for signs that a column was categorical in training. They are added to the overlap between
# the column's values and a stored list of labels.
_IS_TEXT, _IS_CATEGORY, _IS_BINNED = 10.0, 0.5, 0.25


def labels_by_column(booster: Any, text: ModelText, X: pd.DataFrame) -> dict[int, pd.Index]:
    """Return the labels of each column that was categorical in training, by its position.

    LightGBM stores the lists of labels in column order, but not which column each belongs to, so
    they are matched to the columns of `X`.
    """
    stored = booster.pandas_categorical or []
    if not stored:
        return {}
    columns = [column for _, column in X.head(_ROWS_READ).items()]
    texts = {at for at, column in enumerate(columns) if _is_text(column)}
    binned, infos = set(text.categorical_columns), text.header["feature_infos"].split()
    known = [set(labels) for labels in stored]
    scores = np.full((len(columns), len(stored)), -np.inf)
    for at, column in enumerate(columns):
        values, codes = set(column.dropna().unique()), _codes_needed(infos[at])
        prior = _IS_TEXT * (at in texts) + _IS_BINNED * (at in binned)
        prior += _IS_CATEGORY * isinstance(column.dtype, pd.CategoricalDtype)
        for number, labels in enumerate(known):
            shared = len(values & labels)
            if codes <= len(labels) and (shared or prior or not values):
                overlap = shared / max(len(values), 1) + shared / max(len(labels), 1) / 2
                scores[at, number] = prior + overlap
    chosen = _best_in_order(scores)
    if chosen is None or not texts <= set(chosen):
        found = ", ".join(
            repr(column.name)
            for at, column in enumerate(columns)
            if at in texts or isinstance(column.dtype, pd.CategoricalDtype)
        )
        raise xk.InputError(
            f"The model was trained with {len(stored)} category columns, but the data's are "
            f"{found or 'none'}; give each column the type that it had in training."
        )
    return dict(zip(chosen, map(pd.Index, stored), strict=True))


def as_trained(labels: Mapping[int, pd.Index], rows: Any) -> Any:
    """Convert the columns in `labels` to categories and the rest to numbers, for LightGBM."""
    if not isinstance(rows, pd.DataFrame):
        return rows
    for at, (_, column) in enumerate(rows.items()):
        if at in labels:
            rows.isetitem(at, column.astype("category").array)
        elif not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
            rows.isetitem(at, as_numbers(column))
    return rows


def _is_text(column: pd.Series) -> bool:
    levels = xk.Feature.of(column).levels
    return levels is not None and pd.api.types.infer_dtype(levels) == "string"


def _codes_needed(info: str) -> float:
    """Return how many labels a column must have had, given the values that training saw in it."""
    if info == "none":
        return 0
    values = [float(value) for value in info.strip("[]").split(":")]
    are_codes = min(values) >= -1 and all(value.is_integer() for value in values)
    return max(values) + 1 if are_codes else np.inf


def _best_in_order(scores: Floats) -> list[int] | None:
    """Assign the lists of labels to columns from left to right, maximising the total score.

    Return each list's column, or None if no assignment is possible.
    """
    columns, lists = scores.shape
    totals = np.full((lists + 1, columns + 1), -np.inf)  # [i, j]: i lists in the first j columns
    totals[0] = 0
    for number in range(lists):
        totals[number + 1, 1:] = np.maximum.accumulate(totals[number, :-1] + scores[:, number])
    if totals[-1, -1] == -np.inf:
        return None
    chosen = [columns]
    for row in totals[:0:-1]:
        chosen.append(int(row[: chosen[-1] + 1].argmax()) - 1)
    return chosen[:0:-1]


_SIGNED_ROOT = xk.Link(
    "signed_sqrt",
    lambda mean: np.sign(mean) * np.sqrt(np.abs(mean)),
    lambda score: score * np.abs(score),
    "square root",
)
_SOFTPLUS = xk.Link(
    "inverse_softplus",
    lambda mean: np.log(np.expm1(mean)),
    lambda score: np.logaddexp(0, score),
    "inverse softplus",
    "above 0",
)
_OTHERS = {
    "custom": CUSTOM,
    "huber": ROBUST,
    "fair": ROBUST,
    "lambdarank": RANKING,
    "rank_xendcg": RANKING,
}


@dataclass(frozen=True)
class Objective:
    """An objective. The link's scale is the raw score times `factor`.

    `kind` holds the arguments of an ``AdaptedModel`` that describe its loss.
    """

    name: str
    link: str | xk.Link
    kind: dict[str, Any]
    class_count: int
    factor: float
    reweighting: str | None


def read_objective(text: ModelText) -> Objective:
    """Read the objective from a booster's header, such as ``binary sigmoid:1``."""
    name, *options = text.header.get("objective", "custom").split()
    settings = dict(option.partition(":")[::2] for option in options)
    parameters = text.parameters
    power, level = parameters.get("tweedie_variance_power"), parameters.get("alpha")
    known: dict[str, tuple[str | xk.Link, str | None]] = {
        "regression": ("identity", "squared_error"),
        "regression_l1": ("identity", "absolute_error"),
        "quantile": ("identity", level and f"quantile:{level}"),
        "poisson": ("log", "poisson"),
        "gamma": ("log", "gamma"),
        "tweedie": ("log", power and f"tweedie:{power}"),
        "binary": ("logit", "log_loss"),
        "cross_entropy": ("logit", "log_loss"),
        "cross_entropy_lambda": (_SOFTPLUS, None),
        "multiclass": ("softmax", "log_loss"),
        "multiclassova": ("logit", "log_loss"),
    }
    link, loss = known.get(name, ("identity", None))
    class_count = 2 if name == "binary" else text.score_count if text.score_count > 1 else 0
    factor = float(settings.get("sigmoid", 1)) / text.rounds_averaged
    kind = {"loss": loss} if name in known else _OTHERS.get(name) or common.other_objective(name)
    if "sqrt" in settings:
        link = _SIGNED_ROOT
        kind = kind if loss != "squared_error" else ROBUST | {"predicts": "a mean of square roots"}
    reweighting = "is_unbalance" if parameters.get("is_unbalance") == "1" else None
    if float(parameters.get("scale_pos_weight", 1)) != 1:
        reweighting = "scale_pos_weight"
    return Objective(name, link, kind, class_count, factor, reweighting)


class LightGBMAdapter:
    """LightGBM's Booster, its scikit-learn wrappers and its model files."""

    example = staticmethod(examples.lightgbm)

    def accepts(self, model: Any) -> bool:
        """Tell whether the model is LightGBM's."""
        return xk.comes_from(model, "lightgbm", "Booster", "LGBMModel")

    def features(self, model: Any, columns: Sequence[Name]) -> list[Name] | None:
        """Return the model's input names, restoring spaces that LightGBM made underscores."""
        stored = common.booster_of(model).feature_name()
        if stored == [f"Column_{position}" for position in range(len(stored))]:
            return None
        return common.with_spaces(stored, columns)

    def labels(self, model: Any, columns: Sequence[Name]) -> Labels:
        """Return the labels of each categorical column. LightGBM stores them without names."""
        booster = common.booster_of(model)
        if not (stored := booster.pandas_categorical):
            return {}
        text = ModelText.of(booster.model_to_string(num_iteration=1))
        ranges = text.header["feature_infos"].split()
        declared = re.findall(r"\b\d+\b", text.parameters.get("categorical_feature", ""))
        categorical = {*text.categorical_columns, *map(int, declared)} & set(range(len(ranges)))

        def may_hold(position: int, labels: list[Any]) -> bool:
            """Tell whether the column's values in training can be codes of these labels."""
            values = ranges[position].strip("[]").split(":")
            return values == ["none"] or all(
                value.lstrip("-").isdecimal() and -1 <= int(value) < len(labels) for value in values
            )

        def earliest(positions: Iterable[int], lists: Iterable[list[Any]]) -> list[int | None]:
            left = iter(positions)
            return [next((at for at in left if may_hold(at, labels)), None) for labels in lists]

        # An ordered category is binned as a number, so it is not among the categorical columns.
        is_ordered = {
            at for at, seen in enumerate(ranges) if any(seen == f"[0:{len(s) - 1}]" for s in stored)
        }
        for candidates in (categorical, categorical | is_ordered, range(len(ranges))):
            first = earliest(sorted(candidates), stored)
            if None not in first:
                break
        last = earliest(sorted(candidates, reverse=True), reversed(stored))[::-1]
        # Assign a list of labels only if exactly one column can hold it.
        placed = zip(first, last, stored, strict=True)
        found = {at: labels for at, other, labels in placed if at is not None and at == other}
        return common.labels_by_name(model, columns, found, len(ranges))

    def adapt(self, model: Any, X: pd.DataFrame) -> xk.AdaptedModel:
        """Return an `AdaptedModel` with the trees that the model's own ``predict`` uses."""
        booster = common.booster_of(model)
        common.require_width(booster.num_feature(), X)
        text = ModelText.of(booster.model_to_string())
        objective = read_objective(text)
        labels = labels_by_column(booster, text, X)
        # The wrappers pass their own settings on when they predict.
        settings = model.get_params() if model is not booster else {}
        early = {key: value for key, value in settings.items() if key.startswith("pred_early_stop")}
        encode = partial(as_matrix, labels=labels)

        def raw_of_matrix(matrix: Any) -> Any:
            return objective.factor * booster.predict(matrix, raw_score=True, **early)

        def trees() -> xk.TreeModel:
            if early.get("pred_early_stop"):
                raise xk.NotApplicable("with pred_early_stop, rows pass through different trees")
            read, missing_within = text.trees(objective.factor)
            return xk.TreeModel(
                trees=read,
                encode=encode,
                sources=range(X.shape[1]),
                raw=raw_of_matrix,
                missing_within=missing_within,
                estimator=booster,
            )

        classes: list[Any] | None = list(range(objective.class_count)) or None
        is_custom, is_classifier = objective.name == "custom", hasattr(model, "classes_")
        if is_classifier and (classes or is_custom or objective.link == "logit"):
            classes = model.classes_.tolist()
        call = PublicCall(as_input=partial(as_trained, labels))
        if is_classifier and is_custom:
            call = replace(call, options={"raw_score": True}, gives_scores=True)
        elif is_classifier and not classes:
            call = replace(call, method="predict_proba", column=1)
        categories: dict[Name, list[Name] | None] = {
            X.columns[position]: list(labels[position]) if position in labels else None
            for position in {*text.categorical_columns, *labels}
        }

        return xk.AdaptedModel(
            description=f"LightGBM ({objective.name}, {counted(text.rounds, 'round')})",
            raw=lambda rows: raw_of_matrix(encode(rows) if hasattr(rows, "columns") else rows),
            link=objective.link,
            # A custom objective's scores are not probabilities, but they still rank the rows.
            **(CUSTOM_CLASSIFIER if classes and is_custom else objective.kind),
            reweighting="class_weight" if settings.get("class_weight") else objective.reweighting,
            public_call=call,
            classes=classes,
            score_count=text.score_count,
            categories=categories,
            expands_labels=False,
            trees=trees,
        )

    def refit(
        self, model: Any, X: pd.DataFrame, y: Any, weights: Floats, offset: Floats | None
    ) -> Any:
        """Train a new Booster with a Booster's parameters and number of rounds; else None."""
        if model is not common.booster_of(model):
            return None
        import lightgbm

        text = ModelText.of(model.model_to_string())
        if text.score_count > 1 or read_objective(text).name == "custom":
            raise xk.NotApplicable(
                "a Booster with several classes or a custom objective cannot be trained again; "
                "pass refit="
            )
        settings = {key: v for key, v in _parameters(model).items() if not _OF_ONE_RUN.search(key)}
        rows = as_trained(labels_by_column(model, text, X), X.copy())
        categorical = list(text.categorical_columns)
        data = lightgbm.Dataset(
            rows, y, weight=weights, init_score=offset, categorical_feature=categorical
        )
        return lightgbm.train(settings | {"verbosity": -1}, data, text.rounds)

    def load(self, path: Path) -> Any:
        """Return the booster saved in a text file; None if the file is something else."""
        with path.open("rb") as file:
            if not re.match(rb"tree\r?\n", file.read(6)):
                return None
        # LightGBM aborts the whole process on a tree that is cut short or not of its stated size.
        # Without the sizes it reads the trees one by one, and raises instead.
        text = re.sub(r"(?m)^tree_sizes=.*\n", "", path.read_text("utf-8"), count=1)
        if "\npandas_categorical:" not in text and "\nend of parameters" not in text:
            raise xk.InputError(f"The LightGBM model in {str(path)!r} is cut short; save it again.")
        import lightgbm

        try:
            return lightgbm.Booster(model_str=text)
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise xk.InputError(
                f"The LightGBM model in {str(path)!r} is damaged ({error}); save it again."
            ) from error


def _parameters(booster: Any) -> dict[str, Any]:
    """Return a Booster's training parameters. LightGBM 4.1 reads them only from a file."""
    import lightgbm

    parameters = booster.params
    if not parameters:
        with tempfile.TemporaryDirectory() as folder:
            booster.save_model(path := Path(folder) / "model.txt")
            parameters = lightgbm.Booster(model_file=path).params
    if not parameters:
        raise xk.NotApplicable("the Booster does not record its parameters; pass refit=")
    return dict(parameters)
