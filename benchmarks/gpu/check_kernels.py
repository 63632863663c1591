"""Runs a share of the self-checks on the GPU, so that several processes can compile at once.

Usage: check_kernels.py INDEX COUNT [--sanitize]. With --sanitize it only launches the kernels, for
compute-sanitizer to watch.
"""

import sys

import cupy

from gpusel.core.gpu import Gpu
from gpusel.study.selfcheck import CHECKS, Problem, matches_cpu


def main(index, count, flag=None):
    is_correct = True
    for name in list(CHECKS)[int(index) :: int(count)]:
        if flag == "--sanitize":
            # Within CuPy's pool, a read past the end of an array would go unnoticed.
            cupy.cuda.set_allocator(None)
            CHECKS[name](Problem(42, 140), Gpu())
            print(f"{name}: ran", flush=True)
        else:
            is_equal = matches_cpu(name, Gpu())
            is_correct &= is_equal
            print(f"{name}: {'ok' if is_equal else 'DIFFERS from the CPU'}", flush=True)
    return is_correct


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
