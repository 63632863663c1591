import numpy as np

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.priors import class_counts, class_priors, posterior_decisions
from gpusel.core.device import Scratch
from gpusel.core.errors import check_number
from gpusel_kernels import gaussian


class NaiveBayes(Classifier):
    """Gaussian naive Bayes. Priors are equal, or with `class_weight=None` the classes' shares.

    `var_smoothing` times a feature's own variance is added to its class variances. On standardised
    features that is scikit-learn's `GaussianNB`.
    """

    def __init__(self, *, var_smoothing: float = 1e-9, class_weight: str | None = "balanced") -> None:
        self.var_smoothing = var_smoothing
        self.class_weight = class_weight

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        device, counts, h = folds.sets.device, class_counts(folds), folds.test_rows.shape[1]
        priors = class_priors(counts, self.class_weight)
        smoothing = check_number("var_smoothing", self.var_smoothing, 0, closed=False)
        likelihoods = device.empty((len(counts), len(sizes), counts.shape[1], h))
        device.launch(
            gaussian.naive_bayes_curve,
            counts.size,
            folds.features(),
            device.asarray(folds.labels),
            device.asarray(counts),
            device.asarray(sizes),
            device.asarray(smoothing / folds.sets.n_rows),
            Scratch((h,)),
            likelihoods,
        )
        return posterior_decisions(device.to_host(likelihoods), priors)
