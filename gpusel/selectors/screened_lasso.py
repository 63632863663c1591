"""The elastic net of many training sets, solved on pools of gathered columns that screens extend."""

from collections.abc import Callable

from gpusel.core.device import Device
from gpusel.core.matrix import compose
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors.product_screen import ProductScreen
from gpusel.selectors.screen import can_screen_sets, gather_sets
from gpusel.selectors.working_sets import GROWTH, WorkingSet
from gpusel_kernels.compiler import Array

MIN_FEATURE_COUNT = 32 * GROWTH
"""In a narrower matrix, gathering the pools costs more than float64 passes over all of it."""


def can_screen_lasso(sets: TrainingSets, k: int | None) -> bool:
    return sets.n_features >= MIN_FEATURE_COUNT and can_screen_sets(sets, max(k or 0, GROWTH))


def _merge_pools(device: Device, pool: Array, additions: Array, feature_count: int) -> tuple[Array, Array]:
    """The ascending union of two sets of columns, with −1 for each repeat, and where `pool` lies in it."""
    xp = device.xp
    merged = xp.concat([pool, additions], axis=1)
    merged = xp.where(merged < 0, feature_count, merged)
    order = xp.argsort(merged, axis=1, stable=True)
    merged = device.take(merged, order)
    merged[:, 1:] = xp.where(merged[:, 1:] == merged[:, :-1], feature_count, merged[:, 1:])
    return xp.where(merged == feature_count, -1, merged), xp.argsort(order, axis=1)[:, : pool.shape[1]]


def select_by_screening(
    sets: TrainingSets,
    k: int | None,
    start_working_set: Callable[[TrainingSets], WorkingSet],
    alpha_ratio: float,
    standardize: bool,
) -> tuple[Array, Array]:
    """The order of `Solution.ranking(k)` on the whole matrix, and those features' scores.

    The solution on a pool is final once the pool holds the features with the largest gradients at that
    solution, and none of them has to enter the working set.
    """
    device, xp = sets.device, sets.device.xp

    def find_largest_gradients(residuals: Array, count: int) -> Array:
        screen = ProductScreen(sets, min(count, sets.n_features), residuals, standardize, takes_maximum=True)
        return screen.find_best().get_best_columns()

    pool = xp.sort(find_largest_gradients(sets.targets(), GROWTH), axis=1)
    work = start_working_set(gather_sets(sets, pool))
    penalties = work.largest_l1[:, None] * alpha_ratio
    work.solve(penalties, warm=False)
    previous_size = 0
    while work.columns.shape[1] > previous_size:
        previous_size = work.columns.shape[1]
        active_count = int(xp.max(xp.count_nonzero(xp.any(work.weights[:, :, 0, :] != 0.0, axis=1), axis=1)))
        residuals = device.to_host(work.residuals[:, :, 0, :])
        additions = find_largest_gradients(residuals, max(active_count + max(k or 0, GROWTH // 2), GROWTH))
        pool, positions = _merge_pools(device, pool, additions, sets.n_features)
        work.z = Standardized.fit(gather_sets(sets, pool), standardize)
        work.columns = device.take(positions, work.columns)
        work.solve(penalties, warm=True)
    ranking = work.solution().ranking(k)
    return compose(device, pool, ranking.order), ranking.get_ordered_scores(device)
