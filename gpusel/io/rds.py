"""A matrix or a data frame from R's saveRDS."""

import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, some
from gpusel.io import files
from gpusel.io.compression import read_blocks
from gpusel.io.frames import TypedTable
from gpusel.io.grid import Grid
from gpusel.io.names import INDEX_NAME
from gpusel.io.signatures import HEADER_BYTES, check_signature

PARSER_COPIES = 3
"""The content as bytes, then each vector as it is parsed, and again in the machine's byte order."""
MEMORY_REMEDY = (
    "An .rds file is loaded whole. In R, write it as CSV or Parquet, and then use `gpusel convert`."
)


def _get_floats(vector: Any) -> np.ndarray:
    """With NA as NaN. rdata gives an xarray for a vector that has names, and a masked array for integers."""
    return np.ma.filled(getattr(vector, "values", vector).astype(float), np.nan)


def _convert_factor(codes: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    """NA may be a code or, after addNA, a level."""
    levels = np.array([None, *attributes["levels"].tolist()], object)
    return levels[np.nan_to_num(_get_floats(codes)).astype(int)]


def _convert_integer64(values: Any, attributes: Mapping[str, Any]) -> Any:
    """bit64 keeps each integer in the bits of a double, and the smallest one is NA."""
    integers = np.asarray(values, np.float64).view(np.int64)
    is_missing = integers == np.iinfo(np.int64).min
    if integers.ndim == 1:
        return pd.arrays.IntegerArray(integers, is_missing)
    numbers = np.where(is_missing, np.nan, integers)
    return values.copy(data=numbers) if hasattr(values, "dims") else numbers


def _convert_date(days: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    dates = pd.to_datetime(np.floor(_get_floats(days)), unit="D", errors="coerce")
    return dates.strftime("%Y-%m-%d").to_numpy(object, na_value=None)


def _convert_time(seconds: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    """In the vector's time zone, or UTC if it names none."""
    times = pd.to_datetime(_get_floats(seconds), unit="s", utc=True, errors="coerce")
    time_zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return times.tz_convert(time_zone).strftime("%Y-%m-%d %H:%M:%S").to_numpy(object, na_value=None)


def _load(path: Path) -> Any:
    import rdata

    def convert_data_frame(columns: Any, attributes: Mapping[str, Any]) -> Any:
        # rdata keeps only the last of the columns that share a name.
        if repeated := [name for name, count in Counter(attributes.get("names", ())).items() if count > 1]:
            raise InputError(
                f"The data frame in {path} repeats the column names {some(repeated)}. In R, save it as a "
                "matrix, or apply make.unique to its names."
            )
        return rdata.conversion.DEFAULT_CLASS_MAP["data.frame"](columns, attributes)

    constructors: dict[str | bytes, Any] = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": convert_data_frame,
        "factor": _convert_factor,
        "ordered": _convert_factor,
        "integer64": _convert_integer64,
        "Date": _convert_date,
        "POSIXct": _convert_time,
    }
    content = bytearray()
    for block, _ in read_blocks(path):
        content += block
        files.check_unpacked(path, len(content), files.MOST_UNPACKED)
        files.check_memory(path, (PARSER_COPIES - 1) * len(content), MEMORY_REMEDY)
    check_signature(path, bytes(content[:HEADER_BYTES]), ".rds")
    with warnings.catch_warnings():
        # rdata warns of each class that it does not know, such as a tibble's, and uses the class beneath.
        warnings.simplefilter("ignore")
        return rdata.conversion.convert(
            rdata.parser.parse_data(bytes(content), extension=".rds"), constructors
        )


def _polars(frame: pd.DataFrame) -> Any:
    import polars as pl

    columns = (
        [] if isinstance(frame.index, pd.RangeIndex) else [pl.Series(INDEX_NAME, list(map(str, frame.index)))]
    )
    for name, column in frame.items():
        if column.dtype == "Int64":
            columns.append(pl.Series(str(name), column.to_numpy(object, na_value=None).tolist(), pl.Int64))
        elif column.dtype.kind in "iuf":
            columns.append(
                pl.Series(str(name), column.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
            )
        else:
            columns.append(pl.Series(str(name), ["" if pd.isna(cell) else str(cell) for cell in column]))
    return pl.DataFrame(columns)


def read_rds(path: Path, scratch: Path | None) -> Any:
    """A Grid for a matrix, and a TypedTable for a data frame. The library loads the whole file."""
    found = _load(path)
    if isinstance(found, pd.DataFrame):
        return TypedTable(_polars(found))
    if hasattr(found, "dims") and found.ndim == 2:
        ids = [found.coords[name].values if name in found.coords else None for name in found.dims]
        return Grid.of(path, found.values, *ids)
    if isinstance(found, np.ndarray):
        return Grid.of(path, np.ma.filled(found.astype(float), np.nan) if np.ma.is_masked(found) else found)
    raise InputError(
        f"{path} holds neither a matrix nor a data frame. In R, save the values alone, as in "
        'saveRDS(exprs(x), "matrix.rds") or saveRDS(as.matrix(assay(x)), "matrix.rds").'
    )
