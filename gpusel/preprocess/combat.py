"""ComBat (Johnson, Li and Rabinovic 2007) with parametric priors, from each batch's moments alone."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from gpusel.core.device import Device
from gpusel.core.errors import InputError, some
from gpusel.core.inputs import Table, as_table
from gpusel.core.matrix import Matrix
from gpusel.core.moments import column_statistics
from gpusel.core.progress import notice
from gpusel.core.sets import Batches
from gpusel.preprocess.base import Learnt, Transform, Transformed
from gpusel.preprocess.covariates import Covariate, Covariates, checked, level_keys
from gpusel_kernels import statistics
from gpusel_kernels.compiler import Array

TOLERANCE, MOST_ITERATIONS = 1e-4, 100


def batch_of(given: Any, table: Table, rows: np.ndarray | slice = slice(None)) -> Covariates:
    """The user's batches as one categorical covariate."""
    if isinstance(given, str):
        raise InputError(f"batch must hold a value for each sample, as a sheet's column does; got {given!r}.")
    name = str(getattr(given, "name", None) or "batch")
    found = Covariates.of({name: pd.Categorical(checked(table, name, given))}, table, rows)
    if found is None:
        raise InputError("ComBat needs at least two batches, and all samples are in one. Leave it out.")
    return found


def new_batches(known: Covariate, given: Any, table: Table) -> Batches:
    """Batches that training did not see are numbered after its own."""
    values = checked(table, known.name, given)
    codes = known.codes(values)
    fresh, names = pd.factorize(pd.Index(level_keys(values[codes < 0])))
    codes[codes < 0], sizes = known.width + fresh, np.bincount(fresh, minlength=len(names))
    if np.any(sizes > 1):
        notice(
            f"The batches {some(names[sizes > 1])} are new, so ComBat estimates them from their own samples. "
            "That holds only if each has about the same mix of classes as the training samples."
        )
    if np.any(sizes == 1):
        notice(f"The new batches {some(names[sizes == 1])} have one sample each, which stays uncorrected.")
    return Batches(codes, np.ones(known.width + len(names), bool))


def _moments(matrix: Matrix, labels: np.ndarray, count: int) -> list[tuple[Array, Array, Array]]:
    """For each batch, the T × features counts, means and sums of squares."""
    planes = column_statistics(matrix, labels, count, statistics.MOMENTS, 3 * count)
    return [(planes[at, ...], planes[at + 1, ...], planes[at + 2, ...]) for at in range(0, 3 * count, 3)]


def _pooled(device: Device, moments: list[tuple[Array, Array, Array]], sizes: np.ndarray) -> Learnt:
    """Each feature's mean and SD within batches of these T × B training `sizes`; SD 0 to leave it alone."""
    xp, shape = device.xp, moments[0][0].shape
    weights, total, observed, within = (device.full(shape, 0.0) for _ in range(4))
    flat = device.full(shape, False, "bool")
    for (count, mean, squares), on_host in zip(moments, sizes.T, strict=True):
        size = device.asarray(on_host[:, None], "float64")
        used = (size > 0.0) & (count > 0.0)
        weights += xp.where(used, size, 0.0)
        total += xp.where(used, size * mean, 0.0)
        observed += xp.where(used, count, 0.0)
        within += xp.where(used, squares, 0.0)
        flat |= used & (count > 1.0) & (squares == 0.0)
    # sva divides by n − 1 once any value is missing, and by n otherwise.
    gaps = xp.any(~flat & (observed < device.asarray(sizes.sum(axis=1)[:, None], "float64")), axis=1)
    variance = within / xp.clip(observed - xp.astype(gaps, xp.float64)[:, None], min=1.0)
    return {"mean": total / xp.clip(weights, min=1.0), "sd": xp.where(flat, 0.0, xp.sqrt(variance))}


def _prior(xp: Any, values: Array, used: Array) -> tuple[Array, Array]:
    """The mean and variance over features."""
    count = xp.sum(xp.astype(used, xp.float64), axis=1, keepdims=True)
    mean = xp.sum(xp.where(used, values, 0.0), axis=1, keepdims=True) / xp.clip(count, min=1.0)
    squares = xp.sum(xp.where(used, (values - mean) ** 2, 0.0), axis=1, keepdims=True)
    return mean, squares / xp.clip(count - 1.0, min=1.0)


