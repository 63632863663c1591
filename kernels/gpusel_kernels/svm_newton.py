"""Refitting a linear SVM to many digits after a small change in its Gram matrix.

SMO soon finds which β are off their bounds, but gains digits slowly. A Newton step on those β gains
them all. Its inverse, of their Gram matrix plus a constant `shift` that their fixed sum makes harmless,
follows each change at rank one. `members` lists the `count` rows that it covers. SMO has the last
word, so an inverse that is worn, or too small for all of them, costs only time.
"""

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.lanes import barrier, lane, total, width
from gpusel_kernels.linalg import drop_from_inverse, extend_inverse, update_inverse
from gpusel_kernels.svm import BETA, GRADIENT, HIGH, LOW, SNAP, reset_gradient, solve_svm
from gpusel_kernels.vectors import add_scaled, dot, dot_rows, fill, largest

COLUMN, SOLVED, SPARE, DIRECTION, IMAGE = range(5)
WORK_ROWS = 5

FIRST_SMO_STEPS = 4
ROUNDS_PER_INVERSE = 6
# Keeps the inverse finite when the free rows outnumber the features; the step then runs to a bound.
LEAST_PIVOT = 1e-9
DEPENDENT = 1e-6
LEAST_DENOMINATOR = 1e-4


@inlined
def _is_free(state: Array, r: int) -> bool:
    return (state[LOW, r] < state[BETA, r]) & (state[BETA, r] < state[HIGH, r])


@routine
def lose_feature(feature: Array, inverse: Array, members: Array, count: int, work: Array) -> int:
    """Take a feature out of the inverse. Return the count, which is 0 if it must be built anew."""
    column, solved = work[COLUMN], work[SOLVED]
    for a in range(lane(), count, width()):
        column[a] = feature[members[a]]
    factor = update_inverse(inverse, count, -1.0, column, solved, LEAST_DENOMINATOR)
    return count if factor >= LEAST_DENOMINATOR else 0


@routine
def _evict_bounded(state: Array, inverse: Array, members: Array, count: int, work: Array) -> int:
    barrier()
    for a in range(count - 1, -1, -1):
        if not _is_free(state, members[a]):
            drop_from_inverse(inverse, count, a, work[SPARE])
            count -= 1
            if lane() == 0:
                members[a] = members[count]
            barrier()
    return count


@routine
def _admit_free(
    gram: Array, shift: float, state: Array, inverse: Array, members: Array, count: int, work: Array
) -> tuple[int, bool]:
    """Stop after a row that depends on the members, and say so: several would ruin the inverse."""
    m, column, solved, covered = gram.shape[0], work[COLUMN], work[SOLVED], work[SPARE]
    fill(covered, 0.0, m)
    barrier()
    for a in range(lane(), count, width()):
        covered[members[a]] = 1.0
    barrier()
    for r in range(m):
        if count < inverse.shape[0] and covered[r] == 0.0 and _is_free(state, r):
            for a in range(lane(), count, width()):
                column[a] = gram[r, members[a]] + shift
            own = gram[r, r] + shift
            pivot = extend_inverse(inverse, count, column, own, solved, LEAST_PIVOT * own)
            if lane() == 0:
                members[count] = r
            barrier()
            count += 1
            if pivot < DEPENDENT * own:
                return count, True
    return count, False


@routine
def _advance(state: Array, direction: Array, image: Array, length: float) -> bool:
    """Move β by `length` along `direction`, or as far as its bounds allow; return whether it met one."""
    m, beta, low, high = direction.shape[0], state[BETA], state[LOW], state[HIGH]
    haste = 0.0
    for r in range(lane(), m, width()):
        if direction[r] != 0.0:
            haste = max(haste, direction[r] / ((high[r] if direction[r] > 0.0 else low[r]) - beta[r]))
    haste = largest(haste)
    blocked = length * haste >= 1.0
    length = 1.0 / haste if blocked else length
    for r in range(lane(), m, width()):
        move, bound = length * direction[r], high[r] if direction[r] > 0.0 else low[r]
        beta[r] = bound if abs(bound - beta[r]) < (1.0 + SNAP) * abs(move) else beta[r] + move
    add_scaled(state[GRADIENT], -length, image, m)
    return blocked


@routine
def _newton(
    gram: Array, state: Array, tolerance: float, inverse: Array, members: Array, count: int, work: Array
) -> int:
    """Level the members' gradients, keeping the sum of their β. Return how many stay off their bounds."""
    m, gradient, direction, image = gram.shape[0], state[GRADIENT], work[DIRECTION], work[IMAGE]
    column, solved, spare = work[COLUMN], work[SOLVED], work[SPARE]
    full_steps = 0
    while count > 1 and full_steps < 3:
        barrier()
        spread = 0.0
        for a in range(lane(), count, width()):
            column[a], image[a] = gradient[members[a]] - gradient[members[0]], 1.0
            spread = max(spread, abs(column[a]))
        fill(direction, 0.0, m)
        if largest(spread) < 0.5 * tolerance:
            break
        dot_rows(solved, inverse, count, column, count)
        dot_rows(spare, inverse, count, image, count)
        add_scaled(solved, -dot(image, solved, count) / dot(image, spare, count), spare, count)
        # What rounding leaves of the sum would be magnified by a long step.
        drift, slope = dot(image, solved, count) / count, 0.0
        for a in range(lane(), count, width()):
            direction[members[a]] = solved[a] - drift
            slope += (solved[a] - drift) * column[a]
        slope = total(slope)
        # A worn inverse can give a direction that overflows, or is all rounding and changes the sum.
        squares = dot(direction, direction, m)
        if not (slope > 0.0 and 1e-12 * count * drift * drift < squares < 1e100):
            return 0
        fill(image, 0.0, m)
        for a in range(count):
            add_scaled(image, direction[members[a]], gram[members[a]], m)
        blocked = _advance(state, direction, image, slope / max(dot(direction, image, m), 1e-100 * slope))
        before, count = count, _evict_bounded(state, inverse, members, count, work)
        full_steps += 0 if blocked and count < before else 1
    return count


@routine
def refit_svm(
    size: int,
    gamma: float,
    z: Array,
    gram: Array,
    shift: float,
    cost: Array,
    tolerance: float,
    plain_steps: int,
    max_steps: int,
    state: Array,
    included: Array,
    inverse: Array,
    members: Array,
    count: int,
    work: Array,
) -> tuple[float, bool, int]:
    """Optimise β from where it is, by SMO alone for the first `plain_steps`.

    Return the intercept, whether the tolerance was met, and the inverse's count.
    """
    m, matrix, budget, left, rounds = cost.shape[0], gram[gram.shape[0] - 1], plain_steps, max_steps, 0
    reset_gradient(size, gamma, z, gram, cost, state, included)
    while True:
        steps = min(budget, left)
        intercept, solved = solve_svm(m, size, gamma, z, gram, state, included, tolerance, steps)
        if solved or steps == left:
            return intercept, solved, count
        budget = budget + budget // 2 if rounds else FIRST_SMO_STEPS
        left, rounds = left - steps, rounds + 1
        if rounds % ROUNDS_PER_INVERSE == 0:
            count = 0
            reset_gradient(size, gamma, z, gram, cost, state, included)
        count = _evict_bounded(state, inverse, members, count, work)
        for _ in range(m):
            admitted, crowded = _admit_free(matrix, shift, state, inverse, members, count, work)
            count = _newton(matrix, state, tolerance, inverse, members, admitted, work)
            if not (crowded and 0 < count < admitted):
                break
        barrier()
