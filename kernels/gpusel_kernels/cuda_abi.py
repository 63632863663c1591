"""How arguments reach a compiled CUDA kernel. Nothing here imports the compiler.

Numba's own dispatcher wraps every array anew at each launch, and has to be imported even when the
kernel is cached. Passing the flat parameters to the driver avoids both costs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Signature = tuple[tuple[str, int, bool], ...]
"""Each argument's dtype character, its number of dimensions (0 for a scalar), and whether it is C-ordered."""

SHARED_BYTES = 8 * 32
"""Dynamic shared memory of a block: one partial reduction for each of at most 32 warps."""


class BinaryKernel(NamedTuple):
    entry_name: str
    cubin: bytes


def flatten_arguments(block_count: int, arguments: Sequence[Any]) -> tuple[Signature, tuple[Any, ...]]:
    """The signature of CuPy arrays and scalars, and the kernel's parameters, which start with the `Crew`."""
    signature = []
    parameters: list[Any] = [0, block_count]
    for argument in arguments:
        if isinstance(argument, np.generic | int | float):
            scalar = np.asarray(argument)[()]
            signature.append((scalar.dtype.char, 0, True))
            parameters.append(scalar)
        else:
            signature.append((argument.dtype.char, argument.ndim, argument.flags.c_contiguous))
            # Numba's array structure starts with two pointers to host objects, which a kernel never reads.
            parameters += 0, 0, argument.size, argument.itemsize, argument.data.ptr
            parameters += argument.shape + argument.strides
    return tuple(signature), tuple(parameters)


def count_parameters(signature: Signature) -> int:
    return 2 + sum(5 + 2 * dimension_count if dimension_count else 1 for _, dimension_count, _ in signature)
