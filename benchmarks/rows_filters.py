import numpy as np
from scipy import stats
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

from gpusel.selectors import MutualInformation, PairedT, Wilcoxon
from inputs import small, wide
from timing import Race, row


def mostly_equal(ours, theirs):
    # scikit-learn parts tied values with noise, and float32 values now and then tie.
    return np.mean(np.abs(ours[: len(theirs)] - theirs) < 1e-9) > 0.9


@row("Mutual information, continuous outcome, W", 2, wide, 400, True)
@row("Mutual information, S", 1, small, 2, False)
@row("Mutual information, W", 200, wide, 250, False)
def mutual_information(data, scale, continuous):
    X, y = data()
    y = y + np.random.default_rng(0).standard_normal(len(y)) if continuous else y
    sample = X[:, : X.shape[1] // scale].astype(np.float64)
    peer = mutual_info_regression if continuous else mutual_info_classif
    return Race(
        lambda: MutualInformation(k=1000, device="cpu").fit(X, y).scores_,
        {
            "scikit-learn": lambda: peer(sample, y, random_state=0),
            "scikit-learn, 2 processes": lambda: peer(sample, y, random_state=0, n_jobs=2),
        },
        mostly_equal,
        scale,
    )


def same_p_values(ours, theirs):
    # SciPy keeps float32 input in float32.
    return np.allclose(ours[: len(theirs)], theirs, rtol=1e-3, atol=1e-5)


@row("Wilcoxon with p-values, S", 1, small, 1)
@row("Wilcoxon with p-values, W", 2, wide, 10)
def wilcoxon(data, scale):
    X, y = data()
    sample = np.ascontiguousarray(X[:, : X.shape[1] // scale])
    return Race(
        lambda: Wilcoxon(k=1000, device="cpu").fit(X, y).pvalues_,
        {"SciPy": lambda: stats.mannwhitneyu(sample[y == 1], sample[y == 0], method="asymptotic").pvalue},
        same_p_values,
        scale,
    )


@row("Paired t with p-values, S", 1, small)
@row("Paired t with p-values, W", 2, wide)
def paired_t(data):
    X, _ = data()
    pairs, y = np.divmod(np.arange(len(X)), 2)
    return Race(
        lambda: PairedT(k=1000, device="cpu").fit(X, y, pairs).pvalues_,
        {"SciPy": lambda: stats.ttest_rel(X[1::2], X[::2]).pvalue},
        same_p_values,
    )
