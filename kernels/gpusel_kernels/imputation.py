"""Filling missing values from a sample's nearest neighbours."""

from gpusel_kernels.compiler import Array, Crew, Kernel
from gpusel_kernels.lanes import lane, width, worker, workers


@Kernel
def fill_from_donors(
    crew: Crew,
    values: Array,  # 1 or T × samples × columns
    donors: Array,  # T × samples × rows: each sample's donors, nearest first, padded with −1
    k: int,
    fallback: Array,  # T × columns, for a cell that has no donor
    out: Array,  # T × samples × columns
) -> None:
    """Copy `values`, with each missing one replaced by the mean of the first k donors that have it."""
    n_samples = out.shape[1]
    for job in range(worker(crew), out.shape[0] * n_samples, workers(crew)):
        t, i = job // n_samples, job % n_samples
        source, nearest, target = values[t if values.shape[0] > 1 else 0], donors[t, i], out[t, i]
        for j in range(lane(), out.shape[2], width()):
            target[j] = source[i, j]
        for j in range(lane(), out.shape[2], width()):
            if target[j] == target[j] or fallback[t, j] != fallback[t, j]:
                continue
            found, summed = 0, 0.0
            for d in range(nearest.shape[0]):
                if found == k or nearest[d] < 0:
                    break
                value = source[nearest[d], j]
                if value == value:
                    found, summed = found + 1, summed + value
            target[j] = summed / found if found > 0 else fallback[t, j]
