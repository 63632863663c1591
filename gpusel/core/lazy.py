"""A labelled matrix that stays on disk."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, some


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    """Samples × features, too large for a DataFrame. `X[ids]` reads those features into one."""

    source: Any
    """`[:, columns]` reads values, and `rows(positions)` is a subset that stays on disk."""
    index: pd.Index
    columns: pd.Index
    attrs: dict[str, Any] = field(default_factory=dict)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    @property
    def chunks(self) -> tuple[int, int]:
        return self.source.chunks

    def __len__(self) -> int:
        return self.shape[0]

    def rows(self, which: Any) -> "LazyMatrix":
        """The samples at these positions, or under this mask, still on disk."""
        which = np.asarray(which)
        return replace(self, source=self.source.rows(which), index=self.index[which], attrs={**self.attrs})

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[-1] is Ellipsis:
            return self.rows(key[0])  # How scikit-learn takes a fold.
        if isinstance(key, tuple | slice):
            raise InputError("A matrix on disk takes feature ids, as in X[ids]; for samples, use X.rows().")
        wanted = pd.Index([key] if np.isscalar(key) else list(key))
        found, unknown = self.columns.get_indexer_non_unique(wanted)
        if len(unknown):
            raise KeyError(f"X has no features {some(wanted[unknown])}.")
        frame = pd.DataFrame(self.source[:, found], self.index, self.columns[found], copy=False)
        frame.attrs = self.attrs
        return frame[key] if np.isscalar(key) else frame

    def to_numpy(self, dtype: Any = None) -> np.ndarray:
        """All values, in memory."""
        return np.asarray(self.source, dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.to_numpy(dtype)

    def __repr__(self) -> str:
        return f"<LazyMatrix of {self.shape[0]:,} samples × {self.shape[1]:,} features, {self.dtype} on disk>"
