from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusel.core.device import Device
from gpusel.core.device_choice import fall_back_to_cpu
from gpusel.core.errors import InputError, check_count, check_number
from gpusel.core.inputs import as_table
from gpusel.core.limits import MAX_PATH_LENGTH
from gpusel.core.sets import TrainingSets, by_rows
from gpusel.core.threads import single_threaded_blas
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.base import Ranking, Selector, labelled
from gpusel.selectors.working_sets import WorkingSet, working_set_bytes
from gpusel_kernels.compiler import Array

RUNG = 4.0
"""A weak penalty is reached by dividing the largest by this, each fit starting from the one before."""


@dataclass(frozen=True)
class SVMPath:
    """`coef` is values of C × targets × features, for the `columns` that ever have a weight."""

    Cs: np.ndarray
    columns: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray


def _signs(sets: TrainingSets) -> np.ndarray:
    """T × Q × m: +1 for a class and −1 for the rest (for the second of two alone); zero on padding."""
    labels = by_rows(sets.class_codes("L1SVM"), sets.rows, -1)[:, None, :]
    own = labels == np.arange(sets.n_classes)[1 if sets.n_classes == 2 else 0 :, None]
    return np.where(own, 1.0, -1.0) * (labels >= 0)


def _descend(work: WorkingSet, penalty: float) -> None:
    xp = work.z.sets.device.xp
    l1: Array = work.largest_l1[:, None]
    while True:
        l1 = xp.clip(l1 / RUNG, min=penalty)
        final = float(xp.max(l1)) <= penalty
        work.solve(l1, warm=True, final=final)
        if final:
            return


class L1SVM(Selector):
    """The size of a sparse linear SVM's weights: scikit-learn's `LinearSVC(penalty="l1")`.

    The loss is the squared hinge, the intercept is penalised, and more than two classes are each set
    against the rest. Without `k`, the features that have a weight are kept. Those that have none rank
    below them, by how near they are to getting one. `coef_` is on the standardised scale.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        C: float = 1.0,
        standardize: bool = True,
        max_iter: int = 1000,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.C = C
        self.standardize = standardize
        self.max_iter = max_iter

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return working_set_bytes(sets)

    def passes(self, n_samples: int) -> float:
        return 12

    def _start(self, sets: TrainingSets) -> WorkingSet:
        check_number("C", self.C, 0, closed=False)
        signs, max_rounds = sets.device.asarray(_signs(sets)), check_count("max_iter", self.max_iter)
        z = Standardized.fit(replace(sets, whole=sets.whole.cached()), self.standardize)
        return WorkingSet.start(z, signs, 1.0, max_rounds, hinge=True)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        work = self._start(sets)
        _descend(work, 0.5 / float(self.C))
        n_iter = sets.device.xp.max(work.rounds, axis=(1, 2))
        return work.solution().ranking(k, intercept_=work.weights[:, :, 0, 0], n_iter_=n_iter)

    @fall_back_to_cpu
    def path(self, X: Any, y: Any, Cs: int | Iterable[float] = 50) -> SVMPath:
        """Weights for these values of C, in ascending order, each fit starting from the one before.

        A count stands for values that rise geometrically from the largest that gives no weight to this one's.
        """
        given = (
            np.sort([check_number("C", C, 0, closed=False) for C in Cs]) if isinstance(Cs, Iterable) else None
        )
        count = check_count("Cs", Cs, maximum=MAX_PATH_LENGTH) if given is None else len(given)
        if count == 0:
            raise InputError("Cs is empty; give some values of C, or how many to take.")
        table = as_table(X)
        matrix = table.open(self.device, 12 + count / 4)
        device = matrix.device
        with single_threaded_blas():
            work = self._start(TrainingSets.of(matrix, labelled(table, y, None)[0]))
            smallest = min(0.5 / float(work.largest_l1[0]), self.C)
            values = np.geomspace(self.C, smallest, count)[::-1] if given is None else given
            # A few fits find nearly all the features that the whole path needs, in cheap passes.
            _descend(work, 0.5 / float(values[-1]))
            work.solve(device.asarray(0.5 / values[None, :]), warm=False)
        return SVMPath(values, *work.path(), device.to_host(work.weights)[0, :, :, 0].T)
