"""Filling missing values from the training rows. A feature that they all lack stays missing."""

import math

import numpy as np

from gpusel.core.device import Device
from gpusel.core.errors import check_count
from gpusel.core.matrix import Block, Matrix, Resident
from gpusel.core.moments import column_moments
from gpusel.preprocess.base import Learnt, Transform, Transformed
from gpusel_kernels import imputation
from gpusel_kernels.compiler import Array


class MeanImputer(Transform):
    """The feature's training mean. Models do this by themselves; after this step, tests see it too."""

    learns = True

    def learn(self, matrix: Matrix, train: np.ndarray) -> Learnt:
        moments = column_moments(matrix, train)
        return {"mean": matrix.device.xp.where(moments[0, ...] > 0.0, moments[1, ...], math.nan)}

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        xp = matrix.device.xp

        def fill(values: Array, mean: Array) -> Array:
            return xp.where(xp.isnan(values), xp.astype(mean, values.dtype)[:, None, :], values)

        return Transformed(matrix, fill, by_feature=learnt)


def _distances(matrix: Matrix) -> Array:
    """S × n × n mean squared differences over the features that both samples have; ∞ if there are none."""
    xp = matrix.device.xp

    def of_block(block: Block) -> Array:
        missing = xp.isnan(block.view)
        values, seen = (
            xp.astype(xp.where(missing, 0.0, block.view), xp.float64),
            xp.astype(~missing, xp.float64),
        )
        squares = (values * values) @ seen.mT
        return xp.stack([squares + squares.mT - 2.0 * (values @ values.mT), seen @ seen.mT])

    sums = matrix.sum_blocks(of_block, 32 * matrix.n_copies * matrix.n_samples)
    return xp.where(sums[1, ...] > 0.0, sums[0, ...] / xp.clip(sums[1, ...], min=1.0), math.inf)


class KNNImputer(MeanImputer):
    """The mean of the `n_neighbors` nearest training samples that have the feature, as in scikit-learn.

    Once fitted it holds the training samples, which are the donors for new ones.
    """

    def __init__(self, n_neighbors: int = 5, *, device: str | Device = "auto") -> None:
        super().__init__(device=device)
        self.n_neighbors = n_neighbors

    def bytes_per_set(self, matrix: Matrix) -> int:
        return super().bytes_per_set(matrix) + 48 * matrix.n_samples**2

    def learn(self, matrix: Matrix, train: np.ndarray) -> Learnt:
        return {**super().learn(matrix, train), "train": matrix.device.asarray(train)}

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        device, xp, k = matrix.device, matrix.device.xp, check_count("n_neighbors", self.n_neighbors)
        distances = xp.where(learnt["train"][:, None, :], matrix.remembered(_distances), math.inf)
        order = xp.argsort(distances, axis=2, stable=True)
        donors = xp.where(xp.take_along_axis(distances, order, axis=2) < math.inf, order, -1)

        def fill(values: Array, donors: Array, mean: Array) -> Array:
            out = device.empty((donors.shape[0], *values.shape[1:]), values.dtype)
            values, donors, mean = map(device.contiguous, (values, donors, mean))
            jobs = math.prod(out.shape) // 65_536
            device.launch(imputation.fill_from_donors, jobs, device.read_only(values), donors, k, mean, out)
            return out

        return Transformed(matrix, fill, {"donors": donors}, {"mean": learnt["mean"]})

    def _keep_samples(self, matrix: Matrix) -> None:
        self.donors_ = np.array(matrix.device.to_host(matrix.samples(slice(None))))

    def _view_of_new(self, matrix: Matrix) -> Matrix:
        device, xp, new = matrix.device, matrix.device.xp, matrix.samples(slice(None))
        together = Resident(
            device, xp.concat([xp.astype(device.asarray(self.donors_), new.dtype), new], axis=1)
        )
        train = np.arange(together.n_samples)[None] < self.donors_.shape[1]
        return self.view(
            together, {"mean": device.asarray(self.learnt_["mean"]), "train": device.asarray(train)}
        )
