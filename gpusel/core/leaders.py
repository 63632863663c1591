"""Each training set's highest-scoring columns, collected block by block."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpusel.core.device import Device
from gpusel_kernels import leaders
from gpusel_kernels.compiler import Array

MIN_CHUNKS_PER_PARTITION = 16


@dataclass(frozen=True)
class Leaders:
    """T × slots `scores` and `columns`, in no order. A score of 0 marks an unused slot."""

    scores: Array
    columns: Array
    cutoffs: Array
    """T: no column that is left out scores higher."""


class LeaderBuffers:
    """Retains at least those of the offered scores that are among a set's `keep_count` highest.

    Scores that tie with the cutoff, to a relative 1e-4, may all be left out.
    """

    def __init__(self, device: Device, set_count: int, keep_count: int, column_count: int = 0) -> None:
        """Few sets get several buffers each, if `column_count` columns are enough work for them."""
        self.device = device
        self.keep_count = keep_count
        max_partitions = column_count // (MIN_CHUNKS_PER_PARTITION * leaders.CHUNK_WIDTH)
        partition_count = max(1, min(device.count_workers() // set_count, max_partitions))
        shape = set_count, partition_count, leaders.compute_capacity(keep_count)
        self._scores = device.full(shape, 0.0, "float32")
        self._columns = device.full(shape, 0, "int32")
        self._counters = device.full((*shape[:2], 1), 0, "int32")
        self._thresholds = device.full(shape[:2], 0.0, "float32")

    def offer_scores(
        self, scores: Array, first_column: int, column_count: int, is_last: bool = False
    ) -> None:
        """Offer the first `column_count` of T × columns float32 `scores`."""
        self.device.launch(
            leaders.keep_leaders,
            self._scores.shape[0] * self._scores.shape[1],
            scores,
            first_column,
            column_count,
            self.keep_count,
            is_last,
            self._scores,
            self._columns,
            self._counters,
            self._thresholds,
        )

    def get_leaders(self) -> Leaders:
        xp = self.device.xp
        shape = self._scores.shape[0], -1
        return Leaders(
            xp.reshape(self._scores, shape),
            xp.reshape(self._columns, shape),
            xp.max(self._thresholds, axis=1),
        )


def merge_leaders(device: Device, parts: Sequence[Leaders], keep_count: int) -> Leaders:
    """The best of `parts`, in `keep_count` slots."""
    xp = device.xp
    scores = xp.concat([part.scores for part in parts], axis=1)
    columns = xp.concat([part.columns for part in parts], axis=1)
    buffers = LeaderBuffers(device, scores.shape[0], keep_count)
    buffers.offer_scores(scores, 0, scores.shape[1], is_last=True)
    merged = buffers.get_leaders()
    cutoffs = merged.cutoffs
    for part in parts:
        cutoffs = xp.maximum(cutoffs, part.cutoffs)
    slots = xp.astype(merged.columns[:, :keep_count], xp.int64)
    return Leaders(merged.scores[:, :keep_count], device.take(columns, slots), cutoffs)
