import numpy as np
import pytest
import scipy.linalg

import gpusel
from gpusel.selectors import SIRRFE
from gpusel.selectors.elimination import _next_size
from samples import classes, standardized


def textbook_order(Z, y, survivors=lambda size: size - 1):
    """Solve Γβ = μ(Σ + λI)β afresh in each round, and drop the smallest Σβ²."""
    Z = Z - Z.mean(axis=0)
    penalty, active, removed = 1e-4 * Z.var(axis=0).mean(), np.arange(Z.shape[1]), []
    while len(active) > 1:
        A = Z[:, active]
        between = sum(np.mean(y == c) * np.outer(*[A[y == c].mean(axis=0)] * 2) for c in np.unique(y))
        directions = scipy.linalg.eigh(between, A.T @ A / len(A) + penalty * np.eye(len(active)))[1]
        importance = (directions[:, -(len(np.unique(y)) - 1) :] ** 2).sum(axis=1)
        # The last two standardised features tie exactly if there are more than two classes.
        ranked = active[np.argsort(-np.log(importance).round(9), kind="stable")]
        keep = survivors(len(active))
        active, removed = np.sort(ranked[:keep]), [*ranked[keep:], *removed]
    return [*active, *removed]


@pytest.mark.parametrize(("n", "p", "k"), [(40, 120, 4), (24, 150, 2), (60, 30, 3), (31, 31, 5), (30, 3, 6)])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_order_is_the_textbook_one(n, p, k, standardize, device):
    X, y = classes(n, p, k)
    found = SIRRFE(standardize=standardize, device=device).fit(X, y)
    assert found.order_.tolist() == textbook_order(standardized(X) if standardize else X, y)


def test_low_rank_data_keep_the_textbook_order(device):
    X, y = classes(20, 90, 3)
    X, y = np.vstack([X, X[:10]]), np.r_[y, y[:10]]
    assert SIRRFE(device=device).fit(X, y).order_.tolist() == textbook_order(standardized(X), y)


@pytest.mark.parametrize(
    ("step", "survivors"), [(0.5, lambda size: (size + 1) // 2), (7, lambda size: max(size - 7, 1))]
)
def test_larger_steps_give_a_full_order(step, survivors, device):
    X, y = classes(30, 100, 3)
    found = SIRRFE(step=step, device=device).fit(X, y).order_
    assert found.tolist() == textbook_order(standardized(X), y, survivors)


def test_a_wide_matrix_is_halved_and_then_goes_one_by_one(monkeypatch, device):
    monkeypatch.setattr("gpusel.selectors.elimination.NARROW", 40)
    X, y = classes(30, 130, 3)
    expected = textbook_order(standardized(X), y, lambda size: {130: 65, 65: 40}.get(size, size - 1))
    assert SIRRFE(device=device).fit(X, y).order_.tolist() == expected


def test_halving_and_its_limit():
    assert [_next_size(size, 0.5) for size in (1000, 500, 250, 125, 2)] == [500, 250, 125, 63, 1]
    with pytest.raises(gpusel.InputError, match="at most 50,000"):
        _next_size(485_577, 1)


def test_a_continuous_outcome_is_refused():
    with pytest.raises(gpusel.InputError, match=r"continuous.*SIRRFE needs classes"):
        SIRRFE().fit(classes()[0], np.linspace(0, 1, 40))
