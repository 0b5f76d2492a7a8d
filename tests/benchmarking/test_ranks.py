"""Ranks, significance tests, charts and LaTeX tables, from tables of made-up scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests

import xaikit as xk
from xaikit.measures.rank_tests import friedman, wilcoxon


def trials_of(scores, names="abcd", problems=None, **options):
    """Trials from an array of problems × seeds × methods."""
    records = [
        (problems[at] if problems else f"p{at}", seed, names[method], score)
        for (at, seed, method), score in np.ndenumerate(np.asarray(scores, float))
    ]
    columns = ["problem", "seed", "explainer", "attribution_error"]
    return xk.Trials(pd.DataFrame(records, columns=columns), **options)


SCORES = np.random.default_rng(0).uniform(size=(12, 1, 4)) + np.array([0, 0.1, 0.7, 2])


def test_the_tests_match_scipy_and_statsmodels():
    tests, scores = trials_of(SCORES).tests(), pd.DataFrame(SCORES[:, 0], columns=list("abcd"))
    assert_allclose((tests.statistic, tests.p), stats.friedmanchisquare(*SCORES[:, 0].T))
    assert_allclose(tests.ranks[list("abcd")], stats.rankdata(scores, axis=1).mean(axis=0))
    pairs = tests.pairs
    p = [stats.wilcoxon(scores[a], scores[b]).pvalue for a, b in pairs[["first", "second"]].values]
    assert_allclose(pairs["p"], p)
    differ, adjusted, *_ = multipletests(p, method="holm")
    assert_allclose(pairs["p_holm"], adjusted)
    assert list(pairs["differ"]) == list(differ)
    assert [set(group) for group in tests.groups] == [{"a", "b"}]


def test_ties_and_zeros():
    scores = np.random.default_rng(1).integers(0, 3, (9, 4))
    assert_allclose(friedman(scores), stats.friedmanchisquare(*scores.T))
    gaps = np.array([1, 1, -1, 2, 2, 0, 3, -2, 4.0])
    signed = np.sign(gaps[gaps != 0]) * stats.rankdata(np.abs(gaps[gaps != 0]))
    by_enumeration = stats.permutation_test((signed,), np.sum, permutation_type="samples")
    assert wilcoxon(gaps) == pytest.approx(by_enumeration.pvalue)
    assert (wilcoxon(np.zeros(3)), friedman(np.ones((3, 2)))) == (1, (0, 1))


def test_seeds_are_not_data_sets():
    once, repeated = (trials_of(SCORES[:3].repeat(n, axis=1)).tests() for n in (1, 20))
    assert (repeated.datasets, repeated.p) == (3, once.p)
    assert_frame_equal(repeated.pairs, once.pairs)
    assert repeated.groups == [tuple(repeated.ranks.index)]
    assert "at least 8 data sets" in repeated.notes[0]
    ordered = np.broadcast_to(np.arange(4.0), (8, 1, 4))
    assert trials_of(ordered).tests().pairs["differ"].all()
    assert not trials_of(ordered[:7]).tests().pairs["differ"].any()


def test_ranks_tie_rounding_errors_put_failures_last_and_weigh_problems_equally():
    nan = np.nan
    scores = [[[1e-16, 3e-15, 0.2, nan], [nan] * 4], [[nan, 0.1, 0.3, nan], [0.2, 0.1, 0.3, nan]]]
    ranks = trials_of(scores).ranks()
    assert ranks["mean_rank"].to_dict() == {"b": 1.25, "a": 2.0, "c": 2.75}
    assert ranks["missing"].to_dict() == {"b": 0, "a": 1, "c": 0}
    higher = trials_of(SCORES, higher_is_better=("attribution_error",))
    assert_allclose(higher.ranks()["mean_rank"], 5 - trials_of(SCORES).ranks()["mean_rank"][::-1])


def test_the_diagram_joins_the_methods_that_do_not_differ():
    trials = trials_of(SCORES, ["a", "b", "$c^$", "d"])
    ax, ranks = trials.plot_ranks(), trials.ranks()["mean_rank"]
    ax.figure.canvas.draw()
    (bar,) = (line for line in ax.lines if line.get_linewidth() > 2)
    assert_allclose(bar.get_xdata(), ranks[:2], atol=0.05)
    assert ax.texts[-1].get_text() == "d (4.00)"


def test_latex_escapes_text_and_marks_the_best():
    trials = trials_of(
        [[[0.5, -0.25]], [[0.125, np.nan]]], ["a_b", r"\input{x}"], ["[5%]", "R&D\n"]
    )
    lines = trials.to_latex(caption="#1 ~ $2^3", label="tab:one").splitlines()
    assert [line for line in lines if " & " in line] == [
        r"Problem & a\_b & \textbackslash{}input\{x\} \\",
        r"{[}5\%{]} & 0.500 & \textbf{$-$0.250} \\",
        r"R\&D & \textbf{0.125} & -- \\",
        r"Mean rank & \textbf{1.50} & \textbf{1.50} \\",
    ]
    assert r"\caption{\#1 \textasciitilde{} \$2\textasciicircum{}3}" in lines


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.ranks("atribution_error"), "did you mean 'attribution_error'"),
        (lambda t: t.ranks("effect_error"), "No run has a score"),
        (lambda t: t.tests(alpha=5), "between 0 and 1"),
        (lambda t: t.select(explainers="a").tests(), "at least two"),
        (lambda t: t.select(problems="q"), "no problem called 'q'"),
        (lambda t: t.agreement(), "No two methods"),
        (lambda t: t.to_latex(label="a}"), "cannot take the label"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(xk.InputError, match=message):
        call(trials_of(SCORES))
