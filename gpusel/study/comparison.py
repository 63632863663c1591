"""The candidates side by side, with models on all features and on the covariates alone as baselines."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gpusel.classifiers import LogisticRegression
from gpusel.core.device import CPU
from gpusel.core.matrix import Matrix, Resident
from gpusel.core.progress import stage
from gpusel.core.sets import TrainingSets
from gpusel.core.sources import open_matrix
from gpusel.evaluation.curve import predict_sizes
from gpusel.evaluation.metrics import Predictions, measure
from gpusel.evaluation.size_rules import fold_scores
from gpusel.preprocess.scaling import Standardized
from gpusel.selectors import Ridge
from gpusel.selectors.chain import Chain
from gpusel.study.nested import Design, Trial
from gpusel.study.procedure import Procedure
from gpusel_kernels.compiler import Array

BASELINE = "all features", "lr"


def _coordinates(sets: TrainingSets, standardize: bool) -> Array:
    """T × n × at most n values with the same inner products as all the scaled features."""
    device, xp, n = sets.device, sets.device.xp, sets.whole.n_samples
    every_row = device.asarray(np.tile(np.arange(n), (len(sets), 1)))
    z = replace(Standardized.fit(sets, standardize), rows=every_row)
    if sets.whole.n_features <= n:
        padding = device.full((len(sets), n, sets.whole.n_features - sets.n_features), 0.0)
        return xp.concat([z.by_feature().mT, padding], axis=2)
    values, vectors = xp.linalg.eigh(z.gram())
    return vectors * xp.sqrt(xp.clip(values, min=0.0))[:, None, :]


def baseline(procedure: Procedure, design: Design, matrix: Matrix) -> Predictions:
    """Logistic regression on all the preprocessed features, which sees them only through a Gram matrix."""
    device, settings, outer = matrix.device, procedure.settings, design.outer
    sets = design.cohort.sets(matrix, outer.train)
    parts, done = [], 0
    with stage("Fitting the baseline on all features", len(sets)) as advance:
        # Ridge needs the same memory, so it sizes the batches.
        for batch in Chain.of(Ridge(), settings.seed, settings.preprocess).prepared(sets):
            reduced = Resident(device, device.contiguous(_coordinates(batch, settings.standardize)))
            test, size = outer.test[done : done + len(batch)], np.array([reduced.n_features])
            made = predict_sizes(
                LogisticRegression(), replace(batch, whole=reduced, columns=None), test, size, False
            )
            parts.append(replace(made, fold=made.fold + done))
            done += len(batch)
            advance(len(batch))
    return Predictions.joined(parts)


def covariates_alone(design: Design) -> Predictions | None:
    """Logistic regression on the covariates, with the study's outer splits."""
    cohort, outer = design.cohort, design.outer
    if cohort.covariates is None:
        return None
    matrix = open_matrix(CPU, np.hstack(cohort.covariates.coded), None)
    sets, size = cohort.sets(matrix, outer.train), np.array([matrix.n_features])
    return predict_sizes(LogisticRegression(), sets, outer.test, size, True)


def compare(
    procedure: Procedure, design: Design, trial: Trial, matrix: Matrix
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Each candidate's own nested figures, and Friedman's test on their balanced accuracies by outer fold."""
    names, n_folds = procedure.candidates.names, len(design.outer)
    predictions = [*map(trial.tuned, range(len(names))), baseline(procedure, design, matrix)]
    figures = [measure(one, design.outer.repeats(), design.cohort.outcome.positive) for one in predictions]
    by_fold = np.array([fold_scores(one)[0] for one in predictions]).round(12)
    table = pd.DataFrame(
        [{metric: values[0] for metric, values in one.items()} for one in figures],
        index=pd.MultiIndex.from_tuples([*names, BASELINE], names=["method", "classifier"]),
    )
    sizes = [np.median(procedure.sizes[trial.size_indices(c)[:n_folds]]) for c in range(len(names))]
    table["median_size"] = [*sizes, matrix.n_features]
    table["mean_rank"] = stats.rankdata(-by_fold, axis=0).mean(axis=1)
    table["folds_won"] = np.bincount(trial.winners[:n_folds], minlength=len(table))
    differ = np.any(by_fold != by_fold[0])
    statistic, p = stats.friedmanchisquare(*by_fold) if differ else (0.0, 1.0)
    return table, {"statistic": float(statistic), "p_value": float(p)}
