"""Probabilities from a classifier's scores, fitted to its out-of-fold scores.

This is temperature scaling (Guo et al. 2017) with the smoothed targets of Platt (1999), which keep the
slope finite when the classes separate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gpusel.core.fields import Fields

KNEE = 8.0


def _evidence(scores: np.ndarray) -> np.ndarray:
    """Each class's lag behind the leader, compressed so that a few wild scores cannot set the slope."""
    return KNEE * np.arcsinh((scores - scores.max(axis=1, keepdims=True)) / KNEE)


@dataclass(frozen=True)
class Calibration:
    slope: float
    offsets: np.ndarray
    shares: np.ndarray
    """The classes' shares of the training samples, at which the probabilities hold."""

    @classmethod
    def fit(cls, scores: np.ndarray, truth: np.ndarray, codes: np.ndarray, balanced: bool) -> Self:
        """A `balanced` classifier's scores hold at equal priors, so its offsets are known."""
        counts, evidence = np.bincount(codes), _evidence(scores)
        unit, shares = np.abs(evidence).mean() or 1.0, counts / counts.sum()
        doubt = (1 / (counts + 2))[truth, None]
        targets = np.where(np.eye(len(counts), dtype=bool)[truth], 1 - doubt, doubt / (len(counts) - 1))

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(point[0] / unit * evidence + point[1:], axis=1)
            errors = np.exp(logs) - targets
            return -np.sum(targets * logs), np.append(np.sum(errors * evidence) / unit, errors.sum(axis=0))

        bounds = [(1e-6, None), *((prior, prior) if balanced else (None, None) for prior in np.log(shares))]
        best = minimize(loss, np.append(1.0, np.log(shares)), jac=True, bounds=bounds, method="L-BFGS-B").x
        return cls(float(best[0] / unit), best[1:], shares)

    @classmethod
    def read(cls, fields: Fields, n_classes: int) -> Self:
        slope, offsets = float(fields.array("slope", least=0)), fields.array("offsets", n_classes)
        return cls(slope, offsets, fields.array("shares", n_classes, least=1e-300))

    def probabilities(self, scores: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        """In a population with these class `shares`; by default, the training samples'."""
        shift = 0.0 if shares is None else np.log(shares / self.shares)
        return softmax(self.slope * _evidence(scores) + self.offsets + shift, axis=1)
