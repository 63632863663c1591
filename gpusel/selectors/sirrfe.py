import math

import numpy as np

from gpusel.core.device import Device
from gpusel.core.errors import check_number
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.elimination import eliminate, elimination_bytes
from gpusel.selectors.rfe_models import RidgeModel
from gpusel.selectors.ridge import ridge_weights
from gpusel_kernels import sir
from gpusel_kernels.compiler import Array


def contrasts(sets: TrainingSets) -> np.ndarray:
    """T × (classes − 1) × m orthonormal Helmert contrasts: each class against those before it."""
    codes, levels = sets.class_codes("SIRRFE")[:, None, :], np.arange(1, sets.n_classes)[:, None]
    own, before = codes == levels, (codes >= 0) & (codes < levels)
    helmert = sets.centred(own * before.sum(axis=2, keepdims=True) - before * own.sum(axis=2, keepdims=True))
    return helmert / np.linalg.norm(helmert, axis=2, keepdims=True).clip(1e-300)


class _SIRModel(RidgeModel):
    """Ridge regression on class contrasts, whose weights span the SIR directions."""

    sliced = True

    def importance(self, z: Standardized) -> Array:
        xp = z.sets.device.xp
        weights, fit = ridge_weights(z, self.targets, self.penalty)
        values, vectors = xp.linalg.eigh(fit() @ self.targets.mT)
        exists = values > sir.RANK_TOLERANCE * xp.max(values, axis=1, keepdims=True)
        directions = (vectors / xp.sqrt(xp.where(exists, values, math.inf))[:, None, :]).mT @ weights
        return xp.sum(directions * directions, axis=1)


class SIRRFE(Selector):
    """Recursive elimination by sliced inverse regression.

    Each round drops the feature with the smallest sum of squared coefficients over the SIR
    directions. The covariance is regularised by `regularization` times the starting features' mean
    variance. `step` is a number of features, a share of those remaining, or "auto": halve down to
    2,000 features, then drop one at a time.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        step: str | float = "auto",
        regularization: float = 1e-4,
        standardize: bool = True,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.step = step
        self.regularization = regularization
        self.standardize = standardize

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return elimination_bytes(sets, self.step)

    def passes(self, n_samples: int) -> float:
        return 6 + n_samples / 10

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp = sets.device, sets.device.xp
        share = check_number("regularization", self.regularization, 0, closed=False)
        n_rows, bases = device.asarray(sets.n_rows), device.asarray(contrasts(sets))
        start = Standardized.fit(sets, self.standardize)
        pool = (
            sets.n_features
            if sets.columns is None
            else xp.sum(xp.astype(sets.columns >= 0, xp.float64), axis=1)
        )
        variance = xp.sum(start.variance, axis=1) / pool
        penalty = share * xp.astype(n_rows, xp.float64) * xp.where(variance > 0.0, variance, 1.0)
        return eliminate(_SIRModel(bases, penalty), start, k, self.step)
