"""The rank tests: rank-sum, Kruskal–Wallis and signed-rank."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusel.core.device import Scratch
from gpusel.core.errors import InputError
from gpusel.core.matrix import Block, Matrix
from gpusel.core.sets import TrainingSets
from gpusel.selectors.fstatistics import Statistics
from gpusel.selectors.significance import SignificanceTest
from gpusel.selectors.sorting import codes_by_origin, sort_block, sorted_bytes
from gpusel_kernels import ranks, statistics
from gpusel_kernels.compiler import Array


def _rank_sums(matrix: Matrix, block: Block, codes: Array, n_classes: int) -> tuple[Array, Array, Array]:
    """Each class's count and sum of centred midranks (T × classes × columns), and their sum of squares."""
    device = matrix.device
    ascending, origins = sort_block(matrix, block)
    _, n_tiles, n, tile = ascending.shape
    out = device.empty((codes.shape[0], n_classes, 3, block.width))
    scratch = Scratch((2, n, tile), "int32"), Scratch((2, tile), "int32")
    device.launch(ranks.rank_sums, codes.shape[0] * n_tiles, ascending, origins, codes, *scratch, out)
    return out[:, :, 0, :], out[:, :, 1, :], device.xp.sum(out[:, :, 2, :], axis=1)


def _unpaired(xp: Any, counts: Array, sums: Array, squares: Array) -> Array:
    """χ², or −∞. The midranks' own sum of squares is what corrects it for ties."""
    if sums.shape[1] == 2:
        sums = xp.clip(xp.abs(sums) - 0.5, min=0.0)
    between = xp.sum(sums * sums / xp.clip(counts, min=1.0), axis=1)
    testable = (squares > 0.0) & xp.all(counts > 0.0, axis=1)
    return xp.where(
        testable, (xp.sum(counts, axis=1) - 1.0) * between / xp.clip(squares, min=0.25), -math.inf
    )


def _signed_rank(matrix: Matrix, differences: Array, signs: Array) -> tuple[Array, Array]:
    """z for 1 × pairs × columns differences, and how many of them are not zero or missing."""
    device, xp = matrix.device, matrix.device.xp
    # Falls and rises become two classes, ranked together by size.
    both = xp.concat([-differences, differences], axis=1)
    sizes = device.read_only(device.contiguous(xp.where(both > 0.0, both, math.nan)))
    counts, sums, squares = _rank_sums(matrix, Block(sizes, 0, 0, sizes.shape[2]), signs, 2)
    changed = xp.sum(counts, axis=1)
    middle = (changed + 1.0) / 2
    excess = 2.0 * sums[:, 1, :] + (counts[:, 1, :] - counts[:, 0, :]) * middle
    return excess / xp.sqrt(xp.clip(squares + changed * middle * middle, min=1.0)), changed


def _chi2_statistics(sets: TrainingSets, of_block: Callable[[Block], Array], work_bytes: int) -> Statistics:
    """`of_block` gives χ², and perhaps its direction, as planes × T × columns."""
    planes = sets.matrix.map_columns(of_block, work_bytes)
    df2 = sets.device.xp.broadcast_to(sets.device.full((1, 1), math.inf), planes.shape[1:])
    return Statistics(
        planes[0, ...], sets.n_classes - 1, df2, planes[1, ...] if planes.shape[0] > 1 else None
    )


def _paired_statistics(subjects: TrainingSets) -> Statistics:
    """The signed-rank test of the pairs, joined with the rank-sum test of any other subjects."""
    device, xp, matrix = subjects.device, subjects.device.xp, subjects.matrix
    codes, groups = subjects.class_codes("the Wilcoxon test"), np.asarray(subjects.groups)
    if subjects.n_classes > 2:
        raise InputError(
            "The Wilcoxon test takes subjects that span classes only if there are two classes. Compare two "
            "classes at a time, or use anova, which takes subjects as blocks."
        )
    paired = np.bincount(groups)[groups] > 1
    by_subject = np.argsort(groups, kind="stable")
    pairs = by_subject[paired[by_subject]].reshape(-1, 2)
    sides = device.asarray(pairs[:, 0]), device.asarray(pairs[:, 1])
    # A fall from a pair's first row to its second favours the first row's class, and a rise the second's.
    signs = codes_by_origin(device, codes[:, pairs.T.ravel()])
    others = codes_by_origin(device, np.where(paired, -1, codes))

    def of_block(block: Block) -> Array:
        counts, sums, squares = _rank_sums(matrix, block, others, 2)
        chi2 = _unpaired(xp, counts, sums, squares)
        first, second = (xp.astype(xp.take(block.view, side, axis=1), xp.float64) for side in sides)
        z, changed = _signed_rank(matrix, second - first, signs)
        # Stouffer's sum, with each part weighted by n₀n₁ / (n₀ + n₁).
        weight = xp.prod(counts, axis=1) / xp.clip(xp.sum(counts, axis=1), min=1.0)
        weight = xp.where(chi2 < 0.0, 0.0, weight)
        joint = z * xp.sqrt(changed / 2) + xp.sign(sums[:, 1, :]) * xp.sqrt(weight * xp.clip(chi2, min=0.0))
        weight = weight + changed / 2
        return xp.stack([xp.where(weight > 0.0, joint * joint / xp.clip(weight, min=0.5), -math.inf), joint])

    return _chi2_statistics(subjects, of_block, 4 * sorted_bytes(matrix) + 200 * len(subjects))


class Wilcoxon(SignificanceTest):
    """The rank-sum (Mann–Whitney) test, as a z that is positive where the positive class is higher.

    It is asymptotic, and corrected for ties and continuity. For more than two classes it is
    Kruskal and Wallis's H. Where `groups` pair two classes, `fit` and `rank` use the signed-rank test.
    """

    kind = statistics.CHI2
    models_covariates = False

    def passes(self, n_samples: int) -> float:
        return 5 * super().passes(n_samples)

    def customary(self, xp: Any, strength: Array, df1: int, df2: Array, sign: Array | float) -> Array:
        return xp.copysign(xp.sqrt(strength), sign) if df1 == 1 else strength

    def statistics(
        self, sets: TrainingSets, signed: bool = False, blocks: np.ndarray | None = None
    ) -> Statistics:
        if blocks is not None:
            return _paired_statistics(sets)
        xp, matrix = sets.device.xp, sets.matrix
        codes = codes_by_origin(sets.device, sets.class_codes("the Wilcoxon test"))

        def of_block(block: Block) -> Array:
            counts, sums, squares = _rank_sums(matrix, block, codes, sets.n_classes)
            return xp.stack([_unpaired(xp, counts, sums, squares), sums[:, -1, :]][: 1 + signed])

        return _chi2_statistics(sets, of_block, sorted_bytes(matrix) + 48 * len(sets) * sets.n_classes)
