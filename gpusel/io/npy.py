"""NumPy arrays, which have no ids."""

import errno
from pathlib import Path

import numpy as np

from gpusel.io.disk import DiskArray, Raw, lines_per_piece
from gpusel.io.files import check_shape
from gpusel.io.grid import ROWS, Grid


def _open_on_disk(path: Path) -> np.ndarray | DiskArray:
    """Without a memory map, which a limit on the address space could forbid."""
    with path.open("rb") as file:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        )
        shape, is_fortran_order, dtype = read_header(file)
        offset = file.tell()
    if len(shape) != 2 or 0 in shape:
        # Grid.of refuses this shape.
        return np.broadcast_to(np.zeros((), dtype), shape)
    check_shape(path, *shape)
    line_count, line_length = shape[::-1] if is_fortran_order else shape
    values = DiskArray.of(
        Raw(path, (line_count, line_length), dtype, lines_per_piece(line_length, dtype), offset)
    )
    return values.T if is_fortran_order else values


def read_npy(path: Path, scratch: Path | None) -> Grid:
    try:
        values = _open_on_disk(path) if scratch else np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from error
        raise
    return Grid.of(path, values, usual_axis=ROWS)
