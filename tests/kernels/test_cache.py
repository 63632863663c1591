"""Kernels run whatever state Numba's cache is in."""

import errno

import numba
import pytest
from numba.core import caching

from gpusel_kernels.compiler import compile_for_cpu


def add_one(value):
    return value + 1


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def count_cache_hits():
    compiled = compile_for_cpu(add_one)
    assert compiled(1) == 2
    return sum(compiled.stats.cache_hits.values())


def test_a_second_compilation_comes_from_the_cache():
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 40])
def test_a_damaged_cache_is_rebuilt(cache_directory, suffix, kept_bytes):
    count_cache_hits()
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


@pytest.mark.parametrize(
    ("owner", "method", "code"),
    [
        (caching._CacheLocator, "ensure_cache_path", errno.EROFS),
        (caching.IndexDataCacheFile, "save", errno.ENOSPC),
    ],
    ids=["read-only", "full"],
)
def test_kernels_run_without_a_writable_cache(monkeypatch, owner, method, code):
    def raise_error(*arguments):
        raise OSError(code, errno.errorcode[code])

    monkeypatch.setattr(owner, method, raise_error)
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]
