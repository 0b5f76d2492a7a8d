"""The checks of the data that the model was trained and tested on."""

import numpy as np
import pandas as pd

import xaikit as xk
from xaikit.extend import FLAGGED, NOTE, THIN_ROWS, UNCLEAR, counted, joined, percent, verdict_of
from xaikit_checks.base import BuiltInCheck, overlap_verdict

_LEAST_IMPORTANCE = 0.05  # the share from which a feature counts as being in use
_STANDS_OUT = 10  # a feature is suspect if it explains this many times what the weak ones do
_TWIN = 0.8  # a feature that explains this share of what the suspect does may be another copy of it


class Overlap(BuiltInCheck):
    """At most this share of the test rows may also be training rows."""

    name, order, section, thresholds = "overlap", 1, "data", {"overlap": 0.05}
    judges_parts = True

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a finding on the test rows that match training rows more often than by chance."""
        if (found := study.assessment) is None or found.folds is not None:
            return []
        if found.split != "test":
            raise xk.NotApplicable("there are no test rows")
        if found.performance.empty:
            raise xk.NotApplicable(found.why_unassessed or "there is no target")
        if (verdict := overlap_verdict(found, study.criteria, threshold)) is None:
            raise xk.NotApplicable("the study was saved without it")
        if found.overlap is None:
            return self.judged(verdict, "The test rows are the training rows.", 1, threshold)
        identical = found.overlap["identical"] / max(found.overlap["rows"], 1)
        share = np.clip(found.overlap["share"], 0, identical)
        text = f"{percent(identical)} of the test rows are identical to a training row"
        if verdict.status == FLAGGED:
            text = (
                f"About {percent(share)} of the test rows are also training rows, so the test "
                "figures flatter the model. Test it on rows that it was not trained on."
            )
        elif not identical:
            text = "No test row is identical to a training row."
        elif found.overlap["share"] > study.criteria.errors_for() * found.overlap["stderr"]:
            text += f", and about {percent(share)} seem to be copies rather than chance matches."
        else:
            text += ", which chance can explain."
        return self.judged(verdict, text, share, threshold)


class Leakage(BuiltInCheck):
    """One feature alone may explain at most this share of the variance of the target's ranks."""

    name, order, section, thresholds = "leakage", 7, "data", {"leakage": 0.9}
    judges_parts = True

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a finding on whether one feature alone predicts the target suspiciously well.

        A feature above the threshold is flagged. One that is only far ahead of the others, or
        that often makes a binary outcome certain, is *unclear*.
        """
        if (found := study.assessment) is None:
            return []
        if found.performance.empty:
            raise xk.NotApplicable(found.why_unassessed or "there is no target")
        alone = found.features["alone"].dropna().clip(lower=0).sort_values(ascending=False)
        if alone.empty or found.data["rows"].iloc[0] < THIN_ROWS:
            raise xk.NotApplicable(
                f"it needs at least {THIN_ROWS} rows"
                if found.data["rows"].iloc[0] < THIN_ROWS
                else "the target does not vary"
            )
        importance = study.feature_shares.mean(axis=1)
        used = alone[[not importance.get(name, 1) < _LEAST_IMPORTANCE for name in alone.index]]
        name, share = next((alone if used.empty else used).items())
        fact = f"{name} alone explains {percent(share)} of the variance of the target's ranks"
        advice = "Check that the values are known when a prediction is made."
        weak = alone[(alone <= threshold / 3) & (alone < _TWIN * share)]
        leaks = list(alone.index[alone > threshold])
        # Fisher's interval for a correlation, squared.
        margin = study.criteria.errors_for() / np.sqrt(found.data["rows"].iloc[0] - 3)
        centre = np.arctanh(min(np.sqrt(share), 1 - 1e-12))
        low, high = np.tanh(np.maximum([centre - margin, centre + margin], 0)) ** 2
        verdict = verdict_of(share, low, high, at_most=threshold)
        if share > threshold:
            text = f"{joined(leaks)} may leak the target: {fact}. {advice}"
            return self.judged(verdict, text, share, threshold, *leaks)
        if share > threshold / 10 and share >= _STANDS_OUT * weak.max():
            text = (
                f"{name} is either the only strong predictor or leaks the target: {fact}, against "
                f"{percent(weak.max())} for {weak.index[0]}. {advice}"
            )
            return [xk.Finding(self.name, UNCLEAR, text, share, threshold / 10, (name,))]
        certain = {other: _share_made_certain(found.bands[other]) for other in used.index}
        if suspects := [other for other, part in certain.items() if part > threshold / 3]:
            part = certain[first := max(suspects, key=certain.__getitem__)]
            text = (
                f"{joined(suspects)} may leak the target: some values of {first} occur only with "
                f"the rarer outcome, and they mark {percent(part)} of its cases. {advice}"
            )
            return [xk.Finding(self.name, UNCLEAR, text, part, threshold / 3, tuple(suspects))]
        text = f"No feature in use appears to leak the target: at most, {fact}."
        return self.judged(verdict, text, share, threshold, name)


def _share_made_certain(bands: pd.DataFrame) -> float:
    """Return the share of a binary target's rarer outcome that lies in bands without the other."""
    if "ceiling" not in bands or bands["ceiling"].isna().all():
        return 0.0
    ones, zeros = bands["actual"], bands["ceiling"] - bands["actual"]
    rarer = ones if ones.sum() <= zeros.sum() else zeros
    is_certain = rarer >= (1 - 1e-9) * bands["ceiling"]
    if bands["rows"][is_certain].sum() < THIN_ROWS:
        return 0.0
    return float(rarer[is_certain].sum() / rarer.sum())


