"""Whole commands in fresh processes, start-up included, beside a script that uses pandas and scikit-learn."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gpusel
from rows_reading import write_csv
from timing import duration

SCRIPT = """
import pandas as pd
from sklearn.feature_selection import f_classif
X = pd.read_csv("m.csv", index_col=0).T
f, p = f_classif(X, pd.read_csv("s.csv", index_col=0)["label"][X.index])
print(pd.DataFrame({"f": f, "p": p}, X.columns).sort_values("p").to_csv(sep="\\t"))
"""
FILES = "m.csv --samples s.csv --label label"


def run(folder, *arguments, repeats=3, **variables):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        options = {"cwd": folder, "env": os.environ | variables, "capture_output": True, "check": True}
        subprocess.run([sys.executable, *arguments], **options)
        times.append(time.perf_counter() - start)
    return duration(min(times))


def command(folder, text, **options):
    return run(folder, "-m", "gpusel", *text.split(), **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"--help: {command(folder, '--help')}; import: {run(folder, '-c', 'import gpusel.api')}")
        first = command(folder, "demo", repeats=1, NUMBA_CACHE_DIR=folder)
        print(f"demo: {first} with compilation, then {command(folder, 'demo')}")
        print(
            "| Matrix | rank | The script | run | convert | rank from the store | predict |\n|---|"
            + "--:|" * 6
        )
        for shape in (40, 2000), (5000, 2000), (158, 485_577):
            data = gpusel.simulate(*shape)
            write_csv(data.X, Path(folder, "m.csv"), "columns")
            data.samples.to_csv(Path(folder, "s.csv"))
            times = [command(folder, f"rank {FILES}"), run(folder, "-c", SCRIPT, repeats=2)]
            for text in (
                f"run {FILES} --out out --overwrite",
                "convert m.csv m.zarr --samples s.csv --overwrite",
                f"rank {FILES.replace('m.csv', 'm.zarr')}",
                "predict out m.csv",
            ):
                times.append(command(folder, text, repeats=2))
            print(f"| {shape[0]:,} × {shape[1]:,} | {' | '.join(times)} |", flush=True)
