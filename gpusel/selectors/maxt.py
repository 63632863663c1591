"""Family-wise p-values by permutation: Westfall and Young's step-down maxT, on the scale of −log₁₀ p.

Only the leading features can get a p-value below 1, and all the others matter only through each
permutation's best. So one pass nominates those, and the step-down runs on the leaders and the nominees.
"""

from collections.abc import Iterator

import numpy as np

from gpusel.core.matrix import Resident
from gpusel.core.ordering import sort_descending
from gpusel.core.progress import stage
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.selectors.fstatistics import evidence
from gpusel.selectors.nulls import Null
from gpusel_kernels.compiler import Array

AT_ONCE = 1024
LEADING_EVIDENCE, SPARE_LEADERS = 2.0, 100
TIE = 1e-7
"""A permutation within this share of the observed evidence, or this amount, counts as reaching it."""


def _pieces(null: Null, orders: np.ndarray, columns: np.ndarray) -> Iterator[Array]:
    """The columns' evidence under each shuffle, in order, as arrays of some columns × N."""
    device, matrix, shuffled = null.device, null.sets.matrix, null.shuffled(orders)
    gathered = max(1, device.batch_bytes // (16 * matrix.n_samples))
    width = max(1, device.batch_bytes // (512 * len(orders) * null.terms))
    for start in range(0, len(columns), gathered):
        positions = device.asarray(columns[start : start + gathered])
        values = matrix.gather(positions[None, :])

        def piece(at: int, values: Array = values, positions: Array = positions) -> Array:
            own = slice(at, min(at + width, positions.shape[0]))
            strength, df2 = shuffled(Resident(device, device.contiguous(values[:, :, own])), positions[own])
            return evidence(device, strength, null.found.df1, df2)

        starts, at_once = range(0, positions.shape[0], width), min(device.concurrency(), 16)
        for first in range(0, len(starts), at_once):
            yield from device.map(piece, starts[first : first + at_once])


def _reached(null: Null, orders: np.ndarray, columns: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """For `columns` from worst to best: in how many shuffles each, or a worse one, reaches its evidence."""
    device, xp = null.device, null.device.xp
    needed = device.asarray((1.0 - TIE) * observed[columns, None] - TIE)
    best, counts, done = device.full((1, len(orders)), 0.0), [], 0
    for scores in _pieces(null, orders, columns):
        running = xp.maximum(best, -device.running_minimum(-scores))
        counts.append(xp.count_nonzero(running >= needed[done : done + scores.shape[0], :], axis=1))
        best, done = running[-1:, :], done + scores.shape[0]
    return device.to_host(xp.concat(counts))


def family_wise(null: Null, blocks: np.ndarray | None, permutations: int, seed: int) -> np.ndarray:
    """Each feature's adjusted p-value, NaN if it is untestable. Rows are shuffled within their `blocks`."""
    device, found, rows = null.device, null.found, np.arange(null.sets.matrix.n_samples)
    scores = evidence(device, found.strength, found.df1, found.df2)
    observed, ranked = device.to_host(scores)[0], device.to_host(sort_descending(device, scores)[0])[0]
    testable = observed > -np.inf
    adjusted, n_testable = np.where(testable, 1.0, np.nan), np.count_nonzero(testable)
    at_once = min(AT_ONCE, max(1, device.batch_bytes // (32 * len(rows) * null.terms)))
    for k in min(n_testable, np.count_nonzero(observed > LEADING_EVIDENCE) + SPARE_LEADERS), n_testable:
        leaders, others, counts = ranked[:k], testable.copy(), np.zeros(k, np.int64)
        others[leaders] = False
        with stage("Permuting labels", permutations) as advance:
            for first in range(0, permutations if k else 0, at_once):
                jobs = range(first, min(first + at_once, permutations))
                orders = np.array([shuffled_codes(rows, blocks, seed, job) for job in jobs])
                nominees = np.unique(null.nominees(orders, others)) if k < n_testable else leaders[:0]
                columns = np.concatenate([nominees[(nominees >= 0) & others[nominees]], leaders[::-1]])
                counts += _reached(null, orders, columns, observed)[::-1][:k]
                advance(len(jobs))
        adjusted[leaders] = (1 + np.maximum.accumulate(counts)) / (1 + permutations)
        # Once a leader has reached 1, so has every feature after it.
        if k == n_testable or counts.max() == permutations:
            break
    return adjusted
