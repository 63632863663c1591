"""C4.5's pessimistic pruning with subtree raising (Quinlan 1993). One lane does all of it.

A node's rows are MEMBERS[START : START + COUNT]. Its MERIT and WEIGHT stay those of the grown tree.
"""

import math

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.cuts import (
    COUNT,
    ERRORS,
    FEATURE,
    HOME,
    LEFT,
    MEMBERS,
    MERIT,
    PARENT,
    RIGHT,
    SIDES,
    START,
    THRESHOLD,
    TOTALS,
    WEIGHT,
    Room,
)
from gpusel_kernels.growth import leaf_of, tally

CONFIDENCE = 0.25
Z = 0.6744897501960817
"""The normal quantile of 1 − CONFIDENCE."""
SLACK = 0.1
"""The simpler tree wins unless it is expected to make this many more errors."""


@inlined
def _rows_and_errors(figures: Array, node: int) -> tuple[float, float]:
    n = most = 0.0
    for c in range(TOTALS, figures.shape[1]):
        n += figures[node, c]
        most = max(most, figures[node, c])
    return n, n - most


@routine
def _pessimistic(figures: Array, node: int) -> float:
    """The upper confidence limit of the node's errors as a leaf."""
    n, errors = _rows_and_errors(figures, node)
    if errors == 0.0:
        return n * (1.0 - math.exp(math.log(CONFIDENCE) / n))
    rate, spread = (errors + 0.5) / n, Z * Z / n
    return n * (rate + spread / 2 + math.sqrt(spread * (rate * (1.0 - rate) + spread / 4))) / (1.0 + spread)


@routine
def _collapse(nodes: Array, figures: Array, n_nodes: int) -> None:
    """Make a leaf of each subtree that corrects no training error."""
    for node in range(n_nodes - 1, -1, -1):
        errors = _rows_and_errors(figures, node)[1]
        if nodes[node, FEATURE] >= 0:
            beneath = figures[nodes[node, LEFT], ERRORS] + figures[nodes[node, RIGHT], ERRORS]
            if beneath >= errors:
                nodes[node, FEATURE] = -1
            errors = beneath
        figures[node, ERRORS] = errors


@routine
def _descend(values: Array, labels: Array, room: Room, node: int) -> int:
    """Send the node's rows down to its leftmost leaf, counting them afresh on the way; return that leaf."""
    nodes = room.nodes
    while True:
        start, count = nodes[node, START], nodes[node, COUNT]
        rows = room.marks[MEMBERS, start : start + count]
        tally(labels, room, node, rows)
        if nodes[node, FEATURE] < 0:
            return node
        column, threshold, n_left = values[nodes[node, FEATURE]], room.figures[node, THRESHOLD], 0
        for i in range(count):
            row = rows[i]
            rows[i], rows[n_left] = rows[n_left], row
            n_left += 1 if column[row] <= threshold else 0
        left, right = nodes[node, LEFT], nodes[node, RIGHT]
        nodes[left, START], nodes[left, COUNT], nodes[left, PARENT] = start, n_left, node
        nodes[right, START], nodes[right, COUNT], nodes[right, PARENT] = start + n_left, count - n_left, node
        node = left


@routine
def _errors_if_raised(values: Array, labels: Array, room: Room, larger: int, smaller: int) -> float:
    """The pessimistic errors of the subtree `larger` if it also took its sibling's rows."""
    nodes, figures, leaves = room.nodes, room.figures, room.marks[SIDES]
    rows, errors = room.marks[MEMBERS, nodes[smaller, START] :], figures[larger, ERRORS]
    for i in range(nodes[smaller, COUNT]):
        leaves[i] = leaf_of(nodes, figures, values, rows[i], larger)
        errors -= _pessimistic(figures, leaves[i])
        figures[leaves[i], TOTALS + int(labels[rows[i]])] += 1.0
        errors += _pessimistic(figures, leaves[i])
    for i in range(nodes[smaller, COUNT]):
        figures[leaves[i], TOTALS + int(labels[rows[i]])] -= 1.0
    return errors


@routine
def _raises(values: Array, labels: Array, room: Room, node: int) -> bool:
    """Prune a node whose children are done. Return whether its larger child took its place."""
    nodes, figures = room.nodes, room.figures
    figures[node, ERRORS] = as_leaf = _pessimistic(figures, node)
    if nodes[node, FEATURE] < 0:
        return False
    smaller, larger = nodes[node, LEFT], nodes[node, RIGHT]
    if nodes[smaller, COUNT] > nodes[larger, COUNT]:
        smaller, larger = larger, smaller
    as_tree = figures[smaller, ERRORS] + figures[larger, ERRORS]
    as_larger = _errors_if_raised(values, labels, room, larger, smaller)
    if as_leaf <= min(as_tree, as_larger) + SLACK:
        nodes[node, FEATURE] = -1
    elif as_larger > as_tree + SLACK:
        figures[node, ERRORS] = as_tree
    else:
        for field in (FEATURE, LEFT, RIGHT):
            nodes[node, field] = nodes[larger, field]
        for field in (THRESHOLD, MERIT, WEIGHT):
            figures[node, field] = figures[larger, field]
        return True
    return False


@routine
def prune(values: Array, labels: Array, room: Room, n_nodes: int) -> None:
    """Prune the tree that has just been grown. The nodes that are cut off stay where they are."""
    nodes, count = room.nodes, 0
    _collapse(nodes, room.figures, n_nodes)
    for row in range(labels.shape[0]):
        room.marks[MEMBERS, count] = row
        count += 1 if room.marks[HOME, row] >= 0 else 0
    node, descending = 0, True
    while node >= 0:
        if descending:
            node = _descend(values, labels, room, node)
        descending = _raises(values, labels, room, node)
        if not descending:
            parent = nodes[node, PARENT]
            descending = parent >= 0 and node == nodes[parent, LEFT]
            node = nodes[parent, RIGHT] if descending else parent
