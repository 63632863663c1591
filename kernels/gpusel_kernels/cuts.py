"""A tree's memory, and the three ways to choose a node's cut. Each lane takes whole features.

Features are sorted once. An entry of a sorted list holds a row in its low 16 bits and the rank of that
row's value, equal for equal values, above them. A node's list is sifted from a longer one, or, if
the node is small, sorted afresh.
"""

from typing import NamedTuple

import numpy as np

from gpusel_kernels.compiler import Array, inlined, routine
from gpusel_kernels.draws import uniform
from gpusel_kernels.lanes import barrier, highest, lane, total, width
from gpusel_kernels.vectors import NO_KEY, as_float, as_integer, largest

ROW_BITS = 16
ROW_MASK = (1 << ROW_BITS) - 1
LOG_UNIT = 1 << 27
"""Logarithms are whole multiples of its inverse, so that equal information gains are exactly equal."""
TIED = 1e-12
"""Merits lie between 0 and 1, and tie within this. A node without a cut has −1."""
NOBODY = 1 << 40
PACKED = 4
"""Up to this many classes keep their cursors in one register; in memory each step waits for the last."""

FEATURE, LEFT, RIGHT, PARENT, DEPTH, START, COUNT, SLOT = range(8)
NODE_FIELDS = 8
THRESHOLD, MERIT, WEIGHT, ERRORS, TOTALS = range(5)
HOME, MEMBERS, STEPS, SIDES, GAINS, CUTS, LEVELS = range(7)
MARK_ROWS = LEVELS + 2
"""The last two list the rows of an even and of an odd level, node by node."""
COMPARISONS_PER_ENTRY = 4
"""How many vectorised comparisons take as long as sifting one entry."""


class Room(NamedTuple):
    """One worker's scratch arrays, for m rows and K classes."""

    nodes: Array  # 2m × NODE_FIELDS integers; FEATURE is −1 in a leaf
    figures: Array  # 2m × (TOTALS + K): the weight of each class comes last
    marks: Array  # MARK_ROWS × max(m + 1, slots) integers
    reals: Array  # (2 + K + lanes) × m: the rows' weights, residuals and their weights, and each lane's row
    lists: Array  # 2 × slots × (m + 1) entries
    cursors: Array  # lanes × K
    deck: Array  # the features, in the order in which they are tried


@inlined
def sift(source: Array, home: Array, node: int, target: Array) -> int:
    """Copy and count the entries whose rows are in the node. To spare a branch, it writes one more."""
    count = 0
    for i in range(source.shape[0]):
        entry = source[i]
        target[count & ROW_MASK] = entry
        count += 1 if home[entry & ROW_MASK] == node else 0
    return count


@routine
def _sort_by_counting(column: Array, members: Array, own: Array, entries: Array) -> None:
    """List a few rows as sorted entries. A value's rank is the number of smaller ones."""
    n = members.shape[0]
    for i in range(n):
        own[i], entries[i] = column[members[i] & ROW_MASK], ROW_MASK
    for i in range(n):
        rank, value = 0, own[i]
        for other in range(n):
            rank += 1 if own[other] < value else 0
        place = rank
        while entries[place] != ROW_MASK:
            place += 1
        entries[place] = (rank << ROW_BITS) | members[i]


@inlined
def _halfway(values: Array, entries: Array, count: int) -> float:
    """Between the first `count` entries and the rest. Rounding must not move a value that is on it."""
    low, high = values[entries[count - 1] & ROW_MASK], values[entries[count] & ROW_MASK]
    middle = low + (high - low) * (0.5 + 1e-9)
    return middle if middle < high else low


@routine
def _settle(room: Room, node: int, merit: float, turn: int, threshold: float) -> bool:
    """Give the node the best of the lanes' cuts, the earliest on ties, if that beats the one it has."""
    held = room.figures[node, MERIT]
    top = largest(merit)
    winner = -highest(-turn if merit >= top - TIED else -NOBODY)
    if top > held + TIED and turn == winner:
        room.nodes[node, FEATURE] = room.deck[turn]
        room.figures[node, THRESHOLD], room.figures[node, MERIT] = threshold, merit
    barrier()
    return top > held + TIED


