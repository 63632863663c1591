from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from gpusel.core.lazy import LazyMatrix


class _GroupOf(dict[object, object]):
    """pandas deep-copies `attrs` in every operation, which for this map would cost more than most of them."""

    def __deepcopy__(self, memo: object) -> "_GroupOf":
        return self


@dataclass(frozen=True)
class Dataset:
    """A matrix with its labels and sample sheet, all in the same sample order."""

    X: pd.DataFrame | LazyMatrix
    """Samples × features. Only a large store gives a LazyMatrix."""
    y: pd.Series | None
    samples: pd.DataFrame
    markers: list[str] = field(default_factory=list)
    """The features that carry the signal, known only for simulated data."""
    features: pd.DataFrame | None = None
    """Each feature's `gene` and `chromosome`, if an annotation or the matrix file gave either."""
    groups: pd.Series | None = None
    """Each sample's patient or pair, if some share one. `X` and `y` carry it into every study."""
    files: tuple[Path, ...] = ()
    """The matrices, sheets and annotations that were read."""

    def __post_init__(self) -> None:
        if self.groups is not None:
            for carrier in (self.X, self.y):
                if carrier is not None:
                    carrier.attrs["groups"] = {
                        "column": self.groups.name,
                        "of": _GroupOf(self.groups.items()),
                    }

    def annotate(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table indexed by feature, such as a ranking, with `gene` and `chromosome` added if known."""
        if self.features is None:
            return table
        known = self.features[~self.features.index.duplicated()].reindex(table.index).fillna("")
        return table.assign(**{name: column.to_numpy() for name, column in known.items()})

    def __repr__(self) -> str:
        label = "" if self.y is None else f", label {self.y.name!r}"
        return f"<Dataset of {self.X.shape[0]:,} samples × {self.X.shape[1]:,} features{label}>"
