from functools import partial

import numpy as np

from gpusel.core.device import Device
from gpusel.preprocess import KNNImputer, QuantileNormalizer, SampleZScore, Transform
from gpusel.preprocess.residuals import residuals
from gpusel.study.selfcheck.jobs import Check, Problem


def _transform_job(transform: Transform, problem: Problem, device: Device) -> list[np.ndarray]:
    sets = problem.sets(device)
    view = transform.view(sets.whole, transform.learn(sets.whole, sets.train))
    return [device.to_host(view.samples(slice(None)))]


def _residuals_job(problem: Problem, device: Device) -> list[np.ndarray]:
    sets, covariates = problem.sets(device), np.random.default_rng(0).random((problem.n_samples, 2))
    return [device.to_host(residuals(sets.whole, sets.train, covariates).samples(slice(None)))]


CHECKS: dict[str, Check] = {
    "quantile": partial(_transform_job, QuantileNormalizer()),
    "covariates": _residuals_job,
    "zscore": partial(_transform_job, SampleZScore()),
    "impute-knn": partial(_transform_job, KNNImputer(2)),
}
