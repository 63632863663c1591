"""A linear model of every column, in which each block of rows, such as a patient, has its own intercept.

The design's terms, covariates first, are orthonormal and sum to zero in each block. A complete column
therefore needs only its products with them; a missing value takes its share out of their Gram matrix.
Every inner loop runs across a tile, and a lane never reads what another wrote.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.vectors import add_rows, add_scaled, fill

TILE = 256
ALIASED = 1e-9
"""The observed rows cannot tell a term from the earlier ones if less than this is left of its square."""
NEGLIGIBLE = 1e-12
ROUNDING = 1e-26
"""Centring a constant leaves less than this share of its squares."""

EXPLAINED, FREEDOM, DIRECTION, RESIDUAL = range(4)
COUNT, MEAN, SEEN, LEVEL, SQUARES = range(2, 7)
STATE_ROWS = 7


@routine
def _average_unit(values: Array, start: int, n: int, rows: Array, state: Array, out: Array) -> None:
    row = values[rows[0], start:]
    if rows.shape[0] == 1:
        for j in range(lane(), n, width()):
            out[j] = row[j]
        return
    counts, level = state[COUNT], state[LEVEL]
    fill(out, 0.0, n)
    fill(counts, 0.0, n)
    for r in range(rows.shape[0]):
        row = values[rows[r], start:]
        for j in range(lane(), n, width()):
            value = row[j]
            counts[j] += 1.0 if value == value else 0.0
            out[j] += value if value == value else 0.0
    for j in range(lane(), n, width()):
        level[j] += out[j] * out[j]
        out[j] = out[j] / counts[j] if counts[j] > 0.0 else math.nan


@routine
def _centre(x: Array, first: int, last: int, state: Array, n: int) -> None:
    """Centre one block's observed values, and add them to the column's totals."""
    counts, means, squares = state[COUNT], state[MEAN], state[SQUARES]
    fill(counts, 0.0, n)
    fill(means, 0.0, n)
    for unit in range(first, last):
        row = x[unit]
        for j in range(lane(), n, width()):
            value = row[j]
            counts[j] += 1.0 if value == value else 0.0
            means[j] += value if value == value else 0.0
    for j in range(lane(), n, width()):
        count = counts[j]
        mean = means[j] / (count if count > 0.0 else 1.0)
        means[j] = mean
        state[LEVEL, j] += count * mean * mean
        state[SEEN, j] += count
        state[FREEDOM, j] += count - 1.0 if count > 0.0 else 0.0
    for unit in range(first, last):
        row = x[unit]
        for j in range(lane(), n, width()):
            gap = row[j] - means[j]
            row[j] = gap
            squares[j] += gap * gap if gap == gap else 0.0


@routine
def _drop_missing(x: Array, j: int, starts: Array, design: Array, gram: Array) -> None:
    """Zero column j's missing values, and leave its Gram matrix that of the other units, centred anew."""
    w = design.shape[0]
    for block in range(starts.shape[0] - 1):
        seen = size = starts[block + 1] - starts[block]
        for unit in range(starts[block], starts[block + 1]):
            if x[unit, j] != x[unit, j]:
                x[unit, j] = 0.0
                for a in range(w):
                    gram[w + 1, a, j] = design[a, unit] + (gram[w + 1, a, j] if seen < size else 0.0)
                    for b in range(a + 1):
                        gram[a, b, j] -= design[a, unit] * design[b, unit]
                seen -= 1
        if 0 < seen < size:
            for a in range(w):
                for b in range(a + 1):
                    gram[a, b, j] -= gram[w + 1, a, j] * gram[w + 1, b, j] / seen


@routine
def eliminate(gram: Array, n_covariates: int, diagonal: bool, state: Array, n: int) -> None:
    """Sweep the terms out of the lower triangle, whose last row holds the column's products and squares.

    Leaves the residual squares there, and each pivot's inverse (0 if aliased) on the diagonal. Each term
    costs a degree of FREEDOM. EXPLAINED is the outcome's terms' sum of squares, −∞ if one is aliased.
    """
    w, explained, df = gram.shape[1] - 1, state[EXPLAINED], state[FREEDOM]
    fill(explained, 0.0, n)
    for a in range(w):
        inverse, product = gram[a, a], gram[w, a]
        for j in range(lane(), n, width()):
            pivot = inverse[j]
            inverse[j] = 1.0 / pivot if pivot > ALIASED else 0.0
            df[j] -= 1.0 if pivot > ALIASED else 0.0
        if a >= n_covariates:
            for j in range(lane(), n, width()):
                gain = product[j] * product[j] * inverse[j]
                explained[j] += gain if inverse[j] > 0.0 else -math.inf
        for b in range(w if diagonal else a + 1, w + 1):
            for c in range(w if diagonal else a + 1, b + 1):
                target, left, right = gram[b, c], gram[b, a], gram[c, a]
                for j in range(lane(), n, width()):
                    target[j] -= left[j] * right[j] * inverse[j]


