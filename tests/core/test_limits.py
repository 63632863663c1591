"""Absurd counts are refused at stated limits, before anything of their size is allocated."""

import itertools

import pytest

import gpusel
from gpusel.selectors import L1SVM, Lasso
from samples import classes

BILLION = 10**9
CALLS = {
    "permutations must be at most 1,000,000": [
        lambda X, y: gpusel.discover(X, y, permutations=BILLION),
        lambda X, y: gpusel.rank(X, y, permutations=BILLION),
        lambda X, y: gpusel.rank(X, y, f"ttest(permutations={BILLION})"),
        lambda X, y: gpusel.rank(X, y, f"mcfs(permutations={BILLION})"),
    ],
    "repeats must be at most 1,000": [
        lambda X, y: gpusel.discover(X, y, cv=f"5x{BILLION}"),
        lambda X, y: gpusel.discover(X, y, inner_cv=f"5x{BILLION}"),
        lambda X, y: gpusel.ifs(X, y, cv=f"k-fold(repeats={BILLION})"),
    ],
    "must be at most 10,000": [
        lambda X, y: gpusel.discover(X, y, cv=f"monte-carlo:{BILLION}"),
        lambda X, y: gpusel.rank(X, y, f"stability(n_pairs={BILLION})"),
        lambda X, y: Lasso().path(X, y, BILLION),
        lambda X, y: L1SVM().path(X, y, BILLION),
    ],
    "sizes must hold at most 1,000,000": [
        lambda X, y: gpusel.discover(X, y, sizes=range(1, BILLION)),
        lambda X, y: gpusel.discover(X, y, sizes=itertools.count(1)),
        lambda X, y: gpusel.ifs(X, y, sizes=range(1, BILLION)),
    ],
    "n_projections must be at most": [lambda X, y: gpusel.rank(X, y, f"mcfs(n_projections={BILLION})")],
    "n_estimators must be at most": [
        lambda X, y: gpusel.rank(X, y, f"extra-trees(n_estimators={BILLION})"),
        lambda X, y: gpusel.ifs(X, y, classifier=f"forest(n_estimators={BILLION})"),
    ],
}


@pytest.mark.parametrize(
    ("message", "call"), [(text, call) for text, calls in CALLS.items() for call in calls]
)
def test_an_absurd_count_is_refused(message, call):
    with pytest.raises(gpusel.InputError, match=message):
        call(*classes())


def test_a_huge_number_of_folds_means_as_many_as_the_smallest_class_allows():
    X, y = classes()
    assert gpusel.discover(X, y, cv=10**30, sizes=[2]).summary["n_folds"] == min(sum(y), sum(1 - y))
