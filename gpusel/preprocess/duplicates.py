"""Finding samples that are copies, or near-copies, of each other."""

import numpy as np

from gpusel.core.matrix import Matrix
from gpusel.core.threads import spread

FEATURES_USED = 2048
FEWEST_FEATURES = 50
"""With fewer features, distinct samples can look alike by chance."""

LEAST_CORRELATION = 0.9
NEIGHBOUR = 10
SHARE_OF_NEIGHBOUR_DISTANCE = 0.25
ROWS_AT_ONCE = 512


def _profiles(matrix: Matrix) -> np.ndarray:
    """Unit vectors whose products are the samples' correlations after centring each feature."""
    device = matrix.device
    columns = np.unique(np.linspace(0, matrix.n_features - 1, FEATURES_USED).astype(np.int64))
    values = device.to_host(matrix.gather(device.asarray(columns[None])))[0].T.copy()
    values[np.isinf(values)] = np.nan
    # Quartiles, unlike means, let no sample decide how alike the others look.
    places = (
        np.multiply.outer((~np.isnan(values)).sum(axis=1).clip(1) - 1, [0.25, 0.5, 0.75]).round().astype(int)
    )
    low, median, high = np.take_along_axis(np.sort(values, axis=1), places, axis=1).T
    varies = high > low
    if varies.sum() < FEWEST_FEATURES:
        return np.zeros((matrix.n_samples, 0))
    # A few features on a larger scale must not outvote the rest.
    widths = (high - low)[varies]
    values = (values[varies] - median[varies, None]) / np.maximum(widths, np.quantile(widths, 0.9))[:, None]
    values = np.nan_to_num(values, copy=False).clip(-5, 5).T
    values -= values.mean(axis=1, keepdims=True)
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-30)


def near_copies(matrix: Matrix, smallest_class: int) -> np.ndarray:
    """Pairs of rows, as pairs × 2.

    A high correlation is not enough, since a strong class or batch effect gives that too: the two must
    also be far closer to each other than to their further neighbours.
    """
    profiles, n = _profiles(matrix), matrix.n_samples
    neighbour, rough = min(NEIGHBOUR, max(smallest_class - 1, 2), n - 1), profiles.astype(np.float32)

    def close_to_a_later_row(start: int) -> np.ndarray:
        products = rough[start : start + ROWS_AT_ONCE] @ rough[start:].T
        np.fill_diagonal(products, 0.0)
        close = products > LEAST_CORRELATION - 1e-3
        return start + np.union1d(*(np.flatnonzero(close.any(axis=axis)) for axis in (0, 1)))

    def pairs_of(rows: np.ndarray) -> np.ndarray:
        distances = 1.0 - profiles[rows] @ profiles.T
        usual = np.partition(distances, neighbour, axis=1)[:, neighbour, None]
        limit = np.clip(SHARE_OF_NEIGHBOUR_DISTANCE * usual, 1e-5, 1.0 - LEAST_CORRELATION)
        at, others = np.nonzero(distances <= limit)
        return np.column_stack([rows[at], others])

    suspects = np.unique(np.concatenate(spread(close_to_a_later_row, range(0, n, ROWS_AT_ONCE))))
    runs = np.array_split(suspects, len(suspects) // ROWS_AT_ONCE + 1)
    found = np.sort(np.concatenate(spread(pairs_of, runs)), axis=1)
    return np.unique(found[found[:, 0] != found[:, 1]], axis=0)
