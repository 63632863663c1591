"""The general path: plain objects, worker processes, and cuML or a stand-in for it."""

import gc
import os
import sys
import threading
import warnings
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import gpusel
from gpusel.classifiers import cuml, estimator
from gpusel.core import threads
from gpusel.core.device import Device
from gpusel.core.gpu import get_gpu_error
from samples import classes


def curve(classifier, k=3, **options):
    X, y = classes(45, 12, k)
    labels = np.array(["b", "c", "a"])[y]
    return gpusel.ifs(X, labels, classifier=classifier, **{"sizes": [2, 5, 12], "cv": 3, **options})


class Centroids:
    """Has no `get_params`, gives no scores, and returns nothing from `fit`."""

    random_state = None

    def fit(self, X, y):
        assert self.random_state == 7
        self.labels = np.unique(y)
        self.means = np.array([X[y == label].mean(axis=0) for label in self.labels])

    def predict(self, X):
        return list(self.labels[((X[:, None] - self.means) ** 2).sum(axis=2).argmin(axis=1)])


def test_an_object_with_only_fit_and_predict_works_and_is_not_changed():
    model = Centroids()
    assert curve(model, seed=7).loc[12, "accuracy"] > 0.7
    assert vars(model) == {}
    assert repr(estimator.Estimator(model)) == "Centroids()"


@pytest.fixture
def every_job_is_long(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    monkeypatch.setattr(estimator, "TRIAL_SECONDS", 0)
    monkeypatch.setattr(estimator, "PROCESS_SECONDS", -1)


def test_worker_processes_give_the_same_curve_and_pass_on_warnings(request):
    class Telling(GaussianNB):
        def fit(self, X, y):
            warnings.warn(str(os.getpid()), ConvergenceWarning, stacklevel=1)
            return super().fit(X, y)

    with pytest.warns(ConvergenceWarning) as short:
        expected = curve(Telling())
    request.getfixturevalue("every_job_is_long")
    with pytest.warns(ConvergenceWarning) as long:
        pd.testing.assert_frame_equal(curve(Telling()), expected)
    assert {str(one.message) for one in short} == {str(os.getpid())} < {str(one.message) for one in long}


@pytest.mark.usefixtures("every_job_is_long")
def test_an_estimator_that_cannot_be_pickled_runs_in_threads():
    lock = threading.Lock()

    class Locking(GaussianNB):
        def fit(self, X, y):
            with lock:
                return super().fit(X, y)

    assert curve(Locking()).loc[12, "accuracy"] > 0.7


class OnGpu(np.ndarray):
    device = SimpleNamespace(use=lambda: None)


class StandInGpu(Device):
    name = "cuda"
    placement = SimpleNamespace(synchronize=lambda: None)

    def release_cached_memory(self):
        pass

    def asarray(self, values, dtype=None):
        return super().asarray(values, dtype).view(OnGpu)


@pytest.fixture
def stand_in(monkeypatch):
    """A cuML whose classes take only keywords that the real ones take, and only arrays on the GPU."""
    seen = SimpleNamespace(threads=set(), alive=weakref.WeakSet(), most_alive=0)

    class Model:
        def fit(self, X, y):
            assert (type(X), type(y), y.dtype) == (OnGpu, OnGpu, np.int32)
            self.cycle = self
            seen.threads.add(threading.get_ident())
            seen.alive.add(self)
            seen.most_alive = max(seen.most_alive, len(seen.alive))
            self.twin.fit(X, y)

        def predict(self, X):
            assert type(X) is OnGpu
            return self.twin.predict(X)

        def decision_function(self, X):
            return self.twin.decision_function(X)

    class CumlSVC(Model):
        probability = False

        def __init__(self, *, C=1.0, kernel="rbf", gamma="scale", cache_size=1024.0, class_weight=None):
            self.twin = SVC(C=C, kernel=kernel, gamma=gamma, class_weight=class_weight)

        def predict_proba(self, X):
            raise RuntimeError("not fitted with probability=True")

    class CumlLR(Model):
        def __init__(self, *, C=1.0, class_weight=None):
            self.twin = LogisticRegression(C=C, class_weight=class_weight)

        def predict_proba(self, X):
            return self.twin.predict_proba(X)

    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(SVC=CumlSVC, LogisticRegression=CumlLR))
    monkeypatch.setattr(cuml, "get_gpu_error", lambda: None)
    monkeypatch.setattr(cuml, "Gpu", StandInGpu)
    return seen


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("cuml-svm", SVC(kernel="linear", class_weight="balanced")),
        ("cuml-lr", LogisticRegression(class_weight="balanced")),
    ],
)
def test_the_cuml_path_gives_the_curve_of_its_estimator(name, twin, k, stand_in):
    pd.testing.assert_frame_equal(curve(name, k, device="cpu"), curve(twin, k, device="cpu"))
    assert stand_in.threads
    assert threading.get_ident() not in stand_in.threads


def test_cuml_fits_overlap(stand_in, monkeypatch):
    model, meeting = sys.modules["cuml"].SVC, threading.Barrier(3, timeout=30)
    fit = model.fit
    monkeypatch.setattr(model, "fit", lambda *args: (meeting.wait(), fit(*args)))
    curve("cuml-svm", device="cpu")
    assert len(stand_in.threads) >= 3


def test_dead_cuml_models_do_not_pile_up(stand_in, monkeypatch):
    monkeypatch.setattr(cuml, "FITS_BETWEEN_COLLECTIONS", 12)
    gc.disable()
    try:
        curve("cuml-svm", sizes=range(1, 13), device="cpu")
    finally:
        gc.enable()
    assert stand_in.most_alive == 12


@pytest.mark.parametrize("name", ["svm", "lr"])
def test_a_missing_cuml_is_explained(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", None)
    with pytest.raises(gpusel.InputError, match=f"needs cuML, which is not installed.*rapids12.*'{name}'"):
        curve(f"cuml-{name}")


def test_a_missing_gpu_is_explained(stand_in, monkeypatch):
    monkeypatch.setattr(cuml, "get_gpu_error", lambda: "the CUDA driver sees no GPU")
    with pytest.raises(gpusel.InputError, match="needs a GPU, but the CUDA driver"):
        curve("cuml-lr")


@pytest.fixture
def cupy():
    if get_gpu_error():
        pytest.skip(f"no GPU: {get_gpu_error()}")
    pytest.importorskip("cuml")
    return pytest.importorskip("cupy")


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", ["svm", "lr"])
def test_real_cuml_agrees_with_the_batched_solvers(name, k, device):
    found, expected = (curve(c, k, device=device)[["accuracy", "auc"]] for c in (f"cuml-{name}", name))
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize("name", ["cuml-svm", "cuml-lr"])
def test_real_cuml_leaves_device_memory_flat(name, cupy):
    X, y = classes(60, 100)
    free = []
    for _ in range(3):
        gpusel.ifs(X, y, order=range(100), classifier=name, device="cuda")
        free.append(cupy.cuda.Device().mem_info[0])
    assert free[0] - free[2] < 64 << 20
