"""The inverse Hessian of logistic regression in the weights, as a preconditioner for many related fits.

Its variables are the Q intercepts, then each feature's Q weights.
"""

from gpusel_kernels.compiler import Array, routine
from gpusel_kernels.lanes import barrier, lane, total, width
from gpusel_kernels.linalg import drop_from_inverse, invert
from gpusel_kernels.vectors import dot_table


@routine
def inversion_cost(size: int, q: int, m: int) -> float:
    """In conjugate-gradient steps."""
    side = q * (size + 1.0)
    return side * (m * (q + 1) / (4 * q) + side) / (2 * m)


@routine
def invert_hessian(
    inverse: Array, z: Array, size: int, costs: Array, shares: Array, work: Array, spare: Array
) -> None:
    """`shares` are the Q × m probabilities, and `work` is 2 × Q × m."""
    q, m = shares.shape
    weighted, products = work[0], work[1]
    for g in range(size + 1):
        row = z[max(g - 1, 0)]
        for a in range(q):
            barrier()
            for b in range(a + 1):
                part, own = 0.0, 1.0 if a == b else 0.0
                for i in range(lane(), m, width()):
                    weighted[b, i] = (
                        costs[i] * shares[a, i] * (own - shares[b, i]) * (row[i] if g > 0 else 1.0)
                    )
                    part += weighted[b, i]
                part = total(part)
                if lane() == 0:
                    products[b, 0] = part
            barrier()
            dot_table(products[:, 1:], z, g, weighted[: a + 1], m)
            for h in range(lane(), g + 1, width()):
                for b in range(a + 1):
                    # The intercepts have no penalty, but with several classes their Hessian is singular.
                    entry = products[b, h] + (1.0 if g == h and a == b else 0.0)
                    inverse[g * q + a, h * q + b] = inverse[g * q + b, h * q + a] = entry
    barrier()
    for i in range(q * (size + 1)):
        for j in range(lane(), i, width()):
            inverse[j, i] = inverse[i, j]
    invert(inverse, q * (size + 1), spare)


@routine
def drop_weights(inverse: Array, size: int, q: int, gone: int, spare: Array) -> None:
    """Take out one of `size` features, whose place the last one takes."""
    for c in range(q - 1, -1, -1):
        drop_from_inverse(inverse, size * q + c + 1, (gone + 1) * q + c, spare)
