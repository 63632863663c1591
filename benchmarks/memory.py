"""Peak resident memory of whole processes on a 1,580 × 485,577 float32 matrix (Linux)."""

import multiprocessing
import resource
import time

import numpy as np

import gpusel
from gpusel.selectors import MCFS, METHODS
from timing import chosen

SHAPE = 1580, 485_577
JOBS = {
    **{f"rank, {name}": ("rank", {"method": name}) for name in METHODS if name not in ("paired-t", "mcfs")},
    "rank, paired-t": ("rank", {"method": "paired-t", "groups": np.arange(SHAPE[0]) // 2}),
    "rank, mcfs with 2,000 projections": ("rank", {"method": MCFS(n_projections=2000)}),
    "discover, defaults": ("discover", {}),
    "discover, one incomplete sample left out": ("discover", {"preprocess": "max-sample-missing:0.5"}),
    "discover, quantile": ("discover", {"preprocess": "quantile", "cv": 3, "inner_cv": 2}),
    "discover, lasso": ("discover", {"method": "lasso", "cv": 3, "inner_cv": 2}),
    "discover, variance:20000,ridge": (
        "discover",
        {"method": "variance:20000,ridge", "cv": 3, "inner_cv": 2},
    ),
    "discover, anova:1000,sirrfe, svm": ("discover", {"method": "anova:1000,sirrfe", "classifier": "svm"}),
}


def measure(work, function, settings):
    data = gpusel.simulate(*SHAPE)
    if "incomplete" in work:
        data.X.iloc[0] = np.nan
    start = time.perf_counter()
    getattr(gpusel, function)(data.X, data.y, device="cpu", **settings)
    extra = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - 4 * SHAPE[0] * SHAPE[1]) / 1e9
    print(
        f"| {work} | {time.perf_counter() - start:.1f} s | {extra:.2f} GB{' (missed)' * (extra > 1)} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Work | Time | Peak above the matrix (bound: 1 GB) |\n|---|--:|--:|", flush=True)
    for work, job in chosen(JOBS, __doc__).items():
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(work, *job))
        process.start()
        process.join()
