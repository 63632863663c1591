"""Networks with one hidden layer, trained on whole training sets by Adam (Kingma and Ba 2015).

A layer's weights are flat: for each unit, one for each input and then its bias. Values are held one
unit to a row, so that the inner loops run over samples.
"""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import barrier, lane, total, width, worker, workers
from gpusel_kernels.special import decay
from gpusel_kernels.vectors import add_rows, add_scaled, copy, fill, four_by_two

WEIGHTS, GRADIENT, MOMENTUM, SQUARES = range(4)
STATE_ROWS = 4

PATIENCE = 10
MOMENTUM_DECAY, SQUARES_DECAY, EPSILON = 0.9, 0.999, 1e-8


@routine
def _start(weights: Array, draws: Array, inputs: int, units: int) -> None:
    """Glorot and Bengio's (2010) uniform weights, from `draws` on (−1, 1) that are listed input by input."""
    bound = math.sqrt(6.0 / (inputs + units))
    for unit in range(units):
        for i in range(lane(), inputs + 1, width()):
            weights[unit * (inputs + 1) + i] = bound * draws[i * units + unit]


@routine
def _forward(out: Array, weights: Array, values: Array, inputs: int, n: int) -> None:
    for unit in range(out.shape[0]):
        own = weights[unit * (inputs + 1) :]
        fill(out[unit], own[inputs], n)
        add_rows(out[unit], own, values, 0, inputs, n)


@routine
def _activate(hidden: Array, rectify: bool, n: int) -> None:
    for unit in range(hidden.shape[0]):
        row = hidden[unit]
        if rectify:
            for r in range(lane(), n, width()):
                row[r] = row[r] if row[r] > 0.0 else 0.0
        else:
            for r in range(lane(), n, width()):
                small = decay(2.0 * abs(row[r]))
                row[r] = math.copysign((1.0 - small) / (1.0 + small), row[r])


@routine
def _output_errors(logits: Array, labels: Array, shares: Array) -> float:
    """Replace the logits by the loss's derivatives. Return this lane's part of the loss.

    Of two classes, the first has no unit: its logit is zero.
    """
    q = logits.shape[0]
    first, loss = 1 if q == 1 else 0, 0.0
    for r in range(lane(), labels.shape[0], width()):
        peak, own = 0.0 if q == 1 else logits[0, r], 0.0
        for c in range(q):
            peak = max(peak, logits[c, r])
            own = logits[c, r] if c + first == labels[r] else own
        mass = decay(peak) if q == 1 else 0.0
        for c in range(q):
            logits[c, r] = decay(peak - logits[c, r])
            mass += logits[c, r]
        for c in range(q):
            logits[c, r] = shares[r] * (logits[c, r] / mass - (1.0 if c + first == labels[r] else 0.0))
        loss += shares[r] * (math.log(mass) + peak - own)
    return loss


@routine
def _hidden_errors(errors: Array, hidden: Array, weights: Array, above: Array, rectify: bool, m: int) -> None:
    units = hidden.shape[0]
    for unit in range(units):
        row, active = errors[unit], hidden[unit]
        fill(row, 0.0, m)
        for c in range(above.shape[0]):
            add_scaled(row, weights[c * (units + 1) + unit], above[c], m)
        for r in range(lane(), m, width()):
            row[r] *= (1.0 if active[r] > 0.0 else 0.0) if rectify else 1.0 - active[r] * active[r]


