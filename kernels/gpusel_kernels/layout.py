"""Copies that rearrange a matrix."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined
from gpusel_kernels.lanes import lane, width, worker, workers

STRIP = 128
"""The side of a square tile: small enough to stay in cache, and to give a GPU many jobs."""


@inlined
def count_tiles(count: int, a: int, b: int) -> int:
    return count * ((a + STRIP - 1) // STRIP) * ((b + STRIP - 1) // STRIP)


@inlined
def locate_tile(job: int, a: int, b: int) -> tuple[int, int, int]:
    """Which of several a × b matrices the tile lies in, and its first row and column."""
    down, across = (a + STRIP - 1) // STRIP, (b + STRIP - 1) // STRIP
    return job // (down * across), job // across % down * STRIP, job % across * STRIP


@Kernel
def transpose(crew: Crew, values: Array, out: Array) -> None:
    """out[s] = values[s]ᵀ."""
    count, a, b = values.shape
    for job in range(worker(crew), count_tiles(count, a, b), workers(crew)):
        s, start, left = locate_tile(job, a, b)
        strip = values[s, start : start + STRIP]
        for j in range(left, min(left + STRIP, b)):
            target = out[s, j, start:]
            for i in range(lane(), strip.shape[0], width()):
                target[i] = strip[i, j]


@Kernel
def gather_columns(crew: Crew, values: Array, columns: Array, out: Array) -> None:
    """out[t] = values[t or 0][:, columns[t]], with NaN where a column is −1."""
    n_rows = values.shape[1]
    for job in range(worker(crew), columns.shape[0] * n_rows, workers(crew)):
        i, t = job // columns.shape[0], job % columns.shape[0]
        row, wanted, target = values[t if values.shape[0] > 1 else 0, i], columns[t], out[t, i]
        for j in range(lane(), wanted.shape[0], width()):
            target[j] = row[wanted[j]] if wanted[j] >= 0 else math.nan
