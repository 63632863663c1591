import numpy as np

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.priors import class_counts, class_priors, posterior_decisions
from gpusel.core.device import Scratch
from gpusel.core.errors import check_number
from gpusel.core.sets import ROW_MULTIPLE
from gpusel_kernels import gaussian

LEAST_SHRINKAGE = 1e-8
"""With less, rounding errors would decide the model once features outnumber samples."""

FOLDED_AT_ONCE = 32
"""How many rank-one updates wait before they are applied together in sample space."""


class LDA(Classifier):
    """Linear discriminant analysis, with the covariance (1 − `shrinkage`) · S + `shrinkage` · diag(S).

    S is the pooled within-class covariance, with divisor n − classes. Priors are equal, or with
    `class_weight=None` the classes' shares.
    """

    def __init__(self, *, shrinkage: float = 0.5, class_weight: str | None = "balanced") -> None:
        self.shrinkage = shrinkage
        self.class_weight = class_weight

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        device, counts = folds.sets.device, class_counts(folds)
        priors = class_priors(counts, self.class_weight)
        shrinkage = check_number("shrinkage", self.shrinkage, LEAST_SHRINKAGE, 1)
        features = folds.features()
        (n_sets, m), n_classes, h = folds.labels.shape, counts.shape[1], folds.test_rows.shape[1]
        length = features.shape[2] + -(-n_classes // ROW_MULTIPLE) * ROW_MULTIPLE
        # k features cost k²m as rows, and 2km² in sample space.
        wide = sizes[-1] > 2 * m
        capacity = min(FOLDED_AT_ONCE, m) if wide else int(sizes[-1])
        likelihoods = device.empty((n_sets, len(sizes), n_classes, h))
        device.launch(
            gaussian.discriminant_curve,
            n_sets,
            features,
            device.asarray(folds.labels),
            device.asarray(counts),
            device.asarray(sizes),
            shrinkage,
            Scratch((capacity, length)),
            Scratch((m if wide else 1, length)),
            Scratch((length,)),
            Scratch((capacity,)),
            Scratch((n_classes, h)),
            likelihoods,
        )
        return posterior_decisions(device.to_host(likelihoods), priors)
