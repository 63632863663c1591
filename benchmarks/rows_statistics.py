import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from scipy import stats
from sklearn.feature_selection import SelectKBest, f_classif

import gpusel
from gpusel.evaluation.permutations import shuffled_codes
from gpusel.preprocess import ComBat
from gpusel.selectors import MRMR, Moderated, Stability, TTest
from inputs import simulated, small, wide
from timing import Race, Reported, row

R_PROGRAM = """
suppressMessages(library({package})); y <- scan("y", quiet = TRUE)
X <- matrix(readBin("X", "double", {size}, size = 4), ncol = length(y))
seconds <- system.time(answer <- {call})[["elapsed"]]
writeBin(c(seconds, answer), "answer")
"""


def in_r(package, call, X, y):
    """R times the call alone, without its start or the transfer."""
    if not shutil.which("Rscript"):
        raise ModuleNotFoundError(name=f"R with {package}")

    def run():
        with tempfile.TemporaryDirectory() as folder:
            X.astype(np.float32).tofile(Path(folder, "X"))
            np.savetxt(Path(folder, "y"), y)
            program = R_PROGRAM.format(package=package, size=X.size, call=call)
            subprocess.run(
                ["Rscript", "-"], input=program.encode(), cwd=folder, check=True, capture_output=True
            )
            answer = np.fromfile(Path(folder, "answer"))
        return Reported(answer[0], answer[1:])

    return run


@row("Moderated t, W", 30)
def moderated():
    X, y = wide()
    return Race(
        lambda: Moderated(device="cpu", k=1000).fit(X, y).pvalues_,
        {"limma": in_r("limma", "eBayes(lmFit(X, cbind(1, y)))$p.value[, 2]", X, y)},
        lambda ours, theirs: np.allclose(ours, theirs, rtol=1e-6, atol=0),
    )


@row("t test with three covariates, W", 2)
def adjusted():
    X, y = wide()
    known = np.random.default_rng(0).random((len(y), 3))

    def by_projection():
        basis = np.linalg.qr(np.column_stack([np.ones(len(y)), known, y]))[0].astype(X.dtype)
        centred = X - X.mean(axis=0)
        parts, df = (basis.T @ centred) ** 2, len(y) - 5
        return stats.f.sf(df * parts[-1] / (np.einsum("ij,ij->j", centred, centred) - parts.sum(0)), 1, df)

    return Race(
        lambda: TTest(device="cpu", k=1000).fit(X, y, covariates=known).pvalues_,
        {"NumPy and SciPy": by_projection},
        lambda ours, theirs: np.allclose(ours, theirs, atol=1e-3),
    )


@row("ComBat, 158 × 50,000, 4 batches", 2)
def combat():
    X, batch = simulated(158, 50_000, n_batches=4)[0], np.arange(158) % 4
    return Race(
        lambda: ComBat(device="cpu").fit_transform(X, batch=batch),
        {"sva": in_r("sva", "ComBat(X, y)", X, batch)},
        lambda ours, theirs: np.allclose(ours.ravel(), theirs, atol=1e-5),
    )


@row("maxT, 1,000 permutations, W", 200)
def max_t():
    X, y = wide()

    def largest(job):
        return f_classif(X, shuffled_codes(y, None, 0, job))[0].max()

    def agree(table, maxima):
        # The peer's 20 shuffles are the first of gpusel's, and the best feature meets each one's maximum.
        few = gpusel.rank(X, y, "anova", permutations=20, device="cpu").iloc[0]
        return len(table) == X.shape[1] and np.isclose(
            few["fwer_p"], (1 + np.sum(np.array(maxima) >= few["statistic"])) / 21
        )

    return Race(
        lambda: gpusel.rank(X, y, "ttest", permutations=1000, device="cpu"),
        {"f_classif in a loop": lambda: Parallel(-1, prefer="threads")(map(delayed(largest), range(20)))},
        agree,
        scale=50,
    )


@row("mRMR, 50 features, S", 1, small)
@row("mRMR, 158 × 50,000, 50 features", 15, lambda: simulated(158, 50_000))
def mrmr(data):
    import mrmrs

    X, y = data()
    frame, labels = pl.DataFrame(X.astype(float)), pl.Series("y", y)
    return Race(
        lambda: MRMR(50, device="cpu").fit(X, y).order_,
        {"mrmrs": lambda: mrmrs.mrmr(frame, labels, 50, "classification")},
        lambda ours, picks: [f"column_{j}" for j in ours] == [pick.name for pick in picks],
    )


@row("Stability selection over ANOVA, 100 halves, W", 2)
def stability():
    X, y = wide()
    halves = [np.random.default_rng(seed).permutation(len(y))[::2] for seed in range(10)]

    def chosen(rows):
        return SelectKBest(k=500).fit(X[rows], y[rows]).get_support()

    return Race(
        lambda: Stability("anova:500", device="cpu", random_state=0).fit(X, y).order_,
        {
            "SelectKBest": lambda: np.mean(
                Parallel(-1, prefer="threads")(map(delayed(chosen), halves)), axis=0
            )
        },
        lambda ours, frequencies: len(ours) > 0 and frequencies[ours].min() >= 0.5,
        scale=10,
    )
