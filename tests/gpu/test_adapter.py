"""The GPU adapter against a stand-in for CuPy. `.ci/run` requires these tests to execute every line of it."""

import importlib
import inspect
import re
import sys
from functools import reduce

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpu import fake_cupy
from gpusel.core import gpu
from gpusel.core.gpu import Gpu, get_gpu_error, has_launched_kernel, preserve_allocator
from gpusel_kernels import cuda_cache, layout
from samples import classes


def assert_same_study(X, y, **settings):
    actual, expected = (
        gpusel.discover(X, y, cv=4, inner_cv=2, device=d, **settings) for d in ("cuda", "cpu")
    )
    assert actual.summary["device"] == "cuda"
    assert actual.fold_panels == expected.fold_panels
    assert actual.summary["permutation"] == expected.summary["permutation"]
    pd.testing.assert_frame_equal(actual.curves, expected.curves)
    pd.testing.assert_frame_equal(actual.ranking, expected.ranking)


@pytest.mark.parametrize("free_bytes", [1 << 30, 1 << 20], ids=["resident", "streamed"])
def test_a_study_with_permutations_equals_the_cpu(fake_gpu, free_bytes):
    fake_gpu.free_bytes = free_bytes
    X, y = classes(40, 12_000, k=3, missing=0.01)
    assert_same_study(X, y, method="forward-ridge(candidates=60)", max_size=12, permutations=3)
    assert {"bound_f_statistics", "keep_leaders", "logistic_curve"} <= set(fake_gpu.launches)
    assert fake_gpu.math_mode == 0


def test_a_ranking_equals_the_cpu(fake_gpu):
    X, y = classes(30, 3000)
    actual = gpusel.rank(X, y, device="cuda")
    assert has_launched_kernel()
    pd.testing.assert_frame_equal(actual, gpusel.rank(X, y, device="cpu"))


@pytest.mark.parametrize("dtype", ["float32", ">f8", "int16"])
def test_a_chunked_upload_copies_every_value(fake_gpu, monkeypatch, dtype):
    monkeypatch.setattr(gpu, "MIN_CHUNKED_UPLOAD_BYTES", 100)
    monkeypatch.setattr(gpu, "UPLOAD_CHUNK_BYTES", 200)
    values = np.arange(23 * 40).reshape(1, 23, 40).astype(dtype)[:, :, 3:20]
    uploaded = Gpu().asarray(values, "float32")
    assert uploaded.dtype == np.float32
    np.testing.assert_array_equal(uploaded.get(), values)
    assert any(name == "ndarray.set" for name, _, _ in fake_cupy.CALLS)


def test_free_memory_counts_only_the_pool_in_use(fake_gpu):
    device = Gpu()
    assert device.free_bytes() == fake_gpu.free_bytes + 1000
    assert device.describe() == "Stand-in, 1 GiB free"
    fake_gpu.pool.limit = 500
    assert device.free_bytes() == 450
    fake_gpu.allocator = lambda size: None
    assert device.free_bytes() == fake_gpu.free_bytes


def test_an_import_cannot_replace_the_allocator(fake_gpu, monkeypatch):
    with preserve_allocator():
        sys.modules["cupy"].cuda.set_allocator(print)
    assert fake_gpu.allocator == fake_gpu.pool.malloc
    monkeypatch.setattr(gpu, "find_spec", lambda name: None)
    with preserve_allocator():
        fake_gpu.allocator = print
    assert fake_gpu.allocator is print


def test_each_reason_for_no_gpu_is_named(fake_gpu, monkeypatch):
    assert get_gpu_error.__wrapped__() is None
    fake_gpu.gpu_count = 0
    assert get_gpu_error.__wrapped__() == "the CUDA driver sees no GPU"
    del fake_gpu.gpu_count
    assert get_gpu_error.__wrapped__().startswith("CUDA did not start (AttributeError")
    monkeypatch.setattr(gpu, "find_spec", lambda name: None)
    assert get_gpu_error.__wrapped__().startswith("cupy is not installed")


