"""For shapes.py: given an input, each race returns gpusel's call, the peer's, and the peer's scale."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
from scipy import stats
from sklearn import ensemble, feature_selection, impute, linear_model, svm
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array
from threadpoolctl import threadpool_limits

import gpusel
from gpusel import preprocess
from gpusel.selectors import METHODS, RFE
from rows_classifiers import NETWORK
from timing import best_time

CORES = 2


def fit(name, data, k=50, **options):
    return lambda: METHODS[name](k=k, device="cpu", **options).fit(data.X, data.y)


def targets(y):
    return (np.eye(y.max() + 1)[y] if y.max() > 1 else y) - 0.0


def by_class(test, X, y):
    return test(*(np.asarray(X)[y == c] for c in np.unique(y)))


def by_columns(name, score, values, data):
    part, scale = data.sample(values)

    def peer():
        return feature_selection.SelectKBest(score, k=2).fit(data.filled(part), data.y)

    return fit(name, data), peer, scale


def ridge(data):
    part, scale = data.sample(2e8)
    return fit("ridge", data), lambda: linear_model.Ridge().fit(data.scaled(part), targets(data.y)), scale


def sparse_regression(name, l1_ratio, data):
    import skglm

    alpha, Y = fit(name, data)().alpha_, targets(data.y)
    if name == "group-lasso" and Y.ndim == 2:
        model, columns = skglm.MultiTaskLasso(alpha), [Y]
    else:
        model, columns = skglm.ElasticNet(alpha, l1_ratio), np.atleast_2d(Y.T)

    def peer():
        Z = np.asfortranarray(data.scaled(data.X))
        Z = Z.astype(float) if columns[0].ndim == 2 else Z  # MultiTaskLasso takes no float32.
        return [model.fit(Z, column.astype(Z.dtype)) for column in columns]

    return fit(name, data), peer, 1


def grouped(data):
    """Groups of 20. The peer has no form for several targets, so both set one class against the rest."""
    import skglm

    part, y = data.sample(2e8)[0], data.y == 0
    part = part if part.shape[1] % 20 == 0 else data.columns(slice(part.shape[1] // 20 * 20))
    selector = METHODS["group-lasso"](k=50, feature_groups=np.arange(part.shape[1]) // 20, device="cpu")
    model = skglm.GroupLasso(20, selector.fit(part, y).alpha_ * 20**0.5, fit_intercept=False)
    return (
        lambda: selector.fit(part, y),
        lambda: model.fit(np.asfortranarray(data.scaled(part), float), y - y.mean()),
        1,
    )


def l1_svm(data):
    """LIBLINEAR holds 32 bytes a value, so both get a sample."""
    part = data.sample(1e7)[0]
    return (
        lambda: METHODS["l1-svm"](device="cpu").fit(part, data.y),
        lambda: svm.LinearSVC(penalty="l1").fit(data.scaled(part), data.y),
        1,
    )


def eliminating(name, step, data):
    """From the best 500, one a step. The peer takes five of the steps."""
    # On thousands of samples with weak signal, the peer's SVM takes minutes a step with more features.
    count = 100 if name == "rfe-svm" and len(data.y) > 2000 else 500
    best = data.columns(data.order[:count])
    selector, Z = RFE(name[4:], step=1) if name != "sirrfe" else METHODS[name](), data.scaled(best)
    return (
        lambda: selector.set_params(device="cpu").fit(best, data.y),
        lambda: [step(Z[:, :size], data.y) for size in range(count // 10, count, count // 5)],
        count / 5,
    )


def sir_step(Z, y):
    means = np.array([Z[y == c].mean(axis=0) * np.sqrt(np.mean(y == c)) for c in np.unique(y)])
    total, p = Z.T @ Z / len(Z) + 1e-3 * np.eye(Z.shape[1]), Z.shape[1]
    return scipy.linalg.eigh(means.T @ means, total, subset_by_index=(p - y.max(), p - 1))


def extra_trees(data):
    model = ensemble.ExtraTreesClassifier(50, class_weight="balanced", n_jobs=-1)
    X = data.filled(data.X)
    # Only the peer's trees are to be scaled, and not its check of the input.
    check = best_time(lambda: clone(model).set_params(n_estimators=1, max_depth=1).fit(X, data.y))
    whole = best_time(lambda: model.fit(X, data.y))
    return fit("extra-trees", data), lambda: model.fit(X, data.y), 10 - 9 * check / whole


def mcfs(data):
    width = min(int(data.X.shape[1] ** 0.5), 1000)
    X, rows = np.asarray(data.filled(data.columns(slice(width))))[:500], min(len(data.y), 500) * 66 // 100
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)
    return (
        fit("mcfs", data, n_projections=1000),
        lambda: tree.fit(X[:rows], data.y[:rows]).predict(X[rows:]),
        5000 / CORES,
    )


def mrmr(data):
    import mrmrs

    part, scale = data.sample(1e7)
    frame, y = pl.DataFrame(np.asarray(data.filled(part), float), orient="row"), pl.Series("y", data.y)
    return fit("mrmr", data), lambda: mrmrs.mrmr(frame, y, 50, "classification"), scale


def classifier(name, estimator, data):
    """Sizes 1 to 50 in 5 folds. The peer fits two sizes of one fold, and is taken to use both cores."""
    best, folds = data.columns(data.order[:50]), StratifiedKFold(5)
    (train, test), X = next(folds.split(best, data.y)), np.asarray(data.filled(best))
    model = make_pipeline(StandardScaler(), estimator)
    return (
        lambda: gpusel.ifs(best, data.y, order=range(50), classifier=name, cv=folds, device="cpu"),
        lambda: [clone(model).fit(X[train, :k], data.y[train]).predict(X[test, :k]) for k in (13, 38)],
        125 / CORES,
    )


def transform(ours, theirs, values, data):
    part, scale = data.sample(values)
    return lambda: ours(device="cpu").fit_transform(data.X), lambda: theirs(part), scale


def nearest_neighbours(data):
    if not data.gappy:
        raise NotImplementedError
    part = data.sample(2e6)[0]
    return (
        lambda: preprocess.KNNImputer(device="cpu").fit_transform(part),
        lambda: impute.KNNImputer().fit_transform(part),
        1,
    )


def quantiles(X):
    X = np.asarray(X)
    target = np.sort(X, axis=1).mean(axis=0)
    return [np.interp(stats.rankdata(x, nan_policy="omit") - 1, np.arange(len(x)), target) for x in X]


def checked(function):
    """As a scikit-learn transformer that, like gpusel's, checks its input."""
    return FunctionTransformer(
        lambda X: function(check_array(X, ensure_all_finite="allow-nan"))
    ).fit_transform


