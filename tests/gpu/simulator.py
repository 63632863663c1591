"""Runs one self-check in Numba's CUDA simulator. Numba reads the switch on import, so this is a script.

Usage: NUMBA_ENABLE_CUDASIM=1 python simulator.py CHECK [--without-barriers] [--one-warp]
"""

import sys
import threading

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernelapi import FakeCUDAModule

from gpusel.core.device import CPU, Device
from gpusel.study.selfcheck import CHECKS, Problem, agree
from gpusel_kernels import cuda as cuda_forms
from gpusel_kernels.cuda_abi import SHARED_BYTES

BLOCK_SIZE = 4
WARP_SIZE = BLOCK_SIZE if "--one-warp" in sys.argv else 2
SHUFFLE_TIMEOUT_SECONDS = 60


class Simulated(Device):
    lanes = BLOCK_SIZE

    def empty(self, shape, dtype="float64"):
        # A kernel that reads what nobody wrote must not get lucky.
        return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 10**6, dtype)

    def read_only(self, values):
        return values.copy()

    def launch(self, kernel, jobs, *args, lanes=None):
        super().launch(kernel, 2, *args)

    def map(self, function, items):
        return [function(item) for item in items]

    def count_workers(self, lanes=None):
        return 2

    def _run(self, kernel, workers, args, lanes):
        cuda.jit(kernel.body)[workers, lanes, 0, SHARED_BYTES]((-1, -1), *args)


def add_warp_shuffle():
    """The simulator has no shuffles. This one synchronises only the lanes of a warp, as a GPU's does."""
    barriers = [threading.Barrier(WARP_SIZE) for _ in range(BLOCK_SIZE // WARP_SIZE)]
    registers = [None] * BLOCK_SIZE

    def exchange(lane, value, source_lane):
        registers[lane] = value
        barriers[lane // WARP_SIZE].wait(SHUFFLE_TIMEOUT_SECONDS)
        result = registers[source_lane]
        barriers[lane // WARP_SIZE].wait(SHUFFLE_TIMEOUT_SECONDS)
        return result

    def shuffle_xor(module, mask, value, distance):
        return exchange(module.threadIdx.x, value, module.threadIdx.x ^ distance)

    def shuffle(module, mask, value, source):
        return exchange(module.threadIdx.x, value, module.threadIdx.x // WARP_SIZE * WARP_SIZE + source)

    FakeCUDAModule.shfl_xor_sync = shuffle_xor
    FakeCUDAModule.shfl_sync = shuffle


def use_cuda_forms(barriers):
    """The simulator runs plain Python, which knows nothing of overloads: rebind the helpers by name."""
    add_warp_shuffle()
    cuda_forms.WARP_SIZE = WARP_SIZE
    cuda_forms.GROUP_SIZE = 2
    cuda_forms._get_block_size = lambda: BLOCK_SIZE
    forms = {plain: cuda.jit(device=True)(form) for plain, form in cuda_forms.CUDA_FORMS.items()}
    for name, module in list(sys.modules.items()):
        if name.startswith("gpusel_kernels."):
            for plain, form in forms.items():
                if getattr(module, plain.__name__, None) is plain and (
                    barriers or plain.__name__ != "barrier"
                ):
                    setattr(module, plain.__name__, form)


def main(name, *flags):
    problem = Problem(n_samples=12, n_features=11)
    expected = CHECKS[name](problem, CPU)
    use_cuda_forms(barriers="--without-barriers" not in flags)
    # The simulator polls its lanes, and frequent switches also give races their chance.
    sys.setswitchinterval(1e-5)
    actual = CHECKS[name](problem, Simulated())
    print("equal" if agree(actual, expected) else f"different:\n{actual}\n{expected}")


if __name__ == "__main__":
    main(*sys.argv[1:])
