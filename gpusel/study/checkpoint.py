"""Finished work on disk, filed under a digest of everything that it depends on."""

import hashlib
import pickle
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from gpusel import __version__
from gpusel.core.errors import InputError, repeat_warnings
from gpusel.core.matrix import Block, Matrix
from gpusel.core.progress import notice, stage
from gpusel.io.results import write_whole
from gpusel_kernels.compiler import Array

Record = dict[str, np.ndarray]
"""The result of one fold or shuffle."""

WARNINGS = "warnings"


def _digest(matrix: Matrix) -> str:
    """Of the values and ids. Columns are summed alone, so that neither blocks nor workers matter."""
    device = matrix.device
    weights = np.random.default_rng(0).integers(1 << 63, size=matrix.n_samples, dtype=np.uint64) * 2 + 1

    def of_block(block: Block) -> Array:
        words = device.to_host(block.view)[0].view(np.uint32)
        sums = np.einsum("i,ij->j", weights, words).view(np.int64)
        return device.asarray(sums.reshape(block.width, -1).T)

    digest = hashlib.sha256(device.to_host(matrix.map_columns(of_block, matrix.n_samples)).tobytes())
    digest.update(repr(None if matrix.ids is None else np.asarray(matrix.ids).tolist()).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str

    @classmethod
    def of(cls, folder: Path, matrix: Matrix, *settings: Any) -> "Checkpoint":
        """`settings` are all that the work depends on, beside the matrix."""
        try:
            of_settings = joblib.hash((__version__, *settings), hash_name="sha1")
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                f"A checkpoint needs settings that can be pickled, to tell if they have changed: {error}."
            ) from error
        with stage("Taking the checksum of the matrix"):
            key = hashlib.sha256(f"{of_settings}{_digest(matrix)}".encode()).hexdigest()[:32]
        if any(folder.glob("*.*.*.npz")) and not any(folder.glob(f"{key}.*.npz")):
            notice(f"The unfinished work in {folder} had other data or settings, and is not used.")
        return cls(folder, key)

    def load(self, name: str, count: int) -> dict[int, Record]:
        """The units of this kind that are done."""
        records: dict[int, Record] = defaultdict(dict)
        for path in sorted(self.folder.glob(f"{self.key}.{name}.*.npz")):
            try:
                with path.open("rb") as file:
                    arrays = dict(np.load(file))
            except (zipfile.BadZipFile, ValueError, EOFError):
                continue  # Damaged, as by a power cut: that work is done again.
            repeat_warnings(arrays.pop(WARNINGS).tolist())
            for entry, array in arrays.items():
                unit, field = entry.split(":")
                records[int(unit)][field] = array
        if records:
            notice(f"Resuming: {len(records):,} of {count:,} {name} were already done.")
        return dict(records)

    def save(self, name: str, records: dict[int, Record], warnings: list[str]) -> None:
        arrays: dict[str, Any] = {f"{i}:{field}": a for i, one in records.items() for field, a in one.items()}
        arrays[WARNINGS] = np.array(warnings, str)
        np.savez(packed := BytesIO(), **arrays)
        write_whole(self.folder, {f"{self.key}.{name}.{min(records)}.npz": packed.getvalue()})
