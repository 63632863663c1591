"""One float32 pass over a matrix that finds the candidate columns of many training sets.

A screen bounds every column's score from above, and keeps the highest bounds. Its caller recomputes
those columns in float64 from the training rows, and accepts the result only if it beats the cutoff.
So rounding errors and held-out values can change the time that a selection takes, but not its result.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gpusel.core.device import Device, Scratch, ceil_divide
from gpusel.core.leaders import LeaderBuffers, Leaders, merge_leaders
from gpusel.core.matrix import Block, Matrix, Span
from gpusel.core.moments import Plan
from gpusel_kernels import centering
from gpusel_kernels.compiler import Array

MIN_SET_COUNT = 8
"""With fewer training sets, centring the matrix costs more than the screen saves."""
MIN_COLUMNS_PER_CANDIDATE = 4
MAX_PRODUCT_ERROR = 0.01

SUM_TILE = 256
ALIGNMENT = 8
"""Tensor cores need rows that are a multiple of 16 bytes long."""


def compute_product_error(device: Device, sample_count: int) -> float:
    """γ such that a float32 sum of products errs by at most γ times the sum of their magnitudes.

    Each addition is allowed a whole unit in the last place, since tensor cores truncate.
    """
    return device.product_input_error + (sample_count + 8) * 2.0**-23


def count_candidates(matrix: Matrix, k: int) -> int:
    """How many columns to keep, so that the `k` best of them will nearly always beat the cutoff."""
    # The scores of noise are about 3/√n of the columns' norms, to which the errors are proportional.
    looseness = compute_product_error(matrix.device, matrix.n_samples) * math.sqrt(matrix.n_samples)
    return math.ceil(k * (1 + 1 / 16 + 8 * looseness)) + 16


def can_screen(matrix: Matrix, set_count: int, candidate_count: int) -> bool:
    return (
        matrix.n_copies == 1
        and set_count >= MIN_SET_COUNT
        and MIN_COLUMNS_PER_CANDIDATE * candidate_count <= matrix.n_features < 2**31
        and compute_product_error(matrix.device, matrix.n_samples) <= MAX_PRODUCT_ERROR
    )


def compute_bound_tile(device: Device) -> int:
    """The columns of one job of a kernel in `bounds`."""
    return max(1024, 32 * device.lanes)


def pad_samples(weights: np.ndarray) -> np.ndarray:
    """Rows × samples `weights` as the float32 left factor of a `CenteredBlock`."""
    padded = np.zeros((len(weights), _count_padded_samples(weights.shape[1])), np.float32)
    padded[:, : weights.shape[1]] = weights
    return padded


def _count_padded_samples(sample_count: int) -> int:
    # The last row is always zero.
    return ceil_divide(sample_count + 1, ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class CenteredBlock:
    """A block in float32, with both axes padded by zeros."""

    width: int
    deviations: Array
    """From a typical value of each column; zero where a value is missing."""
    missing_mask: Array | None
    """1 where a value is missing; None if none is."""

    @classmethod
    def from_block(cls, device: Device, block: Block) -> "CenteredBlock":
        sample_count = block.values.shape[1]
        shape = _count_padded_samples(sample_count), ceil_divide(block.width, ALIGNMENT) * ALIGNMENT
        centers = device.empty(shape[1:], block.values.dtype)
        deviations = device.empty(shape, "float32")
        has_missing = device.full((1,), 0, "int64")
        tile = device.lanes if device.lanes > 1 else 1024
        device.launch(
            centering.center_columns,
            ceil_divide(shape[1], tile),
            block.values,
            block.first,
            block.width,
            tile,
            centers,
            has_missing,
            deviations,
        )
        missing_mask = None
        if device.to_host(has_missing)[0]:
            xp = device.xp
            missing_mask = device.full(shape, 0.0, "float32")
            missing_mask[:sample_count, : block.width] = xp.astype(xp.isnan(block.view[0, ...]), xp.float32)
        return cls(block.width, deviations, missing_mask)


class ClassSums:
    """Multiplies the sets' 0/1 class membership matrix with blocks.

    A GPU takes the dense product. A CPU needs fewer operations with the sparse factors that `Plan` finds:
    the folds of one cross-validation share their rows, so each row is added once for all of them.
    """

    def __init__(self, matrix: Matrix, labels: np.ndarray, class_count: int) -> None:
        """`labels` is T × samples: each row's class in each set, or −1."""
        self.device = device = matrix.device
        self.shape = len(labels), class_count
        membership = labels[:, None, :] == np.arange(class_count)[:, None]
        self.class_sizes = device.asarray(np.count_nonzero(membership, axis=2), "float32")
        self._plan = None if device.prefers_dense_products else Plan.of(matrix, labels, class_count)
        if self._plan is None:
            self._class_weights = device.asarray(pad_samples(membership.reshape(-1, labels.shape[1])))
            by_class = device.xp.reshape(self._class_weights, (*self.shape, -1))
            self._set_weights = device.xp.sum(by_class, axis=1, dtype=device.xp.float32)

    def sum_values(self, values: Array) -> Array:
        """T × K × columns sums of each class."""
        if self._plan is not None:
            return self.sum_values_and_squares(values)[0]
        products = self.device.multiply_approximately(self._class_weights, values)
        return self.device.xp.reshape(products, (*self.shape, -1))

    def sum_values_and_squares(self, values: Array) -> tuple[Array, Array]:
        """`sum_values`, and T × columns sums of squares over all classes."""
        device, plan = self.device, self._plan
        if plan is None:
            return self.sum_values(values), device.multiply_approximately(self._set_weights, values * values)
        sums = device.empty((*self.shape, values.shape[1]), "float32")
        squares = device.empty((self.shape[0], values.shape[1]), "float32")
        device.launch(
            centering.sum_classes,
            plan.n_families * ceil_divide(values.shape[1], SUM_TILE),
            values,
            *plan.arrays,
            Scratch((2, plan.most_cells + 1, SUM_TILE), "float32"),
            sums,
            squares,
        )
        return sums, squares


