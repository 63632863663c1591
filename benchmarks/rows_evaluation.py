import numpy as np
from joblib import Parallel, delayed
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpusel
from inputs import narrow, small, wide
from timing import Race, row

LINEAR_SVC = SVC(kernel="linear", class_weight="balanced")


@row("IFS, 1,000 sizes × 10 folds, lr, N", 30, "lr", LogisticRegression(class_weight="balanced"))
@row("IFS, 1,000 sizes × 10 folds, svm-rbf, N", 60, "svm-rbf", SVC(class_weight="balanced"))
@row("IFS, 1,000 sizes × 10 folds, svm, N", 150, "svm", LINEAR_SVC)
def ifs(name, estimator, n_sizes=1000):
    X, y = narrow()
    folds, sizes = StratifiedKFold(10, shuffle=True, random_state=0), range(5, n_sizes + 1, 10)
    pipeline = make_pipeline(StandardScaler(), estimator)

    def accuracy(columns):
        return np.mean(cross_val_predict(pipeline, columns, y, cv=folds) == y)

    return Race(
        lambda: gpusel.ifs(X, y, order=range(n_sizes), classifier=name, cv=folds, device="cpu"),
        {"scikit-learn": lambda: Parallel(-1)(delayed(accuracy)(X[:, :size]) for size in sizes)},
        lambda curve, theirs: np.abs(curve["accuracy"][sizes] - theirs).max() <= 1.01 / len(y),
        scale=10,
    )


@row("Nested ANOVA + SVM, 5 × 4 folds, 10 sizes, S", 1, small)
@row("Nested ANOVA + SVM, 5 × 4 folds, 10 sizes, W", 60, wide)
def nested(data):
    X, y = data()
    outer, inner, sizes = StratifiedKFold(5), StratifiedKFold(4), list(range(5, 55, 5))
    pipeline = make_pipeline(SelectKBest(), StandardScaler(), LINEAR_SVC)
    search = GridSearchCV(
        pipeline, {"selectkbest__k": sizes}, cv=inner, scoring="balanced_accuracy", n_jobs=-1
    )
    settings = {"classifier": "svm", "cv": outer, "inner_cv": inner, "sizes": sizes, "size_rule": "best"}
    return Race(
        lambda: gpusel.discover(X, y, "anova", device="cpu", **settings).predictions["predicted"],
        {"GridSearchCV in cross-validation": lambda: cross_val_predict(search, X, y, cv=outer)},
        # The peer's float32 F swaps a few near-tied features.
        lambda ours, theirs: np.mean(ours == theirs) >= 0.97,
    )
