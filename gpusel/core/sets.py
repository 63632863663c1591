"""A batch of training sets over one matrix: the unit of work for every selector and classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpusel.core.device import Device, ceil_divide
from gpusel.core.matrix import Columns, Matrix
from gpusel.core.outcome import Outcome
from gpusel_kernels.compiler import Array

ROW_MULTIPLE = 8
"""Row lists are padded to a whole number of vector registers."""


def find_true_columns(mask: np.ndarray) -> np.ndarray:
    """`np.nonzero(mask)[-1]`, several times as fast."""
    return np.broadcast_to(np.arange(mask.shape[-1]), mask.shape)[mask]


def padded_rows(mask: np.ndarray, multiple: int = ROW_MULTIPLE) -> np.ndarray:
    """The True positions of each row of `mask`, ascending, padded with −1."""
    counts = np.count_nonzero(mask, axis=1)
    rows = np.full((len(mask), ceil_divide(int(counts.max()), multiple) * multiple), -1)
    rows[np.arange(rows.shape[1]) < counts[:, None]] = find_true_columns(mask)
    return rows


def by_rows(values: np.ndarray, rows: np.ndarray, padding: float) -> np.ndarray:
    """Each set's per-sample `values` (T × n) in the order of its padded `rows`."""
    # Flat position −1 of a set is the padding of the set before it, or of the last set.
    padded = np.empty((len(values), values.shape[1] + 1), np.result_type(values, padding))
    padded[:, :-1] = values
    padded[:, -1] = padding
    return padded.take(rows + np.arange(len(rows))[:, None] * padded.shape[1])


@dataclass(frozen=True)
class Batches:
    """The batches in which the samples were measured."""

    codes: np.ndarray
    undivided: np.ndarray
    """For each batch, whether every outer split keeps it whole. Only then may its held-out rows be pooled."""

    @classmethod
    def of(cls, codes: np.ndarray, outer_train: np.ndarray | None = None) -> "Batches":
        sizes = np.bincount(codes)
        parts = () if outer_train is None else outer_train
        divided = sum(np.bincount(codes[rows], minlength=len(sizes)) % sizes for rows in parts)
        return cls(codes, np.ones(len(sizes), bool) & (divided == 0))


@dataclass(frozen=True)
class TrainingSets:
    """T training sets. Rows and labels are on the host; the matrix and `columns` are on its device."""

    whole: Matrix
    train: np.ndarray
    """T × n: whether a row is in a set."""
    codes: np.ndarray | None
    """T × n class codes; None for a continuous outcome."""
    numbers: np.ndarray | None
    """T × n, if the outcome was given as numbers."""
    outcome: Outcome
    groups: np.ndarray | None = None
    columns: Array | None = None
    """T × k surviving columns of `whole`, padded with −1; None while all survive."""
    covariates: np.ndarray | None = None
    """n × q float64: the covariates' columns of a linear model, without the intercept."""
    measured_in: Batches | None = None
    _row_lists: dict[int, tuple[np.ndarray, np.ndarray]] = field(
        default_factory=dict, repr=False, compare=False
    )
    """`train` and `rows` by the id of `train`. Copies that `replace` makes share it."""

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        outcome: Outcome,
        train: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "TrainingSets":
        """Sets that share their labels; by default one set of all rows."""
        train = np.ones((1, matrix.n_samples), bool) if train is None else train
        codes, numbers = (
            None if values is None else np.broadcast_to(values, train.shape)
            for values in (outcome.codes, outcome.numbers)
        )
        return cls(matrix, train, codes, numbers, outcome, groups)

    def __len__(self) -> int:
        return len(self.train)

    def take(self, which: np.ndarray) -> "TrainingSets":
        """The sets at these positions, which may repeat."""
        on_device = self.device.asarray(which)
        return replace(
            self,
            _row_lists={},
            whole=self.whole.of_sets(which),
            train=self.train[which],
            codes=None if self.codes is None else self.codes[which],
            numbers=None if self.numbers is None else self.numbers[which],
            columns=None if self.columns is None else self.device.xp.take(self.columns, on_device, axis=0),
        )

    @property
    def device(self) -> Device:
        return self.whole.device

    @property
    def n_features(self) -> int:
        return self.whole.n_features if self.columns is None else self.columns.shape[1]

    @property
    def n_classes(self) -> int:
        return 0 if self.outcome.classes is None else len(self.outcome.classes)

    @cached_property
    def matrix(self) -> Matrix:
        """The surviving columns."""
        if self.columns is not None:
            return Columns(self.whole, self.columns).cached()
        return self.whole.cached() if isinstance(self.whole, Columns) else self.whole

    @cached_property
    def n_rows(self) -> np.ndarray:
        return np.count_nonzero(self.train, axis=1)

    @cached_property
    def rows(self) -> np.ndarray:
        """T × m training rows, padded with −1."""
        train, rows = self._row_lists.get(id(self.train), (None, None))
        if train is not self.train or rows is None:
            rows = padded_rows(self.train)
            self._row_lists[id(self.train)] = self.train, rows
        return rows

    def class_codes(self, user: str) -> np.ndarray:
        """T × n class codes, −1 outside the set. `user` is named if the outcome has no classes."""
        self.outcome.require_classes(user)
        return np.where(self.train, np.asarray(self.codes), -1)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """T × Q × n values as T × Q × m, in the order of `rows`, centred there and zero on padding."""
        picked = np.stack([by_rows(values[:, q], self.rows, 0.0) for q in range(values.shape[1])], axis=1)
        means = picked.sum(axis=2, keepdims=True, dtype=float) / self.n_rows[:, None, None]
        return (picked - means) * (self.rows >= 0)[:, None, :]

    def targets(self) -> np.ndarray:
        """T × Q × m centred regression targets: the outcome, or an indicator for each class (one for two)."""
        if self.codes is None:
            return self.centred(np.asarray(self.numbers)[:, None, :])
        indicated = np.arange(self.n_classes)[1 if self.n_classes == 2 else 0 :]
        return self.centred(self.codes[:, None, :] == indicated[:, None])

    def keeping(self, columns: Array) -> "TrainingSets":
        self.whole.expect(columns)
        return replace(self, columns=columns)

    def batches(self, bytes_per_set: int) -> Iterator[tuple[slice, "TrainingSets"]]:
        """Runs of sets, of even length, that fit the device's memory budget."""
        if self.columns is not None or isinstance(self.whole, Columns):
            bytes_per_set += 8 * self.whole.n_samples * self.n_features
        most = max(1, self.device.batch_bytes // bytes_per_set)
        step = -(-len(self) // -(-len(self) // most))
        for start in range(0, len(self), step):
            which = slice(start, min(start + step, len(self)))
            yield which, self if step == len(self) else self.take(np.arange(len(self))[which])
