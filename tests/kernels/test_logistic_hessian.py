"""A wrong preconditioner would only slow the fits, so it is checked directly."""

import numpy as np
import pytest
from scipy.special import softmax

from gpusel_kernels.logistic_hessian import drop_weights, invert_hessian


def hessian(z, costs, shares):
    design = np.vstack([np.ones(z.shape[1]), z]).T
    parts = (
        cost * np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p))
        for x, cost, p in zip(design, costs, shares.T, strict=True)
    )
    return sum(parts) + np.eye(design.shape[1] * len(shares))


@pytest.mark.parametrize("q", [1, 3])
def test_the_inverse_follows_the_loss_of_a_feature(q):
    rng = np.random.default_rng(0)
    z, costs, shares = rng.normal(size=(6, 25)), rng.random(25), softmax(rng.normal(size=(3, 25)), axis=0)[:q]
    inverse, spare = np.full((7 * q, 7 * q), np.nan), np.empty(7 * q)
    invert_hessian(inverse, z, 6, costs, shares, np.empty((2, q, 25)), spare)
    np.testing.assert_allclose(inverse, np.linalg.inv(hessian(z, costs, shares)), atol=1e-12)
    drop_weights(inverse, 6, q, 1, spare)
    expected = np.linalg.inv(hessian(z[[0, 5, 2, 3, 4]], costs, shares))
    np.testing.assert_allclose(inverse[:-q, :-q], expected, atol=1e-12)
