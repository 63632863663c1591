"""Incremental feature selection: one level of folds, each with its own ranking."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpusel.classifiers import Classifier
from gpusel.core.matrix import Matrix
from gpusel.core.progress import Advance, stage, unwatched
from gpusel.evaluation.curve import predict_sizes
from gpusel.evaluation.metrics import Predictions
from gpusel.evaluation.splits import Splits
from gpusel.selectors.chain import Chain
from gpusel.study.cohort import Cohort


def ranked_predictions(
    chain: Chain,
    classifier: Classifier,
    cohort: Cohort,
    matrix: Matrix,
    splits: Splits,
    sizes: np.ndarray,
    standardize: bool,
) -> Predictions:
    def of_folds(advance: Advance, folds: np.ndarray) -> Predictions:
        sets = cohort.sets(matrix, splits.train[folds])
        panels = replace(sets, whole=chain.rank(sets, int(sizes[-1]), advance).values)
        made = predict_sizes(classifier, panels, splits.test[folds], sizes, standardize, advance)
        return replace(made, fold=folds[made.fold])

    shares = np.array_split(np.arange(len(splits)), min(matrix.n_workers(), len(splits)))
    with stage("Ranking and fitting", 2 * len(splits)) as advance:
        work = partial(of_folds, advance if matrix.workers is None else unwatched)
        return Predictions.joined(list(matrix.spread(work, shares)))