def _correction(
    xp: Any, moments: tuple[Array, Array, Array], pooled: Learnt, mean_only: Array
) -> tuple[Array, Array]:
    """The scale and shift of one batch: 1 and 0 in a training set that has none of its rows."""
    (n, mean, squares), varies = moments, pooled["sd"] > 0.0
    sd, used = xp.where(varies, pooled["sd"], 1.0), varies & (n > 0.0)
    own, squares = xp.where(used, (mean - pooled["mean"]) / sd, 0.0), xp.where(used, squares / sd**2, 0.0)
    gamma, delta = own, xp.where(n > 1.0, squares / xp.clip(n - 1.0, min=1.0), 1.0)
    (centre, tau), (typical, spread) = _prior(xp, own, used), _prior(xp, delta, used & (n > 1.0))
    typical = xp.where(typical > 0.0, typical, 1.0)
    strength = 1.0 + typical**2 / xp.maximum(spread, 1e-30 * typical**2)
    delta, moving, weight = xp.where(delta > 0.0, delta, typical), ~mean_only, n * tau
    for _ in range(MOST_ITERATIONS):
        new_gamma = (weight * own + delta * centre) / (weight + delta)
        new_delta = (typical * strength + (squares + n * (own - new_gamma) ** 2) / 2) / (n / 2 + strength)
        # sva's rule for stopping, which overlooks the negative shifts.
        far = (gamma > 0.0) & (xp.abs(new_gamma - gamma) > TOLERANCE * gamma)
        far |= xp.abs(new_delta - delta) > TOLERANCE * delta
        gamma, delta = xp.where(moving, new_gamma, gamma), xp.where(moving, new_delta, delta)
        moving = moving & xp.any(far & used, axis=1, keepdims=True)
        if not bool(xp.any(moving)):
            break
    gamma = xp.where(mean_only, (tau * own + centre) / (tau + 1.0), gamma)
    corrected = varies & xp.any(used, axis=1, keepdims=True)
    scale = xp.where(corrected & ~mean_only, delta**-0.5, 1.0)
    return scale, xp.where(corrected, pooled["mean"] - (pooled["mean"] + sd * gamma) * scale, 0.0)


class ComBat(Transform):
    """Removes each batch's shift and scale, as sva's ComBat does without covariates.

    `fit` and `transform` take each sample's `batch`. A batch that training lacks is estimated from its own
    samples, against the training samples' means and SDs. Labels are never used.
    """

    learns = True
    _batches: Batches

    def given(self, batches: Batches | None) -> Self:
        if batches is None:
            raise InputError("The step 'combat' needs each sample's batch. Give batch=, or --batch COLUMN.")
        bound = copy(self)
        bound._batches = batches
        return bound

    def bytes_per_set(self, matrix: Matrix) -> int:
        return (160 + 40 * len(self._batches.undivided)) * matrix.n_features

    def learn(self, matrix: Matrix, train: np.ndarray) -> Learnt:
        device, codes, count = matrix.device, self._batches.codes, len(self._batches.undivided)
        sizes = np.array([np.bincount(codes[rows], minlength=count) for rows in train])
        held_out = (sizes == 0) & self._batches.undivided & (np.bincount(codes, minlength=count) > 1)
        moments = _moments(matrix, np.where(train | held_out[:, codes], codes, -1), count)
        pooled, mean_only = (
            _pooled(device, moments, sizes),
            (sizes == 1).any(axis=1, keepdims=True) & ~held_out,
        )
        scale, shift = (device.empty((len(train), count, matrix.n_features)) for _ in range(2))
        for b, own in enumerate(moments):
            only = device.asarray(mean_only[:, b : b + 1])
            scale[:, b, :], shift[:, b, :] = _correction(device.xp, own, pooled, only)
        return {**pooled, "scale": scale, "shift": shift}

    def _with_new_batches(self, matrix: Matrix, learnt: Learnt) -> Learnt:
        xp, codes, known = matrix.device.xp, self._batches.codes, learnt["scale"].shape[1]
        if codes.max() < known:
            return {name: learnt[name] for name in ("scale", "shift")}
        moments = _moments(matrix, (codes - known).clip(-1)[None], codes.max() + 1 - known)
        never, new = matrix.device.full((1, 1), False, "bool"), []
        for size, (count, mean, squares) in zip(np.bincount(codes)[known:], moments, strict=True):
            new.append(_correction(xp, (count * float(size > 1), mean, squares), learnt, never))
        return {
            name: xp.concat([learnt[name], xp.stack(parts, axis=1)], axis=1)
            for name, parts in zip(("scale", "shift"), zip(*new, strict=True), strict=True)
        }

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        xp, codes = matrix.device.xp, matrix.device.asarray(self._batches.codes)

        def correct(values: Array, scale: Array, shift: Array) -> Array:
            corrected = xp.take(scale, codes, axis=1)
            corrected *= values
            corrected += xp.take(shift, codes, axis=1)
            return xp.astype(corrected, values.dtype, copy=False)

        return Transformed(matrix, correct, by_feature=self._with_new_batches(matrix, learnt))

    def fit(self, X: Any, y: Any = None, batch: Any = None) -> Self:
        found = None if batch is None else batch_of(batch, as_table(X))
        self._batches = self.given(None if found is None else Batches.of(found.categories[0]))._batches
        self.batches_ = found.terms[0] if found else None
        return super().fit(X)

    def transform(self, X: Any, batch: Any = None) -> Any:
        known = getattr(self, "batches_", None)
        if known is None:
            return super().transform(X)
        bound = self.given(None if batch is None else new_batches(known, batch, as_table(X)))
        return super(ComBat, bound).transform(X)

    def fit_transform(self, X: Any, y: Any = None, batch: Any = None) -> Any:
        return self.fit(X, y, batch).transform(X, batch)
