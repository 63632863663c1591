"""Growing a tree, level by level, and reading it. Every method that has trees grows them here."""

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.cuts import (
    COUNT,
    DEPTH,
    FEATURE,
    HOME,
    LEFT,
    LEVELS,
    MEMBERS,
    MERIT,
    PARENT,
    RIGHT,
    START,
    THRESHOLD,
    TIED,
    TOTALS,
    WEIGHT,
    Room,
    best_gain_ratio_cut,
    best_gini_cut,
    random_gini_cut,
    sift,
)
from gpusel_kernels.draws import deal, draw
from gpusel_kernels.lanes import barrier, lane, width

CART, EXTRA, C45 = range(3)
"""The rules for choosing a cut."""
UNLIMITED = 1 << 30


@inlined
def count_up(out: Array, n: int) -> None:
    for i in range(lane(), n, width()):
        out[i] = i


@inlined
def leaf_of(nodes: Array, figures: Array, values: Array, row: int, node: int) -> int:
    """Where a row ends up, starting from `node`."""
    while nodes[node, FEATURE] >= 0:
        node = nodes[node, LEFT + (values[nodes[node, FEATURE], row] > figures[node, THRESHOLD])]
    return node


@inlined
def majority(figures: Array, node: int) -> int:
    """The heaviest class, the first on ties."""
    best = 0
    for c in range(1, figures.shape[1] - TOTALS):
        if figures[node, TOTALS + c] > figures[node, TOTALS + best] * (1.0 + TIED):
            best = c
    return best


@routine
def tally(labels: Array, room: Room, node: int, rows: Array) -> float:
    """Set the node's class totals to those of `rows`, and return their sum. One lane does this."""
    totals, weights, weight = room.figures[node, TOTALS:], room.reals[0], 0.0
    for c in range(totals.shape[0]):
        totals[c] = 0.0
    for i in range(rows.shape[0]):
        totals[labels[rows[i]]] += weights[rows[i]]
        weight += weights[rows[i]]
    return weight


@routine
def _open(labels: Array, room: Room, node: int, fresh: bool) -> bool:
    """Find the node's rows and class totals. Return whether it holds more than one class."""
    nodes, figures, marks = room.nodes, room.figures, room.marks
    barrier()
    if lane() == 0:
        parent, first, last, start, depth = nodes[node, PARENT], 0, labels.shape[0], 0, 0
        if parent >= 0:
            first, depth = nodes[parent, START], nodes[parent, DEPTH] + 1
            last = first + nodes[parent, COUNT]
            start = first + (nodes[node - 1, COUNT] if node == nodes[parent, RIGHT] else 0)
        members, kept = marks[MEMBERS], marks[LEVELS + depth % 2, start:]
        count = sift(marks[LEVELS + 1 - depth % 2, first:last], marks[HOME], node, members)
        for i in range(count):
            kept[i] = members[i]
        nodes[node, START], nodes[node, DEPTH], nodes[node, COUNT] = start, depth, count
        figures[node, WEIGHT] = tally(labels, room, node, members[:count])
        if fresh:
            nodes[node, FEATURE], figures[node, MERIT] = -1, -1.0
    barrier()
    present = 0
    for c in range(TOTALS, figures.shape[1]):
        present += 1 if figures[node, c] > 0.0 else 0
    return present > 1


@routine
def grow(
    rule: int,
    values: Array,  # features × at least m
    ordered: Array,  # features × m sorted entries; EXTRA does not read them
    labels: Array,  # m
    logs: Array,  # log₂ of 0 to m, in units of 1 / LOG_UNIT; only C45 reads them
    room: Room,  # with the rows' weights in reals[0], and the features in deck[:n_features]
    n_features: int,
    tries: int,
    max_depth: int,
    known: int,
    key: int,
) -> int:
    """Grow a tree on the rows whose weight is positive, and return its number of nodes.

    A node draws `tries` features, and more only if none of them can be cut. If `known` is not zero,
    `room` holds the tree of that many features, and only the rest are tried until a cut changes.
    """
    nodes, home, members = room.nodes, room.marks[HOME], room.marks[MEMBERS]
    barrier()
    for row in range(lane(), labels.shape[0], width()):
        home[row], room.marks[LEVELS + 1, row] = 0 if room.reals[0, row] > 0.0 else -1, row
    if lane() == 0:
        nodes[0, PARENT] = -1
    node, n_nodes = 0, 1
    while node < n_nodes:
        if _open(labels, room, node, known == 0) and nodes[node, DEPTH] < max_depth:
            if rule != C45:
                for first in range(known, n_features, tries):
                    last = min(first + tries, n_features)
                    if tries < n_features and lane() == 0:
                        deal(room.deck, first, last, n_features, draw(key, 2 * node))
                    if rule == CART:
                        changed = best_gini_cut(values, ordered, labels, room, node, first, last)
                    else:
                        changed = random_gini_cut(
                            values, labels, room, node, first, last, draw(key, 2 * node + 1)
                        )
                    if changed:
                        known = 0
                        break
            elif nodes[node, COUNT] >= 4:
                best_gain_ratio_cut(values, ordered, labels, logs, room, node, n_features)
        if nodes[node, FEATURE] >= 0:
            column, threshold = values[nodes[node, FEATURE]], room.figures[node, THRESHOLD]
            for i in range(lane(), nodes[node, COUNT], width()):
                home[members[i]] = n_nodes + (1 if column[members[i]] > threshold else 0)
            if lane() == 0:
                nodes[node, LEFT], nodes[node, RIGHT] = n_nodes, n_nodes + 1
                nodes[n_nodes, PARENT] = nodes[n_nodes + 1, PARENT] = node
            n_nodes += 2
        node += 1
    barrier()
    return n_nodes
