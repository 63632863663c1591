"""L2 logistic regression for a run of panel sizes, by Newton's method with conjugate gradients.

The unknowns are the weights or, given a Gram matrix, duals `a` for which w = Z·a. Each vector has an
image, its effect on the logits, which for duals also gives the inner products. A size starts from the
one before. Two classes have one logit against a fixed zero; more classes have one each.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import barrier, lane, total, width, worker, workers
from gpusel_kernels.special import decay
from gpusel_kernels.vectors import add_rows, add_scaled, dot, dot_table, fill, lone_dot

# A vector is three rows per logit. Each lane has its own copy of the intercept, so that none waits.
UNKNOWN, IMAGE, INTERCEPT = range(3)
POINT, STEP, DIRECTION, RESIDUAL, PRECONDITIONED = range(5)
VECTORS = 5
PROBABILITY, ERROR = range(2)

MAX_CG_STEPS = 500
ROWS_IN_CACHE = 8


@inlined
def _used(vector: Array, part: int, count: int) -> int:
    """How much of a row is in use, with `count` unknowns."""
    n = vector.shape[2]
    return count if part == UNKNOWN else (n if part == IMAGE else min(width(), n))


@inlined
def _intercept(vector: Array, c: int) -> float:
    return vector[INTERCEPT, c, lane()] if lane() < vector.shape[2] else 0.0


@routine
def set_image(vector: Array, m: int, z: Array, size: int, gram: Array) -> float:
    """Fill in the image; return the squared norm of the weights."""
    norm, n = 0.0, vector.shape[2]
    rows, count = (gram, m) if gram.shape[0] > 0 else (z, size)
    barrier()
    for c in range(vector.shape[1]):
        fill(vector[IMAGE, c], 0.0, n)
    step = ROWS_IN_CACHE if vector.shape[1] > 1 else count
    for first in range(0, count, step):
        for c in range(vector.shape[1]):
            add_rows(vector[IMAGE, c], vector[UNKNOWN, c], rows, first, min(first + step, count), n)
    for c in range(vector.shape[1]):
        norm += dot(vector[UNKNOWN, c], vector[IMAGE if gram.shape[0] > 0 else UNKNOWN, c], count)
    return max(norm, 0.0)


@routine
def set_duals(duals: Array, fit: Array) -> None:
    """At the optimum, the duals are the errors with their sign turned."""
    for c in range(fit.shape[1]):
        for i in range(lane(), fit.shape[2], width()):
            duals[c, i] = -fit[ERROR, c, i]


@routine
def _mix(out: Array, keep: float, factor: float, source: Array, count: int) -> None:
    for part in range(3):
        for c in range(out.shape[1]):
            target, row = out[part, c], source[part, c]
            for i in range(lane(), _used(out, part, count), width()):
                target[i] = keep * target[i] + factor * row[i]


@routine
def _fit_errors(point: Array, labels: Array, costs: Array, fit: Array, work: Array) -> None:
    """Set each row's probabilities and its weighted errors, the loss's derivatives by the logits."""
    m, q = costs.shape[0], point.shape[1]
    top, mass = work[0], work[1]
    fill(top, 0.0 if q == 1 else -math.inf, m)
    for c in range(q):
        intercept = _intercept(point, c)
        for i in range(lane(), m, width()):
            logit = point[IMAGE, c, i] + intercept
            fit[ERROR, c, i] = logit
            top[i] = logit if logit > top[i] else top[i]
    for i in range(lane(), m, width()):
        mass[i] = decay(top[i]) if q == 1 else 0.0
    for c in range(q):
        for i in range(lane(), m, width()):
            fit[PROBABILITY, c, i] = decay(top[i] - fit[ERROR, c, i])
            mass[i] += fit[PROBABILITY, c, i]
    for c in range(q):
        own = 1 if q == 1 else c
        for i in range(lane(), m, width()):
            probability = fit[PROBABILITY, c, i] / mass[i]
            fit[PROBABILITY, c, i] = probability
            fit[ERROR, c, i] = costs[i] * (probability - (1.0 if labels[i] == own else 0.0))


@routine
def _slope(unknown: Array, errors: Array, vector: Array, size: int, in_duals: bool) -> float:
    """The inner product of `vector` with the gradient that `unknown` and `errors` make up."""
    part, m = 0.0, errors.shape[1]
    for c in range(unknown.shape[0]):
        penalised, intercept = vector[IMAGE if in_duals else UNKNOWN, c], _intercept(vector, c)
        for i in range(lane(), m if in_duals else size, width()):
            part += unknown[c, i] * penalised[i]
        for i in range(lane(), m, width()):
            part += errors[c, i] * (vector[IMAGE, c, i] + intercept)
    return total(part)


@routine
def _subtract(
    residual: Array,
    factor: float,
    unknown: Array,
    errors: Array,
    z: Array,
    size: int,
    gram: Array,
    gain: float,
) -> float:
    """Take a gradient from the residual, and return the squared norm of what is left.

    Only duals need their image for that, and get it.
    """
    norm, m, pulls = 0.0, errors.shape[1], errors
    if gram.shape[0] == 0:
        pulls = residual[IMAGE]
        barrier()
        dot_table(pulls, z, size, errors, m)
    for c in range(unknown.shape[0]):
        for i in range(lane(), m if gram.shape[0] > 0 else size, width()):
            residual[UNKNOWN, c, i] -= factor * (unknown[c, i] + pulls[c, i])
        part, before = 0.0, residual[INTERCEPT, c, 0]
        for i in range(lane(), m, width()):
            part += errors[c, i]
        intercept = before - factor * gain * total(part)
        fill(residual[INTERCEPT, c], intercept, _used(residual, INTERCEPT, 0))
        norm += intercept * intercept / gain
        norm += 0.0 if gram.shape[0] > 0 else dot(residual[UNKNOWN, c], residual[UNKNOWN, c], size)
    return norm + (set_image(residual, m, z, size, gram) if gram.shape[0] > 0 else 0.0)


@routine
def _precondition(out: Array, residual: Array, size: int, gain: float, inverse: Array, flat: Array) -> float:
    """Multiply the residual by the inverse Hessian, and return the product of the two vectors."""
    q, product = residual.shape[1], 0.0
    side = q * (size + 1)
    barrier()
    for at in range(lane(), side, width()):
        flat[at] = residual[UNKNOWN, at % q, at // q - 1] if at >= q else residual[INTERCEPT, at, 0] / gain
    barrier()
    for at in range(q + lane(), side, width()):
        weight = out[UNKNOWN, at % q, at // q - 1] = lone_dot(inverse[at], flat, side)
        product += flat[at] * weight
    product = total(product)
    for c in range(q):
        intercept = dot(inverse[c], flat, side)
        fill(out[INTERCEPT, c], intercept, _used(out, INTERCEPT, 0))
        product += flat[c] * intercept
    return product


@routine
def _curve(direction: Array, costs: Array, fit: Array, mean: Array) -> None:
    """Set the errors to their rate of change along `direction`."""
    m = costs.shape[0]
    fill(mean, 0.0, m)
    for c in range(direction.shape[1]):
        intercept = _intercept(direction, c)
        for i in range(lane(), m, width()):
            change = direction[IMAGE, c, i] + intercept
            fit[ERROR, c, i] = change
            mean[i] += fit[PROBABILITY, c, i] * change
    for c in range(direction.shape[1]):
        for i in range(lane(), m, width()):
            fit[ERROR, c, i] = costs[i] * fit[PROBABILITY, c, i] * (fit[ERROR, c, i] - mean[i])


@routine
def clear(vector: Array, count: int) -> None:
    for part in range(3):
        for c in range(vector.shape[1]):
            fill(vector[part, c], 0.0, _used(vector, part, count))
    barrier()


@routine
def solve_logistic(
    z: Array,
    size: int,
    gram: Array,
    labels: Array,
    costs: Array,
    vectors: Array,
    fit: Array,
    work: Array,
    gain: float,
    inverse: Array,
    flat: Array,
    tolerance: float,
    max_steps: int,
) -> tuple[bool, int]:
    """Minimise from vectors[POINT]. Return whether that succeeded, and how many CG steps it took.

    `inverse`, of a recent Hessian, is the preconditioner. If it is empty, `gain` is that of the intercepts.
    """
    point, step, direction, residual = vectors[POINT], vectors[STEP], vectors[DIRECTION], vectors[RESIDUAL]
    errors, in_duals, m = fit[ERROR], gram.shape[0] > 0, costs.shape[0]
    count, spent = m if in_duals else size, 0
    leading = vectors[PRECONDITIONED if inverse.shape[0] > 0 else RESIDUAL]
    _fit_errors(point, labels, costs, fit, work)
    for _ in range(max_steps):
        clear(residual, count)
        norm = _subtract(residual, 1.0, point[UNKNOWN], errors, z, size, gram, gain)
        if norm <= tolerance * tolerance:
            return True, spent
        goal = max(min(0.01, 0.01 * norm) * norm, 0.25 * tolerance * tolerance)
        clear(step, count)
        clear(direction, count)
        descent, before = 0.0, norm
        for _ in range(MAX_CG_STEPS):
            product = norm
            if inverse.shape[0] > 0:
                product = _precondition(leading, residual, size, gain, inverse, flat)
            if not in_duals:
                set_image(leading, m, z, size, gram)
            _mix(direction, product / before, 1.0, leading, count)
            _curve(direction, costs, fit, work[0])
            curvature = _slope(direction[UNKNOWN], errors, direction, size, in_duals)
            length = product / max(curvature, 1e-12 * product)
            _mix(step, 1.0, length, direction, count)
            descent, before, spent = descent + length * product, product, spent + 1
            norm = _subtract(residual, length, direction[UNKNOWN], errors, z, size, gram, gain)
            if norm <= goal:
                break
        # The objective is convex, so its slope tells an overshoot without a logarithm being taken.
        move = 1.0
        for _ in range(60):
            _mix(point, 1.0, move, step, count)
            _fit_errors(point, labels, costs, fit, work)
            if _slope(point[UNKNOWN], errors, step, size, in_duals) <= 0.2 * descent:
                break
            move = -0.5 * abs(move)
    return False, spent


@Kernel
def logistic_curve(
    crew: Crew,
    features: Array,  # T × k × (m + h), in panel order: training rows, then test rows
    labels: Array,  # T × m
    costs: Array,  # T × m: C times the row's weight; zero on padding
    sizes: Array,  # S, ascending
    run: int,  # how many successive sizes make one job
    tolerance: float,  # on the norm of the gradient
    max_steps: int,
    gram_scratch: Array,  # workers × m × (m + h), used once 2·size > m
    vector_scratch: Array,  # workers × VECTORS × 3 × Q × (m + h)
    fit_scratch: Array,  # workers × 2 × Q × m
    work_scratch: Array,  # workers × 2 × m
    logits: Array,  # T × S × Q × at most h
    converged: Array,  # T × S
) -> None:
    me = worker(crew)
    vectors, fit, work = vector_scratch[me], fit_scratch[me], work_scratch[me]
    point = vectors[POINT]
    n_sets, m, n, q = costs.shape[0], costs.shape[1], features.shape[2], point.shape[1]
    for job in range(me, n_sets * ((sizes.shape[0] + run - 1) // run), workers(crew)):
        t, first = job % n_sets, job // n_sets * run
        z = features[t]
        clear(point, n)
        size, in_gram, norm, squares = 0, 0, 0.0, 0.0
        for s in range(first, min(first + run, sizes.shape[0])):
            for f in range(size, sizes[s]):
                squares += dot(z[f], z[f], m)
            size = sizes[s]
            gram = gram_scratch[me, : (m if 2 * size > m else 0)]
            for i in range(gram.shape[0]):
                if in_gram == 0:
                    fill(gram[i], 0.0, n)
                add_rows(gram[i], z[:, i], z, in_gram, size, n)
            in_gram = size if gram.shape[0] > 0 else 0
            if gram.shape[0] > 0 and s > first:
                set_duals(point[UNKNOWN], fit)
                # New features lengthen the weights that the same duals give; shrink them to keep the margins.
                shrink = min(norm / max(set_image(point, m, z, size, gram), 1e-300), 1.0)
                for c in range(q):
                    add_scaled(point[UNKNOWN, c], shrink - 1.0, point[UNKNOWN, c], n)
                    add_scaled(point[IMAGE, c], shrink - 1.0, point[IMAGE, c], n)
            gain = max(1.0, squares / (m * min(size, m)))
            solved, _ = solve_logistic(
                z,
                size,
                gram,
                labels[t],
                costs[t],
                vectors,
                fit,
                work,
                gain,
                gram[:0],
                work[0],
                tolerance,
                max_steps,
            )
            barrier()
            norm = 0.0
            for c in range(q):
                out = logits[t, s, c]
                fill(out, _intercept(point, c), out.shape[0])
                add_scaled(out, 1.0, point[IMAGE, c, m:], out.shape[0])
                norm -= dot(fit[ERROR, c], point[IMAGE, c], m)
            if lane() == 0:
                converged[t, s] = solved
