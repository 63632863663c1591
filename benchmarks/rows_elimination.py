import warnings

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from gpusel.selectors import L1SVM, RFE, GroupLasso, Variance
from inputs import narrow, small, wide
from timing import Race, row


def scaled(X):
    return StandardScaler().fit_transform(X.astype(np.float64))


@row("RFE by LR, N", 15, "lr", linear_model.LogisticRegression(), {"solver": "newton-cg", "tol": 1e-9})
@row("RFE by SVM, N", 30, "svm", SVC(kernel="linear"), {"tol": 1e-7})
@row("RFE by ridge, N", 40, "ridge", linear_model.Ridge(), {})
@row("RFE by lasso, N", 2, "lasso", linear_model.Lasso(0.01), {"tol": 1e-10, "max_iter": 10**5})
def elimination(name, model, exact):
    """The peer takes every tenth step, from the same survivors.

    Its default tolerance, at which it is timed, swaps near-ties; the answers are compared at a tight one.
    """
    X, y = narrow()
    selector = RFE(name, step=1, alpha=getattr(model, "alpha", None), device="cpu")
    Z, order = scaled(X), selector.fit(X, y).order_

    def weights(estimator, size):
        return np.abs(estimator.fit(Z[:, order[:size]], y).coef_).ravel()

    def agree(ours, _):
        precise = type(model)(**{**model.get_params(), **exact})
        fits = (weights(precise, size) for size in range(5, 1000, 50))
        return np.array_equal(ours, order) and all(w[-1] == w.min() for w in fits)

    return Race(
        lambda: selector.fit(X, y).order_,
        {"scikit-learn": lambda: [weights(model, size).argmin() for size in range(5, 1000, 10)]},
        agree,
        scale=10,
    )


def most_variable():
    X, y = wide()
    return np.ascontiguousarray(Variance(k=20_000, device="cpu").fit(X).transform(X)), y


@row("L1 SVM, 50 values of C, S", 1, small)
@row("L1 SVM, 158 × 20,000, 50 values of C", 10, most_variable)
def l1_svm_sweep(data):
    X, y = data()
    Z, signs, Cs, sampled = scaled(X), 2 * y - 1, np.geomspace(0.01, 10, 50), range(5, 50, 10)

    def with_liblinear():
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            return [LinearSVC(penalty="l1", C=Cs[i], random_state=0).fit(Z, y) for i in sampled]

    def objective(C, A, w, b):
        return np.abs(w).sum() + abs(b) + C * np.sum(np.maximum(1 - signs * (A @ w + b), 0) ** 2)

    def agree(path, models):
        """The same objective where LIBLINEAR converged, and no worse a one where it ran out of steps."""
        ratios = [
            objective(Cs[i], Z, model.coef_[0], model.intercept_[0])
            / objective(Cs[i], Z[:, path.columns], path.coef[i, 0], path.intercept[i, 0])
            for i, model in zip(sampled, models, strict=True)
        ]
        converged = [model.n_iter_ < model.max_iter for model in models]
        return min(ratios) >= 1 - 1e-6 and np.array(ratios)[converged].max() <= 1.01

    return Race(lambda: L1SVM(device="cpu").path(X, y, Cs), {"LIBLINEAR": with_liblinear}, agree, scale=10)


@row("Group lasso, 158 × 20,000 in groups of 20", 2)
def group_lasso():
    import skglm

    X, y = most_variable()
    selector = GroupLasso(feature_groups=np.arange(20_000) // 20, device="cpu")
    Z, centred, penalty = np.asfortranarray(scaled(X)), y - y.mean(), selector.fit(X, y).alpha_ * np.sqrt(20)

    def objective(w):
        return np.mean((centred - Z @ w) ** 2) / 2 + penalty * np.linalg.norm(w.reshape(-1, 20), axis=1).sum()

    return Race(
        lambda: selector.fit(X, y).coef_[0],
        {"skglm": lambda: skglm.GroupLasso(20, penalty, fit_intercept=False).fit(Z, centred).coef_},
        lambda ours, theirs: 1 - 1e-6 <= objective(theirs) / objective(ours) <= 1.01,
    )
