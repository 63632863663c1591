"""Mutual information with a class, from nearest neighbours (Ross 2014), on tiles of sorted columns."""

import math

from gpusel_kernels.compiler import Array, Crew, Kernel, inlined, routine
from gpusel_kernels.lanes import lane, width, worker, workers
from gpusel_kernels.ranks import label_sorted
from gpusel_kernels.vectors import fill

CONSTANT = -1.0
"""Stands for the zero of a constant column, which ranks below every other zero."""
ROUNDING = 1e-12

LOWEST, HIGHEST, FARTHEST, SET_LOWEST, SET_HIGHEST = range(5)
MEMBERS, OBSERVED, ALIKE, NEAR = range(4)


@routine
def _describe_class(keys: Array, labels: Array, c: int, ends: Array, members: Array, n: int) -> None:
    lowest, highest = ends[LOWEST], ends[HIGHEST]
    fill(lowest, math.inf, n)
    fill(highest, -math.inf, n)
    fill(members, 0, n)
    for i in range(keys.shape[0]):
        key, label = keys[i], labels[i]
        for j in range(lane(), n, width()):
            value, low, high, member = key[j], lowest[j], highest[j], label[j] == c
            lowest[j] = value if member & (value < low) else low
            highest[j] = value if member else high
            members[j] += 1 if member else 0


@inlined
def _choose(label: Array, c: int, if_member: Array, otherwise: Array, out: Array, n: int) -> None:
    for j in range(lane(), n, width()):
        a, b = if_member[j], otherwise[j]
        out[j] = a if label[j] == c else b


@routine
def _class_radii(
    keys: Array, labels: Array, c: int, below: Array, above: Array, ends: Array, radii: Array, n: int
) -> None:
    """Each member's distance to its k-th nearest classmate, or to its farthest if there are fewer.

    below[i, r] is the r-th member before position i, and above[i % 2, r] the r-th after it.
    """
    length, k, radius = keys.shape[0], below.shape[1] - 1, ends[FARTHEST]
    lowest, highest = ends[LOWEST], ends[HIGHEST]
    for r in range(1, k + 1):
        fill(below[0, r], -math.inf, n)
        fill(above[(length - 1) % 2, r], math.inf, n)
    for i in range(length - 1):
        for r in range(1, k + 1):
            _choose(labels[i], c, below[i, r - 1] if r > 1 else keys[i], below[i, r], below[i + 1, r], n)
    for i in range(length - 1, -1, -1):
        key, after = keys[i], above[i % 2]
        for j in range(lane(), n, width()):
            down, up = key[j] - lowest[j], highest[j] - key[j]
            radius[j] = down if down > up else up
        for r in range(k + 1):
            left, right = below[i, r] if r > 0 else key, after[k - r] if r < k else key
            for j in range(lane(), n, width()):
                down, up, known = key[j] - left[j], right[j] - key[j], radius[j]
                reach = down if down > up else up
                radius[j] = reach if reach < known else known
        label, out = labels[i], radii[i]
        for j in range(lane(), n, width()):
            found, other = radius[j], out[j]
            out[j] = found if label[j] == c else other
        for r in range(1, k + 1):
            _choose(label, c, after[r - 1] if r > 1 else key, after[r], above[1 - i % 2, r], n)


@inlined
def _count(distance: float, radius: float, label: int, own: int) -> tuple[int, int]:
    inside = distance <= radius
    return (1 if inside & (label == own) else 0), (1 if inside & (label >= 0) else 0)


@routine
def _count_side(keys: Array, labels: Array, i: int, step: int, radius: Array, counts: Array, n: int) -> None:
    """Add the points on one side of position i that are within its radius, four positions at a time.

    `labels` has a last row of −1, which stands for the positions past either end.
    """
    length, key, own, alike, near = keys.shape[0], keys[i], labels[i], counts[ALIKE], counts[NEAR]
    room = length - 1 - i if step > 0 else i
    for d in range(1, room + 1, 4):
        key_a, key_b = keys[i + step * d], keys[i + step * min(d + 1, room)]
        key_c, key_d = keys[i + step * min(d + 2, room)], keys[i + step * min(d + 3, room)]
        label_a, label_b = labels[i + step * d], labels[i + step * (d + 1) if d + 1 <= room else length]
        label_c = labels[i + step * (d + 2) if d + 2 <= room else length]
        label_d = labels[i + step * (d + 3) if d + 3 <= room else length]
        unfinished = False
        for j in range(lane(), n, width()):
            value, reach, c = key[j], radius[j], own[j]
            alike_a, near_a = _count(abs(key_a[j] - value), reach, label_a[j], c)
            alike_b, near_b = _count(abs(key_b[j] - value), reach, label_b[j], c)
            alike_c, near_c = _count(abs(key_c[j] - value), reach, label_c[j], c)
            alike_d, near_d = _count(abs(key_d[j] - value), reach, label_d[j], c)
            unfinished |= abs(key_d[j] - value) <= reach
            alike[j] += alike_a + alike_b + alike_c + alike_d
            near[j] += near_a + near_b + near_c + near_d
        if not unfinished:
            break


