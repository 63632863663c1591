import numpy as np
import pytest
import scipy.linalg
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpusel
from gpusel.selectors import SIR
from samples import classes, standardized


@pytest.mark.parametrize("p", [10, 90])
def test_directions_solve_the_generalised_eigenproblem(p, device):
    (X, y), (new, _) = classes(40, p, 4, missing=0.03), classes(7, p, seed=1, missing=0.1)
    Z = standardized(X)
    means = np.array([Z[y == c].mean(axis=0) * np.sqrt(np.mean(y == c)) for c in range(4)])
    values, vectors = scipy.linalg.eigh(means.T @ means, Z.T @ Z / 40 + 0.01 * np.eye(p))
    sir = SIR(regularization=0.01, device=device).fit(X, y)
    np.testing.assert_allclose(sir.eigenvalues_, values[:-4:-1])
    found, expected = sir.transform(new), standardized(new, X) @ vectors[:, :-4:-1]
    np.testing.assert_allclose(found, expected * np.sign(found[0] * expected[0]), atol=1e-7)


def test_a_continuous_outcome_is_sliced(device):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 8))
    index = X[:, 0] - X[:, 1]
    projected = SIR(1, device=device).fit_transform(X, index**3 + 0.1 * rng.standard_normal(400))
    assert abs(np.corrcoef(projected[:, 0], index)[0, 1]) > 0.99


def test_too_many_components_are_refused():
    with pytest.raises(gpusel.InputError, match="at most 1"):
        SIR(2).fit(*classes())


@parametrize_with_checks([SIR()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
