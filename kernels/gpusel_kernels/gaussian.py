"""Gaussian classifiers for a run of panel sizes: each feature adds one term to the log-likelihoods."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import barrier, lane, total, width, worker, workers
from gpusel_kernels.vectors import add_rows, copy, dot, dot_rows, fill

# A feature that is constant within every class keeps this share of its variance.
LEAST_WITHIN = 1e-12


@inlined
def _class_mean(values: Array, labels: Array, c: int, count: float) -> float:
    part = 0.0
    for r in range(lane(), labels.shape[0], width()):
        part += values[r] if labels[r] == c else 0.0
    return total(part) / count


@Kernel
def naive_bayes_curve(
    crew: Crew,
    features: Array,  # T × k × rows, centred, in panel order: m training rows, then the test rows
    labels: Array,  # T × m class codes; −1 on padding
    counts: Array,  # T × classes
    sizes: Array,  # S, ascending
    smoothings: Array,  # T: the share of a feature's sum of squares that is added to its class variances
    sum_scratch: Array,  # workers × h
    likelihoods: Array,  # T × S × classes × h logarithms, up to a constant
) -> None:
    sums = sum_scratch[worker(crew)]
    m, n_classes, h = labels.shape[1], counts.shape[1], likelihoods.shape[3]
    for job in range(worker(crew), counts.shape[0] * n_classes, workers(crew)):
        t, c = job // n_classes, job % n_classes
        label = labels[t]
        fill(sums, 0.0, h)
        size = 0
        for s in range(sizes.shape[0]):
            for f in range(size, sizes[s]):
                values = features[t, f]
                spread = dot(values, values, m)
                if spread > 0.0:
                    mean, squares = _class_mean(values, label, c, counts[t, c]), 0.0
                    for r in range(lane(), m, width()):
                        squares += (values[r] - mean) * (values[r] - mean) if label[r] == c else 0.0
                    variance = total(squares) / counts[t, c] + smoothings[t] * spread
                    logarithm = math.log(variance)
                    for r in range(lane(), h, width()):
                        gap = values[m + r] - mean
                        sums[r] -= 0.5 * (logarithm + gap * gap / variance)
            size = sizes[s]
            copy(likelihoods[t, s, c], sums, h)


@routine
def _load(out: Array, values: Array, labels: Array, counts: Array, shrinkage: float) -> bool:
    """Lay out a feature as its training residuals, test values and class means. False if it is constant.

    The last two are in units of the pooled SD, and the residuals have squared length 1 − `shrinkage`.
    """
    m, n, n_classes = labels.shape[0], values.shape[0], counts.shape[0]
    spread = dot(values, values, m)
    if not spread > 0.0:
        return False
    freedom = 0.0
    for c in range(n_classes):
        mean = _class_mean(values, labels, c, counts[c])
        freedom += counts[c] - 1.0
        if lane() == 0:
            out[n + c] = mean
    barrier()
    for r in range(lane(), m, width()):
        out[r] = values[r] - out[n + labels[r]] if labels[r] >= 0 else 0.0
    within = max(dot(out, out, m), LEAST_WITHIN * spread)
    length, unit = math.sqrt((1.0 - shrinkage) / within), math.sqrt(max(freedom, 1.0) / within)
    for r in range(lane(), m, width()):
        out[r] *= length
    for r in range(m + lane(), n + n_classes, width()):
        out[r] = unit * (values[r] if r < n else out[r])
    barrier()
    return True


@routine
def _fold_in(summed: Array, pending: Array, empty: bool, used: int) -> None:
    """Add the outer products of the `pending` rows to `summed`."""
    for r in range(summed.shape[0]):
        if empty:
            fill(summed[r], 0.0, used)
        add_rows(summed[r], pending[:, r], pending, 0, pending.shape[0], used)
    barrier()


@Kernel
def discriminant_curve(
    crew: Crew,
    features: Array,  # T × k × rows, centred, in panel order: m training rows, then the test rows
    labels: Array,  # T × m class codes; −1 on padding
    counts: Array,  # T × classes
    sizes: Array,  # S, ascending
    shrinkage: float,
    pending_scratch: Array,  # workers × capacity × at least (rows + classes)
    summed_scratch: Array,  # workers × m × the same; unused if the capacity is k
    feature_scratch: Array,  # workers × the same
    overlap_scratch: Array,  # workers × capacity
    sum_scratch: Array,  # workers × classes × h
    likelihoods: Array,  # T × S × classes × h logarithms, up to a constant
) -> None:
    """Linear discriminants, by a Cholesky factorisation of the shrunk covariance that is never formed.

    Each feature is whitened against those before it, as in a Kalman filter. The whitened features are
    kept as rows; when these outgrow their room, they are folded into a matrix in sample space.
    """
    me = worker(crew)
    pending, summed, feature = pending_scratch[me], summed_scratch[me], feature_scratch[me]
    overlaps, sums = overlap_scratch[me], sum_scratch[me]
    m, n, n_classes, h = labels.shape[1], features.shape[2], counts.shape[1], likelihoods.shape[3]
    used = feature.shape[0]
    for t in range(me, features.shape[0], workers(crew)):
        fill(feature, 0.0, used)
        for c in range(n_classes):
            fill(sums[c], 0.0, h)
        size, held, folded = 0, 0, 0
        for s in range(sizes.shape[0]):
            for f in range(size, sizes[s]):
                if not _load(feature, features[t, f], labels[t], counts[t], shrinkage):
                    continue
                if held == pending.shape[0]:
                    _fold_in(summed, pending, folded == 0, used)
                    held, folded = 0, m
                dot_rows(overlaps, pending, held, feature, m)
                barrier()
                white = pending[held]
                fill(white, 0.0, used)
                add_rows(white, overlaps, pending, 0, held, used)
                add_rows(white, feature, summed, 0, folded, used)
                for r in range(lane(), used, width()):
                    white[r] = feature[r] - white[r]
                scale = 1.0 / math.sqrt(shrinkage + max(dot(white, feature, m), 0.0))
                for r in range(lane(), used, width()):
                    white[r] *= scale
                barrier()
                held += 1
                for c in range(n_classes):
                    mean = white[n + c]
                    for r in range(lane(), h, width()):
                        sums[c, r] += mean * (white[m + r] - 0.5 * mean)
            size = sizes[s]
            for c in range(n_classes):
                copy(likelihoods[t, s, c], sums[c], h)
