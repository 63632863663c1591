import math

import numpy as np

from gpusel.evaluation.intervals import Z_95


def nogueira(selected: np.ndarray, n_features: int) -> dict[str, float] | None:
    """The stability index of Nogueira, Sechidis and Brown (2018) with its 95% interval, if it is defined.

    `selected` is runs × the features that any run chose.
    """
    runs = len(selected)
    frequency, shares = selected.mean(axis=0), selected.sum(axis=1) / n_features
    mean_share = shares.mean()
    if runs < 2 or not 0 < mean_share < 1:
        return None
    chance = mean_share * (1 - mean_share)
    index = 1 - runs / (runs - 1) * (frequency * (1 - frequency)).sum() / n_features / chance
    agreement = selected @ frequency / n_features - shares * mean_share
    influence = (agreement + index / 2 * (2 * shares * mean_share - shares - mean_share + 1)) / chance
    reach = Z_95 * math.sqrt(4 * influence.var() / runs)
    return {"value": float(index), "low": float(index - reach), "high": float(min(index + reach, 1))}
