"""Splitting many problems at once gives each the folds that it would get alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

import gpusel
from gpusel.core.outcome import as_outcome
from gpusel.evaluation.splits import make_splits, split_in_batch


def draw_problems(seed, class_count):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[np.arange(12 * class_count) % class_count, rng.integers(class_count, size=30)])
    codes = rng.permuted(np.tile(y, (6, 1)), axis=1)
    return as_outcome(y.astype(str), y.astype(str)), codes, rng.random(codes.shape) < 0.9


@given(seed=st.integers(0, 2**32 - 1), class_count=st.integers(2, 6), fold_count=st.integers(2, 5))
def test_folds_are_those_of_scikit_learn(seed, class_count, fold_count):
    outcome, codes, within = draw_problems(seed, class_count)
    splits, problems = split_in_batch(fold_count, outcome, codes, None, seed, within)
    splitter = StratifiedKFold(fold_count, shuffle=True, random_state=seed)
    for index, rows in enumerate(map(np.flatnonzero, within)):
        expected = [rows[test].tolist() for _, test in splitter.split(rows, codes[index, rows])]
        assert [np.flatnonzero(test).tolist() for test in splits.test[problems == index]] == expected
        assert np.array_equal(
            splits.train[problems == index], within[index] & ~splits.test[problems == index]
        )


@given(seed=st.integers(0, 10**6), class_count=st.integers(2, 4), cv=st.sampled_from([3, 20, "3x2", "loo"]))
def test_a_batch_of_grouped_problems_equals_single_ones(seed, class_count, cv):
    outcome, codes, within = draw_problems(seed, class_count)
    groups = np.unique(np.random.default_rng(seed).integers(150, size=codes.shape[1]), return_inverse=True)[1]
    # The first problem has no two rows of one group.
    within[0] = np.isin(np.arange(len(groups)), np.unique(groups, return_index=True)[1])
    splits, problems = split_in_batch(cv, outcome, codes, groups, seed, within)
    for index in range(len(codes)):
        labels = codes[index].astype(str)
        expected = make_splits(cv, as_outcome(labels, labels), groups, seed, within[index])
        np.testing.assert_array_equal(splits.test[problems == index], expected.test)
        np.testing.assert_array_equal(splits.train[problems == index], expected.train)


def test_a_problem_that_cannot_be_split_is_named():
    outcome, codes, within = draw_problems(0, 2)
    within[3] &= (codes[3] == 0) | (np.cumsum(within[3] & (codes[3] == 1)) == 1)
    with pytest.raises(gpusel.InputError, match="Class '1' has only 1 sample"):
        split_in_batch(3, outcome, codes, None, 0, within)
