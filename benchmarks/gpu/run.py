"""Checks gpusel on a GPU, times it beside PyTorch and the CPU, and writes the tables of docs/gpu.md.

It stops within --minutes; a job that did not finish is marked. It needs the extras "test" and "cuda12" or
"cuda13", and PyTorch. The exit status is 1 if a check fails or the devices' answers differ.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib

from gpusel.core.gpu import Gpu, get_gpu_error
from jobs import COHORT, JOBS

DIRECTORY = Path(__file__).parent
sys.path.append(str(DIRECTORY.parent))
from timing import duration, machine  # noqa: E402

PHASES = "kernels", "tests", "sanitizer", "first-calls", "jobs"
TEST_DIRECTORIES = (
    "gpu/test_devices.py",
    "core",
    "preprocess",
    "selectors",
    "classifiers",
    "evaluation",
    "study",
)
FAST_JOB_COUNT = len(JOBS) - 3
"""The remaining jobs get a process and a timeout each."""
SLOW_JOB_SECONDS = 75


class Runner:
    """Runs commands with one log file and one deadline."""

    def __init__(self, output_directory, seconds):
        self.log_path = output_directory / "log.txt"
        self.start = time.monotonic()
        self.deadline = self.start + seconds

    def run_command(self, *command, timeout=120, environment=None):
        """Return the exit status, or None after a timeout, and the standard output."""
        timeout = max(min(timeout, self.deadline - time.monotonic()), 0.01)
        command = list(map(str, command))
        try:
            process = subprocess.run(
                command, capture_output=True, timeout=timeout, env=environment, check=False
            )
            status, output, errors = process.returncode, process.stdout, process.stderr
        except subprocess.TimeoutExpired as expired:
            status, output, errors = None, expired.stdout or b"", expired.stderr or b""
        with self.log_path.open("ab") as log:
            header = f"$ {' '.join(command)}\n[status {status} at {time.monotonic() - self.start:.0f} s]\n"
            log.write(header.encode() + output + errors)
        return status, output.decode()

    def run_in_parallel(self, commands):
        """Return a verdict on all of `commands`."""
        with ThreadPoolExecutor(len(commands)) as pool:
            statuses = {
                status for status, _ in pool.map(lambda command: self.run_command(*command), commands)
            }
        return "passed" if statuses == {0} else "FAILED" if statuses - {0, None} else "TIMED OUT"

    def collect_records(self, *arguments, **options):
        """What `measure.py` printed, merged by name."""
        records = defaultdict(dict)
        _, output = self.run_command(sys.executable, DIRECTORY / "measure.py", *arguments, **options)
        for record in map(json.loads, output.splitlines()):
            records[record["name"]] |= record
        return records


def run_checks(runner, phases):
    """Yield each check's name and verdict."""
    count = min(joblib.cpu_count(), 16)
    shares = [(sys.executable, DIRECTORY / "check_kernels.py", index, count) for index in range(count)]
    if "kernels" in phases:
        yield "Every kernel equals the CPU", runner.run_in_parallel(shares)
    if "tests" in phases:
        paths = [DIRECTORY.parents[1] / "tests" / name for name in TEST_DIRECTORIES]
        pytest = sys.executable, "-m", "pytest", "-q", "--tb=short", "-n", count, "-k", "cuda", *paths
        yield "The tests that take a device", runner.run_in_parallel([pytest])
    for tool in ("memcheck", "racecheck") if "sanitizer" in phases else ():
        sanitizer = "compute-sanitizer", "--error-exitcode=1", f"--tool={tool}", "--kernel-name=kns=gpusel"
        commands = [(*sanitizer, *share, "--sanitize") for share in shares]
        is_installed = shutil.which("compute-sanitizer")
        yield (
            f"compute-sanitizer's {tool}",
            runner.run_in_parallel(commands) if is_installed else "not installed",
        )


