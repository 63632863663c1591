"""Sums and scaling along each sample. `values` is S × samples × columns, used from column `first`."""

from gpusel_kernels.compiler import Array, Crew, Kernel
from gpusel_kernels.lanes import lane, total, width, worker, workers


@Kernel
def row_moments(crew: Crew, values: Array, first: int, n: int, centre: Array, out: Array) -> None:
    """out (3 × S × samples) = the count, sum and sum of squares of the observed values less `centre`."""
    n_samples = values.shape[1]
    for job in range(worker(crew), values.shape[0] * n_samples, workers(crew)):
        s, i = job // n_samples, job % n_samples
        row, shift = values[s, i, first:], centre[s, i]
        count = gaps = squares = 0.0
        for j in range(lane(), n, width()):
            seen = row[j] == row[j]
            gap = row[j] - shift if seen else 0.0
            count += 1.0 if seen else 0.0
            gaps += gap
            squares += gap * gap
        count, gaps, squares = total(count), total(gaps), total(squares)
        if lane() == 0:
            out[0, s, i], out[1, s, i], out[2, s, i] = count, gaps, squares


@Kernel
def scale_rows(crew: Crew, values: Array, centre: Array, scale: Array, out: Array) -> None:
    """out = (values − centre) · scale in float64, for S × samples centres and scales."""
    n_samples = values.shape[1]
    for job in range(worker(crew), values.shape[0] * n_samples, workers(crew)):
        s, i = job // n_samples, job % n_samples
        row, target, shift, factor = values[s, i], out[s, i], centre[s, i], scale[s, i]
        for j in range(lane(), row.shape[0], width()):
            target[j] = (row[j] - shift) * factor
