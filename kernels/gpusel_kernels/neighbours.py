"""Nearest neighbours for a run of panel sizes. Each feature adds its term to the squared distances."""

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined
from gpusel_kernels.lanes import highest, lane, width, worker, workers
from gpusel_kernels.vectors import NO_KEY, fill, index_of, keyed


@inlined
def _highest_below(keys: Array, m: int, bound: int) -> int:
    best = NO_KEY
    for r in range(lane(), m, width()):
        best = max(best, keys[r] if keys[r] < bound else NO_KEY)
    return highest(best)


@Kernel
def neighbour_votes(
    crew: Crew,
    features: Array,  # T × k × rows, in panel order: m training rows, then the test rows
    labels: Array,  # T × m class codes; −1 on padding
    counts: Array,  # T: how many neighbours vote
    sizes: Array,  # S, ascending
    distance_scratch: Array,  # workers × m
    key_scratch: Array,  # workers × m integers
    votes: Array,  # T × S × h × classes, zero on entry
) -> None:
    """Of equally near rows, the earlier ones vote."""
    distances, keys = distance_scratch[worker(crew)], key_scratch[worker(crew)]
    m, h = labels.shape[1], votes.shape[2]
    for job in range(worker(crew), votes.shape[0] * h, workers(crew)):
        t, tested = job // h, job % h
        label = labels[t]
        fill(distances, 0.0, m)
        size = 0
        for s in range(sizes.shape[0]):
            for f in range(size, sizes[s]):
                values = features[t, f]
                own = values[m + tested]
                for r in range(lane(), m, width()):
                    distances[r] += (values[r] - own) * (values[r] - own)
            size = sizes[s]
            for r in range(lane(), m, width()):
                keys[r] = keyed(-distances[r], r) if label[r] >= 0 else NO_KEY
            key = -NO_KEY
            for _ in range(counts[t]):
                key = _highest_below(keys, m, key)
                if lane() == 0:
                    votes[t, s, tested, label[index_of(key)]] += 1.0
