"""What users pass as X and as one value per sample, reduced to arrays and ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from gpusel.core.device import Device, as_numpy
from gpusel.core.device_choice import choose_device
from gpusel.core.errors import InputError, some
from gpusel.core.lazy import LazyMatrix
from gpusel.core.matrix import Matrix
from gpusel.core.progress import notice
from gpusel.core.sources import open_matrix

NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


@dataclass(frozen=True)
class Table:
    """A two-dimensional array of any supported kind, with its ids if it came with any."""

    source: Any
    sample_ids: pd.Index | None = None
    feature_ids: pd.Index | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    def open(self, device: str | Device, passes: float = 1, client: Any = None) -> Matrix:
        work = passes * self.shape[0] * self.shape[1]
        if client is None:
            return open_matrix(choose_device(device, self.source, work), self.source, self.feature_ids)
        from gpusel.core.sharing import share

        return share(client, device, self.source, self.feature_ids, work)

    def features(self, columns: np.ndarray) -> pd.Index:
        return pd.Index(
            columns if self.feature_ids is None else self.feature_ids.take(columns), name="feature"
        )

    def samples(self, rows: np.ndarray) -> pd.Index:
        return pd.Index(rows if self.sample_ids is None else self.sample_ids.take(rows), name="sample")

    def positions(self, features: Any) -> np.ndarray:
        """Column positions for feature ids. Whole numbers that are not all ids are positions already."""
        if isinstance(features, str | pd.DataFrame | set):
            raise InputError("order must be a list of features, best first; of a ranking, pass its index.")
        wanted = pd.Index(as_numpy(features) if hasattr(features, "shape") else list(features))
        if wanted.empty or wanted.has_duplicates:
            raise InputError(
                f"order must name features once each; repeated: {some(wanted[wanted.duplicated()])}."
            )
        ids = self.feature_ids
        if ids is None or (wanted.dtype.kind in "iu" and not wanted.isin(ids).all()):
            ids = pd.RangeIndex(self.shape[1])
        elif (
            wanted.dtype.kind in "iu" and not ids.equals(pd.RangeIndex(len(ids))) and wanted.max() < len(ids)
        ):
            notice("The whole numbers given for features are read as ids of X, and not as column positions.")
        found, unknown = ids.get_indexer_non_unique(wanted)
        if len(unknown):
            raise InputError(f"order names features that X does not have: {some(wanted[unknown])}.")
        if len(found) > len(wanted):
            twice = ids[found][ids[found].duplicated()].unique()
            raise InputError(f"X has several columns named {some(twice)}; give order as column positions.")
        return found

    def per_sample(self, values: Any, name: str) -> np.ndarray:
        """`values` as a vector in row order, checked for length, alignment and gaps."""
        if isinstance(values, pd.Series | pd.DataFrame) and _shuffled(values.index, self.sample_ids):
            raise InputError(
                f"{name} has the sample ids of X in another order. Pass {name}.loc[X.index] to match "
                f"them by id, or {name}.to_numpy() to match them by position."
            )
        # NumPy would turn a NaN among text into the label "nan".
        vector = np.array(values, object) if isinstance(values, list | tuple) else as_numpy(values)
        if vector.ndim == 2 and vector.shape[1] == 1:
            vector = vector[:, 0]
        if vector.shape != self.shape[:1]:
            hint = " X must be samples × features: pass X.T." if vector.shape == self.shape[1:] else ""
            raise InputError(
                f"{name} must hold one value for each of the {self.shape[0]:,} rows of X, but its shape "
                f"is {vector.shape}.{hint}"
            )
        missing = np.flatnonzero(pd.isna(vector))
        if missing.size:
            raise InputError(f"{name} is missing (NaN) for samples {some(self.samples(missing))}.")
        return vector


def _shuffled(given: pd.Index, ids: pd.Index | None) -> bool:
    """Whether most of the ids are shared but misplaced. Rows that are merely numbered have no ids."""
    if ids is None or len(given) != len(ids) or given.equals(ids):
        return False
    if any(index.equals(pd.RangeIndex(len(index))) for index in (given, ids)):
        return False
    given, ids = given.map(str), ids.map(str)
    shared = given.isin(ids)
    return bool(shared.mean() > 0.5 and (given != ids)[shared].any())


def _frame_values(frame: pd.DataFrame) -> np.ndarray:
    # Asking a wide frame for its column types takes longer than ranking it, so look at one row first.
    if frame.iloc[:1].to_numpy().dtype.kind in "biuf":
        return frame.to_numpy()
    others = frame.select_dtypes(exclude=["number", "bool", "boolean"])
    text = [name for name, column in others.items() if pd.api.types.infer_dtype(column) not in NUMBER_KINDS]
    if text:
        raise InputError(f"X must hold only numbers; drop or convert the columns {some(text)}.")
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _array_values(X: Any) -> np.ndarray:
    values = np.ma.filled(X.astype(np.float64), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if values.dtype.kind != "O":
        return values
    if values.ndim == 0:
        hint = "; pass its X" if hasattr(X, "X") else ""
        raise InputError(f"X must be a matrix, not a {type(X).__name__}{hint}.")
    try:
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except ValueError as error:
        raise InputError(f"X must hold only numbers: {error}.") from None


def as_table(X: Any) -> Table:
    if isinstance(X, pd.DataFrame):
        table = Table(_frame_values(X), X.index, X.columns)
    elif isinstance(X, LazyMatrix):
        table = Table(X.source, X.index, X.columns)
    elif hasattr(X, "obs_names") and hasattr(X, "var_names"):
        stored = X.X.to_memory() if hasattr(X.X, "to_memory") else X.X
        table = Table(as_table(stored).source, X.obs_names, X.var_names)
    elif scipy.sparse.issparse(X):
        table = Table(X.tocsc())
    elif hasattr(X, "columns") and hasattr(X, "to_numpy"):
        table = Table(as_table(X.to_numpy()).source, None, pd.Index(X.columns))
    elif isinstance(getattr(X, "dtype", None), np.dtype) and not isinstance(X, np.ndarray):
        table = Table(X)
    else:
        table = Table(_array_values(X))
    _check_form(table.source)
    return table


def _check_form(source: Any) -> None:
    # Parts of these messages are the ones that scikit-learn's estimator checks look for.
    if len(source.shape) != 2:
        raise InputError(f"X must be samples × features, but its shape is {source.shape}. Reshape your data.")
    for count, what in zip(source.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise InputError(f"X has 0 {what}(s) (shape={source.shape}) while a minimum of 1 is required.")
    if source.dtype.kind not in "biuf":
        kind = "Complex data not supported" if source.dtype.kind == "c" else f"its type is {source.dtype}"
        raise InputError(f"X must hold real numbers: {kind}.")
