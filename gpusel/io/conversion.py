"""Writing a matrix into a Zarr store, in bounded memory."""

import glob
import hashlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.core.cleanup import ensure_cleanup
from gpusel.core.errors import InputError, check_number, some
from gpusel.core.progress import notice, stage
from gpusel.io import disk
from gpusel.io.files import File
from gpusel.io.formats import read_matrix, read_sheet
from gpusel.io.grid import COLUMNS, ROWS, Axis, Grid, SamplesIn, axis_named, storage
from gpusel.io.joining import join
from gpusel.io.reader import as_paths
from gpusel.io.signals import DETECTION_P
from gpusel.io.store import CODECS, FORMAT_VERSION, METADATA, SIDES, STORE_ENTRY, description, get_chunk_path

ORIGINAL = ("sample_axis", "usual_axis", "settled_axis", "id_name", "detection_p")
"""What a Grid knows besides its values and text."""


def _check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if description(out) is None:
        raise InputError(f"{out} exists and is not a store, so it is never replaced. Choose another name.")
    if not overwrite:
        raise InputError(
            f"{out} already holds a store. Choose another name, or ask to overwrite it (--overwrite, or "
            "overwrite=True)."
        )
    entries = (path.relative_to(out).as_posix() for path in out.rglob("*") if path.name != ".DS_Store")
    if others := sorted(entry for entry in entries if not STORE_ENTRY.fullmatch(entry)):
        raise InputError(f"{out} holds {some(others)} besides the store. Move them, or choose another name.")


