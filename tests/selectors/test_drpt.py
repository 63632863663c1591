import numpy as np
import pytest
from scipy.signal import savgol_filter

import gpusel
from gpusel.core.device import CPU
from gpusel.selectors import DRPT
from gpusel.selectors.drpt import sensitivity
from samples import classes, standardized


def planted(p=3000, seed=0):
    """Ten genes up and then ten down by two SDs, among genes with means of their own."""
    rng, y = np.random.default_rng(seed), np.arange(54) % 2
    X = rng.standard_normal((54, p))
    X[:, :20] += np.outer(y, np.repeat([2, -2], 10))
    return 0.3 * X + rng.standard_normal(p), y


def plain_published(C, b, seed=0):
    def outliers(v):
        return v[np.abs(v - v.mean()) > 3 * v.std(ddof=1)]

    def rounded(v, most, decimals):
        if len(set(v)) <= most:
            return v
        options = (np.sign(v) * np.floor(np.abs(v) * 10.0**d + 0.5) for d in range(decimals, -20, -1))
        return next(option for option in options if len(set(option)) <= most)

    A = C / np.linalg.norm(C, axis=0)
    a = np.abs(np.linalg.pinv(A) @ b)
    left, q = outliers(a), 1
    while len(left) > 0.021 * len(a):
        left, q = outliers(left), q + 1
    L = len(left) if len(left) >= 10 else len(outliers(a))
    tau = np.unique(a)[-10 * L :].mean()
    F = next(F for m in range(999) if len(F := np.flatnonzero(a >= tau * 1.03**m)) <= 2 * L / q)
    x, sigma = np.linalg.pinv(A[:, F]) @ b, np.linalg.svd(A[:, F])[1].min()
    noise = np.random.default_rng(seed).uniform(0, 1e-3 * sigma, (50, len(F), len(b)))
    delta = sum(np.abs(np.linalg.pinv(A[:, F] + E.T) @ b - x) for E in noise) / max(len(b), 50)
    clusters, h = rounded(savgol_filter(delta, 5, 2), 50, 20), -(C * np.log(np.abs(C))).sum(axis=0)[F]
    chosen = []
    for cluster in set(clusters):
        members = np.flatnonzero(clusters == cluster)
        labels = rounded(h[members], 20, 5)
        chosen += [max(members[labels == label], key=lambda j: x[j]) for label in set(labels)]
    by_h, by_x = sorted(chosen, key=lambda j: h[j]), sorted(chosen, key=lambda j: -x[j])
    return F[sorted(by_h, key=lambda j: by_h.index(j) + by_x.index(j))]


@pytest.mark.parametrize("p", [400, 4000], ids=["fewer relevant features than samples", "more"])
def test_the_published_variant_equals_the_plain_version(p, device):
    X, y = planted(p)
    X[3, :30] = np.nan
    expected = plain_published(np.where(np.isnan(X), np.nanmean(X, axis=0), X), y)
    selector = DRPT(k=p, variant="published", device=device).fit(X, y)
    assert selector.order_[: len(expected)].tolist() == expected.tolist()
    assert np.sum(selector.scores_ > 1) == len(expected)
    assert sorted(selector.order_) == list(range(p))


@pytest.mark.parametrize("p", [5, 14])
def test_sensitivity_equals_finite_differences(p):
    X, y = classes(9, p, 3)
    Z, targets = standardized(X), np.eye(3)[y] - np.eye(3)[y].mean(axis=0)

    def weights(A):
        return np.linalg.solve(A.T @ A + 9 * np.eye(p), A.T @ targets)

    slopes = [(weights(Z + E) - weights(Z - E)) / 2e-5 for E in 1e-5 * np.eye(9 * p).reshape(-1, 9, p)]
    expected = np.sqrt(np.square(slopes).sum(axis=(0, 2)))
    np.testing.assert_allclose(sensitivity(CPU, Z.T, targets.T), expected, rtol=1e-6)


@pytest.mark.parametrize("p", [54, 3000])
def test_the_default_finds_markers_whatever_the_coding_and_column_order(p, device):
    X, y = planted(p)
    order = DRPT(k=20, device=device).fit(X, y).order_
    assert min(np.sum(order < 10), np.sum((order >= 10) & (order < 20))) >= 9
    shuffled = np.random.default_rng(1).permutation(p)
    assert shuffled[DRPT(k=20).fit(-X[:, shuffled], 7 - 3 * y).order_].tolist() == order.tolist()


def test_copies_of_a_marker_give_way():
    X, y = planted()
    X[:, 20:40] = 3 - 2 * X[:, :20]
    assert np.sum(DRPT(k=20).fit(X, y).order_ < 20) >= 19
    assert np.sum(DRPT(k=20, max_correlation=1).fit(X + 1e-3 * planted(seed=1)[0], y).order_ < 20) == 10


@pytest.mark.parametrize("variant", ["default", "published"])
def test_without_k_it_keeps_a_leading_subset(variant, device):
    X, y = planted()
    subset = DRPT(variant=variant, max_size=30, device=device).fit(X, y).order_
    assert 2 <= len(subset) <= 30
    assert subset.tolist() == DRPT(k=len(subset), variant=variant).fit(X, y).order_.tolist()


@pytest.mark.parametrize("variant", ["default", "published"])
def test_degenerate_inputs_get_a_full_order(variant):
    X, y = classes(12, 6)
    for A in np.column_stack([np.ones(12), X, X]), np.ones((12, 3)), X[:, :1]:
        table = gpusel.rank(A, y, DRPT(variant=variant))
        assert sorted(table.index) == list(range(A.shape[1]))
        assert table["score"].isna().sum() == np.sum(A.std(axis=0) == 0)


@pytest.mark.parametrize("setting", [{"variant": "old"}, {"max_size": 0}, {"max_correlation": 2}, {"cv": 1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(gpusel.InputError, match=next(iter(setting))):
        DRPT(**setting).fit(*classes())
