"""Minimum redundancy, maximum relevance: pick within a working set, and check the rest in a pass."""

import math

import numpy as np

from gpusel.core.device import Scratch
from gpusel.core.matrix import Block, compose
from gpusel.core.ordering import best_first, leaders
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.anova import Anova
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.picks import DEFAULT_PICKS, picks_first
from gpusel_kernels import mrmr
from gpusel_kernels.compiler import Array
from gpusel_kernels.vectors import TIE_TOLERANCE

GROWTH = 1024
ROW_MULTIPLE = 16
"""Rows are padded to whole rounds of the vector loop."""

MOST_RELEVANCE = 1e30
"""Stands for the infinite F of a perfect separation, so that redundancy can part such features."""


def _pick(
    sets: TrainingSets, features: Array, relevance: Array, columns: Array, k: int
) -> tuple[Array, Array]:
    """T × k picks, as positions among `columns`, padded with −1, and the quotient that won each step."""
    device = sets.device
    places, quotients = device.full((len(sets), k), -1, "int64"), device.full((len(sets), k), 0.0)
    device.launch(
        mrmr.pick_greedily,
        len(sets),
        features,
        device.asarray(sets.n_rows, "float64"),
        device.contiguous(device.take(relevance, columns)),
        device.contiguous(columns),
        Scratch((3, columns.shape[1])),
        places,
        quotients,
    )
    return places, quotients


def _threats(z: Standardized, relevance: Array, picks: Array, bars: Array, unsettled: Array) -> Array:
    """T × features: at least 1 if a feature would take a step from the picks, and more the more clearly."""
    sets, centre, scale = z.sets, z.centre, z.scale
    device, xp, (n_sets, k, n) = sets.device, sets.device.xp, picks.shape
    least_sums = device.asarray(mrmr.LEAST_CORRELATION * np.arange(1, k + 1))
    hopeless = xp.where(unsettled, xp.min(bars * least_sums, axis=1), math.inf)
    picks = device.contiguous(picks / device.asarray(sets.n_rows[:, None, None], "float64"))
    bars = device.contiguous(bars)

    def of_block(block: Block) -> Array:
        out = device.empty((n_sets, block.width))
        jobs = min(-(-block.width // mrmr.TILE), n_sets * n * block.width // 32_768)
        given = block.values, block.first, centre, scale, relevance, block.start, picks, bars, hopeless
        device.launch(mrmr.challenge_picks, jobs, *given, Scratch((mrmr.TILE, n)), out)
        return out

    return sets.matrix.map_columns(of_block)


def greedy_order(sets: TrainingSets, relevance: Array, k: int, growth: int = GROWTH) -> tuple[Array, Array]:
    """The picks and quotients that a search of all features at every step would give."""
    device, xp, p = sets.device, sets.device.xp, sets.n_features
    z, relevance = Standardized.fit(sets), device.contiguous(relevance)
    # Every sample keeps its place, so that all sets can share one copy of a column.
    train = np.pad(sets.train, ((0, 0), (0, -sets.train.shape[1] % ROW_MULTIPLE)))
    rows = device.asarray(np.where(train, np.arange(train.shape[1]), -1))
    columns = best_first(device, relevance, p if p <= 2 * growth + k else growth + k)
    features, unsettled = z.by_feature(columns, rows), device.full((len(sets),), True, "bool")
    while True:
        places, quotients = _pick(sets, features, relevance, columns, k)
        size = columns.shape[1]
        if size == p or k == 1:
            break
        picks = xp.take_along_axis(features, xp.clip(places[:, :-1, None], min=0), axis=1)
        # A feature that ties with a pick may be the earlier column, so it too must join.
        threats = _threats(z, relevance, picks, quotients[:, 1:] * (1 - 2 * TIE_TOLERANCE), unsettled)
        device.scatter(threats, columns, -1.0)
        unsettled = xp.max(threats, axis=1) >= 1.0
        if not bool(xp.any(unsettled)):
            break
        added = leaders(device, threats, min(max(growth, size // 4), p - size))
        columns = xp.concat([columns, added], axis=1)
        features = xp.concat([features, z.by_feature(added, rows)], axis=1)
    return compose(device, columns, places), quotients


class MRMR(Selector):
    """Picks, one at a time, the feature with the highest F over its mean correlation with the earlier picks.

    It makes `k` picks, or else 100; when more features are asked for, the rest follow by F.
    After `fit`, `relevance_` is every feature's F, and `quotients_` the figure that won each step.
    The pick at rank r scores 1 + 1/r, and every other feature F/(1 + F).
    """

    def bytes_per_set(self, sets: TrainingSets) -> int:
        working_set = min(6 * GROWTH + (self.kept(sets.n_features) or 0), sets.n_features)
        return 56 * sets.n_features + 16 * sets.whole.n_samples * working_set

    def passes(self, n_samples: int) -> float:
        return 20

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp, p = sets.device, sets.device.xp, sets.n_features
        count = min(k or p, self.kept(p) or DEFAULT_PICKS)
        strength = Anova().statistics(sets).strength
        relevance = xp.where(strength > MOST_RELEVANCE, MOST_RELEVANCE, strength)
        picks, quotients = greedy_order(sets, relevance, count)
        earlier = device.asarray(np.arange(count).clip(1), "float64")
        details = {"relevance_": strength, "quotients_": quotients * earlier}
        return Ranking(*picks_first(device, picks, relevance, k or count), details)
