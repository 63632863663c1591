"""EnRank: several rankers' lists, each weighted by how well a set of classifiers does on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.classifiers import as_classifier
from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_count, look_up
from gpusel.core.matrix import Block, Matrix, Resident
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.base import Learnt, Transform, Transformed
from gpusel.selectors.anova import Anova
from gpusel.selectors.base import Ranking, ScreenedRanking, Selector
from gpusel.selectors.panels import compare_panels
from gpusel.selectors.ridge import ridge_bytes
from gpusel_kernels.compiler import Array

if TYPE_CHECKING:
    from gpusel.selectors.chain import Chain

CLASSIFIERS = ("lr", "svm", "knn", "tree", "adaboost")

LEAST_SD = 0.01
"""Equal AUCs would give a list an infinite weight."""

MOST_WEIGHT = 16.0
"""The top of the paper's range. Larger weights are scaled down, so that any rank beats being absent."""

FLAT_PENALTY, PRINTED_RANK = 100, 10
"""What absence from a list costs in each form, in list lengths."""


class _NonNegative(Transform):
    """Lifts each feature that has a negative training value, so that its least is zero."""

    learns = True

    def learn(self, matrix: Matrix, train: np.ndarray) -> Learnt:
        xp, rows = matrix.device.xp, matrix.device.asarray(train[:, :, None])

        def least(block: Block) -> Array:
            return xp.min(xp.where(rows & (block.view < 0), block.view, 0.0), axis=1)

        return {"least": matrix.map_columns(least, 9 * train.size)}

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        return Transformed(matrix, lambda values, least: values - least[:, None, :], by_feature=learnt)


def _has_negatives(matrix: Matrix) -> bool:
    xp = matrix.device.xp
    found = matrix.sum_blocks(
        lambda block: xp.astype(xp.any(block.view < 0, axis=(1, 2)), xp.int64),
        matrix.n_copies * matrix.n_samples,
    )
    return bool(xp.any(found > 0))


class _Listed(Selector):
    """`ranker`, without the features that it cannot test or scores zero, as the lasso does most."""

    def __init__(self, ranker: Selector) -> None:
        super().__init__(ranker.k)
        self.ranker = ranker

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return self.ranker.bytes_per_set(sets)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        xp, ranking = sets.device.xp, self.ranker.select(sets, k)
        scores = ranking.get_ordered_scores(sets.device)
        order = xp.where((scores == 0.0) | (scores == -math.inf), -1, ranking.order)
        return ScreenedRanking(order, scores, lambda: ranking)


def _several(given: Any, name: str) -> list[Any]:
    items = given.split(",") if isinstance(given, str) else given
    if not (isinstance(items, list | tuple) and items):
        raise InputError(f"{name} must be a list of one or more names or objects; got {given!r}.")
    return list(items)


def _weights(aucs: np.ndarray) -> np.ndarray:
    weights = aucs.mean(axis=2) / np.maximum(aucs.std(axis=2), LEAST_SD)
    return weights * MOST_WEIGHT / np.maximum(weights.max(axis=1, keepdims=True), MOST_WEIGHT)


