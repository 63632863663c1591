"""The self-checks' input, and the jobs that run a selector or a classifier on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpusel.classifiers import Classifier
from gpusel.core.device import Device
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.curve import predict_sizes
from gpusel.selectors import Selector


@dataclass(frozen=True)
class Problem:
    """Three classes with a few missing values, in two training sets."""

    n_samples: int = 210
    n_features: int = 700
    dtype: str = "float32"

    def sets(self, device: Device, n_classes: int = 3, order: str = "C") -> TrainingSets:
        rng, rows = np.random.default_rng(0), np.arange(self.n_samples)
        y = rows % n_classes
        X = rng.random((self.n_samples, self.n_features)) + 0.3 * (
            y[:, None] == np.arange(self.n_features) % 7
        )
        X[rng.random(X.shape) < 0.02] = np.nan
        matrix = as_table(np.asarray(X, self.dtype, order=order)).open(device)  # type: ignore[call-overload]
        return TrainingSets.of(matrix, as_outcome(y, y), rows % 4 != np.arange(2)[:, None], rows // 2)


def selector_job(selector: Selector, problem: Problem, device: Device, order: str = "C") -> list[np.ndarray]:
    ranking = selector.select(problem.sets(device, order=order), 3)
    return [device.to_host(ranking.order), device.to_host(ranking.scores)]


def classifier_job(
    classifier: Classifier, n_classes: int, problem: Problem, device: Device
) -> list[np.ndarray]:
    sets = problem.sets(device, n_classes)
    sizes = np.array([2, problem.n_features - 1, problem.n_features])
    panels = sets.keeping(device.asarray(np.tile(np.arange(problem.n_features), (len(sets), 1))))
    return [predict_sizes(classifier, panels, ~sets.train, sizes, True).scores]


Check = Callable[[Problem, Device], list[np.ndarray]]
