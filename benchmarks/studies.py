"""Whole studies of W on the CPU, beside the same calls in another checkout, such as the last release.

Usage: studies.py OTHER_CHECKOUT
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import gpusel
from inputs import wide
from timing import duration, machine, timed

# The options of each study, and its target ratio.
STUDIES = {
    "The default study": ({}, 1.5),
    "The same with 40 permutations": ({"permutations": 40}, 2.5),
    "A study by `lasso`": ({"method": "lasso"}, None),
}


def measure_studies():
    """Print each study's time and answer as a line of JSON."""
    X, y = wide()
    for options, _ in STUDIES.values():

        def run_study(options=options):
            summary = gpusel.discover(X, y, device="cpu", **options).summary
            return [summary[key] for key in ("panel", "fold_sizes", "nested", "permutation")]

        if "permutations" in options:
            start = time.perf_counter()
            answer = run_study()
            print(json.dumps([time.perf_counter() - start, answer]))
        else:
            print(json.dumps(timed(run_study)))


def measure_checkout(checkout):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "kernels")])}
    output = subprocess.check_output([sys.executable, __file__, "--measure"], env=environment)
    return [json.loads(line) for line in output.splitlines()]


def print_comparison(other_checkout):
    print(f"{machine()}\n\n| Work | gpusel | The other checkout | Ratio | Target |\n|---|--:|--:|--:|--:|")
    results = zip(measure_checkout(Path(__file__).parents[1]), measure_checkout(other_checkout), strict=True)
    for (name, (_, target)), ((seconds, answer), (other_seconds, expected)) in zip(
        STUDIES.items(), results, strict=True
    ):
        ratio = other_seconds / seconds
        verdict = "" if target is None else f"{target}×{'' if ratio >= target else ' (missed)'}"
        if answer != expected:
            verdict += " ANSWERS DIFFER"
        print(f"| {name} | {duration(seconds)} | {duration(other_seconds)} | {ratio:.1f}× | {verdict} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--measure":
        measure_studies()
    else:
        print_comparison(Path(sys.argv[1]).resolve())
