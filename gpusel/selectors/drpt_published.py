"""DRPT's stages as its authors' program runs them."""

import numpy as np

from gpusel.core.device import Device
from gpusel.core.matrix import Block
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel_kernels.compiler import Array

OUTLIER_SHARE = 0.021
TRIALS = 50
NOISE = 1e-3
RANK_TOLERANCE = 1e-7


class UnitNorm(Standardized):
    """Columns of length one that are not centred. Missing values are still filled with the mean."""

    @classmethod
    def of(cls, sets: TrainingSets) -> "UnitNorm":
        xp, centred = sets.device.xp, Standardized.fit(sets, standardize=False)
        n_rows = sets.device.asarray(sets.n_rows[:, None], "float64")
        squares = n_rows * (centred.variance + centred.centre * centred.centre)
        scale = centred.scale / xp.sqrt(xp.where(squares > 0.0, squares, 1.0))
        return cls(sets, centred.rows, centred.centre, scale, centred.variance * scale * scale)

    def _real(self, rows: Array) -> Array:
        return self.sets.device.xp.astype(rows >= 0, self.sets.device.xp.float64)

    def block(self, block: Block) -> Array:
        columns, out = slice(block.start, block.stop), super().block(block)
        out += (
            self._real(self.rows)[:, :, None] * (self.centre[:, columns] * self.scale[:, columns])[:, None, :]
        )
        return out

    def by_feature(self, columns: Array | None = None, rows: Array | None = None) -> Array:
        means, out = self.centre * self.scale, super().by_feature(columns, rows)
        means = means if columns is None else self.sets.device.take(means, columns)
        out += means[:, :, None] * self._real(self.rows if rows is None else rows)[:, None, :]
        return out

    def products(self, vectors: Array, peak: bool = False) -> Array:
        real = self.sets.device.xp.where(self.rows[:, None, :] >= 0, vectors, 0.0)
        sums = self.sets.device.xp.sum(real, axis=2, keepdims=True)
        return super().products(real) + sums * (self.centre * self.scale)[:, None, :]


def _outliers(values: np.ndarray) -> np.ndarray:
    return values[np.abs(values - values.mean()) > 3 * values.std(ddof=1)] if len(values) > 1 else values[:0]


def relevant_count(sizes: np.ndarray) -> int:
    """How many of the largest weights pass the relevance filter; at least one."""
    first = left = _outliers(sizes)
    passes = 1
    while len(left) > OUTLIER_SHARE * len(sizes):
        left, passes = _outliers(left), passes + 1
    count = len(left) if len(left) >= 10 else len(first)
    if count == 0:
        # The program does not foresee weights without outliers.
        return min(20, len(sizes))
    ascending = np.sort(sizes)
    threshold = ascending[np.diff(ascending, prepend=-1.0) > 0][-10 * count :].mean()
    while (kept := len(sizes) - np.searchsorted(ascending, threshold)) > 2 * count / passes:
        threshold *= 1.03
    return max(int(kept), 1)


def _least_squares(device: Device, features: Array, target: Array, full_rank: bool) -> Array:
    """The shortest least-squares weights, R × features × 1, for R × features × n matrices."""
    xp = device.xp
    if not full_rank:
        return xp.linalg.pinv(features.mT, rtol=RANK_TOLERANCE) @ target
    if features.shape[1] < features.shape[2]:
        return xp.linalg.solve(features @ features.mT, features @ target)
    targets = xp.broadcast_to(target, (features.shape[0], *target.shape))
    return features @ xp.linalg.solve(features.mT @ features, targets)


def _perturbation(device: Device, features: Array, target: Array, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and how far they move when the matrix is perturbed."""
    xp, (count, n) = device.xp, features.shape
    singular = device.to_host(xp.linalg.svdvals(features))
    nonzero = singular[singular > RANK_TOLERANCE * singular[0]]
    full_rank = len(nonzero) == len(singular)
    weights = _least_squares(device, features[None, ...], target, full_rank)
    rng, step = np.random.default_rng(seed), max(1, device.block_bytes // (8 * count * n))
    moved = device.full((count, 1), 0.0)
    for done in range(0, TRIALS, step):
        perturbed = device.asarray(rng.uniform(0, NOISE * nonzero[-1], (min(step, TRIALS - done), count, n)))
        perturbed += features
        moved += xp.sum(xp.abs(_least_squares(device, perturbed, target, full_rank) - weights), axis=0)
    return device.to_host(weights)[0, :, 0], device.to_host(moved)[:, 0] / max(n, TRIALS)


def _smoothed(values: np.ndarray) -> np.ndarray:
    """Savitzky and Golay's filter with window 5 and degree 2."""
    if len(values) < 5:
        return values
    powers = np.vander(np.arange(-2.0, 3), 3)
    fit = powers @ np.linalg.pinv(powers)
    return np.concatenate([fit[:2] @ values[:5], np.correlate(values, fit[2]), fit[3:] @ values[-5:]])


def _rounded(values: np.ndarray, most: int, decimals: int) -> np.ndarray:
    """Whole numbers that stand for `values` rounded as finely as leaves at most `most` distinct ones."""
    labels = values
    while len(np.unique(labels)) > most:
        labels = np.copysign(np.floor(np.abs(values) * 10.0**decimals + 0.5), values)
        decimals -= 1
    return labels


def published_leaders(device: Device, features: Array, scale: Array, target: Array, seed: int) -> np.ndarray:
    """The sub-clusters' representatives in rank order, among `features` (relevant features × n)."""
    xp = device.xp
    weights, moved = _perturbation(device, features, target.mT, seed)
    raw = features / scale[:, None]
    entropy = device.to_host(-xp.sum(raw * xp.log(xp.where(raw == 0.0, 1.0, xp.abs(raw))), axis=1))
    clusters, chosen = _rounded(_smoothed(moved), 50, 20), []
    by_weight = np.argsort(-weights, kind="stable")
    for cluster in np.unique(clusters):
        members = by_weight[clusters[by_weight] == cluster]
        chosen.append(members[np.unique(_rounded(entropy[members], 20, 5), return_index=True)[1]])
    leaders = np.sort(np.concatenate(chosen))
    leaders = leaders[np.argsort(entropy[leaders], kind="stable")]
    places = np.arange(len(leaders)) + np.argsort(np.argsort(-weights[leaders], kind="stable"))
    return leaders[np.argsort(places, kind="stable")]
