"""Ridge, lasso and the elastic net against scikit-learn."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import gpusel
from gpusel.selectors import ElasticNet, Lasso, Ridge
from samples import classes, standardized


def problem(n, p, k, missing=0.0):
    """X, y, and y as regression targets. k = 0 gives a continuous outcome."""
    X, y = classes(n, p, k or 2, missing=missing)
    y = y if k else y + np.random.default_rng(2).random(n)
    return X, y, np.eye(k)[y] if k > 2 else y[:, None].astype(float)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("k", [0, 2, 3])
@pytest.mark.parametrize(("n", "p"), [(30, 2500), (45, 12)])
def test_ridge_equals_scikit_learn(n, p, k, standardize, device):
    X, y, targets = problem(n, p, k, missing=0.05 * standardize)
    expected = (
        linear_model.Ridge(alpha=3).fit(standardized(X) if standardize else X, targets).coef_.reshape(-1, p)
    )
    ridge = Ridge(k=9, alpha=3, standardize=standardize, device=device).fit(X, y)
    np.testing.assert_allclose(ridge.coef_, expected, atol=1e-11)
    assert ridge.order_.tolist() == np.argsort(-np.linalg.norm(expected, axis=0))[:9].tolist()


@pytest.mark.parametrize(("n", "p"), [(270, 400), (600, 260)])
def test_ridge_on_a_large_system_equals_scikit_learn(n, p, device):
    X, y, targets = problem(n, p, 3)
    expected = linear_model.Ridge(alpha=3).fit(standardized(X), targets).coef_
    np.testing.assert_allclose(Ridge(alpha=3, device=device).fit(X, y).coef_, expected, atol=1e-11)


@pytest.mark.parametrize("p", [8, 300])
def test_ridge_without_a_penalty_is_the_least_norm_solution(p, device):
    X, y = classes(20, p)
    X, y = np.vstack([X, X[:3]]), np.r_[y, 1 - y[:3]]
    expected = np.linalg.lstsq(standardized(X), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(Ridge(alpha=0, device=device).fit(X, y).coef_[0], expected, atol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.05])
@pytest.mark.parametrize("k", [0, 2, 3])
@pytest.mark.parametrize(("n", "p"), [(30, 3000), (60, 25)])
def test_elastic_net_equals_scikit_learn(n, p, k, l1_ratio, device):
    X, y, targets = problem(n, p, k, missing=0.02)
    Z = standardized(X)
    alpha = 0.05 * np.abs(Z.T @ targets).max() / (n * l1_ratio)
    reference = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-11, max_iter=10**6).fit(Z, targets)
    expected = reference.coef_.reshape(-1, p)
    net = (Lasso(device=device) if l1_ratio == 1 else ElasticNet(l1_ratio=l1_ratio, device=device)).fit(X, y)
    assert net.alpha_ == pytest.approx(alpha)
    np.testing.assert_allclose(net.coef_, expected, atol=1e-6)
    assert set(net.order_) == set(np.flatnonzero(expected.any(axis=0)))


def test_the_path_equals_scikit_learn(device):
    X, y, _ = problem(40, 4000, 2)
    alphas, expected, _ = linear_model.lasso_path(
        standardized(X), y - y.mean(), eps=0.02, alphas=30, tol=1e-12, max_iter=10**6
    )
    path = Lasso(alpha_ratio=0.02, device=device).path(X, y, n_alphas=30)
    found = np.zeros_like(expected)
    found[path.columns] = path.coef[:, 0].T
    np.testing.assert_allclose(path.alphas, alphas)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_features_without_a_weight_follow_by_their_pull_on_the_residual():
    X, y, _ = problem(30, 200, 2)
    lasso, Z = Lasso(alpha_ratio=0.6).fit(X, y), standardized(X)
    pull = np.abs(Z.T @ (y - Z @ lasso.coef_[0]))
    rest = [column for column in np.argsort(-pull) if column not in lasso.order_]
    assert gpusel.rank(X, y, Lasso(alpha_ratio=0.6)).index.tolist() == [*lasso.order_, *rest]


def test_the_largest_alpha_zeroes_everything_and_no_smaller_one_does():
    X, y, _ = problem(30, 200, 2)
    assert len(Lasso(alpha_ratio=1.0).fit(X, y).order_) == 0
    assert len(Lasso(alpha_ratio=0.999).fit(X, y).order_) == 1


def test_a_lasso_that_stops_early_says_so():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        Lasso(alpha_ratio=0.001, max_iter=1).fit(*classes(40, 500))
