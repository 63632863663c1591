import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, RepeatedStratifiedKFold, StratifiedGroupKFold

import gpusel
from gpusel.core.outcome import as_outcome
from gpusel.evaluation.splits import Splits, make_splits
from gpusel.study.cohort import Cohort
from gpusel.study.nested import Design
from gpusel.study.procedure import Candidates, Procedure
from gpusel.study.settings import Settings

Y = np.arange(30) % 3 // 2
OUTCOME = as_outcome(Y, Y)


@given(st.integers(0, 10**6), st.integers(2, 3), st.booleans())
def test_no_group_straddles_a_split_at_any_level(seed, k, mixed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.r_[0:24, rng.integers(0, 24, 30)])
    y = rng.permutation(np.arange(54) % k) if mixed else groups % k
    settings = Settings(cv=5, inner_cv=3, seed=seed)
    design = Design.of(
        Procedure.of(settings, Candidates.of(settings), 9), Cohort(None, as_outcome(y, y), groups)
    )
    parents = [np.ones(54, bool), *design.outer.train, np.ones(54, bool)]
    families = [design.sets.take_parents([index]).splits for index in range(design.sets.parent_count)]
    inner = [Splits(family.train[1:], family.test[1:]) for family in families]
    for parent, splits in zip(parents, [design.outer, *inner], strict=True):
        np.testing.assert_array_equal(splits.test.sum(axis=0), parent)
        for train, test in zip(splits.train, splits.test, strict=True):
            np.testing.assert_array_equal(train | test, parent)
            assert not set(groups[train]) & set(groups[test])
            assert len(set(y[test])) == k


def test_grouped_folds_are_stratified():
    y, groups = np.r_[np.zeros(20, int), np.ones(100, int)], np.r_[0:20, 0:100]
    splits = make_splits(10, as_outcome(y, y), groups, 0)
    assert {tuple(np.bincount(y[test])) for test in splits.test} == {(2, 10)}


def test_there_are_no_more_folds_than_the_smallest_class_has_units():
    assert len(make_splits(20, OUTCOME, None, 0)) == 10
    assert len(make_splits(20, OUTCOME, np.arange(30) % 15, 0)) == 5


def test_leave_one_out_leaves_out_whole_groups():
    assert make_splits("loo", OUTCOME, np.arange(30) // 2, 0).test.sum(axis=1).tolist() == [2] * 15


def test_repeats_are_recognised():
    splits = make_splits(RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0), OUTCOME, None, 0)
    assert splits.repeats().tolist() == [0, 0, 0, 1, 1, 1]


def test_a_splitter_must_respect_the_groups():
    assert len(make_splits(StratifiedGroupKFold(3), OUTCOME, np.arange(30) % 15, 0)) == 3
    with pytest.raises(gpusel.InputError, match="both sides"):
        make_splits(KFold(3), OUTCOME, np.arange(30) % 15, 0)


@pytest.mark.parametrize(
    "cv", [1, 2.5, "ten", None, [], KFold, np.arange(30) % 3, [(np.flatnonzero(Y), np.flatnonzero(1 - Y))]]
)
def test_unusable_designs_are_refused(cv):
    with pytest.raises(gpusel.InputError):
        make_splits(cv, OUTCOME, None, 0)
