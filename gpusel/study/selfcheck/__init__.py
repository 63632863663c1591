"""Small jobs that between them launch every kernel, for comparing a device with the CPU."""

import numpy as np

from gpusel.core.device import CPU, Device
from gpusel.study.selfcheck import classifiers, elimination, engine, filters, preprocessing, trees
from gpusel.study.selfcheck.jobs import Check, Problem

__all__ = ["CHECKS", "Problem", "agree", "matches_cpu"]

TOLERANCE = 1e-5

CHECKS: dict[str, Check] = {
    name: check
    for family in (engine, preprocessing, filters, elimination, trees, classifiers)
    for name, check in family.CHECKS.items()
}


def agree(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(np.allclose(a, b, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True) for a, b in pairs)


def matches_cpu(name: str, device: Device) -> bool:
    problems = Problem(), Problem(dtype="float64")
    return all(agree(CHECKS[name](problem, device), CHECKS[name](problem, CPU)) for problem in problems)
