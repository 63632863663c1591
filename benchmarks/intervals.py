"""How often the nested 95% intervals cover the final panel's value on 2,000 new samples.

With --search, coverage is shown for other shrinkage factors too; gpusel uses the smallest that
gives at least 93% in every design.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import gpusel
from gpusel.evaluation.intervals import SHRINKAGE, interval, sample_sizes

NEW_SAMPLES = 2000
# Samples per class, effect of the 10 markers among 1,000 features, rows per subject.
DESIGNS = [
    *(((n, n), effect, 1) for n in (20, 40, 80) for effect in (0, 0.5, 0.8, 1.2)),
    *(((102, 18), effect, 1) for effect in (0, 0.8, 1.2)),
    *(((20, 20, 20), effect, 1) for effect in (0, 1.2)),
    *(((20, 20), effect, 3) for effect in (0, 1.0)),
]


def trial(counts, effect, copies, seed):
    """Each metric's estimate, its sample size, and the truth."""
    rng, k = np.random.default_rng(seed), len(counts)
    shifts = effect * (np.arange(k)[:, None] == 1 + np.arange(10) % (k - 1))

    def rows(y, subjects, n_features):
        X = rng.standard_normal((subjects[-1] + 1, n_features))[subjects]
        X = 0.9 * X + np.sqrt(1 - 0.9**2) * rng.standard_normal(X.shape)
        X[:, :10] += shifts[y]
        return X

    subjects = np.repeat(np.arange(sum(counts)), copies)
    y = np.repeat(np.arange(k), counts)[subjects]
    X = rows(y, subjects, 1000)
    study = gpusel.discover(X, y, groups=subjects if copies > 1 else None, seed=seed, device="cpu")
    panel, new_y = (
        np.array(study.panel.columns),
        np.repeat(np.arange(k), NEW_SAMPLES * np.array(counts) // sum(counts)),
    )
    # Noise features are alike, so the new samples need only as many as the panel has.
    new_X = rows(new_y, np.arange(len(new_y)), 10 + len(panel))[
        :, np.where(panel < 10, panel, 10 + np.arange(len(panel)))
    ]
    held_out = [(np.arange(len(y)), len(y) + np.arange(len(new_y)))]
    truth = gpusel.ifs(
        np.vstack([X[:, panel], new_X]),
        np.r_[y, new_y],
        order=range(len(panel)),
        sizes=[len(panel)],
        cv=held_out,
    ).iloc[0]
    sizes = sample_sizes(y, subjects, 1 if k == 2 else None)
    return {
        metric: (figure["value"], sizes[metric], truth[metric])
        for metric, figure in study.summary["nested"].items()
    }


def coverage(trials, shrinkage=None):
    def covers(metric, value, n, truth):
        low, high = interval(metric, value, n, shrinkage)
        return low <= truth <= high

    return {metric: 100 * np.mean([covers(metric, *one[metric]) for one in trials]) for metric in SHRINKAGE}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=250)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--search", action="store_true")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.trials)
    results = {
        str(design): Parallel(-1)(delayed(trial)(*design, seed) for seed in seeds) for design in DESIGNS
    }
    print(
        pd.DataFrame({design: coverage(trials) for design, trials in results.items()}).T.round(1).to_string()
    )
    if args.search:
        worst = {
            factor: pd.DataFrame([coverage(trials, factor) for trials in results.values()]).min()
            for factor in np.arange(1, 5.1, 0.25)
        }
        print("\nLowest coverage, by shrinkage:\n" + pd.DataFrame(worst).T.round(1).to_string())
