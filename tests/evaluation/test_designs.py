import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpusel
from gpusel.core.outcome import as_outcome
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.evaluation.splits import make_splits
from gpusel.evaluation.stability import nogueira
from samples import classes

Y = np.arange(60) % 3 // 2
OUTCOME = as_outcome(Y, Y)


@pytest.mark.parametrize(
    ("cv", "n_splits"),
    [("4", 4), ("4x3", 12), ("LOO", 30), ("monte-carlo:7", 7), ("holdout:0.3", 1), ("cohort", 4)],
)
def test_every_design_keeps_groups_on_one_side(cv, n_splits):
    groups = np.arange(60) % 30
    splits = make_splits(cv, OUTCOME, groups, 0, cohorts=np.arange(60) // 15)
    assert len(splits) == n_splits
    assert not any(set(groups[a]) & set(groups[b]) for a, b in zip(splits.train, splits.test, strict=True))


def test_repeats_differ_and_each_tests_every_row():
    splits = make_splits("5x3", OUTCOME, None, 0)
    assert splits.repeats().tolist() == [0] * 5 + [1] * 5 + [2] * 5
    assert (splits.test.reshape(3, 5, 60).sum(axis=1) == 1).all()
    assert len(np.unique(splits.test, axis=0)) == 15


def test_monte_carlo_splits_are_stratified_and_differ():
    splits = make_splits("monte-carlo(splits=20, test=0.25)", OUTCOME, None, 0)
    assert {tuple(np.bincount(Y[test])) for test in splits.test} == {(10, 5)}
    assert len(np.unique(splits.test, axis=0)) == 20


def test_a_three_way_split_tests_once_and_validates_once(monkeypatch):
    seen = []
    for module in "study.cohort", "evaluation.splits":
        monkeypatch.setattr(
            f"gpusel.{module}.make_splits", lambda *a: seen.append(make_splits(*a)) or seen[-1]
        )
    study = gpusel.discover(classes(60)[0], Y, cv="60/20/20", max_size=5)
    outer, inner = seen[:2]
    assert (inner.train.sum(), inner.test.sum(), outer.test.sum()) == (36, 12, 12)
    assert study.predictions.index.tolist() == np.flatnonzero(outer.test[0]).tolist()


def test_leaving_cohorts_out_exposes_a_signal_that_differs_by_cohort():
    rng, y, cohorts = np.random.default_rng(0), np.arange(90) % 2, np.repeat(["a", "b", "c"], 30)
    X = rng.standard_normal((90, 3)) + 6 * (y - 0.5)[:, None] * np.repeat(np.eye(3), 30, axis=0)
    mixed, apart = (
        gpusel.ifs(X, y, order=range(3), cv=cv, cohorts=cohorts).loc[3, "auc"] for cv in (3, "cohort")
    )
    assert mixed > 0.95 > 0.8 > apart
    with pytest.raises(gpusel.InputError, match="cohorts"):
        gpusel.discover(X, y, cv="cohort")


@given(st.integers(0, 10**6))
def test_shuffles_swap_whole_groups_and_stay_within_mixed_ones(seed):
    groups = np.random.default_rng(seed).permutation(np.r_[0:20, 0:20, 0:5])
    codes = groups % 2
    for mixed in range(4):
        codes[np.flatnonzero(groups == mixed)[0]] = 2
    shuffles = np.array([shuffled_codes(codes, groups, seed, job) for job in range(20)])
    for group in range(20):
        rows = shuffles[:, groups == group]
        assert len(np.unique(rows, axis=0)) > 1
        assert (np.sort(rows) == (np.sort(codes[groups == group]) if group < 4 else rows[:, :1])).all()
    assert (shuffles[:, [np.flatnonzero(groups == g)[0] for g in range(4, 20)]].sum(axis=1) == 8).all()


def test_nogueiras_index_is_kunchevas_for_equal_sizes_and_its_interval_covers():
    rng, p, k = np.random.default_rng(0), 40, 6

    def draw(runs):
        return np.argsort(np.argsort(rng.random((runs, p)) + 0.5 * (np.arange(p) > 5), axis=1), axis=1) < k

    selected = draw(8)
    shared = (selected @ selected.T.astype(int))[np.triu_indices(8, 1)]
    assert nogueira(selected, p)["value"] == pytest.approx(np.mean((shared * p - k * k) / (k * (p - k))))
    truth, trials = nogueira(draw(50_000), p)["value"], [nogueira(draw(60), p) for _ in range(300)]
    assert 0.9 <= np.mean([one["low"] <= truth <= one["high"] for one in trials]) <= 0.98
    assert nogueira(selected[:1], p) is None
