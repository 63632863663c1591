"""Fitting a classifier once, on all samples, to keep."""

from dataclasses import dataclass

import numpy as np

from gpusel.classifiers import models
from gpusel.classifiers.base import Classifier, Folds
from gpusel.classifiers.cuml import CumlEstimator
from gpusel.classifiers.lda import LDA
from gpusel.classifiers.logistic import LogisticRegression
from gpusel.classifiers.mlp import MLP
from gpusel.classifiers.naive_bayes import NaiveBayes
from gpusel.classifiers.priors import class_counts, class_priors
from gpusel.classifiers.svm import SVM
from gpusel.core.fields import as_json

PROBES_AT_ONCE = 1024


@dataclass(frozen=True)
class Scaling:
    """z = (x − centre) · scale, and 0 for a missing value."""

    centre: np.ndarray
    scale: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), 0.0, (values - self.centre) * self.scale)


def built_in(classifier: Classifier) -> Classifier | None:
    """The classifier, or for one of cuML's its built-in equal; None if it has no stored form."""
    if isinstance(classifier, CumlEstimator):
        outside = classifier.estimator
        shared = {"C": outside.C, "class_weight": outside.class_weight}
        if not hasattr(outside, "kernel"):
            return LogisticRegression(**shared)
        known = outside.kernel in ("linear", "rbf")
        return SVM(outside.kernel, gamma=outside.gamma, **shared) if known else None
    stored = type(classifier) in (LogisticRegression, LDA, SVM, NaiveBayes, MLP, *models.REFITTED.values())
    return classifier if stored else None


def _linear(classifier: Classifier, z: np.ndarray, codes: np.ndarray) -> models.Linear:
    """The solvers work in sample space, so read the weights off the origin and the unit vectors."""
    k, weights = z.shape[1], []
    for first in range(0, k, PROBES_AT_ONCE):
        probes = np.vstack([np.zeros(k), np.eye(min(PROBES_AT_ONCE, k - first), k, first)])
        scores = classifier.decide(models.single_fold(z, codes, probes, False), np.array([k])).scores[0, 0]
        logits = scores[:, 1:] if scores.shape[1] == 2 else scores - scores.mean(axis=1, keepdims=True)
        weights.append(logits[1:] - logits[0])
    return models.Linear(np.vstack(weights).T.copy(), logits[0])


def _support_vectors(classifier: SVM, folds: Folds, z: np.ndarray) -> models.Model:
    gamma, weights, at_origin = classifier.solution(folds)
    if gamma == 0:
        return models.LinearPairs(weights @ z, at_origin)
    intercepts = at_origin - weights @ np.exp(-gamma * (z * z).sum(axis=1))
    used = weights.any(axis=0)
    return models.RadialPairs(gamma, z[used], weights[:, used].copy(), intercepts)


def _gaussian(classifier: NaiveBayes, folds: Folds, z: np.ndarray, codes: np.ndarray) -> models.Gaussian:
    members, spread = [z[codes == c] for c in range(codes.max() + 1)], (z * z).mean(axis=0)
    variances = np.array([own.var(axis=0) for own in members]) + classifier.var_smoothing * spread
    priors = class_priors(class_counts(folds), classifier.class_weight)[0]
    means = np.array([own.mean(axis=0) for own in members])
    return models.Gaussian(means, np.where(spread > 0, variances, 1.0), np.log(priors / priors.sum()))


def fit_final(
    classifier: Classifier, values: np.ndarray, codes: np.ndarray, standardize: bool
) -> tuple[Scaling, models.Model]:
    """Fit a `built_in` classifier to samples × features on the CPU."""
    # The one row to predict is all missing, which is the origin once scaled.
    folds = models.single_fold(values, codes, np.full((1, values.shape[1]), np.nan), standardize)
    scaling = Scaling(np.nan_to_num(folds.scaling.centre[0]), folds.scaling.scale[0])
    z = scaling(values)
    if isinstance(classifier, LogisticRegression | LDA):
        return scaling, _linear(classifier, z, codes)
    if isinstance(classifier, SVM):
        return scaling, _support_vectors(classifier, folds, z)
    if isinstance(classifier, NaiveBayes):
        return scaling, _gaussian(classifier, folds, z, codes)
    if isinstance(classifier, MLP):
        return scaling, models.Network(classifier.activation.strip().lower(), *classifier.layers(folds))
    name = next(name for name, kind in models.REFITTED.items() if isinstance(classifier, kind))
    return scaling, models.Samples(name, as_json(classifier.get_params()), z, codes)
