"""Two-class SVMs for a run of panel sizes. Each size starts from the solution of the size before."""

from gpusel_kernels.compiler import Array, Crew, Kernel
from gpusel_kernels.lanes import barrier, lane, width, worker, workers
from gpusel_kernels.svm import BETA, DIAGONAL, HIGH, LOW, NORM
from gpusel_kernels.svm_newton import refit_svm
from gpusel_kernels.vectors import add_scaled, dot, fill

PLAIN_STEPS = 300
"""Most fits need no more SMO steps than this, and so no Newton step."""


@Kernel
def svm_curve(
    crew: Crew,
    features: Array,  # T × k × rows, in panel order
    rows: Array,  # P × (m + h) positions in `features`: training rows, then test rows; P is T × class pairs
    costs: Array,  # P × m: C times the row's weight, signed by class; zero on padding
    sizes: Array,  # S, ascending
    run: int,  # how many successive sizes make one job
    gammas: Array,  # T × S; zero for the linear kernel
    tolerance: float,
    max_steps: int,
    feature_scratch: Array,  # workers × k × (m + h)
    gram_scratch: Array,  # workers × (1 if linear else 2) × m × (m + h)
    state_scratch: Array,  # workers × STATE_ROWS × (m + h)
    included_scratch: Array,  # workers × m integers
    inverse_scratch: Array,  # workers × s × s; the Newton step covers at most s rows
    member_scratch: Array,  # workers × s integers
    work_scratch: Array,  # workers × WORK_ROWS × m
    decisions: Array,  # P × S × at most h
    converged: Array,  # P × S
) -> None:
    me = worker(crew)
    z, gram, state, included = feature_scratch[me], gram_scratch[me], state_scratch[me], included_scratch[me]
    inverse, members, work = inverse_scratch[me], member_scratch[me], work_scratch[me]
    beta, norms, kernel = state[BETA], state[NORM], gram[gram.shape[0] - 1]
    n_problems, m, n = costs.shape[0], costs.shape[1], rows.shape[1]
    for job in range(me, n_problems * ((sizes.shape[0] + run - 1) // run), workers(crew)):
        problem, first = job % n_problems, job // n_problems * run
        t, cost = problem // (n_problems // features.shape[0]), costs[problem]
        fill(norms, 0.0, n)
        for r in range(lane(), m, width()):
            beta[r], state[LOW, r], state[HIGH, r], included[r] = 0.0, min(cost[r], 0.0), max(cost[r], 0.0), 0
        size = 0
        for s in range(first, min(first + run, sizes.shape[0])):
            for f in range(size, sizes[s]):
                for r in range(lane(), n, width()):
                    value = features[t, f, rows[problem, r]]
                    z[f, r] = value
                    norms[r] += value * value
            size, gamma = sizes[s], gammas[t, s]
            for r in range(lane(), m, width()):
                state[DIAGONAL, r] = 1.0 if gamma > 0.0 else norms[r]
            shift = dot(norms, norms, m) ** 0.5 / m**0.5 + 1e-100
            intercept, solved, _ = refit_svm(
                size,
                gamma,
                z,
                gram,
                shift,
                cost,
                tolerance,
                PLAIN_STEPS,
                max_steps,
                state,
                included,
                inverse,
                members,
                0,
                work,
            )
            barrier()
            out = decisions[problem, s]
            fill(out, intercept, out.shape[0])
            for i in range(m):
                if beta[i] != 0.0:
                    add_scaled(out, beta[i], kernel[i, m:], out.shape[0])
            if lane() == 0:
                converged[problem, s] = solved
            barrier()
