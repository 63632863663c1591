"""95% intervals for nested estimates.

Out-of-fold predictions are not independent, and the final panel is not any fold's panel, so textbook
intervals are too narrow. These are Wilson intervals on a sample shrunk by a factor that
`benchmarks/intervals.py` checks by simulation.
"""

import math

import numpy as np

Z_95 = 1.959964

SHRINKAGE = {
    "accuracy": 3.0,
    "balanced_accuracy": 3.5,
    "sensitivity": 2.5,
    "specificity": 2.5,
    "mcc": 3.25,
    "auc": 5.0,
    "average_precision": 3.25,
}


def wilson(share: float, n: float) -> tuple[float, float]:
    pull = Z_95**2 / n
    middle = share + pull / 2
    reach = math.sqrt(max(pull * share * (1 - share), 0.0) + pull**2 / 4)
    return max(min((middle - reach) / (1 + pull), share), 0.0), min(
        max((middle + reach) / (1 + pull), share), 1.0
    )


def _effective_count(units: np.ndarray) -> float:
    """Kish's effective number of independent rows, if the rows of a group were copies."""
    sizes = np.unique(units, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum()) if len(sizes) else 1.0


def sample_sizes(truth: np.ndarray, units: np.ndarray, positive: int | None) -> dict[str, float]:
    """The number of independent observations behind each metric, from the tested rows' classes and groups."""
    classes = np.unique(truth)
    balanced = len(classes) ** 2 / sum(1 / _effective_count(units[truth == c]) for c in classes)
    cases, controls, contrast = balanced / 2, balanced / 2, balanced
    if positive is not None:
        cases, controls = (
            _effective_count(units[truth == positive]),
            _effective_count(units[truth != positive]),
        )
        contrast = 4 / (1 / cases + 1 / controls)
        # A large class is measured well, but the model that it tests was limited by the small one.
        cases, controls = min(cases, contrast / 2), min(controls, contrast / 2)
    return {
        "accuracy": balanced,
        "balanced_accuracy": balanced,
        "sensitivity": cases,
        "specificity": controls,
        "mcc": balanced,
        "auc": contrast,
        "average_precision": cases,
    }


def interval(metric: str, value: float, n: float, shrinkage: float | None = None) -> tuple[float, float]:
    n /= shrinkage or SHRINKAGE[metric]
    if metric == "mcc":
        low, high = wilson((value + 1) / 2, n)
        return min(2 * low - 1, value), max(2 * high - 1, value)
    return wilson(value, n)