def format_first_calls(runner):
    yield "| A new process's first study of W | Time | Device |\n|---|--:|---|"
    with tempfile.TemporaryDirectory() as empty_directory:
        uncached = os.environ | {"NUMBA_CACHE_DIR": empty_directory, "CUPY_CACHE_DIR": empty_directory}
        for description, device, permutations, environment in [
            ('`"cuda"`, nothing compiled', "cuda", 0, uncached),
            ('`"cuda"`', "cuda", 0, None),
            ('`"cpu"`', "cpu", 0, None),
            ('`"auto"`', "auto", 0, None),
            ('`"auto"`, 1,000 permutations', "auto", 1000, None),
        ]:
            record = runner.collect_records("first-call", device, permutations, environment=environment)[
                "first call"
            ]
            yield f"| {description} | {format_seconds(record.get('seconds'))} | {record.get('device', '')} |"


def format_seconds(seconds, absent="not finished"):
    return absent if seconds is None else duration(seconds)


def format_job(name, record, baselines):
    job = JOBS[name]
    cpu = format_seconds(record.get("cpu")) + (" †" if job.cpu_sample else "")
    cells = [
        name + ("" if record.get("is_equal", True) else " (ANSWERS DIFFER)"),
        format_seconds(record.get("resident")),
        format_seconds(record.get("host"), ""),
        format_seconds(baselines[job.baseline].get("seconds"), ""),
        cpu,
        job.target,
    ]
    return f"| {' | '.join(cells)} |"


def format_jobs(runner):
    baselines = runner.collect_records("baselines")
    if copy_seconds := baselines["copy"].get("seconds"):
        bandwidth = 2 * 4 * COHORT[0] * COHORT[1] / copy_seconds
        yield f"Copying C on the GPU takes {duration(copy_seconds)}: {bandwidth / 1e9:,.0f} GB/s.\n"
    yield "| Work | On the GPU | From the host | PyTorch | CPU | Target |\n|---|--:|--:|--:|--:|---|"
    names = list(JOBS)
    groups = [(range(FAST_JOB_COUNT), 240)] + [
        ([i], SLOW_JOB_SECONDS) for i in range(FAST_JOB_COUNT, len(names))
    ]
    for indices, timeout in groups:
        records = runner.collect_records("jobs", *indices, timeout=timeout)
        yield from (format_job(names[index], records[names[index]], baselines) for index in indices)


def generate_report(runner, phases):
    yield f"{Gpu().describe()}; {machine()}\n\n| Check | Result |\n|---|---|"
    yield from (f"| {name} | {verdict} |" for name, verdict in run_checks(runner, phases))
    count = min(joblib.cpu_count(), 16)
    warm_ups = [
        (sys.executable, DIRECTORY / "measure.py", "warm-up", *range(i, len(JOBS), count))
        for i in range(count)
    ]
    yield f"| Each job runs on a sample | {runner.run_in_parallel(warm_ups)} |\n"
    if "first-calls" in phases:
        yield from format_first_calls(runner)
        yield ""
    if "jobs" in phases:
        yield from format_jobs(runner)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), help="for figures.md and log.txt")
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--only", nargs="+", choices=PHASES, default=PHASES)
    arguments = parser.parse_args()
    if error := get_gpu_error():
        parser.exit(2, f"No GPU: {error}.\n")
    arguments.out.mkdir(parents=True, exist_ok=True)
    runner = Runner(arguments.out, 60 * arguments.minutes)
    runner.log_path.write_bytes(b"")
    figures_path = arguments.out / "figures.md"
    with tempfile.TemporaryDirectory() as data_directory, figures_path.open("w", encoding="utf-8") as figures:
        os.environ.setdefault("GPUSEL_BENCHMARK_DATA", data_directory)
        for line in generate_report(runner, arguments.only):
            print(line, flush=True)
            print(line, file=figures, flush=True)
    return any(word in figures_path.read_text("utf-8") for word in ("FAILED", "TIMED OUT", "DIFFER"))


if __name__ == "__main__":
    sys.exit(main())
