"""Timing gpusel beside its peers, and printing the table."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

SLOW = 4.0


@dataclass
class Race:
    """`agree` gets gpusel's result and a peer's. The peers do 1/`scale` of the work."""

    ours: Callable
    peers: dict[str, Callable]
    agree: Callable
    scale: float = 1


@dataclass
class Reported:
    """The result of a peer that has timed itself."""

    seconds: float
    result: object


ROWS = {}


def row(work, target, *arguments):
    """Register `function(*arguments) -> Race` as a line of the table."""

    def register(function):
        ROWS[work] = target, lambda: function(*arguments)
        return function

    return register


def timed(function, budget=2.0):
    """The median time after a warm-up, and the result."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 200):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), result


def best_time(function):
    """The best of a few runs, or a single long one."""
    times = []
    while sum(times) < (SLOW if len(times) < 2 else 0.4) and len(times) < 30:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def best_peer(race):
    """Each peer gets the better of threaded and single-threaded BLAS; slow ones get fewer runs."""
    trials = []
    for name, peer in race.peers.items():
        for threads in (None, 1):
            with threadpool_limits(threads):
                start = time.perf_counter()
                result = peer()
                seconds = time.perf_counter() - start
                if isinstance(result, Reported):
                    seconds, result = result.seconds, result.result
                elif seconds < SLOW:
                    seconds = timed(peer, budget=1.0)[0]
            trials.append((seconds * race.scale, name, result))
            if seconds > 4 * SLOW:
                break
    return min(trials, key=lambda trial: trial[0])


def duration(seconds):
    if seconds >= 1000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def machine():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return f"{names[0].partition(': ')[2] if names else platform.processor()}, {os.cpu_count()} cores"


def chosen(rows, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*", help="run only the rows whose name has one of these")
    words = parser.parse_args().words
    return {
        work: item
        for work, item in rows.items()
        if not words or any(w.lower() in work.lower() for w in words)
    }


def print_races(rows):
    print(
        f"{machine()}\n\n| Work | gpusel | Peer | Peer's time | Ratio | Target |\n|---|--:|---|--:|--:|--:|"
    )
    all_equal = True
    for work, (target, prepare) in rows.items():
        try:
            race = prepare()
        except ModuleNotFoundError as error:
            print(f"| {work} | not run: the peer {error.name} is not installed | | | | {target}× |")
            continue
        ours, result = timed(race.ours)
        theirs, peer, expected = best_peer(race)
        equal = race.agree(result, expected)
        all_equal &= equal
        verdict = ("" if theirs / ours >= target else " (missed)") + ("" if equal else " ANSWERS DIFFER")
        scaled = f" (1/{race.scale:.0f} of the work, scaled)" if race.scale != 1 else ""
        cells = (
            work,
            duration(ours),
            peer + scaled,
            duration(theirs),
            f"{theirs / ours:.1f}×",
            f"{target}×{verdict}",
        )
        print("| " + " | ".join(cells) + " |", flush=True)
    return all_equal