def screen_columns(
    matrix: Matrix,
    set_count: int,
    candidate_count: int,
    compute_bounds: Callable[[CenteredBlock], Array],
    plane_count: int,
) -> tuple[Array, Array]:
    """T × `candidate_count` columns, ascending and padded with −1, and T bounds on all other columns.

    `compute_bounds` gives T × padded columns float32 bounds, and allocates `plane_count` such arrays.
    """

    def screen_span(span: Span) -> Leaders:
        device = matrix.device

        def screen_blocks(blocks: Iterator[Block]) -> Leaders:
            buffers = LeaderBuffers(device, set_count, candidate_count, span[1] - span[0])
            for block in blocks:
                # An overflow makes a bound infinite, which is safe.
                with np.errstate(over="ignore", invalid="ignore"):
                    bounds = compute_bounds(CenteredBlock.from_block(device, block))
                buffers.offer_scores(bounds, block.start, block.width)
            return buffers.get_leaders()

        work_bytes = 4 * (plane_count * set_count + 2 * matrix.n_samples)
        return merge_leaders(
            device, matrix.map_block_streams(screen_blocks, span, work_bytes), candidate_count
        )

    xp = matrix.device.xp
    leaders, *others = matrix.by_ranges(screen_span)
    if others:
        leaders = merge_leaders(matrix.device, [leaders, *others], candidate_count)
    columns = xp.sort(
        xp.where(leaders.scores > 0.0, leaders.columns, matrix.n_features), axis=1, stable=False
    )
    columns = xp.astype(columns, xp.int64)
    return xp.where(columns == matrix.n_features, -1, columns), xp.astype(leaders.cutoffs, xp.float64)