@contextmanager
def _stage_store(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a path for a store, which is renamed to `out` on success. Its parent is scratch space."""
    out = out.resolve()
    _check_destination(out, overwrite)
    prefix = f"{out.name}.partial-"
    if left := sorted(out.parent.glob(glob.escape(prefix) + "*")):
        notice(f"Unless another conversion is running, {some(left)} can be deleted.")
    scratch = out.with_name(prefix + secrets.token_hex(8))
    new, old = scratch / "new", scratch / "old"

    def remove_scratch() -> None:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(scratch, ignore_errors=True)

    with ensure_cleanup(remove_scratch), disk.writing(out.parent):
        scratch.mkdir(parents=True)
        yield new
        # Some disks say that they are full only now, and a power cut must not leave empty files.
        for path in filter(Path.is_file, new.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        _check_destination(out, overwrite)
        if out.exists():
            out.rename(old)
        new.rename(out)


def _in_widths(blocks: Iterable[np.ndarray], shape: tuple[int, int], width: int) -> Iterator[np.ndarray]:
    """The same columns, `width` at a time, in one reused buffer."""
    (n, p), filled = shape, 0
    chunk = np.empty((n, width), storage(n * p), "F")
    for block in blocks:
        while count := min(block.shape[1], width - filled):
            with np.errstate(over="ignore"):
                chunk[:, filled : filled + count] = block[:, :count]
            block, filled = block[:, count:], (filled + count) % width
            if not filled:
                yield chunk
    if filled:
        yield chunk[:, :filled]


def _write_entry(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_store(path: Path, grid: Grid, axis: Axis, blocks: Iterable[np.ndarray]) -> None:
    """`grid` gives all but the values, which are samples × features. Its samples lie along `axis`."""
    import zarr
    from zarr.codecs import ZstdCodec
    from zarr.storage import MemoryStore

    n, p = len(grid.ids[axis]), len(grid.ids[1 - axis])
    dtype, digest = storage(n * p), hashlib.sha256()
    width = min(disk.lines_per_piece(n, dtype), p)
    # Zarr writes from background threads, which could create files again after an interrupt has removed
    # them. So it encodes the metadata and text in memory, and only this thread writes to the disk.
    entries: dict[str, Any] = {}
    group = zarr.create_group(MemoryStore(entries), zarr_format=3)
    # Every chunk gets a file, so that a missing one is known to be lost.
    options: dict[str, Any] = {"config": {"write_empty_chunks": True}}
    X = group.create_array(
        "X",
        shape=(n, p),
        dtype=dtype,
        chunks=(n, width),
        fill_value=np.nan,
        filters=CODECS[:1],
        serializer=CODECS[1],
        compressors=None,
        dimension_names=SIDES,
        **options,
    )
    checksums = []
    with stage("Writing the store", p) as advance:
        for chunk_index, chunk in enumerate(_in_widths(blocks, (n, p), width)):
            digest.update(chunk.T.data)
            padding = np.full((width - chunk.shape[1], n), np.nan, dtype)
            content = np.concatenate([chunk.T, padding], dtype=np.dtype(dtype).newbyteorder("<")).tobytes()
            _write_entry(get_chunk_path(path, chunk_index), content)
            checksums.append(zlib.crc32(content))
            advance(chunk.shape[1])
    X.attrs["crc32"] = checksums

    about: dict[str, Any] = {"format_version": FORMAT_VERSION, "stored_axis": axis}
    about["original"] = {name: getattr(grid, name) for name in ORIGINAL}
    for side, along in zip(SIDES, (axis, 1 - axis), strict=True):
        about[side] = {"has_ids": grid.has_ids(along), "notes": list(grid.notes[along])}
        texts = {
            "ids": grid.ids[along].tolist() if grid.has_ids(along) else [],
            "notes": [list(cells) for cells in grid.notes[along].values()],
        }
        for kind, cells in texts.items():
            if cells:
                text, zstd = np.array(cells, np.dtypes.StringDType()), ZstdCodec(checksum=True)
                group.create_array(
                    f"{side}_{kind}", data=text, chunks=text.shape, compressors=zstd, **options
                )
                digest.update(json.dumps(cells).encode())
    group.attrs["gpusel"] = about | {"sha256": digest.hexdigest()}
    # The root's metadata marks the store as complete, so it is written last.
    for name in sorted(entries, key=lambda name: name == METADATA):
        _write_entry(path / name, entries[name].to_bytes())


def _one(given: File, name: str) -> Path:
    if len(paths := as_paths(given)) != 1:
        raise InputError(f"{name} must be one path; got {len(paths)}. Convert each matrix by itself.")
    return paths[0]


def _column_blocks(grid: Grid, axis: Axis) -> Iterator[np.ndarray]:
    n, p = len(grid.ids[axis]), len(grid.ids[1 - axis])
    step = max(disk.CROSSWISE_BYTES // (4 * n), 1)
    for start in range(0, p, step):
        features = np.zeros(p, bool)
        features[start : start + step] = True
        yield grid.values(axis, np.ones(n, bool), features, "F")


def convert(
    matrix: File,
    out: File,
    samples: File | None = None,
    *,
    samples_in: SamplesIn | str | None = None,
    detection_p: float = DETECTION_P,
    overwrite: bool = False,
) -> Path:
    """Stream any matrix that `read` takes into the Zarr store `out`, which `read` then takes in its place.

    The sheet `samples`, or `samples_in`, settles which way round the matrix lies; without either, the store
    is laid out for samples along the shorter side. Betas with a detection p-value above `detection_p` are
    stored as missing. `overwrite` replaces an earlier store, and nothing else.
    """
    path, store = _one(matrix, "matrix"), _one(out, "out")
    threshold, axis = check_number("detection_p", detection_p, 0, 1), axis_named(samples_in)
    with _stage_store(store, overwrite) as new:
        sheet = None if samples is None else read_sheet(_one(samples, "samples"), None)
        with stage(f"Reading {path.name}"):
            grid = read_matrix(path, threshold, scratch=new.parent)
        if grid.sample_axis is not None:
            axis = grid.sample_axis
        elif axis is None and sheet is not None:
            axis = join(grid, sheet, [COLUMNS, ROWS], None, shared=False)[0]
        elif axis is None:
            axis = grid.settled_axis
        grid = replace(grid, settled_axis=axis)
        if axis is None:
            axis = COLUMNS if len(grid.ids[COLUMNS]) <= len(grid.ids[ROWS]) else ROWS
        write_store(new, grid, axis, _column_blocks(grid, axis))
    return store
