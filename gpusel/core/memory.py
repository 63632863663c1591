"""How much of the host's memory this process may still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_limits() -> Iterator[int]:
    """Slurm and containers set these, on the process's own group or on one above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller in ("", "memory"):
            for group in (Path(own), *Path(own).parents):
                name = "memory.limit_in_bytes" if controller else "memory.max"
                # The file is absent, or says "max", where there is no limit.
                with suppress(OSError, ValueError):
                    yield int((CGROUPS / controller / group.relative_to("/") / name).read_text())


def free_memory() -> int:
    """In bytes: the least that the machine, a container or batch job, and `ulimit` leave."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _cgroup_limits())]
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(min(room), 0)
