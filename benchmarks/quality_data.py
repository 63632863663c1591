"""The data sets on which panels are compared: public ones, and simulations with correlated markers."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import gpusel

SIMULATIONS = {
    "simulated: 5 modules": {"modules": 5, "effect": 0.9},
    "simulated: 30 weak modules": {"modules": 30, "effect": 0.55},
    "simulated: hidden factors": {"modules": 10, "effect": 0.8, "hidden": 1.0},
    "simulated: 4 classes": {"modules": 12, "effect": 1.2, "n_classes": 4},
}


def modules_of_markers(modules, effect, hidden=0.0, n_classes=2, n=120, p=5000, size=20):
    """Features come in correlated modules, some of which follow the class, under factors that move all."""
    rng, y = np.random.default_rng(modules), np.arange(n) % n_classes
    shared = rng.standard_normal((n, p // size))
    shared[:, :modules] += 1.4 * effect * (y[:, None] == 1 + np.arange(modules) % (n_classes - 1))
    X = shared.repeat(size, axis=1) * rng.uniform(0.3, 1.5, p) + rng.standard_normal((n, p))
    X += hidden * rng.standard_normal((n, 3)) @ rng.standard_normal((3, p))
    return X[:, rng.permutation(p)], y, None


def public(folder):
    data = gpusel.read(folder / "matrix.csv.gz", folder / "samples.csv", "label")
    groups = None if data.groups is None else pd.factorize(data.groups)[0]
    return data.X.dropna(axis=1, how="all").to_numpy(), pd.factorize(data.y, sort=True)[0], groups


def data_sets(folders=()):
    """Each set's name, and its X, y and groups. By default the public ones are in GPUSEL_TEST_DATA."""
    for root in folders or [Path(os.environ["GPUSEL_TEST_DATA"], "sets")]:
        for folder in sorted(Path(root).iterdir()):
            yield folder.name, public(folder)
    for name, options in () if folders else SIMULATIONS.items():
        yield name, modules_of_markers(**options)
