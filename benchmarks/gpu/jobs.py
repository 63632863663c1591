"""The timed jobs. Each takes X, y and a device, and returns an answer that both devices must agree on."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

import gpusel
from gpusel import selectors
from gpusel.core.inputs import as_table
from gpusel.core.outcome import as_outcome
from gpusel.core.sets import TrainingSets

# Samples, features and classes.
METHYLOME = 158, 485_577, 2
COHORT = 763, 485_577, 2
NARROW = 158, 1000, 2


@cache
def load_data(sample_count, feature_count, class_count):
    """Simulated data, which the processes of one run share through files."""
    directory = Path(os.environ.get("GPUSEL_BENCHMARK_DATA", tempfile.gettempdir()))
    path = directory / f"gpusel_{sample_count}_{feature_count}_{class_count}.npy"
    if not path.exists():
        data = gpusel.simulate(sample_count, feature_count, n_classes=class_count)
        temporary_path = path.with_name(f"{os.getpid()}_{path.name}")
        with temporary_path.open("wb") as file:
            np.save(file, data.X.to_numpy())
            np.save(file, np.unique(data.y, return_inverse=True)[1])
        temporary_path.replace(path)
    with path.open("rb") as file:
        return np.load(file), np.load(file)


def fit_selector(name, X, y, device, k=1000, **options):
    return selectors.METHODS[name](k=k, device=device, **options).fit(X, y).order_[:20].tolist()


def run_study(X, y, device, **options):
    summary = gpusel.discover(X, y, device=device, **options).summary
    null_scores = summary["permutation"]["null"][:CPU_PERMUTATIONS] if summary["permutation"] else None
    return summary["panel"], null_scores


def run_curve(classifier, size_count, X, y, device, cv=10):
    curve = gpusel.ifs(X, y, order=range(size_count), classifier=classifier, cv=cv, device=device)
    return curve["accuracy"].round(6).tolist()


def compute_statistics(X, y, device):
    selectors.TTest().statistics(TrainingSets.of(as_table(X).open(device), as_outcome(y, y)))


def run_sirrfe_sets(X, y, device):
    train = np.random.default_rng(0).permuted(np.tile(np.arange(len(y)) % 5 > 0, (100, 1)), axis=1)
    matrix = as_table(X).open(device)
    ranking = selectors.SIRRFE().select(TrainingSets.of(matrix, as_outcome(y, y), train), None)
    return matrix.device.to_host(ranking.order)[:, :10].tolist()


@dataclass(frozen=True)
class Job:
    shape: tuple[int, int, int]
    run: Callable
    target: str = ""
    baseline: str | None = None
    """The name of the same job in PyTorch."""
    cpu_sample: tuple[Callable, float] | None = None
    """A part of a job that is too slow for the CPU, and how many times as large the whole is."""


CPU_PERMUTATIONS = 40
FIVE_TIMES = "5× the CPU"

JOBS = {
    "Default study, W": Job(METHYLOME, run_study, "0.1 s; 2× PyTorch", "study"),
    "The same with 1,000 permutations": Job(
        METHYLOME,
        partial(run_study, permutations=1000),
        "10 s; 2× PyTorch",
        "permutations",
        (partial(run_study, permutations=CPU_PERMUTATIONS), 1001 / (CPU_PERMUTATIONS + 1)),
    ),
    "t statistics alone, C": Job(COHORT, compute_statistics, "Half the copy bandwidth"),
    **{
        f"`{name}`, best 1,000, C": Job(COHORT, partial(fit_selector, name), "2× PyTorch", "t test")
        for name in ("ttest", "chi2", "anova", "pearson")
    },
    "`ridge`, C": Job(COHORT, partial(fit_selector, "ridge"), "20 ms", "ridge"),
    "`lasso`, C": Job(COHORT, partial(fit_selector, "lasso"), "50 ms"),
    "`sirrfe`, 86 × 1,000, 100 training sets": Job((86, 1000, 4), run_sirrfe_sets, "0.1 s"),
    "Leave-one-out `svm-rbf`, 313 × 1,000 sizes": Job(
        (313, 1000, 2), partial(run_curve, "svm-rbf", 1000, cv="loo"), "1 s"
    ),
    "`mcfs`, 313 × 20,254, 106,975 trees": Job(
        (313, 20_254, 2), partial(fit_selector, "mcfs", n_projections=21_395), "1 s"
    ),
    "Default study, C": Job(COHORT, run_study),
    "Default study, 62 × 2,000": Job((62, 2000, 2), run_study),
    "Default study, 5,000 × 20,000": Job((5000, 20_000, 2), run_study),
    **{
        f"Study by `{name}`, W": Job(METHYLOME, partial(run_study, method=name))
        for name in ("lasso", "ridge")
    },
    "maxT, 1,000 permutations, W": Job(METHYLOME, partial(fit_selector, "ttest", permutations=1000)),
    **{
        f"`{name}`, W": Job(METHYLOME, partial(fit_selector, name, k=100))
        for name in ("wilcoxon", "mi", "mrmr", "stability", "rfe-svm", "extra-trees")
    },
    **{
        f"`ifs` with `{name}`, {size_count:,} sizes": Job(NARROW, partial(run_curve, name, size_count))
        for name, size_count in (("svm", 1000), ("lr", 1000), ("knn", 147), ("forest", 147), ("mlp", 147))
    },
    **{
        f"Recipe `{name}`, {shape[0]} × {shape[1]:,}": Job(shape, partial(run_study, recipe=name), FIVE_TIMES)
        for name, shape in (
            ("enrank", (140, 49_576, 2)),
            ("methylome", METHYLOME),
            ("drpt", (77, 16_313, 2)),
            ("sirrfe", (86, 54_613, 4)),
            ("mcfs", (313, 20_254, 2)),
        )
    },
}
