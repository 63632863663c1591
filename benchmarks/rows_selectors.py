import os
from functools import partial

import numpy as np
import scipy.linalg
from sklearn import feature_selection, linear_model
from sklearn.preprocessing import StandardScaler

import gpusel
from gpusel.selectors import SIRRFE, Anova, Chi2, Lasso, Pearson, Ridge, TTest
from inputs import simulated, small, wide
from timing import Race, row


def mostly_shared(ours, theirs):
    # The peers work in float32, which reorders near-ties.
    return len(np.intersect1d(ours, theirs)) >= 0.97 * len(ours)


def absolute_r(X, y):
    return np.abs(feature_selection.r_regression(X, y))


@row("Anova(k=1000).fit, S", 1, small, Anova, feature_selection.f_classif)
@row("Pearson(k=1000).fit, W", 8, wide, Pearson, absolute_r)
@row("Chi2(k=1000).fit, W", 8, wide, Chi2, feature_selection.chi2)
@row("Anova(k=1000).fit, W", 8, wide, Anova, feature_selection.f_classif)
@row("TTest(k=1000).fit, W", 8, wide, TTest, feature_selection.f_classif)
def univariate(data, selector, score):
    X, y = data()
    return Race(
        lambda: selector(k=1000, device="cpu").fit(X, y).order_,
        {"SelectKBest": lambda: feature_selection.SelectKBest(score, k=1000).fit(X, y).get_support(True)},
        mostly_shared,
    )


@row("rank with p and q values, S", 1, small)
@row("rank with p and q values, W", 3, wide)
def whole_table(data):
    X, y = data()
    return Race(
        lambda: gpusel.rank(X, y, "anova", device="cpu"),
        {"f_classif": lambda: feature_selection.f_classif(X, y)[0]},
        lambda table, f: mostly_shared(table.index[:1000], np.argsort(-f)[:1000]),
    )


def close(ours, theirs, share):
    return np.abs(ours - theirs).max() <= share * np.abs(theirs).max()


def scaled(X):
    return StandardScaler().fit_transform(X)


@row("Ridge, S", 1, small)
@row("Ridge, W", 3, wide)
def ridge(data):
    X, y = data()
    return Race(
        lambda: Ridge(k=1000, device="cpu").fit(X, y).coef_[0],
        {"scikit-learn": lambda: linear_model.Ridge().fit(scaled(X), y).coef_},
        partial(close, share=1e-2),
    )


def lasso_objective(Z, y, w, alpha):
    return np.mean((y - y.mean() - Z[:, w != 0].astype(float) @ w[w != 0]) ** 2) / 2 + alpha * np.abs(w).sum()


def no_worse(Z, y, alpha, ours, theirs):
    """The peers stop early at their default tolerances, so compare objectives, not coefficients."""
    return 1 - 1e-6 <= lasso_objective(Z, y, theirs, alpha) / lasso_objective(Z, y, ours, alpha) <= 1.01


@row("Lasso at α_max/20, S", 1, small)
@row("Lasso at α_max/20, W", 4, wide)
def lasso(data):
    import skglm

    X, y = data()
    # The peers are handed the matrix already standardised, in the column order that they prefer.
    Z, alpha = np.asfortranarray(scaled(X)), Lasso(device="cpu").fit(X, y).alpha_
    centred = (y - y.mean()).astype(Z.dtype)
    peers = {"skglm": lambda: skglm.Lasso(alpha, fit_intercept=False).fit(Z, centred).coef_}
    if data is small:
        peers["scikit-learn"] = lambda: linear_model.Lasso(alpha, fit_intercept=False).fit(Z, centred).coef_
    return Race(lambda: Lasso(device="cpu").fit(X, y).coef_[0], peers, partial(no_worse, Z, y, alpha))


@row("Lasso path, 100 values, W", 10)
def lasso_path():
    # Otherwise its import pins this process to one core, which would slow the peers of later rows.
    os.environ["OMP_PROC_BIND"] = "false"
    import adelie

    X, y = wide()
    Z, alphas = np.asfortranarray(scaled(X)), Lasso(device="cpu").path(X, y).alphas

    def with_adelie(threads):
        response = adelie.glm.gaussian(y.astype(Z.dtype))
        options = {"lmda_path": alphas, "early_exit": False, "progress_bar": False, "n_threads": threads}
        return adelie.grpnet(adelie.matrix.dense(Z, n_threads=threads), response, **options).betas

    def agree(path, betas):
        last = np.zeros(X.shape[1])
        last[path.columns] = path.coef[-1, 0]
        return betas.shape[0] == len(alphas) and no_worse(Z, y, alphas[-1], last, betas[-1].toarray()[0])

    peers = {"adelie": partial(with_adelie, 1), "adelie, 2 threads": partial(with_adelie, 2)}
    return Race(lambda: Lasso(device="cpu").path(X, y), peers, agree)


@row("SIRRFE, 86 × 1,000, 4 classes", 300)
def sirrfe():
    X, y = simulated(86, 1000, n_classes=4)
    Z, order = scaled(X.astype(float)), SIRRFE(device="cpu").fit(X, y).order_
    means = np.array([Z[y == c].mean(axis=0) * np.sqrt(np.mean(y == c)) for c in range(4)])
    between, total = means.T @ means, Z.T @ Z / len(Z) + 1e-4 * np.eye(1000)
    sizes = range(10, 1000, 20)

    def weakest(size):
        active = np.ix_(order[:size], order[:size])
        directions = scipy.linalg.eigh(between[active], total[active], subset_by_index=(size - 3, size - 1))[
            1
        ]
        return order[(directions**2).sum(axis=1).argmin()]

    return Race(
        lambda: SIRRFE(device="cpu").fit(X, y).order_,
        {"SciPy eigh at each step": lambda: [weakest(size) for size in sizes]},
        lambda ours, removed: removed == [ours[size - 1] for size in sizes],
        scale=20,
    )
