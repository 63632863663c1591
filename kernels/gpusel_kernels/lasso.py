"""The elastic net on a working set: ½‖y − Zᵀw‖² + l1·‖w‖₁ + ½·l2·‖w‖², along a path of penalties.

Accelerated coordinate descent finds the support. It crawls when that nears the number of samples, so
once it has cost as much as a Newton step on the support would, that step is taken.

The squared hinge is the same problem for targets of ±1, in which a row beyond its margin has no
residual: its overshoot is held as `slack`, one more unknown that is free until it reaches zero.
"""

import math

from gpusel_kernels.anderson import DEPTH, extrapolate
from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import barrier, highest, lane, total, width, worker, workers
from gpusel_kernels.lasso_newton import CHANGE, NEWTON_ROWS, SLACK, follow_curvature, invert_curvature, newton
from gpusel_kernels.vectors import add_scaled, copy, dot, dot_rows, fill, largest, lone_dot

NORM, GRADIENT, HISTORY = range(NEWTON_ROWS, NEWTON_ROWS + 3)
SMALL = HISTORY + DEPTH + 1
WORK_ROWS = SMALL + DEPTH + 1

SWEEPS_PER_ROUND, GAIN_PER_ROUND = 3 * (DEPTH + 1), 0.01
"""After either, all features are checked, which sheds those that lost their weight and admits others."""
STEPS_PER_INVERSE = 12
NEARLY = 0.05
"""Features this near to getting a weight are swept too, or their entry would undo the others' progress."""
# A column that copies an active one sits exactly on the threshold; rounding must not let it in.
ENTRY_MARGIN = 1.0 + 1e-9


@inlined
def _violation(gradient: float, weight: float, l1: float, l2: float) -> float:
    """How far a coordinate is from its optimality condition."""
    if weight == 0.0:
        return abs(gradient) - l1
    return abs(gradient - l2 * weight - math.copysign(l1, weight))


@routine
def _list_active(w: Array, gradient: Array, floor: float, active: Array) -> int:
    """List the features that have a weight, or a gradient above `floor`."""
    barrier()
    count = 0
    if lane() == 0:
        for g in range(w.shape[0]):
            if w[g] != 0.0 or abs(gradient[g]) > floor:
                active[count] = g
                count += 1
    return highest(count)


@routine
def _sweep(z: Array, norms: Array, active: Array, w: Array, residual: Array, l1: float, l2: float) -> float:
    m, worst = residual.shape[0], 0.0
    for a in range(active.shape[0]):
        g = active[a]
        old = w[g]
        pull = dot(z[g], residual, m) + norms[g] * old
        new = 0.0
        if abs(pull) > l1 * ENTRY_MARGIN:
            new = (pull - math.copysign(l1, pull)) / (norms[g] + l2)
        if new != old:
            add_scaled(residual, old - new, z[g], m)
            worst = max(worst, abs(new - old) * (norms[g] + l2))
            if lane() == 0:
                w[g] = new
    barrier()
    return worst


@routine
def _relax(target: Array, residual: Array, slack: Array) -> None:
    """Give the rows that are beyond their margin their overshoot as slack."""
    for i in range(lane(), residual.shape[0], width()):
        error = residual[i] + slack[i]
        beyond = error * target[i] < 0.0
        residual[i], slack[i] = (0.0 if beyond else error), (error if beyond else 0.0)


@routine
def _objective(state: Array, count: int, target: Array, l1: float, l2: float, hinge: bool) -> float:
    part = 0.0
    barrier()
    for a in range(lane(), count, width()):
        part += l1 * abs(state[a]) + 0.5 * l2 * state[a] * state[a]
    for i in range(lane(), target.shape[0], width()):
        error = state[count + i]
        part += 0.0 if hinge and error * target[i] < 0.0 else 0.5 * error * error
    return total(part)


@routine
def _descend(
    z: Array,
    norms: Array,
    target: Array,
    l1: float,
    l2: float,
    hinge: bool,
    aim: float,
    most: int,
    active: Array,
    w: Array,
    residual: Array,
    work: Array,
) -> int:
    """Sweep until no coordinate moves by more than `aim`. Return how often, or 0 if `most` is too few."""
    count, m, slack = active.shape[0], residual.shape[0], work[SLACK]
    history, mixed = work[HISTORY:SMALL], work[CHANGE, : count + m]
    for sweep in range(most):
        change = _sweep(z, norms, active, w, residual, l1, l2)
        state = history[sweep % (DEPTH + 1)]
        for a in range(lane(), count, width()):
            state[a] = w[active[a]]
        for i in range(lane(), m, width()):
            state[count + i] = residual[i] + slack[i]
        if change > aim and sweep % (DEPTH + 1) == DEPTH:
            extrapolate(history, count, work[SMALL:], mixed)
            if _objective(mixed, count, target, l1, l2, hinge) < _objective(
                state, count, target, l1, l2, hinge
            ):
                for a in range(lane(), count, width()):
                    w[active[a]] = mixed[a]
                for i in range(lane(), m, width()):
                    residual[i] = mixed[count + i] - slack[i]
            barrier()
        if hinge:
            _relax(target, residual, slack)
        if change <= aim:
            return sweep + 1
    return 0


