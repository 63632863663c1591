"""Upper bounds on the scores of many training sets, from float32 sums and products.

The bounds hold whatever the held-out rows contain: those can loosen a bound, and never break it.
A bound is 0 for a column that is certainly untestable, and infinite where nothing is known.
"""

import math

import numpy as np

from gpusel_kernels.compiler import Array, Crew, Float, Kernel, inlined
from gpusel_kernels.lanes import lane, width, worker, workers

ZERO = np.float32(0.0)
ONE = np.float32(1.0)
INFINITY = np.float32(math.inf)
MIN_SQUARES = np.float32(1e-12)
"""From this sum of squares on, raising deviations to `centering.MIN_DEVIATION` errs less than rounding."""


@inlined
def _finish_bound(bound: Float, denominator: Float, squares: Float, is_testable: bool) -> Float:
    """`bound`, unless the column is untestable or its sums cannot be trusted."""
    is_trusted = (denominator > ZERO) & (squares >= MIN_SQUARES) & (bound < INFINITY)
    is_excluded = (squares == ZERO) | ((not is_testable) & (squares < INFINITY))
    return ZERO if is_excluded else (bound if is_trusted else INFINITY)


@Kernel
def bound_f_statistics(
    crew: Crew,
    sums: Array,  # T × K × columns
    class_sizes: Array,  # T × K, float32
    missing_counts: Array,  # T × K × columns, or empty if no value is missing
    tolerances: Array,  # float32; see below
    scratch: Array,  # workers × 4 × tile, float32
    squares: Array,  # T × columns; replaced by the bounds
) -> None:
    """Bound F from above.

    With Q the sum of squares, the true between-class sum of squares is at most tolerances[0] times the
    computed one plus tolerances[1] · Q. The computed within-class one errs by at most tolerances[2] · Q.
    """
    inner_sum = scratch[worker(crew), 0]
    inner_explained = scratch[worker(crew), 1]
    inner_count = scratch[worker(crew), 2]
    inner_fewest = scratch[worker(crew), 3]
    set_count, class_count, column_count = sums.shape
    last = class_count - 1
    has_missing = missing_counts.shape[0] > 0
    between_factor = tolerances[0]
    between_error = tolerances[1]
    within_error = tolerances[2]
    tile = scratch.shape[2]
    tile_count = (column_count + tile - 1) // tile
    for job in range(worker(crew), set_count * tile_count, workers(crew)):
        t = job // tile_count
        start = job % tile_count * tile
        n = min(tile, column_count - start)
        # The first and last class are added in registers, so two classes never touch the scratch.
        for c in range(1, last):
            class_sum = sums[t, c, start:]
            missing = missing_counts[t, c, start:] if has_missing else class_sum
            size = class_sizes[t, c]
            for j in range(lane(), n, width()):
                count = size - missing[j] if has_missing else size
                inner_sum[j] = class_sum[j] + (inner_sum[j] if c > 1 else ZERO)
                inner_explained[j] = class_sum[j] / count * class_sum[j] + (
                    inner_explained[j] if c > 1 else ZERO
                )
                inner_count[j] = count + (inner_count[j] if c > 1 else ZERO)
                inner_fewest[j] = inner_fewest[j] if c > 1 and inner_fewest[j] < count else count
        first_sum = sums[t, 0, start:]
        last_sum = sums[t, last, start:]
        first_missing = missing_counts[t, 0, start:] if has_missing else first_sum
        last_missing = missing_counts[t, last, start:] if has_missing else last_sum
        first_size = class_sizes[t, 0]
        last_size = class_sizes[t, last]
        target = squares[t, start:]
        for j in range(lane(), n, width()):
            first_count = first_size - first_missing[j] if has_missing else first_size
            last_count = last_size - last_missing[j] if has_missing else last_size
            count = first_count + last_count
            total_sum = first_sum[j] + last_sum[j]
            explained = first_sum[j] * (ONE / first_count) * first_sum[j]
            explained += last_sum[j] * (ONE / last_count) * last_sum[j]
            is_testable = (first_count > ZERO) & (last_count > ZERO)
            if last > 1:
                count += inner_count[j]
                total_sum += inner_sum[j]
                explained += inner_explained[j]
                is_testable &= inner_fewest[j] > ZERO
            error_df = count - np.float32(class_count)
            between = abs(explained - total_sum * (ONE / count) * total_sum)
            within = target[j] - explained - within_error * target[j]
            # In this order, an overflow cannot lower the bound.
            ratio = (between_factor * between + between_error * target[j]) / within
            bound = ratio * (error_df / np.float32(last))
            target[j] = _finish_bound(bound, within, target[j], is_testable & (error_df > ZERO))


@Kernel
def bound_products(
    crew: Crew,
    products: Array,  # T × R × columns: the vectors times the deviations
    missing_products: Array,  # T × R × columns: the vectors times the missing mask; or empty
    vector_sums: Array,  # T × R
    vector_norms: Array,  # T × R
    sums: Array,  # T × 1 × columns
    sizes: Array,  # T × 1: the training rows
    missing_counts: Array,  # T × 1 × columns, or empty
    tolerances: Array,  # see below
    standardize: bool,
    takes_maximum: bool,
    scratch: Array,  # workers × tile
    squares: Array,  # T × columns; replaced by the bounds
) -> None:
    """Bound the size of Zᵀv over each set's R vectors from above. All arrays are float32.

    A product errs by at most tolerances[0] times its factors' lengths, and the computed sum of squared
    deviations from the mean by at most tolerances[1] times `squares`.
    """
    size = scratch[worker(crew)]
    set_count, vector_count, column_count = products.shape
    has_missing = missing_counts.shape[0] > 0
    product_error = tolerances[0]
    squares_error = tolerances[1]
    tile = scratch.shape[1]
    tile_count = (column_count + tile - 1) // tile
    for job in range(worker(crew), set_count * tile_count, workers(crew)):
        t = job // tile_count
        start = job % tile_count * tile
        n = min(tile, column_count - start)
        row_count = sizes[t, 0]
        column_sum = sums[t, 0, start:]
        missing = missing_counts[t, 0, start:] if has_missing else column_sum
        target = squares[t, start:]
        for r in range(vector_count):
            product = products[t, r, start:]
            missing_product = missing_products[t, r, start:] if has_missing else product
            vector_sum = vector_sums[t, r]
            vector_norm = vector_norms[t, r]
            for j in range(lane(), n, width()):
                missing_count = missing[j] if has_missing else ZERO
                inverse_count = ONE / (row_count - missing_count)
                observed_sum = vector_sum - missing_product[j] if has_missing else vector_sum
                # The errors of the product, of `observed_sum` and of the mean, over the column's length.
                error = vector_norm * (ONE + math.sqrt(missing_count * inverse_count))
                error += abs(observed_sum) * math.sqrt(inverse_count)
                magnitude = abs(product[j] - column_sum[j] * inverse_count * observed_sum)
                magnitude += product_error * error * math.sqrt(target[j])
                square = magnitude * magnitude
                earlier = size[j] if r > 0 else ZERO
                size[j] = (earlier if earlier > square else square) if takes_maximum else earlier + square
        for j in range(lane(), n, width()):
            count = row_count - missing[j] if has_missing else row_count
            spread = target[j] - column_sum[j] / count * column_sum[j] - squares_error * target[j]
            bound = math.sqrt(size[j] * (ONE + squares_error) * (row_count / spread if standardize else ONE))
            target[j] = _finish_bound(bound, spread if standardize else ONE, target[j], count > ONE)