@routine
def _add_point_terms(
    keys: Array, labels: Array, radii: Array, k: int, digamma: Array, counts: Array, sums: Array, n: int
) -> None:
    """A point outside the set has a negative radius and so no neighbours, and its two terms cancel."""
    alike, near = counts[ALIKE], counts[NEAR]
    for i in range(keys.shape[0]):
        radius = radii[i]
        fill(alike, 0, n)
        fill(near, 0, n)
        _count_side(keys, labels, i, 1, radius, counts, n)
        _count_side(keys, labels, i, -1, radius, counts, n)
        for j in range(lane(), n, width()):
            classmates, points = alike[j], near[j]
            term = digamma[classmates] - digamma[points]
            if classmates > k:
                # The more that ties overfill a ball, the more it is a sample of fixed size, whose unbiased
                # term is ψ(classmates + 1) − ψ(points + 1). So blend the two.
                term += (classmates - k) / (classmates - k + 1.0) * (1.0 / classmates - 1.0 / points)
            sums[j] += term


@Kernel
def class_information(
    crew: Crew,
    ascending: Array,  # 1 or T × tiles × samples × tile
    origins: Array,
    codes: Array,  # T × samples + 1: classes, −1 outside the set and in the last place
    present: Array,  # T × classes: whether a set has the class
    digamma: Array,  # at 0 (unused) to the number of samples
    label_scratch: Array,  # workers × samples + 1 × tile integers
    count_scratch: Array,  # workers × 4 × tile integers
    neighbour_scratch: Array,  # workers × samples + 2 × k + 1 × tile
    radius_scratch: Array,  # workers × samples + 5 × tile
    out: Array,  # T × columns: nats, CONSTANT, or −∞ if a class has fewer than two values
) -> None:
    me, n_sets, length, tile = worker(crew), out.shape[0], ascending.shape[2], ascending.shape[3]
    labels, counts = label_scratch[me], count_scratch[me]
    below, above = neighbour_scratch[me, :length], neighbour_scratch[me, length:]
    radii, ends = radius_scratch[me, :length], radius_scratch[me, length:]
    for job in range(me, n_sets * ascending.shape[1], workers(crew)):
        t, at = job % n_sets, job // n_sets
        s, n = t if ascending.shape[0] > 1 else 0, min(tile, out.shape[1] - at * tile)
        keys, sums = ascending[s, at], out[t, at * tile :]
        label_sorted(codes[t], origins[s, at], labels, n)
        fill(labels[length], -1, n)
        for i in range(length):
            fill(radii[i], -1.0, n)
        fill(sums, 0.0, n)
        fill(counts[OBSERVED], 0, n)
        fill(ends[SET_LOWEST], math.inf, n)
        fill(ends[SET_HIGHEST], -math.inf, n)
        for c in range(present.shape[1]):
            if not present[t, c]:
                continue
            _describe_class(keys, labels, c, ends, counts[MEMBERS], n)
            _class_radii(keys, labels, c, below, above, ends, radii, n)
            for j in range(lane(), n, width()):
                members = counts[MEMBERS, j]
                sums[j] -= members * digamma[members] if members > 1 else math.inf
                counts[OBSERVED, j] += members
                ends[SET_LOWEST, j] = min(ends[SET_LOWEST, j], ends[LOWEST, j])
                ends[SET_HIGHEST, j] = max(ends[SET_HIGHEST, j], ends[HIGHEST, j])
        _add_point_terms(keys, labels, radii, below.shape[1] - 1, digamma, counts, sums, n)
        for j in range(lane(), n, width()):
            observed = counts[OBSERVED, j]
            if observed == 0 or sums[j] == -math.inf:
                sums[j] = -math.inf
            elif ends[SET_LOWEST, j] == ends[SET_HIGHEST, j]:
                sums[j] = CONSTANT
            else:
                nats = digamma[observed] + sums[j] / observed
                sums[j] = nats if nats > ROUNDING else 0.0