@routine
def solve_net(
    z: Array,
    norms: Array,
    target: Array,
    l1: float,
    l2: float,
    hinge: bool,
    tolerance: float,
    max_rounds: int,
    w: Array,
    residual: Array,
    gradient: Array,
    inverse: Array,
    work: Array,
    lists: Array,
) -> int:
    """Optimise `w`, and set its residual and gradient. Return the rounds taken, or 0 if they ran out."""
    n_features, m, slack = w.shape[0], residual.shape[0], work[SLACK]
    active, members, held, steps, spent = lists[0], lists[1], 0, 0, 0
    copy(residual, target, m)
    fill(slack, 0.0, m)
    for i in range(_list_active(w, gradient, math.inf, active)):
        add_scaled(residual, -w[active[i]], z[active[i]], m)
    for attempt in range(max_rounds):
        if hinge:
            _relax(target, residual, slack)
        barrier()
        dot_rows(gradient, z, n_features, residual, m)
        worst = 0.0
        for g in range(lane(), n_features, width()):
            worst = max(worst, _violation(gradient[g], w[g], l1, l2))
        worst = largest(worst)
        if worst <= tolerance * l1:
            return attempt + 1
        count = _list_active(w, gradient, l1 - min(worst, NEARLY * l1), active)
        aim = max(0.3 * tolerance * l1, 0.0 if held > 0 else GAIN_PER_ROUND * worst)
        most = 1 if held > 0 else min(SWEEPS_PER_ROUND, DEPTH + 1 + count // 8)
        taken = _descend(z, norms, target, l1, l2, hinge, aim, most, active[:count], w, residual, work)
        spent += taken if taken > 0 else most
        count = _list_active(w, gradient, math.inf, active)
        if taken > 0 or count > inverse.shape[0]:
            held = 0
            continue
        if held > 0:
            held = follow_curvature(z, norms, w, l2, members, held, inverse, work) if steps > 0 else 0
        elif spent > DEPTH + count // 8:
            copy(members, active, count)
            barrier()
            invert_curvature(z, norms, members[:count], l2, inverse, work)
            held, steps, spent = count, STEPS_PER_INVERSE, 0
        if held > 0:
            held, steps = newton(z, members[:held], w, residual, l1, l2, inverse, work), steps - 1
    return 0


@Kernel
def elastic_net_path(
    crew: Crew,
    features: Array,  # T × G × m
    targets: Array,  # T × Q × m
    penalties: Array,  # T × A × (l1, l2), strongest first
    hinge: bool,
    tolerance: float,  # on the optimality conditions, as a share of l1
    max_rounds: int,
    inverse_scratch: Array,  # workers × s × s; supports above s get no Newton step
    work_scratch: Array,  # workers × WORK_ROWS × (G + m)
    list_scratch: Array,  # workers × 2 × G integers
    weights: Array,  # T × Q × A × G; those of the first penalty are the warm start
    residuals: Array,  # T × Q × A × m
    rounds: Array,  # T × Q × A: how many it took, or 0 if `max_rounds` were too few
) -> None:
    me = worker(crew)
    inverse, work, lists = inverse_scratch[me], work_scratch[me], list_scratch[me]
    norms, gradient = work[NORM], work[GRADIENT]
    n_features, m, n_targets = features.shape[1], features.shape[2], targets.shape[1]
    for job in range(me, features.shape[0] * n_targets, workers(crew)):
        t, q = job // n_targets, job % n_targets
        z = features[t]
        for g in range(lane(), n_features, width()):
            norms[g] = lone_dot(z[g], z[g], m)
        for a in range(penalties.shape[1]):
            w, residual = weights[t, q, a], residuals[t, q, a]
            l1, l2 = penalties[t, a, 0], penalties[t, a, 1]
            copy(w, weights[t, q, max(a - 1, 0)], n_features)
            taken = solve_net(
                z,
                norms,
                targets[t, q],
                l1,
                l2,
                hinge,
                tolerance,
                max_rounds,
                w,
                residual,
                gradient,
                inverse,
                work,
                lists,
            )
            if lane() == 0:
                rounds[t, q, a] = taken
            barrier()
