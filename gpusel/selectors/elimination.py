"""Recursive elimination: many features a step while the matrix is wide, then one a step inside a kernel."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Integral

from gpusel.core.errors import InputError, check_count, check_number
from gpusel.core.matrix import compose, positions
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking
from gpusel.selectors.ridge import ridge_bytes
from gpusel_kernels.compiler import Array

NARROW = 2000
"""With step="auto", features are halved down to this many, and then go one at a time."""

MOST_SINGLE_STEPS = 50_000


class Model(ABC):
    """What is fitted again as features go, for one batch of training sets."""

    refits = True
    """False if no feature's importance depends on the others, so that one round gives the whole order."""

    @abstractmethod
    def importance(self, z: Standardized) -> Array:
        """T × features; the lowest go first."""

    def one_by_one(self, z: Standardized, order: Array) -> None:
        """Drop a feature a step. `order` is T × features, holding 0, 1, …, and is left best first."""
        raise NotImplementedError


def elimination_bytes(sets: TrainingSets, step: str | float) -> int:
    narrow = sets.n_features if step == 1 else min(sets.n_features, NARROW)
    return 24 * narrow * sets.rows.shape[1] + ridge_bytes(sets) + 16 * sets.n_classes * sets.n_features


def _next_size(size: int, step: str | float) -> int | None:
    """How many features outlast this round; None once they go one at a time."""
    if step == "auto":
        return max(math.ceil(size / 2), NARROW) if size > NARROW else None
    if not isinstance(step, Integral):
        return size - max(1, int(size * min(check_number("step", step, 0, 1, closed=False), 1 - 1e-9)))
    if check_count("step", step) > 1:
        return max(size - int(step), 1)
    if size > MOST_SINGLE_STEPS:
        raise InputError(
            f"step=1 takes at most {MOST_SINGLE_STEPS:,} features, as its time grows with their square; "
            f'there are {size:,}. Use step="auto", or filter first.'
        )
    return None


def _narrowed(start: Standardized, kept: Array) -> Standardized:
    sets, device = start.sets, start.sets.device
    centre, scale, variance = (
        device.contiguous(device.take(values, kept)) for values in (start.centre, start.scale, start.variance)
    )
    survivors = sets.keeping(compose(device, sets.columns, kept))
    return replace(start, sets=survivors, centre=centre, scale=scale, variance=variance)


def _by_single_steps(model: Model, z: Standardized) -> Array:
    device, xp = z.sets.device, z.sets.device.xp
    order = positions(device, len(z.sets), z.sets.n_features)
    model.one_by_one(z, order)
    # A constant feature changes no fit, but ties with any other that has no weight.
    constant = xp.astype(device.take(z.scale, order) == 0.0, xp.int64)
    return device.take(order, xp.argsort(constant, axis=1, stable=True))


def eliminate(model: Model, start: Standardized, k: int | None, step: str | float) -> Ranking:
    """Rank in the reverse order of removal. A feature's score is the number of features that it outlasts."""
    device, xp = start.sets.device, start.sets.device.xp
    shape = (len(start.sets), start.sets.n_features)
    order, size = positions(device, *shape), shape[1]
    while size > 1:
        z = start if size == shape[1] else _narrowed(start, xp.asarray(order[:, :size], copy=True))
        survivors = _next_size(size, step) if model.refits else 1
        if survivors is None:
            ranked = _by_single_steps(model, z)
        else:
            ranked = best_first(device, xp.where(z.scale > 0.0, model.importance(z), -math.inf), size)
        order[:, :size] = device.take(order, ranked)
        size = survivors or 1
        # Survivors go back to column order, which settles ties.
        order[:, :size] = xp.sort(order[:, :size], axis=1)
    scores = device.empty(shape)
    device.scatter(scores, order, xp.astype(xp.flip(device.arange(shape[1])), xp.float64)[None, :])
    return Ranking(order[:, : k or shape[1]], scores)
