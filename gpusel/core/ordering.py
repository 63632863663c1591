"""Putting features in order, with ties to the earlier column, without sorting those that cannot win."""

import math
from collections.abc import Callable

from gpusel.core.device import Device
from gpusel_kernels.compiler import Array
from gpusel_kernels.vectors import TIE_TOLERANCE


def _lowest_tie(device: Device, values: Array) -> Array:
    """The lowest score that still ties with each of `values`."""
    lowest = values * (1.0 - TIE_TOLERANCE)
    return device.xp.minimum(lowest, values * (1.0 + TIE_TOLERANCE))


def sort_descending(device: Device, scores: Array) -> tuple[Array, Array]:
    """The positions of each row's scores, best first, and the sorted scores. They differ only in ties."""
    xp = device.xp
    order = xp.argsort(-scores, axis=1, stable=False)
    ranked = device.take(scores, order)
    drops = ranked[:, 1:] < _lowest_tie(device, ranked[:, :-1])
    if bool(xp.all(drops)):
        return order, ranked
    bits = scores.shape[1].bit_length()
    keys = xp.cumulative_sum(xp.astype(drops, xp.int64), axis=1, include_initial=True)
    keys <<= bits
    keys |= order
    # The keys are all but sorted, which a stable sort finds quickly.
    order = xp.sort(keys, axis=1, stable=True)
    order &= (1 << bits) - 1
    return order, ranked


def leaders(device: Device, scores: Array, count: int) -> Array:
    """The positions, ascending, of `count` highest scores of each row. Ties at the edge fall either way."""
    xp, (n_sets, n) = device.xp, scores.shape
    depth = math.isqrt(n // count)
    if depth < 3:
        return xp.sort(device.largest(scores, count), axis=1)
    # The winners lie in the groups with the highest maxima, and maxima cost far less than a partition.
    n_groups = n // depth
    peaks = xp.max(xp.reshape(scores[:, : n_groups * depth], (n_sets, depth, n_groups)), axis=1)
    members = device.largest(peaks, count)[:, None, :] + n_groups * device.arange(depth)[:, None]
    leftover = xp.broadcast_to(device.arange(n % depth) + n_groups * depth, (n_sets, n % depth))
    candidates = xp.concat([xp.reshape(members, (n_sets, -1)), leftover], axis=1)
    return xp.sort(device.take(candidates, device.largest(device.take(scores, candidates), count)), axis=1)


def best_first(
    device: Device,
    scores: Array,
    k: int,
    merit: Callable[[Array, Array], Array] = lambda scores, positions: scores,
    ceiling: Callable[[Array], Array] = lambda scores: scores,
) -> Array:
    """T × k positions of the best features.

    If the true order is by a costlier `merit(scores, positions)`, it is computed for the leaders
    alone; `ceiling(score)` must then bound the merit of every feature with at most that score.
    """
    xp, (n_sets, n) = device.xp, scores.shape
    count = k + k // 4 + 16
    while 2 * count < n:
        positions = leaders(device, scores, count)
        leading = device.take(scores, positions)
        merits = merit(leading, positions)
        order, ranked = sort_descending(device, merits)
        needed = _lowest_tie(device, ranked[:, k - 1 : k])
        if bool(xp.all(ceiling(xp.min(leading, axis=1, keepdims=True)) < needed)):
            return device.take(positions, order[:, :k])
        count *= 4
    everyone = xp.broadcast_to(device.arange(n), (n_sets, n))
    return sort_descending(device, merit(scores, everyone))[0][:, :k]
