"""Each training set's standardised view of the matrix, Z, which is never formed while it is wide."""

import math
from dataclasses import dataclass

import numpy as np

from gpusel.core.device import Scratch
from gpusel.core.matrix import Block, positions
from gpusel.core.moments import column_moments
from gpusel.core.sets import TrainingSets
from gpusel_kernels import scaled
from gpusel_kernels.compiler import Array


@dataclass(frozen=True)
class Standardized:
    """Z = (X − centre) · scale, with missing values filled by the training mean.

    The arrays are T × features. `scale` is zero for a feature that is constant on the training rows,
    and `variance` is that of Z (divisor n).
    """

    sets: TrainingSets
    rows: Array
    centre: Array
    scale: Array
    variance: Array

    @classmethod
    def fit(cls, sets: TrainingSets, standardize: bool = True) -> "Standardized":
        """Without `standardize`, features are only centred."""
        device, xp = sets.device, sets.device.xp
        moments = column_moments(sets.matrix, sets.train)
        centre, variance = moments[1, ...], moments[2, ...]
        variance /= device.asarray(sets.n_rows[:, None], "float64")
        varies = variance > 0.0
        scale = xp.astype(varies, xp.float64)
        if standardize:
            scale, variance = scale / xp.sqrt(xp.where(varies, variance, 1.0)), scale
        return cls(sets, device.asarray(sets.rows), centre, scale, variance)

    def block(self, block: Block) -> Array:
        """T × m × columns of Z, for the training rows."""
        device, rows = self.sets.device, self.rows
        out = device.empty((*rows.shape, block.width))
        given = block.values, block.first, rows, self.centre, self.scale, block.start
        device.launch(scaled.standardize, math.prod(out.shape) // 65_536, *given, out)
        return out

    def by_feature(self, columns: Array | None = None, rows: Array | None = None) -> Array:
        """T × k × m: the given columns of Z (by default all), one to a row, as the solvers want them."""
        device, matrix, rows = self.sets.device, self.sets.matrix, self.rows if rows is None else rows
        if columns is None:
            values, places = matrix.block(0, matrix.n_features).values, None
            centre, scale = self.centre, self.scale
        else:
            values, places = matrix.holding(columns)
            centre, scale = (device.contiguous(device.take(a, columns)) for a in (self.centre, self.scale))
        places = positions(device, *centre.shape) if places is None else device.contiguous(places)
        out = device.empty((*centre.shape, rows.shape[1]))
        given = device.read_only(values), places, rows, centre, scale
        device.launch(scaled.standardized_features, math.prod(out.shape) // 65_536, *given, out)
        return out

    def gram(self) -> Array:
        """T × m × m: ZZᵀ."""

        def of_block(block: Block) -> Array:
            z = self.block(block)
            return z @ z.mT

        return self.sets.matrix.sum_blocks(of_block, 8 * int(np.prod(self.rows.shape)))

    def products(self, vectors: Array, peak: bool = False) -> Array:
        """T × R × features: Zᵀv for T × R × m vectors. With `peak`, only the largest magnitude over R."""
        device = self.sets.device
        vectors = device.contiguous(vectors)
        n_sets, count, m = vectors.shape

        def of_block(block: Block) -> Array:
            out = device.empty((n_sets, 1 if peak else count, block.width))
            device.launch(
                scaled.column_products,
                min(n_sets * -(-block.width // scaled.TILE), n_sets * count * m * block.width // 262_144),
                block.values,
                block.first,
                self.rows,
                self.centre,
                self.scale,
                block.start,
                vectors,
                peak,
                Scratch((scaled.TILE,)),
                out,
            )
            return out

        return self.sets.matrix.map_columns(of_block)


def compute_weight_sizes(z: Standardized, weights: Array) -> Array:
    """The length of each feature's weights over the targets; −∞ for a constant feature."""
    xp = z.sets.device.xp
    sizes = xp.abs(weights[:, 0, :]) if weights.shape[1] == 1 else xp.linalg.vector_norm(weights, axis=1)
    return xp.where(z.scale > 0.0, sizes, -math.inf)
