import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusel.core.device import CPU
from gpusel.core.inputs import as_table
from gpusel.core.moments import Plan, column_statistics
from gpusel.core.ordering import best_first
from gpusel_kernels.statistics import MOMENTS


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 12), st.sampled_from(["folds", "random"]))
def test_any_batch_of_sets_gets_each_sets_own_moments(device, seed, n, n_sets, design):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, 70)) + 1e4).astype(np.float32)
    X[rng.random(X.shape) < 0.2] = np.nan
    labels = rng.integers(-1, 2, (n_sets, n))
    if design == "folds":
        labels = np.where(rng.integers(0, n_sets, n) == np.arange(n_sets)[:, None], -1, rng.integers(0, 2, n))
    labels[:, 0] = 0
    matrix = as_table(X).open(device)
    found = matrix.device.to_host(column_statistics(matrix, labels, 2, MOMENTS, 6))
    for t, c in np.ndindex(n_sets, 2):
        rows = np.ma.masked_invalid(X[labels[t] == c].astype(float))
        mean = rows.sum(axis=0).filled(0) / rows.count(axis=0).clip(1)
        expected = rows.count(axis=0), mean, ((rows - mean) ** 2).sum(axis=0).filled(0)
        np.testing.assert_allclose(found[3 * c : 3 * c + 3, t], expected, rtol=1e-8, atol=1e-9)


def test_folds_share_one_pass_over_the_rows():
    labels = np.where(np.arange(200) % 5 == np.arange(5)[:, None], -1, np.arange(200) % 2)
    plan = Plan.of(as_table(np.zeros((200, 1))).open("cpu"), labels, 2)
    assert (plan.n_families, plan.most_cells) == (1, 10)


@given(st.integers(0, 10**6), st.integers(1, 6000), st.integers(1, 60), st.sampled_from([3, 300, 10**9]))
def test_best_first_equals_a_stable_sort(seed, n, k, levels):
    rng = np.random.default_rng(seed)
    scores = rng.integers(-1, levels, (3, n)).astype(float)
    scores[scores == 1] = np.inf
    scores[scores == 0] = -np.inf
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(best_first(CPU, scores, min(k, n)), expected)


@pytest.mark.parametrize(("gap", "order"), [(1e-12, [0, 1]), (1e-8, [1, 0])])
def test_ties_have_a_tolerance(gap, order):
    assert best_first(CPU, np.array([[5.0, 5.0 * (1 + gap)]]), 2).tolist() == [order]
