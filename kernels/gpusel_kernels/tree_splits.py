"""Kernels that grow many trees and list their splits, for selectors to weigh.

A set's features are its first plan[t, FEATURES] rows of `values`. Its jobs are numbered from
plan[t, FIRST_JOB] on, and there are plan[t, JOBS] of them.
"""

from gpusel_kernels.compiler import Array, Crew, Kernel, routine
from gpusel_kernels.cuts import FEATURE, LEFT, MERIT, PARENT, RIGHT, SIDES, SLOT, STEPS, TOTALS, WEIGHT, Room
from gpusel_kernels.draws import deal, draw
from gpusel_kernels.growth import C45, EXTRA, UNLIMITED, count_up, grow, leaf_of, majority
from gpusel_kernels.lanes import barrier, lane, width, worker, workers
from gpusel_kernels.pruning import prune
from gpusel_kernels.vectors import copy

FIRST_JOB, JOBS, FEATURES, TRIES = range(4)
SPLIT_FIELDS = 4
"""A split's feature, its parent's place in the list (−1 for the root), its merit, and its rows' weight."""
UNUSED, TRAINED, TESTED = range(3)


@routine
def _list_splits(room: Room, n_nodes: int, out: Array) -> int:
    """Write the splits that can be reached from the root, parents first, and return their number."""
    nodes, count = room.nodes, 0
    for node in range(n_nodes):
        parent, above, nodes[node, SLOT] = nodes[node, PARENT], -1, -1
        if parent >= 0 and (node == nodes[parent, LEFT] or node == nodes[parent, RIGHT]):
            above = nodes[parent, SLOT]
        if nodes[node, FEATURE] >= 0 and (node == 0 or above >= 0):
            out[count, 0], out[count, 1] = nodes[node, FEATURE], above
            out[count, 2], out[count, 3] = room.figures[node, MERIT], room.figures[node, WEIGHT]
            nodes[node, SLOT] = count
            count += 1
    return count


@Kernel
def extra_tree_splits(
    crew: Crew,
    values: Array,  # T × features × m
    labels: Array,  # T × m
    weights: Array,  # T × m; zero on padding
    max_depth: int,
    seed: int,
    nodes: Array,  # this and the next six: workers × the arrays of a Room
    figures: Array,
    marks: Array,
    reals: Array,
    lists: Array,
    cursors: Array,
    deck: Array,
    plan: Array,  # T × 4; a job is a tree
    splits: Array,  # T × jobs × 1 × splits × SPLIT_FIELDS
    counts: Array,  # T × jobs × 1, zero on entry
) -> None:
    me, n_sets = worker(crew), plan.shape[0]
    room = Room(nodes[me], figures[me], marks[me], reals[me], lists[me], cursors[me], deck[me])
    for job in range(me, n_sets * counts.shape[1], workers(crew)):
        t, j = job % n_sets, job // n_sets
        if j < plan[t, JOBS]:
            n, tries, key = plan[t, FEATURES], plan[t, TRIES], draw(seed, plan[t, FIRST_JOB] + j)
            count_up(room.deck, n)
            copy(room.reals[0], weights[t], weights.shape[1])
            # This rule reads neither sorted lists nor logarithms.
            n_nodes = grow(
                EXTRA, values[t], cursors[me], labels[t], plan[t], room, n, tries, max_depth, 0, key
            )
            if lane() == 0:
                counts[t, j, 0] = _list_splits(room, n_nodes, splits[t, j, 0])


@routine
def _cast(strata: Array, units: Array, roles: Array, key: int) -> None:
    """Give each unit a role at random, so that each stratum gets its quota of each. One lane does this."""
    start = 0
    for s in range(strata.shape[0]):
        size, used, trained = strata[s, 0], strata[s, 1], strata[s, 2]
        for i in range(start, start + size):
            units[i] = i
        deal(units, start, start + used, start + size, key)
        for i in range(size):
            roles[units[start + i]] = TRAINED if i < trained else TESTED if i < used else UNUSED
        start += size


@routine
def _mean_recall(values: Array, labels: Array, units: Array, roles: Array, room: Room) -> float:
    """Over the classes that have test rows; 1 if there are none. One lane does this."""
    hits, tested, n_classes = room.marks[STEPS], room.marks[SIDES], room.figures.shape[1] - TOTALS
    for c in range(n_classes):
        hits[c] = tested[c] = 0
    for row in range(labels.shape[0]):
        if units[row] >= 0 and roles[units[row]] == TESTED:
            leaf = leaf_of(room.nodes, room.figures, values, row, 0)
            hits[labels[row]] += 1 if majority(room.figures, leaf) == labels[row] else 0
            tested[labels[row]] += 1
    recalls = present = 0.0
    for c in range(n_classes):
        if tested[c] > 0:
            recalls += hits[c] / tested[c]
            present += 1.0
    return recalls / present if present > 0.0 else 1.0


@Kernel
def projection_splits(
    crew: Crew,
    values: Array,  # T × features × m
    ordered: Array,  # T × features × m sorted entries
    labels: Array,  # T × m
    units: Array,  # T × m: each row's group, numbered stratum by stratum; −1 on padding
    strata: Array,  # T × strata × 3: how many units there are, how many a tree uses, and trains on
    logs: Array,  # m + 1
    seed: int,
    nodes: Array,  # this and the next six: workers × the arrays of a Room
    figures: Array,
    marks: Array,
    reals: Array,
    lists: Array,
    cursors: Array,
    deck: Array,
    role_scratch: Array,  # workers × 2 × m integers
    plan: Array,  # T × 4; a job is a projection of TRIES features
    splits: Array,  # T × jobs × trees × splits × SPLIT_FIELDS
    counts: Array,  # T × jobs × trees, zero on entry
    recalls: Array,  # T × jobs × trees
    projections: Array,  # T × jobs × at least TRIES
) -> None:
    """Monte Carlo feature selection's pruned C4.5 trees (Dramiński et al. 2008)."""
    me, n_sets = worker(crew), plan.shape[0]
    room = Room(nodes[me], figures[me], marks[me], reals[me], lists[me], cursors[me], deck[me])
    roles = role_scratch[me, 1]
    for job in range(me, n_sets * counts.shape[1], workers(crew)):
        t, j = job % n_sets, job // n_sets
        if j >= plan[t, JOBS]:
            continue
        n, key, own, codes = plan[t, TRIES], draw(seed, plan[t, FIRST_JOB] + j), values[t], labels[t]
        count_up(room.deck, plan[t, FEATURES])
        barrier()
        for tree in range(counts.shape[2]):
            if lane() == 0:
                # The first deal is the projection. Later ones reorder it, so that ties favour no feature.
                deal(room.deck, 0, n, n if tree > 0 else plan[t, FEATURES], draw(key, 2 * tree))
                _cast(strata[t], role_scratch[me, 0], roles, draw(key, 2 * tree + 1))
            barrier()
            for row in range(lane(), codes.shape[0], width()):
                room.reals[0, row] = 1.0 if units[t, row] >= 0 and roles[units[t, row]] == TRAINED else 0.0
            n_nodes = grow(C45, own, ordered[t], codes, logs, room, n, n, UNLIMITED, 0, key)
            if lane() == 0:
                prune(own, codes, room, n_nodes)
                counts[t, j, tree] = _list_splits(room, n_nodes, splits[t, j, tree])
                recalls[t, j, tree] = _mean_recall(own, codes, units[t], roles, room)
        copy(projections[t, j], room.deck, n)
        barrier()
