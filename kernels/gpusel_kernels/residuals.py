"""Each column less its least-squares fit to the covariates, over one training set's observed values."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.vectors import add_scaled, fill

TILE = 256
ORIGIN, SQUARES, GAPS, ROW, LEVEL, STATE_ROWS = range(6)

RIDGE = 1e-10
"""Settles the effect of a level in which a column has no training value."""
EXPLAINED = 1e-13
"""A smaller share of a column's squares is rounding, which scaling would blow up into a signal."""


@routine
def _project(values: Array, start: int, n: int, train: Array, basis: Array, state: Array, fit: Array) -> None:
    """Products with the basis, measured from each column's first training value."""
    origin, squares, gaps, shifted = state[ORIGIN], state[SQUARES], state[GAPS], state[ROW]
    for j in range(lane(), n, width()):
        origin[j], squares[j], gaps[j] = math.nan, 0.0, 0.0
        for a in range(basis.shape[1]):
            fit[a, j] = 0.0
    for i in range(values.shape[0]):
        if not train[i]:
            continue
        row = values[i, start:]
        for j in range(lane(), n, width()):
            value, seen = row[j], origin[j]
            origin[j] = seen if seen == seen else value
            shifted[j] = value - origin[j] if value == value else 0.0
        for j in range(lane(), n, width()):
            squares[j] += shifted[j] * shifted[j]
            gaps[j] += 0.0 if row[j] == row[j] else 1.0
        for a in range(basis.shape[1]):
            add_scaled(fit[a], basis[i, a], shifted, n)


@inlined
def _refit(
    values: Array, column: int, train: Array, basis: Array, system: Array, fit: Array, j: int
) -> float:
    """Solve one column's normal equations without its missing rows; return the squares explained."""
    r, explained = basis.shape[1], 0.0
    for a in range(r):
        for b in range(a, r):
            system[a, b] = 1.0 + RIDGE if a == b else 0.0
    for i in range(values.shape[0]):
        if values[i, column] != values[i, column] and train[i]:
            for a in range(r):
                for b in range(a, r):
                    system[a, b] -= basis[i, a] * basis[i, b]
    for a in range(r):
        explained += fit[a, j] * fit[a, j] / system[a, a]
        for b in range(a + 1, r):
            factor = system[a, b] / system[a, a]
            fit[b, j] -= factor * fit[a, j]
            for c in range(b, r):
                system[b, c] -= factor * system[a, c]
    for a in range(r - 1, -1, -1):
        for b in range(a + 1, r):
            fit[a, j] -= system[a, b] * fit[b, j]
        fit[a, j] /= system[a, a]
        explained += RIDGE * fit[a, j] * fit[a, j]
    return explained


@routine
def _subtract(
    values: Array, start: int, n: int, train: Array, basis: Array, state: Array, fit: Array, out: Array
) -> None:
    effect, level = state[ROW], state[LEVEL]
    for i in range(values.shape[0]):
        row, target, training = values[i, start:], out[i, start:], train[i]
        fill(effect, 0.0, n)
        for a in range(1, basis.shape[1]):
            add_scaled(effect, basis[i, a], fit[a], n)
        for j in range(lane(), n, width()):
            value, flat = row[j], level[j]
            target[j] = flat if training & (flat == flat) & (value == value) else value - effect[j]


@Kernel
def subtract_fit(
    crew: Crew,
    values: Array,  # 1 or T × samples × columns
    train: Array,  # T × samples
    basis: Array,  # T × samples × r: the intercept first; orthonormal, or zero, on the training rows
    states: Array,  # workers × STATE_ROWS × TILE
    fits: Array,  # workers × r × TILE
    systems: Array,  # workers × lanes × r × r
    out: Array,  # T × samples × columns
) -> None:
    """The intercept's part stays in. A column belongs to one lane throughout, so no barrier is needed."""
    state, fit, n_sets = states[worker(crew)], fits[worker(crew)], out.shape[0]
    system = systems[worker(crew), lane()]
    for job in range(worker(crew), n_sets * ((out.shape[2] + TILE - 1) // TILE), workers(crew)):
        t, start = job % n_sets, job // n_sets * TILE
        n, source = min(TILE, out.shape[2] - start), values[t if values.shape[0] > 1 else 0]
        own_rows, own_basis = train[t], basis[t]
        _project(source, start, n, own_rows, own_basis, state, fit)
        for j in range(lane(), n, width()):
            squares, explained = state[SQUARES, j], 0.0
            state[LEVEL, j] = math.nan
            if not squares < math.inf:
                # Infinities pass through, for the next step to refuse.
                for a in range(basis.shape[2]):
                    fit[a, j] = 0.0
                continue
            if state[GAPS, j] > 0.0:
                explained = _refit(source, start + j, own_rows, own_basis, system, fit, j)
            else:
                for a in range(basis.shape[2]):
                    explained += fit[a, j] * fit[a, j]
            if squares - explained <= EXPLAINED * squares:
                state[LEVEL, j] = state[ORIGIN, j] + fit[0, j] * own_basis[0, 0]
        _subtract(source, start, n, own_rows, own_basis, state, fit, out[t])
