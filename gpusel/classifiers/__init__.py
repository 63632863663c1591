"""Classifiers that solve all folds and all panel sizes in one batch."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from sklearn.base import is_regressor

from gpusel.classifiers.adaboost import AdaBoost
from gpusel.classifiers.base import Classifier
from gpusel.classifiers.cuml import cuml_lr, cuml_svm
from gpusel.classifiers.estimator import Estimator
from gpusel.classifiers.forest import Forest
from gpusel.classifiers.knn import KNN
from gpusel.classifiers.lda import LDA
from gpusel.classifiers.logistic import LogisticRegression
from gpusel.classifiers.mlp import MLP
from gpusel.classifiers.naive_bayes import NaiveBayes
from gpusel.classifiers.svm import SVM
from gpusel.classifiers.tree import Tree
from gpusel.core.errors import InputError
from gpusel.core.specs import build

CLASSIFIERS: dict[str, Callable[[], Classifier]] = {
    "svm": SVM,
    "svm-rbf": partial(SVM, "rbf"),
    "lr": LogisticRegression,
    "lda": LDA,
    "knn": KNN,
    "nb": NaiveBayes,
    "tree": Tree,
    "forest": Forest,
    "adaboost": AdaBoost,
    "mlp": MLP,
    "cuml-svm": cuml_svm,
    "cuml-lr": cuml_lr,
}

__all__ = [
    "CLASSIFIERS",
    "KNN",
    "LDA",
    "MLP",
    "SVM",
    "AdaBoost",
    "Classifier",
    "Forest",
    "LogisticRegression",
    "NaiveBayes",
    "Tree",
    "as_classifier",
]


def as_classifier(classifier: Any, seed: int) -> Classifier:
    if isinstance(classifier, Classifier):
        unseeded = getattr(classifier, "random_state", seed) is None
        return copy(classifier).set_params(random_state=seed) if unseeded else classifier
    if isinstance(classifier, str):
        return as_classifier(build(CLASSIFIERS, classifier, "classifier"), seed)
    usable = not isinstance(classifier, type) and all(
        hasattr(classifier, name) for name in ("fit", "predict")
    )
    if usable and not (hasattr(classifier, "__sklearn_tags__") and is_regressor(classifier)):
        return Estimator(classifier, seed)
    raise InputError(
        f"classifier must be one of {', '.join(CLASSIFIERS)}, or a scikit-learn classifier; "
        f"got {classifier!r}."
    )
