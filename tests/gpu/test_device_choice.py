"""`device="auto"` costs neither time nor a result, and a cluster's GPUs need none in the caller."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from distributed import Client

import gpusel
from gpusel.core import device_choice
from gpusel.core.device import CPU
from gpusel.core.device_choice import choose_device, is_gpu_worthwhile
from gpusel.core.gpu import get_gpu_error
from gpusel.selectors import Anova, Lasso
from samples import classes

METHYLOME_BYTES = 4 * 158 * 485_577


@pytest.mark.skipif(get_gpu_error() is None, reason="there is a GPU")
def test_asking_for_a_missing_gpu_says_why():
    with pytest.raises(gpusel.InputError, match=r"'cuda' was asked for, but .*(installed|CUDA)"):
        gpusel.rank(*classes(), device="cuda")
    assert choose_device("auto", work=1e15) is CPU


class StopStudy(BaseException):
    pass


@pytest.mark.parametrize(("permutations", "expected"), [(0, "cpu"), (1000, "cuda")])
def test_auto_leaves_one_study_of_a_methylome_to_the_cpu(fake_gpu, monkeypatch, permutations, expected):
    def report_device(device, source, ids):
        if source.shape[1] > 10_000:
            raise StopStudy(device.name)

    monkeypatch.setattr("gpusel.core.inputs.open_matrix", report_device)
    monkeypatch.setattr(device_choice, "free_threads", lambda: 2)
    X = np.broadcast_to(np.float32(0), (158, 485_577))
    with pytest.raises(StopStudy, match=expected):
        gpusel.discover(X, np.arange(158) % 2, permutations=permutations, merge_copies=False)


def test_auto_counts_start_up_and_compilation(monkeypatch):
    def set_state(is_started, uncached_count):
        monkeypatch.setattr(device_choice, "has_launched_kernel", lambda: is_started)
        monkeypatch.setattr(device_choice, "count_uncached_kernels", lambda: uncached_count)

    def is_worthwhile(cpu_seconds):
        return is_gpu_worthwhile(cpu_seconds * device_choice.CPU_VALUES_PER_THREAD_SECOND, METHYLOME_BYTES, 1)

    set_state(is_started=False, uncached_count=40)
    assert [is_worthwhile(seconds) for seconds in (1, 20, 200)] == [False, False, True]
    set_state(is_started=False, uncached_count=0)
    assert [is_worthwhile(seconds) for seconds in (1, 20)] == [False, True]
    set_state(is_started=True, uncached_count=0)
    assert [is_worthwhile(seconds) for seconds in (0.05, 1)] == [False, True]


JOBS = {
    "discover": lambda X, y, device: gpusel.discover(X, y, cv=3, max_size=3, device=device).curves,
    "rank": lambda X, y, device: gpusel.rank(X, y, device=device),
    "ifs": lambda X, y, device: gpusel.ifs(X, y, sizes=iter([1, 2]), cv=3, device=device),
    "fit": lambda X, y, device: pd.DataFrame(Anova(k=3, device=device).fit(X, y).order_),
    "path": lambda X, y, device: pd.DataFrame(Lasso(device=device).path(X, y, 5).alphas),
    "transform": lambda X, y, device: pd.DataFrame(
        gpusel.preprocess.MeanImputer(device=device).fit_transform(X)
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_auto_finishes_on_the_cpu_if_the_gpu_fails(fake_gpu, monkeypatch, caplog, job):
    monkeypatch.setattr(device_choice, "is_gpu_worthwhile", lambda *arguments: True)
    fake_gpu.launch_error = MemoryError("Out of memory allocating 1,024 bytes")
    X, y = classes()
    pd.testing.assert_frame_equal(JOBS[job](X, y, "auto"), JOBS[job](X, y, "cpu"))
    assert "The GPU failed (MemoryError: Out of memory allocating 1,024 bytes)" in caplog.text
    with pytest.raises(MemoryError):
        JOBS[job](X, y, "cuda")


def test_bad_input_is_not_tried_again(fake_gpu, monkeypatch, caplog):
    monkeypatch.setattr(device_choice, "is_gpu_worthwhile", lambda *arguments: True)
    X, y = classes()
    with pytest.raises(gpusel.InputError, match="non-negative"):
        gpusel.rank(-X, y, "chi2")
    assert "GPU failed" not in caplog.text


def get_error_in_caller():
    return "the caller has no GPU" if threading.current_thread() is threading.main_thread() else None


@pytest.fixture
def client():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, set_as_default=False, **options) as client:
        yield client


def test_workers_use_their_gpus_when_the_caller_has_none(fake_gpu, monkeypatch, client):
    monkeypatch.setattr("gpusel.core.sharing.get_gpu_error", get_error_in_caller)
    X, y = classes()
    settings = {"cv": 3, "max_size": 3, "permutations": 2}
    expected = gpusel.discover(X, y, device="cpu", **settings).summary
    actual = gpusel.discover(X, y, device="cuda", client=client, **settings).summary
    assert actual == expected | {"device": "cuda"}
    assert "logistic_curve" in fake_gpu.launches


def test_a_worker_without_a_gpu_is_named(fake_gpu, client):
    fake_gpu.gpu_count = 0
    with pytest.raises(gpusel.InputError, match=r"on the worker at inproc.*sees no GPU"):
        gpusel.rank(*classes(), device="cuda", client=client)


def test_more_workers_than_gpus_is_an_input_error(fake_gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_cuda", SimpleNamespace(LocalCUDACluster=None))
    with pytest.raises(gpusel.InputError, match=r"workers is 3.*has 1\b"), gpusel.local_cluster(3, "cuda"):
        pass