@routine
def _residuals(labels: Array, room: Room, node: int, packed: bool) -> int:
    """Fill in each row's weighted class indicators less the node's shares; return how many are needed.

    With d their sums left of a cut, Gini impurity falls by Σd² / (left weight · right weight). Of two
    classes one is enough, which halves every merit. They stand by row or, if `packed`, by member.
    """
    reals, members, totals = room.reals, room.marks[MEMBERS], room.figures[node, TOTALS:]
    needed = 1 if totals.shape[0] == 2 else totals.shape[0]
    for c in range(needed):
        share = totals[c] / room.figures[node, WEIGHT]
        for i in range(lane(), room.nodes[node, COUNT], width()):
            row = members[i] & ROW_MASK
            at, weight = i if packed else row, reals[0, row]
            reals[1, at], reals[2 + c, at] = weight, weight * ((1.0 if labels[row] == c else 0.0) - share)
    barrier()
    return needed


@routine
def best_gini_cut(
    values: Array, ordered: Array, labels: Array, room: Room, node: int, first: int, last: int
) -> bool:
    """Try every cut of the features deck[first:last]. Return whether the node's cut changed."""
    needed, n = _residuals(labels, room, node, False), room.nodes[node, COUNT]
    weights, leading, entries = room.reals[1], room.reals[2], room.lists[0, lane()]
    others, weight = room.reals[room.reals.shape[0] - 1 - lane()], room.figures[node, WEIGHT]
    merit, turn, threshold, floor = room.figures[node, MERIT], NOBODY, 0.0, 1e-15 * weight
    for j in range(first + lane(), last, width()):
        feature, cut = room.deck[j], 0
        if n * (n + 32) < COMPARISONS_PER_ENTRY * labels.shape[0]:
            _sort_by_counting(values[feature], room.marks[MEMBERS, :n], others, entries)
        else:
            sift(ordered[feature], room.marks[HOME], node, entries)
        for i in range(n):
            others[i] = 0.0
        for c in range(1, needed):
            residuals, running = room.reals[2 + c], 0.0
            for i in range(n):
                running += residuals[entries[i] & ROW_MASK]
                others[i] += running * running
        running = left = 0.0
        for i in range(n - 1):
            entry = np.int64(entries[i])
            running += leading[entry & ROW_MASK]
            left += weights[entry & ROW_MASK]
            squares, product = running * running + others[i], left * max(weight - left, floor)
            if squares > (merit + TIED) * product and (entry ^ np.int64(entries[i + 1])) > ROW_MASK:
                merit, cut = squares / product, i + 1
        if cut > 0:
            turn, threshold = j, _halfway(values[feature], entries, cut)
    return _settle(room, node, merit, turn, threshold)


@routine
def random_gini_cut(
    values: Array, labels: Array, room: Room, node: int, first: int, last: int, key: int
) -> bool:
    """Try one cut of each feature, uniform over its range in the node (Geurts, Ernst and Wehenkel 2006)."""
    needed, n = _residuals(labels, room, node, True), room.nodes[node, COUNT]
    members, weights, weight = room.marks[MEMBERS], room.reals[1], room.figures[node, WEIGHT]
    own = room.reals[room.reals.shape[0] - 1 - lane()]
    merit, turn, threshold = -1.0, NOBODY, 0.0
    for j in range(first + lane(), last, width()):
        column = values[room.deck[j]]
        least = most = as_integer(column[members[0]])
        for i in range(n):
            own[i] = value = column[members[i] & ROW_MASK]
            least, most = min(least, as_integer(value)), max(most, as_integer(value))
        low, high = as_float(least), as_float(most)
        cut = low + uniform(key, j) * (high - low)
        if cut < high:
            squares = left = 0.0
            for c in range(needed):
                residuals, running, left = room.reals[2 + c], 0.0, 0.0
                for i in range(n):
                    goes_left = np.float64(own[i] <= cut)
                    running += goes_left * residuals[i]
                    left += goes_left * weights[i]
                squares += running * running
            found = squares / (left * (weight - left))
            if found > merit + TIED:
                merit, turn, threshold = found, j, cut
    return _settle(room, node, merit, turn, threshold)


@inlined
def _information(logs: Array, n: int, left: int) -> int:
    """n times the entropy of a division into `left` and the rest."""
    return n * logs[n] - left * logs[left] - (n - left) * logs[n - left]


@inlined
def _advance(label: int, few: bool, packed: int, cursors: Array) -> tuple[int, int]:
    """A class's cursor before it moves on, and the new `packed`, which holds those of `few` classes."""
    c = int(np.int64(label))
    if few:
        return (packed >> (c * ROW_BITS)) & ROW_MASK, packed + (1 << (c * ROW_BITS))
    cursors[c] += 1
    return int(np.int64(cursors[c]) - 1) & ROW_MASK, packed


