"""The CUDA forms of the thread-block primitives, and compilation. The only file that imports `numba.cuda`."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from numba import cuda, float64, int64

from gpusel_kernels import lanes
from gpusel_kernels.compiler import ROUTINES, Array, Crew, Kernel
from gpusel_kernels.cuda_abi import BinaryKernel, Signature, count_parameters

WARP_SIZE = 32
GROUP_SIZE = 8
"""Lanes that share one dot product. Together they load 64 consecutive bytes of a row."""
FULL_WARP_MASK = 0xFFFFFFFF

# Resolved at link time. With `blockDim.x` as its step, each loop would start with a 64-bit division.
_get_block_size = cuda.declare_device("get_block_size", "int64()", abi="c")


def worker(crew: Crew) -> int:
    return cuda.blockIdx.x


def workers(crew: Crew) -> int:
    return cuda.gridDim.x


def lane() -> int:
    return cuda.threadIdx.x


def width() -> int:
    return _get_block_size()


def barrier() -> None:
    cuda.syncthreads()


def total(value: float) -> float:
    result = float64(value)
    distance = WARP_SIZE // 2
    while distance > 0:
        result += cuda.shfl_xor_sync(FULL_WARP_MASK, result, distance)
        distance >>= 1
    if _get_block_size() > WARP_SIZE:
        # Sized at launch: a static shared array fails to link once two routines use it.
        warp_results = cuda.shared.array(0, float64)
        if cuda.threadIdx.x % WARP_SIZE == 0:
            warp_results[cuda.threadIdx.x // WARP_SIZE] = result
        cuda.syncthreads()
        result = 0.0
        for warp in range(_get_block_size() // WARP_SIZE):
            result += warp_results[warp]
    else:
        # A multiplication fused into the first addition would leave the lanes different last bits.
        result = cuda.shfl_sync(FULL_WARP_MASK, result, 0)
    cuda.syncthreads()
    return result


def highest(value: int) -> int:
    result = int64(value)
    distance = WARP_SIZE // 2
    while distance > 0:
        result = max(result, cuda.shfl_xor_sync(FULL_WARP_MASK, result, distance))
        distance >>= 1
    if _get_block_size() > WARP_SIZE:
        warp_results = cuda.shared.array(0, int64)
        if cuda.threadIdx.x % WARP_SIZE == 0:
            warp_results[cuda.threadIdx.x // WARP_SIZE] = result
        cuda.syncthreads()
        for warp in range(_get_block_size() // WARP_SIZE):
            result = max(result, warp_results[warp])
    cuda.syncthreads()
    return result


def get_group_size() -> int:
    return GROUP_SIZE


def sum_group(value: float) -> float:
    result = float64(value)
    distance = GROUP_SIZE // 2
    while distance > 0:
        result += cuda.shfl_xor_sync(FULL_WARP_MASK, result, distance)
        distance >>= 1
    return result


def claim_slot(counter: Array) -> int:
    return cuda.atomic.add(counter, 0, 1)


CUDA_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    lanes.worker: worker,
    lanes.workers: workers,
    lanes.lane: lane,
    lanes.width: width,
    lanes.barrier: barrier,
    lanes.total: total,
    lanes.highest: highest,
    lanes.get_group_size: get_group_size,
    lanes.sum_group: sum_group,
    lanes.claim_slot: claim_slot,
}


@cache
def _register(function: Callable[..., Any]) -> None:
    from numba.cuda.extending import overload

    form = CUDA_FORMS.get(function, function)
    overload(function, target="cuda", strict=False)(lambda *args: form)


@cache
def _load_compiler() -> None:
    from numba.cuda.descriptor import cuda_target

    # numba-cuda 0.30 looks up this alias, which NumPy 2.5 removed, while it loads its array support.
    with patch.object(np, "row_stack", np.vstack, create=True):
        cuda_target.target_context.refresh()


def register_routines() -> None:
    """Make every routine imported so far callable from CUDA kernels."""
    _load_compiler()
    for function in [*CUDA_FORMS, *ROUTINES]:
        _register(function)


def compile_ptx(kernel: Kernel, signature: Signature, block_size: int, capability: tuple[int, int]) -> str:
    """Compile `kernel` for blocks of exactly `block_size` threads, a multiple of `WARP_SIZE`."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    register_routines()
    argument_types = [numba.types.UniTuple(int64, 2)]
    for dtype, dimension_count, is_contiguous in signature:
        argument_type = numba.from_dtype(np.dtype(dtype))
        if dimension_count > 0:
            argument_type = numba.types.Array(argument_type, dimension_count, "C" if is_contiguous else "A")
        argument_types.append(argument_type)
    options = {"cc": capability, "output": "ltoir"}
    body, _ = cuda.compile(
        kernel.body,
        tuple(argument_types),
        device=False,
        abi="numba",
        launch_bounds=block_size,
        **options,
    )
    constant, _ = cuda.compile(
        lambda: block_size, "int64()", abi_info={"abi_name": "get_block_size"}, **options
    )
    linker = Linker(
        ObjectCode.from_ltoir(body),
        ObjectCode.from_ltoir(constant),
        options=LinkerOptions(arch=_format_architecture(capability), link_time_optimization=True, ptx=True),
    )
    return linker.link("ptx").code.decode().rstrip("\0")


def _format_architecture(capability: tuple[int, int]) -> str:
    return "sm_{}{}".format(*capability)


def assemble_ptx(ptx: str, signature: Signature, capability: tuple[int, int]) -> BinaryKernel:
    """Assemble the output of `compile_ptx`, after checking that its parameters are those of `cuda_abi`."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    ((entry_name, parameters),) = re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx)
    if parameters.count(".param") != count_parameters(signature):
        raise RuntimeError(
            f"numba-cuda gave a kernel {parameters.count('.param')} parameters, and gpusel passes "
            f"{count_parameters(signature)}. This version of numba-cuda is not supported."
        )
    options = LinkerOptions(arch=_format_architecture(capability))
    return BinaryKernel(
        entry_name, Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code
    )
