"""What the kernels that drop one feature a step share.

The active features are the leading rows of `z`. The last of them takes the place of the one that goes,
and `ids` follows the moves, so that it ends as the order, best first.
"""

from gpusel_kernels.compiler import Array, routine
from gpusel_kernels.lanes import barrier, highest, lane, total, width
from gpusel_kernels.linalg import add_outer
from gpusel_kernels.vectors import (
    INDEX_MASK,
    NO_KEY,
    TIE_TOLERANCE,
    add_rows,
    as_float,
    as_integer,
    copy,
    fill,
)

# A Gram matrix keeps the rounding errors of its largest state. Rebuild it at this share of that trace.
WORN_TRACE = 1e-4


@routine
def sum_squares(importance: Array, weights: Array, active: int) -> None:
    fill(importance, 0.0, active)
    for c in range(weights.shape[0]):
        row = weights[c]
        for g in range(lane(), active, width()):
            importance[g] += row[g] * row[g]


@routine
def weakest(importance: Array, active: int, ids: Array) -> int:
    """The least important row; of tied ones, the latest column."""
    key = NO_KEY
    for g in range(lane(), active, width()):
        key = max(key, as_integer(-importance[g]))
    least = -as_float(highest(key))
    tied = least + abs(least) * TIE_TOLERANCE
    key = 0
    for g in range(lane(), active, width()):
        key = max(key, ids[g] * (INDEX_MASK + 1) + g if importance[g] <= tied else 0)
    return highest(key) & INDEX_MASK


@routine
def retire(z: Array, figures: Array, ids: Array, gone: int, last: int) -> None:
    """Move feature `last` to the place of `gone`. `figures` has a column for each feature."""
    barrier()
    copy(z[gone], z[last], z.shape[1])
    for c in range(lane(), figures.shape[0], width()):
        figures[c, gone] = figures[c, last]
    if lane() == 0:
        ids[gone], ids[last] = ids[last], ids[gone]
    barrier()


@routine
def trace(gram: Array) -> float:
    part = 0.0
    for i in range(lane(), gram.shape[0], width()):
        part += gram[i, i]
    return total(part)


@routine
def drop_from_gram(gram: Array, z: Array, active: int, gone: int, built: float) -> float:
    """Take row `gone` out of ZᵀZ. `built`, which is also returned, is the trace when it was last built."""
    m = gram.shape[0]
    add_outer(gram, -1.0, z[gone], m)
    if trace(gram) >= WORN_TRACE * built:
        return built
    for i in range(m):
        fill(gram[i], 0.0, m)
        add_rows(gram[i], z[:, i], z, 0, gone, m)
        add_rows(gram[i], z[:, i], z, gone + 1, active, m)
    barrier()
    return trace(gram)
