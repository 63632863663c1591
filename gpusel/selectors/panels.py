"""Cross-validated performance of candidate panels, within the training sets that chose them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpusel.classifiers import Classifier
from gpusel.core.matrix import Matrix, Resident
from gpusel.core.sets import TrainingSets
from gpusel.evaluation.curve import predict_sizes
from gpusel.evaluation.metrics import METRICS, measure
from gpusel.evaluation.splits import split_each
from gpusel_kernels.compiler import Array


def compare_panels(
    sets: TrainingSets,
    panels: Sequence[Matrix],
    sizes: np.ndarray,
    classifiers: Sequence[Classifier],
    cv: Any,
    seed: int,
    user: str = "The selector",
) -> dict[str, np.ndarray]:
    """Each metric as T × panels × classifiers × sizes, on the same folds. A panel holds each set's values."""
    folds, test, owner = split_each(replace(sets, whole=panels[0], columns=None), cv, seed, user)
    on_panels = (replace(folds, whole=values.of_sets(owner)) for values in panels)
    found = [predict_sizes(model, one, test, sizes, True) for one in on_panels for model in classifiers]
    # With the models side by side among the sizes, one call measures them all.
    together = replace(
        found[0],
        predicted=np.concatenate([one.predicted for one in found]),
        scores=np.concatenate([one.scores for one in found]),
    )
    measured = [
        measure(together.of_folds(start, stop), np.zeros(stop - start, int), sets.outcome.positive)
        for start, stop in pairwise(np.searchsorted(owner, np.arange(len(sets) + 1)))
    ]
    shape = len(sets), len(panels), len(classifiers), len(sizes)
    return {name: np.reshape([one[name] for one in measured], shape) for name in METRICS}


def panel_performance(
    sets: TrainingSets,
    panels: Array,
    sizes: np.ndarray,
    classifier: Classifier,
    metric: str,
    cv: int,
    seed: int,
) -> np.ndarray:
    """T × sizes: `metric` for the leading features of each set's row of `panels`, which −1 may pad."""
    values = Resident(sets.device, sets.matrix.gather(panels))
    return compare_panels(sets, [values], sizes, [classifier], cv, seed)[metric][:, 0, 0]
