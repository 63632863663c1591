from copy import copy
from functools import partial

import numpy as np

from gpusel.classifiers import SVM, LogisticRegression
from gpusel.core.device import Device
from gpusel.core.sets import TrainingSets
from gpusel.selectors import SIRRFE, Anova, Chi2, ElasticNet, ForwardRidge, Lasso, Ridge, Variance, Welch
from gpusel.selectors.f_screen import FScreen
from gpusel.selectors.product_screen import ProductScreen
from gpusel.selectors.screen import Screen
from gpusel.study.selfcheck.jobs import Check, Problem, classifier_job, selector_job


def _blocked_test(problem: Problem, device: Device) -> list[np.ndarray]:
    sets = problem.sets(device)
    everyone = TrainingSets.of(sets.whole, sets.outcome, groups=np.arange(problem.n_samples) // 4)
    return [device.to_host(column) for column in Anova().table(everyone, 3, None).values()]


def _screen_f_test(problem: Problem, device: Device) -> list[np.ndarray]:
    """With both forms of the class sums, whichever the device prefers."""
    results = []
    for prefers_dense_products in False, True:
        variant = copy(device)
        variant.prefers_dense_products = prefers_dense_products
        results += _rank_first_candidates(FScreen(problem.sets(variant), 3))
    return results


def _screen_products(problem: Problem, device: Device) -> list[np.ndarray]:
    sets = problem.sets(device)
    return _rank_first_candidates(
        ProductScreen(sets, 3, sets.targets(), standardize=True, takes_maximum=False)
    )


def _rank_first_candidates(screen: Screen) -> list[np.ndarray]:
    """Without the exact fallback, which would hide a faulty screen."""
    columns, _ = screen.find_candidates(screen.k + 4)
    return [screen.sets.device.to_host(screen.rank_candidates(columns).get_best_columns())]


CHECKS: dict[str, Check] = {
    "anova": partial(selector_job, Anova()),
    "screened F": _screen_f_test,
    "screened products": _screen_products,
    "welch": partial(selector_job, Welch()),
    "chi2": partial(selector_job, Chi2()),
    "variance, column-major": partial(selector_job, Variance(), order="F"),
    "blocked F": _blocked_test,
    "ridge": partial(selector_job, Ridge()),
    "forward-ridge": partial(selector_job, ForwardRidge(alpha=5.0, candidates=300)),
    "lasso": partial(selector_job, Lasso(alpha_ratio=0.1)),
    "elastic-net": partial(selector_job, ElasticNet(alpha_ratio=0.6)),
    "sirrfe": partial(selector_job, SIRRFE()),
    "svm": partial(classifier_job, SVM(C=0.1, tol=1e-7), 2),
    "svm-rbf": partial(classifier_job, SVM("rbf", tol=1e-7), 2),
    "lr": partial(classifier_job, LogisticRegression(tol=1e-6), 3),
}