@routine
def _write_fit(gram: Array, state: Array, out: Array, t: int, start: int, n: int) -> None:
    w = gram.shape[1] - 1
    for j in range(lane(), n, width()):
        squares, level, explained = state[SQUARES, j], state[LEVEL, j], state[EXPLAINED, j]
        varies, floor = squares > ROUNDING * level, NEGLIGIBLE * squares
        residual = gram[w, w, j] if varies and gram[w, w, j] > floor else 0.0
        explained = explained if varies and explained + residual > floor else -math.inf
        out[EXPLAINED, t, start + j] = explained if squares + level < math.inf else math.nan
        out[FREEDOM, t, start + j], out[RESIDUAL, t, start + j] = state[FREEDOM, j], residual
        out[DIRECTION, t, start + j] = gram[w, w - 1, j]


@routine
def _remove_covariates(x: Array, design: Array, n_units: int, q: int, gram: Array, n: int) -> None:
    """Solve back for their coefficients, and subtract the fit."""
    w = design.shape[0]
    for a in range(q - 1, -1, -1):
        slope = gram[w, a]
        for j in range(lane(), n, width()):
            for b in range(a + 1, q):
                slope[j] -= gram[b, a, j] * gram[w, b, j]
            slope[j] *= gram[a, a, j]
        for unit in range(n_units):
            add_scaled(x[unit], -design[a, unit], slope, n)


@Kernel
def fit_columns(
    crew: Crew,
    values: Array,  # 1 or T × samples × columns
    first: int,
    block_starts: Array,  # T × blocks + 1: where each block starts among the units
    unit_starts: Array,  # T × units + 1: where each unit, whose rows are averaged, starts in `unit_rows`
    unit_rows: Array,
    design: Array,  # T × w × units
    norms: Array,  # T × w: 1, or 0 for a term that is all zeros
    n_covariates: int,
    unit_scratch: Array,  # workers × units × TILE
    gram_scratch: Array,  # workers × w + 2 × w + 1 × TILE
    state_scratch: Array,  # workers × STATE_ROWS × TILE
    out: Array,  # 4 × T × columns; EXPLAINED is −∞ for an untestable column, and NaN for an infinite one
    residuals: Array,  # for one set, units × columns without the outcome's terms, of length 1; or no rows
    missing: Array,  # of the same shape; a missing residual is 0
) -> None:
    x, gram, state = unit_scratch[worker(crew)], gram_scratch[worker(crew)], state_scratch[worker(crew)]
    n_sets, w = design.shape[0], design.shape[1]
    for job in range(worker(crew), n_sets * ((out.shape[2] + TILE - 1) // TILE), workers(crew)):
        t, start = job % n_sets, job // n_sets * TILE
        source, n = values[t if values.shape[0] > 1 else 0], min(TILE, out.shape[2] - start)
        starts, n_units = block_starts[t], block_starts[t, block_starts.shape[1] - 1]
        for row in range(STATE_ROWS):
            fill(state[row], 0.0, n)
        for block in range(starts.shape[0] - 1):
            for unit in range(starts[block], starts[block + 1]):
                rows = unit_rows[t, unit_starts[t, unit] : unit_starts[t, unit + 1]]
                _average_unit(source, first + start, n, rows, state, x[unit])
            _centre(x, starts[block], starts[block + 1], state, n)
        for unit in range(missing.shape[0]):
            flags, centred = missing[unit, start:], x[unit]
            for j in range(lane(), n, width()):
                flags[j] = centred[j] != centred[j]
        for a in range(w + 1):
            for b in range(a + 1):
                fill(gram[a, b], norms[t, a] if a == b and a < w else 0.0, n)
        complete = True
        for j in range(lane(), n, width()):
            gram[w, w, j] = state[SQUARES, j]
            if state[SEEN, j] < n_units:
                complete = False
                _drop_missing(x, j, starts, design[t], gram)
        for a in range(w):
            add_rows(gram[w, a], design[t, a], x, 0, n_units, n)
        eliminate(gram, n_covariates, complete, state, n)
        _write_fit(gram, state, out, t, start, n)
        if residuals.shape[0] == 0:
            continue
        _remove_covariates(x, design[t], n_units, n_covariates, gram, n)
        if n_covariates > 0 and not complete:
            for unit in range(n_units):
                for j in range(lane(), n, width()):
                    x[unit, j] = math.nan if missing[unit, start + j] else x[unit, j]
            for block in range(starts.shape[0] - 1):
                _centre(x, starts[block], starts[block + 1], state, n)
        scale = state[MEAN]
        for j in range(lane(), n, width()):
            squares = out[EXPLAINED, t, start + j] + out[RESIDUAL, t, start + j]
            scale[j] = 1.0 / math.sqrt(squares) if squares > 0.0 else 0.0
        for unit in range(n_units):
            target, centred = residuals[unit, start:], x[unit]
            for j in range(lane(), n, width()):
                value = centred[j]
                target[j] = value * scale[j] if value == value else 0.0
