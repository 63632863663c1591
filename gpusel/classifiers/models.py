"""One fitted classifier, in the forms that a saved panel holds.

The fields of these classes are stored in panel.json, and so must keep their names and meaning.
Each model takes samples × features, centred and scaled as in training.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from gpusel.classifiers.adaboost import AdaBoost
from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.forest import Forest
from gpusel.classifiers.knn import KNN
from gpusel.classifiers.svm import vote
from gpusel.classifiers.tree import Tree
from gpusel.core.device import CPU
from gpusel.core.fields import SCALAR, Fields
from gpusel.core.matrix import Resident
from gpusel.core.outcome import Outcome
from gpusel.core.sets import TrainingSets

REFITTED: dict[str, type[Classifier]] = {"knn": KNN, "tree": Tree, "forest": Forest, "adaboost": AdaBoost}


def single_fold(train: np.ndarray, codes: np.ndarray, test: np.ndarray, standardize: bool) -> Folds:
    """One training set on the CPU, with the rows to predict after it."""
    values = np.ascontiguousarray(np.vstack([train, test])[None], np.float64)
    trains = np.arange(values.shape[1])[None] < len(train)
    outcome = Outcome(np.arange(codes.max() + 1), np.pad(codes, (0, len(test))), None)
    return Folds(TrainingSets.of(Resident(CPU, values), outcome, trains), ~trains, standardize)


def _of_logits(logits: np.ndarray) -> Decisions:
    return Decisions.of_margins((logits if logits.shape[1] == 1 else log_softmax(logits, axis=1))[None, None])


def _of_pairs(margins: np.ndarray) -> Decisions:
    n_classes = int(np.sqrt(2 * margins.shape[1])) + 1
    return vote(margins[None, None], np.array(list(combinations(range(n_classes), 2))))


def _n_outputs(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def _n_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


@dataclass(frozen=True)
class Linear:
    """A logit for each class; of two classes, only for the second."""

    form: ClassVar[str] = "linear"
    weights: np.ndarray
    intercepts: np.ndarray

    def decide(self, z: np.ndarray) -> Decisions:
        return _of_logits(z @ self.weights.T + self.intercepts)

    @classmethod
    def read(cls, fields: Fields, k: int, n_classes: int) -> Self:
        q = _n_outputs(n_classes)
        return cls(fields.array("weights", q, k), fields.array("intercepts", q))


@dataclass(frozen=True)
class LinearPairs:
    """A margin for each pair of classes, (0, 1), (0, 2), …; a positive one is a vote for the later class."""

    form: ClassVar[str] = "linear-pairs"
    weights: np.ndarray
    intercepts: np.ndarray

    def decide(self, z: np.ndarray) -> Decisions:
        return _of_pairs(z @ self.weights.T + self.intercepts)

    @classmethod
    def read(cls, fields: Fields, k: int, n_classes: int) -> Self:
        q = _n_pairs(n_classes)
        return cls(fields.array("weights", q, k), fields.array("intercepts", q))


@dataclass(frozen=True)
class RadialPairs:
    """As `LinearPairs`, over exp(−gamma · squared distance) to each support vector."""

    form: ClassVar[str] = "radial-pairs"
    gamma: float
    vectors: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray

    def decide(self, z: np.ndarray) -> Decisions:
        similarities = np.exp(-self.gamma * cdist(z, self.vectors, "sqeuclidean"))
        return _of_pairs(similarities @ self.weights.T + self.intercepts)

    @classmethod
    def read(cls, fields: Fields, k: int, n_classes: int) -> Self:
        q, vectors = _n_pairs(n_classes), fields.array("vectors", None, k)
        gamma = float(fields.array("gamma", least=0))
        return cls(gamma, vectors, fields.array("weights", q, len(vectors)), fields.array("intercepts", q))


@dataclass(frozen=True)
class Gaussian:
    """Independent normal distributions, classes × features."""

    form: ClassVar[str] = "gaussian"
    means: np.ndarray
    variances: np.ndarray
    log_priors: np.ndarray

    def decide(self, z: np.ndarray) -> Decisions:
        terms = np.log(self.variances) + (z[:, None, :] - self.means) ** 2 / self.variances
        joint = self.log_priors - 0.5 * terms.sum(axis=2)
        return _of_logits(np.diff(joint, axis=1) if joint.shape[1] == 2 else joint)

    @classmethod
    def read(cls, fields: Fields, k: int, n_classes: int) -> Self:
        variances = fields.array("variances", n_classes, k, least=1e-300)
        return cls(fields.array("means", n_classes, k), variances, fields.array("log_priors", n_classes))


@dataclass(frozen=True)
class Network:
    """Each layer has a row for each unit: its weights, then its bias. The outputs are as in `Linear`."""

    form: ClassVar[str] = "network"
    activation: str
    hidden: np.ndarray
    output: np.ndarray

    def decide(self, z: np.ndarray) -> Decisions:
        inputs = z @ self.hidden[:, :-1].T + self.hidden[:, -1]
        active = np.tanh(inputs) if self.activation == "tanh" else inputs.clip(0)
        return _of_logits(active @ self.output[:, :-1].T + self.output[:, -1])

    @classmethod
    def read(cls, fields: Fields, k: int, n_classes: int) -> Self:
        hidden = fields.array("hidden", None, k + 1)
        output = fields.array("output", _n_outputs(n_classes), len(hidden) + 1)
        return cls(fields.choice("activation", ("tanh", "relu")), hidden, output)


@dataclass(frozen=True)
class Samples:
    """The training samples and every setting, seed included, from which the classifier is fitted again."""

    form: ClassVar[str] = "samples"
    classifier: str
    settings: dict[str, Any]
    values: np.ndarray
    codes: np.ndarray

    def decide(self, z: np.ndarray) -> Decisions:
        folds = single_fold(self.values, self.codes, z, standardize=False)
        return REFITTED[self.classifier](**self.settings).decide(folds, np.array([z.shape[1]]))

    @classmethod
    def read(cls, fields: Fields, k: int, n_classes: int) -> Self:
        name, settings = fields.choice("classifier", REFITTED), fields.part("settings")
        if not settings.content.keys() <= REFITTED[name]().get_params().keys():
            raise fields.wrong("settings", f"those of {name!r}")
        values, codes = fields.array("values", None, k), fields.items("codes", int)
        if len(codes) != len(values) or set(codes) != set(range(n_classes)):
            raise fields.wrong("codes", "a class number for each sample")
        checked = {key: settings.value(key, *SCALAR, optional=True) for key in settings.content}
        return cls(name, checked, values, np.array(codes))


Model = Linear | LinearPairs | RadialPairs | Gaussian | Network | Samples

FORMS: dict[str, type[Model]] = {
    "linear": Linear,
    "linear-pairs": LinearPairs,
    "radial-pairs": RadialPairs,
    "gaussian": Gaussian,
    "network": Network,
    "samples": Samples,
}
