"""A two-class SVM by SMO with second-order selection (Fan, Chen and Lin 2005).

The unknowns are signed, β = yα, between `low` and `high`. A row of the Gram matrix catches up with the
panel only when the solver asks for it.
"""

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.lanes import barrier, highest, lane, total, width
from gpusel_kernels.special import decay
from gpusel_kernels.vectors import (
    NO_KEY,
    add_rows,
    add_scaled,
    as_float,
    as_integer,
    fill,
    index_of,
    keyed,
)

BETA, LOW, HIGH, GRADIENT, NORM, DIAGONAL = range(6)
STATE_ROWS = 6

# A β this close to its bound is put on it; otherwise rounding would decide which rows set the intercept.
SNAP = 1e-10


@routine
def _catch_up(i: int, size: int, gamma: float, z: Array, gram: Array, state: Array, included: Array) -> None:
    """Bring row i of gram[0], and for an RBF kernel (gamma > 0) of gram[1], up to `size` features."""
    row, known = gram[0, i], included[i]
    n = row.shape[0]
    if known == 0:
        fill(row, 0.0, n)
    add_rows(row, z[:, i], z, known, size, n)
    if gamma > 0.0:
        similarity, norms = gram[1, i], state[NORM]
        own = norms[i]
        for j in range(lane(), n, width()):
            similarity[j] = decay(gamma * abs(own + norms[j] - 2.0 * row[j]))
    barrier()
    if lane() == 0:
        included[i] = size
    barrier()


@inlined
def _step(state: Array, m: int, amount: float, row_i: Array, row_j: Array) -> tuple[int, float]:
    """Update the gradient. Return the key of the steepest row that can rise, and the least that can fall."""
    rising = falling = NO_KEY
    for r in range(lane(), m, width()):
        gradient = state[GRADIENT, r] - amount * (row_i[r] - row_j[r])
        state[GRADIENT, r] = gradient
        up, down = keyed(gradient, r), as_integer(-gradient)
        rising = max(rising, up if state[BETA, r] < state[HIGH, r] else NO_KEY)
        falling = max(falling, down if state[BETA, r] > state[LOW, r] else NO_KEY)
    return highest(rising), -as_float(highest(falling))


@inlined
def _best_partner(state: Array, m: int, i: int, row_i: Array) -> int:
    key, steepest, own = 0, state[GRADIENT, i], state[DIAGONAL, i] + 1e-12
    for r in range(lane(), m, width()):
        gap = steepest - state[GRADIENT, r]
        gain = keyed(gap * gap / abs(own + state[DIAGONAL, r] - 2.0 * row_i[r]), r)
        key = max(key, gain if (gap > 0.0) & (state[BETA, r] > state[LOW, r]) else 0)
    return index_of(highest(key))


@routine
def solve_svm(
    m: int,
    size: int,
    gamma: float,
    z: Array,
    gram: Array,
    state: Array,
    included: Array,
    tolerance: float,
    max_steps: int,
) -> tuple[float, bool]:
    """Optimise β; return the intercept and whether the tolerance was met."""
    beta, low, high, gradient = state[BETA], state[LOW], state[HIGH], state[GRADIENT]
    kernel, row_i, row_j = gram[gram.shape[0] - 1], low, low
    amount = steepest = least = 0.0
    for step in range(max_steps + 1):
        key, least = _step(state, m, amount, row_i, row_j)
        if key == NO_KEY or least != least:
            # The training rows lack one of the two classes.
            return (-1.0 if key == NO_KEY else 1.0), True
        i = index_of(key)
        steepest = gradient[i]
        if steepest - least < tolerance or step == max_steps:
            break
        if included[i] != size:
            _catch_up(i, size, gamma, z, gram, state, included)
        row_i = kernel[i]
        j = _best_partner(state, m, i, row_i)
        if included[j] != size:
            _catch_up(j, size, gamma, z, gram, state, included)
        row_j = kernel[j]
        curvature = max(state[DIAGONAL, i] + state[DIAGONAL, j] - 2.0 * row_i[j], 1e-12)
        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        amount = min((steepest - gradient[j]) / curvature, min(room_i, room_j))
        barrier()
        if lane() == 0:
            beta[i] = high[i] if room_i - amount <= SNAP * amount else beta[i] + amount
            beta[j] = low[j] if room_j - amount <= SNAP * amount else beta[j] - amount
        barrier()
    free = offsets = 0.0
    for r in range(lane(), m, width()):
        inside = (low[r] < beta[r]) & (beta[r] < high[r])
        free += 1.0 if inside else 0.0
        offsets += gradient[r] if inside else 0.0
    free, offsets = total(free), total(offsets)
    return (offsets / free if free > 0.0 else 0.5 * (steepest + least)), steepest - least < tolerance


@routine
def reset_gradient(
    size: int, gamma: float, z: Array, gram: Array, cost: Array, state: Array, included: Array
) -> None:
    m, kernel = cost.shape[0], gram[gram.shape[0] - 1]
    barrier()
    for r in range(lane(), m, width()):
        state[GRADIENT, r] = 1.0 if cost[r] > 0.0 else -1.0
    for i in range(m):
        if state[BETA, i] != 0.0:
            if included[i] != size:
                _catch_up(i, size, gamma, z, gram, state, included)
            add_scaled(state[GRADIENT], -state[BETA, i], kernel[i], m)
