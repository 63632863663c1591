"""Label shuffles that respect groups, and keep the labels' link with any covariates."""

import numpy as np
from scipy.special import expit

LEAST_STRATUM = 4
"""Categories are crossed only while their cells keep this many samples on average."""
ROUNDS = 50


def _strata(categories: list[np.ndarray], n: int) -> np.ndarray:
    """Categories with many levels come first, since a model would estimate their links worst."""
    strata = np.zeros(n, int)
    for at, codes in enumerate(sorted(categories, key=lambda codes: -codes.max())):
        finer = np.unique(strata * n + codes, return_inverse=True)[1]
        if at == 0 or LEAST_STRATUM * (finer.max() + 1) <= n:
            strata = finer
    return strata


def _log_chances(codes: np.ndarray, design: np.ndarray) -> np.ndarray:
    """n × classes, given the covariates. The penalty only keeps separated classes finite."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    design = scale(design)
    model = LogisticRegression(alpha=0.01, solver="newton-cg").fit(design, codes)
    return np.log(model.predict_proba(design).clip(1e-300))


def _swap(labels: np.ndarray, cells: np.ndarray, logs: np.ndarray, streams: list[list[int]]) -> np.ndarray:
    """Rounds of swaps between random pairs within a cell, each at its odds under the covariates.

    Each of the seeds in `streams` gives one row of the result, and all start from `labels`.
    """
    unit_count = len(cells)
    ordered = np.sort(cells)
    even = (np.arange(unit_count) - np.searchsorted(ordered, ordered)) % 2 == 0
    firsts = np.flatnonzero(even[:-1] & (ordered[:-1] == ordered[1:]))
    cell_ranks = np.unique(cells, return_inverse=True)[1].astype(np.min_scalar_type(unit_count))
    draws = np.stack(
        [np.random.default_rng(seed).random((ROUNDS, unit_count + len(firsts))) for seed in streams], 1
    )
    result = np.tile(labels, (len(streams), 1))
    rows = np.arange(len(streams))[:, None]
    for round_draws in draws:
        order = np.argsort(round_draws[:, :unit_count], axis=1)
        order = order[rows, np.argsort(cell_ranks[order], axis=1, kind="stable")]
        a = order[:, firsts]
        b = order[:, firsts + 1]
        labels_a = result[rows, a]
        labels_b = result[rows, b]
        gain = logs[a, labels_b] + logs[b, labels_a] - logs[a, labels_a] - logs[b, labels_b]
        is_swapped = round_draws[:, unit_count:] < expit(gain)
        result[rows, a] = np.where(is_swapped, labels_b, labels_a)
        result[rows, b] = np.where(is_swapped, labels_a, labels_b)
    return result


def conditional_codes(
    codes: np.ndarray,
    groups: np.ndarray | None,
    design: np.ndarray,
    categories: list[np.ndarray],
    seed: int,
    jobs: list[int],
) -> np.ndarray:
    """For each of `jobs`, a shuffle in which the covariates predict the labels as well as the real ones.

    This is the conditional permutation test of Berrett, Wang, Barber and Samworth (2020), within the strata
    of the `categories`. Single-label groups move whole, and mixed ones within themselves.
    """
    n = len(codes)
    _, first, groups = np.unique(np.arange(n) if groups is None else groups, True, True)
    mixed = (np.bincount(groups, codes != codes[first][groups]) > 0)[groups]
    _, examples, units = np.unique(np.where(mixed, np.arange(n), n + groups), True, True)
    logs, strata = np.zeros((len(examples), codes.max() + 1)), _strata(categories, n)
    np.add.at(logs, units, _log_chances(codes, design) / np.bincount(units)[units, None])
    lowest, highest = strata[examples], strata[examples]
    np.minimum.at(lowest, units, strata)
    np.maximum.at(highest, units, strata)
    cells, labels = (np.where(mixed, groups + 1, 0)[examples] * n + lowest) * n + highest, codes[examples]
    # Every job starts from one shared shuffle, which makes the real labels exchangeable with theirs.
    (start,) = _swap(labels, cells, logs, [[seed, 0, 2]])
    return _swap(start, cells, logs, [[seed, job, 1] for job in jobs])[:, units]


def shuffled_codes(codes: np.ndarray, groups: np.ndarray | None, seed: int, job: int) -> np.ndarray:
    """Swap labels between whole single-label groups, and within each mixed group."""
    rng = np.random.default_rng([seed, job, 1])
    if groups is None:
        return rng.permutation(codes)
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    labels = codes[first]
    mixed = np.bincount(groups, codes != labels[groups]) > 0
    labels[~mixed] = rng.permutation(labels[~mixed])
    within = np.empty_like(codes)
    within[np.argsort(groups, kind="stable")] = codes[np.lexsort((rng.random(len(codes)), groups))]
    return np.where(mixed[groups], within, labels[groups])
