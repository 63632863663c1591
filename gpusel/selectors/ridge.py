"""Ridge regression, solved on the smaller side."""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd

from gpusel.core.device import Device
from gpusel.core.errors import check_number
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized, compute_weight_sizes
from gpusel.selectors.base import Ranking, ScreenedRanking, Selector
from gpusel.selectors.product_screen import ProductScreen
from gpusel.selectors.screen import can_screen_sets
from gpusel_kernels.compiler import Array

MANY_ROWS = 256
"""With more, a product is worth sharing between threads."""
SINGULAR = 1e-12
"""Eigenvalues below this share of the trace are rounding errors."""


def _solve(device: Device, gram: Array, penalty: Array, right: Array) -> Array:
    """Rows of `right` times (gram + penalty · I)⁻¹, or times the pseudo-inverse if that is singular."""
    xp = device.xp
    trace = xp.linalg.trace(gram)
    if bool(xp.all(penalty > 1e3 * SINGULAR * trace)):
        return device.solve_shifted(gram, penalty, right)
    values, vectors = xp.linalg.eigh(gram)
    shifted = xp.where(values > SINGULAR * trace[:, None], values + penalty[:, None], math.inf)
    return ((right @ vectors) / shifted[:, None, :]) @ vectors.mT


def ridge_weights(z: Standardized, targets: Array, penalty: Array) -> tuple[Array, Callable[[], Array]]:
    """Minimise ‖y − Zw‖² + penalty · ‖w‖² for T × Q × m targets. Return w, and a call for Zw."""
    device = z.sets.device
    if z.sets.n_features < targets.shape[2]:
        matrix, m = z.sets.matrix, targets.shape[2]
        values, count = (
            z.block(matrix.block(0, matrix.n_features)),
            device.concurrency() if m > MANY_ROWS else 1,
        )

        def products(part: int) -> tuple[Array, Array]:
            rows = slice(m * part // count, m * (part + 1) // count)
            own = values[:, rows, :]
            return own.mT @ own, targets[:, :, rows] @ own

        squares, right = (
            reduce(iadd, parts) for parts in zip(*device.map(products, range(count)), strict=True)
        )
        weights = _solve(device, squares, penalty, right)
        return weights, lambda: weights @ values.mT
    gram = z.gram()
    duals = _solve(device, gram, penalty, targets)
    return z.products(duals), lambda: duals @ gram


def ridge_bytes(sets: TrainingSets) -> int:
    m = sets.rows.shape[1]
    return 8 * (6 + 2 * sets.n_classes) * sets.n_features + 64 * m * min(m, sets.n_features)


class Ridge(Selector):
    """The size of ridge regression's coefficients, with `alpha` as in scikit-learn.

    Two classes are coded 0 and 1. More classes get an indicator each, and a feature's score is the
    length of its coefficients. `coef_` (targets × features) is on the standardised scale.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        alpha: float = 1.0,
        standardize: bool = True,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.alpha = alpha
        self.standardize = standardize

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return ridge_bytes(sets)

    def passes(self, n_samples: int) -> float:
        return 3 + n_samples / 20

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device = sets.device
        penalty = device.full((len(sets),), check_number("alpha", self.alpha, 0))
        z = Standardized.fit(sets, self.standardize)
        targets = device.asarray(sets.targets())
        if k is None or sets.n_features < targets.shape[2] or not can_screen_sets(sets, k):
            return self._rank_weights(z, ridge_weights(z, targets, penalty)[0], k)
        duals = _solve(device, z.gram(), penalty, targets)
        best = ProductScreen(
            sets, k, device.to_host(duals), self.standardize, takes_maximum=False
        ).find_best()
        return ScreenedRanking(
            best.get_best_columns(),
            best.get_best_scores(),
            lambda: self._rank_weights(z, z.products(duals), k),
        )

    def _rank_weights(self, z: Standardized, weights: Array, k: int | None) -> Ranking:
        scores = compute_weight_sizes(z, weights)
        return Ranking(best_first(z.sets.device, scores, k or z.sets.n_features), scores, {"coef_": weights})
