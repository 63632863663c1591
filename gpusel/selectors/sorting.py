"""Blocks of sorted columns, which all the training sets that share a matrix can use."""

import numpy as np

from gpusel.core.device import Device
from gpusel.core.matrix import Block, Matrix
from gpusel.core.moments import refuse_infinities
from gpusel_kernels import ranks
from gpusel_kernels.compiler import Array


def sorted_bytes(matrix: Matrix) -> int:
    """The memory that a sorted column takes."""
    return 12 * matrix.n_copies * matrix.n_samples


def sort_block(matrix: Matrix, block: Block) -> tuple[Array, Array]:
    """The ascending values and their rows, both S × tiles × samples × tile."""
    device, (count, n_samples, _) = matrix.device, block.values.shape
    tile = min(ranks.TILE, block.width)
    shape = (count, -(-block.width // tile), n_samples, tile)
    ascending, origins = device.empty(shape, block.values.dtype), device.empty(shape, "int32")
    faults = device.full((1,), 0, "int64")
    device.launch(
        ranks.sort_columns,
        count * shape[1],
        block.values,
        block.first,
        block.width,
        faults,
        ascending,
        origins,
    )
    if device.to_host(faults)[0]:
        refuse_infinities(matrix, block)
    return ascending, origins


def codes_by_origin(device: Device, codes: np.ndarray) -> Array:
    """T × n class codes, with a last −1 for the row that missing values are said to come from."""
    return device.asarray(np.pad(codes, ((0, 0), (0, 1)), constant_values=-1), "int32")
