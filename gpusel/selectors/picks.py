"""A ranking of all features from a greedy method, which picks only the first few."""

from gpusel.core.device import Device
from gpusel.core.ordering import best_first
from gpusel_kernels import forward
from gpusel_kernels.compiler import Array

DEFAULT_PICKS = 100


def picks_first(device: Device, picks: Array, strength: Array, k: int) -> tuple[Array, Array]:
    """The best `k` and all scores: 1 + 1/r for the pick at rank r, and F/(1 + F) for any other feature.

    `picks` is padded with −1. `strength` is F, and −∞ for an untestable feature.
    """
    xp, (n_sets, p) = device.xp, strength.shape
    # A spare last column takes the padding.
    scores = device.empty((n_sets, p + 1))
    device.launch(forward.bounded_scores, n_sets * p // forward.RUN, device.contiguous(strength), scores)
    ranks = xp.astype(device.arange(picks.shape[1]) + 1, xp.float64)
    device.scatter(scores, xp.where(picks < 0, p, picks), xp.broadcast_to(1.0 + 1.0 / ranks, picks.shape))
    complete = k == picks.shape[1] and not bool(xp.any(picks < 0))
    return picks if complete else best_first(device, scores[:, :p], k), scores[:, :p]
