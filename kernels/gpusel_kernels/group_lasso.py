"""The group lasso on a working set: ½‖Y − ZᵀW‖² + Σ penalty_g · ‖W_g‖, for Q targets.

Each group in turn takes a proximal gradient step, and every few sweeps are extrapolated (Anderson
acceleration). A state is one flat row: W, feature by feature, and then the Q residuals.
"""

import math

from gpusel_kernels.anderson import DEPTH, extrapolate
from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.lanes import barrier, highest, lane, total, width, worker, workers
from gpusel_kernels.lasso import ENTRY_MARGIN
from gpusel_kernels.vectors import add_rows, add_scaled, copy, dot, fill, four_by_two, largest, lone_dot

CYCLES = 6
"""Extrapolations between checks of all groups."""
TILE = 4096

PENALTY, CURVATURE, LIVE = range(3)


@Kernel
def group_totals(
    crew: Crew,
    values: Array,  # T × features
    members: Array,  # T × features: the positions, group by group
    labels: Array,  # T × features: the group of each of `members`
    out: Array,  # T × features: the sum of the values in each feature's group
) -> None:
    n_sets, n = values.shape
    for job in range(worker(crew), n_sets * ((n + TILE - 1) // TILE), workers(crew)):
        t, start = job % n_sets, job // n_sets * TILE
        for first in range(start + lane(), min(start + TILE, n), width()):
            if first == 0 or labels[t, first - 1] != labels[t, first]:
                last, result = first, 0.0
                while last < n and labels[t, last] == labels[t, first]:
                    result += values[t, members[t, last]]
                    last += 1
                for at in range(first, last):
                    out[t, members[t, at]] = result


@routine
def _list_groups(z: Array, labels: Array, penalties: Array, starts: Array, groups: Array) -> int:
    """Set each group's start, penalty and a first guess at its curvature; return how many there are."""
    count = 0
    if lane() == 0:
        for g in range(labels.shape[0]):
            if g == 0 or labels[g] != labels[g - 1]:
                starts[count], groups[PENALTY, count], groups[CURVATURE, count] = g, penalties[g], 0.0
                count += 1
            groups[CURVATURE, count - 1] = max(groups[CURVATURE, count - 1], lone_dot(z[g], z[g], z.shape[1]))
        starts[count] = labels.shape[0]
    return highest(count)


@routine
def _pull(z: Array, q: int, first: int, last: int, state: Array, out: Array) -> None:
    """The products of the residuals with features `first` to `last`, laid out like W."""
    size, m = z.shape
    barrier()
    rest = last - (last - first) % 4
    for job in range(lane(), (rest - first) // 4 * q, width()):
        g, c = first + job // q * 4, job % q
        residual = state[size * q + c * m :]
        products = four_by_two(z, g, rest, residual, residual, m)
        for r in range(4):
            out[(g + r) * q + c] = products[r]
    for at in range(rest * q + lane(), last * q, width()):
        out[at] = lone_dot(z[at // q], state[size * q + at % q * m :], m)
    barrier()


@routine
def _set_residuals(z: Array, targets: Array, state: Array) -> None:
    (size, m), q = z.shape, targets.shape[0]
    barrier()
    for c in range(q):
        copy(state[size * q + c * m :], targets[c], m)
    for at in range(size * q):
        if state[at] != 0.0:
            add_scaled(state[size * q + at % q * m :], -state[at], z[at // q], m)


@routine
def _step(
    z: Array, q: int, first: int, last: int, penalty: float, curvature: float, state: Array, step: Array
) -> float:
    """Move one group if `curvature` bounds that along the move. Return the curvature to use from now on."""
    size, m = z.shape
    _pull(z, q, first, last, state, step)
    squares = moved = bent = 0.0
    for at in range(first * q + lane(), last * q, width()):
        step[at] += curvature * state[at]
        squares += step[at] * step[at]
    length = math.sqrt(total(squares))
    kept = (1.0 - penalty / length) / curvature if length > penalty * ENTRY_MARGIN else 0.0
    for at in range(first * q + lane(), last * q, width()):
        step[at] = kept * step[at] - state[at]
        moved += step[at] * step[at]
    moved = total(moved)
    if moved == 0.0:
        return curvature
    for c in range(q):
        fit = step[size * q + c * m :]
        fill(fit, 0.0, m)
        add_rows(fit, step[c::q], z, first, last, m)
        bent += dot(fit, fit, m)
    if bent > 1.001 * curvature * moved:
        return 1.1 * bent / moved
    add_scaled(state[first * q :], 1.0, step[first * q :], (last - first) * q)
    add_scaled(state[size * q :], -1.0, step[size * q :], q * m)
    return curvature


@routine
def _objective(state: Array, q: int, starts: Array, groups: Array) -> float:
    part, count = 0.0, starts.shape[0] - 1
    barrier()
    for group in range(lane(), count, width()):
        w = state[starts[group] * q : starts[group + 1] * q]
        part += groups[PENALTY, group] * math.sqrt(lone_dot(w, w, w.shape[0]))
    residuals = state[starts[count] * q :]
    return total(part) + 0.5 * dot(residuals, residuals, residuals.shape[0])


@routine
def _worst_violation(w: Array, gradient: Array, q: int, starts: Array, groups: Array) -> float:
    """The furthest that a group is from optimal, as a share of its penalty. Marks those that may move."""
    worst = 0.0
    barrier()
    for group in range(lane(), starts.shape[0] - 1, width()):
        first, last, penalty = starts[group] * q, starts[group + 1] * q, groups[PENALTY, group]
        length = math.sqrt(lone_dot(w[first:], w[first:], last - first))
        share, squares = penalty / length if length > 0.0 else 0.0, 0.0
        for at in range(first, last):
            squares += (gradient[at] - share * w[at]) ** 2
        violation = math.sqrt(squares) / penalty - (0.0 if length > 0.0 else 1.0)
        groups[LIVE, group] = 1.0 if length > 0.0 or violation > 0.0 else 0.0
        worst = max(worst, violation)
    return largest(worst)


@routine
def _cycle(z: Array, q: int, starts: Array, groups: Array, states: Array, small: Array) -> None:
    history, state, step, n = states[2:], states[0], states[1], states.shape[1]
    for sweep in range(DEPTH + 1):
        for group in range(starts.shape[0] - 1 if sweep > 0 else 0):
            if groups[LIVE, group] > 0.0:
                before, first, last = groups[CURVATURE, group], starts[group], starts[group + 1]
                after = _step(z, q, first, last, groups[PENALTY, group], before, state, step)
                if lane() == 0:
                    groups[CURVATURE, group] = after
        barrier()
        copy(history[sweep], state, n)
    extrapolate(history, z.shape[0] * q, small, step)
    if _objective(step, q, starts, groups) < _objective(state, q, starts, groups):
        copy(state, step, n)
    barrier()


@Kernel
def group_lasso(
    crew: Crew,
    features: Array,  # T × G × m, centred, group by group
    targets: Array,  # T × Q × m, centred
    labels: Array,  # T × G
    penalties: Array,  # T × G: that of each feature's group
    tolerance: float,  # on the optimality conditions, as a share of the penalty
    max_rounds: int,
    state_scratch: Array,  # workers × (DEPTH + 3) × Q(G + m)
    group_scratch: Array,  # workers × 3 × G
    start_scratch: Array,  # workers × (G + 1) integers
    small_scratch: Array,  # workers × (DEPTH + 1) × DEPTH
    solutions: Array,  # T × Q(G + m): states, whose weights are the warm start
    rounds: Array,  # T: how many it took, or 0 if `max_rounds` were too few
) -> None:
    me = worker(crew)
    states, groups, small = state_scratch[me], group_scratch[me], small_scratch[me]
    state, gradient = states[0], states[1]
    size, q = features.shape[1], targets.shape[1]
    for t in range(me, features.shape[0], workers(crew)):
        z, taken = features[t], 0
        count = _list_groups(z, labels[t], penalties[t], start_scratch[me], groups)
        starts = start_scratch[me, : count + 1]
        copy(state, solutions[t], size * q)
        for attempt in range(max_rounds):
            _set_residuals(z, targets[t], state)
            _pull(z, q, 0, size, state, gradient)
            if _worst_violation(state, gradient, q, starts, groups) <= tolerance:
                taken = attempt + 1
                break
            for _ in range(min(attempt + 1, CYCLES)):
                _cycle(z, q, starts, groups, states, small)
        copy(solutions[t], state, state.shape[0])
        if lane() == 0:
            rounds[t] = taken
        barrier()
