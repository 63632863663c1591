"""The L1 SVM and the group lasso, against scikit-learn and their optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskLasso
from sklearn.svm import LinearSVC

import gpusel
from gpusel.selectors import L1SVM, Anova, GroupLasso, Lasso
from samples import classes, standardized

pytestmark = pytest.mark.filterwarnings("error:.* did not converge in")


def assert_optimal_svm(Z, y, C, coef, intercept):
    signs, w = np.where(y, 1.0, -1.0), np.r_[coef, intercept]
    A = np.column_stack([Z, np.ones(len(Z))])
    gradient = 2 * C * A.T @ (signs * np.maximum(1 - signs * (A @ w), 0))
    assert np.abs(gradient).max() <= 1 + 1e-6
    np.testing.assert_allclose(gradient[w != 0], np.sign(w[w != 0]), atol=1e-6)


@pytest.mark.parametrize(("n", "p", "k", "C"), [(30, 200, 2, 0.1), (60, 10, 2, 1.0), (45, 40, 3, 0.2)])
def test_the_l1_svm_equals_liblinear(n, p, k, C, device):
    X, y = classes(n, p, k, missing=0.02)
    expected = LinearSVC(penalty="l1", C=C, tol=1e-9, max_iter=10**5, random_state=0).fit(standardized(X), y)
    found = L1SVM(C=C, device=device).fit(X, y)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    np.testing.assert_allclose(found.intercept_, expected.intercept_, atol=1e-5)
    assert set(found.order_) == set(np.flatnonzero(expected.coef_.any(axis=0)))


@pytest.mark.parametrize("C", [1e-4, 2.4, 1000])
@pytest.mark.parametrize(("n", "p"), [(40, 4000), (300, 20), (420, 1500)])
def test_the_l1_svm_is_optimal(n, p, C, device):
    X, y = classes(n, p)
    found = L1SVM(C=C, device=device).fit(X, y)
    assert_optimal_svm(standardized(X), y, C, found.coef_[0], found.intercept_[0])


@pytest.mark.parametrize("Cs", [30, [3.0, 0.05, 0.4]], ids=str)
def test_the_sweep_over_c_is_optimal_throughout(Cs, device):
    X, y = classes(40, 3000)
    path, Z = L1SVM(C=3, device=device).path(X, y, Cs), standardized(X)
    assert path.Cs[-1] == pytest.approx(3)
    assert path.coef[0].any() == (Cs != 30)
    assert path.coef[1].any()
    for C, coef, intercept in zip(path.Cs, path.coef, path.intercept, strict=True):
        whole = np.zeros(3000)
        whole[path.columns] = coef[0]
        assert_optimal_svm(Z, y, C, whole, intercept[0])


def test_groups_of_one_give_the_lasso_and_across_classes_the_multi_task_lasso(device):
    X, y = classes(30, 1500)
    np.testing.assert_allclose(GroupLasso(device=device).fit(X, y).coef_, Lasso().fit(X, y).coef_, atol=1e-5)
    # Without groups that is the lasso's own solver; groups of one reach the group solver.
    singles = GroupLasso(feature_groups=np.arange(X.shape[1]), device=device)
    np.testing.assert_allclose(singles.fit(X, y).coef_, Lasso().fit(X, y).coef_, atol=1e-5)
    X, y = classes(30, 200, 3, missing=0.02)
    found = GroupLasso(device=device).fit(X, y)
    expected = MultiTaskLasso(found.alpha_, tol=1e-11, max_iter=10**6).fit(standardized(X), np.eye(3)[y])
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("k", [0, 2, 3])
def test_the_group_lasso_is_optimal(k, device):
    X, y = classes(40, 3000, k or 2)
    rng = np.random.default_rng(1)
    genes = rng.integers(0, 400, 3000)
    X += 2 * rng.standard_normal((40, 400))[:, genes]
    y = y if k else y + rng.random(40)
    found = GroupLasso(feature_groups=genes, alpha_ratio=0.1, device=device).fit(X, y)
    Z, Y = standardized(X), np.eye(k)[y] if k > 2 else y[:, None]
    gradient = Z.T @ (Y - Z @ found.coef_.T) / (40 * found.alpha_)
    for gene in np.unique(genes):
        w, pull = found.coef_.T[genes == gene], gradient[genes == gene] / np.sqrt(np.sum(genes == gene))
        assert (
            np.linalg.norm(pull - w / np.linalg.norm(w)) < 1e-5
            if w.any()
            else np.linalg.norm(pull) < 1 + 1e-5
        )
    assert 0 < len(found.order_) < 1000
    assert set(found.order_) == set(np.flatnonzero(np.isin(genes, genes[found.order_])))


def test_groups_follow_their_features_through_a_chain(device):
    X, y = classes(30, 120, 3)
    X, genes = pd.DataFrame(X).add_prefix("cg"), np.array([f"gene{i % 17}" for i in range(120)], object)
    genes[[3, 20]], genes[[4, 21]] = None, ""
    kept = Anova(k=50).fit(X, y).get_support()
    own_groups = np.where(pd.isna(genes) | (genes == ""), X.columns, genes)
    expected = gpusel.rank(X.loc[:, kept], y, GroupLasso(feature_groups=own_groups[kept])).index
    by_id = pd.Series(genes, X.columns).dropna().iloc[::-1]
    for groups in genes, list(genes), by_id:
        found = gpusel.rank(X, y, [Anova(k=50), GroupLasso(feature_groups=groups)], device=device)
        assert found.index.equals(expected)


@pytest.mark.parametrize("selector", [L1SVM, GroupLasso])
@pytest.mark.parametrize("labels", [["case", "control"], [1, 0], [0, 1]], ids=str)
def test_markers_are_found_in_both_directions(selector, labels):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).standard_normal((60, 2100))
    X[:, [5, 2050]] += 2.5 * y[:, None] * [1, -1]
    assert set(selector(k=2).fit(X, np.array(labels)[y]).order_) == {5, 2050}


@pytest.mark.parametrize("selector", [L1SVM, GroupLasso])
def test_a_solver_that_stops_early_says_so(selector):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        selector(max_iter=1).fit(*classes(40, 500))


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (L1SVM(C=0), "C must be"),
        (GroupLasso(alpha_ratio=2), "at most 1"),
        (GroupLasso(feature_groups=[1, 2]), "each of the 5,001 columns"),
        (GroupLasso(feature_groups=["all"] * 5001), "Group 'all' has 5,001 features"),
        (GroupLasso(feature_groups=pd.Series({"other": 1})), "none of which is a feature id"),
        (GroupLasso(feature_groups=pd.Series([1, 2], ["cg0", "cg0"])), "more than once"),
    ],
)
def test_bad_settings_are_explained(selector, message):
    X, y = classes(12, 5001)
    with pytest.raises(gpusel.InputError, match=message):
        selector.fit(pd.DataFrame(X).add_prefix("cg"), y)
