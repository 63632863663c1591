from dataclasses import replace
from functools import partial

import numpy as np

from gpusel.core.device import Device
from gpusel.core.sets import TrainingSets
from gpusel.selectors import Moderated, MutualInformation, PairedT, Wilcoxon
from gpusel.selectors.nulls import FreedmanLane
from gpusel.study.selfcheck.jobs import Check, Problem, selector_job


def _paired_with_replicates(problem: Problem, device: Device) -> list[np.ndarray]:
    sets = replace(problem.sets(device, n_classes=2), groups=np.arange(problem.n_samples) // 4)
    ranking = PairedT().select(sets, 3)
    return [device.to_host(ranking.order), device.to_host(ranking.scores)]


def _information_with_numbers(problem: Problem, device: Device) -> list[np.ndarray]:
    sets = problem.sets(device)
    numbers = np.asarray(sets.numbers) + np.random.default_rng(0).random(problem.n_samples)
    ranking = MutualInformation(n_neighbors=2).select(replace(sets, codes=None, numbers=numbers), 3)
    return [device.to_host(ranking.order), device.to_host(ranking.scores)]


def _adjusted_and_permuted(problem: Problem, device: Device) -> list[np.ndarray]:
    sets, rows = problem.sets(device), np.arange(problem.n_samples)
    everyone = TrainingSets.of(sets.whole, sets.outcome, groups=rows // 6)
    everyone = replace(everyone, covariates=np.column_stack([np.sin(rows), rows % 2]))
    test = Moderated(permutations=7)
    found, model = test.statistics(everyone), test.model(everyone, None)
    orders = np.array([np.roll(rows, shift) for shift in (1, 2, 4, 5)])
    # A table of few features takes no nominees.
    nominees = FreedmanLane(everyone, found, model).nominees(orders, np.ones(problem.n_features, bool))
    return [nominees, *map(device.to_host, test.table(everyone, 3, None).values())]


CHECKS: dict[str, Check] = {
    "wilcoxon": partial(selector_job, Wilcoxon()),
    "mi": partial(selector_job, MutualInformation(n_neighbors=2)),
    "mi, continuous": _information_with_numbers,
    "paired-t": _paired_with_replicates,
    "moderated, permuted": _adjusted_and_permuted,
}
