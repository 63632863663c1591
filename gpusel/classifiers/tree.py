import numpy as np

from gpusel.classifiers.base import Classifier, Decisions, Folds
from gpusel.classifiers.growing import tree_votes
from gpusel_kernels.ensembles import SINGLE


class Tree(Classifier):
    """A CART tree with Gini impurity, as scikit-learn's `DecisionTreeClassifier` grows it.

    Of two equally good cuts it takes the one on the better-ranked feature, so nothing is random.
    """

    def __init__(self, *, max_depth: int | None = None, class_weight: str | None = "balanced") -> None:
        self.max_depth = max_depth
        self.class_weight = class_weight

    def decide(self, folds: Folds, sizes: np.ndarray) -> Decisions:
        return tree_votes(SINGLE, folds, sizes, self.class_weight, self.max_depth)
