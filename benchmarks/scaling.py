"""Beyond one process's memory: a cluster's speed-up, and studies from a Zarr store under a cap (Linux)."""

import multiprocessing
import re
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gpusel
from gpusel.io.conversion import write_store
from gpusel.io.grid import ROWS, Grid
from timing import chosen

CAP = 4_000_000_000


def cluster():
    data, seconds = gpusel.simulate(158, 50_000), {}
    for workers in 1, 2:
        with gpusel.local_cluster(workers, "cpu") as client:
            for permutations in 2 * workers, 96:  # The first is a warm-up.
                start = time.perf_counter()
                gpusel.discover(data.X, data.y, permutations=permutations, client=client, device="cpu")
                seconds[workers] = time.perf_counter() - start
    print(
        f"96 permutations of 158 × 50,000: {seconds[1]:.1f} s on one worker, {seconds[2]:.1f} s on two; "
        f"{seconds[1] / seconds[2]:.2f}× (target: 1.7×)"
    )


def study_under_cap(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    warm_up = gpusel.simulate(40, 2000)
    gpusel.discover(warm_up.X, warm_up.y)
    start = time.perf_counter()
    data = gpusel.read(folder / "m.zarr", folder / "samples.csv", "label")
    study = gpusel.discover(data.X, data.y, device="cpu")
    found = time.perf_counter()
    study.save(folder / "out")
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    markers = sum(column % 1000 == 0 for column in study.panel.columns)
    print(
        f"| {data.X.shape[0]:,} × {data.X.shape[1]:,} | {found - start:.1f} s | "
        f"{time.perf_counter() - found:.1f} s | {peak:.2f} GB | {markers} of {len(study.panel)} |",
        flush=True,
    )


def store(n=4000):
    y, rng = np.arange(n) % 2, np.random.default_rng(0)

    def blocks(p):
        for start in range(0, p, 500):
            block = rng.random((500, n), np.float32)
            block[0] += 0.1 * y * (start % 1000 == 0 and start < 20_000)
            yield block.T

    print("| Store | Study | Report | Peak (cap: 4 GB) | Planted in the panel |\n|---|--:|--:|--:|--:|")
    for p in 93_500, 935_000:
        with tempfile.TemporaryDirectory() as where:
            samples, folder = [f"s{i}" for i in range(n)], Path(where)
            ids = pd.Index(samples), pd.Index([f"cg{j}" for j in range(p)])
            write_store(folder / "m.zarr", Grid(folder, [], ids, sample_axis=ROWS), ROWS, blocks(p))
            pd.DataFrame({"sample": samples, "label": y}).to_csv(folder / "samples.csv", index=False)
            process = multiprocessing.get_context("spawn").Process(target=study_under_cap, args=(folder,))
            process.start()
            process.join()


if __name__ == "__main__":
    for job in chosen({"cluster": cluster, "store": store}, __doc__).values():
        job()