class EnRank(Selector):
    """Merges the `top` features of each of `rankers`, which are given as `method` is.

    A list's weight is the mean over the SD of its cross-validated AUCs under `classifiers`. A feature
    costs weight × rank in each list that has it, and the lowest mean cost wins; `scores_` is minus that
    mean. Absence costs 100 × `top` if `scoring` is "flat", and weight × 10 × `top` if it is "printed".

    The default rankers are ttest, chi2, ridge and lasso; for this chi2, features with negative values
    are shifted up to zero. Without `k` the union of the lists is kept. The rest follow it by ANOVA's F.

    After `fit`: `lists_` (rankers × top column positions, padded with −1), `aucs_` (rankers ×
    classifiers), `weights_` and `overlaps_`. The lists saw all training rows, so the AUCs are apparent.
    """

    draws_at_random = True
    lists_: np.ndarray

    def __init__(
        self,
        k: int | None = None,
        *,
        rankers: Sequence[Any] | None = None,
        classifiers: Sequence[Any] = CLASSIFIERS,
        top: int = 100,
        cv: Any = 5,
        scoring: str = "flat",
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.rankers = rankers
        self.classifiers = classifiers
        self.top = top
        self.cv = cv
        self.scoring = scoring

    @property
    def overlaps_(self) -> np.ndarray:
        """Rankers × rankers: how many features two lists share."""
        lists = [set(one[one >= 0].tolist()) for one in self.lists_]
        return np.array([[len(first & second) for second in lists] for first in lists])

    def bytes_per_set(self, sets: TrainingSets) -> int:
        lists = 160 * sets.whole.n_samples * min(check_count("top", self.top), sets.n_features)
        return ridge_bytes(sets) + lists

    def passes(self, n_samples: int) -> float:
        return 12 + n_samples / 20

    def _chains(self, sets: TrainingSets, seed: int) -> list["Chain"]:
        from gpusel.selectors.chain import Chain  # It imports the table of methods, and so this module.

        rankers: Any = self.rankers
        if rankers is None:
            # The shift leaves non-negative training rows as they are, so skipping it changes nothing.
            chi2 = [_NonNegative(), "chi2"] if sets.whole.remembered(_has_negatives) else "chi2"
            rankers = "ttest", chi2, "ridge", "lasso"
        chains = (Chain.of(ranker, seed) for ranker in _several(rankers, "rankers"))
        return [replace(chain, last=_Listed(chain.last)) for chain in chains]

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp, p = sets.device, sets.device.xp, sets.n_features
        sets.outcome.require_classes("EnRank")
        top, seed = check_count("top", self.top), check_count("random_state", self.random_state or 0, 0)
        printed = look_up({"flat": False, "printed": True}, self.scoring, "scoring")
        classifiers = [as_classifier(one, seed) for one in _several(self.classifiers, "classifiers")]
        sets, length = replace(sets, whole=sets.matrix, columns=None), min(top, p)
        strength = Anova().statistics(sets).strength

        ranked = [chain.rank(sets, length) for chain in self._chains(sets, seed)]
        values: list[Matrix] = [Resident(device, one.values.block(0, length).values) for one in ranked]
        aucs = compare_panels(sets, values, np.array([length]), classifiers, self.cv, seed, "EnRank")["auc"]
        aucs = aucs[:, :, :, 0]
        if np.isnan(aucs).any():
            raise InputError("EnRank needs an AUC, but no fold of its cv tests two classes. Use fewer folds.")
        weights = _weights(aucs)
        absent = weights * PRINTED_RANK * top if printed else np.full_like(weights, FLAT_PENALTY * top)
        savings = (absent[:, :, None] - weights[:, :, None] * np.arange(1, length + 1)) / len(ranked)

        # A spare last column takes the lists' padding.
        saved = device.full((len(sets), p + 1), 0.0)
        for i, one in enumerate(ranked):
            places = xp.where(one.columns < 0, p, one.columns)
            device.scatter(saved, places, device.take(saved, places) + device.asarray(savings[:, i]))
        saved = saved[:, :p]
        listed, testable = saved > 0.0, strength > -math.inf
        merits = xp.where(listed, saved, xp.where(testable, -1.0 / (1.0 + xp.abs(strength)), -math.inf))
        order = best_first(device, merits, k or max(1, int(xp.max(xp.count_nonzero(listed, axis=1)))))
        if k is None:
            order = xp.where(device.take(listed, order), order, -1)
        scores = xp.where(listed | testable, saved - device.asarray(absent.mean(axis=1)[:, None]), -math.inf)
        details = {
            "lists_": xp.stack([one.columns for one in ranked], axis=1),
            "aucs_": device.asarray(aucs),
            "weights_": device.asarray(weights),
        }
        return Ranking(order, scores, details)
