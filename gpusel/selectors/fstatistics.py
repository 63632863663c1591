"""The F and χ² statistics behind the univariate tests."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpusel.core.device import Device
from gpusel.core.moments import column_moments, column_statistics
from gpusel.core.ordering import best_first
from gpusel.core.sets import TrainingSets
from gpusel.preprocess.scaling import Standardized
from gpusel_kernels import special
from gpusel_kernels.compiler import Array


@dataclass(frozen=True)
class Statistics:
    """F on (df1, df2) for T × features, or χ² on df1 where df2 is infinite; −∞ if untestable."""

    strength: Array
    df1: int
    df2: Array
    direction: Array
    """Positive where a feature rises with the outcome, or from the first class to the last; if asked for."""
    prior: np.ndarray | None = None
    """T × 2: the degrees of freedom and the variance that moderate each set's error variances, if any do."""

    @classmethod
    def of_planes(cls, planes: Array, df1: int) -> "Statistics":
        return cls(planes[0, ...], df1, planes[1, ...], planes[2, ...] if planes.shape[0] > 2 else None)


def evidence(device: Device, strength: Array, df1: int, df2: Array) -> Array:
    """−log₁₀ p; −∞ where the statistic is."""
    xp = device.xp
    flat, flat_df2 = (xp.reshape(device.contiguous(a), (-1,)) for a in (strength, df2))
    out = device.empty(flat.shape)
    device.launch(special.tail_evidence, out.shape[0] // special.TILE, flat, float(df1), flat_df2, out)
    return xp.reshape(out, strength.shape)


def best_tests(sets: TrainingSets, found: Statistics, k: int, is_chi2: bool) -> Array:
    """T × k positions of the smallest p-values, of which only the leaders' are computed."""
    device, xp = sets.device, sets.device.xp
    if 8 * k >= sets.n_features and bool(xp.all(found.df2 == found.df2[:, :1])):
        # Many p-values cost more than that check, and on equal df they follow the statistics.
        return best_first(device, found.strength, k)
    prior_df = math.inf if is_chi2 else (0.0 if found.prior is None else found.prior[:, 0])

    def merit(strength: Array, positions: Array) -> Array:
        return evidence(device, strength, found.df1, device.take(found.df2, positions))

    ceiling = partial(bound_evidence, sets, df1=found.df1, prior_df=prior_df)
    return best_first(device, found.strength, k, merit, ceiling)


def bound_evidence(sets: TrainingSets, statistic: Array, df1: int, prior_df: Array = 0.0) -> Array:
    """T × 1: the most evidence of any feature up to `statistic`, however many of its values are missing."""
    device = sets.device
    max_df2 = device.asarray((np.maximum(sets.n_rows - df1 - 1.0, 1.0) + prior_df)[:, None])
    # Fewer error degrees of freedom give less evidence, except for F < 1 on df1 > 2.
    return evidence(device, device.xp.clip(statistic, min=1.0) if df1 > 2 else statistic, df1, max_df2)


def class_statistics(sets: TrainingSets, kind: int, signed: bool, user: str) -> Statistics:
    planes = column_statistics(sets.matrix, sets.class_codes(user), sets.n_classes, kind, 2 + signed)
    return Statistics.of_planes(planes, sets.n_classes - 1)


def slope_statistics(sets: TrainingSets) -> Statistics:
    """The F test of a straight line against the numeric outcome, on each feature's observed rows."""
    device, xp = sets.device, sets.device.xp
    moments = column_moments(sets.matrix, sets.train)
    counts, centre, squares = (moments[plane, ...] for plane in range(3))
    y = device.asarray(sets.centred(np.asarray(sets.numbers)[:, None, :]))
    ones = device.full(centre.shape, 1.0)
    centred = Standardized(sets, device.asarray(sets.rows), centre, ones, ones)
    cross = centred.products(y)[:, 0, :]
    all_squares = y_squares = xp.sum(y * y, axis=2)
    if bool(xp.any(counts < device.asarray(sets.n_rows[:, None], "float64"))):
        powers = xp.concat([y, y * y], axis=1)
        rows = xp.where(centred.rows < 0, 0, centred.rows)[:, :, None]

        def observed_sums(values: Array) -> Array:
            seen = xp.broadcast_to(~xp.isnan(values), (len(sets), *values.shape[1:]))
            return powers @ xp.astype(xp.take_along_axis(seen, rows, axis=1), xp.float64)

        sums = sets.matrix.map_columns(lambda block: observed_sums(block.view), 10 * sets.rows.size)
        y_squares = sums[:, 1, :] - sums[:, 0, :] ** 2 / xp.clip(counts, min=1.0)
    testable = (squares > 0.0) & (counts > 2.0) & (y_squares > 1e-12 * all_squares)
    explained = cross * cross / xp.where(testable, squares * y_squares, 1.0)
    perfect = explained > 1.0 - 1e-14
    f = xp.where(perfect, math.inf, explained * (counts - 2.0) / xp.where(perfect, 1.0, 1.0 - explained))
    return Statistics(xp.where(testable, f, -math.inf), 1, counts - 2.0, cross)
