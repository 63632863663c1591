from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import impute
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpusel
from gpusel.preprocess import KNNImputer, Log2, LogCPM, MeanImputer, MValue, QuantileNormalizer, SampleZScore
from samples import classes


def stored(name):
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv").to_numpy().T


@pytest.mark.parametrize("name", ["complete", "gappy"])
def test_quantile_normalisation_equals_preprocess_core(name, device):
    found = QuantileNormalizer(device=device).fit_transform(stored(name))
    np.testing.assert_allclose(found, stored(f"{name}_normalized"), rtol=1e-12)


def test_new_samples_get_the_frozen_target(device):
    found = QuantileNormalizer(device=device).fit(stored("gappy")[:4]).transform(stored("gappy")[4:])
    np.testing.assert_allclose(found, stored("gappy_new_samples"), rtol=1e-12)


def test_quantile_normalisation_of_nearly_empty_samples():
    X = np.array([[1, 2, 6], [3, 8, 4], [np.nan] * 3])
    normalizer = QuantileNormalizer().fit(X)
    np.testing.assert_array_equal(normalizer.transform(X), [[2, 3, 7], [2, 7, 3], [np.nan] * 3])
    np.testing.assert_array_equal(normalizer.transform([[np.nan, 99, np.nan]]), [[np.nan, 3, np.nan]])


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (MeanImputer, impute.SimpleImputer()),
        (KNNImputer, impute.KNNImputer()),
        (lambda **options: KNNImputer(2, **options), impute.KNNImputer(n_neighbors=2)),
    ],
)
def test_imputation_equals_scikit_learn(ours, reference, device):
    X, _ = classes(30, 40, missing=0.3)
    X[3] = X[25] = X[2:20, 7] = np.nan
    X[:2, 7] = 1, 5
    fitted, reference = ours(device=device).fit(X[:20]), reference.fit(X[:20])
    for rows in X[:20], X[20:]:
        np.testing.assert_allclose(fitted.transform(rows), reference.transform(rows))


@pytest.mark.parametrize(
    ("transform", "formula"),
    [
        (Log2, lambda X: np.log2(X + 1)),
        (LogCPM, lambda X: np.log2((X + 0.5) / (np.nansum(X, axis=1, keepdims=True) + 1) * 1e6)),
        (SampleZScore, lambda X: stats.zscore(X, axis=1, nan_policy="omit")),
    ],
)
def test_per_sample_transforms(transform, formula, device):
    X = pd.DataFrame(classes(missing=0.1)[0]).add_prefix("g")
    expected = pd.DataFrame(formula(X.to_numpy()), columns=X.columns)
    pd.testing.assert_frame_equal(transform(device=device).fit_transform(X), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_m_values_have_finite_symmetric_ends(dtype, device):
    low, middle, high, gap, usual = MValue(device=device).fit_transform(
        np.array([[0, 0.5, 1, np.nan, 0.8]], dtype)
    )[0]
    assert (low, middle, usual) == (-high, 0, pytest.approx(2))
    assert 5 < high < 20
    assert np.isnan(gap)


@pytest.mark.parametrize(
    ("step", "value", "message"),
    [
        ("log2", -1, "above -1"),
        ("m-value", 1.5, "0 to 1"),
        ("log-cpm", -2, "counts"),
        ("quantile", np.inf, "infinite"),
    ],
)
def test_a_step_that_does_not_suit_the_data_names_a_feature(step, value, message):
    X = pd.DataFrame(np.random.default_rng(0).random((8, 5))).add_prefix("g")
    X.loc[2, "g3"] = value
    with pytest.raises(gpusel.InputError, match=f"{message}.*'g3'"):
        gpusel.rank(X, np.arange(8) % 2, preprocess=step)


@parametrize_with_checks([MeanImputer(), KNNImputer(), QuantileNormalizer(), SampleZScore()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