def transpose_on_new_process(values):
    gpu._functions.clear()
    device = Gpu()
    result = device.empty(values.mT.shape, "float32")
    device.launch(layout.transpose, 1, device.asarray(values), result)
    np.testing.assert_array_equal(result.get(), values.mT)


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(fake_gpu):
    values = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    uncached_count = cuda_cache.count_uncached_kernels()
    transpose_on_new_process(values)
    transpose_on_new_process(values)
    assert fake_gpu.compilations == [("transpose", (12, 0))]
    assert cuda_cache.count_uncached_kernels() == uncached_count - 1
    (path,) = cuda_cache.get_cache_directory().iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    transpose_on_new_process(values)
    assert len(fake_gpu.compilations) == 2


def test_numba_cache_dir_moves_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    assert "gpusel" in cuda_cache.get_cache_directory().parts
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert cuda_cache.get_cache_directory().parent == tmp_path


def test_kernels_run_without_a_writable_cache(fake_gpu):
    cuda_cache.get_cache_directory().write_text("a file, in place of the directory")
    transpose_on_new_process(np.ones((1, 2, 3), np.float32))


def test_a_strided_array_gets_its_own_compilation(fake_gpu):
    device = Gpu()
    values = device.asarray(np.arange(16.0).reshape(1, 4, 4))
    result = device.empty((1, 2, 4))
    for source in device.contiguous(values[:, :, :2]), values[:, :, ::2]:
        device.launch(layout.transpose, 1, source, result)
        np.testing.assert_array_equal(result, source.mT)
    assert len(fake_gpu.compilations) == 2


def read_signature(function):
    """From Python, or else from the first line that Cython writes into a docstring."""
    try:
        return inspect.signature(function)
    except ValueError:
        declared = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", (function.__doc__ or "").partition("\n")[0])
    if declared is None:
        return None
    parameters = []
    for text in filter(None, declared[1].replace("\\", "").split(", ")):
        name, has_default, _ = text.partition("=")
        parameters.append(name.partition(":")[0].split()[-1] + ("=None" if has_default else ""))
    return inspect.signature(eval(f"lambda {', '.join(parameters)}: None"))


def check_call(cupy, name, args, kwargs):
    """Raise if CuPy lacks `name` or would refuse these arguments. Return whether they could be checked."""
    target = reduce(getattr, name.split("."), cupy)
    signature = None if args is None else read_signature(target)
    if signature is not None:
        signature.bind(*args, **kwargs)
    return signature is not None


def test_the_installed_cupy_accepts_every_call(monkeypatch, tmp_path):
    cupy = pytest.importorskip("cupy", reason='add the extra "cuda12-compiler"')
    with monkeypatch.context() as patch:
        state = fake_cupy.install_stand_in(patch, tmp_path)
        patch.setattr("gpusel.core.device_choice.get_gpu_error", get_gpu_error.__wrapped__)
        patch.setattr(gpu, "MIN_CHUNKED_UPLOAD_BYTES", 10_000)
        state.free_bytes = 1 << 20
        state.pool.limit = 1 << 21
        X, y = classes(40, 12_000, k=3)
        gpusel.discover(X, y, "anova", cv=4, inner_cv=2, max_size=3, device="cuda")
        state.free_bytes = 1 << 30
        state.pool.limit = 0
        gpusel.discover(X, y, "anova", cv=4, inner_cv=2, max_size=3, device="cuda")
        with preserve_allocator():
            Gpu().release_cached_memory()
            Gpu().describe()
    # CuPy's own attribute would load the cuBLAS library, which the bindings alone do not need.
    monkeypatch.setitem(vars(cupy.cuda), "cublas", importlib.import_module("cupy_backends.cuda.libs.cublas"))
    calls = {(name, args, tuple(kwargs or ())) for name, args, kwargs in fake_cupy.CALLS}
    checked = {
        name for name, args, keywords in calls if check_call(cupy, name, args, dict.fromkeys(keywords))
    }
    called = {name for name, args, _ in calls if args is not None}
    assert called >= {"ndarray.set", "cuda.Function.__call__", "cuda.cublas.setMathMode", "cuda.Stream"}
    assert called - checked == set()
    with pytest.raises(TypeError):
        check_call(cupy, "cuda.Stream", (), {"nonblocking": True})