@inlined
def _best_gain(
    entries: Array, least: int, labels: Array, totals: Array, cursors: Array, marks: Array
) -> tuple[int, int]:
    """The key of the best cut that leaves `least` rows on each side, and the number of such cuts."""
    steps, sides, few = marks[STEPS], marks[SIDES, least:], totals.shape[0] <= PACKED
    running = packed = offset = best = n_cuts = 0
    for c in range(totals.shape[0]):
        cursors[c] = offset
        packed += offset << (c * ROW_BITS) if few else 0
        offset += int(totals[c])
    for i in range(least - 1):
        at, packed = _advance(labels[entries[i] & ROW_MASK], few, packed, cursors)
        running += steps[at]
    rest = entries[least - 1 :]
    entry = np.int64(rest[0])
    for i in range(entries.shape[0] - 2 * least + 1):
        at, packed = _advance(labels[entry & ROW_MASK], few, packed, cursors)
        running += steps[at]
        following = np.int64(rest[i + 1])
        key, apart = running + sides[i], (entry ^ following) > ROW_MASK
        best = max(best, key if apart else 0)
        n_cuts += 1 if apart else 0
        entry = following
    return best, n_cuts


@routine
def best_gain_ratio_cut(
    values: Array, ordered: Array, labels: Array, logs: Array, room: Room, node: int, count: int
) -> None:
    """C4.5's choice among deck[:count] (Quinlan 1996). All rows weigh 1; nodes come level by level."""
    nodes, marks, totals = room.nodes, room.marks, room.figures[node, TOTALS:]
    n, start, parent, level = nodes[node, COUNT], nodes[node, START], nodes[node, PARENT], nodes[node, DEPTH]
    n_classes, cursors = totals.shape[0], room.cursors[lane()]
    least = min(max((n + 10 * n_classes - 1) // (10 * n_classes), 2), 25)
    # n times a cut's gain is a term for its place, plus a step for each row of a class that has gone left.
    offset = 0
    for c in range(n_classes):
        size = int(totals[c])
        for i in range(lane(), size, width()):
            step = _information(logs, size, i) - _information(logs, size, i + 1)
            marks[STEPS, offset + i] = step * (ROW_MASK + 1)
        offset += size
    for i in range(lane(), n, width()):
        marks[SIDES, i] = _information(logs, n, i) * (ROW_MASK + 1) + ROW_MASK - i
    barrier()
    valid = gains = 0.0
    for j in range(lane(), count, width()):
        source, entries = ordered[room.deck[j]], room.lists[level % 2, j, start:]
        if parent >= 0:
            begin = nodes[parent, START]
            source = room.lists[1 - level % 2, j, begin : begin + nodes[parent, COUNT]]
        sift(source, marks[HOME], node, entries)
        best, n_cuts = _best_gain(entries[:n], least, labels, totals, cursors, marks)
        gain = max((best >> ROW_BITS) - logs[n_cuts], 0)
        marks[GAINS, j], marks[CUTS, j] = gain, ROW_MASK - (best & ROW_MASK)
        valid += 1.0 if gain > 0 else 0.0
        gains += gain
    enough = max(total(gains) / max(total(valid), 1.0) - 1e-3 * n * LOG_UNIT, 1.0)
    merit, turn, threshold = -1.0, NOBODY, 0.0
    for j in range(lane(), count, width()):
        if marks[GAINS, j] >= enough:
            ratio = marks[GAINS, j] / _information(logs, n, marks[CUTS, j])
            if ratio > merit + TIED:
                merit, turn = ratio, j
                threshold = _halfway(values[room.deck[j]], room.lists[level % 2, j, start:], marks[CUTS, j])
    if _settle(room, node, merit, turn, threshold):
        # C4.5 lowers its threshold to a value that the tree was trained on.
        column, middle, home = values[nodes[node, FEATURE]], room.figures[node, THRESHOLD], marks[HOME]
        key = NO_KEY
        for row in range(lane(), labels.shape[0], width()):
            key = max(key, as_integer(column[row]) if (home[row] >= 0) & (column[row] <= middle) else NO_KEY)
        seen = as_float(highest(key))
        if lane() == 0:
            room.figures[node, THRESHOLD] = seen
        barrier()