def m_values(X):
    X = np.clip(X, 1e-4, 1 - 1e-4)
    return np.log2(X / (1 - X))


def nested(data):
    """The default study, against SelectKBest and logistic regression at its 50 sizes and 66 training sets.

    The peer does a tenth of one set's fits, and is taken to use both cores.
    """
    part, scale = data.sample(3e7)
    best, model = data.scaled(data.columns(data.order[:50])), linear_model.LogisticRegression(alpha=10.0)

    def select():
        feature_selection.SelectKBest(k=2).fit(data.filled(part), data.y)

    with threadpool_limits(1):
        fits = 10 * best_time(lambda: [model.fit(best[:, :size], data.y) for size in range(5, 50, 10)])
    one_set = scale + fits / best_time(select)
    return lambda: gpusel.discover(data.X, data.y, device="cpu"), select, 66 * one_set / CORES


def reading(suffix, data):
    """Samples in columns, as arrays are published; up to 30 million values."""
    part, folder = np.asarray(data.sample(3e7)[0]).T, tempfile.TemporaryDirectory()
    table = pl.DataFrame(part, [f"s{i}" for i in range(part.shape[1])], orient="row", nan_to_null=True)
    table.insert_column(0, pl.Series("probe", [f"cg{j}" for j in range(len(part))]))
    path = Path(folder.name, f"m.{suffix}")
    if suffix == "csv":
        table.write_csv(path, float_precision=6)
    else:
        table.write_parquet(path)
    peer = partial(pd.read_csv, index_col=0) if suffix == "csv" else pd.read_parquet
    return lambda: (gpusel.read(path), folder), lambda: peer(path), 1


