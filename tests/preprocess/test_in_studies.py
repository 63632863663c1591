import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import impute
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import gpusel
from gpusel.core import sources
from gpusel.preprocess import QuantileNormalizer
from gpusel.selectors.filters import IQR, ClassMeans, EffectSize, MeanLevel, MissingRate
from samples import classes


def test_steps_are_fitted_in_each_fold_like_a_pipeline(device):
    X, y = classes(45, 200, missing=0.1)
    reference = make_pipeline(
        FunctionTransformer(lambda A: np.log2(A + 1)),
        impute.KNNImputer(n_neighbors=3),
        QuantileNormalizer(),
        FunctionTransformer(lambda A: stats.zscore(A, axis=1)),
        SelectKBest(k=6),
        StandardScaler(),
        SVC(kernel="linear", class_weight="balanced", tol=1e-6),
    )
    steps, folds = "log2,impute-knn:3,quantile,zscore", StratifiedKFold(3)
    study = gpusel.discover(
        X, y, "anova", preprocess=steps, classifier="svm", sizes=[6], cv=folds, device=device
    )
    expected = cross_val_predict(reference, X, y, cv=folds, method="decision_function")
    np.testing.assert_allclose(study.predictions["score"], expected, atol=2e-3)


def by_class(X, y):
    return X.groupby(y).mean()


@pytest.mark.parametrize(
    ("step", "passes"),
    [
        (MissingRate(0.1), lambda X, y: X.isna().mean() <= 0.1),
        (MeanLevel(25), lambda X, y: X.mean() > 25),
        (IQR(2.0), lambda X, y: X.quantile(0.75) - X.quantile(0.25) > 2),
        (EffectSize(1.0), lambda X, y: by_class(X, y).max() - by_class(X, y).min() >= 1),
        (ClassMeans(25, "all-above"), lambda X, y: (by_class(X, y) > 25).all()),
        (ClassMeans(25, "any-above"), lambda X, y: (by_class(X, y) > 25).any()),
        (ClassMeans(25, "all-below"), lambda X, y: (by_class(X, y) < 25).all()),
        (ClassMeans(25, "any-below"), lambda X, y: (by_class(X, y) < 25).any()),
    ],
)
def test_filters_equal_pandas(step, passes, device):
    X, y = classes(40, 100, 3, missing=0.1)
    X = pd.DataFrame(X)
    X[50] = np.nan
    expected = np.flatnonzero(passes(X, y)).tolist()
    assert 5 < len(expected) < 95
    assert sorted(step.set_params(device=device).fit(X, y).order_) == expected
    assert sorted(gpusel.rank(X, y, "anova", preprocess=step, device=device).index) == expected


def test_the_iqr_mode_rule_drops_the_flat_features():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 400)) * np.where(np.arange(400) < 300, 0.01, rng.uniform(0.5, 2, 400))
    assert sorted(gpusel.rank(X, method="variance", preprocess="min-iqr").index) == list(range(300, 400))


def test_a_filter_sees_the_values_as_transformed_so_far():
    betas = np.array([[0.01, 0.2], [0.02, 0.3], [0.04, 0.6], [0.05, 0.7]])
    assert gpusel.rank(betas, [0, 0, 1, 1], preprocess="min-effect,m-value").index.tolist() == [1]
    assert len(gpusel.rank(betas, [0, 0, 1, 1], preprocess="m-value,min-effect")) == 2


def test_a_fixed_order_skips_what_a_filter_removed():
    X, y = classes()
    X[:30, 4] = np.nan
    filtered = gpusel.ifs(X, y, order=[4, 2, 7], sizes=[1, 2], preprocess="max-missing")
    pd.testing.assert_frame_equal(filtered, gpusel.ifs(X, y, order=[2, 7]))


@pytest.mark.parametrize(("copied_bytes", "order"), [(1 << 30, "C"), (0, "C"), (0, "F")])
def test_incomplete_samples_are_left_out_and_named(copied_bytes, order, caplog, monkeypatch):
    monkeypatch.setattr(sources, "COPIED_BYTES", copied_bytes)
    X, y = classes()
    X = np.asarray(X, order=order)
    X[[3, 8], :30] = np.nan
    study = gpusel.discover(X, y, preprocess="max-sample-missing:0.3", max_size=4)
    expected = gpusel.discover(np.delete(X, [3, 8], 0), np.delete(y, [3, 8]), max_size=4)
    assert study.summary["nested"] == expected.summary["nested"]
    assert set(range(40)) - set(study.predictions.index) == {3, 8}
    assert "'3', '8'" in caplog.text


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("quantil", "Did you mean 'quantile'"),
        ("min-mean", "needs a value"),
        ("zscore:3", "takes no value"),
        ("min-mean:128", "scale of the data"),
        ("class-means-any-below:128", "scale of the data"),
        ("impute-knn:0", "n_neighbors"),
    ],
)
def test_bad_steps_are_explained(steps, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.rank(*classes(), preprocess=steps)
