"""Class sizes and priors, for the classifiers that weigh evidence class by class."""

import numpy as np
from scipy.special import log_softmax

from gpusel.classifiers.base import Decisions, Folds
from gpusel.core.errors import InputError


def class_counts(folds: Folds) -> np.ndarray:
    """T × classes training rows; at least 1, so that they can divide."""
    members = folds.labels[:, None, :] == np.arange(folds.sets.n_classes)[:, None]
    return np.count_nonzero(members, axis=2).clip(1).astype(float)


def class_priors(counts: np.ndarray, class_weight: str | None) -> np.ndarray:
    """T × classes, in proportion: equal if "balanced", else the class sizes."""
    if class_weight not in ("balanced", None):
        raise InputError(f'class_weight must be "balanced" or None; got {class_weight!r}.')
    return counts if class_weight is None else np.ones_like(counts)


def posterior_decisions(likelihoods: np.ndarray, priors: np.ndarray) -> Decisions:
    """From T × S × classes × h log-likelihoods. Scores are log odds for two classes, else log posteriors."""
    joint = likelihoods.swapaxes(2, 3) + np.log(priors)[:, None, None, :]
    return Decisions.of_margins(np.diff(joint, axis=3) if joint.shape[3] == 2 else log_softmax(joint, axis=3))
