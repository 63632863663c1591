"""The votes of a tree, a random forest (Breiman 2001) or SAMME (Zhu et al. 2009) at each panel size."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.cuts import HOME, TIED, TOTALS, WEIGHT, Room
from gpusel_kernels.draws import below, draw
from gpusel_kernels.growth import CART, count_up, grow, leaf_of, majority
from gpusel_kernels.lanes import barrier, lane, total, width, worker, workers
from gpusel_kernels.vectors import copy, fill

SINGLE, BAGGED, BOOSTED = range(3)


@routine
def _bootstrap(out: Array, weights: Array, n: int, key: int) -> None:
    fill(out, 0.0, out.shape[0])
    barrier()
    if lane() == 0:
        for i in range(n):
            row = below(key, i, n)
            out[row] += weights[row]


@routine
def _boost(labels: Array, room: Room, rate: float) -> tuple[float, bool]:
    """Raise the weights of the rows that the tree gets wrong. Return its say, and whether to go on."""
    weights, home, n_classes = room.reals[0], room.marks[HOME], room.figures.shape[1] - TOTALS
    right = wrong = 0.0
    for row in range(lane(), labels.shape[0], width()):
        hit = majority(room.figures, max(home[row], 0)) == labels[row]
        right += weights[row] if hit else 0.0
        wrong += 0.0 if hit else weights[row]
    right, wrong = total(right), total(wrong)
    if wrong == 0.0:
        return 1.0, False
    if right * (n_classes - 1) <= wrong * (1.0 + TIED):
        return 0.0, False
    say = rate * math.log(right * (n_classes - 1) / wrong)
    # Lowering the other weights instead cannot overflow.
    lowered = math.exp(-say)
    for row in range(lane(), labels.shape[0], width()):
        hit = majority(room.figures, max(home[row], 0)) == labels[row]
        weights[row] *= (lowered if hit else 1.0) / (right * lowered + wrong)
    return say, True


@Kernel
def ensemble_curve(
    crew: Crew,
    kind: int,
    features: Array,  # T × k × rows, in panel order: m training rows, then the test rows
    ordered: Array,  # T × k × m sorted entries
    labels: Array,  # T × m
    weights: Array,  # T × m; zero on padding
    n_rows: Array,  # T
    sizes: Array,  # S, ascending
    tries: Array,  # S: the features that a node draws
    run: int,  # how many successive sizes make one job
    n_trees: int,
    max_depth: int,
    rate: float,
    seed: int,
    nodes: Array,  # this and the next six: workers × the arrays of a Room
    figures: Array,
    marks: Array,
    reals: Array,
    lists: Array,
    cursors: Array,
    deck: Array,
    votes: Array,  # T × S × h × K, zero on entry
) -> None:
    me = worker(crew)
    room = Room(nodes[me], figures[me], marks[me], reals[me], lists[me], cursors[me], deck[me])
    n_sets, m, n_sizes = labels.shape[0], labels.shape[1], sizes.shape[0]
    for job in range(me, n_sets * ((n_sizes + run - 1) // run), workers(crew)):
        t, first = job % n_sets, job // n_sets * run
        values, codes = features[t], labels[t]
        for s in range(first, min(first + run, n_sizes)):
            size, known, out = sizes[s], sizes[s - 1] if kind == SINGLE and s > first else 0, votes[t, s]
            count_up(room.deck, size)
            copy(room.reals[0], weights[t], m)
            for tree in range(n_trees):
                key, say, more = draw(seed, tree), 1.0, True
                if kind == BAGGED:
                    _bootstrap(room.reals[0], weights[t], n_rows[t], draw(key, -1))
                grow(CART, values, ordered[t], codes, sizes, room, size, tries[s], max_depth, known, key)
                if kind == BOOSTED:
                    say, more = _boost(codes, room, rate)
                for i in range(lane(), out.shape[0], width()):
                    leaf = leaf_of(room.nodes, room.figures, values, m + i, 0)
                    if kind == BOOSTED:
                        out[i, majority(room.figures, leaf)] += say
                    else:
                        for c in range(out.shape[1]):
                            out[i, c] += room.figures[leaf, TOTALS + c] / room.figures[leaf, WEIGHT]
                if not more:
                    break
