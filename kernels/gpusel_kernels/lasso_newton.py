"""Newton steps on the elastic net's support.

They use the inverse of the `members`' Gram matrix over the rows that have no slack. Small changes of
either are followed at rank one. The solver checks its answer afresh, so a worn inverse costs only time.
"""

import math

from gpusel_kernels.compiler import Array, routine
from gpusel_kernels.lanes import barrier, highest, lane, total, width
from gpusel_kernels.linalg import drop_from_inverse, extend_inverse, invert, update_inverse
from gpusel_kernels.vectors import (
    NO_KEY,
    add_scaled,
    dot,
    dot_rows,
    fill,
    four_by_two,
    index_of,
    keyed,
    lone_dot,
)

SLACK, COVERED, CHANGE, SPARE, STEP, COLUMN, MASKED = range(7)
NEWTON_ROWS = MASKED + 4

# Keeps the Newton system definite when features repeat or outnumber the samples.
DAMPING = 1e-9
LEAST_PIVOT = 1e-6
MEMBERS_PER_CHANGE = 6
"""With more changes than one for this many members, it is cheaper to start again."""


@routine
def _mask(out: Array, feature: Array, slack: Array) -> None:
    for i in range(lane(), feature.shape[0], width()):
        out[i] = feature[i] if slack[i] == 0.0 else 0.0


@routine
def _change_row(
    z: Array, members: Array, count: int, row: int, sign: float, inverse: Array, work: Array
) -> float:
    for a in range(lane(), count, width()):
        work[COLUMN, a] = z[members[a], row]
    return update_inverse(inverse, count, sign, work[COLUMN], work[SPARE], LEAST_PIVOT)


@routine
def follow_curvature(
    z: Array, norms: Array, w: Array, l2: float, members: Array, count: int, inverse: Array, work: Array
) -> int:
    """Bring the inverse up to the present weights and slack. Return its count: 0 if it is not worth it."""
    m, slack, covered, known, changes = z.shape[1], work[SLACK], work[COVERED], work[STEP], 0.0
    fill(known, 0.0, w.shape[0])
    barrier()
    for a in range(lane(), count, width()):
        known[members[a]] = 1.0
    barrier()
    for g in range(lane(), w.shape[0], width()):
        changes += abs(known[g] - (1.0 if w[g] != 0.0 else 0.0))
    for i in range(lane(), m, width()):
        changes += abs(covered[i] - (1.0 if slack[i] == 0.0 else 0.0))
    if total(changes) * MEMBERS_PER_CHANGE > count:
        return 0
    for a in range(count - 1, -1, -1):
        if w[members[a]] == 0.0:
            drop_from_inverse(inverse, count, a, work[SPARE])
            count -= 1
            if lane() == 0:
                members[a] = members[count]
            barrier()
    # Rows come before others go, so that the matrix stays definite.
    for sign in (1.0, -1.0):
        for i in range(m):
            changed = (1.0 if slack[i] == 0.0 else 0.0) - covered[i] == sign
            if changed and _change_row(z, members, count, i, sign, inverse, work) < LEAST_PIVOT:
                return 0
    for g in range(w.shape[0]):
        if w[g] != 0.0 and known[g] == 0.0:
            _mask(work[MASKED], z[g], slack)
            own, least = dot(work[MASKED], z[g], m) + DAMPING * norms[g] + l2, LEAST_PIVOT * norms[g]
            for a in range(lane(), count, width()):
                work[COLUMN, a] = lone_dot(work[MASKED], z[members[a]], m)
            if extend_inverse(inverse, count, work[COLUMN], own, work[SPARE], least) <= least:
                return 0
            if lane() == 0:
                members[count] = g
            barrier()
            count += 1
    return count


@routine
def invert_curvature(z: Array, norms: Array, members: Array, l2: float, inverse: Array, work: Array) -> None:
    """Build the inverse anew."""
    m, count, slack, masked = z.shape[1], members.shape[0], work[SLACK], work[MASKED:]
    # Four rows against two, since a large support does not stay in cache.
    for a in range(0, count, 4):
        for r in range(4):
            _mask(masked[r], z[members[min(a + r, count - 1)]], slack)
        barrier()
        for b in range(2 * lane(), min(a + 4, count), 2 * width()):
            products = four_by_two(masked, 0, 4, z[members[b]], z[members[min(b + 1, count - 1)]], m)
            for at in range(8):
                row_at, column_at = a + at % 4, b + at // 4
                if column_at <= row_at < count:
                    extra = DAMPING * norms[members[row_at]] + l2 if row_at == column_at else 0.0
                    inverse[row_at, column_at] = inverse[column_at, row_at] = products[at] + extra
        barrier()
    invert(inverse, count, work[SPARE])


@routine
def _first_zero(
    w: Array, members: Array, count: int, step: Array, slack: Array, change: Array
) -> tuple[int, float]:
    """Which weight a, or slack count + i, the step first takes to zero (else −1), and at what share of it."""
    key = NO_KEY
    for a in range(lane(), count, width()):
        weight = w[members[a]]
        if weight * (weight + step[a]) <= 0.0 and step[a] != 0.0:
            key = max(key, keyed(weight / step[a], a))
    for i in range(lane(), slack.shape[0], width()):
        if slack[i] != 0.0 and slack[i] * (slack[i] - change[i]) <= 0.0:
            key = max(key, keyed(-slack[i] / change[i], count + i))
    key = highest(key)
    if key == NO_KEY:
        return -1, 1.0
    gone = index_of(key)
    return gone, (
        -w[members[gone]] / step[gone] if gone < count else slack[gone - count] / change[gone - count]
    )


@routine
def newton(
    z: Array, members: Array, w: Array, residual: Array, l1: float, l2: float, inverse: Array, work: Array
) -> int:
    """Move to the optimum for the present signs, fixing each weight or slack that reaches zero on the way.

    Return how many members are left.
    """
    m, count = residual.shape[0], members.shape[0]
    slack, change, spare, step, column = work[SLACK, :m], work[CHANGE], work[SPARE], work[STEP], work[COLUMN]
    for a in range(lane(), count, width()):
        weight = w[members[a]]
        spare[a] = lone_dot(z[members[a]], residual, m) - l2 * weight - math.copysign(l1, weight)
    barrier()
    dot_rows(step, inverse, count, spare, count)
    while count > 0:
        barrier()
        fill(change, 0.0, m)
        for a in range(count):
            add_scaled(change, step[a], z[members[a]], m)
        gone, share = _first_zero(w, members, count, step, slack, change)
        barrier()
        for i in range(lane(), m, width()):
            if slack[i] == 0.0:
                residual[i] -= share * change[i]
            else:
                slack[i] = slack[i] - share * change[i] if count + i != gone else 0.0
        for a in range(lane(), count, width()):
            w[members[a]] = w[members[a]] + share * step[a] if a != gone else 0.0
        if gone < 0:
            break
        if gone < count:
            correction = step[gone] / inverse[gone, gone]
            drop_from_inverse(inverse, count, gone, spare)
        else:
            factor = _change_row(z, members, count, gone - count, 1.0, inverse, work)
            correction = dot(column, step, count) / factor
        for a in range(lane(), count, width()):
            step[a] = (1.0 - share) * (step[a] - correction * spare[a])
        barrier()
        if gone < count:
            count -= 1
            if lane() == 0:
                step[gone], members[gone] = step[count], members[count]
    barrier()
    for i in range(lane(), m, width()):
        work[COVERED, i] = 1.0 if slack[i] == 0.0 else 0.0
    return count
