"""Transforms that look at one sample at a time, and so cannot leak."""

import math
from contextlib import suppress
from typing import Literal

import numpy as np

from gpusel.core.device import Device
from gpusel.core.errors import InputError, check_number
from gpusel.core.inputs import Table
from gpusel.core.matrix import Block, Matrix
from gpusel.core.moments import refuse_infinities, refuse_where
from gpusel.preprocess.base import Learnt, Transform, Transformed
from gpusel_kernels import rows
from gpusel_kernels.compiler import Array

MAX_LOG_COUNT = 30
"""log₂ of a billion reads. Estimated counts are fractional too, but some exceed this."""


def row_moments(matrix: Matrix, centre: Array | None = None) -> Array:
    """3 × S × samples: the count, sum and sum of squares of each sample's observed values less `centre`."""
    device, shape = matrix.device, (matrix.n_copies, matrix.n_samples)
    centre = device.full(shape, 0.0) if centre is None else centre

    def of_block(block: Block) -> Array:
        out, jobs = device.empty((3, *shape)), math.prod(shape) * block.width // 65_536
        device.launch(rows.row_moments, jobs, block.values, block.first, block.width, centre, out)
        if not bool(device.xp.all(out[2, ...] < math.inf)):
            refuse_infinities(matrix, block)
        return out

    return matrix.sum_blocks(of_block)


def observed_counts(matrix: Matrix) -> Array:
    """S × samples. It refuses infinities."""
    return row_moments(matrix)[0, ...]


class _ValueByValue(Transform):
    def _values_of(self, table: Table) -> np.ndarray:
        """Where a value stands does not matter, so an array is taken as one row, as it lies in memory."""
        source = table.source
        if isinstance(source, np.ndarray) and source.flags.forc:
            order: Literal["C", "F"] = "C" if source.flags.c_contiguous else "F"
            # The general way names the feature at fault.
            with suppress(InputError):
                row = super()._values_of(Table(source.reshape((1, -1), order=order)))
                return row.reshape(source.shape, order=order)
        return super()._values_of(table)


class Log2(_ValueByValue):
    """log₂(x + offset)."""

    def __init__(self, offset: float = 1.0, *, device: str | Device = "auto") -> None:
        super().__init__(device=device)
        self.offset = offset

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        offset, xp = check_number("offset", self.offset, 0), matrix.device.xp
        refuse_where(
            matrix,
            lambda values: values <= -offset,
            f"log2 with offset {offset:g} needs values above {0 - offset:g}, but {{}} has a lower one. "
            "If the data are not logarithms already, raise the offset.",
        )
        if offset == 1:  # Adding first would round away the digits of small values.
            return Transformed(matrix, lambda values: xp.log1p(values) * (1 / math.log(2)))
        return Transformed(matrix, lambda values: xp.log2(values + offset))


class MValue(_ValueByValue):
    """log₂(β / (1 − β)) of beta values, which are first kept `margin` away from 0 and 1."""

    def __init__(self, margin: float = 1e-4, *, device: str | Device = "auto") -> None:
        super().__init__(device=device)
        self.margin = margin

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        margin, xp = check_number("margin", self.margin, 0, 0.5, closed=False), matrix.device.xp
        refuse_where(
            matrix,
            lambda values: (values < 0) | (values > 1),
            "m-value needs beta values from 0 to 1, but {} has another. Are the data M-values already?",
        )

        least = margin / (1 - margin)

        def logit(betas: Array) -> Array:
            with np.errstate(divide="ignore"):
                return xp.log2(xp.clip(betas / (1 - betas), least, 1 / least))

        return Transformed(matrix, logit)


def _are_logarithms(matrix: Matrix) -> bool:
    """Whether some values are fractional, and the maximum lies between 1 and `MAX_LOG_COUNT`."""
    xp = matrix.device.xp

    def flag_block(block: Block) -> Array:
        values = block.view
        flags = [xp.any(values >= MAX_LOG_COUNT), xp.any(values > 1), xp.any(values > xp.floor(values))]
        return xp.astype(xp.stack(flags), xp.float64)

    totals = matrix.sum_blocks(flag_block, 10 * matrix.n_copies * matrix.n_samples)
    has_large, has_above_one, has_fractions = matrix.device.to_host(totals) > 0
    return bool(has_fractions and has_above_one and not has_large)


class LogCPM(Transform):
    """log₂ counts per million as in limma's voom: log₂((count + 0.5) / (library size + 1) · 10⁶)."""

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        converted = self.convert_counts(matrix)
        if _are_logarithms(matrix):
            raise InputError(
                f"log-cpm needs counts, but the values are fractional and below {MAX_LOG_COUNT}, as "
                "logarithms such as log2(count + 1) are. Leave the step out, or give the counts."
            )
        return converted

    def convert_counts(self, matrix: Matrix) -> Matrix:
        """`view`, without its check that the values are not logarithms."""
        xp = matrix.device.xp
        refuse_where(matrix, lambda values: values < 0, "log-cpm needs counts, but {} has a negative value.")

        def formula(counts: Array, factor: Array) -> Array:
            return xp.log2((counts + 0.5) * xp.astype(factor, counts.dtype))

        return Transformed(matrix, formula, {"factor": 1e6 / (row_moments(matrix)[1, :, :, None] + 1)})


class SampleZScore(Transform):
    """Gives each sample mean 0 and SD 1 (divisor n) over its observed features."""

    def view(self, matrix: Matrix, learnt: Learnt) -> Matrix:
        device, xp, sums = matrix.device, matrix.device.xp, row_moments(matrix)
        counts = xp.clip(sums[0, ...], min=1.0)
        mean = sums[1, ...] / counts
        spread = xp.sqrt(row_moments(matrix, mean)[2, ...] / counts)
        scale = 1.0 / xp.where(spread > 1e-13 * xp.abs(mean), spread, math.inf)

        def standardize(values: Array, mean: Array, scale: Array) -> Array:
            values, mean, scale = map(device.contiguous, (values, mean, scale))
            out, jobs = device.empty(values.shape, values.dtype), math.prod(values.shape) // 65_536
            device.launch(rows.scale_rows, jobs, device.read_only(values), mean, scale, out)
            return out

        return Transformed(matrix, standardize, {"mean": mean, "scale": scale})
