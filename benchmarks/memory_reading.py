"""Peak resident memory of a whole process that reads W from text (Linux)."""

import multiprocessing
import re
import tempfile
from pathlib import Path

import gpusel
from rows_reading import write_files


def measure(matrix, sheet, samples_in):
    X = gpusel.read(matrix, sheet, "label").X
    # Unlike ru_maxrss, this does not start from the parent's peak.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    bound = 2 * 4 * X.size / 1e9 + 0.5
    print(f"| {samples_in} | {peak:.2f} GB{' (missed)' * (peak > bound)} | {bound:.2f} GB |", flush=True)


if __name__ == "__main__":
    print("| Samples in | Peak | Bound: 2 × the float32 matrix + 0.5 GB |\n|---|--:|--:|", flush=True)
    for samples_in in ("columns", "rows"):
        with tempfile.TemporaryDirectory() as where:
            matrix, sheet = write_files(where, samples_in)[:2]
            process = multiprocessing.get_context("spawn").Process(
                target=measure, args=(matrix, sheet, samples_in)
            )
            process.start()
            process.join()
