"""Anderson acceleration of coordinate descent (Bertrand and Massias 2021)."""

from gpusel_kernels.compiler import Array, routine
from gpusel_kernels.lanes import barrier, lane, total, width
from gpusel_kernels.linalg import invert
from gpusel_kernels.vectors import add_rows, fill

DEPTH = 5
"""Sweeps between extrapolations."""


@routine
def extrapolate(history: Array, n_weights: int, small: Array, out: Array) -> None:
    """The mixture of the last states whose moves come nearest to cancelling.

    A state is `n_weights` weights, then whatever is linear in them. `history` has DEPTH + 1 states, and
    `small` is scratch of (DEPTH + 1) × DEPTH.
    """
    barrier()
    for a in range(DEPTH):
        for b in range(a + 1):
            part = 0.0
            for i in range(lane(), n_weights, width()):
                part += (history[a + 1, i] - history[a, i]) * (history[b + 1, i] - history[b, i])
            product = total(part)
            if lane() == 0:
                small[a, b] = small[b, a] = product if a != b else product * (1.0 + 1e-10) + 1e-100
    shares = small[DEPTH]
    invert(small, DEPTH, shares)
    if lane() == 0:
        whole = 0.0
        for a in range(DEPTH):
            shares[a] = 0.0
            for b in range(DEPTH):
                shares[a] += small[a, b]
            whole += shares[a]
        for a in range(DEPTH):
            shares[a] /= whole
    barrier()
    fill(out, 0.0, out.shape[0])
    add_rows(out, shares, history[1:], 0, DEPTH, out.shape[0])
