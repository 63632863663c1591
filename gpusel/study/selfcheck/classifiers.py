from dataclasses import replace
from functools import partial

import numpy as np

from gpusel.classifiers import KNN, LDA, MLP, NaiveBayes
from gpusel.core.device import Device
from gpusel.study.selfcheck.jobs import Check, Problem, classifier_job


def _wide_lda(problem: Problem, device: Device) -> list[np.ndarray]:
    """Enough features to be solved in sample space."""
    return classifier_job(LDA(), 2, replace(problem, n_samples=10, n_features=problem.n_features + 8), device)


CHECKS: dict[str, Check] = {
    "knn": partial(classifier_job, KNN(3), 3),
    "nb": partial(classifier_job, NaiveBayes(), 3),
    "lda": partial(classifier_job, LDA(), 3),
    "lda, wide": _wide_lda,
    # So loose a tolerance ends training after a dozen steps, before rounding errors can grow.
    "mlp": partial(classifier_job, MLP(2, tol=100.0), 3),
}
