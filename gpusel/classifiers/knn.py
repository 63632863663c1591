import numpy as np

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.priors import class_counts, class_priors
from gpusel.core.device import Scratch
from gpusel.core.errors import InputError, check_count
from gpusel_kernels import neighbours
from gpusel_kernels.vectors import INDEX_MASK


class KNN(Classifier):
    """A vote among the `n_neighbors` nearest training rows, by Euclidean distance.

    By default a vote counts inversely to the size of its class. With `class_weight=None` all count
    alike, as in scikit-learn's `KNeighborsClassifier`. Of equally near rows, the earlier ones vote.
    """

    def __init__(self, n_neighbors: int = 5, *, class_weight: str | None = "balanced") -> None:
        self.n_neighbors = n_neighbors
        self.class_weight = class_weight

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        device, (n_sets, m), h = folds.sets.device, folds.labels.shape, folds.test_rows.shape[1]
        if m > INDEX_MASK:
            raise InputError(f"KNN takes at most {INDEX_MASK:,} training samples; use classifier 'lr'.")
        counts = class_counts(folds)
        weights = class_priors(counts, self.class_weight) / counts
        votes = device.full((n_sets, len(sizes), h, folds.sets.n_classes), 0.0)
        device.launch(
            neighbours.neighbour_votes,
            n_sets * h,
            folds.features(),
            device.asarray(folds.labels),
            device.asarray(np.minimum(folds.sets.n_rows, check_count("n_neighbors", self.n_neighbors))),
            device.asarray(sizes),
            Scratch((m,)),
            Scratch((m,), "int64"),
            votes,
        )
        weighted = device.to_host(votes) * weights[:, None, None, :]
        return Decisions(weighted.argmax(axis=3), weighted / weighted.sum(axis=3, keepdims=True))
