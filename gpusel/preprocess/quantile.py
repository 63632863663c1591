import math
from collections.abc import Callable

import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.matrix import Matrix, Resident
from gpusel.preprocess.base import Learnt, Transform, Transformed
from gpusel.preprocess.per_sample import observed_counts
from gpusel_kernels import quantiles
from gpusel_kernels.compiler import Array


def _loaded(matrix: Matrix) -> Matrix:
    """Each run of samples would otherwise cost a pass over the disk."""
    device = matrix.device
    needed = 2 * matrix.n_samples * matrix.n_features * device.to_host(matrix.block(0, 1).view).itemsize
    if needed > device.free_bytes():
        raise InputError(
            f"Quantile normalisation cannot stream: it needs {needed / 1e9:.1f} GB of {device.name} memory, "
            f"and {device.free_bytes() / 1e9:.1f} GB is free. Use zscore, or a device with more memory."
        )
    return Resident(device, device.contiguous(matrix.samples(slice(None))), matrix)


def _at_hand(matrix: Matrix) -> Matrix:
    return matrix.remembered(_loaded) if matrix.root.streams and matrix.n_copies == 1 else matrix


def _each_run_of_samples(matrix: Matrix, function: Callable[[int, slice, Array], None]) -> None:
    """Call `function(copy, rows, values)` on a few whole samples at a time, with missing values at +∞."""
    device, xp = matrix.device, matrix.device.xp
    step = max(1, device.batch_bytes // (32 * matrix.n_copies * matrix.n_features))
    for start in range(0, matrix.n_samples, step):
        rows = slice(start, min(start + step, matrix.n_samples))
        values = matrix.samples(rows)
        for copy in range(matrix.n_copies):
            function(copy, rows, xp.where(xp.isnan(values[copy, ...]), math.inf, values[copy, ...]))


def _by_rows(matrix: Matrix, function: Callable[[Array], Array], values: Array) -> Array:
    """`function` of a 2-D array, with its rows shared out, since NumPy sorts on one core."""
    count = min(matrix.device.concurrency(), values.shape[0])
    edges = [values.shape[0] * part // count for part in range(count + 1)]
    parts = matrix.device.map(lambda i: function(values[edges[i] : edges[i + 1], :]), range(count))
    return matrix.device.xp.concat(parts, axis=0)


def _ranked(matrix: Matrix) -> Matrix:
    """Each value's rank within its sample."""
    device, xp = matrix.device, matrix.device.xp
    exact_in_float32 = matrix.n_features < 1 << 23 and matrix.block(0, 1).values.dtype == xp.float32
    shape = matrix.n_copies, matrix.n_samples, matrix.n_features
    ranks = device.empty(shape, "float32" if exact_in_float32 else "float64")

    def of_rows(values: Array) -> Array:
        order, out = xp.argsort(values, axis=1, stable=False), device.empty(values.shape, ranks.dtype)
        device.launch(quantiles.average_ranks, values.shape[0], device.take(values, order), order, out)
        return out

    def store(copy: int, rows: slice, values: Array) -> None:
        ranks[copy, rows, :] = _by_rows(matrix, of_rows, values)

    _each_run_of_samples(matrix, store)
    return Resident(device, ranks, matrix)


class QuantileNormalizer(Transform):
    """Gives every sample the training samples' mean distribution, as Bioconductor's preprocessCore does.

    Ties get the target at their mean rank, and missing values stay missing.
    """

    learns = True

    def bytes_per_set(self, matrix: Matrix) -> int:
        own_ranks = 8 * matrix.n_samples * (matrix.n_copies > 1)
        return (40 + own_ranks) * matrix.n_features

    def learn(self, matrix: Matrix, train: np.ndarray) -> Learnt:
        matrix, device, xp = _at_hand(matrix), matrix.device, matrix.device.xp
        weights = xp.astype(device.asarray(train) & (matrix.remembered(observed_counts) > 0.0), xp.float64)
        weights /= xp.clip(xp.sum(weights, axis=1, keepdims=True), min=1.0)
        target = device.full((len(train), matrix.n_features), 0.0)

        def stretched(values: Array) -> Array:
            out = device.empty(values.shape)
            device.launch(quantiles.stretch_rows, values.shape[0], xp.sort(values, axis=1, stable=False), out)
            return out

        def add(copy: int, rows: slice, values: Array) -> None:
            users = slice(copy, copy + 1) if matrix.n_copies > 1 else slice(None)
            target[users, :] += weights[users, rows] @ _by_rows(matrix, stretched, values)

        _each_run_of_samples(matrix, add)
        return {"target": target}

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        matrix, device = _at_hand(matrix), matrix.device
        counts, ranks = matrix.remembered(observed_counts), matrix.remembered(_ranked)

        def look_up(values: Array, counts: Array, target: Array) -> Array:
            out = device.empty((target.shape[0], *values.shape[1:]), values.dtype)
            arrays = (
                device.read_only(device.contiguous(values)),
                device.contiguous(counts),
                device.contiguous(target),
            )
            device.launch(quantiles.look_up_quantiles, math.prod(out.shape) // 32_768, *arrays, out)
            return out

        return Transformed(ranks, look_up, {"counts": counts, "target": learnt["target"]})
