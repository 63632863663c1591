import numpy as np

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.growing import tree_votes
from gpusel_kernels.ensembles import BAGGED


class Forest(Classifier):
    """A random forest: CART trees on bootstrap samples, whose class shares are averaged.

    Each node draws `max_features` features: "sqrt" or "log2" of the panel size, a number, or None for all.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: str | int | None = "sqrt",
        max_depth: int | None = None,
        class_weight: str | None = "balanced",
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.class_weight = class_weight
        self.random_state = random_state

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        return tree_votes(
            BAGGED,
            folds,
            sizes,
            self.class_weight,
            self.max_depth,
            self.n_estimators,
            self.max_features,
            random_state=self.random_state,
        )
