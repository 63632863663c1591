import numpy as np

from gpusel.core.errors import InputError
from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import Statistics
from gpusel.selectors.subjects import outcome_levels
from gpusel.selectors.ttest import TTest


def _pairs(groups: np.ndarray, levels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Each training row's subject, if that has more than one outcome; else −1."""
    cells = np.unique(groups[train] * len(groups) + levels[train])
    spans = np.bincount(cells // len(groups), minlength=groups.max() + 1) > 1
    if spans.sum() < 2:
        raise InputError(
            f"The paired t test needs at least two pairs in each training set, but found {spans.sum()}: a "
            "pair is a group with samples in more than one class. Check the groups, or use ttest."
        )
    return np.where(train & spans[groups], groups, -1)


def _blocks(sets: TrainingSets) -> np.ndarray:
    if sets.groups is None:
        raise InputError(
            "The paired t test needs to know the pairs. Pass groups, with one value for each subject, "
            "or use ttest."
        )
    each = zip(outcome_levels(sets), sets.train, strict=True)
    return np.array([_pairs(sets.groups, levels, train) for levels, train in each])


class PairedT(TTest):
    """The paired t test. `groups` names the pairs, and is required.

    Replicates within a subject and class are averaged, and subjects with one class are left out. For
    more than two classes it is the repeated-measures F test, and for a continuous outcome the t test
    of the slope within subjects.
    """

    def passes(self, n_samples: int) -> float:
        return 2 + super().passes(n_samples)

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return 64 * sets.n_features

    def statistics(
        self, sets: TrainingSets, signed: bool = False, blocks: np.ndarray | None = None
    ) -> Statistics:
        return super().statistics(sets, signed, _blocks(sets) if blocks is None else blocks)

    def subjects(self, sets: TrainingSets) -> tuple[TrainingSets, np.ndarray | None]:
        subjects = super().subjects(sets)[0]
        return subjects, _blocks(subjects)