@routine
def _gradient(
    out: Array, weights: Array, values: Array, inputs: int, errors: Array, penalty: float, m: int
) -> float:
    """A layer's gradient. Return this lane's part of its penalty."""
    squares, last = 0.0, errors.shape[0] - 1
    for unit in range(0, last + 1, 2):
        for i in range(4 * lane(), inputs, 4 * width()):
            products = four_by_two(values, i, inputs, errors[unit], errors[min(unit + 1, last)], m)
            for at in range(8):
                if i + at % 4 < inputs and unit + at // 4 <= last:
                    out[(unit + at // 4) * (inputs + 1) + i + at % 4] = products[at]
    barrier()
    for unit in range(errors.shape[0]):
        row, own, error = out[unit * (inputs + 1) :], weights[unit * (inputs + 1) :], errors[unit]
        for i in range(lane(), inputs, width()):
            row[i] += penalty * own[i]
            squares += own[i] * own[i]
        if lane() == unit % width():
            bias = 0.0
            for r in range(m):
                bias += error[r]
            row[inputs] = bias
    return 0.5 * penalty * squares


@inlined
def _adam(state: Array, count: int, rate: float) -> None:
    weights, gradient, momentum, squares = state[WEIGHTS], state[GRADIENT], state[MOMENTUM], state[SQUARES]
    for i in range(lane(), count, width()):
        momentum[i] = MOMENTUM_DECAY * momentum[i] + (1.0 - MOMENTUM_DECAY) * gradient[i]
        squares[i] = SQUARES_DECAY * squares[i] + (1.0 - SQUARES_DECAY) * gradient[i] * gradient[i]
        weights[i] -= rate * momentum[i] / (math.sqrt(squares[i]) + EPSILON)


@Kernel
def perceptron_curve(
    crew: Crew,
    features: Array,  # T × k × rows, in panel order: m training rows, then the test rows
    labels: Array,  # T × m class codes; −1 on padding
    shares: Array,  # T × m: each row's share of the loss; zero on padding
    penalties: Array,  # T
    sizes: Array,  # S
    draws: Array,  # uniform on (−1, 1), one for each weight of the largest network
    rectify: bool,  # ReLU units, or else tanh
    learning_rate: float,
    tolerance: float,
    max_steps: int,
    state_scratch: Array,  # workers × STATE_ROWS × weights
    hidden_scratch: Array,  # workers × 2 × units × rows
    output_scratch: Array,  # workers × Q × rows; Q is 1 for two classes
    logits: Array,  # T × S × Q × h
    converged: Array,  # T × S
) -> None:
    """Training stops after more than PATIENCE steps that each improve the loss by less than `tolerance`."""
    me = worker(crew)
    state, outputs = state_scratch[me], output_scratch[me]
    hidden, errors = hidden_scratch[me, 0], hidden_scratch[me, 1]
    m, n, units, q = labels.shape[1], features.shape[2], hidden.shape[0], outputs.shape[0]
    for job in range(me, features.shape[0] * sizes.shape[0], workers(crew)):
        t, s = job // sizes.shape[0], job % sizes.shape[0]
        z, size = features[t], sizes[s]
        split = units * (size + 1)
        count = split + q * (units + 1)
        lower, upper = state[WEIGHTS], state[WEIGHTS][split:]
        _start(lower, draws, size, units)
        _start(upper, draws[split:], units, q)
        fill(state[MOMENTUM], 0.0, count)
        fill(state[SQUARES], 0.0, count)
        best, idle, momentum_bias, squares_bias = math.inf, 0, 1.0, 1.0
        for step in range(max_steps + 1):
            done = idle > PATIENCE or step == max_steps
            rows = n if done else m
            barrier()
            _forward(hidden, lower, z, size, rows)
            _activate(hidden, rectify, rows)
            _forward(outputs, upper, hidden, units, rows)
            if done:
                break
            loss = _output_errors(outputs, labels[t], shares[t])
            _hidden_errors(errors, hidden, upper, outputs, rectify, m)
            barrier()
            loss += _gradient(state[GRADIENT], lower, z, size, errors, penalties[t], m)
            loss += _gradient(state[GRADIENT][split:], upper, hidden, units, outputs, penalties[t], m)
            loss = total(loss)
            momentum_bias, squares_bias = momentum_bias * MOMENTUM_DECAY, squares_bias * SQUARES_DECAY
            _adam(state, count, learning_rate * math.sqrt(1.0 - squares_bias) / (1.0 - momentum_bias))
            idle = idle + 1 if loss > best - tolerance else 0
            best = min(best, loss)
        barrier()
        for c in range(q):
            copy(logits[t, s, c], outputs[c, m:], logits.shape[3])
        if lane() == 0:
            converged[t, s] = idle > PATIENCE
        barrier()
