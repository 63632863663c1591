import numpy as np

from gpusel.classifiers.base import Folds
from gpusel.classifiers.growing import depth_limit, features_tried, key_of, room
from gpusel.core.device import Device
from gpusel.core.errors import check_count
from gpusel.core.limits import MAX_TREES
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Ranking, Selector
from gpusel.selectors.tree_pools import Candidates, pool_bytes
from gpusel_kernels.tree_splits import extra_tree_splits


class ExtraTrees(Selector):
    """Each feature's share of the fall in Gini impurity over extremely randomised trees.

    The parameters are those of scikit-learn's `ExtraTreesClassifier`; `max_features` is "sqrt", "log2",
    a number, or None for all.
    """

    draws_at_random = True

    def __init__(
        self,
        k: int | None = None,
        *,
        n_estimators: int = 500,
        max_features: str | int | None = "sqrt",
        max_depth: int | None = None,
        class_weight: str | None = "balanced",
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.class_weight = class_weight

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return pool_bytes(sets, 1)

    def passes(self, n_samples: int) -> float:
        return 10 + check_count("n_estimators", self.n_estimators, maximum=MAX_TREES) / 10

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, seed, depth = sets.device, key_of(self.random_state), depth_limit(self.max_depth)
        sets.outcome.require_classes("extra-trees")
        n_trees = np.full(len(sets), check_count("n_estimators", self.n_estimators, maximum=MAX_TREES))
        rows = Folds(sets, ~sets.train, standardize=True)
        labels = device.asarray(rows.labels.clip(0), "uint32")
        weights = device.asarray(rows.row_weights(self.class_weight))
        candidates, falls = Candidates.of(sets), np.zeros((len(sets), sets.n_features))
        for pool in candidates.pools(n_trees, features_tried(self.max_features, candidates.counts), seed):
            arguments = (pool.values, labels, weights, depth, seed, *room(sets, pool.values.shape[1]))
            for launch in pool.launches(1, labels.shape[1]):
                device.launch(
                    extra_tree_splits, launch.jobs, *arguments, launch.plan, launch.splits, launch.counts
                )
                splits = launch.collect()
                np.add.at(falls.reshape(-1), splits.cell, splits.merit * splits.weight)
        scores = device.asarray(candidates.scores(falls / falls.sum(axis=1, keepdims=True).clip(1e-300)))
        return Ranking(best_first(device, scores, k or sets.n_features), scores)
