"""How often the permutation test calls pure noise significant at the 5% level."""

import argparse

import numpy as np
from joblib import Parallel, delayed

import gpusel

ROWS = np.arange(36)
# Labels, and groups whose rows are alike.
DESIGNS = {
    "two classes": (ROWS % 2, None),
    "three classes": (ROWS % 3, None),
    "replicates": (ROWS // 2 % 2, ROWS // 2),
    "pairs": (ROWS % 2, ROWS // 2),
}


def p_value(y, groups, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((len(y), 100))
    if groups is not None:
        X += rng.standard_normal(X.shape)[groups]
    study = gpusel.discover(X, y, groups=groups, cv=3, inner_cv=2, max_size=5, permutations=39, seed=seed)
    return study.summary["permutation"]["p_value"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    for number, (name, design) in enumerate(DESIGNS.items()):
        seeds = range(number * trials, (number + 1) * trials)
        p = np.array(Parallel(-1)(delayed(p_value)(*design, seed) for seed in seeds))
        print(f"{name}: p ≤ 0.05 in {np.mean(p <= 0.05):.1%} of {trials} data sets", flush=True)
