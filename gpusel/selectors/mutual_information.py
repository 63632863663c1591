from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from gpusel.core.device import Device, Scratch
from gpusel.core.errors import check_count
from gpusel.core.matrix import Block
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.sorting import codes_by_origin, sort_block, sorted_bytes
from gpusel_kernels import information, kraskov
from gpusel_kernels.compiler import Array, Kernel

Estimator = tuple[Kernel, list[Array], Callable[[int, Any], list[Scratch]]]
"""A kernel, its arrays that describe the outcome, and its scratch for a tile's width and type."""


def _with_classes(sets: TrainingSets, neighbours: int) -> Estimator:
    n, codes = sets.matrix.n_samples, sets.class_codes("mutual information")
    # A class of one has no neighbours, and is left out.
    present = (codes[:, :, None] == np.arange(sets.n_classes)).sum(axis=1) > 1
    codes = np.where(np.take_along_axis(present, codes, axis=1), codes, -1)
    return (
        information.class_information,
        [codes_by_origin(sets.device, codes), sets.device.asarray(present)],
        lambda tile, dtype: [
            Scratch((n + 1, tile), "int32"),
            Scratch((4, tile), "int32"),
            Scratch((n + 2, neighbours + 1, tile), dtype),
            Scratch((n + 5, tile), dtype),
        ],
    )


def _with_numbers(sets: TrainingSets, neighbours: int) -> Estimator:
    numbers = np.where(sets.train, np.asarray(sets.numbers), np.nan)
    rows = sets.matrix.n_samples, kraskov.STATE_ROWS, neighbours
    return (
        kraskov.number_information,
        [sets.device.asarray(np.pad(numbers, ((0, 0), (0, 1)), constant_values=np.nan))],
        lambda tile, dtype: [Scratch((count, tile)) for count in rows],
    )


class MutualInformation(Selector):
    """Mutual information with the outcome, in nats, from each sample's `n_neighbors` nearest neighbours.

    Without ties it equals scikit-learn's `mutual_info_classif` or `mutual_info_regression`. Tied values
    are counted together, not parted by noise, so the result is deterministic, and zero for a constant.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        n_neighbors: int = 3,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.n_neighbors = n_neighbors

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return 28 * sets.n_features

    def passes(self, n_samples: int) -> float:
        return 20

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, matrix, n = sets.device, sets.matrix, sets.matrix.n_samples
        neighbours = min(check_count("n_neighbors", self.n_neighbors), n)
        kernel, outcome, scratch = (_with_numbers if sets.codes is None else _with_classes)(sets, neighbours)
        digamma = device.asarray(scipy.special.digamma(np.arange(n + 1.0).clip(1)))

        def of_block(block: Block) -> Array:
            ascending, origins = sort_block(matrix, block)
            out, (_, n_tiles, _, tile) = device.empty((len(sets), block.width)), ascending.shape
            arguments = ascending, origins, *outcome, digamma, *scratch(tile, ascending.dtype), out
            device.launch(kernel, len(sets) * n_tiles, *arguments)
            return out

        scores = matrix.map_columns(of_block, sorted_bytes(matrix))
        order = best_first(device, scores, k or sets.n_features)
        return Ranking(order, device.xp.where(scores == information.CONSTANT, 0.0, scores))
