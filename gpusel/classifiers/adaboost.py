import numpy as np

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.growing import tree_votes
from gpusel.core.errors import check_number
from gpusel_kernels.ensembles import BOOSTED


class AdaBoost(Classifier):
    """SAMME over stumps, as in scikit-learn's `AdaBoostClassifier`. `class_weight` sets the first weights."""

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        max_depth: int | None = 1,
        class_weight: str | None = "balanced",
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.class_weight = class_weight

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        rate = check_number("learning_rate", self.learning_rate, 0, closed=False)
        return tree_votes(
            BOOSTED, folds, sizes, self.class_weight, self.max_depth, self.n_estimators, rate=rate
        )