def alone(name, data):
    """No library has this method, so only gpusel is timed."""
    return fit(name, data), None, 1


BALANCED = {"class_weight": "balanced"}
RACES = {
    "anova": partial(by_columns, "anova", feature_selection.f_classif, 1e8),
    "welch": partial(by_columns, "welch", partial(by_class, partial(stats.f_oneway, equal_var=False)), 3e7),
    "chi2": partial(by_columns, "chi2", feature_selection.chi2, 1e8),
    "pearson": partial(by_columns, "pearson", feature_selection.r_regression, 1e8),
    "variance": partial(by_columns, "variance", lambda X, y: X.var(axis=0), 1e8),
    "wilcoxon": partial(by_columns, "wilcoxon", partial(by_class, stats.kruskal), 5e6),
    "mi": partial(by_columns, "mi", partial(feature_selection.mutual_info_classif, n_jobs=-1), 5e4),
    "ridge": ridge,
    "lasso": partial(sparse_regression, "lasso", 1.0),
    "elastic-net": partial(sparse_regression, "elastic-net", 0.5),
    "group-lasso": partial(sparse_regression, "group-lasso", 1.0),
    "group-lasso, 20 a group": grouped,
    "l1-svm": l1_svm,
    "sirrfe": partial(eliminating, "sirrfe", sir_step),
    "rfe-ridge": partial(eliminating, "rfe-ridge", lambda Z, y: linear_model.Ridge().fit(Z, targets(y))),
    "rfe-lasso": partial(eliminating, "rfe-lasso", lambda Z, y: linear_model.Lasso(0.005).fit(Z, targets(y))),
    "rfe-lr": partial(eliminating, "rfe-lr", linear_model.LogisticRegression().fit),
    "rfe-svm": partial(eliminating, "rfe-svm", svm.SVC(kernel="linear").fit),
    "extra-trees": extra_trees,
    "mcfs": mcfs,
    "mrmr": mrmr,
    **{
        name: partial(classifier, name, estimator)
        for name, estimator in {
            "lr": linear_model.LogisticRegression(**BALANCED),
            "svm": svm.SVC(kernel="linear", **BALANCED),
            "svm-rbf": svm.SVC(**BALANCED),
            "lda": LinearDiscriminantAnalysis("lsqr", shrinkage=0.5),
            "knn": KNeighborsClassifier(),
            "nb": GaussianNB(),
            "tree": DecisionTreeClassifier(**BALANCED),
            "forest": ensemble.RandomForestClassifier(**BALANCED),
            "adaboost": ensemble.AdaBoostClassifier(),
            "mlp": MLPClassifier((5,), **NETWORK),
        }.items()
    },
    "log2": partial(transform, preprocess.Log2, checked(lambda X: np.log2(X + 1)), 1e9),
    "m-value": partial(transform, preprocess.MValue, checked(m_values), 1e9),
    "zscore": partial(transform, preprocess.SampleZScore, checked(partial(stats.zscore, axis=1)), 1e9),
    "quantile": partial(transform, preprocess.QuantileNormalizer, quantiles, 3e7),
    "impute-mean": partial(transform, preprocess.MeanImputer, impute.SimpleImputer().fit_transform, 1e8),
    "impute-knn": nearest_neighbours,
    "discover": nested,
    **{f"read .{suffix}": partial(reading, suffix) for suffix in ("csv", "parquet")},
    **{
        name: partial(alone, name)
        for name in ("forward-ridge", "moderated", "stability", "rfe-nb", "backfs", "enrank", "drpt")
    },
}
