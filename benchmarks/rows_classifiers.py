import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpusel
from gpusel.classifiers import KNN, LDA, MLP
from inputs import narrow, simulated
from timing import Race, row

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
NETWORK = {
    "activation": "tanh",
    "alpha": 1.0,
    "learning_rate_init": 0.01,
    "max_iter": 2000,
    "random_state": 0,
}


def race(X, y, classifier, estimator, cv, every, errors=1):
    """All sizes, against the peer at every `every`-th. The curves may differ by `errors` samples."""
    sizes, pipeline = range(every // 2 + 1, X.shape[1] + 1, every), make_pipeline(StandardScaler(), estimator)

    def accuracy(columns):
        with warnings.catch_warnings(action="ignore"):
            return np.mean(cross_val_predict(pipeline, columns, y, cv=cv) == y)

    return Race(
        lambda: gpusel.ifs(X, y, order=range(X.shape[1]), classifier=classifier, cv=cv, device="cpu"),
        {"scikit-learn": lambda: Parallel(-1)(delayed(accuracy)(X[:, :size]) for size in sizes)},
        lambda curve, theirs: np.abs(curve["accuracy"][sizes] - theirs).max() <= (errors + 0.01) / len(y),
        scale=X.shape[1] / len(sizes),
    )


@row(
    "IFS, 147 sizes × 10 folds, mlp, 5 units",
    10,
    MLP(class_weight=None, **NETWORK),
    MLPClassifier((5,), **NETWORK),
    25,
)
# scikit-learn shrinks each class's covariance towards the identity, which moves a few predictions.
@row(
    "IFS, 147 sizes × 10 folds, lda",
    20,
    LDA(),
    LinearDiscriminantAnalysis("lsqr", shrinkage=0.5, priors=[0.5, 0.5]),
    1,
    3,
)
@row("IFS, 147 sizes × 10 folds, nb", 20, "nb", GaussianNB(priors=[0.5, 0.5]))
@row("IFS, 147 sizes × 10 folds, knn", 20, KNN(class_weight=None), KNeighborsClassifier())
def ifs(classifier, estimator, every=1, errors=1):
    X, y = narrow()
    return race(X[:, :147].astype(np.float64), y, classifier, estimator, FOLDS, every, errors)


@row("IFS, 147 sizes × 10 folds, mlp, scikit-learn's defaults (100 units)", 10)
def wide_network():
    X, y = narrow()
    ours = MLP(100, activation="relu", alpha=1e-4, learning_rate_init=1e-3, max_iter=200, class_weight=None)
    return race(X[:, :147].astype(np.float64), y, ours, MLPClassifier(random_state=0), FOLDS, 37)


@row("IFS, leave-one-out, svm-rbf, 313 × 1,000 sizes", 40)
def leave_one_out():
    X, y = simulated(313, 20_254)
    best = np.ascontiguousarray(X[:, gpusel.rank(X, y, device="cpu").index[:1000]])
    return race(best, y, "svm-rbf", SVC(class_weight="balanced"), LeaveOneOut(), 500)
