"""Whole studies on arrays that allow only the array API, on a device that NumPy cannot read."""

from collections import Counter

import array_api_strict as xp
import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import gpusel
from gpusel.classifiers import CLASSIFIERS
from gpusel.core.device import CPU, Device
from gpusel.selectors import SIRRFE, Anova, Lasso, Ridge, Variance
from samples import UNPAIRED, classes


class Strict(Device):
    """Does what the standard lacks on the arrays' own storage, as the GPU's adapter does with CuPy."""

    name = "strict"
    xp = xp
    placement = xp.Device("device1")

    def __init__(self, holds=True):
        self.holds = holds
        self.counts = Counter()
        if not holds:
            self.block_bytes, self.batch_bytes = 4000, 60_000

    def asarray(self, values, dtype=None):
        assert not hasattr(values, "_array"), "already on the device"
        self.counts["uploads"] += 1
        return self._placed(values, dtype)

    def _placed(self, values, dtype=None):
        return xp.asarray(np.array(values, dtype=dtype, order="C"), device=self.placement)

    def to_host(self, values):
        self.counts["downloads"] += 1
        return values._array.copy()

    def contiguous(self, values):
        return self._placed(values._array)

    def read_only(self, values):
        return values

    def can_hold(self, n_bytes):
        return self.holds

    def scatter(self, target, positions, values):
        CPU.scatter(target._array, positions._array, values if isinstance(values, float) else values._array)

    def set_rows(self, target, rows, values):
        target._array[rows] = values._array

    def largest(self, values, count):
        return self._placed(CPU.largest(values._array, count))

    def running_minimum(self, values):
        return self._placed(CPU.running_minimum(values._array))

    def _run(self, kernel, workers, args, lanes):
        assert not any(isinstance(arg, np.ndarray) for arg in args), "a host array reached a kernel"
        assert all(arg.device == self.placement for arg in args if hasattr(arg, "_array"))
        plain = [getattr(arg, "_array", arg) for arg in args]
        assert all(arg.flags.c_contiguous for arg in plain if isinstance(arg, np.ndarray))
        self.counts.update(["launches", kernel.name])
        super()._run(kernel, workers, plain, lanes)


def assert_same_study(X, y, device, **settings):
    found, expected = (
        gpusel.discover(X, y, cv=3, inner_cv=2, max_size=4, device=d, **settings) for d in (device, "cpu")
    )
    assert found.summary["device"] == "strict"
    assert found.fold_panels == expected.fold_panels
    pd.testing.assert_frame_equal(found.curves, expected.curves)
    pd.testing.assert_frame_equal(found.ranking, expected.ranking)


@pytest.mark.parametrize("holds", [True, False], ids=["resident", "streamed"])
@pytest.mark.parametrize(
    "method",
    [*UNPAIRED, [Variance(k=150), Anova(k=40), SIRRFE()], [Lasso(), Ridge(alpha=0)], SIRRFE(step=0.5)],
    ids=str,
)
def test_discover_uses_only_the_adapter(method, holds):
    assert_same_study(*classes(24, 400, k=3, missing=0.02), Strict(holds), method=method)


@pytest.mark.parametrize("holds", [True, False], ids=["resident", "streamed"])
@pytest.mark.parametrize("method", ["forward-ridge(candidates=20)", "anova", "ridge", "lasso"])
def test_screens_use_only_the_adapter(method, holds, monkeypatch):
    monkeypatch.setattr("gpusel.core.screening.MIN_SET_COUNT", 1)
    monkeypatch.setattr("gpusel.selectors.screened_lasso.MIN_FEATURE_COUNT", 1)
    device = Strict(holds)
    device.prefers_dense_products = holds
    X, y = classes(24, 5000, k=3, missing=0.02)
    # Copies of the best feature tie, so that some sets need the exact ranking.
    X[:, 100:160] = X[:, :1]
    assert_same_study(X, y, device, method=method, permutations=1)
    assert device.counts["keep_leaders"] > 0


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "classifier", [*(c for c in CLASSIFIERS if not c.startswith("cuml")), GaussianNB()], ids=str
)
def test_classifiers_use_only_the_adapter(classifier, standardize):
    assert_same_study(*classes(24, 30, k=3), Strict(), classifier=classifier, standardize=standardize)


@pytest.mark.parametrize("holds", [True, False], ids=["resident", "streamed"])
@pytest.mark.parametrize(
    "steps",
    [
        "log-cpm,quantile",
        "max-missing:0.1,impute-knn,zscore,quantile",
        "impute-mean,log2,min-iqr",
        "min-mean:0.22,min-effect:0.001,class-means-any-above:0.25,m-value",
    ],
)
def test_preprocessing_uses_only_the_adapter(steps, holds):
    X, y = classes(24, 60, missing=0.05)
    assert_same_study(X / 100, y, Strict(holds), preprocess=steps)


@pytest.mark.parametrize("n_features", [10, 60])
def test_comparisons_and_permutations_use_only_the_adapter(n_features):
    assert_same_study(*classes(24, n_features), Strict(), method="anova|ridge", permutations=3)


@pytest.mark.parametrize("method", ["ttest", "pearson", "lasso"])
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("groups", [None, np.arange(24) // 3], ids=["rows", "groups"])
def test_rank_uses_only_the_adapter(method, continuous, groups):
    X, y = classes(24, 1300, missing=0.05)
    X[:, 9] = 1
    y = y + np.linspace(0, 1, 24) * continuous
    found, expected = (gpusel.rank(X, y, method, groups=groups, device=d) for d in (Strict(), "cpu"))
    pd.testing.assert_frame_equal(found, expected)


def traffic(monkeypatch, X, y, **settings):
    """What a study asks of the device. Reading one number makes the host wait, as a download does."""
    device, kind = Strict(), type(xp.asarray(0))
    with monkeypatch.context() as patch:
        for name in "__bool__", "__int__", "__float__":
            read = getattr(kind, name)
            patch.setattr(kind, name, lambda one, read=read: device.counts.update(["reads"]) or read(one))
        gpusel.discover(X, y, device=device, **settings)
    return device.counts


@pytest.mark.parametrize(
    ("method", "classifier"),
    [
        (None, None),
        ("anova", "svm"),
        ("ridge", "svm-rbf"),
        ("lasso", "lda"),
        ("sirrfe", "knn"),
        ("mrmr", "forest"),
    ],
)
def test_traffic_does_not_grow_with_folds_or_sizes(method, classifier, monkeypatch):
    X, y = classes(60, 40)
    small, large = (
        traffic(monkeypatch, X, y, method=method, classifier=classifier, cv=cv, inner_cv=cv, max_size=size)
        for cv, size in ((2, 2), (10, 30))
    )
    assert set(small) >= {"launches", "uploads", "downloads"}
    assert all(large[name] <= small[name] for name in ("launches", "uploads", "downloads", "reads"))


def test_a_stray_numpy_call_fails():
    class Careless(Variance):
        def select(self, sets, k):
            np.mean(np.asarray(sets.matrix.block(0, 1).view))
            return super().select(sets, k)

    X, y = classes()
    assert len(gpusel.rank(X, y, Careless(), device="cpu")) == X.shape[1]
    with pytest.raises((RuntimeError, BufferError, ValueError), match="device"):
        gpusel.rank(X, y, Careless(), device=Strict())
