"""Takes measurements in a process of its own, and prints each as a line of JSON.

Usage: measure.py jobs INDEX... | baselines | warm-up INDEX... | first-call DEVICE PERMUTATIONS
"""

import json
import logging
import statistics
import sys
import time
import warnings
from functools import partial

import gpusel
from jobs import COHORT, JOBS, METHYLOME, load_data

REPEAT_SECONDS = 0.3
LONG_SECONDS = 6


def print_record(name, **values):
    print(json.dumps({"name": name, **values}), flush=True)


def measure_seconds(function, synchronize):
    """The median time after a first call, and the result. A long first call is not repeated."""
    times = []
    while not times or (times[0] < LONG_SECONDS and sum(times[1:]) < REPEAT_SECONDS and len(times) < 20):
        synchronize()
        start = time.perf_counter()
        result = function()
        synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


def measure_jobs(*indices):
    import cupy

    measure = partial(measure_seconds, synchronize=cupy.cuda.Device().synchronize)
    for name, job in (list(JOBS.items())[int(index)] for index in indices):
        X, y = load_data(*job.shape)
        resident = cupy.asarray(X)
        if job.cpu_sample:
            job.cpu_sample[0](resident, y, "cuda")
        seconds, answer = measure(partial(job.run, resident, y, "cuda"))
        print_record(name, resident=seconds)
        del resident
        if X.nbytes > 1e8:
            print_record(name, host=measure(partial(job.run, X, y, "cuda"))[0])
        run, scale = job.cpu_sample or (job.run, 1)
        seconds, expected = measure(partial(run, X, y, "cpu"))
        print_record(name, cpu=seconds * scale, is_equal=answer == expected)


def measure_baselines():
    import torch

    import torch_baseline

    def measure(name, function, scale=1):
        function()
        print_record(name, seconds=scale * measure_seconds(function, torch.cuda.synchronize)[0])

    X, y = (torch.tensor(values, device="cuda").float() for values in load_data(*COHORT))
    measure("copy", X.clone)
    measure("t test", partial(torch_baseline.rank_by_t, X, y))
    measure("ridge", partial(torch_baseline.fit_ridge, X, y))
    values, labels = load_data(*METHYLOME)
    X = torch.tensor(values, device="cuda")
    measure("study", partial(torch_baseline.run_nested, X, *torch_baseline.make_sets(labels, 1)))
    measure("permutations", partial(torch_baseline.run_nested, X, *torch_baseline.make_sets(labels, 100)), 10)


def warm_up(*indices):
    """Simulate the jobs' data, and compile what they need on a small part of it."""
    for job in (list(JOBS.values())[int(index)] for index in indices):
        X, y = load_data(*job.shape)
        if job.shape[1] > 100_000:
            for device in "cuda", "cpu":
                (job.cpu_sample or [job.run])[0](X[:, :40_000].copy(), y, device)


def measure_first_call(device, permutations):
    X, y = load_data(*METHYLOME)
    discover = gpusel.discover
    start = time.perf_counter()
    summary = discover(X, y, device=device, permutations=int(permutations)).summary
    print_record("first call", seconds=time.perf_counter() - start, device=summary["device"])


COMMANDS = {
    "jobs": measure_jobs,
    "baselines": measure_baselines,
    "warm-up": warm_up,
    "first-call": measure_first_call,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("gpusel").setLevel(logging.ERROR)
    COMMANDS[sys.argv[1]](*sys.argv[2:])
