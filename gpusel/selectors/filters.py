"""Selectors that keep every feature that passes a threshold, judged on the training rows."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_number, look_up
from gpusel.core.matrix import Block, transposed
from gpusel.core.moments import column_moments, column_statistics
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.selectors.base import Ranking, Selector
from gpusel_kernels import statistics
from gpusel_kernels.compiler import Array

IQR_BIN = 0.05


class Filter(Selector):
    """Keeps the features whose score passes `threshold`; at most `k` of them, if that is given."""

    supervised: ClassVar[bool] = False
    advice: ClassVar[str] = "Is the threshold on the scale of the data?"

    def __init__(
        self,
        threshold: float | str,
        *,
        k: int | None = None,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(k, device=device, random_state=random_state)
        self.threshold = threshold

    @abstractmethod
    def judge(self, sets: TrainingSets) -> tuple[Array, Array]:
        """T × features scores (−∞ if there is none), and whether each feature passes."""

    def bytes_per_set(self, sets: TrainingSets) -> int:
        return 8 * (6 + 3 * sets.n_classes * self.supervised) * sets.n_features

    def _passing(self, sets: TrainingSets) -> tuple[Array, Array, int]:
        xp = sets.device.xp
        scores, passes = self.judge(sets)
        counts = xp.count_nonzero(passes, axis=1)
        empty = sets.device.to_host(counts) == 0
        # A fold that a filter on labels leaves empty predicts by chance, as shuffled labels often should.
        real = sets.codes is None or bool((sets.codes == sets.outcome.codes).all())
        hopeless = empty.all() and (len(sets) > 1 or not self.supervised)
        if real and (hopeless or sets.train[empty].all(axis=1).any()):
            raise InputError(f"No feature passes {self!r}. {self.advice}")
        return scores, passes, max(int(xp.max(counts)), 1)

    def select(self, sets: TrainingSets, k: int | None) -> Ranking:
        device, xp = sets.device, sets.device.xp
        scores, passes, most = self._passing(sets)
        order = best_first(device, xp.where(passes, scores, -math.inf), k or most)
        return Ranking(xp.where(device.take(passes, order), order, -1), scores)

    def survivors(self, sets: TrainingSets) -> Array:
        if self.k is not None:
            return super().survivors(sets)
        xp = sets.device.xp
        _, passes, most = self._passing(sets)
        order = xp.argsort(xp.astype(~passes, xp.int8), axis=1, stable=True)[:, :most]
        return xp.where(sets.device.take(passes, order), order, -1)


class MissingRate(Filter):
    """Keeps features that are missing in at most `threshold` of the samples. The score is the share seen."""

    advice = "Raise the threshold."

    def judge(self, sets: TrainingSets) -> tuple[Array, Array]:
        counts = column_moments(sets.matrix, sets.train)[0, ...]
        n = sets.device.asarray(sets.n_rows[:, None], "float64")
        passes = (n - counts) / n <= check_number("threshold", self.threshold, 0, 1)
        return counts / n, passes & (counts > 0.0)


class MeanLevel(Filter):
    """Keeps features whose mean is above `threshold`."""

    def judge(self, sets: TrainingSets) -> tuple[Array, Array]:
        moments = column_moments(sets.matrix, sets.train)
        means = sets.device.xp.where(moments[0, ...] > 0.0, moments[1, ...], -math.inf)
        return means, means > check_number("threshold", self.threshold, -math.inf)


class IQR(Filter):
    """Keeps features whose interquartile range is above `threshold`.

    "mode" puts the threshold in the middle of the fullest bin, 0.05 wide, of the ranges' histogram.
    """

    def judge(self, sets: TrainingSets) -> tuple[Array, Array]:
        device, xp = sets.device, sets.device.xp
        rows = device.asarray(sets.rows)[:, None, :]

        def of_block(block: Block) -> Array:
            by_feature = transposed(device, device.contiguous(block.view))
            shape = len(sets), block.width, by_feature.shape[2]
            values = xp.take_along_axis(xp.broadcast_to(by_feature, shape), xp.clip(rows, min=0), axis=2)
            seen = (rows >= 0) & ~xp.isnan(values)
            ascending = xp.sort(xp.where(seen, values, math.inf), axis=2, stable=False)
            last = xp.count_nonzero(seen, axis=2, keepdims=True) - 1
            known = last >= 0

            def at(places: Array) -> Array:
                found = xp.take_along_axis(ascending, xp.clip(places, min=0), axis=2)
                return xp.where(known, xp.astype(found, xp.float64), 0.0)

            def quartile(q: int) -> Array:
                share = xp.astype(q * last % 4, xp.float64) / 4
                return (1 - share) * at(q * last // 4) + share * at((q * last + 3) // 4)

            return xp.where(known, quartile(3) - quartile(1), -math.inf)[:, :, 0]

        ranges = sets.matrix.map_columns(of_block, 16 * sets.rows.size)
        if self.threshold != "mode":
            return ranges, ranges > check_number("threshold", self.threshold, 0)
        bins = (np.unique(row[row >= 0] // IQR_BIN, return_counts=True) for row in device.to_host(ranges))
        modes = [(values[counts.argmax()] + 0.5) * IQR_BIN if len(values) else 0.0 for values, counts in bins]
        return ranges, ranges > device.asarray(modes, "float64")[:, None]


def _class_mean_range(sets: TrainingSets, user: str) -> tuple[Array, Array, Array]:
    """The lowest and the highest class mean, and whether every class has a value."""
    xp, k = sets.device.xp, sets.n_classes
    moments = column_statistics(sets.matrix, sets.class_codes(user), k, statistics.MOMENTS, 3 * k)
    means = moments[1::3, ...]
    return xp.min(means, axis=0), xp.max(means, axis=0), xp.all(moments[0::3, ...] > 0.0, axis=0)


class EffectSize(Filter):
    """Keeps features for which two class means differ by at least `threshold`, in the data's units."""

    supervised = True

    def judge(self, sets: TrainingSets) -> tuple[Array, Array]:
        lowest, highest, known = _class_mean_range(sets, "EffectSize")
        effects = sets.device.xp.where(known, highest - lowest, -math.inf)
        return effects, effects >= check_number("threshold", self.threshold, 0)


class ClassMeans(Filter):
    """Keeps features by their class means. `rule` is "all-above", "any-above", "all-below" or "any-below"."""

    supervised = True

    def __init__(
        self,
        threshold: float,
        rule: str = "any-above",
        *,
        k: int | None = None,
        device: str | Device = "auto",
        random_state: int | None = None,
    ) -> None:
        super().__init__(threshold, k=k, device=device, random_state=random_state)
        self.rule = rule

    def judge(self, sets: TrainingSets) -> tuple[Array, Array]:
        lowest, highest, known = _class_mean_range(sets, "ClassMeans")
        rules = {
            "all-above": (lowest, 1),
            "any-above": (highest, 1),
            "all-below": (highest, -1),
            "any-below": (lowest, -1),
        }
        means, sign = look_up(rules, self.rule, "rule")
        margins = sign * (means - check_number("threshold", self.threshold, -math.inf))
        xp = sets.device.xp
        if not bool(xp.any(known & (highest > self.threshold))):
            raise InputError(f"No class mean reaches the threshold of {self!r}. {self.advice}")
        scores = xp.where(known, margins, -math.inf)
        return scores, scores > 0.0
