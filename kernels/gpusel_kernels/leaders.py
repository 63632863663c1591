"""Keeping the highest scores of a stream of columns, in memory that does not grow with the stream.

A buffer takes every score above its threshold. When it is nearly full, the threshold rises until at
most `keep_count` scores exceed it, and the others are dropped. Scores are float32, and those that are
not positive are never kept.
"""

import math

import numpy as np

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.lanes import barrier, claim_slot, lane, total, width, worker, workers
from gpusel_kernels.vectors import as_float, as_integer

CHUNK_WIDTH = 1024
"""The columns that are offered between two checks for a full buffer."""

THRESHOLD_RESOLUTION = 1 << 38
"""In units of the last place of a float64: a threshold is found to a relative 2⁻¹⁴."""


def compute_capacity(keep_count: int) -> int:
    return 2 * keep_count + CHUNK_WIDTH


@routine
def _find_threshold(scores: Array, size: int, lowest: float, keep_count: int) -> np.float32:
    """By bisection, nearly the lowest threshold that at most `keep_count` of `size` scores exceed."""
    low = as_integer(lowest)
    high = as_integer(math.inf)
    while high - low > THRESHOLD_RESOLUTION:
        middle = low + (high - low) // 2
        threshold = np.float32(as_float(middle))
        count = 0
        for slot in range(lane(), size, width()):
            count += 1 if scores[slot] > threshold else 0
        if total(float(count)) > keep_count:
            low = middle
        else:
            high = middle
    return np.float32(as_float(high))


@routine
def _drop_below(scores: Array, columns: Array, counter: Array, size: int, threshold: np.float32) -> None:
    """Move the scores above `threshold` to the front, and zero the rest."""
    if lane() == 0:
        counter[0] = 0
    for start in range(0, size, width()):
        slot = start + lane()
        score = np.float32(0.0)
        column = np.int32(0)
        if slot < size:
            score = scores[slot]
            column = columns[slot]
            scores[slot] = 0.0
        barrier()
        if score > threshold:
            target = claim_slot(counter)
            scores[target] = score
            columns[target] = column
    barrier()


@Kernel
def keep_leaders(
    crew: Crew,
    scores: Array,  # T × at least `column_count`
    first_column: int,  # the column that scores[:, 0] belongs to
    column_count: int,
    keep_count: int,
    is_last: bool,  # whether to leave at most `keep_count` in each buffer
    kept_scores: Array,  # T × partitions × capacity; zero in unused slots
    kept_columns: Array,  # T × partitions × capacity, int32
    counters: Array,  # T × partitions × 1, int32: the used slots
    thresholds: Array,  # T × partitions: no dropped score exceeds these
) -> None:
    """Offer each set's scores to its buffers. Partition i of P takes every P-th chunk, from chunk i on."""
    set_count, partition_count, capacity = kept_scores.shape
    for job in range(worker(crew), set_count * partition_count, workers(crew)):
        t = job // partition_count
        partition = job % partition_count
        buffer = kept_scores[t, partition]
        columns = kept_columns[t, partition]
        counter = counters[t, partition]
        threshold = thresholds[t, partition]
        stride = partition_count * CHUNK_WIDTH
        for start in range(partition * CHUNK_WIDTH, column_count, stride):
            chunk = scores[t, start:]
            for j in range(lane(), min(CHUNK_WIDTH, column_count - start), width()):
                if chunk[j] > threshold:
                    slot = claim_slot(counter)
                    buffer[slot] = chunk[j]
                    columns[slot] = first_column + start + j
            barrier()
            size = counter[0]
            barrier()
            must_finish = is_last and start + stride >= column_count
            if size > (keep_count if must_finish else capacity - CHUNK_WIDTH):
                threshold = _find_threshold(buffer, size, threshold, keep_count)
                _drop_below(buffer, columns, counter, size, threshold)
                if lane() == 0:
                    thresholds[t, partition] = threshold
