"""Features less what the covariates explain of them in the training rows.

The labels stay out of this fit. With them in it, the error of a covariate's coefficient would follow that
of the class effect, and the held-out residuals of a selected feature would carry the covariate.
"""

import math
from functools import partial

import numpy as np

from gpusel.core.device import Device, Scratch
from gpusel.core.matrix import Matrix
from gpusel.preprocess.base import Transformed
from gpusel_kernels import residuals as kernel
from gpusel_kernels.compiler import Array

COLLINEAR = 1e-8


def basis(covariates: np.ndarray, train: np.ndarray) -> np.ndarray:
    """n × (1 + q): the intercept and combinations of the covariates, orthonormal on the training rows.

    Combinations that those rows cannot tell apart give zero columns, and the fit is that of least norm.
    """
    shifted = covariates - covariates[train.argmax()]
    centred = shifted - shifted[train].mean(axis=0)
    norms = np.linalg.norm(centred[train], axis=0)
    norms[norms == 0] = 1.0
    _, values, vectors = np.linalg.svd(np.linalg.qr(centred[train] / norms, mode="r"))
    rank = np.count_nonzero(values > COLLINEAR)
    weights = vectors[:rank].T / values[:rank] / norms[:, None]
    unknown = (vectors[rank:] * (np.abs(vectors[rank:]) > COLLINEAR) / norms).T
    weights -= unknown @ (np.linalg.pinv(unknown) @ weights)
    intercept = np.full(len(train), 1 / math.sqrt(train.sum()))
    return np.column_stack([intercept, centred @ weights, np.zeros((len(train), len(norms) - rank))])


def _subtract_fit(device: Device, non_negative: bool, values: Array, train: Array, basis: Array) -> Array:
    xp, (n_sets, _, r) = device.xp, basis.shape
    values = device.read_only(device.contiguous(values))
    out = device.empty((n_sets, *values.shape[1:]), values.dtype)
    device.launch(
        kernel.subtract_fit,
        min(n_sets * -(-out.shape[2] // kernel.TILE), r * math.prod(out.shape) // 65_536),
        values,
        device.read_only(device.contiguous(train)),
        device.read_only(device.contiguous(basis)),
        Scratch((kernel.STATE_ROWS, kernel.TILE)),
        Scratch((r, kernel.TILE)),
        Scratch((device.lanes, r, r)),
        out,
    )
    return xp.where(values < 0.0, values, xp.clip(out, min=0.0)) if non_negative else out


def residuals(
    matrix: Matrix, train: np.ndarray, covariates: np.ndarray | None, non_negative: bool = False
) -> Matrix:
    """Each feature keeps its mean. It is fitted when it is read, so nothing of the matrix's width is held.

    With `non_negative`, the adjustment takes no value below zero.
    """
    if covariates is None:
        return matrix
    device, bases = matrix.device, np.array([basis(covariates, rows) for rows in train])
    by_set = {"train": device.asarray(train), "basis": device.asarray(bases)}
    return Transformed(matrix, partial(_subtract_fit, device, non_negative), by_set)