class Unseen(BuiltInCheck):
    """At most this share of the test exposure may have a level that is new to the model."""

    name, order, section, thresholds = "unseen", 8, "data", {"unseen": 0.01}
    judges_parts = True
    title = "The share of unseen levels"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a finding on the levels that the training rows lack, or the model does not know.

        The shares are counted and not estimated, so they have no interval.
        """
        if (found := study.assessment) is None:
            return []
        shares = found.features["unseen"].dropna().sort_values(ascending=False)
        unknown = pd.DataFrame(columns=["share"]) if found.unknown is None else found.unknown
        if shares.empty and unknown.empty:
            raise xk.NotApplicable("there are no test rows")
        shown, new, texts = shares[shares > 0], unknown[unknown["share"] > 0], []
        if not new.empty:
            listed = joined(f"{percent(s)} in {name} ({own})" for name, s, own in new.itertuples())
            texts.append(f"Some exposure has levels that the model does not know: {listed}.")
        # Levels that are new both to the model and to the training rows are reported once.
        if len(rest := shown[~np.isclose(shown, new["share"].reindex(shown.index).astype(float))]):
            listed = joined(f"{percent(share)} in {name}" for name, share in rest.items())
            texts.append(
                f"Some test exposure has levels or missing values unseen in training: {listed}."
            )
        passed = "Every level in the test rows occurs in training."
        text = " ".join(texts) or ("The model knows every level." if shares.empty else passed)
        worst = max([*shares, *unknown["share"]])
        names = dict.fromkeys([*new.index, *shown.index])
        return self.verdict(text, worst, threshold, worst > threshold, True, *names)


class ThinData(BuiltInCheck):
    """Notes the ranges and levels of important features that have few training rows."""

    name, order, section = "thin data", 9, "features"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return a note if an important feature has a range or level with few training rows."""
        found, importance = study.assessment, study.feature_shares.mean(axis=1)
        used = importance[importance >= _LEAST_IMPORTANCE].index
        thin = {name: where for name in used if (where := found and found.thin_part(name))}
        if not thin:
            return []
        listed = joined((f"{name} {where}" for name, where in thin.items()), most=4)
        text = f"The data are thin, with under {THIN_ROWS} training rows, for {listed}."
        return [xk.Finding(self.name, NOTE, text, features=tuple(thin))]


class OneHot(BuiltInCheck):
    """Notes one-hot columns that are explained one by one, and not as a group."""

    name, order, section = "one-hot", 9, "data"

    def findings(self, study: xk.Comparison, threshold: float) -> list[xk.Finding]:
        """Return one note, if there are such columns."""
        if study.assessment is None or not (sets := study.assessment.one_hot):
            return []
        more = f", and so do {counted(len(sets) - 1, 'other set')} of columns" * (len(sets) > 1)
        text = (
            f"{joined(sets[0], most=3)} look like a one-hot encoded category{more}. Changing "
            "them one at a time makes impossible rows. To explain them together, declare groups: "
            "xk.suggest_groups lists them."
        )
        return [xk.Finding(self.name, NOTE, text, features=sum(sets, ()))]
