"""AnnData files: X, with obs as the sample sheet and var as the annotation.

Read with h5py, because the anndata package holds pandas below version 3.
"""

from pathlib import Path
from typing import Any

import numpy as np

from gpusel.core.errors import InputError, some
from gpusel.io.disk import DiskArray, Spill
from gpusel.io.files import check_memory, check_shape
from gpusel.io.grid import BLOCK_VALUES, COLUMNS, ROWS, Axis, Grid, storage


def _cells(column: Any) -> list[str]:
    """A column as text, with missing values empty."""
    if not hasattr(column, "keys"):
        if column.dtype.kind in "OS":
            return column.asstr("utf-8")[...].tolist()
        return [str(value).removesuffix(".0") for value in column[...]]
    if "categories" in column:
        names = [*_cells(column["categories"]), ""]
        return [names[code] for code in column["codes"][...]]
    return [
        "" if gone else cell for cell, gone in zip(_cells(column["values"]), column["mask"][...], strict=True)
    ]


def _read_names(group: Any, attribute: str, dataset: str) -> list[str]:
    """The names of a group whose children are numbered."""
    return list(map(str, group.attrs[attribute])) if attribute in group.attrs else _cells(group[dataset])


def _table(path: Path, group: Any) -> tuple[list[str] | None, dict[str, list[str]]]:
    """The index, if there is one, and the columns."""
    if not hasattr(group, "keys") or "__categories" in group:
        raise InputError(
            f"{path} has the layout of anndata before 0.8. Load and save it with a newer anndata."
        )
    if "_index" in group.attrs:
        return _cells(group[group.attrs["_index"]]), {
            name: _cells(group[name]) for name in group.attrs["column-order"]
        }
    if (version := group.attrs.get("encoding-version")) != "0.3.0":
        raise InputError(
            f"In {path}, {group.name} has the data frame encoding {version!r}, and gpusel reads versions "
            "up to 0.3.0. Upgrade gpusel, or export the tables as Parquet."
        )
    names = _read_names(group, "df:columns", "columns")
    columns = [(name, _cells(group[f"column_{index}"])) for index, name in enumerate(names)]
    ids = columns.pop(int(group.attrs["df:index"]))[1] if "df:index" in group.attrs else None
    return ids, dict(columns)


def _dense_lines(stored: Any, axis: Axis, dtype: Any, start: int, stop: int) -> np.ndarray:
    stored = stored.astype(dtype) if stored.dtype.kind in "iuf" else stored
    return stored[start:stop] if axis == ROWS else stored[:, start:stop].T


def _sparse_lines(stored: Any, axis: Axis, dtype: Any, start: int, stop: int) -> np.ndarray:
    from scipy import sparse

    ends = stored["indptr"][start : stop + 1]
    own, shape = slice(ends[0], ends[-1]), (stop - start, int(stored.attrs["shape"][1 - axis]))
    matrix = sparse.csr_array(
        (stored["data"][own].astype(dtype), stored["indices"][own], ends - ends[0]), shape
    )
    matrix.check_format()
    return matrix.toarray()


def _values(path: Path, stored: Any, scratch: Path | None) -> np.ndarray | DiskArray:
    """Read along the axis on which the file is cheap to slice."""
    if hasattr(stored, "keys"):
        shape, chunk, lines = tuple(map(int, stored.attrs["shape"])), (1, 1), _sparse_lines
        axis = {"csr_matrix": ROWS, "csc_matrix": COLUMNS}[stored.attrs["encoding-type"]]
    else:
        shape, chunk, lines = stored.shape, stored.chunks or (1, stored.shape[1]), _dense_lines
        axis = ROWS if chunk[0] * shape[1] <= chunk[1] * shape[0] else COLUMNS
    check_shape(path, *shape)
    count, dtype = shape[axis], storage(shape[0] * shape[1])
    values: np.ndarray | DiskArray
    if scratch and dtype == np.float32:
        step = max(BLOCK_VALUES // (shape[1 - axis] * chunk[axis]), 1) * chunk[axis]
        runs = (lines(stored, axis, dtype, at, min(at + step, count)) for at in range(0, count, step))
        values = Spill(scratch, runs).array()
    else:
        check_memory(path, shape[0] * shape[1] * dtype().itemsize)
        values = lines(stored, axis, dtype, 0, count)
    return values if axis == ROWS else values.T


def read_h5ad(path: Path, scratch: Path | None) -> Grid:
    import h5py

    with h5py.File(path, "r") as file:
        if "X" not in file:
            group = file.get("layers", {})
            is_numbered = "item_0" in group or "keys" in group
            layers = some(_read_names(group, "dict:keys", "keys") if is_numbered else group) or "none"
            raise InputError(f"{path} has no X (its layers: {layers}). Save it with the values as X.")
        values = _values(path, file["X"], scratch)
        (samples, obs), (features, var) = _table(path, file["obs"]), _table(path, file["var"])
    if any(
        ids is not None and len(ids) != size
        for ids, size in zip((samples, features), values.shape, strict=True)
    ):
        raise InputError(f"In {path}, the shape of X does not match obs and var. Save it again.")
    return Grid.of(path, values, samples, features, notes=(obs, var), sample_axis=ROWS)
