from functools import partial

import numpy as np

from gpusel.core.device import Device
from gpusel.selectors import L1SVM, RFE, Anova, GroupLasso, Selector
from gpusel.selectors.mrmr import greedy_order
from gpusel.study.selfcheck.jobs import Check, Problem, selector_job


def _on_leading_columns(
    selector: Selector, n_classes: int, problem: Problem, device: Device
) -> list[np.ndarray]:
    """Few steps, since one near-tie that rounding settles otherwise would change all the later ones."""
    sets = problem.sets(device, n_classes)
    columns = np.tile(np.arange(min(problem.n_features // 2, 40)), (len(sets), 1))
    ranking = selector.select(sets.keeping(device.asarray(columns)), 3)
    return [device.to_host(ranking.order), device.to_host(ranking.scores)]


def _group_lasso(problem: Problem, device: Device) -> list[np.ndarray]:
    selector = GroupLasso(feature_groups=np.arange(problem.n_features) // 2, alpha_ratio=0.8)
    return selector_job(selector, problem, device)


def _mrmr(problem: Problem, device: Device) -> list[np.ndarray]:
    """With a working set so small that the other features have to be checked."""
    sets = problem.sets(device)
    found = greedy_order(sets, Anova().statistics(sets).strength, 3, growth=problem.n_features // 4)
    return [device.to_host(values) for values in found]


CHECKS: dict[str, Check] = {
    "rfe-ridge": partial(_on_leading_columns, RFE("ridge"), 3),
    "rfe-lasso": partial(_on_leading_columns, RFE("lasso", alpha_ratio=0.3), 3),
    "rfe-lr": partial(_on_leading_columns, RFE("lr", C=0.1), 2),
    "rfe-svm": partial(_on_leading_columns, RFE("svm", C=0.1, class_weight="balanced"), 2),
    "l1-svm": partial(_on_leading_columns, L1SVM(), 2),
    "group-lasso": _group_lasso,
    "mrmr": _mrmr,
}
