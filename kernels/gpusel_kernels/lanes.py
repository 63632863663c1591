"""All that differs between the devices. These are the CPU forms; `cuda` holds the others.

A job runs on one CPU thread, or on one CUDA block whose threads are its lanes. Loops of the form
`range(lane(), n, width())` give each element to one lane. A lane may read what another wrote only
after a `barrier`, and every lane must reach each `barrier`, `total`, `highest` and `sum_group`.
"""

from gpusel_kernels.compiler import Array, Crew, on_cpu


@on_cpu
def worker(crew: Crew) -> int:
    """Which row of each scratch array belongs to this thread or block."""
    return crew[0]


@on_cpu
def workers(crew: Crew) -> int:
    return crew[1]


@on_cpu
def lane() -> int:
    return 0


@on_cpu
def width() -> int:
    return 1


@on_cpu
def barrier() -> None:
    """Wait until every lane has come this far."""


@on_cpu
def total(value: float) -> float:
    """The sum of the lanes' values, for every lane. Also a barrier."""
    return value


@on_cpu
def highest(value: int) -> int:
    """The largest of the lanes' integers, for every lane. Also a barrier."""
    return value


@on_cpu
def get_group_size() -> int:
    """The number of consecutive lanes in a group. It divides `width`."""
    return 1


@on_cpu
def sum_group(value: float) -> float:
    """The sum of the values of this lane's group, for each of its lanes. Not a barrier."""
    return value


@on_cpu
def claim_slot(counter: Array) -> int:
    """Increment `counter[0]`, atomically among the lanes, and return its previous value."""
    counter[0] += 1
    return counter[0] - 1
