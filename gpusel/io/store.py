"""Reading the Zarr stores that `convert` writes; docs/formats.md describes them."""

import hashlib
import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError
from gpusel.core.progress import stage
from gpusel.core.threads import spread
from gpusel.io.disk import DiskArray, Raw
from gpusel.io.grid import ROWS, Grid

FORMAT_VERSION = 2
"""Version 1 has no checksum for each chunk."""
METADATA = "zarr.json"
SIDES = ("sample", "feature")
STORE_ENTRY = re.compile(r"zarr\.json|(X|(sample|feature)_(ids|notes))(/zarr\.json|/c(/\d+)*)?")
CODECS: list[dict[str, Any]] = [
    {"name": "transpose", "configuration": {"order": [1, 0]}},
    {"name": "bytes", "configuration": {"endian": "little"}},
]
"""Each feature's values lie together, uncompressed, so that one can be read without its chunk."""


def description(path: Path) -> dict[str, Any] | None:
    """What `convert` recorded last of all; None for anything but a finished store."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads((path / METADATA).read_bytes())["attributes"]["gpusel"])
    return None


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(f"The store {path} is damaged: {fault}. Copy or convert it again.")


def get_chunk_path(store_path: Path, chunk_index: int) -> Path:
    return store_path / f"X/c/0/{chunk_index}"


@lru_cache(maxsize=1 << 16)
def _compute_checksum(chunk_path: Path, *file_version: object) -> int:
    """Cached for each `file_version`, so that a process reads a whole chunk only once to verify it."""
    return zlib.crc32(chunk_path.read_bytes())


@dataclass(frozen=True)
class Chunks(Raw):
    """X, a file for each piece. Zarr itself would read whole chunks, and fill in a missing one silently."""

    digest: str = ""
    checksums: tuple[int, ...] = ()
    """The CRC-32 of each chunk file; empty if the store was verified as a whole."""

    def locate(self, piece: int) -> tuple[Path, int]:
        return get_chunk_path(self.path, piece), 0

    def damaged(self, file: Path) -> InputError:
        return _damaged(self.path, f"{file.relative_to(self.path)} is missing or has the wrong size")

    @property
    def chunk_count(self) -> int:
        return -(-self.shape[0] // self.per_piece)

    def _verify_chunk(self, chunk_index: int) -> None:
        chunk_path = get_chunk_path(self.path, chunk_index)
        try:
            status = chunk_path.stat()
            checksum = _compute_checksum(chunk_path, self.digest, status.st_mtime_ns, status.st_ctime_ns)
        except FileNotFoundError:
            raise self.damaged(chunk_path) from None
        if checksum != self.checksums[chunk_index]:
            raise _damaged(self.path, f"{chunk_path.relative_to(self.path)} does not match its checksum")

    def check(self) -> None:
        for piece in range(self.chunk_count):
            file = self.locate(piece)[0]
            if (
                not file.is_file()
                or file.stat().st_size != self.per_piece * self.shape[1] * self.dtype.itemsize
            ):
                raise self.damaged(file)

    def read(self, lines: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
        try:
            if self.checksums:
                spread(self._verify_chunk, np.flatnonzero(np.bincount(lines // self.per_piece)).tolist())
            super().read(lines, positions, out)
        finally:
            if (description(self.path) or {}).get("sha256") != self.digest:
                raise InputError(
                    f"The store {self.path} was replaced or moved after it was opened, or this machine "
                    "cannot see it. Read it again, from a folder that all workers share."
                )


def _open_chunks(path: Path, about: dict[str, Any]) -> Chunks:
    array = json.loads((path / "X" / METADATA).read_bytes())
    (n, p), (height, width) = array["shape"], array["chunk_grid"]["configuration"]["chunk_shape"]
    if array["codecs"] != CODECS or height != n:
        raise _damaged(path, "X has been rewritten with other chunks or codecs")
    dtype = np.dtype(array["data_type"]).newbyteorder("<")
    has_checksums = about["format_version"] > 1
    checksums = tuple(array["attributes"]["crc32"]) if has_checksums else ()
    chunks = Chunks(path.resolve(), (p, n), np.dtype(dtype.str), width, 0, about["sha256"], checksums)
    if has_checksums and len(checksums) != chunks.chunk_count:
        raise _damaged(path, f"X has {len(checksums):,} checksums for {chunks.chunk_count:,} chunks")
    chunks.check()
    return chunks


def _verify_digest(chunks: Chunks, text_arrays: list[list[Any]]) -> None:
    """Compare the whole content with the store's SHA-256, which is the only checksum of version 1."""
    (feature_count, sample_count), digest = chunks.shape, hashlib.sha256()
    with stage("Verifying the version 1 store", chunks.chunk_count) as advance:
        for chunk_index in range(chunks.chunk_count):
            width = min(chunks.per_piece, feature_count - chunk_index * chunks.per_piece)
            with get_chunk_path(chunks.path, chunk_index).open("rb") as file:
                digest.update(file.read(width * sample_count * chunks.dtype.itemsize))
            advance(1)
    for cells in filter(None, text_arrays):
        digest.update(json.dumps(cells).encode())
    if digest.hexdigest() != chunks.digest:
        raise _damaged(chunks.path, "its content does not match its checksum")


def _text(path: Path, name: str, shape: tuple[int, ...]) -> list[Any]:
    import zarr

    array = zarr.open_array(path / name, mode="r")
    if array.shape != shape or array.nchunks_initialized != array.nchunks:
        raise _damaged(path, f"{name} is incomplete")
    return np.asarray(array[...]).tolist()


def _grid(path: Path, about: dict[str, Any]) -> Grid:
    chunks = _open_chunks(path, about)
    values, ids, notes, text_arrays = DiskArray.of(chunks).T, [], [], []
    for side, count in zip(SIDES, values.shape, strict=True):
        names, has_ids = about[side]["notes"], about[side]["has_ids"]
        id_cells = _text(path, f"{side}_ids", (count,)) if has_ids else []
        ids.append(pd.Index(id_cells) if has_ids else pd.RangeIndex(count))
        cells = _text(path, f"{side}_notes", (len(names), count)) if names else []
        notes.append(dict(zip(names, cells, strict=True)))
        text_arrays += [id_cells, cells]
    if not chunks.checksums:
        _verify_digest(chunks, text_arrays)
    # As it lay in the original, so that the same rules decide where the samples are.
    rows = about["stored_axis"]
    return Grid(
        path,
        values if rows == ROWS else values.T,
        (ids[rows], ids[1 - rows]),
        (notes[rows], notes[1 - rows]),
        **about["original"],
    )


def read_store(path: Path, detection_p: float) -> Grid:
    if (about := description(path)) is None:
        raise InputError(
            f"{path} is a folder, but not a finished store from gpusel convert. Give a matrix file, or "
            "convert it again. Pass another program's Zarr array as X in Python: zarr.open_array(path)."
        )
    if about.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"The store {path} has format version {about.get('format_version')!r}, and this gpusel reads "
            f"versions 1 to {FORMAT_VERSION}. Upgrade gpusel, or convert the matrix again."
        )
    try:
        grid = _grid(path, about)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise _damaged(path, str(error).partition("\n")[0]) from error
    if grid.detection_p not in (None, detection_p):
        raise InputError(
            f"{path} was converted with a detection p of {grid.detection_p:g}, not {detection_p:g}. "
            f"Give --detection-p {grid.detection_p:g} (detection_p= in Python), or convert it again."
        )
    return grid
